//! Cuts a block into the stages at which slack matters, and writes its instructions for the slacks
//! that were chosen.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use sotrim_cfg::frame::Frames;
use sotrim_cfg::{
    Block, BlockId, Cases, Cfa, Inst, Links, Liveness, Marks, Program, Row, Rule, Unwind,
};
use sotrim_isa::{Flow, InstSet, Memory, Mobility, Op, RegSet};

use super::prices::{
    BYTE, BlockPrices, LEVELS, NEVER, Price, StackUse, StagePrices, cheapest_slacks, only,
};
use crate::cost::Cost;
use crate::edit::{replacing, set_of};
use crate::{Options, Precision};

/// An advance and a new offset take three bytes. The rest is the sharing that a change of row
/// prevents, as measured.
const RULE: Price = 11 * BYTE / 2;
/// Larger allocations may be probed a page at a time, which merging would undo.
const LARGEST_MOVE: i64 = 2048;
/// Blocks with more stages seldom repeat, so their prices are not remembered.
const MOST_REMEMBERED_STAGES: usize = 12;

/// What a stage stands for.
#[derive(Clone, Copy)]
enum StageKind {
    /// A place for one move of the stack pointer. `replaces` is what the instruction there adds to
    /// the stack pointer, if it does only that.
    Move {
        replaces: Option<i32>,
    },
    Inst(StackUse),
}

#[derive(Clone, Copy)]
struct BlockStage {
    kind: StageKind,
    /// Of the instruction that it is, or that it comes before.
    index: usize,
    /// The registers that new instructions may use.
    dead: RegSet,
}

pub struct BlockPlanner<'a> {
    program: &'a Program,
    liveness: &'a Liveness,
    frames: &'a Frames,
    options: &'a Options,
    word: i32,
    /// Those of the block at hand.
    stages: Vec<BlockStage>,
    stage_prices: Vec<StagePrices>,
    // Few instructions make up most uses of the stack, and few sequences of stages most blocks.
    inst_sizes: FxHashMap<(Op, StackUse, RegSet), [Price; LEVELS]>,
    move_sizes: FxHashMap<(i32, RegSet), [Price; 2 * LEVELS - 1]>,
    pop_sizes: FxHashMap<RegSet, Price>,
    block_prices: FxHashMap<Vec<StagePrices>, Option<Arc<BlockPrices>>>,
}

impl<'a> BlockPlanner<'a> {
    pub fn new(
        program: &'a Program,
        liveness: &'a Liveness,
        frames: &'a Frames,
        options: &'a Options,
    ) -> Self {
        BlockPlanner {
            program,
            liveness,
            frames,
            options,
            word: program.convention().pointer_size.into(),
            stages: Vec::new(),
            stage_prices: Vec::new(),
            inst_sizes: FxHashMap::default(),
            move_sizes: FxHashMap::default(),
            pop_sizes: FxHashMap::default(),
            block_prices: FxHashMap::default(),
        }
    }

    /// `None` for a block that must stay as it is.
    pub fn price(&mut self, block: BlockId) -> Option<Arc<BlockPrices>> {
        let insts = &self.program.blocks[block].insts;
        let mut runs_of_rows = insts.chunk_by(|one, other| one.unwind == other.unwind);
        if !insts.iter().all(|inst| self.may_have_slack(inst))
            || !runs_of_rows.all(|run| self.may_shift(run[0].unwind))
        {
            return None;
        }
        self.find_stages(block);
        if let Some(known) = self.block_prices.get(&self.stage_prices) {
            return known.clone();
        }
        let prices = BlockPrices::new(&self.stage_prices).map(Arc::new);
        if self.stages.len() <= MOST_REMEMBERED_STAGES {
            self.block_prices
                .insert(self.stage_prices.clone(), prices.clone());
        }
        prices
    }

