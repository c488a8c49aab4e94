//! The addresses in linked x86-64 code. Each is whole in one instruction, as a distance from that
//! instruction's end.

use bitvec::bitvec;
use iced_x86::{
    Code as Opcode, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use crate::linked::{CodeRef, Derivation, Ending, LinkedCode, RefKind, Region, Scan};
use crate::{Base, Field, Fixup};

const LOCK: u8 = 0xf0;
const INT3: u8 = 0xcc;
/// LLVM outlines no more bytes than this.
const LONGEST_OUTLINED: usize = 512;

pub(super) struct Linked64;

impl LinkedCode for Linked64 {
    fn plt_slot(&self, code: &[u8], address: u64) -> Option<u64> {
        // mold's entries first put their index in `r11d`.
        let is_preamble = |inst: &Instruction| {
            inst.code() == Opcode::Endbr64 || inst.op0_register() == Register::R11D
        };
        let entry = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
        let jump = entry.take(3).find(|inst| !is_preamble(inst))?;
        (jump.code() == Opcode::Jmp_rm64 && jump.is_ip_rel_memory_operand())
            .then(|| jump.ip_rel_memory_address())
    }

    fn scan(&self, region: &Region, bytes: &[u8]) -> Result<Scan, u64> {
        scan(region, bytes)
    }

    fn return_address(&self, call: &CodeRef) -> u64 {
        call.field + u64::from(call.bias.unsigned_abs())
    }

    fn is_trap_fill(&self, padding: &[u8]) -> bool {
        padding.first() == Some(&INT3)
    }
}

fn scan(region: &Region, bytes: &[u8]) -> Result<Scan, u64> {
    let start = region.range.start;
    let mut scan = Scan {
        starts: bitvec![0; bytes.len()],
        ..Scan::default()
    };
    let mut decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
    let mut inst = Instruction::default();
    let mut derivations = [Derivation::Other; 16];
    let (mut inner_targets, mut transfers) = (Vec::new(), 0);
    while decoder.can_decode() {
        let offset = decoder.position();
        // Some linkers fill the gaps between sections with zeros.
        if bytes[offset] == 0 && region.fde.is_none() && scan.ending != Ending::FallsThrough {
            decoder.set_position(offset + 1).map_err(|_| start)?;
            decoder.set_ip(start + offset as u64 + 1);
            continue;
        }
        decoder.decode_out(&mut inst);
        if inst.is_invalid() {
            return Err(inst.ip());
        }
        scan.starts.set(offset, true);
        if matches!(inst.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
            && !inst.is_ip_rel_memory_operand()
        {
            continue;
        }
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
            return Err(to);
        }
    }
    // A compiled function that touches its caller's registers has unwind rules that say where it
    // saved them.
    let is_straight =
        transfers == 1 && scan.ending == Ending::Closed && bytes.len() <= LONGEST_OUTLINED;
    scan.is_outlined =
        is_straight && region.fde.is_some_and(|fde| fde.is_frameless) && uses_callee_saved(bytes);
    Ok(scan)
}

fn is_call(inst: &Instruction) -> bool {
    matches!(inst.code(), Opcode::Call_rel32_64 | Opcode::Call_rm64)
}

fn ending(inst: &Instruction) -> Ending {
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
    let is_branch = inst.op0_kind() == OpKind::NearBranch64;
    if !is_branch && !inst.is_ip_rel_memory_operand() {
        return None;
    }
    let fields = decoder.get_constant_offsets(inst);
    let (to, offset, size) = if is_branch {
        (
            inst.near_branch64(),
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
        bias: offset as i8 - inst.len() as i8,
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
    derivations[written] = match inst.mnemonic() {
        Mnemonic::Jmp | Mnemonic::Call => {
            scan.indirect
                .note(inst.mnemonic() == Mnemonic::Call, of(first));
            return;
        }
        Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push => return,
        Mnemonic::Movsxd | Mnemonic::Cdqe => Derivation::LoadedWord,
        Mnemonic::Mov if first.is_gpr64() => of(inst.op1_register()),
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
