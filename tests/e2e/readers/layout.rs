//! The segments and their sizes, for readers that cannot run here.

use goblin::elf::Elf;

use super::{BALLAST, LIBRARY, source};
use crate::support::{Compiler, Linker, Sandbox, Target, targets};

/// The rules of `loader` that the library in `folder` breaks.
fn broken(sandbox: &Sandbox, folder: &str, loader: &str) -> Vec<&'static str> {
    let violations = sotrim_elf::check(
        &sandbox.read(&format!("{folder}/{LIBRARY}")),
        loader.parse().unwrap(),
    );
    violations
        .unwrap()
        .iter()
        .map(|violation| violation.rule.0)
        .collect()
}

#[test]
fn shrunk_libraries_break_no_rule_that_their_inputs_keep() {
    for (turn, target) in targets().into_iter().enumerate() {
        let sandbox = Sandbox::new(target);
        let pointers = "static char cell; char *pointers[1500] = {[0 ... 1499] = &cell};";
        sandbox.object(
            Compiler::Clang,
            "subject.c",
            &(source(turn as u64, 40) + pointers),
            "-Os",
        );
        sandbox.object(Compiler::Clang, "ballast.c", BALLAST, "");
        let inputs = "-nostdlib -Wl,-z,relro,-z,max-page-size=4096 subject.o ballast.o";
        sandbox.link_with_gnu_ld("gnu", inputs);
        sandbox.link_into(Linker::Lld, "lld", inputs);
        sandbox.link_into(Linker::Lld, "old", &format!("{inputs} -Wl,--no-rosegment"));
        for stock in ["gnu", "lld", "old"] {
            for (loader, strictest) in [
                ("android-28", "android-35"),
                ("android-33", "android-35"),
                ("glibc-2.17", "glibc-2.17"),
            ] {
                for (outcome, options) in [("tables_only", "--keep-code"), ("lifted", "")] {
                    sandbox.shrink_to(
                        outcome,
                        stock,
                        "shrunk",
                        &format!("--loader={loader} {options}"),
                    );
                    if stock == "gnu" && loader == "glibc-2.17" {
                        assert_eq!(
                            sandbox.tool(&format!("eu-elflint --gnu-ld shrunk/{LIBRARY}")),
                            "No errors\n"
                        );
                    }
                    let before = broken(&sandbox, stock, strictest);
                    let after = broken(&sandbox, "shrunk", strictest);
                    assert!(
                        after.iter().all(|rule| before.contains(rule)),
                        "{stock}, {loader}, {outcome}: {after:?}"
                    );
                    // Before Android 11 the unwinder takes the code's offset for its address.
                    if loader == "android-28" && (stock == "old" || outcome == "lifted") {
                        let bytes = sandbox.read(&format!("shrunk/{LIBRARY}"));
                        assert!(
                            Elf::parse(&bytes).unwrap().program_headers[0].is_executable(),
                            "{stock}, {outcome}"
                        );
                    }
                }
            }
        }
    }
}

