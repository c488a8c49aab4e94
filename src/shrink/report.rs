//! What became of a library.

use std::collections::BTreeMap;

use serde::Serialize;
use sotrim_lift::recover::OpaqueCode;

/// The `format_version` of `--stats`. New fields do not change it.
pub(crate) const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The code and the tables were rebuilt.
    Lifted,
    /// The code has its bytes and addresses.
    TablesOnly,
    /// The output is the input.
    #[default]
    Unchanged,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ShrinkReport {
    pub outcome: Outcome,
    /// Why the code, or the whole library, was left alone.
    pub reason: Option<String>,
    pub target: String,
    pub soname: Option<String>,
    pub input_bytes: u64,
    pub output_bytes: u64,
    /// The part of the saving that comes from dropping sections that are not loaded.
    pub stripped_bytes: u64,
    /// The size of the input's executable sections.
    pub code_bytes: u64,
    /// The part of that which was compacted or made anew.
    pub lifted_bytes: u64,
    /// The part of that which was shown to do what the input did.
    pub checked_bytes: u64,
    /// What kept its bytes in a library whose other code was lifted.
    pub opaque: Vec<OpaqueCode>,
    /// What was dropped, and what else the user should know.
    pub notes: Vec<String>,
}

impl ShrinkReport {
    /// Each reason with how many pieces of code it holds for, and their size. The largest comes
    /// first.
    pub fn opaque_by_reason(&self) -> Vec<(&str, usize, u64)> {
        let mut sums: BTreeMap<&str, (usize, u64)> = BTreeMap::new();
        for code in &self.opaque {
            let sum = sums
                .entry(code.reason.split(" at offset ").next().unwrap_or_default())
                .or_default();
            *sum = (sum.0 + 1, sum.1 + code.bytes);
        }
        let mut rows: Vec<_> = sums
            .into_iter()
            .map(|(reason, (count, bytes))| (reason, count, bytes))
            .collect();
        rows.sort_by_key(|&(.., bytes)| std::cmp::Reverse(bytes));
        rows
    }
}
