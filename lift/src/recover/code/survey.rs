//! How each region is reached, and what keeps it from moving.

use std::collections::BTreeSet;

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Name, Scope, SymbolKind};

use super::Hold;
use super::aarch64::PAGE;
use super::calls::{Callee, Calls};
use super::text::{How, RegionId, Text, Use};
use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::exports::Exports;
use crate::recover::model::resolvers;
use crate::recover::read::{Home, Library, notes};

/// What fills the gaps between x86 functions where nothing runs on.
const TRAP: u8 = 0xcc;
/// In a library where this share of the exception tables cover more than calls, all are taken to.
const RARE_FOR_TABLES: usize = 50;

#[derive(Clone, Default)]
pub struct Standing {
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

pub struct Survey {
    pub standings: Vec<Standing>,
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

impl Survey {
    /// Also leads the uses of the PLT and of padding to where control really goes.
    pub fn new(library: &Library, exports: &Exports, calls: &Calls, text: &mut Text) -> Attempt<Survey> {
        let (redirects, names, named, jumps, slots) = Default::default();
        let standings = vec![Standing::default(); text.regions.len()];
        let mut survey = Survey { standings, redirects, names, named, jumps, slots };
        for id in 0..text.regions.len() {
            let mut uses = std::mem::take(&mut text.regions[id].scan.uses);
            uses.iter_mut().try_for_each(|found| survey.instruction(library, calls, text, id, found))?;
            text.regions[id].scan.uses = uses;
            survey.region(text, id);
        }
        survey.interface(library, exports, calls, text)?;
        survey.exception_tables(text);
        for (_, probe) in notes::probe_addresses(library) {
            text.find(probe).into_iter().for_each(|id| survey.keep(id, "it has a probe point"));
        }
        Ok(survey)
    }

    fn keep(&mut self, id: RegionId, reason: &'static str) {
        self.standings[id].hold.get_or_insert(Hold { reason, pins: false });
    }

    pub fn pin(&mut self, id: RegionId, reason: &'static str) {
        if !self.is_pinned(id) {
            self.standings[id].hold = Some(Hold { reason, pins: true });
        }
    }

    pub fn is_pinned(&self, id: RegionId) -> bool {
        self.standings[id].hold.is_some_and(|hold| hold.pins)
    }

    fn join(&mut self, text: &Text, one: RegionId, other: RegionId) {
        let ids = one.min(other)..one.max(other);
        if text.regions[one].section == text.regions[other].section {
            self.standings[ids].iter_mut().for_each(|standing| standing.joins_next = true);
        }
    }

    /// The first region after `id` that is not padding, or else the last of its section.
    fn following(text: &Text, id: RegionId) -> RegionId {
        let later =
            (id + 1..text.regions.len()).take_while(|&next| text.regions[next].section == text.regions[id].section);
        later.clone().find(|&next| !text.regions[next].is_blank()).or(later.last()).unwrap_or(id)
    }

    fn region(&mut self, text: &Text, id: RegionId) {
        let region = &text.regions[id];
        if region.runs_on() {
            self.join(text, id, Survey::following(text, id));
        }
        self.named.extend(&region.scan.named);
        for &page in &region.scan.lost_pages {
            let reason = "code forms the address of its page in a way that cannot be followed";
            text.overlapping(page..page.saturating_add(PAGE)).for_each(|id| self.pin(id, reason));
        }
        if region.scan.transfers.computed && !region.scan.uses.iter().any(|found| found.how == How::TableBase) {
            self.standings[id].doubt = Some("it computes where it jumps to");
        }
    }

    fn instruction(
        &mut self,
        library: &Library,
        calls: &Calls,
        text: &Text,
        id: RegionId,
        found: &mut Use,
    ) -> Attempt<()> {
        let (region, at) = (&text.regions[id], found.field);
        match found.how {
            How::Call | How::Jump | How::ShortJump => return self.transfer(calls, text, id, found),
            How::TableBase if region.fde.is_some() => self.standings[id].names_own_label = true,
            How::Access => {
                let is_code = library.load_of(found.to).is_some_and(|load| load.flags & elf::PF_X.0 != 0)
                    && (text.find(found.to).is_some() || calls.section_of(found.to).is_some());
                require!(!is_code, "the instruction at {at:#x} reads code as data");
                require!(!calls.free_slots.contains(&found.to), "the instruction at {at:#x} reads a slot of the PLT");
                self.named.insert(found.to);
            }
            How::Address | How::TableBase => {
                // Code for the large model adds plain numbers to its own address, and reaches anything that way.
                let is_base = region.scan.has_wide_distance && region.range.contains(&found.to);
                require!(!is_base, "the instruction at {at:#x} takes its own address");
                self.standings[id].names_own_label |=
                    region.range.contains(&found.to) && !region.starts_function(found.to);
                self.address(library, calls, text, found.to, false)?;
            }
            How::Stub(_) | How::Rebound | How::DeadEnd | How::Page => {}
        }
        Ok(())
    }

