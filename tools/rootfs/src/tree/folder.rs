//! A tree that is a folder on the host.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{FileType, Mode, OFlags, Timespec};
use rustix::io::Errno;
use sotrim_archive::{Attributes, MemberKind, Region};

use super::{ROOT, Source, Tree};
use crate::error::{Error, OnFile};

/// The kernel's views of itself, which are mounted in a root that has been used as a chroot: proc
/// and sysfs.
const KERNEL_FILE_SYSTEMS: [u64; 2] = [0x9fa0, 0x6265_6572];

/// Linux's limit for an extended attribute, and for the list of their names.
const ATTRIBUTE_BYTES: usize = 1 << 16;

impl Tree {
    pub(crate) fn of_folder(root: &Path) -> Result<Tree, Error> {
        let mut tree = Tree::empty(&root.canonicalize().reading(root)?);
        tree.entries[ROOT.0].source = Source::Host(fs::metadata(root).reading(root)?.into());
        let mut folders = vec![ROOT];
        while let Some(parent) = folders.pop() {
            let folder = tree.full_path(parent);
            let file_system = rustix::fs::statfs(&folder).reading(&folder)?.f_type as u64;
            if KERNEL_FILE_SYSTEMS.contains(&file_system) {
                tree.warnings.push(format!(
                    "{} is a file system of the kernel's, and is copied empty",
                    folder.display()
                ));
                continue;
            }
            for entry in fs::read_dir(&folder).reading(&folder)? {
                let name = entry.reading(&folder)?.file_name();
                let host = folder.join(&name);
                let metadata = fs::symlink_metadata(&host).reading(&host)?;
                let shape = (kind(&host, &metadata).reading(&host)?, metadata.len());
                let id = tree.put(parent, &name, shape, Source::Host(metadata.into()));
                if tree[id].is_folder() {
                    folders.push(id);
                }
            }
        }
        Ok(tree.settled())
    }
}

fn kind(path: &Path, metadata: &Metadata) -> io::Result<MemberKind> {
    Ok(match FileType::from_raw_mode(metadata.mode()) {
        FileType::RegularFile => MemberKind::File,
        FileType::Directory => MemberKind::Folder,
        FileType::Symlink => MemberKind::Symlink(fs::read_link(path)?),
        other => MemberKind::Node(other, metadata.rdev()),
    })
}

pub fn open(path: &Path) -> Result<Region, Error> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    // Only its owner may read a file without changing its time of access.
    let open = |flags| rustix::fs::open(path, flags, Mode::empty());
    let file = open(flags | OFlags::NOATIME).or_else(|_| open(flags));
    Region::of_file(File::from(file.reading(path)?)).reading(path)
}

pub fn attributes(path: &Path, metadata: &Metadata) -> Result<Attributes, Error> {
    let time = |tv_sec, nanoseconds: i64| Timespec {
        tv_sec,
        tv_nsec: nanoseconds as _,
    };
    Ok(Attributes {
        mode: metadata.mode() & 0o7777,
        user: metadata.uid(),
        group: metadata.gid(),
        accessed: time(metadata.atime(), metadata.atime_nsec()),
        modified: time(metadata.mtime(), metadata.mtime_nsec()),
        extended: extended_attributes(path).reading(path)?,
    })
}

/// A name and its value.
type Attribute = (Vec<u8>, Vec<u8>);

fn extended_attributes(path: &Path) -> Result<Vec<Attribute>, Errno> {
    let mut buffer = vec![0; ATTRIBUTE_BYTES];
    let names = match rustix::fs::llistxattr(path, &mut buffer[..]) {
        Err(Errno::NOTSUP) => Vec::new(),
        length => buffer[..length?].to_vec(),
    };
    let mut attributes = Vec::new();
    for name in names.split(|&byte| byte == 0).filter(|it| !it.is_empty()) {
        let length = rustix::fs::lgetxattr(path, name, &mut buffer[..])?;
        attributes.push((name.to_vec(), buffer[..length].to_vec()));
    }
    attributes.sort();
    Ok(attributes)
}
