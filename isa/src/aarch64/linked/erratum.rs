//! Undoes a linker's workarounds for Cortex-A53 erratum 843419.
//!
//! The erratum needs an `adrp` in one of the last two words of a page. A linker turns that into an
//! `adr` of the same page, or moves the load or store that follows it to a veneer. Both hide how
//! the page is used.

use super::super::shape::RD;
use super::super::{Field, NOP};
use super::word::{Word, words};
use super::{PAGE, is_dispatch};
use crate::bits::bits;
use crate::linked::{LinkedText, RefKind};
use crate::{Base, Code};

const ADRP: u32 = 0x9000_0000;

pub(super) fn undo_fixes(text: &LinkedText) -> Vec<(u64, Code)> {
    let mut patches = Vec::new();
    for (start, bytes) in &text.sections {
        let section = *start..start + bytes.len() as u64;
        let pages = (start & !(PAGE - 1)..section.end).step_by(PAGE as usize);
        let sites = pages.flat_map(|page| [page + PAGE - 8, page + PAGE - 4]);
        for site in sites.filter(|site| section.contains(site)) {
            let Some(word) = word_at(text, site) else {
                continue;
            };
            if let Some(adrp) = original_adrp(text, site, word) {
                patches.push((site, adrp));
            }
            if word.page(site).is_none() {
                continue;
            }
            for from in [site + 8, site + 12] {
                if let Some((veneer, moved)) = veneer_of(text, from) {
                    patches.extend([(from, moved.0), (veneer, NOP), (veneer + 4, NOP)]);
                }
            }
        }
    }
    patches
        .into_iter()
        .map(|(address, word)| (address, Code::new(&word.to_le_bytes())))
        .collect()
}

fn word_at(text: &LinkedText, address: u64) -> Option<Word> {
    words(text.bytes_in(text.at(address)?.section, address..address + 4)).next()
}

/// The `adrp` that `word` stands for, if it is an `adr` of the start of a page.
fn original_adrp(text: &LinkedText, site: u64, word: Word) -> Option<u32> {
    let named = word.relative(site)?;
    if named.kind != RefKind::Address || !named.to.is_multiple_of(PAGE) {
        return None;
    }
    // The base of a jump table may start a page by chance.
    let following = (1..).map_while(|step| word_at(text, site + 4 * step));
    if text.find(named.to) == text.find(site) && is_dispatch(following) {
        return None;
    }
    Field::Page
        .insert(
            ADRP | bits(word.0, RD, 5),
            Base::PlacePage.apply(named.to as i64, site, 0),
        )
        .ok()
}

/// If `from` jumps to a veneer that makes one access and jumps back: the veneer's address, and that
/// access.
fn veneer_of(text: &LinkedText, from: u64) -> Option<(u64, Word)> {
    let jump_target = |address| {
        let word = word_at(text, address)?;
        if word.is_jump() {
            Some(word.relative(address)?.to)
        } else {
            None
        }
    };
    let veneer = jump_target(from)?;
    let moved = word_at(text, veneer)?;
    let is_veneer = text.at(veneer)?.fde.is_none()
        && moved.accessed().is_some()
        && jump_target(veneer + 4) == Some(from + 4);
    is_veneer.then_some((veneer, moved))
}
