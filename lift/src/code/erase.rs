//! Takes the original bytes of lifted jump tables out of their sections.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sotrim_cfg::{Contents, Data, DataId};

use super::disassembly::Disassembly;
use super::position::SectionOffset;
use super::survey::UnitSurvey;
use super::tables::DecodedTable;

/// Tables are aligned to less than this.
const MAX_PADDING: usize = 8;

pub struct Erasure {
    pub section: DataId,
    /// Sorted.
    tables: Vec<Range<usize>>,
    /// Only the ends of a section can go: references to what is left may be biased, so it cannot be
    /// split.
    pub kept: Range<usize>,
}

pub fn plan<'a>(
    code: &Disassembly,
    survey: &UnitSurvey,
    tables: impl Iterator<Item = &'a DecodedTable>,
) -> Vec<Erasure> {
    let program = code.program;
    let mut sections: BTreeMap<DataId, Vec<&DecodedTable>> = BTreeMap::new();
    for table in tables {
        sections
            .entry(table.start().section)
            .or_default()
            .push(table);
    }
    if sections.is_empty() {
        return Vec::new();
    }
    let from_data = program
        .data_order
        .iter()
        .flat_map(|&data| program.data[data].references())
        .filter_map(SectionOffset::of);
    let named = from_data.chain(survey.named_by_code.iter().chain(&survey.symbols).copied());
    let named: BTreeSet<SectionOffset> = named
        .filter(|place| sections.contains_key(&place.section))
        .collect();

    let erasure = |(section, tables): (DataId, Vec<&DecodedTable>)| {
        let bytes = program.data[section].contents.bytes().unwrap_or_default();
        let place = |offset: usize| SectionOffset {
            section,
            offset: offset as i64,
        };
        let is_unnamed = |range: Range<usize>| {
            named
                .range(place(range.start)..place(range.end))
                .next()
                .is_none()
        };
        let is_padding = |gap: Range<usize>| {
            bytes
                .get(gap.clone())
                .is_some_and(|gap| gap.len() < MAX_PADDING && gap.iter().all(|&byte| byte == 0))
                && is_unnamed(gap)
        };
        // Only a table whose end is certain is erased. The check of its index can allow more
        // entries than it has, but then something else is named where the table really ends.
        let certain = tables.iter().filter_map(|table| {
            let range =
                table.start().offset as usize..(table.start().offset + table.size()) as usize;
            (table.is_relocated || (table.fits_bound() && is_unnamed(range.start + 1..range.end)))
                .then_some(range)
        });
        let mut tables: Vec<_> = certain.collect();
        tables.sort_unstable_by_key(|range| range.start);
        let mut kept = 0..bytes.len();
        if code.recovered.is_some() {
            return Erasure {
                section,
                tables,
                kept,
            };
        }
        for table in &tables {
            if is_padding(kept.start..table.start) {
                kept.start = table.end;
            }
        }
        for table in tables
            .iter()
            .rev()
            .filter(|table| table.start >= kept.start)
        {
            if is_padding(table.end..kept.end) {
                kept.end = table.start;
            }
        }
        Erasure {
            section,
            tables,
            kept,
        }
    };
    sections.into_iter().map(erasure).collect()
}

impl Erasure {
    pub fn apply(&self, data: &mut Data) {
        let Contents::Bytes(bytes) = &mut data.contents else {
            return;
        };
        data.fixups.retain(|fixup| {
            let offset = fixup.offset as usize;
            let table = self
                .tables
                .get(self.tables.partition_point(|table| table.end <= offset));
            !table.is_some_and(|table| table.contains(&offset)) && self.kept.contains(&offset)
        });
        *bytes = bytes[self.kept.clone()].to_vec();
        for fixup in &mut data.fixups {
            fixup.offset -= self.kept.start as u32;
        }
        data.phase = data.phase.wrapping_add(self.kept.start as u32) % data.align.max(1);
    }
}
