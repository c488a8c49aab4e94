//! Symbolic references.

use sotrim_isa::Via;

use crate::{BlockId, DataId, SectionId, SymbolId, TableId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// Its address has the [tag](sotrim_isa::InstSet::address_tag) of its instruction set.
    Block(BlockId),
    Data(DataId),
    Table(TableId),
    /// The address that a [scaled](crate::TableForm::Scaled) table's entries count from.
    TableBase(TableId),
    /// What the loader finds for a symbol: an import, a definition that can be replaced, or an
    /// ifunc. A reference that is bound at link time names the block or data itself.
    Symbol(SymbolId),
    Marker(Marker),
    /// The addend is the value, wherever the library is loaded.
    Absolute,
}

/// A place that only the layout defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Marker {
    FileHeader,
    Got,
    Dynamic,
    /// The start of the index of the unwind tables: `.eh_frame_hdr` or `.ARM.exidx`.
    EhFrameHeader,
    UnwindIndexEnd,
    CodeEnd,
    /// The start of the data that stays writable.
    DataStart,
    /// The end of the data that the file holds, where zeroed data starts.
    DataEnd,
    ImageEnd,
    InitArrayStart,
    InitArrayEnd,
    FiniArrayStart,
    FiniArrayEnd,
    /// The start of this module's thread-local block.
    TlsStart,
    SectionStart(SectionId),
    SectionEnd(SectionId),
}

/// The address of `target`, or of the slot or stub that `via` names, plus `addend`, less the
/// `anchor`'s address.
///
/// A slot holds the address of `target` plus `offset`. Without a slot `offset` and `addend` would
/// mean the same, so `addend` is then zero. Either may lead outside the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ref {
    pub target: Target,
    pub offset: i64,
    pub via: Via,
    /// Added after the slot or PLT entry is found.
    pub addend: i32,
    /// The first instruction of this block reads the PC, and adds it to the value.
    pub anchor: Option<BlockId>,
}

impl Ref {
    pub const fn new(target: Target, offset: i64, via: Via) -> Ref {
        Ref {
            target,
            offset,
            via,
            addend: 0,
            anchor: None,
        }
    }

    pub const fn direct(target: Target) -> Ref {
        Ref::new(target, 0, Via::Direct)
    }

    /// The operand of a branch, jump or call.
    pub const fn branch(block: BlockId) -> Ref {
        Ref::new(Target::Block(block), 0, Via::Call)
    }

    #[inline]
    pub fn block(&self) -> Option<BlockId> {
        match self.target {
            Target::Block(block) => Some(block),
            _ => None,
        }
    }
}
