//! Recent answers of pure functions. Programs repeat few instructions many times, and passes ask
//! again and again.

use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

const SLOTS: usize = 1 << 14;

/// A direct-mapped cache: an answer takes the place of any other whose question hashes to the same
/// slot.
pub struct Memo<K, V>(RefCell<Vec<Option<(K, V)>>>);

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Memo(RefCell::new(vec![None; SLOTS]))
    }

    pub fn answer(&self, question: K, compute: impl FnOnce() -> V) -> V {
        let slot = FxBuildHasher.hash_one(&question) as usize % SLOTS;
        if let Some((known, answer)) = &self.0.borrow()[slot]
            && *known == question
        {
            return answer.clone();
        }
        let answer = compute();
        self.0.borrow_mut()[slot] = Some((question, answer.clone()));
        answer
    }
}

/// The value of an expression, which must depend on nothing but the key. Each use has its own memo
/// in each thread.
macro_rules! memoized {
    ($key:ty => $value:ty, $question:expr, $compute:expr) => {{
        thread_local!(static MEMO: $crate::memo::Memo<$key, $value> = $crate::memo::Memo::new());
        MEMO.with(|memo| memo.answer($question, || $compute))
    }};
}

pub(crate) use memoized;
