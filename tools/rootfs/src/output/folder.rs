//! Writes the copy as a folder. Every entry is created new, in a folder that this module made, so no link is
//! ever followed.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, Timestamps, XattrFlags};
use sotrim_archive::{MemberKind, Region};

use super::{NewContents, real_path};
use crate::ShowProgress;
use crate::error::{Error, OnFile};
use crate::tree::{EntryId, Source, Tree};

/// A folder that is empty, or is not there yet.
pub struct OutputFolder {
    path: PathBuf,
    exists: bool,
}

impl OutputFolder {
    pub fn new(path: &Path) -> Result<OutputFolder, Error> {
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
        Ok(OutputFolder { path: real, exists })
    }

    /// Copies the tree, with other contents for some files. After an error, the destination is
    /// empty or absent again.
    pub(crate) fn fill(
        &self,
        tree: &Tree,
        contents: &NewContents,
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
        contents: &NewContents,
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
            if entry.path == Path::new("lost+found") && entry.is_folder() && is_empty_folder(&path)
            {
                continue;
            }
            if let Source::Member { layer, index } = entry.source
                && let Some(what) = tree.layers[layer].members[index].tar_only
            {
                return Err(Error::TarOnly(tree.full_path(id), what));
            }
            created.push(path.clone());
            match (&entry.kind, contents.get(&id)) {
                _ if entry.original != id => {
                    fs::hard_link(place(entry.original), &path).writing(&path)?;
                }
                (_, Some(bytes)) => create(&path)
                    .and_then(|mut file| file.write_all(bytes))
                    .writing(&path)?,
                (MemberKind::Symlink(target), _) => symlink(target, &path).writing(&path)?,
                (MemberKind::Folder, _) => rustix::fs::mkdir(&path, Mode::RWXU).writing(&path)?,
                (&MemberKind::Node(kind, device), _) => {
                    rustix::fs::mknodat(CWD, &path, kind, Mode::RUSR | Mode::WUSR, device)
                        .map_err(lost("device", &tree.full_path(id)))?;
                }
                _ => copy_file(&tree.open(id)?, &path).writing(&path)?,
            }
        }
        // Folders come after what they hold, which changes their times and may need a mode that
        // they lose.
        let mut originals = tree.ids().rev().filter(|&id| tree[id].original == id);
        originals.try_for_each(|id| copy_attributes(tree, id, &place(id)))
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

fn copy_file(source: &Region, path: &Path) -> io::Result<()> {
    let mut copy = io::BufWriter::with_capacity(1 << 16, create(path)?);
    for extent in source.extents()? {
        copy.seek(SeekFrom::Start(extent.start))?;
        io::copy(&mut source.part(extent), &mut copy)?;
    }
    copy.into_inner()?.set_len(source.size())
}

fn lost<Cause: Into<io::Error>>(what: &str, path: &Path) -> impl FnOnce(Cause) -> Error {
    move |cause| Error::Attribute {
        what: what.into(),
        path: path.into(),
        cause: cause.into(),
    }
}

/// A change of owner clears the set-user-ID bit and the capabilities, so it comes first.
fn copy_attributes(tree: &Tree, id: EntryId, copy: &Path) -> Result<(), Error> {
    let source = &tree.full_path(id);
    let set_mode = |mode| fs::set_permissions(copy, Permissions::from_mode(mode));
    let Some(attributes) = tree.attributes(id)? else {
        return set_mode(super::plain_mode(&tree[id])).writing(copy);
    };
    lchown(copy, Some(attributes.user), Some(attributes.group)).map_err(lost("owner", source))?;
    for (name, value) in &attributes.extended {
        rustix::fs::lsetxattr(copy, &name[..], value, XattrFlags::empty())
            .map_err(lost(&format!("attribute {}", name.escape_ascii()), source))?;
    }
    if !matches!(tree[id].kind, MemberKind::Symlink(_)) {
        set_mode(attributes.mode).map_err(lost("mode", source))?;
    }
    let times = Timestamps {
        last_access: attributes.accessed,
        last_modification: attributes.modified,
    };
    rustix::fs::utimensat(CWD, copy, &times, AtFlags::SYMLINK_NOFOLLOW)
        .map_err(lost("times", source))
}
