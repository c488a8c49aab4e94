//! Orders blocks and functions so that jumps vanish or stay short, and neighbours share their unwind rules.
//!
//! Order carries no meaning in the model, so any order is correct. Functions that the user listed come first.
//!
//! Rule 4: alignment is only ever raised. Rules 2 and 7: [`protect`](crate::layout::protect) mends what the new order breaks.

use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Cfa, FunctionId, Id, IdVec, Program, Ranks, Row, RowId, Unwind};

use crate::Context;
use crate::cost::Bytes;
use crate::edit::{entry_row, is_kept};

/// The price of a jump from which a function counts as hot, and from which its entry is aligned.
const HOT_PRICE: Bytes = 64;
const ALIGNED_PRICE: Bytes = 256;
const HOT_ALIGNMENT: u32 = 16;

pub fn run(program: &mut Program, context: &mut Context) {
    for function in program.function_order.clone() {
        let order = chain_blocks(program, function);
        if order != program.functions[function].blocks && context.allow() {
            program.functions[function].blocks = order;
        }
    }
    let entry = entry_row(program);
    let hot = mark_hot(program, context);
    let mut order = order_functions(program, entry, &hot);
    let ranks = Ranks::new(program);
    order.sort_by_key(|&function| ranks.of_function(function));
    if order != program.function_order && context.allow() {
        program.function_order = order;
    }
}

/// Finds the functions that go together at the start, and aligns those whose entry is hot enough to pay for it.
fn mark_hot(program: &mut Program, context: &Context) -> IdVec<FunctionId, bool> {
    let mut hot = program.functions.side_table(false);
    for &id in &program.function_order {
        let price = |&block: &BlockId| context.jump_price_at(program, block);
        let blocks = &program.functions[id].blocks;
        hot[id] = blocks.iter().map(price).any(|price| price >= HOT_PRICE);
        if price(&blocks[0]) >= ALIGNED_PRICE {
            program.functions[id].align = program.functions[id].align.max(HOT_ALIGNMENT);
        }
    }
    hot
}

/// Keeps every fall-through that the compiler chose, and adds those that rewrites have made possible.
fn chain_blocks(program: &Program, function: FunctionId) -> Vec<BlockId> {
    let order = &program.functions[function].blocks;
    if order.len() < 3 || order.iter().any(|&block| is_kept(&program.blocks[block])) {
        return order.clone();
    }
    let falls = |&from: &BlockId, &to: &BlockId| {
        let block = &program.blocks[from];
        block.next == Some(to) || (block.next.is_some() && block.taken() == Some(to))
    };
    let chains: Vec<&[BlockId]> = order.chunk_by(falls).collect();
    let mut free_heads: FxHashMap<BlockId, usize> = chains.iter().map(|chain| chain[0]).zip(0..).skip(1).collect();
    let mut follower = vec![None; chains.len()];
    // For the first and last chain of each run, the chain at its other end.
    let mut other_end: Vec<usize> = (0..chains.len()).collect();
    for (index, chain) in chains.iter().enumerate() {
        let last = &program.blocks[chain[chain.len() - 1]];
        let exits = last.next.into_iter().chain(last.taken().filter(|_| last.next.is_some()));
        let head = exits.filter_map(|exit| free_heads.get(&exit).copied()).find(|&head| head != other_end[index]);
        if let Some(head) = head {
            free_heads.remove(&chains[head][0]);
            follower[index] = Some(head);
            let (first, last) = (other_end[index], other_end[head]);
            (other_end[first], other_end[last]) = (last, first);
        }
    }
    let heads = (0..chains.len()).filter(|&index| index == 0 || free_heads.contains_key(&chains[index][0]));
    let runs = heads.flat_map(|head| std::iter::successors(Some(head), |&index| follower[index]));
    runs.flat_map(|index| chains[index]).copied().collect()
}

/// What decides whether a function shares tables well with another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    has_no_rows: bool,
    has_handlers: bool,
    starts_in_frame: bool,
    saves: Vec<(u16, i64)>,
    cfa: (u16, i64),
}

