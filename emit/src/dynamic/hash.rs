//! The two hash tables. Both are smaller than linkers usually make them: a step along a GNU chain
//! compares one word that is next to the last, so longer chains cost little time.

use object::elf;

use crate::elf::{Class, Put};

const SYMBOLS_IN_A_GNU_BUCKET: usize = 8;
const SYMBOLS_IN_A_SYSV_BUCKET: usize = 3;
/// Rounded up to a power of two, this lets about one in five lookups of a missing symbol past the
/// filter.
const FILTER_BITS_FOR_A_SYMBOL: u64 = 3;
const FILTER_SHIFT: u32 = 26;

pub fn gnu_buckets(symbols: usize) -> u32 {
    (symbols / SYMBOLS_IN_A_GNU_BUCKET) as u32 | 1
}

/// `hashes` are those of the symbols from index `first` on, which are sorted by bucket.
pub fn gnu_table(class: Class, first: u32, hashes: &[u32]) -> Vec<u8> {
    let bits = class.word as u32 * 8;
    let words = (hashes.len() as u64 * FILTER_BITS_FOR_A_SYMBOL)
        .div_ceil(bits.into())
        .next_power_of_two();
    let count = gnu_buckets(hashes.len());
    let (mut filter, mut buckets) = (vec![0; words as usize], vec![0; count as usize]);
    for (index, &hash) in hashes.iter().enumerate().rev() {
        filter[(hash / bits) as usize % words as usize] |=
            1 << (hash % bits) | 1 << ((hash >> FILTER_SHIFT) % bits);
        buckets[(hash % count) as usize] = first + index as u32;
    }
    let mut out = Vec::new();
    for field in [count, first, words as u32, FILTER_SHIFT] {
        out.put_u32(field);
    }
    for word in filter {
        out.put(class.word, word);
    }
    for bucket in buckets {
        out.put_u32(bucket);
    }
    for (index, &hash) in hashes.iter().enumerate() {
        let ends_chain = hashes
            .get(index + 1)
            .is_none_or(|next| next % count != hash % count);
        out.put_u32(hash & !1 | u32::from(ends_chain));
    }
    out
}

/// `names` are those of all symbols but the null one.
pub fn sysv_table(names: &[&[u8]]) -> Vec<u8> {
    let mut buckets = vec![0; (names.len() / SYMBOLS_IN_A_SYSV_BUCKET) | 1];
    let mut chains = vec![0];
    for (index, name) in (1..).zip(names) {
        let bucket = elf::hash(name) as usize % buckets.len();
        chains.push(std::mem::replace(&mut buckets[bucket], index));
    }
    let counts = [buckets.len() as u32, chains.len() as u32];
    counts
        .iter()
        .chain(&buckets)
        .chain(&chains)
        .flat_map(|word| word.to_le_bytes())
        .collect()
}
