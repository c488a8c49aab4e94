//! Reads jump tables, and rewrites the instructions that use them.

use std::collections::BTreeSet;

use sotrim_cfg::{Placement, TableForm, Target};
use sotrim_isa::{Base, Field, Fixup, Op, Via};

use super::disassembly::Disassembly;
use super::dispatch::{DispatchRole, DispatchTrail, TableEntries, TableShape};
use super::position::{Point, SectionOffset};
use super::survey::UnitSurvey;
use super::unit::{UnitId, UnitKind};

#[derive(Clone, Debug)]
pub struct DecodedTable {
    pub shape: TableShape,
    pub trail: DispatchTrail,
    /// One for each entry. There may be more entries here than the program can use, never fewer.
    pub targets: Vec<Point>,
    /// Whether relocations fill the entries, which shows where the table ends.
    pub is_relocated: bool,
}

/// An instruction of a dispatch, as it is to be lifted.
#[derive(Clone, Copy, Debug)]
pub struct Replacement {
    pub op: Op,
    pub operand: Option<fn(sotrim_cfg::TableId) -> Target>,
}

impl DecodedTable {
    /// `starts` are the places where the cluster's other tables are known to start.
    pub fn read(
        code: &Disassembly,
        survey: &UnitSurvey,
        jump: UnitId,
        starts: &BTreeSet<SectionOffset>,
        shape: TableShape,
        trail: DispatchTrail,
    ) -> Option<DecodedTable> {
        let TableEntries {
            table,
            size,
            signed,
        } = shape.entries;
        let data = &code.program.data[table.section];
        if data.placement != Placement::ReadOnly {
            return None;
        }
        let bytes = data.contents.bytes()?;
        // An array of label differences looks the same, but the program may use it and its base for
        // more. It has a name, and a base that is found like any other address.
        let relocates_base = |&(point, role): &(Point, DispatchRole)| {
            role == DispatchRole::Names
                && code[point].place() != Some(table)
                && code[point].bias().is_some()
        };
        if survey.symbols.contains(&table) || trail.sources.iter().any(relocates_base) {
            return None;
        }
        let start = u32::try_from(table.offset).ok()?;
        let fixups = &data.fixups[data.fixups.partition_point(|fixup| fixup.offset < start)..];
        let is_relocated = fixups.first().is_some_and(|first| first.offset == start);
        let next_in = |places: &BTreeSet<SectionOffset>| {
            let next = places
                .range(table.plus(1)..)
                .next()
                .filter(|next| next.section == table.section);
            next.map_or(usize::MAX, |next| next.offset as usize)
        };
        let end = bytes
            .len()
            .min(next_in(starts))
            .min(next_in(&survey.symbols));
        let offsets = (0..end.saturating_sub(start as usize) / usize::from(size))
            .map(|index| index * usize::from(size));

        let places: Box<dyn Iterator<Item = SectionOffset>> = if is_relocated {
            let from_got = is_from_got(code, &shape.entries);
            let distance = Fixup {
                field: Field::Word(4),
                base: if from_got { Base::Got } else { Base::Place },
            };
            // It ends where code names something else. If that is too early, the entries that are
            // left over keep their function opaque.
            Box::new(offsets.zip(fixups).map_while(move |(offset, fixup)| {
                let here = table.plus(offset as i64);
                let is_entry = i64::from(fixup.offset) == here.offset
                    && (fixup.fixup, fixup.to.via) == (distance, Via::Direct)
                    && (from_got || is_from_table(&shape))
                    && (offset == 0 || !survey.named_by_code.contains(&here));
                if !is_entry {
                    return None;
                }
                Some(SectionOffset::of(&fixup.to)?.plus(if from_got {
                    0
                } else {
                    -(offset as i64)
                }))
            }))
        } else {
            let end = fixups
                .first()
                .map_or(usize::MAX, |next| (next.offset - start) as usize);
            let count = trail
                .bound
                .and_then(|bound| usize::try_from(bound).ok()?.checked_add(1));
            let offsets = offsets
                .take(count.unwrap_or(usize::MAX))
                .take_while(move |&offset| offset < end);
            Box::new(offsets.map(|offset| {
                let entry = &bytes[start as usize + offset..][..size.into()];
                let unused = 64 - 8 * entry.len();
                let entry = entry
                    .iter()
                    .rfold(0, |value, &byte| value << 8 | i64::from(byte));
                shape.base.plus(
                    if signed {
                        entry << unused >> unused
                    } else {
                        entry
                    } << shape.shift,
                )
            }))
        };

        let cluster = survey.cluster_of[jump];
        let cases: Vec<Option<Point>> = places
            .map_while(|place| {
                let point = code
                    .point_at(place)
                    .filter(|point| survey.cluster_of[point.unit] == cluster);
                let is_dead_end = survey.clusters[cluster]
                    .iter()
                    .any(|&unit| code.is_dead_end(unit, place));
                (point.is_some() || is_dead_end).then_some(point)
            })
            .collect();
        // The compiler has ruled out the cases that lead nowhere, so any target will do for them.
        let any = cases.iter().find_map(|case| *case)?;
        Some(DecodedTable {
            shape,
            trail,
            targets: cases.iter().map(|case| case.unwrap_or(any)).collect(),
            is_relocated,
        })
    }

