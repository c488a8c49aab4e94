//! Roughly where each block will be, for pricing jumps before the real layout exists.

use std::sync::Arc;

use rayon::prelude::*;
use sotrim_cfg::{BlockId, Entries, IdVec, Program, Revision};
use sotrim_isa::Op;

use crate::cost::{Bytes, Cost};
use crate::edit::set_of;

/// After every branch was first taken to be short, each round grows those that do not reach.
const ROUNDS: usize = 2;

pub struct LayoutEstimate {
    extents: IdVec<BlockId, Extent>,
    followers: IdVec<BlockId, Option<BlockId>>,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    start: Bytes,
    end: Bytes,
}

impl LayoutEstimate {
    pub fn start(&self, block: BlockId) -> Bytes {
        self.extents[block].start
    }

    pub fn end(&self, block: BlockId) -> Bytes {
        self.extents[block].end
    }

    /// The next block in the layout.
    pub fn follower(&self, block: BlockId) -> Option<BlockId> {
        self.followers[block]
    }

    /// The size of `op` at the end of one block, if it leads to another.
    pub fn branch_size(&self, op: &Op, from: BlockId, to: BlockId) -> Bytes {
        branch_size(op, self.start(to) - self.end(from))
    }

    /// Whether the block runs on into its follower, perhaps by an inverted branch.
    pub fn falls_through(&self, program: &Program, id: BlockId) -> bool {
        let (block, follower) = (&program.blocks[id], self.followers[id]);
        follower.is_some()
            && (block.next == follower || (block.next.is_some() && block.taken() == follower))
    }

    /// The size of the jump that the layout adds at the end of a block, or zero.
    pub fn exit_jump(&self, program: &Program, block: BlockId) -> Bytes {
        match program.blocks[block].next {
            Some(next) if !self.falls_through(program, block) => {
                self.branch_size(&set_of(program, block).isa().jump(), block, next)
            }
            _ => 0,
        }
    }

    /// How much the jumps and branches to `block` grow if they go to `target` instead.
    pub fn growth_on_redirect(
        &self,
        program: &Program,
        entries: &Entries,
        block: BlockId,
        target: BlockId,
    ) -> Bytes {
        let growth = |&from: &BlockId| {
            let source = &program.blocks[from];
            let size = |op: &Op, to| self.branch_size(op, from, to);
            let jump = set_of(program, from).isa().jump();
            let falls_in = self.follower(from) == Some(block);
            match source.terminator().zip(source.taken()) {
                // The branch can be turned round if its other side comes next.
                Some((branch, taken)) if falls_in && Some(taken) == self.follower(block) => {
                    size(&branch.op, target) - size(&branch.op, block)
                }
                _ if falls_in && self.follower(block) == Some(target) => 0,
                _ if falls_in => size(&jump, target),
                Some((branch, taken)) if taken == block => {
                    size(&branch.op, target) - size(&branch.op, block)
                }
                _ => size(&jump, target) - size(&jump, block),
            }
        };
        entries.predecessors(block).iter().map(growth).sum()
    }

    /// Lays the blocks out with these sizes, and says whether any moved.
    fn place(&mut self, order: &[BlockId], sizes: &[Bytes]) -> bool {
        let (mut start, mut moved) = (0, false);
        for (&block, size) in order.iter().zip(sizes) {
            let end = start + size;
            moved |= self.extents[block].end != end;
            self.extents[block] = Extent { start, end };
            start = end;
        }
        moved
    }
}

/// The size of a branch or jump whose target lies `distance` bytes from its end.
pub fn branch_size(op: &Op, distance: Bytes) -> Bytes {
    const PLACE: u64 = 1 << 30;
    let isa = op.isa();
    // Alignments are powers of two. This rounds towards zero.
    let aligned = distance.signum() * (distance.abs() & !(Bytes::from(isa.alignment()) - 1));
    let target = PLACE as i64
        + Bytes::from(op.typical_size(true))
        + aligned
        + Bytes::from(op.set.address_tag());
    isa.encode(op, PLACE, target, 0)
        .map_or_else(|_| Cost::op(op), |code| code.len() as Bytes)
}

