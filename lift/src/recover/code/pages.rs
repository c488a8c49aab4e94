//! Pairs each `adrp` with the instructions that complete its address.
//!
//! Data slides by whole pages, so its pairs need not be known, except for the lifter to see a jump table. Code moves by
//! any distance. A compiler forms a page for one symbol, and only copies, spills or completes it. So a page of code is
//! followed to all its uses, and if any is not understood, the code in that page is pinned.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use smallvec::SmallVec;
use sotrim_isa::aarch64::{CONVENTION, Field};
use sotrim_isa::{Base, Flow, Reg, RegSet};

use super::aarch64::{Behaviour, PAGE, Word, fixup, words};
use super::text::{How, Region, Text, Use};
use crate::recover::places::FILE_HEADER_SIZE;
use crate::recover::read::Library;

/// A register that may hold the page from the `adrp` with this index.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Holding {
    reg: Reg,
    adrp: usize,
    page: u64,
    /// Whether it holds that page on every path. Some paths are false, such as those past a call that never returns.
    is_certain: bool,
}

type State = SmallVec<[Holding; 4]>;

struct Completion {
    index: usize,
    to: u64,
    /// Otherwise it is a load or a store.
    is_sum: bool,
    is_certain: bool,
}

#[derive(Default)]
struct Fate {
    completions: Vec<Completion>,
    escapes: bool,
}

struct Context<'a> {
    library: &'a Library<'a>,
    text: &'a Text<'a>,
    /// What a call of each region may change. gcc keeps values in the rest.
    clobbers: Vec<RegSet>,
    has_descriptors: bool,
}

pub fn pair(library: &Library, text: &mut Text) {
    let descriptor = library.arch.stubs().loader().relocations.tls_descriptor;
    let has_descriptors = library.relocations.iter().chain(&library.call_relocations).any(|it| it.number == descriptor);
    let context = Context { library, text, clobbers: clobbers(text), has_descriptors };
    let found: Vec<_> = text.regions.par_iter().map(|region| context.pair(region)).collect();
    for (region, (uses, named, lost)) in text.regions.iter_mut().zip(found) {
        region.scan.uses.extend(uses);
        region.scan.uses.sort_by_key(|found| found.field);
        (region.scan.named, region.scan.lost_pages) = (named, lost);
    }
}

fn clobbers(text: &Text) -> Vec<RegSet> {
    let own = |region: &Region| {
        let behaviours = words(text.bytes(region)).into_iter().map(Word::behaviour);
        let leaves =
            region.scan.uses.iter().any(|it| matches!(it.how, How::Call | How::Jump) && text.find(it.to).is_none());
        let writes = behaviours.fold(RegSet::EMPTY, |writes, it| match it.flow {
            Flow::CallIndirect | Flow::JumpIndirect => writes | !CONVENTION.callee_saved,
            _ => writes | it.writes,
        });
        let writes = if region.scan.is_helper { writes } else { writes - CONVENTION.callee_saved };
        if leaves || region.runs_on() { writes | !CONVENTION.callee_saved } else { writes }
    };
    let mut clobbers: Vec<RegSet> = text.regions.par_iter().map(own).collect();
    let mut callers = vec![Vec::new(); clobbers.len()];
    for (id, region) in text.regions.iter().enumerate() {
        let callees = region.scan.uses.iter().filter(|it| matches!(it.how, How::Call | How::Jump));
        callees.filter_map(|it| text.find(it.to)).for_each(|callee| callers[callee].push(id));
    }
    let mut pending: Vec<usize> = (0..clobbers.len()).collect();
    while let Some(callee) = pending.pop() {
        for &caller in &callers[callee] {
            let is_helper = text.regions[caller].scan.is_helper;
            let added = if is_helper { clobbers[callee] } else { clobbers[callee] - CONVENTION.callee_saved };
            if !clobbers[caller].covers(added) {
                clobbers[caller] |= added;
                pending.push(caller);
            }
        }
    }
    clobbers
}

