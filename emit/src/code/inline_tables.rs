//! Jump tables that follow their jump.
//!
//! An entry reaches only forwards, and not far. So each case also has a jump right after the table,
//! which takes no room until an entry needs it.

use sotrim_cfg::{Block, BlockId, Cases, Inst, Program, Ref, TableForm, TableId, Unwind};
use sotrim_isa::InstSet;

use super::{Item, ItemId, OutputCode, Special};
use crate::addresses::Addresses;
use crate::elf::Put;

/// What a jump to a case is taken to cost.
const JUMP_SIZE: usize = 3;

pub struct InlineJumpTable {
    id: TableId,
    pub width: u8,
    /// Sorted. The jumps that follow the table are in this order.
    cases: Vec<BlockId>,
}

/// What follows the last instruction of `block`.
pub(super) fn items<'a>(program: &Program, block: &Block, set: InstSet) -> Vec<Item<'a>> {
    let Cases::Table(id) = block.cases else {
        return Vec::new();
    };
    let (table, isa) = (&program.tables[id], set.isa());
    let jump = |&case: &BlockId| {
        Item::made(Inst::new(isa.jump(), Unwind::DontCare).with_operand(Some(Ref::branch(case))))
    };
    match table.form {
        TableForm::FromTable | TableForm::FromGot | TableForm::Scaled => Vec::new(),
        TableForm::Jumps => {
            let skipped = Item::made(Inst::new(isa.trap(), Unwind::DontCare));
            [skipped]
                .into_iter()
                .chain(table.targets.iter().map(jump))
                .collect()
        }
        TableForm::Inline => {
            let mut cases = table.targets.clone();
            cases.sort_unstable();
            cases.dedup();
            let mut jumps: Vec<_> = cases.iter().map(jump).collect();
            for jump in &mut jumps {
                jump.resize(0);
            }
            let len = table.targets.len().next_multiple_of(2) as u32;
            [Item::data(
                set,
                len,
                Special::Table(InlineJumpTable {
                    id,
                    width: 1,
                    cases,
                }),
            )]
            .into_iter()
            .chain(jumps)
            .collect()
        }
    }
}

impl OutputCode<'_> {
    /// For each case, the entry that leads to it, or to its jump if that is in use.
    fn entries(&self, addresses: &Addresses, id: ItemId, table: &InlineJumpTable) -> Vec<i64> {
        let base = self.item_offset(id) as i64;
        let entry = |(index, &case): (usize, &BlockId)| match self.units[id.unit].items[index].len {
            0 => (addresses.blocks[case] as i64 - addresses.code_start as i64 - base) / 2,
            _ => (self.item_offset(ItemId { index, ..id }) as i64 - base) / 2,
        };
        (id.index + 1..).zip(&table.cases).map(entry).collect()
    }

    pub(super) fn table_fits(
        &self,
        addresses: &Addresses,
        id: ItemId,
        table: &InlineJumpTable,
    ) -> bool {
        self.entries(addresses, id, table)
            .into_iter()
            .all(|entry| entry >> (8 * table.width) == 0)
    }

    /// Makes the entries wider, or puts jumps to use, whichever costs less. Returns whether that
    /// changed anything.
    pub(super) fn grow_table(&mut self, addresses: &Addresses, id: ItemId) -> bool {
        let Some(Special::Table(table)) = self.units[id.unit].items[id.index].special() else {
            return false;
        };
        let (entries, width) = (self.entries(addresses, id, table), table.width);
        let count = self.program.tables[table.id].targets.len();
        let unit = &mut self.units[id.unit];
        unit.needs_measuring = true;
        let (own, jumps) = unit.items[id.index..]
            .split_first_mut()
            .expect("the table is an item");
        let jumps = &mut jumps[..entries.len()];
        let too_far = entries.iter().filter(|&&entry| entry > 0xff).count();
        // Not even the jumps after the table are all within a byte's reach.
        let is_crowded = entries
            .iter()
            .zip(&*jumps)
            .any(|(&entry, jump)| entry > 0xff && jump.len != 0);
        let should_widen = width == 1 && (is_crowded || too_far * JUMP_SIZE > count);
        if should_widen && let Some(Special::Table(table)) = own.special_mut() {
            table.width = 2;
            own.len = 2 * count as u32;
            for jump in jumps {
                jump.resize(0);
            }
            return true;
        }
        let mut changed = false;
        for (entry, jump) in entries.iter().zip(jumps) {
            if entry >> (8 * width) != 0 && jump.len == 0 {
                jump.len = jump.inst().op.code.len() as u32;
                changed = true;
            }
        }
        changed
    }

    /// `None` if an entry does not fit.
    pub(super) fn table_bytes(
        &self,
        addresses: &Addresses,
        id: ItemId,
        table: &InlineJumpTable,
    ) -> Option<Vec<u8>> {
        let entries = self.entries(addresses, id, table);
        let mut bytes = Vec::new();
        for target in &self.program.tables[table.id].targets {
            bytes.put(
                table.width.into(),
                entries[table.cases.binary_search(target).ok()?] as u64,
            );
        }
        self.table_fits(addresses, id, table).then_some(bytes)
    }
}
