//! Lays new code out around the code of a linked input that cannot move.
//!
//! All code must be in one segment, so the space between pinned functions is in the file anyway. The
//! new code starts with the first of them, or as much lower as it needs to end in time.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sotrim_cfg::{DataId, Placement, Program, Rigid, RigidCode};

use super::LayoutUnit;
use crate::elf::{PF_X, align_with_phase};

/// Addresses are those of the image, which slides up if the code starts below zero.
pub struct PinnedCode {
    /// Sorted.
    parts: Vec<(Range<i64>, DataId)>,
    /// Of the new code.
    pub start: i64,
    /// What the new code has to stay within.
    room: Range<i64>,
}

impl PinnedCode {
    pub fn of(program: &Program, page: u64) -> Option<PinnedCode> {
        let rigid = program.rigid.as_deref()?;
        let RigidCode::Rebuilt { step } = rigid.code else {
            return None;
        };
        let own = rigid.loads.iter().position(|load| load.flags & PF_X != 0)?;
        let addresses: FxHashMap<_, _> = rigid.sections.iter().copied().collect();
        let (mut parts, mut walls) = (Vec::new(), Vec::new());
        for &id in &program.data_order {
            let data = &program.data[id];
            let Placement::Named(section) = data.placement else {
                continue;
            };
            let Some(&address) = addresses.get(&section) else {
                continue;
            };
            let range = address as i64..(address + data.contents.size()) as i64;
            // The header of `.text` may cover only what has no name of its own.
            if *program.sections[section].name != *Rigid::PINNED.as_bytes() {
                walls.push(range.clone());
            }
            if data.opaque.is_some() {
                parts.push((range, id));
            }
        }
        parts.sort_by_key(|(range, _)| range.start);
        let start = parts.first()?.0.start;
        // An image that slides by less than a page needs a whole page between its segments.
        let floor = |end: u64| if step < page { end + page } else { end.next_multiple_of(page) } as i64;
        let ceiling = |next: u64| next as i64 - if step < page { page } else { next % page } as i64;
        let below = rigid.loads[..own].last().map(|load| floor(load.end()));
        let above = rigid.loads.get(own + 1).map(|load| ceiling(load.address));
        let lowest = walls
            .iter()
            .map(|wall| wall.end)
            .filter(|&end| end <= start)
            .chain(below)
            .max();
        let highest = walls
            .iter()
            .map(|wall| wall.start)
            .filter(|&wall| wall >= start)
            .chain(above)
            .min();
        Some(PinnedCode {
            parts,
            start,
            room: lowest.unwrap_or(i64::MIN)..highest.unwrap_or(i64::MAX),
        })
    }

    /// Each part, by its offsets from the start of the new code.
    pub fn parts(&self) -> impl Iterator<Item = (Range<u64>, DataId)> {
        let offset = |address: i64| (address - self.start) as u64;
        self.parts
            .iter()
            .map(move |(range, id)| (offset(range.start)..offset(range.end), *id))
    }

    pub fn has_room(&self) -> bool {
        self.start >= self.room.start
    }

    /// Whether some part ends among these offsets.
    pub(super) fn lies_in(&self, offsets: Range<u64>) -> bool {
        let [from, to] = [offsets.start, offsets.end].map(|offset| {
            let ends_before =
                |(range, _): &(Range<i64>, _)| range.end <= self.start + offset as i64;
            self.parts.partition_point(ends_before)
        });
        from < to
    }

    /// Finds a start from which the code ends in time. `place` lays the code out, and gives its end.
    pub(super) fn fit(&mut self, align: u64, mut place: impl FnMut(&PinnedCode) -> u64) {
        let mut least_step = align as i64;
        loop {
            self.start -= self.start.rem_euclid(align as i64);
            let excess = (self.start + place(self) as i64).saturating_sub(self.room.end);
            if excess <= 0 {
                return;
            }
            self.start -= excess.max(least_step);
            least_step *= 2;
        }
    }

    /// The first offset from `end` on where a chain of units that run into each other has room.
    pub(super) fn skip(&self, mut end: u64, chain: &[LayoutUnit]) -> u64 {
        loop {
            let place = |end: u64, unit: &LayoutUnit| {
                align_with_phase(end + unit.lead, unit.align, unit.phase) + unit.size
            };
            let chain_end = self.start + chain.iter().fold(end, place) as i64;
            let next = self
                .parts
                .partition_point(|(range, _)| range.end <= self.start + end as i64);
            match self.parts.get(next) {
                Some((range, _)) if range.start < chain_end => {
                    end = (range.end - self.start) as u64
                }
                _ => return end,
            }
        }
    }
}
