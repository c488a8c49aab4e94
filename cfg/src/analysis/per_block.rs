//! A short list of facts for each block, which is worked out again only when that block is edited.

use rayon::prelude::*;

use crate::{BlockId, Cases, Id, Lists, Program, Revision};

const BLOCKS_A_TASK: usize = 1024;

pub struct PerBlock<T> {
    lists: Lists<T>,
    blocks_seen: Revision,
    tables_seen: Revision,
}

impl<T: Copy + PartialEq + Send + Sync> PerBlock<T> {
    /// Brings the lists up to date, and says whether any changed. `fill` writes a block's list into
    /// an empty vector. What it writes must depend only on the block and on its cases.
    pub fn update(
        &mut self,
        program: &Program,
        fill: impl Fn(BlockId, &mut Vec<T>) + Sync,
    ) -> bool {
        let mut stale = program.blocks.edited_since(self.blocks_seen);
        if program.tables.revision() != self.tables_seen && stale.len() < program.blocks.len() {
            let is_edited = |table| program.tables.edited_at(table) > self.tables_seen;
            stale.extend(program.find_blocks(
                |block| matches!(block.cases, Cases::Table(table) if is_edited(table)),
            ));
        }
        (self.blocks_seen, self.tables_seen) =
            (program.blocks.revision(), program.tables.revision());
        self.lists.grow_to(program.blocks.len());

        let changes_among = |blocks: &[BlockId]| {
            let (mut changed, mut lists, mut list) = (Vec::new(), Lists::default(), Vec::new());
            for &block in blocks {
                list.clear();
                fill(block, &mut list);
                if list != self[block] {
                    changed.push(block);
                    lists.push(list.iter().copied());
                }
            }
            (changed, lists)
        };
        let changes: Vec<(Vec<BlockId>, Lists<T>)> =
            stale.par_chunks(BLOCKS_A_TASK).map(changes_among).collect();
        let mut any_changed = false;
        for (blocks, lists) in changes {
            for (number, block) in blocks.into_iter().enumerate() {
                self.lists.replace(block.index(), &lists[number]);
                any_changed = true;
            }
        }
        any_changed
    }
}

impl<T> Default for PerBlock<T> {
    fn default() -> Self {
        PerBlock {
            lists: Lists::default(),
            blocks_seen: Revision::default(),
            tables_seen: Revision::default(),
        }
    }
}

impl<T> std::ops::Index<BlockId> for PerBlock<T> {
    type Output = [T];
    #[inline]
    fn index(&self, block: BlockId) -> &[T] {
        &self.lists[block.index()]
    }
}
