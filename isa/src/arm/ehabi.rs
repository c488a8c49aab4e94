//! The unwind opcodes of ARM's exception-handling ABI (EHABI). They describe a frame by undoing its
//! prologue.

use super::DWARF_D0;
use super::insn::{LR, PC, SP};
use crate::DwarfReg;

/// The second word of an index entry whose code cannot be unwound.
pub const CANNOT_UNWIND: u32 = 1;

const FINISH: u8 = 0xb0;
/// Marks a word that starts with the number of a standard personality routine.
const COMPACT: u8 = 0x80;

/// The caller's stack pointer is `base + size`, and each register is saved at a distance from that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnwoundFrame {
    pub base: DwarfReg,
    pub size: i64,
    /// Sorted by register.
    pub saved: Vec<(DwarfReg, i64)>,
}

/// The opcodes of an entry that uses a standard routine, and how many bytes hold them.
pub fn compact_opcodes(entry: &[u8]) -> Option<(Vec<u8>, usize)> {
    match *entry.get(3)? {
        COMPACT => unpack(entry, 1, 0),
        0x81 | 0x82 => unpack(entry, 2, entry[2]),
        _ => None,
    }
}

/// The opcodes that follow the address of the C or C++ personality routine, and how many bytes hold
/// them.
pub fn generic_opcodes(entry: &[u8]) -> Option<(Vec<u8>, usize)> {
    unpack(entry, 1, *entry.get(3)?)
}

/// Each word is read from its top byte down.
fn unpack(entry: &[u8], header: usize, more_words: u8) -> Option<(Vec<u8>, usize)> {
    let words = entry.get(..4 + 4 * usize::from(more_words))?;
    Some((
        words
            .chunks(4)
            .flat_map(|word| word.iter().rev())
            .skip(header)
            .copied()
            .collect(),
        words.len(),
    ))
}

fn pack(header: &[u8], opcodes: &[u8]) -> Vec<u8> {
    let mut bytes = [header, opcodes].concat();
    bytes.resize(bytes.len().next_multiple_of(4), FINISH);
    for word in bytes.chunks_mut(4) {
        word.reverse();
    }
    bytes
}

/// An entry with no handlers. One of four bytes may stand in the index itself.
pub fn compact_entry(opcodes: &[u8]) -> Vec<u8> {
    if opcodes.len() <= 3 {
        return pack(&[COMPACT], opcodes);
    }
    // A zero ends the list of handlers.
    [
        pack(&[COMPACT + 1, ((opcodes.len() + 1) / 4) as u8], opcodes),
        vec![0; 4],
    ]
    .concat()
}

/// What follows the address of the C or C++ personality routine, before its table.
pub fn generic_entry(opcodes: &[u8]) -> Vec<u8> {
    pack(&[(opcodes.len() / 4) as u8], opcodes)
}

fn number(reg: u32) -> DwarfReg {
    DwarfReg(reg as u16)
}

fn size_of(reg: DwarfReg) -> i64 {
    if reg.0 >= DWARF_D0 { 8 } else { 4 }
}

impl UnwoundFrame {
    /// `None` for opcodes that are reserved, refuse to unwind, or take the stack pointer from
    /// memory.
    pub fn decode(opcodes: &[u8]) -> Option<UnwoundFrame> {
        let mut frame = UnwoundFrame {
            base: number(SP),
            size: 0,
            saved: Vec::new(),
        };
        let mut bytes = opcodes.iter().map(|&byte| u32::from(byte));
        while let Some(opcode) = bytes.next() {
            let vectors =
                |first: u32, last: u32| (first..=first + last).map(|n| u32::from(DWARF_D0) + n);
            match opcode {
                0x00..0x40 => frame.size += i64::from(opcode + 1) * 4,
                0x40..0x80 => frame.size -= i64::from(opcode - 0x3f) * 4,
                0x80..0x90 => frame.pop_core(((opcode & 15) << 8 | bytes.next()?) << 4)?,
                0x90..0x9d if frame.saved.is_empty() => {
                    (frame.base, frame.size) = (number(opcode & 15), 0)
                }
                0xa0..0xb0 => {
                    frame.pop_core(((2 << (opcode & 7)) - 1) << 4 | (opcode >> 3 & 1) << LR)?
                }
                0xb0 => break,
                0xb1 => frame.pop_core(bytes.next().filter(|&mask| mask < 16)?)?,
                0xb2 => {
                    let mut shifts = (0..28).step_by(7);
                    frame.size += 0x204;
                    loop {
                        let byte = bytes.next()?;
                        frame.size += i64::from(byte & 0x7f) << (shifts.next()? + 2);
                        if byte < 0x80 {
                            break;
                        }
                    }
                }
                0xc8 | 0xc9 => {
                    let range = bytes.next()?;
                    frame.pop(vectors((0xc9 - opcode) * 16 + (range >> 4), range & 15));
                }
                0xd0..0xd8 => frame.pop(vectors(8, opcode & 7)),
                _ => return None,
            }
        }
        // A register that is popped twice gets the later value.
        frame.saved.reverse();
        frame.saved.sort_by_key(|&(reg, _)| reg);
        frame.saved.dedup_by_key(|&mut (reg, _)| reg);
        for (_, offset) in &mut frame.saved {
            *offset -= frame.size;
        }
        Some(frame)
    }

