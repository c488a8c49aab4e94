//! Nothing outside an instruction's declared effects is written, or changes its result.

use std::collections::BTreeSet;

use fastrand::Rng;
use sotrim_isa::{Effects, Flow, Memory, Mobility, Op, RegSet, Step};

use crate::machine::{Machine, assert_none, by_class, listing};
use crate::meanings;
use crate::runner::{BRANCH_TARGET, CODE_END, MEMORY_SIZE, Outcome, Runner, State};
use crate::steps::Prediction;

pub fn require(holds: bool, complaint: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint()) }
}

fn check_writes(op: &Op, before: &State, after: &Outcome) -> Result<(), String> {
    let undeclared = before.differences(&after.state) - op.effects.writes;
    require(undeclared.is_empty(), || format!("writes {undeclared:?}"))?;
    let stores = after.strayed || before.memory != after.state.memory;
    require(!stores || op.effects.memory == Memory::Write, || {
        "writes memory".into()
    })?;
    let goes_right = match op.flow {
        Flow::Next => after.exit == Some(CODE_END),
        Flow::Call | Flow::Jump => after.exit == Some(BRANCH_TARGET),
        Flow::Branch => after.exit == Some(CODE_END) || after.exit == Some(BRANCH_TARGET),
        Flow::CallIndirect | Flow::JumpIndirect | Flow::Return => true,
        Flow::Trap => false,
    };
    require(goes_right, || format!("goes to {:x?}", after.exit))
}

/// Runs `op` again with everything changed that it claims not to read.
fn check_reads(
    runner: &mut Runner,
    op: &Op,
    before: &State,
    after: &Outcome,
    loads: &[bool],
) -> Result<(), String> {
    let mut other = State::random(runner.machine, &mut runner.rng);
    other.copy(before, op.effects.reads);
    for byte in (0..MEMORY_SIZE).filter(|&byte| loads[byte]) {
        other.memory[byte] = before.memory[byte];
    }
    let again = runner.run(&[*op], &other).expect("it was encoded before");
    require(again.exit == after.exit, || {
        format!("goes to {:x?} or {:x?}", after.exit, again.exit)
    })?;
    let undefined = runner.machine.undefined(op);
    let unstable = after.state.differences(&again.state) & (op.effects.writes - undefined);
    require(unstable.is_empty(), || {
        format!(
            "{unstable:?} depends on more than {:?} and its loads",
            op.effects.reads
        )
    })?;
    let is_stable = |byte: usize| {
        let (first, second) = (after.state.memory[byte], again.state.memory[byte]);
        first == second || (first == before.memory[byte] && second == other.memory[byte])
    };
    require(
        undefined == RegSet::ALL || (0..MEMORY_SIZE).all(is_stable),
        || "stores what it does not read".into(),
    )
}

/// Whether `op` got to run from a random state.
fn check_once(runner: &mut Runner, op: &Op) -> Result<bool, String> {
    let before = runner.state_for(&[*op]);
    let Some(prediction) = Prediction::new(runner, op, &before) else {
        return Ok(false);
    };
    let Some(after) = runner.run(&[*op], &before) else {
        return Ok(false);
    };
    // A string instruction with a large count runs on over the runner's own memory.
    let has_no_bound = |step: &Step| matches!(step, Step::Store { size: 0, .. });
    if after.exit.is_none() || (after.strayed && op.steps().iter().any(has_no_bound)) {
        return Ok(false);
    }
    check_writes(op, &before, &after)?;
    prediction.check(op, &before, &after)?;
    meanings::check(runner, op, op.meaning(), &before, &after)?;
    check_reads(runner, op, &before, &after, &prediction.loaded)?;
    Ok(true)
}

/// Checks `op` from `runs` states, and says whether it ran from any.
pub fn check(runner: &mut Runner, op: &Op, runs: usize) -> Result<bool, String> {
    let mut ran = 0;
    for _ in 0..runs + 2 {
        ran += usize::from(
            check_once(runner, op)
                .map_err(|complaint| format!("{}: {complaint}", listing(&[*op])))?,
        );
        if ran == runs {
            break;
        }
    }
    Ok(ran > 0)
}

pub fn check_samples(machine: &dyn Machine) {
    let mut rng = Rng::with_seed(2);
    let mut ops = by_class(machine, 600_000, 2, || machine.any(&mut rng));
    ops.extend(by_class(machine, 30_000, 8, || machine.common(&mut rng)));
    let mut runner = Runner::start(machine);
    let mut classes = BTreeSet::new();
    let mut failures = Vec::new();
    for op in &ops {
        let restored = op.isa().restore(op.code, op.fixup).unwrap();
        assert_eq!(
            (restored.flow, restored.effects),
            (op.flow, op.effects),
            "{}",
            listing(&[*op])
        );
        match check(
            &mut runner,
            op,
            if op.effects.mobility == Mobility::Free {
                3
            } else {
                1
            },
        ) {
            Ok(ran) => classes.extend(ran.then(|| machine.class(op))),
            Err(failure) => failures.push(failure),
        }
    }
    failures.extend(crate::steps::check_conditions(&mut runner, &ops));
    assert_none(&failures);
    println!(
        "{} instructions sampled, {} classes ran",
        ops.len(),
        classes.len()
    );
    assert!(
        classes.len() >= machine.fewest_classes(),
        "only {} classes ran",
        classes.len()
    );
}

pub fn check_that_faults_are_caught(machine: &dyn Machine) {
    let mut runner = Runner::start(machine);
    let isa = machine.set().isa();
    let mut free = (runner.convention.general - runner.convention.reserved).iter();
    let (dst, src) = (free.next().unwrap(), free.next().unwrap());
    let mut assert_caught = |right: Op, spoil: &dyn Fn(&mut Flow, &mut Effects)| {
        assert_eq!(check(&mut runner, &right, 8), Ok(true));
        let (mut flow, mut effects) = (right.flow, right.effects);
        spoil(&mut flow, &mut effects);
        let wrong = right.pretending(flow, effects);
        assert!(check(&mut runner, &wrong, 8).is_err(), "{wrong:?} passed");
    };
    assert_caught(isa.copy(dst, src), &|_, effects| {
        effects.writes = RegSet::EMPTY
    });
    assert_caught(isa.copy(dst, src), &|_, effects| {
        effects.reads = RegSet::EMPTY
    });
    assert_caught(isa.push(src), &|_, effects| effects.reads -= src.into());
    assert_caught(isa.push(src), &|_, effects| effects.memory = Memory::Read);
    assert_caught(isa.pop(dst), &|_, effects| effects.memory = Memory::None);
    assert_caught(isa.ret(), &|flow, _| *flow = Flow::Next);
    meanings::check_that_faults_are_caught(&mut runner, [dst, src]);
}
