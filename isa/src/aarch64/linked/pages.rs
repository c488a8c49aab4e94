//! Pairs each `adrp` with the instructions that complete its address.
//!
//! ```text
//! adrp x0, 0x1000         R_AARCH64_ADR_PREL_PG_HI21  0x1234
//! add  x0, x0, #0x234     R_AARCH64_ADD_ABS_LO12_NC   0x1234
//! ```
//!
//! Data slides by whole pages, so its pairs need not be known, except for the lifter to see a jump
//! table. Code moves by any distance. A compiler forms a page for one symbol, and only copies,
//! spills or completes it. So a page of code is [followed](super::page_flow) to all its uses, and
//! if any is not understood, the code in that page is pinned.

use std::collections::BTreeMap;
use std::ops::Range;

use rayon::prelude::*;

use super::super::{CONVENTION, Field};
use super::PAGE;
use super::page_flow::{self, Completion, PageUses};
use super::word::{Behaviour, Word, words};
use crate::linked::{CodeRef, LinkedText, RefKind, Region};
use crate::{Base, Flow, RegSet};

/// How far into a callee to look for the registers that it reads.
const CALLEE_PREFIX_BYTES: u64 = 256;

/// What the pairing in one region needs to know of the others.
pub(super) struct Pairing<'a> {
    pub text: &'a LinkedText<'a>,
    /// What a call of each region may change. gcc keeps values in the rest.
    pub clobbers: Vec<RegSet>,
}

/// What the pairing adds to a region's scan.
#[derive(Default)]
struct Paired {
    /// By the address of the instruction.
    refs: BTreeMap<u64, CodeRef>,
    named: Vec<u64>,
    lost_pages: Vec<Range<u64>>,
}

/// What an `adrp` turns out to be for.
enum PageTarget {
    /// This one address, which sums complete.
    Address(u64),
    /// Data, which needs no exact address.
    Data,
    /// A load or store of this address, which lies in code.
    CodeAccess(u64),
    /// Perhaps some code in the page.
    Unknown,
}

pub(super) fn pair(text: &mut LinkedText) {
    let pairing = Pairing {
        text,
        clobbers: clobbers(text),
    };
    let found: Vec<Paired> = text
        .regions
        .par_iter()
        .map(|region| pairing.pair(region))
        .collect();
    text.regions
        .par_iter_mut()
        .zip(found)
        .for_each(|(region, paired)| {
            let scan = &mut region.scan;
            scan.refs.extend(paired.refs.into_values());
            scan.refs.sort_by_key(|found| found.field);
            scan.named = paired.named;
            scan.lost.extend(paired.lost_pages);
        });
}

fn callees(region: &Region) -> impl Iterator<Item = u64> {
    region
        .scan
        .refs
        .iter()
        .filter(|found| found.kind.is_call_or_jump())
        .map(|found| found.to)
}

/// The part of `writes` that the caller of `region` sees. Only an outlined sequence restores
/// nothing.
fn visible_writes(region: &Region, writes: RegSet) -> RegSet {
    if region.scan.is_outlined {
        writes
    } else {
        writes - CONVENTION.callee_saved
    }
}

/// What a region may change, leaving out the regions that it calls.
fn own_clobbers(text: &LinkedText, region: &Region) -> RegSet {
    let caller_saved = !CONVENTION.callee_saved;
    let mut writes = RegSet::EMPTY;
    for behaviour in words(text.bytes(region)).map(Word::behaviour) {
        let is_indirect = matches!(behaviour.flow, Flow::CallIndirect | Flow::JumpIndirect);
        writes |= if is_indirect {
            caller_saved
        } else {
            behaviour.writes
        };
    }
    if region.falls_through() || callees(region).any(|to| text.find(to).is_none()) {
        writes |= caller_saved;
    }
    visible_writes(region, writes)
}

fn clobbers(text: &LinkedText) -> Vec<RegSet> {
    let mut clobbers: Vec<RegSet> = text
        .regions
        .par_iter()
        .map(|region| own_clobbers(text, region))
        .collect();
    let mut callers = vec![Vec::new(); clobbers.len()];
    for (id, region) in text.regions.iter().enumerate() {
        for callee in callees(region).filter_map(|to| text.find(to)) {
            callers[callee].push(id);
        }
    }
    let mut pending: Vec<usize> = (0..clobbers.len()).collect();
    while let Some(callee) = pending.pop() {
        for &caller in &callers[callee] {
            let added = visible_writes(&text.regions[caller], clobbers[callee]);
            if !clobbers[caller].covers(added) {
                clobbers[caller] |= added;
                pending.push(caller);
            }
        }
    }
    clobbers
}

