//! What the front end keeps of the inputs for debuggers and reports. No pass reads it.

use crate::{DataId, Origin};

// The ranges of a `DebugObject`'s stand-in addresses.
const CODE: u64 = 0x1000;
/// A section's size can be added to it without reaching the next range.
const GONE: u64 = 0x6000_0000;
const DATA: u64 = 0xc000_0000;

/// The debug sections of one object, unpacked and relocated.
///
/// Nothing has an address yet. So each relocated address is a stand-in, which
/// [`DebugObject::place`] reads back. Those for code keep their distances, as the lengths and
/// offsets in DWARF need.
#[derive(Debug, Default)]
pub struct DebugObject {
    pub name: String,
    /// Sections of one name are joined.
    pub sections: Vec<(String, Vec<u8>)>,
    data: Vec<(DataId, i64)>,
}

/// What an address in the debug information of an input names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugTarget {
    Code(Origin),
    Data(DataId, i64),
    /// It is not in the link.
    Gone,
}

impl DebugObject {
    pub fn section(&self, name: &str) -> &[u8] {
        self.sections
            .iter()
            .find(|section| section.0 == name)
            .map_or(&[], |section| &section.1)
    }

    pub fn place(&self, address: u64) -> DebugTarget {
        let data = address
            .checked_sub(DATA)
            .and_then(|index| self.data.get(usize::try_from(index).ok()?));
        match data {
            Some(&(data, offset)) => DebugTarget::Data(data, offset),
            None if (CODE..GONE).contains(&address) => {
                DebugTarget::Code(Origin((address - CODE) as u32))
            }
            None => DebugTarget::Gone,
        }
    }

    /// The address to write for `place`.
    pub fn stand_in(&mut self, place: DebugTarget) -> u64 {
        match place {
            DebugTarget::Code(origin) => (CODE + u64::from(origin.0)).min(GONE),
            DebugTarget::Data(data, offset) => {
                self.data.push((data, offset));
                DATA + self.data.len() as u64 - 1
            }
            DebugTarget::Gone => GONE,
        }
    }
}

/// All bitcode files are compiled together and become one input. This says which file defined what.
#[derive(Clone, Debug)]
pub struct MergedBitcode {
    /// The name of that one input.
    pub name: String,
    /// Each file, with the names whose definitions it gave.
    pub files: Vec<(String, Vec<Vec<u8>>)>,
}
