//! Markers, fences, retpolines and the padding against Intel's JCC erratum.

use iced_x86::{Mnemonic, OpKind};

use super::X86;
use super::registers::SP;
use crate::op::Property;
use crate::{Code, Flow, Hardening, Isa, Op};

const LFENCE: [u8; 3] = [0x0f, 0xae, 0xe8];
const PAUSE: [u8; 2] = [0xf3, 0x90];
const INT3: u8 = 0xcc;
const INT: u8 = 0xcd;
const SYSTEM_CALL: u8 = 0x80;

impl X86 {
    fn changes_nothing(&self, op: &Op) -> bool {
        let names_one_register =
            op.effects.writes.len() == 1 && op.effects.reads == op.effects.writes;
        if !names_one_register && !op.effects.writes.is_empty() {
            return false;
        }
        let instruction = self.instruction(op);
        let has_equal_operands = instruction.op_count() == 2
            && instruction.op_kinds().all(|kind| kind == OpKind::Register)
            && instruction.op0_register() == instruction.op1_register();
        match instruction.mnemonic() {
            Mnemonic::Xchg => has_equal_operands,
            // Compilers clear the upper half of a register this way.
            Mnemonic::Mov if self.is_64() && instruction.op0_register().is_gpr32() => false,
            Mnemonic::Mov => has_equal_operands,
            _ => self.is_padding(op),
        }
    }
}

impl Hardening for X86 {
    fn is_no_op(&self, op: &Op) -> bool {
        op.has(Property::IsNoOp, || self.changes_nothing(op))
    }

    fn is_breakpoint(&self, op: &Op) -> bool {
        matches!(*op.code, [INT3]) || matches!(*op.code, [INT, vector] if vector != SYSTEM_CALL)
    }

    /// Speculative load hardening passes its state between functions in the top bits of the stack
    /// pointer.
    fn guards_speculation(&self, op: &Op) -> bool {
        op.has(Property::GuardsSpeculation, || {
            *op.code == LFENCE
                || (op.effects.writes.contains(SP)
                    && self.instruction(op).mnemonic() == Mnemonic::Or)
        })
    }

    fn barrier(&self) -> Vec<Op> {
        vec![
            self.restore(Code::new(&[INT3]), None)
                .expect("it is an instruction"),
        ]
    }

    fn has_retpolines(&self) -> bool {
        true
    }

    fn holds_retpoline(&self, code: &[u8]) -> bool {
        code.windows(PAUSE.len() + LFENCE.len())
            .any(|bytes| bytes.starts_with(&PAUSE) && bytes.ends_with(&LFENCE))
    }

    fn branch_boundary(&self) -> Option<u32> {
        Some(32)
    }

    /// GNU as names the segment that the instruction would use anyway.
    fn is_padded(&self, op: &Op) -> bool {
        op.flow == Flow::Next && matches!(op.code[0], 0x2e | 0x36 | 0x3e) && !self.is_padding(op)
    }
}
