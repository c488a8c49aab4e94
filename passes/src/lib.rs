//! Rewrites that make a program smaller, and the driver that runs them.
//!
//! Each pass opens with its problem, an example, and why it is sound. The numbered rules are the
//! rules of soundness in `docs/promises.md`. A pass obeys them by asking [`edit::is_movable`] or
//! [`edit::is_ordinary`] before it touches an instruction, and liveness before it takes a register.
//!
//! A pass knows no machine: it asks [`sotrim_isa::Rewrite`] for instructions, and [`cost`] whether
//! a rewrite pays.

mod canonicalize;
mod context;
mod cost;
mod edit;
mod estimate;
mod group;
mod layout;
mod lineage;
mod options;
mod schedule;
mod share;
mod simplify;
pub mod spoil;

use sotrim_cfg::{Marks, Program, Revision};

use context::Context;
pub use options::{Icf, Objective, Options, Precision, SpeedBias, Stacks};
pub use schedule::Pass;
pub use sotrim_cfg::Effort;

/// One run of one pass. A pass may run several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PassRun {
    pub pass: Pass,
    pub rewrites: u64,
}

/// Sees the program after each run of a pass, and may stop the rest with an error.
pub type Observer<'a, E> = &'a mut dyn FnMut(PassRun, &Program) -> Result<(), E>;

/// Runs every pass that `options` allows, in the order that gives the smallest library.
pub fn run<E>(program: &mut Program, options: &Options, observe: Observer<E>) -> Result<(), E> {
    let worth_repeating = if options.stress {
        0
    } else {
        schedule::worth_repeating(program)
    };
    let mut runner = PassRunner::new(program, options, observe);
    for stage in schedule::stages(options.effort) {
        let mut passes = stage.passes.to_vec();
        for _ in 0..stage.most_rounds {
            let (mut again, mut any_rewrote) = (Vec::new(), false);
            for pass in passes {
                let rewrites = runner.run(pass)?;
                any_rewrote |= rewrites > 0;
                if rewrites >= worth_repeating {
                    again.push(pass);
                }
            }
            if !any_rewrote {
                break;
            }
            passes = again;
        }
    }
    runner.finish()
}

/// Runs just these passes, once each.
pub fn run_only<E>(
    program: &mut Program,
    options: &Options,
    passes: &[Pass],
    observe: Observer<E>,
) -> Result<(), E> {
    let mut runner = PassRunner::new(program, options, observe);
    for &pass in passes {
        runner.run(pass)?;
    }
    runner.finish()
}

struct PassRunner<'a, E> {
    program: &'a mut Program,
    context: Context<'a>,
    observe: Observer<'a, E>,
    /// The passes that found nothing to do in the program as it is now.
    idle: Vec<Pass>,
    has_spoilt: bool,
}

impl<'a, E> PassRunner<'a, E> {
    fn new(program: &'a mut Program, options: &'a Options, observe: Observer<'a, E>) -> Self {
        for &function in &options.keep {
            program.mark_function(function, Marks::KEEP);
        }
        PassRunner {
            context: Context::new(program, options),
            program,
            observe,
            idle: Vec::new(),
            has_spoilt: false,
        }
    }

    /// Runs `protect`, which no option turns off, and which needs no fuel.
    fn finish(self) -> Result<(), E> {
        match layout::protect::run(self.program, &self.context.policy) {
            0 => Ok(()),
            rewrites => (self.observe)(
                PassRun {
                    pass: Pass::Protect,
                    rewrites,
                },
                self.program,
            ),
        }
    }

    /// Returns how many rewrites it made.
    fn run(&mut self, pass: Pass) -> Result<u64, E> {
        if !self.context.options.allows(pass) {
            return Ok(0);
        }
        let (before, revision) = (self.context.rewrites(), self.program.blocks.revision());
        if !self.idle.contains(&pass) {
            pass.run(self.program, &mut self.context);
            self.idle.push(pass);
        }
        let rewrites = self.context.rewrites() - before;
        if rewrites > 0 {
            self.idle.clear();
        }
        // What a pass has made unreachable goes at once, so that it is credited to that pass and
        // misleads no other.
        if rewrites > 0
            && pass.can_leave_garbage()
            && self.context.options.allows(Pass::Unreachable)
        {
            simplify::unreachable::sweep(self.program, &mut self.context);
        }
        if rewrites > 0 && !self.has_spoilt && !self.context.options.spoil.is_empty() {
            self.spoil_edit_since(revision);
        }
        (self.observe)(PassRun { pass, rewrites }, self.program)?;
        Ok(rewrites)
    }

    fn spoil_edit_since(&mut self, revision: Revision) {
        let (program, victims) = (&mut *self.program, &self.context.options.spoil);
        let mut edited = program.blocks.edited_since(revision);
        edited.retain(|&block| victims.contains(&program.blocks[block].function));
        self.has_spoilt = spoil::spoil(program, &edited, spoil::Fault::Dropped, 0).is_some();
    }
}
