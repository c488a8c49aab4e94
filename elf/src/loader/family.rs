//! Which C library a file was built for. Each family's loader misreads tables that only another's
//! knows.

use std::fmt;

use crate::{Error, LinkedFile, Loader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Glibc,
    Musl,
    Android,
}

/// The family of a file, and what shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FamilyEvidence {
    pub family: Family,
    /// Such as "it needs libc.so.6".
    pub sign: String,
}

/// A file and a loader of different families. The message names no file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is built for {} ({}), but the loader is {loader}", evidence.family, evidence.sign)]
pub struct OtherFamily {
    pub loader: Loader,
    pub evidence: FamilyEvidence,
}

impl fmt::Display for Family {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Family::Glibc => "glibc",
            Family::Musl => "musl",
            Family::Android => "Android",
        })
    }
}

impl Family {
    /// The family that alone has a library or loader with this file name. Both musl and Android
    /// have a `libc.so`.
    fn of_file(name: &[u8]) -> Option<Family> {
        const GLIBC: [&[u8]; 5] = [
            b"libc.so.6",
            b"libm.so.6",
            b"libdl.so.2",
            b"libpthread.so.0",
            b"librt.so.1",
        ];
        const ANDROID: [&[u8]; 6] = [
            b"linker",
            b"linker64",
            b"ld-android.so",
            b"libandroid.so",
            b"libdl.so",
            b"libm.so",
        ];
        if GLIBC.contains(&name) || name.starts_with(b"ld-linux") {
            Some(Family::Glibc)
        } else if name.starts_with(b"libc.musl-") || name.starts_with(b"ld-musl-") {
            Some(Family::Musl)
        } else if ANDROID.contains(&name) {
            Some(Family::Android)
        } else {
            None
        }
    }
}

impl LinkedFile<'_> {
    /// `None` for a file that shows no family, such as one that needs no C library.
    pub fn family(&self) -> Result<Option<FamilyEvidence>, Error> {
        let found = |family, sign: String| Ok(Some(FamilyEvidence { family, sign }));
        if let Some(path) = self.interpreter
            && let Some(family) = path
                .rsplit(|&byte| byte == b'/')
                .next()
                .and_then(Family::of_file)
        {
            return found(family, format!("its loader is {}", path.escape_ascii()));
        }
        for name in self.needed()? {
            if let Some(family) = Family::of_file(name) {
                return found(family, format!("it needs {}", name.escape_ascii()));
            }
        }
        // libgcc has versions that start with GLIBC_ on every system, so those show nothing.
        let versions = self.symbols()?.needed_versions;
        if let Some(version) = versions
            .iter()
            .find(|&&name| name == b"LIBC" || name.starts_with(b"LIBC_"))
        {
            return found(
                Family::Android,
                format!("it needs the version {}", version.escape_ascii()),
            );
        }
        if self
            .sections
            .iter()
            .any(|section| section.name == b".note.android.ident")
        {
            return found(
                Family::Android,
                "it has the note .note.android.ident".into(),
            );
        }
        // The NDK's start files have that note, and its `libc.so` has versions. musl's has none.
        if self.needed()?.contains(&&b"libc.so"[..]) {
            return found(
                Family::Musl,
                "it needs libc.so, and has no note or version of Android's".into(),
            );
        }
        if let Some(name) = self.soname()?
            && let Some(family) = Family::of_file(name)
        {
            return found(family, format!("it is {}", name.escape_ascii()));
        }
        Ok(None)
    }
}

impl Loader {
    pub fn family(self) -> Family {
        match self {
            Loader::Glibc(_) => Family::Glibc,
            Loader::Musl(_) => Family::Musl,
            Loader::Android(_) => Family::Android,
        }
    }

    /// Says why a file is not for this loader, if it shows another family.
    pub fn mismatch(self, object: &LinkedFile) -> Result<Option<OtherFamily>, Error> {
        let foreign = object
            .family()?
            .filter(|evidence| evidence.family != self.family());
        Ok(foreign.map(|evidence| OtherFamily {
            loader: self,
            evidence,
        }))
    }
}
