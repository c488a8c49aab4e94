//! Thumb's 16-bit encodings. Most of those that set flags do so only outside an IT block.

use super::insn::AluOp::{self, *};
use super::insn::{
    Access, Alu, Body, Indexing, Insn, LR, Multiple, Offset, Operand2, PC, SP, Shifted, Unary,
};
use super::other::Other;
use crate::bits::{bit, bits, fit_signed, fit_unsigned, signed_bits};
use crate::nzcv::ALWAYS;

/// The operations on two low registers, by opcode. Those that are left out have operands of their
/// own.
const TWO_REGISTERS: [(u32, AluOp); 10] = [
    (0, And),
    (1, Eor),
    (5, Adc),
    (6, Sbc),
    (8, Tst),
    (10, Cmp),
    (11, Cmn),
    (12, Orr),
    (14, Bic),
    (15, Mvn),
];
const WITH_BYTE: [AluOp; 4] = [Mov, Cmp, Add, Sub];
const SHIFT_OPCODES: [u32; 4] = [2, 3, 4, 7];
/// Whether it loads, its size, and whether it is signed.
const INDEXED: [(bool, u8, bool); 8] = [
    (false, 4, false),
    (false, 2, false),
    (false, 1, false),
    (true, 1, true),
    (true, 4, false),
    (true, 2, false),
    (true, 1, false),
    (true, 2, true),
];

pub(super) fn decode(half: u32, in_block: bool) -> Option<Insn> {
    let (low, middle, high, upper) = (
        bits(half, 0, 3),
        bits(half, 3, 3),
        bits(half, 6, 3),
        bits(half, 8, 3),
    );
    let (byte, five, load, flags) = (bits(half, 0, 8), bits(half, 6, 5), bit(half, 11), !in_block);
    let access = |size: u8, rt, rn, units: u32| {
        Body::Access(Access {
            size,
            ..Access::word(load, rt, rn, Offset::signed(units * u32::from(size), true))
        })
    };
    let body = match half >> 11 {
        0 if five == 0 && in_block => return None,
        kind @ 0..=2 => Body::alu(
            Mov,
            flags,
            low,
            0,
            Operand2::Shifted(Shifted {
                rm: middle,
                kind,
                amount: five,
            }),
        ),
        3 => {
            let source = if bit(half, 10) {
                Operand2::constant(high)
            } else {
                Operand2::reg(high)
            };
            Body::alu(
                if bit(half, 9) { Sub } else { Add },
                flags,
                low,
                middle,
                source,
            )
        }
        op @ 4..=7 => Body::alu(
            WITH_BYTE[op as usize - 4],
            flags,
            upper,
            upper,
            Operand2::constant(byte),
        ),
        8 if bit(half, 10) => any_registers(half)?,
        8 => two_registers(bits(half, 6, 4), flags, low, middle)?,
        9 => access(4, upper, PC, byte),
        10 | 11 => {
            let (load, size, signed) = INDEXED[bits(half, 9, 3) as usize];
            Body::Access(Access {
                size,
                signed,
                ..Access::word(load, low, middle, Offset::scaled(high, 0))
            })
        }
        12 | 13 => access(4, low, middle, five),
        14 | 15 => access(1, low, middle, five),
        16 | 17 => access(2, low, middle, five),
        18 | 19 => access(4, upper, SP, byte),
        20 | 21 => Alu::sum(upper, if load { SP } else { PC }, byte as i32 * 4),
        22 | 23 => miscellaneous(half)?,
        24 | 25 => {
            let write_back = !load || !bit(byte, upper);
            Body::Multiple(Multiple {
                load,
                rn: upper,
                list: byte,
                up: true,
                before: false,
                write_back,
            })
        }
        26 | 27 => match bits(half, 8, 4) {
            14 => Body::Other(Other::trap(half)),
            15 => Body::Other(Other::exception(half)),
            _ if in_block => return None,
            condition => {
                return Some(Insn {
                    condition,
                    body: Body::Jump(signed_bits(half, 0, 8) as i32 * 2),
                });
            }
        },
        28 => Body::Jump(signed_bits(half, 0, 11) as i32 * 2),
        _ => return None,
    };
    Some(body.into())
}

