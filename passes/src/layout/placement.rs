//! Roughly where each block will be, for pricing jumps before the real layout exists.

use rayon::prelude::*;
use sotrim_cfg::{BlockId, IdVec, Program};
use sotrim_isa::Op;

use crate::cost::{Bytes, Cost};
use crate::edit::set_of;

pub struct Placement {
    start: IdVec<BlockId, Bytes>,
    end: IdVec<BlockId, Bytes>,
    follower: IdVec<BlockId, Option<BlockId>>,
}

impl Placement {
    pub fn new(program: &Program) -> Placement {
        let mut placement = Placement {
            start: program.blocks.side_table(0),
            end: program.blocks.side_table(0),
            follower: program.blocks.side_table(None),
        };
        let order: Vec<_> = program.block_order().collect();
        for pair in order.windows(2) {
            placement.follower[pair[0]] = Some(pair[1]);
        }
        let pieces: Vec<_> = order.par_iter().map(|&block| placement.piece(program, block)).collect();
        // The first round finds every branch short, and the later ones grow those that do not reach.
        for _ in 0..3 {
            let sizes: Vec<_> = pieces.par_iter().map(|piece| placement.size(piece)).collect();
            let (mut offset, mut moved) = (0, false);
            for (&block, size) in order.iter().zip(sizes) {
                placement.start[block] = offset;
                offset += size;
                moved |= std::mem::replace(&mut placement.end[block], offset) != offset;
            }
            if !moved {
                break;
            }
        }
        placement
    }

    pub fn start(&self, block: BlockId) -> Bytes {
        self.start[block]
    }

    pub fn end(&self, block: BlockId) -> Bytes {
        self.end[block]
    }

    pub fn follower(&self, block: BlockId) -> Option<BlockId> {
        self.follower[block]
    }

    /// Whether the block runs on into its follower, perhaps by an inverted branch.
    pub fn falls_through(&self, program: &Program, id: BlockId) -> bool {
        let (block, follower) = (&program.blocks[id], self.follower[id]);
        follower.is_some() && (block.next == follower || (block.next.is_some() && block.taken() == follower))
    }

    /// The size of the jump that the layout adds at the end of a block, if any.
    pub fn exit_jump(&self, program: &Program, block: BlockId) -> Bytes {
        match program.blocks[block].next {
            Some(next) if !self.falls_through(program, block) => {
                branch_size(&set_of(program, block).isa().jump(), self.start[next] - self.end[block])
            }
            _ => 0,
        }
    }

    fn piece(&self, program: &Program, id: BlockId) -> Piece {
        let block = &program.blocks[id];
        let branch = block.terminator().zip(block.taken()).map(|(branch, taken)| {
            (branch.op, if self.follower[id] == Some(taken) { block.next.unwrap_or(taken) } else { taken })
        });
        let others = &block.insts[..block.insts.len() - usize::from(branch.is_some())];
        let next = block.next.filter(|_| !self.falls_through(program, id));
        let jump = next.map(|next| (set_of(program, id).isa().jump(), next));
        Piece { block: id, fixed: others.iter().map(|inst| Cost::op(&inst.op)).sum(), exits: [branch, jump] }
    }

    fn size(&self, piece: &Piece) -> Bytes {
        let size = |(op, to): &(Op, BlockId)| branch_size(op, self.start[*to] - self.end[piece.block]);
        piece.fixed + piece.exits.iter().flatten().map(size).sum::<Bytes>()
    }
}

/// What the size of a block depends on.
struct Piece {
    block: BlockId,
    fixed: Bytes,
    exits: [Option<(Op, BlockId)>; 2],
}

/// The size of a branch or jump whose target lies `distance` bytes from its end.
pub fn branch_size(op: &Op, distance: Bytes) -> Bytes {
    const PLACE: u64 = 1 << 30;
    let isa = op.isa();
    let aligned = distance - distance % Bytes::from(isa.alignment());
    let target = PLACE as i64 + Bytes::from(isa.typical_size(op, true)) + aligned + Bytes::from(op.set.address_tag());
    isa.encode(op, PLACE, target, 0).map_or_else(|_| Cost::op(op), |code| code.len() as Bytes)
}
