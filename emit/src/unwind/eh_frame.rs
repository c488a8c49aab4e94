//! The records of `.eh_frame`, and its index. No unwinder needs them aligned, so they have no
//! padding.

use rustc_hash::FxHashMap;
use sotrim_cfg::{DataId, RawCie, RawFrame, Ref, Target};
use sotrim_isa::Via;

use super::cfi::{self, without_padding};
use super::walk::{CodeRun, RowPoint};
use super::{
    Blob, DATA_RELATIVE, FieldTarget, INDIRECT, PC_RELATIVE, SDATA2, SDATA4, UDATA4, UnwindContext,
    lsda,
};
use crate::addresses::Addresses;
use crate::elf::{Put, store};
use crate::linkage::Linkage;
use crate::sections::SectionRole;
use crate::{Error, Options};

enum FdeLsda {
    Generated(Blob),
    Kept(Ref),
}

pub struct OutputFde {
    /// What `start` counts from, if that is not the start of all code.
    base: Option<DataId>,
    start: u64,
    size: u64,
    cie: RawCie,
    instructions: Vec<u8>,
    lsda: Option<FdeLsda>,
}

impl OutputFde {
    pub(super) fn fused(
        context: &UnwindContext,
        run: &CodeRun,
        (points, end): (Vec<RowPoint>, u64),
    ) -> Result<OutputFde, Error> {
        let start = points[0].at;
        let sites = run.sites_in(start, end);
        let (personality, table) = lsda::encode(context, sites, start, end)?.unzip();
        let (cie, instructions) = (
            context.rows.cie(personality),
            cfi::encode(&context.rows, &points, sites),
        );
        Ok(OutputFde {
            base: None,
            start,
            size: end - start,
            cie,
            instructions,
            lsda: table.map(FdeLsda::Generated),
        })
    }

    pub fn copied(frame: &RawFrame, unit_offset: u64) -> OutputFde {
        OutputFde {
            base: None,
            start: unit_offset + u64::from(frame.offset),
            size: frame.size.into(),
            cie: RawCie {
                instructions: without_padding(&frame.cie.instructions).to_vec(),
                ..frame.cie.clone()
            },
            instructions: without_padding(&frame.instructions).to_vec(),
            lsda: frame.lsda.map(FdeLsda::Kept),
        }
    }

    /// For code in a rigid image.
    pub fn pinned(frame: &RawFrame, code: DataId) -> OutputFde {
        OutputFde {
            base: Some(code),
            ..OutputFde::copied(frame, 0)
        }
    }

    fn code(&self) -> FieldTarget {
        let start = self.start as i64;
        self.base.map_or(FieldTarget::Code(start), |id| {
            FieldTarget::Other(Ref::new(Target::Data(id), start, Via::Direct))
        })
    }
}

#[derive(Default)]
pub struct FrameWriter(Vec<OutputFde>);

#[derive(Default)]
pub struct EhFrameTables {
    frames: Blob,
    exceptions: Blob,
    /// Each FDE's code and its own offset.
    index: Vec<(FieldTarget, usize)>,
}

impl FrameWriter {
    pub fn add(&mut self, fde: OutputFde) {
        self.0.push(fde);
    }

    /// FDEs with generated exception tables come last, near enough to them for pointers of two
    /// bytes.
    pub fn finish(mut self) -> EhFrameTables {
        let generated = |fde: &OutputFde| match &fde.lsda {
            Some(FdeLsda::Generated(table)) => Some(table.bytes.len()),
            _ => None,
        };
        self.0
            .sort_by_key(|fde| (generated(fde).is_some(), fde.start));
        let with_tables = self
            .0
            .iter()
            .filter_map(|fde| Some((fde.instructions.len(), generated(fde)?)));
        // An upper bound of the distance: the FDEs after one, perhaps each with a CIE, and the
        // tables before its own.
        let distance: usize = with_tables
            .map(|(rules, table)| (rules + 64).max(table))
            .sum();
        let near = if distance < i16::MAX as usize - 1024 {
            2
        } else {
            4
        };

        let mut tables = EhFrameTables::default();
        let mut cies = FxHashMap::default();
        for fde in &self.0 {
            let lsda = match &fde.lsda {
                None => None,
                Some(FdeLsda::Kept(to)) => Some((4, FieldTarget::Other(*to))),
                Some(FdeLsda::Generated(table)) => {
                    let offset = tables.exceptions.bytes.len();
                    tables.exceptions.append(table);
                    Some((near, FieldTarget::Lsda(offset)))
                }
            };
            let lsda_size = lsda.map(|(size, _)| size);
            let cie = *cies
                .entry((&fde.cie, lsda_size))
                .or_insert_with(|| tables.add_cie(&fde.cie, lsda_size));
            tables.add_fde(fde, cie, lsda);
        }
        if !tables.index.is_empty() {
            tables.frames.bytes.put_u32(0);
        }
        tables
    }
}

impl EhFrameTables {
    /// Returns the record's offset.
    fn add_record(&mut self, write: impl FnOnce(&mut Blob)) -> usize {
        let start = self.frames.bytes.len();
        self.frames.bytes.put_u32(0);
        write(&mut self.frames);
        let length = self.frames.bytes.len() - start - 4;
        store(&mut self.frames.bytes[start..], 4, length as u64);
        start
    }

