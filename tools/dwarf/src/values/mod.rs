//! How much of the input's registers and frame the output still shows, at each of its instructions.

mod edits;
mod order;
mod slots;
mod stale;

use std::ops::Range;

use rayon::prelude::*;
use sotrim_cfg::{Origin, Program, Role, Unwind};
use sotrim_emit::{Span, UnwindPrecision};
use sotrim_isa::{Memory, RegSet};

use crate::original::{Original, SiteId};
use crate::placed::{PlacedCode, PlacedInst};
use crate::source::SourceIndex;
use edits::{Edit, writes};
pub use order::Reorderings;
pub use slots::{ValueTracker, VariableHome};
pub use stale::Stale;

/// Each of the places that were merged into an instruction is checked against the others. With more
/// than this, no variable has a location there.
const MOST_MERGED: usize = 256;

/// Some bytes of the output at which registers and stack hold what they held at one place of the
/// input, so that the input's variable locations apply. The other fields list the exceptions.
#[derive(Clone)]
pub struct View {
    pub span: Span,
    /// The byte of the input whose locations apply.
    pub position: u32,
    /// Other places in the function that were merged with it. A location must be the same at them
    /// all.
    pub also: Vec<u32>,
    /// The instruction that is about to run.
    pub site: SiteId,
    /// The instructions that are still to run before `position`, from `site` on.
    pub pending: Vec<SiteId>,
    /// Stores that may have run too early or too late.
    pub unsettled: Vec<SiteId>,
    pub stale: Stale,
    /// What to add to the stack pointer for the input's.
    pub shift: Option<i32>,
    /// Whether a debugger can find the canonical frame address.
    pub has_cfa: bool,
}

pub struct Views<'a> {
    pub tracker: ValueTracker<'a>,
    /// Sorted by position.
    views: Vec<View>,
}

pub struct DebugContext<'a> {
    pub original: &'a Original,
    pub program: &'a Program,
    pub code: &'a PlacedCode,
    pub order: &'a Reorderings,
    pub source: &'a SourceIndex<'a>,
    pub precision: UnwindPrecision,
}

impl<'a> Views<'a> {
    pub fn new(setting: &DebugContext<'a>) -> Views<'a> {
        let DebugContext {
            original,
            program,
            code,
            ..
        } = *setting;
        let edits = edits::find(original, code);
        let tracker = ValueTracker {
            original,
            stale: stale::find(original, &edits, program, code),
            edits,
        };
        let finder = ViewFinder {
            setting,
            tracker: &tracker,
        };
        let mut views: Vec<_> = (0..code.insts.len())
            .into_par_iter()
            .flat_map_iter(|at| finder.views(at))
            .collect();
        views.sort_by_key(|view| view.position);
        Views { tracker, views }
    }

    pub fn within(&self, positions: &Range<u32>) -> &[View] {
        let rest = &self.views[self
            .views
            .partition_point(|view| view.position < positions.start)..];
        &rest[..rest.partition_point(|view| view.position < positions.end)]
    }
}

struct ViewFinder<'a> {
    setting: &'a DebugContext<'a>,
    tracker: &'a ValueTracker<'a>,
}

