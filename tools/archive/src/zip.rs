//! Zip archives: wheels, JARs and Android's packages.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Cursor, Read, Write};
use std::path::{Path, PathBuf};

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use crate::{Error, Limits};

/// Android maps stored entries in place: libraries by the page, and resources by the word.
const LIBRARY_ALIGNMENT: u16 = 16 << 10;
const SMALL_PAGE: u16 = 4 << 10;
const WORD: u16 = 4;
const DEFLATE_LEVEL: i64 = 9;

/// An archive whose directory has been checked.
pub struct Zip<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// An entry's index is its place here.
    pub names: Vec<String>,
}

pub enum Edit {
    Remove,
    /// The entry keeps its place, mode, time and method.
    Replace(Vec<u8>),
}

pub struct NewEntry {
    pub name: String,
    pub bytes: Vec<u8>,
    pub is_deflated: bool,
}

/// Where stored entries start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Alignment {
    Anywhere,
    Android,
}

impl<'a> Zip<'a> {
    pub const MAGIC: &'static [u8] = b"PK\x03\x04";

    /// Goes by the directory alone, so that a refusal is quick.
    pub fn open(bytes: &'a [u8], limits: Limits) -> Result<Zip<'a>, Error> {
        let archive = ZipArchive::new(Cursor::new(bytes))?;
        if archive.has_duplicate_names() {
            return Err(Error::Duplicate);
        }
        let (mut names, mut links, mut total) = (Vec::new(), BTreeSet::new(), 0u64);
        for index in 0..archive.len() {
            let entry = archive.by_index_data(index)?;
            let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
            if leads_outside(&name) {
                return Err(Error::Escapes(name));
            }
            total = total.saturating_add(entry.size());
            limits.check(&name, entry.size(), total)?;
            if entry.is_symlink() {
                links.insert(PathBuf::from(&name));
            }
            names.push(name);
        }
        let is_under_link = |name: &&String| {
            Path::new(name)
                .ancestors()
                .skip(1)
                .any(|it| links.contains(it))
        };
        if !links.is_empty()
            && let Some(name) = names.iter().find(is_under_link)
        {
            return Err(Error::Escapes(name.clone()));
        }
        Ok(Zip { archive, names })
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.archive.index_for_name(name)
    }

    pub fn is_deflated(&self, index: usize) -> bool {
        let entry = self.archive.by_index_data(index);
        entry.is_ok_and(|entry| entry.compression() != CompressionMethod::Stored)
    }

    pub fn contents(&mut self, index: usize) -> Result<Vec<u8>, Error> {
        Ok(self.contents_if(index, b"")?.unwrap_or_default())
    }

    /// The contents, if they start with `magic`. Either way the entry is read to its end, which
    /// checks its CRC.
    pub fn contents_if(&mut self, index: usize, magic: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let name = &self.names[index];
        let unreadable = |cause: io::Error| Error::Entry(name.clone(), cause.to_string());
        let entry = self.archive.by_index(index);
        let entry = entry.map_err(|cause| unreadable(cause.into()))?;
        let (size, is_link) = (entry.size(), entry.is_symlink());
        let (mut reader, mut bytes) = (entry.take(size + 1), Vec::new());
        let mut start = reader.by_ref().take(magic.len() as u64);
        start.read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes == magic || is_link {
            reader.read_to_end(&mut bytes).map_err(unreadable)?;
        }
        let skipped = io::copy(&mut reader, &mut io::sink()).map_err(unreadable)?;
        if bytes.len() as u64 + skipped != size {
            let cause = "it does not expand to the size that it states";
            return Err(Error::Entry(name.clone(), cause.into()));
        }
        if is_link && link_leads_outside(name, &String::from_utf8_lossy(&bytes)) {
            return Err(Error::Escapes(name.clone()));
        }
        Ok(bytes.starts_with(magic).then_some(bytes))
    }

    pub fn rewrite(
        &mut self,
        edits: &BTreeMap<usize, Edit>,
        added: &[NewEntry],
        alignment: Alignment,
    ) -> Result<Vec<u8>, Error> {
        let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
        writer.set_raw_comment(self.archive.comment().into())?;
        for index in 0..self.names.len() {
            let mut entry = self.archive.by_index_raw(index)?;
            let is_stored = entry.compression() == CompressionMethod::Stored;
            let is_aligned = is_stored && alignment == Alignment::Android;
            let mut options = entry.options();
            if is_aligned {
                let start = entry.data_start().expect("the entry is open");
                options = options.with_android_alignment(alignment_of(&self.names[index], start));
            } else if !is_stored {
                options = options.compression_level(Some(DEFLATE_LEVEL));
            }
            match edits.get(&index) {
                Some(Edit::Remove) => {}
                Some(Edit::Replace(bytes)) => {
                    let mut options = options.into_full_options();
                    for (id, data) in owner_and_time(&entry.extra_data().unwrap_or_default()) {
                        options.add_extra_field(id, data, false)?;
                    }
                    writer.start_file(entry.name()?, options)?;
                    writer.write_all(bytes).map_err(ZipError::from)?;
                }
                None if is_aligned => {
                    writer.start_file(entry.name()?, options)?;
                    io::copy(&mut entry, &mut writer).map_err(ZipError::from)?;
                }
                None => writer.raw_copy_file(entry)?,
            }
        }
        for entry in added {
            let options = SimpleFileOptions::default().last_modified_time(DateTime::default());
            let stored = options.compression_method(CompressionMethod::Stored);
            let options = match (entry.is_deflated, alignment) {
                (true, _) => options
                    .compression_method(CompressionMethod::Deflated)
                    .compression_level(Some(DEFLATE_LEVEL)),
                (false, Alignment::Android) => stored.with_android_alignment(LIBRARY_ALIGNMENT),
                (false, Alignment::Anywhere) => stored,
            };
            writer.start_file(&entry.name, options)?;
            writer.write_all(&entry.bytes).map_err(ZipError::from)?;
        }
        Ok(writer.finish()?.into_inner())
    }
}

/// Those of an entry's extra fields that do not depend on its contents or its place.
fn owner_and_time(mut fields: &[u8]) -> Vec<(u16, &[u8])> {
    const KEPT: [u16; 2] = [0x7875, 0x5455];
    let mut kept = Vec::new();
    while let [id_low, id_high, low, high, rest @ ..] = fields
        && let Some(split) = rest.split_at_checked(u16::from_le_bytes([*low, *high]).into())
    {
        let id = u16::from_le_bytes([*id_low, *id_high]);
        kept.extend(KEPT.contains(&id).then_some((id, split.0)));
        fields = split.1;
    }
    kept
}

/// On any system that may unpack it.
fn leads_outside(path: &str) -> bool {
    let is_absolute = path.starts_with(['/', '\\']) || path.get(1..2) == Some(":");
    is_absolute || path.contains('\0') || path.split(['/', '\\']).any(|part| part == "..")
}

/// A target may climb first, as far as the top. Climbing later could start from another link.
fn link_leads_outside(name: &str, target: &str) -> bool {
    let rest = target.trim_start_matches("../");
    let folders = name
        .split('/')
        .filter(|part| !matches!(*part, "" | "."))
        .count();
    (target.len() - rest.len()) / "../".len() >= folders || leads_outside(rest)
}

/// An app may load a library from any entry, and map any entry that its build put at the start of a
/// page.
fn alignment_of(name: &str, old_start: u64) -> u16 {
    if name.ends_with(".so") {
        return LIBRARY_ALIGNMENT;
    }
    let mut pages = [LIBRARY_ALIGNMENT, SMALL_PAGE].into_iter();
    pages
        .find(|&page| old_start.is_multiple_of(page.into()))
        .unwrap_or(WORD)
}
