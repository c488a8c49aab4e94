//! Counting blocks.

use super::IP;
use super::effects::general;
use super::insn::LR;
use crate::{Counting, RegSet};

pub(crate) fn counting() -> Counting {
    Counting {
        in_line: None,
        routine: "
            push {r0, r1, r2}
            mrs ip, apsr
        1:  ldrexd r0, r1, [r3]
            adds r0, r0, #1
            adc r1, r1, #0
            strexd r2, r0, r1, [r3]
            cmp r2, #0
            bne 1b
            msr apsr_nzcvq, ip
            pop {r0, r1, r2}
            bx lr",
        argument: general(3),
        clobbers: RegSet::of(&[general(3), general(IP), general(LR)]),
        push_bytes: 4,
        triple: "armv7a-linux-gnueabi",
    }
}
