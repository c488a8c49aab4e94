//! What iced says of an instruction, kept with its [`Op`]. The passes ask again for each place
//! where it stands.

use std::sync::OnceLock;

use iced_x86::{Instruction, OpAccess};

use super::decode::ParsedInstruction;
use super::form::Form;
use super::{X86, effects, rewrite};
use crate::{Field, Mobility, Op, RegSet};

struct OpDetail {
    parsed: ParsedInstruction,
    free_form: OnceLock<Option<Box<Form>>>,
    shortest_encoding: OnceLock<Option<Op>>,
    usage: OnceLock<RegisterUsage>,
}

#[derive(Clone, Copy)]
pub(super) struct RegisterUsage {
    /// The general registers that it uses whatever its operands are.
    pub implied: RegSet,
    /// For each operand.
    pub accesses: [OpAccess; 5],
}

impl X86 {
    fn detail(&self, op: &Op) -> &'static OpDetail {
        op.detail(|| OpDetail {
            parsed: self
                .parse(&op.code)
                .expect("an instruction was decoded when it was made"),
            free_form: OnceLock::new(),
            shortest_encoding: OnceLock::new(),
            usage: OnceLock::new(),
        })
    }

    pub(super) fn parsed(&self, op: &Op) -> &'static ParsedInstruction {
        &self.detail(op).parsed
    }

    pub(super) fn instruction(&self, op: &Op) -> Instruction {
        self.parsed(op).instruction
    }

    /// The form of an instruction that a rewrite may replace.
    pub(super) fn free_form(&self, op: &Op) -> Option<&'static Form> {
        let operand_is_address = op.fixup.is_none_or(|fixup| fixup.field == Field::Word(4));
        if op.effects.mobility != Mobility::Free || !operand_is_address {
            return None;
        }
        let detail = self.detail(op);
        detail
            .free_form
            .get_or_init(|| self.form_of(&detail.parsed.instruction).map(Box::new))
            .as_deref()
    }

    /// The same instruction in the shortest encoding that we know of.
    pub(super) fn shortest_encoding(&self, op: &Op) -> Option<Op> {
        let detail = self.detail(op);
        *detail
            .shortest_encoding
            .get_or_init(|| self.rebuild(&detail.parsed.instruction, op.fixup))
    }

    pub(super) fn usage(&self, op: &Op) -> RegisterUsage {
        let detail = self.detail(op);
        let instruction = &detail.parsed.instruction;
        *detail.usage.get_or_init(|| RegisterUsage {
            implied: rewrite::implied(instruction),
            accesses: effects::with_info(instruction, |info| {
                std::array::from_fn(|index| info.op_access(index as u32))
            }),
        })
    }
}
