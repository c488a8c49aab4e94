//! AArch64.

mod classes;
mod counting;
mod encode;
mod fuse;
mod hardening;
mod idioms;
mod immediate;
mod linked;
mod machine;
mod meaning;
mod memory;
mod reloc;
mod rewrite;
mod shape;
mod simd;
mod steps;
mod stubs;
mod system;

use capstone::arch::{BuildsCapstone, arm64::ArchMode};

pub(crate) use machine::MACHINE;
pub use reloc::Field;

use crate::bits::{bit, bits};
use crate::meaning::Meaning;
use crate::nzcv::{self, NZCV};
use crate::{
    Base, Code, Condition, Convention, DecodeError, Decoded, DwarfReg, Effects, FieldError, Fixup,
    Flow, InstSet, Isa, Op, Reg, RegSet, RelocKind, Steps,
};
use memory::{Addressing, Transfer};

pub struct A64;

const FP: Reg = Reg::general(29);
const LR: Reg = Reg::general(30);
const SP: Reg = Reg::general(31);
const PLATFORM: Reg = Reg::general(18);
const SCRATCH: [Reg; 2] = [Reg::general(16), Reg::general(17)];
const NOP: u32 = 0xd503_201f;

const CALLEE_SAVED: RegSet = RegSet::range(Reg::general(19), FP)
    .with(SP)
    .union(RegSet::range(Reg::vector(8), Reg::vector(15)));
/// What carries values both into a function and out of it.
const PASSED: RegSet = RegSet::range(Reg::general(0), Reg::general(8))
    .with(PLATFORM)
    .with(Reg::OTHER_STATE)
    .union(RegSet::VECTORS)
    .union(CALLEE_SAVED);

static DWARF: [(Reg, DwarfReg); 48] = {
    let mut pairs = [(SP, DwarfReg(0)); 48];
    let mut n = 0;
    while n < 48 {
        pairs[n as usize] = match n {
            0..32 => (Reg::general(n), DwarfReg(n as u16)),
            _ => (Reg::vector(n - 32), DwarfReg(n as u16 + 32)),
        };
        n += 1;
    }
    pairs
};

static CONVENTION: Convention = Convention {
    pointer_size: 8,
    stack_pointer: SP,
    frame_pointer: FP,
    link: Some(LR),
    red_zone: 0,
    callee_saved: CALLEE_SAVED,
    call_reads: PASSED.with(Reg::general(15)),
    call_kills: RegSet::of(&SCRATCH).with(LR).union(NZCV),
    pointer_call_spares: RegSet::EMPTY,
    return_reads: PASSED,
    arguments: RegSet::range(Reg::general(0), Reg::general(7))
        .union(RegSet::range(Reg::vector(0), Reg::vector(7))),
    results: RegSet::range(Reg::general(0), Reg::general(1))
        .union(RegSet::range(Reg::vector(0), Reg::vector(3))),
    landing_pad_sets: RegSet::range(Reg::general(0), Reg::general(1)),
    scratch: &SCRATCH,
    reserved: RegSet::of(&[PLATFORM, FP, LR, SP]),
    general: RegSet::GENERAL,
    dwarf: &DWARF,
    return_column: DwarfReg(30),
};

fn first_word(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().map(|bytes| u32::from_le_bytes(*bytes))
}

fn word_of(op: &Op) -> u32 {
    first_word(&op.code).expect("an AArch64 instruction is one word")
}

/// The register in the field at `low`, where 31 is the stack pointer.
fn reg_or_sp(word: u32, low: u32) -> Reg {
    Reg::general(bits(word, low, 5) as u8)
}

/// The register in the field at `low`, where 31 is the zero register.
fn reg_or_zero(word: u32, low: u32) -> Option<Reg> {
    let reg = reg_or_sp(word, low);
    (reg != SP).then_some(reg)
}

/// The width of a data-processing instruction.
fn width(word: u32) -> u8 {
    if bit(word, 31) { 64 } else { 32 }
}

fn build(word: u32, fixup: Option<Fixup>) -> Result<Op, DecodeError> {
    Op::new(InstSet::A64, Code::new(&word.to_le_bytes()), fixup, || {
        describe(word, fixup)
    })
}

