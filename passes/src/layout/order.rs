//! `layout`: orders blocks and functions, so that jumps vanish or stay short, and neighbours share
//! their unwind rules.
//!
//! Sharing code leaves many jumps, and a function whose frame is like its neighbour's needs fewer
//! unwind rules. Hot functions go together at the start, after any that the user listed. For a
//! compressor, [similar](super::similarity) functions go together instead.
//!
//! ```text
//! f: mov esi, 1               g: ...
//!    jmp body                    ret
//! g: ...             =>       f: mov esi, 1
//!    ret                   body: ...
//! body: ...
//! ```
//!
//! It is sound because order carries no meaning in the model: each block names the one that follows
//! it. Alignment is only ever raised (rule 4). [`protect`](super::protect) mends what the new order
//! breaks (rules 2 and 7).

use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Cfa, FunctionId, Id, IdVec, Program, Ranks, Row, RowId, Rule, Unwind};
use sotrim_isa::DwarfReg;

use super::similarity::{self, Member};
use crate::cost::Bytes;
use crate::edit::{entry_row, is_kept};
use crate::{Context, Objective};

/// The price of a jump from which a function counts as hot, and from which its entry is aligned.
const HOT_PRICE: Bytes = 48;
const ALIGNED_PRICE: Bytes = 192;
const HOT_ALIGNMENT: u32 = 16;

pub fn run(program: &mut Program, context: &mut Context) {
    let new_order = |function: FunctionId| Some((function, chain_blocks(program, function)?));
    let reordered: Vec<_> = program.par_functions().filter_map(new_order).collect();
    for (function, order) in reordered {
        if context.allow() {
            program.functions[function].blocks = order;
        }
    }
    let entry = entry_row(program);
    let hot = mark_hot(program, context);
    let mut order = order_functions(program, entry, &hot, context.options.objective);
    let ranks = Ranks::new(program);
    order.sort_by_key(|&function| ranks.of_function(function));
    if order != program.function_order && context.allow() {
        program.function_order = order;
    }
}

/// Finds the functions that go together at the start, and aligns those whose entry is hot enough to
/// pay for it.
fn mark_hot(program: &mut Program, context: &Context) -> IdVec<FunctionId, bool> {
    let heat = |function: FunctionId| {
        let price = |&block: &BlockId| context.jump_price_at(program, block);
        let blocks = &program.functions[function].blocks;
        (
            function,
            blocks.iter().map(price).any(|price| price >= HOT_PRICE),
            price(&blocks[0]) >= ALIGNED_PRICE,
        )
    };
    let mut hot = program.functions.side_table(false);
    for (function, is_hot, is_aligned) in program.par_functions().map(heat).collect::<Vec<_>>() {
        hot[function] = is_hot;
        if is_aligned && program.functions[function].align < HOT_ALIGNMENT {
            program.functions[function].align = HOT_ALIGNMENT;
        }
    }
    hot
}

/// Keeps every fall-through that the compiler chose, and adds those that rewrites have made
/// possible. `None` if that changes nothing.
fn chain_blocks(program: &Program, function: FunctionId) -> Option<Vec<BlockId>> {
    let order = &program.functions[function].blocks;
    if order.len() < 3 || order.iter().any(|&block| is_kept(&program.blocks[block])) {
        return None;
    }
    let falls = |&from: &BlockId, &to: &BlockId| {
        let block = &program.blocks[from];
        block.next == Some(to) || (block.next.is_some() && block.taken() == Some(to))
    };
    let chains: Vec<&[BlockId]> = order.chunk_by(falls).collect();
    let mut free_heads: FxHashMap<BlockId, usize> = chains
        .iter()
        .map(|chain| chain[0])
        .zip(0..)
        .skip(1)
        .collect();
    let mut follower = vec![None; chains.len()];
    // For the first and last chain of each run, the chain at its other end.
    let mut other_end: Vec<usize> = (0..chains.len()).collect();
    for (index, chain) in chains.iter().enumerate() {
        let last = &program.blocks[chain[chain.len() - 1]];
        // A branch can fall into either side only if it has two.
        let Some(next) = last.next else { continue };
        let exits = std::iter::once(next).chain(last.taken());
        let head = exits
            .filter_map(|exit| free_heads.get(&exit).copied())
            .find(|&head| head != other_end[index]);
        if let Some(head) = head {
            free_heads.remove(&chains[head][0]);
            follower[index] = Some(head);
            let (first, last) = (other_end[index], other_end[head]);
            (other_end[first], other_end[last]) = (last, first);
        }
    }
    let heads =
        (0..chains.len()).filter(|&index| index == 0 || free_heads.contains_key(&chains[index][0]));
    let runs = heads.flat_map(|head| std::iter::successors(Some(head), |&index| follower[index]));
    let chained: Vec<BlockId> = runs.flat_map(|index| chains[index]).copied().collect();
    (chained != *order).then_some(chained)
}