    fn pop_core(&mut self, mask: u32) -> Option<()> {
        if mask == 0 || mask & (1 << SP | 1 << PC) != 0 {
            return None;
        }
        self.pop((0..16).filter(|reg| mask >> reg & 1 != 0));
        Some(())
    }

    fn pop(&mut self, regs: impl Iterator<Item = u32>) {
        for reg in regs.map(number) {
            self.saved.push((reg, self.size));
            self.size += size_of(reg);
        }
    }

    /// `None` if no opcodes describe it.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let mut opcodes = Vec::new();
        match u32::from(self.base.0) {
            SP => {}
            base @ 0..SP => opcodes.push(0x90 | base as u8),
            _ => return None,
        }
        let mut saved = self.saved.clone();
        saved.sort_by_key(|&(_, offset)| offset);
        let mut at = -self.size;
        let pops_together = |a: &(DwarfReg, i64), b: &(DwarfReg, i64)| {
            let is_next = if a.0.0 < DWARF_D0 {
                a.0 < b.0 && b.0.0 < DWARF_D0
            } else {
                a.0.0 + 1 == b.0.0 && !b.0.0.is_multiple_of(16)
            };
            is_next && a.1 + size_of(a.0) == b.1
        };
        for run in saved.chunk_by(pops_together) {
            let (first, offset) = run[0];
            advance(&mut opcodes, offset - at)?;
            at = offset + size_of(first) * run.len() as i64;
            let last = run.len() as u8 - 1;
            match first.0.checked_sub(DWARF_D0).map(u8::try_from) {
                Some(Ok(8)) => opcodes.push(0xd0 | last),
                Some(Ok(first @ 0..32)) => opcodes.extend([0xc9 - first / 16, first << 4 | last]),
                Some(_) => return None,
                None => pop_core(
                    &mut opcodes,
                    run.iter().try_fold(0, |mask, (reg, _)| {
                        Some(mask | 1u32.checked_shl(reg.0.into())?)
                    })?,
                )?,
            }
        }
        advance(&mut opcodes, -at)?;
        Some(opcodes)
    }
}

fn advance(opcodes: &mut Vec<u8>, by: i64) -> Option<()> {
    let mut words = by / 4;
    if by % 4 != 0 || !(-4096..1 << 27).contains(&words) {
        return None;
    }
    if words > 0x80 {
        opcodes.push(0xb2);
        words -= 0x81;
        while words >= 0x80 {
            opcodes.push(words as u8 | 0x80);
            words >>= 7;
        }
        opcodes.push(words as u8);
        return Some(());
    }
    while words != 0 {
        let step = words.clamp(-0x40, 0x40);
        opcodes.push(if step > 0 { step - 1 } else { 0x3f - step } as u8);
        words -= step;
    }
    Some(())
}

fn pop_core(opcodes: &mut Vec<u8>, mask: u32) -> Option<()> {
    if mask & 15 != 0 {
        opcodes.extend([0xb1, mask as u8 & 15]);
    }
    let (high, link) = ((mask & !(1 << LR)) >> 4, mask >> LR & 1);
    match high {
        _ if high >> (SP - 4) != 0 => return None,
        1..=0xff if (high + 1).is_power_of_two() => {
            opcodes.push(0xa0 | (link << 3 | high.ilog2()) as u8)
        }
        _ if mask >= 16 => opcodes.extend([0x80 | (mask >> 12) as u8, (mask >> 4) as u8]),
        _ => {}
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opcodes_describe_a_frame_with_a_frame_pointer() {
        // vsp = r7; vsp -= 24; pop {d8}; pop {r8}; pop {r4-r7, lr}
        let frame = UnwoundFrame::decode(&[0x97, 0x45, 0xd0, 0x80, 0x10, 0xab]).unwrap();
        let saved = [
            (4, -20),
            (5, -16),
            (6, -12),
            (7, -8),
            (8, -24),
            (14, -4),
            (264, -32),
        ];
        assert_eq!(
            frame,
            UnwoundFrame {
                base: DwarfReg(7),
                size: 8,
                saved: saved.map(|(reg, at)| (DwarfReg(reg), at)).into()
            }
        );
    }

    #[test]
    fn any_frame_survives_encoding_and_packing() {
        let mut rng = fastrand::Rng::with_seed(1);
        let frames = (0..200_000)
            .filter_map(|_| UnwoundFrame::decode(&rng.u64(..).to_le_bytes()[..rng.usize(..8)]));
        let frames: Vec<_> = frames
            .filter(|frame| frame.saved.iter().all(|(reg, _)| reg.0 < DWARF_D0 + 32))
            .collect();
        assert!(frames.len() > 10_000);
        for (frame, opcodes) in frames
            .iter()
            .filter_map(|frame| Some((frame, frame.encode()?)))
        {
            for (unpacked, _) in [
                compact_opcodes(&compact_entry(&opcodes)),
                generic_opcodes(&generic_entry(&opcodes)),
            ]
            .map(Option::unwrap)
            {
                assert_eq!(UnwoundFrame::decode(&unpacked).as_ref(), Some(frame));
            }
        }
    }
}
