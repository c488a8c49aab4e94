//! The cheapest way through one block, from each slack at its start to each at its end.

use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, Cases, Cfa, Inst, Links, Liveness, Marks, Program, Rule, Unwind};
use sotrim_isa::{Flow, InstSet, Memory, Mobility, Op, RegSet, Step};

use crate::cost::Cost;
use crate::edit::{replacing, set_of};
use crate::{Options, Precision};

/// The slack is fewer words than this.
pub const LEVELS: usize = 13;

/// In sixteenths of a byte, which leaves room to break ties. It has no sign, so no sum falls back below [`NEVER`].
pub type Price = u32;
const BYTE: Price = 16;
pub const NEVER: Price = 1 << 28;
/// An advance and a new offset take three bytes. The rest is the sharing that a change of row prevents, as measured.
const RULE: Price = 11 * BYTE / 2;
/// Larger allocations may be probed a page at a time, which merging would undo.
const LARGEST_MOVE: i64 = 2048;

pub fn args_size_price(args_size: u16) -> Price {
    if args_size == 0 { 0 } else { 2 * BYTE }
}

enum Stage {
    /// A place for one move of the stack pointer, before the instruction at `index`.
    Move {
        index: usize,
        /// What that instruction adds to the stack pointer, if it does only that and so is replaced.
        replaces: Option<i32>,
        dead: RegSet,
        /// By how much the slack falls, counted from the most that it can rise.
        prices: [Price; 2 * LEVELS - 1],
    },
    Inst {
        index: usize,
        role: Role,
        dead: RegSet,
        /// By the slack before it.
        prices: [Price; LEVELS],
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    /// It does not write the stack pointer.
    Shifts,
    /// With slack it is a store, and uses up a word of it.
    Pushes,
    /// It needs the stack pointer where it was.
    Exact,
    /// It sets the stack pointer without looking at it.
    Resets,
}

impl Role {
    fn slack_after(self, before: usize) -> usize {
        match self {
            Role::Shifts => before,
            Role::Pushes => before.saturating_sub(1),
            Role::Exact | Role::Resets => 0,
        }
    }
}

pub struct Plan {
    block: BlockId,
    stages: Vec<Stage>,
    /// By the slack at the start, and then at the end. Empty if nothing in the block uses the stack pointer.
    prices: Vec<[Price; LEVELS]>,
}

impl Plan {
    pub fn keeps_slack(&self) -> bool {
        self.stages.iter().all(|stage| matches!(stage, Stage::Inst { role: Role::Shifts, .. }))
    }

    pub fn price(&self, from: usize, to: usize) -> Price {
        self.prices.get(from).map_or(0, |prices| prices[to])
    }
}

impl Stage {
    fn price(&self, from: usize, to: usize) -> Price {
        match self {
            Stage::Move { prices, .. } => prices[LEVELS - 1 + from - to],
            Stage::Inst { role, prices, .. } if role.slack_after(from) == to => prices[from],
            Stage::Inst { .. } => NEVER,
        }
    }

    /// The least price of each slack after the stage.
    fn advance(&self, before: &[Price; LEVELS]) -> [Price; LEVELS] {
        let mut after = [NEVER; LEVELS];
        for (from, &so_far) in before.iter().enumerate().filter(|(_, so_far)| **so_far < NEVER) {
            match self {
                Stage::Move { prices, .. } => (after.iter_mut().zip(prices[from..][..LEVELS].iter().rev()))
                    .for_each(|(after, price)| *after = (so_far + price).min(*after)),
                Stage::Inst { role, prices, .. } => {
                    let after = &mut after[role.slack_after(from)];
                    *after = (so_far + prices[from]).min(*after);
                }
            }
        }
        after
    }
}

fn only(slack: usize) -> [Price; LEVELS] {
    std::array::from_fn(|level| if level == slack { 0 } else { NEVER })
}

pub fn counts_from_stack(program: &Program, unwind: Unwind) -> bool {
    let convention = program.convention();
    let stack = convention.to_dwarf(convention.stack_pointer);
    unwind.row().is_some_and(|row| matches!(program.rows[row].cfa, Cfa::Offset { base, .. } if Some(base) == stack))
}

pub struct Planner<'a> {
    program: &'a Program,
    liveness: &'a Liveness,
    options: &'a Options,
    word: i32,
    /// Few instructions make up most uses of the stack.
    inst_sizes: FxHashMap<(Op, Role, RegSet), [Price; LEVELS]>,
    move_sizes: FxHashMap<(i32, RegSet), [Price; 2 * LEVELS - 1]>,
}

