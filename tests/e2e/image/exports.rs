//! Which exports go, and which stay.

use super::{function, functions, native, row, two_layers};
use crate::support::{Linker, Sandbox, targets, words};

#[test]
fn exports_and_imports_go_to_a_fixed_point() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        two_layers(&sandbox);
        let report = sandbox.image("");
        sandbox.assert_image_prints("bin/app", "42");
        assert_eq!(
            ["lib/libupper.so", "lib/liblower.so"].map(|path| sandbox.exports_in_image(path)),
            ["upper_live", "lower_live"]
        );
        assert_eq!(
            row(&report, "lib/liblower.so")["output_bytes"],
            sandbox.read("out/lib/liblower.so").len()
        );
        assert!(
            report["output_bytes"].as_u64() < report["input_bytes"].as_u64(),
            "{report}"
        );
    }
}

#[test]
fn a_library_that_is_left_alone_keeps_all_its_imports() {
    let sandbox = native();
    two_layers(&sandbox);
    let report = sandbox.image("--exclude=libupper*");
    assert_eq!(row(&report, "lib/libupper.so")["status"], "copied");
    assert!(sandbox.read("out/lib/libupper.so") == sandbox.read("root/lib/libupper.so"));
    assert_eq!(
        sandbox.exports_in_image("lib/liblower.so"),
        "lower_dead lower_live"
    );

    sandbox.write("root/lib/.liblower.so.hmac", "00");
    assert_eq!(
        row(&sandbox.image(""), "lib/liblower.so")["status"],
        "copied"
    );
    assert_eq!(
        sandbox.exports_in_image("lib/libupper.so"),
        "upper_dead upper_live"
    );
    sandbox.assert_image_prints("bin/app", "42");
}

#[test]
fn what_dlsym_may_ask_for_stays() {
    let sandbox = native();
    let kept = "JNI_OnLoad Java_a_B_c across_chunks by_plugin by_script by_string by_tail linked listed_1 listed_here";
    let all = format!("{kept} listed_elsewhere only_in_dpkg unwanted");
    sandbox.root_library("lib/libx.so", &functions(&all), "");
    // It does not name the library that it imports from, as Python's modules do not.
    let plugin = [
        "int by_plugin(void);",
        &function("plugin_main", "by_plugin()"),
        &functions("plugin_spare"),
    ]
    .concat();
    sandbox.root_library("lib/plugin.so", &plugin, "");
    let declarations = "int linked(void); int call(void *in, char *name) { return ((int (*)(void))dlsym(in, name))(); }";
    let calls = "linked() + call(0, \"by_string\") + call(0, \"xby_tail\" + 1) + call(dlopen(\"plugin.so\", 2), \"plugin_main\")";
    sandbox.root_program("bin/app", declarations, calls, "root/lib/libx.so");
    sandbox.write("root/bin/tool.py", "ctypes.CDLL('libx.so').by_script()\n");
    sandbox.write(
        "root/large",
        [&vec![1; (4 << 20) - 5][..], b"across_chunks"].concat(),
    );
    sandbox.write(
        "root/var/lib/dpkg/info/libx.symbols",
        " only_in_dpkg@Base 1.0\n",
    );
    sandbox.write(
        "keep",
        "\u{feff}# Built at run time\r\n\r\nlisted_[0-9]  # a glob\r\nlibx.so:listed_here\r\nliby.so:listed_else*\r\n",
    );

    let report = sandbox.image("--keep-from=keep");
    assert_eq!(sandbox.exports_in_image("lib/libx.so"), kept);
    assert_eq!(
        sandbox.exports_in_image("lib/plugin.so"),
        "plugin_main plugin_spare"
    );
    sandbox.assert_image_prints("bin/app", "4");
    assert_eq!(
        [
            &row(&report, "lib/plugin.so")["needed"],
            &row(&report, "lib/libx.so")["needed"]
        ],
        [false, true]
    );
    assert!(
        report["warnings"]
            .to_string()
            .contains("`liby.so:listed_else*` in the keep list matches no export")
    );

    sandbox.image("--keep=libx.so*");
    assert_eq!(
        words(&sandbox.exports_in_image("lib/libx.so")).len(),
        words(&all).len()
    );
    sandbox.write(
        "root/system/etc/public.libraries-vendor.txt",
        "# For apps\nlibx.so 64 nopreload\n",
    );
    assert_eq!(
        row(&sandbox.image(""), "lib/libx.so")["output_exports"],
        words(&all).len()
    );
}

