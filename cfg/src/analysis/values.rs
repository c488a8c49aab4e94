//! Constants and addresses in registers, propagated over the whole program.
//!
//! A block that only lifted code enters knows what all its callers and predecessors agree on. Across a call a register
//! keeps its value only if the callee never writes it, so no convention is assumed.

use sotrim_isa::{Address, Condition, Extend, Field, Flow, Reg, RegSet, Step, Via};

use crate::{BlockId, CallGraph, Entries, IdVec, Identity, Inst, Placement, Program, Reached, Ref, Summaries, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    Number(u64),
    Address(Target, i64),
}

/// What is known at one point.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Known {
    /// Few registers are known at a time, so this is a list.
    registers: Vec<(Reg, Value)>,
    /// The two sides and the width of the comparison that set the flags.
    compared: Option<(u64, u64, u8)>,
}

impl Known {
    pub fn get(&self, reg: Reg) -> Option<Value> {
        self.registers.iter().find(|(known, _)| *known == reg).map(|&(_, value)| value)
    }

    pub fn holders(&self, value: Value) -> impl Iterator<Item = Reg> {
        self.registers.iter().filter(move |(_, held)| *held == value).map(|&(reg, _)| reg)
    }

    /// Whether a conditional branch is taken.
    pub fn decides(&self, branch: &Inst) -> Option<bool> {
        if branch.is_observed() {
            return None;
        }
        match branch.op.condition()? {
            Condition::Flags(relation) => self.compared.map(|(left, right, bits)| relation.holds(left, right, bits)),
            Condition::Bits { reg, mask, zero } => self.number(reg).map(|value| (value & mask == 0) == zero),
        }
    }

    fn number(&self, reg: Reg) -> Option<u64> {
        match self.get(reg)? {
            Value::Number(number) => Some(number),
            Value::Address(..) => None,
        }
    }

    fn forget(&mut self, regs: RegSet) {
        self.registers.retain(|&(reg, _)| !regs.contains(reg));
        self.compared.take_if(|_| regs.intersects(RegSet::FLAGS));
    }

    /// Keeps what `other` knows too. Returns whether that is less than before.
    fn meet(&mut self, other: &Known) -> bool {
        let before = (self.registers.len(), self.compared);
        self.registers.retain(|&(reg, value)| other.get(reg) == Some(value));
        self.compared.take_if(|compared| other.compared != Some(*compared));
        before != (self.registers.len(), self.compared)
    }

    /// Runs an instruction, leaving out what a callee does.
    fn run(&mut self, program: &Program, inst: &Inst) {
        if inst.is_observed() {
            return self.forget(RegSet::ALL);
        }
        let mut unexplained = inst.op.effects.writes;
        if unexplained.is_empty() {
            return;
        }
        for &step in inst.op.steps() {
            let (dst, value) = match step {
                Step::Set { dst, value } => (dst, Some(Value::Number(value))),
                Step::Copy { dst, src, bits } => (dst, self.get(src).and_then(|value| narrow(program, value, bits))),
                Step::Mask { dst, src, mask } => (dst, self.number(src).map(|value| Value::Number(value & mask))),
                Step::Compute { dst, address, bits } => {
                    (dst, self.address(inst, address).and_then(|value| narrow(program, value, bits)))
                }
                Step::Load { dst: Some(dst), address, size, signed } => {
                    (dst, self.address(inst, address).and_then(|place| load(program, place, size, signed)))
                }
                Step::Page { dst } => (dst, None),
                Step::Compare { reg, with, bits } => {
                    self.compared = self.number(reg).map(|value| (value, with, bits));
                    unexplained -= RegSet::FLAGS;
                    continue;
                }
                Step::Load { dst: None, .. } | Step::Store { .. } => continue,
            };
            self.forget(dst.into());
            self.registers.extend(value.filter(|_| dst.is_general()).map(|value| (dst, value)));
            unexplained = unexplained.without(dst);
        }
        self.forget(unexplained);
    }

    fn address(&self, inst: &Inst, address: Address) -> Option<Value> {
        let index = match address.index {
            None => 0,
            Some(index) => {
                let value = self.number(index.reg)?;
                let extended = match index.extend {
                    Extend::None => value,
                    Extend::Zero(bits) => value << (64 - bits) >> (64 - bits),
                    Extend::Sign(bits) => ((value << (64 - bits)) as i64 >> (64 - bits)) as u64,
                };
                extended << index.shift
            }
        };
        let base = match (address.symbolic, address.base) {
            (true, None) => plain_address(inst.operand()?)?,
            (true, Some(_)) => return None,
            (false, base) => base.map_or(Some(Value::Number(0)), |base| self.get(base))?,
        };
        // The width of a table's entries, and so the scale of its index, is not chosen yet.
        if inst.op.fixup.is_some_and(|fixup| fixup.field == Field::TableWidth) {
            return None;
        }
        let added = address.offset.wrapping_add(index as i64);
        Some(match base {
            Value::Number(base) => Value::Number(base.wrapping_add(added as u64)),
            Value::Address(target, offset) => Value::Address(target, offset.wrapping_add(added)),
        })
    }
}

