//! The addresses in linked x86 code. On x86-64 each is whole in one instruction, as a distance from
//! that instruction's end. On i386 that holds only for calls and jumps, and the others count
//! [from the GOT](from_got).

mod from_got;
mod got_flow;
mod guess;
mod sweep;

use iced_x86::{Code as Opcode, Decoder, DecoderOptions, Instruction, Register};

use super::{PC_RELATIVE, X86};
use crate::linked::{CodeRef, Discovery, Forwarder, Guess, LinkedCode, LinkedText, UnscannedCode};

const INT3: u8 = 0xcc;

impl LinkedCode for X86 {
    fn plt_slot(&self, code: &[u8], address: u64, got: u64) -> Option<u64> {
        // mold's entries first put their index in a register.
        let is_preamble = |inst: &Instruction| {
            matches!(inst.code(), Opcode::Endbr64 | Opcode::Endbr32)
                || matches!(inst.op0_register(), Register::R11D | Register::ECX)
        };
        let entry = Decoder::with_ip(self.bits, code, address, DecoderOptions::NONE).into_iter();
        let jump = entry.take(3).find(|inst| !is_preamble(inst))?;
        match (jump.code(), jump.memory_base(), jump.memory_index()) {
            (Opcode::Jmp_rm64, Register::RIP, _) => Some(jump.ip_rel_memory_address()),
            (Opcode::Jmp_rm32, Register::EBX, Register::None) => {
                Some(sum(got, jump.memory_displacement32()))
            }
            _ => None,
        }
    }

    fn forwarder(&self, _address: u64) -> Forwarder {
        Forwarder {
            code: &[0xe9, 0, 0, 0, 0],
            field: 1,
            fixup: PC_RELATIVE,
            bias: -4,
        }
    }

    fn discovery(&self) -> Discovery {
        Discovery::Sweep(sweep::sweep)
    }

    fn guess_addresses(&self, code: &UnscannedCode, found: &mut dyn FnMut(u64)) {
        if self.is_64() {
            guess::addresses_64(code, found);
        } else {
            guess::addresses_32(code, found);
        }
    }

    fn guess_targets(&self, code: &UnscannedCode) -> Vec<Guess> {
        let mut guesses = guess::transfers(code);
        if !self.is_64() {
            guesses.extend(guess::from_anchors(code));
        }
        guesses
    }

    fn guess_constants(&self, code: &[u8], found: &mut dyn FnMut(&[u8])) {
        guess::constants(code, found);
    }

    fn complete_addresses(&self, text: &mut LinkedText) {
        if !self.is_64() {
            from_got::complete(text);
        }
    }

    fn return_address(&self, call: &CodeRef) -> u64 {
        call.field + u64::from(call.bias.unsigned_abs())
    }

    fn is_trap_fill(&self, padding: &[u8]) -> bool {
        padding.first() == Some(&INT3)
    }
}

/// As i386 adds them.
fn sum(address: u64, distance: u32) -> u64 {
    (address as u32).wrapping_add(distance).into()
}
