//! The unwind records of an object. Their pointers are relocations, so they stay symbolic.

use sotrim_elf::eh_frame::{self, CfiBytes, CieRecord, EhFrameError, EncodedPointer, FdeRecord};

use super::object::{Home, Object};
use super::relocations::Relocation;
use crate::link::Fault;

#[derive(Clone, Copy)]
pub(crate) struct Cie<'a> {
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_column: u16,
    pub augmentation: &'a [u8],
    pub personality: Option<Personality>,
    pub instructions: &'a [u8],
}

impl Cie<'_> {
    /// For ARM's index, which has no CIEs.
    pub const EMPTY: Cie<'static> = Cie {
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
    let records = eh_frame::parse(bytes, object.arch.convention().pointer_size)?;
    let binder = FrameBinder { object, relocations };
    let cies = records.cies.iter().map(|cie| binder.cie(cie)).collect::<Result<Vec<_>, _>>()?;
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
    object: &'b Object<'a>,
    /// Sorted by offset.
    relocations: &'b [Relocation],
}

impl<'a> FrameBinder<'a, '_> {
    fn relocation_in(&self, offset: usize, size: usize) -> Option<Relocation> {
        let (start, end) = (offset as u64, (offset + size) as u64);
        let from = self.relocations.partition_point(|relocation| relocation.offset < start);
        let inside = self.relocations[from..].iter().take_while(|relocation| relocation.offset < end);
        inside.copied().find(|relocation| !relocation.is_dependency())
    }

    /// `None` for a null pointer.
    fn pointer(&self, field: EncodedPointer) -> Option<Relocation> {
        self.relocation_in(field.offset, field.size.into())
    }

    fn instructions(&self, CfiBytes { offset, bytes }: CfiBytes<'a>) -> Result<&'a [u8], Fault> {
        match self.relocation_in(offset, bytes.len()) {
            Some(_) => Err(Fault::Unsupported("an unwind rule in .eh_frame holds an address".to_owned())),
            None => Ok(bytes),
        }
    }

    fn cie(&self, record: &CieRecord<'a>) -> Result<Cie<'a>, Fault> {
        let personality = |field: EncodedPointer| {
            Some(Personality { pointer: self.pointer(field)?, is_indirect: field.encoding.is_indirect() })
        };
        Ok(Cie {
            code_alignment: record.code_alignment,
            data_alignment: record.data_alignment,
            return_column: record.return_column,
            augmentation: record.augmentation,
            personality: record.personality.and_then(personality),
            instructions: self.instructions(record.instructions)?,
        })
    }

    /// `None` for a record that describes no code.
    fn frame(&self, record: &FdeRecord<'a>, cie: Cie<'a>) -> Result<Option<Frame<'a>>, Fault> {
        let (Some(start), size @ 1..) = (self.pointer(record.start), record.size) else { return Ok(None) };
        // The frame describes this object's code, even where another's definition of the symbol wins.
        let symbol = &self.object.symbols[start.symbol as usize];
        let Home::Section(section) = symbol.home else { return Ok(None) };
        let offset = symbol.value.wrapping_add_signed(start.addend);
        if offset.checked_add(size).is_none_or(|end| end > self.object.sections[section as usize].size) {
            return Err(EhFrameError::Invalid("a frame reaches outside its section").into());
        }
        let lsda = record.lsda.and_then(|field| self.pointer(field));
        Ok(Some(Frame { section, offset, size, cie, lsda, instructions: self.instructions(record.instructions)? }))
    }
}
