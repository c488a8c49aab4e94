//! The addresses and constants that AArch64 code may form, going by its words alone.

use std::collections::BTreeSet;

use super::super::shape::{RD, RN};
use super::word::words;
use crate::bits::bits;
use crate::linked::{Guess, RefKind, UnscannedCode};

/// The reach of a call. Data that looks like an `adrp` mostly names a page beyond it.
const LARGEST_CODE: u64 = 128 << 20;

pub fn addresses(code: &UnscannedCode, found: &mut dyn FnMut(u64)) {
    // The last page that each register was given, until it is completed in place.
    let mut pages = [None; 32];
    for (address, word) in (code.address..).step_by(4).zip(words(code.bytes)) {
        let (source, result) = (word.reg(RN).index(), word.reg(RD).index());
        if let Some(page) = word.page(address) {
            pages[result] = Some(page);
        } else if let Some(relative) = word.relative(address) {
            if matches!(relative.kind, RefKind::Address | RefKind::Access) {
                found(relative.to);
            }
        } else if let Some((page, offset)) = pages[source].zip(word.added().or(word.accessed())) {
            found(page.wrapping_add(offset));
            if word.added().is_some() && source == result {
                pages[source] = None;
            }
        }
        if word.is_return() {
            pages = [None; 32];
        }
    }
}

pub fn targets(code: &UnscannedCode) -> Vec<Guess> {
    let places = || (code.address..).step_by(4).zip(words(code.bytes));
    let guess = |(address, word): (u64, super::Word)| {
        let found = word.relative(address)?;
        // The other fields are so short that most of their values lead into the code.
        let is_likely = found.kind == RefKind::Call || word.is_jump();
        Some(Guess {
            to: found.to,
            is_likely,
        })
    };
    let mut guesses: Vec<Guess> = places().filter_map(guess).collect();
    // Nothing shows which `add` completes which page.
    let pages = places().filter_map(|(address, word)| word.page(address));
    let pages: BTreeSet<u64> = pages
        .filter(|page| page.abs_diff(code.address) < LARGEST_CODE)
        .collect();
    let offsets: BTreeSet<u64> = words(code.bytes).filter_map(|word| word.added()).collect();
    for page in pages {
        guesses.extend(
            offsets
                .iter()
                .map(|&offset| Guess::possible(page.wrapping_add(offset))),
        );
    }
    guesses
}

/// What `movz`, `movn` and `movk` leave in a register.
pub fn constants(code: &[u8], found: &mut dyn FnMut(&[u8])) {
    const MOVE_WIDE: u32 = 0b100101;
    const MOVN: u32 = 0;
    const MOVK: u32 = 3;
    let mut registers = [0u64; 32];
    for word in code.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)) {
        if bits(word, 23, 6) != MOVE_WIDE {
            continue;
        }
        let (value, shift) = (
            &mut registers[bits(word, 0, 5) as usize],
            16 * bits(word, 21, 2),
        );
        let part = u64::from(bits(word, 5, 16)) << shift;
        *value = match bits(word, 29, 2) {
            MOVN => !part,
            MOVK => *value & !(0xffff << shift) | part,
            _ => part,
        };
        found(&value.to_le_bytes());
    }
}