#[test]
fn interposition_and_copy_relocations_bind_as_before() {
    let sandbox = native();
    let second = "int copied = 7; int by_program(void), by_library(void);
        int second_sum(void) { return copied + by_program() + by_library(); }";
    let own = functions("by_program by_library second_spare");
    sandbox.root_library("lib/libsecond.so", &[second, &own].concat(), "-O0");
    sandbox.root_library(
        "lib/libfirst.so",
        &[function("by_library", "20"), functions("first_spare")].concat(),
        "",
    );
    let declarations =
        "extern int copied; int second_sum(void); int by_program(void) { return 300; }";
    let libraries =
        "-fno-pie -no-pie -Wl,--no-as-needed root/lib/libfirst.so root/lib/libsecond.so";
    sandbox.root_program(
        "bin/app",
        declarations,
        "(copied += 4000, second_sum())",
        libraries,
    );
    sandbox.image("");
    sandbox.assert_image_prints("bin/app", "4327");
    assert_eq!(sandbox.exports_in_image("lib/libfirst.so"), "by_library");
    assert_eq!(
        sandbox.exports_in_image("lib/libsecond.so"),
        "by_library by_program copied second_sum"
    );
}

#[test]
fn versions_decide_who_supplies_a_name_and_scripts_link_the_same_exports() {
    let sandbox = native();
    sandbox.write(
        "ours",
        "V1 { global: twice; old_spare; local: *; }; V2 { global: twice; } V1; V3 { global: new_spare; };
        GLIBC_PRIVATE { global: private_call; };",
    );
    sandbox.write("theirs", "OTHER { global: *; };");
    let aliases = "__asm__(\".symver twice_1, twice@V1; .symver twice_2, twice@@V2\");";
    let source = [
        aliases,
        &function("twice_1", "10"),
        &function("twice_2", "200"),
        &functions("old_spare new_spare private_call"),
    ]
    .concat();
    sandbox.root_library("lib/libours.so", &source, "-Wl,--version-script=ours");
    sandbox.root_library(
        "lib/libtheirs.so",
        &functions("twice their_own"),
        "-Wl,--version-script=theirs",
    );
    let declarations =
        "int twice(void), old(void), their_own(void); __asm__(\".symver old, twice@V1\");";
    sandbox.root_program(
        "bin/app",
        declarations,
        "old() + twice() + their_own()",
        "root/lib/libours.so root/lib/libtheirs.so",
    );
    sandbox.image("--version-scripts=scripts");
    sandbox.assert_image_prints("bin/app", "211");
    assert_eq!(
        sandbox.exports_in_image("lib/libtheirs.so"),
        "their_own@@OTHER"
    );
    let exports = "private_call@@GLIBC_PRIVATE twice@@V2 twice@V1";
    assert_eq!(sandbox.exports_in_image("lib/libours.so"), exports);

    let script = String::from_utf8(sandbox.read("scripts/lib/libours.so.map")).unwrap();
    assert!(script.contains("\"twice\"; # used by bin/app"), "{script}");
    sandbox.write("ours.c", source);
    for (linker, flags) in [
        (Linker::Lld, ""),
        (Linker::Lld, "-fuse-ld=bfd"),
        (Linker::Sotrim, ""),
    ] {
        let flags = format!(
            "ours.c -fPIC -Wl,--version-script=scripts/lib/libours.so.map,--fatal-warnings {flags}"
        );
        sandbox
            .link(linker, "out/lib/libours.so", false, &words(&flags))
            .success();
        assert!(!sandbox.exports_in_image("lib/libours.so").contains("spare"));
        sandbox.assert_image_prints("bin/app", "211");
    }
}

#[test]
fn a_script_serves_a_library_with_no_versions_or_only_some() {
    let sandbox = native();
    sandbox.write("some", "V1 { global: versioned*; };");
    for (flags, exports) in [
        ("", "bare versioned"),
        ("-Wl,--version-script=some", "bare versioned@@V1"),
    ] {
        sandbox.root_library(
            "lib/libx.so",
            &functions("bare versioned bare_spare versioned_spare"),
            flags,
        );
        sandbox.root_program(
            "bin/app",
            "int bare(void), versioned(void);",
            "bare() + versioned()",
            "root/lib/libx.so",
        );
        sandbox.image("--version-scripts=scripts");
        let flags = [
            "source.c",
            "-fPIC",
            "-Wl,--version-script=scripts/lib/libx.so.map",
        ];
        sandbox
            .link(Linker::Lld, "out/lib/libx.so", false, &flags)
            .success();
        assert_eq!(sandbox.exports_in_image("lib/libx.so"), exports);
    }
}
