//! Opens compressed files and archives, and those inside them, for a reader that must see every
//! byte.

use std::io::{self, Cursor, Read, Seek};

use flate2::read::ZlibDecoder;
use object::read::archive::ArchiveFile;
use zip::ZipArchive;

use crate::{Compression, Region, Zip, is_tar};

const MOST_DEPTH: usize = 8;
/// Of all that comes out of one file, at every depth.
const MOST_BYTES: u64 = 8 << 30;
/// Of an inner archive that can only be read from memory.
const MOST_HELD_BYTES: u64 = 1 << 30;
/// Enough to tell every format.
const START_BYTES: u64 = 512;

/// Compressed formats that this module cannot open, by their first bytes.
const CLOSED: [(&[u8], &str); 13] = [
    (b"7z\xbc\xaf\x27\x1c", "7-Zip"),
    (b"Rar!\x1a\x07", "RAR"),
    (b"\x04\x22\x4d\x18", "LZ4"),
    (b"\x02\x21\x4c\x18", "LZ4"),
    (b"mozLz40\0", "LZ4"),
    (b"LZIP\x01", "lzip"),
    (b"\x03\x21\x4c\x18", "LZ4"),
    (b"\x89LZO\0", "lzop"),
    (b"\x1f\x9d\x90", "compress"),
    (b"hsqs", "SquashFS"),
    (b"\x45\x3d\xcd\x28", "cramfs"),
    (b"MSCF\0\0\0\0", "Cabinet"),
    (b"\xed\xab\xee\xdb", "RPM"),
];

/// Reads one innermost file.
pub type Visitor<'a> = &'a mut dyn FnMut(&mut dyn Read) -> io::Result<()>;

enum Format {
    Plain,
    Compressed(Compression),
    /// Or something that starts like it by chance.
    Zlib,
    Zip,
    Tar,
    Ar,
    Closed(&'static str),
}

impl Format {
    fn of(start: &[u8]) -> Format {
        if let Some((_, name)) = CLOSED.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Format::Closed(name);
        }
        match start {
            [0x5d, 0, 0, _, _, _, _, _, _, high @ (0 | 0xff), a, b, c, ..]
                if [a, b, c] == [high; 3] =>
            {
                return Format::Closed("LZMA");
            }
            [0x78, 0x01 | 0x9c | 0xda, ..] => return Format::Zlib,
            _ => {}
        }
        match Compression::of(start) {
            Compression::None if start.starts_with(Zip::MAGIC) => Format::Zip,
            Compression::None if start.starts_with(&object::archive::MAGIC) => Format::Ar,
            Compression::None if is_tar(start) => Format::Tar,
            Compression::None => Format::Plain,
            compression => Format::Compressed(compression),
        }
    }
}

struct Walk<'a> {
    visitor: Visitor<'a>,
    bytes_left: u64,
    /// The first one.
    fault: Option<io::Error>,
}

/// Visits what `file` holds, if it is an archive or is compressed. After a fault it goes on with
/// whatever else can be read, and returns the first.
pub fn visit(file: &Region, visitor: Visitor) -> io::Result<()> {
    let mut walk = Walk {
        visitor,
        bytes_left: MOST_BYTES,
        fault: None,
    };
    let outcome = match Format::of(&file.read_up_to(START_BYTES)?) {
        Format::Plain if !ends_as_zip(file)? => Ok(()),
        Format::Plain | Format::Zip => walk.zip(file.clone(), 0),
        _ => walk.open(&mut file.clone(), 0),
    };
    walk.fault.map_or(outcome, Err)
}

/// A zip may follow a script or a program.
fn ends_as_zip(file: &Region) -> io::Result<bool> {
    // The last record ends with a comment, whose length it states.
    const RECORD_BYTES: usize = 22;
    let start = file
        .size()
        .saturating_sub(RECORD_BYTES as u64 + u64::from(u16::MAX));
    let end = file.part(start..u64::MAX).read_up_to(u64::MAX)?;
    let is_last = |(comment, record): (usize, &[u8; RECORD_BYTES])| {
        record.starts_with(b"PK\x05\x06") && record.ends_with(&(comment as u16).to_le_bytes())
    };
    Ok(end.array_windows().rev().enumerate().any(is_last))
}

impl Walk<'_> {
    fn open(&mut self, input: &mut dyn Read, depth: usize) -> io::Result<()> {
        if depth > MOST_DEPTH {
            let cause = format!("it nests archives more than {MOST_DEPTH} deep");
            return Err(io::Error::other(cause));
        }
        let limit = self.bytes_left;
        let (mut input, mut start) = (input.take(limit), Vec::new());
        input.by_ref().take(START_BYTES).read_to_end(&mut start)?;
        let outcome = self.open_as(Format::of(&start), &mut start.chain(&mut input), depth);
        self.bytes_left = self.bytes_left.saturating_sub(limit - input.limit());
        if self.bytes_left == 0 {
            let cause = format!("it expands past the limit of {} GiB", MOST_BYTES >> 30);
            return Err(io::Error::other(cause));
        }
        outcome
    }

    fn open_as(&mut self, format: Format, input: &mut dyn Read, depth: usize) -> io::Result<()> {
        match format {
            Format::Plain => (self.visitor)(input)?,
            Format::Closed(name) => {
                return Err(io::Error::other(format!("sotrim cannot open {name}")));
            }
            Format::Compressed(method) => self.open(&mut method.decoder(input)?, depth + 1)?,
            Format::Zlib => {
                let bytes = held(input)?;
                (self.visitor)(&mut &bytes[..])?;
                let outcome = self.open(&mut ZlibDecoder::new(&bytes[..]), depth + 1);
                let is_chance = |cause: &io::Error| cause.kind() != io::ErrorKind::Other;
                outcome.or_else(|cause| {
                    if is_chance(&cause) {
                        Ok(())
                    } else {
                        Err(cause)
                    }
                })?;
            }
            Format::Zip => self.zip(Cursor::new(held(input)?), depth)?,
            Format::Tar => {
                for entry in tar::Archive::new(input).entries()? {
                    self.open_member(&mut entry?, depth);
                }
            }
            Format::Ar => {
                let bytes = held(input)?;
                let archive = ArchiveFile::parse(&*bytes).map_err(io::Error::other)?;
                for member in archive.members() {
                    let contents = member.and_then(|member| member.data(&*bytes));
                    self.open_member(&mut contents.map_err(io::Error::other)?, depth);
                }
            }
        }
        Ok(())
    }

    fn zip(&mut self, input: impl Read + Seek, depth: usize) -> io::Result<()> {
        let mut archive = ZipArchive::new(input)?;
        for index in 0..archive.len() {
            match archive.by_index(index) {
                Ok(mut entry) => self.open_member(&mut entry, depth),
                Err(cause) => _ = self.fault.get_or_insert(cause.into()),
            }
        }
        Ok(())
    }

    fn open_member(&mut self, input: &mut dyn Read, depth: usize) {
        if let Err(cause) = self.open(input, depth + 1) {
            self.fault.get_or_insert(cause);
        }
    }
}

fn held(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(MOST_HELD_BYTES).read_to_end(&mut bytes)? as u64 == MOST_HELD_BYTES {
        return Err(io::Error::other("it holds an archive of 1 GiB or more"));
    }
    Ok(bytes)
}
