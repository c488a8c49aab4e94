//! Where debug files are looked for, and where new ones go.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sotrim_dwarf::DebugIdentity;

use crate::Error;
use crate::files::{FileMode, Staged};

pub const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// A debug file's path inside a folder that is laid out as gdb and debuginfod expect.
pub fn by_build_id(identity: &DebugIdentity) -> Option<PathBuf> {
    let id = identity.build_id_in_hex()?;
    let (start, rest) = id.split_at_checked(2)?;
    Some(format!(".build-id/{start}/{rest}.debug").into())
}

/// The files that exist in `folders`, and in the places where gdb looks for debug information.
pub fn usual_places(library: &Path, identity: &DebugIdentity, folders: &[PathBuf]) -> Vec<PathBuf> {
    let beside = library.parent().unwrap_or(Path::new(""));
    let usual = [
        beside.to_owned(),
        beside.join(".debug"),
        SYSTEM_FOLDER.into(),
    ];
    let link = identity.debug_link.as_ref();
    let by_name = link.and_then(|name| Path::new(OsStr::from_bytes(name)).file_name());
    let by_id = by_build_id(identity);
    let names = || by_id.as_deref().into_iter().chain(by_name.map(Path::new));
    (folders.iter().chain(&usual))
        .flat_map(|folder| names().map(move |name| folder.join(name)))
        .filter(|path| path.is_file())
        .collect()
}

/// What `--debug-file` names, for a command other than a link.
#[derive(Clone, Debug)]
pub enum Destination {
    File(PathBuf),
    /// Each file goes where [`by_build_id`] says.
    Folder(PathBuf),
}

impl Destination {
    pub fn new(path: &Path, is_for_several: bool) -> Destination {
        if is_for_several || path.is_dir() || path.as_os_str().as_bytes().ends_with(b"/") {
            Destination::Folder(path.into())
        } else {
            Destination::File(path.into())
        }
    }

    pub fn path(&self) -> &Path {
        let (Destination::File(path) | Destination::Folder(path)) = self;
        path
    }

    /// The name that the library at `path` gives its debug file.
    pub fn link_name(&self, library: &Path) -> PathBuf {
        match self {
            Destination::File(path) => path.file_name().unwrap_or_default().into(),
            Destination::Folder(_) => {
                Path::new(library.file_name().unwrap_or_default()).with_added_extension("debug")
            }
        }
    }

    /// Writes the debug file of `library`. In a folder, one without a build id goes by its name.
    pub fn stage(&self, library: &Path, bytes: &[u8]) -> Result<Staged, Error> {
        let Destination::Folder(folder) = self else {
            return Staged::new(self.path(), bytes, FileMode::Text);
        };
        let by_id = DebugIdentity::of(bytes).ok().as_ref().and_then(by_build_id);
        let path = folder.join(by_id.unwrap_or_else(|| self.link_name(library)));
        std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .map_err(|cause| Error::write(&path, cause))?;
        Staged::new(&path, bytes, FileMode::Text)
    }
}
