//! A vector that knows which of its items were edited, so that analyses redo only those.
//!
//! Every way to a `&mut` item counts as an edit. So no pass has to report its changes, and none can
//! forget to.

use std::ops::{Deref, Index, IndexMut};

use crate::{Id, IdVec};

/// A point in the history of one [`Tracked`] vector. The default comes before all edits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(u64);

#[derive(Clone, Debug)]
pub struct Tracked<I, T> {
    items: IdVec<I, T>,
    edited_at: IdVec<I, Revision>,
    latest: Revision,
}

impl<I: Id, T> Tracked<I, T> {
    pub fn push(&mut self, item: T) -> I {
        self.latest.0 += 1;
        self.edited_at.push(self.latest);
        self.items.push(item)
    }

    /// Counts as an edit of every item.
    pub fn values_mut(&mut self) -> &mut [T] {
        self.latest.0 += 1;
        self.edited_at.values_mut().fill(self.latest);
        self.items.values_mut()
    }

    pub fn revision(&self) -> Revision {
        self.latest
    }

    /// The items that were added or edited after `revision`, in rising order.
    pub fn edited_since(&self, revision: Revision) -> Vec<I> {
        if revision == self.latest {
            return Vec::new();
        }
        let edited = self.edited_at.iter().filter(|&(_, &edit)| edit > revision);
        edited.map(|(id, _)| id).collect()
    }

    /// When an item was added, or last edited.
    pub fn edited_at(&self, id: I) -> Revision {
        self.edited_at[id]
    }
}

impl<I, T> Default for Tracked<I, T> {
    fn default() -> Self {
        Tracked {
            items: IdVec::default(),
            edited_at: IdVec::default(),
            latest: Revision::default(),
        }
    }
}

impl<I, T> Deref for Tracked<I, T> {
    type Target = IdVec<I, T>;
    fn deref(&self) -> &IdVec<I, T> {
        &self.items
    }
}

impl<I: Id, T> Index<I> for Tracked<I, T> {
    type Output = T;
    fn index(&self, id: I) -> &T {
        &self.items[id]
    }
}

impl<I: Id, T> IndexMut<I> for Tracked<I, T> {
    fn index_mut(&mut self, id: I) -> &mut T {
        self.latest.0 += 1;
        self.edited_at[id] = self.latest;
        &mut self.items[id]
    }
}
