//! Lays tars and single files over a tree.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use sotrim_archive::{Member, MemberKind, Region, TarFile};

use super::{EntryId, ROOT, Source, Tree};
use crate::Error;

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
            children.remove(std::ffi::OsStr::from_bytes(hidden));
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
        let mut folder = ROOT;
        for name in path.parent().into_iter().flatten() {
            let Some(&child) = self[folder].children.get(name) else {
                folder = self.put(folder, name, (MemberKind::Folder, 0), Source::Implied);
                continue;
            };
            let target = match self[child].kind {
                MemberKind::Symlink(_) if stacking != Stacking::Alone => {
                    self.resolve(&self[child].path)
                }
                _ => Some(child),
            };
            folder = target.filter(|&it| self[it].is_folder()).ok_or_else(|| {
                let through = &self[child].path;
                let fault = format!("may lie outside the archive, since {through:?} is no folder");
                self.refusal(path, &fault)
            })?;
        }
        Ok(folder)
    }

    fn refusal(&self, entry: &Path, fault: &str) -> Error {
        Error::Malformed(self.root.clone(), format!("the entry {entry:?} {fault}"))
    }
}