    /// The block's new instructions, each with its old row and the bytes of slack before it.
    pub fn rewrite(&mut self, id: BlockId, from: usize, to: usize) -> Vec<(Inst, i64)> {
        self.find_stages(id);
        let (insts, slacks) = (
            &self.program.blocks[id].insts,
            cheapest_slacks(&self.stage_prices, from, to),
        );
        let bytes = |slack: usize| slack as i64 * i64::from(self.word);
        let (mut new, mut done) = (Vec::with_capacity(insts.len()), 0);
        for (&BlockStage { kind, index, dead }, &[before, after]) in
            self.stages.iter().zip(slacks.array_windows())
        {
            new.extend(insts[done..index].iter().map(|inst| (*inst, bytes(before))));
            let made = match kind {
                StageKind::Move { replaces } => {
                    done = index + usize::from(replaces.is_some());
                    let by = replaces.unwrap_or(0) + (bytes(before) - bytes(after)) as i32;
                    [
                        None,
                        (by != 0).then(|| self.mover(id, index, by, dead, replaces == Some(by))),
                    ]
                }
                StageKind::Inst(usage) => {
                    done = index + 1;
                    self.with_slack(&insts[index], usage, dead, before)
                        .expect("it was given a price")
                }
            };
            new.extend(made.into_iter().flatten().map(|inst| (inst, bytes(before))));
        }
        new.extend(insts[done..].iter().map(|inst| (*inst, bytes(to))));
        new
    }

    fn find_stages(&mut self, id: BlockId) {
        self.stages.clear();
        self.stage_prices.clear();
        let (program, block) = (self.program, &self.program.blocks[id]);
        let stack = program.convention().stack_pointer;
        if !block
            .insts
            .iter()
            .any(|inst| inst.op.effects.touched().contains(stack) || leaves_model(block, inst))
        {
            return;
        }
        let (set, live) = (set_of(program, id), self.liveness.in_block(program, id));
        let usable = program.convention().general - program.convention().reserved;
        let dead = |index: usize| (usable | RegSet::FLAGS) - live[index];
        // A block that only reaches into the stack gets no place for a move.
        let mut only_shifts = true;
        for (index, inst) in block.insts.iter().enumerate() {
            if let Some(by) = self.only_moves_stack(inst, live[index + 1]) {
                self.add_move(
                    set,
                    index,
                    Some(by),
                    dead(index) & dead(index + 1),
                    inst.unwind,
                );
                only_shifts = false;
                continue;
            }
            let usage = if leaves_model(block, inst) {
                StackUse::Exact
            } else {
                self.usage(inst, &block.insts[index + 1..])
            };
            only_shifts &= usage == StackUse::Shifts;
            if matches!(usage, StackUse::Pushes | StackUse::Exact)
                || (inst.op.flow.ends_block() && !only_shifts)
            {
                self.add_move(set, index, None, dead(index), inst.unwind);
            }
            if usage != StackUse::Shifts || inst.op.effects.reads.contains(stack) {
                self.add_inst(
                    inst,
                    index,
                    usage,
                    if usage == StackUse::Pushes {
                        dead(index + 1)
                    } else {
                        RegSet::EMPTY
                    },
                );
            }
        }
        if let Some(next) = block.next
            && !only_shifts
            && block.terminator().is_none()
        {
            let index = block.insts.len();
            self.add_move(set, index, None, dead(index), program.unwind_at(next));
        }
    }

    fn may_have_slack(&self, inst: &Inst) -> bool {
        let (effects, stack) = (inst.op.effects, self.program.convention().stack_pointer);
        let uses_pinned_stack =
            effects.mobility == Mobility::Pinned && effects.touched().contains(stack);
        let moves_on_purpose =
            inst.marks.contains(Marks::DELIBERATE) && effects.writes.contains(stack);
        let is_marked = inst
            .marks
            .intersects(Marks::HANDWRITTEN | Marks::KEEP | Marks::GLUED | Marks::RED_ZONE);
        !(is_marked || inst.is_observed() || moves_on_purpose || uses_pinned_stack)
    }