impl<'a> Planner<'a> {
    pub fn new(program: &'a Program, liveness: &'a Liveness, options: &'a Options) -> Self {
        let word = program.convention().pointer_size.into();
        Planner { program, liveness, options, word, inst_sizes: Default::default(), move_sizes: Default::default() }
    }

    /// `None` for a block that must stay as it is.
    pub fn plan(&mut self, id: BlockId) -> Option<Plan> {
        let (program, block) = (self.program, &self.program.blocks[id]);
        let stack = program.convention().stack_pointer;
        if !block.insts.iter().all(|inst| self.may_have_slack(inst)) {
            return None;
        }
        let leaves = |inst: &Inst| match inst.op.flow {
            Flow::JumpIndirect => !matches!(block.cases, Cases::Table(_)),
            Flow::Jump | Flow::Branch => inst.destination().is_none(),
            _ => false,
        };
        let mut plan = Plan { block: id, stages: Vec::new(), prices: Vec::new() };
        if !block.insts.iter().any(|inst| inst.op.effects.touched().contains(stack) || leaves(inst)) {
            return Some(plan);
        }
        let (set, live) = (set_of(program, id), self.liveness.in_block(program, id));
        let usable = program.convention().general - program.convention().reserved;
        let dead = |index: usize| (usable | RegSet::FLAGS) - live[index];
        let mut is_plain = true;
        for (index, inst) in block.insts.iter().enumerate() {
            let rule = self.rule_price(inst.unwind);
            if let Some(by) = self.only_moves_stack(inst, live[index + 1]) {
                plan.stages.push(self.moving(set, index, Some(by), dead(index) & dead(index + 1), rule));
                is_plain = false;
                continue;
            }
            let role = if leaves(inst) { Role::Exact } else { self.role(inst, &block.insts[index + 1..]) };
            let is_last = inst.op.flow.ends_block();
            is_plain &= role == Role::Shifts;
            if matches!(role, Role::Pushes | Role::Exact) || (is_last && !is_plain) {
                plan.stages.push(self.moving(set, index, None, dead(index), rule));
            }
            if role != Role::Shifts || inst.op.effects.reads.contains(stack) {
                let dead = if role == Role::Pushes { dead(index + 1) } else { RegSet::EMPTY };
                let mut prices = self.sizes(inst, role, dead);
                prices[0] += if role == Role::Pushes { rule } else { 0 };
                plan.stages.push(Stage::Inst { index, role, dead, prices });
            }
        }
        if let Some(next) = block.next.filter(|_| !is_plain && block.terminator().is_none()) {
            let (index, rule) = (block.insts.len(), self.rule_price(program.unwind_at(next)));
            plan.stages.push(self.moving(set, index, None, dead(index), rule));
        }
        let through = |from| plan.stages.iter().fold(only(from), |prices, stage| stage.advance(&prices));
        plan.prices = (0..LEVELS).map(through).collect();
        (plan.prices[0][0] < NEVER).then_some(plan)
    }

