//! `blocks`: block placement for size. A compiler orders blocks for speed, and before the passes
//! have shortened and shared them.
//!
//! ```text
//!    je   b                 jne  a
//! a: ...                 b: mov  eax, 1
//!    ret          =>     a: ...
//! b: mov  eax, 1            ret
//!    jmp  a
//! ```
//!
//! First as many blocks as can get a successor to fall into ([`fall_through`]). That leaves chains,
//! which are then moved to where their branches have a short form ([`reach`]).
//!
//! It is sound because order carries no meaning in the model: each block names the one that follows
//! it. The first block stays first, and a function that is kept stays as it is (rule 2).

mod fall_through;
mod reach;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Cases, Entries, FunctionId, Program, Reached, Unwind};
use sotrim_isa::Op;

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{functions_with_handlers, is_kept, is_movable, set_of};

/// A block, as placement sees it. Others go by their place in the function's old order.
struct Node {
    /// Without its final branch and jump.
    size: Bytes,
    next: Option<Exit>,
    taken: Option<Exit>,
    /// Whether the branch can be turned round, to fall into `taken`.
    is_invertible: bool,
    first_row: Unwind,
    last_row: Unwind,
    /// Of one more taken jump at its end.
    jump_price: Bytes,
    /// Moving it could lengthen a jump table or an exception table.
    is_listed: bool,
}

#[derive(Clone, Copy)]
struct Exit {
    op: Op,
    /// `None` is in another function.
    to: Option<usize>,
}

impl Node {
    /// The blocks that it could fall into.
    fn followers(&self) -> impl Iterator<Item = usize> {
        let taken = self
            .taken
            .filter(|_| self.is_invertible && self.next.is_some());
        self.next
            .into_iter()
            .chain(taken)
            .filter_map(|exit| exit.to)
    }
}

pub fn run(program: &mut Program, context: &mut Context) {
    let (entries, has_handlers) = (
        context.analyses.entries(program),
        functions_with_handlers(program),
    );
    let new_order = |reaches: &mut reach::Reaches, function: FunctionId| {
        let old = &program.functions[function].blocks;
        let is_fixed = |&block: &BlockId| {
            is_kept(&program.blocks[block]) || program.blocks[block].is_dispatcher()
        };
        if old.len() < 3 || old.iter().any(is_fixed) {
            return None;
        }
        let nodes = nodes(program, context, &entries, old, has_handlers[function]);
        let cost = Cost::new(program, context.options);
        let chains = fall_through::chains(&nodes, cost);
        let order = reach::order(&nodes, chains, cost, reaches)?;
        Some((
            function,
            order.into_iter().map(|place| old[place]).collect(),
        ))
    };
    let reordered = program
        .par_functions()
        .map_init(reach::Reaches::default, new_order);
    for (function, order) in reordered.flatten().collect::<Vec<_>>() {
        if context.allow() {
            program.functions[function].blocks = order;
        }
    }
}

fn nodes(
    program: &Program,
    context: &Context,
    entries: &Entries,
    order: &[BlockId],
    has_handlers: bool,
) -> Vec<Node> {
    let places: FxHashMap<BlockId, usize> = order.iter().copied().zip(0..).collect();
    let node = |&id: &BlockId| {
        let block = &program.blocks[id];
        let exit = |op: Op, to: BlockId| Exit {
            op,
            to: places.get(&to).copied(),
        };
        let branch = block.terminator().zip(block.taken());
        let body = &block.insts[..block.insts.len() - usize::from(branch.is_some())];
        let first_row = program.unwind_at(id);
        let has_call = || block.insts.iter().any(|inst| inst.op.flow.is_call());
        Node {
            size: body.iter().map(Cost::inst).sum(),
            next: block
                .next
                .map(|next| exit(set_of(program, id).isa().jump(), next)),
            taken: branch.map(|(branch, taken)| exit(branch.op, taken)),
            is_invertible: branch.is_some_and(|(branch, _)| {
                is_movable(&block.insts, body.len()) && branch.op.isa().invert(&branch.op).is_some()
            }),
            first_row,
            last_row: match block.next {
                Some(next) => program.unwind_at(next),
                None => block.insts.last().map_or(first_row, |last| last.unwind),
            },
            jump_price: block
                .insts
                .last()
                .map_or(0, |last| context.jump_price(last)),
            is_listed: entries[id]
                .reached
                .intersects(Reached::CASE | Reached::LANDING_PAD)
                || block.cases != Cases::None
                || (has_handlers && has_call()),
        }
    };
    order.iter().map(node).collect()
}
