//! The PLT.
//!
//! A stub is one jump through its slot. Until it is bound, a lazy slot points at a separate
//! `push index; jmp`, both in their short forms: such a jump lands on a later one until it reaches
//! the code that calls the resolver.

use super::X86;
use super::reloc::store;
use crate::stubs::{Plt, PltFrame, PltRequest, Stubs};
use crate::{Base, Field, FieldError, Fixup};

/// How many indices a short `push` can tell apart without a sign.
const GROUP: usize = 128;
const JUMP_EXTENSION: u8 = 4;
const PUSH_EXTENSION: u8 = 6;

struct PltAssembler<'a> {
    machine: &'a X86,
    plt: Plt,
    request: &'a PltRequest<'a>,
}

impl PltAssembler<'_> {
    fn put(&mut self, bytes: &[u8]) {
        self.plt.bytes.extend(bytes);
    }

    fn end_branch(&mut self) {
        self.put(&[
            0xf3,
            0x0f,
            0x1e,
            if self.machine.is_64() { 0xfa } else { 0xfb },
        ]);
    }

    /// Jumps through a slot or pushes it. On i386 callers of the PLT keep the GOT's address in
    /// `ebx`.
    fn through(&mut self, extension: u8, slot: u64) -> Result<(), FieldError> {
        let next = self.request.address + u64::from(self.plt.offset()) + 6;
        let (operand, base) = if self.machine.is_64() {
            (0x05, next)
        } else {
            (0x83, self.request.got)
        };
        let mut code = [0xff, operand | extension << 3, 0, 0, 0, 0];
        store(&mut code[2..], slot.wrapping_sub(base) as i64, false)?;
        self.put(&code);
        Ok(())
    }

    /// The CFA of a row of `push index; jmp` entries of `size` bytes each. It is one word further
    /// at each `jmp`, which is the last two bytes of its entry.
    fn unbound_frame(&self, size: u8) -> PltFrame {
        const REGISTER: u8 = 0x70;
        const LITERAL: u8 = 0x30;
        const AND: u8 = 0x1a;
        const AT_LEAST: u8 = 0x2a;
        const TIMES: u8 = 0x1e;
        const PLUS: u8 = 0x22;
        let (sp, pc, word) = if self.machine.is_64() {
            (7, 16, 8)
        } else {
            (4, 8, 4)
        };
        let pushed: &[u8] = match size {
            4 => &[LITERAL + 2, AND, LITERAL + word / 2],
            _ => &[
                LITERAL + size - 1,
                AND,
                LITERAL + size - 2,
                AT_LEAST,
                LITERAL + word,
            ],
        };
        PltFrame::Expression(
            [
                &[REGISTER + sp, word, REGISTER + pc, 0],
                pushed,
                &[TIMES, PLUS],
            ]
            .concat(),
        )
    }

    fn lazy_part(&mut self, count: usize) -> Result<(), FieldError> {
        let size = usize::from(self.machine.plt_alignment(self.request.guarded));
        let word = self.machine.word() as u8;
        let furthest = i8::MAX as usize / size;
        let mut jumps_to_header = Vec::new();
        self.plt.unbound.resize(count, 0);
        for first in (0..count).step_by(GROUP).rev() {
            let members = GROUP.min(count - first);
            self.plt.set_frame(self.unbound_frame(size as u8));
            for member in 0..members {
                self.plt.unbound[first + member] = self.plt.offset();
                if self.request.guarded {
                    self.end_branch();
                }
                let later = members - 1 - member;
                let distance = if later <= furthest {
                    later * size
                } else {
                    furthest * size - 2
                };
                self.put(&[0x6a, member as u8, 0xeb, distance as u8]);
            }
            self.plt.set_frame(PltFrame::Pushed(word));
            if first > 0 {
                // add $first, (sp); jmp header
                self.put(&[0x81, 0x04, 0x24]);
                self.put(&(first as u32).to_le_bytes());
                self.put(&[0xe9, 0, 0, 0, 0]);
                jumps_to_header.push(self.plt.bytes.len());
                self.plt
                    .bytes
                    .resize(self.plt.bytes.len().next_multiple_of(size), 0xcc);
            }
        }
        let header = self.plt.bytes.len();
        for end in jumps_to_header {
            store(
                &mut self.plt.bytes[end - 4..end],
                (header - end) as i64,
                false,
            )?;
        }
        if !self.machine.is_64() {
            // shl $3, (sp): this resolver takes the relocation's offset.
            self.put(&[0xc1, 0x24, 0x24, 3]);
        }
        self.through(PUSH_EXTENSION, self.request.lazy_got + u64::from(word))?;
        self.plt.set_frame(PltFrame::Pushed(2 * word));
        self.through(JUMP_EXTENSION, self.request.lazy_got + u64::from(2 * word))
    }
}

impl Stubs for X86 {
    fn plt_alignment(&self, guarded: bool) -> u8 {
        if guarded { 8 } else { 4 }
    }

    fn plt(&self, request: &PltRequest) -> Result<Plt, FieldError> {
        let mut code = PltAssembler {
            machine: self,
            plt: Plt::default(),
            request,
        };
        let lazy = request.entries.iter().filter(|entry| entry.lazy).count();
        if lazy > 0 {
            code.lazy_part(lazy)?;
        }
        code.plt.set_frame(PltFrame::Pushed(0));
        for entry in request.entries {
            code.plt.stubs.push(code.plt.offset());
            if request.guarded && entry.address_taken {
                code.end_branch();
            }
            code.through(JUMP_EXTENSION, entry.slot)?;
        }
        Ok(code.plt)
    }

    /// The bytes before the field tell a branch from a RIP-relative operand, since no ModRM byte of
    /// one equals these opcodes.
    fn is_branch(&self, fixup: Fixup, code: &[u8], offset: usize) -> bool {
        fixup
            == Fixup {
                field: Field::Word(4),
                base: Base::Place,
            }
            && matches!(
                code.get(..offset),
                Some([.., 0xe8 | 0xe9] | [.., 0x0f, 0x80..=0x8f])
            )
    }

    fn branch_bias(&self, _fixup: Fixup) -> i64 {
        -4
    }

    fn is_absolute(&self, fixup: Fixup) -> bool {
        fixup.base == Base::Zero && !matches!(fixup.field, Field::None | Field::TableWidth)
    }
}
