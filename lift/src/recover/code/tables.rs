//! Finds the words in data that hold a distance to code, since no relocation shows them.
//!
//! A jump table is known by its entries: hardly any other word, added to an address that a function
//! names, leads to an instruction of that very function. The lifter checks each table against the
//! flow of values, and a function with entries that it does not explain stays opaque. Its entries
//! then follow it as relocations.

use std::collections::{BTreeMap, BTreeSet};

use object::elf;
use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_isa::linked::{IndirectTransfers, LinkedText, RefKind, RegionId};

use super::survey::RegionSurvey;
use crate::recover::error::{Attempt, require};
use crate::recover::image::describes_code;
use crate::recover::read::{InputLibrary, LinkedSection};

pub const ENTRY_SIZE: u64 = 4;
/// The starts of the names of the sections that hold ordinary variables and constants.
const USUAL_DATA: [&str; 7] = [
    ".rodata",
    ".data",
    ".lrodata",
    ".ldata",
    ".tdata",
    ".got",
    ".gresource",
];

/// Signed 32-bit distances from its start, or from the GOT where code keeps that in a register.
pub struct FoundTable {
    pub start: u64,
    pub owner: RegionId,
    /// `None` for an entry that leads to no code, which a compiler leaves for a case that cannot
    /// happen.
    pub cases: Vec<Option<u64>>,
}

/// Where an entry of a supposed table leads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CaseKind {
    /// To an instruction of the function that names the table.
    Own,
    /// Into a cold part, or something else that is only jumped to.
    Fragment,
    /// To the start of a function, where the label of an empty cold part may happen to be.
    Foreign,
    /// To the end of the function.
    End,
    Padding,
}

struct TableFinder<'a> {
    text: &'a LinkedText<'a>,
    survey: &'a RegionSurvey,
    constants: Vec<&'a LinkedSection<'a>>,
    /// The GOT, if entries count from there.
    got: Option<u64>,
    /// For each region, one that stands for all the parts of its function.
    groups: Vec<RegionId>,
}

pub fn find(
    library: &InputLibrary,
    text: &LinkedText,
    survey: &mut RegionSurvey,
) -> Attempt<Vec<FoundTable>> {
    let mut sets = UnionFind::new(text.regions.len());
    for (from, to, id) in survey
        .jumps
        .iter()
        .filter_map(|&(from, to)| Some((from, to, text.find(to)?)))
    {
        if !survey.facts[id].is_entered
            || (text.regions[id].fde.is_some() && to != text.regions[id].range.start)
        {
            sets.union(from, id);
        }
    }
    let is_data =
        |it: &&LinkedSection| it.is_loaded() && !it.is_code() && it.kind == elf::SHT_PROGBITS;
    let data: Vec<&LinkedSection> = library
        .sections
        .iter()
        .filter(|it| is_data(it) && !describes_code(it.name))
        .collect();
    let constants = data
        .iter()
        .copied()
        .filter(|it| !it.is_writable())
        .collect();
    let finder = TableFinder {
        text,
        survey,
        constants,
        got: library.arch.got_base().and(library.got()),
        groups: sets.into_labeling(),
    };
    let tables = finder.tables();

    let explained: FxHashSet<RegionId> = tables
        .iter()
        .map(|table| finder.groups[table.owner])
        .collect();
    let hidden_targets = finder.hidden_targets(&data, &tables);
    let guessed_cases = finder.guessed_cases(&data);
    let mut unexplained = Vec::new();
    for (id, region) in text.regions.iter().enumerate() {
        let IndirectTransfers {
            relative_jump,
            relative_call,
            ..
        } = region.scan.indirect;
        let is_unexplained = relative_jump && !explained.contains(&finder.groups[id]);
        if (relative_call || is_unexplained)
            && !(region.fde.is_some()
                && (survey.facts[id].names_own_label || region.scan.hold.is_some_and(|it| it.pins)))
        {
            // Assembly keeps such distances to its own labels. A compiler, as for relative vtables,
            // to any function.
            require!(
                region.fde.is_none(),
                "the function at {:#x} reaches code by a distance from data",
                region.range.start
            );
            unexplained.push(id);
        }
    }
    for case in tables.iter().flat_map(|table| table.cases.iter().flatten()) {
        let Some(id) = text
            .find(*case)
            .filter(|&id| text.regions[id].fde.is_none())
        else {
            continue;
        };
        // Assembly may count its entries from anywhere.
        unexplained.push(id);
    }
    for id in hidden_targets {
        survey.pin(id, "data may hold its distance from there");
    }
    for id in guessed_cases {
        survey.pin(
            id,
            "code that cannot be followed may have a table that leads to it",
        );
    }
    for id in unexplained {
        survey.pin(id, "it jumps by a distance from data");
    }
    Ok(tables)
}

fn word_in(sections: &[&LinkedSection], address: u64) -> Option<i64> {
    let section = sections
        .iter()
        .find(|section| section.range().contains(&address))?;
    let bytes = section.bytes[(address - section.address) as usize..].first_chunk()?;
    Some(i32::from_le_bytes(*bytes).into())
}

