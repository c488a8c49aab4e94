//! Options that only some build systems pass. tests/slow/builds runs the build systems themselves.

use goblin::elf::Elf;

use super::{assert_library_works, link, native, prepared};
use crate::support::{Compiler, Interface, targets};

#[test]
fn the_default_version_is_the_one_that_gnu_ld_gives() {
    let sandbox = native();
    sandbox.object(
        Compiler::Clang,
        "more.c",
        "int newer(void) { return 1; } int inner(void) { return 2; }",
        "",
    );
    sandbox.write("anonymous.map", "{ global: answer; local: *; };");
    sandbox.write("named.map", "V2 { global: newer; local: inner; };");
    for options in [
        "",
        "--version-script=named.map -soname lib.so.4",
        "--version-script=anonymous.map -soname lib.so",
    ] {
        let options = format!("more.o --default-symver {options}");
        sandbox.tool(&format!("ld.bfd -shared lib.o -o lib.so {options}"));
        let mut expected = sandbox.interface("lib.so");
        // GNU ld also defines a symbol for each version.
        expected.exports.retain(|_, kind| kind.starts_with("FUNC"));
        let ours = Interface::of(&link(&sandbox, &format!("{options} --verify")));
        assert_eq!(
            (ours.exports, ours.versions),
            (expected.exports, expected.versions),
            "{options}"
        );
    }
    assert_library_works(&sandbox);
}

#[test]
fn package_metadata_becomes_a_note() {
    let sandbox = native();
    let bytes = link(
        &sandbox,
        "--verify -s --package-metadata=%7B%22type%22:%[quot]deb%22%[comma]\"of\":\"100%\"}",
    );
    let elf = Elf::parse(&bytes).unwrap();
    let notes: Vec<_> = elf
        .iter_note_headers(&bytes)
        .unwrap()
        .flatten()
        .map(|it| (it.name, it.n_type, it.desc))
        .collect();
    assert_eq!(
        notes,
        [(
            "FDO",
            0xcafe_1a7e,
            &b"{\"type\":\"deb\",\"of\":\"100%\"}\0"[..]
        )]
    );
    assert_library_works(&sandbox);
    assert_eq!(
        link(&sandbox, "--package-metadata={} --package-metadata="),
        link(&sandbox, "")
    );
}

#[test]
fn the_ndks_and_soongs_options_give_libraries_that_android_accepts() {
    let ndk = "-EL -z now -z relro -z max-page-size=16384 --hash-style=gnu --eh-frame-hdr --no-rosegment \
        --build-id=sha1 --no-undefined-version --fatal-warnings --gc-sections --no-undefined -plugin-opt=O2 \
        -plugin-opt=-emulated-tls -soname lib.so";
    let soong = "-z noexecstack -z relro -z now --build-id=md5 --fatal-warnings --no-undefined-version --icf=safe \
        --exclude-libs libunwind.a --no-demangle --compress-debug-sections=zstd --hash-style=gnu -z separate-code \
        -z separate-loadable-segments -z max-page-size=16384 --pack-dyn-relocs=android+relr --fix-cortex-a8 \
        -plugin-opt=thinlto --thinlto-cache-dir=cache --thinlto-cache-policy=cache_size=10% --lto-O0 \
        -plugin-opt -import-instr-limit=5 --gc-sections -soname lib.so";
    for target in targets() {
        let sandbox = prepared(target, Compiler::Bitcode);
        for (options, loader) in [(ndk, "android-24"), (soong, "android-35")] {
            link(&sandbox, options);
            sandbox
                .sotrim(&format!("check lib.so --loader={loader}"))
                .success();
            assert_library_works(&sandbox);
        }
    }
}
