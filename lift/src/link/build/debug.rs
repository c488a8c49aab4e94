//! Joins and relocates the debug sections of each object.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{DebugObject, DebugTarget, Id, Origin, Ref, SymbolKind, Target};
use sotrim_isa::{Base, Field};

use super::location::{self, ResolvedInputs, SectionKey};
use super::numbering::DataNumbering;
use crate::link::bitcode::Format;
use crate::link::error::printable;
use crate::link::read::classify::SectionClass;
use crate::link::read::object::InputSection;
use crate::link::read::relocations::{self, InputRelocation};
use crate::link::resolve::globals::Definition;
use crate::link::{DebugInfo, InputFault};

/// Indices and macros are left out, since they are not written again.
const SECTIONS: [&str; 13] = [
    "abbrev",
    "addr",
    "frame",
    "info",
    "line",
    "line_str",
    "loc",
    "loclists",
    "ranges",
    "rnglists",
    "str",
    "str_offsets",
    "types",
];

/// An object whose sections are damaged gives a warning in place of them.
pub(super) fn read(
    inputs: &ResolvedInputs<'_>,
    numbering: &DataNumbering<'_>,
) -> Vec<Result<DebugObject, String>> {
    let has_any = |&unit: &usize| {
        inputs.units[unit]
            .object
            .sections
            .iter()
            .any(|section| usual_name(section).is_some())
    };
    let units: Vec<usize> = (0..inputs.units.len()).filter(has_any).collect();
    let is_wanted = match inputs.options.debug_info {
        DebugInfo::Never => false,
        DebugInfo::IfBuiltWithIt => units
            .iter()
            .any(|&unit| !inputs.units[unit].file.source.from_toolchain),
        DebugInfo::Always => true,
    };
    if !is_wanted {
        return Vec::new();
    }
    // gcc describes the code that it compiles in a link by referring to entries in its other
    // objects.
    let is_from_gcc = |unit: usize| inputs.units[unit].file.source.compiler == Some(Format::Gcc);
    let groups: Vec<&[usize]> = units
        .chunk_by(|&unit, &next| is_from_gcc(unit) && is_from_gcc(next))
        .collect();
    let read = |units: &[usize]| {
        let name = &inputs.units[units[0]].file.name;
        let explain = |fault| format!("{name}: its debug information is left out: {fault}");
        DebugReader {
            inputs,
            numbering,
            units,
        }
        .object(name)
        .map_err(explain)
    };
    groups.into_par_iter().map(read).collect()
}

fn usual_name(section: &InputSection<'_>) -> Option<String> {
    let name = section
        .name
        .strip_prefix(b".debug_")
        .or(section.name.strip_prefix(b".zdebug_"))?;
    let known = SECTIONS
        .iter()
        .find(|known| known.as_bytes() == name && section.is_debug_info())?;
    Some(format!(".debug_{known}"))
}

struct DebugReader<'a> {
    inputs: &'a ResolvedInputs<'a>,
    numbering: &'a DataNumbering<'a>,
    /// Those that are joined into one.
    units: &'a [usize],
}

/// For each debug section of the inputs, the joined section that it is in, and where.
type JoinedRanges = FxHashMap<SectionKey, (usize, Range<usize>)>;

