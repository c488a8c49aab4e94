//! Compares libraries, saved reports, folders of them, or packages.

mod budget;
mod render;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use crate::describe::LinkedKind;
use crate::load::is_image;
use crate::{Basis, Error, ReportFault, SizeReport, Subject, SymbolCategory};
pub use budget::Budget;

/// Which size the budgets are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    File,
    Compressed,
}

/// Each list has only what changed, largest change first.
#[derive(Debug, Serialize)]
pub struct Diff {
    pub old_bytes: u64,
    pub new_bytes: u64,
    pub change: i64,
    /// `None` if a saved report lacks that size.
    pub compressed: Option<Growth>,
    /// Of the packages or the images themselves.
    pub package: Option<Growth>,
    pub measure: Measure,
    pub budgets: Vec<BudgetVerdict>,
    pub libraries: Vec<LibraryDiff>,
    #[serde(skip)]
    compares_sets: bool,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Growth {
    pub old_bytes: u64,
    pub new_bytes: u64,
    pub change: i64,
}

#[derive(Debug, Serialize)]
pub struct BudgetVerdict {
    /// As it was given.
    pub max_growth: String,
    pub allowed_bytes: u64,
    /// Of the libraries that it is for.
    pub change: i64,
    pub broken: bool,
    #[serde(skip)]
    has_scope: bool,
}

#[derive(Debug, Serialize)]
pub struct LibraryDiff {
    #[serde(flatten)]
    pub total: SizeChange,
    pub compressed: Option<Growth>,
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

impl Growth {
    fn new(old_bytes: u64, new_bytes: u64) -> Growth {
        Growth {
            old_bytes,
            new_bytes,
            change: new_bytes as i64 - old_bytes as i64,
        }
    }

    fn of(pairs: &[LibraryPair], measure: Measure) -> Option<Growth> {
        let size = |report: &SizeReport| match measure {
            Measure::File => Some(report.file_bytes),
            Measure::Compressed => report.compressed_bytes,
        };
        let total = |side: usize| {
            pairs
                .iter()
                .flat_map(|it| it.1[side])
                .map(size)
                .sum::<Option<u64>>()
        };
        Some(Growth::new(total(0)?, total(1)?))
    }
}

impl Diff {
    pub fn of_paths(
        old: &Path,
        new: &Path,
        budgets: &[Budget],
        measure: Measure,
    ) -> Result<Diff, Error> {
        // The programs in a build's folder are mostly its tests.
        let is_folder = |path: &Path| path.is_dir() && !is_image(path).unwrap_or(false);
        let kinds: &[_] = match is_folder(old) && is_folder(new) {
            true => &[LinkedKind::Library],
            false => &[LinkedKind::Library, LinkedKind::Program],
        };
        let sides = [
            Subject::open_with(old, kinds)?,
            Subject::open_with(new, kinds)?,
        ];
        let (pairs, package) = match &sides {
            [Subject::One(old), Subject::One(new)] => {
                (vec![(&*new.file, [Some(&**old), Some(&**new)])], None)
            }
            [Subject::Set(old), Subject::Set(new)] => {
                let sizes = old.file_bytes.zip(new.file_bytes);
                let package = sizes.map(|(old, new)| Growth::new(old, new));
                (paired(&old.libraries, &new.libraries), package)
            }
            [Subject::Set(_), _] => return Err(ReportFault::FolderAndFile.in_file(old)),
            _ => return Err(ReportFault::FolderAndFile.in_file(new)),
        };
        for (name, pair) in pairs.iter().filter(|_| measure == Measure::Compressed) {
            for (report, path) in pair.iter().zip([old, new]) {
                if report.is_some_and(|report| report.compressed_bytes.is_none()) {
                    return Err(ReportFault::NoCompressedSize((*name).into()).in_file(path));
                }
            }
        }
        let verdicts = budgets.iter().map(|budget| judge(budget, &pairs, measure));
        let budgets = verdicts
            .collect::<Result<_, _>>()
            .map_err(|fault| fault.in_file(new))?;
        let total = Growth::of(&pairs, Measure::File).expect("each report has that size");
        let mut libraries: Vec<LibraryDiff> = pairs.iter().copied().map(compare).collect();
        libraries.retain(|it| {
            it.change(measure) != 0 || !it.sections.is_empty() || !it.symbols.is_empty()
        });
        libraries.sort_by_key(|library| Reverse(library.change(measure).unsigned_abs()));
        Ok(Diff {
            old_bytes: total.old_bytes,
            new_bytes: total.new_bytes,
            change: total.change,
            compressed: Growth::of(&pairs, Measure::Compressed),
            package,
            measure,
            budgets,
            libraries,
            compares_sets: matches!(sides[0], Subject::Set(_)),
        })
    }

