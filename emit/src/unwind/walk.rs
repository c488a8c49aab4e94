//! Reads the code in address order, and lists where rows change and which handlers cover what.

use sotrim_cfg::{ActionsId, BlockId, Cfa, Handler, IdVec, Program, RowId, Unwind};
use sotrim_isa::stubs::PltFrame;

use super::rows::Rows;
use crate::code::{Body, Code, Item, Unit};
use crate::{Frames, Options, UnwindPrecision};

/// Runs are cut independently, so this many points are also a share of work for one thread.
const POINTS_IN_A_RUN: usize = 8192;

/// A place where the row changes, or where an FDE might start for the sake of the handlers.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    /// The row holds from here on.
    pub at: u64,
    /// It may as well hold from here: any row will do in between.
    pub earliest: u64,
    pub row: RowId,
    pub starts_function: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Propagate,
    Unlisted(ActionsId),
    Land { pad: u64, actions: ActionsId, args_size: u16 },
}

impl Outcome {
    pub fn actions(self) -> Option<ActionsId> {
        match self {
            Outcome::Propagate => None,
            Outcome::Unlisted(actions) | Outcome::Land { actions, .. } => Some(actions),
        }
    }
}

/// Code that an exception may leave. Between sites, an exception table may say anything.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub start: u64,
    /// The first byte that an unwinder may look up: for a call, its last.
    pub first_needed: u64,
    pub end: u64,
    pub outcome: Outcome,
    /// The bounds of its function.
    pub within: (u64, u64),
}

/// Adjacent code that has unwind data. Offsets count from the start of all code.
#[derive(Debug, Default)]
pub struct Run {
    /// The first is at the start.
    pub points: Vec<Point>,
    pub sites: Vec<Site>,
    pub end: u64,
    /// Whether any instruction needs its row or its handler.
    matters: bool,
}

impl Run {
    pub fn offset_of(&self, point: usize) -> u64 {
        self.points.get(point).map_or(self.end, |point| point.at)
    }

    /// The sites that lie at least in part from `start` to `end`.
    pub fn sites_in(&self, start: u64, end: u64) -> &[Site] {
        let sites = &self.sites[self.sites.partition_point(|site| site.end <= start)..];
        &sites[..sites.partition_point(|site| site.start < end)]
    }
}

struct Walker<'a> {
    options: &'a Options,
    entry: RowId,
    blocks: IdVec<BlockId, u64>,
    finished: Vec<Run>,
    run: Run,
    /// The end of the last instruction that needs the current row.
    needed_until: u64,
    /// Whether the last unit had handlers of its own.
    after_handlers: bool,
}

pub fn runs(program: &Program, options: &Options, code: &Code, rows: &mut Rows) -> Vec<Run> {
    let mut walker = Walker {
        options,
        entry: rows.entry,
        blocks: code.block_offsets(),
        finished: Vec::new(),
        run: Run::default(),
        needed_until: 0,
        after_handlers: false,
    };
    // Unwinding would stop at the stub's caller anyway, if no code has a frame.
    let has_frames = |unit: &Unit| match unit.body {
        Body::Opaque(id) => program.data[id].opaque.iter().any(|opaque| !opaque.frames.is_empty()),
        Body::Function(_) | Body::Plt => unit.items.iter().any(|item| item.inst().unwind.row().is_some()),
    };
    let describes_plt = options.unwind_precision == UnwindPrecision::Instructions && code.units.iter().any(has_frames);
    for unit in &code.units {
        if options.frames == Frames::PerFunction || walker.run.points.len() >= POINTS_IN_A_RUN {
            walker.close();
        }
        match unit.body {
            Body::Function(_) => {}
            Body::Opaque(_) => walker.close(),
            Body::Plt if describes_plt => walker.plt(program, unit, &code.plt.frames, rows),
            Body::Plt => walker.close(),
        }
        walker.items(unit);
    }
    walker.close();
    walker.finished
}

impl Walker<'_> {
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
            self.needed_until = if current.is_none() { start } else { self.needed_until };
            let row = row.or(current).unwrap_or(self.entry);
            run.points.push(Point { at: start, earliest: self.needed_until, row, starts_function });
            // The next change may not move before this point, which may become the start of an FDE.
            self.needed_until = start;
        } else if let Some(row) = row.filter(|&row| Some(row) != current) {
            run.points.push(Point { at: start, earliest: self.needed_until, row, starts_function });
        }
        if row.is_some() {
            self.needed_until = end;
            run.matters = true;
        }
        run.end = end;
    }

    fn add_site(&mut self, site: Site) {
        self.run.matters |= site.outcome != Outcome::Propagate;
        match self.run.sites.last_mut() {
            Some(last) if (last.outcome, site.outcome) == (Outcome::Propagate, Outcome::Propagate) => {
                (last.end, last.within.1) = (site.end, site.within.1);
            }
            _ => self.run.sites.push(site),
        }
    }

    fn plt(&mut self, program: &Program, unit: &Unit, frames: &[(u32, PltFrame)], rows: &mut Rows) {
        let within = (unit.offset, unit.offset + unit.body_size);
        for (index, (offset, frame)) in frames.iter().enumerate() {
            let mut row = sotrim_cfg::Row::entry(program.convention());
            match (frame, &mut row.cfa) {
                (PltFrame::Pushed(bytes), Cfa::Offset { offset, .. }) => *offset += i64::from(*bytes),
                (PltFrame::Pushed(_), Cfa::Expression(_)) => {}
                (PltFrame::Expression(expression), cfa) => *cfa = Cfa::Expression(expression.clone()),
            }
            let end = frames.get(index + 1).map_or(within.1, |next| unit.offset + u64::from(next.0));
            let starts_function = index == 0 && std::mem::take(&mut self.after_handlers);
            self.cover(unit.offset + u64::from(*offset), end, Some(rows.all.intern(row)), starts_function);
        }
        let (start, end) = within;
        self.add_site(Site { start, first_needed: start, end, outcome: Outcome::Propagate, within });
    }

    fn items(&mut self, unit: &Unit) {
        let within = (unit.offset, unit.offset + unit.size);
        let has_handlers = unit.items.iter().any(|item| item.inst().handler().actions().is_some());
        let mut starts_function = std::mem::replace(&mut self.after_handlers, has_handlers) || has_handlers;
        for item in &unit.items {
            let inst = item.inst();
            let start = unit.offset + u64::from(item.offset);
            let end = start + u64::from(item.len);
            if inst.unwind == Unwind::Absent {
                self.close();
                continue;
            }
            let outcome = self.outcome(item);
            let exact = self.options.unwind_precision == UnwindPrecision::Instructions || outcome.is_some();
            let row = inst.unwind.row().filter(|_| exact || inst.op.flow.is_call());
            self.cover(start, end, row, std::mem::take(&mut starts_function));
            // A function that had no table let an exception pass from any instruction, as a signal may throw.
            if let Some(outcome) = if has_handlers { outcome } else { Some(Outcome::Propagate) } {
                let first_needed = if has_handlers && inst.op.flow.is_call() { end - 1 } else { start };
                self.add_site(Site { start, first_needed, end, outcome, within });
            }
        }
    }

    fn outcome(&self, item: &Item) -> Option<Outcome> {
        match item.inst().handler() {
            Handler::Propagate => item.inst().op.flow.is_call().then_some(Outcome::Propagate),
            Handler::Never => None,
            Handler::Unlisted(actions) => Some(Outcome::Unlisted(actions)),
            Handler::Land { pad, actions, args_size } => {
                Some(Outcome::Land { pad: self.blocks[pad], actions, args_size })
            }
        }
    }
}
