//! What instructions read and write, and where control goes from them.

use super::insn::{
    Access, Alu, AluOp, Body, Indexing, Insn, LR, Multiple, Offset, Operand2, PC, SP,
};
use super::vector;
use crate::bits::bit;
use crate::nzcv::{self, ALWAYS, C, N, NZCV, Z};
use crate::{Effects, Flow, InstSet, Memory, Mobility, Reg, RegSet};

pub(super) const fn general(number: u32) -> Reg {
    Reg::general(number as u8)
}

fn set_of(numbers: impl IntoIterator<Item = u32>) -> RegSet {
    numbers.into_iter().map(general).collect()
}

fn only_if(condition: bool, regs: impl Into<RegSet>) -> RegSet {
    if condition {
        regs.into()
    } else {
        RegSet::EMPTY
    }
}

pub(super) fn plain(reads: RegSet, writes: RegSet) -> Effects {
    Effects {
        reads,
        writes,
        memory: Memory::None,
        mobility: Mobility::Free,
    }
}

fn transfer(load: bool, data: RegSet, address: RegSet, written_back: RegSet) -> Effects {
    let memory = if load { Memory::Read } else { Memory::Write };
    Effects {
        memory,
        ..plain(
            address | only_if(!load, data),
            written_back | only_if(load, data),
        )
    }
}

impl Body {
    /// As if it always ran. The PC counts as a register where it is an operand.
    pub fn effects(&self) -> Effects {
        match *self {
            Body::Alu(alu) => alu_effects(&alu),
            Body::Access(access) => {
                let index = match access.offset {
                    Offset::Constant(_) => RegSet::EMPTY,
                    Offset::Register { index, .. } => {
                        only_if(index.reads_carry(), C).with(general(index.rm))
                    }
                };
                let base = general(access.rn);
                let written_back = only_if(access.indexing != Indexing::None, base);
                transfer(
                    access.load,
                    set_of(access.registers()),
                    index.with(base),
                    written_back,
                )
            }
            Body::Multiple(multiple) => {
                let base = general(multiple.rn);
                transfer(
                    multiple.load,
                    set_of(multiple.registers()),
                    base.into(),
                    only_if(multiple.write_back, base),
                )
            }
            Body::Vector {
                load,
                double,
                reg,
                rn,
                ..
            } => {
                let data = vector::span(reg, 1, double);
                transfer(
                    load,
                    data,
                    only_if(!double || reg >= 16, data).with(general(rn)),
                    RegSet::EMPTY,
                )
            }
            Body::Unary { rd, rm, .. } => plain(set_of([rm]), set_of([rd])),
            Body::Multiply { flags, rd, rn, rm } => plain(
                set_of([rn, rm]),
                only_if(flags, RegSet::of(&[N, Z])).with(general(rd)),
            ),
            Body::Top { rd, .. } => plain(set_of([rd]), set_of([rd])),
            Body::Jump(_) | Body::IfThen(_) => plain(RegSet::EMPTY, RegSet::EMPTY),
            Body::Call { .. } => plain(RegSet::EMPTY, set_of([LR])),
            Body::IfZero { rn: rm, .. } | Body::Table { rm, .. } => {
                plain(set_of([rm]), RegSet::EMPTY)
            }
            Body::TableAt { rn, rm, .. } => plain(set_of([rn, rm]), RegSet::EMPTY),
            Body::Through { link, rm } => plain(set_of([rm]), only_if(link, general(LR))),
            Body::Other(other) => other.effects(),
        }
    }

