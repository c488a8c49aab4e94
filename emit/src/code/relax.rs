//! One round of relaxation. After its first change an instruction only grows, so the rounds end.

use rayon::prelude::*;
use sotrim_cfg::{DataFixup, DataId, Ref, Target};
use sotrim_isa::{FieldError, InstSet, Via};

use super::pools::Pooled;
use super::{ItemId, LayoutUnit, OutputCode, Referrer, Special, UnitBody};
use crate::addresses::Addresses;
use crate::linkage::is_branch;

/// What does not fit in the present layout.
enum Misfit {
    /// The instruction needs this length.
    Resize(ItemId, u8),
    /// The branch needs a thunk.
    OutOfReach(Referrer),
    /// An entry of the inline table does not reach its case.
    CrampedTable(ItemId),
    /// The load does not reach its literal pool.
    LostLiteral(ItemId),
}

impl OutputCode<'_> {
    /// Returns whether anything changed. What cannot be encoded at all is left for the writing to
    /// report.
    pub fn relax(&mut self, addresses: &Addresses) -> bool {
        let units = (0..self.units.len()).into_par_iter().with_min_len(64);
        let findings: Vec<Misfit> = units
            .flat_map_iter(|unit| self.examine(addresses, unit))
            .collect();
        let mut changed = false;
        for finding in findings {
            match finding {
                Misfit::Resize(id, len) => {
                    let unit = &mut self.units[id.unit];
                    unit.items[id.index].resize(len);
                    unit.needs_measuring = true;
                    changed = true;
                }
                Misfit::CrampedTable(id) => changed |= self.grow_table(addresses, id),
                Misfit::LostLiteral(id) => {
                    if let Some(Special::Pooled(pooled)) =
                        self.units[id.unit].items[id.index].special_mut()
                    {
                        changed |= pooled.literal.take().is_some();
                    }
                }
                Misfit::OutOfReach(branch) => changed |= self.route(addresses, branch),
            }
        }
        self.generation += u32::from(changed);
        changed
    }

    fn examine(&self, addresses: &Addresses, unit: usize) -> Vec<Misfit> {
        let mut findings = Vec::new();
        let LayoutUnit {
            items,
            own_items,
            relaxable,
            ..
        } = &self.units[unit];
        for index in relaxable
            .iter()
            .map(|&index| index as usize)
            .chain(*own_items..items.len())
        {
            let (id, item) = (ItemId { unit, index }, &items[index]);
            if let Some(Special::Table(table)) = item.special()
                && !self.table_fits(addresses, id, table)
            {
                findings.push(Misfit::CrampedTable(id));
            }
            if !item.is_relaxable() || item.is_data() || item.len == 0 {
                continue;
            }
            let value = self.item_value(addresses, id);
            let encoded = self.encode(addresses, id, value);
            let place = addresses.code_start + self.item_offset(id);
            if item.inst().op.flow.is_direct()
                && (encoded.is_err() || !self.within_reach(place, value))
            {
                findings.push(Misfit::OutOfReach(Referrer::Item(id)));
            }
            match encoded {
                Err(_) if item.special().is_some() => findings.push(Misfit::LostLiteral(id)),
                Ok(code) if code.len() != item.len as usize => {
                    findings.push(Misfit::Resize(id, code.len() as u8))
                }
                _ => {}
            }
        }
        if let UnitBody::Opaque(id) = self.units[unit].body {
            let data = &self.program.data[id];
            for (index, fixup) in data.fixups.iter().enumerate() {
                let branch = Referrer::Fixup { unit, index };
                if is_branch(self.program, data, fixup)
                    && !self.reaches(addresses, branch, self.fixup_value(addresses, unit, index))
                {
                    findings.push(Misfit::OutOfReach(branch));
                }
            }
        }
        findings
    }

    pub(super) fn encode(
        &self,
        addresses: &Addresses,
        id: ItemId,
        value: i64,
    ) -> Result<sotrim_isa::Code, FieldError> {
        let item = &self.units[id.unit].items[id.index];
        let op = match item.special() {
            Some(Special::Pooled(Pooled {
                load,
                literal: Some(_),
            })) => load,
            _ => &item.inst().op,
        };
        op.isa().encode(
            op,
            addresses.code_start + self.item_offset(id),
            value,
            item.constraints().min_len.into(),
        )
    }

    /// Whether [`Options::branch_reach`](crate::Options::branch_reach) allows a branch.
    pub(super) fn within_reach(&self, place: u64, target: i64) -> bool {
        // Thunks can fill so short a reach by themselves, so in the end only the real one counts.
        const ROUNDS: u32 = 12;
        self.generation >= ROUNDS
            || self
                .options
                .branch_reach
                .is_none_or(|reach| target.abs_diff(place as i64) <= reach)
    }

    fn thunk_address(&self, addresses: &Addresses, branch: Referrer) -> Option<i64> {
        self.routes
            .get(&branch)
            .map(|&thunk| self.item_target(addresses, thunk))
    }

    /// Whether it calls an undefined weak symbol, on a machine where that goes on to the next
    /// instruction.
    fn is_skipped_call(&self, to: &Ref) -> bool {
        (to.target, to.via) == (Target::Absolute, Via::Call)
            && self.program.arch.loader().null_calls_fall_through
    }

    /// What the operand of an item comes to.
    pub(super) fn item_value(&self, addresses: &Addresses, id: ItemId) -> i64 {
        let item = &self.units[id.unit].items[id.index];
        let following = self.units[id.unit]
            .items
            .get(id.index + 1)
            .and_then(|next| next.special());
        match (item.special(), following) {
            (
                Some(&Special::Pooled(Pooled {
                    literal: Some(literal),
                    ..
                })),
                _,
            ) => {
                return (addresses.code_start + self.item_offset(literal)) as i64;
            }
            (_, Some(Special::Table(table))) => return table.width.into(),
            _ => {}
        }
        let (Some(to), Some(fixup)) = (&item.inst().operand(), item.inst().op.fixup) else {
            return 0;
        };
        if self.is_skipped_call(to) {
            return self.item_target(addresses, id) + i64::from(item.len);
        }
        self.thunk_address(addresses, Referrer::Item(id))
            .unwrap_or_else(|| addresses.operand(fixup, to))
    }

    pub(super) fn fixup(&self, unit: usize, index: usize) -> (DataId, &DataFixup) {
        let UnitBody::Opaque(id) = self.units[unit].body else {
            unreachable!("only opaque code has fixups")
        };
        (id, &self.program.data[id].fixups[index])
    }

    /// What must be added to an address before a branch's field can name it, where the field does
    /// not count from itself.
    pub(super) fn bias(&self, branch: Referrer) -> i64 {
        match branch {
            Referrer::Item(_) => 0,
            Referrer::Fixup { unit, index } => self
                .program
                .arch
                .stubs()
                .branch_bias(self.fixup(unit, index).1.fixup),
        }
    }

    pub(super) fn set_of(&self, branch: Referrer) -> InstSet {
        match branch {
            Referrer::Item(id) => self.units[id.unit].items[id.index].inst().op.set,
            Referrer::Fixup { unit, index } => self
                .program
                .arch
                .stubs()
                .branch_origin(self.fixup(unit, index).1.fixup)
                .unwrap_or(self.units[unit].set),
        }
    }

    pub(super) fn fixup_value(&self, addresses: &Addresses, unit: usize, index: usize) -> i64 {
        let (id, fixup) = self.fixup(unit, index);
        let branch = Referrer::Fixup { unit, index };
        if self.is_skipped_call(&fixup.to) {
            let size = self
                .program
                .arch
                .relocations()
                .field_size(fixup.fixup.field) as u64;
            let next = addresses.data[id] + u64::from(fixup.offset) + size;
            return next as i64 + i64::from(self.set_of(branch).address_tag()) + self.bias(branch);
        }
        match self.thunk_address(addresses, branch) {
            Some(address) => address + self.bias(branch),
            None => addresses.of(&fixup.to),
        }
    }

    /// Whether a branch could hold `value`.
    pub(super) fn reaches(&self, addresses: &Addresses, branch: Referrer, value: i64) -> bool {
        let encodes = match branch {
            Referrer::Item(id) => self.encode(addresses, id, value).is_ok(),
            Referrer::Fixup { unit, index } => {
                let (id, fixup) = self.fixup(unit, index);
                let code = self.program.data[id].contents.bytes().unwrap_or_default();
                let field = code.get(fixup.offset as usize..).unwrap_or_default();
                let mut field = sotrim_isa::Code::new(&field[..field.len().min(8)]);
                crate::data::apply(addresses, id, fixup, value, &mut field).is_ok()
            }
        };
        encodes && self.within_reach(self.place(addresses, branch), value)
    }

    pub(super) fn place(&self, addresses: &Addresses, referrer: Referrer) -> u64 {
        addresses.code_start
            + match referrer {
                Referrer::Item(id) => self.item_offset(id),
                Referrer::Fixup { unit, index } => {
                    self.units[unit].offset + u64::from(self.fixup(unit, index).1.offset)
                }
            }
    }
}
