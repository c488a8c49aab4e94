//! A report as plain text.

use std::cmp::Reverse;

use super::table::{RowLabel, TextTable, grouped, signed};
use crate::names::printable;
use crate::{Basis, LinkFacts, SizeReport, SymbolCategory};

impl SizeReport {
    /// With every section, and at most `rows` rows in each other table.
    pub fn to_text(&self, rows: usize) -> String {
        let cells = |bytes: u64| {
            vec![
                grouped(bytes),
                format!(
                    "{:.1}%",
                    bytes as f64 * 100.0 / self.file_bytes.max(1) as f64
                ),
            ]
        };
        let table = |headings, mut items: Vec<(u64, String)>, most| {
            items.retain(|item| item.0 > 0);
            items.sort_by_key(|item| Reverse(item.0));
            let row = |(bytes, name): &(u64, String)| (cells(*bytes), RowLabel::Name(name.clone()));
            TextTable::new(headings, &items, most, row, |rest| {
                cells(rest.iter().map(|item| item.0).sum())
            })
            .text()
        };
        let (size, machine) = (grouped(self.file_bytes), &self.machine);
        let mut text = printable(&format!("{}: {size} bytes, {machine}", self.file)) + "\n";
        if let Some(bytes) = self.compressed_bytes {
            text += &format!("Compressed, it takes {} bytes.\n", grouped(bytes));
        }
        let sections = self
            .sections
            .iter()
            .map(|section| (section.bytes, section.name.clone()));
        text += &table(
            &["bytes", "share", "section"],
            sections.collect(),
            usize::MAX,
        );
        if self.inputs.iter().any(|input| input.name.is_some()) {
            let unknown = if self.basis == Basis::Link {
                "[made by the linker]"
            } else {
                "[unknown]"
            };
            let inputs = self
                .inputs
                .iter()
                .map(|input| (input.bytes, input.name.as_deref().unwrap_or(unknown).into()));
            text += &table(&["bytes", "share", "input"], inputs.collect(), rows);
        }
        let (others, symbols): (Vec<_>, Vec<_>) = self
            .symbols
            .iter()
            .partition(|symbol| symbol.kind == SymbolCategory::Other);
        let symbols = symbols
            .into_iter()
            .map(|symbol| (symbol.bytes, symbol.name.clone()));
        text += &table(&["bytes", "share", "symbol"], symbols.collect(), rows);
        text += &format!(
            "\n{} bytes are in no symbol.\n",
            grouped(others.iter().map(|other| other.bytes).sum())
        );
        if self.basis == Basis::Exports {
            text += "The library is stripped, so only its exports have names. A link with --report=FILE names the rest.\n";
        }
        if let Some(link) = &self.link {
            text += &link_text(link, rows);
        }
        let advice = self
            .advice
            .iter()
            .map(|item| (item.bytes, item.text.clone()));
        text + &advice_table(advice.collect(), usize::MAX)
    }
}

pub(super) fn advice_table(mut items: Vec<(u64, String)>, rows: usize) -> String {
    items.sort_by_key(|item| Reverse(item.0));
    let row =
        |(bytes, text): &(u64, String)| (vec![grouped(*bytes)], RowLabel::Words(text.clone()));
    let rest = |rest: &[(u64, String)]| vec![grouped(rest.iter().map(|item| item.0).sum())];
    TextTable::new(&["up to", "advice"], &items, rows, row, rest).text()
}

fn link_text(link: &LinkFacts, rows: usize) -> String {
    let mut text = String::new();
    if let Some(bytes) = link.baseline_bytes {
        text += &format!("\nBefore the passes it had {} bytes.\n", grouped(bytes));
    }
    let passes: Vec<_> = link
        .passes
        .iter()
        .filter(|pass| pass.rewrites > 0)
        .collect();
    let row = |pass: &&crate::PassSaving| {
        (
            vec![
                signed(pass.bytes_saved.saturating_neg()),
                grouped(pass.rewrites),
            ],
            RowLabel::Name(pass.name.clone()),
        )
    };
    text += &TextTable::new(
        &["bytes", "rewrites", "pass"],
        &passes,
        usize::MAX,
        row,
        |_| Vec::new(),
    )
    .text();

    let mut opaque: Vec<_> = link.opaque.iter().collect();
    opaque.sort_by_key(|unit| Reverse(unit.bytes));
    let row = |unit: &&crate::OpaqueSize| {
        let input = unit
            .input
            .as_deref()
            .map_or("", |input| input.rsplit('/').next().unwrap_or(input));
        (
            vec![grouped(unit.bytes)],
            RowLabel::Name(format!("{} ({input}): {}", unit.name, unit.reason)),
        )
    };
    let sum = |rest: &[&crate::OpaqueSize]| {
        vec![grouped(
            rest.iter()
                .map(|unit| unit.bytes)
                .fold(0, u64::saturating_add),
        )]
    };
    text + &TextTable::new(
        &["bytes", "code that stayed opaque, and why"],
        &opaque,
        rows,
        row,
        sum,
    )
    .text()
}
