//! Many short lists in one vector.

use std::ops::{Index, Range};

use rayon::prelude::*;

use crate::{BlockId, Id, Program};

/// A list for each number below some count.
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

    /// The list of each block of the output, which `fill` writes into an empty vector.
    pub fn of_blocks(program: &Program, fill: impl Fn(BlockId, &mut Vec<T>) + Sync) -> Lists<T>
    where
        T: Send,
    {
        const BLOCKS_A_TASK: usize = 2048;
        let order: Vec<BlockId> = program.block_order().collect();
        let part = |blocks: &[BlockId]| {
            let (mut part, mut list) = (Lists::default(), Vec::new());
            for &block in blocks {
                fill(block, &mut list);
                part.push(list.drain(..));
            }
            part
        };
        let parts: Vec<Lists<T>> = order.par_chunks(BLOCKS_A_TASK).map(part).collect();
        let mut spans = vec![0..0; program.blocks.len()];
        let mut items = Vec::with_capacity(parts.iter().map(|part| part.items.len()).sum());
        for (blocks, part) in order.chunks(BLOCKS_A_TASK).zip(parts) {
            let base = items.len() as u32;
            for (block, span) in blocks.iter().zip(part.spans) {
                spans[block.index()] = base + span.start..base + span.end;
            }
            items.extend(part.items);
        }
        Lists { spans, items }
    }

    /// For each number, those whose lists name it, in rising order.
    pub fn inverse(&self, named: impl Fn(&T) -> Option<usize>) -> Lists<u32> {
        let mut spans = vec![0..0; self.count()];
        self.items.iter().filter_map(&named).for_each(|target| spans[target].end += 1);
        let mut total = 0;
        for span in &mut spans {
            (*span, total) = (total..total, total + span.end);
        }
        let mut items = vec![0; total as usize];
        for source in 0..self.count() {
            for target in self[source].iter().filter_map(&named) {
                items[spans[target].end as usize] = source as u32;
                spans[target].end += 1;
            }
        }
        Lists { spans, items }
    }
}

impl<T> Default for Lists<T> {
    fn default() -> Self {
        Lists { spans: Vec::new(), items: Vec::new() }
    }
}

impl<T> Index<usize> for Lists<T> {
    type Output = [T];
    fn index(&self, number: usize) -> &[T] {
        let span = &self.spans[number];
        &self.items[span.start as usize..span.end as usize]
    }
}
