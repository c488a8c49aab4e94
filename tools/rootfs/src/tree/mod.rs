//! The files under the root, be that a folder, a tar or a stack of layers. Links are resolved in
//! this model and never by the host, so none leads out.

mod folder;
mod layers;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::ops::Index;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use sotrim_archive::{Attributes, MemberKind, Region, TarFile};

use crate::error::{Error, OnFile};
pub use layers::Stacking;

/// As in Linux.
const MOST_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(usize);

pub const ROOT: EntryId = EntryId(0);

#[derive(Clone)]
pub struct TreeEntry {
    /// From the root.
    pub path: PathBuf,
    /// Never a hard link: each name of a file has the file's own kind.
    pub kind: MemberKind,
    pub size: u64,
    /// The first of the hard links to this file, which may be this entry.
    pub original: EntryId,
    pub source: Source,
    parent: EntryId,
    children: BTreeMap<OsString, EntryId>,
}

/// Where the contents and the attributes of an entry are.
#[derive(Clone)]
pub enum Source {
    Host(Box<Metadata>),
    /// Indices into [`Tree::layers`], and into that tar's members.
    Member {
        layer: usize,
        index: usize,
    },
    /// A file with no attributes.
    Bytes(Region),
    /// A folder that only the paths of other entries name.
    Implied,
}

/// What a folder holds comes straight after it, as readers of a tar expect.
#[derive(Clone)]
pub struct Tree {
    /// The folder on the host, or else what messages call the root.
    pub(crate) root: PathBuf,
    pub(crate) layers: Vec<Arc<TarFile>>,
    pub(crate) warnings: Vec<String>,
    entries: Vec<TreeEntry>,
    /// The memory that implied folders take.
    implied_bytes: usize,
}

impl Index<EntryId> for Tree {
    type Output = TreeEntry;

    fn index(&self, id: EntryId) -> &TreeEntry {
        &self.entries[id.0]
    }
}

impl Tree {
    pub(crate) fn empty(root: &Path) -> Tree {
        let top = TreeEntry {
            path: PathBuf::new(),
            kind: MemberKind::Folder,
            size: 0,
            original: ROOT,
            source: Source::Implied,
            parent: ROOT,
            children: BTreeMap::new(),
        };
        Tree {
            root: root.into(),
            layers: Vec::new(),
            warnings: Vec::new(),
            entries: vec![top],
            implied_bytes: 0,
        }
    }

    /// Adds an entry, in place of any of that name. After the last, the tree must be
    /// [settled](Tree::settled).
    fn put(
        &mut self,
        parent: EntryId,
        name: &OsStr,
        (kind, size): (MemberKind, u64),
        source: Source,
    ) -> EntryId {
        let id = EntryId(self.entries.len());
        self.entries.push(TreeEntry {
            path: self[parent].path.join(name),
            kind,
            size,
            original: id,
            source,
            parent,
            children: BTreeMap::new(),
        });
        self.entries[parent.0].children.insert(name.into(), id);
        id
    }

