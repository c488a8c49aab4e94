//! What instructions read and write: iced's tables, made safe for partial and conditional writes.

use std::cell::RefCell;

use iced_x86::{
    CpuidFeature, EncodingKind, Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic,
    OpAccess, OpKind, Register,
};

use super::registers::{AX, CF, CX, OF, R8, R11, STATUS, flags, whole};
use crate::{Effects, Flow, Memory, Mobility, Reg, RegSet};

pub(super) fn with_info<T>(
    instruction: &Instruction,
    look: impl FnOnce(&InstructionInfo) -> T,
) -> T {
    thread_local!(static FACTORY: RefCell<InstructionInfoFactory> = RefCell::new(InstructionInfoFactory::new()));
    FACTORY.with_borrow_mut(|factory| look(factory.info(instruction)))
}

pub(super) fn reads(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

pub(super) fn writes(access: OpAccess) -> bool {
    matches!(
        access,
        OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite
    )
}

/// Whether the old value of the whole register can matter after this access to `register`.
pub(super) fn needs_old_value(
    instruction: &Instruction,
    register: Register,
    access: OpAccess,
) -> bool {
    use Mnemonic::*;
    // A scan of zero keeps its destination, compilers count on that, and old processors run the
    // counts as scans.
    let may_keep = matches!(
        instruction.mnemonic(),
        Bsf | Bsr | Tzcnt | Lzcnt | Rdsspd | Rdsspq
    );
    let replaces_all =
        register.is_gpr32() || register.is_gpr64() || (register.is_zmm() && register.number() < 16);
    match access {
        OpAccess::None | OpAccess::NoMemAccess => false,
        OpAccess::Write => may_keep || !replaces_all,
        _ => !sets_all_ones(instruction),
    }
}

/// `or reg, -1`, the short way to load that constant.
pub(super) fn sets_all_ones(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Or
        && instruction.op0_kind() == OpKind::Register
        && matches!(
            instruction.op1_kind(),
            OpKind::Immediate8to32 | OpKind::Immediate8to64
        )
        && instruction.immediate8() == 0xff
}

/// `None` for an instruction whose effects we do not vouch for.
pub(super) fn of(instruction: &Instruction, flow: Flow) -> Option<Effects> {
    if flow != Flow::Trap && !is_supported(instruction) {
        return None;
    }
    let mut effects = Effects {
        reads: flags(instruction.rflags_read()),
        writes: flags(instruction.rflags_modified()),
        memory: Memory::None,
        mobility: mobility(instruction, flow),
    };
    // A rotation through the carry that comes full circle still touches the overflow flag.
    if matches!(instruction.mnemonic(), Mnemonic::Rcl | Mnemonic::Rcr) {
        effects.writes |= RegSet::of(&[CF, OF]);
    }
    if may_keep_flags(instruction) {
        effects.reads |= effects.writes;
    }
    with_info(instruction, |info| {
        for used in info.used_registers() {
            let Some(reg) = whole(used.register()) else {
                continue;
            };
            if needs_old_value(instruction, used.register(), used.access()) {
                effects.reads |= reg.into();
            }
            if writes(used.access()) {
                effects.writes |= reg.into();
            }
        }
        if info.used_memory().iter().any(|used| writes(used.access())) {
            effects.memory = Memory::Write;
        } else if info.used_memory().iter().any(|used| reads(used.access())) {
            effects.memory = Memory::Read;
        }
    });
    match instruction.mnemonic() {
        Mnemonic::Syscall | Mnemonic::Int => {
            effects.reads = RegSet::ALL;
            effects.writes |= RegSet::of(&[AX, CX]) | STATUS;
            if instruction.code_size() == iced_x86::CodeSize::Code64 {
                effects.writes |= RegSet::range(R8, R11);
            }
            effects.memory = Memory::Write;
        }
        Mnemonic::Lfence
        | Mnemonic::Mfence
        | Mnemonic::Sfence
        | Mnemonic::Pause
        | Mnemonic::Cpuid => {
            effects.memory = Memory::Write;
        }
        _ => {}
    }
    // iced leaves out rounding modes, status words and the x87 stack's top.
    let is_marker = matches!(
        instruction.mnemonic(),
        Mnemonic::Endbr32 | Mnemonic::Endbr64
    );
    if effects.mobility != Mobility::Free && flow == Flow::Next && !is_marker {
        effects.writes |= Reg::OTHER_STATE.into();
    }
    effects.reads |= effects.writes & RegSet::of(&[Reg::OTHER_STATE, Reg::HIGH_VECTORS]);
    Some(effects)
}

/// A shift by a count of zero and a comparison repeated no times leave the flags alone.
fn may_keep_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Shl | Sal | Shr | Sar | Rol | Ror => instruction.op1_kind() == OpKind::Register,
        Rcl | Rcr => true,
        Shld | Shrd => instruction.op2_kind() == OpKind::Register,
        _ => instruction.is_string_instruction(),
    }
}

