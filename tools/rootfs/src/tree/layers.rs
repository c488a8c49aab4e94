//! Lays tars and single files over a tree.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use sotrim_archive::{Member, MemberKind, Region, TarFile};

use super::{EntryId, MOST_LINKS, ROOT, Source, Tree, TreeEntry};
use crate::Error;

const MOST_IMPLIED_BYTES: usize = 128 << 20;
const WHITEOUT: &[u8] = b".wh.";
/// Hides all that lower layers have in its folder.
const OPAQUE: &[u8] = b".wh..wh..opq";

/// How a tar is unpacked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stacking {
    /// By any tool and anywhere, so a path through a link may lead outside.
    Alone,
    /// By a container's runtime, which resolves links inside the root and obeys whiteouts.
    Layer,
    /// By dpkg, which also leaves a link to a folder where the package has a folder.
    Package,
}

impl Tree {
    pub(crate) fn add_tar(&mut self, tar: Arc<TarFile>, stacking: Stacking) -> Result<(), Error> {
        let is_whiteout = |member: &Member| {
            let mut parts = member.path.iter();
            stacking == Stacking::Layer && parts.any(|it| it.as_bytes().starts_with(WHITEOUT))
        };
        // A whiteout hides nothing of its own layer, wherever it stands in that.
        for member in tar.members.iter().filter(|member| is_whiteout(member)) {
            self.white_out(&member.path);
        }
        let layer = self.layers.len();
        for (index, member) in tar.members.iter().enumerate() {
            if !is_whiteout(member) {
                self.add_member(member, Source::Member { layer, index }, stacking)?;
            }
        }
        self.layers.push(tar);
        Ok(())
    }

    pub(crate) fn add_file(&mut self, path: &Path, contents: Region) -> Result<(), Error> {
        let parent = self.folder_for(path, Stacking::Package)?;
        let (name, size) = (path.file_name().unwrap_or_default(), contents.size());
        self.put(
            parent,
            name,
            (MemberKind::File, size),
            Source::Bytes(contents),
        );
        Ok(())
    }

    fn white_out(&mut self, path: &Path) {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let Some(folder) = path.parent().and_then(|folder| self.resolve(folder)) else {
            return;
        };
        // Under a link, the layer makes a new folder. What the link led to stays.
        if Some(&*self[folder].path) != path.parent() && name == OPAQUE {
            return;
        }
        let children = &mut self.entries[folder.0].children;
        if name == OPAQUE {
            children.clear();
        } else if let Some(hidden) = name.strip_prefix(WHITEOUT) {
            children.remove(OsStr::from_bytes(hidden));
        }
    }

    fn add_member(
        &mut self,
        member: &Member,
        source: Source,
        stacking: Stacking,
    ) -> Result<(), Error> {
        let parent = self.folder_for(&member.path, stacking)?;
        let Some(name) = member.path.file_name() else {
            if member.kind == MemberKind::Folder && !self.is_on_host() {
                self.entries[ROOT.0].source = source;
            }
            return Ok(());
        };
        let existing = self[parent].children.get(name).copied();
        let leads_to_folder = || {
            self.resolve(&member.path)
                .is_some_and(|it| self[it].is_folder())
        };
        match (&member.kind, existing) {
            (MemberKind::Folder, _) if stacking == Stacking::Package && leads_to_folder() => {}
            (MemberKind::Folder, Some(old)) if self[old].is_folder() => {
                self.entries[old.0].source = source;
            }
            (MemberKind::HardLink(target), _) => {
                let folder = self.folder_for(target, stacking)?;
                let file = target
                    .file_name()
                    .and_then(|it| self[folder].children.get(it));
                let Some(file) = file.map(|&id| &self[id]).filter(|it| !it.is_folder()) else {
                    return Err(self.refusal(&member.path, "is a hard link to no earlier file"));
                };
                let (shape, source) = ((file.kind.clone(), file.size), file.source.clone());
                self.put(parent, name, shape, source);
            }
            (kind, _) => _ = self.put(parent, name, (kind.clone(), member.size()), source),
        }
        Ok(())
    }

    /// The folder that holds `path`. It is made if need be.
    fn folder_for(&mut self, path: &Path, stacking: Stacking) -> Result<EntryId, Error> {
        let mut left: Vec<OsString> = parts(path.parent().unwrap_or(path)).collect();
        let (mut folder, mut links) = (ROOT, 0);
        while let Some(name) = left.pop() {
            let child = match name.as_bytes() {
                b"/" => ROOT,
                b"." => folder,
                b".." => self[folder].parent,
                _ => match self[folder].children.get(&name) {
                    Some(&child) => child,
                    None => self.imply(folder, &name, path)?,
                },
            };
            // A link from the same tar that leads nowhere is meant for the machine that unpacks it.
            let is_own = matches!(self[child].source, Source::Member { layer, .. } if layer == self.layers.len());
            let may_follow = stacking != Stacking::Alone
                && (!is_own || self.resolve(&self[child].path).is_some());
            match &self[child].kind {
                MemberKind::Folder => folder = child,
                MemberKind::Symlink(target) if may_follow && links < MOST_LINKS => {
                    left.extend(parts(target));
                    links += 1;
                }
                _ => {
                    let through = &self[child].path;
                    let fault =
                        format!("may lie outside the archive, since {through:?} is no folder");
                    return Err(self.refusal(path, &fault));
                }
            }
        }
        Ok(folder)
    }

    /// One short entry can imply thousands of folders, each with a long path.
    fn imply(&mut self, parent: EntryId, name: &OsStr, entry: &Path) -> Result<EntryId, Error> {
        let folder = self.put(parent, name, (MemberKind::Folder, 0), Source::Implied);
        self.implied_bytes += size_of::<TreeEntry>() + self[folder].path.as_os_str().len();
        if self.implied_bytes > MOST_IMPLIED_BYTES {
            let fault = "takes the folders that have no entry past the limit of 128 MiB";
            return Err(self.refusal(entry, fault));
        }
        Ok(folder)
    }

    fn refusal(&self, entry: &Path, fault: &str) -> Error {
        Error::Malformed(self.root.clone(), format!("the entry {entry:?} {fault}"))
    }
}

/// Last first.
fn parts(path: &Path) -> impl Iterator<Item = OsString> {
    path.iter().rev().map(OsString::from)
}
