//! The address map. Shared code stands for several places in the source, and DWARF can name only
//! one. The map lists them all, with enough about calls for a symbolizer to tell from a stack which
//! one ran.
//!
//! Its section holds the version as four little-endian bytes. In version 3, an `.xz` file of the
//! map's [`Columns`] follows, in the encoding of `postcard`. Version 2 has the [`AddressMap`] itself
//! in that encoding, and then its works. Version 1 has no [`AddressMap::works`], and each
//! [`Attribution::asks_for`] lists the work itself.

mod build;
mod columns;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use sotrim_elf::compression::{pack_xz, unpack_xz};

use crate::Error;
pub(crate) use build::build;
use columns::Columns;

/// `strip` knows debug information by its prefix.
pub const SECTION: &str = ".debug_sotrim";
pub const VERSION: u32 = 3;

/// An index into one of the map's lists.
pub type MapIndex = u32;

#[derive(Default, Deserialize)]
pub struct AddressMap {
    /// The bits of a return address that only name its instruction set.
    pub address_tag: u8,
    pub soname: Option<String>,
    /// Of the linked file that the library was made from.
    #[serde(skip)]
    pub original_build_id: Option<Vec<u8>>,
    pub strings: Vec<String>,
    pub frames: Vec<MapFrame>,
    pub functions: Vec<MapFunction>,
    /// Sorted and apart.
    pub ranges: Vec<MapRange>,
    /// Lists of [`Attribution::work`], which many calls may share.
    #[serde(skip)]
    pub works: Vec<Vec<u32>>,
}

/// A place in the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
pub struct MapFrame {
    /// Mangled, where there is such a name.
    pub function: MapIndex,
    pub file: Option<MapIndex>,
    pub line: u32,
    pub column: u32,
    /// An earlier frame.
    pub inlined_in: Option<MapIndex>,
    /// The address in a linked input, for code that has no source line.
    #[serde(skip)]
    pub original: Option<u32>,
}

/// A function of the input.
#[derive(Serialize, Deserialize)]
pub struct MapFunction {
    pub tail_calls: Vec<MapIndex>,
    /// It may also jump to any other.
    pub jumps_anywhere: bool,
    pub jumps_out: bool,
}

#[derive(Deserialize)]
pub struct MapRange {
    pub address: u64,
    pub size: u32,
    pub kind: RangeKind,
    pub meanings: Vec<Attribution>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RangeKind {
    /// Instructions that call nothing.
    Plain,
    /// One instruction.
    Call,
    /// Code that was not decoded.
    Opaque,
}

/// One of the places in the input that some code stands for.
#[derive(Clone, PartialEq, Eq, Deserialize)]
pub struct Attribution {
    pub frame: MapIndex,
    pub function: Option<MapIndex>,
    /// In a routine that sotrim made, a number for the instruction of the input whose work this
    /// does.
    pub work: Option<u32>,
    /// For a call of such a routine, the lists of work that it asks for.
    pub asks_for: Vec<MapIndex>,
    pub callee: MapCallee,
}

/// What the input called here.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum MapCallee {
    Nothing,
    Function(MapIndex),
    Unknown,
}

impl AddressMap {
    pub fn encode(self) -> Vec<u8> {
        let columns = postcard::to_extend(&Columns::of(self), Vec::new())
            .expect("a map holds only lists of known length");
        [&VERSION.to_le_bytes(), &*pack_xz(&columns)].concat()
    }

    pub fn decode(bytes: &[u8]) -> Result<AddressMap, Error> {
        let (version, rest) = bytes.split_first_chunk().ok_or(Error::DamagedMap)?;
        let map = match u32::from_le_bytes(*version) {
            0 => return Err(Error::DamagedMap),
            1 => postcard::from_bytes(rest)
                .map(AddressMap::from_version_1)
                .ok(),
            2 => postcard::from_bytes(rest)
                .map(|(map, works)| AddressMap { works, ..map })
                .ok(),
            VERSION => AddressMap::from_version_3(rest),
            newer => return Err(Error::NewerMap(newer)),
        };
        map.filter(AddressMap::is_sound).ok_or(Error::DamagedMap)
    }

    fn from_version_3(packed: &[u8]) -> Option<AddressMap> {
        let columns: Columns = postcard::from_bytes(&unpack_xz(packed).ok()?).ok()?;
        columns.into_map()
    }

    fn from_version_1(mut map: AddressMap) -> AddressMap {
        for meaning in map.ranges.iter_mut().flat_map(|range| &mut range.meanings) {
            if !meaning.asks_for.is_empty() {
                let index = map.works.len() as MapIndex;
                map.works
                    .push(std::mem::replace(&mut meaning.asks_for, vec![index]));
            }
        }
        map
    }

    /// All the work that some calls ask for.
    pub fn asked_by<'a>(&self, calls: impl IntoIterator<Item = &'a Attribution>) -> FxHashSet<u32> {
        let lists: FxHashSet<MapIndex> = calls
            .into_iter()
            .flat_map(|call| &call.asks_for)
            .copied()
            .collect();
        lists
            .into_iter()
            .flat_map(|list| &self.works[list as usize])
            .copied()
            .collect()
    }

    fn is_sound(&self) -> bool {
        let is_string = |index: MapIndex| (index as usize) < self.strings.len();
        let is_function = |index: MapIndex| (index as usize) < self.functions.len();
        let is_sound = |meaning: &Attribution| {
            let callee_exists =
                !matches!(meaning.callee, MapCallee::Function(callee) if !is_function(callee));
            (meaning.frame as usize) < self.frames.len()
                && meaning.function.is_none_or(is_function)
                && callee_exists
                && meaning
                    .asks_for
                    .iter()
                    .all(|&list| (list as usize) < self.works.len())
        };
        let is_sound_frame = |(frame, index): (&MapFrame, MapIndex)| {
            is_string(frame.function)
                && frame.file.is_none_or(is_string)
                && frame.inlined_in.is_none_or(|outer| outer < index)
        };
        self.frames.iter().zip(0..).all(is_sound_frame)
            && self
                .functions
                .iter()
                .flat_map(|function| &function.tail_calls)
                .all(|&callee| is_function(callee))
            && self
                .ranges
                .iter()
                .flat_map(|range| &range.meanings)
                .all(is_sound)
    }

    pub fn range_at(&self, address: u64) -> Option<&MapRange> {
        let range = self.ranges[..self
            .ranges
            .partition_point(|range| range.address <= address)]
            .last()?;
        (address.checked_sub(range.address)? < range.size.into()).then_some(range)
    }
}
