//! Garbage collection of exports across all libraries, as a fixed point.
//!
//! Each library starts with the exports that must stay. It is compacted, and the imports that are
//! left *in the result* are kept in their suppliers, which are compacted again if they had dropped
//! one. So dead cycles between libraries go, and whatever the compactor does with a library, down
//! to failing, all that it imports is still there.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_elf::LinkedFile;

use crate::module::{DynamicInterface, MOST_MODULE_BYTES, ModuleId, RawName};
use crate::output::NewContents;
use crate::roles::Treatment;
use crate::roots::{KeptExports, Why};
use crate::tree::EntryId;
use crate::{Compactor, Error, Failure, LibraryJob, Product, RootImage, ShowProgress, packages};

/// An image with its libraries compacted, in memory.
pub struct Compacted<'a> {
    pub(crate) image: &'a RootImage,
    /// These two have an element for each module.
    pub(crate) kept: Vec<KeptExports>,
    pub(crate) outcomes: Vec<CompactionResult>,
    /// The package managers' lists of checksums.
    lists: Vec<(EntryId, Vec<u8>)>,
}

pub(crate) enum CompactionResult {
    NotTried,
    Failed(String),
    /// The product says why, and has no bytes.
    Unchanged(Product),
    Done(Product, DynamicInterface),
}

impl RootImage {
    /// A library is given to each of `compactors` in turn, until one yields a result that has the
    /// right exports. An earlier one may offer a stale result, but wrong exports from the last are
    /// a bug.
    pub fn compact(
        &self,
        compactors: &[Compactor],
        progress: ShowProgress,
    ) -> Result<Compacted<'_>, Error> {
        let outcomes = self
            .roles
            .iter()
            .map(|_| CompactionResult::NotTried)
            .collect();
        let mut state = Compacted {
            image: self,
            kept: self.roots.clone(),
            outcomes,
            lists: Vec::new(),
        };
        let depths = self.depths();
        let libraries = self.modules.iter().map(|(id, _)| id);
        let libraries = libraries
            .filter(|id| matches!(self.roles[id.0], Treatment::Whole(_) | Treatment::Pruned));
        let mut waiting: BTreeSet<_> = libraries.map(|id| (depths[id.0], id)).collect();
        let done = AtomicUsize::new(0);
        while let Some(&(depth, _)) = waiting.first() {
            let total = done.load(Ordering::Relaxed) + waiting.len();
            let mut round: Vec<_> = waiting
                .extract_if(.., |&(own, _)| own == depth)
                .map(|(_, id)| id)
                .collect();
            round.sort_by_key(|&id| std::cmp::Reverse(self.tree[self.modules[id].file].size));
            // `par_bridge` hands the libraries out in order, so the largest start first and none is
            // left for the end.
            let outcomes = round.iter().par_bridge().map(|&id| {
                let outcome = state.compact_one(id, compactors)?;
                progress(
                    "compacting",
                    done.fetch_add(1, Ordering::Relaxed) + 1,
                    total,
                );
                Ok((id, outcome))
            });
            for (id, outcome) in outcomes.collect::<Result<Vec<_>, Error>>()? {
                state.outcomes[id.0] = outcome;
            }
            for id in round {
                waiting.extend(
                    state
                        .keep_imports(id)
                        .into_iter()
                        .map(|supplier| (depths[supplier.0], supplier)),
                );
            }
        }
        state.lists = packages::mended_lists(&self.tree, &state.contents())?;
        Ok(state)
    }

    /// Puts libraries after their users, so that most are compacted once. Any order would give the
    /// same result.
    fn depths(&self) -> Vec<usize> {
        let needs = self.modules.needed_by_name();
        let mut users = vec![0; needs.len()];
        for needed in needs.iter().flatten() {
            users[needed.0] += 1;
        }
        let mut ready: Vec<_> = (0..needs.len())
            .filter(|&index| users[index] == 0)
            .collect();
        let mut depths = vec![0; needs.len()];
        while let Some(user) = ready.pop() {
            for &ModuleId(needed) in &needs[user] {
                if self.roles[needed] == Treatment::Pruned {
                    depths[needed] = depths[needed].max(depths[user] + 1);
                }
                users[needed] -= 1;
                if users[needed] == 0 {
                    ready.push(needed);
                }
            }
        }
        depths
    }
}

