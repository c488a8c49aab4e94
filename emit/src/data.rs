//! The bytes of data and of opaque code, with their fixups applied.

use sotrim_cfg::{DataFixup, DataId};
use sotrim_isa::{Base, Field, FieldError};

use crate::Error;
use crate::addresses::Addresses;
use crate::describe::ReferenceSite;
use crate::linkage::holds_pointer;

/// Makes the field of an object's `fixup`, at the start of `bytes`, name `target`.
pub fn apply(
    addresses: &Addresses,
    id: DataId,
    fixup: &DataFixup,
    target: i64,
    bytes: &mut [u8],
) -> Result<(), FieldError> {
    let place = addresses.data[id] + u64::from(fixup.offset);
    let value = fixup.fixup.base.apply(target, place, addresses.got());
    // A field takes unsigned values too, but a reader extends the sign of a distance.
    let is_distance = fixup.fixup.field == Field::Word(4) && fixup.fixup.base != Base::Zero;
    if is_distance
        && addresses.program.convention().pointer_size == 8
        && i32::try_from(value).is_err()
    {
        return Err(FieldError::OutOfRange);
    }
    addresses
        .program
        .arch
        .relocations()
        .write_field(fixup.fixup.field, bytes, value)
}

/// Writes an object at the start of `out`. `target` gives what its fixup with some index names.
/// Pointers are left to the dynamic relocations.
pub fn write(
    addresses: &Addresses,
    id: DataId,
    out: &mut [u8],
    target: impl Fn(usize, &DataFixup) -> i64,
) -> Result<(), Error> {
    let program = addresses.program;
    let data = &program.data[id];
    let out = &mut out[..data.contents.size() as usize];
    if let Some(bytes) = data.contents.bytes() {
        out.copy_from_slice(bytes);
    }
    for (index, fixup) in data.fixups.iter().enumerate() {
        let field = out.get_mut(fixup.offset as usize..).unwrap_or_default();
        let target = if holds_pointer(program, data, fixup) {
            0
        } else {
            target(index, fixup)
        };
        apply(addresses, id, fixup, target, field).map_err(|cause| {
            ReferenceSite::Data(id, fixup.offset).field_error(program, &fixup.to, cause)
        })?;
    }
    Ok(())
}