impl TableFinder<'_> {
    fn tables(&self) -> Vec<FoundTable> {
        let regions = || self.text.regions.iter().enumerate();
        let jumping = regions()
            .filter(|(_, region)| region.scan.indirect.has_jump)
            .map(|(id, _)| self.groups[id]);
        let jumping: FxHashSet<RegionId> = jumping.collect();
        let mut starts = BTreeMap::new();
        for (id, region) in regions().filter(|(id, _)| jumping.contains(&self.groups[*id])) {
            let taken = region
                .scan
                .refs
                .iter()
                .filter(|found| matches!(found.kind, RefKind::Address | RefKind::FromGot))
                .map(|found| found.to);
            for start in taken.chain(region.scan.named.iter().copied()) {
                let mut kinds = self.entries(id, start).map(|(_, kind)| kind).peekable();
                let starts_cold =
                    region.scan.indirect.relative_jump && kinds.peek() == Some(&CaseKind::Fragment);
                if starts_cold || kinds.any(|kind| kind == CaseKind::Own) {
                    starts.entry(start).or_insert(id);
                }
            }
        }
        let table = |(&start, &owner): (&u64, &RegionId)| {
            let room = starts
                .range(start + 1..)
                .next()
                .map_or(u64::MAX, |(next, _)| (next - start) / ENTRY_SIZE);
            let mut entries: Vec<_> = self.entries(owner, start).take(room as usize).collect();
            while entries
                .pop_if(|(_, kind)| matches!(kind, CaseKind::Foreign | CaseKind::Padding))
                .is_some()
            {}
            let case =
                |(case, kind)| (!matches!(kind, CaseKind::End | CaseKind::Padding)).then_some(case);
            FoundTable {
                start,
                owner,
                cases: entries.into_iter().map(case).collect(),
            }
        };
        starts.iter().map(table).collect()
    }

    /// What would be the cases of a table at `start`. Past an address that something else names,
    /// the words are probably other data, unless that name is only meant for what follows the
    /// table.
    fn entries(&self, owner: RegionId, start: u64) -> impl Iterator<Item = (u64, CaseKind)> {
        let (mut next, mut is_past_name) = (Some(start), false);
        std::iter::from_fn(move || {
            let address = next.take()?;
            let case = self
                .got
                .unwrap_or(start)
                .wrapping_add_signed(word_in(&self.constants, address)?);
            is_past_name |= address != start && self.survey.named.contains(&address);
            let kind = self.case_kind(self.groups[owner], case)?;
            if is_past_name && !matches!(kind, CaseKind::Own | CaseKind::End) {
                return None;
            }
            next = address.checked_add(ENTRY_SIZE);
            Some((case, kind))
        })
    }

    fn case_kind(&self, group: RegionId, case: u64) -> Option<CaseKind> {
        let text = self.text;
        let ends_function = || {
            let Some(id) = text.find(case.wrapping_sub(1)) else {
                return false;
            };
            self.groups[id] == group
                && text.regions[id].fde.is_some()
                && text.regions[id].range.end == case
        };
        let Some(id) = text.find(case) else {
            return ends_function().then_some(CaseKind::End);
        };
        let (region, facts) = (&text.regions[id], &self.survey.facts[id]);
        let is_fragment = || {
            let Some(fde) = region.fde else { return false };
            let is_start = region.range.start == case;
            if fde.starts_in_frame {
                is_start || !facts.is_jumped_to
            } else {
                is_start && !ends_function()
            }
        };
        if self.groups[id] == group && region.has_instruction_at(case) && !region.is_blank() {
            Some(CaseKind::Own)
        } else if !facts.is_entered && region.has_instruction_at(case) && is_fragment() {
            Some(CaseKind::Fragment)
        } else if ends_function() {
            Some(CaseKind::End)
        } else if region.starts_function(case) {
            Some(CaseKind::Foreign)
        } else {
            region.is_blank().then_some(CaseKind::Padding)
        }
    }

    /// Where the words lead that start at an address which code may form unseen. They may count
    /// from there, each from itself, or from the GOT.
    fn guessed_cases(&self, data: &[&LinkedSection]) -> Vec<RegionId> {
        let guesses = self.text.regions.iter().flat_map(|it| &it.scan.guesses);
        let starts = guesses.map(|guess| guess.to);
        let starts: BTreeSet<u64> = starts.filter(|&at| word_in(data, at).is_some()).collect();
        let mut cases = Vec::new();
        for (&start, next) in starts
            .iter()
            .zip(starts.iter().skip(1).map(Some).chain([None]))
        {
            for base in [Some(start), None].into_iter().chain(self.got.map(Some)) {
                // With a base that they share, the next start goes on from there.
                let is_shared = |&&next: &&u64| {
                    base != Some(start) && (next - start).is_multiple_of(ENTRY_SIZE)
                };
                let end = next.filter(is_shared).map_or(u64::MAX, |&next| next);
                let case = |place: u64| {
                    let to = base
                        .unwrap_or(place)
                        .wrapping_add_signed(word_in(data, place)?);
                    Some((self.text.find(to)?, to))
                };
                let row = (start..end).step_by(ENTRY_SIZE as usize).map_while(case);
                let is_code = |&(id, to): &(RegionId, u64)| {
                    let region = &self.text.regions[id];
                    region.fde.is_none() || region.is_unknown() || region.has_instruction_at(to)
                };
                cases.extend(row.take_while(is_code).map(|(id, _)| id));
            }
        }
        cases.retain(|&id| !self.text.regions[id].is_blank());
        cases
    }

    /// The functions that data seems to hold a distance to, outside `tables`. By chance some words
    /// do, so one counts only if nothing else leads to its function, or if it is in a row of such
    /// words that starts at a named address.
    fn hidden_targets(&self, data: &[&LinkedSection], tables: &[FoundTable]) -> Vec<RegionId> {
        let (text, facts) = (self.text, &self.survey.facts);
        let in_table = |address: u64| {
            let before = tables[..tables.partition_point(|table| table.start <= address)].last();
            before
                .is_some_and(|table| address < table.start + table.cases.len() as u64 * ENTRY_SIZE)
        };
        let cases: FxHashSet<u64> = tables
            .iter()
            .flat_map(|table| table.cases.iter().flatten())
            .copied()
            .collect();
        let is_orphan = |id: RegionId| {
            !facts[id].is_entered
                && !facts[id].is_jumped_to
                && !cases.contains(&text.regions[id].range.start)
        };
        let function = |address: u64| {
            text.find(address)
                .filter(|&id| text.regions[id].starts_function(address))
        };
        // A label in Thumb code lacks the tag that a function's address has.
        let labelled = |to: u64| {
            text.find(to).filter(|&id| {
                let region = &text.regions[id];
                !region.is_blank() && region.has_instruction_at(region.tagged(to))
            })
        };
        let orphans =
            (0..facts.len()).filter(|&id| text.regions[id].fde.is_some() && is_orphan(id));
        let orphans: FxHashSet<u64> = orphans.map(|id| text.regions[id].entry()).collect();

        let mut targets = Vec::new();
        let searched = if orphans.is_empty() { &[] } else { data };
        for section in searched {
            let skipped = section.address.next_multiple_of(ENTRY_SIZE) - section.address;
            let words = section
                .bytes
                .get(skipped as usize..)
                .unwrap_or_default()
                .as_chunks()
                .0;
            targets.par_extend(
                words
                    .par_iter()
                    .enumerate()
                    .with_min_len(1 << 16)
                    .filter_map(|(index, &bytes)| {
                        let address = section.address + skipped + index as u64 * ENTRY_SIZE;
                        let distance = i64::from(i32::from_le_bytes(bytes));
                        let mut places = self
                            .got
                            .into_iter()
                            .chain([address])
                            .map(|base| base.wrapping_add_signed(distance));
                        places
                            .find(|to| orphans.contains(to) && !in_table(address))
                            .and_then(function)
                    }),
            );
        }
        // A section with a name of its own may be a list that assembly adds to, such as of
        // instructions that may fault. Few words lead to an instruction by chance there, so each
        // counts, wherever in a function it leads.
        let is_usual = |section: &LinkedSection| {
            USUAL_DATA
                .iter()
                .any(|name| section.name.starts_with(name.as_bytes()))
        };
        for section in data.iter().filter(|section| !is_usual(section)) {
            let places = section.range().filter(|&address| !in_table(address));
            targets.extend(places.filter_map(|address| {
                let to = address.wrapping_add_signed(word_in(&[section], address)?);
                labelled(to)
            }));
        }
        // Among ordinary data, one library in four has a constant that leads to an instruction by
        // chance. So a list counts if its first word leads into a function that names it, or its
        // first two into one function, as an instruction and the place to resume after its fault
        // do.
        let instruction =
            |address: u64| labelled(address.wrapping_add_signed(word_in(data, address)?));
        let is_list = |start: u64| {
            instruction(start).is_some_and(|id| {
                let scan = &text.regions[id].scan;
                instruction(start + ENTRY_SIZE) == Some(id)
                    || scan.named.contains(&start)
                    || scan.refs.iter().any(|found| found.to == start)
            })
        };
        for &start in self.survey.named.iter().filter(|&&start| !in_table(start)) {
            if is_list(start) {
                let places = (start..).step_by(ENTRY_SIZE as usize);
                let own = places
                    .take_while(|place| *place == start || !self.survey.named.contains(place));
                targets.extend(own.map_while(instruction));
            }
            // The entries of a row of functions count from the start of the row, each from itself, or
            // from the GOT.
            for (base, own_place) in [(start, 0), (start, 1)]
                .into_iter()
                .chain(self.got.map(|got| (got, 0)))
            {
                let entry = |index: u64| {
                    let word = word_in(data, start.checked_add(index * ENTRY_SIZE)?)?;
                    function((base + own_place * index * ENTRY_SIZE).wrapping_add_signed(word))
                };
                let row: Vec<RegionId> = (0..).map_while(entry).collect();
                if row.iter().any(|&id| is_orphan(id) || id != row[0]) {
                    targets.extend(row);
                }
            }
        }
        targets
    }
}
