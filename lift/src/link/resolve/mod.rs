//! Decides which files the link loads, and what each global name means.

mod assignments;
mod commons;
mod compile;
mod executable;
mod exports;
pub(crate) mod globals;
mod load;
mod search;
mod synthetic;
mod undefined;

use rustc_hash::FxHashMap;
use sotrim_cfg::MergedBitcode;
use sotrim_isa::Arch;

use crate::link::bitcode::Compilers;
use crate::link::read::classify::SectionClass;
use crate::link::read::object::ObjectFile;
use crate::link::read::shared::SharedLibrary;
use crate::link::read::{Gathered, InputArena, InputFile};
use crate::link::{Error, Options};
use exports::ExportPolicy;
pub(crate) use exports::ExportStatus;
use globals::{GlobalId, Globals};

/// The state of resolution, and in the end its result.
pub(crate) struct Resolver<'a> {
    pub arch: Arch,
    pub options: &'a Options,
    pub files: Vec<InputFile<'a>>,
    pub globals: Globals<'a>,
    /// In the order that they were loaded, as are the next two.
    pub objects: Vec<LoadedObject>,
    pub libraries: Vec<LoadedLibrary>,
    bitcode: Vec<LoadedBitcode>,
    /// For each global.
    pub export_statuses: Vec<ExportStatus>,
    /// The symbols that the command line keeps.
    pub roots: Vec<GlobalId>,
    pub init: Option<GlobalId>,
    pub fini: Option<GlobalId>,
    pub entry: Option<GlobalId>,
    pub policy: ExportPolicy,
    pub warnings: Vec<String>,
    /// The size of the objects and bitcode files that were loaded.
    pub input_bytes: u64,
    /// The files from this one on came from the compiler.
    pub first_compiled: usize,
    pub merged: Option<MergedBitcode>,
    /// See [`Gathered::indirect`].
    indirect: Vec<SharedLibrary<'a>>,
    store: &'a InputArena,
    loaded: Vec<bool>,
    /// The file that supplies each COMDAT group.
    groups: FxHashMap<&'a [u8], usize>,
    /// Indices into `libraries`.
    sonames: FxHashMap<&'a [u8], usize>,
    errors: Vec<Error>,
}

pub(crate) struct LoadedObject {
    pub file: usize,
    /// For each section.
    pub roles: Vec<SectionClass>,
    /// For each symbol that is not local, what references to it mean.
    pub globals: Vec<Option<GlobalId>>,
}

struct LoadedBitcode {
    file: usize,
    /// How many objects were loaded before it.
    place: usize,
    /// For each symbol, the entry of its own name.
    globals: Vec<GlobalId>,
}

pub(crate) struct LoadedLibrary {
    pub file: usize,
    /// It is needed even if no live code refers to it.
    pub always_needed: bool,
}

pub(crate) fn resolve<'a>(
    gathered: Gathered<'a>,
    options: &'a Options,
    store: &'a InputArena,
    compilers: &mut Compilers<'_>,
) -> Result<Resolver<'a>, Error> {
    let Gathered {
        arch,
        files,
        steps,
        indirect,
        dependencies,
        directives,
        versions,
        warnings,
    } = gathered;
    let mut link = Resolver {
        arch,
        options,
        globals: Globals::default(),
        objects: Vec::new(),
        libraries: Vec::new(),
        bitcode: Vec::new(),
        export_statuses: Vec::new(),
        roots: Vec::new(),
        init: None,
        fini: None,
        entry: None,
        indirect,
        policy: ExportPolicy::new(versions, options, store)?,
        warnings,
        input_bytes: 0,
        first_compiled: files.len(),
        merged: None,
        store,
        loaded: vec![false; files.len()],
        groups: FxHashMap::default(),
        sonames: FxHashMap::default(),
        errors: Vec::new(),
        files,
    };
    link.declare_command_line();
    link.declare_entry();
    link.load_inputs(&steps, &directives, dependencies)?;
    link.load_matching()?;
    let aliases = link.assign(&directives)?;
    link.keep_entry_points();
    link.check_listed_versions()?;
    link.note_names_of_libraries()?;
    if !link.bitcode.is_empty() {
        link.compile(compilers)?;
        link.note_names_of_libraries()?;
    }
    link.merge_versions();
    link.define_markers();
    link.define_data_start();
    link.settle_commons();
    link.settle_aliases(&aliases)?;
    link.settle_undefined()?;
    link.check_entry()?;
    link.export_statuses = link.export_statuses()?;
    link.check_libraries();
    Error::check(std::mem::take(&mut link.errors))?;
    Ok(link)
}

impl<'a> Resolver<'a> {
    /// A loaded object's contents.
    pub fn object(&self, index: usize) -> &ObjectFile<'a> {
        self.files[self.objects[index].file]
            .object()
            .expect("only objects are listed as such")
    }

    /// The entry for a name that no input holds.
    fn intern_text(&mut self, name: &str) -> GlobalId {
        self.globals.intern(self.store.keep(name.into()))
    }
}
