//! Finds the instructions that build each function's frame.

use sotrim_cfg::frame::Frames;
use sotrim_cfg::intent::HardeningPolicy;
use sotrim_cfg::{
    BlockId, Cfa, Entries, Function, FunctionId, Inst, Liveness, Marks, Program, Protections,
    Reached, Unwind,
};
use sotrim_isa::{Flow, Memory, Reg, RegSet, Step};

use super::{Prologue, WayBack, in_place};
use crate::edit::is_ordinary;

/// The most instructions that are shared. Planning takes time with the square of this.
const LONGEST: usize = 64;

pub struct PrologueFinder<'a> {
    pub program: &'a Program,
    pub entries: &'a Entries,
    pub liveness: &'a Liveness,
    pub frames: &'a Frames,
    pub policy: &'a HardeningPolicy,
    /// The row at a function's first instruction.
    pub entry: Unwind,
}

impl PrologueFinder<'_> {
    pub fn in_function(&self, function: FunctionId) -> Option<Prologue> {
        let way = self.way_back(function)?;
        self.program.functions[function]
            .blocks
            .iter()
            .find_map(|&block| self.in_block(block, way))
    }

    fn way_back(&self, function: FunctionId) -> Option<WayBack> {
        let (program, convention) = (self.program, self.program.convention());
        let Function {
            blocks,
            input: Some(_),
            set,
            ..
        } = &program.functions[function]
        else {
            return None;
        };
        let is_exported = self.entries[*blocks.first()?]
            .reached
            .contains(Reached::EXPORTED);
        let may_jump = !program.protections.contains(Protections::BRANCH_TARGETS)
            && self.policy.allow_indirect_jump(program, function);
        let may_return = convention.link.is_none() && self.policy.allow_return(program, function);
        match convention.scratch.first() {
            Some(&scratch) if !is_exported && may_jump && set.isa().address(scratch).is_some() => {
                Some(WayBack::Jump(scratch))
            }
            Some(&scratch) if may_return => Some(WayBack::Return(scratch)),
            None if may_return && set.isa().push_slot(0).is_some() => Some(WayBack::InPlace),
            _ => None,
        }
    }

    fn in_block(&self, block: BlockId, way: WayBack) -> Option<Prologue> {
        let (program, insts) = (self.program, &self.program.blocks[block].insts);
        let start = insts.iter().position(|inst| {
            inst.op
                .effects
                .writes
                .contains(program.convention().stack_pointer)
        })?;
        if insts[start].unwind != self.entry {
            return None;
        }
        let live = self.liveness.in_block(program, block);
        let ordinary = (start..insts.len())
            .take(LONGEST)
            .take_while(|&index| is_ordinary(insts, index));
        let len = match way {
            WayBack::InPlace => in_place::shareable(
                program,
                self.frames,
                &insts[start..][..ordinary.count()],
                &live[start..],
            ),
            WayBack::Jump(scratch) | WayBack::Return(scratch) if !live[start].contains(scratch) => {
                let builds = |&index: &usize| {
                    let after = Prologue {
                        block,
                        start: index,
                        len: 1,
                        way,
                    }
                    .row_after(program);
                    let is_plain = after
                        .row()
                        .is_some_and(|row| matches!(program.rows[row].cfa, Cfa::Offset { .. }));
                    let inst = &insts[index];
                    is_plain
                        && (self.builds_frame(inst, way, scratch)
                            || self.keeps_argument(inst, way, scratch))
                };
                ordinary.take_while(builds).count()
            }
            WayBack::Jump(_) | WayBack::Return(_) => 0,
        };
        (len > 0).then_some(Prologue {
            block,
            start,
            len,
            way,
        })
    }

    /// Whether it only copies an argument into a saved register. A routine that is called has rows of
    /// its own, which do not say where those are saved.
    fn keeps_argument(&self, inst: &Inst, way: WayBack, scratch: Reg) -> bool {
        let convention = self.program.convention();
        let &[Step::Copy { dst, src, .. }] = inst.op.steps() else {
            return false;
        };
        matches!(way, WayBack::Jump(_))
            && inst.op.effects.writes == RegSet::from(dst)
            && (self.frames.saved(inst.unwind) & convention.callee_saved).contains(dst)
            && convention.arguments.contains(src)
            && src != scratch
    }

    /// Whether it only allocates stack, saves registers there, or sets the frame pointer.
    fn builds_frame(&self, inst: &Inst, way: WayBack, scratch: Reg) -> bool {
        let (convention, effects, steps) =
            (self.program.convention(), inst.op.effects, inst.op.steps());
        let pointers = RegSet::of(&[convention.stack_pointer, convention.frame_pointer]);
        let is_on_stack = |step: &Step| match *step {
            Step::Store { address, .. } | Step::Compute { address, .. } => {
                self.frames.is_on_stack(address)
            }
            Step::Copy { src, .. } => src == convention.stack_pointer,
            _ => false,
        };
        let saved = convention.callee_saved | convention.link.into_iter().collect();
        // A call pushes its return address below the frame, where nothing may be kept then.
        let may_push = matches!(way, WayBack::Jump(_)) || !inst.marks.contains(Marks::RED_ZONE);
        inst.op.flow == Flow::Next
            && (effects.writes.contains(convention.stack_pointer) || saved.covers(effects.reads))
            && !steps.is_empty()
            && steps.iter().all(is_on_stack)
            && effects.memory != Memory::Read
            && (pointers | RegSet::FLAGS).covers(effects.writes)
            && !effects.touched().contains(scratch)
            && may_push
    }
}
