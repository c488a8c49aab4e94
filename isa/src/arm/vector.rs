//! VFP, NEON and the thread pointer. Thumb and ARM state differ only in the top byte of these
//! encodings.
//!
//! A [`Reg::vector`] is one of the 64-bit registers, so a write of a 32-bit one is partial.

use super::insn::{Body, PC, SP};
use super::other::Other;
use crate::bits::{bit, bits, fit_unsigned};
use crate::nzcv::{self, NZCV};
use crate::{Reg, RegSet};

/// Where each operand has its four bits, and its fifth.
type Operand = (u32, u32);
const D: Operand = (12, 22);
const N: Operand = (16, 7);
const M: Operand = (0, 5);

fn number(word: u32, (four, fifth): Operand, double: bool) -> u32 {
    let (four, fifth) = (bits(word, four, 4), bits(word, fifth, 1));
    if double {
        fifth << 4 | four
    } else {
        four << 1 | fifth
    }
}

/// The 64-bit registers that hold `count` registers of either size.
pub(super) fn span(first: u32, count: u32, double: bool) -> RegSet {
    (first..first + count)
        .map(|reg| Reg::vector((if double { reg } else { reg / 2 }) as u8))
        .collect()
}

fn operand(word: u32, operand: Operand, count: u32, double: bool) -> RegSet {
    span(number(word, operand, double), count, double)
}

fn result(other: Other, regs: RegSet, double: bool) -> Other {
    if double {
        other.writes(regs)
    } else {
        other.modifies(regs)
    }
}

pub(super) fn coprocessor(word: u32, unconditional: bool) -> Option<Body> {
    if word & 0x0fff_0fff == 0x0e1d_0f70 && !unconditional {
        return Some(Body::Other(
            Other::new(word, &[], &[12]).reads(Reg::OTHER_STATE),
        ));
    }
    if !matches!(bits(word, 8, 4), 10 | 11) {
        return None;
    }
    match (bit(word, 25), bit(word, 4)) {
        (true, false) => Some(Body::Other(floating_point(word, unconditional))),
        _ if unconditional => None,
        (true, true) => transfer(word).map(Body::Other),
        (false, _) => access(word),
    }
}

fn floating_point(word: u32, unconditional: bool) -> Other {
    let double = bit(word, 8);
    let [d, n, m] = [D, N, M].map(|field| operand(word, field, 1, double));
    let other = Other::bare(word);
    let opcode = bits(word, 23, 1) << 2 | bits(word, 20, 2);
    match (opcode, bits(word, 16, 4), bits(word, 6, 2)) {
        (2 | 3, ..) | (4, _, 0 | 2) if !unconditional => {
            result(other.reads(n | m), d, double).sets_status()
        }
        (..7, ..) if !unconditional => other.reads(n | m).modifies(d).sets_status(),
        (7, _, 0 | 2) if !unconditional => result(other, d, double),
        (7, 0, _) | (7, 1, 1) if !unconditional => result(other.reads(m), d, double),
        (7, 4 | 5, _) if !unconditional => other.reads(d | m).sets_status(),
        // Conversions mix the sizes, so each operand counts as both. `vsel` reads the flags.
        _ => {
            let either = |field| operand(word, field, 1, true) | operand(word, field, 1, false);
            let flags = if unconditional {
                nzcv::tested_by(nzcv::GT)
            } else {
                RegSet::EMPTY
            };
            other
                .reads(n | either(M) | flags)
                .modifies(either(D))
                .sets_status()
        }
    }
}

fn transfer(word: u32) -> Option<Other> {
    let (to_general, is_status) = (bit(word, 20), word & 0x00e0_0100 == 0x00e0_0000);
    let other = if to_general {
        Other::new(word, &[], &[12])
    } else {
        Other::new(word, &[12], &[])
    };
    // `vdup` may fill two registers.
    let count = if word & 0x00b0_0100 == 0x00a0_0100 {
        2
    } else {
        1
    };
    let vector = operand(word, N, count, bit(word, 8));
    Some(match (is_status, to_general) {
        (true, _) if bits(word, 16, 4) != 1 => return None,
        (true, true) if bits(word, 12, 4) == PC => {
            Other::bare(word).reads(Reg::OTHER_STATE).writes(NZCV)
        }
        (true, _) => other.sets_status(),
        (false, true) => other.reads(vector),
        (false, false) => other.modifies(vector),
    })
}

