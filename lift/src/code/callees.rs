//! What a caller's analysis needs to know about the code that it calls.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_cfg::{Cfa, Producer, Ref, Row, Target};
use sotrim_isa::{Convention, Flow, RegSet, Step};

use super::disassembly::{Disassembly, JumpDestination};
use super::inst::CallHandler;
use super::position::Point;
use super::unit::{CodeUnit, UnitId, UnitKind};

pub struct Callees {
    /// What a unit and all that it leads to may write. gcc keeps values in the rest across a call.
    writes: Vec<RegSet>,
    /// What some compiled function calls last, and so probably never returns.
    called_last: FxHashSet<Ref>,
    /// What the returns of a compiled function pop beyond the return address, if it has any.
    pops: Vec<Option<i32>>,
    /// LLVM's outlined sequences, which work on their caller's registers and frame.
    outlined: Vec<bool>,
    /// The indices of each unit's landing pads if LLVM compiled it, which never falls through into
    /// one. Sorted.
    pads: Vec<Vec<u32>>,
    /// Whether anything is named like the routine that `-fsplit-stack` calls.
    has_morestack: bool,
}

impl Callees {
    pub fn new(code: &Disassembly) -> Callees {
        let units = || code.units.par_iter();
        let last_callees = code
            .units
            .iter()
            .filter(|unit| unit.kind == UnitKind::Compiled)
            .filter_map(|unit| {
                unit.insts
                    .last()
                    .filter(|last| last.op.flow == Flow::Call)?
                    .operand()
            });
        let program = code.program;
        let labels = program
            .data
            .values()
            .iter()
            .flat_map(|data| &data.opaque)
            .flat_map(|opaque| &opaque.labels);
        let mut names = labels
            .map(|label| &label.name)
            .chain(program.symbols.values().iter().map(|symbol| &symbol.name));
        Callees {
            writes: transitive_writes(code),
            called_last: last_callees.collect(),
            pops: units().map(pops_on_return).collect(),
            outlined: units().map(is_outlined).collect(),
            pads: units().map(|unit| llvm_landing_pads(code, unit)).collect(),
            has_morestack: names.any(|name| is_morestack(name)),
        }
    }

    /// Whether it calls `__morestack`, which calls the code that follows its caller's next
    /// instruction.
    pub fn is_split_stack_call(&self, code: &Disassembly, call: Point) -> bool {
        if !self.has_morestack {
            return false;
        }
        if let Some(Ref {
            target: Target::Symbol(symbol),
            ..
        }) = code[call].operand()
        {
            return is_morestack(&code.program.symbols[symbol].name);
        }
        code[call].place().is_some_and(|place| {
            code.labels_at(place)
                .iter()
                .any(|label| is_morestack(&label.name))
        })
    }

    /// The registers that a call may change, going by the ABI where its callee is not known.
    pub fn clobbers(&self, code: &Disassembly, call: Point) -> RegSet {
        let convention = code.program.convention();
        let writes = match code.destination(call) {
            Some(JumpDestination::At(callee)) => self.writes[callee.unit],
            // A TLS descriptor changes only its result, which is in the first register.
            _ if code[call].is_descriptor_call() => {
                RegSet::FLAGS | convention.general.iter().take(1).collect()
            }
            _ => RegSet::ALL,
        };
        writes - convention.callee_saved
    }

    /// How many bytes of its arguments the callee pops. `None` if nothing shows that here. The
    /// stack pointer is then unknown until a later unwind row counts from it.
    pub fn pops(
        &self,
        code: &Disassembly,
        call: Point,
        is_label: impl Fn(Point) -> bool,
    ) -> Option<i32> {
        let (convention, unit) = (code.program.convention(), &code.units[call.unit]);
        if !code[call].op.set.idioms().callees_may_pop() {
            return Some(0);
        }
        if let Some(JumpDestination::At(callee)) = code.destination(call)
            && let Some(bytes) = self.pops[callee.unit]
        {
            return Some(bytes);
        }
        let (UnitKind::Compiled, Some(row)) = (unit.kind, unit.row(call.index)) else {
            return Some(0);
        };
        let (before, next) = (depth(convention, row)?, call.with(call.index + 1));
        let after = unit.row(next.index).and_then(|row| depth(convention, row));
        let bytes = before - after.unwrap_or(before);
        if bytes == 0 {
            return Some(silent_allocation(convention, unit, call.index).unwrap_or(0));
        }
        // The row also changes where a call that never returns is followed by other code.
        Some(
            if bytes == convention.pointer_size.into() || (bytes > 0 && !is_label(next)) {
                bytes
            } else {
                0
            },
        )
    }

    pub fn is_outlined(&self, unit: UnitId) -> bool {
        self.outlined[unit]
    }

    pub fn is_landing_pad(&self, point: Point) -> bool {
        self.pads[point.unit]
            .binary_search(&(point.index as u32))
            .is_ok()
    }

    pub fn seldom_returns(&self, code: &Disassembly, call: Point) -> bool {
        code[call]
            .operand()
            .is_some_and(|callee| self.called_last.contains(&callee))
    }

