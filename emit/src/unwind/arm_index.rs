//! ARM's `.ARM.exidx` and `.ARM.extab`.
//!
//! An entry of the index gives one frame to all code up to the next entry. A prologue or an
//! epilogue has no true frame in any such index, so an entry runs on, across functions, for as long
//! as the other instructions agree.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sotrim_cfg::{Cfa, Data, Handler, Origin, Ref, Row, RowId, Rule, Unwind};
use sotrim_isa::ehabi::{CANNOT_UNWIND, UnwoundFrame, compact_entry, generic_entry};
use sotrim_isa::{Flow, Via};

use super::eh_frame::resolve;
use super::lsda::{self, Claim, ClaimedValue, claims};
use super::walk::{ThrowOutcome, ThrowSite};
use super::{Blob, DATA_RELATIVE, FieldTarget, PC_RELATIVE, SDATA4, UDATA4, UnwindContext};
use crate::addresses::Addresses;
use crate::code::{Item, OutputCode, UnitBody};
use crate::elf::Put;
use crate::sections::SectionRole;
use crate::{Error, FdeScope, UnwindPrecision};

/// A personality routine reads the call sites from the start, so their number is limited.
const MOST_LANDINGS: usize = 64;

/// An `.eh_frame_hdr` with no entries. Their count also serves as the end of the empty `.eh_frame`
/// that it points at.
const NO_FRAMES: [u8; 12] = [
    1,
    PC_RELATIVE | SDATA4,
    UDATA4,
    DATA_RELATIVE | SDATA4,
    4,
    0,
    0,
    0,
    0,
    0,
    0,
    0,
];

/// The second word of an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IndexWord {
    Word(u32),
    Table(FieldTarget),
}

#[derive(Default)]
pub struct ArmIndex {
    entries: Blob,
    tables: Blob,
    /// Where `tables` points at a personality routine.
    routines: Vec<usize>,
    last: Option<IndexWord>,
    /// Some entry says more than that its code cannot be unwound.
    has_frames: bool,
    shared: FxHashMap<Vec<u8>, usize>,
}

/// Code that one entry will cover.
struct IndexRange {
    start: u64,
    end: u64,
    row: Option<RowId>,
    sites: Vec<ThrowSite>,
    claimed: FxHashMap<Claim, ClaimedValue>,
    landings: usize,
}

/// A jump that the layout added cannot fault, and is not worth an entry of its own.
fn needs_entry(context: &UnwindContext, item: &Item) -> bool {
    let inst = item.inst();
    let is_added_jump = inst.op.flow == Flow::Jump && inst.origin == Origin::NONE;
    let is_exact = context.options.unwind_precision == UnwindPrecision::Instructions;
    inst.unwind != Unwind::DontCare && (inst.op.flow.is_call() || (is_exact && !is_added_jump))
}

impl IndexRange {
    fn add(&mut self, site: ThrowSite) {
        match self.sites.last_mut() {
            Some(last)
                if (last.outcome, site.outcome)
                    == (ThrowOutcome::Propagate, ThrowOutcome::Propagate) =>
            {
                (last.end, last.within.1) = (site.end, site.within.1);
            }
            last => {
                self.landings += usize::from(last.is_some_and(|last| last.outcome != site.outcome));
                self.sites.push(site);
            }
        }
    }

    fn admits(&self, context: &UnwindContext, row: Option<RowId>, site: &ThrowSite) -> bool {
        let agrees = |(claim, meaning)| {
            self.claimed
                .get(&claim)
                .is_none_or(|&known| known == meaning)
        };
        let same_function = self.end > site.within.0;
        let most_landings = if same_function {
            4 * MOST_LANDINGS
        } else {
            MOST_LANDINGS
        };
        row == self.row
            && (same_function || context.options.frames == FdeScope::Fused)
            && self.landings < most_landings
            && site
                .outcome
                .actions()
                .is_none_or(|id| claims(&context.program.actions[id]).all(agrees))
    }
}

