//! Hints, barriers, system registers and exceptions.

use super::shape::{OperandRoles, RD};
use super::{LR, SCRATCH, SP};
use crate::bits::{bit, bits};
use crate::nzcv::NZCV;
use crate::{Flow, Memory, Reg, RegSet};

pub(super) fn exception(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    match (word & 0xffe0_001f, bits(word, 5, 16)) {
        (0xd400_0001, _) => {
            let results = RegSet::range(Reg::general(0), Reg::general(1)).with(Reg::OTHER_STATE);
            Some(
                shape
                    .reads(RegSet::ALL)
                    .writes(results)
                    .memory(Memory::Write)
                    .pinned(),
            )
        }
        // The numbers that clang, gcc and the sanitisers give a `brk` that is not to be stepped
        // over.
        (0xd420_0000, 1 | 1000 | 0x5500..=0x55ff) => Some(shape.flow(Flow::Trap).ordered()),
        (0xd420_0000 | 0xd440_0000, _) => {
            Some(shape.reads(RegSet::ALL).memory(Memory::Write).pinned())
        }
        _ => None,
    }
}

pub(super) fn shape(word: u32) -> Option<OperandRoles> {
    let shape = OperandRoles::new(word);
    let barrier = shape.memory(Memory::Write).ordered();
    match word {
        _ if word & 0xffff_f01f == 0xd503_201f => hint(shape, bits(word, 5, 7)),
        _ if word & 0xffff_f01f == 0xd503_301f => match bits(word, 5, 3) {
            // clrex, and the speculation barrier.
            2 | 7 => Some(barrier.pinned()),
            1 | 4..=6 => Some(barrier),
            _ => None,
        },
        // cfinv, xaflag and axflag.
        0xd500_401f | 0xd500_403f | 0xd500_405f => Some(shape.modifies(NZCV)),
        // Cache maintenance. The guarded control stack has the one row that is left out.
        _ if word & 0xffff_f000 == 0xd50b_7000 && bits(word, 8, 4) != 7 => Some(barrier.read(RD)),
        _ if word & 0xffd0_0000 == 0xd510_0000 => {
            system_register(shape, bits(word, 5, 15), bit(word, 21))
        }
        _ => None,
    }
}

fn hint(shape: OperandRoles, number: u32) -> Option<OperandRoles> {
    let [x16, x17] = SCRATCH;
    Some(match number {
        0 => shape,
        1..=6 | 16..=19 | 22 => shape.memory(Memory::Write).ordered(),
        // csdb and bti.
        20 | 32 | 34 | 36 | 38 => shape.pinned(),
        // Pointer authentication, with no modifier and with each of two.
        7 | 24 | 26 | 28 | 30 => shape.modifies(LR).pinned(),
        25 | 27 | 29 | 31 => shape.modifies(LR).reads(SP).pinned(),
        8 | 10 | 12 | 14 => shape.modifies(x17).reads(x16).pinned(),
        // chkfeat.
        40 => shape.modifies(x16).ordered(),
        _ => return None,
    })
}

fn system_register(shape: OperandRoles, register: u32, is_read: bool) -> Option<OperandRoles> {
    const FLAGS: u32 = 0x5a10;
    const STREAMING_CONTROL: u32 = 0x5a12;
    const THREAD_POINTER: u32 = 0x5e82;
    const CONTROL_STACK_POINTER: u32 = 0x5929;
    const RANDOM: u32 = 0x5920;
    const RESEEDED_RANDOM: u32 = 0x5921;
    Some(match (register, is_read) {
        (STREAMING_CONTROL, false) | (CONTROL_STACK_POINTER, _) => return None,
        (FLAGS, true) => shape.write(RD).reads(NZCV),
        (FLAGS, false) => shape.read(RD).writes(NZCV),
        (THREAD_POINTER, true) => shape.write(RD).reads(Reg::OTHER_STATE),
        (RANDOM | RESEEDED_RANDOM, true) => shape.write(RD).writes(NZCV).ordered(),
        (_, true) => shape.write(RD).reads(Reg::OTHER_STATE).ordered(),
        (_, false) => shape.read(RD).writes(Reg::OTHER_STATE).ordered(),
    })
}
