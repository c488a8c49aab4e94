//! The value of every reference, for one trial layout.

use sotrim_cfg::{BlockId, DataId, IdVec, Marker, Program, Ref, TableId, Target};
use sotrim_isa::{Base, Field, Fixup, Via};

use crate::PlacedTable;
use crate::linkage::{GotPart, GotSlot, Linkage, SlotKey};
use crate::sections::{FileRegion, OutputSections, SectionRole};

pub struct Addresses<'a> {
    pub program: &'a Program,
    pub linkage: &'a Linkage<'a>,
    pub sections: &'a OutputSections,
    pub code_start: u64,
    pub blocks: IdVec<BlockId, u64>,
    pub data: IdVec<DataId, u64>,
    pub tables: IdVec<TableId, Option<PlacedTable>>,
    pub plt: Option<u64>,
    /// One for each of [`Linkage::stubs`].
    pub stubs: Vec<u64>,
    /// Where each [`GotPart`] starts.
    got: [u64; 4],
    /// [`Marker::Got`]
    got_base: u64,
    /// Whether the address of any code tells its instruction set, as that of Thumb code does.
    has_address_tags: bool,
}

impl<'a> Addresses<'a> {
    /// Knows the addresses of data. The code and the jump tables add theirs.
    pub fn new(
        program: &'a Program,
        linkage: &'a Linkage<'a>,
        sections: &'a OutputSections,
    ) -> Addresses<'a> {
        let mut data = program.data.side_table(0);
        for section in &sections.list {
            for &(id, offset) in &section.members {
                data[id] = section.address + offset;
            }
        }
        let [stored, zeroed, lazy] = [
            SectionRole::Got,
            SectionRole::ZeroedGot,
            SectionRole::LazyGot,
        ]
        .map(|role| sections[role].address);
        let mut got = [stored, zeroed, lazy, sections.slide()];
        // An empty section is not aligned, but slots are counted from this in words.
        got[0] = got[0].next_multiple_of(program.convention().pointer_size.into());
        let kept_base = program.rigid.as_ref().and_then(|rigid| rigid.got);
        let (blocks, tables) = (
            program.blocks.side_table(0),
            program.tables.side_table(None),
        );
        let code_start = sections
            .in_region(FileRegion::Code)
            .next()
            .map_or(0, |section| section.address);
        let has_address_tags = program
            .functions
            .values()
            .iter()
            .any(|function| function.set.address_tag() != 0);
        Addresses {
            program,
            linkage,
            sections,
            code_start,
            blocks,
            data,
            tables,
            plt: None,
            stubs: Vec::new(),
            got,
            got_base: kept_base.map_or(got[GotPart::Stored as usize], |base| {
                base + sections.slide()
            }),
            has_address_tags,
        }
    }

    pub fn got(&self) -> u64 {
        self.got_base
    }

    pub fn slot(&self, slot: &GotSlot) -> u64 {
        self.got[slot.part as usize]
            + slot.index * u64::from(self.program.convention().pointer_size)
    }

    pub fn marker(&self, marker: Marker) -> u64 {
        let sections = self.sections;
        let end_of = |region| {
            sections
                .in_region(region)
                .next_back()
                .map_or(0, |section| section.end())
        };
        match marker {
            Marker::FileHeader => self.program.rigid.as_ref().map_or(0, |rigid| rigid.base),
            Marker::Got => self.got(),
            Marker::Dynamic => sections[SectionRole::Dynamic].address,
            Marker::EhFrameHeader => sections[SectionRole::EhFrameHeader].address,
            Marker::UnwindIndexEnd => sections[SectionRole::EhFrameHeader].end(),
            Marker::CodeEnd => end_of(FileRegion::Code),
            Marker::DataStart => sections[SectionRole::LazyGot].address,
            Marker::DataEnd => sections[SectionRole::Zeroed].address,
            Marker::ImageEnd => end_of(FileRegion::Writable),
            Marker::InitArrayStart => sections[SectionRole::InitArray].address,
            Marker::InitArrayEnd => sections[SectionRole::InitArray].end(),
            Marker::FiniArrayStart => sections[SectionRole::FiniArray].address,
            Marker::FiniArrayEnd => sections[SectionRole::FiniArray].end(),
            Marker::TlsStart => sections.tls_start(),
            Marker::SectionStart(id) => sections[SectionRole::Named(id)].address,
            Marker::SectionEnd(id) => sections[SectionRole::Named(id)].end(),
        }
    }

    /// The address of a symbol is that of its PLT entry, or zero if it has none.
    fn target(&self, target: Target) -> u64 {
        match target {
            Target::Block(block) if !self.has_address_tags => self.blocks[block],
            Target::Block(block) => {
                let set = self.program.functions[self.program.blocks[block].function].set;
                self.blocks[block] + u64::from(set.address_tag())
            }
            Target::Data(data) => self.data[data],
            Target::Table(table) => self.tables[table].map_or(0, |placed| placed.address),
            Target::TableBase(table) => self.tables[table].map_or(0, |placed| placed.base),
            Target::Symbol(symbol) => self.linkage.symbols[symbol]
                .stub
                .map_or(0, |stub| self.stubs[stub]),
            Target::Marker(marker) => self.marker(marker),
            Target::Absolute => 0,
        }
    }

    /// Where the thread pointer would be if a thread used the template as its block.
    fn thread_pointer(&self) -> u64 {
        let start = self.sections.tls_start();
        let parts =
            [SectionRole::TlsInitialised, SectionRole::TlsZeroed].map(|role| &self.sections[role]);
        let parts = || parts.iter().filter(|part| part.size > 0);
        let align = parts().map(|part| part.align).fold(1, u64::max);
        match self.program.arch.loader().thread_header {
            Some(size) => start.wrapping_sub(size.next_multiple_of(align)),
            None => parts()
                .map(|part| part.end())
                .fold(start, u64::max)
                .next_multiple_of(align),
        }
    }

    pub fn of(&self, to: &Ref) -> i64 {
        let place = match (SlotKey::of(to), to.via, to.target) {
            (Some(key), ..) => self.slot(self.linkage.slot(&key)) as i64,
            (_, Via::TlsDtpOffset, Target::Symbol(symbol)) => {
                let definition = self.program.symbols[symbol].definition;
                definition
                    .map_or(0, |to| {
                        self.of(&Ref {
                            via: Via::TlsDtpOffset,
                            ..to
                        })
                    })
                    .wrapping_add(to.offset)
            }
            (_, Via::TlsDtpOffset, Target::Absolute) => to.offset,
            (_, Via::TlsDtpOffset, target) => {
                (self.target(target).wrapping_sub(self.sections.tls_start()) as i64)
                    .wrapping_add(to.offset)
            }
            (_, Via::TlsLocalExec, target) => {
                (self.target(target).wrapping_sub(self.thread_pointer()) as i64)
                    .wrapping_add(to.offset)
            }
            (.., target) => (self.target(target) as i64).wrapping_add(to.offset),
        };
        let anchor = to.anchor.map_or(0, |anchor| self.blocks[anchor] as i64);
        place.wrapping_add(to.addend.into()).wrapping_sub(anchor)
    }

    /// The value that [`Isa::encode`](sotrim_isa::Isa::encode) takes.
    pub fn operand(&self, fixup: Fixup, to: &Ref) -> i64 {
        match (fixup.field, fixup.base, to.target) {
            (Field::TableWidth, Base::Got, Target::Table(table)) => self.tables[table]
                .map_or(0, |placed| {
                    (self.of(to) - self.got() as i64) << 8 | i64::from(placed.width)
                }),
            (Field::TableWidth, _, Target::Table(table)) => {
                self.tables[table].map_or(0, |placed| placed.width.into())
            }
            (_, Base::Zero, Target::TableBase(table)) if to.anchor.is_none() => {
                self.of(to) - self.target(Target::Table(table)) as i64
            }
            (_, Base::Got | Base::GotPage, _) => fixup.base.apply(self.of(to), 0, self.got()),
            _ => self.of(to),
        }
    }
}