#[test]
fn no_resolver_runs_from_aps2_before_relr_is_applied() {
    let ifunc =
        "static int one(void) { return 1; } static int (*volatile const ways[])(void) = {one};
        static void *pick(void) { return ways[0]; } int work(void) __attribute__((ifunc(\"pick\")));
        int user(void) { return work() * 2; }";
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.object(Compiler::Clang, "ballast.c", BALLAST, "");
        for (more, is_early_with_lld) in [("", false), ("void *held = work;", true)] {
            sandbox.object(Compiler::Clang, "subject.c", &format!("{ifunc} {more}"), "");
            let inputs = "-nostdlib -Wl,-z,now,-z,max-page-size=16384 subject.o ballast.o";
            let packed = format!("{inputs} -Wl,--pack-dyn-relocs=android+relr");
            sandbox.link_into(Linker::Lld, "lld", &packed);
            assert_eq!(
                broken(&sandbox, "lld", "android-30") == ["ifunc"],
                is_early_with_lld
            );
            assert_eq!(broken(&sandbox, "lld", "android-35"), [""; 0]);
            sandbox.link_into(Linker::Sotrim, "link", &packed);
            sandbox.link_into(Linker::Lld, "plain", inputs);
            sandbox.shrink_to("lifted", "plain", "shrunk", "--loader=android-30");
            for folder in ["link", "shrunk"] {
                assert_eq!(
                    broken(&sandbox, folder, "android-30"),
                    [""; 0],
                    "{folder} {more}"
                );
            }
        }
    }
}

#[test]
fn no_output_is_larger_than_llds() {
    let aligned = |section: &str, flags: &str| {
        format!(
            ".section {section},\"{flags}\"\n.balign 4096\n.globl table\ntable: .fill 4096,1,1\n"
        )
    };
    let sections = [
        (".text", "ax"),
        (".rodata", "a"),
        (".data", "aw"),
        (".data.rel.ro", "aw"),
    ];
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.object(Compiler::Clang, "empty.c", "", "");
        // With unwind tables, an ARM library has an `.eh_frame_hdr` that lld leaves out.
        let flags = if *target == Target::ARM {
            "-fno-unwind-tables"
        } else {
            ""
        };
        sandbox.object(
            Compiler::Clang,
            "one.c",
            "int one(void) { return 1; }",
            flags,
        );
        let mut links = [
            "empty.o -nostdlib",
            "one.o -nostdlib",
            "one.o",
            "one.o -Wl,-z,separate-code",
        ]
        .map(String::from)
        .to_vec();
        let bare = "int puts(const char *); int greet(void) { return puts(\"hello\") + 1; }";
        sandbox.object(
            Compiler::Clang,
            "bare.c",
            bare,
            "-fno-unwind-tables -fno-asynchronous-unwind-tables",
        );
        sandbox.link_into(Linker::Sotrim, "out", "bare.o -nostdlib");
        assert!(
            !sandbox
                .tool(&format!("readelf -SW out/{LIBRARY}"))
                .contains(".eh_frame")
        );
        links.push("bare.o".into());
        for (index, (section, flags)) in sections.into_iter().enumerate() {
            links.push(sandbox.object(
                Compiler::Clang,
                &format!("aligned{index}.S"),
                &aligned(section, flags),
                "",
            ));
        }
        for (link, strip) in links.iter().flat_map(|link| [(link, ""), (link, "-s")]) {
            let [theirs, ours] = [Linker::Lld, Linker::Sotrim].map(|linker| {
                sandbox.link_into(linker, "out", &format!("{link} {strip}"));
                sandbox.read(&format!("out/{LIBRARY}")).len()
            });
            assert!(
                ours <= theirs,
                "{link} {strip}: {ours} bytes, and lld's has {theirs}"
            );
        }
    }
}

#[test]
fn large_zeroed_data_lies_beyond_the_small() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let large = "static char large[3ul << 30]; static long small;
        int run(void) { char *volatile last = large + sizeof large - 1; *last = 40; return *last + ++small + other(); }";
    sandbox.object(Compiler::Gcc, "large.c", large, "-mcmodel=medium");
    let named = "static char cells[1 << 20]; asm(\".section zeros,\\\"aw\\\",@nobits; cell: .zero 4; .text\");
        extern __attribute__((visibility(\"hidden\"))) int cell; int other(void) { return ++cells[cell]; }";
    sandbox.object(Compiler::Gcc, "small.c", named, "");
    sandbox.assert_runs_alone("large.o small.o", "", 42);
}

#[test]
fn code_that_must_keep_its_offset_still_gets_smaller_tables() {
    let sandbox = Sandbox::new(&Target::ARM);
    let pointers = "static char cell; char *pointers[1500] = {[0 ... 1499] = &cell}; int run(void) { return 1; }";
    sandbox.object(Compiler::Clang, "subject.c", pointers, "");
    sandbox.link_into(
        Linker::Lld,
        "old",
        "subject.o -nostdlib -s -Wl,--no-rosegment,-z,max-page-size=4096",
    );
    sandbox.shrink_to(
        "tables_only",
        "old",
        "shrunk",
        "--loader=android-24 --keep-code",
    );
    let [before, after] = ["old", "shrunk"].map(|folder| {
        let bytes = sandbox.read(&format!("{folder}/{LIBRARY}"));
        assert!(
            Elf::parse(&bytes)
                .unwrap()
                .program_headers
                .iter()
                .any(|it| it.is_executable() && it.p_offset == 0)
        );
        bytes.iter().filter(|&&byte| byte != 0).count()
    });
    assert!(
        after + 2000 < before,
        "{before} bytes were not zero, and {after} are"
    );
}
