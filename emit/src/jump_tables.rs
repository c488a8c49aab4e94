//! The widths, places and entries of jump tables.

use sotrim_cfg::{Program, Ref, TableForm, TableId, Target};
use sotrim_isa::FieldError;

use crate::addresses::Addresses;
use crate::describe::ReferenceSite;
use crate::elf::Put;
use crate::sections::SectionRole;
use crate::{Error, PlacedTable};

/// Each table with the width of its entries. Wide ones come first, so none needs padding.
pub struct JumpTables(Vec<(TableId, u8)>);

/// What the entries of a table are divided by.
fn unit(program: &Program, table: TableId) -> u64 {
    let table = &program.tables[table];
    match (table.form, table.targets.first()) {
        (TableForm::Scaled, Some(&block)) => program.functions[program.blocks[block].function]
            .set
            .isa()
            .alignment()
            .into(),
        _ => 1,
    }
}

impl JumpTables {
    pub fn new(program: &Program, used: &[TableId]) -> JumpTables {
        let narrowest = |&id: &TableId| {
            (
                id,
                if program.tables[id].form == TableForm::Scaled {
                    1
                } else {
                    4
                },
            )
        };
        let mut tables = JumpTables(
            used.iter()
                .filter(|&&id| !program.tables[id].form.follows_jump())
                .map(narrowest)
                .collect(),
        );
        tables.sort();
        tables
    }

    fn sort(&mut self) {
        self.0.sort_by_key(|&(_, width)| std::cmp::Reverse(width));
    }

    pub fn align(&self) -> u64 {
        self.0.first().map_or(1, |&(_, width)| width.into())
    }

    pub fn size(&self, program: &Program) -> u64 {
        self.0
            .iter()
            .map(|&(id, width)| program.tables[id].targets.len() as u64 * u64::from(width))
            .sum()
    }

    /// Needs the addresses of the blocks.
    pub fn locate(&self, addresses: &mut Addresses) {
        let mut address = addresses.sections[SectionRole::JumpTables].address;
        for &(id, width) in &self.0 {
            let table = &addresses.program.tables[id];
            let lowest = table
                .targets
                .iter()
                .map(|&block| addresses.blocks[block])
                .min();
            let base = match table.form {
                TableForm::Scaled => lowest.unwrap_or(address),
                TableForm::FromTable | TableForm::Inline | TableForm::Jumps => address,
                TableForm::FromGot => addresses.got(),
            };
            addresses.tables[id] = Some(PlacedTable {
                address,
                width,
                base,
            });
            address += table.targets.len() as u64 * u64::from(width);
        }
    }

    fn entries<'a>(addresses: &'a Addresses, id: TableId) -> impl Iterator<Item = i64> + 'a {
        let (base, unit) = (
            addresses.tables[id].map_or(0, |placed| placed.base),
            unit(addresses.program, id),
        );
        let targets = addresses.program.tables[id].targets.iter();
        targets.map(move |&block| (addresses.blocks[block] as i64 - base as i64) / unit as i64)
    }

    /// Returns whether any table had to grow.
    pub fn widen(&mut self, addresses: &Addresses) -> bool {
        let mut grew = false;
        for (id, width) in &mut self.0 {
            let largest = Self::entries(addresses, *id).max().unwrap_or(0);
            while *width < 4 && largest >> (8 * *width) != 0 {
                *width *= 2;
                grew = true;
            }
        }
        self.sort();
        grew
    }

    pub fn bytes(&self, addresses: &Addresses) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        for &(id, width) in &self.0 {
            for entry in Self::entries(addresses, id) {
                if i32::try_from(entry).is_err() {
                    let (holder, table) = (
                        ReferenceSite::Generated(".rodata"),
                        Ref::direct(Target::Table(id)),
                    );
                    return Err(holder.field_error(
                        addresses.program,
                        &table,
                        FieldError::OutOfRange,
                    ));
                }
                bytes.put(width.into(), entry as u64);
            }
        }
        Ok(bytes)
    }
}
