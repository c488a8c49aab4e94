//! Names that a compiler has cut up. For a local array, or in place of `strcpy`, it stores a string
//! from immediates and vector constants:
//!
//! ```text
//! movabs rax, "dev_set_"
//! movabs rdx, "et_power"
//! ```
//!
//! A name counts if the pieces of one module can cover it.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::{Found, Names, is_name_byte};

/// A longer one is several of these.
pub type Immediate = [u8; 4];
type Vector = [u8; 8];

/// At either end, so few bytes may be stored in a way that does not show.
pub const LOOSE_BYTES: usize = size_of::<Immediate>() - 1;

#[derive(Default)]
pub struct Pieces {
    pub immediates: FxHashSet<Immediate>,
    vectors: FxHashSet<Vector>,
    /// Whole strings that are too short for an [`Immediate`].
    pub short_strings: FxHashSet<Vec<u8>>,
}

impl Pieces {
    /// One that the code surely builds, so that even two bytes of it mean something.
    pub fn add_constant(&mut self, constant: &[u8]) {
        self.add_immediates(constant);
        let length = constant.iter().take_while(|&&it| is_name_byte(it)).count();
        if length <= LOOSE_BYTES && constant[length..].iter().all(|&byte| byte == 0) {
            self.short_strings.insert(constant[..length].into());
        }
    }

    pub fn add_immediates(&mut self, code: &[u8]) {
        for run in code.split(|&byte| !is_name_byte(byte)) {
            self.immediates.extend(run.array_windows());
        }
    }

    /// A constant is aligned in the file as it is in memory.
    pub fn add_vectors(&mut self, file: &[u8], range: Range<usize>) {
        let start = range.start.next_multiple_of(size_of::<Vector>());
        let aligned = file.get(start..range.end).unwrap_or_default().as_chunks().0;
        let is_text = |vector: &&Vector| vector.iter().all(|&byte| is_name_byte(byte));
        self.vectors.extend(aligned.iter().filter(is_text));
    }

    fn spell(&self, name: &[u8]) -> bool {
        let mut covered = 0;
        for start in 0..name.len() {
            let rest = &name[start..];
            if start > covered.max(LOOSE_BYTES) {
                break;
            }
            if start <= covered
                && rest
                    .first_chunk()
                    .is_some_and(|it| self.vectors.contains(it))
            {
                covered = start + size_of::<Vector>();
            } else if rest
                .first_chunk()
                .is_some_and(|it| self.immediates.contains(it))
            {
                covered = covered.max(start + size_of::<Immediate>());
            }
        }
        covered > 0 && covered + LOOSE_BYTES >= name.len()
    }
}

impl Names<'_> {
    pub(super) fn find_spelt(&self, pieces: &Pieces, found: Found) {
        let by_immediate = pieces
            .immediates
            .iter()
            .filter_map(|it| self.by_early_bytes.get(it));
        let by_vector = pieces.vectors.iter().flat_map(|it| self.starting_with(it));
        for index in by_immediate.flatten().copied().chain(by_vector) {
            if pieces.spell(self.sorted[index]) {
                found(index);
            }
        }
    }

    pub(super) fn starting_with(&self, start: &[u8]) -> Range<usize> {
        let first = self.sorted.partition_point(|&name| name < start);
        first..first + self.sorted[first..].partition_point(|name| name.starts_with(start))
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::found_by;
    use super::Pieces;

    fn spelt(code: &[u8], data: &[u8]) -> String {
        let mut pieces = Pieces::default();
        pieces.add_immediates(code);
        pieces.add_vectors(data, 0..data.len());
        let exports = "dev_set_power dev_set_speed dev_set_power_of_every_port";
        found_by(exports, |names, found| names.find_spelt(&pieces, found))
    }

    #[test]
    fn pieces_may_overlap_and_leave_a_short_tail() {
        assert_eq!(spelt(b"\xb8et_power\x48\xbadev_set_", b""), "dev_set_power");
        assert_eq!(spelt(b"spee\xc7set_\xc7dev_\xc7d", b""), "dev_set_speed");
        assert_eq!(spelt(b"dev_set_", b""), "");
    }

    #[test]
    fn a_vector_counts_only_where_it_is_aligned() {
        let long = "dev_set_power_of_every_port";
        assert_eq!(spelt(b"_every_p", b"dev_set_power_of"), long);
        assert_eq!(spelt(b"_every_p", b"\0dev_set_power_of"), "");
    }
}