    fn may_have_slack(&self, inst: &Inst) -> bool {
        let convention = self.program.convention();
        let is_plain = |row| {
            let row: &sotrim_cfg::Row = &self.program.rows[row];
            matches!(row.cfa, Cfa::Offset { .. })
                && row.rules.iter().all(|(_, rule)| matches!(rule, Rule::At(_) | Rule::Undefined))
        };
        let is_pinned = inst.op.effects.mobility == Mobility::Pinned;
        let uses_pinned_stack = is_pinned && inst.op.effects.touched().contains(convention.stack_pointer);
        let moves_on_purpose =
            inst.marks.contains(Marks::DELIBERATE) && inst.op.effects.writes.contains(convention.stack_pointer);
        let is_marked = inst.marks.intersects(Marks::HANDWRITTEN | Marks::KEEP | Marks::GLUED | Marks::RED_ZONE);
        !(is_marked || inst.is_observed() || moves_on_purpose || uses_pinned_stack)
            && inst.unwind.row().is_none_or(is_plain)
    }

    fn rule_price(&self, unwind: Unwind) -> Price {
        if self.options.unwind == Precision::Exact && counts_from_stack(self.program, unwind) { RULE } else { 0 }
    }

    /// What an instruction adds to the stack pointer, if nothing needs what else it does.
    fn only_moves_stack(&self, inst: &Inst, live_after: RegSet) -> Option<i32> {
        let (convention, effects) = (self.program.convention(), inst.op.effects);
        let stack = convention.stack_pointer;
        let results = effects.writes.without(stack);
        let is_needed =
            results.intersects(live_after.with(convention.frame_pointer)) || effects.memory == Memory::Write;
        if !effects.writes.contains(stack) || is_needed || inst.op.flow != Flow::Next {
            return None;
        }
        let Step::Compute { dst, address, bits } = inst.op.steps().last().copied()? else { return None };
        let (base, by) = address.plain()?;
        let is_small = by.abs() <= LARGEST_MOVE && by % i64::from(self.word) == 0;
        ((dst, base, bits) == (stack, stack, convention.pointer_bits()) && is_small).then_some(by as i32)
    }

    fn role(&self, inst: &Inst, rest: &[Inst]) -> Role {
        let (convention, op) = (self.program.convention(), &inst.op);
        let stack = convention.stack_pointer;
        if !op.effects.writes.contains(stack) {
            return if op.isa().shift_stack(op, self.word).is_some() { Role::Shifts } else { Role::Exact };
        }
        if !op.effects.reads.contains(stack) {
            return Role::Resets;
        }
        // Saves stay pushes, so that prologues stay alike.
        let rules = |inst: &Inst| inst.unwind.row().map_or(0, |row| self.program.rows[row].rules.len());
        let is_save = op.effects.reads.without(stack).intersects(self.liveness.unwinder_reads(inst.unwind))
            && rest.last().is_none_or(|last| rules(last) > rules(inst));
        if op.flow == Flow::Next && !is_save { Role::Pushes } else { Role::Exact }
    }

    /// What `inst` becomes with this many words of slack.
    fn with_slack(&self, inst: &Inst, role: Role, dead: RegSet, slack: usize) -> Option<[Option<Inst>; 2]> {
        let (isa, lower) = (inst.op.isa(), slack as i32 * self.word);
        let like = |op: Op| replacing(inst, op, op.fixup.and(inst.operand()));
        Some(match role {
            _ if slack == 0 || role == Role::Resets => [None, Some(*inst)],
            Role::Shifts => [None, Some(like(isa.shift_stack(&inst.op, lower)?))],
            Role::Pushes => {
                let (load, store) = isa.push_as_store(&inst.op, lower, dead)?;
                [load.map(like), Some(like(store))]
            }
            Role::Exact | Role::Resets => return None,
        })
    }

