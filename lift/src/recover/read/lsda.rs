//! Finds the extent of an exception table, and the addresses in it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use sotrim_elf::eh_frame::PointerTarget;
use sotrim_elf::lsda::LsdaReader;

use super::LinkedSection;

#[derive(Clone)]
pub struct LinkedLsda {
    pub bytes: Range<u64>,
    /// The personality routine, if the table starts with the distance to that, as ARM's do.
    pub routine: Option<u64>,
    /// The call sites that have a landing pad, each with the pad's address. Sorted.
    pub landings: Vec<(Range<u64>, u64)>,
    /// The address of each entry of the type table that is in use, and where it points.
    pub types: Vec<(u64, PointerTarget)>,
    /// Of a type's entry.
    pub type_size: u8,
}

/// How a table names the types that it catches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeFormat {
    /// As its header says, and by their numbers in a specification.
    Encoded,
    /// By the distance to a GOT slot, in a specification too.
    Ehabi,
}

/// `None` unless the table has the usual format, and its pads count from the start of `code`.
pub fn parse(
    section: &LinkedSection,
    start: u64,
    code: &Range<u64>,
    format: TypeFormat,
) -> Option<LinkedLsda> {
    // In the other format, no pointer of the machine's size has a target here.
    let pointer_size = if format == TypeFormat::Ehabi { 4 } else { 8 };
    let offset = usize::try_from(start.checked_sub(section.address)?).ok()?;
    let table = LsdaReader::parse(section.bytes, offset, pointer_size)?;
    let (mut landings, mut first_actions) = (Vec::new(), Vec::new());
    for site in table.call_sites()? {
        if site.pad != 0 {
            let [call, pad] = [site.start, site.pad].map(|offset| code.start + u64::from(offset));
            if !code.contains(&pad) {
                return None;
            }
            landings.push((call..call + u64::from(site.size), pad));
        }
        first_actions.extend(site.action);
    }
    landings.sort_by_key(|(range, _)| range.start);

    let (selectors, mut end) = table.follow_actions(first_actions)?;
    let slot_at = |offset: usize| {
        let distance = i32::from_le_bytes(*section.bytes.get(offset..)?.first_chunk()?);
        let slot = (section.address + offset as u64).wrapping_add_signed(distance.into());
        Some(if distance == 0 {
            PointerTarget::Null
        } else {
            PointerTarget::Indirect(slot)
        })
    };
    let (mut types, mut numbers, mut type_size) = (BTreeMap::new(), BTreeSet::new(), 4);
    for selector in selectors {
        if selector > 0 {
            numbers.insert(selector as u64);
        } else if format == TypeFormat::Ehabi {
            let skipped = usize::try_from(selector.unsigned_abs() - 1)
                .ok()?
                .checked_mul(4)?;
            let mut offset = table.types_end?.checked_add(skipped)?;
            while let slot @ PointerTarget::Indirect(_) = slot_at(offset)? {
                types.insert(section.address + offset as u64, slot);
                offset += 4;
            }
            end = end.max(offset + 4);
        } else {
            let (allowed, list_end) = table.specification(selector, usize::MAX)?;
            numbers.extend(allowed);
            end = end.max(list_end);
        }
    }
    if end > section.bytes.len() {
        return None;
    }
    for number in numbers {
        let entry = table
            .type_entry(number)
            .filter(|entry| entry.offset >= table.call_site_bytes.end)?;
        let target = match format {
            TypeFormat::Encoded => entry.target(section.address)?,
            TypeFormat::Ehabi => slot_at(entry.offset)?,
        };
        types.insert(section.address + entry.offset as u64, target);
        type_size = entry.size;
    }
    Some(LinkedLsda {
        bytes: start..section.address + end as u64,
        routine: None,
        landings,
        types: types.into_iter().collect(),
        type_size,
    })
}
