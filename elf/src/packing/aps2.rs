//! APS2: Android's packing of relocations of any type.
//!
//! After the magic, every number is signed LEB128: the count, a base address, and then groups. A
//! group has a size and flags, the fields that its members share, and then the other fields of each
//! member. Addresses and addends are differences from those of the relocation before.

use gimli::{EndianSlice, LittleEndian, Reader};

use super::DynamicRelocation;
use crate::encoding::{Class, Put};

const MAGIC: &[u8] = b"APS2";
const SAME_INFO: i64 = 1;
const SAME_STEP: i64 = 2;
const SAME_ADDEND: i64 = 4;
const HAS_ADDENDS: i64 = 8;

pub fn pack(class: Class, has_addends: bool, entries: &[DynamicRelocation]) -> Vec<u8> {
    if entries.is_empty() {
        return Vec::new();
    }
    let mut out = MAGIC.to_vec();
    out.put_sleb(entries.len() as i64);
    out.put_sleb(0);
    let (mut address, mut addend) = (0, 0i64);
    for (flags, members) in groups(class, has_addends, entries) {
        out.put_sleb(members.len() as i64);
        out.put_sleb(flags);
        if flags & SAME_INFO != 0 {
            out.put_sleb(members[0].info(class) as i64);
        }
        for entry in members {
            out.put_sleb(entry.address as i64 - address);
            if flags & SAME_INFO == 0 {
                out.put_sleb(entry.info(class) as i64);
            }
            if flags & HAS_ADDENDS != 0 {
                out.put_sleb(entry.addend.wrapping_sub(addend));
            }
            (address, addend) = (entry.address as i64, entry.addend);
        }
    }
    out
}

/// A run with one type and symbol shares its `r_info`. Runs too short to gain by that are joined.
fn groups(
    class: Class,
    has_addends: bool,
    entries: &[DynamicRelocation],
) -> Vec<(i64, Vec<DynamicRelocation>)> {
    let mut groups: Vec<(i64, Vec<DynamicRelocation>)> = Vec::new();
    for run in entries.chunk_by(|left, right| left.info(class) == right.info(class)) {
        let mut flags = if run.len() > 2 { SAME_INFO } else { 0 };
        if has_addends && run.iter().any(|entry| entry.addend != 0) {
            flags |= HAS_ADDENDS;
        }
        match groups.last_mut() {
            Some((last_flags, members)) if *last_flags == flags && flags & SAME_INFO == 0 => {
                members.extend(run)
            }
            _ => groups.push((flags, run.to_vec())),
        }
    }
    groups
}

/// `None` if the table is damaged, or has more than `most` entries. Members that share every field
/// take no bytes, so the table's size does not bound their number.
pub fn unpack(class: Class, table: &[u8], most: usize) -> Option<Vec<DynamicRelocation>> {
    let mut reader = EndianSlice::new(table.strip_prefix(MAGIC)?, LittleEndian);
    let mut next = || reader.read_sleb128().ok();
    let count = usize::try_from(next()?)
        .ok()
        .filter(|&count| count <= most)?;
    let (mut address, mut addend) = (next()?, 0i64);
    let mut entries = Vec::new();
    while entries.len() < count {
        let members = usize::try_from(next()?)
            .ok()
            .filter(|&members| members <= count - entries.len())?;
        let flags = next()?;
        let has = |flag: i64| flags & flag != 0;
        let shared_step = if has(SAME_STEP) { Some(next()?) } else { None };
        let shared_info = if has(SAME_INFO) { Some(next()?) } else { None };
        if !has(HAS_ADDENDS) {
            addend = 0;
        } else if has(SAME_ADDEND) {
            addend = addend.wrapping_add(next()?);
        }
        for _ in 0..members {
            address = address.wrapping_add(shared_step.or_else(&mut next)?);
            let info = shared_info.or_else(&mut next)?;
            if has(HAS_ADDENDS) && !has(SAME_ADDEND) {
                addend = addend.wrapping_add(next()?);
            }
            let [address, info] = [address, info].map(|field| class.truncate(field as u64));
            entries.push(DynamicRelocation::from_info(class, address, info, addend));
        }
    }
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ELF64: Class = Class { word: 8 };

    fn table(numbers: &[i64]) -> Vec<u8> {
        let mut table = MAGIC.to_vec();
        for &number in numbers {
            table.put_sleb(number);
        }
        table
    }

    #[test]
    fn random_relocations_read_back_and_no_prefix_does() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (class, has_addends) = (
                Class {
                    word: [4, 8][seed as usize % 2],
                },
                seed % 4 < 2,
            );
            let mut entries = Vec::new();
            for _ in 0..random.usize(1..8) {
                let (number, symbol) = (random.u32(1..256), random.u32(..1 << 24));
                let addends = if has_addends && random.bool() {
                    -5000..5000
                } else {
                    0..1
                };
                for _ in 0..random.usize(1..6) {
                    let (address, addend) = (random.u32(..).into(), random.i64(addends.clone()));
                    entries.push(DynamicRelocation {
                        address,
                        number,
                        symbol,
                        addend,
                    });
                }
            }
            let table = pack(class, has_addends, &entries);
            assert_eq!(
                unpack(class, &table, entries.len()),
                Some(entries),
                "{seed}"
            );
            assert_eq!(
                unpack(class, &table[..random.usize(..table.len())], usize::MAX),
                None,
                "{seed}"
            );
        }
    }

    /// lld writes such groups, and `pack` never does.
    #[test]
    fn a_group_may_share_every_field() {
        let table = table(&[
            2,
            0x1000,
            2,
            SAME_INFO | SAME_STEP | SAME_ADDEND | HAS_ADDENDS,
            8,
            5 << 32 | 257,
            -3,
        ]);
        let at = |address| DynamicRelocation {
            address,
            number: 257,
            symbol: 5,
            addend: -3,
        };
        assert_eq!(unpack(ELF64, &table, 2), Some(vec![at(0x1008), at(0x1010)]));
    }

    #[test]
    fn a_few_bytes_cannot_ask_for_any_number_of_entries() {
        assert_eq!(
            unpack(
                ELF64,
                &table(&[1 << 60, 0, 1 << 60, SAME_INFO | SAME_STEP, 8, 8]),
                1000
            ),
            None
        );
        assert_eq!(
            unpack(
                ELF64,
                &table(&[1, 0, 1 << 60, SAME_INFO | SAME_STEP, 8, 8]),
                1000
            ),
            None
        );
    }
}
