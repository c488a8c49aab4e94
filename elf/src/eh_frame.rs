//! Splits `.eh_frame` into its records: CIEs, which hold what functions have in common, and an FDE
//! for each function.
//!
//! Pointers are left as they are stored. In an object a relocation says what each one names, and in
//! a linked file [`EncodedPointer::target`] does. gimli's parser serves for neither: it resolves
//! pointers itself, and refuses the `B` and `G` augmentations.

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader};

use crate::encoding::little_endian;

pub(crate) type ByteReader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EhFrameError {
    #[error("in .eh_frame: {0}")]
    Invalid(&'static str),
    #[error("in .eh_frame: {0}")]
    Unreadable(#[from] gimli::Error),
}

/// A field in one of the `DW_EH_PE_*` encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EncodedPointer {
    /// Where the field is in its section.
    pub offset: usize,
    pub size: u8,
    pub encoding: DwEhPe,
    /// What it holds, as an unsigned number.
    pub stored: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointerTarget {
    Null,
    Direct(u64),
    /// The word at this address holds it.
    Indirect(u64),
}

impl EncodedPointer {
    /// `None` for an encoding that has no fixed size.
    pub(crate) fn size_of(encoding: DwEhPe, pointer_size: u8) -> Option<u8> {
        match encoding.format() {
            gimli::DW_EH_PE_absptr => Some(pointer_size),
            gimli::DW_EH_PE_udata2 | gimli::DW_EH_PE_sdata2 => Some(2),
            gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_sdata4 => Some(4),
            gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => Some(8),
            _ => None,
        }
    }

    /// Where it leads in a linked file whose section is at `section_address`. `None` unless it is a
    /// distance from its own place, of four or eight bytes, as compilers write it in
    /// position-independent code.
    pub fn target(&self, section_address: u64) -> Option<PointerTarget> {
        if self.encoding.application() != gimli::DW_EH_PE_pcrel {
            return None;
        }
        let distance = match self.encoding.format() {
            gimli::DW_EH_PE_sdata4 => i64::from(self.stored as i32),
            gimli::DW_EH_PE_udata4 | gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => {
                self.stored as i64
            }
            _ => return None,
        };
        if distance == 0 {
            return Some(PointerTarget::Null);
        }
        let address = section_address
            .checked_add(self.offset as u64)?
            .checked_add_signed(distance)?;
        Some(if self.encoding.is_indirect() {
            PointerTarget::Indirect(address)
        } else {
            PointerTarget::Direct(address)
        })
    }
}

/// The call-frame instructions of a record.
#[derive(Clone, Copy, Debug)]
pub struct CfiBytes<'a> {
    /// Where they are in the section.
    pub offset: usize,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub struct CieRecord<'a> {
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_column: u16,
    pub augmentation: &'a [u8],
    pub personality: Option<EncodedPointer>,
    pub instructions: CfiBytes<'a>,
    address_encoding: DwEhPe,
    lsda_encoding: DwEhPe,
}

/// The letters of an augmentation that take no data: `S` for a signal frame, `B` for the second key
/// of pointer authentication, and `G` for a tagged stack.
pub fn flag_letters(augmentation: &[u8]) -> Vec<u8> {
    augmentation
        .iter()
        .copied()
        .filter(|letter| b"SBG".contains(letter))
        .collect()
}

#[derive(Clone, Copy, Debug)]
pub struct FdeRecord<'a> {
    /// An index into [`EhFrame::cies`].
    pub cie: usize,
    pub start: EncodedPointer,
    /// Of the code.
    pub size: u64,
    pub lsda: Option<EncodedPointer>,
    pub instructions: CfiBytes<'a>,
}

/// Both lists are in the order of the section.
#[derive(Debug, Default)]
pub struct EhFrame<'a> {
    pub cies: Vec<CieRecord<'a>>,
    pub fdes: Vec<FdeRecord<'a>>,
}

