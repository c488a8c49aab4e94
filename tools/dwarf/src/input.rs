//! The DWARF of one object.

use std::ops::Range;

use gimli::{AttributeValue, DwAt, EndianSlice, LittleEndian, UnitType, constants as dw};
use sotrim_cfg::DebugObject;

pub type DwarfBytes<'a> = EndianSlice<'a, LittleEndian>;
pub type Die<'a> = gimli::DebuggingInformationEntry<DwarfBytes<'a>>;
pub type DieValue<'a> = AttributeValue<DwarfBytes<'a>>;
pub type Result<T> = std::result::Result<T, DwarfFault>;

/// No section that is read is as large.
pub const SUPPLEMENT: usize = 1 << 31;
/// How many references are followed to find a name or a size. Damaged ones can form a loop.
const MOST_REFERENCES: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum DwarfFault {
    #[error("{0}")]
    Malformed(#[from] gimli::Error),
    #[error("an entry refers to one that does not exist")]
    Dangling,
    #[error("its addresses are not of the machine's size")]
    AddressSize,
}

pub struct InputDwarf<'a> {
    pub object: &'a DebugObject,
    dwarf: gimli::Dwarf<DwarfBytes<'a>>,
    /// Those of `.debug_info` come first.
    units: Vec<gimli::Unit<DwarfBytes<'a>>>,
    /// Those of the supplementary file. They are written as more units of this one.
    supplement: Vec<gimli::Unit<DwarfBytes<'a>>>,
}

#[derive(Clone, Copy)]
pub struct InputUnit<'i, 'a> {
    pub object: &'a DebugObject,
    pub dwarf: gimli::UnitRef<'i, DwarfBytes<'a>>,
    /// Added to an offset in a section, to tell its file: zero, or [`SUPPLEMENT`].
    pub base: usize,
}

fn read_units<'a>(
    dwarf: &gimli::Dwarf<DwarfBytes<'a>>,
    address_size: u8,
) -> Result<Vec<gimli::Unit<DwarfBytes<'a>>>> {
    let (mut units, mut headers, mut type_headers) =
        (Vec::new(), dwarf.units(), dwarf.type_units());
    while let Some(header) = headers
        .next()?
        .map_or_else(|| type_headers.next(), |header| Ok(Some(header)))?
    {
        if header.address_size() != address_size {
            return Err(DwarfFault::AddressSize);
        }
        units.push(dwarf.unit(header)?);
    }
    Ok(units)
}

