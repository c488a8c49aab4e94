//! Fills the padding before aligned functions with small functions that may stand anywhere.
//!
//! A filler need not fit into the gap. It serves as well if it ends on the next boundary.

use std::collections::BTreeMap;

use sotrim_cfg::{FunctionId, IdVec, Program, Ranks, Row, Unwind};

use super::{LayoutUnit, OutputCode, UnitBody};
use crate::elf::align_with_phase;
use crate::sections::SectionRole;

/// A larger one would put short jumps over it out of reach.
const LARGEST_FILLER: u64 = 64;

/// The numbers of units, by their size.
#[derive(Default)]
struct Fillers(BTreeMap<u64, Vec<usize>>);

impl Fillers {
    /// One that closes a gap before a multiple of `align`, or else the largest that narrows it.
    fn take(&mut self, gap: u64, align: u64) -> Option<usize> {
        let mut closing = (gap..=LARGEST_FILLER).step_by(align as usize);
        let size = closing.find(|size| self.0.contains_key(size)).or(self
            .0
            .range(..gap)
            .next_back()
            .map(|it| *it.0))?;
        let units = self.0.get_mut(&size)?;
        let unit = units.pop();
        if units.is_empty() {
            self.0.remove(&size);
        }
        unit
    }
}

impl OutputCode<'_> {
    /// Works once, on settled sizes. Returns whether anything moved.
    pub fn fill_gaps(&mut self) -> bool {
        if self.has_filled_gaps {
            return false;
        }
        self.has_filled_gaps = true;
        // Thunks and literal pools hold the numbers of units, and must stay near their users.
        let may_reorder = self.routes.is_empty() && !self.program.arch.has_exception_index();
        let has_gaps = self
            .units
            .windows(2)
            .any(|pair| pair[0].offset + pair[0].size < pair[1].offset);
        if !may_reorder || !has_gaps {
            return false;
        }
        let (program, joined) = (self.program, joined_by_jumps(self.program));
        let entry = program
            .rows
            .find(&Row::entry(program.convention()))
            .map(Unwind::Row);
        let ranks = Ranks::new(program);
        let is_filler = |index: usize| {
            let is_listed = matches!(self.units[index].body, UnitBody::Function(id) if ranks.of_function(id) != Ranks::UNLISTED);
            let is_entered_from_above = index > 0 && self.units[index - 1].open_ended;
            !is_listed && !is_entered_from_above && stands_alone(&joined, &self.units[index], entry)
        };
        let all: Vec<bool> = (0..self.units.len()).map(is_filler).collect();
        // The first arrangement shows which fillers are of use. The others keep their places in the
        // second.
        let mut used = vec![false; all.len()];
        for index in self.arrange(&all, entry) {
            used[index] = all[index];
        }
        let mut order = self.arrange(&used, entry);
        for &index in order.iter() {
            used[index] = false;
        }
        let end = order
            .iter()
            .rposition(|&index| self.units[index].role == SectionRole::Text)
            .map_or(0, |last| last + 1);
        order.splice(end..end, (0..used.len()).filter(|&index| used[index]));
        if order.is_sorted() {
            return false;
        }
        let mut units: Vec<Option<LayoutUnit>> = std::mem::take(&mut self.units)
            .into_iter()
            .map(Some)
            .collect();
        self.units = order
            .into_iter()
            .filter_map(|index| units[index].take())
            .collect();
        self.generation += 1;
        true
    }

    /// The other units in their order, with those fillers among them that found a gap.
    fn arrange(&self, is_filler: &[bool], entry: Option<Unwind>) -> Vec<usize> {
        let mut fillers = Fillers::default();
        for (index, unit) in self
            .units
            .iter()
            .enumerate()
            .filter(|&(index, _)| is_filler[index])
        {
            fillers.0.entry(unit.size).or_default().push(index);
        }
        let mut order = Vec::with_capacity(self.units.len());
        let mut end = self
            .units
            .iter()
            .find(|unit| unit.role == SectionRole::Text)
            .map_or(0, |first| first.offset);
        for (index, unit) in self
            .units
            .iter()
            .enumerate()
            .filter(|&(index, _)| !is_filler[index])
        {
            if unit.role == SectionRole::Text {
                let gap = |end: u64| align_with_phase(end, unit.align, unit.phase) - end;
                // With the same row as what follows it, a filler costs no unwind rules.
                let takes_fillers = unit
                    .items
                    .first()
                    .is_some_and(|first| Some(first.inst().unwind) == entry);
                while takes_fillers
                    && gap(end) > 0
                    && let Some(filler) = fillers.take(gap(end), unit.align.into())
                {
                    order.push(filler);
                    end += self.units[filler].size;
                }
                end += gap(end) + unit.size;
            }
            order.push(index);
        }
        order
    }
}

/// The functions that jump to another function, or that another one reaches by `next` or a branch.
fn joined_by_jumps(program: &Program) -> IdVec<FunctionId, bool> {
    let mut joined = program.functions.side_table(false);
    for id in program.block_order() {
        let block = &program.blocks[id];
        for successor in block.next.into_iter().chain(block.taken()) {
            let other = program.blocks[successor].function;
            if other != block.function {
                joined[block.function] = true;
                joined[other] = true;
            }
        }
        if program
            .cases(id)
            .iter()
            .any(|&case| program.blocks[case].function != block.function)
        {
            joined[block.function] = true;
        }
    }
    joined
}

/// Whether it is small, has no frame, and no jump joins it with another function.
fn stands_alone(
    joined: &IdVec<FunctionId, bool>,
    unit: &LayoutUnit,
    entry: Option<Unwind>,
) -> bool {
    let UnitBody::Function(function) = unit.body else {
        return false;
    };
    unit.size <= LARGEST_FILLER
        && !joined[function]
        && unit.align == unit.set.isa().alignment().into()
        && unit.items.iter().all(|item| {
            Some(item.inst().unwind) == entry && item.inst().handler().actions().is_none()
        })
}
