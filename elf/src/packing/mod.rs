//! The three formats of a table of dynamic relocations: plain REL or RELA, [`relr`] and Android's
//! [`aps2`].

pub mod aps2;
pub mod relr;

use crate::encoding::{Class, Put};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DynamicRelocation {
    pub address: u64,
    /// Its type.
    pub number: u32,
    /// An index into the dynamic symbols, or zero.
    pub symbol: u32,
    /// Zero in a table without addends.
    pub addend: i64,
}

impl DynamicRelocation {
    /// `r_info`, which holds the symbol and the type.
    fn info(&self, class: Class) -> u64 {
        u64::from(self.symbol) << type_bits(class) | u64::from(self.number)
    }

    pub(crate) fn from_info(
        class: Class,
        address: u64,
        info: u64,
        addend: i64,
    ) -> DynamicRelocation {
        let (symbol, number) = (
            info >> type_bits(class),
            info & ((1 << type_bits(class)) - 1),
        );
        DynamicRelocation {
            address,
            number: number as u32,
            symbol: symbol as u32,
            addend,
        }
    }
}

fn type_bits(class: Class) -> u32 {
    if class.is_64() { 32 } else { 8 }
}

/// A table of `Elf_Rela` entries if it has addends, and otherwise of `Elf_Rel`.
pub fn pack_plain(class: Class, has_addends: bool, entries: &[DynamicRelocation]) -> Vec<u8> {
    let mut out = Vec::new();
    for entry in entries {
        out.put(class.word, entry.address);
        out.put(class.word, entry.info(class));
        if has_addends {
            out.put(class.word, entry.addend as u64);
        }
    }
    out
}
