//! From bytes to an [`Op`].

use std::ops::Range;

use iced_x86::{
    Code as Opcode, CodeSize, ConstantOffsets, Decoder, DecoderError, DecoderOptions, FlowControl,
    Instruction, Mnemonic, OpKind, Register,
};

use super::{BRANCH, X86, effects};
use crate::{Base, Code, DecodeError, Decoded, Effects, Field, Fixup, Flow, Op, RelocKind};

/// An instruction decoded at address zero, and where its constants are.
pub(super) struct ParsedInstruction {
    pub instruction: Instruction,
    offsets: ConstantOffsets,
}

impl ParsedInstruction {
    pub fn displacement(&self) -> Range<usize> {
        let start = self.offsets.displacement_offset();
        start..start + self.offsets.displacement_size()
    }

    /// A branch's distance counts as an immediate.
    pub fn immediate(&self) -> Range<usize> {
        let start = self.offsets.immediate_offset();
        start..start + self.offsets.immediate_size()
    }

    fn is_direct_branch(&self) -> bool {
        matches!(
            self.instruction.op0_kind(),
            OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64
        )
    }

    /// The bytes that hold a distance from the end of the instruction.
    pub fn relative_field(&self) -> Option<Range<usize>> {
        if self.is_direct_branch() {
            Some(self.immediate())
        } else {
            self.instruction
                .is_ip_rel_memory_operand()
                .then(|| self.displacement())
        }
    }

    /// Whether the instruction can take `fixup`. One that is PC-relative cannot do without.
    fn accepts(&self, fixup: Option<Fixup>) -> bool {
        let instruction = &self.instruction;
        let Some(Fixup { field, base }) = fixup else {
            return self.relative_field().is_none();
        };
        if self.is_direct_branch() {
            return fixup == Some(BRANCH);
        }
        if base == Base::Place && instruction.code_size() == CodeSize::Code32 {
            return instruction.op0_register().is_gpr32()
                && match field {
                    Field::X86(super::Field::GotRoutine) => {
                        instruction.code() == Opcode::Mov_r32_imm32
                    }
                    Field::X86(super::Field::Immediate) => {
                        instruction.mnemonic() == Mnemonic::Add && self.immediate().len() == 4
                    }
                    _ => false,
                };
        }
        if (base == Base::Place) != instruction.is_ip_rel_memory_operand() {
            return false;
        }
        match field {
            Field::Word(4) => self.displacement().len() == 4,
            Field::X86(super::Field::Immediate) => {
                base != Base::Place && self.immediate().len() >= 4
            }
            Field::None => base != Base::Place,
            Field::TableWidth => {
                matches!(
                    instruction.code(),
                    Opcode::Movsxd_r64_rm32 | Opcode::Mov_r32_rm32
                ) && instruction.memory_index_scale() == 4
                    && instruction.memory_displacement64() == 0
                    && (base != Base::Got || self.displacement().len() == 4)
            }
            _ => false,
        }
    }

    /// The fixup for a relocation at `offset`, and the bytes that it fills.
    fn relocated(
        &self,
        offset: usize,
        Fixup { field, base }: Fixup,
    ) -> Option<(Fixup, Range<usize>)> {
        let size = match field {
            Field::None => return (offset == 0).then_some((Fixup { field, base }, 0..0)),
            Field::Word(size) => usize::from(size),
            _ => return None,
        };
        let bytes = offset..offset + size;
        let field = if bytes == self.displacement() {
            field
        } else if bytes == self.immediate() {
            Field::X86(if self.is_direct_branch() {
                super::Field::Branch
            } else {
                super::Field::Immediate
            })
        } else {
            return None;
        };
        Some((Fixup { field, base }, bytes))
    }
}

impl X86 {
    pub(super) fn parse(&self, bytes: &[u8]) -> Result<ParsedInstruction, DecodeError> {
        let mut decoder = Decoder::new(
            self.bits,
            &bytes[..bytes.len().min(Code::MAX_LEN + 1)],
            DecoderOptions::NONE,
        );
        let instruction = decoder.decode();
        match decoder.last_error() {
            DecoderError::None => Ok(ParsedInstruction {
                instruction,
                offsets: decoder.get_constant_offsets(&instruction),
            }),
            DecoderError::NoMoreBytes => Err(DecodeError::Truncated),
            _ => Err(DecodeError::Unknown),
        }
    }

