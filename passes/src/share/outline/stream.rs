//! The program as a stream of tokens, in which equal runs are interchangeable code.
//!
//! Short forward branches and their labels are tokens too, named by distance, so a run may span blocks.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Cfa, Entries, IdVec, Inst, Liveness, Marks, Program, Protections, Ref, RowId, Rule, Unwind};
use sotrim_isa::{Flow, Op, Reg, RegSet};

use super::Matching;
use super::renaming::{Roles, blank};
use crate::Context;
use crate::cost::Bytes;
use crate::edit::{is_loose, is_ordinary};

/// The most blocks that a branch inside a sequence may skip.
const WIDEST_BRANCH: usize = 6;

#[derive(Clone, Copy)]
pub enum Item {
    /// No sequence crosses it.
    Barrier,
    /// The start of a block that branches lead to, the earliest from this many items back.
    Label {
        earliest: u32,
    },
    Inst(Spot),
}

#[derive(Clone, Copy)]
pub struct Spot {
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
    pub touches: RegSet,
}

pub struct Stream {
    pub items: Vec<Item>,
    pub tokens: Vec<i32>,
    pub matching: Matching,
    /// Where registers may be renamed, those of each item.
    registers: Vec<Roles>,
}

#[derive(PartialEq, Eq, Hash)]
enum Token {
    Label { earliest: u32 },
    Branch(Op, u8),
    Inst(Op, Option<Ref>),
}

impl Stream {
    pub fn new(program: &Program, context: &Context, matching: Matching) -> Stream {
        let entries = program.entries();
        let writer = Writer {
            program,
            liveness: Liveness::new(program, &entries),
            entries,
            context,
            matching,
            saves_below_stack: program.rows.all().ids().map(|row| saves_below_stack(program, row)).collect(),
        };
        let functions = program.function_order.par_iter().filter(|&&id| context.habits.allow_return(program, id));
        let items: Vec<Item> = functions.flat_map_iter(|&id| writer.function(&program.functions[id].blocks)).collect();
        let (mut numbers, mut fresh) = (FxHashMap::default(), 0..);
        let mut number = |token: Option<Token>| {
            let mut fresh = || fresh.next().unwrap_or(i32::MAX);
            match token {
                Some(token) => *numbers.entry(token).or_insert_with(fresh),
                None => fresh(),
            }
        };
        let (mut blanks, mut registers) = (FxHashMap::default(), Vec::new());
        let mut token = |item: &Item| {
            let mut op = item.spot().map(|spot| spot.inst(program).op);
            if matching == Matching::Renamed {
                let blanked = op.map(|op| blanks.entry(op).or_insert_with(|| blank(&op, program.convention())).clone());
                op = blanked.as_ref().map(|blanked| blanked.0);
                registers.push(blanked.map(|blanked| blanked.1).unwrap_or_default());
            }
            match *item {
                Item::Barrier => None,
                Item::Label { earliest } => Some(Token::Label { earliest }),
                Item::Inst(spot) if spot.flow == Flow::Branch => Some(Token::Branch(op?, spot.skips)),
                Item::Inst(spot) => Some(Token::Inst(op?, spot.inst(program).operand())),
            }
        };
        let tokens = items.iter().map(|item| number(token(item))).collect();
        Stream { items, tokens, matching, registers }
    }

    /// What the time lost by calling a body in place of this sequence is worth. A final call needs no return.
    pub fn slowdown(&self, start: u32, len: u32) -> Bytes {
        let price = self.spots(start, len).next().map_or(0, |first| Bytes::from(first.jump_price));
        if self.spots(start, len).next_back().is_some_and(|last| last.flow.is_call()) { price } else { 2 * price }
    }

    /// The row of a sequence, and so of the call that replaces it.
    pub fn unwind(&self, program: &Program, start: u32, len: u32) -> Unwind {
        let mut rows = self.spots(start, len).map(|spot| spot.inst(program).unwind);
        rows.find(|&unwind| unwind != Unwind::DontCare).unwrap_or(Unwind::DontCare)
    }

