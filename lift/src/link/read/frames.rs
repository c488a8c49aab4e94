//! Splits `.eh_frame` into records. Pointers in them are relocations, so they stay symbolic.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader};
use rustc_hash::FxHashMap;

use super::object::{Home, Object};
use super::relocations::Relocation;
use crate::link::Fault;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy)]
pub(crate) struct Cie<'a> {
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_column: u16,
    pub augmentation: &'a [u8],
    pub personality: Option<Personality>,
    pub instructions: &'a [u8],
    address_encoding: DwEhPe,
    lsda_encoding: DwEhPe,
}

impl Cie<'_> {
    /// For a frame from a table that has none.
    pub const EMPTY: Cie<'static> = Cie {
        code_alignment: 1,
        data_alignment: 1,
        return_column: 0,
        augmentation: &[],
        personality: None,
        instructions: &[],
        address_encoding: gimli::DW_EH_PE_omit,
        lsda_encoding: gimli::DW_EH_PE_omit,
    };
}

#[derive(Clone, Copy)]
pub(crate) struct Personality {
    pub pointer: Relocation,
    /// The pointer leads to a word that holds the routine's address.
    pub is_indirect: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub section: u32,
    pub offset: u64,
    pub size: u64,
    pub cie: Cie<'a>,
    pub lsda: Option<Relocation>,
    pub instructions: &'a [u8],
}

/// The frames of one `.eh_frame` section, apart from those that describe nothing.
pub(crate) fn parse<'a>(
    object: &Object<'a>,
    bytes: &'a [u8],
    relocations: &[Relocation],
) -> Result<Vec<Frame<'a>>, Fault> {
    let parser = Parser { section: Bytes::new(bytes, LittleEndian), relocations, object };
    let mut rest = parser.section;
    let mut cies = FxHashMap::default();
    let mut frames = Vec::new();
    while !rest.is_empty() {
        let start = parser.offset(rest);
        let length = rest.read_u32()?;
        if length == 0 {
            continue;
        }
        let mut record = rest.split(length as usize)?;
        match record.read_u32()? {
            0 => drop(cies.insert(start, parser.cie(record)?)),
            distance => {
                let cie = (start + 4).checked_sub(distance.into()).and_then(|offset| cies.get(&offset));
                frames.extend(parser.frame(record, cie.ok_or_else(|| invalid("a frame has no CIE"))?)?);
            }
        }
    }
    Ok(frames)
}

fn invalid(cause: &str) -> Fault {
    Fault::malformed(format!("in .eh_frame: {cause}"))
}

struct Parser<'a, 'b> {
    section: Bytes<'a>,
    relocations: &'b [Relocation],
    object: &'b Object<'a>,
}

impl<'a> Parser<'a, '_> {
    fn offset(&self, part: Bytes<'a>) -> u64 {
        part.offset_from(self.section) as u64
    }

    fn relocation_in(&self, part: Bytes<'a>) -> Option<Relocation> {
        let start = self.offset(part);
        let from = self.relocations.partition_point(|relocation| relocation.offset < start);
        let inside = self.relocations[from..].iter().take_while(|it| it.offset < start + part.len() as u64);
        inside.copied().find(|relocation| !relocation.is_dependency())
    }

    fn field(&self, record: &mut Bytes<'a>, encoding: DwEhPe) -> Result<Bytes<'a>, Fault> {
        let size = match encoding.format() {
            gimli::DW_EH_PE_absptr => self.object.arch.convention().pointer_size,
            gimli::DW_EH_PE_udata2 | gimli::DW_EH_PE_sdata2 => 2,
            gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => 4,
            gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => 8,
            _ => return Err(invalid("a pointer has an unsupported encoding")),
        };
        Ok(record.split(size.into())?)
    }

    /// `None` for a null pointer.
    fn pointer(&self, record: &mut Bytes<'a>, encoding: DwEhPe) -> Result<Option<Relocation>, Fault> {
        if encoding.is_absent() {
            return Ok(None);
        }
        if !matches!(encoding.application(), gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_pcrel) {
            return Err(invalid("a pointer has an unsupported base"));
        }
        Ok(self.relocation_in(self.field(record, encoding)?))
    }

    fn instructions(&self, record: Bytes<'a>) -> Result<&'a [u8], Fault> {
        match self.relocation_in(record) {
            Some(_) => Err(Fault::Unsupported("an unwind rule in .eh_frame holds an address".to_owned())),
            None => Ok(record.slice()),
        }
    }

    fn cie(&self, mut record: Bytes<'a>) -> Result<Cie<'a>, Fault> {
        let version = record.read_u8()?;
        let augmentation = record.read_null_terminated_slice()?.slice();
        if !matches!(version, 1 | 3) || !matches!(augmentation, [] | [b'z', ..]) {
            return Err(invalid("a CIE has an unknown version or augmentation"));
        }
        let mut cie = Cie {
            code_alignment: record.read_uleb128()?,
            data_alignment: record.read_sleb128()?,
            return_column: if version == 1 { record.read_u8()?.into() } else { record.read_uleb128_u16()? },
            augmentation,
            personality: None,
            instructions: &[],
            address_encoding: gimli::DW_EH_PE_absptr,
            lsda_encoding: gimli::DW_EH_PE_omit,
        };
        let mut data = augmentation_data(&mut record, &cie)?;
        for letter in augmentation.iter().skip(1) {
            match letter {
                b'R' => cie.address_encoding = DwEhPe(data.read_u8()?),
                b'L' => cie.lsda_encoding = DwEhPe(data.read_u8()?),
                b'P' => {
                    let encoding = DwEhPe(data.read_u8()?);
                    let pointer = self.pointer(&mut data, encoding)?;
                    cie.personality =
                        pointer.map(|pointer| Personality { pointer, is_indirect: encoding.is_indirect() });
                }
                b'S' | b'B' | b'G' => {}
                _ => return Err(invalid("a CIE has an unknown augmentation")),
            }
        }
        if cie.address_encoding.is_indirect() || (cie.lsda_encoding.is_indirect() && !cie.lsda_encoding.is_absent()) {
            return Err(invalid("a pointer to code or to an exception table is indirect"));
        }
        Ok(Cie { instructions: self.instructions(record)?, ..cie })
    }

    fn frame(&self, mut record: Bytes<'a>, cie: &Cie<'a>) -> Result<Option<Frame<'a>>, Fault> {
        let start = self.pointer(&mut record, cie.address_encoding)?;
        let size = self.field(&mut record, cie.address_encoding)?;
        let size = size.iter().rev().fold(0, |size, &byte| size << 8 | u64::from(byte));
        let lsda = self.pointer(&mut augmentation_data(&mut record, cie)?, cie.lsda_encoding)?;
        let Some(start) = start.filter(|_| size != 0) else { return Ok(None) };
        // The frame describes this object's code, even where another's definition of the symbol wins.
        let symbol = &self.object.symbols[start.symbol as usize];
        let Home::Section(section) = symbol.home else { return Ok(None) };
        let offset = symbol.value.wrapping_add_signed(start.addend);
        if offset.checked_add(size).is_none_or(|end| end > self.object.sections[section as usize].size) {
            return Err(invalid("a frame reaches outside its section"));
        }
        Ok(Some(Frame { section, offset, size, cie: *cie, lsda, instructions: self.instructions(record)? }))
    }
}

fn augmentation_data<'a>(record: &mut Bytes<'a>, cie: &Cie<'a>) -> Result<Bytes<'a>, Fault> {
    let len = if cie.augmentation.is_empty() { 0 } else { record.read_uleb128()? };
    Ok(record.split(len as usize)?)
}
