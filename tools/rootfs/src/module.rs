//! The programs and libraries of an image, as far as linking them goes.

use std::ops::Index;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_elf::{Family, GlobalSymbol, LinkedFile};
use sotrim_isa::Arch;

use crate::tree::{EntryId, Tree};
use crate::{Error, ShowProgress};

/// A larger file counts as data: it is copied, and searched for names.
pub const MOST_MODULE_BYTES: u64 = 4 << 30;

pub type RawName = Vec<u8>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(pub usize);

#[derive(Clone, Debug)]
pub struct LinkedName {
    pub name: RawName,
    pub version: Option<RawName>,
    pub is_relocated: bool,
    pub is_unique: bool,
    pub is_weak: bool,
    pub is_copied: bool,
}

#[derive(Clone, Debug)]
pub struct DynamicInterface {
    pub exports: Vec<LinkedName>,
    pub imports: Vec<LinkedName>,
    pub versions: Vec<RawName>,
    pub needed_versions: Vec<RawName>,
}

impl DynamicInterface {
    pub fn of(object: &LinkedFile) -> Result<DynamicInterface, sotrim_elf::Error> {
        let symbols = object.symbols()?;
        let side = |is_defined| {
            let own = |symbol: &GlobalSymbol| LinkedName {
                name: symbol.name.into(),
                version: symbol.version.map(RawName::from),
                is_relocated: symbol.is_relocated,
                is_unique: symbol.is_unique,
                is_weak: symbol.is_weak,
                is_copied: symbol.is_copied,
            };
            symbols
                .global
                .iter()
                .filter(|symbol| symbol.is_defined == is_defined)
                .map(own)
                .collect()
        };
        let own = |names: &[&[u8]]| names.iter().map(|name| name.to_vec()).collect();
        Ok(DynamicInterface {
            exports: side(true),
            imports: side(false),
            versions: own(&symbols.defined_versions),
            needed_versions: own(&symbols.needed_versions),
        })
    }
}

pub struct ElfModule {
    pub file: EntryId,
    pub file_name: RawName,
    pub machine: Arch,
    /// Of the loaders that it was linked for, if it shows.
    pub family: Option<Family>,
    pub is_program: bool,
    /// Nothing can load it as a library.
    pub is_only_program: bool,
    pub unloaded_bytes: u64,
    pub interpreter: Option<RawName>,
    pub soname: Option<RawName>,
    pub needed: Vec<RawName>,
    pub rpath: Option<RawName>,
    pub runpath: Option<RawName>,
    pub interface: DynamicInterface,
}

impl ElfModule {
    fn new(
        tree: &Tree,
        file: EntryId,
        object: &LinkedFile,
    ) -> Result<ElfModule, sotrim_elf::Error> {
        Ok(ElfModule {
            file,
            file_name: tree[file].name().as_bytes().into(),
            machine: object.arch,
            family: object.family()?.map(|evidence| evidence.family),
            is_program: object.is_program(),
            is_only_program: object.is_only_program(),
            unloaded_bytes: object.unloaded_bytes(),
            interpreter: object.interpreter.map(RawName::from),
            soname: object.soname()?.map(RawName::from),
            needed: object.needed()?.into_iter().map(RawName::from).collect(),
            rpath: object.rpath()?.map(RawName::from),
            runpath: object.runpath()?.map(RawName::from),
            interface: DynamicInterface::of(object)?,
        })
    }

    /// What others may call it.
    pub fn names(&self) -> impl Iterator<Item = &RawName> {
        self.soname.iter().chain([&self.file_name])
    }

    pub fn uses_musl(&self) -> bool {
        self.interpreter
            .as_ref()
            .is_some_and(|path| base_name(path).starts_with(b"ld-musl-"))
    }
}

pub fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// `libfoo.so` or `libfoo.so.1`.
pub fn is_library_name(name: &[u8]) -> bool {
    name.split(|&byte| byte == b'.')
        .skip(1)
        .any(|part| part == b"so")
        && !name.ends_with(b".debug")
}

#[derive(Default)]
pub struct Modules {
    all: Vec<ElfModule>,
    by_file: FxHashMap<EntryId, ModuleId>,
    /// Files that are named like libraries and start like them, with what is wrong.
    pub unreadable: Vec<(EntryId, String)>,
}

impl Index<ModuleId> for Modules {
    type Output = ElfModule;

    fn index(&self, id: ModuleId) -> &ElfModule {
        &self.all[id.0]
    }
}

enum FileContent {
    /// A static program and a file of debug information are data too.
    Data,
    Unreadable(String),
    Module(Box<ElfModule>),
}

impl Modules {
    pub fn read(tree: &Tree, progress: ShowProgress) -> Result<Modules, Error> {
        let (files, done) = (tree.files(), AtomicUsize::new(0));
        let findings = files.par_iter().map(|&file| {
            progress(
                "reading programs and libraries",
                done.fetch_add(1, Ordering::Relaxed),
                files.len(),
            );
            examine(tree, file)
        });
        let mut modules = Modules::default();
        for (&file, finding) in files.iter().zip(findings.collect::<Result<Vec<_>, _>>()?) {
            match finding {
                FileContent::Unreadable(cause) if is_library_name(tree[file].name().as_bytes()) => {
                    modules.unreadable.push((file, cause));
                }
                FileContent::Data | FileContent::Unreadable(_) => {}
                FileContent::Module(module) => modules.add(*module),
            }
        }
        Ok(modules)
    }

    pub fn add(&mut self, module: ElfModule) {
        self.by_file.insert(module.file, ModuleId(self.all.len()));
        self.all.push(module);
    }

    pub fn iter(&self) -> impl Iterator<Item = (ModuleId, &ElfModule)> {
        self.all
            .iter()
            .enumerate()
            .map(|(index, module)| (ModuleId(index), module))
    }

    pub fn at(&self, tree: &Tree, entry: EntryId) -> Option<ModuleId> {
        self.by_file.get(&tree[entry].original).copied()
    }

    /// For each module, the libraries that its `DT_NEEDED` names, wherever they lie.
    pub fn needed_by_name(&self) -> Vec<Vec<ModuleId>> {
        let mut named: FxHashMap<(Arch, &[u8]), Vec<ModuleId>> = FxHashMap::default();
        for (id, module) in self.iter() {
            for name in module.names() {
                named.entry((module.machine, name)).or_default().push(id);
            }
        }
        let needs = |module: &ElfModule| {
            let found = module
                .needed
                .iter()
                .filter_map(|name| named.get(&(module.machine, base_name(name))));
            found.flatten().copied().collect()
        };
        self.all.iter().map(needs).collect()
    }
}

fn examine(tree: &Tree, file: EntryId) -> Result<FileContent, Error> {
    if tree.contents(file, 4)? != sotrim_archive::ELF_MAGIC {
        return Ok(FileContent::Data);
    }
    if tree[file].size > MOST_MODULE_BYTES {
        return Ok(FileContent::Unreadable(format!(
            "larger than the limit of {} GiB",
            MOST_MODULE_BYTES >> 30
        )));
    }
    let bytes = tree.contents(file, MOST_MODULE_BYTES)?;
    let finding = LinkedFile::parse(&bytes).and_then(|object| {
        if !object.is_dynamic() {
            return Ok(FileContent::Data);
        }
        Ok(FileContent::Module(
            ElfModule::new(tree, file, &object)?.into(),
        ))
    });
    Ok(finding.unwrap_or_else(|cause| FileContent::Unreadable(cause.to_string())))
}
