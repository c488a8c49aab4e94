//! The formats that compress one stream.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use bzip2::{read::MultiBzDecoder, write::BzEncoder};
use flate2::read::{DeflateEncoder, MultiGzDecoder};
use flate2::write::GzEncoder;
use lzma_rust2::{XzOptions, XzReader, XzWriter};

/// xz's own strongest preset needs 65 MiB to read.
const MOST_XZ_KIB: u32 = 1 << 20;
/// Stronger levels are several times slower.
const ZSTD_LEVEL: i32 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip,
    Xz,
    Zstd,
    Bzip2,
}

impl Compression {
    /// How many of its first bytes [`Compression::of`] needs.
    pub const MAGIC_BYTES: u64 = 10;

    pub fn of(start: &[u8]) -> Compression {
        match start {
            [0x1f, 0x8b, 8, ..] => Compression::Gzip,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Compression::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Compression::Zstd,
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => Compression::Bzip2,
            _ => Compression::None,
        }
    }

    /// `None` if the path is not named like a tar.
    pub fn of_tar_named(path: &Path) -> Option<Compression> {
        let endings = [
            (".tar", Compression::None),
            (".tar.gz", Compression::Gzip),
            (".tgz", Compression::Gzip),
            (".tar.xz", Compression::Xz),
            (".txz", Compression::Xz),
            (".tzst", Compression::Zstd),
            (".tar.zst", Compression::Zstd),
            (".tar.bz2", Compression::Bzip2),
        ];
        let name = path.as_os_str().as_encoded_bytes();
        let found = endings.iter().find(|it| name.ends_with(it.0.as_bytes()));
        found.map(|&(_, compression)| compression)
    }

    pub fn decoder<'a>(self, input: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Compression::None => Box::new(input),
            Compression::Gzip => Box::new(MultiGzDecoder::new(input)),
            Compression::Xz => Box::new(XzReader::new_mem_limit(
                BufReader::new(input),
                true,
                MOST_XZ_KIB,
            )),
            Compression::Zstd => Box::new(zstd::Decoder::new(input)?),
            Compression::Bzip2 => Box::new(MultiBzDecoder::new(input)),
        })
    }

    pub fn encoder<W: Write>(self, output: W) -> io::Result<Encoder<W>> {
        Ok(match self {
            Compression::None => Encoder::None(output),
            Compression::Gzip => Encoder::Gzip(GzEncoder::new(output, Default::default())),
            Compression::Xz => {
                Encoder::Xz(Box::new(XzWriter::new(output, XzOptions::with_preset(6))?))
            }
            Compression::Zstd => Encoder::Zstd(zstd::Encoder::new(output, ZSTD_LEVEL)?),
            Compression::Bzip2 => Encoder::Bzip2(BzEncoder::new(output, Default::default())),
        })
    }
}

pub enum Encoder<W: Write> {
    None(W),
    Gzip(GzEncoder<W>),
    Xz(Box<XzWriter<W>>),
    Zstd(zstd::Encoder<'static, W>),
    Bzip2(BzEncoder<W>),
}

impl<W: Write> Encoder<W> {
    pub fn finish(self) -> io::Result<W> {
        match self {
            Encoder::None(output) => Ok(output),
            Encoder::Gzip(encoder) => encoder.finish(),
            Encoder::Xz(encoder) => encoder.finish(),
            Encoder::Zstd(encoder) => encoder.finish(),
            Encoder::Bzip2(encoder) => encoder.finish(),
        }
    }

    fn stream(&mut self) -> &mut dyn Write {
        match self {
            Encoder::None(output) => output,
            Encoder::Gzip(encoder) => encoder,
            Encoder::Xz(encoder) => encoder,
            Encoder::Zstd(encoder) => encoder,
            Encoder::Bzip2(encoder) => encoder,
        }
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream().flush()
    }
}

/// What the bytes take in a zip, at the default level. This is what "compressed" means in every
/// summary and report.
pub fn deflated_size(input: impl Read) -> io::Result<u64> {
    let mut deflated = DeflateEncoder::new(input, Default::default());
    io::copy(&mut deflated, &mut io::sink())
}
