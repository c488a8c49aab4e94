//! Sampling Thumb and ARM instructions.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use sotrim_isa::{Arch, Flow, InstSet, Op, Reg, RegSet};

use crate::machine::{Machine, pick};
use crate::runner::{CODE_END, OTHER_SIZE, Runner, State};

pub struct Arm(InstSet);

pub const THUMB: Arm = Arm(InstSet::Thumb);
pub const A32: Arm = Arm(InstSet::Arm);

/// Fixed bits and free bits, in the corners of the space that random words would miss.
const THUMB_CORNERS: &[(u32, u32)] = &[
    (0xfa00_f000, 0x00ff_0fff),
    (0xfb00_0000, 0x00ff_ff7f),
    (0xfb00_f000, 0x00ff_0fff),
    (0xf3af_8000, 0x0050_0f7f),
    (0xf380_8000, 0x000f_0c00),
    (0xe8c0_0f8f, 0x001f_f070),
    (0xf800_0000, 0x017f_f03f),
];
const A32_CORNERS: &[(u32, u32)] = &[
    (0xe100_0000, 0x006f_f0ff),
    (0xe10f_0000, 0x0060_ff1f),
    (0xe120_f000, 0x020c_000f),
    (0xe000_0090, 0x01ff_ff0f),
    (0xe600_0f10, 0x01ff_f0ef),
    (0xe68f_0070, 0x0070_fc0f),
];
const SHARED_CORNERS: &[(u32, u32)] = &[
    (0xec00_0a00, 0x03ff_f1ff),
    (0xeeb0_0a40, 0x104f_f1af),
    (0xee00_0a10, 0x00ff_f1e0),
    (0xeee1_0a10, 0x0010_f000),
    (0xec40_0a10, 0x001f_f12f),
];

fn among(rng: &mut Rng, patterns: &[(u32, u32)]) -> u32 {
    let (fixed, free) = pick(rng, patterns);
    fixed | rng.u32(..) & free
}

impl Arm {
    /// A Thumb word below 0x10000 is one halfword.
    fn bytes(&self, word: u32) -> Vec<u8> {
        match self.0 {
            InstSet::Thumb if word < 0x1_0000 => word.to_le_bytes()[..2].to_vec(),
            InstSet::Thumb => word.rotate_left(16).to_le_bytes().to_vec(),
            _ => word.to_le_bytes().to_vec(),
        }
    }

    /// One word from `draw`, or an IT block of several.
    fn decode(&self, rng: &mut Rng, draw: impl Fn(&mut Rng) -> u32) -> Option<Op> {
        let count = if self.0 == InstSet::Thumb && rng.u8(..8) == 0 {
            rng.u32(1..=4)
        } else {
            0
        };
        let block = (count > 0)
            .then(|| 0xbf00 | rng.u32(..14) << 4 | (rng.u32(..8) << 1 | 1) << (4 - count) & 15);
        let words = block
            .into_iter()
            .chain((0..count.max(1)).map(|_| draw(rng)));
        let bytes: Vec<u8> = words.flat_map(|word| self.bytes(word)).collect();
        let op = self.0.isa().decode(&bytes, None).ok()?.op;
        // The runner could not go on with other vector lengths or traps in FPSCR.
        (!op.effects.writes.contains(Reg::OTHER_STATE)
            || !self.0.isa().listing(&op).contains("vmsr"))
        .then_some(op)
    }
}

impl Machine for Arm {
    fn arch(&self) -> Arch {
        Arch::Arm
    }

    fn set(&self) -> InstSet {
        self.0
    }

    fn compiler(&self) -> Vec<&str> {
        let state = if self.0 == InstSet::Thumb {
            "-DTHUMB=1"
        } else {
            "-DTHUMB=0"
        };
        // At its usual address, small numbers would be jumps into the runner.
        vec![
            "arm-linux-gnueabihf-gcc",
            "-DMACHINE=\"arm.h\"",
            state,
            "-Wl,-Ttext-segment=0x31230000",
        ]
    }

    fn emulator(&self) -> &[&str] {
        &["qemu-arm", "-cpu", "max"]
    }

    fn vector_size(&self) -> usize {
        8
    }

    fn any(&self, rng: &mut Rng) -> Option<Op> {
        if rng.u8(..4) > 0 {
            return None;
        }
        self.decode(rng, |rng| match (rng.u8(..8), self.0) {
            (0, _) => among(rng, SHARED_CORNERS),
            (1, InstSet::Thumb) => among(rng, THUMB_CORNERS),
            (2, InstSet::Thumb) => rng.u32(..0xe800),
            (_, InstSet::Thumb) => rng.u32(0xe800_0000..),
            (1, _) => among(rng, A32_CORNERS),
            (2, _) => rng.u32(..),
            _ => rng.u32(0xe000_0000..),
        })
    }

