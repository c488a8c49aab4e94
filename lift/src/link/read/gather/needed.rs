//! Finds the libraries that other libraries need.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::{Gatherer, Naming};
use crate::link::error::printable;
use crate::link::read::shared::SharedLibrary;
use crate::link::read::{FileContents, parse_elf};
use crate::link::{Error, InputMode};

impl<'a> Gatherer<'a, '_, '_> {
    /// Adds the libraries that `--copy-dt-needed-entries` puts on offer.
    pub(super) fn add_needed(&mut self) -> Result<(), Error> {
        let mut known = self.sonames();
        let mode = InputMode {
            as_needed: true,
            copy_needed: true,
            ..InputMode::default()
        };
        let mut next = 0;
        while let Some((file, path)) = self.with_needed.get(next).cloned() {
            next += 1;
            let Some(shared) = self.files[file].shared() else {
                continue;
            };
            for (name, found) in self.find_needed(shared, &path, &mut known) {
                match found {
                    Some(found) => self.add_path(&found, Naming::Search, mode, 0)?,
                    None => self.warnings.push(format!(
                        "{}: cannot find {}, which it needs; name its folder with -rpath-link",
                        path.display(),
                        printable(name)
                    )),
                }
            }
        }
        Ok(())
    }

    /// The libraries that the loader will bring in and the link does not name, as far as they can
    /// be found.
    pub(super) fn indirect_libraries(&self) -> Result<Vec<SharedLibrary<'a>>, Error> {
        let (mut known, mut pending) = (self.sonames(), Vec::new());
        for (file, path) in &self.libraries {
            if let Some(shared) = self.files[*file].shared() {
                pending.extend(self.find_needed(shared, path, &mut known));
            }
        }
        let mut indirect = Vec::new();
        while let Some((name, found)) = pending.pop() {
            if let Some(path) = found
                && let Ok(FileContents::Shared(mut shared)) = parse_elf(self.open(&path)?)
            {
                shared.soname = name;
                pending.extend(self.find_needed(&shared, &path, &mut known));
                indirect.push(shared);
            }
        }
        Ok(indirect)
    }

    fn sonames(&self) -> FxHashSet<&'a [u8]> {
        let libraries = self.files.iter().filter_map(|file| file.shared());
        libraries.map(|library| library.soname).collect()
    }

    /// Each library that the one at `path` needs and that is not yet `known`, with its own path.
    fn find_needed(
        &self,
        shared: &SharedLibrary<'a>,
        path: &Path,
        known: &mut FxHashSet<&'a [u8]>,
    ) -> Vec<(&'a [u8], Option<PathBuf>)> {
        let origin = path.with_file_name(".");
        let expand = |folder: PathBuf| {
            let rest = ["$ORIGIN", "${ORIGIN}"]
                .iter()
                .find_map(|it| folder.strip_prefix(it).ok());
            rest.map_or(folder.clone(), |rest| origin.join(rest))
        };
        let own = std::env::split_paths(OsStr::from_bytes(shared.run_path));
        let first = self.options.needed_search_paths.iter().cloned().chain(own);
        let folders: Vec<PathBuf> = first
            .map(expand)
            .chain(self.search_paths.iter().cloned())
            .collect();
        let find = |name: &[u8]| {
            let name = OsStr::from_bytes(name);
            self.first_usable(folders.iter().map(|folder| folder.join(name)))
        };
        let new = shared.needed.iter().filter(|name| known.insert(name));
        new.map(|&name| (name, find(name))).collect()
    }
}
