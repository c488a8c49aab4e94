//! Makes the instructions of the model, once it is decided what becomes of each machine
//! instruction.

use super::super::insn::{Body, Insn};
use super::super::sequence::can_follow;
use super::graph::Predecessors;
use super::{
    Arm, Disposition, Field, FunctionReader, PlacedInsn, ReadInst, ReadOperand, UnreadableCode,
};
use crate::nzcv::{ALWAYS, NZCV};
use crate::{Code, Flow, Isa, Op};

const LONGEST_RUN: usize = 32;

impl PlacedInsn {
    /// Whether it can keep its condition without a branch around it.
    fn stays_conditional(&self) -> bool {
        self.disposition == Disposition::Keep && can_follow(self.arm, &[], &self.insn)
    }

    fn item(&self, op: Op, operand: ReadOperand) -> ReadInst {
        ReadInst {
            offset: self.start,
            len: (self.end - self.start) as u8,
            op,
            operand,
            raw: None,
        }
    }
}

/// Gives several items the bytes of one instruction: one each, and the rest to the last.
fn share_bytes(items: &mut [ReadInst]) {
    let count = items.len() as u8;
    for (item, number) in items.iter_mut().zip(0..) {
        item.offset += u32::from(number);
        item.len = if number + 1 == count {
            item.len - number
        } else {
            1
        };
    }
}

fn branch(arm: Arm, condition: u32) -> Option<Op> {
    arm.make(
        Insn {
            condition,
            body: Body::Jump(0),
        },
        Some(Field::Branch),
    )
}

/// Adds as much of an IT block as one instruction of the model can hold. Returns how much that is.
fn add_block(block: &[PlacedInsn], items: &mut Vec<ReadInst>) -> Option<usize> {
    let insns: Vec<Insn> = block
        .iter()
        .take_while(|node| node.stays_conditional())
        .map(|node| node.insn)
        .collect();
    let first = &block[0];
    let (count, op) = (1..=insns.len())
        .rev()
        .find_map(|count| Some((count, first.arm.make_all(&insns[..count], None, None)?)))?;
    items.push(ReadInst {
        len: (block[count - 1].end - first.start) as u8,
        ..first.item(op, ReadOperand::None)
    });
    Some(count)
}

impl FunctionReader<'_> {
    pub(super) fn items(&self, graph: &Predecessors) -> Result<Vec<ReadInst>, UnreadableCode> {
        let mut items = Vec::with_capacity(self.nodes.len());
        let mut index = 0;
        while let Some(first) = self.nodes.get(index) {
            let run = self.run_under_one_condition(graph, index);
            let needs_branch = |node: &PlacedInsn| {
                !node.stays_conditional() && node.disposition != Disposition::Drop
            };
            let used = match first.insn.body {
                _ if first.insn.condition == ALWAYS => self.add_unconditional(first, &mut items),
                Body::Jump(_) => self.add_branch(first, &mut items),
                _ if run.iter().any(needs_branch) => self.add_skipped(run, &mut items),
                _ if first.disposition == Disposition::Drop => {
                    self.add_unconditional(first, &mut items)
                }
                _ => add_block(
                    &self.nodes[index..][..=first.rest_of_block.map_or(0, usize::from)],
                    &mut items,
                ),
            };
            index += used.ok_or(first.unknown())?;
        }
        Ok(items)
    }

    /// The instructions from `first` on that either all run or all do not.
    ///
    /// A conditional epilogue may fill several IT blocks, and its frame adds up only if they count
    /// as one.
    fn run_under_one_condition(&self, graph: &Predecessors, first: usize) -> &[PlacedInsn] {
        let follows = |&index: &usize| {
            let (last, node) = (&self.nodes[index - 1], &self.nodes[index]);
            let is_plain = last.insn.body.flow(last.arm.set()) == Some(Flow::Next)
                && !last.insn.body.effects().writes.intersects(NZCV);
            is_plain
                && node.insn.condition == last.insn.condition
                && node.start == last.end
                && !graph.is_label(index)
        };
        let most = if self.nodes[first].insn.condition == ALWAYS {
            0
        } else {
            LONGEST_RUN
        };
        &self.nodes[first
            ..=first
                + (first + 1..self.nodes.len())
                    .take(most)
                    .take_while(follows)
                    .count()]
    }

    fn add_unconditional(&self, node: &PlacedInsn, items: &mut Vec<ReadInst>) -> Option<usize> {
        let start = items.len();
        self.add_always(node, items)?;
        share_bytes(&mut items[start..]);
        Some(1)
    }

    fn add_branch(&self, node: &PlacedInsn, items: &mut Vec<ReadInst>) -> Option<usize> {
        self.add_always(node, items)?;
        items.last_mut()?.op = branch(node.arm, node.insn.condition)?;
        Some(1)
    }

    fn add_skipped(&self, run: &[PlacedInsn], items: &mut Vec<ReadInst>) -> Option<usize> {
        let (first, mut start) = (&run[0], items.len());
        let after = i64::from(run[run.len() - 1].end) | i64::from(first.arm == Arm::Thumb);
        items.push(first.item(
            branch(first.arm, first.insn.condition ^ 1)?,
            ReadOperand::Local(after),
        ));
        for (number, node) in run.iter().enumerate() {
            self.add_always(node, items)?;
            if number > 0 {
                // Whatever came in here would miss the branch, so no item may seem to start here.
                items[start - 1].len += 1;
                for item in &mut items[start..] {
                    item.offset += 1;
                    item.len -= 1;
                }
            }
            share_bytes(&mut items[start..]);
            start = items.len();
        }
        Some(run.len())
    }

    /// Adds what `node` does when its condition holds.
    fn add_always(&self, node: &PlacedInsn, items: &mut Vec<ReadInst>) -> Option<()> {
        let arm = node.arm;
        let restored = |bytes| arm.restore(Code::new(bytes), None).ok();
        let op = match &node.disposition {
            Disposition::Replace(ops) => {
                let is_far = node.end - node.at == 4
                    && (arm == Arm::A32
                        || node.insn.condition == ALWAYS
                        || node.rest_of_block.is_some());
                let raw = (is_far && ops[0].0.flow.is_direct())
                    .then_some((node.at, Field::LongBranch(arm).fixup()));
                items.extend(ops.iter().map(|(op, operand)| ReadInst {
                    raw,
                    ..node.item(*op, operand.clone())
                }));
                return Some(());
            }
            Disposition::Drop => restored(arm.nop())?,
            Disposition::Keep if node.insn.condition == ALWAYS => {
                restored(&self.source.section[node.at as usize..node.end as usize])?
            }
            Disposition::Keep => arm.make(node.insn.body, None)?,
        };
        items.push(node.item(op, ReadOperand::None));
        Some(())
    }
}
