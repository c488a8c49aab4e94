//! Where everything ended up, for the verifier, reports and debug information.

use std::ops::Range;

use sotrim_cfg::{
    BlockId, DataId, FunctionId, IdVec, Marker, Name, Span, SymbolId, TableId, Target,
};
use sotrim_isa::{InstSet, Via};

use crate::addresses::Addresses;
use crate::code::OutputCode;
use crate::linkage::SlotKey;

/// Addresses count from the library's load address. An entity that is not in the output has `None`.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The code is not as far from its data as in [`Options::previous`](crate::Options::previous).
    pub strays_from_previous: bool,
    pub functions: IdVec<FunctionId, Option<Span>>,
    pub blocks: IdVec<BlockId, Option<PlacedBlock>>,
    /// See [`Layout::insts_of`].
    pub insts: Vec<Span>,
    /// Thread-local data has its address in the block's template, which starts at
    /// [`Marker::TlsStart`].
    pub data: IdVec<DataId, Option<u64>>,
    pub tables: IdVec<TableId, Option<PlacedTable>>,
    pub markers: Vec<(Marker, u64)>,
    pub slots: Vec<PlacedSlot>,
    pub stubs: Vec<Stub>,
    pub thunks: Vec<Thunk>,
    pub erratum_fixes: Vec<ErratumFix>,
    /// Literals and inline jump tables, with the instruction set of the code around them.
    pub data_in_code: Vec<(Span, InstSet)>,
    /// Under their usual names, whether or not the file has a header for each.
    pub sections: Vec<(Name, Span)>,
}

impl Layout {
    /// One span for each of the block's instructions.
    pub fn insts_of(&self, block: BlockId) -> &[Span] {
        self.blocks[block]
            .as_ref()
            .map_or(&[], |placed| &self.insts[placed.insts.clone()])
    }

    pub fn marker(&self, marker: Marker) -> Option<u64> {
        self.markers
            .iter()
            .find(|pair| pair.0 == marker)
            .map(|pair| pair.1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacedBlock {
    pub address: u64,
    pub insts: Range<usize>,
    pub exit: BlockExit,
}

/// What the layout did at the end of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockExit {
    /// Nothing: the block has no `next`, or that follows it.
    Plain,
    /// The final branch has the opposite condition and goes to `next`. The block that it took
    /// follows.
    Inverted,
    /// A jump to `next` was added.
    Jump(Span),
    /// A trap was added, because the function would have been empty.
    Trap(Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlacedTable {
    pub address: u64,
    /// Of one entry, in bytes.
    pub width: u8,
    /// What the entries count from.
    pub base: u64,
}

/// A GOT slot, or the first of a pair. `via` is [`Via::Call`] for one that only calls go through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PlacedSlot {
    pub via: Via,
    pub target: Target,
    pub offset: i64,
    pub address: u64,
}

/// A PLT entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stub {
    pub symbol: SymbolId,
    pub address: u64,
    pub slot: u64,
    /// The stub stands for the symbol's address everywhere: the symbol is an ifunc that code names
    /// directly.
    pub canonical: bool,
}

/// A plain jump, which a branch goes through to get further than it could.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thunk {
    pub span: Span,
    pub set: InstSet,
    /// The branch's target, or the next thunk on the way.
    pub destination: u64,
}

/// An instruction that was replaced: by a jump to a veneer that runs it and jumps back, or, if it
/// is an `adrp`, by an `adr` of the same page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ErratumFix {
    pub address: u64,
    pub veneer: Option<u64>,
}

pub(crate) fn record(
    addresses: &Addresses,
    code: &OutputCode,
    erratum_fixes: Vec<ErratumFix>,
) -> Layout {
    use Marker::*;
    let (program, linkage) = (addresses.program, addresses.linkage);
    let fixed = [
        FileHeader,
        Got,
        Dynamic,
        EhFrameHeader,
        UnwindIndexEnd,
        CodeEnd,
        DataStart,
        DataEnd,
        ImageEnd,
        TlsStart,
    ];
    let arrays = [InitArrayStart, InitArrayEnd, FiniArrayStart, FiniArrayEnd];
    let named = program
        .sections
        .ids()
        .flat_map(|id| [SectionStart(id), SectionEnd(id)]);
    let slots = linkage.slots.iter().map(|slot| {
        let SlotKey {
            via,
            target,
            offset,
        } = slot.key;
        PlacedSlot {
            via,
            target,
            offset,
            address: addresses.slot(slot),
        }
    });
    let stubs = linkage
        .stubs
        .iter()
        .zip(&addresses.stubs)
        .map(|(stub, &address)| Stub {
            symbol: stub.symbol,
            address,
            slot: addresses.slot(&linkage.slots[stub.slot]),
            canonical: linkage.symbols[stub.symbol].canonical,
        });
    let sections = addresses
        .sections
        .list
        .iter()
        .filter(|section| section.size > 0);
    let mut layout = Layout {
        strays_from_previous: addresses.sections.strays_from_previous,
        data: addresses
            .data
            .iter()
            .map(|(id, &address)| linkage.has_data[id].then_some(address))
            .collect(),
        tables: addresses.tables.clone(),
        markers: fixed
            .into_iter()
            .chain(arrays)
            .chain(named)
            .map(|marker| (marker, addresses.marker(marker)))
            .collect(),
        slots: slots.collect(),
        stubs: stubs.collect(),
        erratum_fixes,
        sections: sections
            .map(|part| {
                (
                    part.name.clone(),
                    Span {
                        address: part.address,
                        size: part.size,
                    },
                )
            })
            .collect(),
        ..Layout::default()
    };
    code.record(addresses, &mut layout);
    layout
}
