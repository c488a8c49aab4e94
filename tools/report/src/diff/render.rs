//! A comparison as text, Markdown or JSON.

use std::cmp::Reverse;

use super::{Diff, LibraryDiff, SizeChange};
use crate::model::versioned_json;
use crate::render::table::{RowLabel, TextTable, grouped, signed};

impl Diff {
    pub fn to_json(&self) -> String {
        versioned_json("sotrim-diff", self)
    }

    /// With at most `rows` rows in a table.
    pub fn to_text(&self, rows: usize) -> String {
        let notes: String = self
            .notes()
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
            .notes()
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
        let percent = self.change as f64 * 100.0 / self.old_bytes.max(1) as f64;
        let (old, new) = (grouped(self.old_bytes), grouped(self.new_bytes));
        match self.change {
            0 => format!("Size: unchanged at {new} bytes"),
            change => format!(
                "Size: {} bytes ({percent:+.2}%), from {old} to {new}",
                signed(change)
            ),
        }
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for verdict in &self.budgets {
            let budget = &verdict.max_growth;
            if verdict.broken {
                let excess = grouped(self.change as u64 - verdict.allowed_bytes);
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
                let prefix = if self.compares_folders {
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
        let mut libraries = Vec::new();
        if self.compares_folders {
            libraries.extend(self.libraries.iter().map(|library| library.total.clone()));
        }
        vec![
            table(&["change", "old", "new", "library"], &libraries, rows),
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

fn table(headings: &'static [&'static str], changes: &[SizeChange], rows: usize) -> TextTable {
    let size = |bytes: Option<u64>| bytes.map_or_else(|| "-".into(), grouped);
    let row = |it: &SizeChange| {
        (
            vec![signed(it.change), size(it.old_bytes), size(it.new_bytes)],
            RowLabel::Name(it.name.clone()),
        )
    };
    let rest = |rest: &[SizeChange]| {
        vec![
            signed(rest.iter().map(|it| it.change).sum()),
            String::new(),
            String::new(),
        ]
    };
    TextTable::new(headings, changes, rows, row, rest)
}
