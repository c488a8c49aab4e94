//! Conditional constant propagation over the whole program, for numbers and addresses in registers.
//!
//! A block that only lifted code enters knows what all its callers and predecessors agree on.
//! Across a call a register keeps its value only if the callee never writes it, so no convention is
//! assumed.

use std::sync::Arc;

use sotrim_isa::{Address, Base, Condition, Extend, Field, Fixup, Flow, Reg, RegSet, Step, Via};

use crate::{
    BlockId, Entries, FlowGraph, IdVec, Identity, Inst, Join, Placement, Program, Reached, Ref,
    Summaries, Target,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Constant {
    Number(u64),
    Address(Target, i64),
}

/// What is known at one point.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct KnownValues {
    /// Few registers are known at a time, so this is a list.
    registers: Vec<(Reg, Constant)>,
    /// The two sides and the width of the comparison that set the flags.
    compared: Option<(u64, u64, u8)>,
}

impl Clone for KnownValues {
    fn clone(&self) -> KnownValues {
        KnownValues {
            registers: self.registers.clone(),
            compared: self.compared,
        }
    }

    /// Reuses the list, since a pass takes a copy at every instruction.
    fn clone_from(&mut self, source: &KnownValues) {
        self.registers.clone_from(&source.registers);
        self.compared = source.compared;
    }
}

impl Join for KnownValues {
    /// Keeps what `other` knows too.
    fn join(&mut self, other: &KnownValues) -> bool {
        let before = (self.registers.len(), self.compared);
        self.registers
            .retain(|&(reg, value)| other.get(reg) == Some(value));
        if self.compared != other.compared {
            self.compared = None;
        }
        before != (self.registers.len(), self.compared)
    }
}

impl KnownValues {
    pub fn get(&self, reg: Reg) -> Option<Constant> {
        self.registers
            .iter()
            .find(|(known, _)| *known == reg)
            .map(|&(_, value)| value)
    }

    pub fn holders(&self, value: Constant) -> impl Iterator<Item = Reg> {
        self.registers
            .iter()
            .filter(move |(_, held)| *held == value)
            .map(|&(reg, _)| reg)
    }

    /// Whether a conditional branch is taken.
    pub fn decides(&self, branch: &Inst) -> Option<bool> {
        if branch.is_observed() {
            return None;
        }
        match branch.op.condition()? {
            Condition::Flags(relation) => self
                .compared
                .map(|(left, right, bits)| relation.holds(left, right, bits)),
            Condition::Bits { reg, mask, zero } => {
                self.number(reg).map(|value| (value & mask == 0) == zero)
            }
        }
    }

    fn number(&self, reg: Reg) -> Option<u64> {
        match self.get(reg)? {
            Constant::Number(number) => Some(number),
            Constant::Address(..) => None,
        }
    }

    fn forget(&mut self, regs: RegSet) {
        self.registers.retain(|&(reg, _)| !regs.contains(reg));
        if regs.intersects(RegSet::FLAGS) {
            self.compared = None;
        }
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
                Step::Set { dst, value } => (dst, Some(Constant::Number(value))),
                Step::Copy { dst, src, bits } => (
                    dst,
                    self.get(src).and_then(|value| narrow(program, value, bits)),
                ),
                Step::Mask { dst, src, mask } => (
                    dst,
                    self.number(src).map(|value| Constant::Number(value & mask)),
                ),
                Step::Compute { dst, address, bits } => (
                    dst,
                    self.address(inst, address)
                        .and_then(|value| narrow(program, value, bits)),
                ),
                Step::Load {
                    dst: Some(dst),
                    address,
                    size,
                    signed,
                } => (
                    dst,
                    self.address(inst, address)
                        .and_then(|place| load(program, place, size, signed)),
                ),
                Step::Page { dst } => (dst, None),
                Step::Compare { reg, with, bits } => {
                    self.compared = self.number(reg).map(|value| (value, with, bits));
                    unexplained -= RegSet::FLAGS;
                    continue;
                }
                Step::Load { dst: None, .. } | Step::Store { .. } => continue,
            };
            self.forget(dst.into());
            if let Some(value) = value
                && dst.is_general()
            {
                self.registers.push((dst, value));
            }
            unexplained = unexplained.without(dst);
        }
        self.forget(unexplained);
    }

    fn address(&self, inst: &Inst, address: Address) -> Option<Constant> {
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
            (false, base) => base.map_or(Some(Constant::Number(0)), |base| self.get(base))?,
        };
        // The width of a table's entries, and so the scale of its index, is not chosen yet.
        if inst
            .op
            .fixup
            .is_some_and(|fixup| fixup.field == Field::TableWidth)
        {
            return None;
        }
        let added = address.offset.wrapping_add(index as i64);
        Some(match base {
            Constant::Number(base) => Constant::Number(base.wrapping_add(added as u64)),
            Constant::Address(target, offset) => {
                Constant::Address(target, offset.wrapping_add(added))
            }
        })
    }
}

