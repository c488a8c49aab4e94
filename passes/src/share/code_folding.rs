//! `fold`: identical code folding, for functions and for read-only data.
//!
//! Templates and macros make many functions with the same code. Calls can always go to one copy.
//! Addresses are merged only where the program cannot compare them, or, for functions, where
//! `--icf=all` says not to care. A function that must keep its address becomes a jump.
//!
//! ```text
//! f: lea eax, [rdi + rsi]          f: lea eax, [rdi + rsi]
//!    imul eax, edx                    imul eax, edx
//!    ret                     =>       ret
//! g: lea eax, [rdi + rsi]          g: jmp f
//!    imul eax, edx
//!    ret
//! ```
//!
//! It is sound because [equivalent](super::equivalence) functions do the same, with the same unwind
//! rows and handlers. What remains has the strictest alignment of all that it stands for (rule 4).
//! An indirect call still lands on a marker, and functions with different marks are different (rule
//! 6).

use rustc_hash::FxHashMap;
use sotrim_cfg::{
    BlockId, Cases, DataId, Entries, IdVec, Identity, Inst, Links, Marks, Placement, Program,
    Protections, Reached, Target,
};

use super::equivalence::Classes;
use crate::cost::{Bytes, Cost};
use crate::edit::{cut_block, is_kept, redirect_edges, set_of};
use crate::lineage::{BlockPair, LineageRecorder, Takeover};
use crate::{Context, Icf};

/// For the first block of each function, the one that takes over from it, if any.
struct Folds {
    /// For calls and jumps.
    body_of: IdVec<BlockId, Option<BlockId>>,
    /// For its address. This may take several steps.
    address_of: IdVec<BlockId, Option<BlockId>>,
}

pub fn run(program: &mut Program, context: &mut Context) {
    if context.options.icf == Icf::None {
        return;
    }
    let (entries, order) = (
        context.analyses.entries(program),
        context.analyses.block_order(program),
    );
    let mergeable = Mergeable::new(program, &entries, context.options.icf);
    let classes = Classes::new(program, &order, &|target| {
        mergeable.contains(program, target)
    });
    let starts = program
        .function_order
        .iter()
        .filter_map(|&function| program.functions[function].blocks.first());
    let starts: Vec<BlockId> = starts
        .copied()
        .filter(|&start| !is_kept(&program.blocks[start]))
        .collect();
    let folds = Folds::new(program, &entries, &mergeable, &classes, &starts);

    let folded_data: Vec<DataId> = program
        .data_order
        .iter()
        .copied()
        .filter(|&data| classes.data[data] != data)
        .collect();
    let folded_code = starts
        .iter()
        .filter(|&&start| folds.changes(program, &entries, start))
        .count();
    let count = (folded_data.len() + folded_code) as u64;
    // Each fold rests on the others, so they are made all together or not at all.
    if count == 0 || !context.allow_together(count) {
        return;
    }

    for data in folded_data {
        let (kept, align) = (classes.data[data], program.data[data].align);
        program.data[kept].align = program.data[kept].align.max(align);
        program.lineage.move_data(data, kept, 0);
    }
    let mut recorder = LineageRecorder::default();
    for &start in &starts {
        if let Some(kept) = folds.body_of[start] {
            recorder.blocks(
                program,
                BlockPair {
                    kept,
                    other: start,
                    how: Takeover::Folded,
                },
            );
        }
        let [own, kept] =
            [start, folds.final_address(start)].map(|block| program.blocks[block].function);
        program.functions[kept].align = program.functions[kept]
            .align
            .max(program.functions[own].align);
    }
    leave_hints(program, &entries, &folds, &classes);
    redirect_edges(program, context, &folds.body_of);
    redirect_references(program, &folds, &classes);
    for &start in &starts {
        if let Some(body) = folds.body_of[start]
            && !is_stub(program, start)
            && !is_as_small_as_jump(program, start)
        {
            become_jump(program, start, body);
        }
    }
}

impl Folds {
    fn new(
        program: &Program,
        entries: &Entries,
        mergeable: &Mergeable,
        classes: &Classes,
        starts: &[BlockId],
    ) -> Folds {
        // The body of a class is chosen among the functions that keep an address anyway, so that it
        // needs no jump.
        let (with_address, without): (Vec<BlockId>, _) =
            starts.iter().partition(|&&start| !mergeable.blocks[start]);
        let mut bodies = FxHashMap::default();
        for start in with_address.into_iter().chain(without) {
            bodies.entry(classes.blocks[start]).or_insert(start);
        }

        let none = program.blocks.side_table(None);
        let mut folds = Folds {
            body_of: none.clone(),
            address_of: none,
        };
        // Merged addresses must not become equal to one that the program can compare. So those that
        // are taken go to one function of their own.
        let mut shared_addresses = FxHashMap::default();
        for &start in starts {
            let class = classes.blocks[start];
            folds.body_of[start] = other_than(start, bodies[&class]);
            if !mergeable.blocks[start] {
                continue;
            }
            folds.address_of[start] = if entries[start].reached.intersects(Reached::UNSEEN) {
                other_than(start, *shared_addresses.entry(class).or_insert(start))
            } else {
                folds.body_of[start]
            };
        }
        // That function may be the body itself, if nothing can compare the body's address.
        for (class, shared) in shared_addresses {
            let body = bodies[&class];
            if mergeable.blocks[body] {
                folds.address_of[shared] = other_than(shared, body);
                folds.address_of[body] = None;
            }
        }
        folds
    }

