//! The inputs' debug sections, unpacked and relocated.
//!
//! Nothing has an address yet. So each relocated address is a stand-in, which [`Object::place`] reads back. Those for
//! code keep their distances, as the lengths and offsets in DWARF need.

use sotrim_cfg::{DataId, Origin};

const CODE: u64 = 0x1000;
/// For what is not in the link. A section's size can be added to it.
pub(crate) const GONE: u64 = 0x6000_0000;
const DATA: u64 = 0xc000_0000;

/// Whose debug information is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wanted {
    Never,
    /// That of all inputs, if one that is not the toolchain's own has any.
    #[default]
    IfBuiltWithIt,
    Always,
}

#[derive(Debug, Default)]
pub struct Object {
    pub name: String,
    /// Sections of one name are joined.
    pub sections: Vec<(String, Vec<u8>)>,
    data: Vec<(DataId, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Code(Origin),
    Data(DataId, i64),
    Gone,
}

impl Object {
    pub fn section(&self, name: &str) -> &[u8] {
        self.sections.iter().find(|section| section.0 == name).map_or(&[], |section| &section.1)
    }

    pub fn place(&self, address: u64) -> Place {
        let data = address.checked_sub(DATA).and_then(|index| self.data.get(usize::try_from(index).ok()?));
        match data {
            Some(&(data, offset)) => Place::Data(data, offset),
            None if (CODE..GONE).contains(&address) => Place::Code(Origin((address - CODE) as u32)),
            None => Place::Gone,
        }
    }

    pub(crate) fn stand_in(&mut self, place: Place) -> u64 {
        match place {
            Place::Code(origin) => (CODE + u64::from(origin.0)).min(GONE),
            Place::Data(data, offset) => {
                self.data.push((data, offset));
                DATA + self.data.len() as u64 - 1
            }
            Place::Gone => GONE,
        }
    }
}
