//! Where a variable's location still holds, and how it is spelled there.

use std::ops::Range;

use gimli::constants as dw;
use sotrim_cfg::Origin;
use sotrim_emit::Span;
use sotrim_isa::{Reg, RegSet};

use super::DwarfContext;
use super::buffer::Buffer;
use super::expression::{DwarfExpression, FrameBase, SimpleLocation};
use crate::original::SiteId;
use crate::tail_calls;
use crate::values::{VariableHome, View};

/// What the locations in one function share.
#[derive(Clone, Copy, Default)]
pub struct FunctionFacts {
    pub frame_base: Option<FrameBase>,
    /// The registers whose values at the entry cannot be learnt from the caller.
    lost_at_entry: RegSet,
    /// The first instruction after the prologue.
    body: Option<SiteId>,
}

impl FunctionFacts {
    pub fn new(
        context: &DwarfContext<'_, '_>,
        entry: u32,
        frame_base: Option<FrameBase>,
    ) -> FunctionFacts {
        let DwarfContext {
            original,
            source,
            views,
            tail_calls,
            ..
        } = *context;
        let Some(site) = original.site(Origin(entry)) else {
            return FunctionFacts {
                frame_base,
                ..FunctionFacts::default()
            };
        };
        let stack = original.program.convention().stack_pointer;
        let lost_at_entry = if tail_calls::may_reenter(tail_calls, original.function(site)) {
            RegSet::ALL
        } else {
            views.tracker.stale[site].registers.without(stack)
        };
        let last = original.sites[original.sites_of(original.sites[site].block).end - 1].origin;
        let rows = source.rows_from(entry..last.0 + 1);
        let body = rows
            .iter()
            .find(|row| row.ends_prologue)
            .or(rows.iter().find(|row| row.start > entry));
        FunctionFacts {
            frame_base,
            lost_at_entry,
            body: body.and_then(|row| original.site(Origin(row.start))),
        }
    }
}

/// What the input says of one variable.
pub struct Variable<'c, 'a> {
    pub places: Vec<(Range<u32>, usize)>,
    pub expressions: Vec<DwarfExpression<'c, 'a>>,
    pub size: Option<u64>,
    /// It is a parameter with one location, which compilers mean only for after the prologue.
    pub is_spilled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LocationForm {
    /// The input's expression with this number, for a stack pointer that has moved by so much.
    Same(usize, i32),
    Register(Reg),
    Slot(i64),
}

impl<'a> Variable<'_, 'a> {
    /// Sorted by address, and apart.
    pub fn locate(
        &self,
        context: &DwarfContext<'_, 'a>,
        function: FunctionFacts,
    ) -> Vec<(Span, LocationForm)> {
        let mut found = Vec::new();
        for (range, number) in &self.places {
            let agrees = |other: &u32| {
                let same = |it: usize| {
                    it == *number
                        || self.expressions[it].write(0) == self.expressions[*number].write(0)
                };
                self.places
                    .iter()
                    .any(|(range, it)| range.contains(other) && same(*it))
            };
            let views = context
                .views
                .within(range)
                .iter()
                .filter(|view| view.also.iter().all(agrees));
            found.extend(views.filter_map(|view| {
                Some((view.span, self.form(context, function, *number, view)?))
            }));
            found.extend(
                context
                    .code
                    .opaque_in(range)
                    .iter()
                    .map(|code| (code.clip(range), LocationForm::Same(*number, 0))),
            );
        }
        found.sort_by_key(|(span, _)| span.address);
        let mut joined: Vec<(Span, LocationForm)> = Vec::with_capacity(found.len());
        for (span, form) in found {
            match joined.last_mut() {
                Some((last, last_form)) if span.address == last.end() && form == *last_form => {
                    last.size += span.size
                }
                Some((last, _)) if span.address < last.end() => {}
                _ => joined.push((span, form)),
            }
        }
        joined
    }

