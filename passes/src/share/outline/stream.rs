//! The program as a stream of tokens, in which equal runs are interchangeable code.
//!
//! Short forward branches and their labels are tokens too, named by distance, so a run may span
//! blocks.

use std::num::NonZeroU32;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::frame::Frames;
use sotrim_cfg::{
    BlockId, Entries, FunctionId, Handler, Inst, Links, Liveness, Marks, Program, Protections,
    Unwind,
};
use sotrim_isa::{Flow, Op, Reg, RegSet};

use super::Matching;
use super::renaming::{Registers, blank};
use crate::Context;
use crate::cost::Bytes;
use crate::edit::{is_movable, is_ordinary};

/// Functions are written this many at a time, so that the stream is never in memory twice.
const FUNCTIONS_A_BATCH: usize = 4096;
const FUNCTIONS_A_TASK: usize = 16;
/// The most blocks that a branch inside a sequence may skip.
const WIDEST_BRANCH: usize = 6;

#[derive(Clone, Copy)]
pub enum StreamItem {
    /// No sequence crosses it.
    Barrier,
    /// The start of a block that branches lead to, the earliest from this many items back.
    Label {
        earliest: u32,
    },
    Inst(StreamInst),
}

#[derive(Clone, Copy)]
pub struct StreamInst {
    pub op: Op,
    pub block: BlockId,
    pub index: u32,
    pub flow: Flow,
    /// For a branch, how many items ahead its label is.
    pub skips: u8,
    pub size: u8,
    /// How much longer it is in an outlined body.
    pub growth: u8,
    /// Of one more jump here.
    pub jump_price: u16,
    pub live: RegSet,
    pub live_after: RegSet,
}

pub struct Stream {
    pub items: Vec<StreamItem>,
    pub tokens: Vec<i32>,
    pub matching: Matching,
    /// Where registers may be renamed: each distinct instruction on stand-in registers, with its
    /// own registers.
    blanks: Vec<(Op, Registers)>,
    /// Which of those each item is, counted from 1.
    blank_of: Vec<Option<NonZeroU32>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Token {
    Label { earliest: u32 },
    Branch(Op, u8),
    Inst(Op, Links),
}

impl Stream {
    pub fn new(program: &Program, context: &mut Context, matching: Matching) -> Stream {
        let analyses = &mut context.analyses;
        let (liveness, entries, frames) = (
            analyses.liveness(program),
            analyses.entries(program),
            analyses.frames(program),
        );
        let writer = StreamWriter {
            program,
            entries,
            liveness,
            frames,
            context,
            matching,
        };
        let mut stream = Stream {
            items: Vec::new(),
            tokens: Vec::new(),
            matching,
            blanks: Vec::new(),
            blank_of: Vec::new(),
        };
        // Labels and barriers add about one item for each block.
        stream.items.reserve(
            program
                .blocks
                .values()
                .iter()
                .map(|block| block.insts.len() + 1)
                .sum(),
        );
        for batch in program.function_order.chunks(FUNCTIONS_A_BATCH) {
            let functions = batch
                .par_iter()
                .with_max_len(FUNCTIONS_A_TASK)
                .filter(|&&function| context.policy.allow_return(program, function));
            for items in functions
                .map(|&function| writer.function(function))
                .collect::<Vec<_>>()
            {
                stream.items.extend(items);
            }
        }
        if matching == Matching::Renamed {
            stream.blank_registers(program);
        }
        stream.number_tokens(program);
        stream
    }

    /// Finds the form of each instruction without its registers. That is slow, so it is done once
    /// for each that differs.
    fn blank_registers(&mut self, program: &Program) {
        let (mut numbers, mut ops) = (FxHashMap::default(), Vec::new());
        self.blank_of.reserve_exact(self.items.len());
        for item in &self.items {
            self.blank_of.push(item.as_inst().map(|inst| {
                *numbers.entry(inst.op).or_insert_with(|| {
                    ops.push(inst.op);
                    NonZeroU32::MIN.saturating_add(ops.len() as u32 - 1)
                })
            }));
        }
        self.blanks = ops
            .par_iter()
            .map(|op| blank(op, program.convention()))
            .collect();
    }

    fn blank_at(&self, at: usize) -> Option<&(Op, Registers)> {
        let number = (*self.blank_of.get(at)?)?;
        Some(&self.blanks[number.get() as usize - 1])
    }

