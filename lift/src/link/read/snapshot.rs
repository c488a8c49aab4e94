//! A folder with copies of the files that a link read, from which it can be repeated elsewhere.
//!
//! Each file lies under the path by which it was asked for. So options, scripts and thin archives
//! need no rewriting, and the names that reach the output are the same.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use crate::link::Options;

/// Where a snapshot has its copy of the file that `path` names. It never leads out of the folder.
pub fn place_in_snapshot(path: &Path) -> PathBuf {
    let tree = if path.is_absolute() {
        "absolute"
    } else {
        "relative"
    };
    let mut place = PathBuf::from(tree);
    for component in path.components() {
        match component {
            Component::Normal(name) => place.push(name),
            // Where it leads depends on symbolic links, which a snapshot lacks.
            Component::ParentDir => place.push("_parent_"),
            Component::Prefix(_) | Component::RootDir | Component::CurDir => {}
        }
    }
    place
}

impl Options {
    /// The file to open for a path that the link was given.
    pub(crate) fn on_disk<'a>(&self, path: &'a Path) -> Cow<'a, Path> {
        match &self.snapshot {
            Some(folder) => folder.join(place_in_snapshot(path)).into(),
            None => path.into(),
        }
    }

    /// The path without `..` and symbolic links, as far as that can be known.
    pub(crate) fn real_path(&self, path: &Path) -> Option<PathBuf> {
        if self.snapshot.is_none() {
            return path.canonicalize().ok();
        }
        let mut real = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir if real.file_name().is_some() => _ = real.pop(),
                Component::CurDir => {}
                other => real.push(other),
            }
        }
        Some(real)
    }
}
