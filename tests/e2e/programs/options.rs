//! What build systems pass to a GNU linker, and what they expect back.

use goblin::elf::{Elf, dynamic};

use super::{assert_fails, assert_library_works, ld, link, native};

#[test]
fn meson_and_libtool_see_a_gnu_linker() {
    let sandbox = native();
    for option in ["--version", "-v", "-V", "--version lib.o -o never"] {
        let version = ld(&sandbox, option).success();
        assert!(
            version.contains("GNU") && !version.contains(" 0.") && !version.contains(" 1."),
            "{version}"
        );
    }
    assert!(!sandbox.path("never").exists());
    let help = ld(&sandbox, "--help").success();
    assert!(help.contains(": supported targets: elf") && help.contains("no-whole-archive"));
}

#[test]
fn the_manual_has_every_option_of_the_help() {
    let manual = concat!(
        include_str!("../../../docs/usage.md"),
        include_str!("../../../docs/bitcode.md")
    );
    let help = ld(&native(), "--help").success();
    let options: Vec<_> = help
        .lines()
        .filter(|line| line.starts_with("  -"))
        .collect();
    assert!(options.len() > 50);
    for line in options {
        let spelling = line.trim().split("  ").next().unwrap();
        assert!(
            manual.contains(&format!("`{spelling}`")),
            "docs/usage.md lacks {spelling}"
        );
    }
}

#[test]
fn harmless_options_are_silent_and_change_nothing() {
    let sandbox = native();
    let harmless = "--fatal-warnings -EL -X -O1 -O 2 -plugin /nowhere.so -plugin-opt=O2 -plugin-opt=thinlto \
        -plugin-opt=-pass-through=-lgcc --push-state --as-needed --pop-state --start-group --end-group -( -) \
        --no-demangle -z noexecstack --compress-debug-sections=zstd --lto-O0 --thinlto-cache-dir=cache \
        -z ibtplt --cref -Bstatic -Bdynamic -rpath-link /nowhere --allow-shlib-undefined \
        --export-dynamic --no-undefined --no-undefined-version -z common-page-size=4096";
    assert_eq!(link(&sandbox, harmless), link(&sandbox, ""));
    assert_library_works(&sandbox);
}

#[test]
fn every_spelling_of_an_option_means_the_same() {
    let sandbox = native();
    let expected = link(&sandbox, "--soname=libx.so -z now");
    for options in [
        "-soname libx.so -znow",
        "-soname=libx.so -z lazy -z now",
        "--soname libx.so -znow",
        "-hlibx.so -znow",
    ] {
        assert_eq!(link(&sandbox, options), expected, "{options}");
    }
}

#[test]
fn options_reach_the_dynamic_section() {
    let sandbox = native();
    let bytes = link(
        &sandbox,
        "-soname libx.so -rpath /a -rpath=$ORIGIN -z now -z nodelete --build-id=0xc0ffee11",
    );
    let elf = Elf::parse(&bytes).unwrap();
    assert_eq!(
        (elf.soname, &*elf.runpaths),
        (Some("libx.so"), &["/a:$ORIGIN"][..])
    );
    assert_eq!(
        elf.dynamic.as_ref().unwrap().info.flags_1,
        dynamic::DF_1_NOW | dynamic::DF_1_NODELETE
    );
    let notes: Vec<_> = elf
        .iter_note_headers(&bytes)
        .unwrap()
        .map(|note| note.unwrap().desc)
        .collect();
    assert_eq!(notes, [[0xc0, 0xff, 0xee, 0x11]]);
    assert_eq!(
        Elf::parse(&link(&sandbox, "-rpath /a --disable-new-dtags"))
            .unwrap()
            .rpaths,
        ["/a"]
    );
}

#[test]
fn usage_errors_exit_with_2_and_name_the_option() {
    let sandbox = native();
    for (options, message) in [
        ("--frobnicate", "--frobnicate: unknown option"),
        ("-soname", "-soname: a value must follow"),
        ("-T layout.ld", "-T layout.ld: sotrim does not support"),
        ("-z pac-plt", "-z pac-plt: sotrim does not support"),
        ("-z max-page-size=1000", "not a power of two"),
        ("-m elf64lriscv", "does not support this machine"),
        ("--icf=most", "expected one of none, safe, all"),
        ("--threads=0", "out of range"),
        ("--fuel=-1", "expected a whole number"),
        ("--build-id=0xabc", "hexadecimal"),
        ("--disable-pass=folding", "expected one of"),
        ("--keep-function=[a", "--keep-function=[a: "),
        ("--pop-state", "no --push-state"),
    ] {
        assert_fails(
            ld(&sandbox, &format!("-shared lib.o -o lib.so {options}")),
            2,
            message,
        );
    }
    assert_fails(ld(&sandbox, ""), 2, "no input files");
    assert!(!sandbox.path("lib.so").exists());
}

#[test]
fn response_files_nest_and_may_come_from_windows() {
    let sandbox = native();
    let expected = link(&sandbox, "-s -soname=a");
    sandbox.write("with space.o", sandbox.read("lib.o"));
    sandbox.write(
        "outer",
        "\u{feff}-shared\r\n\r\n\"with space.o\"\r\n@inner\r\n-o other.so",
    );
    sandbox.write("inner", "\u{feff}-s\r\n-soname 'a'\r\n");
    ld(&sandbox, "@outer").success();
    assert_eq!(sandbox.read("other.so"), expected);
}

#[test]
fn bad_response_files_are_named() {
    let sandbox = native();
    sandbox.write("loop", "@loop");
    sandbox.write("quote", "'lib.o");
    sandbox.write("wide", b"\xff\xfe-\0s\0");
    // Thirty files that stand for a billion.
    for level in 0..30 {
        sandbox.write(
            &format!("fan{level}"),
            format!("@fan{0} @fan{0}", level + 1),
        );
    }
    sandbox.write("fan30", "");
    for (file, message) in [
        ("@absent", "cannot read absent"),
        ("@loop", "loop: response files nest more than"),
        ("@quote", "quote: a quote is never closed"),
        ("@wide", "wide: not a text file"),
        ("@fan0", "more than 10000 response files"),
    ] {
        assert_fails(ld(&sandbox, file), 1, message);
    }
}

#[test]
fn a_failed_link_leaves_the_folder_as_it_was() {
    let sandbox = native();
    sandbox.write("lib.so", "old");
    let listing = || std::fs::read_dir(sandbox.path("")).unwrap().count();
    let before = listing();
    assert_fails(
        ld(&sandbox, "-shared lib.o absent.o -o lib.so"),
        1,
        "absent.o",
    );
    assert_fails(
        ld(
            &sandbox,
            "-shared lib.o -o lib.so --stats=absent/stats.json",
        ),
        1,
        "cannot write absent/stats.json",
    );
    assert_fails(
        ld(&sandbox, "-shared lib.o -o absent/lib.so"),
        1,
        "cannot write absent/lib.so",
    );
    assert_eq!(
        (sandbox.read("lib.so"), listing()),
        (b"old".to_vec(), before)
    );
}

#[test]
fn the_dependency_file_lists_every_input() {
    let sandbox = native();
    sandbox.write("a#b.map", "{ global: answer; local: *; };");
    link(&sandbox, "--dependency-file=lib.d --version-script=a#b.map");
    let rule = String::from_utf8(sandbox.read("lib.d")).unwrap();
    assert!(
        rule.starts_with("lib.so: \\\n")
            && rule.contains("\nlib.o:\n")
            && rule.contains("\na\\#b.map:\n"),
        "{rule}"
    );
}
