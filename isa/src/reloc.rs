//! Fields that hold addresses. A relocation type is a row of three things: what is named ([`Via`]),
//! what it is counted from ([`Base`]), and which bits take the result ([`Field`]).

use crate::{InstSet, aarch64, arm, x86};

/// How a reference reaches its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Via {
    /// The target's own address.
    Direct,
    /// Any address that runs the target: its own, a PLT entry's or a thunk's.
    Call,
    /// A GOT slot that holds the target's address.
    Got,
    /// A pair of GOT slots with the module and offset of a thread-local variable.
    TlsGeneralDynamic,
    /// A pair of GOT slots for this module's TLS block. The target does not matter.
    TlsLocalDynamic,
    /// A pair of GOT slots with a function that finds the variable, and its argument.
    TlsDescriptor,
    /// A GOT slot with the variable's distance from the thread pointer.
    TlsInitialExec,
    /// The variable's offset in this module's TLS block, which the local dynamic model adds.
    TlsDtpOffset,
    /// The variable's distance from the thread pointer, which a library cannot know.
    TlsLocalExec,
}

/// What a field's value is counted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Zero,
    /// The field's own address. In an [`Op`](crate::Op), wherever the processor counts from.
    Place,
    /// The difference is between the 4 KB pages of the target and the field.
    PlacePage,
    Got,
    /// The start of the GOT's 4 KB page.
    GotPage,
}

impl Base {
    /// The number to store for a field at `place` that names `target`.
    pub fn apply(self, target: i64, place: u64, got: u64) -> i64 {
        const PAGE: i64 = !0xfff;
        match self {
            Base::Zero => target,
            Base::Place => target.wrapping_sub(place as i64),
            Base::PlacePage => (target & PAGE).wrapping_sub(place as i64 & PAGE),
            Base::Got => target.wrapping_sub(got as i64),
            Base::GotPage => target.wrapping_sub(got as i64 & PAGE),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Field {
    /// A little-endian number of this many bytes. Counted from [`Base::Zero`] it is an absolute
    /// address.
    Word(u8),
    /// No bits: the relocation only labels an instruction.
    None,
    /// The load of a jump-table entry. The value is the width of an entry in bytes (1, 2 or 4), and
    /// the instruction becomes an unsigned load of that width with its index scaled to match.
    /// Counted from [`Base::Got`], the load also holds the table's distance from there, and the
    /// value has that times 256 added.
    TableWidth,
    A64(aarch64::Field),
    X86(x86::Field),
    Arm(arm::Field),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fixup {
    pub field: Field,
    pub base: Base,
}

/// One row of a machine's relocation table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RelocKind {
    pub number: u32,
    pub name: &'static str,
    pub via: Via,
    pub fixup: Fixup,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FieldError {
    #[error("the target is out of range")]
    OutOfRange,
    #[error("the target is not aligned for the instruction")]
    Misaligned,
}

/// A machine's relocations, and how they apply to bytes that were not decoded.
pub trait Relocations: Sync {
    /// The supported relocation types, sorted by number. The one that does nothing is left out.
    fn table(&self) -> &'static [RelocKind];

    fn kind(&self, number: u32) -> Option<&'static RelocKind> {
        let table = self.table();
        table
            .binary_search_by_key(&number, |kind| kind.number)
            .ok()
            .map(|index| &table[index])
    }

    /// Whether the instruction that has the bytes `before` its field wants an absolute address,
    /// whatever `kind` says.
    fn wants_absolute(&self, _kind: &RelocKind, _before: &[u8]) -> bool {
        false
    }

    /// How many bytes `field` covers.
    fn field_size(&self, field: Field) -> usize;

    /// Stores `value`, the result of [`Base::apply`], in the field at the start of `bytes`.
    fn write_field(&self, field: Field, bytes: &mut [u8], value: i64) -> Result<(), FieldError>;

    /// The addend that a `REL` relocation keeps in the field at the start of `bytes`. `None` if the
    /// field holds none.
    fn read_addend(&self, field: Field, bytes: &[u8]) -> Option<i64> {
        match field {
            Field::None => Some(0),
            Field::Word(size) => {
                let (&top, low) = bytes.get(..size.into())?.split_last()?;
                Some(low.iter().rev().fold(i64::from(top as i8), |value, &byte| {
                    value << 8 | i64::from(byte)
                }))
            }
            Field::Arm(field) => field.addend(bytes),
            _ => None,
        }
    }

    /// The instruction set that a branch leads to as it stands, on a machine that has several.
    fn branch_set(&self, _field: Field, _bytes: &[u8]) -> Option<InstSet> {
        None
    }

    /// Where the field of a decoded instruction is in its input bytes, and its raw fixup. With
    /// this, a reference that the assembler resolved becomes a relocation of code that stays
    /// opaque. The last part is what to add to the target so that [`Relocations::write_field`]
    /// gives the instruction's own result.
    fn raw_field(&self, instruction: &[u8]) -> Option<(u8, Fixup, i8)>;
}
