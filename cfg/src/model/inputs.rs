//! What the front end keeps of the inputs for debuggers and reports. No pass reads it.

use std::ops::Range;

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
    /// Those of the file that dwz has moved a part of them to.
    pub supplement: Vec<(String, Vec<u8>)>,
    /// For a file that is already linked, whose addresses are no stand-ins.
    pub linked: Option<LinkedPlaces>,
    data: Vec<(DataId, i64)>,
}

/// What lies at the addresses of a linked file. The origin of its code is its address.
#[derive(Clone, Debug)]
pub struct LinkedPlaces {
    pub code: Vec<Range<u64>>,
    pub data: Vec<(Range<u64>, DataId)>,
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

    /// The origin of an address in the code or at its end.
    pub fn origin(&self, address: u64) -> Option<Origin> {
        let Some(linked) = &self.linked else {
            return (CODE..GONE)
                .contains(&address)
                .then(|| Origin((address - CODE) as u32));
        };
        let holds = |code: &Range<u64>| (code.start..=code.end).contains(&address);
        linked
            .code
            .iter()
            .any(holds)
            .then_some(Origin(address as u32))
    }

    fn data_at(&self, address: u64) -> Option<(DataId, i64)> {
        let Some(linked) = &self.linked else {
            return self
                .data
                .get(usize::try_from(address.checked_sub(DATA)?).ok()?)
                .copied();
        };
        let (range, data) = linked.data.iter().find(|it| it.0.contains(&address))?;
        Some((*data, (address - range.start) as i64))
    }

    pub fn place(&self, address: u64) -> DebugTarget {
        match (self.data_at(address), self.origin(address)) {
            (Some((data, offset)), _) => DebugTarget::Data(data, offset),
            (None, Some(origin)) => DebugTarget::Code(origin),
            (None, None) => DebugTarget::Gone,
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
