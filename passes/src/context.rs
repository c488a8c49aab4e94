//! What the passes share: the cached analyses, the price of time, and the gate that every rewrite
//! goes through.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use sotrim_cfg::intent::HardeningPolicy;
use sotrim_cfg::{Analyses, BlockId, Heat, Inst, Marks, Program};

use crate::Options;
use crate::cost::Bytes;
use crate::estimate::{LayoutEstimate, LayoutEstimator};

/// Assembly is mostly written for speed, whatever an estimate makes of it.
const HANDWRITTEN_HEAT: f32 = 2.0;

/// Items differ much in size, so tasks must be short.
const ITEMS_A_TASK: usize = 8;

/// Counts one rewrite, and says whether `--fuel` allows it. The caller makes the rewrite exactly if
/// so.
pub type Allow<'a> = &'a mut dyn FnMut() -> bool;

pub struct Context<'a> {
    pub options: &'a Options,
    pub policy: HardeningPolicy,
    pub analyses: Analyses,
    estimator: LayoutEstimator,
    heat: Heat,
    rewrites: u64,
}

impl<'a> Context<'a> {
    pub fn new(program: &Program, options: &'a Options) -> Self {
        let mut analyses = Analyses::default();
        let heat = || match options.speed_bias.0 {
            0 => Heat::default(),
            _ => Heat::new(program, &options.counts, &mut analyses),
        };
        let (heat, policy) = rayon::join(heat, || HardeningPolicy::new(program));
        Context {
            options,
            policy,
            analyses,
            estimator: LayoutEstimator::default(),
            heat,
            rewrites: 0,
        }
    }

    pub fn layout_estimate(&mut self, program: &Program) -> Arc<LayoutEstimate> {
        let order = self.analyses.block_order(program);
        self.estimator.estimate(program, order)
    }

    /// The blocks of the output that pass a test, in layout order. They are tested in parallel.
    pub fn find_blocks(
        &mut self,
        program: &Program,
        test: impl Fn(BlockId) -> bool + Sync,
    ) -> Vec<BlockId> {
        let order = self.analyses.block_order(program);
        order
            .par_iter()
            .copied()
            .filter(|&block| test(block))
            .collect()
    }

    /// What one more taken jump costs each time `inst` runs, as the bytes that would make up for
    /// it.
    #[inline]
    pub fn jump_price(&self, inst: &Inst) -> Bytes {
        let least = if inst.marks.contains(Marks::HANDWRITTEN) {
            HANDWRITTEN_HEAT
        } else {
            0.0
        };
        (self.heat.of(inst).max(least) * f32::from(self.options.speed_bias.0)) as Bytes
    }

    pub fn jump_price_at(&self, program: &Program, block: BlockId) -> Bytes {
        program
            .first_inst(block)
            .map_or(0, |first| self.jump_price(first))
    }

    pub fn pays(&self, saving: Bytes) -> bool {
        saving > 0 || self.options.stress
    }

    pub fn rewrites(&self) -> u64 {
        self.rewrites
    }

    /// See [`Allow`].
    #[must_use]
    pub fn allow(&mut self) -> bool {
        self.allow_together(1)
    }

    /// The same for rewrites that cannot be made apart.
    #[must_use]
    pub fn allow_together(&mut self, count: u64) -> bool {
        let allowed = self.options.fuel.is_none_or(|fuel| self.rewrites < fuel);
        if allowed {
            self.rewrites += count;
        }
        allowed
    }

    /// Plans the rewrites of independent items in parallel, and gives the plans in the order of the
    /// items. With `--fuel` the items take turns, so that the fuel always runs out at the same
    /// rewrite.
    pub fn plan_each<T: Send, R: Send>(
        &mut self,
        items: Vec<T>,
        plan: impl Fn(&Context, T, Allow) -> R + Sync,
    ) -> Vec<R> {
        let rewrites = AtomicU64::new(self.rewrites);
        let plan_one = |item: T| {
            let left = self.options.fuel.map_or(u64::MAX, |fuel| {
                fuel.saturating_sub(rewrites.load(Ordering::Relaxed))
            });
            let mut made = 0;
            let planned = plan(self, item, &mut || {
                let allowed = made < left;
                made += u64::from(allowed);
                allowed
            });
            if made > 0 {
                rewrites.fetch_add(made, Ordering::Relaxed);
            }
            planned
        };
        let plans = match self.options.fuel {
            Some(_) => items.into_iter().map(plan_one).collect(),
            None => items
                .into_par_iter()
                .with_max_len(ITEMS_A_TASK)
                .map(plan_one)
                .collect(),
        };
        self.rewrites = rewrites.into_inner();
        plans
    }
}