    /// Gives equal items the same token, and each barrier one of its own.
    fn number_tokens(&mut self, program: &Program) {
        let (mut numbers, mut count) = (FxHashMap::default(), 0);
        self.tokens.reserve_exact(self.items.len());
        for (at, item) in self.items.iter().enumerate() {
            let token = match item {
                StreamItem::Barrier => None,
                &StreamItem::Label { earliest } => Some(Token::Label { earliest }),
                StreamItem::Inst(inst) => {
                    let op = self.blank_at(at).map_or(inst.op, |&(blanked, _)| blanked);
                    Some(match (inst.flow, op.fixup) {
                        (Flow::Branch, _) => Token::Branch(op, inst.skips),
                        (_, None) => Token::Inst(op, Links::EMPTY),
                        (_, Some(_)) => Token::Inst(
                            op,
                            Links::new(inst.original(program).operand(), Handler::Propagate),
                        ),
                    })
                }
            };
            let number = token.map_or(count, |token| *numbers.entry(token).or_insert(count));
            if number == count {
                count += 1;
            }
            self.tokens.push(number);
        }
    }

    /// What the time lost by calling a body in place of this sequence is worth. A final call needs
    /// no return.
    pub fn slowdown(&self, start: u32, len: u32) -> Bytes {
        let price = self
            .insts(start, len)
            .next()
            .map_or(0, |first| Bytes::from(first.jump_price));
        if self
            .insts(start, len)
            .next_back()
            .is_some_and(|last| last.flow.is_call())
        {
            price
        } else {
            2 * price
        }
    }

    /// The row of a sequence, and so of the call that replaces it.
    pub fn unwind(&self, program: &Program, start: u32, len: u32) -> Unwind {
        let mut rows = self
            .insts(start, len)
            .map(|inst| inst.original(program).unwind);
        rows.find(|&unwind| unwind != Unwind::DontCare)
            .unwrap_or(Unwind::DontCare)
    }

    pub fn registers(&self, at: u32) -> &[Reg] {
        self.blank_at(at as usize)
            .map_or(&[], |(_, registers)| registers)
    }

    pub fn insts(
        &self,
        start: u32,
        len: u32,
    ) -> impl DoubleEndedIterator<Item = &StreamInst> + Clone {
        self.items[start as usize..][..len as usize]
            .iter()
            .filter_map(StreamItem::as_inst)
    }
}

impl StreamItem {
    pub fn as_inst(&self) -> Option<&StreamInst> {
        match self {
            StreamItem::Inst(inst) => Some(inst),
            _ => None,
        }
    }
}

impl StreamInst {
    pub fn original<'a>(&self, program: &'a Program) -> &'a Inst {
        &program.blocks[self.block].insts[self.index as usize]
    }
}

/// What `op` becomes in a body, which runs with a return address pushed if calls push one.
pub fn in_body(program: &Program, op: &Op) -> Option<Op> {
    let (isa, convention) = (op.isa(), program.convention());
    if !op.flow.is_call() && !op.effects.reads.contains(convention.stack_pointer) {
        return Some(*op);
    }
    // With a link register, a function's landing pad admits a jump only through the registers that
    // the PLT uses.
    let checked =
        program.protections.contains(Protections::BRANCH_TARGETS) && convention.link.is_some();
    if checked
        && op.flow == Flow::CallIndirect
        && !RegSet::of(convention.scratch).covers(op.effects.reads)
    {
        return None;
    }
    let op = if op.flow.is_call() {
        isa.as_jump(op)?
    } else {
        *op
    };
    match convention.call_push() {
        0 => Some(op),
        pushed => isa.shift_stack(&op, pushed.into()),
    }
}

struct StreamWriter<'a> {
    program: &'a Program,
    entries: Arc<Entries>,
    liveness: Arc<Liveness>,
    frames: Arc<Frames>,
    context: &'a Context<'a>,
    matching: Matching,
}

