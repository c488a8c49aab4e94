//! The values that instructions compute, and when branches are taken.

use iced_x86::{
    Code as Opcode, ConditionCode, Instruction, Mnemonic, OpKind, Register, UsedMemory,
};
use smallvec::smallvec;

use super::registers::{AX, BP, CX, SP, low_part_of};
use super::{X86, effects, form};
use crate::{Address, Condition, Extend, Field, Flow, Index, Op, Reg, Relation, Step, Steps};

fn low_bits(value: i64, bits: u8) -> u64 {
    value as u64 & u64::MAX >> (64 - bits)
}

fn indexed(base: Option<Reg>, reg: Reg, extend: Extend, shift: u8) -> Address {
    Address {
        base,
        index: Some(Index { reg, extend, shift }),
        ..Address::default()
    }
}

/// The general register that an operand is the low part of, and that part's width.
fn general(instruction: &Instruction, operand: u32) -> Option<(Reg, u8)> {
    let register = instruction.op_register(operand);
    let is_register =
        operand < instruction.op_count() && instruction.op_kind(operand) == OpKind::Register;
    if !is_register {
        return None;
    }
    Some((low_part_of(register)?, register.size() as u8 * 8))
}

/// The first operand, if writing it replaces a whole register.
fn destination(instruction: &Instruction) -> Option<(Reg, u8)> {
    general(instruction, 0).filter(|(_, bits)| *bits >= 32)
}

impl X86 {
    pub(super) fn steps_of(&self, op: &Op) -> Steps {
        let instruction = self.instruction(op);
        let mut steps = Steps::new();
        if op
            .fixup
            .is_some_and(|fixup| fixup.field == Field::TableWidth)
        {
            return steps;
        }
        let word = self.word() as u8;
        let move_stack = |by| Step::Compute {
            dst: SP,
            address: Address::at(SP, by),
            bits: self.bits as u8,
        };
        match instruction.code() {
            Opcode::Leaved | Opcode::Leaveq => smallvec![
                Step::Copy {
                    dst: SP,
                    src: BP,
                    bits: self.bits as u8
                },
                Step::Load {
                    dst: Some(BP),
                    address: Address::at(SP, 0),
                    size: word,
                    signed: false
                },
                move_stack(word.into()),
            ],
            Opcode::Retnd_imm16 | Opcode::Retnq_imm16 => {
                smallvec![move_stack(instruction.immediate16().into())]
            }
            _ if op.flow == Flow::Return => steps,
            _ => {
                self.accesses(op, &instruction, &mut steps);
                let pops_stack_pointer = instruction.mnemonic() == Mnemonic::Pop
                    && general(&instruction, 0).is_some_and(|(r, _)| r == SP);
                match instruction.stack_pointer_increment() {
                    0 => self.results(op, &instruction, &mut steps),
                    by if op.flow == Flow::Next && !pops_stack_pointer => {
                        steps.push(move_stack(by.into()))
                    }
                    _ => {}
                }
                steps
            }
        }
    }

    fn address_of(
        &self,
        op: &Op,
        [base, index]: [Register; 2],
        scale: u32,
        offset: u64,
        named: bool,
    ) -> Option<Address> {
        if base == Register::RIP {
            return Some(Address::SYMBOL);
        }
        let part = |register: Register| match register {
            Register::None => Some(None),
            _ if register.size() == self.word() => low_part_of(register).map(Some),
            _ => None,
        };
        let shift = scale.trailing_zeros() as u8;
        let (base, index) = match (part(base)?, part(index)?) {
            (None, index) if shift == 0 => (index, None),
            parts => parts,
        };
        let symbolic = named && op.fixup.is_some_and(|fixup| fixup.field == Field::Word(4));
        let offset = if self.is_64() {
            offset as i64
        } else {
            i64::from(offset as i32)
        };
        let index = index.map(|reg| Index {
            reg,
            extend: Extend::None,
            shift,
        });
        (!symbolic || base.is_some()).then_some(Address {
            base,
            index,
            offset,
            symbolic,
        })
    }

    fn accessed(
        &self,
        op: &Op,
        instruction: &Instruction,
        used: &UsedMemory,
        named: bool,
    ) -> Option<Address> {
        // A bit number in a register reaches any distance from the operand.
        let strays = matches!(
            instruction.mnemonic(),
            Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc
        ) && instruction.op1_kind() == OpKind::Register;
        if strays || matches!(used.segment(), Register::FS | Register::GS) {
            return None;
        }
        let base = if named && instruction.is_ip_rel_memory_operand() {
            Register::RIP
        } else {
            used.base()
        };
        self.address_of(
            op,
            [base, used.index()],
            used.scale(),
            used.displacement(),
            named,
        )
    }

