//! How each region is reached, and what keeps it from moving.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Id, Name};
use sotrim_isa::Base;
use sotrim_isa::linked::{
    CodeRef, Ending, Hold, LARGEST_BIAS, LinkedCode, LinkedText, RefKind, Region, RegionId,
};

use super::plt::{PltTarget, PltTargets};
use super::references::OuterReferences;
use super::text::ScannedCode;
use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::model::word;
use crate::recover::read::{InputLibrary, notes};

/// No linker chains more veneers.
const MOST_VENEERS: usize = 4;
/// If one exception table in this many covers more than calls, the whole library is taken to be
/// compiled so.
const RARE_FOR_TABLES: usize = 50;

/// What the rest of the library shows of one region.
#[derive(Clone, Default)]
pub struct RegionFacts {
    /// Called, exported, or its address is taken.
    pub is_entered: bool,
    pub is_address_taken: bool,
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

/// On ARM, in either instruction set.
const CFI_ENTRY_SIZE: usize = 4;

pub struct RegionSurvey {
    machine: &'static dyn LinkedCode,
    /// The tag that the address of an entry of the new PLT has.
    stub_tag: u64,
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
    /// The entries of the old PLT that pinned code may still go to.
    pub forwarded: BTreeMap<u64, PltTarget>,
    /// A place in the old PLT that is no entry, and that pinned code seems to go to.
    pub inside_plt: Option<u64>,
    /// For each region: the jumps that now skip a change of instruction set, by their fields, each
    /// with where it used to go.
    pub detours: FxHashMap<RegionId, Vec<(u64, u64)>>,
}

impl RegionSurvey {
    /// Also rewrites the calls and jumps in `text` that go to the PLT or to padding, to say where
    /// control really goes.
    pub fn new(
        library: &InputLibrary,
        outer: &OuterReferences,
        plt: &PltTargets,
        code: &mut ScannedCode,
    ) -> Attempt<RegionSurvey> {
        let text = &mut code.text;
        let (redirects, named, jumps, slots, forwarded, detours) = Default::default();
        let facts = text.regions.iter().map(|region| RegionFacts {
            hold: region.scan.hold,
            ..RegionFacts::default()
        });
        let mut survey = RegionSurvey {
            machine: library.arch.machine().linked_code,
            stub_tag: library.arch.inst_set().address_tag().into(),
            facts: facts.collect(),
            redirects,
            names: outer.names.clone(),
            named,
            jumps,
            slots,
            forwarded,
            inside_plt: None,
            detours,
        };
        for id in 0..text.regions.len() {
            let mut refs = std::mem::take(&mut text.regions[id].scan.refs);
            for found in &mut refs {
                survey.instruction(library, plt, text, id, found)?;
            }
            text.regions[id].scan.refs = refs;
            survey.region(plt, text, id);
            if code.frames[id]
                .iter()
                .filter(|frame| frame.cie.is_some())
                .count()
                > 1
            {
                survey.keep(id, "several of its FDEs overlap");
            }
        }
        survey.outer_references(library, outer, plt, text)?;
        survey.pin_doubtful_entries(text);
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
    pub fn keep(&mut self, id: RegionId, reason: &'static str) {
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

    fn region(&mut self, plt: &PltTargets, text: &LinkedText, id: RegionId) {
        let region = &text.regions[id];
        let next = RegionSurvey::following(text, id);
        // No FDE shows where a traced function ends. Its last call may return, and its last literal
        // may start a table.
        let may_go_on = region.is_traced()
            && (text.regions[next].is_unknown()
                || (region.scan.ending == Ending::Call && text.regions[next].starts_in_frame()));
        if region.falls_through() || may_go_on {
            self.join(text, id, next);
        }
        // The jump table of `-fsanitize=cfi` has a symbol for each entry, and no FDE to show it whole.
        let is_entry = |it: &Region| {
            let is_jump = matches!(&it.scan.refs[..], [only] if only.kind == RefKind::Jump);
            it.is_traced() && it.size() == CFI_ENTRY_SIZE && is_jump
        };
        if is_entry(region) && text.regions.get(id + 1).is_some_and(is_entry) {
            self.join(text, id, id + 1);
            for entry in [id, id + 1] {
                self.keep(entry, "it may be in a row of jumps");
            }
        }
        if may_go_on {
            self.keep(id, "it may go on into what follows it");
        }
        self.named.extend(&region.scan.named);
        for lost in &region.scan.lost {
            for id in text.overlapping(lost.clone()) {
                self.pin(
                    id,
                    "code may form its address in a way that cannot be followed",
                );
            }
        }
        for &guess in &region.scan.guesses {
            self.guess(plt, text, id, guess);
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
                require!(
                    plt.section_of(found.to).is_none(),
                    "the instruction at {at:#x} reads its PLT"
                );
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
                // GNU ld lets an entry of the PLT stand for the address of an ifunc.
                if found.fixup == word(4, Base::Place)
                    && !region.is_traced()
                    && let Some(PltTarget::Symbol(symbol)) = self.through_plt(plt, found.to)
                {
                    found.kind = RefKind::Plt(symbol.index() as u32);
                    return Ok(());
                }
                self.facts[id].names_own_label |=
                    region.range.contains(&found.to) && !region.starts_function(found.to);
                self.address(library, plt, text, found.to, false)?;
            }
            RefKind::Page | RefKind::GotBase | RefKind::FromGot => {}
            RefKind::Plt(_) | RefKind::Rebound | RefKind::DeadEnd | RefKind::Unchanged => {}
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
            && region.untagged(found.to) == region.range.end
            && text.at(found.to).is_none_or(|next| next.is_blank())
        {
            if region.fde.is_none_or(|fde| fde.is_frameless) {
                self.join(text, id, RegionSurvey::following(text, id));
            }
            found.kind = RefKind::DeadEnd;
            return Ok(());
        }
        for _ in 0..MOST_VENEERS {
            let veneer = text.at(found.to).and_then(|it| it.scan.veneer);
            found.to = veneer
                .filter(|_| found.kind != RefKind::ShortJump)
                .unwrap_or(found.to);
        }
        let callee = match text.find(found.to) {
            Some(_) => PltTarget::Own(found.to),
            None => self.through_plt(plt, found.to).ok_or_else(stray)?,
        };
        let goal = match callee {
            PltTarget::Own(address) => address,
            PltTarget::Symbol(_) => self.stub_tag,
        };
        let tag = |address: u64| address - region.untagged(address);
        if !is_call && tag(goal) != tag(region.entry()) {
            self.detours.entry(id).or_default().push((at, written));
        }
        if let PltTarget::Symbol(symbol) = callee {
            found.kind = RefKind::Plt(symbol.index() as u32);
            return Ok(());
        }
        let to = self.past_padding(text, goal).ok_or_else(stray)?;
        let target = text.find(to).ok_or_else(stray)?;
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
            let follows = region.untagged(found.to) == self.machine.return_address(found);
            require!(
                !(follows && target == id),
                "the call at {at:#x} takes its own address"
            );
            self.enter(text, target, to);
        } else {
            self.facts[target].is_jumped_to = true;
            self.keep_veneer(text, target);
            if text.regions[target].fde.is_none() {
                self.facts[target].entries.insert(to);
            }
            self.jumps.push((id, to));
        }
        Ok(())
    }

    /// What the PLT entry at `address` leads to, if there is one.
    pub fn through_plt(&mut self, plt: &PltTargets, address: u64) -> Option<PltTarget> {
        let (slot, callee) = plt.entry(address)?;
        if matches!(callee, PltTarget::Symbol(_)) && !plt.free_slots.contains(&slot) {
            self.slots.insert(slot);
        }
        Some(callee)
    }

    /// A veneer goes, unless something still leads to it.
    fn keep_veneer(&mut self, text: &LinkedText, id: RegionId) {
        if text.regions[id].scan.veneer.is_some() {
            self.pin(id, "it is a veneer that is still in use");
        }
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
            .map(Region::entry)
    }

    /// Notes that a function starts at `address`.
    fn enter(&mut self, text: &LinkedText, id: RegionId, address: u64) {
        self.facts[id].is_entered = true;
        self.keep_veneer(text, id);
        match text.regions[id].fde {
            Some(_) if address != text.regions[id].entry() => {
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
            self.facts[id].is_address_taken = true;
        } else if region.is_blank() {
            // A trap is where an empty function was, which is never called.
            if !self
                .machine
                .is_trap_fill(text.bytes_in(region.section, address..region.range.end))
            {
                self.pin(id, "the address of the padding before it is taken");
                self.join(text, id, RegionSurvey::following(text, id));
            }
        } else if is_in_data
            && region.fde.is_some()
            && (region.scan.indirect.has_jump || region.starts_in_frame())
            && region.has_instruction_at(region.tagged(address))
            && address != region.range.start
        {
            self.facts[id].doubt = Some("data holds the address of a label in it");
        } else if region.fde.is_some() {
            self.pin(id, "the address of a label in it is taken");
            let meant = text
                .overlapping(address..address + LARGEST_BIAS)
                .filter(|_| !is_in_data);
            for id in meant.filter(|&id| text.regions[id].fde.is_some()) {
                self.pin(id, "an address just before it is taken");
            }
        } else {
            self.pin(
                id,
                "its address is taken, and it has no unwind data to show that it is a function",
            );
        }
        Ok(())
    }

    /// Notes what is known to be called from outside.
    pub fn function(&mut self, text: &LinkedText, address: u64) -> Attempt<()> {
        let stray = || {
            obstacle(format!(
                "no instruction starts at the function at {address:#x}"
            ))
        };
        let start = self.past_padding(text, address).ok_or_else(stray)?;
        let id = text.find(start).ok_or_else(stray)?;
        if start != address {
            self.redirects.insert(address, start);
        }
        self.enter(text, id, start);
        Ok(())
    }

    fn outer_references(
        &mut self,
        library: &InputLibrary,
        outer: &OuterReferences,
        plt: &PltTargets,
        text: &LinkedText,
    ) -> Attempt<()> {
        for &address in &outer.symbols {
            if text.find(address).is_some() {
                self.address(library, plt, text, address, false)?;
            }
            require!(plt.section_of(address).is_none(), "a symbol is in its PLT");
            self.named.insert(address);
        }
        for &address in &outer.pointers {
            self.address(library, plt, text, address, true)?;
        }
        for &address in &outer.functions {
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
}

/// Whether a call site with a landing pad holds no call.
fn guards_more_than_calls(region: &Region) -> bool {
    let calls = &region.scan.calls;
    region.landing_pads.iter().flatten().any(|(site, _)| {
        let first_call = calls.get(calls.partition_point(|&at| at < site.start));
        first_call.is_none_or(|&at| at >= site.end)
    })
}

/// The unwind tables are written anew elsewhere. So the address where they start may be taken only
/// as the end of the data before them.
fn check_not_remade(library: &InputLibrary, address: u64) -> Attempt<()> {
    let loaded = || library.sections.iter().filter(|it| it.is_loaded());
    let remade = loaded()
        .find(|it| it.address == address && matches!(it.name, b".eh_frame" | b".ARM.exidx"));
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
