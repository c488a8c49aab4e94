//! The addresses and constants that ARM code may form. Each place is read in both instruction sets.

use std::ops::Range;

use super::super::Arm;
use super::super::insn::Body;
use super::super::sequence::read_one;
use super::tagged;
use super::trace::Placed;
use crate::bits::{bit, bits};
use crate::linked::{Guess, UnscannedCode};

/// How far a load reaches for its literal.
const LITERAL_REACH: u64 = 4096;
/// The size of a list of distances from the address that an `adr` forms.
const TABLE_REACH: u64 = 64;

/// The instructions that have a part in forming an address, each with its register.
enum Part {
    /// With the address of the literal.
    Load(u32, u64),
    /// With the value of the PC.
    AddPc(u32, u64),
    LowHalf(u32, u32),
    HighHalf(u32, u32),
}

fn literal(pc: u64, is_above: bool, distance: u32) -> u64 {
    let distance = i64::from(distance);
    (pc & !3).wrapping_add_signed(if is_above { distance } else { -distance })
}

fn thumb(address: u64, word: u32) -> Option<Part> {
    let pc = address + 4;
    let half = bits(word, 0, 4) << 12
        | bits(word, 10, 1) << 11
        | bits(word, 28, 3) << 8
        | bits(word, 16, 8);
    Some(match word {
        _ if word & 0xf800 == 0x4800 => {
            Part::Load(bits(word, 8, 3), literal(pc, true, bits(word, 0, 8) * 4))
        }
        _ if word & 0xff7f == 0xf85f => Part::Load(
            bits(word, 28, 4),
            literal(pc, bit(word, 7), bits(word, 16, 12)),
        ),
        _ if word & 0xff78 == 0x4478 => Part::AddPc(bits(word, 7, 1) << 3 | bits(word, 0, 3), pc),
        _ if word & 0x8000_fbf0 == 0xf240 => Part::LowHalf(bits(word, 24, 4), half),
        _ if word & 0x8000_fbf0 == 0xf2c0 => Part::HighHalf(bits(word, 24, 4), half),
        _ => return None,
    })
}

fn arm(address: u64, word: u32) -> Option<Part> {
    let (pc, result) = (address + 8, bits(word, 12, 4));
    let half = bits(word, 16, 4) << 12 | bits(word, 0, 12);
    Some(match word {
        _ if !address.is_multiple_of(4) => return None,
        _ if word & 0x0f7f_0000 == 0x051f_0000 => {
            Part::Load(result, literal(pc, bit(word, 23), bits(word, 0, 12)))
        }
        // A sum, or a load from one.
        _ if word & 0x0fff_0ff0 == 0x008f_0000 || word & 0x0fbf_0ff0 == 0x079f_0000 => {
            Part::AddPc(bits(word, 0, 4), pc)
        }
        _ if word & 0x0ff0_0000 == 0x0300_0000 => Part::LowHalf(result, half),
        _ if word & 0x0ff0_0000 == 0x0340_0000 => Part::HighHalf(result, half),
        _ => return None,
    })
}

impl UnscannedCode<'_> {
    fn range(&self) -> Range<u64> {
        self.address.next_multiple_of(2)..self.address + self.bytes.len() as u64
    }

    /// A narrow instruction may be the last.
    fn word_at(&self, address: u64) -> Option<u32> {
        let bytes = self
            .bytes
            .get(usize::try_from(address.checked_sub(self.address)?).ok()?..)?;
        let half = || {
            bytes
                .first_chunk()
                .map(|&half| u16::from_le_bytes(half).into())
        };
        bytes
            .first_chunk()
            .map(|&word| u32::from_le_bytes(word))
            .or_else(half)
    }

    /// `base` plus each word at these places.
    fn sums(&self, places: impl Iterator<Item = u64>, base: u64) -> impl Iterator<Item = Guess> {
        let words = places.filter_map(|at| self.word_at(at));
        words.map(move |word| Guess::possible(word.wrapping_add(base as u32).into()))
    }

    fn parts(&self, decode: fn(u64, u32) -> Option<Part>) -> impl Iterator<Item = Part> {
        self.range()
            .step_by(2)
            .filter_map(move |address| decode(address, self.word_at(address)?))
    }
}

