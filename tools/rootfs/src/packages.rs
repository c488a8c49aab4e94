//! Package managers. A root that has one is no closed world, and has lists of checksums to mend.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use sotrim_archive::checksums::{self, Change, Changes};

use crate::Error;
use crate::module::MOST_MODULE_BYTES;
use crate::output::NewContents;
use crate::tree::{EntryId, Tree};

/// A list that is longer is left as it is.
const MOST_LIST_BYTES: u64 = 1 << 30;

/// The managers whose checksums are mended.
const MENDED: [&str; 2] = ["dpkg", "apk"];

/// Each one's program, and its lists of installed packages, with which it can also work on the root
/// from outside.
const MANAGERS: [(&str, &[&str]); 9] = [
    ("dpkg", &["/var/lib/dpkg/status"]),
    (
        "apk",
        &["/lib/apk/db/installed", "/usr/lib/apk/db/installed"],
    ),
    (
        "rpm",
        &["/var/lib/rpm", "/usr/lib/sysimage/rpm", "/usr/share/rpm"],
    ),
    ("opkg", &["/var/lib/opkg/status", "/usr/lib/opkg/status"]),
    ("pacman", &["/var/lib/pacman/local"]),
    ("xbps-install", &["/var/db/xbps"]),
    ("emerge", &["/var/db/pkg"]),
    ("nix", &["/nix/var/nix/db"]),
    ("conda", &["/opt/conda/conda-meta"]),
];

const PROGRAM_FOLDERS: [&str; 5] = ["/usr/bin", "/bin", "/usr/sbin", "/sbin", "/usr/local/bin"];

/// Each that the root has, with the path that shows it.
fn managers(tree: &Tree) -> impl Iterator<Item = (&'static str, PathBuf)> {
    MANAGERS.iter().filter_map(|&(name, databases)| {
        let programs = PROGRAM_FOLDERS.iter().map(|it| Path::new(it).join(name));
        let mut paths = programs.chain(databases.iter().map(Into::into));
        Some((name, paths.find(|path| tree.resolve(path).is_some())?))
    })
}

pub fn open_world_warning(tree: &Tree) -> Option<String> {
    let (name, found) = managers(tree).next()?;
    Some(format!(
        "the root has the package manager {name} ({}); after --drop-exports, what is installed or upgraded later \
         may not start, and may break what is there",
        found.display()
    ))
}

pub fn stale_checksums_warning(tree: &Tree) -> Option<String> {
    let (name, _) = managers(tree).find(|(name, _)| !MENDED.contains(name))?;
    Some(format!(
        "the root has {name}, whose checksums no longer match the files that are compacted"
    ))
}

type Mender = fn(&[u8], Changes) -> Vec<u8>;

/// How to mend a list, and the folder that its paths start from.
fn list_at(path: &Path) -> Option<(Mender, &Path)> {
    let (folder, top) = (path.parent()?, Path::new(""));
    let has_extension = |path: &Path, wanted| path.extension().is_some_and(|it| it == wanted);
    if path.starts_with("var/lib/dpkg") && has_extension(path, "md5sums") {
        Some((checksums::md5sums, top))
    } else if path == "var/lib/dpkg/status" {
        Some((checksums::conffiles, top))
    } else if path.ends_with("lib/apk/db/installed") {
        Some((checksums::apk_database, top))
    } else if path.ends_with("RECORD") && has_extension(folder, "dist-info") {
        Some((checksums::record, folder.parent()?))
    } else {
        None
    }
}

/// The lists of dpkg, apk and pip that name a file of `contents`, each with its new text.
pub fn mended_lists(tree: &Tree, contents: &NewContents) -> Result<Vec<(EntryId, Vec<u8>)>, Error> {
    // dpkg lists a diverted file under the path that it would have had.
    let diversions = tree.lines("var/lib/dpkg/diversions".as_ref())?;
    let diverted: FxHashMap<PathBuf, &String> = (diversions.as_chunks().0.iter())
        .map(|[from, to, _package]| (from.into(), to))
        .collect();
    let (mut lists, fault) = (Vec::new(), RefCell::new(None));
    for id in tree.files() {
        let Some((mend, base)) = list_at(&tree[id].path) else {
            continue;
        };
        if tree[id].size > MOST_LIST_BYTES {
            continue;
        }
        let change = |file: Option<EntryId>| {
            let new = contents.get(&file?)?;
            let old = tree.contents(file?, MOST_MODULE_BYTES);
            let old = old.map_err(|cause| fault.replace(Some(cause))).ok()?.into();
            Some(Change { old, new })
        };
        let absolute = |path: &[u8]| Path::new("/").join(base).join(OsStr::from_bytes(path));
        let old = tree.contents(id, MOST_LIST_BYTES)?;
        let mut new = mend(&old, &|path| change(tree.file(absolute(path))));
        if !diverted.is_empty() {
            new = mend(&new, &|path| {
                change(tree.file(diverted.get(&absolute(path))?))
            });
        }
        if new != old {
            lists.push((id, new));
        }
    }
    fault.into_inner().map_or(Ok(lists), Err)
}
