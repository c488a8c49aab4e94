//! Register names, and their translation from and to iced's.

use iced_x86::{Register, RflagsBits};

use crate::{Reg, RegSet};

pub const AX: Reg = Reg::general(0);
pub const CX: Reg = Reg::general(1);
pub const DX: Reg = Reg::general(2);
pub const BX: Reg = Reg::general(3);
pub const SP: Reg = Reg::general(4);
pub const BP: Reg = Reg::general(5);
pub const SI: Reg = Reg::general(6);
pub const DI: Reg = Reg::general(7);
pub const R8: Reg = Reg::general(8);
pub const R9: Reg = Reg::general(9);
pub const R10: Reg = Reg::general(10);
pub const R11: Reg = Reg::general(11);
pub const R12: Reg = Reg::general(12);
pub const R13: Reg = Reg::general(13);
pub const R14: Reg = Reg::general(14);
pub const R15: Reg = Reg::general(15);

pub const CF: Reg = Reg::flag(0);
pub const PF: Reg = Reg::flag(1);
pub const AF: Reg = Reg::flag(2);
pub const ZF: Reg = Reg::flag(3);
pub const SF: Reg = Reg::flag(4);
pub const OF: Reg = Reg::flag(5);
/// The arithmetic flags. The direction flag is part of [`Reg::OTHER_STATE`].
pub const STATUS: RegSet = RegSet::range(CF, OF);

/// What `register` is part of. Segment registers and the instruction pointer are not tracked.
pub(super) fn whole(register: Register) -> Option<Reg> {
    if register.is_gpr() {
        Some(Reg::general(register.full_register().number() as u8))
    } else if register.is_vector_register() {
        Some(Reg::vector(register.number() as u8))
    } else if register == Register::None || register.is_segment_register() || register.is_ip() {
        None
    } else {
        Some(Reg::OTHER_STATE)
    }
}

/// The general register whose low bytes are `register`.
pub(super) fn low_part_of(register: Register) -> Option<Reg> {
    if register.is_gpr() && !is_high_byte(register) {
        whole(register)
    } else {
        None
    }
}

pub(super) fn is_high_byte(register: Register) -> bool {
    (Register::AH..=Register::BH).contains(&register)
}

/// The low `size` bytes of a general register.
pub(super) fn sized(reg: Reg, size: usize) -> Register {
    let number = reg.index() as u32;
    match size {
        1 if number < 4 => Register::AL + number,
        1 => Register::SPL + (number - 4),
        2 => Register::AX + number,
        4 => Register::EAX + number,
        _ => Register::RAX + number,
    }
}

/// The part of `reg` that `like` is of its own register.
pub(super) fn same_part(reg: Reg, like: Register) -> Option<Register> {
    if is_high_byte(like) {
        (reg.index() < 4).then(|| Register::AH + reg.index() as u32)
    } else {
        Some(sized(reg, like.size()))
    }
}

pub(super) fn flags(bits: u32) -> RegSet {
    const NAMED: [(u32, Reg); 6] = [
        (RflagsBits::CF, CF),
        (RflagsBits::PF, PF),
        (RflagsBits::AF, AF),
        (RflagsBits::ZF, ZF),
        (RflagsBits::SF, SF),
        (RflagsBits::OF, OF),
    ];
    let named: RegSet = NAMED
        .iter()
        .filter(|(bit, _)| bits & bit != 0)
        .map(|(_, flag)| *flag)
        .collect();
    if bits.count_ones() as usize > named.len() {
        named.with(Reg::OTHER_STATE)
    } else {
        named
    }
}
