//! Merges the ends of blocks, within and across functions. Shared epilogues are one case of it.
//!
//! Two ends merge if their instructions, unwind rows and handlers are the same and they lead to equivalent blocks.
//! From there on the two behave alike, so a jump from one to the other changes nothing, for an unwinder either.
//!
//! Rules 2 and 5: an end never starts inside a glued run, nor takes in an observed instruction. Rule 6: marks are part of
//! what must be the same. Rule 7: code does not move under an exception table that would not list it.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use sotrim_cfg::{Block, BlockId, Entries, FunctionId, IdVec, Program, Reached};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{Insertions, cut_block, is_loose, set_of};
use crate::layout::placement::{Placement, branch_size};
use crate::lineage::{Pair, Recorder, Takeover};
use crate::share::equivalence::{Classes, InstShape};
use crate::simplify::branches::branch_growth;

pub fn run(program: &mut Program, context: &mut Context) {
    let (classes, (entries, placement)) =
        rayon::join(|| Classes::new(program, &|_| false).blocks, || (program.entries(), Placement::new(program)));
    let last_price = |block: &Block| block.insts.last().map_or(0, |last| context.jump_price(last));
    let jump_prices = program.blocks.values().iter().map(last_price).collect();
    let exit = |&id: &BlockId| {
        let block = &program.blocks[id];
        Some((set_of(program, id), block.next.map(|next| classes[next]), block.cases.clone()))
    };
    let (groups, _) = group_by(program.block_order(), exit);
    let mut planner = Planner {
        program,
        classes: &classes,
        entries: &entries,
        placement: &placement,
        jump_prices,
        has_handlers: program.functions.ids().map(|id| program.has_handlers(id)).collect(),
        context,
        merges: Vec::new(),
    };
    for group in groups {
        planner.plan(group, 0);
    }
    let merges = planner.merges;
    let mut recorder = Recorder::default();
    for &Merge { guest, host, len } in &merges {
        recorder.ends(program, Pair { kept: host, other: guest, how: Takeover::Merged }, len);
    }

    // The block that holds the end of each original block. Merges come longest first, so it only gets shorter.
    let mut end_of: IdVec<BlockId, BlockId> = program.blocks.ids().collect();
    let mut insertions = Insertions::default();
    for Merge { guest, host, len } in merges {
        let start = program.blocks[end_of[host]].insts.len() - len;
        if start > 0 {
            end_of[host] = insertions.split(program, end_of[host], start);
        }
        let guest = &mut program.blocks[end_of[guest]];
        cut_block(guest, guest.insts.len() - len, Some(end_of[host]));
    }
    insertions.finish(program);
}

/// Groups items by key, in order of first appearance. Returns the groups of two or more, and the other items.
pub fn group_by<T, K: Eq + Hash>(
    items: impl Iterator<Item = T>,
    key: impl Fn(&T) -> Option<K>,
) -> (Vec<Vec<T>>, Vec<T>) {
    let (mut groups, mut rest) = (Vec::<Vec<T>>::new(), Vec::new());
    let mut numbers = FxHashMap::default();
    for item in items {
        let Some(key) = key(&item) else {
            rest.push(item);
            continue;
        };
        let number = *numbers.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[number].push(item);
    }
    rest.extend(groups.extract_if(.., |group| group.len() == 1).flatten());
    (groups, rest)
}

/// The last `len` instructions of `guest` give way to those of `host`.
struct Merge {
    guest: BlockId,
    host: BlockId,
    len: usize,
}

struct Planner<'a, 'b> {
    program: &'a Program,
    classes: &'a IdVec<BlockId, BlockId>,
    entries: &'a Entries,
    placement: &'a Placement,
    /// Of one more jump at the end of each block. A host's includes its guests'.
    jump_prices: IdVec<BlockId, Bytes>,
    has_handlers: IdVec<FunctionId, bool>,
    context: &'a mut Context<'b>,
    merges: Vec<Merge>,
}

