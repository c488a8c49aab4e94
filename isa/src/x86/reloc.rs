//! The relocation types.

use object::elf;

use super::X86;
use crate::{Base, Field, FieldError, Fixup, RelocKind, Relocations, Via};

macro_rules! table {
    ($($name:ident $via:ident $base:ident $size:literal,)*) => {
        &[$(RelocKind {
            number: elf::$name.0,
            name: stringify!($name),
            via: Via::$via,
            fixup: Fixup { field: if $size == 0 { Field::None } else { Field::Word($size) }, base: Base::$base },
        },)*]
    };
}

const TABLE_64: &[RelocKind] = table! {
    R_X86_64_64 Direct Zero 8,
    R_X86_64_PC32 Direct Place 4,
    R_X86_64_GOT32 Got Got 4,
    R_X86_64_PLT32 Call Place 4,
    R_X86_64_GOTPCREL Got Place 4,
    R_X86_64_32 Direct Zero 4,
    R_X86_64_32S Direct Zero 4,
    R_X86_64_16 Direct Zero 2,
    R_X86_64_PC16 Direct Place 2,
    R_X86_64_8 Direct Zero 1,
    R_X86_64_PC8 Direct Place 1,
    R_X86_64_DTPOFF64 TlsDtpOffset Zero 8,
    R_X86_64_TPOFF64 TlsLocalExec Zero 8,
    R_X86_64_TLSGD TlsGeneralDynamic Place 4,
    R_X86_64_TLSLD TlsLocalDynamic Place 4,
    R_X86_64_DTPOFF32 TlsDtpOffset Zero 4,
    R_X86_64_GOTTPOFF TlsInitialExec Place 4,
    R_X86_64_TPOFF32 TlsLocalExec Zero 4,
    R_X86_64_PC64 Direct Place 8,
    R_X86_64_GOTOFF64 Direct Got 8,
    R_X86_64_GOTPC32 Direct Place 4,
    R_X86_64_GOT64 Got Got 8,
    R_X86_64_GOTPCREL64 Got Place 8,
    R_X86_64_GOTPC64 Direct Place 8,
    R_X86_64_GOTPLT64 Got Got 8,
    R_X86_64_PLTOFF64 Call Got 8,
    R_X86_64_GOTPC32_TLSDESC TlsDescriptor Place 4,
    R_X86_64_TLSDESC_CALL TlsDescriptor Zero 0,
    R_X86_64_GOTPCRELX Got Place 4,
    R_X86_64_REX_GOTPCRELX Got Place 4,
};

const TABLE_32: &[RelocKind] = table! {
    R_386_32 Direct Zero 4,
    R_386_PC32 Direct Place 4,
    R_386_GOT32 Got Got 4,
    R_386_PLT32 Call Place 4,
    R_386_GOTOFF Direct Got 4,
    R_386_GOTPC Direct Place 4,
    R_386_TLS_IE TlsInitialExec Zero 4,
    R_386_TLS_GOTIE TlsInitialExec Got 4,
    R_386_TLS_LE TlsLocalExec Zero 4,
    R_386_TLS_GD TlsGeneralDynamic Got 4,
    R_386_TLS_LDM TlsLocalDynamic Got 4,
    R_386_16 Direct Zero 2,
    R_386_PC16 Direct Place 2,
    R_386_8 Direct Zero 1,
    R_386_PC8 Direct Place 1,
    R_386_TLS_LDO_32 TlsDtpOffset Zero 4,
    R_386_TLS_GOTDESC TlsDescriptor Got 4,
    R_386_TLS_DESC_CALL TlsDescriptor Zero 0,
    R_386_GOT32X Got Got 4,
};

/// Stores `value` in all of `bytes` if it fits as a signed number, or as an unsigned one where that
/// is `allowed`.
#[inline]
pub(super) fn store(
    bytes: &mut [u8],
    value: i64,
    unsigned_allowed: bool,
) -> Result<(), FieldError> {
    let bits = bytes.len() as u32 * 8;
    let fits = bits == 64
        || matches!(value >> (bits - 1), 0 | -1)
        || (unsigned_allowed && value >> bits == 0);
    if !fits {
        return Err(FieldError::OutOfRange);
    }
    bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
    Ok(())
}

impl Relocations for X86 {
    fn table(&self) -> &'static [RelocKind] {
        if self.is_64() { TABLE_64 } else { TABLE_32 }
    }

    /// i386 has the same relocation for a slot's distance from the GOT and, with no base register,
    /// for its address.
    fn wants_absolute(&self, kind: &RelocKind, before: &[u8]) -> bool {
        let has_no_base = matches!(before, [.., mod_rm] if mod_rm & 0xc7 == 0x05);
        let is_displacement =
            kind.number == elf::R_386_GOT32X.0 || matches!(before, [.., 0x8b | 0xff, _]);
        !self.is_64() && kind.via == Via::Got && has_no_base && is_displacement
    }

    fn field_size(&self, field: Field) -> usize {
        match field {
            Field::Word(size) => usize::from(size),
            _ => 0,
        }
    }

    fn write_field(&self, field: Field, bytes: &mut [u8], value: i64) -> Result<(), FieldError> {
        match self.field_size(field) {
            0 => Ok(()),
            // A field of one byte may be a branch's, which a value over 127 would send backwards.
            size => store(
                bytes.get_mut(..size).ok_or(FieldError::OutOfRange)?,
                value,
                size > 1,
            ),
        }
    }

    fn raw_field(&self, instruction: &[u8]) -> Option<(u8, Fixup, i8)> {
        let parsed = self.parse(instruction).ok()?;
        let field = parsed.relative_field()?;
        let fixup = Fixup {
            field: Field::Word(field.len() as u8),
            base: Base::Place,
        };
        Some((
            field.start as u8,
            fixup,
            field.start as i8 - parsed.instruction.len() as i8,
        ))
    }
}
