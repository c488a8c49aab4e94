//! Rewrites that make a program smaller, one module a pass.
//!
//! Each opens with the rules of soundness that it relies on, by their numbers in `docs/promises.md`. It obeys them by
//! asking [`edit::is_loose`] and [`edit::is_ordinary`] before it touches an instruction, and the model's liveness before
//! it takes a register.
//!
//! A pass knows no machine: it asks [`sotrim_isa::Rewrite`] for instructions, and [`cost`] whether a rewrite pays.

mod canonicalize;
mod closed;
mod context;
mod cost;
mod edit;
mod layout;
mod lineage;
mod options;
mod saves;
mod schedule;
mod share;
mod simplify;

use sotrim_cfg::{Marks, Program};

use context::Context;
pub use options::{Icf, Objective, Options, Precision, SpeedBias};
pub use schedule::Pass;
pub use sotrim_cfg::Effort;

/// One run of one pass. A pass may run several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    pub pass: Pass,
    pub rewrites: u64,
}

/// Sees the program after each run of a pass, and may stop the rest with an error.
pub type Observer<'a, E> = &'a mut dyn FnMut(Step, &Program) -> Result<(), E>;

/// Runs every pass that `options` allows, in the order that gives the smallest library.
pub fn run<E>(program: &mut Program, options: &Options, observe: Observer<E>) -> Result<(), E> {
    let worth_repeating = if options.stress { 0 } else { schedule::worth_repeating(program) };
    let stages = schedule::stages(options.effort, program);
    let mut runner = Runner::new(program, options, observe);
    for stage in stages {
        let mut passes = stage.passes.to_vec();
        for _ in 0..stage.most_rounds {
            let rewrites = passes.iter().map(|&pass| runner.run(pass)).collect::<Result<Vec<_>, E>>()?;
            if rewrites.iter().all(|&count| count == 0) {
                break;
            }
            let fruitful = passes.into_iter().zip(rewrites).filter(|&(_, count)| count >= worth_repeating);
            passes = fruitful.map(|(pass, _)| pass).collect();
        }
    }
    runner.finish()
}

/// Runs just these passes, once each.
pub fn run_only<E>(program: &mut Program, options: &Options, passes: &[Pass], observe: Observer<E>) -> Result<(), E> {
    let mut runner = Runner::new(program, options, observe);
    passes.iter().try_for_each(|&pass| runner.run(pass).map(drop))?;
    runner.finish()
}

struct Runner<'a, E> {
    program: &'a mut Program,
    context: Context<'a>,
    observe: Observer<'a, E>,
    /// The passes that found nothing to do in the program as it is now.
    idle: Vec<Pass>,
}

impl<'a, E> Runner<'a, E> {
    fn new(program: &'a mut Program, options: &'a Options, observe: Observer<'a, E>) -> Self {
        for &function in &options.keep {
            program.mark_function(function, Marks::KEEP);
        }
        Runner { context: Context::new(program, options), program, observe, idle: Vec::new() }
    }

    /// No option turns this off, and it needs no fuel.
    fn finish(self) -> Result<(), E> {
        match layout::protect::run(self.program, &self.context.habits) {
            0 => Ok(()),
            rewrites => (self.observe)(Step { pass: Pass::Protect, rewrites }, self.program),
        }
    }

    /// Returns how many rewrites it made.
    fn run(&mut self, pass: Pass) -> Result<u64, E> {
        if !self.context.options.allows(pass) {
            return Ok(0);
        }
        let before = self.context.rewrites();
        if !self.idle.contains(&pass) {
            pass.run(self.program, &mut self.context);
            self.idle.push(pass);
        }
        let rewrites = self.context.rewrites() - before;
        if rewrites > 0 {
            self.idle.clear();
        }
        // What a pass cuts off goes at once, so that it is credited to that pass and misleads no other.
        if rewrites > 0 && pass.can_cut_off() && self.context.options.allows(Pass::Unreachable) {
            simplify::unreachable::sweep(self.program);
        }
        (self.observe)(Step { pass, rewrites }, self.program)?;
        Ok(rewrites)
    }
}