fn opcodes(row: &Row) -> Option<Vec<u8>> {
    let Cfa::Offset { base, offset: size } = row.cfa else {
        return None;
    };
    let saved = row.rules.iter().map(|(reg, rule)| {
        if let Rule::At(offset) = rule {
            Some((*reg, *offset))
        } else {
            None
        }
    });
    UnwoundFrame {
        base,
        size,
        saved: saved.collect::<Option<_>>()?,
    }
    .encode()
}

impl ArmIndex {
    pub(super) fn new(context: &UnwindContext, code: &OutputCode) -> Result<ArmIndex, Error> {
        let (mut index, blocks) = (ArmIndex::default(), code.block_offsets());
        let mut open: Option<IndexRange> = None;
        let mut pinned = code
            .pinned
            .iter()
            .flat_map(|pinned| pinned.parts())
            .peekable();
        for unit in code
            .units
            .iter()
            .filter(|unit| !unit.is_constant(context.program))
        {
            while let Some((code, id)) = pinned.next_if(|(code, _)| code.start < unit.offset) {
                index.close(context, open.take())?;
                index.copy(code, &context.program.data[id]);
            }
            if let UnitBody::Opaque(id) = unit.body {
                index.close(context, open.take())?;
                index.copy(
                    unit.offset..unit.offset + unit.body_size,
                    &context.program.data[id],
                );
            }
            let has_handlers = unit
                .items
                .iter()
                .any(|item| item.inst().handler().actions().is_some());
            for item in unit.items.iter().filter(|item| needs_entry(context, item)) {
                let (inst, start) = (item.inst(), unit.offset + u64::from(item.offset));
                let (end, within) = (
                    start + u64::from(item.len),
                    (unit.offset, unit.offset + unit.size),
                );
                let outcome = match inst.handler() {
                    Handler::Propagate | Handler::Never => ThrowOutcome::Propagate,
                    Handler::Unlisted(actions) => ThrowOutcome::Unlisted(actions),
                    Handler::Land {
                        pad,
                        actions,
                        args_size,
                    } => ThrowOutcome::Land {
                        pad: blocks[pad],
                        actions,
                        args_size,
                    },
                };
                let is_call = inst.op.flow.is_call();
                let site = ThrowSite {
                    start,
                    first_needed: if is_call { end - 1 } else { start },
                    end,
                    outcome,
                    within,
                };
                let row = inst.unwind.row();
                if !open
                    .as_ref()
                    .is_some_and(|range| range.admits(context, row, &site))
                {
                    let start = open
                        .as_ref()
                        .map_or(0, |range| range.end)
                        .max(unit.offset - unit.lead);
                    let range = IndexRange {
                        start,
                        end,
                        row,
                        sites: Vec::new(),
                        claimed: FxHashMap::default(),
                        landings: 0,
                    };
                    index.close(context, open.replace(range))?;
                }
                let range = open.as_mut().expect("a range was opened");
                range.end = end;
                range.claimed.extend(
                    outcome
                        .actions()
                        .into_iter()
                        .flat_map(|id| claims(&context.program.actions[id])),
                );
                // A function that had no table let an exception pass from any instruction, as a
                // signal may throw.
                if !has_handlers || (is_call && inst.handler() != Handler::Never) {
                    range.add(site);
                }
            }
        }
        index.close(context, open)?;
        let mut end = code.units.last().map_or(0, |unit| unit.offset + unit.size);
        for (code, id) in pinned {
            end = code.end;
            index.copy(code, &context.program.data[id]);
        }
        // Some unwinders find an entry only if another follows it.
        if end > 0 {
            index.add(end, IndexWord::Word(CANNOT_UNWIND));
        }
        Ok(index)
    }

    fn add(&mut self, start: u64, description: IndexWord) {
        if self.last == Some(description) {
            return;
        }
        self.last = Some(description);
        self.has_frames |= description != IndexWord::Word(CANNOT_UNWIND);
        self.entries.point(4, FieldTarget::Code(start as i64));
        match description {
            IndexWord::Word(word) => self.entries.bytes.put_u32(word),
            IndexWord::Table(table) => self.entries.point(4, table),
        }
    }