impl Context<'_> {
    /// The first page counts too, since the file header stays there when the data slides.
    fn holds_code(&self, page: u64) -> bool {
        let overlaps = |it: &crate::recover::read::Section| {
            it.is_code() && it.address < page.saturating_add(PAGE) && page < it.range().end
        };
        page == 0 || self.library.sections.iter().any(overlaps)
    }

    fn is_code(&self, address: u64) -> bool {
        address < FILE_HEADER_SIZE
            || self.library.sections.iter().any(|it| it.is_code() && it.range().contains(&address))
    }

    /// The region's uses of pages, the addresses that it may form, and the pages that were lost.
    fn pair(&self, region: &Region) -> (Vec<Use>, Vec<u64>, Vec<u64>) {
        let words = words(self.text.bytes(region));
        let address = |index: usize| region.range.start + 4 * index as u64;
        let pages = words.iter().enumerate().filter_map(|(index, word)| Some((index, word.page(address(index))?)));
        let pages: BTreeMap<usize, u64> = pages.collect();
        let is_followed = |page: u64| region.scan.transfers.has_jump || self.holds_code(page);
        let followed = pages.iter().filter(|(_, page)| is_followed(**page)).map(|(&index, _)| (index, Fate::default()));
        let fates = Walk::run(self, region, &words, followed.collect());

        let (mut uses, mut named, mut lost) = (BTreeMap::new(), Vec::new(), Vec::new());
        for (&index, &page) in &pages {
            let mut add = |index, to, how, field, base| {
                uses.insert(index, Use { field: address(index), to, how, fixup: fixup(field, base), bias: 0 });
            };
            add(index, page, How::Page, Field::Page, Base::PlacePage);
            let Some(fate) = fates.get(&index) else { continue };
            named.extend(fate.completions.iter().filter(|it| it.is_sum).map(|it| it.to));
            match self.target(page, fate) {
                Ok(Some(to)) => {
                    add(index, to, How::Address, Field::Page, Base::PlacePage);
                    let sums = fate.completions.iter().filter(|it| it.is_sum && it.to == to);
                    sums.for_each(|sum| add(sum.index, to, How::Address, Field::InPage(0), Base::Zero));
                }
                Ok(None) => {}
                Err(Lost::Page) => lost.push(page),
                Err(Lost::ReadsCode(to)) => add(index, to, How::Access, Field::Page, Base::PlacePage),
            }
        }
        (uses.into_values().collect(), named, lost)
    }

    /// The one address that a page is formed for. `None` for data that can do without.
    fn target(&self, page: u64, fate: &Fate) -> Result<Option<u64>, Lost> {
        let starts_function = |to: u64| self.text.at(to).is_some_and(|region| region.starts_function(to));
        let is_real = |it: &&Completion| it.is_certain || (it.is_sum && starts_function(it.to));
        let mut real: Vec<_> = fate.completions.iter().filter(is_real).collect();
        let is_doubtful = real.is_empty();
        if is_doubtful {
            real = fate.completions.iter().collect();
        }
        let only = real.first().map(|first| first.to).filter(|&to| real.iter().all(|it| it.is_sum && it.to == to));
        if let Some(access) = real.iter().find(|it| it.is_certain && !it.is_sum && self.is_code(it.to)) {
            return Err(Lost::ReadsCode(access.to));
        }
        if !self.holds_code(page) || (!real.is_empty() && !real.iter().any(|it| self.is_code(it.to))) {
            return Ok(only.filter(|_| !fate.escapes));
        }
        only.filter(|_| !fate.escapes && !is_doubtful).map(Some).ok_or(Lost::Page)
    }

    /// The registers from which the code at `to` might take a page.
    fn takes(&self, to: u64, is_call: bool) -> RegSet {
        let Some(region) = self.text.at(to) else { return RegSet::EMPTY };
        if !is_call && !region.fde.is_some_and(|fde| to == fde.code.start && !fde.starts_in_frame()) {
            return RegSet::ALL;
        }
        let (mut taken, mut written) = (RegSet::EMPTY, RegSet::EMPTY);
        let end = region.range.end.min(to + 256);
        for word in words(self.text.bytes_in(region.section, to..end)) {
            let Behaviour { flow, reads, writes, stores, .. } = word.behaviour();
            let is_save = stores && !region.scan.is_helper;
            taken |= (if is_save { reads - CONVENTION.callee_saved } else { reads }) - written;
            written |= writes;
            if flow != Flow::Next {
                break;
            }
        }
        taken
    }
}

enum Lost {
    Page,
    ReadsCode(u64),
}