fn access(word: u32) -> Option<Body> {
    let (load, double, up, size) = (
        bit(word, 20),
        bit(word, 8),
        bit(word, 23),
        bits(word, 0, 8) * 4,
    );
    let (first, signed) = (
        number(word, D, double),
        if up { size as i16 } else { -(size as i16) },
    );
    let write_back = bit(word, 21);
    let count = size / if double { 8 } else { 4 };
    let other = match (bit(word, 24), up, write_back) {
        (true, _, false) => {
            return Some(Body::Vector {
                load,
                double,
                reg: first,
                rn: bits(word, 16, 4),
                offset: signed.into(),
            });
        }
        // Two general registers.
        (false, false, false) if word & 0x0040_00d0 == 0x0040_0010 => {
            let vectors = operand(word, M, if double { 1 } else { 2 }, double);
            return match load {
                true if bits(word, 12, 4) == bits(word, 16, 4) => None,
                true => Some(Body::Other(Other::new(word, &[], &[12, 16]).reads(vectors))),
                false => Some(Body::Other(result(
                    Other::new(word, &[12, 16], &[]),
                    vectors,
                    double,
                ))),
            };
        }
        (before, ..) if before == up || count == 0 || size > 132 || first + count > 32 => {
            return None;
        }
        _ => Other::new(word, &[16], if write_back { &[16] } else { &[] }),
    };
    let list = span(first, count, double);
    let other = if load {
        result(other, list, double)
    } else {
        other.reads(list)
    };
    Some(Body::Other(other.accesses(
        load,
        signed.min(0),
        size as u8,
        write_back.then_some(signed),
    )))
}

/// The low 28 bits of `vldr` or `vstr`.
pub(super) fn encode_access(body: &Body) -> Option<u32> {
    let Body::Vector {
        load,
        double,
        reg,
        rn,
        offset,
    } = *body
    else {
        return None;
    };
    let (four, fifth) = if double {
        (reg & 15, reg >> 4)
    } else {
        (reg >> 1, reg & 1)
    };
    let words = fit_unsigned(offset.unsigned_abs().into(), 2, 8).ok()?;
    let mode = u32::from(offset >= 0) << 23 | u32::from(load) << 20 | u32::from(double) << 8;
    Some(0x0d00_0a00 | mode | fifth << 22 | rn << 16 | four << 12 | words)
}

/// NEON arithmetic. Each operand counts as the widest that it could be.
pub(super) fn data_processing(word: u32, unsigned: bool) -> Other {
    let [d, n, m] = [D, N, M].map(|field| operand(word, field, 2, true));
    let other = Other::bare(word).modifies(d);
    if word & 0x00b8_0090 == 0x0080_0010 {
        return other;
    }
    let is_last_group = unsigned && word & 0x00b0_0010 == 0x00b0_0000;
    let other = match bits(word, 8, 4) {
        // Table lookups, then the swaps that change both operands.
        8..=11 if is_last_group => other.reads(operand(word, N, 4, true)),
        0 | 1 if is_last_group && bits(word, 16, 2) == 2 => other.writes(m),
        // A scalar's register number is shorter.
        _ => other.reads(n | span(bits(word, 0, 3), 1, true) | span(bits(word, 0, 4), 1, true)),
    };
    other.reads(m).sets_status()
}

/// `vld1` to `vld4` and `vst1` to `vst4`.
pub(super) fn structures(word: u32) -> Option<Other> {
    let (load, rm) = (bit(word, 21), bits(word, 0, 4));
    let (registers, size) = if bit(word, 23) {
        let count = bits(word, 8, 2) + 1;
        let element = match bits(word, 10, 2) {
            3 if !load => return None,
            3 => bits(word, 6, 2).min(2),
            scale => scale,
        };
        (count * 2, count << element)
    } else {
        let (registers, count) = match bits(word, 8, 4) {
            0 | 2 | 3 => (4, 4),
            1 => (7, 4),
            4 | 6 => (3, 3),
            5 => (5, 3),
            7 => (1, 1),
            8 | 10 => (2, 2),
            9 => (3, 2),
            _ => return None,
        };
        (registers, count * 8)
    };
    let other = match rm {
        PC => Other::new(word, &[16], &[]),
        SP => Other::new(word, &[16], &[16]),
        _ => Other::new(word, &[16, 0], &[16]),
    };
    let list = operand(word, D, registers, true);
    let other = if load {
        other.modifies(list)
    } else {
        other.reads(list)
    };
    Some(other.accesses(load, 0, size as u8, (rm == SP).then_some(size as i16)))
}
