//! Orders functions so that those which have much in common lie close together, by recursive
//! bisection (Dhulipala et al., "Compressing graphs and indexes with recursive graph bisection").
//!
//! A compressor looks only a little way back for repeats, and a near target has a short distance.

use std::hash::{BuildHasher, Hash};

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};
use sotrim_cfg::{FunctionId, Program, Target};

const ROUNDS: usize = 12;

/// Something that a function has: a pair of instructions, or a function or an object that it names.
pub type Trait = u64;

pub struct Member<T> {
    pub item: T,
    pub traits: Vec<Trait>,
}

fn named(kind: u8, what: impl Hash) -> Trait {
    FxBuildHasher.hash_one((kind, what))
}

/// What makes a function compress well beside another.
pub fn traits(program: &Program, function: FunctionId) -> Vec<Trait> {
    // A call counts double, since its distance is the dearest part of the code.
    let of_function = |function: FunctionId| [0, 1].map(|copy| named(copy, function));
    let mut traits = of_function(function).to_vec();
    for &block in &program.functions[function].blocks {
        let block = &program.blocks[block];
        let pairs = block
            .insts
            .array_windows()
            .map(|[first, second]| (first.op, second.op));
        traits.extend(pairs.map(|pair| named(2, pair)));
        let targets = block
            .insts
            .iter()
            .filter_map(|inst| Some(inst.operand()?.target));
        for target in targets.chain(block.next.map(Target::Block)) {
            match target {
                Target::Block(block) => traits.extend(of_function(program.blocks[block].function)),
                other => traits.push(named(3, other)),
            }
        }
    }
    traits
}

pub fn sort<T: Send>(members: &mut [Member<T>]) {
    members.par_iter_mut().for_each(|member| {
        member.traits.sort_unstable();
        member.traits.dedup();
    });
    bisect(members);
}

fn bisect<T: Send>(members: &mut [Member<T>]) {
    if members.len() <= 2 {
        return;
    }
    let count = renumber(members);
    if count == 0 {
        return;
    }
    let middle = members.len() / 2;
    let mut is_right: Vec<bool> = (0..members.len()).map(|it| it >= middle).collect();
    for _ in 0..ROUNDS {
        if !exchange(members, &mut is_right, count) {
            break;
        }
    }
    // Each half keeps the order that it had.
    let mut sides = is_right.into_iter();
    members.sort_by_cached_key(|_| sides.next());
    let (left, right) = members.split_at_mut(middle);
    rayon::join(|| bisect(left), || bisect(right));
}

/// Numbers the traits from zero, and drops those that cannot tell members apart.
fn renumber<T>(members: &mut [Member<T>]) -> usize {
    let mut holders: FxHashMap<Trait, (usize, Option<Trait>)> = FxHashMap::default();
    for &one in members.iter().flat_map(|member| &member.traits) {
        holders.entry(one).or_default().0 += 1;
    }
    let (all, mut count) = (members.len(), 0);
    for member in members {
        member.traits.retain_mut(|one| match holders.get_mut(one) {
            Some((holders, number)) if (2..all).contains(holders) => {
                *one = *number.get_or_insert_with(|| {
                    count += 1;
                    count - 1
                });
                true
            }
            _ => false,
        });
    }
    count as usize
}

/// Swaps the pairs that would rather be on each other's side. Says whether there were any.
fn exchange<T>(members: &[Member<T>], is_right: &mut [bool], count: usize) -> bool {
    let mut holders = vec![[0u32; 2]; count];
    for (member, &side) in members.iter().zip(&*is_right) {
        for &one in &member.traits {
            holders[one as usize][usize::from(side)] += 1;
        }
    }
    let gain = |holders: &[[u32; 2]], member: &Member<T>, side: usize| -> i64 {
        let of = |&one: &Trait| {
            let (here, there) = (holders[one as usize][side], holders[one as usize][1 - side]);
            closeness(here - 1) + closeness(there + 1) - closeness(here) - closeness(there)
        };
        member.traits.iter().map(of).sum()
    };
    let mut movers = [Vec::new(), Vec::new()];
    for (index, member) in members.iter().enumerate() {
        let side = usize::from(is_right[index]);
        movers[side].push((-gain(&holders, member, side), index));
    }
    movers.iter_mut().for_each(|side| side.sort_unstable());
    let shift = |holders: &mut [[u32; 2]], index: usize, from: usize| {
        let gain = gain(holders, &members[index], from);
        for &one in &members[index].traits {
            holders[one as usize][from] -= 1;
            holders[one as usize][1 - from] += 1;
        }
        gain
    };
    let mut has_swapped = false;
    let mut lefts = movers[0].iter().peekable();
    for &(right_loss, right) in &movers[1] {
        let Some(&&(_, left)) = lefts
            .peek()
            .filter(|(left_loss, _)| left_loss + right_loss < 0)
        else {
            break;
        };
        // Earlier swaps have changed the gains, and two that attract each other gain nothing.
        if shift(&mut holders, left, 0) + shift(&mut holders, right, 1) > 0 {
            (is_right[left], is_right[right], has_swapped) = (true, false, true);
            lefts.next();
        } else {
            shift(&mut holders, left, 1);
            shift(&mut holders, right, 0);
        }
    }
    has_swapped
}

/// `holders × log2(holders + 1)`, in 256ths. It has no floating point, which could differ between
/// hosts.
fn closeness(holders: u32) -> i64 {
    let number = i64::from(holders) + 1;
    let whole = i64::from(number.ilog2());
    let fraction = (number << 8 >> whole) - 256;
    // A parabola takes up most of what a straight line would miss.
    i64::from(holders) * (256 * whole + fraction + fraction * (256 - fraction) / 740)
}

#[cfg(test)]
mod tests {
    use super::{Member, sort};

    #[test]
    fn members_with_traits_in_common_become_neighbours() {
        let member = |item: u64| Member {
            item,
            traits: vec![item % 4, 10 + item % 4, 100 + item],
        };
        let mut members: Vec<_> = [0, 4, 1, 8, 5, 2, 9, 12, 3, 6, 13, 7, 10, 11, 14, 15]
            .map(member)
            .into();
        sort(&mut members);
        let kinds = members.chunk_by(|one, other| one.item % 4 == other.item % 4);
        assert_eq!(kinds.map(<[_]>::len).collect::<Vec<_>>(), [4; 4]);
    }
}
