//! Reads the code in address order, and lists where rows change and which handlers cover what.

use sotrim_cfg::{ActionsId, BlockId, Cfa, Handler, IdVec, Program, RowId, Unwind};
use sotrim_isa::stubs::PltFrame;

use super::rows::CfiRows;
use crate::code::{Item, LayoutUnit, OutputCode, UnitBody};
use crate::{FdeScope, Options, UnwindPrecision};

/// Runs are cut independently, so this many points are also a share of work for one thread.
const POINTS_IN_A_RUN: usize = 8192;

/// A place where the row changes, or where an FDE might start for the sake of the handlers.
#[derive(Clone, Copy, Debug)]
pub struct RowPoint {
    /// The row holds from here on.
    pub at: u64,
    /// The change may be written as early as this, since the instructions up to `at` need no
    /// particular row.
    pub earliest: u64,
    pub row: RowId,
    pub starts_function: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ThrowOutcome {
    Propagate,
    Unlisted(ActionsId),
    Land {
        pad: u64,
        actions: ActionsId,
        args_size: u16,
    },
}

impl ThrowOutcome {
    pub fn actions(self) -> Option<ActionsId> {
        match self {
            ThrowOutcome::Propagate => None,
            ThrowOutcome::Unlisted(actions) | ThrowOutcome::Land { actions, .. } => Some(actions),
        }
    }
}

/// Code that an exception may leave. Between sites, an exception table may say anything.
#[derive(Clone, Copy, Debug)]
pub struct ThrowSite {
    pub start: u64,
    /// The first byte that an unwinder may look up: for a call, its last.
    pub first_needed: u64,
    pub end: u64,
    pub outcome: ThrowOutcome,
    /// The bounds of its function.
    pub within: (u64, u64),
}

/// Adjacent code that has unwind data. Offsets count from the start of all code.
#[derive(Debug, Default)]
pub struct CodeRun {
    /// The first is at the start.
    pub points: Vec<RowPoint>,
    pub sites: Vec<ThrowSite>,
    pub end: u64,
    /// Whether any instruction needs its row or its handler.
    matters: bool,
}

impl CodeRun {
    pub fn offset_of(&self, point: usize) -> u64 {
        self.points.get(point).map_or(self.end, |point| point.at)
    }

    /// The sites that lie at least in part from `start` to `end`.
    pub fn sites_in(&self, start: u64, end: u64) -> &[ThrowSite] {
        let sites = &self.sites[self.sites.partition_point(|site| site.end <= start)..];
        &sites[..sites.partition_point(|site| site.start < end)]
    }
}

struct CodeWalker<'a> {
    options: &'a Options,
    entry: RowId,
    blocks: IdVec<BlockId, u64>,
    finished: Vec<CodeRun>,
    run: CodeRun,
    /// The end of the last instruction that needs the current row.
    needed_until: u64,
    /// Whether the last unit had handlers of its own.
    after_handlers: bool,
}

pub fn runs(
    program: &Program,
    options: &Options,
    code: &OutputCode,
    rows: &mut CfiRows,
) -> Vec<CodeRun> {
    let mut walker = CodeWalker {
        options,
        entry: rows.entry,
        blocks: code.block_offsets(),
        finished: Vec::new(),
        run: CodeRun::default(),
        needed_until: 0,
        after_handlers: false,
    };
    // Unwinding would stop at the stub's caller anyway, if no code has a frame.
    let has_frames = |unit: &LayoutUnit| match unit.body {
        UnitBody::Opaque(id) => program.data[id]
            .opaque
            .iter()
            .any(|opaque| !opaque.frames.is_empty()),
        UnitBody::Function(_) | UnitBody::Plt => unit
            .items
            .iter()
            .any(|item| item.inst().unwind.row().is_some()),
    };
    let describes_plt = options.unwind_precision == UnwindPrecision::Instructions
        && code.units.iter().any(has_frames);
    for unit in &code.units {
        if options.frames == FdeScope::PerFunction
            || unit.follows_pinned
            || walker.run.points.len() >= POINTS_IN_A_RUN
        {
            walker.close();
        }
        match unit.body {
            UnitBody::Function(_) => {}
            UnitBody::Opaque(_) => walker.close(),
            UnitBody::Plt if describes_plt => walker.plt(program, unit, &code.plt.frames, rows),
            UnitBody::Plt => walker.close(),
        }
        walker.items(unit);
    }
    walker.close();
    walker.finished
}

