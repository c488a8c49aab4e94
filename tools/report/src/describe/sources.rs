//! The source file of each function and variable, from the debug information.

use std::ops::Range;

use gimli::{AttributeValue, EndianSlice, Operation, RunTimeEndian};
use object::Endian;

use super::elf::ReportedFile;

type DwarfSlice<'a> = EndianSlice<'a, RunTimeEndian>;

#[derive(Default)]
pub struct Sources {
    names: Vec<String>,
    /// Sorted, each with an index into `names`.
    ranges: Vec<(Range<u64>, usize)>,
}

impl Sources {
    /// Takes what it can. Debug information that is compressed, split or damaged only leaves
    /// sources unknown.
    pub fn new(elf: &ReportedFile<'_>) -> Sources {
        let endian = if elf.file.endian.is_little_endian() {
            RunTimeEndian::Little
        } else {
            RunTimeEndian::Big
        };
        let Ok(dwarf) = gimli::Dwarf::load(|id| {
            let section = elf
                .sections
                .iter()
                .find(|section| section.name == id.name() && !section.is_compressed);
            let bytes = section.map_or(&[][..], |section| elf.contents(&section.file));
            Ok::<_, std::convert::Infallible>(DwarfSlice::new(bytes, endian))
        });
        let (mut sources, mut units) = (Sources::default(), dwarf.units());
        // Units may share one long list of ranges.
        while sources.ranges.len() < elf.file.bytes.len()
            && let Ok(Some(header)) = units.next()
        {
            let _damage = dwarf
                .unit(header)
                .and_then(|unit| sources.add(unit.unit_ref(&dwarf)));
        }
        // What the linker removed stays in the debug information, at address zero.
        sources.ranges.retain(|(range, _)| range.start != 0);
        sources.ranges.sort_by_key(|(range, _)| range.start);
        sources
    }

    fn add(&mut self, unit: gimli::UnitRef<'_, DwarfSlice<'_>>) -> gimli::Result<()> {
        let Some(name) = unit.name else { return Ok(()) };
        let index = self.names.len();
        self.names.push(name.to_string_lossy().into_owned());
        let mut ranges = unit.unit_ranges()?;
        while let Some(range) = ranges.next()? {
            self.ranges.push((range.begin..range.end, index));
        }
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs()? {
            if entry.tag() != gimli::DW_TAG_variable {
                continue;
            }
            let Some(AttributeValue::Exprloc(expression)) = entry.attr_value(gimli::DW_AT_location)
            else {
                continue;
            };
            let address = match expression.operations(unit.encoding()).next() {
                Ok(Some(Operation::Address { address })) => address,
                Ok(Some(Operation::AddressIndex { index })) => unit.address(index)?,
                _ => continue,
            };
            self.ranges
                .push((address..address.saturating_add(1), index));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    pub fn at(&self, address: u64) -> Option<&str> {
        let before = self
            .ranges
            .partition_point(|(range, _)| range.start <= address)
            .checked_sub(1)?;
        let (range, index) = &self.ranges[before];
        range
            .contains(&address)
            .then(|| self.names[*index].as_str())
    }
}