    pub fn registers(&self, at: u32) -> &[Reg] {
        &self.registers[at as usize]
    }

    pub fn spots(&self, start: u32, len: u32) -> impl DoubleEndedIterator<Item = &Spot> + Clone {
        self.items[start as usize..][..len as usize].iter().filter_map(Item::spot)
    }
}

impl Item {
    pub fn spot(&self) -> Option<&Spot> {
        match self {
            Item::Inst(spot) => Some(spot),
            _ => None,
        }
    }
}

impl Spot {
    pub fn inst<'a>(&self, program: &'a Program) -> &'a Inst {
        &program.blocks[self.block].insts[self.index as usize]
    }
}

/// What `op` becomes in a body, which runs with a return address pushed if calls push one.
pub fn in_body(program: &Program, op: &Op) -> Option<Op> {
    let isa = op.isa();
    // With a link register, a function's landing pad admits a jump only through the registers that the PLT uses.
    let convention = program.convention();
    let checked = program.protections.contains(Protections::BRANCH_TARGETS) && convention.link.is_some();
    if checked && op.flow == Flow::CallIndirect && !RegSet::of(convention.scratch).covers(op.effects.reads) {
        return None;
    }
    let op = if op.flow.is_call() { isa.as_jump(op)? } else { *op };
    match convention.call_push() {
        0 => Some(op),
        pushed => isa.shift_stack(&op, pushed.into()),
    }
}

/// Epilogues often leave a row that names slots already popped. A pushed return address would overwrite one.
fn saves_below_stack(program: &Program, row: RowId) -> bool {
    let (row, convention) = (&program.rows[row], program.convention());
    let Cfa::Offset { base, offset } = row.cfa else { return false };
    let below = |(_, rule): &(_, Rule)| matches!(*rule, Rule::At(slot) if slot < -offset);
    convention.from_dwarf(base) == Some(convention.stack_pointer) && row.rules.iter().any(below)
}

struct Writer<'a> {
    program: &'a Program,
    entries: Entries,
    liveness: Liveness,
    context: &'a Context<'a>,
    matching: Matching,
    saves_below_stack: IdVec<RowId, bool>,
}

