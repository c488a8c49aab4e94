//! An [`ImageReport`] as text that fits on a screen, however large the image.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use crate::ImageReport;
use crate::report::LibraryRow;

const MOST_REASONS: usize = 12;
const LARGEST_FILES: usize = 10;
const MOST_CHARACTERS: usize = 90;

/// What a reason has in common with those of other files: its first clause, without numbers.
fn kind_of(reason: &str) -> String {
    let cause = reason
        .rsplit("its code stays since ")
        .next()
        .unwrap_or(reason);
    let ends = [": ", " (", "; "].map(|end| cause.find(end));
    let clause = &cause[..ends.into_iter().flatten().min().unwrap_or(cause.len())];
    let is_number = |word: &str| word.starts_with("0x") || word.parse::<u64>().is_ok();
    let words = clause
        .split(' ')
        .map(|it| if is_number(it) { "N" } else { it });
    words.collect::<Vec<_>>().join(" ")
}

fn one_line(text: &str) -> String {
    let printable = |it: char| if it.is_control() { '?' } else { it };
    let mut line: String = text.chars().take(MOST_CHARACTERS).map(printable).collect();
    if text.chars().count() > MOST_CHARACTERS {
        line.push('…');
    }
    line
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a LibraryRow>, part: fn(&LibraryRow) -> u64) -> u64 {
    rows.into_iter().map(part).sum()
}

impl ImageReport {
    fn rows(&self) -> impl Iterator<Item = &LibraryRow> {
        self.programs.iter().chain(&self.libraries)
    }

    fn write_totals(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "   bytes in   bytes out  ratio")?;
        let mut line = |old: u64, new: u64, name: &str| {
            let ratio = if old == 0 {
                1.0
            } else {
                new as f64 / old as f64
            };
            writeln!(out, "{old:>11} {new:>11} {ratio:>6.3}  {name}")
        };
        let image = &self.image;
        line(image.input_bytes, image.output_bytes, "the whole image")?;
        let (old, new) = (image.input_compressed_bytes, image.output_compressed_bytes);
        line(old, new, "the whole image, compressed")?;
        for (rows, name) in [(&self.programs, "programs"), (&self.libraries, "libraries")] {
            let (old, new) = (
                sum(rows, |it| it.input_bytes),
                sum(rows, |it| it.output_bytes),
            );
            line(old, new, &format!("{name}: {}", rows.len()))?;
        }
        let total = |part| sum(self.rows(), part);
        let stripped = total(|row| row.stripped_bytes);
        let left = total(|row| row.output_bytes) + stripped;
        let compacted = total(|row| row.input_bytes).saturating_sub(left);
        writeln!(
            out,
            "Compaction saved {compacted} bytes, and stripping {stripped}."
        )?;
        let exports = total(|row| row.input_exports as u64);
        match exports.saturating_sub(total(|row| row.output_exports as u64)) {
            0 => Ok(()),
            dropped => writeln!(out, "{dropped} of {exports} exports were dropped."),
        }
    }

    fn write_reasons(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut totals: BTreeMap<String, (u64, usize)> = BTreeMap::new();
        for row in self.rows() {
            let (kind, bytes) = match &row.reason {
                Some(reason) => (kind_of(reason), row.output_bytes),
                None if row.opaque_bytes == 0 => continue,
                None => (
                    "parts of the code are not understood".into(),
                    row.opaque_bytes,
                ),
            };
            let total = totals.entry(kind).or_default();
            *total = (total.0 + bytes, total.1 + 1);
        }
        let mut totals: Vec<_> = totals.into_iter().collect();
        totals.sort_by_key(|&(_, total)| Reverse(total));
        if totals.len() > MOST_REASONS {
            let rest = totals.split_off(MOST_REASONS - 1);
            let total = rest
                .iter()
                .fold((0, 0), |sum, (_, it)| (sum.0 + it.0, sum.1 + it.1));
            totals.push((format!("{} other reasons", rest.len()), total));
        }
        if !totals.is_empty() {
            writeln!(
                out,
                "\n      bytes  files  left alone, or only given new tables, since"
            )?;
        }
        for (kind, (bytes, files)) in totals {
            writeln!(out, "{bytes:>11} {files:>6}  {}", one_line(&kind))?;
        }
        Ok(())
    }

    fn write_largest(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut left: Vec<_> = self
            .rows()
            .filter_map(|it| Some((it, it.reason.as_ref()?)))
            .collect();
        left.sort_by_key(|(row, _)| Reverse(row.output_bytes));
        if !left.is_empty() {
            writeln!(
                out,
                "\n      bytes  the largest of those files; --stats lists all"
            )?;
        }
        for (row, reason) in left.into_iter().take(LARGEST_FILES) {
            let text = format!("{}: {}", row.path, kind_of(reason));
            writeln!(out, "{:>11}  {}", row.output_bytes, one_line(&text))?;
        }
        Ok(())
    }
}

impl fmt::Display for ImageReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.write_totals(out)?;
        self.write_reasons(out)?;
        self.write_largest(out)
    }
}
