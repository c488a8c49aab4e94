//! The shape of the stack frame at each instruction, whether or not an unwind table describes it.

use std::sync::Arc;

use sotrim_cfg::frame::{Area, Frame, Value};
use sotrim_cfg::{
    Analyses, BlockId, Cfa, Handler, IdVec, Inst, Program, Reached, Row, Rule, Summaries, Unwind,
};
use sotrim_isa::{Convention, Flow, RegSet};

/// Where the stack pointer and the frame pointer point, counted from the canonical frame address.
#[derive(Clone, Copy, Default)]
pub struct Offsets {
    pub stack: Option<i32>,
    pub frame: Option<i32>,
}

pub struct StackShapes {
    summaries: Arc<Summaries>,
    /// At the start of each block. `None` where nothing is known.
    at_start: IdVec<BlockId, Option<Box<Frame>>>,
}

impl StackShapes {
    pub fn new(program: &Program) -> StackShapes {
        let mut analyses = Analyses::default();
        let (entries, entry) = (
            analyses.entries(program),
            Box::new(Frame::entry(program.convention())),
        );
        let mut frames = StackShapes {
            summaries: analyses.summaries(program),
            at_start: IdVec::default(),
        };
        let is_first =
            |block: BlockId| program.functions[program.blocks[block].function].blocks[0] == block;
        let is_entry = |&block: &BlockId| {
            let reached = entries[block].reached;
            let is_label =
                reached.intersects(Reached::CASE | Reached::LANDING_PAD) || !is_first(block);
            reached.contains(Reached::CALLED) || (reached.intersects(Reached::UNSEEN) && !is_label)
        };
        let mut at_start = program.blocks.side_table(None);
        for block in program.block_order().filter(is_entry) {
            at_start[block] = Some(entry.clone());
        }
        analyses
            .flow_graph(program)
            .solve_forwards(&mut at_start, |block, mut frame, outflow| {
                for inst in &program.blocks[block].insts {
                    heed_row(program, &mut frame, inst.unwind);
                    frames.run(program, &mut frame, inst);
                    if let Handler::Land { pad, args_size, .. } = inst.handler() {
                        outflow.send(pad, &Box::new(frame.landed(args_size)));
                    }
                }
                for next in program.successors(block) {
                    // A tail call leaves nothing of this frame behind.
                    outflow.send(
                        next,
                        if is_first(next) && frame.is_balanced() {
                            &entry
                        } else {
                            &frame
                        },
                    );
                }
            });
        frames.at_start = at_start;
        frames.forget_unbalanced(program);
        frames
    }

    /// A function that seems to return with its stack out of place has callees that pop their
    /// arguments.
    fn forget_unbalanced(&mut self, program: &Program) {
        for blocks in program
            .function_order
            .iter()
            .map(|&function| &program.functions[function].blocks)
        {
            let is_off = |&block: &BlockId| {
                let insts = &program.blocks[block].insts;
                let returns = insts.last().is_some_and(|last| {
                    last.op.flow == Flow::Return && last.unwind.row().is_none()
                });
                let stack = || self.offsets(program, block)[insts.len() - 1].stack;
                let pushed = i32::from(program.convention().call_push());
                pushed > 0 && returns && stack().is_some_and(|offset| offset != -pushed)
            };
            if blocks.iter().any(is_off) {
                for &block in blocks {
                    self.at_start[block] = None;
                }
            }
        }
    }

    fn run(&self, program: &Program, frame: &mut Frame, inst: &Inst) {
        let convention = program.convention();
        frame.run(&inst.op, &mut ());
        if !inst.op.flow.is_call() {
            return;
        }
        let routine = inst.callee().filter(|&to| {
            program.functions[program.blocks[to].function]
                .input
                .is_none()
        });
        // An outlined body leaves alone the register that holds its caller's return address.
        let written = routine.map_or(RegSet::ALL, |routine| self.summaries.of(routine).writes);
        frame.call(written - convention.callee_saved);
        let moves_stack = |it: &Inst| {
            it.op.flow == Flow::Next && it.op.effects.writes.contains(convention.stack_pointer)
        };
        if routine.is_some_and(|routine| program.blocks[routine].insts.iter().any(moves_stack)) {
            frame.set(convention.stack_pointer, Value::SomeStack);
        }
    }

