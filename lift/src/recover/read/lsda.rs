//! Finds the extent of an exception table, and the addresses in it.

use std::collections::BTreeSet;
use std::ops::Range;

use gimli::{DwEhPe, constants as dwarf};

use super::Section;
use super::frames::{Cursor, Pointer};

pub struct Lsda {
    pub bytes: Range<u64>,
    /// The code whose exceptions land, each with its pad. Sorted.
    pub landings: Vec<(Range<u64>, u64)>,
    /// Where each type is named, and how.
    pub types: Vec<(u64, Pointer)>,
    /// Of a type's entry.
    pub type_size: u8,
}

/// `None` unless the table has the usual format, and its pads count from the start of `code`.
pub fn parse(section: &Section, start: u64, code: &Range<u64>) -> Option<Lsda> {
    let at = |address| Cursor::new(section, address);
    let mut cursor = at(start)?;
    DwEhPe(cursor.byte()?).is_absent().then_some(())?;
    let type_encoding = DwEhPe(cursor.byte()?);
    let base = if type_encoding.is_absent() { None } else { Some(cursor.unsigned()?.checked_add(cursor.address())?) };
    let (encoding, length) = (DwEhPe(cursor.byte()?), cursor.unsigned()?);
    let mut sites = cursor.split(length)?;
    let (actions, mut pending, mut landings) = (cursor.address(), Vec::new(), Vec::new());
    while !sites.bytes.is_empty() {
        let mut field = || u32::try_from(sites.number(encoding)?).ok().map(u64::from);
        let (offset, size, pad) = (field()?, field()?, field()?);
        if pad != 0 {
            code.contains(&(code.start + pad)).then_some(())?;
            landings.push((code.start + offset..code.start + offset + size, code.start + pad));
        }
        pending.extend(sites.unsigned()?.checked_sub(1).and_then(|offset| actions.checked_add(offset)));
    }
    landings.sort_by_key(|(range, _)| range.start);

    let mut end = actions.max(base.unwrap_or(0));
    let (mut seen, mut numbers) = (BTreeSet::new(), BTreeSet::new());
    while let Some(address) = pending.pop() {
        if !seen.insert(address) {
            continue;
        }
        let mut record = at(address).filter(|_| address >= actions)?;
        match record.signed()? {
            0 => {}
            selector @ 1.. => _ = numbers.insert(selector as u64),
            selector => {
                let mut allowed = at(base?.checked_add(selector.unsigned_abs() - 1)?)?;
                while let number @ 1.. = allowed.unsigned()? {
                    numbers.insert(number);
                }
                end = end.max(allowed.address());
            }
        }
        let link = record.address();
        match record.signed()? {
            0 => {}
            distance => pending.push(link.checked_add_signed(distance)?),
        }
        end = end.max(record.address());
    }
    let type_size = if type_encoding.format() == dwarf::DW_EH_PE_sdata8 { 8 } else { 4 };
    let entry = |number: &u64| {
        let address = base?.checked_sub(number.checked_mul(type_size.into())?).filter(|&it| it >= actions)?;
        let mut cursor = at(address)?;
        Some((address, cursor.pointer(type_encoding)?)).filter(|_| cursor.address() == address + u64::from(type_size))
    };
    let types = numbers.iter().rev().map(entry).collect::<Option<_>>()?;
    (end <= section.range().end).then_some(Lsda { bytes: start..end, landings, types, type_size })
}
