//! `tails`: tail merging, or cross-jumping, within and across functions. Shared epilogues are one
//! case of it.
//!
//! ```text
//! f: mov  eax, 1             f: mov  eax, 1
//!    pop  rbx                e: pop  rbx
//!    pop  rbp                   pop  rbp
//!    ret              =>        ret
//! g: call h                  g: call h
//!    pop  rbx                   jmp  e
//!    pop  rbp
//!    ret
//! ```
//!
//! Two tails merge if their instructions, unwind rows and handlers are the same and they lead to
//! equivalent blocks. From there on the two behave alike, so a jump from one to the other changes
//! nothing, for an unwinder either.
//!
//! A tail never starts inside a glued run, nor takes in an observed instruction (rules 2 and 5).
//! Marks are part of what must be the same (rule 6). Code does not move under an exception table
//! that would not list it (rule 7).

use sotrim_cfg::{BlockId, Entries, FunctionId, IdVec, Program, Reached};

use super::equivalence::{Classes, InstShape};
use crate::context::{Allow, Context};
use crate::cost::{Bytes, Cost};
use crate::edit::{Insertions, cut_block, functions_with_handlers, is_movable, set_of};
use crate::estimate::{LayoutEstimate, branch_size};
use crate::group::{Grouped, group_by};
use crate::lineage::{BlockPair, LineageRecorder, Takeover};

/// How far past a tail the blocks are counted that go with it.
const DEEPEST_OWNED: usize = 6;

/// The last `len` instructions of `guest` give way to a jump into those of `host`.
struct TailMerge {
    guest: BlockId,
    host: BlockId,
    len: usize,
}

pub fn run(program: &mut Program, context: &mut Context) {
    let order = context.analyses.block_order(program);
    let (classes, (entries, layout, has_handlers)) = rayon::join(
        || Classes::new(program, &order, &|_| false).blocks,
        || {
            (
                context.analyses.entries(program),
                context.layout_estimate(program),
                functions_with_handlers(program),
            )
        },
    );
    let way_out = |&id: &BlockId| {
        let block = &program.blocks[id];
        Some((
            set_of(program, id),
            block.next.map(|next| classes[next]),
            &block.cases,
        ))
    };
    let groups = group_by(order.iter().copied(), way_out).groups;
    let merges = context.plan_each(groups, |context, blocks, allow| {
        let (classes, entries, layout, has_handlers) =
            (&classes, &*entries, &*layout, &has_handlers);
        let mut planner = TailPlanner {
            program,
            context,
            classes,
            entries,
            layout,
            has_handlers,
            allow,
            merges: Vec::new(),
        };
        planner.plan(
            blocks
                .into_iter()
                .map(|block| Tail {
                    block,
                    guests_price: 0,
                })
                .collect(),
            0,
        );
        planner.merges
    });
    apply(program, merges.into_iter().flatten().collect());
}

fn apply(program: &mut Program, merges: Vec<TailMerge>) {
    let mut recorder = LineageRecorder::default();
    for &TailMerge { guest, host, len } in &merges {
        recorder.ends(
            program,
            BlockPair {
                kept: host,
                other: guest,
                how: Takeover::Merged,
            },
            len,
        );
    }
    // The block that holds the end of each original block. Merges come longest first, so it only
    // gets shorter.
    let mut end_of: IdVec<BlockId, BlockId> = program.blocks.ids().collect();
    let mut insertions = Insertions::default();
    for TailMerge { guest, host, len } in merges {
        let start = program.blocks[end_of[host]].insts.len() - len;
        if start > 0 {
            end_of[host] = insertions.split(program, end_of[host], start);
        }
        let guest = &mut program.blocks[end_of[guest]];
        cut_block(guest, guest.insts.len() - len, Some(end_of[host]));
    }
    insertions.finish(program);
}

/// The end of a block.
#[derive(Clone, Copy)]
struct Tail {
    block: BlockId,
    /// What one more jump here would cost the blocks that jump into it already.
    guests_price: Bytes,
}

struct TailPlanner<'a> {
    program: &'a Program,
    context: &'a Context<'a>,
    classes: &'a IdVec<BlockId, BlockId>,
    entries: &'a Entries,
    layout: &'a LayoutEstimate,
    has_handlers: &'a IdVec<FunctionId, bool>,
    allow: Allow<'a>,
    merges: Vec<TailMerge>,
}

