//! Tar archives. One is indexed once, and then read in any order.
//!
//! The `tar` crate reads the fields of a header, but not the sequence of headers. Its own reader
//! takes an extension of any size into memory, and hides where one lies, which a rewrite needs.

mod index;
mod pax;

use std::collections::BTreeMap;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::Range;
use std::path::PathBuf;

use rustix::fs::{FileType, Timespec};
use tar::Header;

use crate::{Compression, Error, Limits, Region};

const BLOCK: u64 = 512;

pub struct TarFile {
    /// Not compressed.
    region: Region,
    pub compression: Compression,
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub struct Member {
    /// Relative, with no `.` or `..`. It is empty for the top folder.
    pub path: PathBuf,
    pub kind: MemberKind,
    pub attributes: Attributes,
    /// What it has that only a tar can keep.
    pub tar_only: Option<&'static str>,
    header: u64,
    /// Where the header of an extension lies that states its size.
    size_extension: Option<u64>,
    data: Range<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberKind {
    File,
    /// Its data is not its contents, but holds all of them apart from the holes.
    Sparse,
    Folder,
    Symlink(PathBuf),
    /// To an earlier member.
    HardLink(PathBuf),
    /// A device with its number, a pipe or a socket.
    Node(FileType, u64),
}

#[derive(Clone, Debug, Default)]
pub struct Attributes {
    /// Without the type of the file.
    pub mode: u32,
    pub user: u32,
    pub group: u32,
    pub accessed: Timespec,
    pub modified: Timespec,
    /// The name and the value of each extended attribute.
    pub extended: Vec<(Vec<u8>, Vec<u8>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// A path that starts with `/` leads outside, since some tools would unpack it there.
    Plain,
    /// Of a container. Such a path starts at the top. A digest shows that the layer is whole, so it
    /// may stop after the data of any member, as umoci's do.
    Layer,
}

/// Whether a block is a header. An empty tar has none.
pub fn is_tar(start: &[u8]) -> bool {
    let block = start.get(..BLOCK as usize);
    block.is_some_and(|block| index::has_right_checksum(Header::from_byte_slice(block)))
}

impl TarFile {
    /// One that is not compressed is read in place.
    pub fn open(region: Region, limits: Limits, dialect: Dialect) -> Result<TarFile, Error> {
        let start = region.read_up_to(Compression::MAGIC_BYTES);
        if Compression::of(&start.map_err(Error::damaged)?) != Compression::None {
            return TarFile::from_stream(region, limits, dialect);
        }
        let input = BufReader::new(region.clone());
        Ok(TarFile {
            members: index::read(input, io::sink(), limits, dialect)?,
            region,
            compression: Compression::None,
        })
    }

    /// Expands it into a temporary file.
    pub fn from_stream(
        mut input: impl Read,
        limits: Limits,
        dialect: Dialect,
    ) -> Result<TarFile, Error> {
        let mut start = Vec::new();
        let mut first = input.by_ref().take(Compression::MAGIC_BYTES);
        first.read_to_end(&mut start).map_err(Error::damaged)?;
        let compression = Compression::of(&start);
        let input = compression.decoder(start.chain(input));
        let input = BufReader::new(input.map_err(Error::damaged)?);
        let mut copy = BufWriter::new(tempfile::tempfile().map_err(Error::Scratch)?);
        let members = index::read(input, &mut copy, limits, dialect)?;
        let file = copy.into_inner().map_err(|cause| cause.into_error());
        Ok(TarFile {
            region: file.and_then(Region::of_file).map_err(Error::Scratch)?,
            compression,
            members,
        })
    }

    /// The whole archive, not compressed.
    pub fn expanded(&self) -> Region {
        self.region.clone()
    }

    pub fn data(&self, member: usize) -> Region {
        self.region.part(self.members[member].data.clone())
    }

    /// Writes it without compression, and with other contents for the files of these indices.
    pub fn rewrite(
        &self,
        contents: &BTreeMap<usize, &[u8]>,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        let mut done = 0;
        for (&index, bytes) in contents {
            let member = &self.members[index];
            if let Some(extension) = member.size_extension {
                io::copy(&mut self.region.part(done..extension), output)?;
                let start = extension + BLOCK;
                let header = self.header_at(extension)?;
                let end = start + header.entry_size()?;
                let records = self.region.part(start..end).read_up_to(u64::MAX)?;
                write_member(header, &pax::without(&records, b"size"), output)?;
                done = end.next_multiple_of(BLOCK);
            }
            io::copy(&mut self.region.part(done..member.header), output)?;
            write_member(self.header_at(member.header)?, bytes, output)?;
            done = member.data.end.next_multiple_of(BLOCK);
        }
        io::copy(&mut self.region.part(done..u64::MAX), output).map(drop)
    }

    fn header_at(&self, offset: u64) -> io::Result<Header> {
        let block = self.region.part(offset..u64::MAX).read_up_to(BLOCK)?;
        Ok(Header::from_byte_slice(&block).clone())
    }
}

impl Member {
    pub fn size(&self) -> u64 {
        self.data.end - self.data.start
    }
}

fn write_member(mut header: Header, data: &[u8], output: &mut dyn Write) -> io::Result<()> {
    let size = data.len() as u64;
    header.set_size(size);
    header.set_cksum();
    output.write_all(header.as_bytes())?;
    output.write_all(data)?;
    output.write_all(&[0; BLOCK as usize][..(size.next_multiple_of(BLOCK) - size) as usize])
}