impl<'a> InputDwarf<'a> {
    pub fn new(object: &'a DebugObject, address_size: u8) -> Result<InputDwarf<'a>> {
        let section = |id: gimli::SectionId| {
            Ok::<_, DwarfFault>(EndianSlice::new(object.section(id.name()), LittleEndian))
        };
        let mut dwarf = gimli::Dwarf::load(section)?;
        let mut supplement = Vec::new();
        if !object.supplement.is_empty() {
            let section = |id: gimli::SectionId| {
                let found = object.supplement.iter().find(|it| it.0 == id.name());
                let bytes = found.map_or(&[][..], |it| &it.1);
                Ok::<_, DwarfFault>(EndianSlice::new(bytes, LittleEndian))
            };
            let other = gimli::Dwarf::load(section)?;
            supplement = read_units(&other, address_size)?;
            dwarf.set_sup(other);
        }
        Ok(InputDwarf {
            object,
            units: read_units(&dwarf, address_size)?,
            dwarf,
            supplement,
        })
    }

    fn file(
        &self,
        base: usize,
    ) -> (
        &gimli::Dwarf<DwarfBytes<'a>>,
        &[gimli::Unit<DwarfBytes<'a>>],
    ) {
        match self.dwarf.sup() {
            Some(other) if base == SUPPLEMENT => (other, &self.supplement),
            None if base == SUPPLEMENT => (&self.dwarf, &[]),
            _ => (&self.dwarf, &self.units),
        }
    }

    pub fn units(&self) -> impl Iterator<Item = InputUnit<'_, 'a>> {
        [0, SUPPLEMENT].into_iter().flat_map(move |base| {
            let (dwarf, units) = self.file(base);
            units.iter().map(move |unit| InputUnit {
                object: self.object,
                dwarf: unit.unit_ref(dwarf),
                base,
            })
        })
    }

    /// Whether the entries are in a `.dwo` file, which describes code that has not moved.
    pub fn is_split(&self) -> bool {
        self.units.iter().any(|unit| {
            unit.dwo_id.is_some() || matches!(unit.header.type_(), UnitType::Skeleton(_))
        })
    }

    fn follow<'i>(
        &'i self,
        unit: InputUnit<'i, 'a>,
        reference: DieValue<'a>,
    ) -> Option<(InputUnit<'i, 'a>, Die<'a>)> {
        let (base, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some((unit, unit.dwarf.entry(offset).ok()?)),
            AttributeValue::DebugInfoRef(offset) => (unit.base, offset),
            AttributeValue::DebugInfoRefSup(offset) => (SUPPLEMENT, offset),
            _ => return None,
        };
        let starts_before = |unit: &gimli::Unit<_>| {
            unit.header
                .debug_info_offset()
                .is_some_and(|it| it <= offset)
        };
        let (dwarf, units) = self.file(base);
        let home = units[..units.partition_point(starts_before)].last()?;
        let entry = home.entry(offset.to_unit_offset(&home.header)?).ok()?;
        let (object, dwarf) = (self.object, home.unit_ref(dwarf));
        Some((
            InputUnit {
                object,
                dwarf,
                base,
            },
            entry,
        ))
    }

    /// An attribute of the entry, or of the declaration or abstract entry that it completes.
    pub fn inherited<'i>(
        &'i self,
        unit: InputUnit<'i, 'a>,
        entry: &Die<'a>,
        name: DwAt,
    ) -> Option<(InputUnit<'i, 'a>, DieValue<'a>)> {
        let outer = |(unit, entry): &(InputUnit<'i, 'a>, Die<'a>)| {
            self.follow(
                *unit,
                entry
                    .attr_value(dw::DW_AT_abstract_origin)
                    .or(entry.attr_value(dw::DW_AT_specification))?,
            )
        };
        let mut entries =
            std::iter::successors(Some((unit, entry.clone())), outer).take(MOST_REFERENCES);
        entries.find_map(|(unit, entry)| Some((unit, entry.attr_value(name)?)))
    }

    /// How many bytes a variable takes, if its type says so plainly.
    pub fn size_of(&self, unit: InputUnit<'_, 'a>, variable: &Die<'a>) -> Option<u64> {
        let (mut unit, mut reference) = self.inherited(unit, variable, dw::DW_AT_type)?;
        for _ in 0..MOST_REFERENCES {
            let (home, entry) = self.follow(unit, reference)?;
            match entry.tag {
                _ if entry.has_attr(dw::DW_AT_byte_size) => {
                    return entry.attr(dw::DW_AT_byte_size)?.udata_value();
                }
                dw::DW_TAG_pointer_type
                | dw::DW_TAG_reference_type
                | dw::DW_TAG_rvalue_reference_type => {
                    return Some(home.dwarf.encoding().address_size.into());
                }
                dw::DW_TAG_typedef
                | dw::DW_TAG_const_type
                | dw::DW_TAG_volatile_type
                | dw::DW_TAG_restrict_type => {
                    (unit, reference) = (home, entry.attr_value(dw::DW_AT_type)?);
                }
                _ => return None,
            }
        }
        None
    }
}

impl<'a> InputUnit<'_, 'a> {
    pub fn origin(&self, address: u64) -> Option<u32> {
        self.object.origin(address).map(|origin| origin.0)
    }

    pub fn origins(&self, range: gimli::Range) -> Option<Range<u32>> {
        let (start, end) = (self.origin(range.begin)?, self.origin(range.end)?);
        (start < end).then_some(start..end)
    }

    /// The code of an entry that is in the link.
    pub fn ranges(&self, entry: &Die<'a>) -> Result<Vec<Range<u32>>> {
        let (mut all, mut kept) = (self.dwarf.die_ranges(entry)?, Vec::new());
        while let Some(range) = all.next()? {
            kept.extend(self.origins(range));
        }
        Ok(kept)
    }
}
