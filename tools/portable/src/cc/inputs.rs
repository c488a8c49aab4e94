//! Finds and reads the inputs of a link, and takes from archives the members that it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use object::read::archive::ArchiveFile;

use super::args::{CcInput, Language, Options};
use super::clang::Clang;
use super::cxx_runtime::{self, CxxRuntime};
use super::unit::{self, PortableUnit};
use crate::format::{self, PortableLibrary};
use crate::{Error, read};

/// These are all libc on some target, and the installer always offers that.
const PARTS_OF_LIBC: [&str; 6] = ["c", "m", "dl", "pthread", "rt", "util"];

pub struct LoadedUnit {
    pub unit: PortableUnit,
    pub origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Own,
    /// An archive that `--exclude-libs` names.
    Excluded,
    CxxRuntime,
}

#[derive(Default)]
pub struct LinkInputs {
    pub units: Vec<LoadedUnit>,
    pub portable: Vec<PortableLibrary>,
    /// The file names of libraries that the device must have.
    pub native: Vec<String>,
    /// The names of both kinds of library, in the order given.
    pub needed: Vec<String>,
    /// The objects, archives and libraries that were read.
    pub files: Vec<PathBuf>,
    lazy: Vec<LoadedUnit>,
}

pub fn gather(clang: &Clang, options: &Options, output: &Path) -> Result<LinkInputs, Error> {
    let mut inputs = LinkInputs::default();
    for input in &options.inputs {
        match input {
            CcInput::Source(source) => {
                inputs.units.push(LoadedUnit {
                    unit: PortableUnit::compile(clang, options, source, output)?,
                    origin: Origin::Own,
                });
            }
            CcInput::File { path, whole } => inputs.add(path, *whole, options)?,
            CcInput::Library { name, .. } if PARTS_OF_LIBC.contains(&name.as_str()) => {}
            CcInput::Library { name, .. }
                if options.driver == Language::Cxx
                    && cxx_runtime::LIBRARY_NAMES.contains(&name.as_str()) => {}
            CcInput::Library { name, whole } => {
                let names = match name.strip_prefix(':') {
                    Some(exact) => vec![exact.to_owned()],
                    None => ["abc", "so", "a"]
                        .map(|extension| format!("lib{name}.{extension}"))
                        .into(),
                };
                let places = options
                    .library_paths
                    .iter()
                    .flat_map(|folder| names.iter().map(|name| folder.join(name)));
                match places.into_iter().find(|place: &PathBuf| place.is_file()) {
                    Some(path) => inputs.add(&path, *whole, options)?,
                    None => inputs.add_native(names.get(1).unwrap_or(&names[0])),
                }
            }
        }
    }
    inputs.load_members(options);
    if inputs.has_cxx() {
        let path = CxxRuntime::find()?.archive();
        let bytes = read(&path)?;
        let archive =
            ArchiveFile::parse(bytes.as_slice()).map_err(|cause| Error::in_file(&path, cause))?;
        let members = inputs.members(&path, &bytes, archive, Origin::CxxRuntime)?;
        inputs.lazy.extend(members);
        inputs.files.push(path);
        inputs.load_members(options);
    }
    Ok(inputs)
}

impl LinkInputs {
    pub fn has_cxx(&self) -> bool {
        self.units
            .iter()
            .any(|loaded| loaded.unit.facts.language == Language::Cxx)
    }

    fn add_native(&mut self, name: &str) {
        self.native.push(name.into());
        self.needed.push(name.into());
    }

    fn add(&mut self, path: &Path, whole: bool, options: &Options) -> Result<(), Error> {
        let bytes = read(path)?;
        self.files.push(path.into());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_shared_object = bytes.starts_with(b"\x7fELF") && bytes.get(16..18) == Some(&[3, 0]);
        if bytes.starts_with(format::MAGIC) {
            let library =
                PortableLibrary::parse(&bytes).map_err(|fault| Error::in_file(path, fault))?;
            self.needed.push(library.header.soname.clone());
            self.portable.push(library);
        } else if is_shared_object {
            self.add_native(&name);
        } else if let Ok(archive) = ArchiveFile::parse(bytes.as_slice()) {
            let is_excluded = options
                .excluded
                .iter()
                .any(|excluded| excluded == "ALL" || *excluded == name);
            let origin = if is_excluded {
                Origin::Excluded
            } else {
                Origin::Own
            };
            let members = self.members(path, &bytes, archive, origin)?;
            if whole {
                self.units.extend(members);
            } else {
                self.lazy.extend(members);
            }
        } else {
            self.units.push(LoadedUnit {
                unit: parse_unit(path, &bytes)?,
                origin: Origin::Own,
            });
        }
        Ok(())
    }

    fn members(
        &mut self,
        path: &Path,
        bytes: &[u8],
        archive: ArchiveFile<'_>,
        origin: Origin,
    ) -> Result<Vec<LoadedUnit>, Error> {
        let mut members = Vec::new();
        for member in archive.members() {
            let member = member.map_err(|cause| Error::in_file(path, cause))?;
            let inner = String::from_utf8_lossy(member.name());
            let unit = if member.is_thin() {
                let own = path.with_file_name(&*inner);
                self.files.push(own.clone());
                parse_unit(&own, &read(&own)?)?
            } else {
                let data = member
                    .data(bytes)
                    .map_err(|cause| Error::in_file(path, cause))?;
                parse_unit(format!("{}({inner})", path.display()).as_ref(), data)?
            };
            members.push(LoadedUnit { unit, origin });
        }
        Ok(members)
    }

    /// All archives are searched as one group, as `sotrim-ld` searches them.
    fn load_members(&mut self, options: &Options) {
        let mut wanted: Vec<String> = options.undefined.clone();
        if options.mode == super::args::CcMode::Program {
            wanted.extend(["main".into()]);
        }
        let mut first_definer = BTreeMap::new();
        for (index, member) in self.lazy.iter().enumerate() {
            for symbol in member.unit.facts.symbols.iter().filter(|it| it.defined) {
                first_definer.entry(symbol.name.clone()).or_insert(index);
            }
        }
        let mut lazy: Vec<_> = self.lazy.drain(..).map(Some).collect();
        let (mut settled, mut scanned) = (BTreeSet::new(), 0);
        loop {
            for symbol in self.units[scanned..]
                .iter()
                .flat_map(|loaded| &loaded.unit.facts.symbols)
            {
                if symbol.defined {
                    settled.insert(symbol.name.clone());
                } else if !symbol.weak {
                    wanted.push(symbol.name.clone());
                }
            }
            scanned = self.units.len();
            let Some(name) = wanted.pop() else { break };
            if let Some(&index) = first_definer.get(&name)
                && settled.insert(name)
            {
                self.units.extend(lazy[index].take());
            }
        }
        self.lazy = lazy.into_iter().flatten().collect();
    }
}

fn parse_unit(name: &Path, bytes: &[u8]) -> Result<PortableUnit, Error> {
    if !bytes.starts_with(unit::MAGIC) {
        return Err(Error::in_file(
            name,
            "not an object from `sotrim cc`; what another compiler made is not portable",
        ));
    }
    PortableUnit::parse(bytes).map_err(|fault| Error::in_file(name, fault))
}
