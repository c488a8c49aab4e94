//! Finds each program's libraries as its loader would.
//!
//! A library that this search misses counts as a plug-in and keeps its exports, so a miss costs
//! only bytes.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_elf::Family;
use sotrim_isa::Arch;

use crate::Error;
use crate::module::{ElfModule, ModuleId, Modules, RawName, base_name};
use crate::tree::{EntryId, Tree};

#[derive(Default)]
pub struct StartupLoads {
    /// The libraries that some program loads when it starts, each with the loaders of those
    /// programs.
    pub loaded: FxHashMap<ModuleId, Vec<Family>>,
    pub interpreters: FxHashSet<ModuleId>,
}

/// A module in one process.
struct LoadedModule {
    id: ModuleId,
    origin: PathBuf,
    /// The place, in the order of loading, of the module that first needed it.
    parent: Option<usize>,
}

/// A program or a library, with all that it loads.
pub struct Process {
    pub family: Family,
    pub interpreter: Option<ModuleId>,
    /// The program or the library comes first.
    pub modules: Vec<ModuleId>,
    /// Each name that was not found, with the module that needs it.
    pub missing: Vec<(RawName, ModuleId)>,
}

pub struct LibrarySearch<'a> {
    tree: &'a Tree,
    modules: &'a Modules,
    configured: Vec<PathBuf>,
    preloaded: Vec<RawName>,
}

pub fn load_programs(
    tree: &Tree,
    modules: &Modules,
    warnings: &mut Vec<String>,
) -> Result<StartupLoads, Error> {
    let (mut reach, mut missing) = (StartupLoads::default(), BTreeMap::new());
    for process in LibrarySearch::new(tree, modules)?.programs()? {
        reach.interpreters.extend(process.interpreter);
        for &library in &process.modules[1..] {
            let families = reach.loaded.entry(library).or_default();
            if !families.contains(&process.family) {
                families.push(process.family);
            }
        }
        for (name, user) in process.missing {
            missing.entry(name).or_insert(user);
        }
    }
    for (name, user) in missing {
        let user = tree[modules[user].file].path.display();
        warnings.push(format!(
            "{}, which {user} needs, was not found in the image",
            name.escape_ascii()
        ));
    }
    Ok(reach)
}

/// The folders of `ld.so.conf`, from which `ldconfig` makes the cache that glibc reads.
fn configured_folders(tree: &Tree) -> Result<Vec<PathBuf>, Error> {
    let (mut folders, mut seen) = (Vec::new(), FxHashSet::default());
    let mut lines = vec![(PathBuf::from("/etc"), "include ld.so.conf".to_owned())];
    while let Some((base, line)) = lines.pop() {
        let Some(("include", patterns)) = line.split_once([' ', '\t']) else {
            folders.push(PathBuf::from(line));
            continue;
        };
        let files: Vec<_> = patterns
            .split_whitespace()
            .flat_map(|pattern| tree.glob(&base.join(pattern)))
            .collect();
        for file in files.iter().rev() {
            // A file may include itself.
            if !seen.insert(tree.resolve(file)) {
                continue;
            }
            lines.extend(
                tree.lines(file)?
                    .into_iter()
                    .rev()
                    .map(|line| (folder_of(file), line)),
            );
        }
    }
    Ok(folders)
}

fn folder_of(path: &Path) -> PathBuf {
    Path::new("/").join(path.parent().unwrap_or(path))
}

fn as_path(name: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(name))
}

/// What `$LIB` may stand for, which is fixed when the loader is built.
fn library_folders(machine: Arch) -> Vec<String> {
    let multiarch = machine
        .names()
        .multiarch
        .iter()
        .map(|tuple| format!("lib/{tuple}"));
    multiarch
        .chain([
            format!("lib{}", machine.convention().pointer_bits()),
            "lib".into(),
        ])
        .collect()
}

