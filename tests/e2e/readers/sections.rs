//! What `shrink` does with the sections that only tools read, and with a loader of another family.

use object::{Object, ObjectSection, ObjectSymbol};

use super::{BALLAST, LIBRARY, source};
use crate::support::{Compiler, Linker, Sandbox, Target, targets};

fn contents(sandbox: &Sandbox, folder: &str, name: &str) -> Option<Vec<u8>> {
    let bytes = sandbox.read(&format!("{folder}/{LIBRARY}"));
    object::File::parse(&*bytes)
        .unwrap()
        .section_by_name(name)
        .map(|section| section.data().unwrap().to_vec())
}

fn linked(target: &'static Target, assembly: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    let prelude = match target.name {
        "arm" => ".syntax unified; .thumb; .macro ret; bx lr; .endm\n",
        _ => "",
    };
    sandbox.object(Compiler::Gcc, "subject.c", &(source(3, 4) + BALLAST), "");
    sandbox.object(
        Compiler::Gcc,
        "more.S",
        &format!("{prelude}{assembly}\n.section .note.GNU-stack\n"),
        "",
    );
    sandbox.link_with_gnu_ld(
        "stock",
        &format!("subject.o more.o -Wl,--build-id,-z,max-page-size=4096 {flags}"),
    );
    sandbox
}

#[test]
fn sections_that_are_not_loaded_stay_or_are_reported() {
    // The compiler's own metadata may hold anything, even what looks like an address.
    let assembly = ".section .rustc; .balign 64; .dc.a run_here; .section .dep-v0; .asciz \"a list\"
        .section .note.vendor,\"\",%note; .long 4, 4, 1; .asciz \"own\"; .ascii \"data\"
        .section .own_kind,\"\",%0x80000001; .ascii \"own kind\"; .section .gnu_debugdata; .ascii \"old names\"
        .data; run_here: .long 0";
    for target in targets() {
        let sandbox = linked(target, assembly, "");
        let mut kept = vec![".rustc", ".dep-v0", ".note.vendor", ".own_kind", ".comment"];
        if *target == Target::ARM {
            kept.push(".ARM.attributes");
        }
        for (outcome, options) in [("tables_only", "-s --keep-code"), ("lifted", "-s")] {
            let notes = sandbox.shrink_to(outcome, "stock", "shrunk", options)["notes"].to_string();
            for name in &kept {
                assert_eq!(
                    contents(&sandbox, "shrunk", name),
                    Some(contents(&sandbox, "stock", name).unwrap()),
                    "{name}"
                );
            }
            for name in [".symtab", ".gnu_debugdata"] {
                assert!(
                    contents(&sandbox, "shrunk", name).is_none() && notes.contains(name),
                    "{notes}"
                );
            }
        }
    }
}

#[test]
fn a_place_that_such_a_section_names_keeps_its_meaning() {
    let function = ".globl traced; .type traced, %function; traced: .cfi_startproc; place: nop; ret; .cfi_endproc\n";
    let probe = ".section .note.stapsdt,\"\",%note; .balign 4; .long 8, 32, 3; .asciz \"stapsdt\"
        .quad place, 0, 0; .asciz \"own\", \"at\", \"\"";
    for target in targets().into_iter().filter(|it| it.triple.contains("64")) {
        let sandbox = linked(target, &format!("{function}{probe}"), "");
        sandbox.shrink_to("lifted", "stock", "shrunk", "");
        let note = contents(&sandbox, "shrunk", ".note.stapsdt").unwrap();
        let place = u64::from_le_bytes(*note[20..].first_chunk().unwrap());
        let symbols = sandbox.tool(&format!("llvm-nm-22 -D shrunk/{LIBRARY}"));
        assert!(
            symbols.contains(&format!("{place:016x} T traced")),
            "{place:#x}: {symbols}"
        );

        let sandbox = linked(
            target,
            &format!("{function}.section .own_places; .byte 1; .quad place"),
            "",
        );
        let report = sandbox.shrink_to("tables_only", "stock", "shrunk", "");
        assert_eq!(
            report["reason"],
            "its section .own_places may hold addresses"
        );
    }
}

#[test]
fn every_gnu_property_stays() {
    let sandbox = linked(
        &Target::X86_64,
        "",
        "-Wl,-z,x86-64-v2,-z,shstk,-z,indirect-extern-access",
    );
    let properties = contents(&sandbox, "stock", ".note.gnu.property").unwrap();
    assert_eq!(properties.len(), 16 + 3 * 16);
    for (outcome, options) in [("lifted", ""), ("tables_only", "--keep-code")] {
        sandbox.shrink_to(outcome, "stock", "shrunk", options);
        assert_eq!(
            contents(&sandbox, "shrunk", ".note.gnu.property").unwrap(),
            properties
        );
    }
}

