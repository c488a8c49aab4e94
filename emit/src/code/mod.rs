//! Lays out all executable bytes, and does the branch relaxation.
//!
//! The code is one list of units: lifted functions, opaque sections and the PLT. Each instruction
//! starts in its shortest form, and grows until it reaches its operand. A branch that no form takes
//! far enough goes through thunks.

mod erratum;
mod gaps;
mod inline_tables;
mod item;
mod lower;
mod neighbours;
mod order;
mod pinned;
mod pools;
mod previous;
mod relax;
mod thunks;
mod write;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_cfg::{BlockId, DataId, FunctionId, IdVec, Inst, Program, Ref, Unwind};
use sotrim_isa::stubs::{Plt, PltEntry, PltRequest};
use sotrim_isa::{Flow, InstSet, Memory};

use crate::addresses::Addresses;
use crate::describe::ReferenceSite;
use crate::elf::align_with_phase;
use crate::linkage::{GotPart, Linkage};
use crate::sections::{FileRegion, OutputSections, SectionRole};
use crate::{CodeSegment, Error, Options, UnwindPrecision};

pub use erratum::ErratumScan;
pub use item::Item;
use item::Special;
use pinned::PinnedCode;
pub use previous::{Anchors, Guide};

/// How a block's items differ from its instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BlockEnding {
    Plain,
    Inverted,
    Jump,
    Trap,
}

struct LoweredBlock {
    id: BlockId,
    first_item: u32,
    /// From the start of its unit, when that was last measured.
    offset: u32,
    ending: BlockEnding,
    /// Whether it is not the first, and control does not run into it.
    follows_gap: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnitBody {
    Function(FunctionId),
    Opaque(DataId),
    Plt,
}

/// Code that stays in one piece, and its *island*: the thunks and veneers that follow it.
pub struct LayoutUnit<'a> {
    pub body: UnitBody,
    role: SectionRole,
    set: InstSet,
    align: u32,
    phase: u32,
    /// The least padding before it. See [`add_leads`].
    pub lead: u64,
    /// The least offset of its chain. See [`previous`].
    anchor: u64,
    /// Whether pinned code lies between it and the unit before.
    pub follows_pinned: bool,
    /// From the start of all code.
    pub offset: u64,
    /// Without the island.
    pub body_size: u64,
    pub size: u64,
    /// A function's own, and then those of the island.
    pub items: Vec<Item<'a>>,
    own_items: usize,
    /// The indices of the own items that are [relaxable](Item::is_relaxable).
    relaxable: Vec<u32>,
    /// Whether a length has changed since the items got their offsets.
    needs_measuring: bool,
    blocks: Vec<LoweredBlock>,
    /// Whether control may run off its end, which leaves no room for an island.
    open_ended: bool,
}

impl LayoutUnit<'_> {
    fn new(body: UnitBody, role: SectionRole, set: InstSet, align: u32) -> Self {
        LayoutUnit {
            body,
            role,
            set,
            align,
            phase: 0,
            lead: 0,
            anchor: 0,
            follows_pinned: false,
            offset: 0,
            body_size: 0,
            size: 0,
            items: Vec::new(),
            own_items: 0,
            relaxable: Vec::new(),
            needs_measuring: true,
            blocks: Vec::new(),
            open_ended: false,
        }
    }

    fn of_data(program: &Program, id: DataId, role: SectionRole, set: InstSet) -> Self {
        let data = &program.data[id];
        LayoutUnit {
            phase: data.phase,
            body_size: data.contents.size(),
            ..LayoutUnit::new(UnitBody::Opaque(id), role, set, data.align)
        }
    }

    /// Gives the items and blocks their offsets, and the unit its size.
    fn measure(&mut self) {
        if !self.needs_measuring {
            return;
        }
        self.needs_measuring = false;
        let (own, island) = self.items.split_at_mut(self.own_items);
        if matches!(self.body, UnitBody::Function(_)) {
            self.body_size = lay_out(own, 0);
        }
        for block in &mut self.blocks {
            block.offset = own
                .get(block.first_item as usize)
                .map_or(self.body_size as u32, |item| item.offset);
        }
        self.size = lay_out(island, self.body_size);
    }

    /// Most instructions have no operand, so each round of relaxation need not look at them.
    fn list_relaxable(&mut self) {
        let own = (0..).zip(&self.items[..self.own_items]);
        self.relaxable = own
            .filter(|(_, item)| item.is_relaxable())
            .map(|(index, _)| index)
            .collect();
    }

    fn block_offset(&self, block: &LoweredBlock) -> u64 {
        self.offset + u64::from(block.offset)
    }

    fn holder(&self) -> ReferenceSite {
        match self.body {
            UnitBody::Function(id) => ReferenceSite::Function(id),
            UnitBody::Opaque(id) => ReferenceSite::Data(id, 0),
            UnitBody::Plt => ReferenceSite::Generated(".plt"),
        }
    }
}

/// Places items one after the other from `offset` on, and returns their end.
fn lay_out(items: &mut [Item], mut offset: u64) -> u64 {
    for item in items {
        item.offset = offset.next_multiple_of(item.constraints().align.into()) as u32;
        offset = u64::from(item.offset + item.len);
    }
    offset
}

