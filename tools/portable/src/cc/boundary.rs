//! Judges the types that native code can reach through a library's imports and exports.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::unit::{ReachableTypes, RecordType, UnitFacts, UnitSymbol};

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
            let tag = name.rsplit(' ').next().unwrap_or(name);
            if !seen.insert(name) || self.opaque.iter().any(|opaque| opaque == tag) {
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

    /// Why the symbol cannot be an import or an export.
    pub fn refusal(&self, symbol: &'a UnitSymbol) -> Option<String> {
        let UnitSymbol {
            name,
            place,
            reach: ReachableTypes { records, flaws },
            ..
        } = symbol;
        let start = format!("{place}: through {name}, native code can reach");
        if let Some(flaw) = flaws.first() {
            return Some(format!(
                "{start} {flaw}, which does not have every target's layout"
            ));
        }
        let reached = self.closure(records.iter(), true);
        let (index, flaw) = reached
            .iter()
            .enumerate()
            .find_map(|(at, it)| Some((at, it.1.reach.flaws.first()?)))?;
        let mut path: Vec<_> = std::iter::successors(Some(index), |&at| reached[at].2)
            .map(|at| reached[at].0)
            .collect();
        path.reverse();
        Some(format!(
            "{start} {}, and there {flaw}, which does not have every target's layout; \
             if native code never looks inside such a struct, link with --opaque=TAG",
            path.join(", then ")
        ))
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
