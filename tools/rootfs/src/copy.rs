//! Writes the copy. Every entry is created new, in a folder that this module made, so no link is
//! ever followed.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use rustix::fs::{AtFlags, CWD, FileType, Mode, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;

use crate::ShowProgress;
use crate::error::{Error, OnFile};
use crate::tree::{EntryId, Tree, extents};

/// Linux's limit for an extended attribute, and for the list of their names.
const ATTRIBUTE_BYTES: usize = 1 << 16;

/// The absolute form of a path whose last parts may not exist yet, with no links in it.
pub fn real_path(path: &Path) -> Result<PathBuf, Error> {
    let absolute = std::path::absolute(path).writing(path)?;
    let mut real = PathBuf::new();
    for part in &absolute {
        if part == ".." {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}

/// A folder that is empty, or is not there yet.
pub struct OutputRoot {
    path: PathBuf,
    exists: bool,
}

impl OutputRoot {
    pub fn new(path: &Path) -> Result<OutputRoot, Error> {
        let real = real_path(path)?;
        let exists = real.symlink_metadata().is_ok();
        // A file system that was just made has this folder.
        let is_used = |entry: io::Result<fs::DirEntry>| {
            !entry.is_ok_and(|entry| entry.file_name() == "lost+found")
        };
        if exists && fs::read_dir(&real).map_or(true, |mut entries| entries.any(is_used)) {
            return Err(Error::Occupied(path.into()));
        }
        fs::metadata(real.parent().unwrap_or(&real)).writing(path)?;
        Ok(OutputRoot { path: real, exists })
    }

    /// Copies the tree, with other contents for some files. After an error, the destination is
    /// empty or absent again.
    pub(crate) fn fill(
        &self,
        tree: &Tree,
        contents: &FxHashMap<EntryId, &[u8]>,
        progress: ShowProgress,
    ) -> Result<(), Error> {
        if !self.exists {
            fs::create_dir(&self.path).writing(&self.path)?;
        }
        let mut created = Vec::new();
        let outcome = self.copy(tree, contents, &mut created, progress);
        if outcome.is_err() {
            // The first error is the one to report, so these are dropped.
            let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|entry| entry.is_dir());
            for folder in created.iter().filter(|path| is_folder(path)) {
                let _ = fs::set_permissions(folder, Permissions::from_mode(0o700));
            }
            for path in created.iter().rev() {
                let _ = if is_folder(path) {
                    fs::remove_dir(path)
                } else {
                    fs::remove_file(path)
                };
            }
            if !self.exists {
                let _ = fs::remove_dir(&self.path);
            }
        }
        outcome
    }

    fn copy(
        &self,
        tree: &Tree,
        contents: &FxHashMap<EntryId, &[u8]>,
        created: &mut Vec<PathBuf>,
        progress: ShowProgress,
    ) -> Result<(), Error> {
        let place = |id: EntryId| self.path.join(&tree[id].path);
        // Everything below would inherit a default access list. Most folders have none to remove.
        for list in ["system.posix_acl_default", "system.posix_acl_access"] {
            let _ = rustix::fs::removexattr(&self.path, list);
        }
        let total = tree.ids().count();
        for (done, id) in tree.ids().enumerate().skip(1) {
            progress("copying", done, total);
            let (entry, path) = (&tree[id], place(id));
            if entry.path == Path::new("lost+found")
                && entry.metadata.is_dir()
                && is_empty_folder(&path)
            {
                continue;
            }
            created.push(path.clone());
            if entry.original != id {
                fs::hard_link(place(entry.original), &path).writing(&path)?;
            } else if let Some(target) = &entry.target {
                symlink(target, &path).writing(&path)?;
            } else if entry.metadata.is_dir() {
                rustix::fs::mkdir(&path, Mode::RWXU).writing(&path)?;
            } else if let Some(bytes) = contents.get(&id) {
                create(&path)
                    .and_then(|mut file| file.write_all(bytes))
                    .writing(&path)?;
            } else if entry.metadata.is_file() {
                copy_file(&tree.open(id)?, &path, entry.metadata.len()).writing(&path)?;
            } else {
                let kind = FileType::from_raw_mode(entry.metadata.mode());
                rustix::fs::mknodat(
                    CWD,
                    &path,
                    kind,
                    Mode::RUSR | Mode::WUSR,
                    entry.metadata.rdev(),
                )
                .map_err(lost("device", &tree.host_path(id)))?;
            }
        }
        // Folders come after what they hold, which changes their times and may need a mode that
        // they lose.
        let mut buffers = [vec![0; ATTRIBUTE_BYTES], vec![0; ATTRIBUTE_BYTES]];
        let mut originals = tree.ids().rev().filter(|&id| tree[id].original == id);
        originals.try_for_each(|id| {
            copy_attributes(
                &tree.host_path(id),
                &place(id),
                &tree[id].metadata,
                &mut buffers,
            )
        })
    }
}

fn is_empty_folder(path: &Path) -> bool {
    !path.is_symlink() && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}

fn create(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
}

fn copy_file(mut source: &File, path: &Path, size: u64) -> io::Result<()> {
    let mut copy = create(path)?;
    for extent in extents(source)? {
        source.seek(SeekFrom::Start(extent.start))?;
        copy.seek(SeekFrom::Start(extent.start))?;
        io::copy(&mut source.take(extent.end - extent.start), &mut copy)?;
    }
    copy.set_len(size)
}

fn lost<Cause: Into<io::Error>>(what: &str, path: &Path) -> impl FnOnce(Cause) -> Error {
    move |cause| Error::Attribute {
        what: what.into(),
        path: path.into(),
        cause: cause.into(),
    }
}

/// A change of owner clears the set-user-ID bit and the capabilities, so it comes first.
fn copy_attributes(
    source: &Path,
    copy: &Path,
    metadata: &Metadata,
    buffers: &mut [Vec<u8>; 2],
) -> Result<(), Error> {
    lchown(copy, Some(metadata.uid()), Some(metadata.gid())).map_err(lost("owner", source))?;
    let [names, value] = buffers;
    let length = match rustix::fs::llistxattr(source, &mut names[..]) {
        Err(Errno::NOTSUP) => 0,
        length => length.reading(source)?,
    };
    for name in names[..length]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let length = rustix::fs::lgetxattr(source, name, &mut value[..]).reading(source)?;
        rustix::fs::lsetxattr(copy, name, &value[..length], XattrFlags::empty())
            .map_err(lost(&format!("attribute {}", name.escape_ascii()), source))?;
    }
    if !metadata.is_symlink() {
        fs::set_permissions(copy, metadata.permissions()).map_err(lost("mode", source))?;
    }
    let times = Timestamps {
        last_access: Timespec {
            tv_sec: metadata.atime(),
            tv_nsec: metadata.atime_nsec() as _,
        },
        last_modification: Timespec {
            tv_sec: metadata.mtime(),
            tv_nsec: metadata.mtime_nsec() as _,
        },
    };
    rustix::fs::utimensat(CWD, copy, &times, AtFlags::SYMLINK_NOFOLLOW)
        .map_err(lost("times", source))
}