/// Gives the units their offsets and the sections their sizes. Returns the end.
fn place_units(
    units: &mut [LayoutUnit],
    sections: &mut OutputSections,
    pinned: Option<&PinnedCode>,
) -> u64 {
    let mut end = 0u64;
    // If all functions are pinned, no unit sets this, and an earlier try may have.
    sections[SectionRole::Text].size = 0;
    for run in units.chunk_by_mut(|left, right| left.role == right.role) {
        let role = run[0].role;
        let mut start = if run.iter().any(|unit| unit.size > 0) {
            end.next_multiple_of(sections[role].align)
        } else {
            end
        };
        let mut before = std::mem::replace(&mut end, start);
        for chain in run.chunk_by_mut(|unit, _| unit.open_ended) {
            let wanted = before.max(chain[0].anchor.saturating_sub(chain[0].lead));
            let free = pinned.map_or(wanted, |pinned| pinned.skip(wanted, chain));
            chain[0].follows_pinned = pinned.is_some_and(|it| it.lies_in(before..free));
            end = end.max(free);
            // Only `.text` may have pinned code in it, so the section after it starts later.
            if role != SectionRole::Text && chain[0].follows_pinned {
                start = end.next_multiple_of(sections[role].align);
                sections[SectionRole::Text].size = start;
            }
            for unit in chain {
                unit.offset = if unit.size > 0 {
                    align_with_phase(end + unit.lead, unit.align, unit.phase)
                } else {
                    end
                };
                end = unit.offset.saturating_add(unit.size).min(1 << 56);
            }
            before = end;
        }
        // An empty section has not been aligned.
        end = end.max(start);
        sections[role].size = end - start;
    }
    end
}

/// libgcc finds a frame in ARM's index by the address two bytes before the PC, even after a signal.
/// So a function whose first instruction can fault gets that much padding, if what comes before it
/// has another frame.
fn add_leads(units: &mut [LayoutUnit]) {
    let mut before = None;
    for unit in units {
        let first = unit
            .items
            .first()
            .map(Item::inst)
            .filter(|first| first.unwind.row().is_some());
        let can_fault =
            |inst: &Inst| inst.op.effects.memory != Memory::None || inst.op.flow == Flow::Trap;
        if first.is_some_and(|first| can_fault(first) && before != Some(first.unwind)) {
            unit.lead = 2;
        }
        let mut own = unit
            .items
            .iter()
            .filter(|item| item.is_from_program())
            .map(|it| it.inst().unwind);
        before = match unit.body {
            UnitBody::Function(_) => own.rfind(|&unwind| unwind != Unwind::DontCare).or(before),
            UnitBody::Opaque(_) | UnitBody::Plt => None,
        };
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ItemId {
    unit: usize,
    index: usize,
}

/// Something that refers to an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Referrer {
    Item(ItemId),
    /// The fixup with this index in an opaque unit.
    Fixup {
        unit: usize,
        index: usize,
    },
}

pub struct OutputCode<'a> {
    program: &'a Program,
    options: &'a Options,
    pub units: Vec<LayoutUnit<'a>>,
    pub plt: Plt,
    pub pinned: Option<PinnedCode>,
    far_plt: bool,
    has_filled_gaps: bool,
    /// The thunk that a branch goes to in place of its target.
    routes: FxHashMap<Referrer, ItemId>,
    /// The thunks on the way to each target.
    thunks: FxHashMap<(Ref, InstSet), Vec<ItemId>>,
    /// The erratum's veneer for the instruction at some offset in a unit.
    veneers: FxHashMap<(usize, u64), ItemId>,
    /// Changes whenever an offset does.
    pub generation: u32,
    /// The generation that [`OutputCode::measure`] last saw.
    measured: Option<u32>,
}

