//! Counting blocks.

use super::{LR, SCRATCH};
use crate::{Counting, Reg, RegSet};

pub(crate) fn counting() -> Counting {
    let argument = Reg::general(15);
    Counting {
        in_line: None,
        routine: "
            .cfi_startproc
            bti c
        1:  ldxr x16, [x15]
            add x16, x16, 1
            stxr w17, x16, [x15]
            cbnz w17, 1b
            ret
            .cfi_endproc",
        argument,
        clobbers: RegSet::of(&SCRATCH).with(argument).with(LR),
        push_bytes: 16,
        triple: "aarch64-linux-gnu",
    }
}
