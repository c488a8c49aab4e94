//! What tools read from the file: sections that are not loaded, and data that nothing refers to.

use goblin::elf::Elf;

use super::{address, count, sandbox, section};
use crate::support::Compiler::{Bitcode, Clang, Gcc};
use crate::support::{Compiler, Linker, Sandbox, targets, words};

fn addresses(bytes: &[u8], size: usize) -> Vec<u64> {
    bytes
        .chunks(size)
        .map(|word| {
            word.iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte))
        })
        .collect()
}

#[test]
fn sections_for_tools_are_joined_and_relocated() {
    let first = r#"int live = 3; __attribute__((visibility("hidden"))) int dead = 4;
        int run(void) { return live; }
        __asm__(".pushsection .listed, \"\"; .dc.a run, live + 1, dead, later, absent; .popsection");
        __asm__(".pushsection .names, \"MS\", %progbits, 1; .asciz \"both\", \"first\"; .popsection");
        __asm__(".pushsection .for_the_linker, \"e\"; .ascii \"excluded\"; .popsection");"#;
    let second = r#"__asm__(".pushsection .listed, \"\"; .globl later; later: .dc.a 7; .popsection");
        __asm__(".pushsection .names, \"MS\", %progbits, 1; .asciz \"second\", \"both\"; .popsection");"#;
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let word = if target.name.ends_with("64") { 8 } else { 4 };
        sandbox.object(Clang, "first.c", first, "");
        sandbox.object(Gcc, "second.c", second, "");
        for (options, gone) in [
            ("", None),
            ("-Wl,--gc-sections", Some(0)),
            ("-Wl,--gc-sections,-z,dead-reloc-in-nonalloc=.l*=9", Some(9)),
        ] {
            sandbox.assert_runs(&format!("first.o second.o {options}"), "", 3);
            let library = sandbox.read("sotrim/libsubject.so");
            let at = |name| address(&library, name).unwrap();
            let expected = [
                at("run"),
                at("live") + 1,
                gone.unwrap_or_else(|| at("dead")),
                5 * word as u64,
                0,
                7,
            ];
            assert_eq!(
                addresses(&section(&library, ".listed").unwrap(), word),
                expected,
                "{} {options}",
                target.name
            );
        }
        sandbox.assert_runs("first.o second.o -s", "", 3);
        let library = sandbox.read("sotrim/libsubject.so");
        assert_eq!(
            section(&library, ".names").unwrap(),
            b"both\0first\0second\0"
        );
        assert_eq!(count(&library, "excluded"), 0);
        let comment = section(&library, ".comment").unwrap();
        assert_eq!(
            ["Linker: sotrim", "clang version", "GCC: "].map(|maker| count(&comment, maker).min(1)),
            [1; 3]
        );
        let attributes = sandbox.tool("llvm-readelf-22 -A sotrim/libsubject.so");
        assert_eq!(
            attributes.contains("ABI_VFP_args"),
            target.name == "arm",
            "{attributes}"
        );
    }
}

#[test]
fn a_section_that_is_retained_or_part_of_something_keeps_what_it_names() {
    let sandbox = sandbox();
    let source = r#"
        .section .text.run, "axG", @progbits, run, comdat
        .globl run
        run: mov $1, %eax
        ret
        .irp name, a, b, c
        .section .rodata.\name, "a"
        \name: .ascii "named-data"
        .endr
        .section retained, "R"
        .quad a, __stop_retained
        .section linked, "o", @progbits, run
        .quad b
        .section grouped, "G", @progbits, run, comdat
        .quad c
        .section .gnu.warning.run, ""
        .asciz "run is old"
    "#;
    sandbox.object(Clang, "top.s", source, "");
    sandbox
        .ld("top.o --gc-sections --verify -o out.so")
        .success();
    let library = sandbox.read("out.so");
    assert_eq!(
        (count(&library, "named-data"), count(&library, "run is old")),
        (3, 1)
    );
    assert_eq!(
        addresses(&section(&library, "retained").unwrap(), 8),
        [address(&library, "a").unwrap(), 16]
    );
}

