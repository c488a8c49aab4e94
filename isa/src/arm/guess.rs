//! The addresses that ARM code may form. Each place is read in both instruction sets.

use crate::bits::{bit, bits};
use crate::linked::UnscannedCode;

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

pub(super) fn addresses(code: &UnscannedCode, found: &mut dyn FnMut(u64)) {
    let word_at = |address: u64| {
        let offset = usize::try_from(address.checked_sub(code.address)?).ok()?;
        Some(u32::from_le_bytes(
            *code.bytes.get(offset..)?.first_chunk()?,
        ))
    };
    for decode in [thumb, arm] {
        // The last constant that each register was given.
        let mut constants = [0; 16];
        for address in (code.address..code.address + code.bytes.len() as u64).step_by(2) {
            let (register, constant) = match word_at(address).and_then(|word| decode(address, word))
            {
                Some(Part::Load(register, from)) => (register, word_at(from).unwrap_or(0)),
                Some(Part::LowHalf(register, half)) => (register, half),
                Some(Part::HighHalf(register, half)) => {
                    (register, half << 16 | constants[register as usize] & 0xffff)
                }
                Some(Part::AddPc(register, pc)) => {
                    found(constants[register as usize].wrapping_add(pc as u32).into());
                    continue;
                }
                None => continue,
            };
            constants[register as usize] = constant;
            if code.is_fixed {
                found(constant.into());
            }
        }
    }
}
