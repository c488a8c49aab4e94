//! What a caller's analysis needs to know about the code that it calls.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_cfg::{Cfa, Producer, Ref, Row};
use sotrim_isa::{Convention, Flow, RegSet, Step};

use super::unit::{Code, Destination, Kind, Landing, Point, Unit, UnitId};

pub struct Callees {
    /// What a unit and all that it leads to may write. gcc keeps values in the rest across a call.
    writes: Vec<RegSet>,
    /// What some compiled function calls last, and so probably never returns.
    called_last: FxHashSet<Ref>,
    /// What the returns of a compiled function pop beyond the return address, if it has any.
    pops: Vec<Option<i32>>,
    /// LLVM's outlined sequences, which work on their caller's registers and frame.
    outlined: Vec<bool>,
    /// The instructions that follow a call but are landing pads. LLVM never runs on into one.
    pads: FxHashSet<Point>,
}

impl Callees {
    pub fn new(code: &Code) -> Callees {
        let own: Vec<_> = (0..code.units.len()).into_par_iter().map(|unit| own_writes(code, unit)).collect();
        let mut users = vec![Vec::new(); own.len()];
        for (user, (_, reached)) in own.iter().enumerate() {
            reached.iter().for_each(|&unit| users[unit].push(user));
        }
        let mut writes: Vec<RegSet> = own.into_iter().map(|(writes, _)| writes).collect();
        let mut pending: Vec<UnitId> = (0..writes.len()).collect();
        while let Some(unit) = pending.pop() {
            let added = writes[unit];
            for &user in &users[unit] {
                if !writes[user].covers(added) {
                    writes[user] |= added;
                    pending.push(user);
                }
            }
        }

        let mut callees = Callees {
            writes,
            called_last: FxHashSet::default(),
            pops: code.units.iter().map(pops_on_return).collect(),
            outlined: Vec::new(),
            pads: FxHashSet::default(),
        };
        for (id, unit) in code.units.iter().enumerate() {
            let is_straight = || {
                let mut flows = unit.insts.iter().rev().map(|inst| inst.op.flow);
                flows.next() != Some(Flow::Branch) && !flows.any(Flow::ends_block)
            };
            callees
                .outlined
                .push(unit.kind == Kind::Compiled && unit.name.starts_with(b"OUTLINED_FUNCTION_") && is_straight());
            let last = unit.insts.last().filter(|last| unit.kind == Kind::Compiled && last.op.flow == Flow::Call);
            callees.called_last.extend(last.and_then(|last| last.operand));
            if code.program.data[unit.section].opaque.as_ref().is_some_and(|opaque| opaque.producer == Producer::Llvm) {
                callees.pads.extend(unit.insts.iter().filter_map(|inst| match inst.landing {
                    Landing::Pad { index, .. } => Some(Point { unit: id, index: index as usize }),
                    _ => None,
                }));
            }
        }
        callees
    }

    /// The registers that a call may change, going by the ABI where its callee is not known.
    pub fn clobbers(&self, code: &Code, call: Point) -> RegSet {
        let convention = code.program.convention();
        let writes = match code.destination(call) {
            Some(Destination::At(callee)) => self.writes[callee.unit],
            _ if code[call].is_descriptor_call() => RegSet::FLAGS | convention.general.iter().take(1).collect(),
            _ => RegSet::ALL,
        };
        writes - convention.callee_saved
    }

    /// How many bytes of its arguments the callee pops. `None` if nothing shows that, but the unwind rows will show
    /// where the stack pointer is by the time that the function returns.
    pub fn pops(&self, code: &Code, call: Point, is_label: impl Fn(Point) -> bool) -> Option<i32> {
        let (convention, unit) = (code.program.convention(), &code.units[call.unit]);
        if !code[call].op.set.idioms().callees_may_pop() {
            return Some(0);
        }
        if let Some(Destination::At(callee)) = code.destination(call)
            && let Some(bytes) = self.pops[callee.unit]
        {
            return Some(bytes);
        }
        let Some(row) = unit.row(call.index).filter(|_| unit.kind == Kind::Compiled) else { return Some(0) };
        let (before, next) = (depth(convention, row)?, call.with(call.index + 1));
        let after = unit.insts.get(next.index).and_then(|_| depth(convention, unit.row(next.index)?));
        let bytes = before - after.unwrap_or(before);
        if bytes == 0 {
            return Some(silent_allocation(convention, unit, call.index).unwrap_or(0));
        }
        // The row also changes where a call that never returns is followed by other code.
        Some(if bytes == convention.pointer_size.into() || (bytes > 0 && !is_label(next)) { bytes } else { 0 })
    }