#[test]
fn a_jump_table_that_a_section_names_stays_as_it_is() {
    let sandbox = sandbox();
    let cases: String = (0..6)
        .map(|n| format!("case {n}: return next(x * {n}) + {n};"))
        .collect();
    let source = format!(
        "__attribute__((noinline)) int next(int x) {{ return x; }}
        __attribute__((noinline)) int pick(int n, int x) {{ switch (n) {{ {cases} }} return 0; }}
        int run(void) {{ return pick(3, 2); }}"
    );
    sandbox.object(
        Clang,
        "top.c",
        &source,
        "-fsemantic-interposition -mllvm -emit-jump-table-sizes-section",
    );
    sandbox.assert_runs("top.o", "", 9);
    let cases = |folder: &str| {
        let library = sandbox.read(&format!("{folder}/libsubject.so"));
        let table = addresses(&section(&library, ".llvm_jump_table_sizes").unwrap(), 8)[0];
        let entries = addresses(&library[table as usize..][..24], 4);
        let pick = address(&library, "pick").unwrap();
        entries
            .into_iter()
            .map(|entry| (table + entry - pick) as u32)
            .collect::<Vec<_>>()
    };
    assert_eq!(cases("sotrim"), cases("lld"));
}

#[test]
fn a_section_that_describes_code_goes_with_it_and_stays_true() {
    let source = r#"int atoi(const char *);
        #define FRAME(name, n) __attribute__((noinline)) int name(int x) { volatile char pad[n]; pad[x] = 1; return atoi("2") + pad[x]; }
        static FRAME(inner, 64) __attribute__((visibility("hidden"))) FRAME(dead, 32)
        int run(void) { return inner(1) + 1; }"#;
    for compiler in [Clang, Bitcode] {
        let sandbox = sandbox();
        sandbox.object(
            compiler,
            "top.c",
            source,
            "-fno-builtin -fstack-size-section",
        );
        sandbox.assert_runs(
            "top.o -Wl,--gc-sections,-plugin-opt=-stack-size-section",
            "",
            4,
        );
        let sizes = |folder: &str| {
            sandbox.tool(&format!(
                "llvm-readelf-22 --stack-sizes {folder}/libsubject.so"
            ))
        };
        let ours = sizes("sotrim");
        assert!(
            ours.contains("inner") && ours.contains("run") && !ours.contains("dead"),
            "{ours}"
        );
        if compiler == Clang {
            assert_eq!(ours, sizes("lld"));
        }
    }
}

/// A probe as `<sys/sdt.h>` makes it: a no-op, and a note with its address and the place of its
/// argument.
const PROBED: &str = r#"
    #define PROBE(value) __asm__ volatile("990: nop; .pushsection .note.stapsdt, \"?\", \"note\"; .balign 4;" \
        ".4byte 8, 994f - 993f, 3; .asciz \"stapsdt\"; 993: .dc.a 990b, probe_base, 0;" \
        ".asciz \"lib\", \"step\", \"-4@%0\"; 994: .balign 4; .popsection" :: "r"(value))
    __asm__(".pushsection .stapsdt.base, \"a\"; probe_base: .space 1; .popsection");
    __attribute__((noinline)) static int step(int x) { int y = x * 7; PROBE(y); return x + 1; }
    __attribute__((noinline)) static int twin(int x) { int y = x * 7; PROBE(y); return x + 1; }
    int (*volatile first)(int) = step, (*volatile second)(int) = twin;
    int run(void) { return second(first(5)); }"#;

#[test]
fn probes_stay_on_their_no_ops() {
    for (turn, target) in targets().into_iter().enumerate() {
        let sandbox = Sandbox::new(target);
        sandbox.object(
            Compiler::in_turn(&Compiler::ALL, turn)[0],
            "top.c",
            PROBED,
            "-O2",
        );
        sandbox.assert_runs_alone("top.o -Wl,--gc-sections,--stress", "", 7);
        let library = sandbox.read("sotrim/libsubject.so");
        let listing = sandbox.disassemble("sotrim/libsubject.so");
        let word = if target.name.ends_with("64") { 8 } else { 4 };
        let elf = Elf::parse(&library).unwrap();
        let notes = elf
            .iter_note_sections(&library, Some(".note.stapsdt"))
            .unwrap();
        let probes: Vec<_> = notes
            .map(|note| addresses(&note.unwrap().desc[..2 * word], word))
            .collect();
        assert!(
            probes.len() == 2 && probes[0][0] != probes[1][0],
            "{probes:?}"
        );
        for probe in probes {
            assert!(
                listing
                    .instructions
                    .iter()
                    .any(|it| it.address == probe[0] && it.is("nop*")),
                "{probe:x?}"
            );
            assert_eq!(Some(probe[1]), address(&library, "probe_base"));
        }
    }
}