fn order_functions(program: &Program, entry: Unwind, hot: &IdVec<FunctionId, bool>) -> Vec<FunctionId> {
    let mut likeness = program.functions.side_table(None);
    for &function in &program.function_order {
        likeness[function] = Some(likeness_of(program, function, entry));
    }
    // A function that ends by jumping to the start of another goes right before it.
    let mut feeders: IdVec<FunctionId, Vec<FunctionId>> = program.functions.side_table(Vec::new());
    let (mut is_feeder, mut trees) = (program.functions.side_table(false), UnionFind::new(program.functions.len()));
    for &function in &program.function_order {
        let Some(target) = jumps_to_start(program, function) else { continue };
        // In ARM's index, each change of frame costs more than the jump.
        let has_rows = || program.insts_of(function).any(|inst| inst.unwind != Unwind::DontCare);
        let may_change_frame = !(program.arch.has_exception_index() && has_rows());
        let frameless = |function: FunctionId| {
            likeness[function]
                .as_ref()
                .is_some_and(|it| it.cfa == likeness_of_row(program, entry).1 && !it.has_handlers && !it.has_no_rows)
        };
        let closes_cycle = trees.equiv(function.index(), target.index());
        if !closes_cycle
            && ((may_change_frame && frameless(function))
                || (feeders[target].is_empty() && likeness[function] == likeness[target]))
        {
            feeders[target].push(function);
            is_feeder[function] = true;
            trees.union(function.index(), target.index());
        }
    }
    let mut roots: Vec<_> = program.function_order.iter().copied().filter(|&function| !is_feeder[function]).collect();
    roots.sort_by(|&a, &b| hot[b].cmp(&hot[a]).then_with(|| likeness[a].cmp(&likeness[b])));
    let mut order = Vec::with_capacity(program.function_order.len());
    for root in roots {
        let mut pending = vec![(root, false)];
        while let Some((function, ready)) = pending.pop() {
            if ready {
                order.push(function);
                continue;
            }
            // Half go after it, where a short jump reaches as far.
            let all = &feeders[function];
            let (before, after) =
                all.split_at(if all.len() > 8 && is_small(program, function) { all.len() / 2 } else { all.len() });
            pending.extend(after.iter().map(|&feeder| (feeder, false)));
            pending.push((function, true));
            pending.extend(before.iter().map(|&feeder| (feeder, false)));
        }
    }
    order
}

fn is_small(program: &Program, function: FunctionId) -> bool {
    let blocks = &program.functions[function].blocks;
    blocks.len() <= 2 && blocks.iter().all(|&block| program.blocks[block].insts.len() < 16)
}

fn jumps_to_start(program: &Program, function: FunctionId) -> Option<FunctionId> {
    let next = program.blocks[*program.functions[function].blocks.last()?].next?;
    let target = program.blocks[next].function;
    (program.functions[target].blocks.first() == Some(&next)).then_some(target)
}

fn likeness_of(program: &Program, function: FunctionId, entry: Unwind) -> Likeness {
    let insts = || program.functions[function].blocks.iter().flat_map(|&block| &program.blocks[block].insts);
    let mut counts: FxHashMap<RowId, usize> = FxHashMap::default();
    insts().filter_map(|inst| inst.unwind.row()).for_each(|row| *counts.entry(row).or_default() += 1);
    let weight =
        |&(&row, &count): &(&RowId, &usize)| (Unwind::Row(row) != entry, program.rows[row].rules.len(), count, row);
    let main = counts.iter().max_by_key(weight).map_or(entry, |(&row, _)| Unwind::Row(row));
    let (saves, cfa) = likeness_of_row(program, main);
    Likeness {
        has_no_rows: insts().any(|inst| inst.unwind == Unwind::Absent),
        has_handlers: insts().any(|inst| inst.handler().actions().is_some()),
        starts_in_frame: insts().next().is_some_and(|first| first.unwind.merge(entry).is_none()),
        saves,
        cfa,
    }
}

fn likeness_of_row(program: &Program, unwind: Unwind) -> (Vec<(u16, i64)>, (u16, i64)) {
    let Some(Row { cfa, rules, .. }) = unwind.row().map(|row| &program.rows[row]) else { return Default::default() };
    let slot = |(reg, rule): &(sotrim_isa::DwarfReg, sotrim_cfg::Rule)| match rule {
        sotrim_cfg::Rule::At(offset) => (reg.0, -offset),
        _ => (reg.0, 0),
    };
    let mut saves: Vec<_> = rules.iter().map(slot).collect();
    saves.sort_by_key(|&(_, depth)| depth);
    match *cfa {
        Cfa::Offset { base, offset } => (saves, (base.0, offset)),
        Cfa::Expression(_) => (saves, (u16::MAX, 0)),
    }
}
