//! A comparison as text, Markdown or JSON.

use std::cmp::Reverse;

use super::{Diff, Growth, LibraryDiff, Measure, SizeChange};
use crate::model::versioned_json;
use crate::names::printable;
use crate::render::table::{RowLabel, TextTable, code_span, grouped, signed};

impl Diff {
    pub fn to_json(&self) -> String {
        versioned_json("sotrim-diff", self)
    }

    /// With at most `rows` rows in a table.
    pub fn to_text(&self, rows: usize) -> String {
        let notes: String = self
            .notes(printable)
            .iter()
            .map(|note| format!("{note}\n"))
            .collect();
        format!(
            "{}\n{notes}{}",
            self.headline(),
            self.tables(rows)
                .iter()
                .map(TextTable::text)
                .collect::<String>()
        )
    }

    /// For a comment on a pull request.
    pub fn to_markdown(&self, rows: usize) -> String {
        let notes: String = self
            .notes(code_span)
            .iter()
            .map(|note| format!("\n{note}\n"))
            .collect();
        format!(
            "### {}\n{notes}{}",
            self.headline(),
            self.tables(rows)
                .iter()
                .map(TextTable::markdown)
                .collect::<String>()
        )
    }

    fn headline(&self) -> String {
        format!(
            "Size: {}",
            in_words(Growth::new(self.old_bytes, self.new_bytes))
        )
    }

    /// `quote` makes a user's text harmless.
    fn notes(&self, quote: fn(&str) -> String) -> Vec<String> {
        let mut notes = Vec::new();
        notes.extend(
            self.compressed
                .map(|it| format!("Compressed: {}.", in_words(it))),
        );
        notes.extend(
            self.package
                .map(|it| format!("The package: {}.", in_words(it))),
        );
        for verdict in &self.budgets {
            let mut budget = verdict.max_growth.clone();
            if verdict.has_scope {
                budget = quote(&budget);
            }
            if self.measure == Measure::Compressed {
                budget += " compressed";
            }
            if verdict.broken {
                let excess = grouped(verdict.change as u64 - verdict.allowed_bytes);
                notes.push(format!("Over the budget of {budget} by {excess} bytes."));
            } else {
                notes.push(format!("Within the budget of {budget}."));
            }
        }
        if self.libraries.iter().any(|library| library.lacks_names) {
            notes.push("Symbols are not compared where only one side is stripped.".into());
        }
        notes
    }

    fn tables(&self, rows: usize) -> Vec<TextTable> {
        let gathered = |part: fn(&LibraryDiff) -> &[SizeChange]| {
            let of_library = |library: &'_ LibraryDiff| -> Vec<SizeChange> {
                let prefix = if self.compares_sets {
                    format!("{}: ", library.total.name)
                } else {
                    String::new()
                };
                part(library)
                    .iter()
                    .map(|change| SizeChange {
                        name: prefix.clone() + &change.name,
                        ..*change
                    })
                    .collect()
            };
            let mut changes: Vec<SizeChange> = self.libraries.iter().flat_map(of_library).collect();
            changes.sort_by_key(|change| Reverse(change.change.unsigned_abs()));
            changes
        };
        let libraries = if self.compares_sets {
            &self.libraries[..]
        } else {
            &[]
        };
        vec![
            library_table(libraries, rows),
            table(
                &["change", "old", "new", "symbol"],
                &gathered(|library| &library.symbols),
                rows,
            ),
            table(
                &["change", "old", "new", "section"],
                &gathered(|library| &library.sections),
                rows,
            ),
        ]
    }
}

fn in_words(growth: Growth) -> String {
    let percent = growth.change as f64 * 100.0 / growth.old_bytes.max(1) as f64;
    let (old, new) = (grouped(growth.old_bytes), grouped(growth.new_bytes));
    match growth.change {
        0 => format!("unchanged at {new} bytes"),
        change => format!(
            "{} bytes ({percent:+.2}%), from {old} to {new}",
            signed(change)
        ),
    }
}

fn cells(change: &SizeChange) -> Vec<String> {
    let size = |bytes: Option<u64>| bytes.map_or_else(|| "-".into(), grouped);
    vec![
        signed(change.change),
        size(change.old_bytes),
        size(change.new_bytes),
    ]
}

fn library_table(libraries: &[LibraryDiff], rows: usize) -> TextTable {
    let compressed = |all: &[LibraryDiff]| {
        let change: Option<i64> = all.iter().map(|it| Some(it.compressed?.change)).sum();
        change.map_or_else(|| "-".into(), signed)
    };
    let row = |it: &LibraryDiff| {
        let mut cells = cells(&it.total);
        cells.push(compressed(std::slice::from_ref(it)));
        (cells, RowLabel::Name(it.total.name.clone()))
    };
    let rest = |rest: &[LibraryDiff]| {
        let change = signed(rest.iter().map(|it| it.total.change).sum());
        vec![change, String::new(), String::new(), compressed(rest)]
    };
    let headings = &["change", "old", "new", "compressed", "library"];
    TextTable::new(headings, libraries, rows, row, rest)
}

fn table(headings: &'static [&'static str], changes: &[SizeChange], rows: usize) -> TextTable {
    let row = |it: &SizeChange| (cells(it), RowLabel::Name(it.name.clone()));
    let rest = |rest: &[SizeChange]| {
        vec![
            signed(rest.iter().map(|it| it.change).sum()),
            String::new(),
            String::new(),
        ]
    };
    TextTable::new(headings, changes, rows, row, rest)
}
