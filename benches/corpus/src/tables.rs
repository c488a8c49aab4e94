//! The tables of `docs/results.md`.

use std::fs;
use std::path::Path;

use crate::Result;
use crate::subject::{Measurement, Subject};
use crate::toolchain::{Input, name};

const START: &str = "<!-- Written by scripts/corpus: start -->\n";
const END: &str = "<!-- Written by scripts/corpus: end -->\n";

pub type Row<'a> = (&'a Subject, &'a Measurement);
type Key = fn(&Row<'_>) -> String;

const LIBRARY: Key = |(subject, _)| subject.library.name.into();
const ARCH: Key = |(subject, _)| name(subject.arch);
const INPUT: Key = |(subject, _)| name(subject.input);

/// Replaces what lies between the markers of `page`.
pub fn write(page: &Path, tables: &str) -> Result<()> {
    let old = fs::read_to_string(page).map_err(|cause| format!("{}: {cause}", page.display()))?;
    let (before, after) = old
        .split_once(START)
        .and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
        .ok_or_else(|| format!("{} lacks the markers around its tables", page.display()))?;
    Ok(fs::write(page, format!("{before}{START}\n{tables}{END}{after}"))?)
}

/// The geometric mean of the size ratios, for each machine and kind of input.
pub fn means(rows: &[Row<'_>]) -> String {
    pivot(rows, ARCH, INPUT, |cell| {
        format!("{:.3}", geometric_mean(&cell.iter().map(|(_, link)| link.ratio()).collect::<Vec<_>>()))
    })
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

pub fn all(rows: &[Row<'_>]) -> String {
    let libraries = groups(rows, LIBRARY).len();
    let mut text = format!("## File size\n\nsotrim's over lld's, as the geometric mean of {libraries} libraries.\n\n");
    text += &means(rows);
    for (arch, rows) in groups(rows, ARCH) {
        text += &format!("### {arch}\n\n");
        text += &pivot(&rows, LIBRARY, INPUT, |cell| {
            let (_, link) = cell[0];
            format!("{} / {} = {:.3}", link.stats.output_bytes, link.lld_bytes, link.ratio())
        });
    }

    text += "## Instructions executed\n\nBy the whole workload under qemu, sotrim's over lld's: the mean, and the highest in brackets.\n\n";
    let emulated: Vec<_> = rows.iter().copied().filter(|(_, link)| link.instructions.is_some()).collect();
    text += &pivot(&emulated, ARCH, INPUT, |cell| {
        let ratios: Vec<_> = cell.iter().filter_map(|(_, link)| link.instructions).collect();
        format!("{:.3} ({:.3})", geometric_mean(&ratios), ratios.iter().copied().fold(0.0, f64::max))
    });

    text += "## Share of code lifted\n\nOver all libraries, with the lowest library's share in brackets.\n\n";
    text += &pivot(rows, ARCH, INPUT, |cell| {
        let lowest = cell.chunks(1).map(lifted).fold(f64::INFINITY, f64::min);
        format!("{:.2}% ({lowest:.2}%)", lifted(cell))
    });

    text += "## What each pass saves\n\nIn bytes of the file. A pass is credited with the code that it makes unreachable.\n\n";
    for (arch, rows) in groups(rows, ARCH) {
        let (bitcode, objects): (Vec<_>, Vec<_>) =
            rows.iter().partition(|(subject, _)| subject.input == Input::Bitcode);
        let mut columns = groups(&bitcode, LIBRARY);
        columns.extend(groups(&objects, INPUT).into_iter().map(|(input, rows)| (format!("all, {input}"), rows)));
        let rest = if objects.is_empty() { "" } else { ", then all libraries from objects" };
        text += &format!("### {arch}\n\nEach library from bitcode{rest}.\n\n{}", savings(&columns));
    }
    text
}

fn lifted(rows: &[Row<'_>]) -> f64 {
    let lifted: u64 = rows.iter().map(|(_, link)| link.stats.lifted_bytes).sum();
    100.0 * lifted as f64 / rows.iter().map(|(_, link)| link.stats.code_bytes).sum::<u64>() as f64
}

fn savings(columns: &[(String, Vec<Row<'_>>)]) -> String {
    let mut passes: Vec<&str> = Vec::new();
    for pass in columns.iter().flat_map(|(_, rows)| rows).flat_map(|(_, link)| &link.stats.passes) {
        if !passes.contains(&&*pass.name) {
            passes.push(&pass.name);
        }
    }
    let saved = |pass: &str, rows: &[Row<'_>]| {
        let runs = rows.iter().flat_map(|(_, link)| &link.stats.passes).filter(|run| run.name == pass);
        runs.map(|run| run.bytes_saved).sum::<i64>().to_string()
    };
    let lines = passes.iter().map(|&pass| (pass.into(), columns.iter().map(|(_, rows)| saved(pass, rows)).collect()));
    markdown(columns.iter().map(|(title, _)| title.clone()).collect(), lines)
}

/// In the order in which each key first appears.
fn groups<'a>(rows: &[Row<'a>], key: Key) -> Vec<(String, Vec<Row<'a>>)> {
    let mut groups: Vec<(String, Vec<_>)> = Vec::new();
    for row in rows {
        match groups.iter_mut().find(|(title, _)| *title == key(row)) {
            Some((_, members)) => members.push(*row),
            None => groups.push((key(row), vec![*row])),
        }
    }
    groups
}

fn pivot(rows: &[Row<'_>], down: Key, across: Key, cell: impl Fn(&[Row<'_>]) -> String) -> String {
    let lines = groups(rows, down).into_iter();
    let lines = lines.map(|(title, rows)| (title, groups(&rows, across).iter().map(|(_, rows)| cell(rows)).collect()));
    markdown(groups(rows, across).into_iter().map(|(title, _)| title).collect(), lines)
}

pub fn markdown(titles: Vec<String>, lines: impl Iterator<Item = (String, Vec<String>)>) -> String {
    let body: String = lines.map(|(title, cells)| format!("| {title} | {} |\n", cells.join(" | "))).collect();
    format!("| | {} |\n|---|{}\n{body}\n", titles.join(" | "), "--:|".repeat(titles.len()))
}
