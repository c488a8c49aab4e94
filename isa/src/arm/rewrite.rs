//! New and changed instructions for the passes.

use std::sync::OnceLock;

use super::effects::general;
use super::insn::{
    Access, Alu, AluOp, Body, Indexing, Insn, LR, Multiple, Offset, Operand2, PC, SP, Unary,
};
use super::other::Other;
use super::sequence::{Insns, Sequence};
use super::{Arm, Field, fuse};
use crate::memo::memoized;
use crate::nzcv::{ALWAYS, NZCV};
use crate::{Flow, Op, Reg, RegSet, Renaming, Rewrite};

fn number(reg: Reg) -> u32 {
    debug_assert!(reg.index() < 16);
    reg.index() as u32
}

/// The number of a register that any field can name.
fn ordinary(reg: Reg) -> Option<u32> {
    let number = reg.index() as u32;
    (number < SP || number == LR).then_some(number)
}

impl Arm {
    fn made(self, body: Body, field: Option<Field>) -> Op {
        self.make(body, field)
            .expect("the instruction exists in both states")
    }

    /// `op` with each of its instructions changed.
    fn changed(self, op: &Op, change: impl Fn(Body) -> Option<Body>) -> Option<Op> {
        let Sequence { insns, literal } = Sequence::of(self, op);
        let new = insns
            .iter()
            .map(|insn| {
                Some(Insn {
                    body: change(insn.body)?,
                    ..*insn
                })
            })
            .collect::<Option<Insns>>()?;
        if new == insns {
            Some(*op)
        } else {
            self.make_all(&new, literal, op.fixup)
        }
    }

    /// The shortest of `bodies`, each also with and without setting flags that are dead. `needed`
    /// is what the result must write, if it is not dead.
    pub(super) fn shortest(
        self,
        bodies: impl IntoIterator<Item = Body>,
        needed: RegSet,
        dead: RegSet,
    ) -> Option<Op> {
        let flags_are_dead = dead.covers(needed & NZCV);
        let toggled = |body| match body {
            _ if !flags_are_dead => None,
            Body::Alu(alu) if !alu.op.is_test() => Some(Body::Alu(Alu {
                flags: !alu.flags,
                ..alu
            })),
            Body::Multiply { flags, rd, rn, rm } => Some(Body::Multiply {
                flags: !flags,
                rd,
                rn,
                rm,
            }),
            _ => None,
        };
        let all = bodies
            .into_iter()
            .flat_map(|body| [Some(body), toggled(body)])
            .flatten();
        let differs_only_in_dead =
            |op: &Op| dead.covers((op.effects.writes - needed) | (needed - op.effects.writes));
        all.filter_map(|body| self.make(body, None))
            .filter(differs_only_in_dead)
            .min_by_key(|op| op.code.len())
    }

    fn shortened(self, op: &Op, dead: RegSet) -> Option<Op> {
        let sequence = Sequence::of(self, op);
        let writes = op.effects.writes;
        let flags_are_dead = dead.covers(writes & NZCV);
        let shorter = match (
            sequence.single().filter(|insn| insn.condition == ALWAYS),
            sequence.constant(),
        ) {
            (_, Some((rd, value))) if flags_are_dead => self.constant(rd, value, dead),
            (
                Some(Insn {
                    body: body @ Body::Alu(alu),
                    ..
                }),
                _,
            ) => {
                let others = if flags_are_dead {
                    same_result(alu)
                } else {
                    None
                };
                let others = others.or(test_by_shift(alu, dead));
                self.shortest([body].into_iter().chain(others), writes, dead)
            }
            (Some(insn), _) => self.shortest([insn.body], writes, dead),
            (None, _) => self.make_all(&sequence.insns, sequence.literal, None),
        };
        shorter.filter(|shorter| shorter.code.len() < op.code.len() && shorter.flow == op.flow)
    }

    /// Sets a register to any value.
    pub(super) fn constant(self, rd: u32, value: u32, dead: RegSet) -> Option<Op> {
        let inverse = Body::alu(AluOp::Mvn, false, rd, 0, Operand2::constant(!value));
        self.shortest([Body::set(rd, value), inverse], general(rd).into(), dead)
            .or_else(|| {
                self.make_all(
                    &[
                        Body::set(rd, value & 0xffff).into(),
                        Body::Top {
                            rd,
                            value: value >> 16,
                        }
                        .into(),
                    ],
                    None,
                    None,
                )
            })
    }
}

