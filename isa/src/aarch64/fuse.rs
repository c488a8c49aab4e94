//! Pairs of instructions that one can replace.
//!
//! A rule's result reads nothing that the first instruction wrote, and gives whatever it writes the
//! value that the pair gave it. The caller checks that the pair's other results are dead.

use super::immediate::{self, ones};
use super::memory::{Addressing, Transfer, TransferKind};
use super::shape::{RD, RM, RN};
use super::{SP, is_flag_branch, reg_or_sp, reg_or_zero, steps, width};
use crate::bits::{bit, bits, with_bits};
use crate::nzcv::{EQ, GE, GT, LE, LT, MI, NE, PL};
use crate::{Address, Reg, Step};

pub(super) fn fuse(first: u32, second: u32) -> Option<u32> {
    match (Transfer::of(first), Transfer::of(second)) {
        (Some(first), Some(second)) => pair(first, second),
        (Some(access), None) => post_index(access, second),
        (None, Some(access)) => fold_into_access(first, access),
        (None, None) if is_flag_branch(second) => test_and_branch(first, bits(second, 0, 4)),
        (None, None) => fold_into_arithmetic(first, second),
    }
}

/// Only on the stack: any other register, `x29` too, may point to a device.
fn pair(first: Transfer, second: Transfer) -> Option<u32> {
    let (Addressing::Offset(a), Addressing::Offset(b)) = (first.mode, second.mode) else {
        return None;
    };
    let alike = Transfer {
        first: first.first,
        mode: first.mode,
        ..second
    } == first
        && first.second.is_none();
    let replaces_base = first.is_integer_load() && reg_or_zero(first.first, 0) == Some(first.base);
    if !alike || replaces_base || first.base != SP || a.abs_diff(b) != 1 << first.scale {
        return None;
    }
    let (low, high) = if a < b {
        (first, second)
    } else {
        (second, first)
    };
    Transfer {
        second: Some(high.first),
        ..low
    }
    .word()
}

/// The one thing that an instruction which sets no flags computes.
fn only_step(word: u32) -> Option<Step> {
    let effects = super::classes::shape(word)?.effects();
    match steps::steps(word, None)[..] {
        [step] if effects.writes.len() == 1 => Some(step),
        _ => None,
    }
}

/// The destination, source and addend of a 64-bit addition of a constant.
fn pointer_sum(word: u32) -> Option<(Reg, Reg, i64)> {
    let Step::Compute {
        dst,
        address,
        bits: 64,
    } = only_step(word)?
    else {
        return None;
    };
    address.plain().map(|(src, addend)| (dst, src, addend))
}

fn post_index(access: Transfer, sum: u32) -> Option<u32> {
    let (dst, src, addend) = pointer_sum(sum)?;
    let fits = access.mode == Addressing::Offset(0) && dst == access.base && src == dst;
    if !fits {
        return None;
    }
    Transfer {
        mode: Addressing::PostIndex(addend),
        ..access
    }
    .word()
}

fn fold_into_access(first: u32, access: Transfer) -> Option<u32> {
    let Addressing::Offset(offset) = access.mode else {
        return None;
    };
    let stores = |reg: Reg, number: u32| {
        access.kind == TransferKind::Store && !access.vector && reg_or_zero(number, 0) == Some(reg)
    };
    if let Some(Step::Set { dst, value: 0 }) = only_step(first) {
        let zeroed = |number| if stores(dst, number) { 31 } else { number };
        let fused = Transfer {
            first: zeroed(access.first),
            second: access.second.map(zeroed),
            ..access
        };
        return if fused != access && access.base != dst {
            fused.word()
        } else {
            None
        };
    }
    let (dst, src, addend) = pointer_sum(first)?;
    if dst != access.base
        || stores(dst, access.first)
        || access.second.is_some_and(|number| stores(dst, number))
    {
        return None;
    }
    let loads_base = access.is_integer_load()
        && [Some(access.first), access.second].contains(&Some(dst.index() as u32));
    if dst == src && offset == 0 && (dst == SP || !loads_base) {
        return Transfer {
            mode: Addressing::PreIndex(addend),
            ..access
        }
        .word();
    }
    // The stack pointer must stay aligned wherever it is a base, and is never dead.
    if dst == SP {
        return None;
    }
    Transfer {
        base: src,
        mode: Addressing::Offset(offset + addend),
        ..access
    }
    .word()
}