    pub fn breaks_budget(&self) -> bool {
        self.budgets.iter().any(|verdict| verdict.broken)
    }
}

impl LibraryDiff {
    fn change(&self, measure: Measure) -> i64 {
        match (measure, self.compressed) {
            (Measure::Compressed, Some(compressed)) => compressed.change,
            _ => self.total.change,
        }
    }
}

/// A name, and the old and the new library.
type LibraryPair<'a> = (&'a str, [Option<&'a SizeReport>; 2]);

/// A budget that names nothing is a mistake, and must not pass.
fn judge(
    budget: &Budget,
    pairs: &[LibraryPair],
    measure: Measure,
) -> Result<BudgetVerdict, ReportFault> {
    let is_covered = |(name, pair): &LibraryPair| {
        pair.iter()
            .flatten()
            .any(|it| budget.covers(name, &it.machine))
    };
    let covered: Vec<LibraryPair> = pairs.iter().copied().filter(is_covered).collect();
    let growth = Growth::of(&covered, measure).filter(|_| !covered.is_empty());
    let growth = growth.ok_or_else(|| ReportFault::UnusedBudget(budget.to_string()))?;
    let allowed_bytes = budget.allowed_bytes(growth.old_bytes);
    Ok(BudgetVerdict {
        max_growth: budget.to_string(),
        allowed_bytes,
        change: growth.change,
        broken: growth.new_bytes.saturating_sub(growth.old_bytes) > allowed_bytes,
        has_scope: !budget.is_for_all(),
    })
}

fn without_version(path: &str) -> &str {
    path.trim_end_matches(|character: char| character == '.' || character.is_ascii_digit())
}

/// Also without the hash that auditwheel adds, as in `libfoo-1a2b3c4d.so.1`.
fn stem(path: &str) -> &str {
    let plain = without_version(path);
    let is_hash = |text: &str| text.len() == 8 && text.bytes().all(|it| it.is_ascii_hexdigit());
    match plain.strip_suffix(".so").and_then(|it| it.rsplit_once('-')) {
        Some((name, hash)) if is_hash(hash) => name,
        _ => plain,
    }
}

/// Pairs libraries by path, and then what is left by the path without its version, where that is
/// unambiguous.
fn paired<'a>(
    old: &'a BTreeMap<String, SizeReport>,
    new: &'a BTreeMap<String, SizeReport>,
) -> Vec<LibraryPair<'a>> {
    let mut pairs: Vec<LibraryPair<'_>> = Vec::new();
    let mut unpaired: BTreeMap<&str, Vec<LibraryPair<'_>>> = BTreeMap::new();
    for name in old
        .keys()
        .chain(new.keys().filter(|name| !old.contains_key(*name)))
    {
        match [old.get(name), new.get(name)] {
            both @ [Some(_), Some(_)] => pairs.push((name, both)),
            one => unpaired.entry(stem(name)).or_default().push((name, one)),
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
        compressed: Growth::of(&[(name, pair)], Measure::Compressed),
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
