//! From an [`Op`] and its operand's value to bytes.

use iced_x86::{Code as Opcode, Encoder, Instruction, Register};

use super::reloc::store;
use super::{X86, registers};
use crate::{Base, Code, Field, FieldError, Flow, Op, Rewrite};

/// A segment prefix that changes nothing.
const IDLE_PREFIX: u8 = 0x3e;

const NO_OPS: [&[u8]; 8] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

pub(super) fn pad(bytes: &mut [u8]) {
    for chunk in bytes.chunks_mut(NO_OPS.len()) {
        chunk.copy_from_slice(NO_OPS[chunk.len() - 1]);
    }
}

#[inline]
fn joined(head: &[u8], tail: &[u8]) -> Code {
    let mut code = Code::new(&[0; Code::MAX_LEN][..head.len() + tail.len()]);
    code[..head.len()].copy_from_slice(head);
    code[head.len()..].copy_from_slice(tail);
    code
}

/// `opcode` with a 32-bit distance after it. `distance` counts from the first byte.
#[inline]
fn with_distance(opcode: &[u8], distance: i64) -> Result<Code, FieldError> {
    let mut field = [0; 4];
    store(
        &mut field,
        distance.wrapping_sub(opcode.len() as i64 + 4),
        false,
    )?;
    Ok(joined(opcode, &field))
}

fn branch(op: &Op, distance: i64, min_len: usize) -> Result<Code, FieldError> {
    if op.flow == Flow::Call {
        return with_distance(&[0xe8], distance);
    }
    let len = op.code.len();
    if len >= min_len
        && let Ok(short) = i8::try_from(distance.wrapping_sub(len as i64))
    {
        let mut code = op.code;
        code[len - 1] = short as u8;
        return Ok(code);
    }
    match op.code[0] {
        0xeb => with_distance(&[0xe9], distance),
        opcode @ 0x70..=0x7f => with_distance(&[0x0f, opcode + 0x10], distance),
        // `loop` and `jrcxz` have no long form: they branch to a long jump, which a short one
        // otherwise skips.
        _ => with_distance(&joined(&op.code[..len - 1], &[2, 0xeb, 5, 0xe9]), distance),
    }
}

impl X86 {
    pub(super) fn encode_op(
        &self,
        op: &Op,
        place: u64,
        value: i64,
        min_len: usize,
    ) -> Result<Code, FieldError> {
        let Some(fixup) = op.fixup else {
            return Ok(op.code);
        };
        let distance = value.wrapping_sub(place as i64);
        if op.flow.is_direct() {
            return branch(op, distance, min_len);
        }
        if fixup == super::GOT_ROUTINE {
            return branch(&self.call(), distance, min_len);
        }
        let mut code = op.code;
        let parsed = self.parsed(op);
        match fixup.field {
            Field::Word(_) if fixup.base == Base::Place => {
                store(
                    &mut code[parsed.displacement()],
                    distance.wrapping_sub(op.code.len() as i64),
                    false,
                )?;
            }
            Field::Word(_) => match self.with_byte_displacement(parsed.instruction, value) {
                Some(short) if short.len() >= min_len => code = short,
                _ => store(&mut code[parsed.displacement()], value, !self.is_64())?,
            },
            Field::X86(_) => store(&mut code[parsed.immediate()], value, !self.is_64())?,
            Field::TableWidth => {
                let mut load = parsed.instruction;
                load.set_memory_displacement64((value >> 8) as u64);
                code = self
                    .table_load(load, value & 0xff)
                    .ok_or(FieldError::OutOfRange)?;
                while code.len() < min_len.min(Code::MAX_LEN) {
                    code = joined(&[IDLE_PREFIX], &code);
                }
            }
            _ => {}
        }
        Ok(code)
    }

    fn with_byte_displacement(&self, mut instruction: Instruction, value: i64) -> Option<Code> {
        if i8::try_from(value).is_err() || instruction.memory_base() == Register::None {
            return None;
        }
        instruction.set_memory_displacement64(value as u64);
        instruction.set_memory_displ_size(1);
        self.bytes_of(&instruction)
    }

    fn table_load(&self, mut load: Instruction, width: i64) -> Option<Code> {
        load.set_code(match width {
            1 => Opcode::Movzx_r32_rm8,
            2 => Opcode::Movzx_r32_rm16,
            4 => Opcode::Mov_r32_rm32,
            _ => return None,
        });
        load.set_op0_register(registers::sized(registers::whole(load.op0_register())?, 4));
        load.set_memory_index_scale(width as u32);
        self.bytes_of(&load)
    }

    /// A PC-relative displacement comes out as zero.
    pub(super) fn bytes_of(&self, instruction: &Instruction) -> Option<Code> {
        let mut encoder = Encoder::try_with_capacity(self.bits, Code::MAX_LEN).ok()?;
        encoder.encode(instruction, 0).ok()?;
        let offsets = encoder.get_constant_offsets();
        let mut code = Code::new(&encoder.take_buffer());
        if instruction.is_ip_rel_memory_operand() {
            code[offsets.displacement_offset()..][..offsets.displacement_size()].fill(0);
        }
        Some(code)
    }
}