fn is_supported(instruction: &Instruction) -> bool {
    use CpuidFeature::*;
    use Mnemonic::*;
    let known = |feature: &CpuidFeature| match instruction.encoding() {
        EncodingKind::Legacy => matches!(
            feature,
            INTEL8086
                | INTEL186
                | INTEL386
                | INTEL486
                | X64
                | FPU
                | FPU287
                | FPU387
                | CMOV
                | CX8
                | CMPXCHG16B
                | MMX
                | SSE
                | SSE2
                | SSE3
                | SSSE3
                | SSE4_1
                | SSE4_2
                | POPCNT
                | LZCNT
                | BMI1
                | ADX
                | MOVBE
                | AES
                | PCLMULQDQ
                | SHA
                | GFNI
                | CPUID
                | TSC
                | RDTSCP
                | RDRAND
                | RDSEED
                | PAUSE
                | MULTIBYTENOP
                | PREFETCHW
                | CLFSH
                | CET_IBT
                | SYSCALL
        ),
        EncodingKind::VEX | EncodingKind::EVEX => !matches!(
            feature,
            AMX_TILE
                | AMX_INT8
                | AMX_BF16
                | AMX_FP16
                | AMX_COMPLEX
                | AVX512_4FMAPS
                | AVX512_4VNNIW
                | AVX512_VP2INTERSECT
        ),
        _ => false,
    };
    let names_segment = |operand| {
        instruction.op_kind(operand) == OpKind::Register
            && instruction.op_register(operand).is_segment_register()
    };
    match instruction.mnemonic() {
        Xgetbv | Rdsspd | Rdsspq => true,
        Str | Smsw | Sldt | Sgdt | Sidt | Lar | Lsl => false,
        Enter | Pushf | Pushfd | Pushfq | Popf | Popfd | Popfq | Pusha | Pushad | Popa | Popad
        | Bound | Lds | Les | Lfs | Lgs | Lss | Reservednop | Salc => false,
        _ => {
            !instruction.is_privileged()
                && instruction.cpuid_features().iter().all(known)
                && !(0..instruction.op_count()).any(names_segment)
        }
    }
}

fn mobility(instruction: &Instruction, flow: Flow) -> Mobility {
    use Mnemonic::*;
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    let uses_mmx =
        (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_mm());
    match instruction.mnemonic() {
        Endbr32 | Endbr64 | Syscall | Int | Int3 | Rdsspd | Rdsspq => Mobility::Pinned,
        _ if flow == Flow::Trap
            || instruction.has_lock_prefix()
            || instruction.is_string_instruction()
            || uses_mmx =>
        {
            Mobility::Ordered
        }
        _ if flow != Flow::Next => Mobility::Free,
        Xchg if !has_memory => Mobility::Free,
        Mov | Movzx | Movsx | Movsxd | Lea | Push | Pop | Leave | Nop | Add | Adc | Sub | Sbb
        | And | Or | Xor | Cmp | Test | Inc | Dec | Neg | Not | Mul | Imul | Shl | Shr | Sar
        | Rol | Ror | Shld | Shrd | Bt | Bts | Btr | Btc | Bsf | Bsr | Tzcnt | Lzcnt | Popcnt
        | Bswap | Cbw | Cwde | Cdqe | Cwd | Cdq | Cqo | Andn | Bextr | Blsi | Blsmsk | Blsr
        | Bzhi | Mulx | Pdep | Pext | Rorx | Sarx | Shlx | Shrx | Cmova | Cmovae | Cmovb
        | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne | Cmovno | Cmovnp | Cmovns
        | Cmovo | Cmovp | Cmovs | Seta | Setae | Setb | Setbe | Sete | Setg | Setge | Setl
        | Setle | Setne | Setno | Setnp | Setns | Seto | Setp | Sets => Mobility::Free,
        // The vector instructions that compilers use to move data, none of which looks at the
        // control register.
        Movaps | Movapd | Movups | Movupd | Movdqa | Movdqu | Movd | Movq | Movss | Movsd
        | Movlps | Movhps | Movlhps | Movhlps | Xorps | Xorpd | Pxor | Andps | Andpd | Pand
        | Andnps | Andnpd | Pandn | Orps | Orpd | Por | Pshufd | Shufps | Shufpd | Punpckldq
        | Punpcklqdq | Unpcklpd | Paddd | Paddq | Psubd | Psubq | Pcmpeqd => Mobility::Free,
        _ => Mobility::Ordered,
    }
}