fn plain_address(reference: Ref) -> Option<Constant> {
    let fixed = matches!(reference.target, Target::Block(_) | Target::Data(_));
    (fixed && reference == Ref::new(reference.target, reference.offset, Via::Direct))
        .then_some(Constant::Address(reference.target, reference.offset))
}

fn narrow(program: &Program, value: Constant, bits: u8) -> Option<Constant> {
    match value {
        Constant::Number(number) => Some(Constant::Number(number << (64 - bits) >> (64 - bits))),
        Constant::Address(..) => (bits == program.convention().pointer_bits()).then_some(value),
    }
}

/// Only data whose address the compiler calls insignificant is read. That leaves out all that is
/// volatile, exported, or patched through its address.
fn load(program: &Program, place: Constant, size: u8, signed: bool) -> Option<Constant> {
    let Constant::Address(Target::Data(data), offset) = place else {
        return None;
    };
    let data = &program.data[data];
    let read_only = matches!(
        data.placement,
        Placement::ReadOnly | Placement::String | Placement::Relro
    );
    if !read_only
        || data.identity != Identity::Insignificant
        || data.retained
        || signed
        || !(1..=8).contains(&size)
    {
        return None;
    }
    let (start, size) = (usize::try_from(offset).ok()?, usize::from(size));
    let bytes = data.contents.bytes()?.get(start..start + size)?;
    let first_near = data
        .fixups
        .partition_point(|fixup| fixup.offset as usize + 8 <= start);
    match data
        .fixups
        .get(first_near)
        .filter(|fixup| (fixup.offset as usize) < start + size)
    {
        None => Some(Constant::Number(
            bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )),
        Some(fixup) => {
            let pointer = program.convention().pointer_size;
            let whole = fixup.offset as usize == start && size == usize::from(pointer);
            let absolute = fixup.fixup
                == Fixup {
                    field: Field::Word(pointer),
                    base: Base::Zero,
                };
            if whole && absolute {
                plain_address(fixup.to)
            } else {
                None
            }
        }
    }
}

pub struct Constants {
    summaries: Arc<Summaries>,
    /// `None` for a block that cannot run.
    at_start: IdVec<BlockId, Option<KnownValues>>,
}

impl Constants {
    pub fn new(
        program: &Program,
        entries: &Entries,
        graph: &FlowGraph,
        summaries: Arc<Summaries>,
    ) -> Constants {
        let mut at_start = program.blocks.side_table(None);
        for block in program.block_order() {
            if !(entries[block].reached - Reached::CALLED).is_empty() {
                at_start[block] = Some(KnownValues::default());
            }
        }
        let mut passed = KnownValues::default();
        graph.solve_forwards(&mut at_start, |id, mut known, outflow| {
            let block = &program.blocks[id];
            let mut is_taken = None;
            for inst in &block.insts {
                if inst.op.flow == Flow::Branch {
                    is_taken = known.decides(inst);
                } else if let Some(callee) = inst.callee() {
                    passed.clone_from(&known);
                    passed.forget(inst.op.effects.writes | program.convention().call_kills);
                    outflow.send(callee, &passed);
                }
                step(program, &summaries, &mut known, inst);
            }
            if let Some(next) = block.next
                && is_taken != Some(true)
            {
                outflow.send(next, &known);
            }
            if let Some(taken) = block.taken()
                && is_taken != Some(false)
            {
                outflow.send(taken, &known);
            }
        });
        Constants {
            summaries,
            at_start,
        }
    }

    pub fn at_start(&self, block: BlockId) -> Option<KnownValues> {
        self.at_start[block].clone()
    }

    /// Moves `known` past an instruction.
    pub fn step(&self, program: &Program, known: &mut KnownValues, inst: &Inst) {
        step(program, &self.summaries, known, inst);
    }
}

fn step(program: &Program, summaries: &Summaries, known: &mut KnownValues, inst: &Inst) {
    known.run(program, inst);
    if inst.op.flow.is_call() {
        known.forget(summaries.callee(inst).writes | program.convention().call_kills);
    }
}
