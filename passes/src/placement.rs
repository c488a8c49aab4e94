//! Roughly where each block will be, for pricing jumps before the real layout exists.

use sotrim_cfg::{BlockId, IdVec, Inst, Program};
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
        for (before, after) in program.block_order().zip(program.block_order().skip(1)) {
            placement.follower[before] = Some(after);
        }
        // The first round finds every branch short, and the later ones grow those that do not reach.
        for _ in 0..3 {
            let sizes: Vec<_> = program.block_order().map(|block| placement.size(program, block)).collect();
            let mut offset = 0;
            for (block, size) in program.block_order().zip(sizes) {
                placement.start[block] = offset;
                offset += size;
                placement.end[block] = offset;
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

    fn size(&self, program: &Program, id: BlockId) -> Bytes {
        let block = &program.blocks[id];
        let size = |inst: &Inst| match inst.destination().filter(|_| inst.op.flow.ends_block()) {
            Some(taken) => {
                let far = if self.follower[id] == Some(taken) { block.next.unwrap_or(taken) } else { taken };
                branch_size(&inst.op, self.start[far] - self.end[id])
            }
            None => Cost::op(&inst.op),
        };
        block.insts.iter().map(size).sum::<Bytes>() + self.exit_jump(program, id)
    }
}

/// The size of a branch or jump whose target lies `distance` bytes from its end.
pub fn branch_size(op: &Op, distance: Bytes) -> Bytes {
    const PLACE: u64 = 1 << 30;
    let isa = op.isa();
    let aligned = distance - distance % Bytes::from(isa.alignment());
    let target = PLACE as i64 + Bytes::from(isa.typical_size(op, true)) + aligned + Bytes::from(op.set.address_tag());
    isa.encode(op, PLACE, target, 0).map_or_else(|_| Cost::op(op), |code| code.len() as Bytes)
}
