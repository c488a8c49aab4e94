//! What instructions compute.

use super::immediate::{self, ones};
use super::memory::{self, Addressing, Transfer, TransferKind};
use super::shape::{RD, RM, RN};
use super::{Field, reg_or_sp, reg_or_zero, width};
use crate::bits::{bit, bits};
use crate::{Address, Extend, Fixup, Index, Memory, Mobility, Reg, Step, Steps};

/// The second source of an instruction that extends it.
pub(super) fn extended(word: u32, shift: u32) -> Option<Index> {
    let extend = match (8 << bits(word, 13, 2), bit(word, 15)) {
        (64, _) => Extend::None,
        (from, false) => Extend::Zero(from),
        (from, true) => Extend::Sign(from),
    };
    Some(Index {
        reg: reg_or_zero(word, RM)?,
        extend,
        shift: shift as u8,
    })
}

pub(super) fn steps(word: u32, fixup: Option<Fixup>) -> Steps {
    let field = fixup
        .map(|fixup| fixup.field)
        .filter(|&field| field != crate::Field::None);
    if let Some(transfer) = Transfer::of(word) {
        return transfer_steps(&transfer, matches!(field, Some(crate::Field::A64(_))));
    }
    if let Some(special) = memory::special(word) {
        let (address, size) = (
            Address::at(reg_or_sp(word, RN), special.offset),
            special.size,
        );
        let (load, store) = (
            Step::Load {
                dst: None,
                address,
                size,
                signed: false,
            },
            Step::Store {
                src: None,
                address,
                size,
            },
        );
        let effects = special.shape.effects();
        return match effects.memory {
            Memory::Read => Steps::from_slice(&[load]),
            _ if effects.mobility == Mobility::Free => Steps::from_slice(&[store]),
            // An atomic operation looks at what it replaces.
            _ => Steps::from_slice(&[load, store]),
        };
    }
    match field {
        Some(crate::Field::A64(field)) => symbolic(word, field).into_iter().collect(),
        _ => comparison(word).into_iter().chain(result(word)).collect(),
    }
}

fn symbolic(word: u32, field: Field) -> Option<Step> {
    let dst = reg_or_zero(word, RD)?;
    match field {
        Field::Page => Some(Step::Page { dst }),
        Field::Adr => Some(Step::Compute {
            dst,
            address: Address::SYMBOL,
            bits: 64,
        }),
        Field::InPage(_) => {
            let address = Address {
                base: Some(reg_or_sp(word, RN)),
                ..Address::SYMBOL
            };
            Some(Step::Compute {
                dst,
                address,
                bits: width(word),
            })
        }
        _ => None,
    }
}

fn comparison(word: u32) -> Option<Step> {
    // Adding a constant sets the flags as subtracting its negation does, unless the constant is
    // zero.
    let addend = immediate::addend(word)
        .filter(|&addend| bit(word, 29) && (addend != 0 || bit(word, 30)))?;
    let bits = width(word);
    Some(Step::Compare {
        reg: reg_or_sp(word, RN),
        with: -addend as u64 & ones(bits.into()),
        bits,
    })
}

