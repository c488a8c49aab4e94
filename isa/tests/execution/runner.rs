//! Machine states, and the child process that runs code from one.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};

use fastrand::Rng;
use sotrim_isa::{Address, Convention, Extend, Op, Reg, RegSet, Step};

use crate::machine::Machine;

// These match `runner/main.c`.
pub const OTHER_SIZE: usize = 256;
pub const MEMORY_SIZE: usize = 512;
const CODE_SIZE: usize = 64;
/// Code ends here, whatever its length, so that return addresses do not depend on it.
pub const CODE_END: u64 = 0x2000_0f00;
pub const MEMORY: u64 = 0x2000_1100;

/// Where direct branches go.
pub const BRANCH_TARGET: u64 = CODE_END + 32;
/// What other symbolic operands name.
pub const SYMBOL: u64 = MEMORY + 192;

#[derive(Clone, PartialEq)]
pub struct State {
    general: [u64; 32],
    /// Bit `n` is `Reg::flag(n)`.
    flags: u64,
    vectors: [[u8; 64]; 32],
    other: [u8; OTHER_SIZE],
    pub memory: [u8; MEMORY_SIZE],
}

pub struct Outcome {
    pub state: State,
    /// Where control went. `None` if the code itself trapped.
    pub exit: Option<u64>,
    /// Memory near the state's was written.
    pub strayed: bool,
}

pub fn low_bits(value: u64, bits: u8) -> u64 {
    value & u64::MAX >> (64 - bits)
}

pub fn sign_extend(value: u64, bits: u8) -> u64 {
    ((value << (64 - bits)) as i64 >> (64 - bits)) as u64
}

/// A number that is likely to be small, near a power of two, or an address in the state's memory.
pub fn number(rng: &mut Rng) -> u64 {
    match rng.u8(..8) {
        0 => 0,
        1 => rng.i64(-4..40) as u64,
        2 => (1u64 << (8 * rng.u32(1..=8) - rng.u32(1..=2) % 2).min(63))
            .wrapping_add(rng.i64(-1..=1) as u64),
        3 | 4 => MEMORY + 64 * rng.u64(2..6),
        5 => rng.u32(..).into(),
        _ => rng.u64(..),
    }
}

/// The part of a state's memory that `size` bytes at `address` are.
pub fn window(address: u64, size: usize) -> Option<std::ops::Range<usize>> {
    let start = usize::try_from(address.checked_sub(MEMORY)?).ok()?;
    (start.checked_add(size)? <= MEMORY_SIZE).then(|| start..start + size)
}

impl State {
    pub fn random(machine: &dyn Machine, rng: &mut Rng) -> State {
        let convention = machine.arch().convention();
        let mut state = State {
            general: std::array::from_fn(|_| low_bits(number(rng), convention.pointer_bits())),
            flags: rng.u64(..256),
            vectors: [[0; 64]; 32],
            other: machine.other_state(rng),
            memory: [0; MEMORY_SIZE],
        };
        for vector in &mut state.vectors {
            rng.fill(&mut vector[..machine.vector_size()]);
        }
        for word in state.memory.chunks_mut(8) {
            word.copy_from_slice(&number(rng).to_le_bytes());
        }
        state.set(convention.stack_pointer, MEMORY + 256);
        state
    }

