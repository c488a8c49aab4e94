//! Decodes Thumb's 32-bit encodings. The first halfword is the top half of `word`.

use super::insn::AluOp::{self, *};
use super::insn::{Access, Body, Indexing, Insn, Multiple, Offset, Operand2, PC, Shifted, Unary};
use super::other::Other;
use super::vector;
use crate::bits::{bit, bits, signed_bits};
use crate::nzcv::ALWAYS;
use crate::{Mobility, Reg};

/// By opcode: the operation, and what it becomes when a register is 15.
pub(super) const OPERATIONS: [(u32, AluOp, Option<AluOp>); 10] = [
    (0, And, Some(Tst)),
    (1, Bic, None),
    (2, Orr, Some(Mov)),
    (3, Orn, Some(Mvn)),
    (4, Eor, Some(Teq)),
    (8, Add, Some(Cmn)),
    (10, Adc, None),
    (11, Sbc, None),
    (13, Sub, Some(Cmp)),
    (14, Rsb, None),
];

pub(super) fn decode(word: u32) -> Option<Insn> {
    let body = match word >> 24 {
        0xe8 | 0xe9 if bit(word, 22) => pair_or_exclusive(word)?,
        0xe8 | 0xe9 if bit(word, 24) != bit(word, 23) => Body::Multiple(multiple(word)),
        0xea | 0xeb if bits(word, 21, 4) == 6 => Body::Other(Other::new(word, &[0, 16], &[8])),
        0xea | 0xeb if !bit(word, 15) => {
            let amount = bits(word, 12, 3) << 2 | bits(word, 6, 2);
            alu(
                word,
                Operand2::Shifted(Shifted {
                    rm: bits(word, 0, 4),
                    kind: bits(word, 4, 2),
                    amount,
                }),
            )?
        }
        0xec..=0xee | 0xfc..=0xfe => vector::coprocessor(word, bit(word, 28))?,
        0xef | 0xff => Body::Other(vector::data_processing(word, bit(word, 28))),
        0xf0..=0xf7 if bit(word, 15) => return control(word),
        0xf0..=0xf7 if bit(word, 25) => plain_immediate(word)?,
        0xf0..=0xf7 => alu(word, expand_constant(twelve_bits(word)))?,
        0xf9 if !bit(word, 20) => Body::Other(vector::structures(word)?),
        0xf8 | 0xf9 => single(word)?,
        0xfa if bits(word, 12, 4) == 15 => registers(word)?,
        0xfb => multiply(word)?,
        _ => return None,
    };
    Some(body.into())
}

/// ARM state has the same fields.
pub(super) fn multiple(word: u32) -> Multiple {
    let (rn, list) = (bits(word, 16, 4), bits(word, 0, 16));
    Multiple {
        load: bit(word, 20),
        rn,
        list,
        up: bit(word, 23),
        before: bit(word, 24),
        write_back: bit(word, 21),
    }
}

fn twelve_bits(word: u32) -> u32 {
    bits(word, 26, 1) << 11 | bits(word, 12, 3) << 8 | bits(word, 0, 8)
}

/// The constant of `movw` and `movt`.
pub(super) fn sixteen_bits(word: u32) -> u32 {
    bits(word, 16, 4) << 12 | twelve_bits(word)
}

pub(super) const REPEATS: [u32; 4] = [1, 0x0001_0001, 0x0100_0100, 0x0101_0101];

fn expand_constant(field: u32) -> Operand2 {
    match REPEATS.get(field as usize >> 8) {
        Some(repeat) => Operand2::constant((field & 0xff) * repeat),
        None => Operand2::Constant {
            value: (0x80 | field & 0x7f).rotate_right(field >> 7),
            rotated: true,
        },
    }
}

fn alu(word: u32, source: Operand2) -> Option<Body> {
    let (rd, rn, flags) = (bits(word, 8, 4), bits(word, 16, 4), bit(word, 20));
    let &(_, op, alias) = OPERATIONS.iter().find(|row| row.0 == bits(word, 21, 4))?;
    let op = alias
        .filter(|alias| {
            if alias.is_move() {
                rn == PC
            } else {
                rd == PC && flags
            }
        })
        .unwrap_or(op);
    let reads_pc =
        (rn == PC && !op.is_move()) || matches!(source, Operand2::Shifted(Shifted { rm: PC, .. }));
    (!reads_pc && (rd != PC || op.is_test())).then(|| Body::alu(op, flags, rd, rn, source))
}