/// Functions with the same shape share their unwind tables well.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct FrameShape {
    has_no_rows: bool,
    has_handlers: bool,
    starts_in_frame: bool,
    saves: Vec<(u16, i64)>,
    cfa: (u16, i64),
}

fn order_functions(
    program: &Program,
    entry: Unwind,
    hot: &IdVec<FunctionId, bool>,
    objective: Objective,
) -> Vec<FunctionId> {
    let mut shapes = program.functions.side_table(None);
    let found: Vec<FrameShape> = program
        .par_functions()
        .map(|id| frame_shape(program, id, entry))
        .collect();
    for (&function, shape) in program.function_order.iter().zip(found) {
        shapes[function] = Some(shape);
    }
    let (_, entry_cfa) = shape_of_row(program, entry);
    // A function that ends by jumping to the start of another feeds it, and goes right before it.
    let mut feeders: IdVec<FunctionId, Vec<FunctionId>> = program.functions.side_table(Vec::new());
    let (mut is_feeder, mut trees) = (
        program.functions.side_table(false),
        UnionFind::new(program.functions.len()),
    );
    for &function in &program.function_order {
        let Some(target) = jumps_to_start(program, function) else {
            continue;
        };
        // In ARM's index, each change of frame costs more than the jump.
        let has_rows = || {
            program
                .insts_of(function)
                .any(|inst| inst.unwind != Unwind::DontCare)
        };
        let may_change_frame = !(program.arch.has_exception_index() && has_rows());
        let is_frameless = |shape: &FrameShape| {
            shape.cfa == entry_cfa && !shape.has_handlers && !shape.has_no_rows
        };
        let fits_anywhere = may_change_frame && shapes[function].as_ref().is_some_and(is_frameless);
        let fits_here = feeders[target].is_empty() && shapes[function] == shapes[target];
        let closes_cycle = trees.equiv(function.index(), target.index());
        if (fits_anywhere || fits_here) && !closes_cycle {
            feeders[target].push(function);
            is_feeder[function] = true;
            trees.union(function.index(), target.index());
        }
    }
    let mut roots: Vec<_> = program
        .function_order
        .iter()
        .copied()
        .filter(|&function| !is_feeder[function])
        .collect();
    match objective {
        Objective::File => {
            roots.sort_by(|&a, &b| hot[b].cmp(&hot[a]).then_with(|| shapes[a].cmp(&shapes[b])))
        }
        Objective::Compressed => roots = by_similarity(program, &roots, &shapes, &feeders),
    }
    let mut order = Vec::with_capacity(program.function_order.len());
    for root in roots {
        let mut pending = vec![(root, false)];
        while let Some((function, ready)) = pending.pop() {
            if ready {
                order.push(function);
                continue;
            }
            // Of many feeders half go after it, where a short jump reaches as far.
            let all = &feeders[function];
            let (before, after) = all.split_at(if all.len() > 8 && is_small(program, function) {
                all.len() / 2
            } else {
                all.len()
            });
            pending.extend(after.iter().map(|&feeder| (feeder, false)));
            pending.push((function, true));
            pending.extend(before.iter().map(|&feeder| (feeder, false)));
        }
    }
    order
}

