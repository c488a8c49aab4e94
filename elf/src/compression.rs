//! Compressed sections: those with `SHF_COMPRESSED`, and the older `.zdebug_` ones. Both come from
//! a compiler's `-gz`.

use std::borrow::Cow;
use std::io::{Read, Write};

use lzma_rust2::{XzOptions, XzReader, XzWriter};
use object::elf;

use crate::encoding::{Class, Put, little_endian};

const MOST_BYTES: u64 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zlib,
    Zstd,
}

/// Each message continues a sentence that starts with the section's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecompressError {
    #[error("cannot be decompressed")]
    Damaged,
    #[error("is larger than {} GB", MOST_BYTES >> 30)]
    TooLarge,
}

impl Compression {
    /// The contents of a section with `SHF_COMPRESSED`, header included.
    pub fn pack(self, class: Class, bytes: &[u8]) -> Vec<u8> {
        let (method, stream) = match self {
            Compression::Zlib => (
                elf::ELFCOMPRESS_ZLIB,
                miniz_oxide::deflate::compress_to_vec_zlib(bytes, 4),
            ),
            Compression::Zstd => (
                elf::ELFCOMPRESS_ZSTD,
                zstd::bulk::compress(bytes, zstd::DEFAULT_COMPRESSION_LEVEL)
                    .expect("the level is valid, and memory takes every write"),
            ),
        };
        let (size, align) = (bytes.len() as u64, 1);
        let mut packed = Vec::new();
        for field in [method.0.into(), size, align] {
            packed.put(class.word, field);
        }
        packed.extend(stream);
        packed
    }
}

/// What a section of a little-endian file holds, whether or not it is compressed.
pub fn unpack<'a>(
    class: Class,
    name: &[u8],
    flags: elf::SectionFlags,
    bytes: &'a [u8],
) -> Result<Cow<'a, [u8]>, DecompressError> {
    let word = class.word as usize;
    let (method, size, stream) = if flags.contains(elf::SHF_COMPRESSED) {
        let (header, stream) = bytes
            .split_at_checked(3 * word)
            .ok_or(DecompressError::Damaged)?;
        (
            elf::CompressionType(little_endian(&header[..4]) as u32),
            little_endian(&header[word..2 * word]),
            stream,
        )
    } else if name.starts_with(b".zdebug_") {
        let rest = bytes
            .strip_prefix(b"ZLIB")
            .ok_or(DecompressError::Damaged)?;
        let (size, stream) = rest.split_first_chunk().ok_or(DecompressError::Damaged)?;
        (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), stream)
    } else {
        return Ok(bytes.into());
    };
    if size > MOST_BYTES {
        return Err(DecompressError::TooLarge);
    }
    let unpacked = match method {
        elf::ELFCOMPRESS_ZLIB => {
            miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(stream, size as usize).ok()
        }
        elf::ELFCOMPRESS_ZSTD => zstd::bulk::decompress(stream, size as usize).ok(),
        _ => None,
    };
    match unpacked {
        Some(bytes) if bytes.len() as u64 == size => Ok(bytes.into()),
        _ => Err(DecompressError::Damaged),
    }
}

/// A whole `.xz` file, as MiniDebugInfo is.
pub fn pack_xz(bytes: &[u8]) -> Vec<u8> {
    /// Above this size, the thorough search takes many seconds.
    const MOST_FOR_THOROUGH: usize = 8 << 20;
    let preset = if bytes.len() <= MOST_FOR_THOROUGH {
        6
    } else {
        1
    };
    let mut options = XzOptions::with_preset(preset);
    // A reader sets this much memory aside.
    let dictionary = &mut options.lzma_options.dict_size;
    *dictionary = bytes
        .len()
        .next_power_of_two()
        .clamp(1 << 12, *dictionary as usize) as u32;
    // What is packed has no alignment, little text, and long runs.
    options.lzma_options.pb = 0;
    options.lzma_options.lc = 1;
    options.lzma_options.nice_len = 273;
    let pack = || {
        let mut writer = XzWriter::new(Vec::new(), options)?;
        writer.write_all(bytes)?;
        writer.finish()
    };
    pack().expect("the options are valid, and memory takes every write")
}

pub fn unpack_xz(packed: &[u8]) -> Result<Vec<u8>, DecompressError> {
    let mut bytes = Vec::new();
    let read = XzReader::new(packed, true)
        .take(MOST_BYTES + 1)
        .read_to_end(&mut bytes);
    match read.map_err(|_| DecompressError::Damaged)? as u64 {
        0..=MOST_BYTES => Ok(bytes),
        _ => Err(DecompressError::TooLarge),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::encoding::store;

    #[test]
    fn a_section_reads_back_only_with_its_true_size() {
        let text = b"a line of text, ".repeat(100);
        for (method, word) in [
            (Compression::Zlib, 4),
            (Compression::Zlib, 8),
            (Compression::Zstd, 8),
        ] {
            let class = Class { word };
            let mut packed = method.pack(class, &text);
            assert!(packed.len() < text.len());
            for (size, expected) in [
                (1600, Ok(text.clone())),
                (1599, Err(DecompressError::Damaged)),
                (1601, Err(DecompressError::Damaged)),
                (MOST_BYTES + 1, Err(DecompressError::TooLarge)),
            ] {
                store(&mut packed[word as usize..], word, size);
                assert_eq!(
                    unpack(class, b".debug_info", elf::SHF_COMPRESSED, &packed)
                        .map(Cow::into_owned),
                    expected
                );
            }
        }
    }

    #[test]
    fn the_older_format_goes_by_its_name() {
        let stream = miniz_oxide::deflate::compress_to_vec_zlib(b"text", 4);
        let packed = [b"ZLIB", &4u64.to_be_bytes()[..], &stream].concat();
        let read = |name| unpack(Class { word: 8 }, name, Default::default(), &packed).unwrap();
        assert_eq!(*read(b".zdebug_str"), *b"text");
        assert_eq!(read(b".debug_str"), packed);
    }
}