impl StreamWriter<'_> {
    fn function(&self, function: FunctionId) -> Vec<StreamItem> {
        let (program, blocks) = (self.program, &self.program.functions[function].blocks);
        let calls_push = program.convention().link.is_none();
        let mut items = Vec::with_capacity(
            blocks
                .iter()
                .map(|&block| program.blocks[block].insts.len() + 1)
                .sum(),
        );
        items.push(StreamItem::Barrier);
        // The row that holds since the last barrier.
        let mut row = Unwind::DontCare;
        // Where the branch of each block is.
        let mut branches: Vec<Option<usize>> = Vec::with_capacity(blocks.len());
        for (place, &id) in blocks.iter().enumerate() {
            self.start_block(&mut items, &blocks[..place], &branches, id);
            let (block, live) = (&program.blocks[id], self.liveness.in_block(program, id));
            // A return address that is pushed there would overwrite a slot that the rows may still
            // name.
            let mut in_epilogue = false;
            for (index, inst) in block.insts.iter().enumerate() {
                in_epilogue |= calls_push && self.frames.pops_saved_register(&inst.op);
                match row.merge(inst.unwind) {
                    Some(both) if !matches!(items.last(), Some(StreamItem::Barrier)) => row = both,
                    _ => {
                        barrier(&mut items);
                        row = inst.unwind;
                    }
                }
                match if in_epilogue {
                    None
                } else {
                    self.outlinable(id, &block.insts, index, &live)
                } {
                    Some(inst) => items.push(StreamItem::Inst(inst)),
                    None => barrier(&mut items),
                }
            }
            let ends_in_branch = items
                .last()
                .and_then(StreamItem::as_inst)
                .is_some_and(|last| last.flow == Flow::Branch);
            branches.push((ends_in_branch && !block.insts.is_empty()).then_some(items.len() - 1));
        }
        // A branch that no label has claimed leaves its sequence.
        for item in &mut items {
            if item
                .as_inst()
                .is_some_and(|inst| inst.flow == Flow::Branch && inst.skips == 0)
            {
                *item = StreamItem::Barrier;
            }
        }
        items
    }

    /// Writes what stands between a block and the one before it, and tells the branches that lead
    /// to it.
    fn start_block(
        &self,
        items: &mut Vec<StreamItem>,
        before: &[BlockId],
        branches: &[Option<usize>],
        id: BlockId,
    ) {
        let blocks = &self.program.blocks;
        if before
            .last()
            .is_none_or(|&last| blocks[last].next != Some(id))
        {
            return barrier(items);
        }
        let predecessors = self.entries.predecessors(id);
        let recent = before.iter().zip(branches).rev().take(WIDEST_BRANCH);
        let sources = recent.filter(|&(&from, branch)| {
            predecessors.len() > 1 && branch.is_some() && blocks[from].taken() == Some(id)
        });
        let sources = sources.filter_map(|(_, branch)| *branch);
        let (mut earliest, mut edges) = (0, 1);
        for source in sources {
            let distance = items.len() - source;
            if let (StreamItem::Inst(branch), Ok(skips)) =
                (&mut items[source], u8::try_from(distance))
            {
                (branch.skips, earliest, edges) = (skips, earliest.max(distance as u32), edges + 1);
            }
        }
        // A sequence may end at a block that is entered from elsewhere, but may not hold it.
        if !self.entries[id].reached.is_empty() || predecessors.len() != edges {
            items.push(StreamItem::Barrier);
        } else if earliest > 0 {
            items.push(StreamItem::Label { earliest });
        }
    }

    /// The instruction at `index`, if it can run in an outlined body.
    fn outlinable(
        &self,
        block: BlockId,
        insts: &[Inst],
        index: usize,
        live: &[RegSet],
    ) -> Option<StreamInst> {
        let convention = self.program.convention();
        let inst = &insts[index];
        let (flow, effects) = (inst.op.flow, inst.op.effects);
        let link: RegSet = convention.link.into_iter().collect();
        // The frame is the same after the last instruction, so the row also holds at the body's
        // return.
        let frame = self
            .frames
            .unwinder_reads(inst.unwind)
            .with(convention.stack_pointer)
            | link;
        let keeps_frame = !effects.reads.intersects(link)
            && (flow.is_call() || !effects.writes.intersects(frame));
        let stack_is_free = convention.link.is_some()
            || !(inst.marks.contains(Marks::RED_ZONE)
                || self.frames.saves_below_stack(inst.unwind));
        let stays = flow == Flow::Next
            || flow.is_call()
            || (flow == Flow::Branch && inst.destination().is_some());
        let may_move = match self.matching {
            Matching::Exact => is_movable(insts, index),
            Matching::Renamed => is_ordinary(insts, index),
        };
        if !(stays && keeps_frame && stack_is_free && may_move)
            || inst.marks.contains(Marks::PRIVATE_CONVENTION)
        {
            return None;
        }
        let size = |op: &Op| op.typical_size(flow == Flow::Branch);
        Some(StreamInst {
            op: inst.op,
            block,
            index: index as u32,
            flow,
            skips: 0,
            size: size(&inst.op),
            growth: size(&in_body(self.program, &inst.op)?).saturating_sub(size(&inst.op)),
            jump_price: self.context.jump_price(inst).try_into().unwrap_or(u16::MAX),
            live: live[index],
            live_after: live[index + 1],
        })
    }
}

fn barrier(items: &mut Vec<StreamItem>) {
    if !matches!(items.last(), Some(StreamItem::Barrier)) {
        items.push(StreamItem::Barrier);
    }
}

/// A register that can hold the link register while a sequence with the row `unwind` runs.
pub fn spare_register(program: &Program, unwind: Unwind, busy: RegSet) -> Option<Reg> {
    let convention = program.convention();
    let row = unwind.row().map(|row| &program.rows[row]);
    // ARM's index cannot say that the return address is in another register.
    if program.arch.has_exception_index()
        && row.is_some_and(|row| row.rule(convention.return_column).is_none())
    {
        return None;
    }
    convention
        .scratch
        .iter()
        .rev()
        .copied()
        .find(|&reg| !busy.contains(reg))
}
