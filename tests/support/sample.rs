//! Chooses the sample of builds and random inputs that a run tests, since all of them would take
//! hours.
//!
//! The choice follows from `SOTRIM_TEST_SEED` alone. CI takes that from the commit, so over many
//! commits every build is tested. A seed only picks among what `SOTRIM_TEST_FULL=1` runs, so a seed
//! that fails shows a real fault.

use std::ops::Range;

/// Whether `SOTRIM_TEST_FULL` asks for everything, in place of a sample.
pub fn is_full() -> bool {
    std::env::var_os("SOTRIM_TEST_FULL").is_some()
}

/// A number that depends on the seed, and is zero without one. Each `purpose` gets its own, so that
/// two choices do not move in step and miss some of their combinations.
pub fn seeded(purpose: &str) -> usize {
    let Ok(text) = std::env::var("SOTRIM_TEST_SEED") else {
        return 0;
    };
    let seed =
        u64::from_str_radix(&text, 16).expect("SOTRIM_TEST_SEED has at most 16 hexadecimal digits");
    let mixed = purpose.bytes().fold(seed, |mixed, byte| {
        mixed.wrapping_mul(31).wrapping_add(byte.into())
    });
    fastrand::Rng::with_seed(mixed).u16(..).into()
}

/// One of `choices`, or all in a full run. Consecutive values of `turn` take each in turn, from
/// where the seed says.
pub fn in_turn<'a, T>(purpose: &str, choices: &'a [T], turn: usize) -> &'a [T] {
    if is_full() {
        return choices;
    }
    std::slice::from_ref(&choices[(turn + seeded(purpose)) % choices.len()])
}

/// `count` consecutive numbers below `pool`, or all of those in a full run.
pub fn window(purpose: &str, count: usize, pool: usize) -> Range<usize> {
    if is_full() {
        return 0..pool;
    }
    let start = seeded(purpose) % (pool - count + 1);
    start..start + count
}

/// The numbers that a variable asks for in place of a sample: `END`, or `START..END`.
pub fn range(variable: &str) -> Option<Range<usize>> {
    let text = std::env::var(variable).ok()?;
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| match text.parse() {
        Ok(number) => number,
        Err(_) => panic!("{variable} is a number, or START..END"),
    };
    Some(number(start)..number(end))
}
