//! Reads a tar from start to end, and lists its members.

use std::ffi::OsStr;
use std::io::{self, BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{FileType, Timespec};
use tar::{EntryType, GnuExtSparseHeader, Header};

use super::{Attributes, BLOCK, Dialect, Member, MemberKind, pax};
use crate::{Error, Limits};

const MOST_MEMBERS: usize = 5_000_000;
const MOST_EXTENSION_BYTES: u64 = 1 << 20;
/// As in Linux.
const MOST_PATH_BYTES: usize = 4096;
/// Of zeros after the end, with which a writer fills its last record.
const MOST_TRAILING_BYTES: u64 = 64 << 20;

/// What the extensions before a header say in its place.
#[derive(Default)]
struct Overrides {
    path: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    /// With the place of the extension.
    size: Option<(u64, u64)>,
    user: Option<u32>,
    group: Option<u32>,
    modified: Option<Timespec>,
    extended: Vec<(Vec<u8>, Vec<u8>)>,
    is_sparse: bool,
    has_access_list: bool,
}

struct Stream<R, W> {
    input: R,
    copy: W,
    offset: u64,
}

/// Every byte that is read goes to `copy`. A size is checked before the bytes that it counts are
/// expanded.
pub fn read(
    input: impl BufRead,
    copy: impl Write,
    limits: Limits,
    dialect: Dialect,
) -> Result<Vec<Member>, Error> {
    let mut stream = Stream {
        input,
        copy,
        offset: 0,
    };
    let (mut members, mut overrides) = (Vec::new(), Overrides::default());
    loop {
        let place = stream.offset;
        if dialect == Dialect::Layer && stream.is_at_end()? {
            return Ok(members);
        }
        let Some(header) = stream.header()? else {
            return Ok(members);
        };
        let stated = header.entry_size().map_err(Error::damaged)?;
        limits.check("", 0, place)?;
        match header.entry_type() {
            EntryType::GNULongName => overrides.path = Some(stream.long_name(stated)?),
            EntryType::GNULongLink => overrides.link = Some(stream.long_name(stated)?),
            EntryType::XHeader => {
                let taken = overrides.take_records(&stream.extension(stated)?, place);
                taken.ok_or_else(|| Error::damaged("a PAX extension is malformed"))?;
            }
            EntryType::XGlobalHeader => drop(stream.extension(stated)?),
            _ if members.len() == MOST_MEMBERS => return Err(Error::TooMany(MOST_MEMBERS)),
            _ => {
                let overrides = std::mem::take(&mut overrides);
                let size = overrides.size.map_or(stated, |(size, _)| size);
                let mut member = overrides.member(&header, place, dialect)?;
                // Readers agree that no other kind has data, whatever size it states.
                if matches!(member.kind, MemberKind::File | MemberKind::Sparse) {
                    let name = member.path.to_string_lossy();
                    limits.check(&name, size, place.saturating_add(size))?;
                    stream.skip_map_of_holes(&header)?;
                    member.data = stream.offset..stream.offset + size;
                    stream.pass(size, |_| {})?;
                    if !stream.is_at_end()? {
                        stream.pass(size.next_multiple_of(BLOCK) - size, |_| {})?;
                    }
                }
                members.push(member);
            }
        }
    }
}

pub fn has_right_checksum(header: &Header) -> bool {
    let mut summed = header.clone();
    summed.set_cksum();
    matches!((header.cksum(), summed.cksum()), (Ok(stated), Ok(sum)) if stated == sum)
}

impl<R: BufRead, W: Write> Stream<R, W> {
    fn is_at_end(&mut self) -> Result<bool, Error> {
        Ok(self.input.fill_buf().map_err(Error::damaged)?.is_empty())
    }

    /// Reads at most `most` bytes, and returns how many.
    fn pass_some(&mut self, most: u64, see: impl FnOnce(&[u8])) -> Result<u64, Error> {
        let ready = self.input.fill_buf().map_err(Error::damaged)?;
        let length = most.min(ready.len() as u64);
        let bytes = &ready[..length as usize];
        self.copy.write_all(bytes).map_err(Error::Scratch)?;
        see(bytes);
        self.input.consume(length as usize);
        self.offset += length;
        Ok(length)
    }

    fn pass(&mut self, mut size: u64, mut see: impl FnMut(&[u8])) -> Result<(), Error> {
        while size > 0 {
            match self.pass_some(size, &mut see)? {
                0 => return Err(Error::damaged("it is cut short")),
                length => size -= length,
            }
        }
        Ok(())
    }

    fn bytes(&mut self, size: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        self.pass(size, |part| bytes.extend(part))?;
        Ok(bytes)
    }

    /// `None` after the mark of the end. Without that mark, a pipe that broke between two members
    /// would pass for a whole archive.
    fn header(&mut self) -> Result<Option<Header>, Error> {
        let place = self.offset;
        let block = self.bytes(BLOCK)?;
        if block.iter().all(|&byte| byte == 0) {
            return self.finish().map(|()| None);
        }
        let header = Header::from_byte_slice(&block);
        if !has_right_checksum(header) {
            return Err(Error::Damaged(format!("no tar header at offset {place}")));
        }
        Ok(Some(header.clone()))
    }

    /// Reading to the end checks the sum of a compressed stream.
    fn finish(&mut self) -> Result<(), Error> {
        let (end, mut is_blank) = (self.offset, true);
        while !self.is_at_end()? {
            self.pass_some(u64::MAX, |bytes| is_blank = bytes.iter().all(|&it| it == 0))?;
            if !is_blank || self.offset - end > MOST_TRAILING_BYTES {
                return Err(Error::damaged("it goes on after its end"));
            }
        }
        Ok(())
    }

    fn extension(&mut self, size: u64) -> Result<Vec<u8>, Error> {
        if size > MOST_EXTENSION_BYTES {
            return Err(Error::damaged("a header is past the limit of 1 MiB"));
        }
        let mut bytes = self.bytes(size.next_multiple_of(BLOCK))?;
        bytes.truncate(size as usize);
        Ok(bytes)
    }

    fn long_name(&mut self, size: u64) -> Result<Vec<u8>, Error> {
        let bytes = self.extension(size)?;
        Ok(bytes.into_iter().take_while(|&byte| byte != 0).collect())
    }

    /// GNU's map goes on in blocks of its own, which the size does not count.
    fn skip_map_of_holes(&mut self, header: &Header) -> Result<(), Error> {
        let mut goes_on = header.entry_type() == EntryType::GNUSparse
            && header.as_gnu().is_some_and(|gnu| gnu.is_extended());
        while goes_on {
            let mut map = GnuExtSparseHeader::new();
            map.as_mut_bytes().copy_from_slice(&self.bytes(BLOCK)?);
            Limits::IMAGE.check("", 0, self.offset)?;
            goes_on = map.is_extended();
        }
        Ok(())
    }
}

impl Overrides {
    fn take_records(&mut self, text: &[u8], place: u64) -> Option<()> {
        for pax::Record { key, value, .. } in pax::parse(text)? {
            self.is_sparse |= key.starts_with(b"GNU.sparse.");
            self.has_access_list |= key.starts_with(b"SCHILY.acl.");
            match key {
                b"path" | b"GNU.sparse.name" => self.path = Some(value.into()),
                b"linkpath" => self.link = Some(value.into()),
                b"size" => self.size = Some((pax::number(value)?, place)),
                b"uid" => self.user = Some(pax::number(value)?),
                b"gid" => self.group = Some(pax::number(value)?),
                b"mtime" => self.modified = Some(time(value)?),
                b"RHT.security.selinux" => self.extended.push((key[4..].into(), value.into())),
                _ => {
                    let name = key.strip_prefix(b"SCHILY.xattr.");
                    self.extended
                        .extend(name.map(|name| (name.into(), value.into())));
                }
            }
        }
        Some(())
    }

    fn member(self, header: &Header, place: u64, dialect: Dialect) -> Result<Member, Error> {
        let name = self.path.unwrap_or_else(|| header.path_bytes().into());
        let link = self
            .link
            .or_else(|| header.link_name_bytes().map(Vec::from))
            .unwrap_or_default();
        if name.len().max(link.len()) > MOST_PATH_BYTES {
            return Err(Error::damaged("a path is past the limit of 4096 bytes"));
        }
        let shown = || String::from_utf8_lossy(&name).into_owned();
        let inside = |path: &[u8]| relative(path, dialect).ok_or_else(|| Error::Escapes(shown()));
        let device = |kind| {
            let part = |number: io::Result<Option<u32>>| number.ok().flatten().unwrap_or(0);
            let (major, minor) = (part(header.device_major()), part(header.device_minor()));
            MemberKind::Node(kind, rustix::fs::makedev(major, minor))
        };
        let kind = match header.entry_type() {
            EntryType::GNUSparse => MemberKind::Sparse,
            EntryType::Regular if self.is_sparse => MemberKind::Sparse,
            EntryType::Regular if name.ends_with(b"/") => MemberKind::Folder,
            EntryType::Regular | EntryType::Continuous => MemberKind::File,
            EntryType::Directory => MemberKind::Folder,
            EntryType::Symlink => MemberKind::Symlink(OsStr::from_bytes(&link).into()),
            EntryType::Link => MemberKind::HardLink(inside(&link)?),
            EntryType::Char => device(FileType::CharacterDevice),
            EntryType::Block => device(FileType::BlockDevice),
            EntryType::Fifo => MemberKind::Node(FileType::Fifo, 0),
            _ => return Err(Error::Entry(shown(), "its type is unknown".into())),
        };
        // Some writers leave these fields blank.
        let modified = self.modified.unwrap_or(Timespec {
            tv_sec: header.mtime().unwrap_or(0) as i64,
            tv_nsec: 0,
        });
        let attributes = Attributes {
            mode: header.mode().unwrap_or(0) & 0o7777,
            user: self.user.unwrap_or(header.uid().unwrap_or(0) as u32),
            group: self.group.unwrap_or(header.gid().unwrap_or(0) as u32),
            accessed: modified,
            modified,
            extended: self.extended,
        };
        let tar_only = match kind {
            MemberKind::Sparse => Some("holes"),
            _ => self.has_access_list.then_some("access list"),
        };
        Ok(Member {
            path: inside(&name)?,
            kind,
            attributes,
            tar_only,
            header: place,
            size_extension: self.size.map(|(_, place)| place),
            data: 0..0,
        })
    }
}

/// Seconds, with an optional fraction.
fn time(text: &[u8]) -> Option<Timespec> {
    let text = str::from_utf8(text).ok()?;
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    Some(Timespec {
        tv_sec: seconds.parse().ok()?,
        tv_nsec: format!("{fraction:0<9.9}").parse::<u32>().ok()?.into(),
    })
}

/// `None` if the path leads outside.
fn relative(path: &[u8], dialect: Dialect) -> Option<PathBuf> {
    let mut inside = PathBuf::new();
    for part in Path::new(OsStr::from_bytes(path)).components() {
        match part {
            Component::Normal(name) if !name.as_bytes().contains(&0) => inside.push(name),
            Component::CurDir => {}
            Component::RootDir if dialect == Dialect::Layer || path == b"/" => {}
            _ => return None,
        }
    }
    Some(inside)
}
