//! Chooses the formats of the dynamic tables by what a loader can read.

use sotrim_elf::{Loader, RelrTags};
use sotrim_isa::Arch;

use crate::{HashStyle, Options, RelativePacking};

impl Options {
    /// Chooses the smallest tables that `loader` reads, and pages that are large enough for it.
    pub fn suit_loader(&mut self, loader: Loader, arch: Arch) {
        self.hash_style = if loader.reads_gnu_hash() {
            HashStyle::Gnu
        } else {
            HashStyle::Sysv
        };
        self.relative_packing = match loader.relr() {
            Some(RelrTags::Standard) => RelativePacking::Relr,
            Some(RelrTags::Android) => RelativePacking::AndroidRelr,
            None => RelativePacking::None,
        };
        self.android_packing = loader.reads_aps2();
        // Every machine's usual page is large enough for the other loaders.
        if matches!(loader, Loader::Android(_)) {
            self.max_page_size = self.max_page_size.max(Some(loader.page_size(arch)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_loader_gets_the_tables_that_it_reads() {
        use {HashStyle::*, RelativePacking as Packing};
        for (name, hash, relative, aps2, page) in [
            ("glibc-2.4", Sysv, Packing::None, false, None),
            ("glibc-2.35", Gnu, Packing::None, false, None),
            ("glibc-2.36", Gnu, Packing::Relr, false, None),
            ("musl-1.2.3", Gnu, Packing::None, false, None),
            ("musl-1.2.4", Gnu, Packing::Relr, false, None),
            ("android-22", Sysv, Packing::None, false, Some(16384)),
            ("android-23", Gnu, Packing::None, true, Some(16384)),
            ("android-28", Gnu, Packing::AndroidRelr, true, Some(16384)),
            ("android-30", Gnu, Packing::Relr, true, Some(16384)),
        ] {
            let mut options = Options::default();
            options.suit_loader(name.parse().unwrap(), Arch::X86_64);
            let chosen = (
                options.hash_style,
                options.relative_packing,
                options.android_packing,
                options.max_page_size,
            );
            assert_eq!(chosen, (hash, relative, aps2, page), "{name}");
        }
    }
}
