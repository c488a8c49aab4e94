//! Checks each entry, and sorts it into bitcode, libraries and the rest.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read};

use sotrim_isa::Arch;
use zip::ZipArchive;

use crate::abi::is_abi;
use crate::kind::{self, BINARY_XML, MANIFEST};
use crate::{Apk, ApkFile, Error, MOST_BYTES, MOST_ENTRY_BYTES};

impl<'a> Apk<'a> {
    /// An entry that starts with `magic` is bitcode, wherever it is.
    pub fn read(bytes: &'a [u8], arch: Arch, magic: &[u8]) -> Result<Apk<'a>, Error> {
        let mut archive = ZipArchive::new(Cursor::new(bytes))?;
        let names = checked_names(&archive)?;
        let mut start = [0; BINARY_XML.len()];
        let has_binary_manifest = archive
            .by_name(MANIFEST)
            .is_ok_and(|mut entry| entry.read_exact(&mut start).is_ok() && start == BINARY_XML);
        if let Some(kind) = kind::other_kind(&names, has_binary_manifest) {
            return Err(Error::OtherKind(kind));
        }
        let has_manifest = names.iter().any(|name| name == MANIFEST);
        let mut apk = Apk {
            archive,
            arch,
            kept: Vec::new(),
            bitcode: Vec::new(),
            libraries: Vec::new(),
            foreign: BTreeSet::new(),
        };
        for (index, name) in names.into_iter().enumerate() {
            let place = name
                .strip_prefix("lib/")
                .and_then(|rest| rest.split_once('/'))
                .filter(|it| is_abi(it.0));
            let library = place
                .map(|(_, file)| file)
                .filter(|file| file.ends_with(".so") && !file.contains('/'));
            let is_foreign = place.is_some_and(|(folder, _)| folder != arch.names().android_abi);
            let is_own_library = library.is_some() && !is_foreign;
            let bytes = apk
                .contents(index, magic, is_own_library)
                .map_err(|cause| Error::Entry(name.clone(), cause.to_string()))?;
            match library.map(String::from) {
                // A damaged one must not pass for an asset, or the app would lack a library.
                _ if bytes.starts_with(magic)
                    || (name.starts_with("lib/") && name.ends_with(".abc")) =>
                {
                    apk.bitcode.push(ApkFile { name, bytes });
                }
                library if is_foreign => apk.foreign.extend(library),
                Some(name) => apk.libraries.push(ApkFile { name, bytes }),
                None => apk.kept.push(index),
            }
        }
        if !has_manifest
            && apk.bitcode.is_empty()
            && apk.libraries.is_empty()
            && apk.foreign.is_empty()
        {
            return Err(Error::NoManifest);
        }
        Ok(apk)
    }

    /// Reads an entry to its end, which checks its CRC. Of one that is no library and no bitcode,
    /// returns just the start.
    fn contents(&mut self, index: usize, magic: &[u8], is_library: bool) -> io::Result<Vec<u8>> {
        let entry = self.archive.by_index(index)?;
        let size = entry.size();
        let (mut reader, mut bytes) = (entry.take(size + 1), Vec::new());
        reader
            .by_ref()
            .take(magic.len() as u64)
            .read_to_end(&mut bytes)?;
        if is_library || bytes == magic {
            reader.read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 + io::copy(&mut reader, &mut io::sink())? != size {
            return Err(io::Error::other(
                "it does not expand to the size that it states",
            ));
        }
        Ok(bytes)
    }
}

/// Goes by the directory alone, so that a refusal is quick.
fn checked_names(archive: &ZipArchive<Cursor<&[u8]>>) -> Result<Vec<String>, Error> {
    if archive.has_duplicate_names() {
        return Err(Error::Duplicate);
    }
    let (mut names, mut total) = (Vec::new(), 0);
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let is_absolute = name.starts_with(['/', '\\']) || name.get(1..2) == Some(":");
        if is_absolute
            || name.contains('\0')
            || name.split(['/', '\\']).any(|part| part == "..")
            || entry.is_symlink()
        {
            return Err(Error::Escapes(name));
        }
        if entry.size() > MOST_ENTRY_BYTES {
            return Err(Error::EntryTooLarge(name));
        }
        total += entry.size();
        names.push(name);
    }
    if total > MOST_BYTES {
        Err(Error::TooLarge)
    } else {
        Ok(names)
    }
}
