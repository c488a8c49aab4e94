//! Markers, prefixes, speculation barriers and Cortex-A53 erratum 835769.

use super::shape::{RA, RD, RM, RN};
use super::{A64, NOP, build, simd, word_of};
use crate::bits::bits;
use crate::{Flow, Hardening, Op};

const DSB_SY: u32 = 0xd503_3f9f;
const ISB: u32 = 0xd503_3fdf;
const SB: u32 = 0xd503_30ff;
const CSDB: u32 = 0xd503_229f;
/// `cmp sp, #0`, by which a function learns whether its caller was speculating.
const TESTS_STACK_POINTER: u32 = 0xf100_03ff;
const ZERO_REGISTER: u32 = 31;

fn fixed(word: u32) -> Op {
    build(word, None).expect("it is an instruction")
}

/// A load, store or prefetch, and then a 64-bit multiplication that adds to something.
pub(super) fn meets_erratum_835769(first: u32, second: u32) -> bool {
    let is_access = first & 0x0a00_0000 == 0x0800_0000;
    let is_multiplication = second >> 24 == 0x9b && matches!(bits(second, 21, 3), 0 | 1 | 5);
    is_access && is_multiplication && bits(second, RA, 5) != ZERO_REGISTER
}

impl Hardening for A64 {
    fn is_no_op(&self, op: &Op) -> bool {
        let word = word_of(op);
        let [rd, rn, rm] = [RD, RN, RM].map(|field| bits(word, field, 5));
        let is_wide_orr = word & 0xffe0_fc00 == 0xaa00_0000;
        op.fixup.is_none()
            && (word == NOP || (is_wide_orr && rm == rd && (rn == rd || rn == ZERO_REGISTER)))
    }

    fn is_prefix(&self, op: &Op) -> bool {
        simd::is_move_prefix(word_of(op))
    }

    /// `brk` and `hlt`.
    fn is_breakpoint(&self, op: &Op) -> bool {
        op.flow == Flow::Next && matches!(word_of(op) & 0xffe0_001f, 0xd420_0000 | 0xd440_0000)
    }

    fn guards_speculation(&self, op: &Op) -> bool {
        matches!(word_of(op), ISB | SB | CSDB | TESTS_STACK_POINTER)
    }

    /// `sb` is shorter, but not every processor has it.
    fn barrier(&self) -> Vec<Op> {
        vec![fixed(DSB_SY), fixed(ISB)]
    }

    fn is_barrier(&self, op: &Op) -> bool {
        matches!(word_of(op), DSB_SY | ISB | SB)
    }

    /// `paciaz`, `paciasp`, `pacibz` and `pacibsp`.
    fn signs_return(&self, op: &Op) -> bool {
        word_of(op) & !0x60 == 0xd503_231f
    }

    fn separator(&self, first: &Op, second: &Op) -> Option<Op> {
        meets_erratum_835769(word_of(first), word_of(second)).then(|| fixed(NOP))
    }
}
