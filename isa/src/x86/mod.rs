//! x86-64 and i386, over iced's decoder, encoder and tables.
//!
//! In an [`Op`], [`Field::Word`](crate::Field::Word) is the displacement of the memory operand.

mod convention;
mod counting;
mod decode;
mod detail;
mod effects;
mod encode;
mod form;
mod fuse;
mod got_base;
mod hardening;
mod idioms;
mod linked;
mod machine;
mod meaning;
pub mod registers;
mod reloc;
mod rewrite;
mod shorten;
mod steps;
mod stubs;

use std::sync::OnceLock;

use iced_x86::{Formatter, Instruction, IntelFormatter, Mnemonic, Register};

use convention::{CONVENTION_32, CONVENTION_64};
pub(crate) use machine::{MACHINE_32, MACHINE_64};

use crate::meaning::Meaning;
use crate::op::Property;
use crate::{
    Base, Code, Condition, DecodeError, Decoded, FieldError, Fixup, InstSet, Isa, Op, Reg,
    RelocKind, Steps,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// The distance of a direct jump, branch or call, in whatever width reaches.
    Branch,
    Immediate,
    /// The operand of a [`GotBase::load`](crate::GotBase::load).
    GotRoutine,
}

impl Field {
    pub const ALL: &[Field] = &[Field::Branch, Field::Immediate, Field::GotRoutine];
}

const BRANCH: Fixup = Fixup {
    field: crate::Field::X86(Field::Branch),
    base: Base::Place,
};
const GOT_ROUTINE: Fixup = Fixup {
    field: crate::Field::X86(Field::GotRoutine),
    base: Base::Place,
};
const PC_RELATIVE: Fixup = Fixup {
    field: crate::Field::Word(4),
    base: Base::Place,
};

/// The processor in one of its modes.
pub struct X86 {
    set: InstSet,
    bits: u32,
    /// The passes and the layout ask for these at every block.
    jump: OnceLock<Op>,
    call: OnceLock<Op>,
    ret: OnceLock<Op>,
}

pub static X86_64: X86 = X86::new(InstSet::X86_64, 64);
pub static I386: X86 = X86::new(InstSet::I386, 32);

impl X86 {
    const fn new(set: InstSet, bits: u32) -> X86 {
        X86 {
            set,
            bits,
            jump: OnceLock::new(),
            call: OnceLock::new(),
            ret: OnceLock::new(),
        }
    }

    fn is_64(&self) -> bool {
        self.bits == 64
    }

    /// The size of a general register in bytes.
    fn word(&self) -> usize {
        self.bits as usize / 8
    }

    fn full(&self, reg: Reg) -> Register {
        registers::sized(reg, self.word())
    }

    fn is_filler(&self, op: &Op) -> bool {
        let instruction = self.instruction(op);
        instruction.mnemonic() == Mnemonic::Nop || (!self.is_64() && copies_itself(&instruction))
    }
}

/// For processors without the long no-ops, assemblers copy a register onto itself.
fn copies_itself(instruction: &Instruction) -> bool {
    let first = instruction.op0_register();
    match instruction.mnemonic() {
        Mnemonic::Lea => form::MemOperand::of(instruction) == form::MemOperand::at(first, 0),
        Mnemonic::Mov => first.is_gpr() && first == instruction.op1_register(),
        _ => false,
    }
}

impl Isa for X86 {
    fn alignment(&self) -> u8 {
        1
    }

    fn decode(
        &self,
        bytes: &[u8],
        next_reloc: Option<(u64, &RelocKind)>,
    ) -> Result<Decoded, DecodeError> {
        self.decode_op(bytes, next_reloc)
    }

    fn restore(&self, code: Code, fixup: Option<Fixup>) -> Result<Op, DecodeError> {
        self.restore_op(code, fixup)
    }

    fn encode(&self, op: &Op, place: u64, value: i64, min_len: usize) -> Result<Code, FieldError> {
        self.encode_op(op, place, value, min_len)
    }

    fn steps(&self, op: &Op) -> Steps {
        self.steps_of(op)
    }

    fn meaning(&self, op: &Op) -> Meaning {
        self.meaning_of(op)
    }

    fn condition(&self, op: &Op) -> Option<Condition> {
        self.condition_of(op)
    }

    fn is_padding(&self, op: &Op) -> bool {
        op.fixup.is_none() && op.has(Property::IsPadding, || self.is_filler(op))
    }

    fn pad(&self, bytes: &mut [u8]) {
        encode::pad(bytes);
    }

    fn listing(&self, op: &Op) -> String {
        let mut formatter = IntelFormatter::new();
        let options = formatter.options_mut();
        options.set_space_after_operand_separator(true);
        options.set_rip_relative_addresses(true);
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        let mut text = String::new();
        if op.flow.is_direct() {
            formatter.format_mnemonic(&self.instruction(op), &mut text);
            text.truncate(text.trim_end_matches(" short").len());
        } else {
            formatter.format(&self.instruction(op), &mut text);
        }
        text
    }
}
