//! The encodings of ARM state.

use super::effects::general;
use super::insn::AluOp::{self, *};
use super::insn::{Access, Alu, Body, Indexing, Insn, Offset, Operand2, Shifted, Unary};
use super::other::Other;
use super::{vector, wide, wide_encode};
use crate::bits::{bit, bits, fit_signed, signed_bits, with_bits};
use crate::nzcv::{ALWAYS, N, Z};
use crate::{Mobility, Reg, RegSet};

const OPERATIONS: [AluOp; 16] = [
    And, Eor, Sub, Rsb, Add, Adc, Sbc, Rsc, Tst, Teq, Cmp, Cmn, Orr, Mov, Bic, Mvn,
];
/// `add pc, pc, r0, lsl #2`, which jumps into a row of branches.
const TABLE_JUMP: u32 = 0x008f_f100;

pub(super) fn decode(word: u32) -> Option<Insn> {
    let condition = word >> 28;
    if condition > ALWAYS {
        return unconditional(word).map(Insn::from);
    }
    let has_no_effect = word & 0x0190_0000 == 0x0100_0000;
    let body = match bits(word, 25, 3) {
        0 if word & 0x0fff_fff0 == TABLE_JUMP => Body::Table {
            rm: word & 15,
            halves: false,
        },
        0 if word & 0xf0 == 0x90 && bit(word, 24) => Body::Other(exclusive(word)?),
        0 if word & 0xf0 == 0x90 => multiply(word)?,
        0 if word & 0x90 == 0x90 => extra_access(word)?,
        // A test that sets no flags would do nothing, so other instructions have its encodings.
        0 | 1 if has_no_effect => miscellaneous(word)?,
        0 if bit(word, 4) => alu(
            word,
            Operand2::ShiftedBy {
                rm: bits(word, 0, 4),
                kind: bits(word, 5, 2),
                rs: bits(word, 8, 4),
            },
        ),
        0 => alu(word, Operand2::Shifted(shifted(word))),
        1 => {
            let rotation = bits(word, 8, 4) * 2;
            alu(
                word,
                Operand2::Constant {
                    value: (word & 0xff).rotate_right(rotation),
                    rotated: rotation != 0,
                },
            )
        }
        3 if bit(word, 4) => media(word)?,
        2 | 3 => {
            let offset = match bit(word, 25) {
                true => Offset::Register {
                    index: shifted(word),
                    subtract: !bit(word, 23),
                },
                false => Offset::signed(bits(word, 0, 12), bit(word, 23)),
            };
            Body::access(Access {
                size: if bit(word, 22) { 1 } else { 4 },
                ..access(word, offset)?
            })
        }
        4 if !bit(word, 22) => Body::Multiple(wide::multiple(word)),
        5 if bit(word, 24) => Body::Call {
            distance: distance(word),
            exchange: false,
        },
        5 => Body::Jump(distance(word)),
        7 if bit(word, 24) => Body::Other(Other::exception(word)),
        6 | 7 => vector::coprocessor(word, false)?,
        _ => return None,
    };
    Some(Insn { condition, body })
}

/// Of `b`, `bl` and `blx`.
pub(super) fn distance(word: u32) -> i32 {
    signed_bits(word, 0, 24) as i32 * 4 + if word >> 24 == 0xfb { 2 } else { 0 }
}

/// The constant of `movw` and `movt`.
pub(super) fn sixteen_bits(word: u32) -> u32 {
    bits(word, 16, 4) << 12 | bits(word, 0, 12)
}

pub(super) fn with_sixteen_bits(word: u32, value: u32) -> u32 {
    with_bits(with_bits(word, 16, 4, value >> 12), 0, 12, value)
}

fn shifted(word: u32) -> Shifted {
    Shifted {
        rm: bits(word, 0, 4),
        kind: bits(word, 5, 2),
        amount: bits(word, 7, 5),
    }
}

fn alu(word: u32, source: Operand2) -> Body {
    Body::alu(
        OPERATIONS[bits(word, 21, 4) as usize],
        bit(word, 20),
        bits(word, 12, 4),
        bits(word, 16, 4),
        source,
    )
}