impl Pairing<'_> {
    /// The page of the file header counts too, since that does not slide with the data.
    pub fn holds_code(&self, page: u64) -> bool {
        let overlaps =
            |code: &Range<u64>| code.start < page.saturating_add(PAGE) && page < code.end;
        let surroundings = &self.text.surroundings;
        overlaps(&surroundings.header) || surroundings.executable.iter().any(overlaps)
    }

    fn is_code(&self, address: u64) -> bool {
        self.text.surroundings.moves(address)
    }

    fn pair(&self, region: &Region) -> Paired {
        if region.is_literal_pool() || region.is_unknown() {
            return Paired::default();
        }
        let words: Vec<Word> = words(self.text.bytes(region)).collect();
        let address = |index: usize| region.range.start + 4 * index as u64;
        let pages =
            (0..words.len()).filter_map(|index| Some((index, words[index].page(address(index))?)));
        let pages: Vec<(usize, u64)> = pages.collect();
        let followed = pages
            .iter()
            .filter(|&&(_, page)| region.scan.indirect.has_jump || self.holds_code(page));
        let all_uses = page_flow::follow(self, region, &words, followed.map(|&(index, _)| index));

        let mut paired = Paired::default();
        for (index, page) in pages {
            let mut add = |index, to, kind, field: Field, base| {
                let at = address(index);
                paired.refs.insert(
                    at,
                    CodeRef {
                        field: at,
                        to,
                        kind,
                        fixup: field.fixup(base),
                        bias: 0,
                    },
                );
            };
            add(index, page, RefKind::Page, Field::Page, Base::PlacePage);
            let Some(uses) = all_uses.get(&index) else {
                continue;
            };
            let sums = || {
                uses.completions
                    .iter()
                    .filter(|completion| completion.is_sum)
            };
            paired.named.extend(sums().map(|sum| sum.to));
            match self.target(page, uses) {
                PageTarget::Address(to) => {
                    add(index, to, RefKind::Address, Field::Page, Base::PlacePage);
                    for sum in sums().filter(|sum| sum.to == to) {
                        add(
                            sum.index,
                            to,
                            RefKind::Address,
                            Field::InPage(0),
                            Base::Zero,
                        );
                    }
                }
                PageTarget::Data => {}
                PageTarget::CodeAccess(to) => {
                    add(index, to, RefKind::Access, Field::Page, Base::PlacePage)
                }
                PageTarget::Unknown => paired.lost_pages.push(page..page.saturating_add(PAGE)),
            }
        }
        paired
    }

    fn target(&self, page: u64, uses: &PageUses) -> PageTarget {
        // A completion on a path that may be false counts if it gives a function's address, or if
        // there is no other.
        let starts_function = |to: u64| {
            self.text
                .at(to)
                .is_some_and(|region| region.starts_function(to))
        };
        let is_real = |it: &&Completion| it.is_certain || (it.is_sum && starts_function(it.to));
        let mut real: Vec<_> = uses.completions.iter().filter(is_real).collect();
        let is_doubtful = real.is_empty();
        if is_doubtful {
            real = uses.completions.iter().collect();
        }
        if let Some(access) = real
            .iter()
            .find(|it| it.is_certain && !it.is_sum && self.is_code(it.to))
        {
            return PageTarget::CodeAccess(access.to);
        }
        let is_for_data = !self.holds_code(page)
            || (!real.is_empty() && !real.iter().any(|it| self.is_code(it.to)));
        let is_only_target =
            |to: u64| !uses.escapes && real.iter().all(|it| it.is_sum && it.to == to);
        match real.first() {
            Some(first) if is_only_target(first.to) && (is_for_data || !is_doubtful) => {
                PageTarget::Address(first.to)
            }
            _ if is_for_data => PageTarget::Data,
            _ => PageTarget::Unknown,
        }
    }

    /// The registers from which the code at `to` might take a page.
    pub fn live_into(&self, to: u64, is_call: bool) -> RegSet {
        let Some(region) = self.text.at(to) else {
            return RegSet::EMPTY;
        };
        let is_entry = region
            .fde
            .is_some_and(|fde| to == region.range.start && !fde.starts_in_frame);
        if !is_call && !is_entry {
            return RegSet::ALL;
        }
        let (mut live, mut written) = (RegSet::EMPTY, RegSet::EMPTY);
        let end = region.range.end.min(to + CALLEE_PREFIX_BYTES);
        for word in words(self.text.bytes_in(region.section, to..end)) {
            let Behaviour {
                flow,
                reads,
                writes,
                stores,
                ..
            } = word.behaviour();
            let is_save = stores && !region.scan.is_outlined;
            let used = if is_save {
                reads - CONVENTION.callee_saved
            } else {
                reads
            };
            live |= used - written;
            written |= writes;
            if flow != Flow::Next {
                break;
            }
        }
        live
    }
}
