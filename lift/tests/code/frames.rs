//! The frame analysis, on lifted functions.

use sotrim_cfg::frame::{Area, Frames, Value};
use sotrim_cfg::{BlockId, Program};

/// The frames of a case's first function, and that function's blocks.
fn frames(case: &str) -> (Program, Frames, Vec<BlockId>) {
    let mut program = super::link(&super::folder().join(case));
    sotrim_lift::code::lift(&mut program);
    let function = program.function_order[0];
    let blocks = program.functions[function].blocks.clone();
    let clobbers = !program.convention().callee_saved;
    let frames = Frames::of(&program, blocks[0], |block| program.blocks[block].function == function, |_| clobbers);
    (program, frames, blocks)
}

#[test]
fn saves_are_found_through_a_jump_table() {
    let (_, frames, blocks) = frames("cold-part.x86_64.S");
    assert!(frames.at[&blocks[0]].is_balanced());
    let case = &frames.at[&blocks[3]];
    assert_eq!(case.stack_pointer(), Value::Stack(Area::Entry, -24));
    assert_eq!(case.saved_at(Value::Entry(sotrim_isa::Reg::general(3))), Some(-8));
    assert_eq!(case.saved_at(Value::ReturnAddress), Some(0));
    assert!(!frames.observed.escapes);
}

#[test]
fn a_landing_pad_has_the_frame_of_its_call() {
    let (program, frames, blocks) = frames("handlers.x86_64.S");
    let pad = program.blocks[blocks[0]].landing_pads().next().unwrap();
    assert_eq!(frames.at[&pad].stack_pointer(), Value::Stack(Area::Entry, -8));
}

#[test]
fn passing_the_address_of_a_local_lets_it_escape() {
    assert!(frames("spilled-argument.x86_64.S").1.observed.escapes);
}
