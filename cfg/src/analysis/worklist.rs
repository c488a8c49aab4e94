//! The places that a data-flow analysis has yet to visit.
//!
//! It sweeps them in order, again and again, and skips those that are not listed. A chain of cycles
//! takes as many sweeps as it has links, so finding the next listed place must not take time with
//! the length of the gap.

const BITS: usize = u64::BITS as usize;

pub struct Worklist {
    /// Level 0 has a bit for each place. Each level above has a bit for each word below that is not
    /// zero.
    levels: Vec<Vec<u64>>,
    /// The first place that the current sweep has not passed.
    ahead: usize,
}

impl Worklist {
    /// With all places below `count` listed.
    pub fn full(mut count: usize) -> Worklist {
        let mut levels = Vec::new();
        loop {
            let mut words = vec![u64::MAX; count / BITS];
            if !count.is_multiple_of(BITS) {
                words.push((1 << (count % BITS)) - 1);
            }
            count = words.len();
            levels.push(words);
            if count <= 1 {
                return Worklist { levels, ahead: 0 };
            }
        }
    }

    #[inline]
    pub fn push(&mut self, mut place: usize) {
        for words in &mut self.levels {
            let word = &mut words[place / BITS];
            let was_empty = *word == 0;
            *word |= 1 << (place % BITS);
            if !was_empty {
                return;
            }
            place /= BITS;
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<usize> {
        let place = self
            .first_from(0, self.ahead)
            .or_else(|| self.first_from(0, 0))?;
        self.ahead = place + 1;
        let mut bit = place;
        for words in &mut self.levels {
            words[bit / BITS] &= !(1 << (bit % BITS));
            if words[bit / BITS] != 0 {
                break;
            }
            bit /= BITS;
        }
        Some(place)
    }

    /// The first bit of a level that is set, from `start` on.
    fn first_from(&self, level: usize, start: usize) -> Option<usize> {
        let words = self.levels.get(level)?;
        let rest_of_word = words.get(start / BITS)? >> (start % BITS);
        if rest_of_word != 0 {
            return Some(start + rest_of_word.trailing_zeros() as usize);
        }
        let word = self.first_from(level + 1, start / BITS + 1)?;
        Some(word * BITS + words[word].trailing_zeros() as usize)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sweeps_as_a_sorted_set_would() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in [0, 1, 63, 64, 65, 4096, 4097, 9000] {
            let (mut list, mut set, mut ahead) = (
                Worklist::full(count),
                (0..count).collect::<BTreeSet<_>>(),
                0,
            );
            while let Some(&place) = set.range(ahead..).next().or(set.first()) {
                assert_eq!(list.pop(), Some(place));
                set.remove(&place);
                ahead = place + 1;
                while rng.u8(..5) < 2 {
                    let again = rng.usize(..count);
                    list.push(again);
                    set.insert(again);
                }
            }
            assert_eq!(list.pop(), None);
        }
    }
}
