//! String tables with tail merging: a string that ends another one is stored inside it.

use rayon::slice::ParallelSliceMut;
use rustc_hash::FxHashMap;

pub struct StringTable<'a> {
    pub bytes: Vec<u8>,
    offsets: FxHashMap<&'a [u8], u32>,
}

impl<'a> StringTable<'a> {
    pub fn new(strings: impl IntoIterator<Item = &'a [u8]>) -> StringTable<'a> {
        let mut strings: Vec<&[u8]> = strings
            .into_iter()
            .filter(|string| !string.is_empty())
            .collect();
        // In this order a string comes right after one that it is a tail of, if there is any.
        strings.par_sort_unstable_by(|left, right| right.iter().rev().cmp(left.iter().rev()));
        let mut table = StringTable {
            bytes: vec![0],
            offsets: FxHashMap::default(),
        };
        let mut families: Vec<&[&[u8]]> = strings
            .chunk_by(|host, next| host.ends_with(next))
            .collect();
        // Names with a common start compress better side by side.
        families.par_sort_unstable_by_key(|family| family[0]);
        for family in families {
            let end = table.add_unshared(family[0]) as usize + family[0].len();
            let offsets = family
                .iter()
                .map(|&string| (string, (end - string.len()) as u32));
            table.offsets.extend(offsets);
        }
        table.offsets.insert(&[], 0);
        table
    }

    /// Adds a string that a tool may overwrite in place.
    pub fn add_unshared(&mut self, string: &[u8]) -> u32 {
        let offset = self.bytes.len() as u32;
        self.bytes.extend(string);
        self.bytes.push(0);
        offset
    }

    /// Of a string that the table was made with.
    pub fn offset(&self, string: &[u8]) -> u32 {
        self.offsets[string]
    }
}