fn access(word: u32, offset: Offset) -> Option<Access> {
    let indexing = match (bit(word, 24), bit(word, 21)) {
        (true, false) => Indexing::None,
        (true, true) => Indexing::Before,
        (false, false) => Indexing::After,
        (false, true) => return None,
    };
    Some(Access {
        indexing,
        ..Access::word(bit(word, 20), bits(word, 12, 4), bits(word, 16, 4), offset)
    })
}

fn extra_access(word: u32) -> Option<Body> {
    let offset = match bit(word, 22) {
        true => Offset::signed(bits(word, 8, 4) << 4 | bits(word, 0, 4), bit(word, 23)),
        false => Offset::Register {
            index: Shifted::left(bits(word, 0, 4), 0),
            subtract: !bit(word, 23),
        },
    };
    let access = access(word, offset)?;
    Some(Body::Access(match (bits(word, 5, 2), access.load) {
        (1, _) => Access { size: 2, ..access },
        (kind, true) => Access {
            size: kind as u8 - 1,
            signed: true,
            ..access
        },
        _ if access.rt % 2 == 1 => return None,
        (kind, false) => Access {
            size: 8,
            load: kind == 2,
            rt2: access.rt + 1,
            ..access
        },
    }))
}

fn multiply(word: u32) -> Option<Body> {
    let (flags, rd) = (bit(word, 20), bits(word, 16, 4));
    let other = match bits(word, 21, 3) {
        0 => {
            return Some(Body::Multiply {
                flags,
                rd,
                rn: bits(word, 0, 4),
                rm: bits(word, 8, 4),
            });
        }
        2 | 3 if flags => return None,
        1 | 3 => Other::new(word, &[0, 8, 12], &[16]),
        _ if rd == bits(word, 12, 4) => return None,
        4 | 6 => Other::new(word, &[0, 8], &[12, 16]),
        _ => Other::new(word, &[0, 8, 12, 16], &[12, 16]),
    };
    Some(Body::Other(other.writes(if flags {
        RegSet::of(&[N, Z])
    } else {
        RegSet::EMPTY
    })))
}

fn exclusive(word: u32) -> Option<Other> {
    let (load, size, monitored) = (
        bit(word, 20),
        [4, 8, 1, 2][bits(word, 21, 2) as usize],
        bit(word, 9),
    );
    let data = if load { 12 } else { 0 };
    if word & 0x0080_0c00 != 0x0080_0c00 || (size == 8 && (bit(word, data) || !monitored)) {
        return None;
    }
    let second = if size == 8 {
        general(bits(word, data, 4) + 1).into()
    } else {
        RegSet::EMPTY
    };
    let other = match load {
        true => Other::new(word, &[16], &[12]).writes(second),
        false => Other::new(word, &[16, 0], if monitored { &[12] } else { &[] }).reads(second),
    };
    Some(other.atomic(load, 0, size, monitored))
}

fn miscellaneous(word: u32) -> Option<Body> {
    let (rd, binary) = (bits(word, 12, 4), Other::new(word, &[0, 16], &[12]));
    Some(Body::Other(match word & 0x0fff_ffff {
        low if low >> 20 == 0x30 => return Some(Body::set(rd, sixteen_bits(word))),
        low if low >> 20 == 0x34 => {
            return Some(Body::Top {
                rd,
                value: sixteen_bits(word),
            });
        }
        low if low & !0x2f == 0x012f_ff10 => {
            return Some(Body::Through {
                link: bit(word, 5),
                rm: word & 15,
            });
        }
        low if low & !0xff == 0x0320_f000 => Other::hint(word, word & 0xff)?,
        low if low & !0xf000 == 0x010f_0000 => Other::new(word, &[], &[12]).status(false),
        low if low & !0xc_000f == 0x0120_f000 => Other::new(word, &[0], &[]).status(true),
        // clz, saturating arithmetic, crc32 and bkpt.
        low if low & !0xf00f == 0x016f_0f10 => Other::new(word, &[0], &[12]),
        low if low & 0x0f90_0ff0 == 0x0100_0050 => binary.sets_status(),
        low if low & 0x0f90_0df0 == 0x0100_0040 => binary,
        low if low & 0x0ff0_00f0 == 0x0120_0070 => Other::exception(word),
        // Multiplications of halfwords.
        low if low & 0x0f90_0090 == 0x0100_0080 => match (bits(word, 21, 2), bit(word, 5)) {
            (3, _) | (1, true) => Other::new(word, &[0, 8], &[16]),
            (2, _) if rd == bits(word, 16, 4) => return None,
            (2, _) => Other::new(word, &[0, 8, 12, 16], &[12, 16]),
            _ => Other::new(word, &[0, 8, 12], &[16]).sets_status(),
        },
        _ => return None,
    }))
}