/// Unwind rules compress well, so frames need be only roughly alike.
fn by_similarity(
    program: &Program,
    roots: &[FunctionId],
    shapes: &IdVec<FunctionId, Option<FrameShape>>,
    feeders: &IdVec<FunctionId, Vec<FunctionId>>,
) -> Vec<FunctionId> {
    let member = |&root: &FunctionId| {
        let (mut tree, mut traits) = (vec![root], Vec::new());
        while let Some(function) = tree.pop() {
            traits.extend(similarity::traits(program, function));
            tree.extend(&feeders[function]);
        }
        Member { item: root, traits }
    };
    let class = |member: &Member<FunctionId>| {
        let shape = shapes[member.item].as_ref()?;
        Some((
            shape.has_no_rows,
            shape.has_handlers,
            shape.starts_in_frame,
            shape.saves.len(),
        ))
    };
    let mut members: Vec<_> = roots.par_iter().map(member).collect();
    members.sort_by_key(class);
    let classes = members.par_chunk_by_mut(|one, other| class(one) == class(other));
    classes.for_each(similarity::sort);
    members.into_iter().map(|member| member.item).collect()
}

fn is_small(program: &Program, function: FunctionId) -> bool {
    let blocks = &program.functions[function].blocks;
    blocks.len() <= 2
        && blocks
            .iter()
            .all(|&block| program.blocks[block].insts.len() < 16)
}

fn jumps_to_start(program: &Program, function: FunctionId) -> Option<FunctionId> {
    let next = program.blocks[*program.functions[function].blocks.last()?].next?;
    let target = program.blocks[next].function;
    (program.functions[target].blocks.first() == Some(&next)).then_some(target)
}

fn frame_shape(program: &Program, function: FunctionId, entry: Unwind) -> FrameShape {
    let insts = || {
        program.functions[function]
            .blocks
            .iter()
            .flat_map(|&block| &program.blocks[block].insts)
    };
    let mut counts: FxHashMap<RowId, usize> = FxHashMap::default();
    for &block in &program.functions[function].blocks {
        for run in program.blocks[block]
            .insts
            .chunk_by(|one, other| one.unwind == other.unwind)
        {
            if let Some(row) = run[0].unwind.row() {
                *counts.entry(row).or_default() += run.len();
            }
        }
    }
    // The row of the body is the one that saves most registers, and then the commonest.
    let weight = |&(&row, &count): &(&RowId, &usize)| {
        (
            Unwind::Row(row) != entry,
            program.rows[row].rules.len(),
            count,
            row,
        )
    };
    let main = counts
        .iter()
        .max_by_key(weight)
        .map_or(entry, |(&row, _)| Unwind::Row(row));
    let (saves, cfa) = shape_of_row(program, main);
    FrameShape {
        has_no_rows: insts().any(|inst| inst.unwind == Unwind::Absent),
        has_handlers: insts().any(|inst| inst.handler().actions().is_some()),
        starts_in_frame: insts()
            .next()
            .is_some_and(|first| first.unwind.merge(entry).is_none()),
        saves,
        cfa,
    }
}

fn shape_of_row(program: &Program, unwind: Unwind) -> (Vec<(u16, i64)>, (u16, i64)) {
    let Some(Row { cfa, rules, .. }) = unwind.row().map(|row| &program.rows[row]) else {
        return Default::default();
    };
    let slot = |(reg, rule): &(DwarfReg, Rule)| match rule {
        Rule::At(offset) => (reg.0, -offset),
        _ => (reg.0, 0),
    };
    let mut saves: Vec<_> = rules.iter().map(slot).collect();
    saves.sort_by_key(|&(_, depth)| depth);
    match *cfa {
        Cfa::Offset { base, offset } => (saves, (base.0, offset)),
        Cfa::Expression(_) => (saves, (u16::MAX, 0)),
    }
}
