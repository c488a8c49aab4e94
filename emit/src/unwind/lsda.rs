//! The exception table of one FDE: call sites, action chains and types.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use sotrim_cfg::{Action, Actions, ActionsId, Program, Ref, Target, Version};

use super::walk::{ThrowOutcome, ThrowSite};
use super::{Blob, FieldTarget, INDIRECT, OMIT, PC_RELATIVE, SDATA4, UDATA2, ULEB, UnwindContext};
use crate::Error;
use crate::elf::{Put, uleb_size};

/// A part of an exception table that can have only one value. Selectors are compiled into the
/// landing pads, so two functions can share a table only if they give each such part the same
/// value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Claim {
    Personality,
    Selector(u32),
    /// A byte of the exception specifications, which a negative selector points into.
    Specification(u32),
}

/// `None` catches everything, or ends a specification.
pub type ClaimedValue = Option<Ref>;

/// The parts of a table that these actions use, each with the value that they need there.
pub fn claims(actions: &Actions) -> impl Iterator<Item = (Claim, ClaimedValue)> {
    let of_actions = actions.list.iter().flat_map(|action| {
        let (catch, filter) = match action {
            Action::Cleanup => (None, None),
            Action::Catch {
                selector,
                type_info,
            } => (Some((Claim::Selector(*selector), *type_info)), None),
            Action::Filter { selector, allowed } => {
                let types = allowed.iter().copied().map(Some).chain([None]);
                (
                    None,
                    Some((!*selector as u32..).map(Claim::Specification).zip(types)),
                )
            }
        };
        catch.into_iter().chain(filter.into_iter().flatten())
    });
    std::iter::once((Claim::Personality, Some(actions.personality))).chain(of_actions)
}

/// Whether a table may count its landing pads from a base of its own, which only GCC's C++ runtime
/// is trusted with. LLVM's personality for C ignores the base, and some builds of LLVM's unwinder
/// print a warning at each such table.
pub fn honours_pad_base(program: &Program, personality: Ref) -> bool {
    let Target::Symbol(symbol) = personality.target else {
        return false;
    };
    let symbol = &program.symbols[symbol];
    *symbol.name == *b"__gxx_personality_v0"
        && matches!(&symbol.version, Version::Needed { library, .. } if library.starts_with(b"libstdc++"))
}

struct CallSiteRange {
    /// It may start anywhere in this range.
    earliest: u64,
    latest: u64,
    end: u64,
    outcome: ThrowOutcome,
}

/// Offsets count from `start`. A range without a pad may cover anything, and one with a pad only
/// its own function.
fn call_sites(sites: &[ThrowSite], start: u64, end: u64) -> Vec<CallSiteRange> {
    let mut call_sites: Vec<CallSiteRange> = Vec::new();
    let mut previous: Option<&ThrowSite> = None;
    let local = |offset: u64| offset.clamp(start, end) - start;
    for site in sites {
        let bounded = site.outcome != ThrowOutcome::Propagate;
        let continues = previous.is_some_and(|last| {
            same_entry(last.outcome, site.outcome)
                && (!bounded || last.within == site.within || last.end == site.start)
        });
        match call_sites.last_mut() {
            _ if matches!(site.outcome, ThrowOutcome::Unlisted(_)) => {}
            Some(last) if continues => last.end = local(site.end),
            _ => {
                let floor = previous.map_or(start, |last| last.end).max(if bounded {
                    site.within.0
                } else {
                    0
                });
                let (earliest, latest) = (local(floor), local(site.first_needed));
                call_sites.push(CallSiteRange {
                    earliest,
                    latest,
                    end: local(site.end),
                    outcome: site.outcome,
                });
            }
        }
        previous = Some(site);
    }
    call_sites
}

/// Whether one call-site entry serves both. The size of the arguments is in the FDE, so it does not
/// count.
fn same_entry(left: ThrowOutcome, right: ThrowOutcome) -> bool {
    let entry = |outcome| match outcome {
        ThrowOutcome::Land { pad, actions, .. } => ThrowOutcome::Land {
            pad,
            actions,
            args_size: 0,
        },
        other => other,
    };
    entry(left) == entry(right)
}