    /// Whether folding a function changes anything. It may be folded as far as it can be already.
    fn changes(&self, program: &Program, entries: &Entries, start: BlockId) -> bool {
        let shrinks = || {
            let is_large =
                program.successors(start).next().is_some() || program.blocks[start].insts.len() > 2;
            is_large && !is_stub(program, start)
        };
        self.address_of[start].is_some()
            || (self.body_of[start].is_some() && (entries.has_direct_edges(start) || shrinks()))
    }

    fn final_address(&self, mut block: BlockId) -> BlockId {
        while let Some(next) = self.address_of[block] {
            block = next;
        }
        block
    }
}

fn other_than(own: BlockId, chosen: BlockId) -> Option<BlockId> {
    (chosen != own).then_some(chosen)
}

fn leave_hints(program: &mut Program, entries: &Entries, folds: &Folds, classes: &Classes) {
    let hints = &mut program.lineage.hints;
    for (start, &body) in folds.body_of.iter() {
        if let Some(body) = body {
            hints.note_folded(start, body);
        }
        if entries[start].reached.intersects(Reached::UNSEEN) {
            hints.note_merged(
                Target::Block(start),
                Target::Block(folds.final_address(start)),
                0,
            );
        }
    }
    for (data, &kept) in classes.data.iter() {
        hints.note_merged(Target::Data(data), Target::Data(kept), 0);
    }
    for (table, &kept) in classes.tables.iter() {
        hints.note_merged(Target::Table(table), Target::Table(kept), 0);
        hints.note_merged(Target::TableBase(table), Target::TableBase(kept), 0);
    }
}

fn redirect_references(program: &mut Program, folds: &Folds, classes: &Classes) {
    program.for_each_ref_mut(|reference| match &mut reference.target {
        Target::Block(block) => *block = folds.final_address(*block),
        Target::Data(data) => *data = classes.data[*data],
        Target::Table(table) | Target::TableBase(table) => *table = classes.tables[*table],
        _ => {}
    });
    for block in program.find_blocks(|block| matches!(block.cases, Cases::Table(_))) {
        if let Cases::Table(table) = &mut program.blocks[block].cases {
            *table = classes.tables[*table];
        }
    }
}

/// Whether the function is already no more than a jump.
fn is_stub(program: &Program, start: BlockId) -> bool {
    program.blocks[start].insts.len() == marker_len(program, start)
}

fn is_as_small_as_jump(program: &Program, start: BlockId) -> bool {
    let size: Bytes = program.blocks[start].insts[marker_len(program, start)..]
        .iter()
        .map(Cost::inst)
        .sum();
    program.successors(start).next().is_none() && size <= Cost::jump(set_of(program, start), false)
}

/// 1 if the function starts with a marker for indirect calls, such as `endbr64`, and otherwise 0.
fn marker_len(program: &Program, start: BlockId) -> usize {
    usize::from(
        program.blocks[start]
            .insts
            .first()
            .is_some_and(|first| first.op.is_landing_marker()),
    )
}

/// An indirect call must still land on a marker. The marker has no effect on the frame, so it can
/// run twice.
fn become_jump(program: &mut Program, start: BlockId, body: BlockId) {
    let (first, kept) = (program.blocks[start].insts[0], marker_len(program, start));
    // An instruction that signs the return address serves as a marker too, but cannot run twice.
    let needs_marker = kept == 0 && program.protections.contains(Protections::BRANCH_TARGETS);
    let marker = if needs_marker {
        first.op.isa().landing_pad()
    } else {
        None
    };
    let block = &mut program.blocks[start];
    cut_block(block, kept, Some(body));
    if let Some(op) = marker {
        block.insts.push(Inst {
            op,
            links: Links::EMPTY,
            marks: Marks::empty(),
            ..first
        });
    }
}

/// What may share its address with something identical.
struct Mergeable {
    blocks: IdVec<BlockId, bool>,
    data: IdVec<DataId, bool>,
}

impl Mergeable {
    fn new(program: &Program, entries: &Entries, icf: Icf) -> Mergeable {
        let mut blocks = program.blocks.side_table(false);
        for function in program
            .function_order
            .iter()
            .map(|&function| &program.functions[function])
        {
            let Some(&start) = function.blocks.first() else {
                continue;
            };
            let reached = entries[start].reached;
            let is_comparable = reached.contains(Reached::EXPORTED)
                || (reached.intersects(Reached::UNSEEN)
                    && function.identity == Identity::Significant);
            let is_label = reached.intersects(Reached::ANCHOR | Reached::CASE);
            let must_stay = is_label || function.retained || is_kept(&program.blocks[start]);
            blocks[start] = (icf == Icf::All || !is_comparable) && !must_stay;
        }
        let mut data = program.data.side_table(false);
        for &id in &program.data_order {
            let object = &program.data[id];
            let is_read_only = matches!(
                object.placement,
                Placement::ReadOnly | Placement::String | Placement::Relro
            );
            data[id] =
                is_read_only && object.identity == Identity::Insignificant && !object.retained;
        }
        for symbol in program
            .symbols
            .values()
            .iter()
            .filter(|symbol| symbol.scope.is_exported())
        {
            if let Some(Target::Data(exported)) =
                symbol.definition.map(|definition| definition.target)
            {
                data[exported] = false;
            }
        }
        Mergeable { blocks, data }
    }

    fn contains(&self, program: &Program, target: Target) -> bool {
        match target {
            Target::Block(block) => self.blocks[block],
            Target::Data(data) => self.data[data],
            // Jumps through other tables may list their labels, which would not follow a merge.
            Target::Table(table) | Target::TableBase(table) => {
                program.tables[table].form.is_adaptable()
            }
            _ => false,
        }
    }
}
