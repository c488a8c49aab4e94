//! The machine code for an operand at each distance, shortest first.

use super::insn::{Alu, AluOp, Body, Insn, Operand2, PC};
use super::sequence::{Bytes, Sequence, Width};
use super::{Arm, Field};
use crate::nzcv::ALWAYS;
use crate::{Code, FieldError, Op};

/// Machine code that is being assembled for a known address. A method that appends an instruction
/// returns the longer buffer, or `None` if that instruction cannot be encoded.
#[derive(Clone)]
pub(super) struct CodeBuffer {
    arm: Arm,
    start: u32,
    pub bytes: Bytes,
}

impl CodeBuffer {
    pub fn at(arm: Arm, start: u32) -> CodeBuffer {
        CodeBuffer {
            arm,
            start,
            bytes: Bytes::new(),
        }
    }

    fn here(&self) -> u32 {
        self.start.wrapping_add(self.bytes.len() as u32)
    }

    /// From the PC as the next instruction reads it.
    fn distance(&self, target: u32) -> i32 {
        target
            .wrapping_sub(self.here())
            .wrapping_sub(self.arm.pipeline() as u32) as i32
    }

    /// From the PC as `adr`, `blx` and a literal load read it.
    fn aligned_distance(&self, target: u32) -> i32 {
        self.distance(target).wrapping_add(self.here() as i32 & 2)
    }

    fn with(&self, insn: impl Into<Insn>, width: Width) -> Option<CodeBuffer> {
        Some(self.raw(&self.arm.bytes(insn, width)?))
    }

    pub fn short(&self, insn: impl Into<Insn>) -> Option<CodeBuffer> {
        self.with(insn, Width::Shortest)
    }

    pub fn wide(&self, insn: impl Into<Insn>) -> Option<CodeBuffer> {
        self.with(insn, Width::Wide)
    }

    fn raw(&self, bytes: &[u8]) -> CodeBuffer {
        let mut form = self.clone();
        form.bytes.extend_from_slice(bytes);
        form
    }

    fn word_aligned(&self) -> CodeBuffer {
        self.raw(if self.here() & 2 == 0 {
            &[]
        } else {
            self.arm.nop()
        })
    }

    fn is_thumb(&self) -> bool {
        self.arm == Arm::Thumb
    }

    /// The first of the `count` forms that `form` makes whose size is enough.
    fn first(
        &self,
        min_len: usize,
        count: u32,
        form: impl Fn(u32) -> Option<CodeBuffer>,
    ) -> Option<CodeBuffer> {
        (0..count)
            .filter_map(form)
            .find(|form| form.bytes.len() >= min_len)
    }

    fn either_width(&self, insn: impl Into<Insn> + Copy, min_len: usize) -> Option<CodeBuffer> {
        self.first(min_len, 2, |n| {
            self.with(insn, [Width::Shortest, Width::Wide][n as usize])
        })
    }

    pub fn jump(&self, target: u32, min_len: usize) -> Option<CodeBuffer> {
        if (target & 1 != 0) == self.is_thumb() {
            return self.either_width(Body::Jump(self.distance(target & !1)), min_len);
        }
        // A branch cannot change the state. These change it first, and touch no register.
        if self.is_thumb() {
            let switched = self
                .word_aligned()
                .short(Body::Through {
                    link: false,
                    rm: PC,
                })?
                .word_aligned();
            return CodeBuffer {
                arm: Arm::A32,
                ..switched
            }
            .jump(target, 0);
        }
        CodeBuffer {
            arm: Arm::Thumb,
            ..self.wide(Alu::sum(PC, PC, -3))?
        }
        .jump(target, 8)
    }