    pub fn is_outlined(&self, unit: UnitId) -> bool {
        self.outlined[unit]
    }

    pub fn is_landing_pad(&self, point: Point) -> bool {
        self.pads.contains(&point)
    }

    pub fn seldom_returns(&self, code: &Code, call: Point) -> bool {
        code[call].operand.is_some_and(|callee| self.called_last.contains(&callee))
    }

    /// Where a call returns to, past any padding. `None` if the code shows that it does not.
    pub fn return_point(&self, code: &Code, call: Point) -> Option<Destination> {
        let unit = &code.units[call.unit];
        if unit.kind != Kind::Compiled {
            return Some(code.next(call)).filter(|next| *next != Destination::Nowhere);
        }
        let next = call.with((call.index + 1..unit.insts.len()).find(|&index| !unit.insts[index].is_padding())?);
        // Literals stand only where control does not run.
        if unit.insts[call.index..=next.index].windows(2).any(|pair| pair[0].end() != pair[1].offset) {
            return None;
        }
        // A callee that pops its arguments also changes the row, so that alone proves nothing.
        let is_other_frame = match [call, next].map(|point| unit.row(point.index).map(|row| &row.cfa)) {
            [Some(&Cfa::Offset { base, offset }), Some(&Cfa::Offset { base: next_base, offset: next_offset })] => {
                base == next_base && offset != next_offset
            }
            _ => false,
        };
        let is_outlined = matches!(code.destination(call), Some(Destination::At(to)) if self.outlined[to.unit]);
        let ends = self.pads.contains(&next) || (is_other_frame && !is_outlined && self.seldom_returns(code, call));
        (!ends).then_some(Destination::At(next))
    }
}

/// What a unit's own instructions write, and the units that it leads to.
fn own_writes(code: &Code, unit: UnitId) -> (RegSet, Vec<UnitId>) {
    let mut writes = if code.units[unit].kind == Kind::Compiled { RegSet::EMPTY } else { RegSet::ALL };
    let mut reached = Vec::new();
    for (point, inst) in code.points(unit) {
        writes |= inst.op.effects.writes;
        match code.destination(point) {
            Some(Destination::At(to)) if to.unit != unit => reached.push(to.unit),
            Some(Destination::Outside(_)) => writes = RegSet::ALL,
            None if matches!(inst.op.flow, Flow::CallIndirect | Flow::JumpIndirect) => writes = RegSet::ALL,
            _ => {}
        }
    }
    reached.sort_unstable();
    reached.dedup();
    (writes, reached)
}

/// Where its arguments have a fixed place, LLVM allocates again what the callee popped, and describes neither move.
fn silent_allocation(convention: &Convention, unit: &Unit, call: usize) -> Option<i32> {
    let mut following = unit.insts.iter().enumerate().skip(call + 1);
    let (index, inst) = following
        .find(|(_, inst)| inst.op.flow != Flow::Next || inst.op.effects.writes.contains(convention.stack_pointer))?;
    let is_silent = inst.op.flow == Flow::Next && index + 1 < unit.insts.len() && unit.row(index + 1) == unit.row(call);
    let Step::Compute { address, .. } = inst.op.steps().last().copied().filter(|_| is_silent)? else { return None };
    i32::try_from(-address.plain()?.1).ok().filter(|&bytes| bytes > 0)
}

fn pops_on_return(unit: &Unit) -> Option<i32> {
    let last = unit.insts.iter().rfind(|inst| inst.op.flow == Flow::Return).filter(|_| unit.kind == Kind::Compiled)?;
    match last.op.steps()[..] {
        [Step::Compute { address, .. }] => address.offset.try_into().ok(),
        _ => Some(0),
    }
}

/// How far the stack pointer is below the CFA, if the row counts from it.
pub fn depth(convention: &Convention, row: &Row) -> Option<i32> {
    let Cfa::Offset { base, offset } = row.cfa else { return None };
    offset.try_into().ok().filter(|depth| *depth >= 0 && convention.from_dwarf(base) == Some(convention.stack_pointer))
}