    fn common(&self, rng: &mut Rng) -> Option<Op> {
        self.decode(rng, |rng| {
            let mut register = || pick(rng, &[0, 0, 0, 1, 1, 2, 8, 13, 13, 14]);
            let (d, n, m) = (register(), register() << 16, register());
            let small = pick(rng, &[0, 0, 1, 3, 4, 4, 8, 12, 0xff, 0x1ff, 0x47f]);
            let operation = pick(rng, &[0, 0, 1, 2, 3, 4, 8, 8, 8, 10, 13, 13, 13, 14]) << 21
                | rng.u32(..2) << 20;
            let (list, load) = (
                rng.u32(..16) << 4 | pick(rng, &[0, 0x100, 0x4000, 0x8000]),
                rng.u32(..2) << 20,
            );
            let stack = (if load == 0 { 0xe92d_0000 } else { 0xe8bd_0000 }) | list;
            if self.0 == InstSet::Arm {
                let operation = pick(rng, &[operation, 4 << 21, 2 << 21]);
                return pick(
                    rng,
                    &[
                        0xe200_0000 | operation | n | d << 12 | small,
                        0xe000_0000 | operation | n | d << 12 | m,
                        0xe580_0000 | load | n | d << 12 | small,
                        0xe340_0000 | d << 12 | small,
                        0xe350_0000 | n | small,
                        0x0a00_0000 | (small % 14) << 28,
                        0xeb00_0000,
                        0xe12f_ff10 | small & 0x20 | m,
                        stack,
                    ],
                );
            }
            let (d, n) = pick(
                rng,
                &[(d << 8, n), (d << 8, n), (d << 8, 0xf_0000), (0xf00, n)],
            );
            match rng.u8(..12) {
                0..3 => 0xf000_0000 | operation | n | d | (small >> 8) << 12 | small & 0xff,
                3 | 4 => 0xea00_0000 | operation | n | d | pick(rng, &[0, 0, 0x40, 0x50]) | m,
                5 | 6 => {
                    0xf880_0000 | pick(rng, &[0, 1, 2, 2, 2]) << 21 | load | n | d << 4 | small
                }
                7 => pick(rng, &[0xf240_0000, 0xf2c0_0000]) | d | small & 0xff,
                8 => stack,
                9 => among(
                    rng,
                    &[
                        (0x2800, 0x101),
                        (0xb000, 0x83),
                        (0x4770, 0),
                        (0x4780, 0x78),
                        (0xf000_f800, 0),
                    ],
                ),
                10 => among(rng, &[(0xd000, 0x100), (0xd000, 0xf00), (0xb100, 0x801)]),
                _ => among(
                    rng,
                    &[
                        (0x0000, 0x3fc9),
                        (0x4000, 0x3c9),
                        (0xfb00_f000, 0x0001_0101),
                    ],
                ),
            }
        })
    }

    fn class(&self, op: &Op) -> u64 {
        let top = if self.0 == InstSet::Thumb {
            [op.code[1], op.code[0]]
        } else {
            [op.code[3], op.code[2]]
        };
        let mut hasher = DefaultHasher::new();
        let counts =
            [op.effects.reads, op.effects.writes].map(|regs| (regs & RegSet::GENERAL).len().min(4));
        let detail = if op.code.len() == 4 {
            op.code[if self.0 == InstSet::Thumb { 3 } else { 1 }] & 15
        } else {
            0
        };
        let is_vector = op.effects.touched().intersects(RegSet::VECTORS);
        let conditional = (self.0 == InstSet::Arm && top[0] < 0xe0) || op.code[1] == 0xbf;
        match conditional && op.flow == Flow::Next {
            true => (
                op.code.len(),
                counts,
                op.effects.memory,
                op.effects.writes & RegSet::FLAGS,
            )
                .hash(&mut hasher),
            false => (
                top[0],
                top[1] & 0xb0,
                counts,
                if is_vector { detail } else { top[1] & 0x40 },
            )
                .hash(&mut hasher),
        }
        hasher.finish()
    }

    fn fewest_classes(&self) -> usize {
        600
    }

    fn hides_address(&self, op: &Op) -> bool {
        let text = (op.effects.memory != sotrim_isa::Memory::None).then(|| op.isa().listing(op));
        text.is_some_and(|text| {
            [", -", "lsr", "asr", "ror", "rrx"]
                .iter()
                .any(|sign| text.contains(sign))
        })
    }

    fn other_state(&self, rng: &mut Rng) -> [u8; OTHER_SIZE] {
        let mut state = [0; OTHER_SIZE];
        // The flags of FPSCR, rounding, flushing to zero and the default NaN; then Q and GE.
        state[..4].copy_from_slice(&(rng.u32(..) & 0xf3c0_0000).to_le_bytes());
        state[4..8].copy_from_slice(&(rng.u32(..) & 0x080f_0000).to_le_bytes());
        state
    }
}

/// Each distance has its own form, and a form's size may depend on where it starts.
pub fn check_addresses(machine: &Arm) {
    let (mut runner, isa) = (Runner::start(machine), machine.0.isa());
    for _ in 0..3000 {
        let rng = &mut runner.rng;
        let (dst, bits) = (Reg::general(pick(rng, &[0, 7, 8, 14])), rng.u32(1..28));
        let target = (CODE_END as i64 + rng.i64(-1 << bits..1 << bits)) & !pick(rng, &[0, 3]);
        let size = 16 + usize::from(isa.alignment()) * rng.usize(..2);
        let min_len = usize::from(isa.alignment()) * rng.usize(..4);
        let op = isa.address(dst).unwrap();
        let mut code = isa
            .encode(&op, CODE_END - size as u64, target, min_len)
            .unwrap()
            .to_vec();
        let len = code.len();
        code.resize(size, 0);
        isa.pad(&mut code[len..]);
        let mut state = State::random(machine, rng);
        let outcome = runner.run_code(&code, &state);
        state.set(dst, target as u64);
        assert!(
            len >= min_len && outcome.exit == Some(CODE_END) && outcome.state == state,
            "{code:02x?}"
        );
    }
}
