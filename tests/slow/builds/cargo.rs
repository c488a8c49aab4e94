//! Rust libraries with a C interface, and those that rustc itself loads.

use super::{
    Toolchain, assert_compacted, assert_linked_by_sotrim, build, with_project, with_tools,
};
use crate::source::Source;

/// The setting. A cross compiler is chosen in the same way as clang is here.
const CARGO: &str = r#"unset CARGO_TARGET_DIR CARGO_ENCODED_RUSTFLAGS
    export RUSTFLAGS="-Clinker=$CC -Clink-arg=$SOTRIM -Clink-arg=-fuse-ld=bfd" CARGO_PROFILE_DEV_DEBUG=false"#;

#[test]
fn cargo_builds_the_c_interface_of_regex() {
    let sandbox = with_project("rure", Source::Crate("rure@0.2.5"));
    let script = format!(
        "{CARGO}
        cd source && echo '[workspace]' >>Cargo.toml
        cargo build --locked
        $CC -Iinclude ctest/test.c -Ltarget/debug -lrure -o test
        LD_LIBRARY_PATH=target/debug ./test"
    );
    build(&sandbox, Toolchain::Gcc, &script);
    assert_compacted(
        &sandbox,
        Toolchain::Gcc,
        "source/target/debug/librure.so",
        "source/test",
    );
}

#[test]
fn a_cdylib_catches_its_panics() {
    for toolchain in [Toolchain::Gcc, Toolchain::Clang] {
        let sandbox = with_tools();
        let manifest = "[package]\nname = 'panics'\nedition = '2024'\n[lib]\ncrate-type = ['cdylib']\n[workspace]";
        sandbox.write("Cargo.toml", manifest);
        sandbox.write("src/lib.rs", include_str!("panics/lib.rs"));
        sandbox.write("main.c", include_str!("panics/main.c"));
        let script = format!(
            "{CARGO}
            cargo test --quiet --lib >&2
            cargo build --release
            $CC main.c -Ltarget/release -lpanics -o main
            LD_LIBRARY_PATH=target/release RUST_BACKTRACE=1 ./main 2>panics.log"
        );
        assert_eq!(
            build(&sandbox, toolchain, &script),
            "30 with 4 drops, -1 with 8, -1 with 12\n"
        );
        assert_compacted(&sandbox, toolchain, "target/release/libpanics.so", "main");
        let log = String::from_utf8(sandbox.read("panics.log")).unwrap();
        assert!(
            log.contains("index out of bounds") && log.contains(": panics::descend"),
            "{log}"
        );
    }
}

/// rustc reads a section that is not loaded from both kinds of library, and runs the macro inside
/// itself.
#[test]
fn cargo_builds_a_procedural_macro_and_a_dylib() {
    let sandbox = with_tools();
    let manifest =
        |name: &str, rest: &str| format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}");
    let dependencies = "[dependencies]\nwords.path = 'words'\nshared.path = 'shared'\n[workspace]";
    sandbox.write("Cargo.toml", manifest("app", dependencies));
    sandbox.write(
        "words/Cargo.toml",
        manifest("words", "[lib]\nproc-macro = true"),
    );
    sandbox.write(
        "shared/Cargo.toml",
        manifest("shared", "[lib]\ncrate-type = ['dylib']"),
    );
    let count = "use proc_macro::TokenStream;
        #[proc_macro]
        pub fn count(input: TokenStream) -> TokenStream { input.into_iter().count().to_string().parse().unwrap() }";
    sandbox.write("words/src/lib.rs", count);
    sandbox.write(
        "shared/src/lib.rs",
        "pub fn repeat(times: usize) -> String { \"ab\".repeat(times) }",
    );
    sandbox.write(
        "src/main.rs",
        "fn main() { print!(\"{}\", shared::repeat(words::count!(one two three))) }",
    );
    for (option, folder) in [("", "debug"), ("--release", "release")] {
        assert_eq!(
            build(
                &sandbox,
                Toolchain::Gcc,
                &format!("{CARGO}\ncargo run --quiet {option}")
            ),
            "ababab"
        );
        assert_linked_by_sotrim(&sandbox, &format!("target/{folder}/libshared.so"));
        let macros = sandbox.tool(&format!("find target/{folder}/deps -name libwords-*.so"));
        assert_linked_by_sotrim(&sandbox, macros.trim());
    }
}
