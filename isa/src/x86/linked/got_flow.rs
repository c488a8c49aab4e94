//! Follows the address of the GOT through an i386 function's registers and stack slots.
//!
//! A compiler never lets one operand be that address on one path and a plain number on another. So
//! any path that it meant shows which an operand is, and edges may be missing. But an edge that is
//! only suspected must not decide alone.

use std::collections::BTreeSet;

use iced_x86::{
    Code as Opcode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::sweep::{ending, is_call, is_padding};
use crate::linked::{Ending, Region};

const EAX: usize = 0;
const EDX: usize = 2;
const ESP: usize = 4;
const EBP: usize = 5;
/// Where the return address is, from the CFA.
const RETURN_ADDRESS: i32 = -4;
/// An aligned frame has no known distance from the CFA, so its slots count from here.
const ALIGNED_FRAME: i32 = -1 << 29;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Got,
    /// The address of the GOT, or anything else.
    Maybe,
    /// With its distance from the CFA.
    Stack(i32),
    SomeStack,
    Other,
}

impl Value {
    fn may_be_got(self) -> bool {
        matches!(self, Value::Got | Value::Maybe)
    }

    fn join(self, other: Value) -> Value {
        if self == other {
            self
        } else if self.may_be_got() || other.may_be_got() {
            Value::Maybe
        } else {
            Value::SomeStack
        }
    }

