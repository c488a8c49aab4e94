//! Floating-point, Advanced SIMD, cryptographic and SVE data processing.
//!
//! General registers and flags are exact. Vector operands are overstated where that keeps the table
//! short.

use super::shape::{OperandRoles, RA, RD, RM, RN};
use super::{SP, reg_or_sp, reg_or_zero};
use crate::bits::{bit, bits};
use crate::nzcv::{self, NZCV};
use crate::{Memory, Reg, RegSet};

/// For what reads the rounding mode and may set a status bit.
fn arithmetic(shape: OperandRoles) -> OperandRoles {
    shape.writes(Reg::OTHER_STATE).ordered()
}

pub(super) fn shape(word: u32) -> Option<OperandRoles> {
    if word & 0x5000_0000 == 0x1000_0000 {
        return floating_point(word);
    }
    let shape = OperandRoles::new(word).write_vector(RD);
    let merging = shape.read_vector(RD).read_vector(RN);
    Some(match word {
        // Cryptography with up to four registers.
        _ if word >> 24 == 0xce => merging.read_vector(RM).read_vector(RA),
        _ if bit(word, 31) => return None,
        _ if word & 0x9fe0_8400 == 0x0e00_0400 => return copy(word),
        // Immediates. Only orr and bic keep the old value.
        _ if word & 0x9ff8_0400 == 0x0f00_0400 => shape
            .when(bit(word, 12) && bits(word, 14, 2) != 3, |s| {
                s.read_vector(RD)
            }),
        // Bitwise operations. The three selections keep the old value.
        _ if word & 0x9f20_fc00 == 0x0e20_1c00 => shape
            .read_vector(RN)
            .read_vector(RM)
            .when(bit(word, 29) && bits(word, 22, 2) != 0, |s| {
                s.read_vector(RD)
            }),
        // Table lookups.
        _ if word & 0xbf20_8c00 == 0x0e00_0000 => {
            merging.reads(shape.vectors(RN, 4)).read_vector(RM)
        }
        // By element, where the field of the second source may be four bits wide, or three.
        _ if word & 0x0f00_0400 == 0x0f00_0000 => {
            let narrow = [4, 3].map(|count| Reg::vector(bits(word, RM, count) as u8));
            arithmetic(merging.read_vector(RM).reads(RegSet::of(&narrow)))
        }
        _ => arithmetic(merging.read_vector(RM)),
    })
}

fn copy(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    Some(match (bit(word, 29), bits(word, 11, 4)) {
        (true, _) => shape.read_vector(RN).read_vector(RD).write_vector(RD),
        (_, 0) => shape.read_vector(RN).write_vector(RD),
        (_, 1) => shape.read(RN).write_vector(RD),
        (_, 3) => shape.read(RN).read_vector(RD).write_vector(RD),
        (_, 5 | 7) => shape.read_vector(RN).write(RD),
        _ => return None,
    })
}

fn floating_point(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    let unary = shape.read_vector(RN).write_vector(RD);
    let compare = arithmetic(shape.read_vector(RN).read_vector(RM).writes(NZCV));
    let tested = nzcv::tested_by(bits(word, 12, 4));
    if bit(word, 29) {
        return None;
    }
    if !bit(word, 24) && (!bit(word, 21) || bits(word, 10, 6) == 0) {
        return conversion(word);
    }
    Some(match bits(word, 10, 6) {
        _ if bit(word, 31) => return None,
        _ if bit(word, 24) => arithmetic(unary.read_vector(RM).read_vector(RA)),
        kind if kind & 3 == 1 => compare.reads(tested),
        kind if kind & 3 == 2 => arithmetic(unary.read_vector(RM)),
        kind if kind & 3 == 3 => unary.read_vector(RM).reads(tested),
        kind if kind & 7 == 4 => shape.write_vector(RD),
        kind if kind & 15 == 8 => compare,
        kind if kind & 31 == 16 => unary.when(bits(word, 15, 6) != 0, arithmetic),
        _ => return None,
    })
}

fn conversion(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    let (to_general, from_general) = (
        shape.read_vector(RN).write(RD),
        shape.read(RN).write_vector(RD),
    );
    let to_integer = bit(word, 21);
    Some(match (bits(word, 19, 2), bits(word, 16, 3)) {
        (0, 2 | 3) => arithmetic(from_general),
        (3, 0 | 1) => arithmetic(to_general),
        _ if !to_integer => return None,
        (_, 0 | 1) | (0, 4 | 5) => arithmetic(to_general),
        (0, 6) => to_general,
        (0, 7) => from_general,
        // The top half of a vector.
        (1, 6) if bits(word, 22, 2) == 2 => to_general,
        (1, 7) if bits(word, 22, 2) == 2 => from_general.read_vector(RD),
        // fjcvtzs.
        (3, 6) if word >> 22 == 0x79 => arithmetic(to_general.writes(NZCV)),
        _ => return None,
    })
}

/// SVE. None of it branches or reads the PC, and its general registers are in the usual three
/// fields.
pub(super) fn scalable(word: u32) -> OperandRoles {
    let adds_length = word & 0xffa0_f000 == 0x0420_5000;
    let sources = RegSet::of(&[reg_or_sp(word, RN), reg_or_sp(word, RM)]);
    let is_access = bit(word, 31);
    let result = if is_access {
        None
    } else {
        reg_or_zero(word, RD).or(adds_length.then_some(SP))
    };
    let state = (RegSet::VECTORS | NZCV).with(Reg::OTHER_STATE);
    let memory = if is_access {
        Memory::Write
    } else {
        Memory::None
    };
    let shape = OperandRoles::new(word)
        .reads(sources)
        .modifies(state | result.into_iter().collect())
        .memory(memory);
    if is_move_prefix(word) {
        shape.pinned()
    } else {
        shape.ordered()
    }
}

/// `movprfx`, which is one instruction with the next.
pub(super) fn is_move_prefix(word: u32) -> bool {
    word & 0xffff_fc00 == 0x0420_bc00 || word & 0xff3e_e000 == 0x0410_2000
}