    /// As if it always ran. `None` if the architecture does not say what it does, or it sets the PC
    /// in a way that the model has no name for.
    pub fn flow(&self, set: InstSet) -> Option<Flow> {
        let sets_pc = self.effects().writes.contains(general(PC));
        Some(match *self {
            Body::Access(access) if !access_is_defined(&access) => return None,
            Body::Multiple(multiple) if !multiple_is_defined(&multiple, set) => return None,
            Body::TableAt { .. } => return None,
            Body::Jump(_) => Flow::Jump,
            Body::IfZero { .. } => Flow::Branch,
            Body::Call { .. } => Flow::Call,
            Body::Through { link: true, .. } => Flow::CallIndirect,
            Body::Through { rm: LR, .. } => Flow::Return,
            Body::Through { .. } | Body::Table { .. } => Flow::JumpIndirect,
            Body::Other(other) if !sets_pc => other.flow,
            _ if !sets_pc => Flow::Next,
            Body::Multiple(multiple) if multiple.is_stack() => Flow::Return,
            Body::Access(Access {
                size: 4,
                rn,
                indexing,
                ..
            }) if rn != PC && (rn != SP || indexing == Indexing::None) => Flow::JumpIndirect,
            // Thumb's `mov` cannot return to ARM state, so there `lr` is just a register that holds
            // a label.
            _ if *self == Body::copy(PC, LR) && set == InstSet::Arm => Flow::Return,
            Body::Alu(Alu {
                op: AluOp::Mov,
                flags: false,
                source,
                ..
            }) if source.plain().is_some() => Flow::JumpIndirect,
            _ => return None,
        })
    }
}

fn access_is_defined(access: &Access) -> bool {
    let moves_own_base =
        access.indexing != Indexing::None && access.registers().any(|reg| reg == access.rn);
    let loads_over =
        |reg| access.size == 8 && access.load && access.registers().any(|loaded| loaded == reg);
    let bad_index = matches!(access.offset, Offset::Register { index, .. } if loads_over(index.rm));
    !(moves_own_base || bad_index || (access.size == 8 && access.load && access.rt == access.rt2))
}

fn multiple_is_defined(multiple: &Multiple, set: InstSet) -> bool {
    let Multiple {
        load,
        rn,
        list,
        write_back,
        ..
    } = *multiple;
    // A base that is stored first is stored before it changes.
    let moves_own_base = write_back && bit(list, rn) && (load || list.trailing_zeros() != rn);
    let both_links = set == InstSet::Thumb && bit(list, LR) && bit(list, PC);
    list != 0 && !bit(list, SP) && !moves_own_base && !both_links
}

fn alu_effects(alu: &Alu) -> Effects {
    let shifts_into_carry = alu.shows_rotation();
    let (source, carry) = match alu.source {
        Operand2::Constant { rotated, .. } => (RegSet::EMPTY, rotated),
        Operand2::Shifted(shifted) => (
            only_if(shifted.reads_carry(), C).with(general(shifted.rm)),
            shifted.plain().is_none(),
        ),
        // A shift by zero keeps the carry.
        Operand2::ShiftedBy { rm, rs, .. } => {
            (set_of([rm, rs]) | only_if(shifts_into_carry, C), true)
        }
    };
    let flags = if shifts_into_carry {
        RegSet::of(&[N, Z]) | only_if(carry, C)
    } else {
        only_if(alu.flags, NZCV)
    };
    let adds_carry = only_if(matches!(alu.op, AluOp::Adc | AluOp::Sbc | AluOp::Rsc), C);
    plain(
        source | adds_carry | only_if(!alu.op.is_move(), general(alu.rn)),
        flags | only_if(!alu.op.is_test(), general(alu.rd)),
    )
}

/// The effects of instructions in a row whose conditions are one condition and its opposite.
pub(super) fn of_sequence(insns: &[Insn]) -> Effects {
    let mut all = plain(RegSet::EMPTY, RegSet::EMPTY);
    // What is sure to have been written when the condition holds, and when it does not.
    let mut written = [RegSet::EMPTY; 2];
    for insn in insns {
        let effects = insn.body.effects();
        let both = written[0] & written[1];
        if insn.condition == ALWAYS {
            all.reads |= effects.reads - both;
            written = written.map(|regs| regs | effects.writes);
        } else {
            let side = &mut written[insn.condition as usize & 1];
            all.reads |= (effects.reads - *side) | (nzcv::tested_by(insn.condition) - both);
            *side |= effects.writes;
        }
        if effects.writes.intersects(NZCV) {
            written = [written[0] & written[1]; 2];
        }
        all.writes |= effects.writes;
        all.mobility = all.mobility.max(effects.mobility);
        if all.memory != Memory::Write && effects.memory != Memory::None {
            all.memory = effects.memory;
        }
    }
    all.reads |= all.writes - (written[0] & written[1]);
    all
}
