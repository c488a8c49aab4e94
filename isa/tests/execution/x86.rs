//! Sampling x86 instructions.

use fastrand::Rng;
use iced_x86::{
    Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic, OpKind, Register, RflagsBits,
};
use sotrim_isa::x86::registers::{AF, CF, OF, PF, SF, ZF};
use sotrim_isa::{Arch, Op, RegSet};

use crate::machine::{Machine, pick};
use crate::runner::OTHER_SIZE;

pub struct X86 {
    arch: Arch,
    compiler: &'static str,
    emulator: &'static [&'static str],
}

pub const X86_64: X86 = X86 {
    arch: Arch::X86_64,
    compiler: "x86_64-linux-gnu-gcc",
    emulator: if cfg!(target_arch = "x86_64") {
        &[]
    } else {
        &["qemu-x86_64"]
    },
};

pub const I386: X86 = X86 {
    arch: Arch::I386,
    compiler: "i686-linux-gnu-gcc",
    emulator: &["qemu-i386"],
};

impl X86 {
    fn bits(&self) -> u32 {
        self.arch.convention().pointer_bits().into()
    }

    fn instruction(&self, op: &Op) -> Instruction {
        Decoder::new(self.bits(), &op.code, DecoderOptions::NONE).decode()
    }

    fn decode(&self, bytes: &[u8]) -> Option<Op> {
        let op = self.set().isa().decode(bytes, None).ok()?.op;
        let instruction = self.instruction(&op);
        // The runner's own thread-local storage is behind these segments.
        let is_thread_local = matches!(instruction.segment_prefix(), Register::FS | Register::GS);
        // qemu aborts on some VEX encodings, and takes the count of `ret` as signed.
        let upsets_qemu = instruction.encoding() != EncodingKind::Legacy
            || (instruction.mnemonic() == Mnemonic::Ret && instruction.immediate16() >= 0x8000);
        (!is_thread_local && (self.emulator.is_empty() || !upsets_qemu)).then_some(op)
    }
}

impl Machine for X86 {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn compiler(&self) -> Vec<&str> {
        vec![self.compiler, "-DMACHINE=\"x86.h\""]
    }

    fn emulator(&self) -> &[&str] {
        self.emulator
    }

    fn vector_size(&self) -> usize {
        #[cfg(target_arch = "x86_64")]
        if self.emulator.is_empty() && is_x86_feature_detected!("avx512f") {
            return 64;
        }
        32
    }

    /// Random bytes, after prefixes and escapes that lead into each opcode map.
    fn any(&self, rng: &mut Rng) -> Option<Op> {
        let mut bytes = Vec::new();
        // Most vector instructions with two operands want the third register's field to be all
        // ones.
        let third = if rng.bool() { 0x78 } else { 0 };
        let extension = if self.bits() == 32 { 0xc0 } else { 0 };
        match rng.u8(..8) {
            0..2 => bytes.extend([
                0xc4,
                rng.u8(..) & 0xe0 | extension | rng.u8(1..=3),
                rng.u8(..) | third,
            ]),
            2..5 => {
                let map = rng.u8(..) & 0xf0 | extension | pick(rng, &[1, 1, 2, 2, 2, 3, 5, 6]);
                bytes.extend([
                    0x62,
                    map,
                    rng.u8(..) | third | 4,
                    rng.u8(..) & pick(rng, &[0x67, 0xff]) | third & 8,
                ]);
            }
            _ => {
                for _ in 0..rng.u8(..3) {
                    bytes.push(pick(
                        rng,
                        &[0x66, 0x66, 0x66, 0xf2, 0xf3, 0xf3, 0xf0, 0x67, 0x3e],
                    ));
                }
                if self.bits() == 64 && rng.bool() {
                    bytes.push(rng.u8(0x40..0x50));
                }
                bytes.extend(pick::<&[u8]>(
                    rng,
                    &[
                        &[],
                        &[],
                        &[],
                        &[0x0f],
                        &[0x0f],
                        &[0x0f, 0x38],
                        &[0x0f, 0x3a],
                    ],
                ));
            }
        }
        bytes.extend([rng.u8(..), rng.u8(..) | pick(rng, &[0, 0, 0xc0])]);
        bytes.extend(rng.u128(..).to_le_bytes());
        self.decode(&bytes)
    }

