//! Finds every sequence of tokens that occurs more than once.

use std::ops::Range;

use libsais::SuffixArrayConstruction;

pub struct Repeats {
    /// The start of every suffix, in sorted order.
    pub suffixes: Vec<i32>,
    pub repeats: Vec<Repeat>,
}

/// A node of the suffix tree: for each length in `lengths`, exactly these suffixes start with the
/// same tokens.
pub struct Repeat {
    pub suffixes: Range<u32>,
    pub lengths: Range<u32>,
}

/// Longer repeats are taken in pieces, which bounds the work on periodic code.
const LONGEST: i32 = 200;

/// `tokens` must be dense numbers from zero.
pub fn find(tokens: &[i32]) -> Repeats {
    let (suffixes, common) = suffix_array(tokens);
    let mut repeats = Vec::new();
    let mut open = vec![(0, 0)];
    for (index, common) in (0u32..).zip(common.into_iter().chain([0])).skip(1) {
        let common = common.min(LONGEST) as u32;
        let mut start = index - 1;
        while let Some((length, first)) = open.pop_if(|&mut (length, _)| length > common) {
            let parent = open.last().map_or(0, |&(length, _)| length).max(common);
            repeats.push(Repeat {
                suffixes: first..index,
                lengths: parent + 1..length + 1,
            });
            start = first;
        }
        if open.last().is_some_and(|&(length, _)| length < common) {
            open.push((common, start));
        }
    }
    Repeats { suffixes, repeats }
}

/// The sorted suffixes, and how many tokens each shares with the one before.
fn suffix_array(tokens: &[i32]) -> (Vec<i32>, Vec<i32>) {
    const VALID: &str = "the tokens are dense, and fewer than 2^31";
    if tokens.len() < 2 {
        return (Vec::new(), Vec::new());
    }
    let mut text = tokens.to_vec();
    let sorted = SuffixArrayConstruction::for_text_mut(&mut text)
        .in_owned_buffer32()
        .single_threaded()
        .run()
        .expect(VALID);
    let permuted = sorted
        .plcp_construction()
        .single_threaded()
        .run()
        .expect(VALID);
    let (suffixes, common, ..) = permuted
        .lcp_construction()
        .single_threaded()
        .run()
        .expect(VALID)
        .into_parts();
    (suffixes, common)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_each_repeat_with_all_its_places() {
        let found = find(&[1, 0, 2, 0, 2, 0, 3]);
        let mut repeats: Vec<_> = (found.repeats.iter())
            .map(|repeat| {
                let mut starts = found.suffixes
                    [repeat.suffixes.start as usize..repeat.suffixes.end as usize]
                    .to_vec();
                starts.sort_unstable();
                (starts, repeat.lengths.start, repeat.lengths.end - 1)
            })
            .collect();
        repeats.sort();
        assert_eq!(
            repeats,
            [
                (vec![1, 3], 2, 3),
                (vec![1, 3, 5], 1, 1),
                (vec![2, 4], 1, 2)
            ]
        );
    }
}
