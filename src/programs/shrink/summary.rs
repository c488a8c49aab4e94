//! What `sotrim shrink` did, as text and as JSON.

use serde::Serialize;

use crate::programs::savings::Sizes;
use crate::report::versioned_json;
use crate::shrink::{FORMAT_VERSION, Outcome, ShrinkReport};

/// Of one package. `--stats` has them all.
const MOST_ROWS: usize = 20;

pub struct FileReport {
    pub path: String,
    pub sizes: Sizes,
    pub contents: Contents,
}

pub enum Contents {
    Linked(Box<ShrinkReport>),
    Package { entries: Vec<FileReport> },
}

#[derive(Serialize)]
#[serde(untagged)]
enum FileJson<'a> {
    Linked {
        path: &'a str,
        #[serde(flatten)]
        report: &'a ShrinkReport,
        input_compressed_bytes: u64,
        output_compressed_bytes: u64,
    },
    Package {
        path: &'a str,
        input_bytes: u64,
        output_bytes: u64,
        entries: Vec<FileJson<'a>>,
    },
}

impl FileReport {
    fn json(&self) -> FileJson<'_> {
        match &self.contents {
            Contents::Linked(report) => FileJson::Linked {
                path: &self.path,
                report,
                input_compressed_bytes: self.sizes.input_compressed_bytes,
                output_compressed_bytes: self.sizes.output_compressed_bytes,
            },
            Contents::Package { entries } => FileJson::Package {
                path: &self.path,
                input_bytes: self.sizes.input_bytes,
                output_bytes: self.sizes.output_bytes,
                entries: entries.iter().map(FileReport::json).collect(),
            },
        }
    }

    fn row(&self, indent: &str) -> String {
        let mut name = format!("{indent}{}", self.path.escape_debug());
        if let Contents::Linked(report) = &self.contents
            && let Some(reason) = &report.reason
        {
            name += &format!("  ({reason})");
        }
        self.sizes.row(&name)
    }
}

pub fn json(files: &[&FileReport]) -> Vec<u8> {
    #[derive(Serialize)]
    struct Several<'a> {
        files: Vec<FileJson<'a>>,
    }
    match files {
        [one] if matches!(one.contents, Contents::Linked(_)) => {
            versioned_json(FORMAT_VERSION, &one.json())
        }
        _ => {
            let files = files.iter().map(|file| file.json()).collect();
            versioned_json(FORMAT_VERSION, &Several { files })
        }
    }
}

pub fn text(files: &[FileReport]) -> String {
    if let [file] = files
        && let Contents::Linked(report) = &file.contents
    {
        return in_detail(file, report);
    }
    let mut text = Sizes::HEADINGS.to_owned();
    for file in files {
        text += &file.row("");
        let Contents::Package { entries } = &file.contents else {
            continue;
        };
        let mut entries: Vec<&FileReport> = entries.iter().collect();
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.sizes.input_bytes));
        let rest = entries.split_off(entries.len().min(MOST_ROWS));
        text.extend(entries.iter().map(|entry| entry.row("  ")));
        if !rest.is_empty() {
            let sum: Sizes = rest.iter().map(|entry| entry.sizes).sum();
            text += &sum.row(&format!("  and {} more", rest.len()));
        }
    }
    if files.len() > 1 {
        text += &files
            .iter()
            .map(|file| file.sizes)
            .sum::<Sizes>()
            .row("all");
    }
    text
}

fn in_detail(file: &FileReport, report: &ShrinkReport) -> String {
    let ShrinkReport {
        input_bytes,
        output_bytes,
        stripped_bytes,
        code_bytes,
        lifted_bytes,
        ..
    } = *report;
    let mut text = format!("{}: {}\n", file.path, file.sizes.on_disk());
    text += &format!("  compressed: {}\n", file.sizes.compressed());
    if stripped_bytes > 0 {
        let compacted = input_bytes.saturating_sub(output_bytes + stripped_bytes);
        text += &format!("  compaction saved {compacted} bytes, and stripping {stripped_bytes}\n");
    }
    let reason = report.reason.as_deref().unwrap_or_default();
    text += &match report.outcome {
        Outcome::Lifted => format!("  lifted {lifted_bytes} of {code_bytes} bytes of code\n"),
        Outcome::TablesOnly => format!("  rebuilt the tables, and left the code alone: {reason}\n"),
        Outcome::Unchanged => format!("  copied unchanged: {reason}\n"),
    };
    for (reason, count, bytes) in report.opaque_by_reason() {
        text += &format!(
            "  left {bytes} bytes in {count} {} alone: {reason}\n",
            if count == 1 { "place" } else { "places" }
        );
    }
    text + &report
        .notes
        .iter()
        .map(|note| format!("  note: {note}\n"))
        .collect::<String>()
}