impl ViewFinder<'_> {
    /// A debugger that is stopped at a call looks at its first byte, and one that is in the callee
    /// at its last.
    fn views(&self, at: usize) -> Vec<View> {
        let inst = &self.setting.code.insts[at];
        let Span { address, size } = inst.span;
        if !inst.op.flow.is_call() {
            return self
                .common(at, inst.span, |role| self.before(inst, role))
                .into_iter()
                .collect();
        }
        let first = self.common(at, Span { address, size: 1 }, |role| {
            self.before(inst, role)
        });
        let rest = self.common(
            at,
            Span {
                address: address + 1,
                size: size - 1,
            },
            |role| self.during(inst, role),
        );
        first.into_iter().chain(rest).collect()
    }

    /// What holds in every role of an instruction. A function that another was folded into simply
    /// runs in its place.
    fn common(&self, at: usize, span: Span, view: impl Fn(&Role) -> Option<View>) -> Option<View> {
        let (original, inst) = (self.setting.original, &self.setting.code.insts[at]);
        let mut roles = inst.roles.iter().filter(|role| !role.is_folded);
        if roles.clone().count() > MOST_MERGED {
            return None;
        }
        let view = |role: &Role| {
            let is_own = !role.in_routine
                && role.inlined_at.is_empty()
                && (!role.is_added || self.leads_in(at, role));
            if is_own { view(role) } else { None }
        };
        let mut common = View {
            span,
            ..view(roles.next()?)?
        };
        for role in roles {
            let other = view(role)?;
            let is_plain = common.pending.is_empty() && other.pending.is_empty();
            if !is_plain || original.function(other.site) != original.function(common.site) {
                return None;
            }
            common.also.push(other.position);
            common.unsettled.extend(other.unsettled);
            common.stale = common.stale.or(other.stale);
            if common.shift != other.shift {
                common.shift = None;
            }
        }
        Some(common)
    }

    /// Whether an added instruction comes before its origin's work: it is the start of a function
    /// that became a stub, or it prepares for an outlined body.
    fn leads_in(&self, at: usize, role: &Role) -> bool {
        let (original, insts) = (self.setting.original, &self.setting.code.insts);
        let block = insts[at].block;
        let is_added = |inst: &PlacedInst| inst.roles.iter().all(|role| role.is_added);
        let is_start = original.block_at(role.origin) == Some(block)
            && (at == 0 || insts[at - 1].block != block);
        let next = insts[at..]
            .iter()
            .take_while(|inst| inst.block == block)
            .find(|inst| !is_added(inst));
        is_start
            || next.is_some_and(|next| {
                next.roles
                    .iter()
                    .any(|it| self.setting.code.entered(it).next() == Some(role.origin))
            })
    }

    fn at_site(&self, inst: &PlacedInst, site: SiteId) -> View {
        let DebugContext {
            original,
            program,
            order,
            precision,
            ..
        } = *self.setting;
        let (convention, old) = (program.convention(), &original.sites[site]);
        let mut stale = self.tracker.stale[site];
        stale.registers |= self.tracker.edits[site].added;
        let mut view = View {
            span: inst.span,
            position: old.origin.0,
            also: Vec::new(),
            site,
            pending: Vec::new(),
            unsettled: Vec::new(),
            stale,
            shift: old
                .offsets
                .stack
                .zip(inst.offsets.stack)
                .map(|(old, new)| old.wrapping_sub(new)),
            has_cfa: match inst.unwind {
                Unwind::Row(_) if !program.arch.has_exception_index() => {
                    precision == UnwindPrecision::Instructions
                }
                Unwind::DontCare if !program.arch.has_exception_index() => false,
                _ => inst.offsets.stack.or(inst.offsets.frame).is_some(),
            },
        };
        let passed = order.passed.get(&old.origin);
        if let Some(passed) = passed {
            view.stale.registers |= passed.writes;
            self.unsettle(&mut view, &passed.origins);
        }
        // Only where calls push their return address do passes move the stack pointer on its own.
        if convention.link.is_some()
            && passed.is_none()
            && old.offsets.stack.or(inst.offsets.stack).is_none()
        {
            view.shift = Some(0);
        }
        view.stale.registers -= convention.stack_pointer.into();
        view
    }

    /// Distrusts what these instructions write, since it is not known whether they have run.
    fn unsettle(&self, view: &mut View, origins: &[Origin]) {
        let original = self.setting.original;
        for site in origins.iter().filter_map(|&origin| original.site(origin)) {
            let Edit { extra, added, .. } = self.tracker.edits[site];
            view.stale.registers |= writes(original, site) | extra | added;
            if original
                .op(site)
                .is_some_and(|op| op.effects.memory == Memory::Write)
            {
                view.unsettled.push(site);
            }
        }
    }

    /// A call of an outlined body has the line of the call that ends the body, and so the locations
    /// of that line.
    fn before(&self, inst: &PlacedInst, role: &Role) -> Option<View> {
        let DebugContext {
            original, source, ..
        } = *self.setting;
        let own = original.site(role.origin)?;
        let lead = self
            .setting
            .code
            .entered(role)
            .take_while(|&origin| origin != role.origin);
        let mut lead: Vec<SiteId> = lead
            .map(|origin| original.site(origin))
            .collect::<Option<_>>()?;
        if lead.iter().any(|&site| self.tracker.edits[site].is_inlined) {
            return None;
        }
        lead.retain(|&site| original.function(site) == original.function(own));
        let mut view = self.at_site(inst, lead.first().copied().unwrap_or(own));
        let line = |site: SiteId| {
            source
                .row_at(original.sites[site].origin.0)
                .map(|row| row.position.line())
        };
        let mut shown = own;
        while let Some(earlier) = lead.pop_if(|site| line(*site) == line(own)) {
            shown = earlier;
        }
        if !lead.is_empty() {
            let later = self.at_site(inst, shown);
            view.unsettled.extend(later.unsettled);
            view.stale.memory |= later.stale.memory;
            let moved = self.setting.order.passed.get(&original.sites[shown].origin);
            view.stale.registers |= moved.map_or(RegSet::EMPTY, |passed| passed.writes);
            (view.position, view.pending) = (later.position, lead);
        }
        Some(view)
    }

    fn during(&self, inst: &PlacedInst, role: &Role) -> Option<View> {
        let original = self.setting.original;
        let site = original.site(role.origin)?;
        let mut view = self.at_site(inst, site);
        view.has_cfa |=
            inst.unwind.row().is_some() && !self.setting.program.arch.has_exception_index();
        let call = original.op(site).filter(|op| op.flow.is_call());
        if let Some(call) = call {
            (view.position, view.shift) = (view.position + call.code.len() as u32 - 1, Some(0));
        }
        // The same return address shows while an outlined body runs, and once its last call has
        // taken over.
        let body = self
            .setting
            .code
            .entered(role)
            .filter(|&origin| call.is_none() || origin != role.origin);
        self.unsettle(&mut view, &Vec::from_iter(body));
        view.stale.registers -= self.setting.program.convention().stack_pointer.into();
        Some(view)
    }
}
