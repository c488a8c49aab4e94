//! `sotrim check --root`. Its roots have no libc, so nothing here links against one.

use super::{functions, native};
use crate::support::{SOTRIM, Sandbox};

const START: &str = "void _start(void)";

/// `loader` stands in for the dynamic loader.
fn program(sandbox: &Sandbox, path: &str, source: &str, flags: &str) {
    sandbox.write("start.c", source);
    let bare = "-nostdlib -fuse-ld=lld -Wl,-dynamic-linker,/lib/loader";
    sandbox.tool(&format!("clang-22 {bare} start.c {flags} -o {path}"));
}

#[test]
fn a_later_program_or_update_is_held_to_the_image() {
    let sandbox = native();
    let library = |path: &str, names: &str, more: &str| {
        sandbox.root_library(path, &(functions(names) + more), "-nostdlib");
    };
    library("lib/loader", "dummy", "");
    library("lib/libx.so", "used unused", "int variable;");
    library("../good/libx.so", "used unused", "");
    library("../bad/libx.so", "unused", "");
    library("../libother.so", "other", "");
    let calling = |name: &str| format!("int {name}(void); {START} {{ {name}(); }}");
    program(&sandbox, "root/app", &calling("used"), "root/lib/libx.so");
    program(&sandbox, "fits", &calling("used"), "root/lib/libx.so");
    program(&sandbox, "calls", &calling("unused"), "root/lib/libx.so");
    program(&sandbox, "needs", &calling("other"), "libother.so");
    let copying = format!("extern volatile int variable; {START} {{ variable++; }}");
    program(
        &sandbox,
        "copies",
        &copying,
        "-fno-pic -no-pie root/lib/libx.so",
    );
    sandbox.write(
        "deb/DEBIAN/control",
        "Package: x\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: x\n",
    );
    for (path, version) in [("root/lib/libv.so", "V1"), ("libv.so", "V2")] {
        let names = if version == "V1" {
            "versioned"
        } else {
            "newer"
        };
        sandbox.write("versions", format!("{version} {{ {names}; }};"));
        let flags = "-nostdlib -Wl,--version-script=versions";
        sandbox.root_library(&format!("../{path}"), &functions("versioned newer"), flags);
    }
    program(
        &sandbox,
        "root/sbin",
        &calling("versioned"),
        "root/lib/libv.so",
    );
    library(
        "../libplug.so",
        "plug",
        "int used(void); int call(void) { return used(); }",
    );
    sandbox.script(
        "mkdir one two; cp calls one/tool; cp fits two/tool
        $SOTRIM image root -o out.tar --drop-exports
        mkdir deb/lib; cp bad/libx.so deb/lib; chmod 755 deb/DEBIAN; dpkg-deb -b deb update.deb",
    );
    for (args, code, text) in [
        ("root calls copies", 0, "calls: resolves in root"),
        ("out.tar fits", 0, "fits: resolves in out.tar"),
        ("out.tar calls", 3, "calls: needs unused, which nothing"),
        ("out.tar copies", 3, "copies: needs variable, which nothing"),
        ("out.tar calls good/libx.so", 0, "calls: resolves"),
        (
            "out.tar needs",
            3,
            "needs: needs libother.so, which is not found",
        ),
        ("out.tar needs libother.so", 0, "needs: resolves"),
        ("out.tar bad/libx.so", 3, "app: needs used, which nothing"),
        ("out.tar libv.so", 3, "sbin: needs V1, a version that no"),
        ("out.tar libplug.so", 3, "libplug.so: needs used"),
        ("out.tar one/tool two/tool", 3, "one/tool: needs unused"),
        ("out.tar update.deb", 3, "app: needs used, which nothing"),
    ] {
        let outcome = sandbox.sotrim(&format!("check --root {args}"));
        assert!(
            outcome.code == Some(code) && outcome.stdout.contains(text),
            "{outcome:?}"
        );
    }
    sandbox.assert_refuses(
        SOTRIM,
        "check --root=root start.c",
        1,
        "start.c: not an ELF file",
    );
}
