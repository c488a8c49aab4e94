//! Follows the results of `adrp` through the registers of one region, to find every instruction
//! that uses each.
//!
//! It is a forward data-flow analysis over linked bytes, before there are any blocks. The cases of
//! jump tables are not known yet, so any code that nothing else reaches is taken for a case of
//! every jump through a register.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::super::CONVENTION;
use super::super::shape::{RD, RN};
use super::pages::Pairing;
use super::word::{Behaviour, Word};
use crate::linked::Region;
use crate::{Flow, Reg, RegSet};

/// An instruction that adds the low 12 bits to a page.
pub(super) struct Completion {
    pub index: usize,
    pub to: u64,
    /// Otherwise it is a load or a store.
    pub is_sum: bool,
    /// Whether it gets this page on every path.
    pub is_certain: bool,
}

/// What becomes of the result of one `adrp`.
#[derive(Default)]
pub(super) struct PageUses {
    pub completions: Vec<Completion>,
    /// Whether it also goes where it cannot be followed.
    pub escapes: bool,
}

/// A register that may hold the page from the `adrp` with this index.
#[derive(Clone, Copy, PartialEq, Eq)]
struct HeldPage {
    reg: Reg,
    adrp: usize,
    page: u64,
    /// Whether it holds that page on every path. Some paths are false, such as those past a call
    /// that never returns.
    is_certain: bool,
}

type HeldPages = SmallVec<[HeldPage; 4]>;

/// Returns whether `known` changed.
fn join(known: &mut Option<HeldPages>, new: &HeldPages) -> bool {
    let Some(joined) = known else {
        *known = Some(new.clone());
        return true;
    };
    let before = joined.clone();
    let is_new = |held: &&HeldPage| {
        !before
            .iter()
            .any(|old| (old.reg, old.adrp) == (held.reg, held.adrp))
    };
    joined.extend(new.iter().filter(is_new).copied());
    let is_certain_in = |state: &HeldPages, held: &HeldPage| {
        state
            .iter()
            .any(|other| (other.reg, other.page) == (held.reg, held.page) && other.is_certain)
    };
    for held in joined.iter_mut() {
        held.is_certain = is_certain_in(&before, held) && is_certain_in(new, held);
    }
    *joined != before
}

struct PageFlow<'a> {
    pairing: &'a Pairing<'a>,
    region: &'a Region,
    words: &'a [Word],
    behaviours: Vec<Behaviour>,
    /// The first instruction of each block, with the state there once control has reached it.
    leaders: BTreeMap<usize, Option<HeldPages>>,
    worklist: BTreeSet<usize>,
    /// What holds at the jumps through registers.
    dispatched: Option<HeldPages>,
    /// The leaders that are taken for cases of those jumps.
    cases: Vec<usize>,
    /// By the index of the `adrp`.
    uses: BTreeMap<usize, PageUses>,
    /// Set for the last visit to each block, which notes the uses.
    is_settled: bool,
}

/// The uses of each `adrp` whose index is in `followed`.
pub(super) fn follow(
    pairing: &Pairing,
    region: &Region,
    words: &[Word],
    followed: impl Iterator<Item = usize>,
) -> BTreeMap<usize, PageUses> {
    let uses: BTreeMap<usize, PageUses> =
        followed.map(|index| (index, PageUses::default())).collect();
    if uses.is_empty() {
        return uses;
    }
    let mut flow = PageFlow {
        pairing,
        region,
        words,
        behaviours: words.iter().map(|word| word.behaviour()).collect(),
        leaders: BTreeMap::new(),
        worklist: BTreeSet::new(),
        dispatched: None,
        cases: Vec::new(),
        uses,
        is_settled: false,
    };
    flow.run();
    flow.uses
}

