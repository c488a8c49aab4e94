//! An instruction's [`Meaning`] says what the processor does, as far as it is spelled out.

use sotrim_isa::meaning::{Arithmetic, Flag, Meaning, Node, NodeId, OperandPart};
use sotrim_isa::{Flow, Op, Reg, RegSet};

use crate::effects::require;
use crate::runner::{
    BRANCH_TARGET, MEMORY_SIZE, Outcome, Runner, SYMBOL, State, low_bits, sign_extend, window,
};

/// A meaning's nodes, worked out for one state. `None` is a value that is not interpreted.
struct Evaluation<'a> {
    meaning: &'a Meaning,
    before: &'a State,
    values: Vec<Option<u64>>,
    memory: [Option<u8>; MEMORY_SIZE],
}

impl Evaluation<'_> {
    fn of(&self, id: NodeId) -> Option<u64> {
        self.values[id.index()]
    }

    fn evaluate(&mut self, node: Node) -> Option<u64> {
        Some(match node {
            Node::Reg(reg) if is_number(reg) => self.before.get(reg),
            Node::Number(number) => number,
            Node::Operand(OperandPart::Address) => SYMBOL,
            Node::Operand(OperandPart::Page) => SYMBOL & !0xfff,
            Node::InPage(page) => self.of(page)?.wrapping_add(SYMBOL & 0xfff),
            Node::Add(left, right) => self.of(left)?.wrapping_add(self.of(right)?),
            Node::Multiply(left, right) => self.of(left)?.wrapping_mul(self.of(right)?),
            Node::And(left, right) => self.of(left)? & self.of(right)?,
            Node::Or(left, right) => self.of(left)? | self.of(right)?,
            Node::Xor(left, right) => self.of(left)? ^ self.of(right)?,
            Node::SignExtend(value, bits) => sign_extend(self.of(value)?, bits),
            Node::Insert { whole, low, bits } => {
                let whole = self.of(whole)?;
                whole ^ low_bits(whole ^ self.of(low)?, bits)
            }
            Node::IsZero(value) => (self.of(value)? == 0).into(),
            Node::Flag(flags, flag) => self.flag(flags, flag)?.into(),
            Node::Select {
                condition,
                then,
                otherwise,
            } => self.of(if self.of(condition)? == 1 {
                then
            } else {
                otherwise
            })?,
            Node::Assuming { condition, value } if self.of(condition)? == 1 => self.of(value)?,
            Node::Load { address, size, .. } if (1..=8).contains(&size) => {
                let bytes = &self.memory[window(self.of(address)?, size.into())?];
                let append = |value: u64, &byte: &Option<u8>| Some(value << 8 | u64::from(byte?));
                bytes.iter().rev().try_fold(0, append)?
            }
            Node::Store {
                address,
                size,
                value,
            } => {
                self.store(self.of(address), size, self.of(value));
                return None;
            }
            Node::Effect(_) => {
                self.memory.fill(None);
                return None;
            }
            _ => return None,
        })
    }

    fn store(&mut self, address: Option<u64>, size: u8, value: Option<u64>) {
        let Some(bytes) = address.and_then(|address| window(address, size.into())) else {
            return self.memory.fill(None);
        };
        for (index, byte) in self.memory[bytes].iter_mut().enumerate() {
            *byte = value.and_then(|value| value.to_le_bytes().get(index).copied());
        }
    }

    fn flag(&self, flags: NodeId, flag: Flag) -> Option<bool> {
        let Node::Flags {
            operation,
            left,
            right,
            bits,
        } = self.meaning.nodes[flags.index()]
        else {
            panic!("a flag is taken from something else");
        };
        let (left, right) = (self.of(left)?, self.of(right)?);
        let exact = |widen: &dyn Fn(u64) -> i128| match operation {
            Arithmetic::Sum => widen(left) + widen(right),
            Arithmetic::Difference => widen(left) - widen(right),
            Arithmetic::Logic => widen(left),
        };
        let fits = |widen: &dyn Fn(u64) -> i128| exact(widen) == widen(exact(widen) as u64);
        let unsigned = |value| i128::from(low_bits(value, bits));
        let signed = |value| i128::from(sign_extend(value, bits) as i64);
        let result = low_bits(exact(&unsigned) as u64, bits);
        Some(match flag {
            Flag::Zero => result == 0,
            Flag::Negative => signed(result) < 0,
            Flag::Carry => !fits(&unsigned),
            Flag::NoCarry => fits(&unsigned),
            Flag::Overflow => !fits(&signed),
            Flag::Parity => (result as u8).count_ones().is_multiple_of(2),
            Flag::HalfCarry => !fits(&|value| i128::from(value & 0xf)),
        })
    }
}

fn is_number(reg: Reg) -> bool {
    reg.is_general() || RegSet::FLAGS.contains(reg)
}

/// Compares `meaning` with what `op` made of `before`.
pub fn check(
    runner: &Runner,
    op: &Op,
    meaning: &Meaning,
    before: &State,
    after: &Outcome,
) -> Result<(), String> {
    let mut evaluation = Evaluation {
        meaning,
        before,
        values: Vec::new(),
        memory: before.memory.map(Some),
    };
    for &node in &meaning.nodes {
        let value = evaluation.evaluate(node);
        let width = runner.convention.pointer_bits();
        evaluation.values.push(value.map(|it| low_bits(it, width)));
    }
    // A call's meaning leaves out its return address.
    if op.flow.is_call() {
        return Ok(());
    }

    let undefined = runner.machine.undefined(op);
    let listed: RegSet = meaning.results.iter().map(|result| result.0).collect();
    let unlisted = before.differences(&after.state) - listed - undefined;
    require(unlisted.is_empty(), || {
        format!("its meaning does not write {unlisted:?}")
    })?;
    for &(reg, result) in &meaning.results {
        if let Some(meant) = evaluation.of(result)
            && is_number(reg)
            && !undefined.contains(reg)
        {
            let found = after.state.get(reg);
            require(found == meant, || {
                format!("{reg:?} is {found:#x}, but its meaning gives {meant:#x}")
            })?;
        }
    }
    let mut bytes = evaluation.memory.iter().zip(after.state.memory);
    require(
        runner.machine.hides_address(op)
            || bytes.all(|(meant, found)| meant.is_none_or(|it| it == found)),
        || "its meaning stores something else".into(),
    )?;
    match meaning.control.and_then(|it| evaluation.of(it)) {
        Some(is_taken) if op.flow == Flow::Branch => require(
            (is_taken == 1) == (after.exit == Some(BRANCH_TARGET)),
            || "its meaning goes the other way".into(),
        ),
        _ => Ok(()),
    }
}

pub fn check_that_faults_are_caught(runner: &mut Runner, [dst, src]: [Reg; 2]) {
    let isa = runner.machine.set().isa();
    let pairs = [
        (isa.copy(dst, src), isa.copy(src, dst)),
        (isa.push(dst), isa.push(src)),
        (isa.pop(dst), isa.pop(src)),
    ];
    for (op, other) in pairs {
        let mut before = runner.state_for(&[op]);
        before.set(dst, 0x1234);
        before.set(src, 0x5678);
        let after = runner.run(&[op], &before).unwrap();
        assert_eq!(check(runner, &op, op.meaning(), &before, &after), Ok(()));
        assert!(check(runner, &op, other.meaning(), &before, &after).is_err());
    }
}