fn describe(word: u32, fixup: Option<Fixup>) -> Result<(Flow, Effects), DecodeError> {
    let shape = classes::shape(word).ok_or(DecodeError::Unknown)?;
    let relative = Field::relative_in(word);
    let fits = match fixup.map(|fixup| (fixup.field, fixup.base)) {
        None | Some((crate::Field::None, _)) => relative.is_none(),
        // These take the distance from a neighbour, which would not move with them.
        Some((crate::Field::A64(_), Base::Place)) if relative.is_none() => false,
        Some((crate::Field::A64(field), _)) => field.is_in(word),
        Some((crate::Field::TableWidth, _)) => Transfer::of(word).is_some_and(|load| {
            load.is_integer_load() && matches!(load.mode, Addressing::Indexed(_))
        }),
        Some(_) => false,
    };
    if !fits {
        return Err(DecodeError::Relocation);
    }
    Ok((shape.flow, shape.effects()))
}

impl Isa for A64 {
    fn alignment(&self) -> u8 {
        4
    }

    fn decode(
        &self,
        bytes: &[u8],
        next_reloc: Option<(u64, &RelocKind)>,
    ) -> Result<Decoded, DecodeError> {
        let word = first_word(bytes).ok_or(DecodeError::Truncated)?;
        let own = Field::relative_in(word);
        let fixup = match next_reloc {
            Some((0, kind)) => Some(kind.fixup),
            Some((1..4, _)) => return Err(DecodeError::Relocation),
            _ if own == Some(Field::Page) => return Err(DecodeError::Relocation),
            _ => own.map(|field| field.fixup(Base::Place)),
        };
        let cleared = match fixup.map(|fixup| fixup.field) {
            Some(crate::Field::A64(field)) if field.is_in(word) => {
                field.insert(word, 0).unwrap_or(word)
            }
            _ => word,
        };
        let relative = own.and_then(|field| field.distance(word));
        Ok(Decoded {
            op: build(cleared, fixup)?,
            len: 4,
            relative,
            addend_bias: 0,
        })
    }

    fn restore(&self, code: Code, fixup: Option<Fixup>) -> Result<Op, DecodeError> {
        let bytes = code[..].try_into().map_err(|_| DecodeError::Truncated)?;
        build(u32::from_le_bytes(bytes), fixup)
    }

    fn encode(&self, op: &Op, place: u64, value: i64, min_len: usize) -> Result<Code, FieldError> {
        encode::encode(op, place, value, min_len)
    }

    fn steps(&self, op: &Op) -> Steps {
        steps::steps(word_of(op), op.fixup)
    }

    fn meaning(&self, op: &Op) -> Meaning {
        meaning::meaning(op)
    }

    fn condition(&self, op: &Op) -> Option<Condition> {
        let word = word_of(op);
        if op.flow != Flow::Branch {
            return None;
        }
        if is_flag_branch(word) {
            return nzcv::relation(bits(word, 0, 4)).map(Condition::Flags);
        }
        let tested = bits(word, 19, 5) + 32 * bits(word, 31, 1);
        let mask = if bit(word, 25) {
            1 << tested
        } else {
            immediate::ones(width(word).into())
        };
        Some(Condition::Bits {
            reg: reg_or_zero(word, 0)?,
            mask,
            zero: !bit(word, 24),
        })
    }

    fn is_padding(&self, op: &Op) -> bool {
        word_of(op) == NOP && op.fixup.is_none()
    }

    fn pad(&self, bytes: &mut [u8]) {
        let (odd, words) = bytes.as_rchunks_mut::<4>();
        odd.fill(0);
        words.fill(NOP.to_le_bytes());
    }

    fn listing(&self, op: &Op) -> String {
        thread_local! {
            static DISASSEMBLER: Option<capstone::Capstone> =
                capstone::Capstone::new().arm64().mode(ArchMode::Arm).build().ok();
        }
        DISASSEMBLER
            .with(|disassembler| crate::listing::disassemble(disassembler.as_ref()?, &op.code))
            .unwrap_or_else(|| format!(".inst {:#010x}", word_of(op)))
    }
}

fn is_flag_branch(word: u32) -> bool {
    word & 0xff00_0000 == 0x5400_0000
}

/// The opposite of a conditional branch.
fn inverted(word: u32) -> u32 {
    word ^ if is_flag_branch(word) { 1 } else { 1 << 24 }
}