    /// A general register, or the low bytes of a vector.
    pub fn get(&self, reg: Reg) -> u64 {
        self.bytes(reg)
            .iter()
            .take(8)
            .rfold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    pub fn set(&mut self, reg: Reg, value: u64) {
        self.general[reg.index()] = value;
    }

    pub fn bytes(&self, reg: Reg) -> Vec<u8> {
        match reg {
            Reg::OTHER_STATE => self.other.to_vec(),
            Reg::HIGH_VECTORS => self.vectors[16..].as_flattened().to_vec(),
            _ if reg.is_general() => self.general[reg.index()].to_le_bytes().to_vec(),
            _ if RegSet::FLAGS.contains(reg) => vec![u8::from(self.flags & flag_bit(reg) != 0)],
            _ => self.vectors[vector_number(reg)].to_vec(),
        }
    }

    pub fn copy(&mut self, from: &State, regs: RegSet) {
        for reg in regs.iter() {
            match reg {
                Reg::OTHER_STATE => self.other = from.other,
                Reg::HIGH_VECTORS => self.vectors[16..].copy_from_slice(&from.vectors[16..]),
                _ if reg.is_general() => self.general[reg.index()] = from.general[reg.index()],
                _ if RegSet::FLAGS.contains(reg) => {
                    self.flags ^= (self.flags ^ from.flags) & flag_bit(reg)
                }
                _ => self.vectors[vector_number(reg)] = from.vectors[vector_number(reg)],
            }
        }
    }

    pub fn differences(&self, other: &State) -> RegSet {
        let differs = |&reg: &Reg| match reg {
            Reg::OTHER_STATE => self.other != other.other,
            Reg::HIGH_VECTORS => self.vectors[16..] != other.vectors[16..],
            _ if reg.is_general() => self.general[reg.index()] != other.general[reg.index()],
            _ if RegSet::FLAGS.contains(reg) => (self.flags ^ other.flags) & flag_bit(reg) != 0,
            _ => self.vectors[vector_number(reg)] != other.vectors[vector_number(reg)],
        };
        RegSet::ALL.iter().filter(differs).collect()
    }

    /// Moves registers so that the accesses of `op` are likely to fall in the state's memory.
    pub fn aim(&mut self, op: &Op, convention: &Convention, rng: &mut Rng) {
        for &step in op.steps() {
            let (Step::Load { address, .. } | Step::Store { address, .. }) = step else {
                continue;
            };
            let Some(base) = address.base else { continue };
            if let Some(index) = address.index {
                self.set(index.reg, rng.u64(..3) * 64);
            }
            self.set(base, 0);
            let rest =
                evaluate(&address, |reg| Some(self.get(reg))).expect("every register is known");
            let mut value = (MEMORY + 64 * rng.u64(2..6)).wrapping_sub(rest);
            if let Some(index) = address.index.filter(|index| index.reg == base) {
                value /= 1 + (1 << index.shift);
            }
            if base == convention.stack_pointer {
                value &= !15;
            }
            self.set(base, low_bits(value, convention.pointer_bits()));
        }
    }
}

fn flag_bit(reg: Reg) -> u64 {
    1 << (reg.index() - Reg::flag(0).index())
}

fn vector_number(reg: Reg) -> usize {
    reg.index() - Reg::vector(0).index()
}

pub fn evaluate(address: &Address, value: impl Fn(Reg) -> Option<u64>) -> Option<u64> {
    let mut sum = (address.offset as u64).wrapping_add(if address.symbolic { SYMBOL } else { 0 });
    if let Some(base) = address.base {
        sum = sum.wrapping_add(value(base)?);
    }
    if let Some(index) = address.index {
        let extended = match index.extend {
            Extend::None => value(index.reg)?,
            Extend::Zero(bits) => low_bits(value(index.reg)?, bits),
            Extend::Sign(bits) => sign_extend(value(index.reg)?, bits),
        };
        sum = sum.wrapping_add(extended << index.shift);
    }
    Some(sum)
}

/// Encodes `ops` to end at [`CODE_END`], with branches going to `target`.
pub fn assemble(ops: &[Op], target: u64) -> Option<Vec<u8>> {
    let mut code = Vec::new();
    for op in ops.iter().rev() {
        let value = if op.flow.is_direct() {
            target | u64::from(op.set.address_tag())
        } else {
            SYMBOL
        };
        let end = CODE_END - code.len() as u64;
        let mut len = 0;
        let encoded = loop {
            let encoded = op
                .isa()
                .encode(op, end - len as u64, value as i64, len)
                .ok()?;
            if encoded.len() == len {
                break encoded;
            }
            assert!(
                encoded.len() > len,
                "{op:?} came out shorter than was asked"
            );
            len = encoded.len();
        };
        code.splice(..0, encoded.iter().copied());
    }
    Some(code)
}

pub struct Runner<'a> {
    pub machine: &'a dyn Machine,
    pub convention: &'static Convention,
    pub rng: Rng,
    child: Child,
    _directory: tempfile::TempDir,
}

impl<'a> Runner<'a> {
    pub fn start(machine: &'a dyn Machine) -> Runner<'a> {
        let directory = tempfile::tempdir().unwrap();
        let program = directory.path().join("runner");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/execution/runner/main.c");
        let [compiler, flags @ ..] = &machine.compiler()[..] else {
            panic!("no compiler is named")
        };
        let mut compile = Command::new(compiler);
        compile
            .args(flags)
            .args(["-O1", "-static", "-fno-stack-protector", source, "-o"])
            .arg(&program);
        assert!(
            compile
                .status()
                .unwrap_or_else(|error| panic!("cannot run {compiler}: {error}"))
                .success()
        );
        let mut command = Command::new(
            machine
                .emulator()
                .first()
                .map_or(program.as_os_str(), |name| name.as_ref()),
        );
        if let [_, flags @ ..] = machine.emulator() {
            command.args(flags).arg(&program);
        }
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let convention = machine.arch().convention();
        Runner {
            machine,
            convention,
            rng: Rng::with_seed(1),
            child,
            _directory: directory,
        }
    }

    /// A random state in which `ops` are likely to run without a fault.
    pub fn state_for(&mut self, ops: &[Op]) -> State {
        let mut state = State::random(self.machine, &mut self.rng);
        for op in ops {
            state.aim(op, self.convention, &mut self.rng);
        }
        state
    }

    /// `None` if an instruction cannot reach its operand.
    pub fn run(&mut self, ops: &[Op], state: &State) -> Option<Outcome> {
        Some(self.run_code(&assemble(ops, BRANCH_TARGET)?, state))
    }

    pub fn run_code(&mut self, code: &[u8], state: &State) -> Outcome {
        let start = CODE_END - code.len() as u64;
        let words = state.general.into_iter().chain([state.flags, start, 0]);
        let mut message: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        message.extend_from_slice(state.vectors.as_flattened());
        message.extend_from_slice(&state.other);
        message.extend_from_slice(&state.memory);
        message.extend_from_slice(code);
        message.resize(message.len() + CODE_SIZE - code.len(), 0);
        let sent = self.child.stdin.as_mut().unwrap().write_all(&message);
        let received =
            sent.and_then(|()| self.child.stdout.as_mut().unwrap().read_exact(&mut message));
        received.unwrap_or_else(|error| panic!("the runner died on {code:02x?}: {error}"));

        let (words, rest) = message.split_at(35 * 8);
        let word = |index: usize| u64::from_le_bytes(words[8 * index..][..8].try_into().unwrap());
        let (vectors, rest) = rest.split_at(32 * 64);
        let (other, rest) = rest.split_at(OTHER_SIZE);
        let state = State {
            general: std::array::from_fn(word),
            flags: word(32),
            vectors: vectors.as_chunks().0.try_into().unwrap(),
            other: other.try_into().unwrap(),
            memory: rest[..MEMORY_SIZE].try_into().unwrap(),
        };
        Outcome {
            state,
            exit: Some(word(33)).filter(|pc| !(start..CODE_END).contains(pc)),
            strayed: word(34) != 0,
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.child.wait().expect("the runner was started");
    }
}