    fn add_cie(&mut self, cie: &RawCie, lsda_size: Option<u8>) -> usize {
        let (mut letters, mut data) = (b"z".to_vec(), Blob::default());
        if let Some(routine) = cie.personality.map(Linkage::personality) {
            letters.push(b'P');
            data.bytes
                .push(PC_RELATIVE | SDATA4 | if routine.via == Via::Got { INDIRECT } else { 0 });
            data.point(4, FieldTarget::Other(routine));
        }
        if let Some(size) = lsda_size {
            letters.push(b'L');
            data.bytes
                .push(PC_RELATIVE | if size == 2 { SDATA2 } else { SDATA4 });
        }
        letters.push(b'R');
        data.bytes.push(PC_RELATIVE | SDATA4);
        self.add_record(|out| {
            out.bytes.put_u32(0);
            out.bytes.push(1);
            out.bytes
                .extend(letters.iter().chain(&cie.traits).chain(&[0]));
            out.bytes.put_uleb(cie.code_alignment);
            out.bytes.put_sleb(cie.data_alignment);
            out.bytes.put(1, cie.return_column.0.into());
            out.bytes.put_uleb(data.bytes.len() as u64);
            out.append(&data);
            out.bytes.extend(&cie.instructions);
        })
    }

    fn add_fde(&mut self, fde: &OutputFde, cie: usize, lsda: Option<(u8, FieldTarget)>) {
        let offset = self.add_record(|out| {
            out.bytes.put_u32((out.bytes.len() - cie) as u32);
            out.point(4, fde.code());
            out.bytes.put(4, fde.size);
            out.bytes.push(lsda.map_or(0, |(size, _)| size));
            if let Some((size, to)) = lsda {
                out.point(size, to);
            }
            out.bytes.extend(&fde.instructions);
            out.bytes.extend(cfi::ending(&fde.instructions));
        });
        self.index.push((fde.code(), offset));
    }

    pub fn sizes(&self, options: &Options) -> [(SectionRole, u64); 3] {
        let has_header =
            options.eh_frame_header && (options.keeps_empty_header || !self.index.is_empty());
        [
            (
                SectionRole::EhFrameHeader,
                if has_header {
                    12 + 8 * self.index.len() as u64
                } else {
                    0
                },
            ),
            (SectionRole::EhFrame, self.frames.bytes.len() as u64),
            (
                SectionRole::ExceptionTables,
                self.exceptions.bytes.len() as u64,
            ),
        ]
    }

    pub fn contents(&self, addresses: &Addresses) -> Result<[(SectionRole, Vec<u8>); 3], Error> {
        let [header, frames] = [SectionRole::EhFrameHeader, SectionRole::EhFrame]
            .map(|role| addresses.sections[role].address);
        let mut index = vec![1, PC_RELATIVE | SDATA4, UDATA4, DATA_RELATIVE | SDATA4];
        // A count of zero also serves as the terminator of an empty `.eh_frame`.
        let first_record = if self.index.is_empty() {
            header + 8
        } else {
            frames
        };
        index.put(4, first_record.wrapping_sub(header + 4));
        index.put(4, self.index.len() as u64);
        let mut entries: Vec<_> = self
            .index
            .iter()
            .map(|(code, fde)| (address_of(addresses, code), *fde))
            .collect();
        entries.sort_unstable();
        for (code, fde) in entries {
            index.put(4, (code as u64).wrapping_sub(header));
            index.put(4, (frames + fde as u64).wrapping_sub(header));
        }
        index.truncate(addresses.sections[SectionRole::EhFrameHeader].size as usize);
        let resolved = |role, blob| Ok((role, resolve(addresses, role, blob)?));
        Ok([
            (SectionRole::EhFrameHeader, index),
            resolved(SectionRole::EhFrame, &self.frames)?,
            resolved(SectionRole::ExceptionTables, &self.exceptions)?,
        ])
    }
}

fn address_of(addresses: &Addresses, pointee: &FieldTarget) -> i64 {
    match pointee {
        FieldTarget::Code(offset) => addresses.code_start as i64 + offset,
        FieldTarget::Lsda(offset) => {
            addresses.sections[SectionRole::ExceptionTables].address as i64 + *offset as i64
        }
        FieldTarget::Other(to) => addresses.of(to),
    }
}

pub(super) fn resolve(
    addresses: &Addresses,
    role: SectionRole,
    blob: &Blob,
) -> Result<Vec<u8>, Error> {
    let mut bytes = blob.bytes.clone();
    for pointer in &blob.pointers {
        let target = address_of(addresses, &pointer.to);
        let distance =
            target.wrapping_sub(addresses.sections[role].address as i64 + pointer.offset as i64);
        if !matches!(distance >> (8 * pointer.size - 1), 0 | -1) {
            return Err(Error::TooLarge(
                "unwind tables that cannot reach what they describe",
            ));
        }
        store(
            &mut bytes[pointer.offset..],
            pointer.size.into(),
            distance as u64,
        );
    }
    Ok(bytes)
}
