//! Folds identical functions and read-only data.
//!
//! Calls can always go to one copy. Addresses are merged only where the program cannot compare them, or, for
//! functions, where `--icf=all` says not to care. A function that must keep its address becomes a jump.
//!
//! Rule 4: what remains has the strictest alignment of all that it stands for. Rule 6: an indirect call still lands on a
//! marker, and functions with different marks are different.

use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Entries, Handler, IdVec, Identity, Inst, Marks, Placement, Program, Reached, Target};

use crate::cost::Cost;
use crate::edit::{cut_block, is_kept, set_of};
use crate::lineage::{Pair, Recorder, Takeover};
use crate::share::equivalence::Classes;
use crate::{Context, Icf};

pub fn run(program: &mut Program, context: &mut Context) {
    if context.options.icf == Icf::None {
        return;
    }
    let entries = program.entries();
    let mergeable = Mergeable::new(program, &entries, context.options.icf);
    let classes = Classes::new(program, &|target| mergeable.contains(program, target));

    let starts: Vec<BlockId> = (program.function_order.iter())
        .filter_map(|&function| program.functions[function].blocks.first().copied())
        .filter(|&start| !is_kept(&program.blocks[start]))
        .collect();
    // A body is chosen among the functions that keep an address anyway, so that it needs no jump.
    let mut bodies = FxHashMap::default();
    for mergeable_start in [false, true] {
        for &start in starts.iter().filter(|&&start| mergeable.blocks[start] == mergeable_start) {
            bodies.entry(classes.blocks[start]).or_insert(start);
        }
    }
    // Merged addresses must not become equal to one that the program can compare.
    let mut addresses = FxHashMap::default();
    let mut address_of = program.blocks.side_table(None);
    let mut body_of = program.blocks.side_table(None);
    for &start in &starts {
        body_of[start] = Some(bodies[&classes.blocks[start]]).filter(|&body| body != start);
        if mergeable.blocks[start] {
            let seen = entries[start].reached.intersects(Reached::UNSEEN);
            let shared = if seen { *addresses.entry(classes.blocks[start]).or_insert(start) } else { start };
            address_of[start] = if seen { Some(shared).filter(|&shared| shared != start) } else { body_of[start] };
        }
    }
    for (class, &shared) in &addresses {
        let body = bodies[class];
        if mergeable.blocks[body] {
            (address_of[shared], address_of[body]) = (Some(body).filter(|&body| body != shared), None);
        }
    }
    let folded_data = program.data_order.iter().filter(|&&data| classes.data[data] != data).count();
    let changes = |&&start: &&BlockId| {
        let has_edges = entries[start].calls > 0 || !entries[start].predecessors.is_empty();
        let shrinks = program.successors(start).next().is_some() || program.blocks[start].insts.len() > 2;
        address_of[start].is_some() || (body_of[start].is_some() && (has_edges || shrinks && !is_stub(program, start)))
    };
    let folded_code = starts.iter().filter(changes).count();
    // Each fold rests on the others, so they are made all together or not at all.
    if folded_data + folded_code == 0 || !context.allow_together((folded_data + folded_code) as u64) {
        return;
    }

    for &data in &program.data_order {
        let align = program.data[data].align;
        let kept = &mut program.data[classes.data[data]];
        kept.align = kept.align.max(align);
        if classes.data[data] != data {
            program.lineage.move_data(data, classes.data[data], 0);
        }
    }
    let mut recorder = Recorder::default();
    for (other, kept) in starts.iter().filter_map(|&start| Some((start, body_of[start]?))) {
        recorder.blocks(program, Pair { kept, other, how: Takeover::Folded });
    }
    let final_address =
        |block: BlockId| std::iter::successors(Some(block), |&at| address_of[at]).last().unwrap_or(block);
    for &start in &starts {
        let align = program.functions[program.blocks[start].function].align;
        let kept = &mut program.functions[program.blocks[final_address(start)].function];
        kept.align = kept.align.max(align);
    }
    program.redirect_edges(|block| body_of[block].unwrap_or(block));
    program.for_each_ref_mut(|reference| match &mut reference.target {
        Target::Block(block) => *block = final_address(*block),
        Target::Data(data) => *data = classes.data[*data],
        Target::Table(table) | Target::TableBase(table) => *table = classes.tables[*table],
        _ => {}
    });
    for block in program.blocks.values_mut() {
        if let sotrim_cfg::Cases::Table(table) = &mut block.cases {
            *table = classes.tables[*table];
        }
    }
    for &start in &starts {
        let block = &program.blocks[start];
        let size: i64 = block.insts[marker_len(program, start)..].iter().map(Cost::inst).sum();
        let tiny = program.successors(start).next().is_none() && size <= Cost::jump(set_of(program, start), false);
        if let Some(body) = body_of[start].filter(|_| !tiny && !is_stub(program, start)) {
            become_jump(program, start, body);
        }
    }
}

/// Whether the function is already no more than a jump.
fn is_stub(program: &Program, start: BlockId) -> bool {
    program.blocks[start].insts.len() == marker_len(program, start)
}

/// An indirect call must still land on a marker. The marker has no effect on the frame, so it can run twice.
fn marker_len(program: &Program, start: BlockId) -> usize {
    usize::from(program.blocks[start].insts.first().is_some_and(|first| first.op.is_landing_marker()))
}

fn become_jump(program: &mut Program, start: BlockId, body: BlockId) {
    let keep = marker_len(program, start);
    let checked = program.protections.contains(sotrim_cfg::Protections::BRANCH_TARGETS);
    let block = &program.blocks[start];
    let marker = set_of(program, start).isa().landing_pad().filter(|_| checked && keep == 0);
    let marker = marker.zip(block.insts.first()).map(|(op, first)| crate::edit::replacing(first, op, None));
    let block = &mut program.blocks[start];
    cut_block(block, keep, Some(body));
    block.insts.extend(marker.map(|marker| Inst { marks: Marks::empty(), ..marker }.with_handler(Handler::Propagate)));
}

/// What may share its address with something identical.
struct Mergeable {
    blocks: IdVec<BlockId, bool>,
    data: IdVec<sotrim_cfg::DataId, bool>,
}

impl Mergeable {
    fn new(program: &Program, entries: &Entries, icf: Icf) -> Mergeable {
        let mut blocks = program.blocks.side_table(false);
        for function in program.function_order.iter().map(|&function| &program.functions[function]) {
            let Some(&start) = function.blocks.first() else { continue };
            let reached = entries[start].reached;
            let comparable = reached.contains(Reached::EXPORTED)
                || (reached.intersects(Reached::UNSEEN) && function.identity == Identity::Significant);
            let label = reached.intersects(Reached::ANCHOR | Reached::CASE);
            blocks[start] =
                (icf == Icf::All || !comparable) && !label && !function.retained && !is_kept(&program.blocks[start]);
        }
        let mut data = program.data.side_table(false);
        for &id in &program.data_order {
            let object = &program.data[id];
            let read_only = matches!(object.placement, Placement::ReadOnly | Placement::String | Placement::Relro);
            data[id] = read_only && object.identity == Identity::Insignificant && !object.retained;
        }
        for symbol in program.symbols.values().iter().filter(|symbol| symbol.scope.is_exported()) {
            if let Some(Target::Data(exported)) = symbol.definition.map(|definition| definition.target) {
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
            Target::Table(table) | Target::TableBase(table) => program.tables[table].form.is_adaptable(),
            _ => false,
        }
    }
}
