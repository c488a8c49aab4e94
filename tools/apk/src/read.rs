//! Checks each entry, and sorts it into bitcode, libraries and the rest.

use std::collections::BTreeSet;

use sotrim_archive::Zip;
use sotrim_isa::Arch;

use crate::abi::is_abi;
use crate::kind::{ArchiveKind, MANIFEST, kind};
use crate::manifest::{BINARY_XML, extracts_libraries};
use crate::{App, AppEntry, AppLibrary, Error, LIMITS, Shell};

impl App {
    /// With `only`, the other ABIs are dropped. An entry that starts with `magic` is bitcode,
    /// wherever it is.
    pub fn read<'a>(
        bytes: &'a [u8],
        only: Option<Arch>,
        magic: &[u8],
    ) -> Result<(App, Shell<'a>), Error> {
        let mut zip = Zip::open(bytes, LIMITS)?;
        let manifest = match zip.index_of(MANIFEST) {
            Some(index) => zip.contents_if(index, BINARY_XML)?,
            None => None,
        };
        let is_bundle = match kind(&zip.names, manifest.is_some()) {
            ArchiveKind::Apk => false,
            ArchiveKind::Bundle => true,
            ArchiveKind::Other(kind) => return Err(Error::OtherKind(kind)),
        };
        // bundletool decides how a bundle's libraries are stored.
        let may_deflate =
            is_bundle || manifest.and_then(|it| extracts_libraries(&it)) == Some(true);
        let mut app = App {
            bitcode: Vec::new(),
            libraries: Vec::new(),
            foreign: BTreeSet::new(),
        };
        let mut removed = BTreeSet::new();
        for (index, name) in zip.names.clone().iter().enumerate() {
            let module_end = name.find('/').filter(|_| is_bundle);
            let (module, path) = name.split_at(module_end.map_or(0, |slash| slash + 1));
            let in_lib = path.strip_prefix("lib/");
            let place = in_lib.and_then(|rest| rest.split_once('/'));
            let (abi, file) = place.filter(|(folder, _)| is_abi(folder)).unzip();
            let arch = abi.and_then(Arch::from_android_abi);
            let file = file.filter(|file| file.ends_with(".so") && !file.contains('/'));
            let is_foreign = abi.is_some() && only.is_some() && arch != only;
            let library = arch.zip(file).filter(|_| !is_foreign);
            // A damaged one must not pass for an asset, or the app would lack a library.
            let is_named_bitcode = in_lib.is_some() && name.ends_with(".abc");

            let is_wanted = library.is_some() || is_named_bitcode;
            let bytes = zip.contents_if(index, if is_wanted { b"" } else { magic })?;
            let entry = bytes.map(|bytes| AppEntry {
                name: name.clone(),
                module: module.into(),
                bytes,
                stays_deflated: may_deflate && zip.is_deflated(index),
            });
            match (entry, library) {
                (Some(entry), Some((arch, file))) if !entry.bytes.starts_with(magic) => {
                    app.libraries.push(AppLibrary {
                        arch,
                        file_name: file.into(),
                        entry,
                    });
                }
                (Some(entry), _) => app.bitcode.push(entry),
                (None, _) if is_foreign => app.foreign.extend(file.map(String::from)),
                (None, _) => continue,
            }
            removed.insert(index);
        }
        if !is_bundle && removed.is_empty() && zip.index_of(MANIFEST).is_none() {
            return Err(Error::NoManifest);
        }
        let shell = Shell {
            zip,
            is_bundle,
            removed,
        };
        Ok((app, shell))
    }
}
