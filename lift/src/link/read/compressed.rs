//! Sections that a compiler's `-gz` packed.

use std::borrow::Cow;

use object::elf;

use super::object::Section;
use crate::link::Fault;
use crate::link::error::printable;

const MAX_SIZE: u64 = 1 << 31;
const ZLIB: u32 = 1;
const ZSTD: u32 = 2;

/// The bytes of a section, for a machine whose addresses take `word` bytes.
pub(crate) fn contents<'a>(section: &Section<'a>, word: usize) -> Result<Cow<'a, [u8]>, Fault> {
    let damaged = || Fault::malformed(format!("{} cannot be decompressed", printable(section.name)));
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    let (method, size, packed) = if section.has(elf::SHF_COMPRESSED) {
        let (header, packed) = section.bytes.split_at_checked(3 * word).ok_or_else(damaged)?;
        (number(&header[..4]) as u32, number(&header[word..2 * word]), packed)
    } else if section.name.starts_with(b".zdebug_") {
        let (size, packed) =
            section.bytes.strip_prefix(b"ZLIB").and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        (ZLIB, u64::from_be_bytes(*size), packed)
    } else {
        return Ok(section.bytes.into());
    };
    if size > MAX_SIZE {
        return Err(Fault::Unsupported(format!("{} is larger than {} GB", printable(section.name), MAX_SIZE >> 30)));
    }
    let unpacked = match method {
        ZLIB => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(packed, size as usize).ok(),
        ZSTD => {
            let mut bytes = Vec::with_capacity(size as usize);
            ruzstd::decoding::FrameDecoder::new().decode_all_to_vec(packed, &mut bytes).ok().map(|()| bytes)
        }
        _ => None,
    };
    unpacked.filter(|bytes| bytes.len() as u64 == size).map(Cow::Owned).ok_or_else(damaged)
}
