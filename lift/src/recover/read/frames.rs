//! The records of `.eh_frame`, which are all that a stripped library says about its functions.

use std::ops::Range;

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader as _, constants as dwarf};
use sotrim_cfg::RawCie;
use sotrim_isa::DwarfReg;

use super::Section;

/// Reads a section, and knows the address of each byte.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub bytes: EndianSlice<'a, LittleEndian>,
    end: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pointer {
    Null,
    Direct(u64),
    /// The word at this address holds it.
    Indirect(u64),
}

impl<'a> Cursor<'a> {
    pub fn new(section: &Section<'a>, address: u64) -> Option<Cursor<'a>> {
        let rest = section.bytes.get(address.checked_sub(section.address)? as usize..)?;
        Some(Cursor { bytes: EndianSlice::new(rest, LittleEndian), end: section.range().end })
    }

    pub fn address(&self) -> u64 {
        self.end - self.bytes.len() as u64
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.bytes.read_u8().ok()
    }

    pub fn unsigned(&mut self) -> Option<u64> {
        self.bytes.read_uleb128().ok()
    }

    pub fn signed(&mut self) -> Option<i64> {
        self.bytes.read_sleb128().ok()
    }

    pub fn split(&mut self, len: u64) -> Option<Cursor<'a>> {
        let bytes = self.bytes.split(len.try_into().ok()?).ok()?;
        Some(Cursor { bytes, end: self.address() })
    }

    pub fn number(&mut self, encoding: DwEhPe) -> Option<i64> {
        match encoding.format() {
            dwarf::DW_EH_PE_uleb128 => self.unsigned()?.try_into().ok(),
            dwarf::DW_EH_PE_udata4 => self.bytes.read_u32().ok().map(i64::from),
            dwarf::DW_EH_PE_sdata4 => self.bytes.read_i32().ok().map(i64::from),
            dwarf::DW_EH_PE_sdata8 | dwarf::DW_EH_PE_udata8 => self.bytes.read_i64().ok(),
            _ => None,
        }
    }

    /// Position-independent code has only pointers that count from their own place.
    pub fn pointer(&mut self, encoding: DwEhPe) -> Option<Pointer> {
        if encoding.is_absent() {
            return Some(Pointer::Null);
        }
        (encoding.application() == dwarf::DW_EH_PE_pcrel).then_some(())?;
        let place = self.address();
        Some(match self.number(encoding)? {
            0 => Pointer::Null,
            distance if encoding.is_indirect() => Pointer::Indirect(place.checked_add_signed(distance)?),
            distance => Pointer::Direct(place.checked_add_signed(distance)?),
        })
    }
}

pub struct Cie {
    /// It has no personality yet.
    pub raw: RawCie,
    pub personality: Pointer,
    has_data: bool,
    address_encoding: DwEhPe,
    lsda_encoding: DwEhPe,
}

pub struct Fde<'a> {
    pub code: Range<u64>,
    /// An index into [`Frames::cies`].
    pub cie: usize,
    pub lsda: Option<u64>,
    pub instructions: &'a [u8],
}

impl Fde<'_> {
    /// Whether the frame is that of a function's entry throughout.
    pub fn is_frameless(&self) -> bool {
        self.instructions.iter().all(|&byte| byte == 0)
    }

    /// Whether it has rules before its first step, as the cold part of a function does.
    pub fn starts_in_frame(&self) -> bool {
        !matches!(self.instructions.first(), None | Some(0..=4 | 0x40..0x80))
    }
}

#[derive(Default)]
pub struct Frames<'a> {
    pub cies: Vec<Cie>,
    /// Sorted. None is empty.
    pub fdes: Vec<Fde<'a>>,
}

pub fn parse<'a>(section: &Section<'a>) -> Option<Frames<'a>> {
    let (mut frames, mut cie_addresses) = (Frames::default(), Vec::new());
    let mut rest = Cursor::new(section, section.address)?;
    while !rest.bytes.is_empty() {
        let (start, length) = (rest.address(), rest.bytes.read_u32().ok()?);
        if length == 0 {
            continue;
        }
        let mut record = rest.split(length.into())?;
        match record.bytes.read_u32().ok()? {
            0 => {
                cie_addresses.push(start);
                frames.cies.push(cie(record)?);
            }
            distance => {
                let index = cie_addresses.binary_search(&(start + 4).checked_sub(distance.into())?).ok()?;
                frames.fdes.extend(fde(record, index, &frames.cies[index])?);
            }
        }
    }
    frames.fdes.sort_by_key(|fde| fde.code.start);
    // Linkers that fold identical functions may keep a description for each.
    frames.fdes.dedup_by(|one, other| {
        (&one.code, one.cie, one.lsda, one.instructions) == (&other.code, other.cie, other.lsda, other.instructions)
    });
    Some(frames)
}

fn cie(mut record: Cursor) -> Option<Cie> {
    let version = record.byte().filter(|version| matches!(version, 1 | 3))?;
    let letters = record.bytes.read_null_terminated_slice().ok()?.slice();
    let (code_alignment, data_alignment) = (record.unsigned()?, record.signed()?);
    let column = if version == 1 { record.byte()? } else { record.unsigned()?.try_into().ok()? };
    let (traits, instructions, return_column) = (Vec::new(), Vec::new(), DwarfReg(column.into()));
    let mut cie = Cie {
        raw: RawCie { code_alignment, data_alignment, return_column, traits, personality: None, instructions },
        personality: Pointer::Null,
        has_data: !letters.is_empty(),
        address_encoding: dwarf::DW_EH_PE_absptr,
        lsda_encoding: dwarf::DW_EH_PE_omit,
    };
    let len = if cie.has_data { record.unsigned().filter(|_| letters[0] == b'z')? } else { 0 };
    let mut data = record.split(len)?;
    for &letter in letters.iter().skip(1) {
        match letter {
            b'R' => cie.address_encoding = DwEhPe(data.byte()?),
            b'L' => cie.lsda_encoding = DwEhPe(data.byte()?),
            b'P' => {
                let encoding = DwEhPe(data.byte()?);
                cie.personality = data.pointer(encoding)?;
            }
            b'S' | b'B' | b'G' => cie.raw.traits.push(letter),
            _ => return None,
        }
    }
    cie.raw.instructions = record.bytes.to_vec();
    Some(cie)
}

/// The inner `None` is a record that describes no code.
fn fde<'a>(mut record: Cursor<'a>, index: usize, cie: &Cie) -> Option<Option<Fde<'a>>> {
    let start = record.pointer(cie.address_encoding)?;
    let size = u64::try_from(record.number(cie.address_encoding)?).ok()?;
    let len = if cie.has_data { record.unsigned()? } else { 0 };
    let lsda = match record.split(len)?.pointer(cie.lsda_encoding)? {
        Pointer::Null => None,
        Pointer::Direct(address) => Some(address),
        Pointer::Indirect(_) => return None,
    };
    Some(match start {
        Pointer::Direct(start @ 1..) if size > 0 => {
            Some(Fde { code: start..start.checked_add(size)?, cie: index, lsda, instructions: record.bytes.slice() })
        }
        _ => None,
    })
}
