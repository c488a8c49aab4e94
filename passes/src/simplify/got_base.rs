//! `got`: loads the address of the GOT less often, on a machine that keeps it in a register, as
//! i386 does.
//!
//! A compiler loads it for every call that might go through the PLT, though most such calls are
//! bound here in the end. And every function loads it afresh, though its callers may all have it.
//!
//! ```text
//! call get_pc_ebx
//! add  ebx, _GLOBAL_OFFSET_TABLE_     =>    call local
//! call local@plt
//! ```
//!
//! Ordinary liveness cannot see that, because a callee saves the register and any callee may read
//! it. But this value is never an argument, so it is needed only where an instruction or the PLT
//! uses it.
//!
//! A load that was dead in the input stays, and so does one before any call that leaves the model
//! (rule 1). A stack slot is trusted only while it is above the stack pointer and no store can have
//! reached it (rule 3).

use std::sync::Arc;

use rayon::prelude::*;
use sotrim_cfg::frame::{Area, Frames, Slots};
use sotrim_cfg::{
    BlockId, Cases, Entries, FlowGraph, IdVec, Inst, Join, Marks, Program, Reached, Target, Unwind,
};
use sotrim_isa::{Address, Flow, GotBase, Reg, RegSet, Step};

use crate::Context;
use crate::edit::{is_ordinary, remove_all, replacing, rewrite_these_blocks};

/// The size of a copy between registers. A load that is no longer is not worth replacing with one.
const COPY_BYTES: usize = 2;

pub fn run(program: &mut Program, context: &mut Context) {
    let Some(machine) = program.arch.got_base() else {
        return;
    };
    drop_unused(program, context, machine);
    reuse(program, context, machine);
}

/// Removes the loads whose value nothing uses.
fn drop_unused(program: &mut Program, context: &mut Context, machine: &dyn GotBase) {
    let order = context.analyses.block_order(program);
    let tracker = HolderTracker::new(program, context, machine);
    let holders = tracker.holders(Reached::empty());
    let in_block =
        |block: BlockId| tracker.loads_in(block, holders[block].clone().unwrap_or_default());
    let loads: IdVec<BlockId, BlockLoads> = program.blocks.ids().map(in_block).collect();
    let needed = tracker
        .graph
        .solve_backwards(RegSet::EMPTY, |block, needed| {
            tracker.needed(block, &loads[block], needed).0
        });
    let unused = order
        .par_iter()
        .map(|&block| (block, tracker.needed(block, &loads[block], &needed).1));
    let unused: Vec<(BlockId, Vec<usize>)> =
        unused.filter(|(_, indices)| !indices.is_empty()).collect();
    // A load may be unused only because its copies are, so they all go together.
    if context.allow_together(unused.iter().map(|(_, indices)| indices.len() as u64).sum()) {
        for (block, indices) in unused {
            remove_all(&mut program.blocks[block].insts, &indices);
        }
    }
}

