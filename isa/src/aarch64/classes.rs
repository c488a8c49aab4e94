//! The top of the decoder, and the integer and branch classes.
//!
//! An unallocated encoding is refused wherever a later extension could give it other operands.

use super::shape::{OperandRoles, RA, RD, RM, RN};
use super::{LR, SP, immediate, memory, simd, system};
use crate::Flow;
use crate::bits::{bit, bits};
use crate::nzcv::{self, C, NZCV};

pub(super) fn shape(word: u32) -> Option<OperandRoles> {
    match bits(word, 25, 4) {
        0b0000 => (word >> 16 == 0).then(|| OperandRoles::new(word).flow(Flow::Trap).ordered()),
        0b0010 => Some(simd::scalable(word)),
        0b1000 | 0b1001 => with_immediate(word),
        0b1010 | 0b1011 => branch(word),
        0b0101 => with_shifted_register(word),
        0b1101 => with_registers(word),
        0b0111 | 0b1111 => simd::shape(word),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory::shape(word),
        _ => None,
    }
}

/// The destination of a class in which 31 is the stack pointer unless the flags are set.
fn result_or_flags(shape: OperandRoles, sets_flags: bool) -> OperandRoles {
    if sets_flags {
        shape.write(RD).writes(NZCV)
    } else {
        shape.write_sp(RD)
    }
}

fn with_immediate(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    let (wide, opcode) = (bit(word, 31), bits(word, 29, 2));
    let fits_width = bit(word, 22) == wide && (wide || !bit(word, 15));
    Some(match bits(word, 23, 3) {
        0b000 | 0b001 => shape.write(RD),
        0b010 => result_or_flags(shape.read_sp(RN), bit(word, 29)),
        // addg and subg, then minimum and maximum.
        0b011 if word & 0xa040_c000 == 0x8000_0000 => shape.read_sp(RN).write_sp(RD).ordered(),
        0b011 if word & 0x6070_0000 == 0x0040_0000 => shape.read(RN).write(RD),
        0b100 if immediate::bitmask(word).is_some() => result_or_flags(shape.read(RN), opcode == 3),
        0b101 if opcode != 1 && (wide || !bit(word, 22)) => {
            shape.write(RD).when(opcode == 3, |s| s.read(RD))
        }
        0b110 if opcode != 3 && fits_width && (wide || !bit(word, 21)) => {
            shape.read(RN).write(RD).when(opcode == 1, |s| s.read(RD))
        }
        0b111 if opcode == 0 && fits_width && !bit(word, 21) => shape.read(RN).read(RM).write(RD),
        _ => return None,
    })
}

fn with_shifted_register(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word).read(RM);
    let arithmetic = bit(word, 24);
    if arithmetic && bit(word, 21) {
        let valid = bits(word, 22, 2) == 0 && bits(word, 10, 3) <= 4;
        return valid.then(|| result_or_flags(shape.read_sp(RN), bit(word, 29)));
    }
    let valid = (bit(word, 31) || !bit(word, 15)) && !(arithmetic && bits(word, 22, 2) == 3);
    let sets_flags = bit(word, 29) && (arithmetic || bit(word, 30));
    valid.then(|| {
        shape
            .read(RN)
            .write(RD)
            .when(sets_flags, |s| s.writes(NZCV))
    })
}

fn with_registers(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    let binary = shape.read(RN).read(RM).write(RD);
    let (wide, sets_flags, opcode) = (bit(word, 31), bit(word, 29), bits(word, 10, 6));
    let tested = nzcv::tested_by(bits(word, 12, 4));
    Some(match bits(word, 21, 4) {
        0b0000 if opcode == 0 => binary.reads(C).when(sets_flags, |s| s.writes(NZCV)),
        // rmif and setf.
        0b0000 if word & 0xffe0_7c10 == 0xba00_0400 || word & 0xffff_bc1f == 0x3a00_080d => {
            shape.read(RN).modifies(NZCV)
        }
        0b0010 if sets_flags && word & 0x410 == 0 => shape
            .read(RN)
            .when(!bit(word, 11), |s| s.read(RM))
            .reads(tested)
            .writes(NZCV),
        0b0100 if !sets_flags && !bit(word, 11) => binary.reads(tested),
        0b0110 if !sets_flags && bit(word, 30) => return one_source(word),
        0b0110 if !sets_flags => match opcode {
            2 | 3 | 8..=11 | 24..=27 => binary,
            16..=23 if wide == (opcode & 3 == 3) => binary,
            // pacga, irg, gmi and subp.
            12 if wide => shape.read(RN).read_sp(RM).write(RD).ordered(),
            4 if wide => shape.read_sp(RN).read(RM).write_sp(RD).ordered(),
            5 if wide => shape.read_sp(RN).read(RM).write(RD),
            0 if wide => shape.read_sp(RN).read_sp(RM).write(RD),
            _ => return None,
        },
        0b1000 if bits(word, 29, 2) == 0 => binary.read(RA),
        0b1001 | 0b1101 if bits(word, 29, 3) == 4 => binary.read(RA),
        0b1010 | 0b1110 if bits(word, 29, 3) == 4 && opcode == 31 => binary,
        _ => return None,
    })
}

fn one_source(word: u32) -> Option<OperandRoles> {
    let (shape, wide) = (OperandRoles::new(word), bit(word, 31));
    match (bits(word, 16, 5), bits(word, 10, 6)) {
        (0, opcode @ 0..=8) if wide || opcode != 3 => Some(shape.read(RN).write(RD)),
        // Pointer authentication.
        (1, 0..=7) if wide => Some(shape.read_sp(RN).modify(RD).pinned()),
        (1, 8..=17) if wide && bits(word, RN, 5) == 31 => Some(shape.modify(RD).pinned()),
        _ => None,
    }
}

fn branch(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    match word >> 24 {
        0x14..=0x17 => Some(shape.flow(Flow::Jump)),
        0x94..=0x97 => Some(shape.flow(Flow::Call).writes(LR)),
        0x34..=0x37 | 0xb4..=0xb7 => Some(shape.flow(Flow::Branch).read(RD)),
        0x54 if bits(word, 0, 4) < nzcv::ALWAYS => Some(
            shape
                .flow(Flow::Branch)
                .reads(nzcv::tested_by(bits(word, 0, 4))),
        ),
        0xd4 => system::exception(word),
        0xd5 => system::shape(word),
        0xd6 | 0xd7 => branch_to_register(word),
        _ => None,
    }
}

fn branch_to_register(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    let through = if bit(word, 21) {
        shape.flow(Flow::CallIndirect).writes(LR)
    } else {
        shape.flow(Flow::JumpIndirect)
    };
    match word {
        _ if word & 0xffdf_fc1f == 0xd61f_0000 => Some(through.read(RN)),
        _ if word & 0xffdf_f81f == 0xd61f_081f => Some(through.read(RN).pinned()),
        _ if word & 0xffdf_f800 == 0xd71f_0800 => Some(through.read(RN).read_sp(RD).pinned()),
        0xd65f_03c0 => Some(shape.flow(Flow::Return).reads(LR)),
        _ if word & 0xffff_fc1f == 0xd65f_0000 => Some(shape.flow(Flow::Return).read(RN)),
        0xd65f_0bff | 0xd65f_0fff => Some(shape.flow(Flow::Return).reads(LR).reads(SP).ordered()),
        _ => None,
    }
}
