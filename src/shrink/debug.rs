//! What names and describes the code of a linked file: its symbol table, its MiniDebugInfo and its
//! DWARF, which may be in the vendor's debug file.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sotrim_cfg::{DebugObject, Name};
use sotrim_dwarf::linked::DescribedFile;
use sotrim_dwarf::{DebugIdentity, LibraryNames, Request};
use sotrim_elf::file::SymbolEntry;
use sotrim_emit::{BuildId, SymtabExtent};

use crate::debug_files::{self, Destination};
use crate::{Error, files};

#[derive(Clone, Debug, Default)]
pub struct DebugOptions {
    /// Drop `.symtab` and MiniDebugInfo.
    pub strip: bool,
    pub destination: Option<Destination>,
    /// The vendor's debug files, or folders of them.
    pub sources: Vec<PathBuf>,
}

/// The files that describe one library, as far as they are needed.
pub struct DebugInputs<'a> {
    library: &'a [u8],
    mini: Option<Vec<u8>>,
    vendor: Option<Vec<u8>>,
    /// What dwz moved out of the DWARF.
    supplement: Option<Vec<u8>>,
    /// The name of the debug file to write.
    pub link: Option<Name>,
    strip: bool,
    pub warnings: Vec<String>,
}

fn described(bytes: Option<&[u8]>) -> Option<DescribedFile<'_>> {
    DescribedFile::parse(bytes?).ok()
}

impl<'a> DebugInputs<'a> {
    pub fn read(path: &Path, library: &'a [u8], options: &DebugOptions) -> Result<Self, Error> {
        let link = options.destination.as_ref().map(|it| it.link_name(path));
        let mut inputs = DebugInputs {
            library,
            mini: None,
            vendor: None,
            supplement: None,
            link: link.map(|name| name.as_os_str().as_bytes().into()),
            strip: options.strip,
            warnings: Vec::new(),
        };
        let Some(own) = described(Some(library)) else {
            return Ok(inputs);
        };
        match own.mini_debug_info() {
            Ok(mini) => inputs.mini = mini,
            Err(cause) => inputs.warnings.push(format!("{}: {cause}", path.display())),
        }
        if inputs.link.is_none() {
            return Ok(inputs);
        }
        let mut holder = path.to_owned();
        if !own.has_dwarf()
            && let Some((found, bytes)) = find(path, &own.identity(), &options.sources)?
        {
            (holder, inputs.vendor) = (found, Some(bytes));
        }
        let link = inputs.fullest().and_then(|file| file.supplement_link());
        if let Some((name, identity)) = link {
            inputs.supplement = Some(find_supplement(
                &holder,
                &name,
                &identity,
                &options.sources,
            )?);
        }
        Ok(inputs)
    }

