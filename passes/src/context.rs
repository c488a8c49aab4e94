//! The one gate that every rewrite goes through.

use crate::Options;
use crate::cost::Bytes;

pub struct Context<'a> {
    pub options: &'a Options,
    rewrites: u64,
}

impl<'a> Context<'a> {
    pub fn new(options: &'a Options) -> Self {
        Context { options, rewrites: 0 }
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
