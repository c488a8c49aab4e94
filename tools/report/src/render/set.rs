//! A package, an image or a folder as plain text.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::table::{RowLabel, TextTable, grouped};
use super::text::advice_table;
use crate::names::printable;
use crate::{SetReport, SizeReport};

type Row<'a> = (&'a str, Vec<&'a SizeReport>);

fn cells<'a>(reports: impl Iterator<Item = &'a SizeReport> + Clone) -> Vec<String> {
    let compressed: Option<u64> = reports.clone().map(|it| it.compressed_bytes).sum();
    let on_disk = grouped(reports.map(|it| it.file_bytes).sum());
    vec![on_disk, compressed.map_or("-".into(), grouped)]
}

fn table(headings: &'static [&'static str], mut items: Vec<Row>, rows: usize) -> String {
    items.sort_by_key(|(_, reports)| Reverse(reports.iter().map(|it| it.file_bytes).sum::<u64>()));
    let row = |(name, all): &Row| (cells(all.iter().copied()), RowLabel::Name((*name).into()));
    let rest = |rest: &[Row]| cells(rest.iter().flat_map(|(_, all)| all).copied());
    TextTable::new(headings, &items, rows, row, rest).text()
}

impl SetReport {
    /// With at most `rows` rows in a table.
    pub fn to_text(&self, rows: usize) -> String {
        let size = self.file_bytes.map(|it| format!("{} bytes, ", grouped(it)));
        let (size, count) = (size.unwrap_or_default(), self.libraries.len());
        let mut text = printable(&format!(
            "{}: {size}libraries and programs: {count}",
            self.file
        )) + "\n";
        let mut machines: BTreeMap<&str, Vec<&SizeReport>> = BTreeMap::new();
        let (mut files, mut advice) = (Vec::new(), Vec::new());
        for (path, report) in &self.libraries {
            machines.entry(&report.machine).or_default().push(report);
            files.push((&**path, vec![report]));
            advice.extend(
                report
                    .advice
                    .iter()
                    .map(|it| (it.bytes, format!("{path}: {}", it.text))),
            );
        }
        text += &table(
            &["bytes", "compressed", "machine"],
            Vec::from_iter(machines),
            usize::MAX,
        );
        text += &table(&["bytes", "compressed", "file"], files, rows);
        text + &advice_table(advice, rows)
    }
}
