//! Whether files that come later still link against an image, and the image against them.
//!
//! They are laid over the image, and every module is resolved as its loader would. What was already
//! unresolved in the image's own files is not their fault.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use sotrim_archive::{PackedFile, Region, TarFile};
use sotrim_elf::{Family, LinkedFile};

use crate::module::{LinkedName, ModuleId, Modules, is_library_name};
use crate::roots::Definitions;
use crate::search::{LibrarySearch, Process};
use crate::tree::{Source, Stacking, Tree};
use crate::{Error, Root};

pub enum Addition {
    /// A program or a library. It takes the place of any with its name or its soname.
    File(Vec<u8>),
    /// The files of a package that is unpacked at the top of the root.
    AtTop(TarFile),
    /// Those of one that is unpacked into a folder of its own.
    Apart(Vec<PackedFile>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unresolved {
    /// A file that was given, or a path in the image.
    pub file: PathBuf,
    /// Continues a sentence that starts with the file.
    pub fault: String,
}

struct Linking<'a> {
    tree: &'a Tree,
    modules: &'a Modules,
    definitions: Definitions,
    /// The modules of the programs that can open a plug-in.
    in_hosts: FxHashSet<ModuleId>,
    /// By the path of the module that has them.
    faults: BTreeSet<Unresolved>,
}

impl Root {
    /// Each addition comes with its name.
    pub fn unresolved_after(
        &self,
        additions: Vec<(&Path, Addition)>,
    ) -> Result<BTreeSet<Unresolved>, Error> {
        let old_modules = Modules::read(&self.tree, &|_, _, _| {})?;
        let (mut tree, mut given) = (Tree::clone(&self.tree), BTreeMap::new());
        for (number, (name, addition)) in additions.into_iter().enumerate() {
            let apart = PathBuf::from(format!(".added/{number}"));
            match addition {
                Addition::File(bytes) => {
                    let contents = Region::of_bytes(&bytes[..]);
                    for mut place in places(&self.tree, &old_modules, name, &bytes)? {
                        if given.contains_key(&place) {
                            place = apart.join(place);
                        }
                        tree.add_file(&place, contents.clone())?;
                        given.insert(place, name.to_owned());
                    }
                }
                Addition::AtTop(tar) => tree.add_tar(Arc::new(tar), Stacking::Package)?,
                Addition::Apart(files) => {
                    for file in files {
                        let place = apart.join(&file.name);
                        tree.add_file(&place, Region::of_bytes(file.bytes))?;
                        given.insert(place, name.join(file.name));
                    }
                }
            }
        }
        let tree = tree.settled();
        let is_added = |path: &Path| {
            let source = tree.file(path).map(|file| &tree[file].source);
            matches!(source, Some(Source::Member { layer, .. }) if *layer >= self.tree.layers.len())
                || given.contains_key(path)
        };
        let old = faults(&self.tree, &old_modules, &|_| false)?;
        let modules = Modules::read(&tree, &|_, _, _| {})?;
        let mut new = faults(&tree, &modules, &is_added)?;
        for (file, cause) in &modules.unreadable {
            let (file, fault) = (
                tree[*file].path.clone(),
                format!("cannot be loaded: {cause}"),
            );
            if is_added(&file) {
                new.insert(Unresolved { file, fault });
            }
        }
        let new = new.into_iter();
        let blamed = new.filter(|it| is_added(&it.file) || !old.contains(it));
        let named = |Unresolved { file, fault }| Unresolved {
            file: given.get(&file).cloned().unwrap_or(file),
            fault,
        };
        Ok(blamed.map(named).collect())
    }
}

/// Where a single file would be installed.
fn places(
    tree: &Tree,
    modules: &Modules,
    name: &Path,
    bytes: &[u8],
) -> Result<Vec<PathBuf>, Error> {
    let malformed = |cause: sotrim_elf::Error| Error::Malformed(name.into(), cause.to_string());
    let object = LinkedFile::parse(bytes).map_err(malformed)?;
    object.symbols().map_err(malformed)?;
    let file_name = name.file_name().unwrap_or_default();
    if !modules
        .iter()
        .any(|(_, module)| module.machine == object.arch)
    {
        let cause = format!(
            "it is for {}, and nothing in the image is",
            object.arch.name()
        );
        return Err(Error::Malformed(name.into(), cause));
    }
    let soname = object.soname().map_err(malformed)?;
    let soname = soname.unwrap_or(file_name.as_bytes());
    let paths_of = |is_wanted: &dyn Fn(&[u8]) -> bool| -> Vec<PathBuf> {
        let kin = modules.iter().filter(|(_, it)| it.machine == object.arch);
        let found = kin.filter(|(_, module)| module.names().any(|name| is_wanted(name)));
        found.map(|(_, it)| tree[it.file].path.clone()).collect()
    };
    let older = paths_of(&|name| name == soname);
    if !older.is_empty() {
        return Ok(older);
    }
    if object.is_program() {
        return Ok(vec![Path::new("usr/bin").join(file_name)]);
    }
    let libc = paths_of(&|name| name.starts_with(b"libc."))
        .into_iter()
        .next();
    let beside = libc.unwrap_or("usr/lib/libc.so".into());
    let own_name = Path::new(OsStr::from_bytes(soname))
        .file_name()
        .unwrap_or(file_name);
    Ok(vec![beside.with_file_name(own_name)])
}

fn faults(
    tree: &Tree,
    modules: &Modules,
    is_added: &dyn Fn(&Path) -> bool,
) -> Result<BTreeSet<Unresolved>, Error> {
    let search = LibrarySearch::new(tree, modules)?;
    let programs = search.programs()?;
    let opens_plug_ins = |id: &ModuleId| {
        let mut imports = modules[*id].interface.imports.iter();
        imports.any(|import| import.name.ends_with(b"dlopen"))
    };
    let hosts = programs
        .iter()
        .filter(|it| it.modules.iter().any(opens_plug_ins));
    let mut linking = Linking {
        tree,
        modules,
        definitions: Definitions::new(modules),
        in_hosts: hosts.flat_map(|host| &host.modules).copied().collect(),
        faults: BTreeSet::new(),
    };
    let mut started = FxHashSet::<ModuleId>::default();
    for process in &programs {
        linking.resolve(process);
        started.extend(process.modules.iter().chain(&process.interpreter));
    }
    for (id, module) in modules.iter().filter(|(id, _)| !started.contains(id)) {
        let hosts = programs.iter().map(|process| &modules[process.modules[0]]);
        let host = hosts.into_iter().find(|host| {
            host.machine == module.machine && module.family.is_none_or(|it| host.family == Some(it))
        });
        if is_library_name(&module.file_name) || is_added(&tree[module.file].path) {
            linking.resolve(&search.load(module.file, id, host.unwrap_or(module))?);
        }
    }
    Ok(linking.faults)
}

impl Linking<'_> {
    fn note(&mut self, user: ModuleId, name: &[u8], fault: &str) {
        self.faults.insert(Unresolved {
            file: self.tree[self.modules[user].file].path.clone(),
            fault: format!("needs {}, {fault}", name.escape_ascii()),
        });
    }