    pub fn start(&self) -> SectionOffset {
        self.shape.entries.table
    }

    pub fn size(&self) -> i64 {
        self.targets.len() as i64 * i64::from(self.shape.entries.size)
    }

    /// Whether the code that checks the index agrees on the number of entries.
    pub fn fits_bound(&self) -> bool {
        self.trail.bound == Some(self.targets.len() as u64 - 1)
    }

    /// The best form that the table can take, and what becomes of the instructions that use it.
    pub fn lifted(&self, code: &Disassembly) -> Option<(TableForm, Vec<(Point, Replacement)>)> {
        let all = |form| {
            let sources = self.trail.sources.iter();
            let replaced = sources
                .map(|&(point, role)| Some((point, self.replacement(code, form, point, role)?)));
            Some((form, replaced.collect::<Option<_>>()?))
        };
        if is_from_got(code, &self.shape.entries) {
            return all(TableForm::FromGot);
        }
        let scaled = all(TableForm::Scaled);
        if scaled.is_none() && is_from_table(&self.shape) {
            all(TableForm::FromTable)
        } else {
            scaled
        }
    }

    fn replacement(
        &self,
        code: &Disassembly,
        form: TableForm,
        point: Point,
        role: DispatchRole,
    ) -> Option<Replacement> {
        let op = code[point].op;
        let idioms = op.set.idioms();
        if code.units[point.unit].kind != UnitKind::Compiled {
            return None;
        }
        let (op, operand): (Op, Option<fn(_) -> _>) = match (role, form) {
            (DispatchRole::Names, _) if code[point].place() == Some(self.start()) => {
                (op, Some(Target::Table))
            }
            (DispatchRole::Names, _) => (op, Some(Target::TableBase)),
            (_, TableForm::FromTable | TableForm::FromGot) => (op, None),
            (DispatchRole::Load, _) => (idioms.scaled_load(&op)?, Some(Target::Table)),
            (DispatchRole::Sum { dst, base, entry }, _) => {
                let sum = idioms.scaled_sum(dst, base, entry)?;
                let supplies_base = sum.fixup.is_some();
                if supplies_base != (self.shape.base == self.start()) {
                    return None;
                }
                (sum, supplies_base.then_some(Target::TableBase))
            }
            (DispatchRole::Unusual, _) => return None,
        };
        Some(Replacement { op, operand })
    }
}

/// Whether the entries are signed words that count from the start of the table.
fn is_from_table(shape: &TableShape) -> bool {
    let entries = TableEntries {
        table: shape.base,
        size: 4,
        signed: true,
    };
    *shape
        == TableShape {
            entries,
            base: shape.base,
            shift: 0,
        }
}

/// Whether the entries count from the GOT.
pub fn is_from_got(code: &Disassembly, entries: &TableEntries) -> bool {
    let fixups = &code.program.data[entries.table.section].fixups;
    let first = fixups
        .binary_search_by_key(&entries.table.offset, |fixup| fixup.offset.into())
        .map(|at| &fixups[at]);
    entries.size == 4
        && first.is_ok_and(|first| {
            first.fixup
                == Fixup {
                    field: Field::Word(4),
                    base: Base::Got,
                }
        })
}