fn two_registers(opcode: u32, flags: bool, rd: u32, rm: u32) -> Option<Body> {
    if let Some(kind) = SHIFT_OPCODES.iter().position(|&shift| shift == opcode) {
        return Some(Body::alu(
            Mov,
            flags,
            rd,
            0,
            Operand2::ShiftedBy {
                rm: rd,
                kind: kind as u32,
                rs: rm,
            },
        ));
    }
    Some(match opcode {
        9 => Body::alu(Rsb, flags, rd, rm, Operand2::constant(0)),
        13 => Body::Multiply {
            flags,
            rd,
            rn: rm,
            rm: rd,
        },
        _ => Body::alu(
            TWO_REGISTERS.iter().find(|row| row.0 == opcode)?.1,
            flags,
            rd,
            rd,
            Operand2::reg(rm),
        ),
    })
}

fn any_registers(half: u32) -> Option<Body> {
    let (rd, rm) = (bits(half, 7, 1) << 3 | bits(half, 0, 3), bits(half, 3, 4));
    match bits(half, 8, 2) {
        // Only the first source of a 32-bit addition may be the stack pointer.
        0 if rm == SP => Some(Body::alu(Add, false, rd, SP, Operand2::reg(rd))),
        3 => (bits(half, 0, 3) == 0).then_some(Body::Through {
            link: bit(half, 7),
            rm,
        }),
        op => Some(Body::alu(
            [Add, Cmp, Mov][op as usize],
            false,
            rd,
            rd,
            Operand2::reg(rm),
        )),
    }
}

fn miscellaneous(half: u32) -> Option<Body> {
    let byte = bits(half, 0, 8);
    Some(match bits(half, 8, 4) {
        0 => Body::alu(
            if bit(half, 7) { Sub } else { Add },
            false,
            SP,
            SP,
            Operand2::constant(bits(half, 0, 7) * 4),
        ),
        1 | 3 | 9 | 11 => {
            let distance = (bits(half, 9, 1) << 6 | bits(half, 3, 5) << 1) as i32;
            Body::IfZero {
                rn: bits(half, 0, 3),
                zero: !bit(half, 11),
                distance,
            }
        }
        2 | 10 => {
            let kind = Unary::ENCODINGS
                .iter()
                .find(|row| row.1 == half & 0xffc0)?
                .0;
            Body::Unary {
                kind,
                rd: bits(half, 0, 3),
                rm: bits(half, 3, 3),
            }
        }
        4 | 5 => Body::Multiple(Multiple::stack(false, byte | bits(half, 8, 1) << LR)),
        12 | 13 => Body::Multiple(Multiple::stack(true, byte | bits(half, 8, 1) << PC)),
        14 => Body::Other(Other::exception(half)),
        15 if byte & 15 != 0 => Body::IfThen(byte),
        15 => Body::Other(Other::hint(half, byte >> 4)?),
        _ => return None,
    })
}

fn all_low(regs: &[u32]) -> bool {
    regs.iter().all(|&reg| reg < 8)
}

fn units(value: impl Into<i64>, scale: u32, count: u32) -> Option<u32> {
    fit_unsigned(value.into(), scale, count).ok()
}

/// `condition` is that of a branch outside an IT block.
pub(super) fn encode(body: &Body, condition: u32, in_block: bool) -> Option<u32> {
    match *body {
        Body::Alu(alu) => {
            let swapped = match alu.source.plain() {
                Some(rm) if alu.op.commutes() => Some(Alu {
                    rn: rm,
                    source: Operand2::reg(alu.rn),
                    ..alu
                }),
                _ => None,
            };
            encode_alu(&alu, in_block).or_else(|| encode_alu(&swapped?, in_block))
        }
        Body::Access(access) => encode_access(&access),
        Body::Multiple(multiple @ Multiple { load, rn, list, .. }) => {
            let extra = if load { PC } else { LR };
            if multiple.is_stack() && list & !(0xff | 1 << extra) == 0 {
                return Some(0xb400 | u32::from(load) << 11 | (list >> extra) << 8 | list & 0xff);
            }
            let fits =
                multiple.up && !multiple.before && multiple.write_back != (load && bit(list, rn));
            (fits && rn < 8 && list < 0x100)
                .then_some(0xc000 | u32::from(load) << 11 | rn << 8 | list)
        }
        Body::Unary { kind, rd, rm } => {
            all_low(&[rd, rm]).then(|| Unary::ENCODINGS[kind as usize].1 | rm << 3 | rd)
        }
        Body::Multiply { flags, rd, rn, rm } => {
            let other = if rm == rd { rn } else { rm };
            (flags != in_block && all_low(&[rn, rm]) && (rd == rn || rd == rm))
                .then_some(0x4340 | other << 3 | rd)
        }
        Body::Jump(distance) if condition == ALWAYS => {
            Some(0xe000 | fit_signed(distance.into(), 1, 11).ok()? & 0x7ff)
        }
        Body::Jump(distance) => {
            Some(0xd000 | condition << 8 | fit_signed(distance.into(), 1, 8).ok()? & 0xff)
        }
        Body::IfZero { rn, zero, distance } if rn < 8 => {
            let halves = units(distance, 1, 6)?;
            Some(0xb100 | u32::from(!zero) << 11 | (halves >> 5) << 9 | (halves & 31) << 3 | rn)
        }
        Body::Through { link, rm } => Some(0x4700 | u32::from(link) << 7 | rm << 3),
        Body::IfThen(byte) => Some(0xbf00 | byte),
        Body::Other(other) => (other.word < 0x1_0000).then_some(other.word),
        _ => None,
    }
}