    fn transfer(&mut self, calls: &Calls, text: &Text, id: RegionId, found: &mut Use) -> Attempt<()> {
        let (region, at, is_call) = (&text.regions[id], found.field, found.how == How::Call);
        let written = found.to;
        let stray = || obstacle(format!("the instruction at {at:#x} leads where none starts"));
        if !is_call && found.to == region.range.end && text.at(found.to).is_none_or(|next| next.is_blank()) {
            if region.fde.is_none_or(|fde| fde.is_frameless()) {
                self.join(text, id, Survey::following(text, id));
            }
            found.how = How::DeadEnd;
            return Ok(());
        }
        if text.find(found.to).is_none() {
            match calls.entry(found.to).filter(|_| found.how != How::ShortJump).ok_or_else(stray)? {
                (_, Callee::Own(address)) => found.to = address,
                (slot, Callee::Symbol(symbol)) => {
                    self.slots.extend((!calls.free_slots.contains(&slot)).then_some(slot));
                    found.how = How::Stub(symbol);
                    return Ok(());
                }
            }
        }
        let to = self.past_padding(text, found.to).ok_or_else(stray)?;
        let target = text.find(to).filter(|&target| text.regions[target].has_instruction_at(to)).ok_or_else(stray)?;
        if found.how == How::ShortJump {
            require!(text.regions[target].section == region.section, "the jump at {at:#x} leaves its section");
            self.join(text, id, target);
        } else if to != written {
            (found.to, found.how) = (to, How::Rebound);
        }
        if is_call {
            // It would find data, or other code, by plain numbers from its return address.
            let follows = found.to == at + if found.bias == 0 { 4 } else { u64::from(found.bias.unsigned_abs()) };
            require!(!(follows && target == id), "the call at {at:#x} takes its own address");
            self.enter(text, target, to);
        } else {
            self.standings[target].is_jumped_to = true;
            self.standings[target].entries.extend(text.regions[target].fde.is_none().then_some(to));
            self.jumps.push((id, to));
        }
        Ok(())
    }

    /// Where control gets to from `address`. An empty function or an unreachable label may lie in padding.
    fn past_padding(&self, text: &Text, address: u64) -> Option<u64> {
        let id = text.find(address)?;
        if !text.regions[id].is_blank() {
            return Some(address);
        }
        text.regions[id..].iter().find(|region| !region.is_blank()).map(|region| region.range.start)
    }

    /// Notes that a function starts at `address`.
    fn enter(&mut self, text: &Text, id: RegionId, address: u64) {
        self.standings[id].is_entered = true;
        match text.regions[id].fde {
            Some(_) if address != text.regions[id].range.start => self.pin(id, "it is entered in the middle"),
            Some(_) => {}
            None => _ = self.standings[id].entries.insert(address),
        }
    }

    /// Notes an address that is taken. If it is not plainly a function's, it may be of data among the code, or be meant
    /// for data and lie outside it. Code that keeps its distance from the data is right in each case.
    fn address(
        &mut self,
        library: &Library,
        calls: &Calls,
        text: &Text,
        address: u64,
        is_in_data: bool,
    ) -> Attempt<()> {
        let Some(id) = text.find(address) else {
            require!(calls.section_of(address).is_none(), "the address {address:#x} in its PLT is taken");
            let is_moved = |it: &&crate::recover::read::Section| {
                it.is_loaded() && (it.kind == elf::SHT_NOTE || it.name == b".eh_frame")
            };
            if let Some(section) = library.sections.iter().filter(is_moved).find(|it| it.address == address) {
                let ends_data = |it: &crate::recover::read::Section| {
                    it.kind == elf::SHT_PROGBITS
                        && it.is_loaded()
                        && it.range().end == address
                        && it.name != b".eh_frame_hdr"
                };
                require!(
                    library.sections.iter().any(ends_data),
                    "it takes the address of {}",
                    section.name.escape_ascii()
                );
            }
            self.named.insert(address);
            return Ok(());
        };
        let region = &text.regions[id];
        if region.starts_function(address) {
            self.standings[id].is_entered = true;
        } else if region.is_blank() {
            // A trap is where an empty function was, which is never called.
            if text.bytes_in(region.section, address..address + 1) != [TRAP] {
                self.pin(id, "the address of the padding before it is taken");
                self.join(text, id, Survey::following(text, id));
            }
        } else if is_in_data && region.fde.is_some() && region.has_instruction_at(address) {
            self.standings[id].doubt = Some("data holds the address of a label in it");
        } else if region.fde.is_some() {
            self.pin(id, "the address of a label in it is taken");
        } else {
            self.pin(id, "its address is taken, and it has no unwind data to show that it is a function");
        }
        Ok(())
    }