impl<'a> OutputCode<'a> {
    /// Takes the members of the code sections.
    pub fn new(
        program: &'a Program,
        options: &'a Options,
        linkage: &Linkage,
        page: u64,
        anchors: Option<&Anchors>,
        sections: &mut OutputSections,
    ) -> OutputCode<'a> {
        let set = program.arch.inst_set();
        let (mut units, mut functions) = (Vec::new(), lower::functions(program));
        if let (Some(reach), CodeSegment::Shared) =
            (program.arch.stubs().near_reach(), options.code_segment)
        {
            functions = neighbours::mingle(
                program,
                reach,
                functions,
                &mut sections[SectionRole::ReadOnly],
            );
        }
        let plt_align = program.arch.stubs().plt_alignment(linkage.guarded()).into();
        let plt = || LayoutUnit::new(UnitBody::Plt, SectionRole::Plt, set, plt_align);
        let mut plt = (!linkage.stubs.is_empty()).then(plt);
        for section in sections
            .list
            .iter_mut()
            .filter(|section| section.region == FileRegion::Code)
        {
            let first = units.len();
            let members = std::mem::take(&mut section.members);
            for (index, &(id, _)) in members.iter().enumerate() {
                let open_ended = section.role != SectionRole::Text && index + 1 < members.len();
                units.push(LayoutUnit {
                    open_ended,
                    ..LayoutUnit::of_data(program, id, section.role, set)
                });
            }
            match section.role {
                SectionRole::Text => {
                    let opaque = units.split_off(first);
                    units.extend(order::merge(
                        program,
                        opaque,
                        std::mem::take(&mut functions),
                    ));
                    if let Some(anchors) = anchors {
                        units.extend(plt.take());
                        anchors.arrange(&mut units);
                    }
                    pools::place(program.arch.stubs(), &mut units);
                    if program.arch.has_exception_index()
                        && options.unwind_precision == UnwindPrecision::Instructions
                    {
                        add_leads(&mut units[first..]);
                    }
                }
                SectionRole::Plt => units.extend(plt.take()),
                _ => {}
            }
            section.align = units[first..]
                .iter()
                .map(|unit| unit.align.into())
                .fold(1, u64::max);
        }
        units
            .par_iter_mut()
            .with_min_len(256)
            .for_each(LayoutUnit::list_relaxable);
        OutputCode {
            program,
            options,
            units,
            plt: Plt::default(),
            pinned: PinnedCode::of(program, page),
            far_plt: false,
            has_filled_gaps: anchors.is_some(),
            routes: FxHashMap::default(),
            thunks: FxHashMap::default(),
            veneers: FxHashMap::default(),
            generation: 0,
            measured: None,
        }
    }

    /// Gives every unit its offset, and the code sections their sizes.
    pub fn measure(&mut self, sections: &mut OutputSections) -> Result<(), Error> {
        if self.measured == Some(self.generation) {
            return Ok(());
        }
        self.measured = Some(self.generation);
        self.units
            .par_iter_mut()
            .with_min_len(256)
            .for_each(LayoutUnit::measure);
        let Some(pinned) = &mut self.pinned else {
            place_units(&mut self.units, sections, None);
            return Ok(());
        };
        let align = self
            .units
            .iter()
            .map(|unit| unit.align.into())
            .fold(1, u64::max);
        pinned.fit(align, |pinned| {
            place_units(&mut self.units, sections, Some(pinned))
        });
        sections.start_among_pinned = Some(pinned.start);
        if pinned.has_room() {
            Ok(())
        } else {
            Err(Error::TooLarge(
                "no room for its code beside that which cannot move",
            ))
        }
    }

    /// Adds the addresses of blocks, opaque code and PLT entries. Returns whether the PLT's size
    /// changed.
    pub fn locate(&mut self, addresses: &mut Addresses) -> Result<bool, Error> {
        let start = addresses.code_start;
        for unit in &self.units {
            for block in &unit.blocks {
                addresses.blocks[block.id] = start + unit.block_offset(block);
            }
            if let UnitBody::Opaque(id) = unit.body {
                addresses.data[id] = start + unit.offset;
            }
        }
        let Some(unit) = self
            .units
            .iter_mut()
            .rfind(|unit| unit.body == UnitBody::Plt)
        else {
            return Ok(false);
        };
        let linkage = addresses.linkage;
        let entries = linkage.stubs.iter().map(|stub| {
            let slot = &linkage.slots[stub.slot];
            PltEntry {
                slot: addresses.slot(slot),
                lazy: slot.part == GotPart::Lazy,
                address_taken: stub.address_taken,
            }
        });
        let mut request = PltRequest {
            entries: &entries.collect::<Vec<_>>(),
            address: (start + unit.offset).next_multiple_of(unit.align.into()),
            got: addresses.got(),
            lazy_got: addresses.sections[SectionRole::LazyGot].address,
            guarded: linkage.guarded(),
            far: self.far_plt,
        };
        let stubs = self.program.arch.stubs();
        let near = stubs.plt(&request);
        self.far_plt |= near.is_err();
        request.far = self.far_plt;
        self.plt = near
            .or_else(|_| stubs.plt(&request))
            .map_err(|_| Error::TooLarge("its GOT out of the PLT's reach"))?;
        addresses.plt = Some(request.address);
        addresses.stubs = self
            .plt
            .stubs
            .iter()
            .map(|&offset| request.address + u64::from(offset))
            .collect();
        let resized = unit.body_size != self.plt.bytes.len() as u64;
        unit.body_size = self.plt.bytes.len() as u64;
        unit.needs_measuring |= resized;
        self.generation += u32::from(resized);
        Ok(resized)
    }

    pub fn block_offsets(&self) -> IdVec<BlockId, u64> {
        let mut offsets = self.program.blocks.side_table(0);
        for unit in &self.units {
            for block in &unit.blocks {
                offsets[block.id] = unit.block_offset(block);
            }
        }
        offsets
    }

    /// Where a branch to an item goes.
    fn item_target(&self, addresses: &Addresses, id: ItemId) -> i64 {
        let tag = self.units[id.unit].items[id.index]
            .inst()
            .op
            .set
            .address_tag();
        (addresses.code_start + self.item_offset(id) + u64::from(tag)) as i64
    }

    fn item_offset(&self, id: ItemId) -> u64 {
        let unit = &self.units[id.unit];
        unit.offset + u64::from(unit.items[id.index].offset)
    }
}
