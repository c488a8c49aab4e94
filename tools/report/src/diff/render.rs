//! A comparison as text, Markdown or JSON.

use std::cmp::Reverse;

use super::{Change, Diff, Library};
use crate::model::versioned_json;
use crate::render::table::{Label, Table, grouped, signed};

impl Diff {
    pub fn to_json(&self) -> String {
        versioned_json("sotrim-diff", self)
    }

    /// With at most `rows` rows in a table.
    pub fn to_text(&self, rows: usize) -> String {
        let notes: String = self.notes().iter().map(|note| format!("{note}\n")).collect();
        format!("{}\n{notes}{}", self.headline(), self.tables(rows).iter().map(Table::text).collect::<String>())
    }

    /// For a comment on a pull request.
    pub fn to_markdown(&self, rows: usize) -> String {
        let notes: String = self.notes().iter().map(|note| format!("\n{note}\n")).collect();
        format!("### {}\n{notes}{}", self.headline(), self.tables(rows).iter().map(Table::markdown).collect::<String>())
    }

    fn headline(&self) -> String {
        let percent = self.change as f64 * 100.0 / self.old_bytes.max(1) as f64;
        let (old, new) = (grouped(self.old_bytes), grouped(self.new_bytes));
        match self.change {
            0 => format!("Size: unchanged at {new} bytes"),
            change => format!("Size: {} bytes ({percent:+.2}%), from {old} to {new}", signed(change)),
        }
    }

    fn notes(&self) -> Vec<String> {
        let verdicts = self.budgets.iter().map(|verdict| {
            let budget = &verdict.max_growth;
            match verdict.broken {
                true => format!(
                    "Over the budget of {budget} by {} bytes.",
                    grouped(self.change as u64 - verdict.allowed_bytes)
                ),
                false => format!("Within the budget of {budget}."),
            }
        });
        let lacks_names = self.libraries.iter().any(|library| library.lacks_names);
        verdicts
            .chain(lacks_names.then(|| "Symbols are not compared where only one side is stripped.".into()))
            .collect()
    }

    fn tables(&self, rows: usize) -> Vec<Table> {
        let gathered = |part: fn(&Library) -> &[Change]| {
            let of_library = |library: &'_ Library| -> Vec<Change> {
                let prefix = if self.compares_folders { format!("{}: ", library.total.name) } else { String::new() };
                part(library).iter().map(|change| Change { name: prefix.clone() + &change.name, ..*change }).collect()
            };
            let mut changes: Vec<Change> = self.libraries.iter().flat_map(of_library).collect();
            changes.sort_by_key(|change| Reverse(change.change.unsigned_abs()));
            changes
        };
        let libraries = self.libraries.iter().filter(|_| self.compares_folders).map(|library| library.total.clone());
        vec![
            table(&["change", "old", "new", "library"], &libraries.collect::<Vec<_>>(), rows),
            table(&["change", "old", "new", "symbol"], &gathered(|library| &library.symbols), rows),
            table(&["change", "old", "new", "section"], &gathered(|library| &library.sections), rows),
        ]
    }
}

fn table(headings: &'static [&'static str], changes: &[Change], rows: usize) -> Table {
    let size = |bytes: Option<u64>| bytes.map_or_else(|| "-".into(), grouped);
    let row =
        |it: &Change| (vec![signed(it.change), size(it.old_bytes), size(it.new_bytes)], Label::Name(it.name.clone()));
    let rest = |rest: &[Change]| vec![signed(rest.iter().map(|it| it.change).sum()), String::new(), String::new()];
    Table::new(headings, changes, rows, row, rest)
}
