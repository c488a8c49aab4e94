//! Range extension thunks: a chain of plain jumps takes a branch further than its field reaches.
//!
//! The usual thunk builds an address in a scratch register, but local callers may keep any register
//! live. A jump changes none. Thunks stand in islands between units, and are relaxed and routed
//! like any other jump.

use sotrim_cfg::{Inst, Ref, Row, Target, Unwind};
use sotrim_isa::{Flow, Via};

use super::{Item, ItemId, OutputCode, Referrer};
use crate::addresses::Addresses;

impl OutputCode<'_> {
    /// Sends a branch to a thunk. Returns false if no island helps.
    pub(super) fn route(&mut self, addresses: &Addresses, branch: Referrer) -> bool {
        let (unit, to, is_thunk) = match branch {
            Referrer::Item(id) => {
                let Some(to) = self.units[id.unit].items[id.index].inst().operand() else {
                    return false;
                };
                (id.unit, to, id.index >= self.units[id.unit].own_items)
            }
            Referrer::Fixup { unit, index } => (unit, self.fixup(unit, index).1.to, false),
        };
        let (bias, set) = (self.bias(branch), self.set_of(branch));
        let to = Ref::new(
            to.target,
            to.offset.wrapping_add(i64::from(to.addend) - bias),
            Via::Call,
        );
        let (place, target) = (self.place(addresses, branch) as i64, addresses.of(&to));
        // A thunk goes only to one that is nearer the target, so no chain is a loop.
        let helps = |address: i64| {
            !is_thunk || (place.min(target) < address && address < place.max(target))
        };
        // The margin keeps most routes valid while the code between grows.
        let reaches = |address: i64| {
            let start = (address as u64).next_multiple_of(set.isa().alignment().into())
                + u64::from(set.address_tag());
            self.reaches(
                addresses,
                branch,
                start as i64 + bias + (address - place) / 1024 * 64,
            )
        };
        let existing = self
            .thunks
            .get(&(to, set))
            .into_iter()
            .flatten()
            .copied()
            .find(|&thunk| {
                let address = (addresses.code_start + self.item_offset(thunk)) as i64;
                helps(address) && reaches(address)
            });
        let thunk = match existing {
            Some(thunk) => thunk,
            None => {
                let Some(island) = self.island(addresses, unit, target, |address| {
                    helps(address) && reaches(address)
                }) else {
                    return false;
                };
                let jump = Inst::new(set.isa().jump(), self.thunk_unwind(branch, &to));
                let thunk = self.add_to_island(island, jump.with_operand(Some(to)));
                self.thunks.entry((to, set)).or_default().push(thunk);
                thunk
            }
        };
        self.routes.insert(branch, thunk) != Some(thunk)
    }

    /// A thunk has the frame that its target starts with.
    fn thunk_unwind(&self, branch: Referrer, to: &Ref) -> Unwind {
        let entry = || {
            self.program
                .rows
                .find(&Row::entry(self.program.convention()))
                .map(Unwind::Row)
        };
        let inst = match branch {
            Referrer::Item(id) => Some(self.units[id.unit].items[id.index].inst()),
            Referrer::Fixup { .. } => None,
        };
        match (to.target, inst) {
            (Target::Block(block), _) => self.program.unwind_at(block),
            (Target::Symbol(_), _) => entry().unwrap_or(Unwind::Absent),
            (_, Some(inst)) if inst.op.flow == Flow::Call => entry().unwrap_or(Unwind::Absent),
            (_, Some(inst)) => inst.unwind,
            (_, None) => Unwind::Absent,
        }
    }

    /// The unit whose island is `usable` and furthest from `unit` on the way to `target`, or else
    /// next to it.
    pub(super) fn island(
        &self,
        addresses: &Addresses,
        unit: usize,
        target: i64,
        usable: impl Fn(i64) -> bool,
    ) -> Option<usize> {
        let address = |index: usize| {
            let unit = &self.units[index];
            (addresses.code_start
                + unit.offset
                + unit
                    .size
                    .next_multiple_of(unit.set.isa().alignment().into())) as i64
        };
        let fits = |&index: &usize| !self.units[index].open_ended && usable(address(index));
        let furthest = if target >= address(unit) {
            let count = count_while(self.units.len() - unit - 1, |step| {
                address(unit + 1 + step) <= target && usable(address(unit + 1 + step))
            });
            (unit + 1..unit + 1 + count).rev().find(fits)
        } else {
            let count = count_while(unit, |step| {
                address(unit - 1 - step) >= target && usable(address(unit - 1 - step))
            });
            (unit - count..unit).find(fits)
        };
        furthest.or_else(|| {
            [Some(unit), unit.checked_sub(1)]
                .into_iter()
                .flatten()
                .find(fits)
        })
    }

    pub(super) fn add_to_island(&mut self, unit: usize, inst: Inst) -> ItemId {
        let island = &mut self.units[unit];
        let offset = island
            .size
            .next_multiple_of(inst.op.isa().alignment().into());
        island.align = island.align.max(inst.op.isa().alignment().into());
        island.needs_measuring = true;
        let mut item = Item::made(inst);
        item.offset = offset as u32;
        island.size = offset + u64::from(item.len);
        island.items.push(item);
        ItemId {
            unit,
            index: island.items.len() - 1,
        }
    }
}

/// How many of `0..len` satisfy `holds`, which is true up to some point and false after.
fn count_while(len: usize, holds: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if holds(middle) {
            (middle + 1, high)
        } else {
            (low, middle)
        };
    }
    low
}
