//! The symbols and the DWARF of a file that is already linked, or of its debug file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use object::elf;
use sotrim_cfg::DebugObject;
use sotrim_elf::file::SymbolEntry;
use sotrim_elf::{ElfFile, compression};

use crate::{DebugIdentity, Error, MiniContents};

pub struct DescribedFile<'a>(pub(crate) ElfFile<'a>);

impl<'a> DescribedFile<'a> {
    /// Only the sections are needed, which is all that a debug file has.
    pub fn parse(bytes: &'a [u8]) -> Result<DescribedFile<'a>, Error> {
        let file = ElfFile::parse(bytes).map_err(|_| Error::NotElf)?;
        file.check_sections().map_err(|_| Error::NotElf)?;
        Ok(DescribedFile(file))
    }

    pub fn identity(&self) -> DebugIdentity {
        DebugIdentity {
            build_id: self.0.build_id().map(<[u8]>::to_vec),
            debug_link: self.0.debug_link().map(<[u8]>::to_vec),
        }
    }

    fn stored(&self, name: &str) -> Option<&'a [u8]> {
        let section = self.0.section_named(name.as_bytes())?;
        self.0
            .section_bytes(section)
            .ok()
            .filter(|it| !it.is_empty())
    }

    pub fn has_dwarf(&self) -> bool {
        self.stored(".debug_info")
            .or(self.stored(".zdebug_info"))
            .is_some()
    }

    /// What `.symtab` defines.
    pub fn symbols(&self) -> Vec<SymbolEntry<'a>> {
        let mut symbols = self.0.section_symbols(elf::SHT_SYMTAB).unwrap_or_default();
        symbols.retain(SymbolEntry::is_defined);
        symbols
    }

    /// The ELF file in `.gnu_debugdata`.
    pub fn mini_debug_info(&self) -> Result<Option<Vec<u8>>, Error> {
        let unpacked = self.stored(".gnu_debugdata").map(compression::unpack_xz);
        unpacked
            .transpose()
            .map_err(|cause| Error::Section(".gnu_debugdata".into(), cause))
    }

    /// For the file in another's `.gnu_debugdata`.
    pub fn mini_contents(&self) -> MiniContents {
        match self.stored(".debug_frame") {
            Some(_) => MiniContents::SymbolsAndFrames,
            None => MiniContents::Symbols,
        }
    }

    /// The file into which dwz has moved what several debug files have in common.
    pub fn supplement_link(&self) -> Option<(PathBuf, DebugIdentity)> {
        let link = self.stored(".gnu_debugaltlink")?;
        let end = link.iter().position(|&byte| byte == 0)?;
        let identity = DebugIdentity {
            build_id: Some(link[end + 1..].to_vec()),
            debug_link: None,
        };
        Some((OsStr::from_bytes(&link[..end]).into(), identity))
    }

    pub fn dwarf(
        &self,
        name: String,
        supplement: Option<&DescribedFile>,
    ) -> Result<DebugObject, Error> {
        let mut object = DebugObject::default();
        object.name = name;
        object.sections = self.dwarf_sections()?;
        object.supplement = supplement
            .map(|it| it.dwarf_sections())
            .transpose()?
            .unwrap_or_default();
        Ok(object)
    }

    fn dwarf_sections(&self) -> Result<Vec<(String, Vec<u8>)>, Error> {
        let mut sections = Vec::new();
        for section in &self.0.sections {
            let name = String::from_utf8_lossy(section.name).replacen(".zdebug_", ".debug_", 1);
            if name.starts_with(".debug_") {
                let stored = self.0.section_bytes(section).map_err(|_| Error::NotElf)?;
                match compression::unpack(self.0.class, section.name, section.flags, stored) {
                    Ok(bytes) => sections.push((name, bytes.into_owned())),
                    Err(cause) => return Err(Error::Section(name, cause)),
                }
            }
        }
        Ok(sections)
    }
}