pub fn parse(section: &[u8], pointer_size: u8) -> Result<EhFrame<'_>, EhFrameError> {
    let reader = RecordReader {
        section: ByteReader::new(section, LittleEndian),
        pointer_size,
    };
    let (mut records, mut cie_offsets) = (EhFrame::default(), Vec::new());
    let mut rest = reader.section;
    while !rest.is_empty() {
        let start = reader.offset_of(rest);
        let length = rest.read_u32()?;
        // `ld -r` may leave a terminator in the middle.
        if length == 0 {
            continue;
        }
        let mut record = rest.split(length as usize)?;
        match record.read_u32()? {
            0 => {
                cie_offsets.push(start);
                records.cies.push(reader.cie(record)?);
            }
            distance => {
                let offset = (start + 4).checked_sub(distance as usize);
                let cie = offset.and_then(|offset| cie_offsets.binary_search(&offset).ok());
                let cie = cie.ok_or(EhFrameError::Invalid("a frame has no CIE"))?;
                records
                    .fdes
                    .push(reader.fde(record, cie, &records.cies[cie])?);
            }
        }
    }
    Ok(records)
}

struct RecordReader<'a> {
    section: ByteReader<'a>,
    pointer_size: u8,
}

impl<'a> RecordReader<'a> {
    fn offset_of(&self, part: ByteReader<'a>) -> usize {
        part.offset_from(self.section)
    }