/// The paths that one path with `$ORIGIN` or `$LIB` may stand for.
fn expand(path: &[u8], origin: &Path, machine: Arch) -> Vec<PathBuf> {
    if !path.contains(&b'$') {
        return vec![as_path(path).into()];
    }
    let (path, origin) = (String::from_utf8_lossy(path), origin.to_string_lossy());
    let with = |lib: &str| {
        path.replace("${LIB}", lib)
            .replace("$LIB", lib)
            .replace("${ORIGIN}", &origin)
            .replace("$ORIGIN", &origin)
    };
    library_folders(machine)
        .iter()
        .map(|lib| with(lib).into())
        .collect()
}

impl<'a> LibrarySearch<'a> {
    pub fn new(tree: &'a Tree, modules: &'a Modules) -> Result<Self, Error> {
        let preloaded = tree.lines(Path::new("/etc/ld.so.preload"))?;
        let preloaded = preloaded
            .iter()
            .flat_map(|line| line.split([' ', '\t', ':']));
        Ok(LibrarySearch {
            tree,
            modules,
            configured: configured_folders(tree)?,
            preloaded: preloaded
                .filter(|it| !it.is_empty())
                .map(RawName::from)
                .collect(),
        })
    }

    /// One for each hard link to a program, since each has its own `$ORIGIN`.
    pub fn programs(&self) -> Result<Vec<Process>, Error> {
        let mut processes = Vec::new();
        for entry in self.tree.ids() {
            if let Some(id) = self.modules.at(self.tree, entry)
                && self.modules[id].is_program
                && self.modules[id].interpreter.is_some()
            {
                processes.push(self.load(entry, id, &self.modules[id])?);
            }
        }
        Ok(processes)
    }

    /// Loads the libraries of one module, breadth first, with the loader of `host`.
    pub fn load(
        &self,
        entry: EntryId,
        first: ModuleId,
        host: &ElfModule,
    ) -> Result<Process, Error> {
        let (tree, modules) = (self.tree, self.modules);
        let interpreter = host.interpreter.as_deref().unwrap_or_default();
        let family = match base_name(interpreter) {
            _ if host.uses_musl() => Family::Musl,
            name if name.starts_with(b"linker") => Family::Android,
            _ => Family::Glibc,
        };
        let origin = folder_of(&tree[entry].path);
        let defaults = self.default_folders(family, host, &origin)?;
        let mut known: FxHashSet<&[u8]> = FxHashSet::from_iter([base_name(interpreter)]);
        let interpreter = self.library(as_path(interpreter), host.machine);
        known.extend(interpreter.and_then(|id| modules[id].soname.as_deref()));
        let preloaded = if family == Family::Glibc {
            &self.preloaded[..]
        } else {
            &[]
        };
        let mut process = vec![LoadedModule {
            id: first,
            origin,
            parent: None,
        }];
        let mut missing = Vec::new();
        let mut next = 0;
        while let Some(user) = process.get(next).map(|loaded| loaded.id) {
            let first = if next == 0 { preloaded } else { &[] };
            for name in first.iter().chain(&modules[user].needed) {
                if !known.insert(name) || family == Family::Musl && is_part_of_musl(name) {
                    continue;
                }
                let candidates = self.candidates(name, family, &process, next, &defaults);
                let found = candidates
                    .iter()
                    .find_map(|path| Some((path, self.library(path, modules[user].machine)?)));
                let Some((path, id)) = found else {
                    missing.push((name.clone(), user));
                    continue;
                };
                known.extend(modules[id].soname.as_deref());
                if process.iter().all(|loaded| loaded.id != id) {
                    process.push(LoadedModule {
                        id,
                        origin: folder_of(path),
                        parent: Some(next),
                    });
                }
            }
            next += 1;
        }
        Ok(Process {
            family,
            interpreter,
            modules: process.iter().map(|loaded| loaded.id).collect(),
            missing,
        })
    }

