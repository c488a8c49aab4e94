//! The rows of each line table, in the order of the output.

use std::ops::Range;

use rustc_hash::FxHashSet;
use sotrim_cfg::Role;
use sotrim_emit::Span;

use crate::original::{Original, SiteId};
use crate::placed::{PlacedCode, PlacedInst};
use crate::sharing::Certainty;
use crate::source::{LineRow, SourceIndex};

/// Bytes of one line. The rows before the last are empty, and are there for breakpoints.
pub struct LineSpan {
    pub span: Span,
    pub rows: Vec<LineRow>,
}

/// For each table, sorted by address.
pub fn find(
    original: &Original,
    code: &PlacedCode,
    source: &SourceIndex<'_>,
) -> Vec<Vec<LineSpan>> {
    let mut is_shown = vec![false; original.sites.len()];
    for site in code
        .insts
        .iter()
        .filter_map(|inst| original.site(inst.described()?.host()))
    {
        is_shown[site] = true;
    }
    let finder = RowFinder {
        original,
        source,
        is_shown,
    };
    let mut started = vec![false; original.sites.len()];
    let mut last = None;
    let mut found = Vec::new();
    for inst in &code.insts {
        if inst.described().is_none()
            && let Some(row) = inst
                .line_role()
                .and_then(|role| source.row_at(role.host().0))
        {
            // A breakpoint here would stop for every caller of the routine.
            let (span, rows) = (inst.span, vec![no_statement(row)]);
            found.push((row.position.table, None, LineSpan { span, rows }));
        }
        let Some((role, site)) = inst
            .described()
            .and_then(|role| Some((role, original.site(role.host())?)))
        else {
            continue;
        };
        let Some(own) = source.row_at(role.host().0) else {
            continue;
        };
        let is_again = started[site] && (role.is_added || !role.inlined_at.is_empty());
        let goes_on = last == Some((site, inst.block)) || is_again;
        (started[site], last) = (true, Some((site, inst.block)));
        let mut rows = finder.rows(role, (!goes_on).then_some(site));
        if let (Certainty::Outer(_, Some(position)), Some(&last)) = (inst.certainty, rows.last()) {
            rows.push(LineRow {
                position,
                discriminator: 0,
                ..last
            });
        }
        found.push((
            own.position.table,
            Some(inst),
            LineSpan {
                span: inst.span,
                rows,
            },
        ));
    }
    for opaque in &code.opaque {
        let start = source
            .row_at(opaque.origins.start)
            .map_or(opaque.origins.start, |row| row.start);
        for rows in source
            .rows_from(start..opaque.origins.end)
            .chunk_by(|left, right| left.start == right.start)
        {
            let last = rows[rows.len() - 1];
            let stretch = LineSpan {
                span: opaque.clip(&(last.start..last.end)),
                rows: rows.to_vec(),
            };
            if stretch.span.size > 0 {
                found.push((last.position.table, None, stretch));
            }
        }
    }
    finder.add_merged_lines(&mut found);
    let mut tables: Vec<Vec<LineSpan>> = source.tables.iter().map(|_| Vec::new()).collect();
    for (table, _, stretch) in found {
        tables[table].push(stretch);
    }
    for stretches in &mut tables {
        stretches.sort_by_key(|stretch| stretch.span.address);
    }
    tables
}

fn no_statement(row: &LineRow) -> LineRow {
    LineRow {
        is_statement: false,
        ends_prologue: false,
        starts_epilogue: false,
        ..*row
    }
}

struct RowFinder<'a> {
    original: &'a Original,
    source: &'a SourceIndex<'a>,
    /// Whether DWARF gives any instruction of the output this site's line.
    is_shown: Vec<bool>,
}

impl RowFinder<'_> {
    /// The origins from the last site of the block that is shown, up to this one.
    fn lead_up(&self, site: SiteId) -> Range<u32> {
        let (sites, first) = (
            &self.original.sites,
            self.original
                .sites_of(self.original.sites[site].block)
                .start,
        );
        let shown = (first..site).rfind(|&earlier| self.is_shown[earlier]);
        shown.map_or(sites[first].origin.0, |shown| sites[shown].origin.0 + 1)
            ..sites[site].origin.0 + 1
    }

    /// A statement whose first instruction is gone starts at the next one that is left.
    fn rows(&self, role: &Role, starts: Option<SiteId>) -> Vec<LineRow> {
        let mut rows = starts
            .map_or(&[][..], |site| self.source.rows_from(self.lead_up(site)))
            .to_vec();
        let own = self
            .source
            .row_at(role.origin.0)
            .or(self.source.row_at(role.host().0));
        if let Some(own) = own.filter(|&own| rows.last() != Some(own)) {
            rows.push(no_statement(own));
        }
        // gdb would take an earlier statement at the same address for the line of the instruction.
        if let [earlier @ .., last] = &mut rows[..] {
            last.is_statement |= earlier
                .iter()
                .any(|row| row.is_statement && row.start != last.start);
        }
        rows
    }

    /// A line whose only code is shared with another's gets a row there, so that a breakpoint can
    /// be set on it.
    fn add_merged_lines(&self, found: &mut Vec<(usize, Option<&PlacedInst>, LineSpan)>) {
        let statements = found
            .iter()
            .flat_map(|(_, _, stretch)| &stretch.rows)
            .filter(|row| row.is_statement);
        let mut known: FxHashSet<_> = statements.map(|row| row.position.line()).collect();
        let mut elsewhere = Vec::new();
        for (table, inst, stretch) in found.iter_mut() {
            let merged = inst
                .iter()
                .flat_map(|inst| &inst.roles)
                .filter(|role| !role.in_routine)
                .skip(1);
            let mut same_table = Vec::new();
            for row in merged.filter_map(|role| self.source.row_at(role.origin.0)) {
                let starting = self.source.rows_from(row.start..row.start + 1).iter();
                for row in starting.filter(|row| row.is_statement) {
                    if !known.insert(row.position.line()) {
                        continue;
                    }
                    let row = LineRow {
                        ends_prologue: false,
                        starts_epilogue: false,
                        ..*row
                    };
                    if row.position.table == *table {
                        same_table.push(row);
                    } else {
                        elsewhere.push((
                            row.position.table,
                            None,
                            LineSpan {
                                span: stretch.span,
                                rows: vec![row],
                            },
                        ));
                    }
                }
            }
            if let Some(own) = stretch.rows.last_mut() {
                own.is_statement |= !same_table.is_empty();
            }
            stretch.rows.splice(..0, same_table.into_iter().rev());
        }
        found.extend(elsewhere);
    }
}