    fn plus(self, distance: i32) -> Value {
        match self {
            Value::Stack(offset) => Value::Stack(offset.wrapping_add(distance)),
            Value::SomeStack => self,
            _ => Value::Other,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct State {
    registers: [Value; 8],
    /// Those that may hold the address.
    slots: SmallVec<[(i32, Value); 4]>,
    /// Whether any other slot may hold it too.
    is_lost: bool,
}

impl State {
    /// Assembly and the cold part of a function may be handed the address in any register.
    fn entry() -> State {
        let mut state = State {
            is_lost: false,
            ..State::unknown()
        };
        state.registers[ESP] = Value::Stack(RETURN_ADDRESS);
        state
    }

    fn unknown() -> State {
        let mut registers = [Value::Maybe; 8];
        registers[ESP] = Value::SomeStack;
        State {
            registers,
            slots: SmallVec::new(),
            is_lost: true,
        }
    }

    pub fn get(&self, register: Register) -> Value {
        if register.is_gpr32() {
            self.registers[register.number()]
        } else {
            Value::Other
        }
    }

    fn slot(&self, offset: i32) -> Value {
        let otherwise = if self.is_lost {
            Value::Maybe
        } else {
            Value::Other
        };
        self.slots
            .iter()
            .find(|slot| slot.0 == offset)
            .map_or(otherwise, |slot| slot.1)
    }

    /// Returns whether anything changed.
    pub fn join(&mut self, other: &State) -> bool {
        let offsets: BTreeSet<i32> = self
            .slots
            .iter()
            .chain(&other.slots)
            .map(|slot| slot.0)
            .collect();
        let joined = State {
            registers: std::array::from_fn(|index| {
                self.registers[index].join(other.registers[index])
            }),
            slots: offsets
                .into_iter()
                .map(|at| (at, self.slot(at).join(other.slot(at))))
                .collect(),
            is_lost: self.is_lost || other.is_lost,
        };
        std::mem::replace(self, joined) != *self
    }

    /// What the memory operand's address is.
    fn address(&self, inst: &Instruction) -> Value {
        match (self.get(inst.memory_base()), inst.memory_index()) {
            (Value::Maybe, Register::None) if inst.memory_base() == Register::EBP => {
                Value::SomeStack
            }
            (base, Register::None) => base.plus(inst.memory_displacement32() as i32),
            _ => Value::Other,
        }
    }

    pub fn reads_return_address(&self, inst: &Instruction) -> bool {
        inst.mnemonic() != Mnemonic::Lea && self.address(inst) == Value::Stack(RETURN_ADDRESS)
    }

    fn load(&self, address: Value) -> Value {
        match address {
            Value::Stack(offset) => self.slot(offset),
            Value::SomeStack if self.is_lost || !self.slots.is_empty() => Value::Maybe,
            _ => Value::Other,
        }
    }

    fn store(&mut self, address: Value, size: usize, value: Value) {
        match address {
            Value::Stack(offset) => {
                let written = i64::from(offset)..i64::from(offset) + size as i64;
                self.slots.retain(|slot| !written.contains(&slot.0.into()));
                if value.may_be_got() {
                    self.slots.insert(
                        self.slots.partition_point(|slot| slot.0 < offset),
                        (offset, value),
                    );
                }
            }
            Value::SomeStack => self.is_lost |= value.may_be_got(),
            _ => {}
        }
    }

    fn operand(&self, inst: &Instruction, number: u32) -> Value {
        match inst.op_kind(number) {
            OpKind::Register => self.get(inst.op_register(number)),
            OpKind::Memory => self.load(self.address(inst)),
            _ => Value::Other,
        }
    }

    fn set_operand(&mut self, inst: &Instruction, number: u32, value: Value) {
        match inst.op_kind(number) {
            OpKind::Register if inst.op_register(number).is_gpr32() => {
                self.registers[inst.op_register(number).number()] = value;
            }
            OpKind::Memory => self.store(self.address(inst), 4, value),
            _ => {}
        }
    }

    fn move_stack(&mut self, distance: i32) {
        self.registers[ESP] = match self.registers[ESP] {
            Value::Stack(offset) => Value::Stack(offset.wrapping_add(distance)),
            _ => Value::SomeStack,
        };
    }

    /// For an instruction that is no call.
    fn run(&mut self, inst: &Instruction, factory: &mut InstructionInfoFactory) {
        let moves_stack = inst.op0_register() == Register::ESP && inst.try_immediate(1).is_ok();
        match (inst.code(), inst.mnemonic()) {
            (Opcode::Mov_r32_rm32 | Opcode::Mov_rm32_r32, _) => {
                self.set_operand(inst, 0, self.operand(inst, 1))
            }
            (Opcode::Lea_r32_m, _) => self.set_operand(inst, 0, self.address(inst)),
            (Opcode::Xchg_rm32_r32 | Opcode::Xchg_r32_EAX, _) => {
                let (first, second) = (self.operand(inst, 0), self.operand(inst, 1));
                self.set_operand(inst, 0, second);
                self.set_operand(inst, 1, first);
            }
            // A vector register may serve as a slot.
            (_, Mnemonic::Movd | Mnemonic::Vmovd) if inst.op0_register().is_gpr32() => {
                self.set_operand(inst, 0, Value::Maybe);
            }
            (_, Mnemonic::Push) => {
                let value = self.operand(inst, 0);
                self.move_stack(inst.stack_pointer_increment());
                self.store(self.registers[ESP], 4, value);
            }
            (Opcode::Pop_r32 | Opcode::Pop_rm32, _) => {
                let value = self.load(self.registers[ESP]);
                self.move_stack(4);
                self.set_operand(inst, 0, value);
            }
            (_, Mnemonic::Add) if moves_stack => self.move_stack(inst.immediate(1) as i32),
            (_, Mnemonic::Sub) if moves_stack => {
                self.move_stack((inst.immediate(1) as i32).wrapping_neg())
            }
            // gcc makes the jump of a trampoline from the GOT's distance to that.
            (Opcode::Sub_rm32_r32 | Opcode::Sub_r32_rm32, _)
                if inst.op0_register().is_gpr32() && self.operand(inst, 0).may_be_got() =>
            {
                self.set_operand(inst, 0, Value::Maybe)
            }
            (_, Mnemonic::And) if moves_stack => self.registers[ESP] = Value::Stack(ALIGNED_FRAME),
            _ => self.run_other(inst, factory),
        }
        if !matches!(self.registers[ESP], Value::Stack(_)) {
            self.registers[ESP] = Value::SomeStack;
        }
    }

    fn run_other(&mut self, inst: &Instruction, factory: &mut InstructionInfoFactory) {
        let info = factory.info(inst);
        let writes = |access| {
            matches!(
                access,
                OpAccess::Write
                    | OpAccess::ReadWrite
                    | OpAccess::CondWrite
                    | OpAccess::ReadCondWrite
            )
        };
        let is_select =
            inst.op_count() == 2 && inst.condition_code() != iced_x86::ConditionCode::None;
        let result = if is_select {
            self.operand(inst, 0).join(self.operand(inst, 1))
        } else {
            Value::Other
        };
        if inst.op0_kind() == OpKind::Memory && writes(info.op0_access()) {
            self.store(self.address(inst), inst.memory_size().size(), Value::Other);
        }
        for used in info.used_registers() {
            if used.register().is_gpr() && writes(used.access()) {
                self.registers[used.register().full_register32().number()] = result;
            }
        }
    }
}

/// What the flow in one region needs to know of the others.
pub(super) struct Neighbours<'a> {
    /// What some function calls last, and so may never return.
    pub called_last: &'a FxHashSet<u64>,
    /// The labels that other regions jump to, each with the state there if that is known.
    pub labels: &'a FxHashMap<u64, Option<State>>,
}

pub(super) struct GotFlow<'a> {
    region: &'a Region,
    insts: &'a [Instruction],
    /// The addresses of the instructions that complete the address of the GOT.
    sums: &'a FxHashSet<u64>,
    neighbours: &'a Neighbours<'a>,
    factory: InstructionInfoFactory,
    /// Before each instruction.
    states: Vec<Option<State>>,
    pending: BTreeSet<usize>,
    /// What a call that may not return would bring to the instruction after it.
    suspected: FxHashMap<usize, State>,
    /// What all indirect jumps that may stay in the function agree on.
    dispatched: Option<State>,
    /// The instructions that only such a jump can lead to.
    cases: Vec<usize>,
    exits: FxHashMap<u64, State>,
}

pub(super) struct Followed {
    /// Before each instruction. Only padding may have none.
    pub states: Vec<Option<State>>,
    /// At each label of another region that this one jumps to.
    pub exits: FxHashMap<u64, State>,
}

pub(super) fn follow(
    region: &Region,
    insts: &[Instruction],
    sums: &FxHashSet<u64>,
    neighbours: &Neighbours,
) -> Followed {
    let mut flow = GotFlow {
        region,
        insts,
        sums,
        neighbours,
        factory: InstructionInfoFactory::new(),
        states: vec![None; insts.len()],
        pending: BTreeSet::new(),
        suspected: FxHashMap::default(),
        dispatched: None,
        cases: Vec::new(),
        exits: FxHashMap::default(),
    };
    let is_fragment = region.fde.is_some_and(|fde| fde.starts_in_frame);
    if !is_fragment && !insts.is_empty() {
        flow.reach(0, &State::entry());
    }
    for (index, inst) in insts.iter().enumerate().filter(|_| is_fragment) {
        if let Some(Some(state)) = neighbours.labels.get(&inst.ip()) {
            flow.reach(index, state);
        }
    }
    flow.settle();
    for (index, inst) in insts.iter().enumerate() {
        if flow.states[index].is_none() && !is_padding(inst) {
            flow.adopt(index);
            flow.settle();
        }
    }
    Followed {
        states: flow.states,
        exits: flow.exits,
    }
}

fn join_into(known: &mut Option<State>, state: &State) -> bool {
    match known {
        Some(known) => known.join(state),
        None => {
            *known = Some(state.clone());
            true
        }
    }
}

impl GotFlow<'_> {
    fn reach(&mut self, index: usize, state: &State) {
        let mut state = state.clone();
        if let Some((register, offset)) = self.cfa(index) {
            state.registers[register] = Value::Stack(-offset);
        }
        if join_into(&mut self.states[index], &state) {
            self.pending.insert(index);
        }
    }

