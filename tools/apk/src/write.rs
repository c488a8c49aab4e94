//! Writes an archive that is already aligned.

use std::io::{self, Cursor, Write};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::{Apk, ApkFile, Error};

/// Android maps stored entries in place: libraries by the page, and resources by the word.
const LIBRARY_ALIGNMENT: u16 = 16 << 10;
const SMALL_PAGE: u16 = 4 << 10;
const STORED_ALIGNMENT: u16 = 4;

/// An app may load a library from any entry, and map any entry that its build put at the start of a
/// page.
fn alignment(name: &[u8], old_start: u64) -> u16 {
    if name.ends_with(b".so") {
        return LIBRARY_ALIGNMENT;
    }
    let mut pages = [LIBRARY_ALIGNMENT, SMALL_PAGE].into_iter();
    pages
        .find(|&page| old_start.is_multiple_of(page.into()))
        .unwrap_or(STORED_ALIGNMENT)
}

impl Apk<'_> {
    /// The archive, with these as its only libraries and with no bitcode.
    pub fn with_libraries(mut self, libraries: &[ApkFile]) -> Result<Vec<u8>, Error> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        for &index in &self.kept {
            let mut entry = self.archive.by_index_raw(index)?;
            if entry.compression() == CompressionMethod::Stored {
                let alignment = alignment(
                    entry.name_raw(),
                    entry.data_start().expect("the entry is open"),
                );
                writer.start_file(
                    entry.name()?,
                    entry.options().with_android_alignment(alignment),
                )?;
                io::copy(&mut entry, &mut writer).map_err(ZipError::from)?;
            } else {
                writer.raw_copy_file(entry)?;
            }
        }
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let options = stored
            .last_modified_time(DateTime::default())
            .with_android_alignment(LIBRARY_ALIGNMENT);
        for library in libraries {
            writer.start_file(crate::entry_name(self.arch, &library.name), options)?;
            writer.write_all(&library.bytes).map_err(ZipError::from)?;
        }
        Ok(writer.finish()?.into_inner())
    }
}