/// Replaces a load with a copy from a register that has the address, or with nothing. Each rewrite
/// leaves every register with the value that it had, so they do not disturb each other.
fn reuse(program: &mut Program, context: &mut Context, machine: &dyn GotBase) {
    let order = context.analyses.block_order(program);
    let tracker = HolderTracker::new(program, context, machine);
    let holders = tracker.holders(Reached::CALLED);
    let (mut copies, mut blocks) = (program.blocks.side_table(Vec::new()), Vec::new());
    for &block in order.iter() {
        let Some(mut known) = holders[block].clone() else {
            continue;
        };
        let insts = &program.blocks[block].insts;
        for (index, inst) in insts.iter().enumerate() {
            let before = known.registers;
            let Some(dst) = tracker.step(&mut known, inst) else {
                continue;
            };
            let src = match before.iter().next() {
                _ if before.contains(dst) => dst,
                Some(src) if inst.op.code.len() > COPY_BYTES => src,
                _ => continue,
            };
            if is_ordinary(insts, index) {
                copies[block].push((index, dst, src));
            }
        }
        if !copies[block].is_empty() {
            blocks.push(block);
        }
    }
    rewrite_these_blocks(program, context, &blocks, |_, id, block, allow| {
        let mut removed = Vec::new();
        for &(index, dst, src) in copies[id].iter().rev() {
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

/// Where the address is sure to be.
#[derive(Clone, Default)]
struct Holders {
    registers: RegSet,
    /// By their distance from the CFA.
    slots: Slots<()>,
}

impl Join for Holders {
    fn join(&mut self, other: &Holders) -> bool {
        let mut changed = !other.registers.covers(self.registers);
        self.registers &= other.registers;
        self.slots.retain(|slot| {
            let is_common = other.slots.get(slot.area, slot.offset).is_some();
            changed |= !is_common;
            is_common
        });
        changed
    }
}

struct BlockLoads {
    /// The index of each instruction that only sets a register to the address, with that register.
    loads: Vec<(usize, Reg)>,
    held_at_end: RegSet,
}

struct HolderTracker<'a> {
    program: &'a Program,
    machine: &'a dyn GotBase,
    graph: Arc<FlowGraph>,
    entries: Arc<Entries>,
    frames: Arc<Frames>,
    /// The registers that a call of each block may leave changed.
    clobbers: IdVec<BlockId, RegSet>,
}

impl<'a> HolderTracker<'a> {
    fn new(
        program: &'a Program,
        context: &mut Context,
        machine: &'a dyn GotBase,
    ) -> HolderTracker<'a> {
        let analyses = &mut context.analyses;
        let (graph, entries, frames) = (
            analyses.flow_graph(program),
            analyses.entries(program),
            analyses.frames(program),
        );
        let mut tracker = HolderTracker {
            program,
            machine,
            graph,
            entries,
            frames,
            clobbers: IdVec::default(),
        };
        tracker.clobbers = tracker
            .graph
            .solve_backwards(RegSet::EMPTY, |id, clobbers| {
                let block = &program.blocks[id];
                let onward = program
                    .successors(id)
                    .chain(block.landing_pads())
                    .map(|next| clobbers[next]);
                let own = block.insts.iter().map(|inst| {
                    let restored =
                        tracker.frames.saved(inst.unwind) & program.convention().callee_saved;
                    (inst.op.effects.writes | tracker.callee_clobbers(inst, clobbers)) - restored
                });
                onward.chain(own).fold(RegSet::EMPTY, RegSet::union)
            });
        tracker
    }

    fn callee_clobbers(&self, inst: &Inst, clobbers: &IdVec<BlockId, RegSet>) -> RegSet {
        match (inst.op.flow, inst.destination()) {
            (Flow::Call, Some(callee)) => clobbers[callee],
            (Flow::Next | Flow::Return | Flow::Trap, _) | (_, Some(_)) => RegSet::EMPTY,
            _ if keeps_no_convention(inst) => RegSet::ALL,
            // `regcall` returns results in the other callee-saved registers.
            _ => !RegSet::of(&[
                self.machine.plt_register(),
                self.program.convention().frame_pointer,
            ]),
        }
    }

    /// At the start of each block, or `None` for one that cannot run. The address is followed along
    /// jumps, into landing pads, and into blocks that are reached as `also` says.
    fn holders(&self, also: Reached) -> IdVec<BlockId, Option<Holders>> {
        let program = self.program;
        let followed = Reached::CASE | Reached::LANDING_PAD | also;
        let mut at_start = program.blocks.side_table(None);
        for block in program
            .block_order()
            .filter(|&block| !followed.contains(self.entries[block].reached))
        {
            at_start[block] = Some(Holders::default());
        }
        self.graph
            .solve_forwards(&mut at_start, |id, mut known: Holders, outflow| {
                for inst in &program.blocks[id].insts {
                    if let Some(callee) = inst.callee() {
                        outflow.send(
                            callee,
                            &Holders {
                                registers: known.registers,
                                slots: Slots::default(),
                            },
                        );
                    }
                    self.step(&mut known, inst);
                    if let Some(pad) = inst.handler().pad() {
                        let registers = known.registers & program.convention().callee_saved;
                        outflow.send(
                            pad,
                            &Holders {
                                registers,
                                slots: known.slots.clone(),
                            },
                        );
                    }
                }
                for successor in program.successors(id) {
                    outflow.send(successor, &known);
                }
            });
        at_start
    }

    /// Moves `known` past an instruction. Gives the register if the instruction only sets that to
    /// the address.
    fn step(&self, known: &mut Holders, inst: &Inst) -> Option<Reg> {
        let (effects, word) = (inst.op.effects, self.program.convention().pointer_size);
        match (self.frames.stack_top(inst.unwind), inst.unwind) {
            (Some(top), _) => known.slots.release_below(Area::Entry, top),
            // The row counts from the frame pointer, so the frame still stands.
            (None, Unwind::Row(_)) => {}
            (None, Unwind::DontCare | Unwind::Absent) => known.slots.clear(),
        }
        if inst.is_observed() {
            known.registers = RegSet::EMPTY;
        }
        let mut set = self.machine.loaded_by(&inst.op);
        if !known.slots.is_empty() || effects.reads.intersects(known.registers) {
            for &step in inst.op.steps() {
                match step {
                    Step::Copy { dst, src, bits }
                        if bits == word * 8 && known.registers.contains(src) =>
                    {
                        set = Some(dst)
                    }
                    // A slot that once held the address may since have been written through a
                    // pointer. So it is trusted only as far as the PLT's register, which compilers
                    // reload before each call.
                    Step::Load {
                        dst: Some(dst),
                        address,
                        size,
                        ..
                    } if size == word && dst == self.machine.plt_register() => {
                        set = self.holds_address(known, inst, address).then_some(dst);
                    }
                    Step::Store { src, address, size } => {
                        self.store(known, inst, src, address, size)
                    }
                    _ => {}
                }
            }
        }
        let set = set.filter(|&dst| effects.writes == dst.into());
        let callee = if inst.op.flow.is_call() {
            self.callee_clobbers(inst, &self.clobbers)
        } else {
            RegSet::EMPTY
        };
        known.registers = (known.registers - effects.writes - callee) | set.into_iter().collect();
        set
    }

    fn holds_address(&self, known: &Holders, inst: &Inst, address: Address) -> bool {
        let offset = self
            .frames
            .distance_from_cfa(inst.unwind, address)
            .and_then(|offset| i32::try_from(offset).ok());
        offset.is_some_and(|offset| known.slots.get(Area::Entry, offset).is_some())
    }

    fn store(
        &self,
        known: &mut Holders,
        inst: &Inst,
        src: Option<Reg>,
        address: Address,
        size: u8,
    ) {
        let convention = self.program.convention();
        let Some(start) = self.frames.distance_from_cfa(inst.unwind, address) else {
            // The stack and frame pointers reach the same slots, by distances that the row does not
            // relate.
            if address
                .base
                .is_some_and(|base| convention.reserved.contains(base))
                && !self.frames.is_push(&inst.op)
            {
                known.slots.clear();
            }
            return;
        };
        let end = if size == 0 {
            i64::MAX
        } else {
            start + i64::from(size)
        };
        known.slots.overwrite(Area::Entry, start..end);
        let is_spill = size == convention.pointer_size
            && !inst.op.effects.writes.contains(convention.stack_pointer);
        if is_spill
            && src.is_some_and(|src| known.registers.contains(src))
            && let Ok(start) = i32::try_from(start)
        {
            known.slots.store(Area::Entry, start, size, ());
        }
    }

    fn loads_in(&self, block: BlockId, mut known: Holders) -> BlockLoads {
        let mut loads = Vec::new();
        for (index, inst) in self.program.blocks[block].insts.iter().enumerate() {
            if let Some(dst) = self.step(&mut known, inst) {
                loads.push((index, dst));
            }
        }
        BlockLoads {
            loads,
            held_at_end: known.registers,
        }
    }

    /// The registers whose values are used from the start of a block on, if they hold the address.
    /// With them come the indices of the instructions that load it in vain.
    fn needed(
        &self,
        id: BlockId,
        found: &BlockLoads,
        needed_at: &IdVec<BlockId, RegSet>,
    ) -> (RegSet, Vec<usize>) {
        let (program, insts) = (self.program, &self.program.blocks[id].insts);
        let is_dispatch = matches!(program.blocks[id].cases, Cases::Table(_));
        let mut needed = program
            .successors(id)
            .fold(RegSet::EMPTY, |all, next| all | needed_at[next]);
        let (mut loads, mut unused) = (found.loads.iter().rev().peekable(), Vec::new());
        for (index, inst) in insts.iter().enumerate().rev() {
            if let Some(&(_, dst)) = loads.next_if(|load| load.0 == index)
                && !needed.contains(dst)
                && is_ordinary(insts, index)
            {
                unused.push(index);
                continue;
            }
            for block in inst.callee().into_iter().chain(inst.handler().pad()) {
                needed |= needed_at[block];
            }
            needed |= match (inst.op.flow, inst.destination()) {
                _ if inst.is_observed() => RegSet::ALL,
                (Flow::Next, _) | (_, Some(_)) => RegSet::EMPTY,
                _ if keeps_no_convention(inst) => RegSet::ALL,
                (Flow::Return, _) => found.held_at_end,
                (Flow::JumpIndirect, _) if is_dispatch => RegSet::EMPTY,
                // A pointer may lead to the PLT too, or to assembly that expects the address.
                _ => program
                    .convention()
                    .arguments
                    .with(self.machine.plt_register()),
            };
            needed = (needed - inst.op.effects.writes) | self.uses(inst);
        }
        (needed, unused)
    }

    /// What an instruction reads, other than to save it for the caller.
    fn uses(&self, inst: &Inst) -> RegSet {
        let reads = inst.op.effects.reads;
        if self.frames.is_push(&inst.op)
            && !inst.marks.contains(Marks::HANDWRITTEN)
            && let [
                Step::Store {
                    src: Some(pushed), ..
                },
                ..,
            ] = *inst.op.steps()
            && self.frames.unwinder_reads(inst.unwind).contains(pushed)
        {
            return reads.without(pushed);
        }
        reads
    }
}

/// Whether the other side of a call, jump or return may read and write any register.
fn keeps_no_convention(inst: &Inst) -> bool {
    let is_opaque = matches!(inst.direct_target(), Some(Target::Data(_)));
    is_opaque
        || inst
            .marks
            .intersects(Marks::PRIVATE_CONVENTION | Marks::HANDWRITTEN)
}
