//! Loads the address of the GOT less often, on machines that keep it in a register.
//!
//! A compiler loads it for every call that might go through the PLT, though most such calls are bound here in the end.
//! And every function loads it afresh, though its callers may all have it.
//!
//! Ordinary liveness cannot see the first, because a callee saves the register and any callee may read it. But this
//! value is never an argument, so it is needed only where an instruction or the PLT uses it.
//!
//! Rule 1: a load that was dead in the input stays, and so does one before any call that leaves the model. Rule 3: a
//! slot is trusted only while it is above the stack pointer and no store can have reached it.

use smallvec::SmallVec;
use sotrim_cfg::{
    BlockId, CallGraph, Cases, Cfa, Entries, IdVec, Inst, Liveness, Marks, Program, Reached, Target, Unwind,
};
use sotrim_isa::{Address, Flow, GotBase, Memory, Reg, RegSet, Step};

use crate::Context;
use crate::edit::{is_ordinary, remove_all, replacing, rewrite_blocks};

pub fn run(program: &mut Program, context: &mut Context) {
    let Some(machine) = program.arch.got_base() else { return };
    drop_unused(program, context, machine);
    reuse(program, context, machine);
}

/// Where the address is sure to be.
#[derive(Clone, Default, PartialEq)]
struct Holders {
    registers: RegSet,
    /// By their distance from the CFA.
    slots: SmallVec<[i64; 2]>,
}

struct Analysis<'a> {
    program: &'a Program,
    machine: &'a dyn GotBase,
    graph: CallGraph,
    entries: Entries,
    liveness: Liveness,
    /// The registers that a call of each block may leave changed.
    clobbers: IdVec<BlockId, RegSet>,
}

fn drop_unused(program: &mut Program, context: &mut Context, machine: &dyn GotBase) {
    let analysis = Analysis::new(program, machine);
    let holders = analysis.holders(false);
    let mut needed = program.blocks.side_table(RegSet::EMPTY);
    analysis.graph.solve_backwards(|block| {
        let at_start = analysis.needed(block, &holders[block], &needed, |_| {});
        std::mem::replace(&mut needed[block], at_start) != at_start
    });
    let mut unused = program.blocks.side_table(Vec::new());
    for block in program.block_order() {
        analysis.needed(block, &holders[block], &needed, |index| unused[block].push(index));
    }
    // A load may be unused only because its copies are, so they all go together.
    if context.allow_together(unused.values().iter().map(|indices| indices.len() as u64).sum()) {
        for (block, indices) in unused.iter() {
            remove_all(&mut program.blocks[block].insts, indices);
        }
    }
}

/// Each rewrite leaves every register with the value that it had, so they do not disturb each other.
fn reuse(program: &mut Program, context: &mut Context, machine: &dyn GotBase) {
    let analysis = Analysis::new(program, machine);
    let holders = analysis.holders(true);
    let mut sources = program.blocks.side_table(Vec::new());
    for block in program.block_order() {
        let Some(mut known) = holders[block].clone() else { continue };
        let insts = &program.blocks[block].insts;
        for (index, inst) in insts.iter().enumerate() {
            let before = known.registers;
            if let Some(dst) = analysis.step(&mut known, inst).filter(|_| is_ordinary(insts, index)) {
                let src = if before.contains(dst) {
                    Some(dst)
                } else {
                    before.iter().next().filter(|_| inst.op.code.len() > 2)
                };
                sources[block].extend(src.map(|src| (index, dst, src)));
            }
        }
    }
    rewrite_blocks(program, context, |_, id, block, allow| {
        let mut removed = Vec::new();
        for &(index, dst, src) in sources[id].iter().rev() {
            if !allow() {
                break;
            }
            let inst = &mut block.insts[index];
            if dst == src {
                removed.push(index);
            } else {
                *inst = replacing(inst, inst.op.isa().copy(dst, src), None);
            }
        }
        remove_all(&mut block.insts, &removed);
    });
}