    fn cfa(&self, index: usize) -> Option<(usize, i32)> {
        let rules = &self.region.cfa_rules;
        let rule =
            rules[..rules.partition_point(|rule| rule.at <= self.insts[index].ip())].last()?;
        let (register, offset) = rule.sum?;
        let register = [ESP, EBP]
            .into_iter()
            .find(|&number| number == usize::from(register.0))?;
        Some((
            register,
            i32::try_from(offset).ok().filter(|&offset| offset >= 0)?,
        ))
    }

    /// Gives a state to an instruction that no known edge leads to, from all that may.
    fn adopt(&mut self, index: usize) {
        let suspected = self.suspected.remove(&index);
        if let Some(state) = &suspected {
            self.reach(index, state);
        }
        let is_foreign = self.neighbours.labels.contains_key(&self.insts[index].ip());
        if self.region.fde.is_none() {
            // It may start a function, or be a case of one whose frame holds the address.
            self.reach(
                index,
                &State {
                    is_lost: true,
                    ..State::entry()
                },
            );
        } else if is_foreign || (suspected.is_none() && self.dispatched.is_none()) {
            self.reach(index, &State::unknown());
        } else {
            self.cases.push(index);
            if let Some(state) = self.dispatched.clone() {
                self.reach(index, &state);
            }
        }
    }

