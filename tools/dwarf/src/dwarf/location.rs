//! Where a variable's location still holds, and how it is spelled there.

use std::ops::Range;

use gimli::constants as dw;
use sotrim_cfg::Origin;
use sotrim_emit::Span;
use sotrim_isa::{Reg, RegSet};

use super::Context;
use super::buffer::Buffer;
use super::expression::{Base, Expression, Plain};
use crate::original::SiteId;
use crate::tail_calls;
use crate::values::{Home, View};

/// What the locations in one function share.
#[derive(Clone, Copy, Default)]
pub struct Function {
    pub frame_base: Option<Base>,
    /// The registers whose values at the entry cannot be learnt from the caller.
    lost_at_entry: RegSet,
    /// The first instruction after the prologue.
    body: Option<SiteId>,
}

impl Function {
    pub fn new(context: &Context<'_, '_>, entry: u32, frame_base: Option<Base>) -> Function {
        let Context { original, source, views, tail_calls, .. } = *context;
        let Some(site) = original.site(Origin(entry)) else { return Function { frame_base, ..Function::default() } };
        let stack = original.program.convention().stack_pointer;
        let lost_at_entry = match tail_calls::may_reenter(tail_calls, original.function(site)) {
            true => RegSet::ALL,
            false => views.tracker.stale[site].registers.without(stack),
        };
        let last = original.sites[original.sites_of(original.sites[site].block).end - 1].origin;
        let rows = source.rows_from(entry..last.0 + 1);
        let body = rows.iter().find(|row| row.ends_prologue).or(rows.iter().find(|row| row.start > entry));
        Function { frame_base, lost_at_entry, body: body.and_then(|row| original.site(Origin(row.start))) }
    }
}

/// What the input says of one variable.
pub struct Variable<'c, 'a> {
    pub places: Vec<(Range<u32>, usize)>,
    pub expressions: Vec<Expression<'c, 'a>>,
    pub size: Option<u64>,
    /// It is a parameter with one location, which compilers mean only for after the prologue.
    pub is_spilled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The input's expression with this number, for a stack pointer that has moved by so much.
    Same(usize, i32),
    Register(Reg),
    Slot(i64),
}

impl<'a> Variable<'_, 'a> {
    /// Sorted by address, and apart.
    pub fn locate(&self, context: &Context<'_, 'a>, function: Function) -> Vec<(Span, Form)> {
        let mut found = Vec::new();
        for (range, number) in &self.places {
            let agrees = |other: &u32| {
                let same =
                    |it: usize| it == *number || self.expressions[it].write(0) == self.expressions[*number].write(0);
                self.places.iter().any(|(range, it)| range.contains(other) && same(*it))
            };
            let views = context.views.within(range).iter().filter(|view| view.also.iter().all(agrees));
            found.extend(views.filter_map(|view| Some((view.span, self.form(context, function, *number, view)?))));
            found.extend(context.code.opaque_in(range).iter().map(|code| (code.clip(range), Form::Same(*number, 0))));
        }
        found.sort_by_key(|(span, _)| span.address);
        found.dedup_by(|(next, form), (last, same)| {
            let joins = next.address == last.end() && form == same;
            last.size += if joins { next.size } else { 0 };
            joins || next.address < last.end()
        });
        found
    }

    pub fn form(&self, context: &Context<'_, 'a>, function: Function, number: usize, view: &View) -> Option<Form> {
        let (original, tracker, expression) = (context.original, &context.views.tracker, &self.expressions[number]);
        let (needs, stack) = (expression.needs, original.program.convention().stack_pointer);
        let mut meant_at = if view.pending.is_empty() { view.site } else { original.site(Origin(view.position))? };
        let mut pending = &view.pending[..];
        let prologue: Vec<SiteId>;
        if let Some(body) = function.body.filter(|&body| self.is_spilled && meant_at < body)
            && original.sites[view.site].block == original.sites[body].block
        {
            prologue = (view.site..body).collect();
            (meant_at, pending) = (body, &prologue);
        }

        let changed = view.stale.registers | tracker.written(pending);
        let shift = view.shift.filter(|_| tracker.offset(view.site, stack) == tracker.offset(meant_at, stack));
        let shift = shift.filter(|_| tracker.offset(view.site, stack).is_some() || !changed.contains(stack));
        let same = (!needs.registers.intersects(changed)
            && !needs.at_entry.intersects(function.lost_at_entry)
            && (!needs.cfa || view.has_cfa)
            && (!needs.stack || shift.is_some())
            && (!needs.registers.contains(stack) || shift == Some(0)))
        .then(|| Form::Same(number, shift.filter(|_| needs.stack).unwrap_or(0)));

        let home = expression.plain().and_then(|plain| match plain {
            Plain::Register(reg) => Some(Home::Register(reg)).filter(|_| !pending.is_empty() && reg != stack),
            Plain::Slot(Base::Cfa, offset) => Some(Home::Slot(offset)),
            Plain::Slot(Base::Register(base), offset) => {
                tracker.offset(meant_at, base)?.checked_add(offset).map(Home::Slot).filter(|_| view.also.is_empty())
            }
        });
        let Some(home) = home else {
            let is_in_doubt = view.stale.memory || !view.unsettled.is_empty() || tracker.any_stores(pending);
            return same.filter(|_| !(needs.memory && is_in_doubt));
        };
        // The input's word that a register holds the variable counts only if that register is still right.
        if matches!(home, Home::Register(reg) if tracker.stale[meant_at].registers.contains(reg)) {
            return None;
        }
        match tracker.trace_back(home, self.size, pending)? {
            Home::Register(reg) => (!view.stale.registers.contains(reg)).then_some(Form::Register(reg)),
            Home::Slot(slot) if view.stale.memory || tracker.may_store(&view.unsettled, slot, self.size) => None,
            Home::Slot(slot) => same.or(view.has_cfa.then_some(Form::Slot(slot))),
        }
    }

    pub fn write(&self, context: &Context<'_, 'a>, form: Form) -> Option<Buffer<'a>> {
        let mut out = Buffer::default();
        match form {
            Form::Same(number, shift) => return self.expressions[number].write(shift),
            Form::Register(reg) => match context.program.convention().to_dwarf(reg)?.0 {
                number @ 0..32 => out.byte(dw::DW_OP_reg0.0 + number as u8),
                number => {
                    out.byte(dw::DW_OP_regx.0);
                    out.unsigned(number.into());
                }
            },
            Form::Slot(offset) => {
                out.bytes.extend([dw::DW_OP_call_frame_cfa.0, dw::DW_OP_consts.0]);
                out.signed(offset);
                out.byte(dw::DW_OP_plus.0);
            }
        }
        Some(out)
    }
}