fn plain_immediate(word: u32) -> Option<Body> {
    let (rd, rn, unary) = (
        bits(word, 8, 4),
        bits(word, 16, 4),
        Other::new(word, &[16], &[8]),
    );
    Some(match bits(word, 20, 5) {
        _ if rd == PC => return None,
        0 => Body::alu(Add, false, rd, rn, Operand2::constant(twelve_bits(word))),
        10 => Body::alu(Sub, false, rd, rn, Operand2::constant(twelve_bits(word))),
        4 => Body::set(rd, sixteen_bits(word)),
        12 => Body::Top {
            rd,
            value: sixteen_bits(word),
        },
        // Saturation, bit-field extraction, and insertion.
        16 | 18 | 24 | 26 => Body::Other(unary.sets_status()),
        20 | 28 => Body::Other(unary),
        22 => Body::Other(Other::new(word, &[8], &[8]).read_optional(16)),
        _ => return None,
    })
}

/// The distance of `b.w`, `bl` and `blx`.
pub(super) fn long_distance(word: u32) -> i32 {
    let sign = bits(word, 26, 1);
    let top = sign << 2 | (1 ^ sign ^ bits(word, 13, 1)) << 1 | (1 ^ sign ^ bits(word, 11, 1));
    signed_bits(
        top << 21 | bits(word, 16, 10) << 11 | bits(word, 0, 11),
        0,
        24,
    ) as i32
        * 2
}

pub(super) fn conditional_distance(word: u32) -> i32 {
    let top = bits(word, 26, 1) << 2 | bits(word, 11, 1) << 1 | bits(word, 13, 1);
    signed_bits(
        top << 17 | bits(word, 16, 6) << 11 | bits(word, 0, 11),
        0,
        20,
    ) as i32
        * 2
}

fn control(word: u32) -> Option<Insn> {
    let other = match (bit(word, 14), bit(word, 12), bits(word, 22, 4)) {
        (true, stays, _) => {
            return Some(
                Body::Call {
                    distance: long_distance(word),
                    exchange: !stays,
                }
                .into(),
            );
        }
        (_, true, _) => return Some(Body::Jump(long_distance(word)).into()),
        (_, _, condition @ ..ALWAYS) => {
            return Some(Insn {
                condition,
                body: Body::Jump(conditional_distance(word)),
            });
        }
        _ if word & 0xffff_ff00 == 0xf3af_8000 => Other::hint(word, word & 0xff)?,
        _ if word & 0xffff_ff00 == 0xf3bf_8f00 => Other::fence(word)?,
        _ if word & 0xffff_f0ff == 0xf3ef_8000 => Other::new(word, &[], &[8]).status(false),
        _ if word & 0xfff0_f3ff == 0xf380_8000 => Other::new(word, &[16], &[]).status(true),
        _ if word & 0xfff0_f000 == 0xf7f0_a000 => Other::trap(word),
        _ => return None,
    };
    Some(Body::Other(other).into())
}

fn pair_or_exclusive(word: u32) -> Option<Body> {
    let (load, rn, rt, rt2) = (
        bit(word, 20),
        bits(word, 16, 4),
        bits(word, 12, 4),
        bits(word, 8, 4),
    );
    let indexing = match (bit(word, 24), bit(word, 21)) {
        (true, false) => Indexing::None,
        (true, true) => Indexing::Before,
        (false, true) => Indexing::After,
        (false, false) => return exclusive(word),
    };
    let offset = Offset::signed(bits(word, 0, 8) * 4, bit(word, 23));
    Some(Body::Access(Access {
        size: 8,
        rt2,
        indexing,
        ..Access::word(load, rt, rn, offset)
    }))
}

fn exclusive(word: u32) -> Option<Body> {
    let (load, kind) = (bit(word, 20), bits(word, 4, 4));
    let size = 1 << (kind & 3);
    let other = match (bit(word, 23), load) {
        (false, true) => Other::new(word, &[16], &[12]),
        (false, false) => Other::new(word, &[16, 12], &[8]),
        _ if word & 0xffff_ffe0 == 0xe8df_f000 => {
            return Some(Body::Table {
                rm: word & 15,
                halves: kind == 1,
            });
        }
        _ if word & 0xfff0_ffe0 == 0xe8d0_f000 => {
            return Some(Body::TableAt {
                rn: bits(word, 16, 4),
                rm: word & 15,
                halves: kind == 1,
            });
        }
        _ if matches!(kind, 0..=3 | 6 | 11) => return None,
        (_, true) => Other::new(word, &[16], if size == 8 { &[12, 8] } else { &[12] }),
        _ => Other::new(
            word,
            if size == 8 { &[16, 12, 8] } else { &[16, 12] },
            if bit(kind, 2) { &[0] } else { &[] },
        ),
    };
    Some(Body::Other(match bit(word, 23) {
        true => other.atomic(load, 0, size, bit(kind, 2)),
        false => other.atomic(load, bits(word, 0, 8) as i16 * 4, 4, true),
    }))
}

