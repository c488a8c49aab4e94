//! The PLT, which is Thumb code.

use super::insn::{Body, LR, PC};
use super::sequence::{Sequence, read_one};
use super::{Arm, Field, IP};
use crate::bits::fit_unsigned;
use crate::stubs::{Plt, PltEntry, PltFrame, PltRequest, Stubs};
use crate::{Base, Code, FieldError, Fixup, InstSet, Op};

const MOVW: u32 = 0xf240;
const MOVT: u32 = 0xf2c0;
const ADDW: u32 = 0xf200;
const ADD_ROTATED: u32 = 0xf100;
const PUSH_LR: u32 = 0xb500;
/// How many entries of six bytes a 16-bit branch reaches back over.
const GROUP: usize = 320;

struct PltAssembler<'a> {
    plt: Plt,
    request: &'a PltRequest<'a>,
}

impl PltAssembler<'_> {
    fn put(&mut self, halfword: u32) {
        self.plt.bytes.extend((halfword as u16).to_le_bytes());
    }

    /// `high` is the source register, or the top four bits of a move.
    fn immediate(&mut self, opcode: u32, dst: u32, high: u32, low: u32) {
        self.put(opcode | (low >> 11 & 1) << 10 | high);
        self.put((low >> 8 & 7) << 12 | dst << 8 | low & 0xff);
    }

    fn half(&mut self, opcode: u32, dst: u32, value: u32) {
        self.immediate(opcode, dst, value >> 12 & 0xf, value);
    }

    /// From the PC, as an instruction `ahead` bytes from here reads it.
    fn distance(&self, slot: u64, ahead: u32) -> u32 {
        (slot as u32).wrapping_sub(self.request.address as u32 + self.plt.offset() + ahead + 4)
    }

    fn add_pc_and_jump_through(&mut self, reg: u32) {
        self.put(0x44f8 | reg & 7);
        self.put(0xf8d0 | reg);
        self.put(0xf000);
    }

    /// Leaves the slot's address in `reg`, where the resolver looks for it.
    fn jump_through(&mut self, reg: u32, slot: u64) {
        let distance = self.distance(slot, 8);
        self.half(MOVW, reg, distance);
        self.half(MOVT, reg, distance >> 16);
        self.add_pc_and_jump_through(reg);
    }

    fn start_stub(&mut self) {
        self.plt.stubs.push(self.plt.offset() | 1);
    }

    /// Each entry sets `ip` to its slot's distance from the lowest, and goes to code that does the
    /// rest.
    fn group(&mut self, entries: &[PltEntry]) -> Result<(), FieldError> {
        let lowest = entries.iter().map(|entry| entry.slot).min().unwrap_or(0);
        let shared = self.plt.offset();
        let distance = fit_unsigned(self.distance(lowest, 12).into(), 0, 28)?;
        self.immediate(ADDW, IP, IP, distance);
        for part in [distance & 0xf_f000, distance & 0xff0_0000] {
            let zeros = part.leading_zeros();
            let rotated = if part == 0 {
                0
            } else {
                (zeros + 8) << 7 | part >> (24 - zeros) & 0x7f
            };
            self.immediate(ADD_ROTATED, IP, IP, rotated);
        }
        self.add_pc_and_jump_through(IP);
        for entry in entries {
            self.start_stub();
            self.half(MOVW, IP, fit_unsigned((entry.slot - lowest) as i64, 0, 16)?);
            self.put(0xe000 | shared.wrapping_sub(self.plt.offset() + 4) >> 1 & 0x7ff);
        }
        Ok(())
    }
}

impl Stubs for Arm {
    fn plt_alignment(&self, _guarded: bool) -> u8 {
        2
    }

    fn plt(&self, request: &PltRequest) -> Result<Plt, FieldError> {
        let mut code = PltAssembler {
            plt: Plt::default(),
            request,
        };
        code.plt.set_frame(PltFrame::Pushed(0));
        code.plt.unbound = vec![1; request.entries.iter().filter(|entry| entry.lazy).count()];
        if !code.plt.unbound.is_empty() {
            code.put(PUSH_LR);
            code.plt.set_frame(PltFrame::Pushed(4));
            code.jump_through(LR, request.lazy_got + 8);
            code.plt.set_frame(PltFrame::Pushed(0));
        }
        for entries in request
            .entries
            .chunk_by(|left, right| left.lazy == right.lazy)
            .flat_map(|run| run.chunks(GROUP))
        {
            if !request.far && entries.len() > 2 {
                code.group(entries)?;
                continue;
            }
            for entry in entries {
                code.start_stub();
                code.jump_through(IP, entry.slot);
            }
        }
        Ok(code.plt)
    }

    fn is_branch(&self, fixup: Fixup, _code: &[u8], _offset: usize) -> bool {
        matches!(
            fixup.field,
            crate::Field::Arm(Field::LongBranch(_) | Field::ShortBranch)
        )
    }

    fn branch_origin(&self, fixup: Fixup) -> Option<InstSet> {
        let crate::Field::Arm(field) = fixup.field else {
            return None;
        };
        field.branch_state().map(Arm::set)
    }

    /// It takes a wide Thumb branch that lies across two pages and leads into the first, after a wide
    /// instruction.
    fn straddling_branch(&self, code: &[u8], address: u64) -> Option<usize> {
        const PAGE: u64 = 1 << 12;
        let first = (PAGE - 2).wrapping_sub(address) % PAGE;
        (first as usize..code.len())
            .step_by(PAGE as usize)
            .find(|&offset| {
                let follows_wide = offset >= 4 && code[offset - 3] >= 0xe8;
                let Ok((insn, 4)) = read_one(Arm::Thumb, &code[offset..], None) else {
                    return false;
                };
                // The PC is two bytes into the second page, or at its start for `blx`.
                let from_second_page = match insn.body {
                    Body::Call {
                        distance,
                        exchange: true,
                    } => distance,
                    Body::Call { distance, .. } | Body::Jump(distance) => distance + 2,
                    _ => return false,
                };
                follows_wide && (-(PAGE as i32)..0).contains(&from_second_page)
            })
    }

    fn near_reach(&self) -> Option<u64> {
        Some(4095)
    }

    fn literal(&self, op: &Op) -> Option<(Op, Code)> {
        if op.fixup.is_some() || op.code.len() < 8 {
            return None;
        }
        let arm = Arm::of(op.set)?;
        let sequence = Sequence::of(arm, op);
        let (load, literal) = match sequence.constant() {
            Some((rd, value)) => (Body::load(rd, PC, 0), Code::new(&value.to_le_bytes())),
            None => (
                sequence.insns[0].body,
                sequence.literal.map(|_| Code::new(&op.code[4..]))?,
            ),
        };
        Some((arm.make(load, Some(Field::Load))?, literal))
    }

    fn is_absolute(&self, fixup: Fixup) -> bool {
        fixup.base == Base::Zero
            && !matches!(fixup.field, crate::Field::None | crate::Field::TableWidth)
    }
}
