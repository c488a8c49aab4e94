//! What passes tell the checker of meaning about what corresponds to what.
//!
//! The checker trusts none of it: a wrong hint can only make a check fail.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{BlockId, Origin, Ref, Target};

#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// What every reference to a target names now, and how far into that.
    merged: FxHashMap<Target, (Target, i64)>,
    bodies: FxHashMap<BlockId, BlockId>,
    dropped: FxHashSet<Origin>,
}

impl Hints {
    pub fn note_merged(&mut self, old: Target, new: Target, offset: i64) {
        if old != new {
            self.merged.insert(old, (new, offset));
        }
    }

    /// Calls of the function that starts at `old` now go to `new`.
    pub fn note_folded(&mut self, old: BlockId, new: BlockId) {
        self.bodies.entry(old).or_insert(new);
    }

    /// See [`Lineage::note_dropped`](crate::Lineage::note_dropped).
    pub(super) fn note_dropped(&mut self, branch: Origin) {
        self.dropped.insert(branch);
    }

    /// What has become of a reference.
    #[inline]
    pub fn merged(&self, mut reference: Ref) -> Ref {
        for _ in 0..self.merged.len() {
            let Some(&(target, offset)) = self.merged.get(&reference.target) else {
                break;
            };
            reference.target = target;
            reference.offset = reference.offset.wrapping_add(offset);
        }
        reference
    }

    /// `start`, and each block that its calls then came to go to.
    pub fn bodies(&self, start: BlockId) -> impl Iterator<Item = BlockId> {
        /// Folding and threading run only a few times.
        const LONGEST_CHAIN: usize = 8;
        std::iter::successors(Some(start), |block| self.bodies.get(block).copied())
            .take(LONGEST_CHAIN)
    }

    /// Whether some copy of the call or branch with this origin is gone.
    pub fn is_dropped(&self, branch: Origin) -> bool {
        self.dropped.contains(&branch)
    }
}
