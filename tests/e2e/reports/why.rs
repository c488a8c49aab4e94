//! The chains that `sotrim why` prints.

use super::{assert_fails, build, x86_64};
use crate::support::{Compiler, Linker, Sandbox, targets};

/// Without the first line, and without the names of inputs.
#[track_caller]
fn chain(sandbox: &Sandbox, args: &str) -> String {
    let text = sandbox.sotrim(&format!("why {args}")).success();
    text.lines()
        .skip(1)
        .map(|line| line.split(" (").next().unwrap().trim())
        .collect::<Vec<_>>()
        .join(", ")
}

const THROUGH_THE_TABLE: &str =
    "used by deepest, used by middle, used by handlers, used by dispatch, exported";
const AT_LOAD: &str = "used by start, run when the library is loaded or unloaded";

#[test]
fn a_links_report_explains_a_stripped_library() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        build(
            &sandbox,
            Linker::Sotrim,
            "lib.so",
            "",
            "-s -Wl,--report=lib.json,--disable-pass=inline",
        );
        assert_eq!(chain(&sandbox, "puts lib.json"), THROUGH_THE_TABLE);
        assert_eq!(chain(&sandbox, "prepare lib.json"), AT_LOAD);
        assert_fails(
            sandbox.sotrim("why deepest lib.so"),
            1,
            "lib.so: the library is stripped",
        );
        assert_fails(
            sandbox.sotrim("why deep lib.json"),
            1,
            "but there is deepest",
        );
    }
}

#[test]
fn a_library_with_symbols_explains_itself() {
    for (target, linker) in targets()
        .into_iter()
        .flat_map(|it| [(it, Linker::Lld), (it, Linker::Sotrim)])
    {
        let sandbox = Sandbox::new(target);
        let own = if linker == Linker::Sotrim {
            "-Wl,--disable-pass=inline,-z,now,-z,pack-relative-relocs"
        } else {
            ""
        };
        build(&sandbox, linker, "lib.so", "", own);
        assert_eq!(chain(&sandbox, "step_b lib.so"), "used by steps, exported");
        assert_eq!(chain(&sandbox, "prepare lib.so"), AT_LOAD);
        if ["x86_64", "aarch64"].contains(&target.name) {
            assert_eq!(chain(&sandbox, "puts lib.so"), THROUGH_THE_TABLE);
        }
    }
}

#[test]
fn references_are_found_in_androids_packed_relocations() {
    let sandbox = x86_64();
    build(
        &sandbox,
        Linker::Lld,
        "lib.so",
        "",
        "-Wl,--pack-dyn-relocs=android",
    );
    assert_eq!(chain(&sandbox, "puts lib.so"), THROUGH_THE_TABLE);
}

#[test]
fn a_section_keeps_its_neighbours_and_a_class_its_methods() {
    let sandbox = x86_64();
    let source = "namespace { struct Shape { virtual int area(int x) { return x * x; } }; }
        __attribute__((visibility(\"hidden\"))) int used = 1, unused = 2;
        void *make() { used++; return new Shape; }";
    sandbox.object(Compiler::Gcc, "lib.cpp", source, "");
    sandbox.ld("lib.o -o lib.so --report=lib.json").success();
    assert!(chain(&sandbox, "unused lib.json").ends_with("the lack of --gc-sections"));
    sandbox
        .ld("lib.o -o lib.so --report=lib.json --gc-sections")
        .success();
    assert_eq!(
        chain(&sandbox, "unused lib.json"),
        "in one input section with used, used by make(), exported"
    );
    let text = sandbox
        .sotrim("why _ZN12_GLOBAL__N_15Shape4areaEi lib.json")
        .success();
    assert!(
        text.contains(
            "\n  used by vtable for (anonymous namespace)::Shape (lib.o)\n  used by make()"
        ),
        "{text}"
    );
    assert_eq!(chain(&sandbox, "make lib.json"), "exported");
}
