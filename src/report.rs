//! What a link did, and its JSON form.

use serde::Serialize;

/// The `format_version` of `--stats`. New fields do not change it.
const FORMAT_VERSION: u32 = 1;

/// What a link did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// `aarch64`, `x86_64`, `arm` or `i386`; or, from an install, `mipsel`.
    pub target: String,
    /// The size of the objects and bitcode files that were loaded.
    pub input_bytes: u64,
    /// The size that the library would have with no pass run, if passes were measured.
    pub baseline_bytes: Option<u64>,
    pub output_bytes: u64,
    /// The size of the inputs' machine code, with that compiled from bitcode.
    pub code_bytes: u64,
    /// The part of `code_bytes` that sotrim understood, and so could compact.
    pub lifted_bytes: u64,
    /// The part of `lifted_bytes` that was rewritten and shown to do what the input did.
    pub checked_bytes: u64,
    pub opaque: Vec<OpaqueUnit>,
    /// In the order in which they first ran. Empty unless passes were measured.
    pub passes: Vec<PassReport>,
    pub warnings: Vec<String>,
    /// What `--effort=max` found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<SearchReport>,
}

/// The outcome of a search over options. Under `--objective=compressed`, its sizes are the deflated
/// ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SearchReport {
    pub trials: u32,
    /// With `--effort=default`.
    pub default_bytes: u64,
    pub best_bytes: u64,
    /// In place of `--effort=max`, these options of `sotrim-ld` give the same library.
    pub options: Vec<String>,
}

/// Code that is kept as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OpaqueUnit {
    /// Of the function or section.
    pub name: String,
    /// The file that it came from.
    pub input: Option<String>,
    pub bytes: u64,
    pub reason: String,
}

/// All runs of one pass.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PassReport {
    pub name: String,
    pub rewrites: u64,
    /// In bytes of the file: an estimate, scaled so that the passes add up to the exact total.
    /// Negative for a pass that spends bytes so that a later one can save more.
    pub bytes_saved: i64,
}

impl Report {
    pub(crate) fn to_json(&self) -> Vec<u8> {
        versioned_json(FORMAT_VERSION, self)
    }
}

/// A report's fields, after its `format_version`.
pub(crate) fn versioned_json(format_version: u32, report: &impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Versioned<T> {
        format_version: u32,
        #[serde(flatten)]
        report: T,
    }
    let json = serde_json::to_vec_pretty(&Versioned {
        format_version,
        report,
    });
    let mut json = json.expect("strings and integers always serialise");
    json.push(b'\n');
    json
}
