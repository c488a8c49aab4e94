//! Reads an LSDA: the exception table of one function, in the format of gcc's personality routines.
//!
//! ```text
//! header          the encodings, and the distance to the end of the types
//! call sites      a range of code, its landing pad, and its first action
//! actions         chains of selectors: 0 cleans up, N catches type N, -N is a specification
//! types           pointers, numbered backwards from their end
//! specifications  lists of type numbers, each ended by 0
//! ```
//!
//! A table does not give its own size, so all offsets here count from the start of its section.
//! Every function returns `None` for what is damaged or unusual.

use std::collections::BTreeSet;
use std::ops::Range;

use gimli::{DwEhPe, LittleEndian, Reader};

use crate::eh_frame::{ByteReader, EncodedPointer};
use crate::encoding::little_endian;

#[derive(Clone, Debug)]
pub struct LsdaReader<'a> {
    section: &'a [u8],
    pointer_size: u8,
    pub type_encoding: DwEhPe,
    /// Where the types end and the specifications start, if it has either.
    pub types_end: Option<usize>,
    /// The actions start where these end.
    pub call_site_bytes: Range<usize>,
    call_site_encoding: DwEhPe,
}

/// `start` and `pad` count from the start of the function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallSiteRecord {
    pub start: u32,
    pub size: u32,
    /// Zero if exceptions pass on to the caller.
    pub pad: u32,
    /// The offset of its first action. A pad with none only cleans up.
    pub action: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActionRecord {
    pub selector: i64,
    /// The offset of the next action. In a damaged table they may form a loop.
    pub next: Option<usize>,
    /// The offset just after this record.
    pub end: usize,
}

impl<'a> LsdaReader<'a> {
    /// Reads the header at `start`. A table whose pads count from a base of its own is refused.
    pub fn parse(section: &'a [u8], start: usize, pointer_size: u8) -> Option<LsdaReader<'a>> {
        let mut rest = reader_at(section, start)?;
        let pad_base_encoding = DwEhPe(rest.read_u8().ok()?);
        if !pad_base_encoding.is_absent() {
            return None;
        }
        let type_encoding = DwEhPe(rest.read_u8().ok()?);
        let mut types_end = None;
        if !type_encoding.is_absent() {
            let distance = read_size(&mut rest)?;
            types_end = Some((section.len() - rest.len()).checked_add(distance)?);
        }
        let call_site_encoding = DwEhPe(rest.read_u8().ok()?);
        let length = read_size(&mut rest).filter(|&length| length <= rest.len())?;
        let first = section.len() - rest.len();
        let call_site_bytes = first..first + length;
        Some(LsdaReader {
            section,
            pointer_size,
            type_encoding,
            types_end,
            call_site_bytes,
            call_site_encoding,
        })
    }

    pub fn call_sites(&self) -> Option<Vec<CallSiteRecord>> {
        let mut rest = ByteReader::new(&self.section[self.call_site_bytes.clone()], LittleEndian);
        let mut sites = Vec::new();
        while !rest.is_empty() {
            let mut field = || match self.call_site_encoding {
                gimli::DW_EH_PE_uleb128 => u32::try_from(rest.read_uleb128().ok()?).ok(),
                gimli::DW_EH_PE_udata4 => rest.read_u32().ok(),
                gimli::DW_EH_PE_sdata4 => u32::try_from(rest.read_i32().ok()?).ok(),
                gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => {
                    u32::try_from(rest.read_u64().ok()?).ok()
                }
                _ => None,
            };
            let (start, size, pad) = (field()?, field()?, field()?);
            let action = match read_size(&mut rest)? {
                0 => None,
                number => Some(self.call_site_bytes.end.checked_add(number - 1)?),
            };
            sites.push(CallSiteRecord {
                start,
                size,
                pad,
                action,
            });
        }
        Some(sites)
    }

    pub fn action(&self, offset: usize) -> Option<ActionRecord> {
        let mut rest = reader_at(self.section, offset)?;
        let selector = rest.read_sleb128().ok()?;
        let link = self.section.len() - rest.len();
        let next = match rest.read_sleb128().ok()? {
            0 => None,
            distance => Some(link.checked_add_signed(distance.try_into().ok()?)?),
        };
        Some(ActionRecord {
            selector,
            next,
            end: self.section.len() - rest.len(),
        })
    }

    /// The selectors other than 0 in the chains from these actions, and the offset where the actions and
    /// the types end.
    pub fn follow_actions(&self, mut pending: Vec<usize>) -> Option<(BTreeSet<i64>, usize)> {
        let actions_start = self.call_site_bytes.end;
        let mut end = actions_start.max(self.types_end.unwrap_or(0));
        let (mut seen, mut selectors) = (BTreeSet::new(), BTreeSet::new());
        while let Some(offset) = pending.pop() {
            if offset < actions_start {
                return None;
            }
            if !seen.insert(offset) {
                continue;
            }
            let record = self.action(offset)?;
            if record.selector != 0 {
                selectors.insert(record.selector);
            }
            pending.extend(record.next);
            end = end.max(record.end);
        }
        Some((selectors, end))
    }

    /// The numbers of the types that a negative selector allows, if there are fewer than `limit`,
    /// and the offset just after their list. ARM's specifications have another format.
    pub fn specification(&self, selector: i64, limit: usize) -> Option<(Vec<u64>, usize)> {
        let skipped = usize::try_from(selector.unsigned_abs())
            .ok()?
            .checked_sub(1)?;
        let mut rest = reader_at(self.section, self.types_end?.checked_add(skipped)?)?;
        let mut numbers = Vec::new();
        while numbers.len() < limit {
            match rest.read_uleb128().ok()? {
                0 => return Some((numbers, self.section.len() - rest.len())),
                number => numbers.push(number),
            }
        }
        None
    }

    /// The entry of the type with this number. Compilers write four or eight bytes for each.
    pub fn type_entry(&self, number: u64) -> Option<EncodedPointer> {
        let size = EncodedPointer::size_of(self.type_encoding, self.pointer_size)
            .filter(|&size| size >= 4)?;
        let offset = self
            .types_end?
            .checked_sub(usize::try_from(number).ok()?.checked_mul(size.into())?)?;
        let stored = little_endian(self.section.get(offset..)?.get(..size.into())?);
        Some(EncodedPointer {
            offset,
            size,
            encoding: self.type_encoding,
            stored,
        })
    }
}

fn reader_at(section: &[u8], offset: usize) -> Option<ByteReader<'_>> {
    Some(ByteReader::new(section.get(offset..)?, LittleEndian))
}

