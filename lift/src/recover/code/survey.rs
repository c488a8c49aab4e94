//! How each region is reached, and what keeps it from moving.

use std::collections::BTreeSet;
use std::ops::Range;

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Id, Name, Scope, SymbolKind};
use sotrim_isa::Base;
use sotrim_isa::linked::{CodeRef, LinkedCode, LinkedText, RefKind, Region, RegionId};

use super::Hold;
use super::plt::{PltTarget, PltTargets};
use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::exports::Exports;
use crate::recover::model::resolvers;
use crate::recover::read::{InputLibrary, SymbolValue, notes};

/// If one exception table in this many covers more than calls, the whole library is taken to be
/// compiled so.
const RARE_FOR_TABLES: usize = 50;

/// What the rest of the library shows of one region.
#[derive(Clone, Default)]
pub struct RegionFacts {
    /// Called, exported, or its address is taken.
    pub is_entered: bool,
    pub is_jumped_to: bool,
    pub names_own_label: bool,
    /// It stays next to the region after it.
    pub joins_next: bool,
    pub hold: Option<Hold>,
    /// Why it may not move unless the lifter proves what it does.
    pub doubt: Option<&'static str>,
    /// Where functions start in code that has no frame description.
    pub entries: BTreeSet<u64>,
}

pub struct RegionSurvey {
    machine: &'static dyn LinkedCode,
    /// For each region.
    pub facts: Vec<RegionFacts>,
    /// From padding to the code that follows it.
    pub redirects: FxHashMap<u64, u64>,
    pub names: FxHashMap<u64, Name>,
    /// The addresses outside the code that anything names.
    pub named: FxHashSet<u64>,
    /// Jumps from one region to another.
    pub jumps: Vec<(RegionId, u64)>,
    /// The slots in the image that calls go through.
    pub slots: BTreeSet<u64>,
}

impl RegionSurvey {
    /// Also rewrites the calls and jumps in `text` that go to the PLT or to padding, to say where
    /// control really goes.
    pub fn new(
        library: &InputLibrary,
        machine: &'static dyn LinkedCode,
        exports: &Exports,
        plt: &PltTargets,
        text: &mut LinkedText,
    ) -> Attempt<RegionSurvey> {
        let (redirects, names, named, jumps, slots) = Default::default();
        let facts = vec![RegionFacts::default(); text.regions.len()];
        let mut survey = RegionSurvey {
            machine,
            facts,
            redirects,
            names,
            named,
            jumps,
            slots,
        };
        for id in 0..text.regions.len() {
            let mut refs = std::mem::take(&mut text.regions[id].scan.refs);
            for found in &mut refs {
                survey.instruction(library, plt, text, id, found)?;
            }
            text.regions[id].scan.refs = refs;
            survey.region(text, id);
        }
        survey.interface(library, exports, plt, text)?;
        survey.exception_tables(text);
        for section in library.sections.iter().filter(|it| it.may_be_searched()) {
            survey.searched_section(text, section.range());
        }
        // Nothing calls it, and the stack that it starts on has no return address.
        if let Some(id) = library.entry().and_then(|entry| text.find(entry)) {
            survey.keep(id, "the program starts there");
        }
        for (_, probe) in notes::probe_addresses(library) {
            if let Some(id) = text.find(probe) {
                survey.keep(id, "it has a probe point");
            }
        }
        Ok(survey)
    }

    /// Keeps a region opaque. It may still move.
    fn keep(&mut self, id: RegionId, reason: &'static str) {
        self.facts[id].hold.get_or_insert(Hold {
            reason,
            pins: false,
        });
    }

    /// Keeps a region opaque, and at its distance from the data.
    pub fn pin(&mut self, id: RegionId, reason: &'static str) {
        if !self.is_pinned(id) {
            self.facts[id].hold = Some(Hold { reason, pins: true });
        }
    }

    pub fn is_pinned(&self, id: RegionId) -> bool {
        self.facts[id].hold.is_some_and(|hold| hold.pins)
    }

