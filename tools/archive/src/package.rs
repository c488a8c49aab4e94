//! A wheel, a JAR, an AAR, an APK, an app bundle, any other zip, or a `.deb`.

use std::collections::BTreeMap;

use crate::checksums::{self, Change};
use crate::deb::{self, Deb};
use crate::{Alignment, ELF_MAGIC, Edit, Error, Limits, TarFile, Zip};

/// An APK has this beside its code, and an AAR does not.
const BINARY_XML: &[u8] = &[3, 0, 8, 0];

/// A package whose entries have all been checked.
pub struct Package<'a> {
    archive: Archive<'a>,
    /// Of all its entries.
    pub names: Vec<String>,
}

enum Archive<'a> {
    Zip(Zip<'a>),
    Deb(Deb<'a>),
}

pub struct PackedFile {
    pub name: String,
    pub bytes: Vec<u8>,
    pub(crate) index: usize,
}

pub struct Repacked {
    pub bytes: Vec<u8>,
    /// What its user has to do. Each continues a sentence that starts with the package's name.
    pub notices: Vec<String>,
}

impl<'a> Package<'a> {
    /// Goes by the first 32 bytes.
    pub fn starts_as_one(bytes: &[u8]) -> bool {
        bytes.starts_with(Zip::MAGIC) || bytes.starts_with(deb::MAGIC)
    }

    /// Also returns its ELF files.
    pub fn read(bytes: &'a [u8]) -> Result<(Package<'a>, Vec<PackedFile>), Error> {
        if bytes.starts_with(deb::MAGIC) {
            let deb = Deb::open(bytes)?;
            let (names, files) = (deb.names(), deb.elf_files().map_err(Error::Scratch)?);
            let archive = Archive::Deb(deb);
            return Ok((Package { archive, names }, files));
        }
        let (mut zip, mut files) = (Zip::open(bytes, Limits::PACKAGE)?, Vec::new());
        let names = zip.names.clone();
        for (index, name) in names.iter().enumerate() {
            // An app bundle keeps its libraries' debug files there.
            if let Some(bytes) = zip.contents_if(index, ELF_MAGIC)?
                && !name.starts_with("BUNDLE-METADATA/")
            {
                let name = name.clone();
                files.push(PackedFile { name, bytes, index });
            }
        }
        let archive = Archive::Zip(zip);
        Ok((Package { archive, names }, files))
    }

    /// What a `.deb` unpacks at the top of a root.
    pub fn into_root_files(self) -> Option<TarFile> {
        match self.archive {
            Archive::Deb(deb) => Some(deb.data),
            Archive::Zip(_) => None,
        }
    }

    /// The package with new contents for some of its files. Its checksums are mended. Its
    /// signatures no longer hold, and are removed.
    pub fn with(&mut self, changes: &[(&PackedFile, &[u8])]) -> Result<Repacked, Error> {
        match &mut self.archive {
            Archive::Deb(deb) => deb.with(changes).map_err(Error::Scratch),
            Archive::Zip(zip) => zip_with(zip, changes),
        }
    }
}

fn zip_with(zip: &mut Zip, changes: &[(&PackedFile, &[u8])]) -> Result<Repacked, Error> {
    let by_name: BTreeMap<&[u8], _> = changes
        .iter()
        .map(|it| (it.0.name.as_bytes(), it))
        .collect();
    let change = |name: &[u8]| {
        let &(file, new) = *by_name.get(name)?;
        let old = file.bytes.as_slice().into();
        Some(Change { old, new })
    };
    let (mut edits, mut signatures, mut is_apk) = (BTreeMap::new(), Vec::new(), false);
    for (index, name) in zip.names.clone().into_iter().enumerate() {
        let in_dist_info = name.split_once(".dist-info/").map(|(_, file)| file);
        let edit = if let Some((_, new)) = by_name.get(name.as_bytes()) {
            Edit::Replace(new.to_vec())
        } else if in_dist_info == Some("RECORD") {
            Edit::Replace(checksums::record(&zip.contents(index)?, &change))
        } else if name.eq_ignore_ascii_case("META-INF/MANIFEST.MF") {
            Edit::Replace(checksums::jar_manifest(&zip.contents(index)?, &change))
        } else if is_jar_signature(&name)
            || matches!(in_dist_info, Some("RECORD.jws" | "RECORD.p7s"))
        {
            signatures.push(name);
            Edit::Remove
        } else {
            is_apk |=
                name == "AndroidManifest.xml" && zip.contents_if(index, BINARY_XML)?.is_some();
            continue;
        };
        edits.insert(index, edit);
    }

    let mut notices = Vec::new();
    let mut alignment = Alignment::Anywhere;
    if is_apk {
        alignment = Alignment::Android;
        notices.push("must be signed again, as with apksigner".into());
    } else if let Some(first) = signatures.first() {
        notices.push(format!(
            "must be signed again: its signature, {first:?}, is removed"
        ));
    }
    notices.extend(zip.bundle_notices());
    let bytes = zip.rewrite(&edits, &[], alignment)?;
    Ok(Repacked { bytes, notices })
}

impl Zip<'_> {
    /// What no longer fits in an app bundle whose libraries have changed.
    pub fn bundle_notices(&self) -> Vec<String> {
        let stale = [
            (
                "BUNDLE-METADATA/com.android.tools.build.debugsymbols/",
                "has debug symbols for the old libraries; --debug-file writes new ones",
            ),
            (
                "BUNDLE-METADATA/com.android.tools.build.bundletool/code_transparency",
                "needs its code transparency signed again, with bundletool add-transparency",
            ),
        ];
        let has = |start: &str| self.names.iter().any(|name| name.starts_with(start));
        let found = stale.into_iter().filter(|(start, _)| has(start));
        found.map(|(_, notice)| notice.into()).collect()
    }
}

/// Java refuses to load from a JAR whose signature is stale.
pub fn is_jar_signature(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let Some(file) = name.strip_prefix("META-INF/") else {
        return false;
    };
    let mut endings = [".SF", ".RSA", ".DSA", ".EC"].into_iter();
    !file.contains('/') && (file.starts_with("SIG-") || endings.any(|end| file.ends_with(end)))
}