    fn branch(&self, insn: Insn, target: u32, min_len: usize) -> Option<CodeBuffer> {
        let to = |distance| match insn.body {
            Body::IfZero { rn, zero, .. } => Body::IfZero { rn, zero, distance }.into(),
            _ => Insn {
                body: Body::Jump(distance),
                ..insn
            },
        };
        let same_state = (target & 1 != 0) == self.is_thumb();
        if same_state
            && let Some(direct) = self.either_width(to(self.distance(target & !1)), min_len)
        {
            return Some(direct);
        }
        // The opposite branch skips a jump.
        let skip = self.arm.nop().len();
        let jump = CodeBuffer::at(self.arm, self.here() + skip as u32)
            .jump(target, min_len.saturating_sub(skip))?;
        Some(
            self.short(to(self.distance(jump.here())).inverted())?
                .raw(&jump.bytes),
        )
    }

    fn call(&self, target: u32) -> Option<CodeBuffer> {
        let exchange = (target & 1 != 0) != self.is_thumb();
        let distance = if exchange {
            self.aligned_distance(target & !1)
        } else {
            self.distance(target & !1)
        };
        // Code in ARM state starts at a multiple of four.
        if target & 3 == 2 {
            return None;
        }
        self.wide(Body::Call { distance, exchange })
    }

    /// `movw` and `movt`.
    fn any_number(&self, rd: u32, value: u32) -> Option<CodeBuffer> {
        self.wide(Body::set(rd, value & 0xffff))?.wide(Body::Top {
            rd,
            value: value >> 16,
        })
    }

    fn number(&self, rd: u32, value: u32, min_len: usize) -> Option<CodeBuffer> {
        self.first(min_len, 3, |form| match form {
            0 => self.wide(Body::set(rd, value)),
            1 => self.wide(Body::alu(
                AluOp::Mvn,
                false,
                rd,
                0,
                Operand2::constant(!value),
            )),
            _ => self.any_number(rd, value),
        })
    }

    /// `adr` for the low `bits` of the distance, and an addition for the rest.
    fn split_address(&self, rd: u32, distance: i32, bits: u32, width: Width) -> Option<CodeBuffer> {
        let low = if width == Width::Wide {
            distance % (1 << bits)
        } else {
            distance & ((1 << bits) - 1)
        };
        self.with(Alu::sum(rd, PC, low), width)?
            .wide(Alu::sum(rd, rd, distance.wrapping_sub(low)))
    }

    /// No form needs a literal, and none sets a flag.
    pub fn address(&self, rd: u32, target: u32, min_len: usize) -> Option<CodeBuffer> {
        let distance = self.aligned_distance(target);
        let add_pc = Body::alu(AluOp::Add, false, rd, PC, Operand2::reg(rd));
        let add_pc = if self.is_thumb() {
            Body::alu(AluOp::Add, false, rd, rd, Operand2::reg(PC))
        } else {
            add_pc
        };
        let from = |before: i32| self.distance(target).wrapping_sub(before) as u32;
        self.first(min_len, 7, |form| match form {
            0 => self.short(Alu::sum(rd, PC, distance)),
            1 => self.wide(Alu::sum(rd, PC, distance)),
            2 => self
                .number(rd, from(4), 0)
                .filter(|form| form.here() == self.here() + 4)?
                .short(add_pc),
            3 => self.split_address(rd, distance, 10, Width::Shortest),
            4 => self.split_address(
                rd,
                distance,
                if self.is_thumb() { 12 } else { 8 },
                Width::Wide,
            ),
            5 => self.split_address(rd, distance, 10, Width::Wide),
            _ => self.any_number(rd, from(8))?.short(add_pc),
        })
    }

    pub fn load(&self, rt: u32, target: u32, min_len: usize) -> Option<CodeBuffer> {
        self.either_width(Body::load(rt, PC, self.aligned_distance(target)), min_len)
            .or_else(|| {
                let distance = self.aligned_distance(target);
                let split = || {
                    self.short(Alu::sum(rt, PC, distance & !0xfff))?
                        .short(Body::load(rt, rt, distance & 0xfff))
                };
                let last = self.arm.bytes(Body::load(rt, rt, 0), Width::Shortest)?;
                let whole = || {
                    Some(
                        self.address(rt, target, min_len.saturating_sub(last.len()))?
                            .raw(&last),
                    )
                };
                split()
                    .filter(|form| !self.is_thumb() && form.bytes.len() >= min_len)
                    .or_else(whole)
            })
    }

