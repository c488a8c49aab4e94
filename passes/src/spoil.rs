//! Spoils one rewrite on purpose, to show that the checker of meaning notices.

use fastrand::Rng;
use sotrim_cfg::{BlockId, Handler, Inst, Liveness, Program, Ref, Unwind};
use sotrim_isa::{Convention, Flow, Memory, Reg, RegSet, Renaming, Step, Via};

use crate::edit::{is_kept, replacing};

/// How many instructions are tried for one that a kind of fault applies to.
const TRIES: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Register,
    Constant,
    StackOffset,
    Target,
    Condition,
    UnwindRow,
    LandingPad,
    Dropped,
    /// With the next instruction, which depends on it.
    Swapped,
    /// A live register is overwritten.
    Scratch,
}

impl Fault {
    pub const ALL: [Fault; 10] = [
        Fault::Register,
        Fault::Constant,
        Fault::StackOffset,
        Fault::Target,
        Fault::Condition,
        Fault::UnwindRow,
        Fault::LandingPad,
        Fault::Dropped,
        Fault::Swapped,
        Fault::Scratch,
    ];
}

/// Puts a fault into one of `blocks`, and gives the block and the index of the instruction. `None`
/// if it finds no place for that kind.
pub fn spoil(
    program: &mut Program,
    blocks: &[BlockId],
    fault: Fault,
    seed: u64,
) -> Option<(BlockId, usize)> {
    let mut rng = Rng::with_seed(seed);
    let liveness = (fault == Fault::Scratch).then(|| Liveness::new(program, &program.entries()));
    for _ in 0..TRIES {
        let id = *rng.choice(blocks)?;
        let block = &program.blocks[id];
        if block.insts.is_empty() || is_kept(block) {
            continue;
        }
        let index = rng.usize(..block.insts.len());
        let mut spoiler = Spoiler {
            program,
            blocks,
            rng: &mut rng,
        };
        let (inst, next) = (block.insts[index], block.insts.get(index + 1));
        let (replaced, new) = match (fault, &liveness) {
            (Fault::Dropped, _) => (1, (inst.op.flow == Flow::Next).then(Vec::new)),
            (Fault::Swapped, _) => (
                2,
                next.and_then(|next| swapped(program.convention(), inst, *next)),
            ),
            (_, Some(liveness)) => (
                0,
                spoiler.overwrite(&inst, liveness.in_block(program, id)[index]),
            ),
            _ => (
                1,
                spoiler
                    .changed(fault, id, inst)
                    .filter(|new| *new != inst)
                    .map(|new| vec![new]),
            ),
        };
        if let Some(new) = new {
            program.blocks[id]
                .insts
                .splice(index..index + replaced, new);
            return Some((id, index));
        }
    }
    None
}

fn swapped(convention: &Convention, first: Inst, second: Inst) -> Option<Vec<Inst>> {
    let (one, other) = (first.op.effects, second.op.effects);
    let passes_value = (one.writes & other.reads) | (other.writes & one.reads);
    let both_access = one.memory != Memory::None && other.memory != Memory::None;
    let both_go_on = [first, second]
        .iter()
        .all(|inst| inst.op.flow == Flow::Next);
    let matters =
        (both_access || !passes_value.is_empty()) && !commute(convention, &first, &second);
    (both_go_on && first.op != second.op && matters).then(|| vec![second, first])
}

/// Whether two instructions that seem to depend on each other do the same in either order.
fn commute(convention: &Convention, first: &Inst, second: &Inst) -> bool {
    let (one, other) = (first.op.effects, second.op.effects);
    let passed = ((one.writes & other.touched()) | (other.writes & one.reads)) - RegSet::FLAGS;
    let reads_got = |inst: &Inst| inst.operand().is_some_and(|it| it.via == Via::Got);
    let saves_or_restores = |inst: &Inst| {
        let moved = inst.op.effects.touched().without(convention.stack_pointer);
        inst.op.effects.reads.contains(convention.stack_pointer)
            && !moved.is_empty()
            && convention.callee_saved.covers(moved)
    };
    if passed.is_empty() {
        return reads_got(first)
            || reads_got(second)
            || (saves_or_restores(first) && saves_or_restores(second));
    }
    let adds_to = |inst: &Inst| match *inst.op.steps() {
        [Step::Compute { dst, address, .. }] if address.base == Some(dst) => {
            address.index.is_none_or(|it| it.reg != dst).then_some(dst)
        }
        _ => None,
    };
    adds_to(first)
        .is_some_and(|sum| adds_to(second) == Some(sum) && !convention.reserved.contains(sum))
}

