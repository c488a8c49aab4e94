//! Puts small constants between the functions that use them, on a machine where a near address is
//! shorter.
//!
//! It is done only where constants share the code's segment anyway, so nothing more becomes
//! executable.

use std::collections::BTreeMap;

use sotrim_cfg::{DataId, Program, Ranks, Target};
use sotrim_isa::Via;

use super::{LayoutUnit, UnitBody};
use crate::pack::Packed;
use crate::sections::{OutputSection, SectionRole};

/// A larger constant would push others, and the ends of jumps, out of reach.
const LARGEST: u64 = 256;
/// How many of a constant's uses are tried as the one to stand next to.
const MOST_TRIES: usize = 16;

/// Moves members of `constants` in among the functions' `units`.
pub(super) fn mingle<'a>(
    program: &Program,
    reach: u64,
    units: Vec<LayoutUnit<'a>>,
    constants: &mut OutputSection,
) -> Vec<LayoutUnit<'a>> {
    let ranks = Ranks::new(program);
    let mut is_movable = program.data.side_table(false);
    for &(id, _) in &constants.members {
        is_movable[id] = ranks.of_data(id) == Ranks::UNLISTED
            && program.data[id].fixups.is_empty()
            && (1..=LARGEST).contains(&program.data[id].contents.size());
    }
    // By estimate: where each constant is used, and the end of each unit that control does not run
    // off.
    let (mut uses, mut gaps, mut at) = (BTreeMap::<DataId, Vec<u64>>::new(), Vec::new(), 0);
    for (index, unit) in units.iter().enumerate() {
        for inst in unit.items.iter().map(|item| item.inst()) {
            if let Some((Target::Data(id), Via::Direct)) =
                inst.operand().map(|to| (to.target, to.via))
                && is_movable[id]
            {
                uses.entry(id).or_default().push(at);
            }
            at += u64::from(inst.op.typical_size(true));
        }
        if !unit.open_ended {
            gaps.push((at, index));
        }
    }

    // The constants themselves add to the distances.
    let reach = reach * 3 / 4;
    let mut after = vec![Vec::new(); units.len()];
    let mut is_moved = program.data.side_table(false);
    for (id, uses) in uses {
        let served = |&(gap, _): &(u64, usize)| {
            uses.partition_point(|&at| at < gap + reach)
                - uses.partition_point(|&at| at + reach < gap)
        };
        let around = |&at: &u64| {
            let next = gaps.partition_point(|gap| gap.0 <= at);
            &gaps[next.saturating_sub(1)..gaps.len().min(next + 1)]
        };
        // Of equally good gaps this takes the last, which suits the shortest form: that reaches
        // only forwards.
        let best = uses
            .iter()
            .step_by(uses.len().div_ceil(MOST_TRIES))
            .flat_map(around)
            .copied()
            .max_by_key(served);
        if let Some((_, index)) = best.filter(|gap| served(gap) > 0) {
            after[index].push(id);
            is_moved[id] = true;
        }
    }

    let rest: Vec<_> = constants
        .members
        .iter()
        .map(|member| member.0)
        .filter(|&id| !is_moved[id])
        .collect();
    let packed = Packed::tightly(program, &rest);
    (constants.members, constants.size) = (packed.members, packed.size);
    let with_constants = |(unit, mut constants): (LayoutUnit<'a>, Vec<DataId>)| {
        constants.sort_by_key(|&id| std::cmp::Reverse(program.data[id].align));
        let set = unit.set;
        std::iter::once(unit).chain(
            constants
                .into_iter()
                .map(move |id| LayoutUnit::of_data(program, id, SectionRole::Text, set)),
        )
    };
    units
        .into_iter()
        .zip(after)
        .flat_map(with_constants)
        .collect()
}

impl LayoutUnit<'_> {
    /// Whether it is a constant that [`mingle`] moved.
    pub fn is_constant(&self, program: &Program) -> bool {
        matches!(self.body, UnitBody::Opaque(id) if program.data[id].opaque.is_none())
    }
}