    /// Notes what is known to be called from outside.
    fn function(&mut self, text: &Text, address: u64) -> Attempt<()> {
        let stray = || obstacle(format!("no instruction starts at the function at {address:#x}"));
        let start = self.past_padding(text, address).ok_or_else(stray)?;
        let id = text.find(start).filter(|&id| text.regions[id].has_instruction_at(start)).ok_or_else(stray)?;
        self.redirects.extend((start != address).then_some((address, start)));
        self.enter(text, id, start);
        Ok(())
    }

    fn interface(&mut self, library: &Library, exports: &Exports, calls: &Calls, text: &Text) -> Attempt<()> {
        let mut functions: FxHashSet<u64> = FxHashSet::default();
        for entry in library.symbols.iter().filter(|entry| entry.symbol.scope != Scope::Local) {
            let Home::At(address) = entry.home else { continue };
            let name = &entry.symbol.name;
            if text.find(address).is_none() {
                require!(calls.section_of(address).is_none(), "its symbol {name} is in its PLT");
                self.named.insert(address);
            } else if entry.is_function() {
                functions.insert(address);
                self.names.entry(address).or_insert_with(|| name.clone());
            } else {
                require!(entry.symbol.kind != SymbolKind::Object, "its variable {name} lies among its code");
                self.address(library, calls, text, address, false)?;
            }
        }
        functions.extend([elf::DT_INIT, elf::DT_FINI].into_iter().filter_map(|tag| library.tag(tag)));
        functions.extend(resolvers(library).map(|(_, relocation)| relocation.addend as u64));
        let lists = [(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ), (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ)];
        let lists = lists.map(|tags| {
            library.tag(tags.0).zip(library.tag(tags.1)).map_or(0..0, |(at, size)| at..at.saturating_add(size))
        });
        for relocation in &library.relocations {
            match exports.bound_target(relocation) {
                Some(to) if lists.iter().any(|list| list.contains(&relocation.address)) => _ = functions.insert(to),
                Some(to) if !functions.contains(&to) => self.address(library, calls, text, to, true)?,
                Some(_) => {}
                None => {
                    // The code after an exported function will be other code.
                    let is_function = library.symbols[relocation.symbol].is_function();
                    let is_own = library.symbols[relocation.symbol].is_defined();
                    require!(!(is_function && is_own && relocation.addend != 0), "it points into an exported function");
                }
            }
        }
        let mut functions = Vec::from_iter(functions);
        functions.sort_unstable();
        functions.into_iter().try_for_each(|address| self.function(text, address))
    }

    /// With `-fnon-call-exceptions` a fault may throw, and the model gives handlers only to calls.
    fn exception_tables(&mut self, text: &Text) {
        let tables =
            || text.regions.iter().enumerate().filter_map(|(id, region)| Some((id, region, region.lsda.as_ref()?)));
        let unusual = tables().filter(|(_, region, lsda)| {
            let calls = &region.scan.calls;
            lsda.landings.iter().any(|(range, _)| {
                calls.get(calls.partition_point(|&at| at < range.start)).is_none_or(|&at| at >= range.end)
            })
        });
        let mut kept: Vec<RegionId> = unusual.map(|(id, ..)| id).collect();
        if kept.len() * RARE_FOR_TABLES >= tables().count() {
            kept = tables().map(|(id, ..)| id).collect();
        }
        kept.into_iter().for_each(|id| self.keep(id, "it may be compiled with -fnon-call-exceptions"));
    }

    /// Pinned code may hold data, and what looks like a jump in it may be none. Its bytes are changed only for a jump
    /// to the very start of a function, so what else it seems to lead to is pinned too. So is all that it is joined with.
    pub fn spread_pins(&mut self, text: &Text) {
        let mut pending: Vec<RegionId> = (0..text.regions.len()).filter(|&id| self.is_pinned(id)).collect();
        while let Some(id) = pending.pop() {
            let Some(hold) = self.standings[id].hold else { continue };
            let before = id.checked_sub(1).filter(|&before| self.standings[before].joins_next);
            let joined = before.into_iter().chain(self.standings[id].joins_next.then_some(id + 1));
            let is_inner = |found: &&Use| {
                let is_transfer = matches!(found.how, How::Call | How::Jump);
                is_transfer && text.at(found.to).is_some_and(|it| it.fde.is_some() && !it.starts_function(found.to))
            };
            let reached = text.regions[id].scan.uses.iter().filter(is_inner).filter_map(|found| text.find(found.to));
            for other in joined.chain(reached) {
                if !self.is_pinned(other) {
                    self.pin(other, hold.reason);
                    pending.push(other);
                }
            }
        }
    }
}