    /// Where a call returns to, past any padding. `None` if the code shows that it does not.
    pub fn return_point(&self, code: &Disassembly, call: Point) -> Option<JumpDestination> {
        let unit = &code.units[call.unit];
        if unit.kind != UnitKind::Compiled {
            let next = code.next(call);
            return (next != JumpDestination::Nowhere).then_some(next);
        }
        let next = call.with(
            (call.index + 1..unit.insts.len()).find(|&index| !unit.insts[index].is_padding())?,
        );
        // A gap between instructions is a literal pool, which a compiler puts only where control
        // does not run.
        if unit.insts[call.index..=next.index]
            .windows(2)
            .any(|pair| pair[0].end() != pair[1].offset)
        {
            return None;
        }
        // A callee that pops its arguments also changes the row, so that alone proves nothing.
        let is_other_frame =
            match [call, next].map(|point| unit.row(point.index).map(|row| &row.cfa)) {
                [
                    Some(&Cfa::Offset { base, offset }),
                    Some(&Cfa::Offset {
                        base: next_base,
                        offset: next_offset,
                    }),
                ] => base == next_base && offset != next_offset,
                _ => false,
            };
        let is_outlined = matches!(code.destination(call), Some(JumpDestination::At(to)) if self.outlined[to.unit]);
        let ends = self.is_landing_pad(next)
            || (is_other_frame && !is_outlined && self.seldom_returns(code, call));
        (!ends).then_some(JumpDestination::At(next))
    }
}

fn is_morestack(name: &[u8]) -> bool {
    name.starts_with(b"__morestack")
}

fn is_outlined(unit: &CodeUnit) -> bool {
    let is_straight = || {
        let mut flows = unit.insts.iter().rev().map(|inst| inst.op.flow);
        flows.next() != Some(Flow::Branch) && !flows.any(Flow::ends_block)
    };
    unit.kind == UnitKind::Compiled && unit.name.starts_with(b"OUTLINED_FUNCTION_") && is_straight()
}

fn llvm_landing_pads(code: &Disassembly, unit: &CodeUnit) -> Vec<u32> {
    let opaque = code.program.data[unit.section].opaque.as_ref();
    if unit.actions.is_empty() || opaque.is_none_or(|opaque| opaque.producer != Producer::Llvm) {
        return Vec::new();
    }
    let pads = unit.insts.iter().filter_map(|inst| match inst.landing() {
        CallHandler::Pad { index, .. } => Some(index),
        _ => None,
    });
    let mut pads: Vec<u32> = pads.collect();
    pads.sort_unstable();
    pads.dedup();
    pads
}

/// For each unit, what it and all that it leads to may write.
fn transitive_writes(code: &Disassembly) -> Vec<RegSet> {
    let own: Vec<_> = (0..code.units.len())
        .into_par_iter()
        .map(|unit| own_writes(code, unit))
        .collect();
    let mut users = vec![Vec::new(); own.len()];
    for (user, (_, reached)) in own.iter().enumerate() {
        for &unit in reached {
            users[unit].push(user);
        }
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
    writes
}

/// What a unit's own instructions write, and the units that it leads to.
fn own_writes(code: &Disassembly, unit: UnitId) -> (RegSet, Vec<UnitId>) {
    let mut writes = if code.units[unit].kind == UnitKind::Compiled {
        RegSet::EMPTY
    } else {
        RegSet::ALL
    };
    let mut reached = Vec::new();
    for (point, inst) in code.points(unit) {
        writes |= inst.op.effects.writes;
        match code.destination(point) {
            Some(JumpDestination::At(to)) if to.unit != unit => reached.push(to.unit),
            Some(JumpDestination::Outside(_)) => writes = RegSet::ALL,
            None if matches!(inst.op.flow, Flow::CallIndirect | Flow::JumpIndirect) => {
                writes = RegSet::ALL
            }
            _ => {}
        }
    }
    reached.sort_unstable();
    reached.dedup();
    (writes, reached)
}

/// The bytes by which the stack pointer next goes down after a call, if no unwind rule shows that.
/// In a function whose outgoing arguments have a fixed place, LLVM so makes up for what the callee
/// popped, and describes neither move.
fn silent_allocation(convention: &Convention, unit: &CodeUnit, call: usize) -> Option<i32> {
    let mut following = unit.insts.iter().enumerate().skip(call + 1);
    let (index, inst) = following.find(|(_, inst)| {
        inst.op.flow != Flow::Next || inst.op.effects.writes.contains(convention.stack_pointer)
    })?;
    let is_silent = inst.op.flow == Flow::Next
        && index + 1 < unit.insts.len()
        && unit.row(index + 1) == unit.row(call);
    if !is_silent {
        return None;
    }
    let Step::Compute { address, .. } = inst.op.steps().last()? else {
        return None;
    };
    i32::try_from(-address.plain()?.1)
        .ok()
        .filter(|&bytes| bytes > 0)
}

fn pops_on_return(unit: &CodeUnit) -> Option<i32> {
    if unit.kind != UnitKind::Compiled {
        return None;
    }
    let last = unit
        .insts
        .iter()
        .rfind(|inst| inst.op.flow == Flow::Return)?;
    match last.op.steps()[..] {
        [Step::Compute { address, .. }] => address.offset.try_into().ok(),
        _ => Some(0),
    }
}

/// How far the stack pointer is below the CFA, if the row counts from it.
pub fn depth(convention: &Convention, row: &Row) -> Option<i32> {
    let Cfa::Offset { base, offset } = row.cfa else {
        return None;
    };
    offset.try_into().ok().filter(|depth| {
        *depth >= 0 && convention.from_dwarf(base) == Some(convention.stack_pointer)
    })
}