    /// Forgets the entries that were replaced, and finds the hard links among the others.
    pub(crate) fn settled(self) -> Tree {
        let mut tree = Tree {
            entries: Tree::empty(&self.root).entries,
            ..self
        };
        tree.entries[ROOT.0].source = self.entries[ROOT.0].source.clone();
        let entries = &self.entries;
        let children = |old: EntryId, parent: EntryId| {
            let children = entries[old.0].children.values().rev();
            children.map(move |&child| (&entries[child.0], child, parent))
        };
        let (mut originals, mut pending) =
            (FxHashMap::default(), Vec::from_iter(children(ROOT, ROOT)));
        while let Some((entry, old, parent)) = pending.pop() {
            let shape = (entry.kind.clone(), entry.size);
            let id = tree.put(parent, entry.name(), shape, entry.source.clone());
            pending.extend(children(old, id));
            let identity = match entry.source {
                _ if entry.is_folder() => continue,
                Source::Host(ref file) if file.nlink() > 1 => (true, file.dev(), file.ino()),
                Source::Member { layer, index } => (false, layer as u64, index as u64),
                _ => continue,
            };
            tree.entries[id.0].original = *originals.entry(identity).or_insert(id);
        }
        tree
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = EntryId> + use<> {
        (0..self.entries.len()).map(EntryId)
    }

    /// The regular files, each under one of its names.
    pub(crate) fn files(&self) -> Vec<EntryId> {
        self.ids()
            .filter(|&id| self[id].is_file() && self[id].original == id)
            .collect()
    }

    pub(crate) fn is_on_host(&self) -> bool {
        matches!(self[ROOT].source, Source::Host(_))
    }

    /// For messages, and for the host if the entry is there.
    pub(crate) fn full_path(&self, id: EntryId) -> PathBuf {
        self.root.join(&self[id].path)
    }

    /// What `path` would name if the root were `/`.
    pub(crate) fn resolve(&self, path: &Path) -> Option<EntryId> {
        let mut left: Vec<_> = path.components().rev().collect();
        let (mut at, mut links) = (ROOT, 0);
        while let Some(component) = left.pop() {
            at = match component {
                Component::RootDir | Component::Prefix(_) => ROOT,
                Component::CurDir => at,
                Component::ParentDir => self[at].parent,
                Component::Normal(name) => *self[at].children.get(name)?,
            };
            if let MemberKind::Symlink(target) = &self[at].kind {
                links += 1;
                if links > MOST_LINKS {
                    return None;
                }
                left.extend(target.components().rev());
                at = self[at].parent;
            }
        }
        Some(at)
    }

    /// The paths that match a pattern, in order.
    pub(crate) fn glob(&self, pattern: &Path) -> Vec<PathBuf> {
        let mut paths = vec![PathBuf::from("/")];
        for part in pattern {
            let glob = part
                .to_str()
                .filter(|part| part.contains(['*', '?', '[']))
                .map(glob::Pattern::new);
            let Some(Ok(glob)) = glob else {
                for path in paths.iter_mut() {
                    path.push(part);
                }
                continue;
            };
            let folders = paths
                .iter()
                .filter_map(|path| Some((path, self.resolve(path)?)));
            let children = folders
                .flat_map(|(path, id)| self[id].children.keys().map(move |name| (path, name)));
            let matching = children.filter(|(_, name)| glob.matches(&name.to_string_lossy()));
            paths = matching.map(|(path, name)| path.join(name)).collect();
        }
        paths
    }

    /// The regular file that `path` leads to.
    pub(crate) fn file(&self, path: impl AsRef<Path>) -> Option<EntryId> {
        let id = self.resolve(path.as_ref())?;
        self[id].is_file().then_some(self[id].original)
    }

    pub(crate) fn open(&self, id: EntryId) -> Result<Region, Error> {
        match &self[id].source {
            Source::Host(_) => folder::open(&self.full_path(id)),
            Source::Member { layer, index } => Ok(self.layers[*layer].data(*index)),
            Source::Bytes(region) => Ok(region.clone()),
            Source::Implied => Ok(Region::of_bytes([])),
        }
    }

    pub(crate) fn attributes(&self, id: EntryId) -> Result<Option<Attributes>, Error> {
        Ok(match &self[id].source {
            Source::Host(metadata) => Some(folder::attributes(&self.full_path(id), metadata)?),
            Source::Member { layer, index } => {
                Some(self.layers[*layer].members[*index].attributes.clone())
            }
            Source::Bytes(_) | Source::Implied => None,
        })
    }

    /// At most the first `limit` bytes.
    pub(crate) fn contents(&self, id: EntryId, limit: u64) -> Result<Vec<u8>, Error> {
        self.open(id)?
            .read_up_to(limit)
            .reading(&self.full_path(id))
    }

    /// The lines of a configuration file, without comments and blank ones. A file that is absent
    /// has none.
    pub(crate) fn lines(&self, path: &Path) -> Result<Vec<String>, Error> {
        const MOST_BYTES: u64 = 16 << 20;
        let Some(id) = self.file(path) else {
            return Ok(Vec::new());
        };
        let bytes = self.contents(id, MOST_BYTES)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text
            .trim_start_matches('\u{feff}')
            .lines()
            .filter_map(|line| line.split('#').next());
        Ok(lines
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect())
    }
}

impl TreeEntry {
    pub fn is_file(&self) -> bool {
        self.kind == MemberKind::File
    }

    pub fn is_folder(&self) -> bool {
        self.kind == MemberKind::Folder
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }
}