fn encode_alu(alu: &Alu, in_block: bool) -> Option<u32> {
    let Alu {
        op,
        flags,
        rd,
        rn,
        source,
    } = *alu;
    let usual = all_low(&[rd, rn]) && (op.is_test() || flags != in_block);
    let in_place = rd == rn || op.is_test() || op.is_move();
    let (first, subtracts) = (rd.max(rn), u32::from(op == Sub));
    match source {
        Operand2::Constant { rotated: true, .. } if alu.shows_rotation() => None,
        Operand2::Constant { value, .. } => match op {
            Mov | Cmp | Add | Sub if usual && in_place && value < 256 => Some(
                (4 + WITH_BYTE.iter().position(|&row| row == op)? as u32) << 11
                    | first << 8
                    | value,
            ),
            Add | Sub if usual && value < 8 => {
                Some(0x1c00 | subtracts << 9 | value << 6 | rn << 3 | rd)
            }
            Rsb if usual && value == 0 => Some(0x4240 | rn << 3 | rd),
            Add | Sub if !flags && rd == SP && rn == SP => {
                Some(0xb000 | subtracts << 7 | units(value, 2, 7)?)
            }
            Add if !flags && rd < 8 && matches!(rn, SP | PC) => {
                Some(0xa000 | u32::from(rn == SP) << 11 | rd << 8 | units(value, 2, 8)?)
            }
            _ => None,
        },
        Operand2::ShiftedBy { rm, kind, rs } => (op == Mov && usual && rm == rd && rs < 8)
            .then(|| 0x4000 | SHIFT_OPCODES[kind as usize] << 6 | rs << 3 | rd),
        Operand2::Shifted(shifted @ Shifted { rm, kind, amount }) => {
            let any =
                |opcode: u32| Some(0x4400 | opcode << 8 | (first >> 3) << 7 | rm << 3 | first & 7);
            match (op, shifted.plain().is_some()) {
                (Mov, true) if !flags => any(2),
                (Mov, plain) if usual && rm < 8 && kind < 3 && !(plain && in_block) => {
                    Some(kind << 11 | amount << 6 | rm << 3 | rd)
                }
                (Add, true) if !flags && in_place => any(0),
                (Cmp, true) if !all_low(&[rn, rm]) => any(1),
                (Add | Sub, true) if usual && rm < 8 => {
                    Some(0x1800 | subtracts << 9 | rm << 6 | rn << 3 | rd)
                }
                (_, true) if usual && rm < 8 && in_place => Some(
                    0x4000 | TWO_REGISTERS.iter().find(|row| row.1 == op)?.0 << 6 | rm << 3 | first,
                ),
                _ => None,
            }
        }
    }
}

fn encode_access(access: &Access) -> Option<u32> {
    let Access {
        load,
        size,
        signed,
        rt,
        rn,
        offset,
        ..
    } = *access;
    if access.indexing != Indexing::None || rt >= 8 || size == 8 {
        return None;
    }
    let loads = u32::from(load) << 11;
    match offset {
        Offset::Register { index, subtract } => {
            let rm = index
                .plain()
                .filter(|&rm| !subtract && all_low(&[rn, rm]))?;
            let opcode = INDEXED
                .iter()
                .position(|&row| row == (load, size, signed))? as u32;
            Some(0x5000 | opcode << 9 | rm << 6 | rn << 3 | rt)
        }
        Offset::Constant(offset) => match (rn, size) {
            _ if signed => None,
            (SP, 4) => Some(0x9000 | loads | rt << 8 | units(offset, 2, 8)?),
            (PC, 4) if load => Some(0x4800 | rt << 8 | units(offset, 2, 8)?),
            (0..8, _) => {
                let opcode = [0x7000, 0x8000, 0x6000][size.ilog2() as usize];
                Some(opcode | loads | units(offset, size.ilog2(), 5)? << 6 | rn << 3 | rt)
            }
            _ => None,
        },
    }
}
