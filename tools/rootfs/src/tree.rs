//! The files under the root. Links are resolved in this model and never by the host, so none leads
//! out.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::ops::{Index, Range};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use crate::error::{Error, OnFile};

/// As in Linux.
const MOST_LINKS: usize = 40;

/// The kernel's views of itself, which are mounted in a root that has been used as a chroot: proc
/// and sysfs.
const KERNEL_FILE_SYSTEMS: [u64; 2] = [0x9fa0, 0x6265_6572];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(usize);

const ROOT: EntryId = EntryId(0);

pub struct TreeEntry {
    /// From the root.
    pub path: PathBuf,
    pub metadata: Metadata,
    pub target: Option<PathBuf>,
    /// The first of the hard links to this file, which may be this entry.
    pub original: EntryId,
    parent: EntryId,
    children: BTreeMap<OsString, EntryId>,
}

/// A folder comes before what it holds.
pub struct Tree {
    pub root: PathBuf,
    entries: Vec<TreeEntry>,
}

impl Index<EntryId> for Tree {
    type Output = TreeEntry;

    fn index(&self, id: EntryId) -> &TreeEntry {
        &self.entries[id.0]
    }
}

impl Tree {
    pub fn read(root: &Path, warnings: &mut Vec<String>) -> Result<Tree, Error> {
        let metadata = fs::metadata(root).reading(root)?;
        if !metadata.is_dir() {
            return Err(Error::Read(
                root.into(),
                io::ErrorKind::NotADirectory.into(),
            ));
        }
        let children = BTreeMap::new();
        let top = TreeEntry {
            path: PathBuf::new(),
            metadata,
            target: None,
            original: ROOT,
            parent: ROOT,
            children,
        };
        let mut tree = Tree {
            root: root.canonicalize().reading(root)?,
            entries: vec![top],
        };
        let mut originals = FxHashMap::default();
        let mut folders = vec![ROOT];
        while let Some(parent) = folders.pop() {
            let folder = tree.host_path(parent);
            if KERNEL_FILE_SYSTEMS
                .contains(&(rustix::fs::statfs(&folder).reading(&folder)?.f_type as u64))
            {
                warnings.push(format!(
                    "{} is a file system of the kernel's, and is copied empty",
                    folder.display()
                ));
                continue;
            }
            let listing = fs::read_dir(&folder)
                .reading(&folder)?
                .map(|entry| Ok(entry?.file_name()));
            let mut names = listing.collect::<io::Result<Vec<_>>>().reading(&folder)?;
            names.sort();
            for name in names {
                let (id, host) = (EntryId(tree.entries.len()), folder.join(&name));
                let metadata = fs::symlink_metadata(&host).reading(&host)?;
                let target = if metadata.is_symlink() {
                    Some(fs::read_link(&host).reading(&host)?)
                } else {
                    None
                };
                let mut original = id;
                if metadata.is_dir() {
                    folders.push(id);
                } else if metadata.nlink() > 1 {
                    original = *originals
                        .entry((metadata.dev(), metadata.ino()))
                        .or_insert(id);
                }
                let path = tree[parent].path.join(&name);
                tree.entries.push(TreeEntry {
                    path,
                    metadata,
                    target,
                    original,
                    parent,
                    children: BTreeMap::new(),
                });
                tree.entries[parent.0].children.insert(name, id);
            }
        }
        Ok(tree)
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = EntryId> + use<> {
        (0..self.entries.len()).map(EntryId)
    }

    /// The regular files, each under one of its names.
    pub fn files(&self) -> Vec<EntryId> {
        self.ids()
            .filter(|&id| self[id].metadata.is_file() && self[id].original == id)
            .collect()
    }

    pub fn host_path(&self, id: EntryId) -> PathBuf {
        self.root.join(&self[id].path)
    }

    /// What `path` would name if the root were `/`.
    pub fn resolve(&self, path: &Path) -> Option<EntryId> {
        let mut left: Vec<_> = path.components().rev().collect();
        let (mut at, mut links) = (ROOT, 0);
        while let Some(component) = left.pop() {
            at = match component {
                Component::RootDir | Component::Prefix(_) => ROOT,
                Component::CurDir => at,
                Component::ParentDir => self[at].parent,
                Component::Normal(name) => *self[at].children.get(name)?,
            };
            if let Some(target) = &self[at].target {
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
    pub fn glob(&self, pattern: &Path) -> Vec<PathBuf> {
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

    pub fn open(&self, id: EntryId) -> Result<File, Error> {
        let path = self.host_path(id);
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        // Only its owner may read a file without changing its time of access.
        let open = |flags| rustix::fs::open(&path, flags, Mode::empty());
        open(flags | OFlags::NOATIME)
            .or_else(|_| open(flags))
            .map(File::from)
            .reading(&path)
    }

    /// At most the first `limit` bytes.
    pub fn contents(&self, id: EntryId, limit: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::with_capacity(self[id].metadata.len().min(limit) as usize);
        self.open(id)?
            .take(limit)
            .read_to_end(&mut bytes)
            .reading(&self.host_path(id))?;
        Ok(bytes)
    }

    /// The lines of a configuration file, without comments and blank ones. A file that is absent
    /// has none.
    pub fn lines(&self, path: &Path) -> Result<Vec<String>, Error> {
        const MOST_BYTES: u64 = 16 << 20;
        let Some(id) = self.resolve(path).filter(|&id| self[id].metadata.is_file()) else {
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
    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }
}

/// The parts of a file that are not holes. A sparse file can be far larger than its disk.
pub fn extents(file: &File) -> io::Result<Vec<Range<u64>>> {
    let mut extents: Vec<Range<u64>> = Vec::new();
    loop {
        match rustix::fs::seek(
            file,
            SeekFrom::Data(extents.last().map_or(0, |last| last.end)),
        ) {
            Ok(start) => extents.push(start..rustix::fs::seek(file, SeekFrom::Hole(start))?),
            Err(Errno::NXIO) => return Ok(extents),
            Err(cause) => return Err(cause.into()),
        }
    }
}
