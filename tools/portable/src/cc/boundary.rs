//! Judges the types that native code can reach through a library's imports and exports.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::unit::{RecordType, UnitFacts, UnitSymbol};

/// How the shim starts the flaw that a type of C++ is.
const CXX_FLAW: &str = "the C++ type ";

/// A way from a symbol to a type that native code cannot share.
struct Fault<'a> {
    /// The records on the way, the first of which the symbol's own type names.
    path: Vec<&'a str>,
    flaw: &'a str,
}

/// The tag by which `--opaque` names a record, if it has one.
fn tag(name: &str) -> Option<&str> {
    (!name.starts_with("the ")).then(|| name.rsplit(' ').next().unwrap_or(name))
}

/// The records of all source files. Those of one name count as one, since a file may know just the
/// name.
pub struct NativeBoundary<'a> {
    records: BTreeMap<&'a str, Vec<&'a RecordType>>,
    opaque: &'a [String],
}

impl<'a> NativeBoundary<'a> {
    pub fn new(
        units: impl Iterator<Item = &'a UnitFacts>,
        opaque: &'a [String],
    ) -> NativeBoundary<'a> {
        let mut records: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (name, record) in units.flat_map(|facts| &facts.records) {
            records.entry(name.as_str()).or_default().push(record);
        }
        NativeBoundary { records, opaque }
    }

    /// The records that `roots` lead to, nearest first, each with the one that led to it.
    fn closure(
        &self,
        roots: impl Iterator<Item = &'a String>,
        stop_at_handles: bool,
    ) -> Vec<(&'a str, &'a RecordType, Option<usize>)> {
        let mut queue: VecDeque<_> = roots.map(|name| (name.as_str(), None)).collect();
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        while let Some((name, parent)) = queue.pop_front() {
            if !seen.insert(name) || self.opaque.iter().any(|opaque| tag(name) == Some(opaque)) {
                continue;
            }
            for &record in self.records.get(name).into_iter().flatten() {
                if !(stop_at_handles && record.is_handle) {
                    queue.extend(
                        record
                            .reach
                            .records
                            .iter()
                            .map(|next| (next.as_str(), Some(found.len()))),
                    );
                    found.push((name, record, parent));
                }
            }
        }
        found
    }

    /// The nearest one.
    fn fault(&self, symbol: &'a UnitSymbol) -> Option<Fault<'a>> {
        if let Some(flaw) = symbol.reach.flaws.first() {
            return Some(Fault {
                path: Vec::new(),
                flaw,
            });
        }
        let reached = self.closure(symbol.reach.records.iter(), true);
        let (index, flaw) = reached
            .iter()
            .enumerate()
            .find_map(|(at, it)| Some((at, it.1.reach.flaws.first()?)))?;
        let mut path: Vec<_> = std::iter::successors(Some(index), |&at| reached[at].2)
            .map(|at| reached[at].0)
            .collect();
        path.reverse();
        Some(Fault { path, flaw })
    }

    pub fn reaches_cxx(&self, symbol: &'a UnitSymbol) -> bool {
        let reached = self.closure(symbol.reach.records.iter(), true);
        let within = reached
            .iter()
            .flat_map(|(_, record, _)| &record.reach.flaws);
        within
            .chain(&symbol.reach.flaws)
            .any(|flaw| flaw.starts_with(CXX_FLAW))
    }

    /// Why these symbols cannot be imports or exports: one message for each cause, however many
    /// symbols lead to it.
    pub fn refusals(&self, symbols: impl Iterator<Item = &'a UnitSymbol>) -> Vec<String> {
        let mut causes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for symbol in symbols {
            if let Some(fault) = self.fault(symbol) {
                let cause = (fault.path.last().copied(), fault.flaw);
                causes.entry(cause).or_default().push((symbol, fault));
            }
        }
        causes.values().map(|faults| refusal(faults)).collect()
    }

    /// Whether any of these records, or any that they lead to, has another layout on i386.
    ///
    /// A wrong yes costs only bytes, so this looks inside handles too: an amalgamation defines
    /// public structs that way.
    pub fn needs_i386_layout(&self, roots: impl Iterator<Item = &'a String>) -> bool {
        self.closure(roots, false)
            .iter()
            .any(|(_, record, _)| record.differs_on_i386)
    }

    pub fn differs_on_i386(&self, name: &str) -> bool {
        self.records
            .get(name)
            .into_iter()
            .flatten()
            .any(|record| record.differs_on_i386)
    }
}

/// The message for faults that have one cause.
fn refusal(faults: &[(&UnitSymbol, Fault<'_>)]) -> String {
    let (UnitSymbol { name, place, .. }, Fault { path, flaw }) = &faults[0];
    let names: BTreeSet<_> = faults.iter().map(|(symbol, _)| &symbol.name).collect();
    let others = match names.len() - 1 {
        0 => String::new(),
        1 => " and one more symbol".into(),
        count => format!(" and {count} more symbols"),
    };
    // A class that is itself the flaw need not be named twice.
    let is_flaw = |record: &&str| tag(record) == flaw.strip_prefix(CXX_FLAW);
    let records: Vec<_> = path
        .iter()
        .copied()
        .filter(|record| !is_flaw(record))
        .collect();
    let way = match records.as_slice() {
        [] => String::new(),
        records => format!("{}, and there ", records.join(", then ")),
    };
    let why = match flaw.starts_with(CXX_FLAW) {
        true => "but the edge of a portable library is C",
        false => "which does not have every target's layout",
    };
    let message =
        format!("{place}: through {name}{others}, native code can reach {way}{flaw}, {why}");

    let outermost = |fault: &Fault<'_>| {
        fault
            .path
            .iter()
            .find_map(|record| tag(record).map(String::from))
    };
    let tags: Option<BTreeSet<_>> = faults.iter().map(|(_, fault)| outermost(fault)).collect();
    match tags.map(Vec::from_iter) {
        Some(tags) => format!(
            "{message}; if native code never looks inside {}, link with --opaque={}",
            tags.join(" or "),
            tags.join(",")
        ),
        None => message,
    }
}
