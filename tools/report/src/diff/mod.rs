//! Compares libraries, saved reports, or folders of them.

mod budget;
mod render;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::{Basis, Error, ReportFault, SizeReport, SymbolCategory, load};
pub use budget::Budget;

/// Each list has only what changed, largest change first.
#[derive(Debug, Serialize)]
pub struct Diff {
    pub old_bytes: u64,
    pub new_bytes: u64,
    pub change: i64,
    pub budgets: Vec<BudgetVerdict>,
    pub libraries: Vec<LibraryDiff>,
    #[serde(skip)]
    compares_folders: bool,
}

#[derive(Debug, Serialize)]
pub struct BudgetVerdict {
    /// As it was given.
    pub max_growth: String,
    pub allowed_bytes: u64,
    pub broken: bool,
}

#[derive(Debug, Serialize)]
pub struct LibraryDiff {
    #[serde(flatten)]
    pub total: SizeChange,
    pub sections: Vec<SizeChange>,
    pub symbols: Vec<SizeChange>,
    /// One side is stripped and the other is not, so that symbols were not compared.
    #[serde(skip)]
    lacks_names: bool,
}

/// A size is `None` on the side that lacks the name.
#[derive(Clone, Debug, Serialize)]
pub struct SizeChange {
    pub name: String,
    pub old_bytes: Option<u64>,
    pub new_bytes: Option<u64>,
    pub change: i64,
}

impl SizeChange {
    fn new(name: &str, [old_bytes, new_bytes]: [Option<u64>; 2]) -> SizeChange {
        let change = new_bytes.unwrap_or(0) as i64 - old_bytes.unwrap_or(0) as i64;
        SizeChange {
            name: name.into(),
            old_bytes,
            new_bytes,
            change,
        }
    }
}

impl Diff {
    pub fn of_paths(old: &Path, new: &Path, budgets: &[Budget]) -> Result<Diff, Error> {
        let is_folder = |path: &Path| {
            path.metadata()
                .map(|it| it.is_dir())
                .map_err(|cause| ReportFault::Io(cause).in_file(path))
        };
        match (is_folder(old)?, is_folder(new)?) {
            (false, false) => Ok(Diff::of_reports(
                &SizeReport::open(old)?,
                &SizeReport::open(new)?,
                budgets,
            )),
            (true, true) => {
                let sides = [load::folder(old)?, load::folder(new)?];
                Ok(Diff {
                    compares_folders: true,
                    ..Diff::new(paired(&sides), budgets)
                })
            }
            (old_is_folder, _) => {
                Err(ReportFault::FolderAndFile.in_file(if old_is_folder { old } else { new }))
            }
        }
    }

    pub fn of_reports(old: &SizeReport, new: &SizeReport, budgets: &[Budget]) -> Diff {
        Diff::new(vec![(&new.file, [Some(old), Some(new)])], budgets)
    }

    fn new(pairs: Vec<LibraryPair<'_>>, budgets: &[Budget]) -> Diff {
        let total = |side: usize| {
            pairs
                .iter()
                .flat_map(|(_, pair)| pair[side])
                .map(|it| it.file_bytes)
                .sum::<u64>()
        };
        let (old_bytes, new_bytes) = (total(0), total(1));
        let mut libraries: Vec<LibraryDiff> = pairs.into_iter().map(compare).collect();
        libraries.retain(|library| {
            library.total.change != 0 || !library.sections.is_empty() || !library.symbols.is_empty()
        });
        libraries.sort_by_key(|library| Reverse(library.total.change.unsigned_abs()));
        let judge = |budget: &Budget| {
            let allowed_bytes = budget.allowed_bytes(old_bytes);
            BudgetVerdict {
                max_growth: budget.to_string(),
                allowed_bytes,
                broken: new_bytes.saturating_sub(old_bytes) > allowed_bytes,
            }
        };
        let (change, budgets) = (
            new_bytes as i64 - old_bytes as i64,
            budgets.iter().map(judge).collect(),
        );
        Diff {
            old_bytes,
            new_bytes,
            change,
            budgets,
            libraries,
            compares_folders: false,
        }
    }

    pub fn breaks_budget(&self) -> bool {
        self.budgets.iter().any(|verdict| verdict.broken)
    }
}

/// A name, and the old and the new library.
type LibraryPair<'a> = (&'a str, [Option<&'a SizeReport>; 2]);

/// Pairs libraries by path, and then what is left by the path without its version, where that is
/// unambiguous.
fn paired(sides: &[BTreeMap<String, SizeReport>; 2]) -> Vec<LibraryPair<'_>> {
    let [old, new] = sides;
    let mut pairs: Vec<LibraryPair<'_>> = Vec::new();
    let mut unpaired: BTreeMap<&str, Vec<LibraryPair<'_>>> = BTreeMap::new();
    for name in old
        .keys()
        .chain(new.keys().filter(|name| !old.contains_key(*name)))
    {
        let stem =
            name.trim_end_matches(|character: char| character == '.' || character.is_ascii_digit());
        match [old.get(name), new.get(name)] {
            both @ [Some(_), Some(_)] => pairs.push((name, both)),
            one => unpaired.entry(stem).or_default().push((name, one)),
        }
    }
    for group in unpaired.into_values() {
        match group[..] {
            [(_, [old @ Some(_), None]), (name, [None, new @ Some(_)])] => {
                pairs.push((name, [old, new]))
            }
            _ => pairs.extend(group),
        }
    }
    pairs
}

fn compare((name, pair): LibraryPair<'_>) -> LibraryDiff {
    let is_stripped = pair.map(|report| report.map(|report| report.basis == Basis::Exports));
    let lacks_names = matches!(is_stripped, [Some(old), Some(new)] if old != new);
    let symbols = changes(pair.map(|report| {
        let symbols = report.into_iter().flat_map(|report| &report.symbols);
        symbols
            .filter(|symbol| symbol.kind != SymbolCategory::Other && !lacks_names)
            .map(|it| (it.name.as_str(), it.bytes))
    }));
    let sections = changes(pair.map(|report| {
        report
            .into_iter()
            .flat_map(|it| &it.sections)
            .map(|it| (it.name.as_str(), it.bytes))
    }));
    LibraryDiff {
        total: SizeChange::new(name, pair.map(|report| report.map(|it| it.file_bytes))),
        sections,
        symbols,
        lacks_names,
    }
}

/// Names alone are matched, since the paths of inputs differ between checkouts.
fn changes<'a>(sides: [impl Iterator<Item = (&'a str, u64)>; 2]) -> Vec<SizeChange> {
    let mut sizes: BTreeMap<&str, [Option<u64>; 2]> = BTreeMap::new();
    for (side, parts) in sides.into_iter().enumerate() {
        for (name, bytes) in parts {
            *sizes.entry(name).or_default()[side].get_or_insert(0) += bytes;
        }
    }
    let mut changes: Vec<SizeChange> = sizes
        .into_iter()
        .map(|(name, sizes)| SizeChange::new(name, sizes))
        .collect();
    changes.retain(|change| change.change != 0);
    changes.sort_by_key(|change| Reverse(change.change.unsigned_abs()));
    changes
}