    fn resolve(&mut self, process: &Process) {
        let modules = self.modules;
        let first = &modules[process.modules[0]];
        let mut missing = process.missing.clone();
        if first.is_program && process.interpreter.is_none() {
            missing.extend(first.interpreter.clone().map(|it| (it, process.modules[0])));
        }
        for (name, user) in &missing {
            self.note(*user, name, "which is not found");
        }
        // Every name that a missing library would define is unresolved too.
        if !process.missing.is_empty() {
            return;
        }
        let loaded: FxHashSet<ModuleId> = process
            .modules
            .iter()
            .copied()
            .chain(process.interpreter)
            .collect();
        let versions = loaded
            .iter()
            .flat_map(|&id| &modules[id].interface.versions);
        let versions: FxHashSet<_> = versions.collect();
        for &user in &process.modules {
            let interface = &modules[user].interface;
            let copies = interface.exports.iter().filter(|export| export.is_copied);
            let imports = interface.imports.iter().filter(|import| !import.is_weak);
            let mut lacking = Vec::new();
            for symbol in imports.chain(copies) {
                // A plug-in may count on whatever its host has loaded.
                let may_be_hosts = !first.is_program && symbol.version.is_none();
                let is_there =
                    |it| loaded.contains(it) || (may_be_hosts && self.in_hosts.contains(it));
                let suppliers = self.definitions.suppliers(modules, user, symbol);
                if !suppliers.iter().any(|it| *it != user && is_there(it)) {
                    self.note(
                        user,
                        &versioned(symbol),
                        "which nothing that it loads exports",
                    );
                    lacking.extend(&symbol.version);
                }
            }
            for version in interface
                .needed_versions
                .iter()
                .filter(|it| !lacking.contains(it))
            {
                if process.family == Family::Glibc && !versions.contains(version) {
                    self.note(user, version, "a version that no library defines");
                }
            }
        }
    }
}

fn versioned(symbol: &LinkedName) -> Vec<u8> {
    match &symbol.version {
        Some(version) => [&symbol.name[..], b"@", version].concat(),
        None => symbol.name.clone(),
    }
}
