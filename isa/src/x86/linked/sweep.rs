//! Decodes a region from its first byte to its last, for the addresses that count from the PC.

use bitvec::bitvec;
use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use super::super::copies_itself;
use crate::linked::{CodeRef, Derivation, Ending, RefKind, Region, Scan};
use crate::{Base, Field, Fixup, InstSet};

const LOCK: u8 = 0xf0;
/// LLVM outlines no more bytes than this.
const LONGEST_OUTLINED: usize = 512;

pub(super) fn sweep(region: &Region, bytes: &[u8]) -> Option<Scan> {
    let is_64 = region.set == InstSet::X86_64;
    let start = region.range.start;
    let mut scan = Scan {
        starts: bitvec![0; bytes.len()],
        ..Scan::default()
    };
    let mut decoder = Decoder::with_ip(
        if is_64 { 64 } else { 32 },
        bytes,
        start,
        DecoderOptions::NONE,
    );
    let mut inst = Instruction::default();
    let mut derivations = [Derivation::Other; 16];
    let (mut inner_targets, mut transfers, mut count) = (Vec::new(), 0, 0);
    while decoder.can_decode() {
        let offset = decoder.position();
        // Some linkers fill the gaps between sections with zeros.
        if bytes[offset] == 0 && region.fde.is_none() && scan.ending != Ending::FallsThrough {
            decoder.set_position(offset + 1).ok()?;
            decoder.set_ip(start + offset as u64 + 1);
            continue;
        }
        decoder.decode_out(&mut inst);
        if inst.is_invalid() {
            return None;
        }
        scan.starts.set(offset, true);
        if is_padding(&inst) {
            continue;
        }
        count += 1;
        scan.ending = ending(&inst);
        transfers += usize::from(inst.flow_control() != FlowControl::Next);
        if is_call(&inst) && region.landing_pads.is_some() {
            scan.calls.push(inst.ip());
        }
        match address_in(&decoder, &inst) {
            Some(CodeRef {
                to,
                kind: RefKind::Jump | RefKind::ShortJump,
                ..
            }) if region.range.contains(&to) => {
                inner_targets.push(to);
            }
            found => scan.refs.extend(found),
        }
        scan.has_wide_distance |= inst.code() == Opcode::Mov_r64_imm64
            && i32::try_from(inst.immediate64() as i64).is_ok();
        track(&inst, &mut derivations, &mut scan);
        if scan.ending != Ending::FallsThrough {
            derivations = [Derivation::Other; 16];
        }
    }
    // A jump into an instruction shows that the decoder is out of step, unless it only skips a
    // `lock` prefix.
    for to in inner_targets {
        let offset = (to - start) as usize;
        let is_sound = offset == 0
            || scan.starts[offset]
            || (scan.starts[offset - 1] && bytes[offset - 1] == LOCK);
        if !is_sound {
            return None;
        }
    }
    // An assembler starts long padding with a jump over the rest.
    let skips_padding = matches!(scan.refs[..], [CodeRef { to, .. }] if to == region.range.end)
        && (count, scan.ending) == (1, Ending::Closed);
    if skips_padding && region.fde.is_none() {
        return Some(Scan {
            starts: scan.starts,
            ..Scan::default()
        });
    }
    // A compiled function that touches its caller's registers has unwind rules that say where it
    // saved them.
    let is_straight =
        is_64 && transfers == 1 && scan.ending == Ending::Closed && bytes.len() <= LONGEST_OUTLINED;
    scan.is_outlined =
        is_straight && region.fde.is_some_and(|fde| fde.is_frameless) && uses_callee_saved(bytes);
    Some(scan)
}

