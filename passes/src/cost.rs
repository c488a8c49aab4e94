//! The price of code and of its unwind rules, in bytes of the final file.

use sotrim_cfg::{BlockId, Inst, Marks, Program, Row, Unwind};
use sotrim_isa::{InstSet, Op};

use crate::{Options, Precision};

pub type Bytes = i64;

#[derive(Clone, Copy)]
pub struct Cost<'a> {
    program: &'a Program,
    precision: Precision,
}

impl<'a> Cost<'a> {
    pub fn new(program: &'a Program, options: &Options) -> Self {
        Cost {
            program,
            precision: options.unwind,
        }
    }

    /// Of an instruction whose operand, if it has one, is far away.
    pub fn op(op: &Op) -> Bytes {
        op.typical_size(false).into()
    }

    pub fn jump(set: InstSet, near: bool) -> Bytes {
        set.isa().jump().typical_size(near).into()
    }

    pub fn inst(inst: &Inst) -> Bytes {
        let size = inst
            .op
            .typical_size(inst.op.flow == sotrim_isa::Flow::Branch);
        Bytes::from(size)
            + if inst.marks.contains(Marks::FENCED) {
                Cost::barrier(inst.op.set)
            } else {
                0
            }
    }

    pub fn barrier(set: InstSet) -> Bytes {
        set.hardening().barrier().iter().map(Cost::op).sum()
    }

    /// Of instructions in a row, with the changes of unwind row between them.
    pub fn insts(&self, insts: &[Inst]) -> Bytes {
        let changes = insts
            .windows(2)
            .map(|pair| self.row_change(pair[0].unwind, pair[1].unwind));
        insts.iter().map(Self::inst).chain(changes).sum()
    }

    pub fn block(&self, block: BlockId) -> Bytes {
        self.insts(&self.program.blocks[block].insts)
    }

    /// Of going from one unwind row to another between two instructions.
    pub fn row_change(&self, from: Unwind, to: Unwind) -> Bytes {
        match (from, to) {
            (Unwind::Row(from), Unwind::Row(to))
                if from != to && self.precision == Precision::Exact =>
            {
                rule_bytes(&self.program.rows[from], &self.program.rows[to])
            }
            _ => 0,
        }
    }
}

/// The length of the call-frame instructions that turn one row into another.
pub fn rule_bytes(from: &Row, to: &Row) -> Bytes {
    const ADVANCE: Bytes = 1;
    ADVANCE
        + from
            .cfi_to(to)
            .map(|instruction| Bytes::from(instruction.typical_size()))
            .sum::<Bytes>()
}
