//! What instructions compute.

use super::Field;
use super::effects::general;
use super::insn::{
    Access, Alu, AluOp, Body, Indexing, Multiple, Offset, Operand2, PC, SP, Shifted, Unary,
};
use super::sequence::Sequence;
use crate::nzcv::ALWAYS;
use crate::{Address, Extend, Fixup, Index, Memory, Reg, RegSet, Step, Steps};

pub(super) fn steps(sequence: &Sequence, fixup: Option<Fixup>) -> Steps {
    let first = sequence.insns[0];
    let only = |step| Steps::from_slice(&[step]);
    match (fixup.map(|fixup| fixup.field), first.body) {
        (Some(crate::Field::Arm(Field::Address)), Body::Alu(alu)) => {
            return only(compute(alu.rd, Address::SYMBOL));
        }
        (Some(crate::Field::Arm(Field::Load)), _) => {
            let symbolic = |step| match step {
                Step::Load {
                    dst, size, signed, ..
                } => Step::Load {
                    dst,
                    address: Address::SYMBOL,
                    size,
                    signed,
                },
                other => other,
            };
            return first.body.steps().into_iter().map(symbolic).collect();
        }
        (None, _) if sequence.literal.is_none() => {}
        _ => return Steps::new(),
    }
    if let Some((rd, value)) = sequence.constant() {
        return only(Step::Set {
            dst: general(rd),
            value: value.into(),
        });
    }
    if first.condition == ALWAYS {
        return first.body.steps();
    }
    // What may not happen gives no register a known value, and leaves the old contents of memory in
    // use.
    let mut steps = Steps::new();
    for insn in &sequence.insns {
        let Some(Step::Load { .. } | Step::Store { .. }) = insn.body.steps().first() else {
            continue;
        };
        for step in insn.body.steps() {
            if let Step::Load { address, size, .. } | Step::Store { address, size, .. } = step {
                steps.push(Step::Load {
                    dst: None,
                    address,
                    size,
                    signed: false,
                });
                if matches!(step, Step::Store { .. }) {
                    steps.push(Step::Store {
                        src: None,
                        address,
                        size,
                    });
                }
            }
        }
    }
    steps
}

fn compute(rd: u32, address: Address) -> Step {
    Step::Compute {
        dst: general(rd),
        address,
        bits: 32,
    }
}

fn at(rn: u32, offset: i32) -> Address {
    Address::at(general(rn), offset.into())
}

fn index(shifted: Shifted) -> Option<Index> {
    (shifted.kind == 0).then_some(Index {
        reg: general(shifted.rm),
        extend: Extend::None,
        shift: shifted.amount as u8,
    })
}

fn transfer(load: bool, reg: Option<Reg>, address: Address, size: u8, signed: bool) -> Step {
    let reg = reg.filter(|&reg| reg != general(PC));
    if load {
        Step::Load {
            dst: reg,
            address,
            size,
            signed,
        }
    } else {
        Step::Store {
            src: reg,
            address,
            size,
        }
    }
}

impl Body {
    /// The registers that the addresses of its steps are made from.
    pub fn address_registers(&self) -> RegSet {
        let addresses = self.steps().into_iter().filter_map(|step| match step {
            Step::Load { address, .. } | Step::Store { address, .. } => Some(address),
            _ => None,
        });
        addresses
            .flat_map(|address| {
                address
                    .base
                    .into_iter()
                    .chain(address.index.map(|index| index.reg))
            })
            .collect()
    }

    /// Whether it stores to the word at this offset from the stack pointer, by way of the stack
    /// pointer.
    pub fn stores_to_stack(&self, slot: i32) -> bool {
        self.steps().into_iter().any(|step| {
            let Step::Store { address, size, .. } = step else {
                return false;
            };
            let overlaps = |offset: i64| {
                offset < i64::from(slot) + 4 && i64::from(slot) < offset + i64::from(size)
            };
            address
                .plain()
                .is_some_and(|(base, offset)| base == general(SP) && overlaps(offset))
        })
    }