    fn sizes(&mut self, inst: &Inst, role: Role, dead: RegSet) -> [Price; LEVELS] {
        if role == Role::Exact {
            return only(0);
        }
        if let Some(&sizes) = self.inst_sizes.get(&(inst.op, role, dead)) {
            return sizes;
        }
        let [without_slack, with_slack] = if self.options.stress { [8 * BYTE, 0] } else { [0, 1] };
        let sizes = std::array::from_fn(|slack| {
            let Some(insts) = self.with_slack(inst, role, dead, slack) else { return NEVER };
            let size = insts.iter().flatten().map(Cost::inst).sum::<i64>() as Price;
            size * BYTE + if slack > 0 { with_slack } else { without_slack }
        });
        self.inst_sizes.insert((inst.op, role, dead), sizes);
        sizes
    }

    fn moving(&mut self, set: InstSet, index: usize, replaces: Option<i32>, dead: RegSet, rule: Price) -> Stage {
        let (word, old) = (self.word, replaces.unwrap_or(0));
        let by = |fall: usize| old + (fall as i32 + 1 - LEVELS as i32) * word;
        let size = |fall| set.isa().move_stack(by(fall), dead).map_or(NEVER, |op| Cost::op(&op) as Price * BYTE);
        let sizes = self.move_sizes.entry((old, dead)).or_insert_with(|| std::array::from_fn(size));
        let price = |fall| if by(fall) == 0 { 0 } else { sizes[fall] + rule + Price::from(by(fall) != old) };
        Stage::Move { index, replaces, dead, prices: std::array::from_fn(price) }
    }

    /// The block's new instructions, each with its old row and the bytes of slack before it.
    pub fn apply(&self, plan: &Plan, from: usize, to: usize) -> Vec<(Inst, i64)> {
        let block = &self.program.blocks[plan.block];
        let mut prices = vec![only(from)];
        plan.stages.iter().for_each(|stage| prices.push(stage.advance(&prices[prices.len() - 1])));
        let mut slacks = vec![to; prices.len()];
        for (at, stage) in plan.stages.iter().enumerate().rev() {
            let price = |before: &usize| prices[at][*before] + stage.price(*before, slacks[at + 1]);
            slacks[at] = (0..LEVELS).filter(|&before| prices[at][before] < NEVER).min_by_key(price).unwrap_or(from);
        }

        let bytes = |slack: usize| slack as i64 * i64::from(self.word);
        let (mut new, mut done) = (Vec::with_capacity(block.insts.len()), 0);
        for (stage, &[before, after]) in plan.stages.iter().zip(slacks.array_windows()) {
            let (Stage::Move { index, .. } | Stage::Inst { index, .. }) = *stage;
            new.extend(block.insts[done..index].iter().map(|inst| (*inst, bytes(before))));
            let made = match *stage {
                Stage::Move { replaces, dead, .. } => {
                    done = index + usize::from(replaces.is_some());
                    let by = replaces.unwrap_or(0) + (bytes(before) - bytes(after)) as i32;
                    [None, (by != 0).then(|| self.mover(plan.block, index, by, dead, replaces == Some(by)))]
                }
                Stage::Inst { role, dead, .. } => {
                    done = index + 1;
                    self.with_slack(&block.insts[index], role, dead, before).expect("it was given a price")
                }
            };
            new.extend(made.into_iter().flatten().map(|inst| (inst, bytes(before))));
        }
        new.extend(block.insts[done..].iter().map(|inst| (*inst, bytes(to))));
        new
    }

    /// The instruction that moves the stack pointer before the one at `index`, or in its place.
    fn mover(&self, id: BlockId, index: usize, by: i32, dead: RegSet, is_unchanged: bool) -> Inst {
        let block = &self.program.blocks[id];
        let op = set_of(self.program, id).isa().move_stack(by, dead).expect("it was given a price");
        match block.insts.get(index) {
            Some(old) if is_unchanged && Cost::op(&old.op) <= Cost::op(&op) => *old,
            Some(old) => Inst { op, links: Links::EMPTY, marks: Marks::empty(), ..*old },
            None => Inst::new(op, block.next.map_or(Unwind::DontCare, |next| self.program.unwind_at(next))),
        }
    }
}
