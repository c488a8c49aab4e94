//! One instruction for two.

use iced_x86::Mnemonic;

use super::X86;
use super::form::Operand;
use super::registers::{SP, whole};
use crate::{Op, RegSet, Rewrite};

impl X86 {
    pub(super) fn fused(&self, first: &Op, second: &Op, dead: RegSet) -> Option<Op> {
        let (first, second) = (self.free_form(first)?, self.free_form(second)?);
        match (first.mnemonic, &first.operands[..], second.mnemonic, &second.operands[..]) {
            (Mnemonic::Push, &[Operand::Imm(value)], Mnemonic::Pop, &[Operand::Reg(dst)])
                if dst.size() == self.word() =>
            {
                self.set(whole(dst).filter(|&dst| dst != SP)?, value as u64, dead)
            }
            _ => None,
        }
    }
}