    fn vector_load(&self, body: Body, target: u32) -> Option<CodeBuffer> {
        let Body::Vector {
            load,
            double,
            reg,
            rn,
            ..
        } = body
        else {
            return None;
        };
        self.wide(Body::Vector {
            load,
            double,
            reg,
            rn,
            offset: self.aligned_distance(target),
        })
    }

    /// A `vldr`, and a jump over its literal. The size is the same at every address.
    fn inline_literal(&self, body: Body, literal: &[u8]) -> Option<CodeBuffer> {
        let end = self.here() + 8 + literal.len() as u32;
        let loaded = self.vector_load(body, (self.here() + 8) & !3)?;
        Some(
            loaded
                .jump(end | u32::from(self.is_thumb()), 0)?
                .word_aligned()
                .raw(literal)
                .raw(&self.arm.nop()[..self.here() as usize & 2]),
        )
    }
}

impl Insn {
    /// The opposite of a conditional branch.
    pub fn inverted(self) -> Insn {
        match self.body {
            Body::IfZero { rn, zero, distance } => Body::IfZero {
                rn,
                zero: !zero,
                distance,
            }
            .into(),
            _ => Insn {
                condition: self.condition ^ 1,
                ..self
            },
        }
    }
}

pub(super) fn encode(
    arm: Arm,
    op: &Op,
    place: u32,
    value: u32,
    min_len: usize,
) -> Result<Code, FieldError> {
    // Only a literal makes an instruction with no operand differ from its own bytes.
    if op.fixup.is_none() && (op.code.len() < 8 || Sequence::of(arm, op).literal.is_none()) {
        return Ok(op.code);
    }
    let (start, insn) = (CodeBuffer::at(arm, place), Sequence::of(arm, op).insns[0]);
    let is_number = op
        .fixup
        .is_some_and(|fixup| fixup.field == crate::Field::Arm(Field::Number));
    let form = |min_len| match insn.body {
        Body::Jump(_) if insn.condition == ALWAYS => start.jump(value, min_len),
        Body::Jump(_) | Body::IfZero { .. } => start.branch(insn, value, min_len),
        Body::Call { .. } => start.call(value),
        Body::Alu(alu) if is_number => start.number(alu.rd, value, min_len),
        Body::Alu(alu) => start.address(alu.rd, value, min_len),
        Body::Access(access) => start.load(access.rt, value, min_len),
        Body::Vector { .. } if op.fixup.is_none() => start.inline_literal(insn.body, &op.code[4..]),
        Body::Vector { .. } => start.vector_load(insn.body, value),
        Body::Table { rm, .. } => start.wide(Body::Table {
            rm,
            halves: value > 1,
        }),
        _ => None,
    };
    // The size of a form may depend on its address, so an earlier size can be one that no form has
    // here.
    let mut form = form(min_len)
        .or_else(|| form(0))
        .ok_or(FieldError::OutOfRange)?;
    // The no-op is the instruction's own, even after a jump that changes state, where it never
    // runs: a longer one would overshoot, and the jump would grow each time that its address moved.
    while form.bytes.len() < min_len {
        form = form.raw(arm.nop());
    }
    Ok(Code::new(&form.bytes))
}

#[cfg(test)]
mod tests {
    use super::Arm;
    use crate::{Isa, Rewrite};

    /// Relaxation asks for the last size again each time that a jump moves.
    #[test]
    fn a_jump_into_arm_state_stops_growing() {
        let mut len = 0;
        let sizes = [0, 2, 4, 6, 8, 10].map(|place| {
            len = Arm::Thumb
                .encode(&Arm::Thumb.jump(), place, 0x1000, len)
                .unwrap()
                .len();
            len
        });
        assert_eq!(sizes, [8, 10, 10, 10, 10, 10]);
    }
}