fn read_size(rest: &mut ByteReader) -> Option<usize> {
    rest.read_uleb128().ok()?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::eh_frame::PointerTarget;

    /// After two other bytes: two call sites, a chain of two actions, two types and a
    /// specification.
    #[rustfmt::skip]
    const SECTION: &[u8] = &[
        9, 9,  0xff, 0x9b, 22,  0x01, 8,
        4, 5, 0, 0,  9, 5, 0x20, 3,
        0x7f, 0,  1, 0x7d,
        0, 0, 0, 0,  0x29, 0, 0, 0,
        2, 1, 0,
    ];

    #[test]
    fn each_part_is_found() {
        let table = LsdaReader::parse(SECTION, 2, 8).unwrap();
        let passes = CallSiteRecord {
            start: 4,
            size: 5,
            pad: 0,
            action: None,
        };
        let lands = CallSiteRecord {
            start: 9,
            size: 5,
            pad: 0x20,
            action: Some(17),
        };
        assert_eq!(table.call_sites(), Some(vec![passes, lands]));
        assert_eq!(
            table.action(17),
            Some(ActionRecord {
                selector: 1,
                next: Some(15),
                end: 19
            })
        );
        assert_eq!(
            table.action(15),
            Some(ActionRecord {
                selector: -1,
                next: None,
                end: 17
            })
        );
        assert_eq!(
            table.specification(-1, 3),
            Some((vec![2, 1], SECTION.len()))
        );
        let target = |number| table.type_entry(number)?.target(0x100);
        assert_eq!(
            [1, 2].map(target),
            [
                Some(PointerTarget::Indirect(0x140)),
                Some(PointerTarget::Null)
            ]
        );
    }

    #[test]
    fn nothing_is_read_past_the_section_or_the_limit() {
        let table = LsdaReader::parse(SECTION, 2, 8).unwrap();
        assert_eq!(
            (table.specification(-1, 2), table.specification(i64::MIN, 9)),
            (None, None)
        );
        assert_eq!(
            (table.type_entry(7), table.type_entry(u64::MAX)),
            (None, None)
        );
        assert_eq!(table.action(SECTION.len() - 1), None);
        assert!(LsdaReader::parse(&SECTION[..14], 2, 8).is_none());
    }
}
