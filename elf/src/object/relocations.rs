//! The dynamic relocations that have a type and a symbol. RELR's have neither.

use gimli::{EndianSlice, LittleEndian, Reader};
use object::elf;
use sotrim_isa::Arch;

use super::{Error, LinkedFile, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packing {
    Plain,
    Aps2,
}

/// What one or more relocations have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub number: u32,
    pub symbol: usize,
    pub packing: Packing,
}

impl Relocation {
    pub(crate) fn calls_resolver(&self, machine: Arch) -> bool {
        let number = match machine {
            Arch::AArch64 => elf::R_AARCH64_IRELATIVE,
            Arch::X86_64 => elf::R_X86_64_IRELATIVE,
            Arch::Arm => elf::R_ARM_IRELATIVE,
            Arch::I386 => elf::R_386_IRELATIVE,
        };
        self.number == number.0
    }

    pub(crate) fn is_tls_descriptor(&self, machine: Arch) -> bool {
        let number = match machine {
            Arch::AArch64 => elf::R_AARCH64_TLSDESC,
            Arch::X86_64 => elf::R_X86_64_TLSDESC,
            Arch::Arm => elf::R_ARM_TLS_DESC,
            Arch::I386 => elf::R_386_TLS_DESC,
        };
        self.number == number.0
    }

    pub(crate) fn is_initial_exec(&self, machine: Arch) -> bool {
        let numbers: &[_] = match machine {
            Arch::AArch64 => &[elf::R_AARCH64_TLS_TPREL],
            Arch::X86_64 => &[elf::R_X86_64_TPOFF64],
            Arch::Arm => &[elf::R_ARM_TLS_TPOFF32],
            Arch::I386 => &[elf::R_386_TLS_TPOFF, elf::R_386_TLS_TPOFF32],
        };
        numbers.iter().any(|number| number.0 == self.number)
    }
}

impl LinkedFile<'_> {
    /// A run of relocations that differ only in their addresses and addends may count as one.
    pub fn relocations(&self) -> Result<Vec<Relocation>> {
        let word = if self.is_64() { 8 } else { 4 };
        let relocation = |info: u64, packing| {
            let (symbol, number) = if word == 8 { (info >> 32, info as u32) } else { (info >> 8, info as u8 as u32) };
            Relocation { number, symbol: symbol as u32 as usize, packing }
        };
        let call_words = if self.tag(elf::DT_PLTREL) == Some(elf::DT_RELA.0 as u64) { 3 } else { 2 };
        let mut all = Vec::new();
        for (address, size, words) in [
            (elf::DT_REL, elf::DT_RELSZ, 2),
            (elf::DT_RELA, elf::DT_RELASZ, 3),
            (elf::DT_JMPREL, elf::DT_PLTRELSZ, call_words),
        ] {
            for entry in self.table(address, size)?.chunks_exact(word * words) {
                let info = entry[word..2 * word].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
                all.push(relocation(info, Packing::Plain));
            }
        }
        for (address, size) in
            [(elf::DT_ANDROID_REL, elf::DT_ANDROID_RELSZ), (elf::DT_ANDROID_RELA, elf::DT_ANDROID_RELASZ)]
        {
            let table = self.table(address, size)?;
            if !table.is_empty() {
                let infos = aps2_infos(table).ok_or(Error::Damaged("the packed relocations do not decode"))?;
                all.extend(infos.into_iter().map(|info| relocation(info, Packing::Aps2)));
            }
        }
        all.dedup();
        Ok(all)
    }
}

/// APS2 has groups of relocations, each with flags that say which fields its members share.
fn aps2_infos(table: &[u8]) -> Option<Vec<u64>> {
    let mut reader = EndianSlice::new(table.strip_prefix(b"APS2")?, LittleEndian);
    let mut next = || reader.read_sleb128().ok().map(|number| number as u64);
    let (mut left, _first_address) = (next()?, next()?);
    let mut infos = Vec::new();
    while left > 0 {
        let (members, flags) = (next()?, next()?);
        left = left.checked_sub(members)?;
        let [same_info, same_step, same_addend, has_addends] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
        let mut fields = |step: bool, info: bool, addend: bool| {
            if step {
                next()?;
            }
            if info {
                infos.push(next()?);
            }
            if addend {
                next()?;
            }
            Some(())
        };
        fields(same_step, same_info, has_addends && same_addend)?;
        let own_addends = has_addends && !same_addend;
        // Members that share every field take no bytes, so nothing else would bound their number.
        if !same_step || !same_info || own_addends {
            (0..members).try_for_each(|_| fields(!same_step, !same_info, own_addends))?;
        }
    }
    Some(infos)
}