pub(super) fn is_padding(inst: &Instruction) -> bool {
    let is_filler = matches!(inst.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
        || (inst.code_size() == iced_x86::CodeSize::Code32 && copies_itself(inst));
    is_filler && !inst.is_ip_rel_memory_operand()
}

pub(super) fn is_call(inst: &Instruction) -> bool {
    inst.is_call_near() || inst.is_call_near_indirect()
}

pub(super) fn ending(inst: &Instruction) -> Ending {
    use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
    if is_call(inst) {
        Ending::Call
    } else if matches!(
        inst.flow_control(),
        UnconditionalBranch | IndirectBranch | Return | Exception
    ) || inst.mnemonic() == Mnemonic::Hlt
    {
        Ending::Closed
    } else {
        Ending::FallsThrough
    }
}

fn address_in(decoder: &Decoder, inst: &Instruction) -> Option<CodeRef> {
    let is_branch = matches!(inst.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
    if !is_branch && !inst.is_ip_rel_memory_operand() {
        return None;
    }
    let fields = decoder.get_constant_offsets(inst);
    let (to, offset, size) = if is_branch {
        (
            inst.near_branch_target(),
            fields.immediate_offset(),
            fields.immediate_size(),
        )
    } else {
        (
            inst.ip_rel_memory_address(),
            fields.displacement_offset(),
            fields.displacement_size(),
        )
    };
    let kind = match is_branch {
        true if is_call(inst) => RefKind::Call,
        true if size == 4 => RefKind::Jump,
        true => RefKind::ShortJump,
        false if inst.mnemonic() == Mnemonic::Lea => RefKind::Address,
        false => RefKind::Access,
    };
    let fixup = Fixup {
        field: Field::Word(size as u8),
        base: Base::Place,
    };
    Some(CodeRef {
        field: inst.ip() + offset as u64,
        to,
        kind,
        fixup,
        bias: offset as i32 - inst.len() as i32,
    })
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

/// Notes how the first operand gets its value, or what a jump or call through it goes to.
fn track(inst: &Instruction, derivations: &mut [Derivation; 16], scan: &mut Scan) {
    let of = |register| number(register).map_or(Derivation::Other, |number| derivations[number]);
    let first = if inst.code() == Opcode::Cdqe {
        Register::RAX
    } else {
        inst.op0_register()
    };
    let Some(written) = number(first) else { return };
    let is_32 = inst.code_size() == iced_x86::CodeSize::Code32;
    let loads_word = is_32 && first.is_gpr32() && inst.op1_kind() == OpKind::Memory;
    derivations[written] = match inst.mnemonic() {
        // Any pointer is such a word, so a call of a sum says nothing about distances in data.
        Mnemonic::Call if is_32 && of(first) == Derivation::Relative => {
            scan.indirect.note(true, Derivation::Computed);
            return;
        }
        Mnemonic::Jmp | Mnemonic::Call => {
            scan.indirect
                .note(inst.mnemonic() == Mnemonic::Call, of(first));
            return;
        }
        Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => return,
        Mnemonic::Movsxd | Mnemonic::Cdqe => Derivation::LoadedWord,
        Mnemonic::Mov if loads_word => Derivation::LoadedWord,
        Mnemonic::Mov if first.is_gpr64() || (is_32 && first.is_gpr32()) => of(inst.op1_register()),
        Mnemonic::Add if loads_word => Derivation::Relative,
        Mnemonic::Add | Mnemonic::Sub if is_32 && inst.op1_kind() != OpKind::Register => {
            Derivation::Computed
        }
        Mnemonic::Add | Mnemonic::Sub => of(first).sum(of(inst.op1_register())),
        Mnemonic::Lea if !inst.is_ip_rel_memory_operand() => {
            of(inst.memory_base()).sum(of(inst.memory_index()))
        }
        _ => Derivation::Other,
    };
}

fn uses_callee_saved(bytes: &[u8]) -> bool {
    use Register::{R12, R13, R14, R15, RBP, RBX};
    let is_saved =
        |register: Register| matches!(register.full_register(), RBX | RBP | R12 | R13 | R14 | R15);
    let mut insts = Decoder::new(64, bytes, DecoderOptions::NONE).into_iter();
    insts.any(|inst| is_saved(inst.op0_register()) || is_saved(inst.memory_base()))
}
