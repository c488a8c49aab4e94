//! Data, and code that is not lifted.

use goblin::elf::program_header::{PT_GNU_RELRO, PT_TLS};
use sotrim_cfg::{Contents, Data, DataFixup, Placement, Target};
use sotrim_isa::{Base, Field, Via};

use crate::file::within;
use crate::machine::Shown;
use crate::relocations::Kind;
use crate::values::Checker;
use crate::{Blame, Checked, Error, check_each};

impl Checker<'_> {
    pub fn data(&self) -> Result<(), Error> {
        check_each(&self.program.data_order, |&id| {
            let data = &self.program.data[id];
            let address = self.address(Target::Data(id), 0).blame(|| format!("data {}", data.name))?;
            let entity = || format!("data {} at {address:#x}", data.name);
            self.placed(data, address).blame(entity)?;
            self.contents(data, address).blame(entity)
        })
    }

    pub fn aligned(&self, address: u64, align: u32, phase: u32) -> Checked {
        require!(address % u64::from(align) == u64::from(phase), "it is not aligned");
        let strongest = self.file.loads().map(|load| load.p_align).max().unwrap_or(0);
        require!(u64::from(align) <= strongest, "no segment asks the loader for its alignment");
        Ok(())
    }

    fn placed(&self, data: &Data, address: u64) -> Checked {
        let size = data.contents.size();
        // No instruction can access an empty object, and a section of only those has no place of its own.
        if size == 0 {
            return Ok(());
        }
        if matches!(data.placement, Placement::TlsInitialised | Placement::TlsZeroed) {
            let block = self.file.header(PT_TLS).ok_or("there is no thread-local segment")?;
            require!(within(address, size, block.p_vaddr, block.p_memsz), "it is outside the thread-local block");
            require!(
                address % u64::from(data.align) == u64::from(data.phase)
                    && u64::from(data.align) <= block.p_align.max(1),
                "it is not aligned"
            );
            let copied = within(address, size, block.p_vaddr, block.p_filesz);
            let cleared = address >= block.p_vaddr + block.p_filesz;
            let zeroed = data.placement == Placement::TlsZeroed;
            require!(if zeroed { cleared } else { copied }, "new threads do not get its value");
            return Ok(());
        }
        self.aligned(address, data.align, data.phase)?;
        let load = self.file.segment(address, size)?;
        let relro = self.file.header(PT_GNU_RELRO).map_or(0..0, |relro| relro.p_vaddr..relro.p_vaddr + relro.p_memsz);
        let protected = relro.contains(&address) && address + size <= relro.end;
        let unprotected = address + size <= relro.start || address >= relro.end;
        require!(data.opaque.is_none() || load.is_executable(), "it is not executable");
        match data.placement {
            Placement::Writable | Placement::Zeroed => require!(load.is_write() && unprotected, "it is not writable"),
            Placement::Code | Placement::ReadOnly | Placement::String => {
                require!(!load.is_write() || protected, "it is writable");
            }
            Placement::Relro => require!(!load.is_write() || protected || !self.options.relro, "it is not protected"),
            _ => {}
        }
        Ok(())
    }

    fn contents(&self, data: &Data, address: u64) -> Checked {
        let size = data.contents.size();
        if data.placement == Placement::TlsZeroed || size == 0 {
            return Ok(());
        }
        let mut pointers = Vec::new();
        // Each fixup is checked, and then its bits are given the model's value, so that the rest can be compared.
        let mut masks = Vec::new();
        for fixup in &data.fixups {
            let place = address + u64::from(fixup.offset);
            let mask = self.fixup(data, fixup, place, &mut pointers);
            masks.push(mask.map_err(|fault| format!("the fixup at {place:#x}: {}", fault.0))?);
        }
        let mut relocated =
            self.relocations.range(address.saturating_sub(self.file.pointer_size() - 1)..address + size);
        if let Some((place, _)) = relocated.find(|(place, _)| pointers.binary_search(*place).is_err()) {
            return Err(format!("the relocation at {place:#x} is not in the model").into());
        }
        let expected = match &data.contents {
            Contents::Bytes(bytes) if bytes.iter().any(|&byte| byte != 0) || !data.fixups.is_empty() => bytes,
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
        match actual.iter().zip(expected).position(|(actual, expected)| actual != expected) {
            Some(index) => Err(format!("byte {index} is {:#x}, not {:#x}", actual[index], expected[index]).into()),
            None => Ok(()),
        }
    }

    /// Returns the bits that the fixup decides. Adds its place to `pointers` if the loader may write it.
    fn fixup(&self, data: &Data, own: &DataFixup, place: u64, pointers: &mut Vec<u64>) -> Checked<u64> {
        let DataFixup { offset, fixup, to } = own;
        let size = match fixup.field {
            Field::None => return Ok(0),
            Field::Word(size) => u64::from(size),
            field => {
                let original = data.contents.bytes().map_or(&[][..], |bytes| &bytes[*offset as usize..]);
                let (shown, mask) = self.file.machine.field(self.file, field, original, place)?;
                return self.field_matches(shown, to, fixup.base, place + 4).map(|()| mask);
            }
        };
        let mask = u64::MAX >> (64 - 8 * size);
        if fixup.base == Base::Zero && size == self.file.pointer_size() && to.anchor.is_none() {
            pointers.push(place);
            let offset = to.offset + i64::from(to.addend);
            match to.via {
                Via::Direct | Via::Call => self.holds_address(place, to.target, offset)?,
                Via::TlsBlockOffset => self.holds_block_offset(place, to.target, offset)?,
                Via::TlsThreadOffset => self.holds_thread_local(place, Kind::TlsThreadOffset, to.target, offset)?,
                via => return Err(format!("{via:?} has no fixed address").into()),
            }
            return Ok(mask);
        }
        let stored = self.file.signed(place, size)?;
        let shown = match fixup.base {
            Base::Place => Shown::whole(place.wrapping_add_signed(stored)),
            Base::Zero => {
                let fixed = to.anchor.is_some() || to.target == Target::Absolute || to.via == Via::TlsBlockOffset;
                require!(fixed, "it holds an address that the loader cannot relocate");
                Shown::Number { value: stored as u64, mask }
            }
            _ => Shown::whole(stored as u64),
        };
        self.matches(shown, to, fixup.base).map(|()| mask)
    }
}
