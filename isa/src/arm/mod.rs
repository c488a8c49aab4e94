//! 32-bit ARM: Thumb-2 and ARM state.
//!
//! An [`Op`] here depends on nothing around it, so it may be more than one machine instruction: a
//! whole IT block, a constant with its literal, or all that it takes to make an address from the
//! PC.
//!
//! An address of Thumb code has its lowest bit set, wherever a value is passed in.

mod a32;
mod counting;
mod effects;
pub mod ehabi;
mod forms;
mod fuse;
mod hardening;
mod idioms;
mod insn;
mod linked;
mod machine;
mod meaning;
mod narrow;
mod other;
mod reading;
mod reloc;
mod rewrite;
mod sequence;
mod steps;
mod stubs;
mod vector;
mod wide;
mod wide_encode;

use capstone::arch::{BuildsCapstone, BuildsCapstoneExtraMode, arm::ArchExtraMode, arm::ArchMode};

pub(crate) use machine::MACHINE;
pub use reloc::Field;

use crate::meaning::Meaning;
use crate::nzcv::{self, NZCV};
use crate::{
    Base, Code, Condition, Convention, DecodeError, Decoded, DwarfReg, FieldError, Fixup, Flow,
    InstSet, Isa, Op, Reg, RegSet, RelocKind, Steps,
};
use effects::general;
use insn::{Body, Insn, LR, PC, SP};
use sequence::Sequence;

/// One of the two instruction sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arm {
    Thumb,
    A32,
}

const IP: u32 = 12;
const CALLEE_SAVED: RegSet = RegSet::range(general(4), general(11))
    .with(general(SP))
    .union(RegSet::range(Reg::vector(8), Reg::vector(15)));
/// What carries values both into a function and out of it.
const PASSED: RegSet = RegSet::range(general(0), general(3))
    .with(Reg::OTHER_STATE)
    .union(RegSet::VECTORS)
    .union(CALLEE_SAVED);
/// The number of `d0` in unwind tables.
const DWARF_D0: u16 = 256;

static DWARF: [(Reg, DwarfReg); 31] = {
    let mut pairs = [(general(0), DwarfReg(0)); 31];
    let mut n = 0;
    while n < 31 {
        pairs[n as usize] = match n {
            0..15 => (Reg::general(n), DwarfReg(n as u16)),
            _ => (Reg::vector(n - 15), DwarfReg(DWARF_D0 + n as u16 - 15)),
        };
        n += 1;
    }
    pairs
};

static CONVENTION: Convention = Convention {
    pointer_size: 4,
    stack_pointer: general(SP),
    frame_pointer: general(7),
    link: Some(general(LR)),
    red_zone: 0,
    callee_saved: CALLEE_SAVED,
    call_reads: PASSED.with(general(IP)),
    call_kills: RegSet::of(&[general(IP), general(LR)]).union(NZCV),
    pointer_call_spares: RegSet::EMPTY,
    return_reads: PASSED,
    arguments: RegSet::range(general(0), general(3))
        .union(RegSet::range(Reg::vector(0), Reg::vector(7))),
    results: RegSet::range(general(0), general(1))
        .union(RegSet::range(Reg::vector(0), Reg::vector(7))),
    landing_pad_sets: RegSet::range(general(0), general(1)),
    scratch: &[general(IP)],
    reserved: RegSet::range(general(SP), general(PC)),
    general: RegSet::range(general(0), general(LR)),
    dwarf: &DWARF,
    return_column: DwarfReg(LR as u16),
};

impl Arm {
    pub fn of(set: InstSet) -> Option<Arm> {
        [Arm::Thumb, Arm::A32]
            .into_iter()
            .find(|arm| arm.set() == set)
    }

    fn set(self) -> InstSet {
        match self {
            Arm::Thumb => InstSet::Thumb,
            Arm::A32 => InstSet::Arm,
        }
    }

    /// How far ahead of an instruction the PC is when it is read.
    fn pipeline(self) -> i32 {
        match self {
            Arm::Thumb => 4,
            Arm::A32 => 8,
        }
    }

    fn nop(self) -> &'static [u8] {
        match self {
            Arm::Thumb => &[0x00, 0xbf],
            Arm::A32 => &[0x00, 0xf0, 0x20, 0xe3],
        }
    }

    fn is_filler(self, code: &[u8]) -> bool {
        // The wide no-op, and the moves that older assemblers pad with.
        let others: &[&[u8]] = match self {
            Arm::Thumb => &[&[0xaf, 0xf3, 0x00, 0x80], &[0xc0, 0x46]],
            Arm::A32 => &[&[0x00, 0x00, 0xa0, 0xe1]],
        };
        code == self.nop() || others.contains(&code)
    }

    /// The only instruction of `op`, if it has just one.
    fn single(self, op: &Op) -> Option<Insn> {
        Sequence::of(self, op).single()
    }
}

impl Isa for Arm {
    fn alignment(&self) -> u8 {
        self.nop().len() as u8
    }