impl CodeWalker<'_> {
    fn close(&mut self) {
        let run = std::mem::take(&mut self.run);
        if run.matters {
            self.finished.push(run);
        }
    }

    /// Adds code that needs `row`, or any row.
    fn cover(&mut self, start: u64, end: u64, row: Option<RowId>, starts_function: bool) {
        let run = &mut self.run;
        let current = run.points.last().map(|point| point.row);
        if current.is_none() || starts_function {
            if current.is_none() {
                self.needed_until = start;
            }
            let row = row.or(current).unwrap_or(self.entry);
            run.points.push(RowPoint {
                at: start,
                earliest: self.needed_until,
                row,
                starts_function,
            });
            // The next change may not move before this point, which may become the start of an FDE.
            self.needed_until = start;
        } else if let Some(row) = row
            && Some(row) != current
        {
            run.points.push(RowPoint {
                at: start,
                earliest: self.needed_until,
                row,
                starts_function,
            });
        }
        if row.is_some() {
            self.needed_until = end;
            run.matters = true;
        }
        run.end = end;
    }

    fn add_site(&mut self, site: ThrowSite) {
        self.run.matters |= site.outcome != ThrowOutcome::Propagate;
        match self.run.sites.last_mut() {
            Some(last)
                if (last.outcome, site.outcome)
                    == (ThrowOutcome::Propagate, ThrowOutcome::Propagate) =>
            {
                (last.end, last.within.1) = (site.end, site.within.1);
            }
            _ => self.run.sites.push(site),
        }
    }

    fn plt(
        &mut self,
        program: &Program,
        unit: &LayoutUnit,
        frames: &[(u32, PltFrame)],
        rows: &mut CfiRows,
    ) {
        let within = (unit.offset, unit.offset + unit.body_size);
        for (index, (offset, frame)) in frames.iter().enumerate() {
            let mut row = sotrim_cfg::Row::entry(program.convention());
            match (frame, &mut row.cfa) {
                (PltFrame::Pushed(bytes), Cfa::Offset { offset, .. }) => {
                    *offset += i64::from(*bytes)
                }
                (PltFrame::Pushed(_), Cfa::Expression(_)) => {}
                (PltFrame::Expression(expression), cfa) => {
                    *cfa = Cfa::Expression(expression.clone())
                }
            }
            let end = frames
                .get(index + 1)
                .map_or(within.1, |next| unit.offset + u64::from(next.0));
            let starts_function = index == 0 && std::mem::take(&mut self.after_handlers);
            self.cover(
                unit.offset + u64::from(*offset),
                end,
                Some(rows.all.intern(row)),
                starts_function,
            );
        }
        let (start, end) = within;
        self.add_site(ThrowSite {
            start,
            first_needed: start,
            end,
            outcome: ThrowOutcome::Propagate,
            within,
        });
    }

    fn items(&mut self, unit: &LayoutUnit) {
        let within = (unit.offset, unit.offset + unit.size);
        let has_handlers = unit
            .items
            .iter()
            .any(|item| item.inst().handler().actions().is_some());
        // A function with handlers may need an exception table of its own, so an FDE may start
        // before it and after it.
        let mut starts_function = self.after_handlers || has_handlers;
        self.after_handlers = has_handlers;
        for item in &unit.items {
            let inst = item.inst();
            let start = unit.offset + u64::from(item.offset);
            let end = start + u64::from(item.len);
            if inst.unwind == Unwind::Absent {
                self.close();
                continue;
            }
            let outcome = self.outcome(item);
            let exact =
                self.options.unwind_precision == UnwindPrecision::Instructions || outcome.is_some();
            let row = if exact || inst.op.flow.is_call() {
                inst.unwind.row()
            } else {
                None
            };
            self.cover(start, end, row, std::mem::take(&mut starts_function));
            // A function that had no table let an exception pass from any instruction, as a signal
            // may throw.
            let outcome = if has_handlers {
                outcome
            } else {
                Some(ThrowOutcome::Propagate)
            };
            if let Some(outcome) = outcome {
                let first_needed = if has_handlers && inst.op.flow.is_call() {
                    end - 1
                } else {
                    start
                };
                self.add_site(ThrowSite {
                    start,
                    first_needed,
                    end,
                    outcome,
                    within,
                });
            }
        }
    }

    fn outcome(&self, item: &Item) -> Option<ThrowOutcome> {
        match item.inst().handler() {
            Handler::Propagate => item
                .inst()
                .op
                .flow
                .is_call()
                .then_some(ThrowOutcome::Propagate),
            Handler::Never => None,
            Handler::Unlisted(actions) => Some(ThrowOutcome::Unlisted(actions)),
            Handler::Land {
                pad,
                actions,
                args_size,
            } => Some(ThrowOutcome::Land {
                pad: self.blocks[pad],
                actions,
                args_size,
            }),
        }
    }
}
