//! An instruction as a mnemonic and operands, and the search for its shortest encoding.

use std::sync::LazyLock;

use iced_x86::{
    Code as Opcode, EncodingKind, Instruction, Mnemonic, OpCodeInfo, OpCodeOperandKind as Slot,
    OpKind, Register,
};
use smallvec::SmallVec;

use super::X86;
use crate::memo::memoized;
use crate::{Base, Code, Field, Fixup, InstSet, Op};

/// `base + index * scale + offset`
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct MemOperand {
    pub base: Register,
    pub index: Register,
    pub scale: u32,
    pub offset: i64,
}

impl MemOperand {
    pub fn at(base: Register, offset: i64) -> MemOperand {
        MemOperand {
            base,
            index: Register::None,
            scale: 1,
            offset,
        }
    }

    pub fn of(instruction: &Instruction) -> MemOperand {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let scale = if index == Register::None {
            1
        } else {
            instruction.memory_index_scale()
        };
        let offset = if base.is_ip() {
            0
        } else {
            i64::from(instruction.memory_displacement32() as i32)
        };
        MemOperand {
            base,
            index,
            scale,
            offset,
        }
    }

    /// The same address in the spelling that needs the fewest bytes. Segments are flat, so a base
    /// is as good as an index.
    fn shortest(self) -> MemOperand {
        let needs_displacement = |base: Register| base.number() & 7 == 5;
        let is_stack = |register| matches!(register, Register::RSP | Register::ESP);
        match self {
            MemOperand { index, .. } if !index.is_gpr() => self,
            MemOperand {
                base: Register::None,
                index,
                scale: 1,
                offset,
            } => MemOperand::at(index, offset),
            MemOperand {
                base: Register::None,
                index,
                scale: 2,
                ..
            } => MemOperand {
                base: index,
                scale: 1,
                ..self
            },
            MemOperand {
                base,
                index,
                scale: 1,
                offset,
            } if is_stack(index)
                || (offset == 0 && needs_displacement(base) && !needs_displacement(index)) =>
            {
                MemOperand {
                    base: index,
                    index: base,
                    ..self
                }
            }
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operand {
    Reg(Register),
    /// With the size of the access in bytes, which for `lea` is 0.
    Mem(MemOperand, usize),
    /// Sign-extended from the width that the instruction works at.
    Imm(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Form {
    pub mnemonic: Mnemonic,
    pub operands: SmallVec<[Operand; 3]>,
}

pub(super) fn immediate(instruction: &Instruction, operand: u32) -> Option<i64> {
    let value = instruction.try_immediate(operand).ok()?;
    Some(match instruction.op_kind(operand) {
        OpKind::Immediate8 | OpKind::Immediate8_2nd => i64::from(value as i8),
        OpKind::Immediate16 => i64::from(value as i16),
        OpKind::Immediate32 => i64::from(value as i32),
        _ => value as i64,
    })
}

/// The kind that `operand` has in `slot`, if it can go there.
fn fit(info: &OpCodeInfo, slot: Slot, operand: Operand) -> Option<OpKind> {
    let signed =
        |value: i64, bits: u32, kind| matches!(value >> (bits - 1), 0 | -1).then_some(kind);
    match operand {
        Operand::Reg(register) => match slot {
            Slot::r8_or_mem | Slot::r8_reg | Slot::r8_opcode => register.is_gpr8(),
            Slot::r16_or_mem | Slot::r16_reg | Slot::r16_opcode => register.is_gpr16(),
            Slot::r32_or_mem | Slot::r32_reg | Slot::r32_opcode => register.is_gpr32(),
            Slot::r64_or_mem | Slot::r64_reg | Slot::r64_opcode => register.is_gpr64(),
            Slot::xmm_or_mem | Slot::xmm_reg | Slot::xmm_rm => register.is_xmm(),
            Slot::al => register == Register::AL,
            Slot::cl => register == Register::CL,
            Slot::ax => register == Register::AX,
            Slot::eax => register == Register::EAX,
            Slot::rax => register == Register::RAX,
            _ => false,
        }
        .then_some(OpKind::Register),
        Operand::Mem(_, size) => match slot {
            Slot::r8_or_mem
            | Slot::r16_or_mem
            | Slot::r32_or_mem
            | Slot::r64_or_mem
            | Slot::xmm_or_mem => info.memory_size().size() == size,
            Slot::mem => info.mnemonic() == Mnemonic::Lea,
            _ => false,
        }
        .then_some(OpKind::Memory),
        Operand::Imm(value) => match slot {
            Slot::imm8_const_1 => (value == 1).then_some(OpKind::Immediate8),
            Slot::imm8 => signed(value, 8, OpKind::Immediate8),
            Slot::imm8sex16 => signed(value, 8, OpKind::Immediate8to16),
            Slot::imm8sex32 => signed(value, 8, OpKind::Immediate8to32),
            Slot::imm8sex64 => signed(value, 8, OpKind::Immediate8to64),
            Slot::imm16 => signed(value, 16, OpKind::Immediate16),
            Slot::imm32 => signed(value, 32, OpKind::Immediate32),
            Slot::imm32sex64 => signed(value, 32, OpKind::Immediate32to64),
            Slot::imm64 => Some(OpKind::Immediate64),
            _ => None,
        },
    }
}

/// The legacy encodings of each mnemonic.
static ENCODINGS: LazyLock<Vec<Vec<&'static OpCodeInfo>>> = LazyLock::new(|| {
    let mut encodings = vec![Vec::new(); Mnemonic::values().len()];
    for opcode in Opcode::values().filter(|opcode| opcode.encoding() == EncodingKind::Legacy) {
        encodings[opcode.mnemonic() as usize].push(opcode.op_code());
    }
    encodings
});

impl Form {
    pub fn new(mnemonic: Mnemonic, operands: &[Operand]) -> Form {
        Form {
            mnemonic,
            operands: operands.into(),
        }
    }

    fn fits(&self, info: &OpCodeInfo) -> bool {
        // The operand of a 16-bit push of a constant says nothing of its width.
        !matches!(info.code(), Opcode::Push_imm16 | Opcode::Pushw_imm8)
            && info.op_kinds().len() == self.operands.len()
            && info
                .op_kinds()
                .iter()
                .zip(&self.operands)
                .all(|(&slot, &operand)| fit(info, slot, operand).is_some())
    }
}

impl X86 {
    /// `None` where a form would lose something: a prefix, an odd address size, or an operand of
    /// another kind.
    pub(super) fn form_of(&self, instruction: &Instruction) -> Option<Form> {
        let has_prefix = instruction.has_lock_prefix()
            || instruction.has_rep_prefix()
            || instruction.has_repne_prefix()
            || instruction.has_segment_prefix();
        if has_prefix
            || instruction.encoding() != EncodingKind::Legacy
            || instruction.op_count() == 0
        {
            return None;
        }
        let operand = |number| match instruction.op_kind(number) {
            OpKind::Register => Some(Operand::Reg(instruction.op_register(number))),
            OpKind::Memory => Some(Operand::Mem(
                self.mem_operand_of(instruction)?,
                instruction.memory_size().size(),
            )),
            _ => immediate(instruction, number).map(Operand::Imm),
        };
        let operands = (0..instruction.op_count())
            .map(operand)
            .collect::<Option<_>>()?;
        let form = Form {
            mnemonic: instruction.mnemonic(),
            operands,
        };
        (form.mnemonic != Mnemonic::Ret && form.fits(instruction.op_code())).then_some(form)
    }

    /// The memory operand, if it has a register and full-width arithmetic.
    pub(super) fn mem_operand_of(&self, instruction: &Instruction) -> Option<MemOperand> {
        let place = MemOperand::of(instruction);
        let first = if place.base == Register::None {
            place.index
        } else {
            place.base
        };
        (first != Register::None && first.size() == self.word()).then_some(place)
    }

    /// A symbolic displacement keeps all four bytes.
    pub(super) fn set_mem_operand(
        &self,
        instruction: &mut Instruction,
        place: MemOperand,
        fixup: Option<Fixup>,
    ) -> Option<()> {
        let symbolic = fixup.is_some_and(|fixup| {
            matches!(
                (fixup.field, fixup.base),
                (Field::Word(4), _) | (Field::TableWidth, Base::Got)
            )
        });
        let place = if symbolic { place } else { place.shortest() };
        i32::try_from(place.offset).ok()?;
        instruction.set_memory_base(place.base);
        instruction.set_memory_index(place.index);
        instruction.set_memory_index_scale(place.scale);
        instruction.set_memory_displacement64(place.offset as u64);
        let is_wide = symbolic || place.base == Register::None;
        instruction.set_memory_displ_size(if is_wide {
            self.word() as u32
        } else {
            u32::from(place.offset != 0)
        });
        Some(())
    }

    /// The shortest encoding of `form`.
    pub(super) fn assemble(&self, form: &Form, fixup: Option<Fixup>) -> Option<Op> {
        let key = (self.set, form.clone(), fixup);
        memoized!((InstSet, Form, Option<Fixup>) => Option<Op>, key, self.search(form, fixup))
    }

    fn search(&self, form: &Form, fixup: Option<Fixup>) -> Option<Op> {
        let encodings = ENCODINGS[form.mnemonic as usize].iter();
        let usable =
            encodings.filter(|info| info.is_available_in_mode(self.bits) && form.fits(info));
        let encoded = usable.filter_map(|info| {
            let instruction = self.instruction_for(info, form, fixup)?;
            Some((self.bytes_of(&instruction)?, instruction.code()))
        });
        // Making an `Op` costs more than encoding does, so the shortest is tried first.
        let mut encoded: SmallVec<[_; 4]> = encoded.collect();
        encoded.sort_by_key(|(code, _)| code.len());
        encoded
            .into_iter()
            .find_map(|(code, opcode)| self.op_with_opcode(code, opcode, fixup))
    }

    fn instruction_for(
        &self,
        info: &OpCodeInfo,
        form: &Form,
        fixup: Option<Fixup>,
    ) -> Option<Instruction> {
        let mut instruction = Instruction::default();
        instruction.set_code(info.code());
        for (number, (&slot, &operand)) in (0..).zip(info.op_kinds().iter().zip(&form.operands)) {
            instruction.set_op_kind(number, fit(info, slot, operand)?);
            match operand {
                Operand::Reg(register) => instruction.set_op_register(number, register),
                Operand::Mem(place, _) => self.set_mem_operand(&mut instruction, place, fixup)?,
                Operand::Imm(value) => instruction.try_set_immediate_i64(number, value).ok()?,
            }
        }
        Some(instruction)
    }

    /// `instruction` in its own encoding.
    pub(super) fn exactly(&self, instruction: &Instruction, fixup: Option<Fixup>) -> Option<Op> {
        self.op_with_opcode(self.bytes_of(instruction)?, instruction.code(), fixup)
    }

    fn op_with_opcode(&self, code: Code, opcode: Opcode, fixup: Option<Fixup>) -> Option<Op> {
        let op = self.restore_op(code, fixup).ok()?;
        // The short form of `xchg eax, eax` is `nop`, which does not clear the upper half.
        (self.instruction(&op).code() == opcode).then_some(op)
    }

    /// `instruction` in the shortest encoding that we know of.
    pub(super) fn rebuild(&self, instruction: &Instruction, fixup: Option<Fixup>) -> Option<Op> {
        let immediate_is_known = fixup.is_none_or(|fixup| !matches!(fixup.field, Field::X86(_)));
        if immediate_is_known && let Some(form) = self.form_of(instruction) {
            return self.assemble(&form, fixup);
        }
        let mut instruction = *instruction;
        if let Some(place) = self.mem_operand_of(&instruction) {
            self.set_mem_operand(&mut instruction, place, fixup)?;
        }
        self.exactly(&instruction, fixup)
    }
}
