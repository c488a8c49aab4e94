//! Position-independent code on i386.

use iced_x86::{Code as Opcode, Mnemonic, OpKind};

use super::form::{Form, MemOperand, Operand};
use super::registers::{BX, SP, whole};
use super::{GOT_ROUTINE, X86};
use crate::{Base, Code, Fixup, GotBase, GotRoutine, Op, Reg};

impl GotBase for X86 {
    fn plt_register(&self) -> Reg {
        BX
    }

    /// In the model it has the bytes of `mov dst, imm32`, whose effects it shares.
    fn load(&self, dst: Reg) -> Option<Op> {
        let number = u8::try_from(dst.index())
            .ok()
            .filter(|&number| number < 8 && dst != SP)?;
        self.restore_op(Code::new(&[0xb8 + number, 0, 0, 0, 0]), Some(GOT_ROUTINE))
            .ok()
    }

    fn loaded_by(&self, op: &Op) -> Option<Reg> {
        if op.fixup == Some(GOT_ROUTINE) {
            op.effects.writes.iter().next()
        } else {
            None
        }
    }

    fn routine(&self, dst: Reg) -> GotRoutine {
        const ADVANCE: u8 = 0x40;
        const DEF_CFA: u8 = 0x0c;
        const DEF_CFA_OFFSET: u8 = 0x0e;
        const RETURN_ADDRESS_AT: u8 = 0x80 | 8;
        let number = dst.index() as u8;
        GotRoutine {
            // call 1f; 1: pop dst; lea dst, [dst + GOT - 1b]; ret
            code: vec![
                0xe8,
                0,
                0,
                0,
                0,
                0x58 + number,
                0x8d,
                0x80 | number << 3 | number,
                0,
                0,
                0,
                0,
                0xc3,
            ],
            field: (8, 3),
            frame: [
                vec![DEF_CFA, 4, 4, RETURN_ADDRESS_AT, 1],
                vec![
                    ADVANCE | 5,
                    DEF_CFA_OFFSET,
                    8,
                    ADVANCE | 1,
                    DEF_CFA_OFFSET,
                    4,
                ],
            ],
        }
    }

    fn anchor_sum(&self, op: &Op) -> Option<(Reg, u8)> {
        if op.fixup
            != Some(Fixup {
                field: crate::Field::X86(super::Field::Immediate),
                base: Base::Place,
            })
        {
            return None;
        }
        Some((
            whole(self.instruction(op).op0_register())?,
            op.code.len() as u8 - 4,
        ))
    }

    fn adds_loaded(&self, op: &Op) -> Option<Reg> {
        let instruction = self.instruction(op);
        let adds =
            instruction.code() == Opcode::Add_r32_rm32 && instruction.op1_kind() == OpKind::Memory;
        if adds {
            whole(instruction.op0_register())
        } else {
            None
        }
    }

    fn scaled_dispatch(&self, dst: Reg, got: Reg, index: Reg) -> Option<[Op; 2]> {
        let from_got = |mnemonic, index, scale, size| {
            let place = MemOperand {
                base: self.full(got),
                index: self.full(index),
                scale,
                offset: 0,
            };
            let form = Form::new(
                mnemonic,
                &[Operand::Reg(self.full(dst)), Operand::Mem(place, size)],
            );
            self.assemble(
                &form,
                Some(Fixup {
                    field: crate::Field::Word(4),
                    base: Base::Got,
                }),
            )
        };
        let width = Fixup {
            field: crate::Field::TableWidth,
            base: Base::Got,
        };
        let load = self
            .restore_op(from_got(Mnemonic::Mov, index, 4, 4)?.code, Some(width))
            .ok()?;
        Some([load, from_got(Mnemonic::Lea, dst, 1, 0)?])
    }

    fn without_load(&self, load: &Op) -> Option<Op> {
        let form = self
            .free_form(load)
            .filter(|form| form.mnemonic == Mnemonic::Mov)?;
        let [dst @ Operand::Reg(_), Operand::Mem(place, 4)] = form.operands[..] else {
            return None;
        };
        self.assemble(
            &Form::new(Mnemonic::Lea, &[dst, Operand::Mem(place, 0)]),
            load.fixup,
        )
    }
}
