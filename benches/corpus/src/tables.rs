//! The tables of `docs/figures/sizes.md` and `docs/figures/passes.md`.

use crate::ablation::Growth;
use crate::subject::{CorpusBuild, Measurement};
use crate::toolchain::name;

pub type SizeRow<'a> = (&'a CorpusBuild, &'a Measurement);
type GroupLabel<T> = fn(&T) -> String;

const LIBRARY: fn(&SizeRow<'_>) -> String = |(subject, _)| subject.library.name.into();
const ARCH: fn(&SizeRow<'_>) -> String = |(subject, _)| name(subject.arch);
const INPUT: fn(&SizeRow<'_>) -> String = |(subject, _)| name(subject.input);

/// The geometric mean of the size ratios, for each machine and kind of input.
pub fn means(rows: &[SizeRow<'_>]) -> String {
    pivot(&for_size(rows), ARCH, INPUT, |cell| {
        format!("{:.3}", mean(cell, Measurement::ratio))
    })
}

fn for_size<'a>(rows: &[SizeRow<'a>]) -> Vec<SizeRow<'a>> {
    let rows = rows.iter().copied();
    rows.filter(|(subject, _)| !subject.library.is_for_speed())
        .collect()
}

fn mean(rows: &[SizeRow<'_>], figure: impl Fn(&Measurement) -> f64) -> f64 {
    geometric_mean(
        &rows
            .iter()
            .map(|(_, link)| figure(link))
            .collect::<Vec<_>>(),
    )
}

fn deflated(rows: &[SizeRow<'_>], objective: usize) -> String {
    pivot(rows, ARCH, INPUT, |cell| {
        let figure = |link: &Measurement| link.deflated[objective];
        let highest = cell
            .iter()
            .map(|(_, link)| figure(link))
            .fold(0.0, f64::max);
        format!("{:.3} ({highest:.3})", mean(&for_size(cell), figure))
    })
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

pub fn all(rows: &[SizeRow<'_>]) -> String {
    let libraries = groups(&for_size(rows), LIBRARY).len();
    let mut text = format!(
        "## File size\n\nsotrim's over lld's, as the geometric mean of the {libraries} libraries that are built for size.\n\n"
    );
    text += &means(rows);
    for (arch, rows) in groups(rows, ARCH) {
        text += &format!("### {arch}\n\n");
        text += &pivot(&rows, LIBRARY, INPUT, |cell| {
            let (_, link) = cell[0];
            format!(
                "{} / {} = {:.3}",
                link.stats.output_bytes,
                link.lld_bytes,
                link.ratio()
            )
        });
    }

    text += "## Deflated size\n\nsotrim's over lld's: that mean, and in brackets the highest of any library.\n\n";
    text += &deflated(rows, 0);
    text += "With `--objective=compressed`:\n\n";
    text += &deflated(rows, 1);

    text += "## Instructions executed\n\nBy the whole workload under qemu, sotrim's over lld's: the mean, and the highest in brackets.\n\n";
    let emulated: Vec<_> = rows
        .iter()
        .copied()
        .filter(|(_, link)| link.instructions.is_some())
        .collect();
    text += &pivot(&emulated, ARCH, INPUT, |cell| {
        let ratios: Vec<_> = cell
            .iter()
            .filter_map(|(_, link)| link.instructions)
            .collect();
        format!(
            "{:.3} ({:.3})",
            geometric_mean(&ratios),
            ratios.iter().copied().fold(0.0, f64::max)
        )
    });

    text += "## Share of code lifted\n\nOver all libraries, with the lowest library's share in brackets.\n\n";
    text += &pivot(rows, ARCH, INPUT, |cell| {
        let lowest = cell.chunks(1).map(lifted).fold(f64::INFINITY, f64::min);
        format!("{:.2}% ({lowest:.2}%)", lifted(cell))
    });
    text
}

fn lifted(rows: &[SizeRow<'_>]) -> f64 {
    let lifted: u64 = rows.iter().map(|(_, link)| link.stats.lifted_bytes).sum();
    100.0 * lifted as f64
        / rows
            .iter()
            .map(|(_, link)| link.stats.code_bytes)
            .sum::<u64>() as f64
}

pub fn passes(growths: &[Growth<'_>]) -> String {
    let rows = Vec::from_iter(growths);
    let libraries = titles(&rows, |row| row.subject.library.name.into()).join(", ");
    let inputs = titles(&rows, |row| name(row.subject.input)).join(", ");
    let heading = format!(
        "How much the file grows with `--disable-pass`, in percent: the mean, and in brackets the most, with its\n\
         library and input. A dash means that no file changed in size.\n\n\
         - Libraries: {libraries}.\n- Inputs: {inputs}.\n\n"
    );
    heading
        + &pivot(
            &rows,
            |row| row.pass.clone(),
            |row| name(row.subject.arch),
            mean_and_most,
        )
}

fn mean_and_most(cell: &[&Growth<'_>]) -> String {
    match cell.iter().max_by(|a, b| a.percent.total_cmp(&b.percent)) {
        Some(Growth {
            subject,
            percent: most,
            ..
        }) if cell.iter().any(|row| row.percent != 0.0) => {
            let mean = cell.iter().map(|row| row.percent).sum::<f64>() / cell.len() as f64;
            format!(
                "{mean:.2} ({most:.3} {}, {})",
                subject.library.name,
                name(subject.input)
            )
        }
        _ => "–".into(),
    }
}

/// In the order in which each key first appears.
fn groups<T: Copy>(rows: &[T], key: impl Fn(&T) -> String) -> Vec<(String, Vec<T>)> {
    let mut groups: Vec<(String, Vec<_>)> = Vec::new();
    for row in rows {
        match groups.iter_mut().find(|(title, _)| *title == key(row)) {
            Some((_, members)) => members.push(*row),
            None => groups.push((key(row), vec![*row])),
        }
    }
    groups
}

fn titles<T: Copy>(rows: &[T], key: GroupLabel<T>) -> Vec<String> {
    groups(rows, key)
        .into_iter()
        .map(|(title, _)| title)
        .collect()
}

fn pivot<T: Copy>(
    rows: &[T],
    down: GroupLabel<T>,
    across: GroupLabel<T>,
    cell: impl Fn(&[T]) -> String,
) -> String {
    let lines = groups(rows, down).into_iter();
    let lines = lines.map(|(title, rows)| {
        (
            title,
            groups(&rows, across)
                .iter()
                .map(|(_, rows)| cell(rows))
                .collect(),
        )
    });
    markdown(titles(rows, across), lines)
}

pub fn markdown(titles: Vec<String>, lines: impl Iterator<Item = (String, Vec<String>)>) -> String {
    let body: String = lines
        .map(|(title, cells)| format!("| {title} | {} |\n", cells.join(" | ")))
        .collect();
    format!(
        "| | {} |\n|---|{}\n{body}\n",
        titles.join(" | "),
        "--:|".repeat(titles.len())
    )
}
