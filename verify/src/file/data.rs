//! Data, and code that is not lifted.

use goblin::elf::program_header::{PT_GNU_RELRO, PT_TLS};
use goblin::elf::section_header::{SHF_ALLOC, SHF_TLS, SHT_NOBITS};
use sotrim_cfg::{Contents, Data, DataFixup, NamedSection, Placement, Target};
use sotrim_isa::{Base, Field, Via};

use crate::file::loaded::{Unloaded, within};
use crate::file::machine::FieldValue;
use crate::file::values::Checker;
use crate::file::{Blame, CheckResult, Error, check_each};

impl Checker<'_> {
    pub fn data(&self) -> Result<(), Error> {
        let unloaded = self
            .file
            .unloaded_sections()
            .blame(|| "the section headers")?;
        check_each(&self.program.data_order, |&id| {
            let data = &self.program.data[id];
            let address = self
                .address(Target::Data(id), 0)
                .blame(|| format!("data {}", data.name))?;
            let entity = || format!("data {} at {address:#x}", data.name);
            if !self.is_loaded(data) {
                return self.unloaded(data, address, &unloaded).blame(entity);
            }
            self.placed(data, address).blame(entity)?;
            self.contents(data, address).blame(entity)
        })
    }

    pub fn is_loaded(&self, data: &Data) -> bool {
        !matches!(data.placement, Placement::Named(id) if self.program.sections[id].flags & u64::from(SHF_ALLOC) == 0)
    }

    /// The thread-local parts of a rigid image are named sections, but are held to the rules of
    /// their kind.
    pub fn placement(&self, data: &Data) -> Placement {
        let Placement::Named(id) = data.placement else {
            return data.placement;
        };
        let section = &self.program.sections[id];
        match (section.flags & u64::from(SHF_TLS) != 0, section.kind) {
            (false, _) => data.placement,
            (true, SHT_NOBITS) => Placement::TlsZeroed,
            (true, _) => Placement::TlsInitialised,
        }
    }

    /// `offset` counts from the start of the data's section. Its fixups hold addresses as they are
    /// before loading.
    fn unloaded(&self, data: &Data, offset: u64, sections: &Unloaded) -> CheckResult {
        let Placement::Named(id) = data.placement else {
            return Err("it has no section".into());
        };
        let mut expected = data.contents.bytes().unwrap_or_default().to_vec();
        for DataFixup {
            offset: field,
            fixup,
            to,
        } in &data.fixups
        {
            let Field::Word(size) = fixup.field else {
                return Err("it holds an instruction's field".into());
            };
            let value = match fixup.base {
                Base::Zero => self.value(to)?,
                Base::Place => self.value(to)?.wrapping_sub(offset + u64::from(*field)),
                base => return Err(format!("it counts from {base:?}").into()),
            };
            expected[*field as usize..][..size.into()]
                .copy_from_slice(&value.to_le_bytes()[..size.into()]);
        }
        let holds = |bytes: &&[u8]| {
            bytes
                .get(offset as usize..)
                .is_some_and(|rest| rest.starts_with(&expected))
        };
        let named = sections.get(&*self.program.sections[id].name);
        require!(
            expected.is_empty() || named.is_some_and(|all| all.iter().any(holds)),
            "no section holds it"
        );
        Ok(())
    }

    pub fn aligned(&self, address: u64, align: u32, phase: u32) -> CheckResult {
        require!(
            address % u64::from(align) == u64::from(phase),
            "it is not aligned"
        );
        let strongest = self
            .file
            .loads()
            .map(|load| load.p_align)
            .max()
            .unwrap_or(0);
        require!(
            u64::from(align) <= strongest,
            "no segment asks the loader for its alignment"
        );
        Ok(())
    }

    fn placed(&self, data: &Data, address: u64) -> CheckResult {
        let size = data.contents.size();
        // No instruction can access an empty object, and a section of only those has no place of
        // its own.
        if size == 0 {
            return Ok(());
        }
        if matches!(
            self.placement(data),
            Placement::TlsInitialised | Placement::TlsZeroed
        ) {
            let block = self
                .file
                .header(PT_TLS)
                .ok_or("there is no thread-local segment")?;
            require!(
                within(address, size, block.p_vaddr, block.p_memsz),
                "it is outside the thread-local block"
            );
            // A rigid image has the input's own header for the block.
            require!(
                address % u64::from(data.align) == u64::from(data.phase)
                    && (u64::from(data.align) <= block.p_align.max(1)
                        || self.program.rigid.is_some()),
                "it is not aligned"
            );
            let copied = within(address, size, block.p_vaddr, block.p_filesz);
            let cleared = address >= block.p_vaddr + block.p_filesz;
            let zeroed = self.placement(data) == Placement::TlsZeroed;
            require!(
                if zeroed { cleared } else { copied },
                "new threads do not get its value"
            );
            return Ok(());
        }
        self.aligned(address, data.align, data.phase)?;
        let load = self.file.segment(address, size)?;
        let relro = self
            .file
            .header(PT_GNU_RELRO)
            .map_or(0..0, |relro| relro.p_vaddr..relro.p_vaddr + relro.p_memsz);
        let protected = relro.contains(&address) && address + size <= relro.end;
        let unprotected = address + size <= relro.start || address >= relro.end;
        require!(
            data.opaque.is_none() || load.is_executable(),
            "it is not executable"
        );
        match data.placement {
            Placement::Writable | Placement::Zeroed => {
                require!(load.is_write() && unprotected, "it is not writable")
            }
            Placement::Code | Placement::ReadOnly | Placement::String => {
                require!(!load.is_write() || protected, "it is writable");
            }
            Placement::Relro => require!(
                !load.is_write() || protected || !self.options.relro,
                "it is not protected"
            ),
            Placement::Named(id)
                if *self.program.sections[id].name
                    == *NamedSection::READ_ONLY_COPIES.as_bytes() =>
            {
                require!(protected || !self.options.relro, "it is not protected")
            }
            _ => {}
        }
        Ok(())
    }

    fn contents(&self, data: &Data, address: u64) -> CheckResult {
        let size = data.contents.size();
        if self.placement(data) == Placement::TlsZeroed || size == 0 {
            return Ok(());
        }
        let mut pointers = Vec::new();
        // Each fixup is checked, and then its bits are given the model's value, so that the rest
        // can be compared.
        let mut masks = Vec::new();
        for fixup in &data.fixups {
            let place = address + u64::from(fixup.offset);
            let mask = self.fixup(data, fixup, place, &mut pointers);
            masks.push(mask.map_err(|fault| format!("the fixup at {place:#x}: {}", fault.0))?);
        }
        let mut relocated = self
            .relocations
            .range(address.saturating_sub(self.file.pointer_size() - 1)..address + size);
        let is_known = |place: &u64| {
            pointers.binary_search(place).is_ok() || self.kept.binary_search(place).is_ok()
        };
        if let Some((place, _)) = relocated.find(|(place, _)| !is_known(place)) {
            return Err(format!("the relocation at {place:#x} is not in the model").into());
        }
        let expected = match &data.contents {
            Contents::Bytes(bytes)
                if bytes.iter().any(|&byte| byte != 0) || !data.fixups.is_empty() =>
            {
                bytes
            }
            Contents::Zeros(_) if !data.fixups.is_empty() => &vec![0; size as usize],
            _ => {
                require!(self.file.is_zero(address, size)?, "it is not zero");
                return Ok(());
            }
        };
        let mut actual = self.file.at(address, size)?.to_vec();
        for (fixup, mask) in data.fixups.iter().zip(masks) {
            for (index, mask) in (fixup.offset as usize..actual.len()).zip(mask.to_le_bytes()) {
                actual[index] = actual[index] & !mask | expected[index] & mask;
            }
        }
        match actual
            .iter()
            .zip(expected)
            .position(|(actual, expected)| actual != expected)
        {
            Some(index) => Err(format!(
                "byte {index} is {:#x}, not {:#x}",
                actual[index], expected[index]
            )
            .into()),
            None => Ok(()),
        }
    }

    /// Returns the bits that the fixup decides. Adds its place to `pointers` if the loader may
    /// write it.
    fn fixup(
        &self,
        data: &Data,
        own: &DataFixup,
        place: u64,
        pointers: &mut Vec<u64>,
    ) -> CheckResult<u64> {
        let DataFixup { offset, fixup, to } = own;
        let size = match fixup.field {
            Field::None => return Ok(0),
            Field::Word(size) => u64::from(size),
            field => {
                let original = data
                    .contents
                    .bytes()
                    .map_or(&[][..], |bytes| &bytes[*offset as usize..]);
                let (shown, mask) = self.file.machine.field(self.file, field, original, place)?;
                return self
                    .field_matches(shown, to, fixup.base, place + 4)
                    .map(|()| mask);
            }
        };
        let mask = u64::MAX >> (64 - 8 * size);
        if fixup.base == Base::Zero && size == self.file.pointer_size() && to.anchor.is_none() {
            pointers.push(place);
            let offset = to.offset + i64::from(to.addend);
            match to.via {
                Via::Direct | Via::Call => self.holds_address(place, to.target, offset)?,
                Via::TlsDtpOffset => self.holds_block_offset(place, to.target, offset)?,
                Via::TlsLocalExec => {
                    self.constant(place, self.thread_offset(to.target, offset)?)?
                }
                via => return Err(format!("{via:?} has no fixed address").into()),
            }
            return Ok(mask);
        }
        let stored = self.file.signed(place, size)?;
        let shown = match fixup.base {
            Base::Place => FieldValue::whole(place.wrapping_add_signed(stored)),
            Base::Zero => {
                let fixed = to.anchor.is_some()
                    || to.target == Target::Absolute
                    || matches!(to.via, Via::TlsDtpOffset | Via::TlsLocalExec);
                require!(fixed, "it holds an address that the loader cannot relocate");
                FieldValue::Number {
                    value: stored as u64,
                    mask,
                }
            }
            _ => FieldValue::whole(stored as u64),
        };
        self.matches(shown, to, fixup.base).map(|()| mask)
    }
}
