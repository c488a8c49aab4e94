//! The dynamic loaders of glibc, musl and Android: what each release can read, and the rules that
//! it enforces.

mod check;
mod family;
mod name;

pub use check::{LoaderRule, Violation, check};
pub use family::{Family, FamilyEvidence, OtherFamily};
pub use name::{Release, UnknownLoader};

use sotrim_isa::Arch;

/// One release of a loader, written `glibc-2.36`, `musl-1.2.4` or `android-24`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    Glibc(Release),
    Musl(Release),
    /// Bionic, by API level.
    Android(u32),
}

/// The dynamic tags that announce a RELR table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelrTags {
    Standard,
    Android,
}

/// The version that glibc wants a library with RELR to need from libc, so that older releases
/// refuse the library.
pub const GLIBC_RELR_VERSION: &str = "GLIBC_ABI_DT_RELR";

impl Loader {
    /// The first Android that runs on devices with 16 KB pages. No later one has a rule that this
    /// one lacks.
    pub const STRICTEST_ANDROID: Loader = Loader::Android(35);

    fn is_android_from(self, first: u32) -> bool {
        matches!(self, Loader::Android(level) if level >= first)
    }

    fn is_android_below(self, first: u32) -> bool {
        matches!(self, Loader::Android(level) if level < first)
    }

    fn is_glibc_below(self, minor: u32) -> bool {
        matches!(self, Loader::Glibc(version) if version < Release(2, minor, 0))
    }

    pub fn reads_relr(self, tags: RelrTags) -> bool {
        match (self, tags) {
            (Loader::Glibc(version), RelrTags::Standard) => version >= Release(2, 36, 0),
            (Loader::Musl(version), RelrTags::Standard) => version >= Release(1, 2, 4),
            (_, RelrTags::Standard) => self.is_android_from(30),
            (_, RelrTags::Android) => self.is_android_from(28),
        }
    }

    /// The tags to write RELR under, if it reads RELR at all.
    pub fn relr(self) -> Option<RelrTags> {
        [RelrTags::Standard, RelrTags::Android]
            .into_iter()
            .find(|&tags| self.reads_relr(tags))
    }

    /// Whether a library with RELR must need [`GLIBC_RELR_VERSION`].
    pub fn relr_needs_version(self) -> bool {
        matches!(self, Loader::Glibc(_))
    }

    pub fn reads_aps2(self) -> bool {
        self.is_android_from(23)
    }

    /// Earlier releases apply APS2 before RELR, so a resolver would see words that are not yet
    /// relocated.
    pub fn runs_resolvers_from_aps2(self) -> bool {
        self.is_android_from(35)
    }

    pub fn reads_gnu_hash(self) -> bool {
        !self.is_android_below(23) && !self.is_glibc_below(5)
    }

    /// Whether a library may have version tables. musl takes them, and binds to each name's default
    /// version.
    pub fn reads_symbol_versions(self) -> bool {
        !self.is_android_below(23)
    }

    /// Without it, thread-local variables must be compiled to emulated TLS.
    pub fn has_elf_tls(self) -> bool {
        !self.is_android_below(29)
    }

    pub fn has_ifunc(self) -> bool {
        !matches!(self, Loader::Musl(_)) && !self.is_glibc_below(11) && !self.is_android_below(22)
    }

    pub fn needs_section_headers(self) -> bool {
        self.is_android_from(24)
    }

    /// Whether its unwinders expect the layout of `--no-rosegment`.
    pub fn needs_code_in_first_segment(self) -> bool {
        self.is_android_below(30)
    }

    /// The alignment that segments need to load here and on every later release.
    pub fn page_size(self, arch: Arch) -> u64 {
        if matches!(self, Loader::Android(_)) {
            arch.loader().android_page_size
        } else {
            4096
        }
    }
}