/// Instructions that give `alu`'s register the same value, whatever they do to the flags.
fn same_result(alu: Alu) -> Option<Body> {
    let unary = |kind| {
        Some(Body::Unary {
            kind,
            rd: alu.rd,
            rm: alu.rn,
        })
    };
    match (alu.op, alu.source.value()?) {
        (AluOp::Add | AluOp::Sub | AluOp::Orr | AluOp::Eor | AluOp::Bic, 0) => {
            Some(Body::copy(alu.rd, alu.rn))
        }
        (AluOp::Add | AluOp::Sub, _) => Some(Alu::sum(alu.rd, alu.rn, alu.addend()?)),
        (AluOp::And, 0xff) => unary(Unary::Uxtb),
        _ => None,
    }
}

/// `tst` of the top bits, or of the bottom ones, as a shift into a dead register. Only Z stays the
/// same.
fn test_by_shift(alu: Alu, dead: RegSet) -> Option<Body> {
    use super::insn::Shifted;
    let mask = alu.source.value()?;
    if alu.op != AluOp::Tst || mask == 0 || !dead.covers(NZCV.without(crate::nzcv::Z)) {
        return None;
    }
    let (kind, amount) = match (mask.leading_zeros(), mask.trailing_zeros()) {
        (0, amount) if mask == u32::MAX << amount && amount > 0 => (1, amount),
        (amount, 0) if mask == u32::MAX >> amount => (0, amount),
        _ => return None,
    };
    let rd = (0..8).find(|&reg| dead.contains(general(reg)))?;
    Some(Body::alu(
        AluOp::Mov,
        true,
        rd,
        0,
        Operand2::Shifted(Shifted {
            rm: alu.rn,
            kind,
            amount,
        }),
    ))
}

impl Rewrite for Arm {
    fn jump(&self) -> Op {
        // Layout asks for this once for each block, each time that code moves.
        static JUMPS: [OnceLock<Op>; 2] = [const { OnceLock::new() }; 2];
        *JUMPS[*self as usize].get_or_init(|| self.made(Body::Jump(0), Some(Field::Branch)))
    }

    fn call(&self) -> Op {
        self.made(
            Body::Call {
                distance: 0,
                exchange: false,
            },
            Some(Field::Branch),
        )
    }

    fn ret(&self) -> Op {
        self.made(
            Body::Through {
                link: false,
                rm: LR,
            },
            None,
        )
    }

    fn trap(&self) -> Op {
        self.made(
            Body::Other(Other::trap(if *self == Arm::Thumb {
                0xdefe
            } else {
                0xe7ff_defe
            })),
            None,
        )
    }

    fn jump_to(&self, target: Reg) -> Op {
        self.made(
            Body::Through {
                link: false,
                rm: number(target),
            },
            None,
        )
    }

    fn landing_pad(&self) -> Option<Op> {
        None
    }

    fn typical_size(&self, op: &Op, near: bool) -> u8 {
        let len = op.code.len() as u8;
        match (op.fixup.map(|fixup| fixup.field), self) {
            // A constant goes to a pool, where it is often shared.
            (None, _) if len >= 8 && Sequence::of(*self, op).insns[0].condition == ALWAYS => {
                len - 2
            }
            (Some(crate::Field::Arm(Field::Address)), Arm::Thumb) => 7,
            (Some(crate::Field::Arm(Field::Address)), Arm::A32) => 10,
            (Some(crate::Field::Arm(Field::Load)), _) => 8,
            (Some(crate::Field::Arm(Field::Branch)), Arm::Thumb) if !near => {
                if op.effects.reads.intersects(RegSet::GENERAL) {
                    6
                } else {
                    4
                }
            }
            _ => len,
        }
    }

    fn invert(&self, branch: &Op) -> Option<Op> {
        if branch.flow != Flow::Branch {
            return None;
        }
        self.make(self.single(branch)?.inverted(), Some(Field::Branch))
    }

    fn as_jump(&self, call: &Op) -> Option<Op> {
        match self.single(call)?.body {
            Body::Call { .. } => Some(self.jump()),
            Body::Through { link: true, rm } if rm != LR => Some(self.jump_to(general(rm))),
            _ => None,
        }
    }

