//! What each machine's ABI adds to the ELF object format.

use std::ops::RangeInclusive;

use object::elf;

use crate::InstSet;

#[derive(Debug)]
pub struct ObjectFormat {
    /// The header's `e_machine`. The file's class follows from the size of a pointer.
    pub machine: u16,
    /// The header's `e_flags`, before the inputs add theirs.
    pub flags: u32,
    pub features: FeatureBits,
    /// How to merge the processor-specific GNU properties, by their types.
    pub property_rules: &'static [(RangeInclusive<u32>, PropertyRule)],
    pub attributes: Option<BuildAttributes>,
    /// The bit of `st_other` that marks a function with a calling convention of its own, or zero.
    pub variant_call: u8,
    /// The letter after the `$` of each mapping symbol, and the instructions that start there.
    /// `None` is data.
    pub mapping_symbols: &'static [(u8, Option<InstSet>)],
    /// Whether frames are described in `.ARM.exidx`, by the [opcodes of the EHABI](crate::ehabi),
    /// and not in `.eh_frame`.
    pub has_exception_index: bool,
    /// Whether the medium code model has sections and common symbols of its own: `.lbss` and
    /// `SHN_X86_64_LCOMMON`.
    pub has_large_sections: bool,
    /// Whether the section flag `PURECODE` marks code that holds no data, and so may be
    /// execute-only.
    pub has_pure_code: bool,
    /// Whether GNU ld binds a thread-local export at link time when it would bind other data so.
    pub gnu_ld_binds_tls_locally: bool,
    /// Whether the addend of a relocation that names a GOT slot goes into the slot, rather than
    /// onto its address.
    pub addend_in_slot: bool,
    /// The relocations that take only an address's offset in its page, which loading does not
    /// change.
    pub page_offsets: &'static [elf::RelocationType],
    /// Relocations of code that is not position-independent, with their names, for those that have
    /// no table row.
    pub absolute: &'static [(elf::RelocationType, &'static str)],
}

/// The GNU property that lists an object's protections, and its bits. A bit that the machine lacks
/// is zero.
#[derive(Debug)]
pub struct FeatureBits {
    pub property: u32,
    pub branch_targets: u32,
    pub signed_returns: u32,
    pub shadow_stack: u32,
}

/// How a linker makes the output's GNU property from those of the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PropertyRule {
    /// The bits that every object has.
    And,
    /// The bits that any has.
    Or,
    /// The same, but only if every object has the property.
    OrIfAll,
    Largest,
    /// The objects that have it must agree.
    Same,
    /// It only means something in an executable.
    Ignored,
}

/// The format of an object's `.ARM.attributes` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildAttributes {
    /// The `aeabi` tags, which give the processor and the floating-point ABI. The output has the
    /// section too.
    Aeabi,
    /// The `aeabi_*` subsections, which repeat what GNU properties say.
    Subsections,
}

/// Relocation types with their names.
macro_rules! named {
    ($($name:ident),*) => { &[$((object::elf::$name, stringify!($name))),*] };
}

pub(crate) use named;