    fn common(&self, rng: &mut Rng) -> Option<Op> {
        let mut bytes = Vec::new();
        if rng.u8(..10) == 0 {
            bytes.push(pick(rng, &[0x66, 0x66, 0xf3]));
        }
        if self.bits() == 64 && rng.u8(..3) > 0 {
            bytes.push(pick(
                rng,
                &[0x48, 0x48, 0x48, 0x48, 0x48, 0x40, 0x41, 0x4c, 0x4d],
            ));
        }
        let (register, other) = (
            pick(rng, &[0, 0, 1, 1, 3, 5]),
            pick(rng, &[0, 0, 1, 1, 3, 4, 4, 5]),
        );
        let (opcode, field) = match rng.u8(..16) {
            0..3 => (rng.u8(..8) << 3 | rng.u8(..6), register),
            3..7 => (
                pick(
                    rng,
                    &[
                        0x88, 0x89, 0x89, 0x8a, 0x8b, 0x8b, 0x8d, 0x8d, 0x63, 0x84, 0x85, 0x85,
                        0x87,
                    ],
                ),
                register,
            ),
            7..10 => (
                pick(rng, &[0x80, 0x81, 0x83, 0x83]),
                pick(rng, &[0, 0, 0, 1, 2, 3, 4, 4, 5, 5, 6, 7, 7]),
            ),
            10 => (
                pick(
                    rng,
                    &[0xc0, 0xc1, 0xd1, 0xd3, 0xf6, 0xf7, 0xff, 0xff, 0x69, 0x6b],
                ),
                rng.u8(..8),
            ),
            11 => (
                pick(
                    rng,
                    &[
                        0xc6,
                        0xc7,
                        0xc7,
                        0xf7,
                        0xa9,
                        0x98,
                        0xc3,
                        0xe8,
                        0xe3,
                        0x70 + other,
                        0x7c + register,
                    ],
                ),
                0,
            ),
            12 | 13 => (
                pick(
                    rng,
                    &[
                        0x50 + other,
                        0x58 + other,
                        0x6a,
                        0x68,
                        0xb8 + register,
                        0xb8 + register,
                    ],
                ),
                0,
            ),
            _ => {
                let vector = [
                    0x10, 0x11, 0x14, 0x28, 0x29, 0x54, 0x55, 0x56, 0x57, 0x6c, 0x6f, 0x7f, 0xdb,
                    0xdf, 0xeb, 0xef,
                ];
                if rng.bool() {
                    bytes.insert(0, pick(rng, &[0x66, 0x66, 0xf3]));
                    bytes.push(0x0f);
                    (pick(rng, &vector), register)
                } else {
                    bytes.push(0x0f);
                    (
                        pick(rng, &[0xb6, 0xb6, 0xb7, 0xbe, 0xbf, 0xaf, 0x44, 0x94]),
                        register,
                    )
                }
            }
        };
        bytes.push(opcode);
        let mode = pick(rng, &[0, 1, 1, 2, 3, 3, 3, 3]);
        bytes.push(mode << 6 | field << 3 | other);
        bytes.push(pick(
            rng,
            &[
                0x24, 0x24, 0x24, 0x08, 0x01, 0x05, 0x0d, 0x45, 0x85, 0x88, 0xc1,
            ],
        ));
        bytes.resize(24, 0);

        let mut decoder = Decoder::new(self.bits(), &bytes, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let at = decoder.get_constant_offsets(&instruction);
        let edges = [
            0,
            0,
            1,
            1,
            -1,
            2,
            4,
            8,
            8,
            -4,
            -8,
            16,
            127,
            128,
            -128,
            255,
            256,
            0xffff,
            0x7fff_ffff,
            1 << 31,
            1i64 << 32,
        ];
        for (start, size) in [
            (at.displacement_offset(), at.displacement_size()),
            (at.immediate_offset(), at.immediate_size()),
        ] {
            bytes[start..start + size].copy_from_slice(&pick(rng, &edges).to_le_bytes()[..size]);
        }
        self.decode(&bytes)
    }

    fn class(&self, op: &Op) -> u64 {
        let instruction = self.instruction(op);
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        (instruction.code() as u64) << 1 | u64::from(has_memory)
    }

    fn fewest_classes(&self) -> usize {
        if self.emulator.is_empty() { 2000 } else { 1200 }
    }

    fn undefined(&self, op: &Op) -> RegSet {
        use Mnemonic::*;
        let instruction = self.instruction(op);
        match instruction.mnemonic() {
            Rdtsc | Rdtscp | Rdrand | Rdseed | Cpuid | Xgetbv => return RegSet::ALL,
            // These store the address of the last x87 instruction, which the runner does not set.
            Fnstenv | Fnsave => return RegSet::ALL,
            // qemu does not clear these, as a processor does.
            Fcomi | Fcomip | Fucomi | Fucomip if !self.emulator.is_empty() => {
                return RegSet::of(&[AF, SF, OF]);
            }
            _ => {}
        }
        let flags = [
            (RflagsBits::CF, CF),
            (RflagsBits::PF, PF),
            (RflagsBits::AF, AF),
            (RflagsBits::ZF, ZF),
            (RflagsBits::SF, SF),
            (RflagsBits::OF, OF),
        ];
        flags
            .into_iter()
            .filter(|(bit, _)| instruction.rflags_undefined() & bit != 0)
            .map(|(_, flag)| flag)
            .collect()
    }

    fn hides_address(&self, op: &Op) -> bool {
        use Mnemonic::*;
        let instruction = self.instruction(op);
        let names_bit = matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc)
            && instruction.op1_kind() == OpKind::Register;
        let mut prefixes = op.code.iter().take_while(|byte| {
            matches!(
                byte,
                0x66 | 0x67 | 0xf0 | 0xf2 | 0xf3 | 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f
            )
        });
        names_bit
            || instruction.is_vsib()
            || instruction.mnemonic() == Xlatb
            || prefixes.any(|&byte| byte == 0x67)
    }

    fn other_state(&self, rng: &mut Rng) -> [u8; OTHER_SIZE] {
        let mut state = [0; OTHER_SIZE];
        state[0] = rng.u8(..2);
        // Any rounding mode, with every exception masked.
        state[4..8].copy_from_slice(&(0x1f80 | rng.u32(..4) << 13).to_le_bytes());
        state[8..10].copy_from_slice(&(0x037f | rng.u16(..4) << 10).to_le_bytes());
        // Four numbers on the x87 stack.
        state[10..12].copy_from_slice(&(4u16 << 11).to_le_bytes());
        state[12] = 0xf0;
        for number in state[16..96].chunks_mut(10) {
            number[..8].copy_from_slice(&(rng.u64(..) | 1 << 63).to_le_bytes());
            number[8..].copy_from_slice(&rng.u16(0x3ff8..0x4008).to_le_bytes());
        }
        rng.fill(&mut state[96..160]);
        state
    }
}
