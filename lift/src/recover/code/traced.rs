//! The regions of a machine whose functions are found by tracing control, as 32-bit ARM's are.

use std::ops::Range;

use object::elf;
use sotrim_isa::InstSet;
use sotrim_isa::ehabi::CANNOT_UNWIND;
use sotrim_isa::linked::{Clues, Region};

use super::plt::{PltTarget, PltTargets};
use super::references::OuterReferences;
use super::text::{self, RegionFrame};
use crate::recover::error::{Attempt, obstacle};
use crate::recover::read::InputLibrary;
use crate::recover::read::exception_index::{self, IndexEntry};

/// Where a mapping symbol is, and the instructions that start there. `None` is data.
pub type MappingSymbol = (u64, Option<InstSet>);

/// Also adds the personality routines to `outer`.
pub fn regions<'a>(
    library: &InputLibrary<'a>,
    trace: fn(&Clues) -> Vec<Region>,
    plt: &PltTargets,
    outer: &mut OuterReferences,
) -> Attempt<(Vec<Region>, Vec<Vec<RegionFrame<'a>>>)> {
    let index = exception_index::parse(library)
        .ok_or_else(|| obstacle("its unwind tables have an unusual format"))?;
    let mut handlers = Vec::new();
    for entry in &index {
        let Some((routine, table)) = entry.table.as_ref().and_then(|it| Some((it.routine?, it)))
        else {
            continue;
        };
        handlers.push((
            entry.code.clone(),
            table.landings.iter().map(|&(_, pad)| pad).collect(),
        ));
        match plt.entry(routine) {
            Some((_, PltTarget::Symbol(_))) => {}
            Some((_, PltTarget::Own(address))) => _ = outer.functions.insert(address),
            None => _ = outer.functions.insert(routine),
        }
    }
    let sections: Vec<_> = text::sections(library)
        .map(|section| (section.address, section.bytes))
        .collect();
    let (mapping_symbols, mut functions) = symbols(library)?;
    functions.extend(&outer.functions);
    let regions = trace(&Clues {
        sections: &sections,
        is_plt_entry: &|address| plt.entry(address).is_some(),
        got: library.got(),
        functions: &functions,
        pointers: &[&outer.pointers[..], &outer.symbols].concat(),
        bounds: &Vec::from_iter(index.iter().map(|entry| entry.code.start)),
        handlers: &handlers,
        mapping_symbols: &mapping_symbols,
    });
    let frames = regions
        .iter()
        .map(|region| frames_of(region, &index))
        .collect();
    Ok((regions, frames))
}

/// The mapping symbols, sorted, and the functions of `.symtab`.
pub fn symbols(library: &InputLibrary) -> Attempt<(Vec<MappingSymbol>, Vec<u64>)> {
    let (mut mapping, mut functions) = (Vec::new(), Vec::new());
    let is_code =
        |address: u64| text::sections(library).any(|section| section.range().contains(&address));
    for symbol in library.file.section_symbols(elf::SHT_SYMTAB)? {
        if !symbol.is_defined() || !is_code(symbol.value) {
            continue;
        }
        match *symbol.name {
            _ if symbol.kind == elf::STT_FUNC => functions.push(symbol.value),
            [b'$', letter] | [b'$', letter, b'.', ..] => {
                let mut known = library.arch.object_format().mapping_symbols.iter();
                mapping.extend(
                    known
                        .find(|it| it.0 == letter)
                        .map(|it| (symbol.value, it.1)),
                );
            }
            _ => {}
        }
    }
    // Of two at one address, the one for data is left from an empty pool.
    mapping.sort_by_key(|&(address, set)| (address, set.is_some()));
    Ok((mapping, functions))
}

/// Each function gets a frame at its start, which is how the lifter knows compiled code.
fn frames_of<'a>(region: &Region, index: &[IndexEntry<'a>]) -> Vec<RegionFrame<'a>> {
    const NO_FRAME: &[u8] = &CANNOT_UNWIND.to_le_bytes();
    if region.is_blank() || region.scan.veneer.is_some() {
        return Vec::new();
    }
    let Range { start, end } = region.range;
    let later = &index[index.partition_point(|entry| entry.code.end <= start)..];
    let without = |code| RegionFrame {
        code,
        cie: None,
        instructions: NO_FRAME,
        lsda: None,
    };
    let first = later.first().map_or(end, |entry| entry.code.start.min(end));
    let mut frames = Vec::from_iter((start < first).then(|| without(start..first)));
    for entry in later.iter().take_while(|entry| entry.code.start < end) {
        let code = entry.code.start.max(start)..entry.code.end.min(end);
        // Call sites count from the start of their entry, and all lie in the region that has that.
        let has_sites = entry
            .table
            .as_ref()
            .is_some_and(|table| table.routine.is_some());
        frames.push(if has_sites && code.start != entry.code.start {
            without(code)
        } else {
            RegionFrame {
                code,
                cie: None,
                instructions: entry.word,
                lsda: entry.table.clone(),
            }
        });
    }
    frames
}