/// Makes estimates, and measures again only the blocks that were edited since the last.
#[derive(Default)]
pub struct LayoutEstimator {
    sizes: IdVec<BlockId, BlockSize>,
    blocks_seen: Revision,
    last: Option<(Arc<Vec<BlockId>>, Arc<LayoutEstimate>)>,
}

/// What the size of a block depends on, apart from the layout.
#[derive(Clone, Copy, Default, PartialEq)]
struct BlockSize {
    /// Of all but a final branch to a block.
    body: u32,
    branch: Option<Exit>,
    /// The jump to `next`, which the layout may spare.
    jump: Option<Exit>,
}

#[derive(Clone, Copy, PartialEq)]
struct Exit {
    op: Op,
    to: BlockId,
    /// Its size at no distance.
    shortest: u8,
}

impl LayoutEstimator {
    pub fn estimate(&mut self, program: &Program, order: Arc<Vec<BlockId>>) -> Arc<LayoutEstimate> {
        let sizes_changed = self.update_sizes(program);
        if let Some((last_order, last)) = self.last.take()
            && !sizes_changed
            && Arc::ptr_eq(&last_order, &order)
        {
            self.last = Some((order, last.clone()));
            return last;
        }

        let mut estimate = LayoutEstimate {
            extents: program.blocks.side_table(Extent::default()),
            followers: program.blocks.side_table(None),
        };
        for &[block, follower] in order.array_windows() {
            estimate.followers[block] = Some(follower);
        }
        let mut sizes = Vec::new();
        let shortest = |&block: &BlockId| {
            self.sizes[block].with(estimate.follower(block), |exit| exit.shortest.into())
        };
        order.par_iter().map(shortest).collect_into_vec(&mut sizes);
        estimate.place(&order, &sizes);
        for _ in 0..ROUNDS {
            let reaching = |&block: &BlockId| {
                self.sizes[block].with(estimate.follower(block), |exit| {
                    estimate.branch_size(&exit.op, block, exit.to)
                })
            };
            order.par_iter().map(reaching).collect_into_vec(&mut sizes);
            if !estimate.place(&order, &sizes) {
                break;
            }
        }
        let estimate = Arc::new(estimate);
        self.last = Some((order, estimate.clone()));
        estimate
    }

    /// Says whether any changed.
    fn update_sizes(&mut self, program: &Program) -> bool {
        let edited = program.blocks.edited_since(self.blocks_seen);
        self.blocks_seen = program.blocks.revision();
        let mut changed = self.sizes.len() < program.blocks.len();
        while self.sizes.len() < program.blocks.len() {
            self.sizes.push(BlockSize::default());
        }
        let measured: Vec<BlockSize> = edited
            .par_iter()
            .map(|&block| BlockSize::new(program, block))
            .collect();
        for (block, size) in edited.into_iter().zip(measured) {
            changed |= self.sizes[block] != size;
            self.sizes[block] = size;
        }
        changed
    }
}

impl BlockSize {
    fn new(program: &Program, id: BlockId) -> BlockSize {
        let block = &program.blocks[id];
        let exit = |op: Op, to| Exit {
            op,
            to,
            shortest: branch_size(&op, 0) as u8,
        };
        let branch = block
            .terminator()
            .zip(block.taken())
            .map(|(branch, taken)| exit(branch.op, taken));
        let body = &block.insts[..block.insts.len() - usize::from(branch.is_some())];
        BlockSize {
            body: body.iter().map(|inst| Cost::op(&inst.op) as u32).sum(),
            branch,
            jump: block
                .next
                .map(|next| exit(set_of(program, id).isa().jump(), next)),
        }
    }

    /// The whole size, given the next block in the layout and the size of each exit.
    fn with(&self, follower: Option<BlockId>, size: impl Fn(Exit) -> Bytes) -> Bytes {
        let exits = match (self.branch, self.jump) {
            // The branch is inverted, and takes the jump's place.
            (Some(branch), Some(jump)) if Some(branch.to) == follower => size(Exit {
                to: jump.to,
                ..branch
            }),
            (branch, Some(jump)) if Some(jump.to) != follower => {
                branch.map_or(0, &size) + size(jump)
            }
            (branch, _) => branch.map_or(0, &size),
        };
        Bytes::from(self.body) + exits
    }
}