    /// A loader passes over a file for another machine.
    fn library(&self, path: &Path, machine: Arch) -> Option<ModuleId> {
        self.modules
            .at(self.tree, self.tree.resolve(path)?)
            .filter(|&id| self.modules[id].machine == machine)
    }

    /// The paths that the loader tries, in order, for a library that `process[user]` needs.
    fn candidates(
        &self,
        name: &[u8],
        family: Family,
        process: &[LoadedModule],
        user: usize,
        defaults: &[PathBuf],
    ) -> Vec<PathBuf> {
        let module = &self.modules[process[user].id];
        if name.contains(&b'/') {
            return expand(name, &process[user].origin, module.machine);
        }
        let mut folders = Vec::new();
        for place in std::iter::successors(Some(user), |&place| process[place].parent) {
            let ancestor = &self.modules[process[place].id];
            let list = match family {
                Family::Musl => ancestor.runpath.as_ref().or(ancestor.rpath.as_ref()),
                // An rpath serves the libraries below it too. A runpath does not, and turns rpaths
                // off.
                Family::Glibc if module.runpath.is_none() && ancestor.runpath.is_none() => {
                    ancestor.rpath.as_ref()
                }
                Family::Glibc | Family::Android if place == user => ancestor.runpath.as_ref(),
                Family::Glibc | Family::Android => None,
            };
            let paths = list
                .into_iter()
                .flat_map(|list| list.split(|&byte| byte == b':'));
            folders.extend(
                paths.flat_map(|path| expand(path, &process[place].origin, module.machine)),
            );
        }
        // Any other folder depends on where the program is started.
        folders
            .iter()
            .chain(defaults)
            .filter(|folder| folder.has_root())
            .map(|folder| folder.join(as_path(name)))
            .collect()
    }

    fn default_folders(
        &self,
        family: Family,
        program: &ElfModule,
        origin: &Path,
    ) -> Result<Vec<PathBuf>, Error> {
        Ok(match family {
            Family::Glibc => {
                let built_in = library_folders(program.machine)
                    .into_iter()
                    .flat_map(|lib| ["/", "/usr"].map(|top| Path::new(top).join(&lib)));
                self.configured.iter().cloned().chain(built_in).collect()
            }
            Family::Musl => {
                let interpreter = as_path(program.interpreter.as_deref().unwrap_or_default());
                let name = interpreter
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .replace(".so.1", ".path");
                let mut lines = self
                    .tree
                    .lines(&folder_of(&folder_of(interpreter)).join("etc").join(name))?;
                if lines.is_empty() {
                    lines.push("/lib:/usr/local/lib:/usr/lib".into());
                }
                lines
                    .iter()
                    .flat_map(|line| line.split(':'))
                    .map(PathBuf::from)
                    .collect()
            }
            Family::Android => {
                // A program's namespace starts with its own partition or APEX.
                let lib = if program.machine.convention().pointer_size == 8 {
                    "lib64"
                } else {
                    "lib"
                };
                let own = origin
                    .ancestors()
                    .find(|folder| folder.ends_with("bin"))
                    .map(folder_of);
                let others = [
                    "/system",
                    "/system_ext",
                    "/product",
                    "/odm",
                    "/vendor",
                    "/apex/*",
                    "/system/apex/*",
                ];
                let tops = own.into_iter().chain(
                    others
                        .into_iter()
                        .flat_map(|top| self.tree.glob(Path::new(top))),
                );
                tops.flat_map(|top| [top.join(lib), top.join(lib).join("bionic")])
                    .collect()
            }
        })
    }
}

/// musl's loader is its libc, and answers to all these names.
fn is_part_of_musl(name: &[u8]) -> bool {
    let parts = [
        "libc.",
        "libpthread.",
        "librt.",
        "libm.",
        "libdl.",
        "libutil.",
        "libxnet.",
    ];
    parts.iter().any(|part| name.starts_with(part.as_bytes()))
}
