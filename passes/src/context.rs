//! The one gate that every rewrite goes through.

use sotrim_cfg::intent::Habits;
use sotrim_cfg::{BlockId, Heat, Inst, Marks, Program};

use crate::Options;
use crate::cost::Bytes;

/// Assembly is mostly written for speed, whatever an estimate makes of it.
const HANDWRITTEN_HEAT: f32 = 2.0;

pub struct Context<'a> {
    pub options: &'a Options,
    pub habits: Habits,
    heat: Heat,
    rewrites: u64,
}

impl<'a> Context<'a> {
    pub fn new(program: &Program, options: &'a Options) -> Self {
        let heat = if options.speed_bias.0 == 0 { Heat::default() } else { Heat::new(program, &options.counts) };
        Context { options, habits: Habits::new(program), heat, rewrites: 0 }
    }

    /// What one more taken jump costs each time `inst` runs, as the bytes that would make up for it.
    pub fn jump_price(&self, inst: &Inst) -> Bytes {
        let least = if inst.marks.contains(Marks::HANDWRITTEN) { HANDWRITTEN_HEAT } else { 0.0 };
        (self.heat.of(inst).max(least) * f32::from(self.options.speed_bias.0)) as Bytes
    }

    pub fn jump_price_at(&self, program: &Program, block: BlockId) -> Bytes {
        program.first_inst(block).map_or(0, |first| self.jump_price(first))
    }

    pub fn rewrites(&self) -> u64 {
        self.rewrites
    }

    pub fn pays(&self, saving: Bytes) -> bool {
        saving > 0 || self.options.stress
    }

    /// Counts one rewrite. The caller makes it only if this says so.
    #[must_use]
    pub fn allow(&mut self) -> bool {
        self.allow_together(1)
    }

    /// Counts rewrites that cannot be made apart.
    #[must_use]
    pub fn allow_together(&mut self, count: u64) -> bool {
        let allowed = self.options.fuel.is_none_or(|fuel| self.rewrites < fuel);
        self.rewrites += if allowed { count } else { 0 };
        allowed
    }
}
