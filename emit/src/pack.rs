//! Offsets for the objects of one section.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use sotrim_cfg::{Data, DataId, Placement, Program, Ranks};

use crate::elf::align_with_phase;

/// Objects up to this size may be moved into the padding before another.
const LARGEST_FILLER: u64 = 64;

/// Objects from this size on go last, so that they push no other out of the code's reach.
const HUGE: u64 = 1 << 26;

#[derive(Clone, Debug, Default)]
pub struct Packed {
    pub members: Vec<(DataId, u64)>,
    pub size: u64,
    pub align: u64,
}

impl Packed {
    fn add(&mut self, id: DataId, data: &Data, align: u32) {
        let offset = align_with_phase(self.size, align, data.phase);
        self.members.push((id, offset));
        // Far above any limit on the library's size, and far below an overflow.
        self.size = offset.saturating_add(data.contents.size()).min(1 << 56);
        self.align = self.align.max(align.into());
    }

    pub fn in_order(program: &Program, members: &[DataId]) -> Packed {
        let mut packed = Packed::default();
        for &id in members.iter() {
            packed.add(id, &program.data[id], program.data[id].align);
        }
        packed
    }

    /// After those that the user listed, places the most aligned objects first, and fills the gaps
    /// between them with small ones. Objects that hold pointers stay together, which keeps packed
    /// relocations dense.
    pub fn tightly(program: &Program, members: &[DataId]) -> Packed {
        if members.is_empty() {
            return Packed::default();
        }
        let ranks = Ranks::new(program);
        let (mut listed, members): (Vec<_>, Vec<_>) = members
            .iter()
            .partition(|&&id| ranks.of_data(id) != Ranks::UNLISTED);
        listed.sort_by_key(|&id| ranks.of_data(id));
        let mut packed = Packed::in_order(program, &listed);

        let size = |id: &DataId| program.data[*id].contents.size();
        let (mut huge, members): (Vec<_>, Vec<_>) =
            members.into_iter().partition(|id| size(id) >= HUGE);
        huge.sort_by_key(size);

        let mut classes: BTreeMap<_, BTreeMap<u32, VecDeque<usize>>> = BTreeMap::new();
        let mut fillers: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (index, &id) in members.iter().enumerate() {
            let data = &program.data[id];
            let (align, size) = (generous_alignment(data), data.contents.size());
            let phases = classes
                .entry((Reverse(align), data.fixups.is_empty() == (align > 8)))
                .or_default();
            phases
                .entry(data.phase % align)
                .or_default()
                .push_back(index);
            if (1..=LARGEST_FILLER).contains(&size) && data.phase == 0 {
                fillers.entry((size, align)).or_default().push(index);
            }
        }
        let mut placed = vec![false; members.len()];
        for ((Reverse(align), _), mut phases) in classes {
            while let Some(index) =
                take_nearest(&mut phases, (packed.size % u64::from(align)) as u32)
            {
                if std::mem::replace(&mut placed[index], true) {
                    continue;
                }
                let data = &program.data[members[index]];
                let start = align_with_phase(packed.size, align, data.phase);
                while let Some(filler) = take_filler(&mut fillers, packed.size, start) {
                    if !std::mem::replace(&mut placed[filler], true) {
                        let small = &program.data[members[filler]];
                        packed.add(members[filler], small, generous_alignment(small));
                    }
                }
                packed.add(members[index], data, align);
            }
        }
        for id in huge {
            packed.add(id, &program.data[id], generous_alignment(&program.data[id]));
        }
        packed
    }
}

/// Programs use byte arrays as arenas and stacks, and other linkers mostly align them by luck.
/// Among objects of one alignment, one whose size is a multiple of it needs no padding, so here
/// that alignment costs nothing.
fn generous_alignment(data: &Data) -> u32 {
    const WIDEST_SCALAR: u64 = 8;
    let size = data.contents.size();
    if size < WIDEST_SCALAR || data.phase != 0 || data.placement == Placement::String {
        return data.align.max(1);
    }
    data.align.max(1 << (size | WIDEST_SCALAR).trailing_zeros())
}

/// The object that needs the least padding at `phase`.
fn take_nearest(phases: &mut BTreeMap<u32, VecDeque<usize>>, phase: u32) -> Option<usize> {
    let (&nearest, _) = phases
        .range(phase..)
        .next()
        .or_else(|| phases.first_key_value())?;
    let queue = phases.get_mut(&nearest)?;
    let index = queue.pop_front();
    if queue.is_empty() {
        phases.remove(&nearest);
    }
    index
}

/// The largest object that fits between `start` and `end`, and needs no padding of its own if there
/// is such a one.
fn take_filler(
    fillers: &mut BTreeMap<(u64, u32), Vec<usize>>,
    start: u64,
    end: u64,
) -> Option<usize> {
    let room = end.checked_sub(start)?;
    for most_padding in [0, room] {
        for (&(size, align), indices) in fillers.range_mut(..=(room, u32::MAX)).rev() {
            let padding = align_with_phase(start, align, 0) - start;
            if padding <= most_padding && padding + size <= room && !indices.is_empty() {
                return indices.pop();
            }
        }
    }
    None
}