    /// What `look` makes of the frame before each instruction of a block, and last of the frame
    /// after them all.
    fn in_block<T: Default>(
        &self,
        program: &Program,
        id: BlockId,
        look: impl Fn(&Frame) -> T,
    ) -> Vec<T> {
        let block = &program.blocks[id];
        let Some(mut frame) = self.at_start[id].clone() else {
            return (0..=block.insts.len()).map(|_| T::default()).collect();
        };
        let mut seen = Vec::with_capacity(block.insts.len() + 1);
        for inst in &block.insts {
            heed_row(program, &mut frame, inst.unwind);
            seen.push(look(&frame));
            self.run(program, &mut frame, inst);
        }
        heed_row(
            program,
            &mut frame,
            block
                .next
                .map_or(Unwind::Absent, |next| program.unwind_at(next)),
        );
        seen.push(look(&frame));
        seen
    }

    pub fn offsets(&self, program: &Program, block: BlockId) -> Vec<Offsets> {
        let convention = program.convention();
        self.in_block(program, block, |frame| {
            let from_cfa = |reg| {
                frame
                    .offset_of(reg)?
                    .checked_sub(convention.call_push().into())
            };
            Offsets {
                stack: from_cfa(convention.stack_pointer),
                frame: from_cfa(convention.frame_pointer),
            }
        })
    }

    pub fn rows(&self, program: &Program, block: BlockId) -> Vec<Option<Row>> {
        self.in_block(program, block, |frame| row_of(program.convention(), frame))
    }
}

/// Where calls push their return address, rows hold at every instruction, and know what callees
/// pop.
fn heed_row(program: &Program, frame: &mut Frame, unwind: Unwind) {
    let convention = program.convention();
    if let Some(&Cfa::Offset { base, offset }) = unwind.row().map(|row| &program.rows[row].cfa)
        && convention.link.is_none()
        && let (Some(base), Ok(offset)) = (convention.from_dwarf(base), i32::try_from(offset))
    {
        frame.set(
            base,
            Value::Stack(
                Area::Entry,
                i32::from(convention.call_push()).saturating_sub(offset),
            ),
        );
    }
}

fn row_of(convention: &Convention, frame: &Frame) -> Option<Row> {
    let pushed = i64::from(convention.call_push());
    let bases = [convention.stack_pointer, convention.frame_pointer]
        .into_iter()
        .chain(convention.callee_saved.iter());
    let (base, distance) = bases
        .filter_map(|reg| Some((reg, frame.offset_of(reg)?)))
        .next()?;
    let cfa = Cfa::Offset {
        base: convention.to_dwarf(base)?,
        offset: pushed - i64::from(distance),
    };
    let mut row = Row {
        cfa,
        rules: Vec::new(),
        return_address_signed: false,
    };
    let top = frame.offset_of(convention.stack_pointer);
    let slot = |value| {
        let slot = frame
            .saved_at(value)
            .filter(|&slot| top.is_none_or(|top| slot >= top));
        slot.map(|slot| Rule::At(i64::from(slot) - pushed))
    };
    for reg in convention
        .callee_saved
        .without(convention.stack_pointer)
        .iter()
    {
        let lost = (frame.get(reg) != Value::Entry(reg)).then_some(Rule::Undefined);
        if let Some(number) = convention.to_dwarf(reg) {
            row.set_rule(number, slot(Value::Entry(reg)).or(lost));
        }
    }
    let mut holders = convention.link.into_iter().chain(convention.general.iter());
    let rule = match slot(Value::ReturnAddress) {
        Some(slot) => Some(slot),
        None => {
            let holder = holders.find(|&reg| frame.get(reg) == Value::ReturnAddress)?;
            convention
                .to_dwarf(holder)
                .filter(|&number| number != convention.return_column)
                .map(Rule::In)
        }
    };
    row.set_rule(convention.return_column, rule);
    Some(row)
}