    /// How to write the expression with this number in one view. `None` if the value cannot be
    /// found there.
    pub fn form(
        &self,
        context: &DwarfContext<'_, 'a>,
        function: FunctionFacts,
        number: usize,
        view: &View,
    ) -> Option<LocationForm> {
        let (original, tracker, expression) = (
            context.original,
            &context.views.tracker,
            &self.expressions[number],
        );
        let (needs, stack) = (
            expression.needs,
            original.program.convention().stack_pointer,
        );
        let mut meant_at = if view.pending.is_empty() {
            view.site
        } else {
            original.site(Origin(view.position))?
        };
        let mut pending = &view.pending[..];
        let prologue: Vec<SiteId>;
        if let Some(body) = function
            .body
            .filter(|&body| self.is_spilled && meant_at < body)
            && original.sites[view.site].block == original.sites[body].block
        {
            prologue = (view.site..body).collect();
            (meant_at, pending) = (body, &prologue);
        }

        let changed = view.stale.registers | tracker.written(pending);
        let stack_offset = tracker.offset(view.site, stack);
        let is_stack_steady = stack_offset == tracker.offset(meant_at, stack)
            && (stack_offset.is_some() || !changed.contains(stack));
        let shift = if is_stack_steady { view.shift } else { None };
        let still_holds = !needs.registers.intersects(changed)
            && !needs.at_entry.intersects(function.lost_at_entry)
            && (!needs.cfa || view.has_cfa)
            && (!needs.stack || shift.is_some())
            && (!needs.registers.contains(stack) || shift == Some(0));
        let correction = if needs.stack { shift.unwrap_or(0) } else { 0 };
        let same = still_holds.then_some(LocationForm::Same(number, correction));

        // A variable that is all in one register or slot can be followed to where it is now.
        let home = match expression.plain() {
            Some(SimpleLocation::Register(reg)) if !pending.is_empty() && reg != stack => {
                Some(VariableHome::Register(reg))
            }
            Some(SimpleLocation::Slot(FrameBase::Cfa, offset)) => Some(VariableHome::Slot(offset)),
            Some(SimpleLocation::Slot(FrameBase::Register(base), offset))
                if view.also.is_empty() =>
            {
                tracker
                    .offset(meant_at, base)
                    .and_then(|base| base.checked_add(offset))
                    .map(VariableHome::Slot)
            }
            _ => None,
        };
        let Some(home) = home else {
            let is_in_doubt =
                view.stale.memory || !view.unsettled.is_empty() || tracker.any_stores(pending);
            return if needs.memory && is_in_doubt {
                None
            } else {
                same
            };
        };
        // The input's DWARF says that this register holds the variable, which is false once the
        // register is stale.
        if matches!(home, VariableHome::Register(reg) if tracker.stale[meant_at].registers.contains(reg))
        {
            return None;
        }
        match tracker.trace_back(home, self.size, pending)? {
            VariableHome::Register(reg) => {
                (!view.stale.registers.contains(reg)).then_some(LocationForm::Register(reg))
            }
            VariableHome::Slot(slot)
                if view.stale.memory || tracker.may_store(&view.unsettled, slot, self.size) =>
            {
                None
            }
            VariableHome::Slot(slot) => same.or(view.has_cfa.then_some(LocationForm::Slot(slot))),
        }
    }

    pub fn write(&self, context: &DwarfContext<'_, 'a>, form: LocationForm) -> Option<Buffer<'a>> {
        let mut out = Buffer::default();
        match form {
            LocationForm::Same(number, shift) => return self.expressions[number].write(shift),
            LocationForm::Register(reg) => match context.program.convention().to_dwarf(reg)?.0 {
                number @ 0..32 => out.byte(dw::DW_OP_reg0.0 + number as u8),
                number => {
                    out.byte(dw::DW_OP_regx.0);
                    out.unsigned(number.into());
                }
            },
            LocationForm::Slot(offset) => {
                out.bytes
                    .extend([dw::DW_OP_call_frame_cfa.0, dw::DW_OP_consts.0]);
                out.signed(offset);
                out.byte(dw::DW_OP_plus.0);
            }
        }
        Some(out)
    }
}
