//! Encodes Thumb's 32-bit instructions.

use super::insn::AluOp::*;
use super::insn::{
    Access, Alu, Body, Indexing, Multiple, Offset, Operand2, PC, SP, Shifted, Unary,
};
use super::vector;
use super::wide::{OPERATIONS, REPEATS};
use crate::bits::{bits, fit_signed, fit_unsigned};
use crate::nzcv::ALWAYS;

/// `condition` is that of a branch outside an IT block.
pub(super) fn encode(body: &Body, condition: u32) -> Option<u32> {
    match *body {
        Body::Alu(alu) => encode_alu(&alu),
        Body::Access(access) => encode_access(&access),
        Body::Multiple(multiple) => match multiple.as_access() {
            Some(access) => encode_access(&access),
            // Only the narrow `stm` may store a base that it moves.
            None if multiple.write_back && multiple.list >> multiple.rn & 1 != 0 => None,
            None => (multiple.up != multiple.before && multiple.list.count_ones() > 1)
                .then(|| 0xe800_0000 | multiple_fields(&multiple)),
        },
        Body::Unary { kind, rd, rm } => {
            let opcode = Unary::ENCODINGS[kind as usize].2;
            Some(opcode | (rm * bits(opcode, 23, 1)) << 16 | rd << 8 | rm)
        }
        Body::Multiply { flags, rd, rn, rm } => {
            (!flags).then_some(0xfb00_f000 | rn << 16 | rd << 8 | rm)
        }
        Body::Top { rd, value } => Some(0xf2c0_0000 | rd << 8 | sixteen_bits(value)),
        Body::Vector { .. } => Some(ALWAYS << 28 | vector::encode_access(body)?),
        Body::Jump(distance) if condition == ALWAYS => Some(0xf000_9000 | long_distance(distance)?),
        Body::Jump(distance) => {
            Some(0xf000_8000 | condition << 22 | conditional_distance(distance)?)
        }
        Body::Call { distance, exchange } => {
            Some(0xf000_c000 | u32::from(!exchange) << 12 | long_distance(distance)?)
        }
        Body::Table { rm, halves } => Some(0xe8df_f000 | u32::from(halves) << 4 | rm),
        Body::Other(other) => (other.word >= 0x1_0000).then_some(other.word),
        Body::IfZero { .. } | Body::Through { .. } | Body::IfThen(_) | Body::TableAt { .. } => None,
    }
}

pub(super) fn multiple_fields(multiple: &Multiple) -> u32 {
    let Multiple {
        load,
        rn,
        list,
        up,
        before,
        write_back,
    } = *multiple;
    u32::from(before) << 24
        | u32::from(up) << 23
        | u32::from(write_back) << 21
        | u32::from(load) << 20
        | rn << 16
        | list
}

fn twelve_bits(field: u32) -> u32 {
    bits(field, 11, 1) << 26 | bits(field, 8, 3) << 12 | field & 0xff
}

pub(super) fn sixteen_bits(value: u32) -> u32 {
    bits(value, 12, 4) << 16 | twelve_bits(value)
}

pub(super) fn long_distance(distance: i32) -> Option<u32> {
    let halves = fit_signed(distance.into(), 1, 24).ok()?;
    let sign = bits(halves, 23, 1);
    let (j1, j2) = (
        1 ^ sign ^ bits(halves, 22, 1),
        1 ^ sign ^ bits(halves, 21, 1),
    );
    Some(sign << 26 | bits(halves, 11, 10) << 16 | j1 << 13 | j2 << 11 | bits(halves, 0, 11))
}

pub(super) fn conditional_distance(distance: i32) -> Option<u32> {
    let halves = fit_signed(distance.into(), 1, 20).ok()?;
    let (sign, j2, j1) = (
        bits(halves, 19, 1),
        bits(halves, 18, 1),
        bits(halves, 17, 1),
    );
    Some(sign << 26 | bits(halves, 11, 6) << 16 | j1 << 13 | j2 << 11 | bits(halves, 0, 11))
}