    fn fullest(&self) -> Option<DescribedFile<'_>> {
        described(Some(self.fullest_bytes()))
    }

    /// What serves as the debug file as long as the code has not moved.
    pub fn fullest_bytes(&self) -> &[u8] {
        self.vendor.as_deref().unwrap_or(self.library)
    }

    fn keeps_symtab(&self) -> bool {
        !self.strip && described(Some(self.library)).is_some_and(|it| !it.symbols().is_empty())
    }

    fn keeps_mini(&self) -> bool {
        !self.strip && self.mini.is_some()
    }

    /// Whether any table or file must say where the code went.
    pub fn is_wanted(&self) -> bool {
        self.link.is_some() || self.keeps_symtab() || self.keeps_mini()
    }

    fn own_symbols(&self) -> Vec<SymbolEntry<'_>> {
        let files = [Some(self.library), self.mini.as_deref()].map(described);
        files
            .iter()
            .flatten()
            .flat_map(DescribedFile::symbols)
            .collect()
    }

    /// The symbols that some output will have.
    pub fn symbols(&self) -> Vec<SymbolEntry<'_>> {
        if !self.is_wanted() {
            return Vec::new();
        }
        let vendor = described(self.vendor.as_deref());
        let mut symbols = self.own_symbols();
        symbols.extend(vendor.iter().flat_map(DescribedFile::symbols));
        symbols
    }

    /// The DWARF to carry over. Only its places are yet to be filled in.
    pub fn dwarf(&self, name: &Path) -> Result<Vec<DebugObject>, Error> {
        let with_dwarf = self
            .fullest()
            .filter(|it| self.link.is_some() && it.has_dwarf());
        // MiniDebugInfo may have `.debug_frame`.
        let Some(file) = with_dwarf.or_else(|| described(self.mini.as_deref())) else {
            return Ok(Vec::new());
        };
        let supplement = described(self.supplement.as_deref());
        let object = file.dwarf(name.display().to_string(), supplement.as_ref());
        Ok(vec![object.map_err(|cause| {
            Error::malformed(name, cause.to_string())
        })?])
    }

    /// Has the file written with the tables that the input had, and no name that those lacked.
    pub fn choose_tables(
        &self,
        exports: impl Iterator<Item = Name>,
        formats: &mut sotrim_emit::Options,
    ) {
        if self.keeps_symtab() {
            formats.symbol_table = SymtabExtent::All;
        }
        if self.keeps_symtab() || self.keeps_mini() {
            let own = self.own_symbols().into_iter().map(|it| it.name.into());
            formats.listed_symbols = Some(own.chain(exports).collect::<BTreeSet<Name>>());
        }
    }

    /// For code that has moved.
    pub fn request(&self, formats: &mut sotrim_emit::Options) -> Request {
        if self.link.is_some() && formats.build_id == BuildId::None {
            formats.build_id = BuildId::Hash(20);
        }
        let mini = described(self.mini.as_deref()).filter(|_| self.keeps_mini());
        Request {
            wants_sections: self.link.is_some(),
            compression: None,
            library_names: LibraryNames::Brief,
            mini_debug_info: mini.map(|mini| mini.mini_contents()),
            original_build_id: DebugIdentity::of(self.library)
                .ok()
                .and_then(|it| it.build_id),
        }
    }
}

/// The debug file with the library's build id. One that is named must have that id, if there is one.
fn find(
    library: &Path,
    identity: &DebugIdentity,
    sources: &[PathBuf],
) -> Result<Option<(PathBuf, Vec<u8>)>, Error> {
    let (folders, named): (Vec<PathBuf>, Vec<PathBuf>) =
        sources.iter().cloned().partition(|it| it.is_dir());
    let mut candidates = named.clone();
    if identity.build_id.is_some() {
        candidates.extend(debug_files::usual_places(library, identity, &folders));
    }
    for path in candidates {
        let bytes = files::read_binary(&path)?;
        match DebugIdentity::of(&bytes) {
            Ok(found) if found.build_id == identity.build_id => return Ok(Some((path, bytes))),
            Err(cause) if named.contains(&path) => {
                return Err(Error::malformed(&path, cause.to_string()));
            }
            _ => {}
        }
    }
    match named.first() {
        Some(path) => {
            let cause = format!("its build id is not that of {}", library.display());
            Err(Error::malformed(path, cause))
        }
        None => Ok(None),
    }
}

/// dwz names the file by a path that holds where the debug files are installed.
fn find_supplement(
    holder: &Path,
    name: &Path,
    identity: &DebugIdentity,
    sources: &[PathBuf],
) -> Result<Vec<u8>, Error> {
    let mut candidates = vec![holder.with_file_name(name)];
    if let Ok(inside) = name.strip_prefix(debug_files::SYSTEM_FOLDER) {
        candidates.extend(holder.ancestors().map(|folder| folder.join(inside)));
    }
    candidates.extend(debug_files::usual_places(holder, identity, sources));
    for path in candidates.iter().filter(|path| path.is_file()) {
        let bytes = files::read_binary(path)?;
        if DebugIdentity::of(&bytes).is_ok_and(|it| it.build_id == identity.build_id) {
            return Ok(bytes);
        }
    }
    let cause = format!(
        "part of its debug information is in {}, which was not found",
        name.display()
    );
    Err(Error::malformed(holder, cause))
}
