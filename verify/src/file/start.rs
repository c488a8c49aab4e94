//! What the kernel and the loader read to start a file as a program.

use goblin::elf::dynamic::{DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ};
use goblin::elf::program_header::{PT_INTERP, PT_PHDR, PT_TLS, ProgramHeader};
use goblin::elf::section_header::SHT_PREINIT_ARRAY;
use sotrim_cfg::{Marker, OutputKind, Target};

use crate::file::CheckResult;
use crate::file::relocations::RelocationMeaning;
use crate::file::values::Checker;

impl Checker<'_> {
    pub fn start(&self) -> CheckResult {
        let (file, interface) = (self.file, &self.program.interface);
        require!(
            file.is_fixed == (self.program.kind == OutputKind::FixedAddress),
            "the file has a wrong type"
        );
        let base = self.program.rigid.as_ref().map_or(0, |rigid| rigid.base);
        require!(file.offset(base)? == 0, "the header has moved");
        let entry = interface.entry.map(|to| self.address(to.target, to.offset));
        require!(
            file.entry == entry.transpose()?.unwrap_or(0),
            "the entry point is wrong"
        );
        let Some(path) = &interface.interpreter else {
            require!(file.header(PT_INTERP).is_none(), "a library names a loader");
            return Ok(());
        };
        let [headers, interpreter, ..] = &file.headers[..] else {
            return Err("it has too few segments".into());
        };
        let header_size = goblin::elf::Header::size(file.context);
        let table_size = file.headers.len() * ProgramHeader::size(file.context);
        require!(
            (headers.p_type, headers.p_offset, headers.p_memsz)
                == (PT_PHDR, header_size as u64, table_size as u64),
            "the loader does not find the program headers"
        );
        let found = file.at(interpreter.p_vaddr, interpreter.p_filesz)?;
        require!(
            interpreter.p_type == PT_INTERP && found.strip_suffix(b"\0") == Some(path),
            "it names another loader"
        );
        for &id in &interface.copies {
            let copy = self.program.symbols[id]
                .definition
                .ok_or("a copy has no place")?;
            let address = self.address(copy.target, copy.offset)?;
            self.relocated(address, &[RelocationMeaning::Copy], Some(id), 0)?;
        }
        self.preinit_array()
    }

    fn preinit_array(&self) -> CheckResult {
        let mut sections = self.program.sections.iter();
        let Some((id, _)) = sections.find(|(_, it)| it.kind == SHT_PREINIT_ARRAY) else {
            return Ok(());
        };
        let start = self.marker(Marker::SectionStart(id))?;
        let size = self.marker(Marker::SectionEnd(id))? - start;
        let listed = [DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ].map(|tag| self.file.tag(tag));
        require!(
            size == 0 || listed == [Some(start), Some(size)],
            "the loader is told of another .preinit_array"
        );
        Ok(())
    }

    /// The distance from the thread pointer to a variable of the program.
    pub fn thread_offset(&self, target: Target, offset: i64) -> CheckResult<u64> {
        require!(
            self.file.header(PT_INTERP).is_some(),
            "only a program knows where its thread-local block is"
        );
        let block = self
            .file
            .header(PT_TLS)
            .ok_or("there is no thread-local segment")?;
        let align = block.p_align.max(1);
        require!(
            block.p_vaddr % align == 0,
            "the thread-local block is not aligned"
        );
        let start = match self.program.arch.loader().thread_header {
            Some(size) => size.next_multiple_of(align),
            None => block.p_memsz.next_multiple_of(align).wrapping_neg(),
        };
        Ok(start.wrapping_add(self.block_offset(target, offset)?) & self.file.pointer_mask())
    }
}
