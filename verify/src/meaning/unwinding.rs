//! Whether an unwinder finds the same caller at every instruction.
//!
//! A row is applied to the symbolic registers, so one that is restated for another stack pointer
//! comes out the same. Instructions move within a segment, so there each frame of the new code must
//! be one that the old code had. At a call the rows must be the very same.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sotrim_cfg::{Cfa, IdVec, Inst, Program, Row, RowId, Rule, Unwind};
use sotrim_isa::{Reg, RegSet};

use super::events::EventKind;
use super::programs::{Programs, Side};
use super::run::{Run, Scope};
use super::terms::{Term, Value};
use super::{Failure, Verdict, wrong};

/// What the checker needs of a row.
#[derive(Clone)]
pub struct RowShape {
    /// The register that the CFA counts from, and the distance. `None` for an expression.
    cfa: Option<(Reg, i64)>,
    /// Rows have the same number if they differ only in `cfa` and `return_in`.
    rules: u32,
    return_in: Option<Reg>,
    return_at: Option<i64>,
    /// The registers that have a rule.
    pub saved: RegSet,
    /// Where registers are saved, from the CFA.
    slots: Vec<i64>,
}

impl RowShape {
    pub fn of_all(program: &Program) -> IdVec<RowId, RowShape> {
        let convention = program.convention();
        let mut numbers: FxHashMap<Row, u32> = FxHashMap::default();
        let mut shapes = IdVec::default();
        for row in program.rows.all().values() {
            let (return_in, return_at) = match row.rule(convention.return_column) {
                None => (convention.link, None),
                Some(&Rule::In(number)) => (convention.from_dwarf(number), None),
                Some(&Rule::At(slot)) => (None, Some(slot)),
                Some(_) => (None, None),
            };
            let mut rest = row.clone();
            if return_in.is_some() {
                rest.set_rule(convention.return_column, None);
            }
            let mut cfa = None;
            if let Cfa::Offset { base, offset } = row.cfa
                && let Some(base) = convention.from_dwarf(base)
            {
                (cfa, rest.cfa) = (Some((base, offset)), Cfa::Expression(Vec::new()));
            }
            let count = numbers.len() as u32;
            let slot = |(_, rule): &(_, Rule)| match *rule {
                Rule::At(slot) => Some(slot),
                _ => None,
            };
            shapes.push(RowShape {
                cfa,
                rules: *numbers.entry(rest).or_insert(count),
                return_in,
                return_at,
                saved: row
                    .rules
                    .iter()
                    .filter_map(|rule| convention.from_dwarf(rule.0))
                    .collect(),
                slots: row.rules.iter().filter_map(slot).collect(),
            });
        }
        shapes
    }
}

/// A row, applied to the registers.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    row: RowId,
    rules: u32,
    cfa: Option<Value>,
    return_address: Option<Value>,
}

impl PartialEq for Frame {
    fn eq(&self, other: &Frame) -> bool {
        let key = |it: &Frame| (it.rules, it.cfa, it.return_address);
        key(self) == key(other)
    }
}

/// The frames that one side has gone through in a segment.
#[derive(Clone, Debug, Default)]
pub struct FramesSeen {
    frames: Vec<Frame>,
    /// Of the old code's calls, and of those new ones whose callees build a frame. No row is false
    /// there.
    pub at_calls: SmallVec<[Unwind; 4]>,
    has_any_row: bool,
    has_no_row: bool,
    /// The registers that a caller expects back, and that were written with no rule for them.
    unsaved: RegSet,
    /// The last row, while the registers that it reads are as they were then.
    current: Option<(Unwind, RegSet)>,
}

impl FramesSeen {
    pub fn clear(&mut self) {
        let mut frames = std::mem::take(&mut self.frames);
        frames.clear();
        *self = FramesSeen {
            frames,
            ..FramesSeen::default()
        };
    }

    /// The same row may give another frame once a call has begun or ended.
    pub fn forget_row(&mut self) {
        self.current = None;
    }

    pub fn unsaved(&self) -> RegSet {
        self.unsaved
    }

    /// Whether a row says that a register is saved at `address`. No pointer leads to such a slot.
    pub fn is_save_slot(&self, scope: &Scope, address: Value) -> bool {
        self.frames.iter().any(|frame| {
            let distance = frame.cfa.and_then(|cfa| scope.terms.distance(address, cfa));
            distance.is_some_and(|it| scope.programs.rows[frame.row].slots.contains(&it))
        })
    }

    pub fn compare(before: &FramesSeen, after: &FramesSeen) -> Verdict {
        if !before.has_any_row && (after.has_any_row || (after.has_no_row && !before.has_no_row)) {
            return wrong("an instruction has lost its unwind row");
        }
        // Where the old row was false, the row of a neighbour will do.
        let is_excused =
            |new: &Frame| before.has_any_row && before.frames.iter().any(|old| old.row == new.row);
        if !after
            .frames
            .iter()
            .all(|frame| before.frames.contains(frame) || is_excused(frame))
        {
            return wrong("an unwind row gives another frame");
        }
        let was_called_so =
            |row| before.at_calls.contains(row) || before.at_calls.contains(&Unwind::DontCare);
        if !after.at_calls.iter().all(was_called_so) {
            return wrong("a call has another unwind row");
        }
        if !before.unsaved.covers(after.unsaved) && !before.has_no_row {
            return wrong("a register changes that the unwind row does not restore");
        }
        Ok(())
    }
}

