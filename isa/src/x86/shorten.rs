//! Shorter instructions with the same result.

use super::X86;
use crate::{Mobility, Op, RegSet};

impl X86 {
    pub(super) fn shortened(&self, op: &Op, _dead: RegSet) -> Option<Op> {
        if op.effects.mobility == Mobility::Pinned || op.flow.is_direct() {
            return None;
        }
        self.rebuild(&self.instruction(op), op.fixup).filter(|new| new.code.len() < op.code.len())
    }
}
