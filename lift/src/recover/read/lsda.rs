//! Finds the extent of an exception table, and the addresses in it.

use std::collections::BTreeSet;
use std::ops::Range;

use sotrim_elf::eh_frame::PointerTarget;
use sotrim_elf::lsda::LsdaReader;

use super::LinkedSection;

pub struct LinkedLsda {
    pub bytes: Range<u64>,
    /// The call sites that have a landing pad, each with the pad's address. Sorted.
    pub landings: Vec<(Range<u64>, u64)>,
    /// The address of each entry of the type table that is in use, and where it points.
    pub types: Vec<(u64, PointerTarget)>,
    /// Of a type's entry.
    pub type_size: u8,
}

/// `None` unless the table has the usual format, and its pads count from the start of `code`.
pub fn parse(section: &LinkedSection, start: u64, code: &Range<u64>) -> Option<LinkedLsda> {
    // Only an absolute pointer has the machine's size, and no such pointer has a target here.
    const POINTER_SIZE: u8 = 8;
    let offset = usize::try_from(start.checked_sub(section.address)?).ok()?;
    let table = LsdaReader::parse(section.bytes, offset, POINTER_SIZE)?;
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

    let (type_numbers, end) = follow_actions(&table, first_actions)?;
    if end > section.bytes.len() {
        return None;
    }
    let (mut types, mut type_size) = (Vec::new(), 4);
    for &number in type_numbers.iter().rev() {
        let entry = table
            .type_entry(number)
            .filter(|entry| entry.offset >= table.call_site_bytes.end)?;
        types.push((
            section.address + entry.offset as u64,
            entry.target(section.address)?,
        ));
        type_size = entry.size;
    }
    Some(LinkedLsda {
        bytes: start..section.address + end as u64,
        landings,
        types,
        type_size,
    })
}

/// The numbers of the types that the chains from these actions name, and the offset where the table
/// ends.
fn follow_actions(table: &LsdaReader, mut pending: Vec<usize>) -> Option<(BTreeSet<u64>, usize)> {
    let actions_start = table.call_site_bytes.end;
    let mut end = actions_start.max(table.types_end.unwrap_or(0));
    let (mut seen, mut type_numbers) = (BTreeSet::new(), BTreeSet::new());
    while let Some(offset) = pending.pop() {
        if offset < actions_start {
            return None;
        }
        if !seen.insert(offset) {
            continue;
        }
        let record = table.action(offset)?;
        if record.selector > 0 {
            type_numbers.insert(record.selector as u64);
        } else if record.selector < 0 {
            let (allowed, list_end) = table.specification(record.selector, usize::MAX)?;
            type_numbers.extend(allowed);
            end = end.max(list_end);
        }
        pending.extend(record.next);
        end = end.max(record.end);
    }
    Some((type_numbers, end))
}