impl TailPlanner<'_> {
    /// Merges among blocks whose last `len` instructions agree, longest tails first. Returns those
    /// that keep theirs.
    fn plan(&mut self, tails: Vec<Tail>, mut len: usize) -> Vec<Tail> {
        while self.all_agree(&tails, len) {
            len += 1;
        }
        let Grouped {
            groups: longer,
            rest: mut staying,
        } = group_by(tails, |tail| self.shape(tail.block, len));
        for group in longer {
            staying.extend(self.plan(group, len + 1));
        }
        if len == 0 || staying.len() < 2 {
            return staying;
        }
        staying.sort_by_key(|tail| self.layout.start(tail.block));
        let best = (0..staying.len())
            .rev()
            .max_by_key(|&index| self.merit_as_host(staying[index]));
        let mut hosts = vec![staying.remove(best.unwrap_or(0))];
        for guest in staying {
            // The last host before it is the nearest, so the jump to that may be shorter than to
            // the best.
            let nearest = hosts.len() - 1;
            let mut choice = (self.saving(guest, hosts[0].block, len), 0);
            if nearest > 0 && (self.in_table(guest.block) || !self.in_table(hosts[nearest].block)) {
                let saving = self.saving(guest, hosts[nearest].block, len);
                if saving > choice.0 {
                    choice = (saving, nearest);
                }
            }
            let (saving, host) = (choice.0, &mut hosts[choice.1]);
            if self.context.pays(saving) && (self.allow)() {
                host.guests_price += self.jump_price(guest);
                self.merges.push(TailMerge {
                    guest: guest.block,
                    host: host.block,
                    len,
                });
            } else {
                hosts.push(guest);
            }
        }
        hosts
    }

    fn all_agree(&self, tails: &[Tail], len: usize) -> bool {
        let first = self.shape(tails[0].block, len);
        first.is_some()
            && tails[1..]
                .iter()
                .all(|tail| self.shape(tail.block, len) == first)
    }

    /// The best host is first one that can take any guest, and then the hottest, since the host
    /// takes no jump. Last comes one that falls into a successor which others jump to, since those
    /// then lose their jump.
    fn merit_as_host(&self, tail: Tail) -> (bool, Bytes, bool) {
        let falls_into_join = self.program.blocks[tail.block].next.is_some_and(|next| {
            self.layout.follower(tail.block) == Some(next)
                && self.entries.predecessors(next).len() > 1
        });
        (
            !self.in_table(tail.block),
            self.jump_price(tail),
            falls_into_join,
        )
    }

    /// Of one more jump at the end of a block, for all that run through it.
    fn jump_price(&self, tail: Tail) -> Bytes {
        let own = self.program.blocks[tail.block]
            .insts
            .last()
            .map_or(0, |last| self.context.jump_price(last));
        own + tail.guests_price
    }

    /// Whether an exception table covers the block. That lists only calls, so it cannot take in
    /// code from which a signal could throw unhindered.
    fn in_table(&self, block: BlockId) -> bool {
        self.has_handlers[self.program.blocks[block].function]
    }

    /// The instruction before the last `len`, if a tail may start there.
    #[inline]
    fn shape(&self, block: BlockId, len: usize) -> Option<InstShape> {
        let insts = &self.program.blocks[block].insts;
        let index = insts.len().checked_sub(len + 1)?;
        is_movable(insts, index).then(|| InstShape::new(&insts[index], |block| self.classes[block]))
    }

    fn saving(&self, tail: Tail, host: BlockId, len: usize) -> Bytes {
        let (program, layout, guest) = (self.program, self.layout, tail.block);
        let insts = &program.blocks[guest].insts;
        let cost = Cost::new(program, self.context.options);
        let mut way_in = branch_size(
            &set_of(program, guest).isa().jump(),
            layout.end(host) - layout.end(guest),
        );
        // If the whole block goes, the edges into it can lead to the host instead.
        if len == insts.len() && !self.entries[guest].reached.intersects(Reached::UNSEEN) {
            way_in = way_in.min(layout.growth_on_redirect(program, self.entries, guest, host));
        }
        let [guest_exit, host_exit] = [guest, host].map(|block| layout.exit_jump(program, block));
        let added_jumps = 1 + Bytes::from(host_exit > 0) - Bytes::from(guest_exit > 0);
        let freed = cost.insts(&insts[insts.len() - len..])
            + guest_exit
            + self.owned(guest, Some(host), cost, 0);
        freed - way_in - self.jump_price(tail) * added_jumps
    }

    /// The size of the blocks that only `block` leads to, which go when its tail does.
    fn owned(&self, block: BlockId, host: Option<BlockId>, cost: Cost, depth: usize) -> Bytes {
        if depth == DEEPEST_OWNED {
            return 0;
        }
        let is_hosts = |next: BlockId| {
            host.is_some_and(|host| self.program.successors(host).any(|other| other == next))
        };
        let edges = self.program.blocks[block]
            .next
            .into_iter()
            .chain(self.program.blocks[block].taken());
        let owned = edges
            .filter(|&next| self.entries.only_predecessor(next) == Some(block) && !is_hosts(next));
        owned
            .map(|next| cost.block(next) + self.owned(next, None, cost, depth + 1))
            .sum()
    }
}
