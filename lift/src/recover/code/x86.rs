//! The addresses in x86-64 code. Each is whole in one instruction.

use bitvec::bitvec;
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};
use sotrim_isa::Base;

use super::text::{Ending, How, Region, Scan, Source, Use};
use crate::recover::model::word;

const LOCK: u8 = 0xf0;
/// LLVM outlines no more than this.
const LONGEST_HELPER: usize = 512;

/// The slot that the PLT entry at the start of `code` jumps through.
pub fn plt_slot(code: &[u8], address: u64) -> Option<u64> {
    let is_preamble = |it: &Instruction| it.code() == Code::Endbr64 || it.op0_register() == Register::R11D;
    let jump =
        Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().take(3).find(|it| !is_preamble(it))?;
    (jump.code() == Code::Jmp_rm64 && jump.is_ip_rel_memory_operand()).then(|| jump.ip_rel_memory_address())
}

/// The error is the address of what cannot be an instruction.
pub fn scan(region: &Region, bytes: &[u8]) -> Result<Scan, u64> {
    let start = region.range.start;
    let mut scan = Scan { starts: bitvec![0; bytes.len()], ..Scan::default() };
    let mut decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
    let (mut inst, mut sources, mut inner) = (Instruction::default(), [Source::Other; 16], Vec::new());
    let mut transfers = 0;
    while decoder.can_decode() {
        let offset = decoder.position();
        // Some linkers fill the gaps between sections with zeros.
        if bytes[offset] == 0 && region.fde.is_none() && scan.ending != Ending::RunsOn {
            decoder.set_position(offset + 1).map_err(|_| start)?;
            decoder.set_ip(start + offset as u64 + 1);
            continue;
        }
        decoder.decode_out(&mut inst);
        if inst.is_invalid() {
            return Err(inst.ip());
        }
        scan.starts.set(offset, true);
        if matches!(inst.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) && !inst.is_ip_rel_memory_operand() {
            continue;
        }
        let flow = inst.flow_control();
        let is_call = matches!(inst.code(), Code::Call_rel32_64 | Code::Call_rm64);
        scan.ending = match flow {
            _ if is_call => Ending::Call,
            FlowControl::UnconditionalBranch | FlowControl::IndirectBranch | FlowControl::Return => Ending::Closed,
            FlowControl::Exception => Ending::Closed,
            _ if inst.mnemonic() == Mnemonic::Hlt => Ending::Closed,
            _ => Ending::RunsOn,
        };
        transfers += usize::from(flow != FlowControl::Next);
        scan.calls.extend((is_call && region.lsda.is_some()).then_some(inst.ip()));
        match address_in(&decoder, &inst, is_call) {
            Some(Use { to, how: How::Jump | How::ShortJump, .. }) if region.range.contains(&to) => inner.push(to),
            found => scan.uses.extend(found),
        }
        scan.has_wide_distance |=
            inst.code() == Code::Mov_r64_imm64 && i32::try_from(inst.immediate64() as i64).is_ok();
        track(&inst, &mut sources, &mut scan);
        if scan.ending != Ending::RunsOn {
            sources = [Source::Other; 16];
        }
    }
    // A jump into an instruction shows that the reading is out of step, unless it only skips a prefix.
    let is_sound = |&&to: &&u64| {
        let offset = (to - start) as usize;
        scan.starts[offset] || (scan.starts[offset - 1] && bytes[offset - 1] == LOCK)
    };
    if let Some(&to) = inner.iter().find(|&to| to != &start && !is_sound(&to)) {
        return Err(to);
    }
    scan.is_helper =
        transfers == 1 && scan.ending == Ending::Closed && bytes.len() <= LONGEST_HELPER && is_helper(region, bytes);
    Ok(scan)
}

fn address_in(decoder: &Decoder, inst: &Instruction, is_call: bool) -> Option<Use> {
    let is_branch = inst.op0_kind() == OpKind::NearBranch64;
    if !is_branch && !inst.is_ip_rel_memory_operand() {
        return None;
    }
    let fields = decoder.get_constant_offsets(inst);
    let (offset, size) = match is_branch {
        true => (fields.immediate_offset(), fields.immediate_size()),
        false => (fields.displacement_offset(), fields.displacement_size()),
    };
    let (to, how) = match (is_branch, size) {
        (true, _) if is_call => (inst.near_branch64(), How::Call),
        (true, 4) => (inst.near_branch64(), How::Jump),
        (true, _) => (inst.near_branch64(), How::ShortJump),
        _ if inst.mnemonic() == Mnemonic::Lea => (inst.ip_rel_memory_address(), How::Address),
        _ => (inst.ip_rel_memory_address(), How::Access),
    };
    let bias = offset as i8 - inst.len() as i8;
    Some(Use { field: inst.ip() + offset as u64, to, how, fixup: word(size as u8, Base::Place), bias })
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

fn track(inst: &Instruction, sources: &mut [Source; 16], scan: &mut Scan) {
    let of = |register| number(register).map_or(Source::Other, |number| sources[number]);
    let first = if inst.code() == Code::Cdqe { Register::RAX } else { inst.op0_register() };
    let Some(written) = number(first) else { return };
    sources[written] = match inst.mnemonic() {
        Mnemonic::Jmp | Mnemonic::Call => return scan.transfers.note(inst.mnemonic() == Mnemonic::Call, of(first)),
        Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => return,
        Mnemonic::Movsxd | Mnemonic::Cdqe => Source::LoadedWord,
        Mnemonic::Mov if first.is_gpr64() => of(inst.op1_register()),
        Mnemonic::Add | Mnemonic::Sub => of(first).sum(of(inst.op1_register())),
        Mnemonic::Lea if !inst.is_ip_rel_memory_operand() => of(inst.memory_base()).sum(of(inst.memory_index())),
        _ => Source::Other,
    };
}

/// A compiled function that changes a register of its caller's has rules to say where it saved it.
fn is_helper(region: &Region, bytes: &[u8]) -> bool {
    use Register::*;
    let is_kept = |register: Register| matches!(register.full_register(), RBX | RBP | R12 | R13 | R14 | R15);
    let changes_kept = |inst: Instruction| is_kept(inst.op0_register()) || is_kept(inst.memory_base());
    region.fde.is_some_and(|fde| fde.is_frameless())
        && Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().any(changes_kept)
}