impl Writer<'_> {
    fn function(&self, blocks: &[BlockId]) -> Vec<Item> {
        let mut items = vec![Item::Barrier];
        let mut row = Unwind::DontCare;
        // Where the branch of each block is.
        let mut branches: Vec<Option<usize>> = Vec::new();
        for (place, &id) in blocks.iter().enumerate() {
            self.start_block(&mut items, &blocks[..place], &branches, id);
            let block = &self.program.blocks[id];
            let live = self.liveness.in_block(self.program, id);
            let mut in_epilogue = false;
            for (index, inst) in block.insts.iter().enumerate() {
                in_epilogue |= self.pops_saved_register(inst);
                let after_barrier = matches!(items.last(), Some(Item::Barrier));
                row = row.merge(inst.unwind).filter(|_| !after_barrier).unwrap_or_else(|| {
                    barrier(&mut items);
                    inst.unwind
                });
                match self.spot(id, index, &live).filter(|_| !in_epilogue) {
                    Some(spot) => items.push(Item::Inst(spot)),
                    None => barrier(&mut items),
                }
            }
            let ends_in_branch = items.last().and_then(Item::spot).is_some_and(|spot| spot.flow == Flow::Branch);
            branches.push(Some(items.len() - 1).filter(|_| ends_in_branch && !block.insts.is_empty()));
        }
        // A branch that no label has claimed leaves its sequence.
        for item in &mut items {
            if item.spot().is_some_and(|spot| spot.flow == Flow::Branch && spot.skips == 0) {
                *item = Item::Barrier;
            }
        }
        items
    }

    /// Writes what stands between a block and the one before it, and tells the branches that lead to it.
    fn start_block(&self, items: &mut Vec<Item>, before: &[BlockId], branches: &[Option<usize>], id: BlockId) {
        let (blocks, entry) = (&self.program.blocks, &self.entries[id]);
        if before.last().is_none_or(|&last| blocks[last].next != Some(id)) {
            return barrier(items);
        }
        let recent = before.iter().zip(branches).rev().take(WIDEST_BRANCH);
        let sources = recent.filter(|&(&from, _)| blocks[from].taken() == Some(id)).filter_map(|(_, branch)| *branch);
        let (mut earliest, mut edges) = (0, 1);
        for source in sources {
            let distance = items.len() - source;
            if let (Item::Inst(branch), Ok(skips)) = (&mut items[source], u8::try_from(distance)) {
                (branch.skips, earliest, edges) = (skips, earliest.max(distance as u32), edges + 1);
            }
        }
        // A sequence may end at a block that is entered from elsewhere, but may not hold it.
        if !entry.reached.is_empty() || entry.predecessors.len() != edges {
            items.push(Item::Barrier);
        } else if earliest > 0 {
            items.push(Item::Label { earliest });
        }
    }

    fn pops_saved_register(&self, inst: &Inst) -> bool {
        let (convention, effects) = (self.program.convention(), inst.op.effects);
        convention.link.is_none()
            && effects.writes.contains(convention.stack_pointer)
            && effects.writes.without(convention.stack_pointer).intersects(convention.callee_saved)
    }

    fn spot(&self, block: BlockId, index: usize, live: &[RegSet]) -> Option<Spot> {
        let (convention, insts) = (self.program.convention(), &self.program.blocks[block].insts);
        let inst = &insts[index];
        let (flow, effects) = (inst.op.flow, inst.op.effects);
        let link: RegSet = convention.link.into_iter().collect();
        // The frame is the same after the last instruction, so the row also holds at the body's return.
        let frame = self.liveness.unwinder_reads(inst.unwind).with(convention.stack_pointer) | link;
        let keeps_frame = !effects.reads.intersects(link) && (flow.is_call() || !effects.writes.intersects(frame));
        let stack_is_free = convention.link.is_some()
            || !(inst.marks.contains(Marks::RED_ZONE)
                || inst.unwind.row().is_some_and(|row| self.saves_below_stack[row]));
        let stays = flow == Flow::Next || flow.is_call() || (flow == Flow::Branch && inst.destination().is_some());
        let may_move = match self.matching {
            Matching::Exact => is_loose(insts, index),
            Matching::Renamed => is_ordinary(insts, index),
        };
        if !(stays && keeps_frame && stack_is_free && may_move) || inst.marks.contains(Marks::PRIVATE_CONVENTION) {
            return None;
        }
        let size = |op: &Op| op.typical_size(flow == Flow::Branch);
        Some(Spot {
            block,
            index: index as u32,
            flow,
            skips: 0,
            size: size(&inst.op),
            growth: size(&in_body(self.program, &inst.op)?).saturating_sub(size(&inst.op)),
            jump_price: self.context.jump_price(inst).try_into().unwrap_or(u16::MAX),
            live: live[index],
            live_after: live[index + 1],
            touches: effects.touched(),
        })
    }
}

fn barrier(items: &mut Vec<Item>) {
    if !matches!(items.last(), Some(Item::Barrier)) {
        items.push(Item::Barrier);
    }
}

/// A register that can hold the link register while a sequence with the row `unwind` runs.
pub fn spare_register(program: &Program, unwind: Unwind, busy: RegSet) -> Option<Reg> {
    let convention = program.convention();
    let row = unwind.row().map(|row| &program.rows[row]);
    // ARM's index cannot say that the return address is in another register.
    if program.arch.has_exception_index() && row.is_some_and(|row| row.rule(convention.return_column).is_none()) {
        return None;
    }
    convention.scratch.iter().rev().copied().find(|&reg| !busy.contains(reg))
}