fn media(word: u32) -> Option<Body> {
    if let Some(row) = Unary::ENCODINGS
        .iter()
        .find(|row| row.3 == word & 0x0fff_0ff0)
    {
        return Some(Body::Unary {
            kind: row.0,
            rd: bits(word, 12, 4),
            rm: bits(word, 0, 4),
        });
    }
    let (unary, binary) = (
        Other::new(word, &[0], &[12]),
        Other::new(word, &[0, 16], &[12]),
    );
    let accumulating = Other::new(word, &[0, 8], &[16]).read_optional(12);
    Some(Body::Other(match (bits(word, 20, 5), bits(word, 5, 3)) {
        // Parallel arithmetic, pkh, sel, extensions, saturation and rbit.
        (1..=3 | 5..=7, 0..=4 | 7) => binary.sets_status(),
        (8, 0 | 2 | 4 | 6) => binary,
        (8, 5) => binary.reads(Reg::OTHER_STATE),
        (8 | 10..=12 | 14 | 15, 3) => unary.read_optional(16),
        (10 | 11 | 14 | 15, 0 | 2 | 4 | 6) | (10 | 14, 1) => unary.sets_status(),
        (15, 1) => unary,
        // Multiplications, divisions and usad8.
        (16, 0..4) => accumulating.sets_status(),
        (17 | 19, 0) => accumulating.with(Mobility::Ordered),
        (20, 0..4) if bits(word, 12, 4) != bits(word, 16, 4) => {
            Other::new(word, &[0, 8, 12, 16], &[12, 16])
        }
        (21, 0 | 1 | 6 | 7) | (24, 0) => accumulating,
        // Bit fields.
        (26 | 27 | 30 | 31, 2 | 6) => unary,
        (28 | 29, 0 | 4) => Other::new(word, &[12], &[12]).read_optional(0),
        (31, 7) if word >> 28 == ALWAYS => Other::trap(word),
        _ => return None,
    }))
}

fn unconditional(word: u32) -> Option<Body> {
    Some(Body::Other(match word >> 24 {
        0xf2 | 0xf3 => vector::data_processing(word, bit(word, 24)),
        0xf4 if !bit(word, 20) => vector::structures(word)?,
        0xf5 if word & !0xff == 0xf57f_f000 => Other::fence(word)?,
        // Preloads.
        0xf4..=0xf7 if word & 0x0030_f000 == 0x0010_f000 => {
            Other::new(word, if bit(word, 25) { &[16, 0] } else { &[16] }, &[])
                .with(Mobility::Ordered)
        }
        0xfa | 0xfb => {
            return Some(Body::Call {
                distance: distance(word),
                exchange: true,
            });
        }
        0xfc..=0xfe => return vector::coprocessor(word, true),
        _ => return None,
    }))
}

