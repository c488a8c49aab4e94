//! Debian's packages: an `ar` archive of a version, a tar of control files and a tar of data.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::read::archive::{ArchiveFile, ArchiveMember};

use crate::checksums::{self, Change, mend_lines};
use crate::{Dialect, ELF_MAGIC, Error, Limits, MemberKind, PackedFile, Region, Repacked, TarFile};

pub const MAGIC: &[u8] = b"!<arch>\ndebian-binary";
const CONTROL: &[u8] = b"control.tar";
const DATA: &[u8] = b"data.tar";
/// debsigs and dpkg-sig name their signatures so.
const SIGNATURE: &[u8] = b"_gpg";

pub struct Deb<'a> {
    /// Each with its contents.
    parts: Vec<(ArchiveMember<'a>, &'a [u8])>,
    control: TarFile,
    pub data: TarFile,
}

impl<'a> Deb<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Deb<'a>, Error> {
        let mut parts = Vec::new();
        for member in ArchiveFile::parse(bytes).map_err(Error::damaged)?.members() {
            let member = member.map_err(Error::damaged)?;
            let contents = member.data(bytes).map_err(Error::damaged)?;
            parts.push((member, contents));
        }
        let tar = |name: &[u8]| {
            let part = parts.iter().find(|(it, _)| it.name().starts_with(name));
            let lacks = || Error::Damaged(format!("it has no {}", name.escape_ascii()));
            let contents = Region::of_bytes(part.ok_or_else(lacks)?.1);
            TarFile::open(contents, Limits::PACKAGE, Dialect::Plain)
        };
        Ok(Deb {
            control: tar(CONTROL)?,
            data: tar(DATA)?,
            parts,
        })
    }

    pub fn names(&self) -> Vec<String> {
        let members = self.data.members.iter();
        members.map(|it| it.path.to_string_lossy().into()).collect()
    }

    pub fn elf_files(&self) -> io::Result<Vec<PackedFile>> {
        let mut files = Vec::new();
        for (index, member) in self.data.members.iter().enumerate() {
            let data = self.data.data(index);
            if member.kind == MemberKind::File && data.read_up_to(4)? == ELF_MAGIC {
                files.push(PackedFile {
                    name: member.path.to_string_lossy().into(),
                    bytes: data.read_up_to(u64::MAX)?,
                    index,
                });
            }
        }
        Ok(files)
    }

    pub fn with(&self, changes: &[(&PackedFile, &[u8])]) -> io::Result<Repacked> {
        let (mut bytes, mut notices) = (object::archive::MAGIC.to_vec(), Vec::new());
        for (member, contents) in &self.parts {
            let name = member.name();
            let contents = if name.starts_with(DATA) {
                let new = changes.iter().map(|&(file, new)| (file.index, new));
                compressed(&self.data, &new.collect())?
            } else if name.starts_with(CONTROL) {
                self.new_control(changes)?
            } else if name.starts_with(SIGNATURE) {
                let name = name.escape_ascii();
                notices.push(format!("must be signed again: its {name} is removed"));
                continue;
            } else {
                contents.to_vec()
            };
            let mut header = *member.header().expect("only AIX's archives have none");
            write!(&mut header.size[..], "{:<10}", contents.len())?;
            bytes.extend(object::bytes_of(&header));
            bytes.extend(contents);
            bytes.resize(bytes.len().next_multiple_of(2), b'\n');
        }
        Ok(Repacked { bytes, notices })
    }

    fn new_control(&self, changes: &[(&PackedFile, &[u8])]) -> io::Result<Vec<u8>> {
        let members = &self.data.members;
        let mut by_path: BTreeMap<&Path, (&PackedFile, &[u8])> = changes
            .iter()
            .map(|&change| (&*members[change.0.index].path, change))
            .collect();
        for member in members {
            if let MemberKind::HardLink(target) = &member.kind
                && let Some(&change) = by_path.get(&**target)
            {
                by_path.insert(&member.path, change);
            }
        }
        let change = |path: &[u8]| {
            let &(file, new) = by_path.get(Path::new(OsStr::from_bytes(path)))?;
            let old = file.bytes.as_slice().into();
            Some(Change { old, new })
        };
        let kib = |bytes: &[u8]| bytes.len().div_ceil(1024) as i64;
        let growths = changes.iter().map(|(old, new)| kib(new) - kib(&old.bytes));
        let growth: i64 = growths.sum();

        let mut mended = BTreeMap::new();
        for (index, member) in self.control.members.iter().enumerate() {
            let text = || self.control.data(index).read_up_to(u64::MAX);
            match member.path.to_str() {
                _ if member.kind != MemberKind::File => None,
                Some("md5sums") => mended.insert(index, checksums::md5sums(&text()?, &change)),
                Some("control") => mended.insert(index, with_installed_size(&text()?, growth)),
                _ => None,
            };
        }
        let mended = mended.iter().map(|(&index, text)| (index, &text[..]));
        compressed(&self.control, &mended.collect())
    }
}

fn with_installed_size(control: &[u8], growth: i64) -> Vec<u8> {
    mend_lines(control, |line| {
        let size = str::from_utf8(line).ok()?.strip_prefix("Installed-Size:")?;
        let size = size.trim().parse::<u64>().ok()?;
        Some(format!("Installed-Size: {}", size.saturating_add_signed(growth)).into())
    })
}

/// In the format that it had, which the name of its member states.
fn compressed(tar: &TarFile, contents: &BTreeMap<usize, &[u8]>) -> io::Result<Vec<u8>> {
    let mut encoder = tar.compression.encoder(Vec::new())?;
    tar.rewrite(contents, &mut encoder)?;
    encoder.finish()
}