    /// Adds the entries of opaque code that has these offsets.
    fn copy(&mut self, code: Range<u64>, data: &Data) {
        let mut covered = 0;
        for frame in data.opaque.iter().flat_map(|opaque| &opaque.frames) {
            if u64::from(frame.offset) > covered {
                self.add(code.start + covered, IndexWord::Word(CANNOT_UNWIND));
            }
            let word = frame
                .instructions
                .first_chunk()
                .map_or(CANNOT_UNWIND, |&bytes| u32::from_le_bytes(bytes));
            // A table counts from its entry's start, so even an equal one needs a new entry.
            if frame.lsda.is_some() {
                self.last = None;
            }
            let table = frame
                .lsda
                .map(|table| IndexWord::Table(FieldTarget::Other(table)));
            self.add(
                code.start + u64::from(frame.offset),
                table.unwrap_or(IndexWord::Word(word)),
            );
            covered = u64::from(frame.offset) + u64::from(frame.size);
        }
        if code.start + covered < code.end {
            self.add(code.start + covered, IndexWord::Word(CANNOT_UNWIND));
        }
    }

    fn close(&mut self, context: &UnwindContext, range: Option<IndexRange>) -> Result<(), Error> {
        let Some(IndexRange {
            start,
            end,
            row,
            sites,
            ..
        }) = range
        else {
            return Ok(());
        };
        let description = match row {
            None => IndexWord::Word(CANNOT_UNWIND),
            Some(row) => {
                let opcodes = opcodes(&context.program.rows[row]);
                let opcodes = opcodes.ok_or(Error::TooLarge(
                    "a frame that ARM's unwind opcodes cannot describe",
                ))?;
                match lsda::encode(context, &sites, start, end)? {
                    Some((personality, table)) => self.with_handlers(personality, &opcodes, &table),
                    None => self.without_handlers(compact_entry(&opcodes)),
                }
            }
        };
        self.add(start, description);
        Ok(())
    }

    fn without_handlers(&mut self, entry: Vec<u8>) -> IndexWord {
        if let Ok(word) = <[u8; 4]>::try_from(&entry[..]) {
            return IndexWord::Word(u32::from_le_bytes(word));
        }
        let offset = *self.shared.entry(entry).or_insert_with_key(|entry| {
            self.tables.bytes.extend(entry);
            self.tables.bytes.len() - entry.len()
        });
        IndexWord::Table(FieldTarget::Lsda(offset))
    }

    fn with_handlers(&mut self, personality: Ref, opcodes: &[u8], table: &Blob) -> IndexWord {
        let offset = self.tables.bytes.len();
        self.routines.push(offset);
        self.tables.point(
            4,
            FieldTarget::Other(Ref {
                via: Via::Call,
                ..personality
            }),
        );
        self.tables.bytes.extend(generic_entry(opcodes));
        self.tables.append(table);
        self.tables
            .bytes
            .resize(self.tables.bytes.len().next_multiple_of(4), 0);
        IndexWord::Table(FieldTarget::Lsda(offset))
    }

    pub fn sizes(&self, with_header: bool) -> Vec<(SectionRole, u64)> {
        vec![
            (SectionRole::EhFrameHeader, self.entries.bytes.len() as u64),
            (SectionRole::ExceptionTables, self.tables.bytes.len() as u64),
            (
                SectionRole::EmptyEhFrameHeader,
                if with_header && self.has_frames {
                    NO_FRAMES.len() as u64
                } else {
                    0
                },
            ),
        ]
    }

    pub fn contents(&self, addresses: &Addresses) -> Result<Vec<(SectionRole, Vec<u8>)>, Error> {
        let mut entries = resolve(addresses, SectionRole::EhFrameHeader, &self.entries)?;
        let mut tables = resolve(addresses, SectionRole::ExceptionTables, &self.tables)?;
        // These distances have 31 bits.
        for pointer in &self.entries.pointers {
            entries[pointer.offset + 3] &= 0x7f;
        }
        for offset in &self.routines {
            tables[offset + 3] &= 0x7f;
        }
        let header = NO_FRAMES[..NO_FRAMES
            .len()
            .min(addresses.sections[SectionRole::EmptyEhFrameHeader].size as usize)]
            .to_vec();
        Ok(vec![
            (SectionRole::EhFrameHeader, entries),
            (SectionRole::ExceptionTables, tables),
            (SectionRole::EmptyEhFrameHeader, header),
        ])
    }
}