impl Planner<'_, '_> {
    /// Merges among blocks whose last `len` instructions agree, longest ends first. Returns those that keep their end.
    fn plan(&mut self, blocks: Vec<BlockId>, mut len: usize) -> Vec<BlockId> {
        let (longer, mut staying) = loop {
            let (groups, rest) = group_by(blocks.iter().copied(), |&block| self.shape(block, len));
            if groups.len() != 1 || !rest.is_empty() {
                break (groups, rest);
            }
            len += 1;
        };
        for group in longer {
            staying.extend(self.plan(group, len + 1));
        }
        if len == 0 {
            return staying;
        }
        // A block that falls into a successor which others jump to is the best host: the others lose their jump.
        staying.sort_by_key(|&block| self.placement.start(block));
        let joins = |&block: &BlockId| {
            let next = self.program.blocks[block].next;
            next.is_some_and(|next| {
                self.placement.follower(block) == Some(next) && self.entries[next].predecessors.len() > 1
            })
        };
        // Before that comes the hottest, which then takes no jump, and before all one that can host the others.
        let merit = |block: &BlockId| (!self.in_table(*block), self.jump_prices[*block], joins(block));
        let Some(main) = staying.iter().rev().copied().max_by_key(merit) else { return staying };
        let mut hosts = vec![main];
        for guest in staying.into_iter().filter(|&block| block != main) {
            let nearest = Some(hosts[hosts.len() - 1]).filter(|&host| self.in_table(guest) || !self.in_table(host));
            let choices = [nearest.unwrap_or(main), main].map(|host| (self.saving(guest, host, len), host));
            let (saving, host) = if choices[0].0 > choices[1].0 { choices[0] } else { choices[1] };
            if self.context.pays(saving) && self.context.allow() {
                self.jump_prices[host] += self.jump_prices[guest];
                self.merges.push(Merge { guest, host, len });
            } else {
                hosts.push(guest);
            }
        }
        hosts
    }

    /// Whether an exception table covers the block. That lists only calls, so it cannot take in code from which a
    /// signal could throw unhindered.
    fn in_table(&self, block: BlockId) -> bool {
        self.has_handlers[self.program.blocks[block].function]
    }

    /// The instruction before the last `len`, if an end may start there.
    fn shape(&self, block: BlockId, len: usize) -> Option<InstShape> {
        let insts = &self.program.blocks[block].insts;
        let index = insts.len().checked_sub(len + 1).filter(|&index| is_loose(insts, index))?;
        Some(InstShape::new(&insts[index], |block| self.classes[block]))
    }

    fn saving(&self, guest: BlockId, host: BlockId, len: usize) -> Bytes {
        let (program, placement) = (self.program, self.placement);
        let insts = &program.blocks[guest].insts;
        let end = &insts[insts.len() - len..];
        let cost = Cost::new(program, self.context.options);
        let jump = branch_size(&set_of(program, guest).isa().jump(), placement.end(host) - placement.end(guest));
        let named = self.entries[guest].reached.intersects(Reached::UNSEEN);
        let way_in = if len == insts.len() && !named {
            jump.min(branch_growth(program, self.entries, placement, guest, host))
        } else {
            jump
        };
        let jumps = |block| Bytes::from(placement.exit_jump(program, block) > 0);
        let slowdown = self.jump_prices[guest] * (1 + jumps(host) - jumps(guest));
        let owned = self.owned(guest, Some(host), cost, 0);
        cost.insts(end) + placement.exit_jump(program, guest) + owned - way_in - slowdown
    }

    /// The size of the blocks that only `block` leads to, which go when its end does.
    fn owned(&self, block: BlockId, host: Option<BlockId>, cost: Cost, depth: usize) -> Bytes {
        const DEEPEST: usize = 6;
        let shared =
            |next: &BlockId| host.is_some_and(|host| self.program.successors(host).any(|other| other == *next));
        let edges = self.program.blocks[block].next.into_iter().chain(self.program.blocks[block].taken());
        edges
            .filter(|next| depth < DEEPEST && self.entries[*next].only_predecessor() == Some(block) && !shared(next))
            .map(|next| cost.block(next) + self.owned(next, None, cost, depth + 1))
            .sum()
    }
}