fn result(word: u32) -> Option<Step> {
    let width = width(word);
    let dst_or_sp = |sets_flags| {
        if sets_flags {
            reg_or_zero(word, RD)
        } else {
            Some(reg_or_sp(word, RD))
        }
    };
    let compute = |dst, base, index| Step::Compute {
        dst,
        address: Address {
            base,
            index,
            ..Address::default()
        },
        bits: width,
    };
    if let Some(value) = immediate::constant(word) {
        return Some(Step::Set {
            dst: dst_or_sp(bit(word, 23) || bit(word, 27))?,
            value,
        });
    }
    if let Some(addend) = immediate::addend(word) {
        let address = Address::at(reg_or_sp(word, RN), addend);
        return Some(Step::Compute {
            dst: dst_or_sp(bit(word, 29))?,
            address,
            bits: width,
        });
    }
    Some(match word {
        _ if word & 0x7fe0_ffe0 == 0x2a00_03e0 => Step::Copy {
            dst: reg_or_zero(word, RD)?,
            src: reg_or_zero(word, RM)?,
            bits: width,
        },
        _ if matches!(word & 0x7f80_0000, 0x1200_0000 | 0x7200_0000) => Step::Mask {
            dst: dst_or_sp(bit(word, 29))?,
            src: reg_or_zero(word, RN)?,
            mask: immediate::bitmask(word)?,
        },
        _ if word & 0x5fe0_0000 == 0x0b00_0000 => {
            let index = Index {
                reg: reg_or_zero(word, RM)?,
                extend: Extend::None,
                shift: bits(word, 10, 6) as u8,
            };
            compute(reg_or_zero(word, RD)?, reg_or_zero(word, RN), Some(index))
        }
        _ if word & 0x5fe0_0000 == 0x0b20_0000 => compute(
            dst_or_sp(bit(word, 29))?,
            Some(reg_or_sp(word, RN)),
            extended(word, bits(word, 10, 3)),
        ),
        // Bit-field moves that take the low bits of their source: extensions and left shifts.
        _ if word & 0x3f80_0000 == 0x1300_0000 => {
            let (dst, reg) = (reg_or_zero(word, RD)?, reg_or_zero(word, RN)?);
            let (rotation, kept) = (bits(word, 16, 6) as u8, bits(word, 10, 6) as u8 + 1);
            let shift = (width - rotation) % width;
            let extend = match (rotation, bit(word, 30)) {
                (0, true) => {
                    return Some(Step::Mask {
                        dst,
                        src: reg,
                        mask: ones(kept.into()),
                    });
                }
                _ if kept + shift == width => Extend::None,
                _ if kept + shift > width => return None,
                (_, true) => Extend::Zero(kept),
                (_, false) => Extend::Sign(kept),
            };
            compute(dst, None, Some(Index { reg, extend, shift }))
        }
        _ => return None,
    })
}

fn transfer_steps(transfer: &Transfer, symbolic: bool) -> Steps {
    let (base, size) = (transfer.base, 1u8 << transfer.scale);
    let advance = |by| Step::Compute {
        dst: base,
        address: Address::at(base, by),
        bits: 64,
    };
    let mut steps = Steps::new();
    let start = match transfer.mode {
        Addressing::Offset(offset) => Address {
            symbolic,
            ..Address::at(base, offset)
        },
        Addressing::PreIndex(by) => {
            steps.push(advance(by));
            Address::at(base, 0)
        }
        Addressing::PostIndex(_) => Address::at(base, 0),
        Addressing::Indexed(index) => Address {
            index,
            ..Address::at(base, 0)
        },
        Addressing::Literal => Address::SYMBOL,
    };
    let named = |number: u32| match (transfer.vector, number) {
        (true, 0..16) => Some(Reg::vector(number as u8)),
        (false, _) if transfer.kind != TransferKind::Prefetch => reg_or_zero(number, 0),
        _ => None,
    };
    let mut parts = [
        Some((transfer.first, 0)),
        transfer.second.map(|second| (second, size)),
    ];
    // A load that replaces the base comes last.
    if transfer.kind != TransferKind::Store && named(transfer.first) == Some(base) {
        parts.reverse();
    }
    for (number, distance) in parts.into_iter().flatten() {
        let (reg, address) = (
            named(number),
            Address {
                offset: start.offset + i64::from(distance),
                ..start
            },
        );
        steps.push(match transfer.kind {
            TransferKind::Store => Step::Store {
                src: reg,
                address,
                size,
            },
            kind => Step::Load {
                dst: reg,
                address,
                size,
                signed: matches!(kind, TransferKind::Signed(_)),
            },
        });
        if let (TransferKind::Signed(32), Some(reg)) = (transfer.kind, reg) {
            steps.push(Step::Copy {
                dst: reg,
                src: reg,
                bits: 32,
            });
        }
    }
    if let Addressing::PostIndex(by) = transfer.mode {
        steps.push(advance(by));
    }
    steps
}