    fn accesses(&self, op: &Op, instruction: &Instruction, steps: &mut Steps) {
        use Mnemonic::*;
        let mnemonic = instruction.mnemonic();
        effects::with_info(instruction, |info| {
            for used in info.used_memory() {
                let (reads, writes) = (
                    effects::reads(used.access()),
                    effects::writes(used.access()),
                );
                let increment = instruction.stack_pointer_increment();
                let is_stack_slot = (increment < 0 && writes) || (increment > 0 && reads);
                if is_stack_slot && op.flow.is_call() {
                    continue;
                }
                let Some(address) = self.accessed(op, instruction, used, !is_stack_slot) else {
                    continue;
                };
                let size = u8::try_from(used.memory_size().size()).unwrap_or(0);
                if reads {
                    let is_plain_load = matches!(mnemonic, Mov | Movzx | Movsx | Movsxd | Pop);
                    let dst = if is_plain_load {
                        destination(instruction)
                    } else {
                        None
                    };
                    let signed = dst.is_some() && matches!(mnemonic, Movsx | Movsxd);
                    steps.push(Step::Load {
                        dst: dst.map(|(reg, _)| reg),
                        address,
                        size,
                        signed,
                    });
                    if let Some((reg, bits)) =
                        dst.filter(|(_, bits)| signed && u32::from(*bits) < self.bits)
                    {
                        steps.push(Step::Copy {
                            dst: reg,
                            src: reg,
                            bits,
                        });
                    }
                }
                if writes {
                    let src = match mnemonic {
                        Mov => general(instruction, 1),
                        Push => general(instruction, 0),
                        _ => None,
                    };
                    steps.push(Step::Store {
                        src: src.map(|(reg, _)| reg),
                        address,
                        size,
                    });
                }
            }
        });
    }

    fn results(&self, op: &Op, instruction: &Instruction, steps: &mut Steps) {
        use Mnemonic::*;
        let mnemonic = instruction.mnemonic();
        let constant = if op.fixup.is_none() {
            form::immediate(instruction, 1)
        } else {
            None
        };
        let source = general(instruction, 1);
        if let Some((reg, bits)) = general(instruction, 0) {
            match (mnemonic, constant) {
                (Cmp | Sub, Some(with)) => steps.push(Step::Compare {
                    reg,
                    with: low_bits(with, bits),
                    bits,
                }),
                (Test, None) if source == Some((reg, bits)) => {
                    steps.push(Step::Compare { reg, with: 0, bits })
                }
                _ => {}
            }
        }
        if mnemonic == Cdqe {
            steps.push(Step::Compute {
                dst: AX,
                address: indexed(None, AX, Extend::Sign(32), 0),
                bits: 64,
            });
        }
        let Some((dst, bits)) = destination(instruction) else {
            return;
        };
        let compute = |address| Step::Compute { dst, address, bits };
        steps.push(match (mnemonic, source, constant) {
            (Mov, _, Some(value)) => Step::Set {
                dst,
                value: low_bits(value, bits),
            },
            (Or, _, Some(-1)) => Step::Set {
                dst,
                value: low_bits(-1, bits),
            },
            (Xor | Sub, Some((src, _)), _) if src == dst => Step::Set { dst, value: 0 },
            (Mov | Movzx, Some((src, bits)), _) => Step::Copy { dst, src, bits },
            (Movsx | Movsxd, Some((src, from)), _) => {
                compute(indexed(None, src, Extend::Sign(from), 0))
            }
            (Add, Some((src, _)), _) => compute(indexed(Some(dst), src, Extend::None, 0)),
            (Add, _, Some(value)) => compute(Address::at(dst, value)),
            (Sub, _, Some(value)) => compute(Address::at(dst, -value)),
            (Inc, ..) => compute(Address::at(dst, 1)),
            (Dec, ..) => compute(Address::at(dst, -1)),
            (Shl, _, Some(count)) => {
                compute(indexed(None, dst, Extend::None, count as u8 & (bits - 1)))
            }
            (And, _, Some(mask)) => Step::Mask {
                dst,
                src: dst,
                mask: low_bits(mask, bits),
            },
            (Lea, ..) => {
                let parts = [instruction.memory_base(), instruction.memory_index()];
                let (scale, offset) = (
                    instruction.memory_index_scale(),
                    instruction.memory_displacement64(),
                );
                let Some(address) = self.address_of(op, parts, scale, offset, true) else {
                    return;
                };
                compute(address)
            }
            _ => return,
        });
    }

    pub(super) fn condition_of(&self, op: &Op) -> Option<Condition> {
        let instruction = self.instruction(op);
        let counter_is_zero = |bits| {
            Some(Condition::Bits {
                reg: CX,
                mask: low_bits(-1, bits),
                zero: true,
            })
        };
        match instruction.mnemonic() {
            Mnemonic::Jrcxz => return counter_is_zero(64),
            Mnemonic::Jecxz => return counter_is_zero(32),
            _ if !instruction.is_jcc_short() => return None,
            _ => {}
        }
        Some(Condition::Flags(match instruction.condition_code() {
            ConditionCode::e => Relation::Equal,
            ConditionCode::ne => Relation::NotEqual,
            ConditionCode::b => Relation::Below,
            ConditionCode::be => Relation::BelowOrEqual,
            ConditionCode::a => Relation::Above,
            ConditionCode::ae => Relation::AboveOrEqual,
            ConditionCode::l => Relation::Less,
            ConditionCode::le => Relation::LessOrEqual,
            ConditionCode::g => Relation::Greater,
            ConditionCode::ge => Relation::GreaterOrEqual,
            _ => return None,
        }))
    }
}