impl PageFlow<'_> {
    fn run(&mut self) {
        let indices = 0..self.words.len();
        let after = indices
            .clone()
            .filter(|&index| index == 0 || self.behaviours[index - 1].flow != Flow::Next);
        let targets = indices.filter_map(|index| self.index_of(self.destination(index)?));
        let pads = self
            .region
            .landing_pads
            .iter()
            .flatten()
            .filter_map(|(_, pad)| self.index_of(*pad));
        self.leaders = after
            .chain(targets)
            .chain(pads)
            .map(|index| (index, None))
            .collect();

        self.reach(0, &HeldPages::new());
        let starts: Vec<usize> = self.leaders.keys().copied().collect();
        for (number, &start) in starts.iter().enumerate() {
            self.settle();
            // Padding that runs on into a label is no case.
            let end = starts.get(number + 1).copied().unwrap_or(self.words.len());
            if self.leaders[&start].is_none()
                && !self.words[start..end].iter().all(|word| word.is_padding())
            {
                self.cases.push(start);
                self.reach(start, &self.dispatched.clone().unwrap_or_default());
            }
        }
        self.settle();
        self.is_settled = true;
        for start in starts {
            self.block(start);
        }
    }

    fn address(&self, index: usize) -> u64 {
        self.region.range.start + 4 * index as u64
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        self.region
            .range
            .contains(&address)
            .then(|| (address - self.region.range.start) as usize / 4)
    }

    fn destination(&self, index: usize) -> Option<u64> {
        let found = self.words[index].relative(self.address(index))?;
        found.kind.is_call_or_jump().then_some(found.to)
    }

    fn settle(&mut self) {
        while let Some(start) = self.worklist.pop_first() {
            self.block(start);
        }
    }

    fn reach(&mut self, index: usize, state: &HeldPages) {
        if self.is_settled {
            return;
        }
        let Some(known) = self.leaders.get_mut(&index) else {
            return;
        };
        if join(known, state) {
            self.worklist.insert(index);
        }
    }

    /// Passes the state at a jump through a register on to the cases. A case that is also reached
    /// in another way is left out: it gets the same pages that way, or it could not use them.
    fn dispatch(&mut self, state: &HeldPages) {
        if self.is_settled || !join(&mut self.dispatched, state) {
            return;
        }
        let state = self.dispatched.clone().unwrap_or_default();
        for case in self.cases.clone() {
            self.reach(case, &state);
        }
        if state.iter().any(|held| self.pairing.holds_code(held.page)) {
            self.worklist.extend(self.leaders.keys());
        }
    }

    fn escape(&mut self, state: &HeldPages, regs: RegSet) {
        if !self.is_settled {
            return;
        }
        for held in state.iter().filter(|held| regs.contains(held.reg)) {
            self.uses.entry(held.adrp).or_default().escapes = true;
        }
    }

    fn block(&mut self, start: usize) {
        let Some(mut state) = self.leaders[&start].clone() else {
            return;
        };
        // What follows a call that never returns may be a case as well.
        if start > 0 && self.behaviours[start - 1].flow.is_call() {
            let known: RegSet = state.iter().map(|held| held.reg).collect();
            for &held in self.dispatched.iter().flatten() {
                if !known.contains(held.reg) && self.pairing.holds_code(held.page) {
                    state.push(HeldPage {
                        is_certain: false,
                        ..held
                    });
                }
            }
        }
        let next_leader = self
            .leaders
            .range(start + 1..)
            .next()
            .map(|(&next, _)| next);
        for index in start..next_leader.unwrap_or(self.words.len()) {
            self.step(index, &mut state);
            self.transfer(index, &mut state);
            let flow = self.behaviours[index].flow;
            if flow.ends_block() && flow != Flow::Branch {
                return;
            }
        }
        if let Some(next) = next_leader {
            self.reach(next, &state);
        } else if self.region.falls_through() {
            self.escape(&state, RegSet::ALL);
        }
    }

    /// Passes the state on to where a call, jump or return goes.
    fn transfer(&mut self, index: usize, state: &mut HeldPages) {
        match (self.behaviours[index].flow, self.destination(index)) {
            (Flow::Call | Flow::CallIndirect, to) => self.call(index, to, state),
            (_, Some(to)) => {
                if let Some(target) = self.index_of(to) {
                    self.reach(target, state);
                } else if !state.is_empty() && to != self.region.range.end {
                    self.escape(state, self.pairing.live_into(to, false));
                }
            }
            (Flow::JumpIndirect, None) => self.dispatch(state),
            (Flow::Return, None) if self.region.scan.is_outlined => self.escape(state, RegSet::ALL),
            _ => {}
        }
    }

    fn step(&mut self, index: usize, state: &mut HeldPages) {
        let (word, behaviour) = (self.words[index], self.behaviours[index]);
        let mut copies = HeldPages::new();
        for held in state
            .iter()
            .filter(|held| behaviour.reads.contains(held.reg))
        {
            if word.copied() == Some(held.reg) {
                copies.push(HeldPage {
                    reg: word.reg(RD),
                    ..*held
                });
            } else if self.is_settled {
                self.note_use(index, held);
            }
        }
        state.retain(|held| !behaviour.writes.contains(held.reg));
        state.extend(copies);
        if let Some(page) = word.page(self.address(index))
            && self.uses.contains_key(&index)
        {
            state.push(HeldPage {
                reg: word.reg(RD),
                adrp: index,
                page,
                is_certain: true,
            });
        }
    }

    fn note_use(&mut self, index: usize, held: &HeldPage) {
        let (word, behaviour) = (self.words[index], self.behaviours[index]);
        let Some(uses) = self.uses.get_mut(&held.adrp) else {
            return;
        };
        let is_base = word.reg(RN) == held.reg;
        let is_stored = behaviour.stores && (!is_base || word.reg(RD) == held.reg);
        match word.added().or(word.accessed()) {
            Some(offset) if is_base && !is_stored => {
                let (to, is_sum) = (held.page.wrapping_add(offset), word.added().is_some());
                uses.completions.push(Completion {
                    index,
                    to,
                    is_sum,
                    is_certain: held.is_certain,
                });
            }
            _ => {
                uses.escapes |=
                    held.is_certain || is_stored || word.passes_on() || !behaviour.is_known
            }
        }
    }

    fn call(&mut self, index: usize, to: Option<u64>, state: &mut HeldPages) {
        let (pairing, address) = (self.pairing, self.address(index));
        if let Some(to) = to
            && self.is_settled
            && !state.is_empty()
        {
            self.escape(state, pairing.live_into(to, true));
        }
        // A TLS descriptor is called right after its address is completed in `x0`, and changes
        // nothing else.
        let x0 = Reg::general(0);
        let completes_x0 = |word: &Word| word.added().is_some() && word.reg(RD) == x0;
        let may_be_descriptor = pairing.text.surroundings.has_tls_descriptors && to.is_none();
        let clobbers = match to.and_then(|to| pairing.text.find(to)) {
            Some(callee) => pairing.clobbers[callee],
            None if may_be_descriptor && self.words[..index].last().is_some_and(completes_x0) => {
                x0.into()
            }
            None => !CONVENTION.callee_saved,
        };
        state.retain(|held| !clobbers.contains(held.reg));

        let sites = self.region.landing_pads.as_deref().unwrap_or_default();
        let earlier = &sites[..sites.partition_point(|(site, _)| site.start <= address)];
        if let Some((site, pad)) = earlier.last()
            && site.contains(&address)
            && let Some(pad) = self.index_of(*pad)
        {
            let preserved = state
                .iter()
                .filter(|held| CONVENTION.callee_saved.contains(held.reg));
            self.reach(pad, &preserved.copied().collect());
        }
    }
}