impl Compacted<'_> {
    pub(crate) fn contents(&self) -> NewContents<'_> {
        let lists = self.lists.iter().map(|(file, text)| (*file, &text[..]));
        let mut contents: NewContents = lists.collect();
        for (id, module) in self.image.modules.iter() {
            if let CompactionResult::Done(product, _) = &self.outcomes[id.0] {
                contents.insert(module.file, &product.bytes);
            }
        }
        contents
    }

    /// The exports that a library must keep, or `None` for all.
    pub(crate) fn keep(&self, id: ModuleId) -> Option<BTreeSet<RawName>> {
        (self.image.roles[id.0] == Treatment::Pruned)
            .then(|| self.kept[id.0].keys().cloned().collect())
    }

    fn compact_one(
        &self,
        id: ModuleId,
        compactors: &[Compactor],
    ) -> Result<CompactionResult, Error> {
        let (tree, module) = (&self.image.tree, &self.image.modules[id]);
        let (bytes, keep) = (
            tree.contents(module.file, MOST_MODULE_BYTES)?,
            self.keep(id),
        );
        let job = LibraryJob {
            path: &tree[module.file].path,
            bytes: &bytes,
            keep: keep.as_ref(),
        };
        let mut outcome = CompactionResult::NotTried;
        let bug = |fault| Error::Bug {
            path: job.path.into(),
            fault,
        };
        for (index, compactor) in compactors.iter().enumerate() {
            match compactor(&job) {
                Ok(mut product) if product.bytes == bytes => {
                    product.bytes = Vec::new();
                    return Ok(CompactionResult::Unchanged(product));
                }
                Ok(product) => match checked_interface(&product, &module.interface, &job) {
                    Ok(interface) => return Ok(CompactionResult::Done(product, interface)),
                    Err(_) if index + 1 < compactors.len() => {}
                    Err(fault) => return Err(bug(format!("{fault}, which is a bug in sotrim"))),
                },
                Err(Failure::Declined(cause)) => outcome = CompactionResult::Failed(cause),
                Err(Failure::Bug(fault)) => return Err(bug(fault)),
            }
        }
        Ok(outcome)
    }

    /// Returns the pruned libraries that now keep more.
    fn keep_imports(&mut self, user: ModuleId) -> Vec<ModuleId> {
        let RootImage {
            modules,
            definitions,
            roles,
            ..
        } = self.image;
        let interface = match &self.outcomes[user.0] {
            CompactionResult::Done(_, interface) => interface,
            _ => &modules[user].interface,
        };
        let mut grown = Vec::new();
        for import in &interface.imports {
            for supplier in definitions.suppliers(modules, user, import) {
                if roles[supplier.0] == Treatment::Pruned
                    && !self.kept[supplier.0].contains_key(&import.name)
                {
                    self.kept[supplier.0].insert(import.name.clone(), Why::UsedBy(user));
                    grown.push(supplier);
                }
            }
        }
        grown
    }
}

/// The interface of a result, if it has every export and version that it was to keep.
fn checked_interface(
    product: &Product,
    before: &DynamicInterface,
    job: &LibraryJob,
) -> Result<DynamicInterface, String> {
    let after = LinkedFile::parse(&product.bytes).and_then(|object| DynamicInterface::of(&object));
    let after = after.map_err(|cause| format!("the result is {cause}"))?;
    let exported: FxHashSet<_> = after
        .exports
        .iter()
        .map(|export| (&export.name, &export.version))
        .collect();
    let wanted = before
        .exports
        .iter()
        .filter(|export| job.keep.is_none_or(|keep| keep.contains(&export.name)));
    let lost = wanted
        .filter(|export| !exported.contains(&(&export.name, &export.version)))
        .map(|export| &export.name);
    match lost
        .chain(
            before
                .versions
                .iter()
                .filter(|version| !after.versions.contains(version)),
        )
        .next()
    {
        Some(name) => Err(format!("the result lacks {}", name.escape_ascii())),
        None => Ok(after),
    }
}
