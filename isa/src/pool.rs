//! Values that are stored once for the whole process, so that a pointer can stand for each.

use std::hash::{BuildHasher, Hash};
use std::sync::{Mutex, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashSet};

/// Enough that threads seldom wait for each other.
const SHARDS: usize = 64;

/// Nothing is ever freed, so a pool is for values that repeat, or are few.
pub struct Pool<T: 'static> {
    shards: [Mutex<FxHashSet<&'static T>>; SHARDS],
}

impl<T: Eq + Hash> Pool<T> {
    #[expect(clippy::new_without_default, reason = "a pool is a static")]
    pub const fn new() -> Self {
        Pool {
            shards: [const { Mutex::new(FxHashSet::with_hasher(FxBuildHasher)) }; SHARDS],
        }
    }

    /// Equal values get the same address.
    pub fn intern(&self, value: T) -> &'static T {
        // The set uses the lowest and the highest bits of the same hash.
        let shard = (FxBuildHasher.hash_one(&value) >> 40) as usize % SHARDS;
        let mut set = self.shards[shard]
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(&known) = set.get(&value) {
            return known;
        }
        let stored = Box::leak(Box::new(value));
        set.insert(stored);
        stored
    }
}