#[test]
fn a_loader_of_another_family_is_refused() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.object(
        Compiler::Gcc,
        "subject.c",
        "int puts(const char *); int run(void) { return puts(\"\"); }",
        "",
    );
    sandbox.object(
        Compiler::Gcc,
        "libc.c",
        "int puts(const char *text) { return 0; }",
        "",
    );
    let note =
        ".section .note.android.ident,\"a\",@note; .long 8, 4, 1; .asciz \"Android\"; .long 24";
    sandbox.object(Compiler::Clang, "ident.S", note, "");
    sandbox.write("versions", "LIBC { global: *; };");
    sandbox.tool("ld.lld-22 -shared libc.o -soname libc.so -o musl.so");
    sandbox.tool("ld.lld-22 -shared libc.o -soname libc.so --version-script=versions -o bionic.so");
    for (inputs, own) in [
        ("", "glibc"),
        ("-nostdlib musl.so", "musl"),
        ("-nostdlib bionic.so", "android"),
        ("-nostdlib musl.so ident.o", "android"),
        ("-nostdlib", ""),
    ] {
        sandbox.link_with_gnu_ld(
            "stock",
            &format!("subject.o -Wl,-z,noexecstack,-z,max-page-size=16384 {inputs}"),
        );
        for loader in ["glibc-2.36", "musl-1.2.4", "android-30"] {
            let outcome = sandbox.sotrim(&format!(
                "shrink stock/{LIBRARY} -o out.so --loader={loader}"
            ));
            let verdict = sandbox.sotrim(&format!("check stock/{LIBRARY} --loader={loader}"));
            assert_eq!(
                verdict.stdout.contains("c-library"),
                !loader.starts_with(own),
                "{inputs}: {verdict:?}"
            );
            if loader.starts_with(own) {
                outcome.success();
                sandbox.tool("rm out.so");
            } else {
                let is_clear = [LIBRARY, "it is built for", loader]
                    .iter()
                    .all(|part| outcome.stderr.contains(part));
                assert!(
                    outcome.code == Some(1) && is_clear && !sandbox.path("out.so").exists(),
                    "{outcome:?}"
                );
            }
        }
    }
}

/// Its frame descriptions are no functions, so lifting it again would go wrong.
#[test]
fn sotrims_own_output_is_known_without_its_marks() {
    let sandbox = linked(&Target::X86_64, "", "");
    sandbox.shrink_to("lifted", "stock", "shrunk", "");
    sandbox.link_into(Linker::Sotrim, "link", "subject.o");
    sandbox.link_into(Linker::Sotrim, "bare", "subject.o -nostdlib");
    for folder in ["shrunk", "link", "bare"] {
        sandbox.tool(&format!("strip -R .comment -R .sotrim {folder}/{LIBRARY}"));
        let report = sandbox.shrink_into(folder, "again", "");
        assert!(
            report["reason"]
                .as_str()
                .unwrap()
                .contains("compacted it already"),
            "{folder}: {report}"
        );
    }
}

#[test]
fn a_distance_from_data_to_an_instruction_stays_true() {
    let function =
        ".globl marked; .type marked, %function; marked: .cfi_startproc; nop; 1: ret; .cfi_endproc";
    for target in targets() {
        for (section, lead, more) in [
            ("places", "", ""),
            ("places", ".byte 7;", ""),
            (".rodata", "", ", 1b - ."),
        ] {
            let list = format!(
                ".balign 4; {lead} .globl distance; .type distance, %object; distance: .long 1b - .{more}"
            );
            let sandbox = linked(
                target,
                &format!("{function}\n.section {section},\"a\"; {list}"),
                "",
            );
            sandbox.shrink_to("lifted", "stock", "shrunk", "");
            let [before, after] = ["stock", "shrunk"].map(|folder| {
                let bytes = sandbox.read(&format!("{folder}/{LIBRARY}"));
                let file = object::File::parse(&*bytes).unwrap();
                let address = |name| {
                    file.dynamic_symbols()
                        .find(|it| it.name() == Ok(name))
                        .unwrap()
                        .address()
                };
                let word = file
                    .sections()
                    .find_map(|it| it.data_range(address("distance"), 4).unwrap())
                    .unwrap();
                address("distance") as i64 + i64::from(i32::from_le_bytes(word.try_into().unwrap()))
                    - address("marked") as i64
            });
            assert_eq!(after, before, "{section}");
        }
    }
}
