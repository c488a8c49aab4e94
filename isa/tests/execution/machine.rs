//! What the tests need to know about a machine, and how they sample its instructions.

use std::collections::BTreeMap;

use fastrand::Rng;
use sotrim_isa::{Arch, InstSet, Mobility, Op, RegSet};

use crate::runner::OTHER_SIZE;

pub trait Machine {
    fn arch(&self) -> Arch;

    fn set(&self) -> InstSet {
        self.arch().inst_set()
    }

    /// The C compiler and its flags, which define `MACHINE` as the name of a header in `runner/`.
    fn compiler(&self) -> Vec<&str>;

    /// The emulator and its flags. Empty to run natively.
    fn emulator(&self) -> &[&str];

    /// How many bytes of each vector register the processor has.
    fn vector_size(&self) -> usize {
        16
    }

    /// One try at an instruction from anywhere in the decoder's space.
    fn any(&self, rng: &mut Rng) -> Option<Op>;

    /// One try at an instruction that rewrites are likely to apply to: few registers, and constants
    /// at the edges.
    fn common(&self, rng: &mut Rng) -> Option<Op>;

    /// Names the instruction's encoding class. Each class gets the same number of samples.
    fn class(&self, op: &Op) -> u64;

    /// The fewest classes that must run without a fault, on any processor that we test on.
    fn fewest_classes(&self) -> usize;

    /// What the instruction leaves unpredictable.
    fn undefined(&self, _: &Op) -> RegSet {
        RegSet::EMPTY
    }

    /// Whether it touches memory at an address that a step cannot describe.
    fn hides_address(&self, _: &Op) -> bool {
        false
    }

    /// A valid value of `Reg::OTHER_STATE`, in the layout that the machine's header reads.
    fn other_state(&self, rng: &mut Rng) -> [u8; OTHER_SIZE];
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Up to `each` instructions of every class that `tries` draws meet. Pinned ones, such as system
/// calls, never run.
pub fn by_class(
    machine: &dyn Machine,
    tries: usize,
    each: usize,
    mut draw: impl FnMut() -> Option<Op>,
) -> Vec<Op> {
    let mut classes: BTreeMap<u64, Vec<Op>> = BTreeMap::new();
    for op in (0..tries)
        .filter_map(|_| draw())
        .filter(|op| op.effects.mobility != Mobility::Pinned)
    {
        let class = classes.entry(machine.class(&op)).or_default();
        if class.len() < each && !class.contains(&op) {
            class.push(op);
        }
    }
    classes.into_values().flatten().collect()
}

pub fn listing(ops: &[Op]) -> String {
    ops.iter()
        .map(|op| format!("{} ({:?})", op.isa().listing(op), op.code))
        .collect::<Vec<_>>()
        .join("; ")
}

/// Fails with the first few of `failures`, if there are any.
pub fn assert_none(failures: &[String]) {
    assert!(
        failures.is_empty(),
        "{} failures:\n{}",
        failures.len(),
        failures[..failures.len().min(40)].join("\n")
    );
}