fn single(word: u32) -> Option<Body> {
    let (load, signed, size) = (bit(word, 20), bit(word, 24), 1 << bits(word, 21, 2));
    let (rn, rt) = (bits(word, 16, 4), bits(word, 12, 4));
    let byte = Offset::signed(bits(word, 0, 8), bit(word, 9));
    let (offset, indexing) = match bits(word, 8, 4) {
        _ if size == 8 || (signed && size == 4) || (rn == PC && !load) => return None,
        _ if bit(word, 23) || rn == PC => (
            Offset::signed(bits(word, 0, 12), bit(word, 23)),
            Indexing::None,
        ),
        0 if bits(word, 6, 2) == 0 => (
            Offset::scaled(bits(word, 0, 4), bits(word, 4, 2)),
            Indexing::None,
        ),
        12 => (byte, Indexing::None),
        13 | 15 => (byte, Indexing::Before),
        9 | 11 => (byte, Indexing::After),
        _ => return None,
    };
    if load && rt == PC && size < 4 {
        let sources: &[u32] = if matches!(offset, Offset::Constant(_)) {
            &[16]
        } else {
            &[16, 0]
        };
        let preload = Other::new(word, sources, &[]).with(Mobility::Ordered);
        return (indexing == Indexing::None).then_some(Body::Other(preload));
    }
    Some(Body::access(Access {
        load,
        size,
        signed,
        rt,
        rt2: 0,
        rn,
        offset,
        indexing,
    }))
}

fn registers(word: u32) -> Option<Body> {
    let (rd, rn, rm) = (bits(word, 8, 4), bits(word, 16, 4), bits(word, 0, 4));
    let binary = Other::new(word, &[0, 16], &[8]);
    let pattern = if bit(word, 23) && rn == rm {
        word & 0xfff0_f0f0
    } else {
        word & 0xffff_f0f0
    };
    if let Some(row) = Unary::ENCODINGS.iter().find(|row| row.2 == pattern) {
        return Some(Body::Unary {
            kind: row.0,
            rd,
            rm,
        });
    }
    Some(Body::Other(match (bits(word, 20, 4), bits(word, 4, 4)) {
        (op @ 0..8, 0) if rd != PC => {
            return Some(Body::alu(
                Mov,
                op & 1 != 0,
                rd,
                0,
                Operand2::ShiftedBy {
                    rm: rn,
                    kind: op >> 1,
                    rs: rm,
                },
            ));
        }
        // Extensions.
        (0..6, 8..12) => Other::new(word, &[0], &[8]).read_optional(16),
        // Parallel and saturating arithmetic.
        (8.., 0..8) | (8, 8..12) => binary.sets_status(),
        // sel, then rbit, clz and crc32.
        (10, 8) => binary.reads(Reg::OTHER_STATE),
        (9, 10) | (11, 8) | (12 | 13, 8..=10) => binary,
        _ => return None,
    }))
}

fn multiply(word: u32) -> Option<Body> {
    let (rd, rn, rm) = (bits(word, 8, 4), bits(word, 16, 4), bits(word, 0, 4));
    let accumulating = Other::new(word, &[0, 16], &[8]).read_optional(12);
    Some(Body::Other(match (bits(word, 20, 4), bits(word, 4, 4)) {
        (0, 0) if bits(word, 12, 4) == PC => {
            return Some(Body::Multiply {
                flags: false,
                rd,
                rn,
                rm,
            });
        }
        (0 | 5 | 6, 0 | 1) | (7, 0) => accumulating,
        (1, 0..4) | (2..=4, 0 | 1) => accumulating.sets_status(),
        // Division, which may trap.
        (9 | 11, 15) => Other::new(word, &[0, 16], &[8]).with(Mobility::Ordered),
        _ if bits(word, 12, 4) == rd => return None,
        (8 | 10, 0) => Other::new(word, &[0, 16], &[8, 12]),
        (12, 0 | 8..=13) | (13, 12 | 13) | (14, 0 | 6) => {
            Other::new(word, &[0, 8, 12, 16], &[8, 12])
        }
        _ => return None,
    }))
}