impl Run {
    /// `stack` stands in for the stack pointer.
    fn frame(&self, scope: &Scope, row: RowId, stack: Value) -> Frame {
        let shape = &scope.programs.rows[row];
        let value = |reg| match reg == scope.programs.convention.stack_pointer {
            true => stack,
            false => self.get(reg),
        };
        Frame {
            row,
            rules: shape.rules,
            cfa: shape
                .cfa
                .map(|(base, offset)| scope.terms.plus(value(base), offset)),
            return_address: shape.return_in.map(value),
        }
    }

    pub fn cfa(&self, scope: &Scope, unwind: Unwind, stack: Value) -> Option<Value> {
        self.frame(scope, unwind.row()?, stack).cfa
    }

    /// Whether the row at an instruction has a register saved at `address`.
    pub fn saves_at(&self, scope: &Scope, unwind: Unwind, address: Value) -> bool {
        let cfa = self.cfa(scope, unwind, self.stack(scope));
        let distance = cfa.and_then(|cfa| scope.terms.distance(address, cfa));
        (unwind.row().zip(distance))
            .is_some_and(|(row, distance)| scope.programs.rows[row].slots.contains(&distance))
    }

    /// Notes the frame at an instruction that is about to run.
    #[inline]
    pub fn note_frame(&mut self, scope: &Scope, inst: &Inst) {
        if self
            .seen
            .current
            .is_none_or(|(unwind, _)| unwind != inst.unwind)
        {
            self.note_row(scope, inst.unwind, self.stack(scope));
        }
        let convention = scope.programs.convention;
        let writes = inst.op.effects.writes;
        if self
            .seen
            .current
            .is_some_and(|(_, reads)| reads.intersects(writes))
        {
            self.seen.current = None;
        }
        let changed = (writes & convention.callee_saved).without(convention.stack_pointer);
        if !changed.is_empty() {
            self.seen.unsaved |= changed - self.saved(scope.programs, inst.unwind);
        }
    }

    /// What the row has saved. A routine runs in its caller's frame, so there that row counts too.
    fn saved(&self, programs: &Programs, unwind: Unwind) -> RegSet {
        let of_callers = self
            .calls
            .iter()
            .map(|call| programs.inst(self.side, call.at).unwind);
        let saved = |unwind: Unwind| match (unwind.row(), self.side) {
            (Some(row), _) => programs.rows[row].saved,
            (None, Side::Before) => RegSet::EMPTY,
            (None, Side::After) => RegSet::ALL,
        };
        match self.side {
            Side::Before => saved(unwind),
            Side::After => of_callers.map(saved).fold(saved(unwind), RegSet::union),
        }
    }

    pub fn note_row(&mut self, scope: &Scope, unwind: Unwind, stack: Value) {
        let mut reads = RegSet::EMPTY;
        match unwind {
            Unwind::DontCare => self.seen.has_any_row = true,
            Unwind::Absent => self.seen.has_no_row = true,
            Unwind::Row(row) => {
                let (frame, shape) = (self.frame(scope, row, stack), &scope.programs.rows[row]);
                reads = shape
                    .cfa
                    .map(|cfa| cfa.0)
                    .into_iter()
                    .chain(shape.return_in)
                    .collect();
                let is_new = !self.seen.frames.contains(&frame);
                if is_new && (self.side == Side::Before || !self.leads_to_caller(scope, frame)) {
                    self.seen.frames.push(frame);
                }
            }
        }
        self.seen.current = Some((unwind, reads));
    }

    /// Whether a frame is true of the innermost call that was stepped into. The old code need not
    /// have had that call.
    fn leads_to_caller(&self, scope: &Scope, frame: Frame) -> bool {
        let Some(depth) = self.calls.len().checked_sub(1) else {
            return false;
        };
        let shape = &scope.programs.rows[frame.row];
        let at = |slot: i64| frame.cfa.map(|cfa| scope.terms.plus(cfa, slot));
        let finds_return = match (frame.return_address, shape.return_at.and_then(at)) {
            (Some(value), _) => {
                scope.terms.exactly(value) == Some(Term::ReturnAddress(depth as u8))
            }
            (None, Some(slot)) => self.return_slots.contains(&(slot, depth as u8)),
            (None, None) => false,
        };
        let is_stored = |&slot: &i64| {
            let mut stores = self.events.iter().filter(|it| it.kind == EventKind::Store);
            Some(slot) == shape.return_at || stores.any(|store| Some(store.address) == at(slot))
        };
        finds_return
            && frame.cfa == Some(self.calls[depth].stack)
            && shape.slots.iter().all(is_stored)
    }
}

/// At a call, or a jump that leaves the model.
pub fn compare_rows(before: &Inst, after: &Inst) -> Result<(), Failure> {
    if before.unwind != Unwind::DontCare && before.unwind != after.unwind {
        return wrong("a call has another unwind row");
    }
    Ok(())
}
