//! Applies a machine's erratum workaround to the final bytes.

use sotrim_cfg::{Inst, LabelKind, Unwind};
use sotrim_isa::stubs::Erratum;

use super::{OutputCode, UnitBody};
use crate::addresses::Addresses;
use crate::{ErratumFix, Error};

pub enum ErratumScan {
    Fixed(Vec<ErratumFix>),
    /// Room for veneers was added, so the layout has to be repeated.
    Grew,
}

impl OutputCode<'_> {
    /// `bytes` are all the code.
    pub fn fix_erratum(
        &mut self,
        erratum: &dyn Erratum,
        addresses: &Addresses,
        bytes: &mut [u8],
    ) -> Result<ErratumScan, Error> {
        const OUT_OF_REACH: Error =
            Error::TooLarge("no room for an erratum veneer within a jump's reach");
        let mut fixes = Vec::new();
        let mut homeless = Vec::new();
        for offset in erratum.find(bytes, addresses.code_start) {
            let address = addresses.code_start + offset as u64;
            let unit = self
                .units
                .partition_point(|unit| unit.offset <= offset as u64)
                .saturating_sub(1);
            let site = (
                unit,
                (offset as u64).saturating_sub(self.units[unit].offset),
            );
            if self.is_data(site) {
                continue;
            }
            if erratum.replace(&mut bytes[offset..], address) {
                fixes.push(ErratumFix {
                    address,
                    veneer: None,
                });
            } else if let Some(&veneer) = self.veneers.get(&site) {
                let start = self.item_offset(veneer) as usize;
                let end = start + 2 * self.units[veneer.unit].items[veneer.index].len as usize;
                let [code, room] = bytes
                    .get_disjoint_mut([offset..offset + (end - start) / 2, start..end])
                    .map_err(|_| OUT_OF_REACH)?;
                let veneer = addresses.code_start + start as u64;
                erratum
                    .divert(code, address, room, veneer)
                    .map_err(|_| OUT_OF_REACH)?;
                fixes.push(ErratumFix {
                    address,
                    veneer: Some(veneer),
                });
            } else {
                homeless.push((site, address));
            }
        }
        if homeless.is_empty() {
            return Ok(ErratumScan::Fixed(fixes));
        }
        for ((unit, offset), address) in homeless {
            let isa = self.units[unit].set.isa();
            let reaches = |veneer: i64| {
                isa.encode(
                    &isa.jump(),
                    address,
                    veneer + (veneer - address as i64) / 1024 * 64,
                    0,
                )
                .is_ok()
            };
            // As late as possible, since whatever follows the veneer moves and has to be scanned
            // again.
            let island = self
                .island(addresses, unit, i64::MAX, reaches)
                .ok_or(OUT_OF_REACH)?;
            let items = &self.units[unit].items;
            let replaced =
                items[..items.partition_point(|item| u64::from(item.offset) <= offset)].last();
            let room = Inst::new(
                isa.trap(),
                replaced.map_or(Unwind::Absent, |item| item.inst().unwind),
            );
            let veneer = self.add_to_island(island, room);
            self.add_to_island(island, room);
            self.veneers.insert((unit, offset), veneer);
        }
        self.generation += 1;
        Ok(ErratumScan::Grew)
    }

    /// Moves the first unit with a branch that a Cortex-A8 may get wrong. Returns whether there was
    /// one. Whatever follows moves too, and has to be scanned again.
    pub fn move_straddling_branch(
        &mut self,
        addresses: &Addresses,
        bytes: &[u8],
    ) -> Result<bool, Error> {
        const PAGE: u64 = 1 << 12;
        let Some(offset) = self
            .program
            .arch
            .stubs()
            .straddling_branch(bytes, addresses.code_start)
        else {
            return Ok(false);
        };
        let index = self
            .units
            .partition_point(|unit| unit.offset <= offset as u64)
            .saturating_sub(1);
        let unit = &mut self.units[index];
        unit.lead += u64::from(unit.align).max(2);
        if unit.lead >= PAGE {
            return Err(Error::TooLarge(
                "no place for a function that is safe on a Cortex-A8",
            ));
        }
        self.generation += 1;
        Ok(true)
    }

    /// Whether a mapping symbol says that the bytes at an offset in a unit are not instructions.
    fn is_data(&self, (unit, offset): (usize, u64)) -> bool {
        let UnitBody::Opaque(id) = self.units[unit].body else {
            return false;
        };
        let Some(opaque) = &self.program.data[id].opaque else {
            return true;
        };
        let before = opaque.labels[..opaque
            .labels
            .partition_point(|label| u64::from(label.offset) <= offset)]
            .iter();
        let mut mappings = before
            .filter(|label| matches!(label.kind, LabelKind::CodeStarts(_) | LabelKind::DataStarts));
        mappings
            .next_back()
            .is_some_and(|label| label.kind == LabelKind::DataStarts)
    }
}
