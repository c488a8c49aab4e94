//! GNU properties and AArch64's build attributes, and the options that overrule them.

use super::{assert_refused, sandbox, section};
use crate::support::Compiler::{Clang, Gcc};
use crate::support::{Sandbox, Target, execute};

/// An object with properties of one word each.
fn with_properties(sandbox: &Sandbox, name: &str, properties: &[(u32, u32)]) {
    let (align, size) = if sandbox.target.name == "i686" {
        (4, 12)
    } else {
        (8, 16)
    };
    let mut source = format!(
        ".section .note.GNU-stack, \"\"\n.section .note.gnu.property, \"a\"\n.balign {align}\n\
         .long 4, {}, 5\n.asciz \"GNU\"\n",
        size * properties.len()
    );
    for (kind, value) in properties {
        source += &format!(".long {kind}, 4, {value}\n.balign {align}\n");
    }
    sandbox.object(Clang, name, &source, "");
}

fn note(sandbox: &Sandbox, library: &str) -> Option<Vec<u8>> {
    section(&sandbox.read(library), ".note.gnu.property")
}

#[test]
fn x86_properties_merge_as_with_gnu_ld() {
    for (target, machine) in [(&Target::X86_64, "elf_x86_64"), (&Target::I686, "elf_i386")] {
        let sandbox = Sandbox::new(target);
        let [all, any, features, needed, used] = [
            0xb000_0001,
            0xb000_8000,
            0xc000_0002,
            0xc000_8002,
            0xc001_0001,
        ];
        with_properties(
            &sandbox,
            "a.s",
            &[(all, 3), (any, 1), (features, 3), (needed, 1), (used, 1)],
        );
        with_properties(
            &sandbox,
            "b.s",
            &[(all, 6), (features, 1), (needed, 4), (used, 8)],
        );
        with_properties(&sandbox, "c.s", &[(needed, 2)]);
        for args in [
            "a.o",
            "a.o b.o",
            "a.o b.o c.o",
            "b.o -z shstk",
            "c.o -z ibt -z x86-64-v4",
        ] {
            sandbox.tool(&format!(
                "{}-ld -m {machine} -shared {args} -o gnu.so",
                target.triple
            ));
            sandbox
                .ld(&format!("{args} --verify --fatal-warnings -o out.so"))
                .success();
            assert_eq!(
                note(&sandbox, "out.so").unwrap(),
                note(&sandbox, "gnu.so").unwrap(),
                "{machine}: {args}"
            );
        }
        with_properties(&sandbox, "odd.s", &[(0xe000_0000, 1)]);
        assert!(
            sandbox
                .ld("odd.o -o out.so")
                .stderr
                .contains("odd.o: its GNU property 0xe0000000 is unknown")
        );
    }
}

fn with_attributes(sandbox: &Sandbox, name: &str, features: u32, scheme: u32) {
    let mut source = ".aeabi_subsection aeabi_feature_and_bits, optional, uleb128\n".to_owned();
    source.extend((0..3).map(|tag| format!(".aeabi_attribute {tag}, {}\n", features >> tag & 1)));
    if scheme != 0 {
        source += ".aeabi_subsection aeabi_pauthabi, required, uleb128\n";
        source += &format!(".aeabi_attribute 1, 2\n.aeabi_attribute 2, {scheme}\n");
    }
    sandbox.object(Clang, name, &source, "");
}

#[test]
fn aarch64_attributes_and_options_merge_as_with_lld() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    with_attributes(&sandbox, "all.s", 7, 0);
    with_attributes(&sandbox, "signed.s", 3, 1);
    with_attributes(&sandbox, "other.s", 3, 2);
    with_attributes(&sandbox, "none.s", 0, 0);
    with_properties(&sandbox, "note.s", &[(0xc000_0000, 5)]);
    for args in [
        "all.o",
        "all.o note.o",
        "all.o signed.o",
        "none.o -z gcs=always",
        "all.o -z gcs=never",
    ] {
        sandbox.tool(&format!("ld.lld-22 -shared {args} -o lld.so"));
        sandbox.ld(&format!("{args} --verify -o out.so")).success();
        assert_eq!(
            note(&sandbox, "out.so").unwrap(),
            note(&sandbox, "lld.so").unwrap(),
            "{args}"
        );
    }
    assert_refused(
        sandbox.ld("signed.o other.o -o out.so"),
        1,
        "other.o: its scheme of pointer authentication",
    );
    sandbox.ld("all.o none.o -o out.so").success();
    assert_eq!(note(&sandbox, "out.so"), None);
}

#[test]
fn a_forced_protection_is_enforced_and_reported() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    let source = "int atoi(const char *); int run(void) { return atoi(\"12\"); }";
    sandbox.object(Gcc, "top.c", source, "-fno-builtin -mbranch-protection=bti");
    with_attributes(&sandbox, "none.s", 0, 0);
    sandbox.assert_runs_alone("top.o none.o -nostartfiles -Wl,-z,force-bti", "", 12);
    assert!(
        sandbox
            .tool("llvm-readelf-22 -n sotrim/libsubject.so")
            .contains("BTI")
    );
    assert_eq!(
        execute(sandbox.runner("caller", "sotrim").env("QEMU_CPU", "max")).success(),
        "12"
    );
    for option in ["force-bti", "bti-report=warning"] {
        let stderr = sandbox
            .ld(&format!("top.o none.o -z {option} -o out.so"))
            .stderr;
        assert_eq!(
            stderr,
            "sotrim-ld: warning: none.o: it is not marked as fit for BTI\n"
        );
    }
    assert_refused(
        sandbox.ld("top.o -z gcs-report=error -o out.so"),
        1,
        "top.o: it is not marked as fit for GCS",
    );
    assert_refused(
        sandbox.ld("top.o -z shstk -o out.so"),
        1,
        "aarch64 has no SHSTK",
    );
}

#[test]
fn cet_can_be_forced_or_demanded() {
    let sandbox = sandbox();
    sandbox.object(
        Gcc,
        "top.c",
        "int run(void) { return 1; }",
        "-fcf-protection=branch",
    );
    assert_refused(
        sandbox.ld("top.o -z cet-report=error -o out.so"),
        1,
        "top.o: it is not marked as fit for SHSTK",
    );
    sandbox.assert_runs_alone(
        "top.o -Wl,-z,ibt,-z,shstk,-z,ibtplt,--fatal-warnings",
        "",
        1,
    );
    assert!(
        sandbox
            .tool("llvm-readelf-22 -n sotrim/libsubject.so")
            .contains("IBT, SHSTK")
    );
}
