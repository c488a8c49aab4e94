//! Code that has data among its instructions, as 32-bit ARM's has literal pools and jump tables.
//!
//! Such code cannot be decoded one instruction at a time. A load means nothing without its literal,
//! and an address may be made by a literal and a later instruction that adds the PC. So the machine
//! reads a whole function, and gives back instructions that do not depend on where they stand.

use std::ops::Range;

use crate::{DecodeError, Fixup, InstSet, Op};

pub trait MixedCode: Sync {
    fn read(&self, function: &FunctionBytes) -> Result<ReadFunction, UnreadableCode>;

    /// Whether `bytes` only pad. After a literal pool, mapping symbols call them data whatever they
    /// hold.
    fn is_padding(&self, bytes: &[u8]) -> bool;
}

/// Part of a section. Offsets count from the start of the section.
pub struct FunctionBytes<'a> {
    pub section: &'a [u8],
    /// The section's address, modulo four.
    pub phase: u32,
    pub bytes: Range<u32>,
    /// Where each mapping symbol is, and the instructions that start there. `None` is data. Sorted.
    pub mapping_symbols: &'a [(u32, Option<InstSet>)],
    /// Those in `bytes`, sorted.
    pub relocations: &'a [(u32, Fixup)],
}

pub struct ReadFunction {
    /// They cover the machine instructions without overlap. Each one that control can enter starts
    /// one of these.
    pub insts: Vec<ReadInst>,
    /// For each relocation, what to add to its target to get the place that the code means.
    pub biases: Vec<i32>,
    /// Pairs of relocations that reach one instruction by different paths. The caller must check
    /// that both of a pair mean the same place.
    pub alike: Vec<(usize, usize)>,
    /// Data whose address the code takes.
    pub constants: Vec<Range<u32>>,
    pub has_data: bool,
}

#[derive(Clone, Debug)]
pub struct ReadInst {
    pub offset: u32,
    pub len: u8,
    pub op: Op,
    pub operand: ReadOperand,
    /// For a branch that reaches far: where it is, and the relocation that could stand for its
    /// distance.
    pub raw: Option<(u32, Fixup)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadOperand {
    None,
    /// An offset in the section, with the [tag](InstSet::address_tag) of the code there.
    Local(i64),
    /// What the relocation with this index names, plus its bias.
    Relocated(usize),
    /// A jump table that follows the instruction.
    Table {
        /// Their offsets in the section.
        cases: Vec<u32>,
        /// Whether the instruction jumps into a row of branches. If not, it reads a distance from
        /// the table.
        is_branches: bool,
    },
    /// An offset in the section that lies in one of [`ReadFunction::constants`].
    Constant(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreadableCode {
    /// With its offset.
    Instruction(DecodeError, u32),
    /// Data that control may run into, or that is not just literals and tables.
    Data,
}