#[derive(Default)]
struct ActionTable {
    bytes: Vec<u8>,
    /// Records by their selector and the one that follows. Each is named by its offset plus one, or
    /// zero for none.
    records: FxHashMap<(i64, u64), u64>,
}

impl ActionTable {
    fn chain(&mut self, actions: &Actions) -> u64 {
        actions.list.iter().rev().fold(0, |next, action| {
            let selector = match action {
                Action::Cleanup => 0,
                Action::Catch { selector, .. } => i64::from(*selector),
                Action::Filter { selector, .. } => i64::from(*selector),
            };
            *self.records.entry((selector, next)).or_insert_with(|| {
                let record = self.bytes.len() as u64 + 1;
                self.bytes.put_sleb(selector);
                self.bytes.put_sleb(if next == 0 {
                    0
                } else {
                    next as i64 - 1 - self.bytes.len() as i64
                });
                record
            })
        })
    }
}

#[derive(Default)]
struct TypeTable {
    by_selector: BTreeMap<u32, ClaimedValue>,
    specifications: Blob,
}

impl TypeTable {
    fn new(
        context: &UnwindContext,
        used: impl Iterator<Item = ActionsId>,
    ) -> Result<TypeTable, Error> {
        /// Far more than a function has, and small enough to lay out.
        const MOST_SELECTORS: u32 = 1 << 20;
        let mut types = TypeTable::default();
        let mut listed = BTreeMap::new();
        let unfit = || Error::TooLarge("an exception table whose selectors cannot be kept");
        for (claim, meaning) in used.flat_map(|id| claims(&context.program.actions[id])) {
            match claim {
                Claim::Personality => None,
                Claim::Selector(selector @ 1..MOST_SELECTORS) => {
                    types.by_selector.insert(selector, meaning)
                }
                Claim::Specification(offset @ ..MOST_SELECTORS) => {
                    listed.insert(offset as usize, meaning)
                }
                _ => return Err(unfit()),
            };
        }
        for (offset, meaning) in listed {
            // ARM's specifications hold the types themselves, a word for each.
            if context.program.arch.has_exception_index() {
                types.specifications.bytes.resize(4 * offset, 0);
                types.specifications.put_type(context, meaning);
                continue;
            }
            types.specifications.bytes.resize(offset + 1, 0);
            if meaning.is_some() {
                // The selector of a specification is its offset, so each of its types has to take
                // one byte.
                let having = |wanted: Option<&ClaimedValue>| {
                    (1..0x80).find(|index| types.by_selector.get(index) == wanted)
                };
                let index = having(Some(&meaning))
                    .or_else(|| having(None))
                    .ok_or_else(unfit)?;
                types.by_selector.insert(index, meaning);
                types.specifications.bytes[offset] = index as u8;
            }
        }
        Ok(types)
    }

    /// The encoding, and the entries before the table's base.
    fn encode(&self, context: &UnwindContext) -> (u8, Blob) {
        let count = self
            .by_selector
            .last_key_value()
            .map_or(0, |(&selector, _)| selector);
        let mut table = Blob::default();
        // ARM's routines know only one encoding.
        let is_fixed = context.program.arch.has_exception_index();
        if count == 0 && self.specifications.bytes.is_empty() {
            return (OMIT, table);
        }
        if self.by_selector.values().all(Option::is_none) && !is_fixed {
            table.bytes.resize(2 * count as usize, 0);
            return (UDATA2, table);
        }
        for selector in (1..=count).rev() {
            table.put_type(context, self.by_selector.get(&selector).copied().flatten());
        }
        let format = if is_fixed { 0 } else { SDATA4 };
        (
            PC_RELATIVE
                | format
                | if context.linkage.indirect_types {
                    INDIRECT
                } else {
                    0
                },
            table,
        )
    }
}