    pub(super) fn decode_op(
        &self,
        bytes: &[u8],
        reloc: Option<(u64, &RelocKind)>,
    ) -> Result<Decoded, DecodeError> {
        let parsed = self.parse(bytes)?;
        let len = parsed.instruction.len();
        let mut code = Code::new(&bytes[..len]);
        let mut addend_bias = 0;
        let mut relative = None;
        let mut fixup = None;
        if let Some(field) = parsed.relative_field() {
            let unused = 64 - 8 * field.len();
            let stored = code[field.clone()]
                .iter()
                .rfold(0, |value, &byte| value << 8 | i64::from(byte));
            relative = Some(len as i64 + (stored << unused >> unused));
            code[field].fill(0);
            fixup = Some(if parsed.is_direct_branch() {
                BRANCH
            } else {
                super::PC_RELATIVE
            });
        }
        if let Some((offset, kind)) = reloc.filter(|(offset, _)| *offset < len as u64) {
            let (relocated, field) = parsed
                .relocated(offset as usize, kind.fixup)
                .ok_or(DecodeError::Relocation)?;
            if relocated.base == Base::Place && relative.is_some() {
                addend_bias = (len - field.start) as i8;
            }
            code[field].fill(0);
            fixup = Some(relocated);
        }
        let op = if parsed.is_direct_branch() {
            self.restore_op(self.shortest_branch(&parsed, &code)?, fixup)?
        } else {
            Op::new(self.set, code, fixup, || {
                self.describe(&parsed, code, fixup)
            })?
        };
        Ok(Decoded {
            op,
            len: len as u8,
            relative,
            addend_bias,
        })
    }

    /// Prefixes on a direct branch are hints or padding, with two exceptions. One narrows a loop's
    /// counter. The other, `cs` on a call or a jump, makes room for a loader to patch it, so that
    /// code must stay as it is.
    fn shortest_branch(
        &self,
        parsed: &ParsedInstruction,
        code: &[u8],
    ) -> Result<Code, DecodeError> {
        let instruction = &parsed.instruction;
        let opcode = code[parsed.immediate().start - 1];
        let is_patchable = code[0] == 0x2e && !instruction.is_jcc_short_or_near();
        if is_patchable || self.is_disputed(instruction, code) {
            return Err(DecodeError::Unknown);
        }
        Ok(if instruction.is_call_near() {
            Code::new(&[0xe8, 0, 0, 0, 0])
        } else if instruction.is_jmp_short_or_near() {
            Code::new(&[0xeb, 0])
        } else if instruction.is_jcc_short_or_near() {
            Code::new(&[0x70 | opcode & 0xf, 0])
        } else if !(0xe0..=0xe3).contains(&opcode) {
            return Err(DecodeError::Unknown);
        } else if code.contains(&0x67) {
            Code::new(&[0x67, opcode, 0])
        } else {
            Code::new(&[opcode, 0])
        })
    }

    pub(super) fn restore_op(&self, code: Code, fixup: Option<Fixup>) -> Result<Op, DecodeError> {
        Op::new(self.set, code, fixup, || {
            let parsed = self.parse(&code)?;
            if parsed.instruction.len() != code.len() {
                return Err(DecodeError::Unknown);
            }
            self.describe(&parsed, code, fixup)
        })
    }

    fn describe(
        &self,
        parsed: &ParsedInstruction,
        code: Code,
        fixup: Option<Fixup>,
    ) -> Result<(Flow, Effects), DecodeError> {
        let instruction = &parsed.instruction;
        let flow = self.flow(instruction).ok_or(DecodeError::Unknown)?;
        let effects = effects::of(instruction, flow).ok_or(DecodeError::Unknown)?;
        if instruction.memory_base() == Register::EIP || self.is_disputed(instruction, &code) {
            return Err(DecodeError::Unknown);
        }
        if !parsed.accepts(fixup) {
            return Err(DecodeError::Relocation);
        }
        Ok((flow, effects))
    }

    /// Processors disagree on what an operand-size prefix does to a transfer, and on `pause` with a
    /// REX prefix.
    fn is_disputed(&self, instruction: &Instruction, code: &[u8]) -> bool {
        if instruction.flow_control() == FlowControl::Next {
            return instruction.mnemonic() == Mnemonic::Pause && code.len() > 2;
        }
        let amd = || Decoder::new(self.bits, code, DecoderOptions::AMD).decode();
        instruction.op0_kind() == OpKind::NearBranch16
            || (code.contains(&0x66) && amd().code() != instruction.code())
    }

    /// `None` for far and 16-bit transfers, and for transactions.
    fn flow(&self, instruction: &Instruction) -> Option<Flow> {
        use Opcode::*;
        Some(match (instruction.code(), instruction.flow_control()) {
            (Call_rel32_32 | Call_rel32_64, _) => Flow::Call,
            (Call_rm32 | Call_rm64, _) => Flow::CallIndirect,
            (Jmp_rel8_32 | Jmp_rel8_64, _) => Flow::Jump,
            (Jmp_rm32 | Jmp_rm64, _) => Flow::JumpIndirect,
            (Retnd | Retnq | Retnd_imm16 | Retnq_imm16, _) => Flow::Return,
            (_, FlowControl::ConditionalBranch) if instruction.len() <= 3 => Flow::Branch,
            _ if matches!(
                instruction.mnemonic(),
                Mnemonic::Ud1 | Mnemonic::Ud2 | Mnemonic::Hlt
            ) =>
            {
                Flow::Trap
            }
            (Int3 | Int_imm8 | Syscall, _) | (_, FlowControl::Next) => Flow::Next,
            _ => return None,
        })
    }
}