/// Whether a block is in a routine, whose callers all have this row. It gives a true frame there,
/// and only leaves the routine out of the backtrace.
fn suits_routine(program: &Program, block: BlockId, unwind: Unwind) -> bool {
    let function = program.blocks[block].function;
    let calls_it = |inst: &&Inst| {
        inst.callee()
            .is_some_and(|it| program.blocks[it].function == function)
    };
    let insts = program
        .block_order()
        .flat_map(|id| &program.blocks[id].insts);
    let rows: Vec<Unwind> = insts.filter(calls_it).map(|call| call.unwind).collect();
    program.functions[function].input.is_none()
        && !rows.is_empty()
        && rows.iter().all(|&row| row == unwind)
}

struct Spoiler<'a> {
    program: &'a Program,
    blocks: &'a [BlockId],
    rng: &'a mut Rng,
}

impl Spoiler<'_> {
    fn register_among(&mut self, registers: RegSet) -> Option<Reg> {
        let convention = self.program.convention();
        let usable = registers & (convention.general - convention.reserved);
        self.rng.choice(usable.iter().collect::<Vec<_>>())
    }

    fn overwrite(&mut self, before: &Inst, live: RegSet) -> Option<Vec<Inst>> {
        let op = before
            .op
            .isa()
            .set(self.register_among(live)?, 0x5a5, RegSet::EMPTY)?;
        Some(vec![Inst::new(op, before.unwind)])
    }

    fn any_inst(&mut self) -> Option<&Inst> {
        let block = *self.rng.choice(self.blocks)?;
        self.rng.choice(&self.program.blocks[block].insts)
    }

    fn changed(&mut self, fault: Fault, block: BlockId, inst: Inst) -> Option<Inst> {
        let (program, isa) = (self.program, inst.op.isa());
        let with_op = |op| replacing(&inst, op, inst.operand());
        match fault {
            Fault::Register => {
                let old = self.register_among(inst.op.effects.touched())?;
                let new = self.register_among(RegSet::ALL)?;
                let name = |reg| if reg == old { new } else { reg };
                let renaming = Renaming {
                    read: &name,
                    written: &name,
                };
                isa.rename(&inst.op, &renaming).map(with_op)
            }
            Fault::Constant => match *inst.op.steps() {
                [Step::Set { dst, value }] => {
                    isa.set(dst, value ^ 1, inst.op.effects.writes).map(with_op)
                }
                _ => None,
            },
            Fault::StackOffset => isa
                .shift_stack(&inst.op, program.convention().pointer_size.into())
                .map(with_op),
            Fault::Target => {
                inst.destination()?;
                let other = match inst.op.flow {
                    Flow::Call => self.any_inst()?.callee()?,
                    _ => *self
                        .rng
                        .choice(&program.functions[program.blocks[block].function].blocks)?,
                };
                Some(inst.with_operand(Some(Ref::branch(other))))
            }
            Fault::Condition => isa.invert(&inst.op).map(with_op),
            Fault::UnwindRow => {
                inst.unwind.row()?;
                let unwind = Unwind::Row(self.any_inst()?.unwind.row()?);
                (!suits_routine(program, block, unwind)).then_some(Inst { unwind, ..inst })
            }
            Fault::LandingPad => {
                inst.handler().pad()?;
                let other = self.any_inst()?.handler();
                Some(inst.with_handler(if other == Handler::Never {
                    Handler::Propagate
                } else {
                    other
                }))
            }
            Fault::Dropped | Fault::Swapped | Fault::Scratch => None,
        }
    }
}