    /// Whether a row can be restated for a lower stack pointer by changing its offset alone.
    fn may_shift(&self, unwind: Unwind) -> bool {
        let Some(Row { cfa, rules, .. }) = unwind.row().map(|row| &self.program.rows[row]) else {
            return true;
        };
        matches!(cfa, Cfa::Offset { .. })
            && rules
                .iter()
                .all(|(_, rule)| matches!(rule, Rule::At(_) | Rule::Undefined))
    }

    /// Of the change of row that a move of the stack pointer needs here.
    fn rule_price(&self, unwind: Unwind) -> Price {
        if self.options.unwind == Precision::Exact && self.frames.stack_top(unwind).is_some() {
            RULE
        } else {
            0
        }
    }

    /// What an instruction adds to the stack pointer, if nothing needs what else it does.
    fn only_moves_stack(&self, inst: &Inst, live_after: RegSet) -> Option<i32> {
        let (convention, effects) = (self.program.convention(), inst.op.effects);
        let results = effects.writes.without(convention.stack_pointer);
        let is_needed = results.intersects(live_after.with(convention.frame_pointer))
            || effects.memory == Memory::Write;
        if !effects.writes.contains(convention.stack_pointer)
            || is_needed
            || inst.op.flow != Flow::Next
        {
            return None;
        }
        let by = self.frames.stack_move(&inst.op)?;
        (by.abs() <= LARGEST_MOVE && by % i64::from(self.word) == 0).then_some(by as i32)
    }

    /// `rest` is what follows in the block.
    fn usage(&self, inst: &Inst, rest: &[Inst]) -> StackUse {
        let (stack, op) = (self.program.convention().stack_pointer, &inst.op);
        match (
            op.effects.reads.contains(stack),
            op.effects.writes.contains(stack),
        ) {
            (false, false) => StackUse::Shifts,
            (false, true) => StackUse::Resets,
            (true, false) if op.isa().shift_stack(op, self.word).is_some() => StackUse::Shifts,
            // Saves stay pushes, so that prologues stay alike.
            (true, true) if op.flow == Flow::Next && !self.is_save(inst, rest) => StackUse::Pushes,
            (true, _) => StackUse::Exact,
        }
    }

    /// Whether it pushes a register that still has the caller's value, and the rows then come to
    /// name more slots.
    fn is_save(&self, push: &Inst, rest: &[Inst]) -> bool {
        let rules = |inst: &Inst| {
            inst.unwind
                .row()
                .map_or(0, |row| self.program.rows[row].rules.len())
        };
        let pushed = push
            .op
            .effects
            .reads
            .without(self.program.convention().stack_pointer);
        pushed.intersects(self.frames.unwinder_reads(push.unwind))
            && rest.last().is_none_or(|last| rules(last) > rules(push))
    }

    /// What `inst` becomes with this many words of slack.
    fn with_slack(
        &self,
        inst: &Inst,
        usage: StackUse,
        dead: RegSet,
        slack: usize,
    ) -> Option<[Option<Inst>; 2]> {
        let (isa, lower) = (inst.op.isa(), slack as i32 * self.word);
        let like = |op: Op| replacing(inst, op, op.fixup.and(inst.operand()));
        Some(match usage {
            _ if slack == 0 => [None, Some(*inst)],
            StackUse::Resets => [None, Some(*inst)],
            StackUse::Shifts => [None, Some(like(isa.shift_stack(&inst.op, lower)?))],
            StackUse::Pushes => {
                let (load, store) = isa.push_as_store(&inst.op, lower, dead)?;
                [load.map(like), Some(like(store))]
            }
            StackUse::Exact => return None,
        })
    }

