//! Steps and conditions say what the processor does.

use std::collections::BTreeMap;

use sotrim_isa::{Condition, Flow, Memory, Op, Reg, Step};

use crate::effects::require;
use crate::machine::listing;
use crate::runner::{
    BRANCH_TARGET, MEMORY_SIZE, Outcome, Runner, SYMBOL, State, evaluate, low_bits, sign_extend,
    window,
};

/// What an instruction's steps say that it will do.
pub struct Prediction {
    /// For a vector, its low bytes.
    values: BTreeMap<Reg, (u64, u8)>,
    /// `None` where something unknown may be stored.
    memory: [Option<u8>; MEMORY_SIZE],
    /// The bytes that may be read.
    pub loaded: [bool; MEMORY_SIZE],
}

impl Prediction {
    /// `None` if the instruction would touch memory that is not the state's.
    pub fn new(runner: &Runner, op: &Op, before: &State) -> Option<Prediction> {
        let width = runner.convention.pointer_bits();
        let mut this = Prediction {
            values: BTreeMap::new(),
            memory: before.memory.map(Some),
            loaded: [false; MEMORY_SIZE],
        };
        for &step in op.steps() {
            let value = |reg: Reg| {
                this.values
                    .get(&reg)
                    .map_or_else(|| before.get(reg), |known| known.0)
            };
            let at = |address| low_bits(evaluate(&address, |reg| Some(value(reg))).unwrap(), width);
            let bytes = |address, size: u8| {
                window(at(address), size.into()).map(|bytes| match size {
                    0 => 0..MEMORY_SIZE,
                    _ => bytes,
                })
            };
            let (dst, result, bits) = match step {
                Step::Set { dst, value } => (dst, value, 64),
                Step::Copy { dst, src, bits } => (dst, low_bits(value(src), bits), bits),
                Step::Compute { dst, address, bits } => (dst, low_bits(at(address), bits), bits),
                Step::Mask { dst, src, mask } => (dst, value(src) & mask, 64),
                Step::Page { dst } => (dst, SYMBOL & !0xfff, 64),
                Step::Load {
                    dst,
                    address,
                    size,
                    signed,
                } => {
                    let bytes = bytes(address, size)?;
                    this.loaded[bytes.clone()].fill(true);
                    let Some(dst) = dst else { continue };
                    let bits = size.min(8) * 8;
                    let low = before.memory[bytes]
                        .iter()
                        .take(8)
                        .rfold(0, |value, &byte| value << 8 | u64::from(byte));
                    (
                        dst,
                        if signed {
                            low_bits(sign_extend(low, bits), width)
                        } else {
                            low
                        },
                        bits,
                    )
                }
                Step::Store { src, address, size } => {
                    let low = |reg: Reg| {
                        if reg.is_general() {
                            value(reg).to_le_bytes().to_vec()
                        } else {
                            before.bytes(reg)
                        }
                    };
                    let stored = src.filter(|&reg| reg != Reg::HIGH_VECTORS).map(low);
                    for (index, byte) in bytes(address, size)?.enumerate() {
                        this.memory[byte] = stored.as_ref().map(|stored| stored[index]);
                    }
                    continue;
                }
                Step::Compare { .. } => continue,
            };
            if dst != Reg::HIGH_VECTORS {
                this.values
                    .insert(dst, (result, if dst.is_general() { 64 } else { bits }));
            }
        }
        this.add_unlisted_accesses(runner, op, before)?;
        Some(this)
    }

    fn add_unlisted_accesses(&mut self, runner: &Runner, op: &Op, before: &State) -> Option<()> {
        if runner.machine.hides_address(op) {
            self.loaded.fill(true);
            self.memory.fill(None);
        }
        let stack = runner.convention.stack_pointer;
        let pushed = runner.convention.call_push();
        if op.flow.is_call() && pushed > 0 {
            self.memory[window(before.get(stack).wrapping_sub(pushed.into()), pushed.into())?]
                .fill(None);
        } else if op.flow == Flow::Return && pushed > 0 {
            self.loaded[window(before.get(stack), pushed.into())?].fill(true);
            self.values
                .entry(stack)
                .or_insert((before.get(stack), 64))
                .0 += u64::from(pushed);
        }
        if op.effects.memory == Memory::None {
            self.loaded.fill(false);
        }
        Some(())
    }

    pub fn check(&self, op: &Op, before: &State, after: &Outcome) -> Result<(), String> {
        for (&reg, &(value, bits)) in &self.values {
            let found = low_bits(after.state.get(reg), bits);
            require(found == value, || {
                format!(
                    "{reg:?} is {found:#x}, but {:?} give {value:#x}",
                    op.steps()
                )
            })?;
        }
        let agrees = self
            .memory
            .iter()
            .zip(after.state.memory)
            .all(|(said, found)| said.is_none_or(|said| said == found));
        require(agrees, || {
            format!("memory is not as {:?} leave it", op.steps())
        })?;
        match op.condition() {
            Some(Condition::Bits { reg, mask, zero }) => {
                let taken = after.exit == Some(BRANCH_TARGET);
                require(taken == ((before.get(reg) & mask == 0) == zero), || {
                    "its condition is wrong".into()
                })
            }
            _ => Ok(()),
        }
    }
}

/// Runs each comparison among `ops` before branches on flags.
pub fn check_conditions(runner: &mut Runner, ops: &[Op]) -> Vec<String> {
    let relation = |op: &Op| match op.condition()? {
        Condition::Flags(relation) => Some((*op, relation)),
        Condition::Bits { .. } => None,
    };
    let branches: Vec<_> = ops.iter().filter_map(relation).collect();
    let mut failures = Vec::new();
    let mut compared = 0;
    for op in ops.iter().filter(|op| op.effects.memory == Memory::None) {
        let Some(&Step::Compare { reg, with, bits }) = op.steps().first() else {
            continue;
        };
        for _ in 0..8 {
            let (branch, relation) = branches[runner.rng.usize(..branches.len())];
            let mut state = runner.state_for(&[]);
            if runner.rng.bool() {
                let near = with.wrapping_add(runner.rng.i64(-1..=1) as u64);
                state.set(reg, low_bits(near, runner.convention.pointer_bits()));
            }
            let Some(exit) = runner
                .run(&[*op, branch], &state)
                .and_then(|outcome| outcome.exit)
            else {
                continue;
            };
            compared += 1;
            if (exit == BRANCH_TARGET) != relation.holds(state.get(reg), with, bits) {
                failures.push(format!(
                    "{}: {relation:?} is wrong for {:#x}",
                    listing(&[*op, branch]),
                    state.get(reg)
                ));
            }
        }
    }
    assert!(compared >= 100, "only {compared} comparisons ran");
    failures
}