/// The field that expands to `value`, and whether it does so by rotation.
fn constant_field(value: u32) -> Option<(u32, bool)> {
    let byte = value & 0xff | bits(value, 8, 8);
    if let Some(pattern) = REPEATS.iter().position(|repeat| byte * repeat == value) {
        return Some(((pattern as u32) << 8 | byte, false));
    }
    let rotation = value.leading_zeros() + 8;
    (value.rotate_left(rotation) < 0x100)
        .then(|| (rotation << 7 | value.rotate_left(rotation) & 0x7f, true))
}

fn encode_alu(alu: &Alu) -> Option<u32> {
    let Alu {
        op,
        flags,
        rd,
        rn,
        source,
    } = *alu;
    let &(opcode, ..) = OPERATIONS
        .iter()
        .find(|row| row.1 == op || row.2 == Some(op))?;
    let registers =
        if op.is_move() { PC } else { rn } << 16 | if op.is_test() { PC } else { rd } << 8;
    let common = opcode << 21 | u32::from(flags) << 20 | registers;
    // The stack pointer is a source only of additions and comparisons, and then alone can be the
    // result.
    let allows_sp = matches!(op, Add | Sub | Cmp | Cmn) && rn == SP;
    if rd == PC || ((rd == SP || rn == SP) && !allows_sp) {
        return None;
    }
    match source {
        Operand2::Constant { value, rotated } => match constant_field(value) {
            Some((field, by_rotation))
                if rn != PC && (by_rotation == rotated || !alu.shows_rotation()) =>
            {
                Some(0xf000_0000 | common | twelve_bits(field))
            }
            _ if flags => None,
            _ if op == Mov && value <= 0xffff => Some(0xf240_0000 | rd << 8 | sixteen_bits(value)),
            _ if op == Add && value <= 0xfff => Some(0xf200_0000 | registers | twelve_bits(value)),
            _ if op == Sub && value <= 0xfff => Some(0xf2a0_0000 | registers | twelve_bits(value)),
            _ => None,
        },
        Operand2::Shifted(Shifted { rm, kind, amount }) => (rn != PC && !matches!(rm, SP | PC))
            .then_some(
                0xea00_0000 | common | (amount >> 2) << 12 | (amount & 3) << 6 | kind << 4 | rm,
            ),
        Operand2::ShiftedBy { rm, kind, rs } => (op == Mov)
            .then_some(0xfa00_f000 | kind << 21 | u32::from(flags) << 20 | rm << 16 | rd << 8 | rs),
    }
}

fn encode_access(access: &Access) -> Option<u32> {
    let Access {
        load,
        size,
        signed,
        rt,
        rt2,
        rn,
        offset,
        indexing,
    } = *access;
    let common = u32::from(load) << 20 | rn << 16 | rt << 12;
    let (before, write_back) = (
        u32::from(indexing != Indexing::After),
        u32::from(indexing != Indexing::None),
    );
    let single = 0xf800_0000 | u32::from(signed) << 24 | (size.ilog2() & 3) << 21 | common;
    let offset = match offset {
        Offset::Constant(offset) => offset,
        Offset::Register {
            index:
                Shifted {
                    rm,
                    kind: 0,
                    amount: amount @ 0..4,
                },
            subtract: false,
        } => {
            return (size < 8 && write_back == 0 && rn != PC).then_some(single | amount << 4 | rm);
        }
        Offset::Register { .. } => return None,
    };
    let (magnitude, up) = (offset.unsigned_abs(), u32::from(offset >= 0));
    if size == 8 {
        let words = fit_unsigned(magnitude.into(), 2, 8).ok()?;
        Some(0xe840_0000 | before << 24 | up << 23 | write_back << 21 | common | rt2 << 8 | words)
    } else if write_back == 0 && (up == 1 || rn == PC) {
        (magnitude < 0x1000).then_some(single | up << 23 | magnitude)
    } else {
        (magnitude < 0x100)
            .then_some(single | 0x800 | before << 10 | up << 9 | write_back << 8 | magnitude)
    }
}
