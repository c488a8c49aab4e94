//! Makes the bodies, and puts calls in place of the sequences.

use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Descent, Handler, Inst, Links, Program, Ref, Rule, Unwind};
use sotrim_isa::{Flow, Op, Reg};

use super::choose::{CallSite, Outlining};
use super::renaming::rename;
use super::stream::{Stream, StreamInst, StreamItem, in_body};
use crate::edit::{UNEXPLAINED, add_block, add_function, callee_row, end_with_jump};

/// The new end of each block, last instruction first. It is put back once, however many sites the
/// block has.
type Ends = FxHashMap<BlockId, Vec<Inst>>;

pub fn apply(program: &mut Program, stream: &Stream, chosen: &[Outlining]) {
    let mut sites = Vec::new();
    for outline in chosen {
        let body = add_body(program, stream, outline);
        sites.extend(outline.sites.iter().map(|site| (site, outline.len, body)));
    }
    // From the back, so that the places of the sites still to do stay valid.
    sites.sort_unstable_by_key(|(site, ..)| std::cmp::Reverse(site.start));
    let mut ends = Ends::default();
    for (site, len, body) in sites {
        call_body(program, stream, &mut ends, site, len, body);
    }
    for (block, end) in ends {
        program.blocks[block].insts.extend(end.into_iter().rev());
    }
}

fn add_body(program: &mut Program, stream: &Stream, outline: &Outlining) -> BlockId {
    let items = &stream.items[outline.model as usize..][..outline.len as usize];
    let set = items[0]
        .as_inst()
        .expect("a sequence starts with an instruction")
        .op
        .set;
    let function = add_function(program, "outlined", set);
    let callers = outline
        .sites
        .iter()
        .map(|site| stream.unwind(program, site.start, outline.len))
        .collect::<Vec<_>>();
    let unwind = callee_row(program, &callers);
    // The block that each item is in, and last the one for the end. A label or the end may follow
    // any item.
    let mut blocks = vec![add_block(program, function, Vec::new(), None)];
    for (at, item) in items.iter().enumerate() {
        let ends_block = item.as_inst().is_some_and(|inst| inst.flow != Flow::Next);
        let label_follows = matches!(items.get(at + 1), Some(StreamItem::Label { .. }));
        let skipped_to_end = at + 1 == items.len()
            && items
                .iter()
                .flat_map(StreamItem::as_inst)
                .any(|inst| inst.skips > 0);
        let mut block = blocks[at];
        if ends_block || label_follows || skipped_to_end {
            block = add_block(program, function, Vec::new(), None);
            program.blocks[blocks[at]].next = Some(block);
        }
        blocks.push(block);
    }
    let mut ret = Inst::new(set.isa().ret(), unwind);
    let mut last = ret.trace();
    for (at, item) in items.iter().enumerate() {
        let Some(model) = item.as_inst() else {
            continue;
        };
        let old = *model.original(program);
        let op = rename(&old.op, &outline.renaming.0, &outline.renaming.1)
            .and_then(|op| in_body(program, &op));
        let op = op.expect("only what a body can hold is chosen");
        let originals = outline
            .sites
            .iter()
            .flat_map(|site| stream.insts(site.start + at as u32, 1));
        let marks = originals
            .clone()
            .map(|inst| inst.original(program).marks & UNEXPLAINED)
            .collect();
        let done_for = originals
            .map(|inst| inst.original(program).trace())
            .collect();
        let mut inst = Inst {
            op,
            unwind,
            marks,
            ..old
        }
        .with_handler(Handler::Propagate);
        inst.descent = program.lineage.record(Descent::Routine(done_for));
        last = inst.trace();
        if model.flow == Flow::Branch {
            inst.set_operand(Some(Ref::branch(blocks[at + usize::from(model.skips)])));
        }
        if model.flow.is_call() {
            end_with_jump(program, blocks[at], inst);
        } else {
            program.blocks[blocks[at]].insts.push(inst);
        }
    }
    ret.descent = program.lineage.record(Descent::Added(last));
    program.blocks[blocks[items.len()]].insts.push(ret);
    blocks[0]
}

fn call_body(
    program: &mut Program,
    stream: &Stream,
    ends: &mut Ends,
    site: &CallSite,
    len: u32,
    body: BlockId,
) {
    let insts: Vec<&StreamInst> = stream.insts(site.start, len).collect();
    let (first, last) = (insts[0], insts[insts.len() - 1]);
    let model = *if last.flow.is_call() { last } else { first }.original(program);
    let replaced = insts
        .iter()
        .map(|inst| inst.original(program).trace())
        .collect();
    let (start, end) = (
        first.original(program).trace(),
        last.original(program).trace(),
    );
    // A fault in the body finds no handler for itself, as it found none in line.
    let handler = if last.flow.is_call() {
        model.handler()
    } else {
        Handler::Never
    };
    let call = Inst {
        op: model.op.isa().call(),
        links: Links::new(Some(Ref::branch(body)), handler),
        unwind: stream.unwind(program, site.start, len),
        descent: program.lineage.record(Descent::Enters {
            place: model.trace(),
            replaced,
        }),
        ..model
    };
    let (before, after) = (
        program.lineage.record(Descent::Added(start)),
        program.lineage.record(Descent::Added(end)),
    );
    let copy = |op: Op, descent| Inst {
        origin: call.origin,
        descent,
        ..Inst::new(op, call.unwind)
    };
    let mut calling: Vec<Inst> = site.before.iter().map(|&op| copy(op, before)).collect();
    match site.spare {
        Some(spare) => {
            let [save, call, restore] = saving_link(program, call, spare);
            calling.extend([
                Inst {
                    descent: before,
                    ..save
                },
                call,
                Inst {
                    descent: after,
                    ..restore
                },
            ]);
        }
        None => calling.push(call),
    }
    calling.extend(site.after.iter().map(|&op| copy(op, after)));
    // No other edge leads into the sequence, so the blocks after its first are left unreachable.
    let rest = &mut program.blocks[last.block];
    let (next, cases) = (rest.next.take(), std::mem::take(&mut rest.cases));
    let mut end = ends.remove(&last.block).unwrap_or_default();
    end.extend(
        rest.insts
            .drain(last.index as usize + 1..)
            .rev()
            .chain(calling.into_iter().rev()),
    );
    ends.insert(first.block, end);
    let block = &mut program.blocks[first.block];
    block.insts.truncate(first.index as usize);
    (block.next, block.cases) = (next, cases);
}

/// The call, with the link register kept in `spare` around it.
fn saving_link(program: &mut Program, call: Inst, spare: Reg) -> [Inst; 3] {
    let (convention, isa) = (program.convention(), call.op.isa());
    let link = convention.link.expect("only a link register is saved");
    let mut moved = call.unwind;
    if let Some(row) = call.unwind.row()
        && program.rows[row].rule(convention.return_column).is_none()
    {
        let mut row = program.rows[row].clone();
        row.set_rule(
            convention.return_column,
            convention.to_dwarf(spare).map(Rule::In),
        );
        moved = Unwind::Row(program.rows.intern(row));
    }
    let copy = |dst, src, unwind| Inst {
        origin: call.origin,
        ..Inst::new(isa.copy(dst, src), unwind)
    };
    [
        copy(spare, link, call.unwind),
        Inst {
            unwind: moved,
            ..call
        },
        copy(link, spare, moved),
    ]
}