/// Follows the pages through one region.
struct Walk<'a> {
    context: &'a Context<'a>,
    region: &'a Region<'a>,
    words: &'a [Word],
    behaviours: Vec<Behaviour>,
    /// For each instruction that control reaches other than from the one before, the state there once it is reached.
    leaders: BTreeMap<usize, Option<State>>,
    ready: BTreeSet<usize>,
    /// What holds at the jumps through registers, whose cases are not known yet.
    dispatched: Option<State>,
    /// The leaders that nothing else reaches, which so must be cases.
    cases: Vec<usize>,
    fates: BTreeMap<usize, Fate>,
    is_settled: bool,
}

/// Returns whether `known` changed.
fn join(known: &mut Option<State>, new: &State) -> bool {
    let Some(old) = known else { return known.replace(new.clone()).is_none() };
    let before = old.clone();
    let is_certain_in = |state: &State, held: &Holding| {
        state.iter().any(|other| (other.reg, other.page, other.is_certain) == (held.reg, held.page, true))
    };
    old.extend(new.iter().copied().filter(|held| !before.iter().any(|it| (it.reg, it.adrp) == (held.reg, held.adrp))));
    old.iter_mut().for_each(|held| held.is_certain = is_certain_in(&before, held) && is_certain_in(new, held));
    *old != before
}

impl<'a> Walk<'a> {
    fn run(
        context: &'a Context,
        region: &'a Region,
        words: &'a [Word],
        fates: BTreeMap<usize, Fate>,
    ) -> BTreeMap<usize, Fate> {
        if fates.is_empty() {
            return fates;
        }
        let behaviours = words.iter().map(|word| word.behaviour()).collect();
        let (leaders, ready, dispatched, cases) = Default::default();
        let mut walk =
            Walk { context, region, words, behaviours, leaders, ready, dispatched, cases, fates, is_settled: false };
        let after = (0..words.len()).filter(|&index| index == 0 || walk.behaviours[index - 1].flow != Flow::Next);
        let targets = (0..words.len()).filter_map(|index| walk.index_of(walk.destination(index)?));
        let pads = region.lsda.iter().flat_map(|lsda| &lsda.landings).filter_map(|(_, pad)| walk.index_of(*pad));
        walk.leaders = after.chain(targets).chain(pads).map(|index| (index, None)).collect();

        walk.reach(0, &State::new());
        let starts: Vec<usize> = walk.leaders.keys().copied().collect();
        for &start in &starts {
            walk.settle();
            // Padding that runs on into a label is no case.
            let end = walk.leaders.range(start + 1..).next().map_or(words.len(), |(&next, _)| next);
            if walk.leaders[&start].is_none() && !words[start..end].iter().all(|word| word.is_padding()) {
                walk.cases.push(start);
                walk.reach(start, &walk.dispatched.clone().unwrap_or_default());
            }
        }
        walk.settle();
        walk.is_settled = true;
        starts.into_iter().for_each(|start| walk.block(start));
        walk.fates
    }

    fn address(&self, index: usize) -> u64 {
        self.region.range.start + 4 * index as u64
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        self.region.range.contains(&address).then(|| (address - self.region.range.start) as usize / 4)
    }

    fn destination(&self, index: usize) -> Option<u64> {
        self.words[index]
            .relative(self.address(index))
            .filter(|it| matches!(it.how, How::Call | How::Jump))
            .map(|it| it.to)
    }

    fn settle(&mut self) {
        while let Some(start) = self.ready.pop_first() {
            self.block(start);
        }
    }

    fn reach(&mut self, index: usize, state: &State) {
        if !self.is_settled && self.leaders.get_mut(&index).is_some_and(|known| join(known, state)) {
            self.ready.insert(index);
        }
    }

    /// A case that is also reached in another way has the same pages that way, or it could not use them.
    fn dispatch(&mut self, state: &State) {
        if self.is_settled || !join(&mut self.dispatched, state) {
            return;
        }
        let state = self.dispatched.clone().unwrap_or_default();
        self.cases.clone().into_iter().for_each(|case| self.reach(case, &state));
        if state.iter().any(|held| self.context.holds_code(held.page)) {
            self.ready.extend(self.leaders.keys());
        }
    }

    fn escape(&mut self, state: &State, regs: RegSet) {
        for held in state.iter().filter(|held| self.is_settled && regs.contains(held.reg)) {
            self.fates.entry(held.adrp).or_default().escapes = true;
        }
    }

