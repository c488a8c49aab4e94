//! What each pass saves, in bytes of the file.
//!
//! Writing the file after every pass would take several times as long as the link. So it is written
//! only before the first pass and after the last, which gives the exact total. The [size
//! model](super::size_model) shares that out.

use sotrim_cfg::Program;
use sotrim_passes::{Pass, PassRun};

use super::size_model::{self, Estimate};
use crate::PassReport;

/// Most runs of a pass only repeat it, and find next to nothing. A run is not measured if, going by
/// that pass's earlier ones, it saved no more than one part in this many of all that is saved so
/// far.
const NEGLIGIBLE_PARTS: i64 = 300;

pub struct Meter<'a> {
    formats: &'a sotrim_emit::Options,
    /// The file's size with no pass run. `None` if that cannot be written: dead code may hold
    /// references that a library cannot have.
    pub baseline: Option<u64>,
    /// The size that the next saving counts from.
    latest: i64,
    /// What the best order would save on the input. `None` once the layout pass has run and got the
    /// credit for it.
    ///
    /// A pass leaves its new blocks in any order, and the layout removes the jumps that this costs.
    /// So until then, each size is the one that the best order would give.
    owed_to_layout: Option<i64>,
    passes: Vec<PassReport>,
}

impl<'a> Meter<'a> {
    pub fn new(
        passes: &sotrim_passes::Options,
        formats: &'a sotrim_emit::Options,
        program: &Program,
    ) -> Meter<'a> {
        let baseline = sotrim_emit::write(program, formats)
            .ok()
            .map(|image| image.bytes.len() as u64);
        let Estimate {
            bytes,
            avoidable_bytes,
        } = size_model::estimate(program, formats);
        // Fuel may run out before the layout.
        let expects_layout = passes.fuel.is_none() && !passes.disabled.contains(&Pass::Layout);
        let owed_to_layout = expects_layout.then_some(avoidable_bytes);
        Meter {
            formats,
            baseline,
            latest: bytes - owed_to_layout.unwrap_or(0),
            owed_to_layout,
            passes: Vec::new(),
        }
    }

    /// Credits `step`, which left `program`.
    pub fn observe(&mut self, step: PassRun, program: &Program) {
        let name = step.pass.name();
        let index = self
            .passes
            .iter()
            .position(|known| known.name == name)
            .unwrap_or(self.passes.len());
        if index == self.passes.len() {
            self.passes.push(PassReport {
                name: name.into(),
                rewrites: 0,
                bytes_saved: 0,
            });
        }
        if step.rewrites == 0 {
            return;
        }
        let saved = match self.negligible_saving(step, &self.passes[index]) {
            Some(saved) => {
                self.latest -= saved;
                saved
            }
            None => self.measure(step.pass, program),
        };
        self.passes[index].rewrites += step.rewrites;
        self.passes[index].bytes_saved += saved;
    }

    /// What `step` saved at the rate of its pass's `earlier` runs, if that is too little to
    /// measure.
    fn negligible_saving(&self, step: PassRun, earlier: &PassReport) -> Option<i64> {
        if earlier.rewrites == 0 || step.pass == Pass::Layout {
            return None;
        }
        let saved = earlier.bytes_saved * step.rewrites as i64 / earlier.rewrites as i64;
        let so_far: i64 = self.passes.iter().map(|pass| pass.bytes_saved).sum();
        (saved.abs() * NEGLIGIBLE_PARTS <= so_far).then_some(saved)
    }

    /// What the model says that `pass` has just saved.
    fn measure(&mut self, pass: Pass, program: &Program) -> i64 {
        let mut saved = 0;
        if pass == Pass::Layout {
            saved = self.owed_to_layout.take().unwrap_or(0);
        }
        let Estimate {
            bytes,
            avoidable_bytes,
        } = size_model::estimate(program, self.formats);
        let now = if self.owed_to_layout.is_some() {
            bytes - avoidable_bytes
        } else {
            bytes
        };
        saved += self.latest - now;
        self.latest = now;
        saved
    }

    /// `final_bytes` is the file's size after the last pass, without debug information.
    pub fn finish(mut self, final_bytes: u64) -> Vec<PassReport> {
        if let Some(baseline) = self.baseline {
            scale(&mut self.passes, baseline as i64 - final_bytes as i64);
        }
        self.passes
    }
}

/// Makes the savings add up to `total`. Each pass that rewrote anything takes a share of the
/// difference in proportion to its estimate.
fn scale(passes: &mut [PassReport], total: i64) {
    // A pass whose estimate is zero still counts, so that some pass can always take the difference.
    let weight = |pass: &PassReport| i128::from(pass.bytes_saved.abs().max(1));
    let mut active: Vec<_> = passes.iter_mut().filter(|pass| pass.rewrites > 0).collect();
    let mut difference = total - active.iter().map(|pass| pass.bytes_saved).sum::<i64>();
    let mut weights: i128 = active.iter().map(|pass| weight(pass)).sum();
    for pass in &mut active {
        let share = (i128::from(difference) * weight(pass) / weights) as i64;
        weights -= weight(pass);
        difference -= share;
        pass.bytes_saved += share;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scaled(estimates: &[(u64, i64)], total: i64) -> Vec<i64> {
        let report = |&(rewrites, bytes_saved)| PassReport {
            name: String::new(),
            rewrites,
            bytes_saved,
        };
        let mut passes: Vec<_> = estimates.iter().map(report).collect();
        scale(&mut passes, total);
        passes.iter().map(|pass| pass.bytes_saved).collect()
    }

    #[test]
    fn savings_are_scaled_to_the_exact_total_and_an_idle_pass_gets_none() {
        assert_eq!(scaled(&[(5, 300), (0, 0), (1, 100)], 440), [330, 0, 110]);
        assert_eq!(scaled(&[(5, 300), (1, -100)], 240), [330, -90]);
        assert_eq!(scaled(&[(1, 0), (1, 0), (0, 0)], -7), [-3, -4, 0]);
    }
}
