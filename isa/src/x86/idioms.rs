//! Jump-table dispatch.

use super::X86;
use crate::{Base, Code, Field, Fixup, Idioms, Isa, Op, Reg};

impl Idioms for X86 {
    fn scaled_load(&self, load: &Op) -> Option<Op> {
        self.restore(
            load.code,
            Some(Fixup {
                field: Field::TableWidth,
                base: Base::Zero,
            }),
        )
        .ok()
    }

    /// `lea dst, [base + entry + disp32]`
    fn scaled_sum(&self, dst: Reg, base: Reg, entry: Reg) -> Option<Op> {
        if !self.is_64() {
            return None;
        }
        let [dst, base, entry] = [dst, base, entry].map(|reg| reg.index() as u8);
        let rex = 0x48 | (dst >> 3) << 2 | (entry >> 3) << 1 | base >> 3;
        let code = [
            rex,
            0x8d,
            0x84 | (dst & 7) << 3,
            (entry & 7) << 3 | base & 7,
            0,
            0,
            0,
            0,
        ];
        self.restore(
            Code::new(&code),
            Some(Fixup {
                field: Field::Word(4),
                base: Base::Zero,
            }),
        )
        .ok()
    }

    /// `lock or [sp], 0`, which is gcc's memory fence.
    fn keeps_return_address(&self, op: &Op) -> bool {
        matches!(
            *op.code,
            [0xf0, 0x48, 0x83, 0x0c, 0x24, 0] | [0xf0, 0x83, 0x0c, 0x24, 0]
        )
    }

    fn callees_may_pop(&self) -> bool {
        !self.is_64()
    }

    fn likely_bias(&self, before: &[u8], fixup: Fixup) -> Option<i8> {
        let is_relative = match *before {
            [.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f] => true,
            [.., mod_rm] => self.is_64() && mod_rm & 0xc7 == 0x05,
            [] => false,
        };
        (is_relative && fixup == super::PC_RELATIVE).then_some(4)
    }
}
