//! What sotrim writes grows with its input, and no faster. `benches/pipeline.rs` watches the time.

use object::{Object, ObjectSection};

use crate::support::{Compiler, Sandbox, Target};

const STEPS: &str = "p[0] += 1; p[1] ^= 5; p[2] += 7;";

fn repeated(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join("\n")
}

/// Four times the source must give about four times the debug information.
#[track_caller]
fn assert_debug_information_is_linear(source: impl Fn(usize) -> String) -> Sandbox {
    let sandbox = Sandbox::new(&Target::X86_64);
    let sizes = |count| {
        let object = sandbox.object(Compiler::Gcc, "lib.c", &source(count), "-g");
        sandbox
            .ld(&format!("{object} --speed-bias=0 --icf=all -o lib.so"))
            .success();
        let library = sandbox.read("lib.so");
        let file = object::File::parse(&*library).unwrap();
        let size = |name| {
            file.section_by_name(name)
                .map_or(0, |section| section.size())
        };
        [
            ".debug_sotrim",
            ".debug_info",
            ".debug_line",
            ".debug_loclists",
            ".debug_rnglists",
        ]
        .map(size)
    };
    let (small, large) = (sizes(200), sizes(800));
    // Numbers take more bytes as they grow.
    assert!(
        small[0] > 0
            && small
                .iter()
                .zip(large)
                .all(|(small, large)| large <= 6 * small),
        "{small:?} {large:?}"
    );
    sandbox
}

#[test]
fn debug_information_of_routines_that_call_routines() {
    assert_debug_information_is_linear(|count| {
        let steps = "p[0] += 1; p[1] ^= 5;\n".repeat(2 * count);
        format!("void step(int); void api(volatile int *p) {{ step(0);\n{steps} step(1); }}")
    });
}

#[test]
fn debug_information_of_folded_functions_that_call_routines() {
    assert_debug_information_is_linear(|count| {
        repeated(count, |n| {
            format!(
                "static __attribute__((noipa)) void f{n}(volatile int *p) {{ {STEPS} p[9] = 1; {STEPS} p[8] = 2; {STEPS} }}
                 int api{n}(int *p) {{ f{n}(p); return {n}; }}"
            )
        })
    });
}

#[test]
fn debug_information_of_merged_cases_that_call_routines() {
    assert_debug_information_is_linear(|count| {
        let case = |n| {
            format!(
                "case {n}: p[5] = e(k, {n}); {STEPS} p[9] = 1; {STEPS} p[8] = 2; {STEPS} return e(k, k) + 1;"
            )
        };
        format!(
            "int e(int, int); int api(volatile int *p, int k) {{ switch (k) {{ {} }} return 0; }}",
            repeated(count, case)
        )
    });
}

#[test]
fn debug_information_of_folded_functions_inlined_in_folded_functions() {
    let sandbox = assert_debug_information_is_linear(|count| {
        repeated(count, |n| {
            format!(
                "static __attribute__((noipa)) int inner{n}(int *p) {{ return p[0] * p[1]; }}
                 static __attribute__((noipa)) int outer{n}(int *p) {{ return inner{n}(p) + 3; }}
                 int api{n}(int *p) {{ return outer{n}(p) + {n}; }}"
            )
        })
    });
    // Each caller still has its own callee.
    let listing = sandbox.tool("objdump -d lib.so");
    let after =
        |line: &str| u64::from_str_radix(line.trim().split(':').next().unwrap(), 16).unwrap();
    let fault = after(listing.lines().find(|line| line.contains("imul")).unwrap());
    let mut caller = listing
        .lines()
        .skip_while(|line| !line.ends_with("<api77>:"));
    caller.find(|line| line.contains("call")).unwrap();
    let text = sandbox
        .sotrim(&format!(
            "symbolize lib.so {fault:x} {:x}",
            after(caller.next().unwrap())
        ))
        .success();
    let functions: Vec<_> = text
        .lines()
        .filter_map(|line| Some(line.trim().split_once(" at ")?.0))
        .collect();
    assert_eq!(
        functions,
        ["inner77", "inlined in outer77", "api77"],
        "{text}"
    );
}

#[test]
fn each_of_thousands_of_globs_finds_its_symbol() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let object = sandbox.object(
        Compiler::Gcc,
        "lib.c",
        &repeated(3000, |n| format!("int v{n}_x = 1;")),
        "",
    );
    let glob = |n: usize| match n % 4 {
        0 => format!("v{n}_*;"),
        1 => format!("*v{n}_[w-y];"),
        2 => format!("extern \"C++\" {{ ?{n}_x; }};"),
        _ => String::new(),
    };
    sandbox.write(
        "lib.map",
        format!("{{ global: {} local: *; }};", repeated(3000, glob)),
    );
    sandbox
        .ld(&format!("{object} --version-script=lib.map -o lib.so"))
        .success();
    let mut expected: Vec<_> = (0..3000)
        .filter(|n| n % 4 != 3)
        .map(|n| format!("v{n}_x"))
        .collect();
    expected.sort();
    assert_eq!(
        sandbox.interface("lib.so").export_names(),
        expected.join(" ")
    );
}

#[test]
fn huge_arrays_leave_small_variables_in_reach_or_are_refused() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let source = "static volatile char one[1200u << 20], other[1200u << 20], small;
        int run(void) { one[1] = 3; other[2] = 4; small = 5; return one[1] + other[2] + small; }";
    let object = sandbox.object(Compiler::Clang, "lib.c", source, "");
    sandbox.assert_runs_alone(&object, "", 12);

    let source = ".bss; start: .zero 0x90000000; end: .zero 1
        .section .rodata; .globl distance; distance: .long end - .\n";
    let object = sandbox.object(Compiler::Clang, "far.s", source, "");
    let outcome = sandbox.ld(&format!("{object} -o far.so"));
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("out of range"),
        "{outcome:?}"
    );
}