impl DebugReader<'_> {
    fn object(&self, name: &str) -> Result<DebugObject, InputFault> {
        let (mut joined, mut places) = (DebugObject::default(), JoinedRanges::default());
        name.clone_into(&mut joined.name);
        for &unit in self.units {
            self.join(unit, &mut joined, &mut places)?;
        }
        for &unit in self.units {
            self.relocate(unit, &mut joined, &places)?;
        }
        Ok(joined)
    }

    fn join(
        &self,
        unit: usize,
        joined: &mut DebugObject,
        places: &mut JoinedRanges,
    ) -> Result<(), InputFault> {
        let input = &self.inputs.units[unit];
        for (section, part) in input
            .parts
            .iter()
            .enumerate()
            .filter(|(_, part)| part.role != SectionClass::Discarded)
        {
            let Some(name) = usual_name(part.section) else {
                continue;
            };
            let number = joined
                .sections
                .iter()
                .position(|section| section.0 == name)
                .unwrap_or_else(|| {
                    joined.sections.push((name, Vec::new()));
                    joined.sections.len() - 1
                });
            let bytes = &mut joined.sections[number].1;
            let start = bytes.len();
            bytes.extend(&*part.section.contents(input.object.arch)?);
            places.insert(SectionKey { unit, section }, (number, start..bytes.len()));
        }
        Ok(())
    }

    fn relocate(
        &self,
        unit: usize,
        joined: &mut DebugObject,
        places: &JoinedRanges,
    ) -> Result<(), InputFault> {
        let object = self.inputs.units[unit].object;
        for table in &object.relocation_tables {
            let target = table.target as usize;
            let Some((number, range)) = places
                .get(&SectionKey {
                    unit,
                    section: target,
                })
                .cloned()
            else {
                continue;
            };
            let section = object.sections[target];
            let unpacked = InputSection {
                bytes: &joined.sections[number].1[range.clone()],
                ..section
            };
            for relocation in relocations::of_table(object, table, &unpacked)? {
                let kind = object.arch.relocations().kind(relocation.number);
                let Some((Field::Word(size), base)) =
                    kind.map(|kind| (kind.fixup.field, kind.fixup.base))
                else {
                    continue;
                };
                let value = match self.offset(unit, relocation.symbol as usize, places) {
                    Some(offset) => offset.wrapping_add_signed(relocation.addend),
                    None if base == Base::Zero => {
                        joined.stand_in(self.place(unit, &relocation).unwrap_or(DebugTarget::Gone))
                    }
                    None => joined.stand_in(DebugTarget::Gone),
                };
                let field =
                    joined.sections[number].1[range.clone()].get_mut(relocation.offset as usize..);
                let outside = || {
                    InputFault::malformed(format!(
                        "a relocation is outside {}",
                        printable(section.name)
                    ))
                };
                let field = field
                    .and_then(|rest| rest.get_mut(..size.into()))
                    .ok_or_else(outside)?;
                field.copy_from_slice(&value.to_le_bytes()[..size.into()]);
            }
        }
        Ok(())
    }

    /// Where a symbol is in its joined section, if it is in one.
    fn offset(&self, mut unit: usize, mut symbol: usize, places: &JoinedRanges) -> Option<u64> {
        let input = &self.inputs.units[unit];
        if input.object.symbols[symbol].section().is_none()
            && let Definition::Object {
                object,
                symbol: defined,
            } = self.inputs.globals[input.globals[symbol]?].definition
        {
            (unit, symbol) = (object, defined);
        }
        let symbol = &self.inputs.units[unit].object.symbols[symbol];
        let (_, range) = places.get(&SectionKey {
            unit,
            section: symbol.section()? as usize,
        })?;
        Some(symbol.value.wrapping_add(range.start as u64))
    }

    fn place(&self, number: usize, relocation: &InputRelocation) -> Option<DebugTarget> {
        let unit = &self.inputs.units[number];
        let symbol = &unit.object.symbols[relocation.symbol as usize];
        let mut located = self
            .inputs
            .locate(number, relocation.symbol, relocation.addend);
        // An object describes its own code, even where another's definition is the one that counts.
        if symbol
            .section()
            .is_some_and(|section| unit.parts[section as usize].is_code())
        {
            located.place = self.inputs.own_place(number, relocation.symbol as usize, 0);
        }
        let (
            location::InputLocation::Piece { part, .. },
            Ref {
                target: Target::Data(data),
                offset,
                ..
            },
        ) = (located.place, self.numbering.direct(located.place)?)
        else {
            return None;
        };
        let (part, offset) = (self.inputs.part(part), offset.wrapping_add(located.addend));
        if !part.is_code() {
            return Some(DebugTarget::Data(data, offset));
        }
        let tag = if symbol.kind == SymbolKind::Function {
            unit.object.arch.inst_set().address_tag()
        } else {
            0
        };
        let offset = u32::try_from(offset & !i64::from(tag))
            .ok()
            .filter(|&it| u64::from(it) <= part.section.size)?;
        Some(DebugTarget::Code(Origin(
            self.numbering.sources[data.index()]
                .origin
                .0
                .checked_add(offset)?,
        )))
    }
}
