//! Turns opaque code into functions, blocks and instructions.

use sotrim_cfg::Program;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// The size of all code sections.
    pub code_bytes: u64,
    /// The part of that which is no longer opaque.
    pub lifted_bytes: u64,
}

pub fn lift(program: &mut Program) -> Report {
    let code = program.data_order.iter().map(|&id| &program.data[id]).filter(|data| data.opaque.is_some());
    Report { code_bytes: code.map(|data| data.contents.size()).sum(), lifted_bytes: 0 }
}
