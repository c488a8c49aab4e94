//! The records of `.eh_frame`, which are all that a stripped library says about its functions.

use std::cmp::Reverse;
use std::ops::Range;

use gimli::UnwindSection;
use rustc_hash::FxHashMap;
use sotrim_cfg::RawCie;
use sotrim_elf::eh_frame::{self, CieRecord, EncodedPointer, PointerTarget};
use sotrim_isa::DwarfReg;
use sotrim_isa::linked::CfaRule;

use super::LinkedSection;

pub struct LinkedCie {
    /// Its personality is not filled in yet.
    pub raw: RawCie,
    pub personality: PointerTarget,
}

#[derive(PartialEq, Eq)]
pub struct LinkedFde<'a> {
    pub code: Range<u64>,
    /// An index into [`LinkedFrames::cies`].
    pub cie: usize,
    pub lsda: Option<u64>,
    pub instructions: &'a [u8],
}

impl LinkedFde<'_> {
    /// Whether the frame is that of a function's entry throughout.
    pub fn is_frameless(&self) -> bool {
        self.instructions.iter().all(|&byte| byte == 0)
    }

    /// Whether it has rules before its first `DW_CFA_advance_loc`, as the cold part of a function
    /// does.
    pub fn starts_in_frame(&self) -> bool {
        !matches!(self.instructions.first(), None | Some(0..=4 | 0x40..0x80))
    }
}

#[derive(Default)]
pub struct LinkedFrames<'a> {
    pub cies: Vec<LinkedCie>,
    /// Sorted. None is empty.
    pub fdes: Vec<LinkedFde<'a>>,
    /// Where several FDEs started that differ.
    pub disputed: Vec<u64>,
}

/// `None` if a record is damaged, or has a pointer of a kind that position-independent code does
/// not have.
pub fn parse<'a>(section: &LinkedSection<'a>) -> Option<LinkedFrames<'a>> {
    // Only an absolute pointer has the machine's size, and no such pointer has a target here.
    const POINTER_SIZE: u8 = 8;
    let records = eh_frame::parse(section.bytes, POINTER_SIZE).ok()?;
    let cies = records
        .cies
        .iter()
        .map(|record| cie(section, record))
        .collect::<Option<_>>()?;
    let mut fdes = Vec::with_capacity(records.fdes.len());
    for record in &records.fdes {
        let lsda = match target(section, record.lsda)? {
            PointerTarget::Null => None,
            PointerTarget::Direct(address) => Some(address),
            PointerTarget::Indirect(_) => return None,
        };
        // A linker may leave the record of a discarded function, with no address or no size.
        if let (PointerTarget::Direct(start @ 1..), size @ 1..) =
            (record.start.target(section.address)?, record.size)
        {
            let code = start..start.checked_add(size)?;
            fdes.push(LinkedFde {
                code,
                cie: record.cie,
                lsda,
                instructions: record.instructions.bytes,
            });
        }
    }
    fdes.sort_by_key(|fde| fde.code.start);
    // Linkers that fold identical functions may keep a description for each.
    fdes.dedup();
    // Assembly may describe one function twice. An unwinder takes either, so the fuller one will do.
    let mut disputed = Vec::new();
    for twins in fdes.chunk_by_mut(|one, next| one.code.start == next.code.start) {
        if twins.len() > 1 {
            twins.iter().all(|it| it.lsda.is_none()).then_some(())?;
            twins.sort_by_key(|it| Reverse((it.code.end, it.instructions.len())));
            disputed.push(twins[0].code.start);
        }
    }
    fdes.dedup_by_key(|fde| fde.code.start);
    Some(LinkedFrames {
        cies,
        fdes,
        disputed,
    })
}

/// The rules for the CFA in each FDE that can be read, by the start of its code.
pub fn cfa_rules(section: &LinkedSection, pointer_size: u8) -> FxHashMap<u64, Vec<CfaRule>> {
    let mut frames = gimli::EhFrame::new(section.bytes, gimli::LittleEndian);
    frames.set_address_size(pointer_size);
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address);
    let (mut all, mut context) = (FxHashMap::default(), gimli::UnwindContext::new());
    let mut entries = frames.entries(&bases);
    while let Ok(Some(entry)) = entries.next() {
        let gimli::CieOrFde::Fde(partial) = entry else {
            continue;
        };
        let mut read = || {
            let fde = partial.parse(gimli::EhFrame::cie_from_offset)?;
            let (mut rows, mut rules) = (fde.rows(&frames, &bases, &mut context)?, Vec::new());
            while let Some(row) = rows.next_row()? {
                let sum = match *row.cfa() {
                    gimli::CfaRule::RegisterAndOffset { register, offset } => {
                        Some((DwarfReg(register.0), offset))
                    }
                    gimli::CfaRule::Expression(_) => None,
                };
                rules.push(CfaRule {
                    at: row.start_address(),
                    sum,
                });
            }
            gimli::Result::Ok((fde.initial_address(), rules))
        };
        all.extend(read().ok());
    }
    all
}

fn target(section: &LinkedSection, field: Option<EncodedPointer>) -> Option<PointerTarget> {
    field.map_or(Some(PointerTarget::Null), |field| {
        field.target(section.address)
    })
}

fn cie(section: &LinkedSection, record: &CieRecord) -> Option<LinkedCie> {
    // The writer gives the column one byte.
    let return_column = u8::try_from(record.return_column).ok()?;
    let raw = RawCie {
        code_alignment: record.code_alignment,
        data_alignment: record.data_alignment,
        return_column: DwarfReg(return_column.into()),
        traits: eh_frame::flag_letters(record.augmentation),
        personality: None,
        instructions: record.instructions.bytes.to_vec(),
    };
    Some(LinkedCie {
        raw,
        personality: target(section, record.personality)?,
    })
}