    /// The `relative` of `adr` and of a literal load holds for an instruction at a multiple of
    /// four.
    fn decode(
        &self,
        bytes: &[u8],
        next_reloc: Option<(u64, &RelocKind)>,
    ) -> Result<Decoded, DecodeError> {
        let (insns, len) = sequence::read_block(*self, bytes)?;
        let relative = match insns[..] {
            [insn] => insn
                .body
                .without_distance()
                .map(|(body, field, distance)| (Insn { body, ..insn }, field, distance)),
            _ => None,
        };
        let relocated = next_reloc
            .filter(|&(at, kind)| at < len as u64 && kind.fixup.field != crate::Field::None);
        let op = match (relative, relocated) {
            (None, None) if matches!(insns[0].body, Body::Table { .. }) => {
                return Err(DecodeError::Unknown);
            }
            (None, None) if len > Code::MAX_LEN => return Err(DecodeError::Unknown),
            (None, None) => self.restore(Code::new(&bytes[..len]), None)?,
            (Some((insn, field, _)), None) => {
                self.make(insn, Some(field)).ok_or(DecodeError::Unknown)?
            }
            (Some((insn, Field::Branch, _)), Some((0, kind))) if kind.via == crate::Via::Call => {
                self.make(insn, Some(Field::Branch))
                    .ok_or(DecodeError::Unknown)?
            }
            _ => return Err(DecodeError::Relocation),
        };
        let relative = relative.map(|(.., distance)| i64::from(distance + self.pipeline()));
        Ok(Decoded {
            op,
            len: len as u8,
            relative,
            addend_bias: 0,
        })
    }

    fn restore(&self, code: Code, fixup: Option<Fixup>) -> Result<Op, DecodeError> {
        Sequence::parse(*self, &code)?
            .op(*self, code, fixup)
            .ok_or(DecodeError::Unknown)
    }

    fn encode(&self, op: &Op, place: u64, value: i64, min_len: usize) -> Result<Code, FieldError> {
        forms::encode(*self, op, place as u32, value as u32, min_len)
    }

    fn steps(&self, op: &Op) -> Steps {
        steps::steps(&Sequence::of(*self, op), op.fixup)
    }

    fn meaning(&self, op: &Op) -> Meaning {
        meaning::meaning(&Sequence::of(*self, op), op)
    }

    fn condition(&self, op: &Op) -> Option<Condition> {
        if op.flow != Flow::Branch {
            return None;
        }
        let insn = self.single(op)?;
        match insn.body {
            Body::IfZero { rn, zero, .. } => Some(Condition::Bits {
                reg: general(rn),
                mask: u32::MAX.into(),
                zero,
            }),
            _ => nzcv::relation(insn.condition).map(Condition::Flags),
        }
    }

    fn is_padding(&self, op: &Op) -> bool {
        self.is_filler(&op.code)
    }

    fn pad(&self, bytes: &mut [u8]) {
        let (odd, whole) = bytes.split_at_mut(bytes.len() % self.nop().len());
        odd.fill(0);
        for slot in whole.chunks_mut(self.nop().len()) {
            slot.copy_from_slice(self.nop());
        }
    }

    fn listing(&self, op: &Op) -> String {
        let mode = if *self == Arm::Thumb {
            ArchMode::Thumb
        } else {
            ArchMode::Arm
        };
        // A disassembler remembers the IT block that it is in, so each listing has a new one.
        let disassembler = capstone::Capstone::new()
            .arm()
            .mode(mode)
            .extra_mode([ArchExtraMode::V8].into_iter())
            .build();
        let literal = Sequence::of(*self, op).literal;
        let instructions = &op.code[..if literal.is_some() { 4 } else { op.code.len() }];
        let text = disassembler
            .ok()
            .and_then(|disassembler| crate::listing::disassemble(&disassembler, instructions));
        let text = text.unwrap_or_else(|| format!(".inst {:?}", op.code));
        literal.map_or_else(|| text.clone(), |value| format!("{text} ={value:#x}"))
    }
}

impl Body {
    /// For an instruction that counts from the PC: the same with no distance, its field, and the
    /// distance.
    fn without_distance(self) -> Option<(Body, Field, i32)> {
        use insn::{Access, Alu, Indexing, Offset};
        Some(match self {
            Body::Jump(distance) => (Body::Jump(0), Field::Branch, distance),
            Body::Call { distance, .. } => (
                Body::Call {
                    distance: 0,
                    exchange: false,
                },
                Field::Branch,
                distance,
            ),
            Body::IfZero { rn, zero, distance } => (
                Body::IfZero {
                    rn,
                    zero,
                    distance: 0,
                },
                Field::Branch,
                distance,
            ),
            Body::Alu(
                alu @ Alu {
                    rn: PC,
                    rd: 0..=IP | LR,
                    flags: false,
                    ..
                },
            ) => (Alu::sum(alu.rd, PC, 0), Field::Address, alu.addend()?),
            Body::Access(Access {
                load: true,
                size: 4,
                rt: rt @ (0..=IP | LR),
                rn: PC,
                offset: Offset::Constant(distance),
                indexing: Indexing::None,
                ..
            }) => (Body::load(rt, PC, 0), Field::Load, distance),
            Body::Vector {
                load: true,
                double,
                reg,
                rn: PC,
                offset,
            } => (
                Body::Vector {
                    load: true,
                    double,
                    reg,
                    rn: PC,
                    offset: 0,
                },
                Field::Load,
                offset,
            ),
            _ => return None,
        })
    }
}

impl Field {
    const fn fixup(self) -> Fixup {
        Fixup {
            field: crate::Field::Arm(self),
            base: Base::Place,
        }
    }
}
