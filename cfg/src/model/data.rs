//! Runs of bytes that move as a whole: data, and code that is not lifted.

use sotrim_isa::{Fixup, InstSet};

use crate::{InputId, Name, Origin, RawFrame, Ref, SectionId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    /// The input section's name, or the function's for opaque code.
    pub name: Name,
    pub input: Option<InputId>,
    pub placement: Placement,
    pub contents: Contents,
    /// The address is `phase` modulo `align`. A piece of a section keeps its place in the section's
    /// alignment.
    pub align: u32,
    pub phase: u32,
    /// Sorted by offset.
    pub fixups: Vec<DataFixup>,
    pub identity: Identity,
    /// Kept even if nothing refers to it.
    pub retained: bool,
    /// Present exactly when the bytes are executable.
    pub opaque: Option<Box<Opaque>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Contents {
    Bytes(Vec<u8>),
    Zeros(u64),
}

impl Contents {
    pub fn size(&self) -> u64 {
        match self {
            Contents::Bytes(bytes) => bytes.len() as u64,
            Contents::Zeros(size) => *size,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Contents::Bytes(bytes) => Some(bytes),
            Contents::Zeros(_) => None,
        }
    }
}

/// A relocation. In x86 code the reference keeps the bias that the assembler gave it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DataFixup {
    pub offset: u32,
    pub fixup: Fixup,
    pub to: Ref,
}

/// Which part of the output an object belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Placement {
    Code,
    ReadOnly,
    /// One entry of a mergeable section of strings, with its terminator. It is laid out with
    /// `ReadOnly`.
    String,
    /// Read-only once it is relocated.
    Relro,
    Writable,
    Zeroed,
    TlsInitialised,
    TlsZeroed,
    /// These two keep the order of [`Program::data_order`](crate::Program::data_order).
    InitArray,
    FiniArray,
    /// A section that keeps its name, and its members' order and padding: `.init`, notes, and any
    /// section that the program or a tool may look for by name.
    Named(SectionId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedSection {
    pub name: Name,
    /// The section's type and flags as the inputs gave them.
    pub kind: u32,
    pub flags: u64,
}

impl NamedSection {
    /// What a program runs before any constructor.
    pub const PREINIT_ARRAY: &str = ".preinit_array";
    /// A program's copies of the constants of libraries.
    pub const READ_ONLY_COPIES: &str = ".bss.rel.ro";
}

/// Whether the program could notice that something shares its address with something else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Identity {
    /// It could, if the address is taken or exported.
    Significant,
    /// The compiler says that it cannot: a mergeable entry, or a symbol missing from the
    /// address-significance table.
    Insignificant,
}

/// What is known about code that is not lifted. It is assumed to read and write everything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Opaque {
    pub reason: String,
    pub producer: Producer,
    /// Of the first byte.
    pub origin: Origin,
    /// The symbols that the input defines in it, sorted by offset.
    pub labels: Vec<Label>,
    /// Sorted by offset.
    pub frames: Vec<RawFrame>,
}

/// What made an object file, going by its `.comment` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Producer {
    Gcc,
    Llvm,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub name: Name,
    pub offset: u32,
    pub size: u32,
    pub kind: LabelKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LabelKind {
    Function(Identity),
    Object,
    Untyped,
    /// A mapping symbol: instructions of this set start here.
    CodeStarts(InstSet),
    /// A mapping symbol: data starts here.
    DataStarts,
}
