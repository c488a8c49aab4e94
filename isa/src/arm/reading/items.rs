//! Turns the plan for each instruction into items.

use super::super::insn::{Body, Insn};
use super::super::sequence::can_follow;
use super::{Arm, Field, Item, Node, Operand, Plan, ReadError, Reader};
use crate::nzcv::{ALWAYS, NZCV};
use crate::{Code, Flow, Isa, Op};

impl Node {
    /// Whether it can keep its condition without a branch around it.
    fn stays_conditional(&self) -> bool {
        self.plan == Plan::Keep && can_follow(self.arm, &[], &self.insn)
    }

    fn item(&self, op: Op, operand: Operand) -> Item {
        Item { offset: self.start, len: (self.end - self.start) as u8, op, operand, raw: None }
    }
}

/// Gives several items the bytes of one instruction: one each, and the rest to the last.
fn share_bytes(items: &mut [Item]) {
    let count = items.len() as u8;
    for (item, number) in items.iter_mut().zip(0..) {
        item.offset += u32::from(number);
        item.len = if number + 1 == count { item.len - number } else { 1 };
    }
}

impl Reader<'_> {
    pub(super) fn items(&self) -> Result<Vec<Item>, ReadError> {
        let mut items = Vec::with_capacity(self.nodes.len());
        let mut rest = &self.nodes[..];
        while let Some(first) = rest.first() {
            let block = &rest[..=first.rest_of_block.map_or(0, usize::from)];
            let used = self.add_from(block, &mut items).ok_or(first.unknown())?;
            rest = &rest[used..];
        }
        Ok(items)
    }

    /// Adds the first of `block`, and perhaps more. Returns how many.
    fn add_from(&self, block: &[Node], items: &mut Vec<Item>) -> Option<usize> {
        let (first, last) = (&block[0], &block[block.len() - 1]);
        let (arm, condition) = (first.arm, first.insn.condition);
        let branch = |condition| arm.make(Insn { condition, body: Body::Jump(0) }, Some(Field::Branch));
        let start = items.len();
        if condition == ALWAYS || first.plan == Plan::Drop || matches!(first.insn.body, Body::Jump(_)) {
            self.add_always(first, items)?;
            if items[start].op.flow == Flow::Jump && condition != ALWAYS {
                items[start].op = branch(condition)?;
            }
            share_bytes(&mut items[start..]);
            return Some(1);
        }
        let is_alike =
            |node: &Node| node.insn.condition == condition && !node.insn.body.effects().writes.intersects(NZCV);
        let needs_branch = |node: &Node| !node.stays_conditional() && node.plan != Plan::Drop;
        let skipped = if block.iter().all(is_alike) && block.iter().any(needs_branch) { block } else { &block[..1] };
        if skipped.iter().any(needs_branch) {
            let after = i64::from(skipped[skipped.len() - 1].end) | i64::from(arm == Arm::Thumb);
            items.push(first.item(branch(condition ^ 1)?, Operand::Local(after)));
            for (number, node) in skipped.iter().enumerate() {
                let start = if number == 0 { start } else { items.len() };
                self.add_always(node, items)?;
                share_bytes(&mut items[start..]);
            }
            return Some(skipped.len());
        }
        let insns: Vec<Insn> = block.iter().take_while(|node| node.stays_conditional()).map(|node| node.insn).collect();
        let (count, op) =
            (1..=insns.len()).rev().find_map(|count| Some((count, arm.make_all(&insns[..count], None, None)?)))?;
        let end = block.get(count).map_or(last.end, |next| next.start);
        items.push(Item { len: (end - first.start) as u8, ..first.item(op, Operand::None) });
        Some(count)
    }

    /// Adds what `node` does when its condition holds.
    fn add_always(&self, node: &Node, items: &mut Vec<Item>) -> Option<()> {
        let arm = node.arm;
        let restored = |bytes| arm.restore(Code::new(bytes), None).ok();
        let op = match &node.plan {
            Plan::Replace(ops) => {
                let is_far = node.end - node.at == 4
                    && (arm == Arm::A32 || node.insn.condition == ALWAYS || node.rest_of_block.is_some());
                let raw = (is_far && ops[0].0.flow.is_direct()).then_some((node.at, Field::LongBranch(arm).fixup()));
                items.extend(ops.iter().map(|(op, operand)| Item { raw, ..node.item(*op, operand.clone()) }));
                return Some(());
            }
            Plan::Drop => restored(arm.nop())?,
            Plan::Keep if node.insn.condition == ALWAYS => {
                restored(&self.source.section[node.at as usize..node.end as usize])?
            }
            Plan::Keep => arm.make(node.insn.body, None)?,
        };
        items.push(node.item(op, Operand::None));
        Some(())
    }
}
