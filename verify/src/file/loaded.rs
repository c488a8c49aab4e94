//! The file as a loader maps it.

use gimli::{EndianSlice, LittleEndian};
use goblin::container::{Container, Ctx, Endian};
use goblin::elf::program_header::{PT_DYNAMIC, PT_LOAD};
use goblin::elf::{Dynamic, Elf, ProgramHeader, SectionHeader, header};
use rustc_hash::FxHashMap;
use sotrim_isa::Arch;

use crate::file::CheckResult;
use crate::file::machine::{self, MachineReader};

pub type Reader<'f> = EndianSlice<'f, LittleEndian>;

/// The contents of the sections that are not loaded, by name.
pub type Unloaded<'f> = FxHashMap<&'f [u8], Vec<&'f [u8]>>;

pub struct LoadedFile<'f> {
    pub bytes: &'f [u8],
    pub machine: &'static dyn MachineReader,
    pub context: Ctx,
    pub is_fixed: bool,
    pub entry: u64,
    pub headers: Vec<ProgramHeader>,
    dynamic: Vec<(u64, u64)>,
}

impl<'f> LoadedFile<'f> {
    pub fn read(arch: Arch, bytes: &'f [u8]) -> CheckResult<LoadedFile<'f>> {
        let machine = machine::of(arch);
        let head = Elf::parse_header(bytes)?;
        let container = if arch.convention().pointer_size == 8 {
            Container::Big
        } else {
            Container::Little
        };
        let is_fixed = head.e_type == header::ET_EXEC;
        require!(
            is_fixed || head.e_type == header::ET_DYN,
            "it cannot be loaded"
        );
        require!(
            head.e_machine == machine.number()
                && head.container()? == container
                && head.endianness()? == Endian::Little,
            "it is not for {arch}"
        );
        let context = Ctx::new(container, Endian::Little);
        let headers =
            ProgramHeader::parse(bytes, head.e_phoff as usize, head.e_phnum.into(), context)?;
        let dynamic =
            Dynamic::parse(bytes, &headers, context)?.ok_or("it has no dynamic section")?;
        require!(
            dynamic.dyns.last().is_some_and(|last| last.d_tag == 0),
            "its dynamic section has no end"
        );
        let dynamic = dynamic
            .dyns
            .iter()
            .map(|entry| (entry.d_tag, entry.d_val))
            .collect();
        let file = LoadedFile {
            bytes,
            machine,
            context,
            is_fixed,
            entry: head.e_entry,
            headers,
            dynamic,
        };
        for own in file
            .headers
            .iter()
            .filter(|own| own.p_type != PT_LOAD && own.p_filesz > 0)
        {
            require!(
                file.offset(own.p_vaddr)? as u64 == own.p_offset,
                "a segment's address and offset disagree"
            );
        }
        require!(
            file.header(PT_DYNAMIC).is_some(),
            "it has no dynamic segment"
        );
        Ok(file)
    }

    /// No loader looks for these, so only the section headers lead to them.
    pub fn unloaded_sections(&self) -> CheckResult<Unloaded<'f>> {
        let head = Elf::parse_header(self.bytes)?;
        let headers = SectionHeader::parse(
            self.bytes,
            head.e_shoff as usize,
            head.e_shnum.into(),
            self.context,
        )?;
        let contents = |header: &SectionHeader| {
            self.bytes
                .get(header.file_range().unwrap_or_default())
                .ok_or("a section lies outside the file")
        };
        let names = contents(
            headers
                .get(usize::from(head.e_shstrndx))
                .ok_or("the sections have no names")?,
        )?;
        let mut sections = Unloaded::default();
        for header in headers.iter().filter(|header| !header.is_alloc()) {
            let name = names
                .get(header.sh_name..)
                .and_then(|rest| rest.split(|&byte| byte == 0).next());
            sections
                .entry(name.ok_or("a section has no name")?)
                .or_default()
                .push(contents(header)?);
        }
        Ok(sections)
    }

    pub fn pointer_size(&self) -> u64 {
        self.context.size() as u64
    }