fn plain_address(reference: Ref) -> Option<Value> {
    let fixed = matches!(reference.target, Target::Block(_) | Target::Data(_));
    (fixed && reference == Ref::new(reference.target, reference.offset, Via::Direct))
        .then_some(Value::Address(reference.target, reference.offset))
}

fn narrow(program: &Program, value: Value, bits: u8) -> Option<Value> {
    match value {
        Value::Number(number) => Some(Value::Number(number << (64 - bits) >> (64 - bits))),
        Value::Address(..) => Some(value).filter(|_| bits == program.convention().pointer_bits()),
    }
}

/// Only data whose address the compiler calls insignificant is read. That leaves out all that is volatile, exported,
/// or patched through its address.
fn load(program: &Program, place: Value, size: u8, signed: bool) -> Option<Value> {
    let Value::Address(Target::Data(data), offset) = place else { return None };
    let data = &program.data[data];
    let read_only = matches!(data.placement, Placement::ReadOnly | Placement::String | Placement::Relro);
    if !read_only || data.identity != Identity::Insignificant || data.retained || signed || !(1..=8).contains(&size) {
        return None;
    }
    let (start, size) = (usize::try_from(offset).ok()?, usize::from(size));
    let bytes = data.contents.bytes()?.get(start..start + size)?;
    let first_near = data.fixups.partition_point(|fixup| fixup.offset as usize + 8 <= start);
    match data.fixups.get(first_near).filter(|fixup| (fixup.offset as usize) < start + size) {
        None => Some(Value::Number(bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))),
        Some(fixup) => {
            let pointer = program.convention().pointer_size;
            let whole = fixup.offset as usize == start && size == usize::from(pointer);
            let absolute =
                fixup.fixup == sotrim_isa::Fixup { field: Field::Word(pointer), base: sotrim_isa::Base::Zero };
            plain_address(fixup.to).filter(|_| whole && absolute)
        }
    }
}

pub struct Values {
    summaries: Summaries,
    /// `None` for a block that cannot run.
    at_start: IdVec<BlockId, Option<Known>>,
}

impl Values {
    pub fn new(program: &Program, entries: &Entries) -> Values {
        let graph = CallGraph::new(program);
        let mut values =
            Values { summaries: Summaries::new(program, &graph), at_start: program.blocks.side_table(None) };
        for block in program.block_order().filter(|&block| !(entries[block].reached - Reached::CALLED).is_empty()) {
            values.at_start[block] = Some(Known::default());
        }
        let mut pending = graph.forwards();
        while let Some(id) = pending.pop() {
            let Some(mut known) = values.at_start[id].clone() else { continue };
            let block = &program.blocks[id];
            let mut onward = Vec::new();
            let mut taken = None;
            for inst in &block.insts {
                taken = if inst.op.flow == Flow::Branch { known.decides(inst) } else { None };
                if let Some(callee) = inst.callee() {
                    let mut passed = known.clone();
                    passed.forget(inst.op.effects.writes | program.convention().call_kills);
                    onward.push((callee, passed));
                }
                values.step(program, &mut known, inst);
            }
            let edges = [block.next.filter(|_| taken != Some(true)), block.taken().filter(|_| taken != Some(false))];
            onward.extend(edges.into_iter().flatten().map(|successor| (successor, known.clone())));
            for (target, known) in onward {
                let fell = match &mut values.at_start[target] {
                    Some(old) => old.meet(&known),
                    unseen => unseen.replace(known).is_none(),
                };
                if fell {
                    pending.push(target);
                }
            }
        }
        values
    }

    pub fn at_start(&self, block: BlockId) -> Option<Known> {
        self.at_start[block].clone()
    }

    /// Moves `known` past an instruction.
    pub fn step(&self, program: &Program, known: &mut Known, inst: &Inst) {
        known.run(program, inst);
        if inst.op.flow.is_call() {
            known.forget(self.summaries.callee(program, inst).writes | program.convention().call_kills);
        }
    }
}
