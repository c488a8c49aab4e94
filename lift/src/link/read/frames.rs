//! The unwind records of an object. Their pointers are relocations, so they stay symbolic.

use sotrim_elf::eh_frame::{self, CfiBytes, CieRecord, EhFrameError, EncodedPointer, FdeRecord};

use super::object::{ObjectFile, SymbolSection};
use super::relocations::InputRelocation;
use crate::link::InputFault;

#[derive(Clone, Copy)]
pub(crate) struct InputCie<'a> {
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_column: u16,
    pub augmentation: &'a [u8],
    pub personality: Option<Personality>,
    pub instructions: &'a [u8],
}

impl InputCie<'_> {
    /// For ARM's index, which has no CIEs.
    pub const EMPTY: InputCie<'static> = InputCie {
        code_alignment: 1,
        data_alignment: 1,
        return_column: 0,
        augmentation: &[],
        personality: None,
        instructions: &[],
    };
}

#[derive(Clone, Copy)]
pub(crate) struct Personality {
    pub pointer: InputRelocation,
    /// The pointer leads to a word that holds the routine's address.
    pub is_indirect: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct InputFde<'a> {
    pub section: u32,
    pub offset: u64,
    pub size: u64,
    pub cie: InputCie<'a>,
    pub lsda: Option<InputRelocation>,
    pub instructions: &'a [u8],
}

/// The frames of one `.eh_frame` section, apart from those that describe nothing.
pub(crate) fn parse<'a>(
    object: &ObjectFile<'a>,
    bytes: &'a [u8],
    relocations: &[InputRelocation],
) -> Result<Vec<InputFde<'a>>, InputFault> {
    let records = eh_frame::parse(bytes, object.arch.convention().pointer_size)?;
    let binder = FrameBinder {
        object,
        relocations,
    };
    let cies = records
        .cies
        .iter()
        .map(|cie| binder.cie(cie))
        .collect::<Result<Vec<_>, _>>()?;
    let mut frames = Vec::with_capacity(records.fdes.len());
    for fde in &records.fdes {
        if let Some(frame) = binder.frame(fde, cies[fde.cie])? {
            frames.push(frame);
        }
    }
    Ok(frames)
}

/// Matches the fields of the records with the section's relocations.
struct FrameBinder<'a, 'b> {
    object: &'b ObjectFile<'a>,
    /// Sorted by offset.
    relocations: &'b [InputRelocation],
}

impl<'a> FrameBinder<'a, '_> {
    fn relocation_in(&self, offset: usize, size: usize) -> Option<InputRelocation> {
        let (start, end) = (offset as u64, (offset + size) as u64);
        let from = self
            .relocations
            .partition_point(|relocation| relocation.offset < start);
        let inside = self.relocations[from..]
            .iter()
            .take_while(|relocation| relocation.offset < end);
        inside
            .copied()
            .find(|relocation| !relocation.is_dependency())
    }

    /// `None` for a null pointer.
    fn pointer(&self, field: EncodedPointer) -> Option<InputRelocation> {
        self.relocation_in(field.offset, field.size.into())
    }

    fn instructions(
        &self,
        CfiBytes { offset, bytes }: CfiBytes<'a>,
    ) -> Result<&'a [u8], InputFault> {
        match self.relocation_in(offset, bytes.len()) {
            Some(_) => Err(InputFault::Unsupported(
                "an unwind rule in .eh_frame holds an address".to_owned(),
            )),
            None => Ok(bytes),
        }
    }

    fn cie(&self, record: &CieRecord<'a>) -> Result<InputCie<'a>, InputFault> {
        let personality = |field: EncodedPointer| {
            Some(Personality {
                pointer: self.pointer(field)?,
                is_indirect: field.encoding.is_indirect(),
            })
        };
        Ok(InputCie {
            code_alignment: record.code_alignment,
            data_alignment: record.data_alignment,
            return_column: record.return_column,
            augmentation: record.augmentation,
            personality: record.personality.and_then(personality),
            instructions: self.instructions(record.instructions)?,
        })
    }

    /// `None` for a record that describes no code.
    fn frame(
        &self,
        record: &FdeRecord<'a>,
        cie: InputCie<'a>,
    ) -> Result<Option<InputFde<'a>>, InputFault> {
        let (Some(start), size @ 1..) = (self.pointer(record.start), record.size) else {
            return Ok(None);
        };
        // The frame describes this object's code, even where another's definition of the symbol
        // wins.
        let symbol = &self.object.symbols[start.symbol as usize];
        let SymbolSection::Section(section) = symbol.home else {
            return Ok(None);
        };
        let offset = symbol.value.wrapping_add_signed(start.addend);
        if offset
            .checked_add(size)
            .is_none_or(|end| end > self.object.sections[section as usize].size)
        {
            return Err(EhFrameError::Invalid("a frame reaches outside its section").into());
        }
        let lsda = record.lsda.and_then(|field| self.pointer(field));
        Ok(Some(InputFde {
            section,
            offset,
            size,
            cie,
            lsda,
            instructions: self.instructions(record.instructions)?,
        }))
    }
}