    fn address(&self, dst: Reg) -> Option<Op> {
        self.make(Alu::sum(ordinary(dst)?, PC, 0), Some(Field::Address))
    }

    fn without_page(&self, _op: &Op) -> Option<Op> {
        None
    }

    fn set(&self, dst: Reg, value: u64, dead: RegSet) -> Option<Op> {
        self.constant(ordinary(dst)?, value as u32, dead)
    }

    fn copy(&self, dst: Reg, src: Reg) -> Op {
        self.made(Body::copy(number(dst), number(src)), None)
    }

    fn push(&self, src: Reg) -> Op {
        self.made(
            Body::Multiple(Multiple::stack(false, 1 << number(src))),
            None,
        )
    }

    fn pop(&self, dst: Reg) -> Op {
        self.made(
            Body::Multiple(Multiple::stack(true, 1 << number(dst))),
            None,
        )
    }

    fn shift_stack(&self, op: &Op, lower: i32) -> Option<Op> {
        if op.effects.writes.contains(general(SP)) {
            return None;
        }
        self.changed(op, |body| match body {
            _ if !body.effects().reads.contains(general(SP)) => Some(body),
            Body::Alu(alu)
                if !alu.flags && alu.source == Operand2::reg(SP) && alu.op == AluOp::Mov =>
            {
                Some(Alu::sum(alu.rd, SP, lower))
            }
            Body::Alu(alu) if !alu.flags => {
                Some(Alu::sum(alu.rd, SP, alu.addend()?.checked_add(lower)?))
            }
            Body::Access(
                access @ Access {
                    rn: SP,
                    offset: Offset::Constant(offset),
                    indexing: Indexing::None,
                    ..
                },
            ) if access.registers().all(|reg| reg != SP) => Some(Body::Access(Access {
                offset: Offset::Constant(offset + lower),
                ..access
            })),
            Body::Vector {
                load,
                double,
                reg,
                rn,
                offset,
            } => Some(Body::Vector {
                load,
                double,
                reg,
                rn,
                offset: offset + lower,
            }),
            _ => None,
        })
    }

    fn rename(&self, op: &Op, renaming: &Renaming) -> Option<Op> {
        let name = |name: &dyn Fn(Reg) -> Reg, regs: RegSet, old: u32| {
            if regs.contains(general(old)) {
                name(general(old)).index() as u32
            } else {
                old
            }
        };
        let (reads, writes) = (op.effects.reads, op.effects.writes);
        let (read, written) = (
            |old| name(renaming.read, reads, old),
            |old| name(renaming.written, writes, old),
        );
        let can_change = |old: u32, new: u32| old == new || (old != SP && (new < SP || new == LR));
        if !(0..PC).all(|old| can_change(old, read(old)) && can_change(old, written(old))) {
            return None;
        }
        if self.single(op).is_some_and(|insn| insn.condition == ALWAYS) {
            return self
                .changed(op, |body| body.with_registers(&read, &written))
                .filter(|new| new.flow == op.flow);
        }
        // Values pass from one instruction to the next, so a register needs one name, and a written
        // one its own.
        let both = |old| {
            if writes.contains(general(old)) {
                written(old)
            } else {
                read(old)
            }
        };
        let used = || (0..PC).filter(|&reg| op.effects.touched().contains(general(reg)));
        let is_apart = |reg: u32| used().all(|other| other == reg || both(other) != both(reg));
        let keeps_one_name = |reg: u32| !reads.contains(general(reg)) || read(reg) == written(reg);
        let sound = used()
            .filter(|&reg| writes.contains(general(reg)))
            .all(|reg| is_apart(reg) && keeps_one_name(reg));
        if !sound {
            return None;
        }
        self.changed(op, |body| body.with_registers(&both, &both))
    }

    fn shorten(&self, op: &Op, dead: RegSet) -> Option<Op> {
        if op.fixup.is_some() || op.code.len() <= self.nop().len() {
            return None;
        }
        memoized!((Op, RegSet) => Option<Op>, (*op, dead), self.shortened(op, dead))
    }

    fn fuse(&self, first: &Op, second: &Op, dead: RegSet) -> Option<Op> {
        fuse::fuse(*self, first, second, dead)
    }
}
