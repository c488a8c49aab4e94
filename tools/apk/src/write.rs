//! Writes an APK that is already aligned, or a bundle whose lists of folders are true.

use std::collections::{BTreeMap, BTreeSet};

use sotrim_archive::{Alignment, Edit, NewEntry, Repacked, is_jar_signature};

use crate::{AppLibrary, Error, Shell, targeting};

fn folder_of(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl Shell<'_> {
    /// The archive, with these as its only libraries and with no bitcode.
    pub fn with_libraries(mut self, libraries: &[AppLibrary]) -> Result<Repacked, Error> {
        let mut edits: BTreeMap<_, _> = self.removed.iter().map(|&it| (it, Edit::Remove)).collect();
        let new_entry = |library: &AppLibrary| NewEntry {
            name: library.entry.name.clone(),
            bytes: library.entry.bytes.clone(),
            is_deflated: library.entry.stays_deflated,
        };
        let mut added: Vec<NewEntry> = libraries.iter().map(new_entry).collect();
        let (mut alignment, mut signer) = (Alignment::Android, "apksigner");
        if self.is_bundle {
            (alignment, signer) = (Alignment::Anywhere, "jarsigner");
            for (index, name) in self.zip.names.iter().enumerate() {
                if is_jar_signature(name) {
                    edits.insert(index, Edit::Remove);
                }
            }
            for (name, bytes) in self.lists_of_folders(libraries)? {
                match self.zip.index_of(&name) {
                    Some(index) if bytes.is_empty() => _ = edits.insert(index, Edit::Remove),
                    Some(index) => _ = edits.insert(index, Edit::Replace(bytes)),
                    None => added.push(NewEntry {
                        name,
                        bytes,
                        is_deflated: true,
                    }),
                }
            }
        }
        let mut notices = vec![format!("must be signed again, as with {signer}")];
        notices.extend(self.zip.bundle_notices());
        let bytes = self.zip.rewrite(&edits, &added, alignment)?;
        Ok(Repacked { bytes, notices })
    }

    /// By the name of its entry, each list that loses a folder or gains one.
    fn lists_of_folders(
        &mut self,
        libraries: &[AppLibrary],
    ) -> Result<BTreeMap<String, Vec<u8>>, Error> {
        let names = self.zip.names.clone();
        let files = || names.iter().enumerate().filter(|it| !it.1.ends_with('/'));
        let mut before: BTreeSet<&str> = files().map(|(_, name)| folder_of(name)).collect();
        let kept = files().filter(|(index, _)| !self.removed.contains(index));
        let new = libraries.iter().map(|library| &library.entry.name);
        let after: BTreeSet<&str> = kept
            .map(|it| it.1)
            .chain(new)
            .map(|it| folder_of(it))
            .collect();

        let mut lists = BTreeMap::new();
        for (index, name) in files() {
            let Some((module, "native.pb" | "assets.pb")) = name.split_once('/') else {
                continue;
            };
            let is_kept = |folder: &str| {
                let folder = format!("{module}/{folder}");
                after.contains(&*folder) || !before.contains(&*folder)
            };
            let malformed = || Error::Damaged(format!("{name:?} is no list of folders"));
            let list = targeting::retain(&self.zip.contents(index)?, is_kept);
            lists.insert(name.clone(), list.ok_or_else(malformed)?);
        }
        for AppLibrary { arch, entry, .. } in libraries {
            if before.insert(folder_of(&entry.name)) {
                let list = lists.entry(format!("{}native.pb", entry.module));
                list.or_default().extend(targeting::native_folder(*arch));
            }
        }
        Ok(lists)
    }
}