impl<'a> Analysis<'a> {
    fn new(program: &'a Program, machine: &'a dyn GotBase) -> Analysis<'a> {
        let (entries, graph) = (program.entries(), CallGraph::new(program));
        let liveness = Liveness::new(program, &entries);
        let clobbers = program.blocks.side_table(RegSet::EMPTY);
        let mut this = Analysis { program, machine, graph: CallGraph::new(program), entries, liveness, clobbers };
        graph.solve_backwards(|id| {
            let block = &program.blocks[id];
            let onward = program.successors(id).chain(block.landing_pads()).map(|next| this.clobbers[next]);
            let own =
                block.insts.iter().map(|inst| (inst.op.effects.writes | this.callee_clobbers(inst)) - this.saved(inst));
            let clobbers = onward.chain(own).fold(RegSet::EMPTY, RegSet::union);
            std::mem::replace(&mut this.clobbers[id], clobbers) != clobbers
        });
        this
    }

    /// The callee-saved registers that the function has put away at an instruction.
    fn saved(&self, inst: &Inst) -> RegSet {
        let convention = self.program.convention();
        let rules = inst.unwind.row().into_iter().flat_map(|row| &self.program.rows[row].rules);
        rules.filter_map(|&(number, _)| convention.from_dwarf(number)).collect::<RegSet>() & convention.callee_saved
    }

    fn is_private(inst: &Inst) -> bool {
        let is_opaque =
            inst.op.flow.is_direct() && inst.operand().is_some_and(|to| matches!(to.target, Target::Data(_)));
        is_opaque || inst.marks.intersects(Marks::PRIVATE_CONVENTION | Marks::HANDWRITTEN)
    }

    fn callee_clobbers(&self, inst: &Inst) -> RegSet {
        match (inst.op.flow, inst.destination()) {
            (Flow::Call, Some(callee)) => self.clobbers[callee],
            (Flow::Next | Flow::Return | Flow::Trap, _) | (_, Some(_)) => RegSet::EMPTY,
            _ if Self::is_private(inst) => RegSet::ALL,
            // `regcall` returns results in the other callee-saved registers.
            _ => !RegSet::of(&[self.machine.plt_register(), self.program.convention().frame_pointer]),
        }
    }

    fn slot(&self, unwind: Unwind, address: Address) -> Option<i64> {
        let (reg, distance) = address.plain()?;
        let Cfa::Offset { base, offset } = self.program.rows[unwind.row()?].cfa else { return None };
        (self.program.convention().from_dwarf(base) == Some(reg)).then_some(distance - offset)
    }

    /// A slot dies once the stack pointer is above it, as it is above all of them at a tail call.
    fn drop_dead_slots(&self, known: &mut Holders, inst: &Inst) {
        let top = self.slot(inst.unwind, Address::at(self.program.convention().stack_pointer, 0));
        match (top, inst.unwind) {
            (Some(top), _) => known.slots.retain(|slot| *slot >= top),
            (None, Unwind::Row(_)) => {}
            (None, Unwind::DontCare | Unwind::Absent) => known.slots.clear(),
        }
    }

    /// Moves `known` past an instruction. Gives the register if the instruction only sets that to the address.
    fn step(&self, known: &mut Holders, inst: &Inst) -> Option<Reg> {
        let convention = self.program.convention();
        let word = convention.pointer_size;
        self.drop_dead_slots(known, inst);
        if inst.is_observed() {
            known.registers = RegSet::EMPTY;
        }
        let mut set = self.machine.loaded_by(&inst.op);
        let may_move = !known.slots.is_empty() || inst.op.effects.reads.intersects(known.registers);
        for &step in may_move.then(|| inst.op.steps()).into_iter().flatten() {
            match step {
                Step::Copy { dst, src, bits } if bits == word * 8 && known.registers.contains(src) => set = Some(dst),
                // A slot that once held the address may since have been written through a pointer. So it is trusted
                // only as far as the PLT's register, which compilers reload before each call.
                Step::Load { dst: Some(dst), address, size, .. }
                    if size == word && dst == self.machine.plt_register() =>
                {
                    set = self.slot(inst.unwind, address).filter(|slot| known.slots.contains(slot)).map(|_| dst);
                }
                Step::Store { src, address, size } => {
                    let Some(start) = self.slot(inst.unwind, address) else {
                        // The stack and frame pointers reach the same slots, by distances that the row does not relate.
                        if address.base.is_some_and(|base| convention.reserved.contains(base))
                            && !is_push(self.program, inst)
                        {
                            known.slots.clear();
                        }
                        continue;
                    };
                    let end = if size == 0 { i64::MAX } else { start + i64::from(size) };
                    known.slots.retain(|slot| *slot >= end || *slot + i64::from(word) <= start);
                    let is_spill = size == word && !inst.op.effects.writes.contains(convention.stack_pointer);
                    known.slots.extend(src.filter(|&src| is_spill && known.registers.contains(src)).map(|_| start));
                }
                _ => {}
            }
        }
        let set = set.filter(|&dst| inst.op.effects.writes == dst.into());
        let callee = if inst.op.flow.is_call() { self.callee_clobbers(inst) } else { RegSet::EMPTY };
        known.registers = (known.registers - inst.op.effects.writes - callee) | set.into_iter().collect();
        set
    }

    /// At the start of each block. `None` for one that cannot run.
    fn holders(&self, into_callees: bool) -> IdVec<BlockId, Option<Holders>> {
        let program = self.program;
        let followed =
            Reached::CASE | Reached::LANDING_PAD | if into_callees { Reached::CALLED } else { Reached::empty() };
        let mut at_start = program.blocks.side_table(None);
        for block in program.block_order().filter(|&block| !followed.contains(self.entries[block].reached)) {
            at_start[block] = Some(Holders::default());
        }
        let mut pending = self.graph.forwards();
        while let Some(id) = pending.pop() {
            let Some(mut known) = at_start[id].clone() else { continue };
            let mut reach = |target: BlockId, known: &Holders, kept: RegSet| {
                let old = at_start[target].clone();
                let mut met = Holders { registers: known.registers & kept, slots: known.slots.clone() };
                if let Some(old) = &old {
                    met.registers &= old.registers;
                    met.slots = old.slots.iter().copied().filter(|slot| known.slots.contains(slot)).collect();
                }
                if old.as_ref() != Some(&met) {
                    at_start[target] = Some(met);
                    pending.push(target);
                }
            };
            for inst in &program.blocks[id].insts {
                if let Some(callee) = inst.callee() {
                    reach(callee, &Holders { registers: known.registers, ..Holders::default() }, RegSet::ALL);
                }
                self.step(&mut known, inst);
                if let Some(pad) = inst.handler().pad() {
                    reach(pad, &known, program.convention().callee_saved);
                }
            }
            program.successors(id).for_each(|successor| reach(successor, &known, RegSet::ALL));
        }
        at_start
    }

    /// The registers whose values are used from the start of a block on, if they hold the address. `unused` is shown
    /// each instruction that sets a register to it in vain, from the last to the first.
    fn needed(
        &self,
        id: BlockId,
        holders: &Option<Holders>,
        needed_at: &IdVec<BlockId, RegSet>,
        mut unused: impl FnMut(usize),
    ) -> RegSet {
        let (program, insts) = (self.program, &self.program.blocks[id].insts);
        let is_dispatch = matches!(program.blocks[id].cases, Cases::Table(_));
        let mut known = holders.clone().unwrap_or_default();
        let sets: Vec<_> = insts.iter().map(|inst| self.step(&mut known, inst)).collect();
        let mut needed = program.successors(id).fold(RegSet::EMPTY, |all, next| all | needed_at[next]);
        for (index, inst) in insts.iter().enumerate().rev() {
            if sets[index].is_some_and(|dst| !needed.contains(dst)) && is_ordinary(insts, index) {
                unused(index);
                continue;
            }
            let onward = inst.callee().into_iter().chain(inst.handler().pad());
            needed = onward.fold(needed, |all, block| all | needed_at[block]);
            needed |= match (inst.op.flow, inst.destination()) {
                _ if inst.is_observed() => RegSet::ALL,
                (Flow::Next, _) | (_, Some(_)) => RegSet::EMPTY,
                _ if Self::is_private(inst) => RegSet::ALL,
                (Flow::Return, _) => known.registers,
                (Flow::JumpIndirect, _) if is_dispatch => RegSet::EMPTY,
                // A pointer may lead to the PLT too, or to assembly that expects the address.
                _ => program.convention().arguments.with(self.machine.plt_register()),
            };
            needed = (needed - inst.op.effects.writes) | self.uses(inst);
        }
        needed
    }

    /// What an instruction reads, other than to save it for the caller.
    fn uses(&self, inst: &Inst) -> RegSet {
        let stored = match is_push(self.program, inst).then(|| inst.op.steps()) {
            Some([Step::Store { src: Some(src), .. }, ..]) => RegSet::from(*src),
            _ => RegSet::EMPTY,
        };
        let is_compiled = !inst.marks.contains(Marks::HANDWRITTEN);
        inst.op.effects.reads
            - if is_compiled { stored & self.liveness.unwinder_reads(inst.unwind) } else { RegSet::EMPTY }
    }
}

fn is_push(program: &Program, inst: &Inst) -> bool {
    let effects = inst.op.effects;
    let stack = program.convention().stack_pointer;
    inst.op.flow == Flow::Next && effects.memory == Memory::Write && effects.writes.contains(stack)
}
