//! Sampling AArch64 instructions.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use sotrim_isa::{Arch, Op, RegSet};

use crate::machine::{Machine, pick};
use crate::runner::OTHER_SIZE;

pub struct AArch64;

/// `msr` or `mrs` of the flags, FPCR and FPSR, without the register's number and the direction.
const ORDINARY_SYSTEM_REGISTERS: [u32; 3] = [0xd51b_4200, 0xd51b_4400, 0xd51b_4420];

fn word(op: &Op) -> u32 {
    u32::from_le_bytes(op.code[..].try_into().unwrap())
}

fn names_other_system_register(word: u32) -> bool {
    word & 0xffd0_0000 == 0xd510_0000 && !ORDINARY_SYSTEM_REGISTERS.contains(&(word & 0xffdf_ffe0))
}

impl AArch64 {
    fn decode(&self, word: u32) -> Option<Op> {
        // A write to the thread pointer would break the runner.
        let is_unsafe = names_other_system_register(word) && word & 1 << 21 == 0;
        Some(
            self.set()
                .isa()
                .decode(&word.to_le_bytes(), None)
                .ok()
                .filter(|_| !is_unsafe)?
                .op,
        )
    }
}

impl Machine for AArch64 {
    fn arch(&self) -> Arch {
        Arch::AArch64
    }

    fn compiler(&self) -> Vec<&str> {
        vec!["aarch64-linux-gnu-gcc", "-DMACHINE=\"aarch64.h\""]
    }

    fn emulator(&self) -> &[&str] {
        &[
            "qemu-aarch64",
            "-cpu",
            "max,sve-default-vector-length=16,sme=off",
        ]
    }

    /// Random words, and random bits in the corners of the space that those would miss.
    fn any(&self, rng: &mut Rng) -> Option<Op> {
        let corners = [
            (0xd503_201f, 0x0000_1fe0),
            (0xd500_401f, 0x0000_00e0),
            (0xd50b_7000, 0x0000_0fff),
            (0xd51b_4000, 0x0020_063f),
            (0xd53b_0000, 0x0000_ffff),
            (0xd61f_0000, 0x0060_03e0),
            (0x5ac0_0000, 0x8001_7fff),
            (0x3a00_0000, 0x8001_cfef),
            (0x1e20_0000, 0x80df_c3ff),
            (0x0800_7c00, 0xc0ff_83ff),
            (0x0c00_0000, 0x41e0_ffff),
            (0x0e20_0800, 0x70d1_f3ff),
        ];
        let (fixed, free) = if rng.u8(..4) == 0 {
            pick(rng, &corners)
        } else {
            (0, u32::MAX)
        };
        self.decode(fixed | rng.u32(..) & free)
    }

    fn common(&self, rng: &mut Rng) -> Option<Op> {
        let mut register = || pick(rng, &[0, 0, 0, 1, 1, 2, 29, 31, 31]);
        let (d, n, m) = (register(), register() << 5, register());
        let wide = u32::from(rng.u8(..3) > 0) << 31;
        let small = pick(rng, &[0, 0, 1, 1, 2, 3, 4, 8, 16, 32, 63, 4095]);
        let opcode = rng.u32(..4) << 29;
        self.decode(match rng.u8(..16) {
            0..3 => {
                0x1100_0000
                    | wide
                    | opcode
                    | u32::from(rng.u8(..8) == 0) << 22
                    | small << 10
                    | n
                    | d
            }
            3 => 0x7100_001f | wide | rng.u32(..2) << 10 | n,
            4 => {
                0x1200_0000
                    | wide
                    | wide >> 9
                    | opcode
                    | rng.u32(..64) << 16
                    | pick(rng, &[0, 0, 7]) << 10
                    | n
                    | d
            }
            5 | 6 => {
                0x1280_0000 | wide | opcode | pick(rng, &[0, 0, 0, 1, 2]) << 21 | small << 5 | d
            }
            7 | 8 => pick(rng, &[0x0a00_0000, 0x0b00_0000]) | wide | opcode | m << 16 | n | d,
            9..12 => {
                let kind =
                    pick(rng, &[0, 0, 0, 1, 1, 1, 2]) << 22 | u32::from(rng.u8(..4) == 0) << 26;
                0x3900_0000
                    | pick(rng, &[0, 1, 2, 2, 3, 3, 3]) << 30
                    | kind
                    | (small % 5) << 10
                    | n
                    | d
            }
            12 => 0x2900_0000 | wide | rng.u32(..2) << 22 | (small % 5) << 15 | m << 10 | n | d,
            13 => {
                0x3800_0000
                    | rng.u32(..4) << 30
                    | rng.u32(..2) << 22
                    | rng.u32(..512) << 12
                    | rng.u32(..4) << 10
                    | n
                    | d
            }
            14 => 0x5400_0000 | rng.u32(..14),
            _ => pick(
                rng,
                &[
                    0x3400_0000 | wide | d,
                    0x3500_0000 | wide | d,
                    0x9400_0000,
                    0xd63f_0000 | n,
                ],
            ),
        })
    }

    fn class(&self, op: &Op) -> u64 {
        let mut hasher = DefaultHasher::new();
        op.isa().listing(op).split(' ').next().hash(&mut hasher);
        (word(op) & 0xff20_0000).hash(&mut hasher);
        hasher.finish()
    }

    fn fewest_classes(&self) -> usize {
        2000
    }

    fn undefined(&self, op: &Op) -> RegSet {
        let picks_tag = word(op) & 0xffe0_fc00 == 0x9ac0_1000;
        if picks_tag || names_other_system_register(word(op)) {
            RegSet::ALL
        } else {
            RegSet::EMPTY
        }
    }

    fn hides_address(&self, op: &Op) -> bool {
        let is_sve = word(op) >> 25 & 15 == 2;
        is_sve || word(op) & 0xffff_f000 == 0xd50b_7000
    }

    fn other_state(&self, rng: &mut Rng) -> [u8; OTHER_SIZE] {
        let mut state = [0; OTHER_SIZE];
        // Rounding, flushing to zero and the default NaN.
        state[4..8].copy_from_slice(&(rng.u32(..16) << 22).to_le_bytes());
        rng.fill(&mut state[8..40]);
        state[40..42].fill(0xff);
        state
    }
}
