//! Sorts items into groups with equal keys, in an order that depends on no hash.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Up to this many items, comparing the keys is quicker than hashing them. Most calls have no more.
const FEW: usize = 8;

pub struct Grouped<T> {
    /// Of two or more items each, in order of first appearance.
    pub groups: Vec<Vec<T>>,
    /// The items without a key, and then those that share theirs with no other.
    pub rest: Vec<T>,
}

pub fn group_by<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> Option<K>,
) -> Grouped<T> {
    let items = items.into_iter();
    let is_few = items.size_hint().1.is_some_and(|most| most <= FEW);
    let (mut few_keys, mut many_keys) = (SmallVec::<[K; FEW]>::new(), FxHashMap::default());
    let mut counts = SmallVec::<[u32; FEW]>::new();
    let mut numbered = SmallVec::<[(u32, T); FEW]>::new();
    let mut rest = Vec::new();
    for item in items {
        let Some(key) = key(&item) else {
            rest.push(item);
            continue;
        };
        let fresh = counts.len() as u32;
        let number = if !is_few {
            *many_keys.entry(key).or_insert(fresh)
        } else if let Some(known) = few_keys.iter().position(|known| *known == key) {
            known as u32
        } else {
            few_keys.push(key);
            fresh
        };
        if number == fresh {
            counts.push(0);
        }
        counts[number as usize] += 1;
        numbered.push((number, item));
    }

    let mut groups: Vec<Vec<T>> = Vec::new();
    let mut group_of = SmallVec::<[Option<u32>; FEW]>::new();
    for count in counts {
        group_of.push((count > 1).then_some(groups.len() as u32));
        if count > 1 {
            groups.push(Vec::with_capacity(count as usize));
        }
    }
    for (number, item) in numbered {
        match group_of[number as usize] {
            Some(group) => groups[group as usize].push(item),
            None => rest.push(item),
        }
    }
    Grouped { groups, rest }
}