/// The places that anything in `bytes` would load a word from.
pub(super) fn literals(address: u64, bytes: &[u8], mut found: impl FnMut(u64)) {
    let code = UnscannedCode {
        bytes,
        address,
        got: None,
        is_fixed: false,
    };
    for part in code.parts(thumb).chain(code.parts(arm)) {
        if let Part::Load(_, literal) = part {
            found(literal);
        }
    }
}

/// Each branch, and each sum of a word and the PC or an address near it.
pub(super) fn targets(code: &UnscannedCode) -> Vec<Guess> {
    let mut guesses = Vec::new();
    for address in code.range().step_by(2) {
        let bytes = &code.bytes[(address - code.address) as usize..];
        for state in [Arm::Thumb, Arm::A32]
            .into_iter()
            .filter(|state| address.is_multiple_of(state.nop().len() as u64))
        {
            let Ok((insn, len)) = read_one(state, bytes, None) else {
                continue;
            };
            let end = address + len as u64;
            let placed = Placed {
                at: address,
                end,
                arm: state,
                insn,
            };
            if let Some((_, base)) = placed.address_formed() {
                let table = (base & !3..base.saturating_add(TABLE_REACH)).step_by(4);
                guesses.extend(code.sums(table, base));
            }
            let pc = placed.pc();
            let plus = |pc: u64, distance: i32| pc.wrapping_add_signed(distance.into());
            let to = match insn.body {
                Body::Call {
                    distance,
                    exchange: true,
                } if state == Arm::Thumb => plus(pc & !3, distance),
                Body::Call {
                    distance,
                    exchange: true,
                } => plus(pc, distance) | 1,
                Body::Call { distance, .. }
                | Body::Jump(distance)
                | Body::IfZero { distance, .. } => tagged(plus(pc, distance), state),
                _ => continue,
            };
            // Thumb code is full of what would be conditional branches in ARM state.
            guesses.push(Guess {
                to,
                is_likely: len == 4 && insn.condition == crate::nzcv::ALWAYS && state == Arm::Thumb,
            });
        }
    }
    for part in code.parts(thumb).chain(code.parts(arm)) {
        match part {
            Part::Load(_, literal) if !code.range().contains(&literal) => {
                guesses.push(Guess::possible(literal))
            }
            Part::AddPc(_, pc) => {
                let near = (pc.saturating_sub(LITERAL_REACH) & !3..pc + LITERAL_REACH).step_by(4);
                guesses.extend(code.sums(near, pc));
            }
            _ => {}
        }
    }
    guesses
}

pub(super) fn addresses(code: &UnscannedCode, found: &mut dyn FnMut(u64)) {
    for decode in [thumb, arm] {
        // The last constant that each register was given.
        let mut constants = [0; 16];
        for part in code.parts(decode) {
            let (register, constant) = match part {
                Part::Load(register, from) => (register, code.word_at(from).unwrap_or(0)),
                Part::LowHalf(register, half) => (register, half),
                Part::HighHalf(register, half) => {
                    (register, half << 16 | constants[register as usize] & 0xffff)
                }
                Part::AddPc(register, pc) => {
                    found(constants[register as usize].wrapping_add(pc as u32).into());
                    continue;
                }
            };
            constants[register as usize] = constant;
            if code.is_fixed {
                found(constant.into());
            }
        }
    }
}

/// What `movw` and `movt` leave in a register, in either state.
pub fn constants(code: &[u8], found: &mut dyn FnMut(&[u8])) {
    let mut low_halves = [0; 16];
    for (offset, &bytes) in code.array_windows().enumerate().step_by(2) {
        let word = u32::from_le_bytes(bytes);
        let (is_top, register, half) = if word & 0x8000_fb70 == 0xf240 {
            let high = bits(word, 0, 4) << 12 | bits(word, 10, 1) << 11 | bits(word, 28, 3) << 8;
            (
                word & 0x80 != 0,
                bits(word, 24, 4),
                high | bits(word, 16, 8),
            )
        } else if offset % 4 == 0 && word & 0x0fb0_0000 == 0x0300_0000 {
            let half = bits(word, 16, 4) << 12 | bits(word, 0, 12);
            (word & 1 << 22 != 0, bits(word, 12, 4), half)
        } else {
            continue;
        };
        if is_top {
            found(&(half << 16 | low_halves[register as usize]).to_le_bytes());
        } else {
            low_halves[register as usize] = half;
            found(&half.to_le_bytes());
        }
    }
}