impl Blob {
    fn put_type(&mut self, context: &UnwindContext, meaning: ClaimedValue) {
        match meaning {
            Some(to) => self.point(4, FieldTarget::Other(context.linkage.exception_type(to))),
            None => self.bytes.put_u32(0),
        }
    }
}

/// What the pads count from, if that is better than the start of the FDE or if they cannot count
/// from there.
fn pad_base(
    context: &UnwindContext,
    personality: Ref,
    call_sites: &[CallSiteRange],
    start: u64,
) -> Option<i64> {
    let pads = call_sites.iter().filter_map(|site| match site.outcome {
        ThrowOutcome::Land { pad, .. } => Some(pad as i64),
        _ => None,
    });
    let size = |base: i64| {
        pads.clone()
            .map(|pad| uleb_size((pad - base) as u64))
            .sum::<u64>()
    };
    let base = pads.clone().min()? - 1;
    let unnameable = pads.clone().any(|pad| pad == start as i64);
    let shorter = size(base) + 4 < size(start as i64);
    (unnameable || (shorter && honours_pad_base(context.program, personality))).then_some(base)
}

/// The personality and the table for the code from `start` to `end`, unless it lets every exception
/// pass.
pub fn encode(
    context: &UnwindContext,
    sites: &[ThrowSite],
    start: u64,
    end: u64,
) -> Result<Option<(Ref, Blob)>, Error> {
    let program = context.program;
    let used = sites.iter().filter_map(|site| site.outcome.actions());
    let Some(personality) = used
        .clone()
        .next()
        .map(|id| program.actions[id].personality)
    else {
        return Ok(None);
    };
    let call_sites = call_sites(sites, start, end);
    let base = pad_base(context, personality, &call_sites, start);
    let mut actions = ActionTable::default();
    let mut entries = Vec::new();
    for site in &call_sites {
        let size = |from: &u64| uleb_size(*from) + uleb_size(site.end - from);
        let starts = [site.latest, 0x7f, 0x3fff].map(|from| from.clamp(site.earliest, site.latest));
        let from = starts.into_iter().min_by_key(size).unwrap_or(site.latest);
        entries.put_uleb(from);
        entries.put_uleb(site.end - from);
        let ThrowOutcome::Land {
            pad, actions: id, ..
        } = site.outcome
        else {
            entries.extend([0, 0]);
            continue;
        };
        // With no base of its own, a pad before the FDE is reached by wrapping around.
        let distance = pad.wrapping_sub(base.map_or(start, |base| base as u64));
        entries.put_uleb(distance & (u64::MAX >> (64 - program.convention().pointer_bits())));
        entries.put_uleb(actions.chain(&program.actions[id]));
    }
    let types = TypeTable::new(context, used)?;
    let (type_encoding, type_table) = types.encode(context);

    let mut table = Blob::default();
    table
        .bytes
        .push(base.map_or(OMIT, |_| PC_RELATIVE | SDATA4));
    if let Some(base) = base {
        table.point(4, FieldTarget::Code(base));
    }
    table.bytes.push(type_encoding);
    if type_encoding != OMIT {
        let call_site_header = 1 + uleb_size(entries.len() as u64);
        let mut to_base = call_site_header
            + (entries.len() + actions.bytes.len() + type_table.bytes.len()) as u64;
        // ARM's routines read types as aligned words, and the table starts at one.
        while program.arch.has_exception_index()
            && !(table.bytes.len() as u64 + uleb_size(to_base) + to_base).is_multiple_of(4)
        {
            actions.bytes.push(0);
            to_base += 1;
        }
        table.bytes.put_uleb(to_base);
    }
    table.bytes.push(ULEB);
    table.bytes.put_uleb(entries.len() as u64);
    table.bytes.extend(entries);
    table.bytes.extend(actions.bytes);
    table.append(&type_table);
    table.append(&types.specifications);
    Ok(Some((personality, table)))
}