    fn add_inst(&mut self, inst: &Inst, index: usize, usage: StackUse, dead: RegSet) {
        let mut prices = self.sizes(inst, usage, dead);
        if usage == StackUse::Pushes {
            prices[0] += self.rule_price(inst.unwind);
        }
        self.stages.push(BlockStage {
            kind: StageKind::Inst(usage),
            index,
            dead,
        });
        self.stage_prices.push(StagePrices::Inst { usage, prices });
    }

    fn sizes(&mut self, inst: &Inst, usage: StackUse, dead: RegSet) -> [Price; LEVELS] {
        if usage == StackUse::Exact {
            return only(0);
        }
        if let Some(&sizes) = self.inst_sizes.get(&(inst.op, usage, dead)) {
            return sizes;
        }
        // Ties go to no slack, and under `--stress` slack is sought out.
        let [without_slack, with_slack] = if self.options.stress {
            [8 * BYTE, 0]
        } else {
            [0, 1]
        };
        let sizes = std::array::from_fn(|slack| {
            let Some(insts) = self.with_slack(inst, usage, dead, slack) else {
                return NEVER;
            };
            let size = insts.iter().flatten().map(Cost::inst).sum::<i64>() as Price;
            size * BYTE + if slack > 0 { with_slack } else { without_slack }
        });
        self.inst_sizes.insert((inst.op, usage, dead), sizes);
        sizes
    }

    fn add_move(
        &mut self,
        set: InstSet,
        index: usize,
        replaces: Option<i32>,
        dead: RegSet,
        unwind: Unwind,
    ) {
        let (word, old, rule) = (self.word, replaces.unwrap_or(0), self.rule_price(unwind));
        let by = |fall: usize| old + (fall as i32 + 1 - LEVELS as i32) * word;
        let size = |by: i32, dead| {
            set.isa()
                .move_stack(by, dead)
                .map_or(NEVER, |op| Cost::op(&op) as Price * BYTE)
        };
        // Only the release of one word can use a dead general register, as a pop. Which are dead
        // differs everywhere, so the other sizes are remembered without them.
        let flags = dead & RegSet::FLAGS;
        let sizes = self
            .move_sizes
            .entry((old, flags))
            .or_insert_with(|| std::array::from_fn(|fall| size(by(fall), flags)));
        let pop = *self
            .pop_sizes
            .entry(dead)
            .or_insert_with(|| size(word, dead));
        // Ties go to the move that the input had.
        let price = |fall| match by(fall) {
            0 => 0,
            by => (if by == word { pop } else { sizes[fall] }) + rule + Price::from(by != old),
        };
        self.stages.push(BlockStage {
            kind: StageKind::Move { replaces },
            index,
            dead,
        });
        self.stage_prices.push(StagePrices::Move {
            replaces_inst: replaces.is_some(),
            prices: std::array::from_fn(price),
        });
    }

    /// The instruction that moves the stack pointer before the one at `index`, or in its place.
    fn mover(&self, id: BlockId, index: usize, by: i32, dead: RegSet, is_unchanged: bool) -> Inst {
        let block = &self.program.blocks[id];
        let op = set_of(self.program, id)
            .isa()
            .move_stack(by, dead)
            .expect("it was given a price");
        match block.insts.get(index) {
            Some(old) if is_unchanged && Cost::op(&old.op) <= Cost::op(&op) => *old,
            Some(old) => Inst {
                op,
                links: Links::EMPTY,
                marks: Marks::empty(),
                ..*old
            },
            None => Inst::new(
                op,
                block
                    .next
                    .map_or(Unwind::DontCare, |next| self.program.unwind_at(next)),
            ),
        }
    }
}

/// Whether an instruction jumps to somewhere that is no block.
fn leaves_model(block: &Block, inst: &Inst) -> bool {
    match inst.op.flow {
        Flow::JumpIndirect => !matches!(block.cases, Cases::Table(_)),
        Flow::Jump | Flow::Branch => inst.destination().is_none(),
        _ => false,
    }
}
