//! Joins and relocates the debug sections of each object.

use rayon::prelude::*;
use sotrim_cfg::{Id, Origin, Ref, SymbolKind, Target};
use sotrim_isa::{Base, Field};

use super::numbering::Numbering;
use super::place::{self, Inputs};
use crate::Fault;
use crate::debug::{GONE, Object, Place, Wanted};
use crate::error::printable;
use crate::read::compressed;
use crate::read::object::Section;
use crate::read::relocations::{self, Relocation};
use crate::read::role::Role;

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
pub(super) fn read(inputs: &Inputs<'_>, numbering: &Numbering<'_>) -> Vec<Result<Object, String>> {
    let has_any =
        |&unit: &usize| inputs.units[unit].object.sections.iter().any(|section| usual_name(section).is_some());
    let units: Vec<usize> = (0..inputs.units.len()).filter(has_any).collect();
    let is_wanted = match inputs.options.debug_info {
        Wanted::Never => false,
        Wanted::IfBuiltWithIt => units.iter().any(|&unit| !inputs.units[unit].file.source.from_toolchain),
        Wanted::Always => true,
    };
    let read = |unit: usize| {
        let explain = |fault| format!("{}: its debug information is left out: {fault}", inputs.units[unit].file.name);
        Reader { inputs, numbering, unit }.object().map_err(explain)
    };
    units.par_iter().copied().filter(|_| is_wanted).map(read).collect()
}

fn usual_name(section: &Section<'_>) -> Option<String> {
    let name = section.name.strip_prefix(b".debug_").or(section.name.strip_prefix(b".zdebug_"))?;
    let known = SECTIONS.iter().find(|known| known.as_bytes() == name && section.is_debug_info())?;
    Some(format!(".debug_{known}"))
}

struct Reader<'a> {
    inputs: &'a Inputs<'a>,
    numbering: &'a Numbering<'a>,
    unit: usize,
}

impl Reader<'_> {
    fn object(&self) -> Result<Object, Fault> {
        let unit = &self.inputs.units[self.unit];
        let mut joined = Object::default();
        joined.name.clone_from(&unit.file.name);
        // For each section, the joined section that it is in, and where.
        let mut places = vec![None; unit.parts.len()];
        for (part, place) in unit.parts.iter().zip(&mut places).filter(|(part, _)| part.role != Role::Discarded) {
            let Some(name) = usual_name(part.section) else { continue };
            let number = joined.sections.iter().position(|section| section.0 == name).unwrap_or_else(|| {
                joined.sections.push((name, Vec::new()));
                joined.sections.len() - 1
            });
            let bytes = &mut joined.sections[number].1;
            let start = bytes.len();
            bytes.extend(&*compressed::contents(part.section, unit.object.arch.convention().pointer_size.into())?);
            *place = Some((number, start..bytes.len()));
        }
        for table in &unit.object.relocation_tables {
            let Some((number, range)) = places[table.target as usize].clone() else { continue };
            let section = unit.object.sections[table.target as usize];
            let unpacked = Section { bytes: &joined.sections[number].1[range.clone()], ..section };
            for relocation in relocations::of_table(unit.object, table, &unpacked)? {
                let kind = unit.object.arch.relocations().kind(relocation.number);
                let Some((Field::Word(size), base)) = kind.map(|kind| (kind.fixup.field, kind.fixup.base)) else {
                    continue;
                };
                let symbol = &unit.object.symbols[relocation.symbol as usize];
                let value = match symbol.section().and_then(|section| places[section as usize].as_ref()) {
                    Some((_, to)) => symbol.value.wrapping_add(to.start as u64).wrapping_add_signed(relocation.addend),
                    None if base == Base::Zero => joined.stand_in(self.place(&relocation).unwrap_or(Place::Gone)),
                    None => GONE,
                };
                let field = joined.sections[number].1[range.clone()].get_mut(relocation.offset as usize..);
                let outside = || Fault::malformed(format!("a relocation is outside {}", printable(section.name)));
                let field = field.and_then(|rest| rest.get_mut(..size.into())).ok_or_else(outside)?;
                field.copy_from_slice(&value.to_le_bytes()[..size.into()]);
            }
        }
        Ok(joined)
    }

    fn place(&self, relocation: &Relocation) -> Option<Place> {
        let unit = &self.inputs.units[self.unit];
        let symbol = &unit.object.symbols[relocation.symbol as usize];
        let mut located = self.inputs.locate(self.unit, relocation.symbol, relocation.addend);
        // An object describes its own code, even where another's definition is the one that counts.
        if symbol.section().is_some_and(|section| unit.parts[section as usize].is_code()) {
            located.place = self.inputs.own_place(self.unit, relocation.symbol as usize, 0);
        }
        let (place::Place::Piece { part, .. }, Ref { target: Target::Data(data), offset, .. }) =
            (located.place, self.numbering.direct(located.place)?)
        else {
            return None;
        };
        let (part, offset) = (self.inputs.part(part), offset.wrapping_add(located.addend));
        if !part.is_code() {
            return Some(Place::Data(data, offset));
        }
        let tag = if symbol.kind == SymbolKind::Function { unit.object.arch.inst_set().address_tag() } else { 0 };
        let offset = u32::try_from(offset & !i64::from(tag)).ok().filter(|&it| u64::from(it) <= part.section.size)?;
        Some(Place::Code(Origin(self.numbering.sources[data.index()].origin.0.checked_add(offset)?)))
    }
}
