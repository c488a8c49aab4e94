//! The instructions that increment one counter, and leave all else as it was.

use sotrim_cfg::{Cfa, Handler, Inst, Links, Marks, Program, Ref, Row, Rule, Unwind};
use sotrim_isa::{Arch, Convention, Counting, DwarfReg, Op, Reg, RegSet, Via};

use crate::instrument::CounterSite;

#[derive(Clone, Copy)]
pub struct BlockCounter {
    pub address: Ref,
    /// From the first counter.
    pub distance: u64,
}

pub struct Sequencer {
    convention: &'static Convention,
    counting: Counting,
    routine: Ref,
}

/// An instruction, and the frame before it.
struct SequenceInst {
    op: Op,
    operand: Option<Ref>,
    /// How far the stack pointer has gone down.
    depth: i64,
    /// How many registers are saved.
    saved: usize,
}

impl Sequencer {
    pub fn new(arch: Arch, routine: Ref) -> Sequencer {
        Sequencer {
            convention: arch.convention(),
            counting: arch.counting(),
            routine: Ref {
                via: Via::Call,
                ..routine
            },
        }
    }

    pub fn in_line(&self, place: &CounterSite, counter: BlockCounter) -> Option<Vec<Inst>> {
        let op = self
            .counting
            .in_line
            .filter(|op| !op.effects.writes.intersects(place.live))?;
        Some(vec![added(
            place,
            op,
            Some(counter.address),
            place.before.unwind,
        )])
    }

    /// Steps over the red zone, saves what is live of the registers that the routine changes, and
    /// calls it.
    pub fn by_call(
        &self,
        program: &mut Program,
        place: &CounterSite,
        counter: BlockCounter,
    ) -> Option<Vec<Inst>> {
        let CounterSite { before, live, .. } = place;
        let (isa, red_zone) = (before.op.isa(), i32::from(self.convention.red_zone));
        let may_lack_stack =
            before.marks.contains(Marks::HANDWRITTEN) && before.unwind == Unwind::Absent;
        if may_lack_stack || (red_zone == 0 && before.marks.contains(Marks::RED_ZONE)) {
            return None;
        }
        let saved: Vec<_> = (self.counting.clobbers & *live).iter().collect();
        let push_bytes = i64::from(self.counting.push_bytes);
        let line = |op, operand, saved: usize| SequenceInst {
            op,
            operand,
            depth: i64::from(red_zone) + push_bytes * saved as i64,
            saved,
        };

        let mut lines = Vec::new();
        if red_zone > 0 {
            lines.push(SequenceInst {
                depth: 0,
                ..line(isa.move_stack(-red_zone, RegSet::EMPTY)?, None, 0)
            });
        }
        lines.extend(
            saved
                .iter()
                .enumerate()
                .map(|(index, &reg)| line(isa.push(reg), None, index)),
        );
        lines.push(match isa.address(self.counting.argument) {
            Some(op) => line(op, Some(counter.address), saved.len()),
            None => line(
                isa.set(self.counting.argument, counter.distance, RegSet::EMPTY)?,
                None,
                saved.len(),
            ),
        });
        lines.push(line(isa.call(), Some(self.routine), saved.len()));
        lines.extend(
            saved
                .iter()
                .enumerate()
                .rev()
                .map(|(index, &reg)| line(isa.pop(reg), None, index + 1)),
        );
        if red_zone > 0 {
            lines.push(line(isa.move_stack(red_zone, RegSet::EMPTY)?, None, 0));
        }

        let row = before.unwind.row().map(|row| program.rows[row].clone());
        let inst = |line: SequenceInst| {
            let unwind = match &row {
                Some(row) => Unwind::Row(program.rows.intern(self.lowered(
                    row,
                    line.depth,
                    &saved[..line.saved],
                )?)),
                None => before.unwind,
            };
            Some(added(place, line.op, line.operand, unwind))
        };
        lines.into_iter().map(inst).collect()
    }

    /// `row`, once the stack pointer is `depth` lower and the last words pushed hold `saved`.
    fn lowered(&self, row: &Row, depth: i64, saved: &[Reg]) -> Option<Row> {
        let convention = self.convention;
        let stack = convention.to_dwarf(convention.stack_pointer)?;
        let changed: Vec<_> = self
            .counting
            .clobbers
            .iter()
            .filter_map(|reg| convention.to_dwarf(reg))
            .collect();
        let reads_changed = |expression: &[u8]| {
            changed
                .iter()
                .chain([&stack])
                .any(|&reg| may_read(expression, reg))
        };
        let is_disturbed = |(_, rule): &(DwarfReg, Rule)| match rule {
            Rule::In(reg) => changed.contains(reg),
            Rule::AtExpression(expression) | Rule::IsExpression(expression) => {
                reads_changed(expression)
            }
            Rule::Undefined | Rule::At(_) | Rule::Is(_) => false,
        };
        if row.rules.iter().any(is_disturbed) {
            return None;
        }
        let mut lowered = row.clone();
        let stack_from_cfa = match &mut lowered.cfa {
            Cfa::Offset { base, offset } if *base == stack => {
                *offset += depth;
                Some(-*offset)
            }
            Cfa::Offset { base, .. } if changed.contains(base) => return None,
            Cfa::Expression(expression) if reads_changed(expression) => return None,
            _ => None,
        };
        // Of the registers that change, an unwinder needs only the link register.
        let pushed_since = saved
            .iter()
            .rev()
            .position(|&reg| Some(reg) == convention.link);
        if let Some(pushes) = pushed_since
            && row.rule(convention.return_column).is_none()
        {
            lowered.set_rule(
                convention.return_column,
                Some(Rule::At(
                    stack_from_cfa? + pushes as i64 * i64::from(self.counting.push_bytes),
                )),
            );
        }
        Some(lowered)
    }
}

fn added(place: &CounterSite, op: Op, operand: Option<Ref>, unwind: Unwind) -> Inst {
    let handler = if op.flow.is_call() {
        Handler::Never
    } else {
        Handler::Propagate
    };
    Inst {
        op,
        links: Links::new(operand, handler),
        unwind,
        origin: place.before.origin,
        descent: None,
        marks: Marks::KEEP,
    }
}

/// Looks for the DWARF operations that name a register. An operand that looks like one only costs a
/// counter.
fn may_read(expression: &[u8], reg: DwarfReg) -> bool {
    const REG_0: u16 = 0x50;
    const BASE_REG_0: u16 = 0x70;
    const ANY_REG: u16 = 0x90;
    const ANY_BASE_REG: u16 = 0x92;
    expression.iter().any(|&byte| {
        [REG_0 + reg.0, BASE_REG_0 + reg.0, ANY_REG, ANY_BASE_REG].contains(&byte.into())
    })
}