    fn instructions(&self, rest: ByteReader<'a>) -> CfiBytes<'a> {
        CfiBytes {
            offset: self.offset_of(rest),
            bytes: rest.slice(),
        }
    }

    fn pointer(
        &self,
        record: &mut ByteReader<'a>,
        encoding: DwEhPe,
    ) -> Result<EncodedPointer, EhFrameError> {
        if !matches!(
            encoding.application(),
            gimli::DW_EH_PE_absptr | gimli::DW_EH_PE_pcrel
        ) {
            return Err(EhFrameError::Invalid("a pointer has an unsupported base"));
        }
        let size = EncodedPointer::size_of(encoding, self.pointer_size).ok_or(
            EhFrameError::Invalid("a pointer has an unsupported encoding"),
        )?;
        let field = record.split(size.into())?;
        Ok(EncodedPointer {
            offset: self.offset_of(field),
            size,
            encoding,
            stored: little_endian(field.slice()),
        })
    }

    fn optional_pointer(
        &self,
        record: &mut ByteReader<'a>,
        encoding: DwEhPe,
    ) -> Result<Option<EncodedPointer>, EhFrameError> {
        if encoding.is_absent() {
            Ok(None)
        } else {
            self.pointer(record, encoding).map(Some)
        }
    }

    fn cie(&self, mut record: ByteReader<'a>) -> Result<CieRecord<'a>, EhFrameError> {
        let version = record.read_u8()?;
        let augmentation = record.read_null_terminated_slice()?.slice();
        if !matches!(version, 1 | 3) || !matches!(augmentation, [] | [b'z', ..]) {
            return Err(EhFrameError::Invalid(
                "a CIE has an unknown version or augmentation",
            ));
        }
        let (code_alignment, data_alignment) = (record.read_uleb128()?, record.read_sleb128()?);
        let return_column = if version == 1 {
            record.read_u8()?.into()
        } else {
            record.read_uleb128_u16()?
        };
        let mut data = augmentation_data(&mut record, augmentation)?;
        let mut cie = CieRecord {
            code_alignment,
            data_alignment,
            return_column,
            augmentation,
            personality: None,
            instructions: self.instructions(record),
            address_encoding: gimli::DW_EH_PE_absptr,
            lsda_encoding: gimli::DW_EH_PE_omit,
        };
        for letter in augmentation.iter().skip(1) {
            match letter {
                b'R' => cie.address_encoding = DwEhPe(data.read_u8()?),
                b'L' => cie.lsda_encoding = DwEhPe(data.read_u8()?),
                b'P' => {
                    let encoding = DwEhPe(data.read_u8()?);
                    cie.personality = self.optional_pointer(&mut data, encoding)?;
                }
                b'S' | b'B' | b'G' => {}
                _ => return Err(EhFrameError::Invalid("a CIE has an unknown augmentation")),
            }
        }
        if cie.address_encoding.is_indirect()
            || (cie.lsda_encoding.is_indirect() && !cie.lsda_encoding.is_absent())
        {
            return Err(EhFrameError::Invalid(
                "a pointer to code or to an exception table is indirect",
            ));
        }
        Ok(cie)
    }

    fn fde(
        &self,
        mut record: ByteReader<'a>,
        index: usize,
        cie: &CieRecord,
    ) -> Result<FdeRecord<'a>, EhFrameError> {
        let start = self.pointer(&mut record, cie.address_encoding)?;
        let size = self.pointer(&mut record, cie.address_encoding)?.stored;
        let mut data = augmentation_data(&mut record, cie.augmentation)?;
        let lsda = self.optional_pointer(&mut data, cie.lsda_encoding)?;
        Ok(FdeRecord {
            cie: index,
            start,
            size,
            lsda,
            instructions: self.instructions(record),
        })
    }
}

fn augmentation_data<'a>(
    record: &mut ByteReader<'a>,
    augmentation: &[u8],
) -> gimli::Result<ByteReader<'a>> {
    let len = if augmentation.is_empty() {
        0
    } else {
        record.read_uleb128()?
    };
    record.split(len as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A CIE `zPLRB`, a terminator, and an FDE with an exception table.
    #[rustfmt::skip]
    const SECTION: &[u8] = &[
        25, 0, 0, 0,  0, 0, 0, 0,  1, b'z', b'P', b'L', b'R', b'B', 0,  4, 0x78, 30,
        7,  0x9b, 0x00, 0x01, 0, 0,  0x1b,  0x1b,  0x0c, 31, 0,
        0, 0, 0, 0,
        20, 0, 0, 0,  37, 0, 0, 0,  0xd7, 0xfe, 0xff, 0xff,  0x40, 0, 0, 0,
        4,  0x0e, 0x02, 0, 0,  0x41, 0x0e, 16,
    ];

    #[test]
    fn each_field_is_found_and_resolved() {
        let EhFrame { cies, fdes } = parse(SECTION, 8).unwrap();
        let (&[cie], &[fde]) = (&cies[..], &fdes[..]) else {
            panic!("{cies:?} {fdes:?}")
        };
        assert_eq!(
            (cie.code_alignment, cie.data_alignment, cie.return_column),
            (4, -8, 30)
        );
        assert_eq!(
            (flag_letters(cie.augmentation), cie.instructions.bytes),
            (b"B".to_vec(), &[0x0c, 31, 0][..])
        );
        assert_eq!(
            cie.personality.unwrap().target(0x1000),
            Some(PointerTarget::Indirect(0x1114))
        );
        assert_eq!(
            (fde.start.target(0x1000), fde.size),
            (Some(PointerTarget::Direct(0xf00)), 0x40)
        );
        assert_eq!(
            fde.lsda.unwrap().target(0x1000),
            Some(PointerTarget::Direct(0x1240))
        );
        assert_eq!(SECTION[fde.instructions.offset..], [0x41, 0x0e, 16]);
    }

    #[test]
    fn each_fault_is_named() {
        for (offset, byte, cause) in [
            (8, 2, "unknown version"),
            (13, b'X', "unknown augmentation"),
            (25, 0x9b, "is indirect"),
            (25, 0x3b, "unsupported base"),
            (25, 0x11, "unsupported encoding"),
            (37, 36, "has no CIE"),
            (33, 21, "unexpected end of input"),
        ] {
            let mut section = SECTION.to_vec();
            section[offset] = byte;
            let message = parse(&section, 8).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
