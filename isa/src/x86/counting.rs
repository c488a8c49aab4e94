//! Counting blocks.

use super::registers::{AX, R11};
use super::{PC_RELATIVE, X86_64};
use crate::{Code, Counting};

pub(crate) fn counting_64() -> Counting {
    const LOCK_INC: [u8; 8] = [0xf0, 0x48, 0xff, 0x05, 0, 0, 0, 0];
    Counting {
        in_line: X86_64
            .restore_op(Code::new(&LOCK_INC), Some(PC_RELATIVE))
            .ok(),
        routine: "
            .cfi_startproc
            pushfq
            .cfi_adjust_cfa_offset 8
            lock incq (%r11)
            popfq
            .cfi_adjust_cfa_offset -8
            ret
            .cfi_endproc",
        argument: R11,
        clobbers: R11.into(),
        push_bytes: 8,
        triple: "x86_64-linux-gnu",
    }
}

pub(crate) fn counting_32() -> Counting {
    Counting {
        in_line: None,
        // `lahf` and `seto` save the flags many times faster than `pushf` and `popf`.
        routine: "
            .cfi_startproc
            push %ecx
            .cfi_adjust_cfa_offset 4
            push %edx
            .cfi_adjust_cfa_offset 4
            mov %eax, %edx
            lahf
            seto %al
            call 1f
            .cfi_adjust_cfa_offset 4
        1:  pop %ecx
            .cfi_adjust_cfa_offset -4
        2:  add $_GLOBAL_OFFSET_TABLE_ + (2b - 1b), %ecx
            add sotrim_counters@GOT(%ecx), %edx
            lock addl $1, (%edx)
            jnc 3f
            lock incl 4(%edx)
        3:  add $127, %al
            sahf
            pop %edx
            .cfi_adjust_cfa_offset -4
            pop %ecx
            .cfi_adjust_cfa_offset -4
            ret
            .cfi_endproc",
        argument: AX,
        clobbers: AX.into(),
        push_bytes: 4,
        triple: "i686-linux-gnu",
    }
}
