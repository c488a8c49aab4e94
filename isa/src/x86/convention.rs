//! The System V calling conventions.

use super::registers::*;
use crate::{Convention, DwarfReg, Reg, RegSet};

const GENERAL_64: RegSet = RegSet::range(AX, R15);
const SAVED_64: RegSet = RegSet::of(&[BX, SP, BP, R12, R13, R14, R15]);
const RESULTS: RegSet = RegSet::of(&[AX, DX, Reg::vector(0), Reg::vector(1)]);
const VECTORS_AND_STATE: RegSet = RegSet::VECTORS.with(Reg::OTHER_STATE);

pub static CONVENTION_64: Convention = Convention {
    pointer_size: 8,
    stack_pointer: SP,
    frame_pointer: BP,
    link: None,
    red_zone: 128,
    callee_saved: SAVED_64,
    call_reads: GENERAL_64.without(R11).union(VECTORS_AND_STATE),
    call_kills: STATUS.with(R11),
    pointer_call_spares: RegSet::of(&[R11]),
    // Swift and LLVM's fast convention return values in `rcx` and `r8` too.
    return_reads: SAVED_64
        .union(RegSet::of(&[AX, DX, CX, R8]))
        .union(VECTORS_AND_STATE),
    arguments: RegSet::of(&[DI, SI, DX, CX, R8, R9, AX])
        .union(RegSet::range(Reg::vector(0), Reg::vector(7))),
    results: RESULTS,
    landing_pad_sets: RegSet::of(&[AX, DX]),
    scratch: &[R11],
    reserved: RegSet::of(&[SP, BP]),
    general: GENERAL_64,
    dwarf: &[
        (AX, DwarfReg(0)),
        (DX, DwarfReg(1)),
        (CX, DwarfReg(2)),
        (BX, DwarfReg(3)),
        (SI, DwarfReg(4)),
        (DI, DwarfReg(5)),
        (BP, DwarfReg(6)),
        (SP, DwarfReg(7)),
        (R8, DwarfReg(8)),
        (R9, DwarfReg(9)),
        (R10, DwarfReg(10)),
        (R11, DwarfReg(11)),
        (R12, DwarfReg(12)),
        (R13, DwarfReg(13)),
        (R14, DwarfReg(14)),
        (R15, DwarfReg(15)),
        (Reg::vector(0), DwarfReg(17)),
        (Reg::vector(1), DwarfReg(18)),
        (Reg::vector(2), DwarfReg(19)),
        (Reg::vector(3), DwarfReg(20)),
        (Reg::vector(4), DwarfReg(21)),
        (Reg::vector(5), DwarfReg(22)),
        (Reg::vector(6), DwarfReg(23)),
        (Reg::vector(7), DwarfReg(24)),
        (Reg::vector(8), DwarfReg(25)),
        (Reg::vector(9), DwarfReg(26)),
        (Reg::vector(10), DwarfReg(27)),
        (Reg::vector(11), DwarfReg(28)),
        (Reg::vector(12), DwarfReg(29)),
        (Reg::vector(13), DwarfReg(30)),
        (Reg::vector(14), DwarfReg(31)),
        (Reg::vector(15), DwarfReg(32)),
    ],
    return_column: DwarfReg(16),
};

const GENERAL_32: RegSet = RegSet::range(AX, DI);
const SAVED_32: RegSet = RegSet::of(&[BX, SP, BP, SI, DI]);

pub static CONVENTION_32: Convention = Convention {
    pointer_size: 4,
    stack_pointer: SP,
    frame_pointer: BP,
    link: None,
    red_zone: 0,
    callee_saved: SAVED_32,
    // Attributes pass arguments in any of the three free registers, and the PLT keeps them all.
    call_reads: GENERAL_32.union(VECTORS_AND_STATE),
    call_kills: STATUS,
    pointer_call_spares: RegSet::EMPTY,
    // LLVM returns a third word in `ecx`.
    return_reads: GENERAL_32.union(VECTORS_AND_STATE),
    arguments: RegSet::of(&[AX, DX, CX]).union(RegSet::range(Reg::vector(0), Reg::vector(2))),
    results: RESULTS,
    landing_pad_sets: RegSet::of(&[AX, DX]),
    scratch: &[],
    reserved: RegSet::of(&[SP, BP]),
    general: GENERAL_32,
    dwarf: &[
        (AX, DwarfReg(0)),
        (CX, DwarfReg(1)),
        (DX, DwarfReg(2)),
        (BX, DwarfReg(3)),
        (SP, DwarfReg(4)),
        (BP, DwarfReg(5)),
        (SI, DwarfReg(6)),
        (DI, DwarfReg(7)),
    ],
    return_column: DwarfReg(8),
};
