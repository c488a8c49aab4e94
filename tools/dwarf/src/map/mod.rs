//! The address map: all that each address of the output stands for, which DWARF has no way to say.
//!
//! Its section holds the version as four little-endian bytes, and then a [`Map`] in the encoding of `postcard`.
//! Version 1 has no [`Map::works`], and each [`Meaning::asks_for`] lists the work itself.

mod build;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::Error;
pub(crate) use build::build;

/// `strip` knows debug information by its prefix.
pub const SECTION: &str = ".debug_sotrim";
pub const VERSION: u32 = 2;

/// An index into one of the map's lists.
pub type Index = u32;

#[derive(Default, Serialize, Deserialize)]
pub struct Map {
    /// The bits of a return address that only name its instruction set.
    pub address_tag: u8,
    pub soname: Option<String>,
    pub strings: Vec<String>,
    pub frames: Vec<Frame>,
    pub functions: Vec<Function>,
    /// Sorted and apart.
    pub ranges: Vec<Range>,
    /// Lists of [`Meaning::work`], which many calls may share. They are stored after the rest.
    #[serde(skip)]
    pub works: Vec<Vec<u32>>,
}

/// A place in the source.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    /// Mangled, where there is such a name.
    pub function: Index,
    pub file: Option<Index>,
    pub line: u32,
    pub column: u32,
    /// An earlier frame.
    pub inlined_in: Option<Index>,
}

/// A function of the input.
#[derive(Serialize, Deserialize)]
pub struct Function {
    pub tail_calls: Vec<Index>,
    /// It may also jump to any other.
    pub jumps_anywhere: bool,
    pub jumps_out: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Range {
    pub address: u64,
    pub size: u32,
    pub kind: Kind,
    pub meanings: Vec<Meaning>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Instructions that call nothing.
    Plain,
    /// One instruction.
    Call,
    /// Code that was not decoded.
    Opaque,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meaning {
    pub frame: Index,
    pub function: Option<Index>,
    /// In a routine that sotrim made, a number for the instruction of the input whose work this does.
    pub work: Option<u32>,
    /// For a call of such a routine, the lists of work that it asks for.
    pub asks_for: Vec<Index>,
    pub callee: Callee,
}

/// What the input called here.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Callee {
    Nothing,
    Function(Index),
    Unknown,
}

impl Map {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(&(self, &self.works), VERSION.to_le_bytes().to_vec())
            .expect("a map holds only lists of known length")
    }

    pub fn decode(bytes: &[u8]) -> Result<Map, Error> {
        let (version, rest) = bytes.split_first_chunk().ok_or(Error::DamagedMap)?;
        let map = match u32::from_le_bytes(*version) {
            0 => return Err(Error::DamagedMap),
            1 => postcard::from_bytes(rest).map(Map::from_version_1),
            VERSION => postcard::from_bytes(rest).map(|(map, works)| Map { works, ..map }),
            newer => return Err(Error::NewerMap(newer)),
        };
        map.ok().filter(Map::is_sound).ok_or(Error::DamagedMap)
    }

    fn from_version_1(mut map: Map) -> Map {
        for meaning in map.ranges.iter_mut().flat_map(|range| &mut range.meanings) {
            if !meaning.asks_for.is_empty() {
                let index = map.works.len() as Index;
                map.works.push(std::mem::replace(&mut meaning.asks_for, vec![index]));
            }
        }
        map
    }

    /// All the work that some calls ask for.
    pub fn asked_by<'a>(&self, calls: impl IntoIterator<Item = &'a Meaning>) -> FxHashSet<u32> {
        let lists: FxHashSet<Index> = calls.into_iter().flat_map(|call| &call.asks_for).copied().collect();
        lists.into_iter().flat_map(|list| &self.works[list as usize]).copied().collect()
    }

    fn is_sound(&self) -> bool {
        let is_string = |index: Index| (index as usize) < self.strings.len();
        let is_function = |index: Index| (index as usize) < self.functions.len();
        let is_sound = |meaning: &Meaning| {
            let callee_exists = !matches!(meaning.callee, Callee::Function(callee) if !is_function(callee));
            (meaning.frame as usize) < self.frames.len()
                && meaning.function.is_none_or(is_function)
                && callee_exists
                && meaning.asks_for.iter().all(|&list| (list as usize) < self.works.len())
        };
        self.frames.iter().zip(0..).all(|(frame, index)| {
            is_string(frame.function)
                && frame.file.is_none_or(is_string)
                && frame.inlined_in.is_none_or(|it| it < index)
        }) && self.functions.iter().flat_map(|function| &function.tail_calls).all(|&callee| is_function(callee))
            && self.ranges.iter().flat_map(|range| &range.meanings).all(is_sound)
    }

    pub fn range_at(&self, address: u64) -> Option<&Range> {
        let range = self.ranges[..self.ranges.partition_point(|range| range.address <= address)].last()?;
        address.checked_sub(range.address).filter(|&offset| offset < range.size.into()).map(|_| range)
    }
}
