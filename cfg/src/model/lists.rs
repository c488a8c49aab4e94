//! Many short lists in one vector, which is quicker to build and to walk than a vector of vectors.

use std::ops::{Index, Range};

/// A list for each number below some count.
#[derive(Clone)]
pub struct Lists<T> {
    spans: Vec<Range<u32>>,
    items: Vec<T>,
}

impl<T> Lists<T> {
    /// Adds the list of the next number.
    pub fn push(&mut self, list: impl IntoIterator<Item = T>) {
        let start = self.items.len() as u32;
        self.items.extend(list);
        self.spans.push(start..self.items.len() as u32);
    }

    pub fn count(&self) -> usize {
        self.spans.len()
    }

    /// Adds empty lists until there are `count`.
    pub fn grow_to(&mut self, count: usize) {
        self.spans.resize(count.max(self.count()), 0..0);
    }

    /// For each number, those whose lists name it, in rising order.
    pub fn inverse(&self, named: impl Fn(&T) -> Option<usize>) -> Lists<u32> {
        let named = &named;
        let pairs = (0..self.count()).flat_map(|source| {
            self[source]
                .iter()
                .filter_map(named)
                .map(move |target| (target, source as u32))
        });
        Lists::from_pairs(self.count(), &pairs.collect::<Vec<_>>(), |&pair| pair)
    }
}

impl<T: Copy> Lists<T> {
    /// `place` gives the number of the list that a pair goes into, and its item. Items keep their
    /// order.
    pub fn from_pairs<P>(count: usize, pairs: &[P], place: impl Fn(&P) -> (usize, T)) -> Lists<T> {
        let mut spans = vec![0..0; count];
        for pair in pairs {
            spans[place(pair).0].end += 1;
        }
        let mut total = 0;
        for span in &mut spans {
            let len = span.end;
            *span = total..total;
            total += len;
        }
        let mut items = pairs
            .first()
            .map_or(Vec::new(), |any| vec![place(any).1; pairs.len()]);
        for pair in pairs {
            let (number, item) = place(pair);
            items[spans[number].end as usize] = item;
            spans[number].end += 1;
        }
        Lists { spans, items }
    }

    /// A longer list goes to the end of the vector, and the room of the old one is lost.
    pub fn replace(&mut self, number: usize, list: &[T]) {
        let span = &mut self.spans[number];
        if list.len() <= span.len() {
            span.end = span.start + list.len() as u32;
            self.items[span.start as usize..span.end as usize].copy_from_slice(list);
        } else {
            let start = self.items.len() as u32;
            self.items.extend_from_slice(list);
            *span = start..self.items.len() as u32;
        }
    }
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Lists {
            spans: Vec::new(),
            items: Vec::new(),
        }
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];
    #[inline]
    fn index(&self, number: usize) -> &[T] {
        let span = &self.spans[number];
        &self.items[span.start as usize..span.end as usize]
    }
}