    fn block(&mut self, start: usize) {
        let Some(mut state) = self.leaders[&start].clone() else { return };
        // What follows a call that never returns may be a case as well.
        if start > 0 && self.behaviours[start - 1].flow.is_call() {
            let known = state.clone();
            let is_new =
                |held: &&Holding| self.context.holds_code(held.page) && !known.iter().any(|it| it.reg == held.reg);
            state.extend(
                self.dispatched.iter().flatten().filter(is_new).map(|&held| Holding { is_certain: false, ..held }),
            );
        }
        for index in start..self.words.len() {
            if index > start && self.leaders.contains_key(&index) {
                return self.reach(index, &state);
            }
            self.step(index, &mut state);
            let (flow, to) = (self.behaviours[index].flow, self.destination(index));
            match (flow, to.map(|to| (to, self.index_of(to)))) {
                (Flow::Call | Flow::CallIndirect, _) => self.call(index, to, &mut state),
                (_, Some((_, Some(target)))) => self.reach(target, &state),
                (_, Some((to, None))) if !state.is_empty() && to != self.region.range.end => {
                    self.escape(&state, self.context.takes(to, false));
                }
                (Flow::JumpIndirect, _) => self.dispatch(&state),
                (Flow::Return, _) if self.region.scan.is_helper => self.escape(&state, RegSet::ALL),
                _ => {}
            }
            if flow.ends_block() && flow != Flow::Branch {
                return;
            }
        }
        if self.region.runs_on() {
            self.escape(&state, RegSet::ALL);
        }
    }

    fn step(&mut self, index: usize, state: &mut State) {
        let (word, behaviour) = (self.words[index], self.behaviours[index]);
        let mut made = State::new();
        for held in state.iter().filter(|held| behaviour.reads.contains(held.reg)) {
            if word.copied() == Some(held.reg) {
                made.push(Holding { reg: word.reg(0), ..*held });
                continue;
            }
            let Some(fate) = self.fates.get_mut(&held.adrp).filter(|_| self.is_settled) else { continue };
            let is_base = word.reg(5) == held.reg;
            let is_stored = behaviour.stores && (!is_base || word.reg(0) == held.reg);
            match word.added().or(word.accessed()).filter(|_| is_base && !is_stored) {
                Some(offset) => {
                    let (to, is_sum, is_certain) =
                        (held.page.wrapping_add(offset), word.added().is_some(), held.is_certain);
                    fate.completions.push(Completion { index, to, is_sum, is_certain });
                }
                None => fate.escapes |= held.is_certain || is_stored || word.passes_on() || !behaviour.is_known,
            }
        }
        state.retain(|held| !behaviour.writes.contains(held.reg));
        state.extend(made);
        if let Some(page) = word.page(self.address(index)).filter(|_| self.fates.contains_key(&index)) {
            state.push(Holding { reg: word.reg(0), adrp: index, page, is_certain: true });
        }
    }

    fn call(&mut self, index: usize, to: Option<u64>, state: &mut State) {
        let (context, address) = (self.context, self.address(index));
        if let Some(to) = to.filter(|_| self.is_settled && !state.is_empty()) {
            self.escape(state, context.takes(to, true));
        }
        // A TLS descriptor is called right after its address is completed in `x0`, and changes nothing else.
        let result = Reg::general(0);
        let follows_descriptor = |word: &Word| word.added().is_some() && word.reg(0) == result;
        let is_descriptor =
            context.has_descriptors && to.is_none() && self.words[..index].last().is_some_and(follows_descriptor);
        let clobbers = match to.and_then(|to| context.text.find(to)) {
            Some(callee) => context.clobbers[callee],
            None if is_descriptor => result.into(),
            None => !CONVENTION.callee_saved,
        };
        state.retain(|held| !clobbers.contains(held.reg));
        let landings = self.region.lsda.as_ref().map_or(&[][..], |lsda| &lsda.landings);
        let before = &landings[..landings.partition_point(|(range, _)| range.start <= address)];
        if let Some(pad) =
            before.last().filter(|(range, _)| range.contains(&address)).and_then(|(_, pad)| self.index_of(*pad))
        {
            self.reach(pad, &state.iter().copied().filter(|held| CONVENTION.callee_saved.contains(held.reg)).collect());
        }
    }
}
