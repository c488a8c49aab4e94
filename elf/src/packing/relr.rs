//! RELR: the addresses of relative relocations, at about one bit each.
//!
//! An even word is an address to relocate. An odd word is a bitmap of the 63 words, or 31 in ELF32,
//! that follow those covered so far. So `0x1000, 0b1011` stands for 0x1000, 0x1008 and 0x1018.

use crate::encoding::{Class, Put};

/// The bytes that one bitmap covers.
fn bitmap_reach(class: Class) -> u64 {
    (class.word * 8 - 1) * class.word
}

/// `addresses` are aligned and sorted.
pub fn pack(class: Class, addresses: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let reach = bitmap_reach(class);
    let mut out = Vec::new();
    let mut addresses = addresses.into_iter().peekable();
    while let Some(first) = addresses.next() {
        out.put(class.word, first);
        for base in (first + class.word..).step_by(reach as usize) {
            let mut bitmap = 0;
            while let Some(address) =
                addresses.next_if(|address| (base..base + reach).contains(address))
            {
                bitmap |= 2 << ((address - base) / class.word);
            }
            if bitmap == 0 {
                break;
            }
            out.put(class.word, bitmap | 1);
        }
    }
    out
}

/// The addresses that the words of a table stand for.
pub fn unpack(class: Class, words: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let (mut addresses, mut base) = (Vec::new(), 0u64);
    for word in words {
        if word & 1 == 0 {
            addresses.push(word);
            base = word.wrapping_add(class.word);
        } else {
            let set_bits = (1..8 * class.word).filter(|bit| word >> bit & 1 == 1);
            addresses.extend(set_bits.map(|bit| base.wrapping_add((bit - 1) * class.word)));
            base = base.wrapping_add(bitmap_reach(class));
        }
    }
    addresses
}

#[cfg(test)]
mod tests {
    use object::read::elf::RelrIterator;
    use object::{LittleEndian, elf, pod};

    use super::*;
    use crate::encoding::little_endian;

    #[test]
    fn the_example_of_the_format_reads_as_it_says() {
        assert_eq!(
            unpack(Class { word: 8 }, [0x1000, 0b1011]),
            [0x1000, 0x1008, 0x1018]
        );
    }

    #[test]
    fn random_addresses_read_back_with_this_reader_and_another() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let class = Class {
                word: [4, 8][seed as usize % 2],
            };
            let (mut addresses, mut address) = (Vec::new(), 0);
            let widest_gap = [2, 8, 70, 200][random.usize(..4)];
            for _ in 0..random.usize(..100) {
                address += class.word * random.u64(1..widest_gap);
                addresses.push(address);
            }
            let table = pack(class, addresses.iter().copied());
            assert_eq!(
                unpack(class, table.chunks(class.word as usize).map(little_endian)),
                addresses,
                "{seed}"
            );
            if class.is_64() {
                let words = pod::slice_from_all_bytes(&table).unwrap();
                let theirs = RelrIterator::<elf::FileHeader64<_>>::new(LittleEndian, words);
                assert_eq!(Vec::from_iter(theirs), addresses, "{seed}");
            }
        }
    }
}