    /// As if it always ran. Accesses come first, so their addresses use the registers as they were.
    fn steps(&self) -> Steps {
        match *self {
            Body::Alu(alu) => comparison(&alu).into_iter().chain(result(&alu)).collect(),
            Body::Access(access) => access_steps(&access),
            Body::Multiple(multiple) => multiple_steps(&multiple),
            Body::Vector {
                load,
                double,
                reg,
                rn,
                offset,
            } => {
                let whole = (double && reg < 16).then(|| Reg::vector(reg as u8));
                Steps::from_slice(&[transfer(
                    load,
                    whole,
                    at(rn, offset),
                    4 << u8::from(double),
                    false,
                )])
            }
            Body::Unary { kind, rd, rm } => {
                let (dst, src) = (general(rd), general(rm));
                let signed = |bits| {
                    Some(Index {
                        reg: src,
                        extend: Extend::Sign(bits),
                        shift: 0,
                    })
                };
                Steps::from_slice(&[match kind {
                    Unary::Uxtb => Step::Mask {
                        dst,
                        src,
                        mask: 0xff,
                    },
                    Unary::Uxth => Step::Mask {
                        dst,
                        src,
                        mask: 0xffff,
                    },
                    Unary::Sxtb => compute(
                        rd,
                        Address {
                            index: signed(8),
                            ..Address::default()
                        },
                    ),
                    Unary::Sxth => compute(
                        rd,
                        Address {
                            index: signed(16),
                            ..Address::default()
                        },
                    ),
                    _ => return Steps::new(),
                }])
            }
            Body::Other(other) => {
                let Some(reach) = other.reach else {
                    return Steps::new();
                };
                let (rn, load) = (
                    other.word >> 16 & 15,
                    other.effects().memory == Memory::Read,
                );
                let access =
                    |load| transfer(load, None, at(rn, reach.offset.into()), reach.size, false);
                // An exclusive store may fail and leave what was there.
                let may_fail = other.effects().mobility == crate::Mobility::Pinned && !load;
                let advance = reach.advance.map(|by| compute(rn, at(rn, by.into())));
                may_fail
                    .then(|| access(true))
                    .into_iter()
                    .chain([access(load)])
                    .chain(advance)
                    .collect()
            }
            _ => Steps::new(),
        }
    }
}

fn comparison(alu: &Alu) -> Option<Step> {
    if !alu.flags {
        return None;
    }
    let value = alu.source.value()?;
    let with = match alu.op {
        AluOp::Cmp | AluOp::Sub => value,
        // Adding sets the flags as subtracting the negation does, unless the constant is its own
        // negation.
        AluOp::Cmn | AluOp::Add if value << 1 != 0 => value.wrapping_neg(),
        _ => return None,
    };
    Some(Step::Compare {
        reg: general(alu.rn),
        with: with.into(),
        bits: 32,
    })
}

fn result(alu: &Alu) -> Option<Step> {
    if alu.rd == PC {
        return None;
    }
    let (dst, src) = (general(alu.rd), general(alu.rn));
    if let Some(addend) = alu.addend() {
        return Some(compute(alu.rd, at(alu.rn, addend)));
    }
    Some(match (alu.op, alu.source) {
        (AluOp::And, Operand2::Constant { value, .. }) => Step::Mask {
            dst,
            src,
            mask: value.into(),
        },
        (AluOp::Bic, Operand2::Constant { value, .. }) => Step::Mask {
            dst,
            src,
            mask: (!value).into(),
        },
        (AluOp::Mov, Operand2::Shifted(shifted)) => match shifted.plain() {
            Some(rm) => Step::Copy {
                dst,
                src: general(rm),
                bits: 32,
            },
            None => compute(
                alu.rd,
                Address {
                    index: Some(index(shifted)?),
                    ..Address::default()
                },
            ),
        },
        (AluOp::Add, Operand2::Shifted(shifted)) => compute(
            alu.rd,
            Address {
                index: Some(index(shifted)?),
                ..at(alu.rn, 0)
            },
        ),
        _ => return None,
    })
}

/// Words in a row. A load that replaces a part of the address comes last.
fn words(load: bool, regs: impl Iterator<Item = u32>, start: Address) -> Steps {
    let mut regs: smallvec::SmallVec<[_; 8]> = regs.map(general).zip(0..).collect();
    regs.sort_by_key(|&(reg, _)| load && start.base == Some(reg));
    let address = |n: i64| Address {
        offset: start.offset + 4 * n,
        ..start
    };
    regs.into_iter()
        .map(|(reg, n)| transfer(load, Some(reg), address(n), 4, false))
        .collect()
}

fn access_steps(access: &Access) -> Steps {
    let moved = match access.offset {
        Offset::Constant(offset) => Some(at(access.rn, offset)),
        Offset::Register { subtract: true, .. } => None,
        Offset::Register {
            index: shifted,
            subtract: false,
        } => index(shifted).map(|index| Address {
            index: Some(index),
            ..at(access.rn, 0)
        }),
    };
    let Some(address) = (if access.indexing == Indexing::After {
        Some(at(access.rn, 0))
    } else {
        moved
    }) else {
        return Steps::new();
    };
    let mut steps = match access.size {
        8 => words(access.load, access.registers(), address),
        size => Steps::from_slice(&[transfer(
            access.load,
            Some(general(access.rt)),
            address,
            size,
            access.signed,
        )]),
    };
    let moved = moved.filter(|moved| access.indexing != Indexing::None && moved.index.is_none());
    steps.extend(moved.map(|moved| compute(access.rn, moved)));
    steps
}

fn multiple_steps(multiple: &Multiple) -> Steps {
    let size = 4 * multiple.list.count_ones() as i32;
    let lowest =
        if multiple.up { 0 } else { -size } + if multiple.up == multiple.before { 4 } else { 0 };
    let mut steps = words(multiple.load, multiple.registers(), at(multiple.rn, lowest));
    if multiple.write_back {
        steps.push(compute(
            multiple.rn,
            at(multiple.rn, if multiple.up { size } else { -size }),
        ));
    }
    steps
}
