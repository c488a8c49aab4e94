//! What the kernel and the loader read to start a file as a program.

use goblin::elf::program_header::{PT_INTERP, PT_PHDR, ProgramHeader};
use sotrim_cfg::OutputKind;

use crate::file::CheckResult;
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
        Ok(())
    }
}
