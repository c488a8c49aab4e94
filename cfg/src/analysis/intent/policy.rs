//! Which returns and indirect jumps a pass may add, going by those that each input has.
//!
//! Hardening often shows only as an absence: an object that was built with retpolines and makes no
//! indirect call has no trace of them. So code gains a bare return or a bare indirect jump only if
//! its own object has one. A return is not bare if its function signs the return address.

use sotrim_isa::{Flow, Via};

use crate::{FunctionId, IdVec, InputId, Inst, Marks, Program, Scope};

/// The thunks that a program may leave to another module.
pub const RETPOLINES: [&[u8]; 2] = [b"__x86_indirect_thunk", b"__llvm_external_retpoline"];

/// Whether an input has unprotected returns, and unprotected indirect jumps.
#[derive(Clone, Copy, Default)]
struct Bare {
    returns: bool,
    jumps: bool,
}

pub struct HardeningPolicy {
    bare: IdVec<InputId, Bare>,
    /// Some return or jump has a barrier after it, so each one that a pass adds gets one.
    pub fences: bool,
}

impl HardeningPolicy {
    /// Of the program as it was lifted.
    pub fn new(program: &Program) -> HardeningPolicy {
        let insts = || {
            program
                .block_order()
                .flat_map(|block| &program.blocks[block].insts)
        };
        let fences = insts().any(|inst| inst.marks.contains(Marks::FENCED));
        HardeningPolicy {
            bare: bare(program),
            fences,
        }
    }

    pub fn allow_return(&self, program: &Program, function: FunctionId) -> bool {
        self.of(program, function).is_none_or(|bare| bare.returns)
    }

    pub fn allow_indirect_jump(&self, program: &Program, function: FunctionId) -> bool {
        self.of(program, function).is_none_or(|bare| bare.jumps)
    }

    fn of(&self, program: &Program, function: FunctionId) -> Option<Bare> {
        Some(self.bare[program.functions[function].input?])
    }
}

fn bare(program: &Program) -> IdVec<InputId, Bare> {
    let hardening = program.arch.inst_set().hardening();
    let may_hide_jumps = hardening.has_retpolines();
    let mut found = program.inputs.side_table(Bare {
        returns: false,
        jumps: !may_hide_jumps,
    });
    let counts_jumps = may_hide_jumps && !has_retpolines(program);
    for &function in &program.function_order {
        let Some(input) = program.functions[function].input else {
            continue;
        };
        let is_signed = program
            .insts_of(function)
            .any(|inst| hardening.signs_return(&inst.op));
        for inst in program
            .insts_of(function)
            .filter(|inst| !inst.marks.intersects(Marks::KEEP | Marks::HANDWRITTEN))
        {
            found[input].returns |= !is_signed && inst.op.flow == Flow::Return;
            found[input].jumps |= counts_jumps && is_indirect(inst);
        }
    }
    found
}

/// The call of a TLS descriptor is bare even among retpolines.
fn is_indirect(inst: &Inst) -> bool {
    matches!(inst.op.flow, Flow::CallIndirect | Flow::JumpIndirect)
        && inst
            .operand()
            .is_none_or(|operand| operand.via != Via::TlsDescriptor)
}

/// One input may be many objects, as a linked library is, and only some of them hardened.
fn has_retpolines(program: &Program) -> bool {
    let hardening = program.arch.inst_set().hardening();
    let mut imports = program
        .symbols
        .values()
        .iter()
        .filter(|symbol| symbol.scope == Scope::Imported);
    let opaque = program
        .data_order
        .iter()
        .map(|&id| &program.data[id])
        .filter(|data| data.opaque.is_some());
    imports.any(|symbol| {
        RETPOLINES
            .iter()
            .any(|prefix| symbol.name.starts_with(prefix))
    }) || opaque
        .filter_map(|data| data.contents.bytes())
        .any(|code| hardening.holds_retpoline(code))
}
