//! Compressed sections.

use object::read::{CompressedData, CompressionFormat};
use ruzstd::encoding::CompressionLevel;

const MOST_BYTES: u64 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Zlib = 1,
    Zstd = 2,
}

impl Compression {
    /// With the header that ELF puts first, for addresses of `word` bytes.
    pub(crate) fn pack(self, bytes: &[u8], word: usize) -> Vec<u8> {
        let header = [self as u64, bytes.len() as u64, 1].map(u64::to_le_bytes);
        let mut packed: Vec<u8> = header.iter().flat_map(|field| &field[..word]).copied().collect();
        packed.extend(match self {
            Compression::Zlib => miniz_oxide::deflate::compress_to_vec_zlib(bytes, 4),
            Compression::Zstd => ruzstd::encoding::compress_to_vec(bytes, CompressionLevel::Fastest),
        });
        packed
    }
}

pub(crate) fn unpack(section: CompressedData<'_>) -> Option<Vec<u8>> {
    let size = (section.uncompressed_size <= MOST_BYTES).then_some(section.uncompressed_size as usize)?;
    match section.format {
        CompressionFormat::None => Some(section.data.to_vec()),
        CompressionFormat::Zlib => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(section.data, size).ok(),
        CompressionFormat::Zstandard => {
            let mut bytes = Vec::with_capacity(size);
            ruzstd::decoding::FrameDecoder::new().decode_all_to_vec(section.data, &mut bytes).ok().map(|()| bytes)
        }
        _ => None,
    }
}