#[test]
fn gdb_reads_the_argument_of_a_probe() {
    let sandbox = sandbox();
    sandbox.object(Gcc, "top.c", PROBED, "-O2");
    sandbox.assert_runs_alone("top.o -Wl,--stress", "", 7);
    let script = "set breakpoint pending on\nset env LD_LIBRARY_PATH=sotrim\nbreak main\nrun\nbreak -probe-stap lib:step\n\
        continue\nprint $_probe_arg0\ncontinue\nprint $_probe_arg0\n";
    sandbox.write("script", script);
    let printed = sandbox.tool("gdb -nx -batch -x script ./caller");
    assert!(
        printed.contains("$1 = 35") && printed.contains("$2 = 42"),
        "{printed}"
    );
}

#[test]
fn coverage_can_be_read_back() {
    let sandbox = sandbox();
    let flags = "-fprofile-instr-generate=run.profraw -fcoverage-mapping";
    sandbox.object(
        Clang,
        "top.c",
        "int never(void) { return 0; }\nint run(void) { return 6; }\n",
        flags,
    );
    sandbox.assert_runs_alone(&format!("top.o -Wl,--gc-sections {flags}"), "", 6);
    sandbox.tool("llvm-profdata-22 merge run.profraw -o run.profdata");
    let shown = sandbox.tool("llvm-cov-22 show sotrim/libsubject.so -instr-profile=run.profdata");
    assert!(
        shown.contains(" 0|int never") && shown.contains(" 1|int run"),
        "{shown}"
    );
}

#[test]
fn rustc_finds_the_metadata_of_a_procedural_macro() {
    let sandbox = sandbox();
    let source = "extern crate proc_macro; use proc_macro::TokenStream;
        #[proc_macro] pub fn answer(_: TokenStream) -> TokenStream { \"42\".parse().unwrap() }";
    sandbox.write("answer.rs", source);
    sandbox.write(
        "main.rs",
        "const _: () = assert!(answer::answer!() == 42); fn main() {}",
    );
    let linker = format!(
        "-Clinker=clang-22 -Clink-arg=--ld-path={}",
        crate::support::SOTRIM_LD
    );
    sandbox.tool(&format!(
        "rustc --crate-type=proc-macro -Cstrip=symbols {linker} -Clink-arg=-Wl,--effort=fast answer.rs"
    ));
    assert_eq!(count(&sandbox.read("libanswer.so"), "Linker: sotrim"), 1);
    sandbox.tool("rustc --edition=2021 --emit=metadata --extern answer=libanswer.so main.rs");
}

#[test]
fn data_that_nothing_refers_to_stays_unless_sections_are_collected() {
    let source = r#"__attribute__((used)) static const char version[] = "@(#)version";
        __attribute__((used)) static const char *const through_pointer = "@(#)pointed";
        __attribute__((visibility("hidden"))) char tag[] = "@(#)variable";
        __asm__(".pushsection .rodata.str1.1, \"aMS\", %progbits, 1; .asciz \"@(#)string\"; .popsection");
        int run(void) { return 1; }"#;
    for target in targets() {
        let sandbox = Sandbox::new(target);
        for compiler in [Clang, Gcc] {
            sandbox.object(compiler, "top.c", source, "");
            for (options, expected) in [("-s", 4), ("-s -Wl,--gc-sections", 0)] {
                sandbox
                    .link(
                        Linker::Sotrim,
                        "out.so",
                        false,
                        &words(&format!("top.o {options} -Wl,--verify")),
                    )
                    .success();
                assert_eq!(
                    count(&sandbox.read("out.so"), "@(#)"),
                    expected,
                    "{} {compiler:?} {options}",
                    target.name
                );
            }
        }
    }
}
