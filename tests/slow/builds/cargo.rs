//! Rust libraries with a C interface.

use super::{Toolchain, assert_compacted, build, with_project, with_tools};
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
    assert_compacted(&sandbox, Toolchain::Gcc, "source/target/debug/librure.so", "source/test");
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
        assert_eq!(build(&sandbox, toolchain, &script), "30 with 4 drops, -1 with 8, -1 with 12\n");
        assert_compacted(&sandbox, toolchain, "target/release/libpanics.so", "main");
        let log = String::from_utf8(sandbox.read("panics.log")).unwrap();
        assert!(log.contains("index out of bounds") && log.contains(": panics::descend"), "{log}");
    }
}