    fn jump(&mut self, to: u64, state: &State) {
        match self.insts.binary_search_by_key(&to, Instruction::ip) {
            Ok(index) => self.reach(index, state),
            Err(_) => {
                let known = self.exits.entry(to).or_insert_with(|| state.clone());
                known.join(state);
            }
        }
    }

    fn settle(&mut self) {
        while let Some(index) = self.pending.pop_first() {
            let inst = &self.insts[index];
            let mut state = self.states[index].clone().expect("it was reached");
            if is_call(inst) {
                self.call(index, state);
                continue;
            }
            if self.sums.contains(&inst.ip()) {
                state.set_operand(inst, 0, Value::Got);
            } else if !is_padding(inst) {
                state.run(inst, &mut self.factory);
            }
            if inst.op0_kind() == OpKind::NearBranch32 {
                self.jump(inst.near_branch_target(), &state);
            } else if inst.flow_control() == FlowControl::IndirectBranch {
                self.dispatch(index, &state);
            }
            if ending(inst) == Ending::FallsThrough && index + 1 < self.insts.len() {
                self.reach(index + 1, &state);
            }
        }
    }

    fn dispatch(&mut self, index: usize, state: &State) {
        let is_sum = |inst: &Instruction| {
            inst.mnemonic() == Mnemonic::Add && inst.op0_register() != Register::ESP
        };
        let is_tail_call = state.registers[ESP] == Value::Stack(RETURN_ADDRESS)
            && !self.insts[index.saturating_sub(3)..index]
                .iter()
                .any(is_sum);
        if !is_tail_call && join_into(&mut self.dispatched, state) {
            for case in self.cases.clone() {
                self.reach(case, state);
            }
        }
    }

    fn call(&mut self, index: usize, mut state: State) {
        let inst = &self.insts[index];
        let callee = inst.is_call_near().then(|| inst.near_branch_target());
        let is_anchor = callee == Some(inst.next_ip());
        if is_anchor {
            state.move_stack(-4);
            state.store(state.registers[ESP], 4, Value::Other);
        } else {
            // gcc keeps values in whatever a local callee does not change.
            for result in [EAX, EDX] {
                let may_be_kept = callee.is_some() && state.registers[result].may_be_got();
                state.registers[result] = if may_be_kept {
                    Value::Maybe
                } else {
                    Value::Other
                };
            }
            // The callee may pop its arguments. Without rules to show that, no slot is trusted.
            if self.region.fde.is_some() {
                state.registers[ESP] = Value::SomeStack;
            } else {
                state.is_lost |= state.slots.iter().any(|slot| slot.1 == Value::Got);
            }
        }
        let sites = self.region.landing_pads.as_deref().unwrap_or_default();
        if let Some((site, pad)) =
            sites[..sites.partition_point(|(site, _)| site.start <= inst.ip())].last()
            && site.contains(&inst.ip())
        {
            self.jump(*pad, &state);
        }
        let Some(next) = (index + 1..self.insts.len()).find(|&next| !is_padding(&self.insts[next]))
        else {
            return;
        };
        // A callee that returns a structure pops one word.
        let depths = self.cfa(index).zip(self.cfa(next));
        let has_other_frame =
            depths.is_some_and(|((_, before), (_, after))| before != after && before - 4 != after);
        let may_not_return =
            has_other_frame || callee.is_some_and(|it| self.neighbours.called_last.contains(&it));
        if may_not_return && !is_anchor {
            self.suspected.insert(next, state);
        } else {
            self.reach(next, &state);
        }
    }
}