    /// Keeps two regions, and all between them, next to each other.
    fn join(&mut self, text: &LinkedText, one: RegionId, other: RegionId) {
        let ids = one.min(other)..one.max(other);
        if text.regions[one].section == text.regions[other].section {
            for facts in &mut self.facts[ids] {
                facts.joins_next = true;
            }
        }
    }

    /// Keeps a section whole, so that its bounds stay true. They are addresses like those of data,
    /// and its end may also be the start of other code.
    fn searched_section(&mut self, text: &LinkedText, section: Range<u64>) {
        let members = text.overlapping(section.clone());
        self.join(text, members.start, members.end - 1);
        for id in text.overlapping(section.start..section.end + 1) {
            self.pin(id, "the program may know the bounds of its section");
        }
    }

    /// A pool was not searched for references, so nothing may reach it but loads. Nor may it hold a
    /// distance from the code.
    pub fn check_literal_pools(&self, text: &LinkedText) -> Attempt<()> {
        for (id, pool) in text
            .regions
            .iter()
            .enumerate()
            .filter(|(_, it)| it.is_literal_pool())
        {
            let before = id.checked_sub(1).map(|before| &text.regions[before]);
            require!(
                !self.is_pinned(id) && !before.is_some_and(Region::falls_through),
                "the constants at {:#x} may have code among them",
                pool.range.start
            );
        }
        for region in &text.regions {
            let targets = |kinds: &'static [RefKind]| {
                let refs = region
                    .scan
                    .refs
                    .iter()
                    .filter(|it| kinds.contains(&it.kind));
                refs.filter_map(|it| text.at(it.to))
            };
            require!(
                !targets(&[RefKind::Access]).any(Region::is_literal_pool)
                    || targets(&[RefKind::Address, RefKind::TableBase])
                        .next()
                        .is_none(),
                "the function at {:#x} may add a constant to an address in the code",
                region.range.start
            );
        }
        Ok(())
    }

    /// The first region after `id` that is not padding, or else the last of its section.
    fn following(text: &LinkedText, id: RegionId) -> RegionId {
        let mut last = id;
        while text
            .regions
            .get(last + 1)
            .is_some_and(|next| next.section == text.regions[id].section)
        {
            last += 1;
            if !text.regions[last].is_blank() {
                break;
            }
        }
        last
    }

    fn region(&mut self, text: &LinkedText, id: RegionId) {
        let region = &text.regions[id];
        if region.falls_through() {
            self.join(text, id, RegionSurvey::following(text, id));
        }
        self.named.extend(&region.scan.named);
        for page in &region.scan.lost_pages {
            let reason = "code forms the address of its page in a way that cannot be followed";
            for id in text.overlapping(page.clone()) {
                self.pin(id, reason);
            }
        }
        if region.scan.indirect.computed
            && !region
                .scan
                .refs
                .iter()
                .any(|found| found.kind == RefKind::TableBase)
        {
            self.facts[id].doubt = Some("it computes where it jumps to");
        }
    }

    fn instruction(
        &mut self,
        library: &InputLibrary,
        plt: &PltTargets,
        text: &LinkedText,
        id: RegionId,
        found: &mut CodeRef,
    ) -> Attempt<()> {
        let (region, at) = (&text.regions[id], found.field);
        match found.kind {
            RefKind::Call | RefKind::Jump | RefKind::ShortJump => {
                return self.transfer(plt, text, id, found);
            }
            RefKind::TableBase if region.fde.is_some() => self.facts[id].names_own_label = true,
            RefKind::Access => {
                let is_own_pool = |&pool: &RegionId| {
                    let pool = &text.regions[pool];
                    pool.is_literal_pool()
                        && pool.section == region.section
                        && found.fixup.base == Base::Place
                };
                if let Some(pool) = text.find(found.to).filter(is_own_pool) {
                    self.join(text, id, pool);
                    self.keep(pool, "it loads constants from among the code");
                    return Ok(());
                }
                let is_code = library
                    .load_of(found.to)
                    .is_some_and(|load| load.flags & elf::PF_X.0 != 0)
                    && (text.find(found.to).is_some() || plt.section_of(found.to).is_some());
                require!(!is_code, "the instruction at {at:#x} reads code as data");
                require!(
                    !plt.free_slots.contains(&found.to),
                    "the instruction at {at:#x} reads a slot of the PLT"
                );
                self.named.insert(found.to);
            }
            RefKind::Address | RefKind::TableBase => {
                // Code for the large model adds plain numbers to its own address, and reaches
                // anything that way.
                let is_base = region.scan.has_wide_distance && region.range.contains(&found.to);
                require!(!is_base, "the instruction at {at:#x} takes its own address");
                self.facts[id].names_own_label |=
                    region.range.contains(&found.to) && !region.starts_function(found.to);
                self.address(library, plt, text, found.to, false)?;
            }
            RefKind::Plt(_) | RefKind::Rebound | RefKind::DeadEnd | RefKind::Page => {}
        }
        Ok(())
    }

    fn transfer(
        &mut self,
        plt: &PltTargets,
        text: &LinkedText,
        id: RegionId,
        found: &mut CodeRef,
    ) -> Attempt<()> {
        let (region, at, is_call) = (&text.regions[id], found.field, found.kind == RefKind::Call);
        let written = found.to;
        let stray = || {
            obstacle(format!(
                "the instruction at {at:#x} leads where none starts"
            ))
        };
        if !is_call
            && found.to == region.range.end
            && text.at(found.to).is_none_or(|next| next.is_blank())
        {
            if region.fde.is_none_or(|fde| fde.is_frameless) {
                self.join(text, id, RegionSurvey::following(text, id));
            }
            found.kind = RefKind::DeadEnd;
            return Ok(());
        }
        if text.find(found.to).is_none() {
            if found.kind == RefKind::ShortJump {
                return Err(stray());
            }
            match plt.entry(found.to).ok_or_else(stray)? {
                (_, PltTarget::Own(address)) => found.to = address,
                (slot, PltTarget::Symbol(symbol)) => {
                    if !plt.free_slots.contains(&slot) {
                        self.slots.insert(slot);
                    }
                    found.kind = RefKind::Plt(symbol.index() as u32);
                    return Ok(());
                }
            }
        }
        let to = self.past_padding(text, found.to).ok_or_else(stray)?;
        let target = text
            .find(to)
            .filter(|&target| text.regions[target].has_instruction_at(to))
            .ok_or_else(stray)?;
        if found.kind == RefKind::ShortJump {
            require!(
                text.regions[target].section == region.section,
                "the jump at {at:#x} leaves its section"
            );
            self.join(text, id, target);
        } else if to != written {
            (found.to, found.kind) = (to, RefKind::Rebound);
        }
        if is_call {
            // A call of the next instruction is for its return address, from which plain numbers
            // may lead anywhere.
            let follows = found.to == self.machine.return_address(found);
            require!(
                !(follows && target == id),
                "the call at {at:#x} takes its own address"
            );
            self.enter(text, target, to);
        } else {
            self.facts[target].is_jumped_to = true;
            if text.regions[target].fde.is_none() {
                self.facts[target].entries.insert(to);
            }
            self.jumps.push((id, to));
        }
        Ok(())
    }

    /// Where control gets to from `address`. An empty function or an unreachable label may lie in
    /// padding.
    fn past_padding(&self, text: &LinkedText, address: u64) -> Option<u64> {
        let id = text.find(address)?;
        if !text.regions[id].is_blank() {
            return Some(address);
        }
        text.regions[id..]
            .iter()
            .find(|region| !region.is_blank())
            .map(|region| region.range.start)
    }

    /// Notes that a function starts at `address`.
    fn enter(&mut self, text: &LinkedText, id: RegionId, address: u64) {
        self.facts[id].is_entered = true;
        match text.regions[id].fde {
            Some(_) if address != text.regions[id].range.start => {
                self.pin(id, "it is entered in the middle")
            }
            Some(_) => {}
            None => _ = self.facts[id].entries.insert(address),
        }
    }

    /// Notes an address that is taken. If it is not plainly a function's, it may be of data among
    /// the code, or be meant for data and lie outside it. Code that keeps its distance from the
    /// data is right in each case.
    fn address(
        &mut self,
        library: &InputLibrary,
        plt: &PltTargets,
        text: &LinkedText,
        address: u64,
        is_in_data: bool,
    ) -> Attempt<()> {
        let Some(id) = text.find(address) else {
            require!(
                plt.section_of(address).is_none(),
                "the address {address:#x} in its PLT is taken"
            );
            check_not_remade(library, address)?;
            check_not_end_of_code(library, address)?;
            self.named.insert(address);
            return Ok(());
        };
        let region = &text.regions[id];
        if region.starts_function(address) {
            self.facts[id].is_entered = true;
        } else if region.is_blank() {
            // A trap is where an empty function was, which is never called.
            if !self
                .machine
                .is_trap_fill(text.bytes_in(region.section, address..region.range.end))
            {
                self.pin(id, "the address of the padding before it is taken");
                self.join(text, id, RegionSurvey::following(text, id));
            }
        } else if is_in_data && region.fde.is_some() && region.has_instruction_at(address) {
            self.facts[id].doubt = Some("data holds the address of a label in it");
        } else if region.fde.is_some() {
            self.pin(id, "the address of a label in it is taken");
        } else {
            self.pin(
                id,
                "its address is taken, and it has no unwind data to show that it is a function",
            );
        }
        Ok(())
    }

    /// Notes what is known to be called from outside.
    fn function(&mut self, text: &LinkedText, address: u64) -> Attempt<()> {
        let stray = || {
            obstacle(format!(
                "no instruction starts at the function at {address:#x}"
            ))
        };
        let start = self.past_padding(text, address).ok_or_else(stray)?;
        let id = text
            .find(start)
            .filter(|&id| text.regions[id].has_instruction_at(start))
            .ok_or_else(stray)?;
        if start != address {
            self.redirects.insert(address, start);
        }
        self.enter(text, id, start);
        Ok(())
    }

    fn interface(
        &mut self,
        library: &InputLibrary,
        exports: &Exports,
        plt: &PltTargets,
        text: &LinkedText,
    ) -> Attempt<()> {
        let mut functions: FxHashSet<u64> = FxHashSet::default();
        for entry in library
            .symbols
            .iter()
            .filter(|entry| entry.symbol.scope != Scope::Local)
        {
            let SymbolValue::At(address) = entry.home else {
                continue;
            };
            let name = &entry.symbol.name;
            if text.find(address).is_none() {
                require!(
                    plt.section_of(address).is_none(),
                    "its symbol {name} is in its PLT"
                );
                self.named.insert(address);
            } else if entry.is_function() {
                functions.insert(address);
                self.names.entry(address).or_insert_with(|| name.clone());
            } else {
                require!(
                    entry.symbol.kind != SymbolKind::Object,
                    "its variable {name} lies among its code"
                );
                self.address(library, plt, text, address, false)?;
            }
        }
        functions.extend(
            [elf::DT_INIT, elf::DT_FINI]
                .into_iter()
                .filter_map(|tag| library.tag(tag)),
        );
        functions.extend(library.entry());
        functions.extend(resolvers(library).map(|(_, relocation)| relocation.addend as u64));
        let lists = [
            (elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
            (elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ];
        let lists = lists.map(|tags| {
            library
                .tag(tags.0)
                .zip(library.tag(tags.1))
                .map_or(0..0, |(at, size)| at..at.saturating_add(size))
        });
        for relocation in &library.relocations {
            match exports.bound_target(relocation) {
                Some(to) if lists.iter().any(|list| list.contains(&relocation.address)) => {
                    _ = functions.insert(to)
                }
                Some(to) if !functions.contains(&to) => {
                    self.address(library, plt, text, to, true)?
                }
                Some(_) => {}
                None => {
                    // An offset from a function would lead elsewhere once its code is compacted.
                    let is_function = library.symbols[relocation.symbol].is_function();
                    let is_own = library.symbols[relocation.symbol].is_defined();
                    require!(
                        !(is_function && is_own && relocation.addend != 0),
                        "it points into an exported function"
                    );
                }
            }
        }
        let mut functions = Vec::from_iter(functions);
        functions.sort_unstable();
        for address in functions {
            self.function(text, address)?;
        }
        Ok(())
    }

    /// With `-fnon-call-exceptions` a fault may throw, and the model gives handlers only to calls.
    fn exception_tables(&mut self, text: &LinkedText) {
        let tables =
            || (0..text.regions.len()).filter(|&id| text.regions[id].landing_pads.is_some());
        let mut kept: Vec<RegionId> = tables()
            .filter(|&id| guards_more_than_calls(&text.regions[id]))
            .collect();
        if kept.len() * RARE_FOR_TABLES >= tables().count() {
            kept = tables().collect();
        }
        for id in kept {
            self.keep(id, "it may be compiled with -fnon-call-exceptions");
        }
    }

    /// Pinned code may hold data, and what looks like a jump in it may be none. Its bytes are
    /// changed only for a jump to the very start of a function, so what else it seems to lead to is
    /// pinned too. So is all that it is joined with.
    pub fn spread_pins(&mut self, text: &LinkedText) {
        let mut pending: Vec<RegionId> = (0..text.regions.len())
            .filter(|&id| self.is_pinned(id))
            .collect();
        while let Some(id) = pending.pop() {
            let Some(hold) = self.facts[id].hold else {
                continue;
            };
            let before = id
                .checked_sub(1)
                .filter(|&before| self.facts[before].joins_next);
            let joined = before
                .into_iter()
                .chain(self.facts[id].joins_next.then_some(id + 1));
            let is_inner = |found: &&CodeRef| {
                found.kind.is_call_or_jump()
                    && text
                        .at(found.to)
                        .is_some_and(|it| it.fde.is_some() && !it.starts_function(found.to))
            };
            let reached = text.regions[id]
                .scan
                .refs
                .iter()
                .filter(is_inner)
                .filter_map(|found| text.find(found.to));
            for other in joined.chain(reached) {
                if !self.is_pinned(other) {
                    self.pin(other, hold.reason);
                    pending.push(other);
                }
            }
        }
    }
}

/// Whether a call site with a landing pad holds no call.
fn guards_more_than_calls(region: &Region) -> bool {
    let calls = &region.scan.calls;
    region.landing_pads.iter().flatten().any(|(site, _)| {
        let first_call = calls.get(calls.partition_point(|&at| at < site.start));
        first_call.is_none_or(|&at| at >= site.end)
    })
}

/// `.eh_frame` is written anew elsewhere. So the address where it starts may be taken only as the
/// end of the data before it.
fn check_not_remade(library: &InputLibrary, address: u64) -> Attempt<()> {
    let loaded = || library.sections.iter().filter(|it| it.is_loaded());
    let remade = loaded().find(|it| it.address == address && it.name == b".eh_frame");
    let Some(section) = remade else { return Ok(()) };
    let ends_data = loaded().any(|it| {
        it.kind == elf::SHT_PROGBITS && it.range().end == address && it.name != b".eh_frame_hdr"
    });
    require!(
        ends_data,
        "it takes the address of {}",
        section.name.escape_ascii()
    );
    Ok(())
}

/// A file may tell its code from its data by `etext`, which would move with the data.
fn check_not_end_of_code(library: &InputLibrary, address: u64) -> Attempt<()> {
    let last = library.sections.iter().rfind(|it| it.is_code());
    let is_end = last.is_some_and(|last| last.range().end == address);
    let starts_data = || {
        library
            .sections
            .iter()
            .any(|it| it.is_loaded() && it.address == address)
    };
    require!(
        !is_end || starts_data(),
        "it takes the address of the end of its code"
    );
    Ok(())
}