    /// The bits of an address.
    pub fn pointer_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.pointer_size())
    }

    pub fn header(&self, kind: u32) -> Option<&ProgramHeader> {
        self.headers.iter().find(|header| header.p_type == kind)
    }

    pub fn loads(&self) -> impl Iterator<Item = &ProgramHeader> {
        self.headers
            .iter()
            .filter(|header| header.p_type == PT_LOAD)
    }

    pub fn tags(&self, tag: u64) -> impl Iterator<Item = u64> {
        self.dynamic
            .iter()
            .filter(move |entry| entry.0 == tag)
            .map(|entry| entry.1)
    }

    pub fn tag(&self, tag: u64) -> Option<u64> {
        self.tags(tag).next()
    }

    /// The loaded segment that holds all of these bytes.
    pub fn segment(&self, address: u64, size: u64) -> CheckResult<&ProgramHeader> {
        let found = self
            .loads()
            .find(|load| within(address, size, load.p_vaddr, load.p_memsz));
        Ok(found.ok_or_else(|| format!("{size} bytes at {address:#x} are not loaded"))?)
    }

    pub fn file_range(&self, address: u64) -> CheckResult<std::ops::Range<usize>> {
        let found = self
            .loads()
            .find(|load| within(address, 1, load.p_vaddr, load.p_filesz));
        let load = found.ok_or_else(|| format!("{address:#x} is not in the file"))?;
        let end = load
            .p_offset
            .checked_add(load.p_filesz)
            .filter(|&end| end <= self.bytes.len() as u64);
        let end = end.ok_or("a segment runs past the end of the file")?;
        Ok((load.p_offset + (address - load.p_vaddr)) as usize..end as usize)
    }

    pub fn offset(&self, address: u64) -> CheckResult<usize> {
        Ok(self.file_range(address)?.start)
    }

    /// From `address` to the end of its segment's bytes.
    pub fn rest(&self, address: u64) -> CheckResult<&'f [u8]> {
        Ok(&self.bytes[self.file_range(address)?])
    }

    pub fn reader(&self, address: u64) -> CheckResult<Reader<'f>> {
        Ok(Reader::new(self.rest(address)?, LittleEndian))
    }

    pub fn at(&self, address: u64, size: u64) -> CheckResult<&'f [u8]> {
        if size == 0 {
            return Ok(&[]);
        }
        Ok(self
            .rest(address)?
            .get(..size as usize)
            .ok_or_else(|| format!("{address:#x} is too near its segment's end"))?)
    }

    /// Whether these bytes are zero once loaded, be they in the file or past its end.
    pub fn is_zero(&self, address: u64, size: u64) -> CheckResult<bool> {
        let load = self.segment(address, size)?;
        let in_file = (load.p_vaddr + load.p_filesz)
            .saturating_sub(address)
            .min(size);
        Ok(self.at(address, in_file)?.iter().all(|&byte| byte == 0))
    }

    pub fn unsigned(&self, address: u64, size: u64) -> CheckResult<u64> {
        if self.rest(address).is_err() && self.is_zero(address, size)? {
            return Ok(0);
        }
        Ok(self
            .at(address, size)?
            .iter()
            .rev()
            .fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub fn signed(&self, address: u64, size: u64) -> CheckResult<i64> {
        let unused = 64 - 8 * size;
        Ok((self.unsigned(address, size)? << unused) as i64 >> unused)
    }

    pub fn pointer(&self, address: u64) -> CheckResult<u64> {
        self.unsigned(address, self.pointer_size())
    }

    /// The bytes at `address` up to a zero.
    pub fn string(&self, address: u64) -> CheckResult<&'f [u8]> {
        Ok(gimli::Reader::read_null_terminated_slice(&mut self.reader(address)?)?.slice())
    }
}

/// Whether the first run of bytes lies inside the second.
pub fn within(address: u64, size: u64, start: u64, length: u64) -> bool {
    address
        .checked_sub(start)
        .and_then(|offset| offset.checked_add(size))
        .is_some_and(|end| end <= length)
}
