//! Faults that sotrim once had. The checker must refuse each even without the lifter's marks, which
//! are what keeps the passes from them today.

use sotrim_cfg::{Handler, Marks, Program};
use sotrim_passes::Options;
use sotrim_verify::meaning::{Licence, check};

use super::mutants::lifted;
use crate::support::{Compiler, Sandbox, Target};

fn compiled(target: &'static Target, compiler: Compiler, source: &str, flags: &str) -> Program {
    let sandbox = Sandbox::new(target);
    let object = sandbox.object(compiler, "lib.c", source, &format!("-O2 {flags}"));
    lifted(&sandbox, &[&object])
}

fn compacted(program: &Program) -> Program {
    let mut program = program.clone();
    let options = Options {
        stress: true,
        ..Options::default()
    };
    sotrim_passes::run(&mut program, &options, &mut |_, _| Ok::<(), ()>(())).unwrap();
    program
}

/// `spoil` changes the program as it was lifted, or as it was compacted.
#[track_caller]
fn assert_refused(before: Program, spoil: impl Fn(&mut Program, &mut Program)) {
    let (mut before, mut after) = (before.clone(), compacted(&before));
    assert_eq!(check(&before, &after, Licence::default()), []);
    spoil(&mut before, &mut after);
    assert_ne!(check(&before, &after, Licence::default()), []);
}

fn without_marks(before: &mut Program, after: &mut Program) {
    for block in before.blocks.values_mut() {
        for inst in &mut block.insts {
            inst.marks -= Marks::DELIBERATE | Marks::GLUED | Marks::KEEP | Marks::OBSERVED;
        }
    }
    *after = compacted(before);
}

#[test]
fn a_request_to_valgrind_is_not_taken_apart() {
    let source = "#include <valgrind.h>\nint run(void) { return RUNNING_ON_VALGRIND + 1; }";
    let program = compiled(
        &Target::X86_64,
        Compiler::Gcc,
        source,
        "-I/usr/include/valgrind",
    );
    assert_refused(program, without_marks);
}

#[test]
fn a_prefix_is_not_parted_from_its_instruction() {
    let function = |name, source| {
        format!(
            "void {name}(void) {{ __asm__ volatile(\"movprfx z0, {source}; fadd z0.s, p0/m, z0.s, z3.s; \
             fmul z0.s, z0.s, z4.s; st1w z0.s, p0, [x0]\"); }}"
        )
    };
    let source = function("one", "z1") + &function("two", "z2");
    let program = compiled(
        &Target::AARCH64,
        Compiler::Gcc,
        &source,
        "-march=armv8.2-a+sve",
    );
    assert_refused(program, without_marks);
}

#[test]
fn a_barrier_is_not_lost() {
    let source = "int run(int x) { return x * 7; }";
    for target in [&Target::AARCH64, &Target::X86_64] {
        let program = compiled(target, Compiler::Clang, source, "-mharden-sls=all");
        assert_refused(program, |_, after| {
            let function = after.function_order[0];
            after.functions[function].blocks.pop();
        });
    }
}

#[test]
fn a_landing_pad_for_c_does_not_come_first() {
    let source = "void done(int *), step(void); void run(int x) { int v __attribute__((cleanup(done))) = x; step(); }";
    let program = compiled(&Target::X86_64, Compiler::Clang, source, "-fexceptions");
    assert_refused(program, |_, after| {
        let handlers = after.block_order().flat_map(|id| &after.blocks[id].insts);
        let pad = handlers
            .map(|inst| inst.handler())
            .find_map(Handler::pad)
            .unwrap();
        let function = after.blocks[pad].function;
        after.functions[function]
            .blocks
            .sort_by_key(|&block| block != pad);
    });
}
