//! An object's GNU properties. On AArch64, build attributes may state them in place of the note.

use std::collections::BTreeMap;

use gimli::{EndianSlice, Reader};
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use crate::link::InputFault;
use crate::link::error::printable;

/// The value for each type.
pub(crate) type Properties = BTreeMap<u32, Vec<u8>>;

pub(crate) const AARCH64_FEATURES: u32 = 0xc000_0000;
/// The platform and the version of its scheme for signing pointers.
pub(crate) const AARCH64_POINTER_AUTHENTICATION: u32 = 0xc000_0001;

/// An object may state one property in several notes, each with some of its bits.
pub(super) fn read_note(
    header: &impl SectionHeader<Endian = LE>,
    bytes: &[u8],
    properties: &mut Properties,
) -> Result<(), InputFault> {
    for note in header.notes(LE, bytes)?.into_iter().flatten() {
        for property in note?.gnu_properties(LE).into_iter().flatten() {
            let property = property?;
            let value = properties
                .entry(property.pr_type().0)
                .or_insert_with(|| property.pr_data().to_vec());
            for (byte, more) in value.iter_mut().zip(property.pr_data()) {
                *byte |= more;
            }
        }
    }
    Ok(())
}

pub(super) fn read_build_attributes(
    bytes: &[u8],
    properties: &mut Properties,
) -> Result<(), InputFault> {
    let subsections =
        subsections(bytes).ok_or_else(|| InputFault::malformed("invalid build attributes"))?;
    for Subsection {
        name,
        is_optional,
        numbers,
    } in subsections
    {
        let (kind, value) = match name {
            b"aeabi_feature_and_bits" => {
                let set = numbers
                    .iter()
                    .filter(|&(&tag, &value)| tag < 32 && value != 0);
                (
                    AARCH64_FEATURES,
                    set.map(|(tag, _)| 1 << tag)
                        .sum::<u32>()
                        .to_le_bytes()
                        .to_vec(),
                )
            }
            b"aeabi_pauthabi" => {
                let pair = match [1, 2].map(|tag| numbers.get(&tag).copied().unwrap_or(0)) {
                    [0, 0] => continue,
                    // The attributes' way to say "invalid", since their two zeros say nothing.
                    [0, 1] => [0, 0],
                    pair => pair,
                };
                (
                    AARCH64_POINTER_AUTHENTICATION,
                    pair.map(u64::to_le_bytes).concat(),
                )
            }
            _ if is_optional || !name.starts_with(b"aeabi") => continue,
            _ => {
                let name = printable(name);
                return Err(InputFault::Unsupported(format!(
                    "it requires the unknown build attributes {name}"
                )));
            }
        };
        if *properties.entry(kind).or_insert_with(|| value.clone()) != value {
            let name = printable(name);
            return Err(InputFault::Unsupported(format!(
                "its GNU properties disagree with its build attributes {name}"
            )));
        }
    }
    Ok(())
}

struct Subsection<'a> {
    name: &'a [u8],
    is_optional: bool,
    /// By tag. A subsection of strings has none.
    numbers: BTreeMap<u64, u64>,
}

fn subsections(bytes: &[u8]) -> Option<Vec<Subsection<'_>>> {
    const HOLDS_NUMBERS: u8 = 0;
    let mut rest = EndianSlice::new(
        bytes
            .strip_prefix(b"A")
            .or(bytes.is_empty().then_some(bytes))?,
        gimli::LittleEndian,
    );
    let mut subsections = Vec::new();
    while !rest.is_empty() {
        let length = rest.read_u32().ok()?.checked_sub(4)?;
        let mut body = rest.split(length as usize).ok()?;
        let name = body.read_null_terminated_slice().ok()?.slice();
        let (is_optional, form) = (body.read_u8().ok()? != 0, body.read_u8().ok()?);
        let mut numbers = BTreeMap::new();
        while form == HOLDS_NUMBERS && !body.is_empty() {
            numbers.insert(body.read_uleb128().ok()?, body.read_uleb128().ok()?);
        }
        subsections.push(Subsection {
            name,
            is_optional,
            numbers,
        });
    }
    Some(subsections)
}