pub(super) fn encode(insn: &Insn) -> Option<u32> {
    let word = match insn.body {
        Body::Alu(alu) => encode_alu(&alu)?,
        Body::Access(access) => encode_access(&access)?,
        Body::Multiple(multiple) => match multiple.as_access() {
            Some(access) => encode_access(&access)?,
            None => 0x0800_0000 | wide_encode::multiple_fields(&multiple),
        },
        Body::Unary { kind, rd, rm } => Unary::ENCODINGS[kind as usize].3 | rd << 12 | rm,
        Body::Multiply { flags, rd, rn, rm } => {
            0x90 | u32::from(flags) << 20 | rd << 16 | rm << 8 | rn
        }
        Body::Top { rd, value } => with_sixteen_bits(0x0340_0000 | rd << 12, value),
        Body::Vector { .. } => vector::encode_access(&insn.body)?,
        Body::Call {
            distance,
            exchange: true,
        } => {
            if insn.condition != ALWAYS {
                return None;
            }
            let halves = fit_signed(distance.into(), 1, 25).ok()?;
            return Some(0xfa00_0000 | (halves & 1) << 24 | bits(halves, 1, 24));
        }
        Body::Call { distance, .. } => {
            with_bits(0x0b00_0000, 0, 24, fit_signed(distance.into(), 2, 24).ok()?)
        }
        Body::Jump(distance) => {
            with_bits(0x0a00_0000, 0, 24, fit_signed(distance.into(), 2, 24).ok()?)
        }
        Body::Through { link, rm } => 0x012f_ff10 | u32::from(link) << 5 | rm,
        Body::Other(other) if other.word >> 28 > ALWAYS => return Some(other.word),
        Body::Other(other) => other.word,
        Body::Table { rm, .. } => TABLE_JUMP | rm,
        Body::IfZero { .. } | Body::IfThen(_) | Body::TableAt { .. } => return None,
    };
    Some(with_bits(word, 28, 4, insn.condition))
}

fn shifted_fields(shifted: Shifted) -> u32 {
    shifted.amount << 7 | shifted.kind << 5 | shifted.rm
}

fn encode_alu(alu: &Alu) -> Option<u32> {
    let source = match alu.source {
        Operand2::Constant { value, rotated } => {
            let keeps_carry = |rotation: &u32| !alu.shows_rotation() || (*rotation != 0) == rotated;
            match (0..16)
                .filter(keeps_carry)
                .find(|rotation| value.rotate_left(rotation * 2) < 0x100)
            {
                Some(rotation) => 1 << 25 | rotation << 8 | value.rotate_left(rotation * 2),
                None => {
                    let fits = alu.op == Mov && !alu.flags && value <= 0xffff;
                    return fits.then(|| with_sixteen_bits(0x0300_0000 | alu.rd << 12, value));
                }
            }
        }
        Operand2::Shifted(shifted) => shifted_fields(shifted),
        Operand2::ShiftedBy { rm, kind, rs } => rs << 8 | kind << 5 | 0x10 | rm,
    };
    let opcode = OPERATIONS.iter().position(|&op| op == alu.op)? as u32;
    Some(opcode << 21 | u32::from(alu.flags) << 20 | alu.rn << 16 | alu.rd << 12 | source)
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
    let up = match offset {
        Offset::Constant(offset) => offset >= 0,
        Offset::Register { subtract, .. } => !subtract,
    };
    let mode = u32::from(indexing != Indexing::After) << 24
        | u32::from(indexing == Indexing::Before) << 21;
    let common =
        mode | u32::from(up) << 23 | u32::from(load && size != 8) << 20 | rn << 16 | rt << 12;
    let kind = match (size, signed) {
        (1 | 4, false) => {
            let offset = match offset {
                Offset::Constant(offset @ -0xfff..=0xfff) => offset.unsigned_abs(),
                Offset::Constant(_) => return None,
                Offset::Register { index, .. } => 1 << 25 | shifted_fields(index),
            };
            return Some(0x0400_0000 | u32::from(size == 1) << 22 | common | offset);
        }
        (8, _) if rt % 2 == 1 || rt2 != rt + 1 => return None,
        (8, _) => 3 - u32::from(load),
        (_, false) => 1,
        (_, true) => u32::from(size) + 1,
    };
    let offset = match offset {
        Offset::Constant(offset @ -255..=255) => {
            1 << 22 | (offset.unsigned_abs() >> 4) << 8 | offset.unsigned_abs() & 15
        }
        Offset::Constant(_) => return None,
        Offset::Register { index, .. } => index.plain()?,
    };
    Some(0x90 | kind << 5 | common | offset)
}