fn branch_on_zero(reg: Reg, wide: bool, zero: bool) -> u32 {
    0x3400_0000 | u32::from(wide) << 31 | u32::from(!zero) << 24 | reg.index() as u32
}

/// A branch on `reg & mask`, if one instruction can test that.
fn branch_on_bits(reg: Reg, mask: u64, zero: bool) -> Option<u32> {
    let at = mask.trailing_zeros();
    match mask {
        u64::MAX | 0xffff_ffff => Some(branch_on_zero(reg, mask == u64::MAX, zero)),
        _ => mask
            .is_power_of_two()
            .then(|| branch_on_zero(reg, at >= 32, zero) | 1 << 25 | (at % 32) << 19),
    }
}

fn test_and_branch(test: u32, condition: u32) -> Option<u32> {
    let (reg, all) = (reg_or_zero(test, RN)?, ones(width(test).into()));
    let sign = all ^ (all >> 1);
    if bits(test, RD, 5) != 31 {
        return None;
    }
    if test & 0x7f80_0000 == 0x7200_0000 && matches!(condition, EQ | NE) {
        return branch_on_bits(reg, immediate::bitmask(test)?, condition == EQ);
    }
    let [Step::Compare { with, .. }] = steps::steps(test, None)[..] else {
        return None;
    };
    match condition {
        EQ | NE if with == 0 => branch_on_bits(reg, all, condition == EQ),
        GE | LT | PL | MI if with == 0 => branch_on_bits(reg, sign, matches!(condition, GE | PL)),
        GT | LE if with == all => branch_on_bits(reg, sign, condition == GT),
        _ => None,
    }
}

fn fold_into_arithmetic(first: u32, second: u32) -> Option<u32> {
    let all = ones(width(second).into());
    match only_step(first)? {
        Step::Set { dst, value } if dst != SP => with_constant(second, dst, value & all),
        // cbz of masked bits.
        Step::Mask { dst, src, mask }
            if second & 0x7e00_0000 == 0x3400_0000 && reg_or_zero(second, RD) == Some(dst) =>
        {
            branch_on_bits(src, mask & all, !bit(second, 24))
        }
        Step::Compute {
            dst,
            address:
                Address {
                    base: Some(src),
                    index: None,
                    offset,
                    ..
                },
            bits,
        } => {
            let sets_flags = bit(second, 29);
            if sets_flags || bits < width(second) || reg_or_sp(second, RN) != dst {
                return None;
            }
            immediate::add_word(
                with_bits(second, RN, 5, src.index() as u32),
                offset + immediate::addend(second)?,
            )
        }
        _ => None,
    }
}

/// `word`, with `value` in place of its operand `reg`.
fn with_constant(word: u32, reg: Reg, value: u64) -> Option<u32> {
    if word & 0x7f80_0000 == 0x7280_0000 && reg_or_zero(word, RD) == Some(reg) {
        let shift = 16 * bits(word, 21, 2);
        let value = value & !(0xffff << shift) | u64::from(bits(word, 5, 16)) << shift;
        return Some(immediate::constant_word(value)? | reg.index() as u32);
    }
    // In the immediate forms, 31 would mostly turn from the zero register into the stack pointer.
    let other = reg_or_zero(word, RN)?;
    let arithmetic = word & 0x1fe0_fc00 == 0x0b00_0000;
    let sets_flags = bit(word, 29) && (arithmetic || bit(word, 30));
    if reg_or_zero(word, RM) != Some(reg)
        || other == reg
        || (bits(word, RD, 5) == 31 && !sets_flags)
    {
        return None;
    }
    if arithmetic {
        let signed = if bit(word, 31) {
            value as i64
        } else {
            (value as i32).into()
        };
        let sum = immediate::add_word(
            word,
            if bit(word, 30) {
                signed.checked_neg()?
            } else {
                signed
            },
        )?;
        // Only with zero does the carry tell an addition from a subtraction.
        return Some(if signed == 0 {
            sum | word & 1 << 30
        } else {
            sum
        });
    }
    let logical = word & 0x1fe0_fc00 == 0x0a00_0000;
    if !logical {
        return None;
    }
    Some(word & 0x6000_03ff | 0x1200_0000 | immediate::bitmask_fields(value, bit(word, 31))?)
}
