//! What each method of `Rewrite` returns does what the method promises.

use std::collections::BTreeMap;

use fastrand::Rng;
use sotrim_isa::{Flow, GotRoutine, Isa, Op, Reg, RegSet, Renaming};

use crate::effects::{self, require};
use crate::machine::{Machine, assert_none, by_class, listing};
use crate::runner::{
    BRANCH_TARGET, CODE_END, MEMORY, MEMORY_SIZE, Outcome, Runner, SYMBOL, State, assemble,
    low_bits, number,
};
use crate::steps::Prediction;

struct Checker<'a> {
    runner: Runner<'a>,
    isa: &'static dyn Isa,
    /// The general registers that a rewrite may be given.
    free: Vec<Reg>,
    failures: Vec<String>,
    /// How many results of each method were run.
    counts: BTreeMap<&'static str, usize>,
}

pub fn check_all(machine: &dyn Machine) {
    let mut rng = Rng::with_seed(3);
    let common = by_class(machine, 60_000, 40, || machine.common(&mut rng));
    let rare = by_class(machine, 60_000, 1, || machine.any(&mut rng));
    let runner = Runner::start(machine);
    let free = (runner.convention.general - runner.convention.reserved)
        .iter()
        .collect();
    let mut checker = Checker {
        runner,
        isa: machine.set().isa(),
        free,
        failures: Vec::new(),
        counts: BTreeMap::new(),
    };
    checker.made_instructions();
    checker.stack_moves();
    checker.got_routines();
    for (index, op) in common.iter().chain(&rare).enumerate() {
        checker.shorten(op);
        checker.shift_stack(op);
        checker.push_as_store(op);
        checker.transfers(op);
        if index >= common.len() || index % 8 == 0 {
            checker.rename(op);
        }
    }
    checker.fuse(&mut rng);
    assert_none(&checker.failures);
    println!("{:?}", checker.counts);
    for method in [
        "set",
        "rename",
        "shift_stack",
        "invert",
        "as_jump",
        "encode",
    ] {
        assert!(
            checker.counts.contains_key(method),
            "no result of {method} ran"
        );
    }
}

impl Checker<'_> {
    fn any_register(&mut self) -> Reg {
        self.free[self.runner.rng.usize(..self.free.len())]
    }

    fn any_dead(&mut self) -> RegSet {
        let rng = &mut self.runner.rng;
        let flags = match rng.u8(..4) {
            0 => RegSet::EMPTY,
            1 => RegSet::FLAGS.iter().filter(|_| rng.u8(..4) > 0).collect(),
            _ => RegSet::FLAGS,
        };
        flags | self.free.iter().copied().filter(|_| rng.bool()).collect()
    }

    fn record(&mut self, method: &'static str, old: &[Op], new: &[Op], result: Result<(), String>) {
        *self.counts.entry(method).or_default() += 1;
        if let Err(complaint) = result {
            self.failures.push(format!(
                "{method}: {} => {}: {complaint}",
                listing(old),
                listing(new)
            ));
        }
    }

    /// Runs `ops` from a state, unless the first would touch memory that is not the state's or any
    /// of them traps.
    fn run(&mut self, ops: &[Op], state: &State) -> Option<Outcome> {
        Prediction::new(&self.runner, &ops[0], state)?;
        self.runner
            .run(ops, state)
            .filter(|outcome| outcome.exit.is_some() && !outcome.strayed)
    }

    /// Runs `new` from `state`, and compares all but `ignored` and the memory below the stack with
    /// `expected`.
    fn compare(
        &mut self,
        new: &[Op],
        state: &State,
        expected: &Outcome,
        ignored: RegSet,
    ) -> Result<(), String> {
        let found = self.runner.run(new, state).ok_or("it cannot be encoded")?;
        require(found.exit == expected.exit, || {
            format!("goes to {:x?}, not {:x?}", found.exit, expected.exit)
        })?;
        let undefined = new.iter().fold(RegSet::EMPTY, |all, op| {
            all | self.runner.machine.undefined(op)
        });
        let wrong = (found.state.differences(&expected.state) | undefined) - ignored;
        require(wrong.is_empty(), || format!("{wrong:?} differs"))?;
        let stack = self.runner.convention.stack_pointer;
        let (before, after) = (state.get(stack), expected.state.get(stack));
        // What was pushed and popped again is gone.
        let is_freed =
            |address| before == after && (after.wrapping_sub(16)..after).contains(&address);
        let pushes_nothing = new.iter().all(|op| !op.effects.writes.contains(stack));
        // With no red zone, what the stack has just grown over and nothing has set holds no value.
        let is_fresh = |byte: usize| {
            self.runner.convention.red_zone == 0
                && (after..before).contains(&(MEMORY + byte as u64))
                && expected.state.memory[byte] == state.memory[byte]
        };
        let agrees = |byte: usize| {
            found.state.memory[byte] == expected.state.memory[byte]
                || is_fresh(byte)
                || (pushes_nothing && is_freed(MEMORY + byte as u64))
        };
        require(
            ignored == RegSet::ALL || (0..MEMORY_SIZE).all(agrees),
            || "memory differs".into(),
        )
    }

    fn undefined_after(&self, ops: &[Op]) -> RegSet {
        let defined = |op: &Op| op.effects.writes - op.effects.reads;
        ops.iter().fold(RegSet::EMPTY, |all, op| {
            (all - defined(op)) | self.runner.machine.undefined(op)
        })
    }

    fn equivalent(&mut self, method: &'static str, old: &[Op], new: Op, dead: RegSet) {
        let written = old.iter().fold(dead, |all, op| all | op.effects.writes);
        assert!(
            written.covers(new.effects.writes),
            "{} => {} writes more",
            listing(old),
            listing(&[new])
        );
        assert_eq!(
            new.fixup.is_some(),
            old[old.len() - 1].fixup.is_some(),
            "{}",
            listing(old)
        );
        for _ in 0..2 {
            let state = self.runner.state_for(&[old, &[new]].concat());
            let Some(expected) = self.run(old, &state) else {
                continue;
            };
            let result = self.compare(&[new], &state, &expected, dead | self.undefined_after(old));
            self.record(
                method,
                old,
                &[new],
                result.map_err(|complaint| format!("{complaint} with {dead:?} dead")),
            );
        }
    }

    fn shorten(&mut self, op: &Op) {
        let dead = self.any_dead();
        let Some(new) = self.isa.shorten(op, dead) else {
            return;
        };
        assert!(
            new.code.len() < op.code.len(),
            "{} is no shorter",
            listing(&[*op, new])
        );
        self.equivalent("shorten", &[*op], new, dead);
    }

    fn fuse(&mut self, rng: &mut Rng) {
        let machine = self.runner.machine;
        let ops: Vec<Op> = (0..20_000).filter_map(|_| machine.common(rng)).collect();
        let mut seen = BTreeMap::new();
        for _ in 0..600_000 {
            let (first, second) = (ops[rng.usize(..ops.len())], ops[rng.usize(..ops.len())]);
            let is_related = first
                .effects
                .touched()
                .intersects(second.effects.touched() & RegSet::GENERAL);
            if first.fixup.is_some() || first.flow != Flow::Next || !is_related {
                continue;
            }
            let dead = self.any_dead();
            let Some(new) = self.isa.fuse(&first, &second, dead) else {
                continue;
            };
            let count = seen
                .entry([first, second, new].map(|op| machine.class(&op)))
                .or_insert(0);
            *count += 1;
            if *count <= 2 {
                self.equivalent("fuse", &[first, second], new, dead);
            }
        }
    }

    fn shift_stack(&mut self, op: &Op) {
        let stack = self.runner.convention.stack_pointer;
        if !op.effects.reads.contains(stack) || op.effects.writes.contains(stack) {
            return;
        }
        let lower = [16, 128, -16][self.runner.rng.usize(..3)];
        let Some(new) = self.isa.shift_stack(op, lower) else {
            return;
        };
        let mut state = self.runner.state_for(&[*op]);
        let Some(mut expected) = self.run(&[*op], &state) else {
            return;
        };
        let moved = low_bits(
            state.get(stack).wrapping_sub(lower as u64),
            self.runner.convention.pointer_bits(),
        );
        state.set(stack, moved);
        expected.state.set(stack, moved);
        let result = self.compare(&[new], &state, &expected, self.undefined_after(&[*op]));
        self.record("shift_stack", &[*op], &[new], result);
    }

    fn push_as_store(&mut self, push: &Op) {
        let (stack, dead, lower) = (
            self.runner.convention.stack_pointer,
            self.any_dead(),
            8 * self.runner.rng.u64(1..4),
        );
        let Some((load, store)) = self.isa.push_as_store(push, lower as i32, dead) else {
            return;
        };
        let mut state = self.runner.state_for(&[*push]);
        let Some(mut expected) = self.run(&[*push], &state) else {
            return;
        };
        state.set(stack, state.get(stack) - lower);
        expected.state.set(stack, state.get(stack));
        let new: Vec<Op> = load.into_iter().chain([store]).collect();
        let result = self.compare(&new, &state, &expected, dead);
        self.record("push_as_store", &[*push], &new, result);
    }

    fn stack_moves(&mut self) {
        let (stack, word) = (
            self.runner.convention.stack_pointer,
            usize::from(self.runner.convention.pointer_size),
        );
        for by in [-136, -128, -8, -4, 4, 8, 12, 128].repeat(8) {
            let (dead, mut state) = (self.any_dead(), self.runner.state_for(&[]));
            let Some(op) = self.isa.move_stack(by, dead) else {
                continue;
            };
            let found = self
                .run(&[op], &state)
                .expect("the stack is in the state's memory")
                .state;
            let kept = (state.get(stack) - MEMORY) as usize..;
            state.set(stack, state.get(stack).wrapping_add(by as u64));
            let agrees = dead.covers(found.differences(&state))
                && found.memory[kept.clone()] == state.memory[kept];
            self.record(
                "move_stack",
                &[],
                &[op],
                require(agrees, || format!("it does not move by {by} alone")),
            );
        }
        for offset in [0, 24, 128] {
            let Some(op) = self.isa.push_slot(offset as i32) else {
                continue;
            };
            self.made(
                "push_slot",
                &[op],
                CODE_END,
                RegSet::EMPTY,
                |before, after| {
                    let top = (before.get(stack) - MEMORY) as usize;
                    after
                        .memory
                        .copy_within(top + offset..top + offset + word, top - word);
                    after.set(stack, before.get(stack) - word as u64);
                },
            );
        }
    }

    fn got_routines(&mut self) {
        let Some(machine) = self.runner.machine.arch().got_base() else {
            return;
        };
        for dst in self.free.clone() {
            let GotRoutine {
                mut code,
                field: (field, addend),
                ..
            } = machine.routine(dst);
            let place = CODE_END - code.len() as u64 + u64::from(field);
            code[field as usize..][..4]
                .copy_from_slice(&((SYMBOL - place) as i64 + addend).to_le_bytes()[..4]);
            let before = self.runner.state_for(&[]);
            let called = self
                .run(&[self.isa.call()], &before)
                .expect("a call runs")
                .state;
            let found = self.runner.run_code(&code, &called);
            let load = machine
                .load(dst)
                .expect("any register can hold the address");
            let agrees = (found.exit, found.state.get(dst)) == (Some(CODE_END), SYMBOL)
                && load.effects.writes.covers(found.state.differences(&before));
            self.record(
                "got_routine",
                &[],
                &[load],
                require(agrees, || "its routine does something else".into()),
            );
        }
    }

    fn permutation(&mut self) -> BTreeMap<Reg, Reg> {
        let mut names = self.free.clone();
        // Swaps of a few registers leave implied ones alone more often than a shuffle does.
        for _ in 0..self.runner.rng.usize(1..=names.len()) {
            let (from, to) = (
                self.runner.rng.usize(..names.len()),
                self.runner.rng.usize(..names.len()),
            );
            names.swap(from, to);
        }
        self.free.iter().copied().zip(names).collect()
    }

    fn rename(&mut self, op: &Op) {
        let for_reads = self.permutation();
        let for_writes = if self.runner.rng.bool() {
            self.permutation()
        } else {
            for_reads.clone()
        };
        let read = |reg| for_reads.get(&reg).copied().unwrap_or(reg);
        let written = |reg| for_writes.get(&reg).copied().unwrap_or(reg);
        let Some(new) = self.isa.rename(
            op,
            &Renaming {
                read: &read,
                written: &written,
            },
        ) else {
            return;
        };
        let undefined = self.undefined_after(&[*op]);
        if new == *op
            && op
                .effects
                .touched()
                .iter()
                .all(|reg| read(reg) == reg && written(reg) == reg)
        {
            return;
        }
        let state = self.runner.state_for(&[*op]);
        let Some(mut expected) = self.run(&[*op], &state) else {
            return;
        };
        let mut renamed = state.clone();
        self.free
            .iter()
            .for_each(|&reg| renamed.set(read(reg), state.get(reg)));
        let results = expected.state.clone();
        expected.state.copy(&renamed, RegSet::GENERAL);
        (op.effects.writes & RegSet::GENERAL)
            .iter()
            .for_each(|reg| expected.state.set(written(reg), results.get(reg)));
        let result = self.compare(
            &[new],
            &renamed,
            &expected,
            undefined.iter().map(written).collect(),
        );
        self.record("rename", &[*op], &[new], result);
    }

    fn transfers(&mut self, op: &Op) {
        if op.flow == Flow::Next {
            return;
        }
        let state = self.runner.state_for(&[*op]);
        let Some(mut expected) = self.run(&[*op], &state) else {
            return;
        };
        if op.flow.is_direct() {
            // The farthest target that some form reaches. Nothing is mapped there, so the run ends
            // on arrival.
            let far = [24, 19, 14]
                .map(|bits| CODE_END - (1 << bits))
                .into_iter()
                .find_map(|to| Some((assemble(&[*op], to)?, to)));
            if let Some((code, to)) = far {
                let found = self.runner.run_code(&code, &state);
                let wanted = if expected.exit == Some(BRANCH_TARGET) {
                    to
                } else {
                    CODE_END
                };
                let agrees = found.exit == Some(wanted)
                    && op.effects.writes.covers(found.state.differences(&state));
                self.record(
                    "encode",
                    &[*op],
                    &[],
                    require(agrees, || {
                        format!("its long form goes to {:x?}", found.exit)
                    }),
                );
            }
        }
        if op.flow == Flow::Branch
            && let Some(new) = self.isa.invert(op)
        {
            expected.exit = Some(if expected.exit == Some(CODE_END) {
                BRANCH_TARGET
            } else {
                CODE_END
            });
            let result = self.compare(&[new], &state, &expected, RegSet::EMPTY);
            self.record("invert", &[*op], &[new], result);
        } else if op.flow.is_call()
            && let Some(new) = self.isa.as_jump(op)
        {
            expected.state = state.clone();
            let result = self.compare(&[new], &state, &expected, RegSet::EMPTY);
            self.record("as_jump", &[*op], &[new], result);
        }
    }

    /// Checks that `ops` take a random state where `change` says, and to `exit`.
    fn made(
        &mut self,
        method: &'static str,
        ops: &[Op],
        exit: u64,
        dead: RegSet,
        change: impl Fn(&mut State, &mut State),
    ) {
        let mut state = self.runner.state_for(&[]);
        let mut expected = Outcome {
            state: state.clone(),
            exit: Some(exit),
            strayed: false,
        };
        change(&mut state, &mut expected.state);
        let result = self.compare(ops, &state, &expected, dead);
        let declared = ops
            .iter()
            .try_for_each(|op| effects::check(&mut self.runner, op, 1).map(drop));
        self.record(method, &[], ops, result.and(declared));
    }

    fn made_instructions(&mut self) {
        let (isa, none) = (self.isa, RegSet::EMPTY);
        for _ in 0..200 {
            let value = number(&mut self.runner.rng).wrapping_mul(if self.runner.rng.bool() {
                1
            } else {
                u64::MAX
            });
            let value = low_bits(value, self.runner.convention.pointer_bits());
            let (dst, dead) = (self.any_register(), self.any_dead());
            if let Some(op) = isa.set(dst, value, dead) {
                self.made("set", &[op], CODE_END, dead.without(dst), |_, after| {
                    after.set(dst, value)
                });
            }
        }
        for dst in self.free.clone() {
            let src = self.any_register();
            self.made(
                "copy",
                &[isa.copy(dst, src)],
                CODE_END,
                none,
                |before, after| after.set(dst, before.get(src)),
            );
            if let Some(op) = isa.address(dst) {
                self.made("address", &[op], CODE_END, none, |_, after| {
                    after.set(dst, SYMBOL)
                });
            }
            self.made(
                "jump_to",
                &[isa.jump_to(dst)],
                BRANCH_TARGET,
                none,
                |before, after| {
                    before.set(dst, BRANCH_TARGET);
                    after.set(dst, BRANCH_TARGET);
                },
            );
            let (ops, mut state) = ([isa.push(src), isa.pop(dst)], self.runner.state_for(&[]));
            let found = self
                .run(&ops, &state)
                .expect("the stack is in the state's memory")
                .state;
            state.set(dst, state.get(src));
            self.record(
                "push",
                &[],
                &ops,
                require(found.differences(&state).is_empty(), || {
                    "registers differ".into()
                }),
            );
        }
        self.made("jump", &[isa.jump()], BRANCH_TARGET, none, |_, _| {});
        if let Some(pad) = isa.landing_pad() {
            self.made("landing_pad", &[pad], CODE_END, none, |_, _| {});
        }
        let state = self.runner.state_for(&[]);
        assert_eq!(self.runner.run(&[isa.trap()], &state).unwrap().exit, None);
        let called = self.run(&[isa.call()], &state).expect("a call runs");
        let returned = self.runner.run(&[isa.ret()], &called.state).unwrap();
        assert_eq!(
            (called.exit, returned.exit),
            (Some(BRANCH_TARGET), Some(CODE_END))
        );
        assert_eq!(
            returned.state.differences(&state),
            self.runner.convention.link.into_iter().collect()
        );

        let mut padding = vec![0; 44];
        isa.pad(&mut padding);
        let padded = self.runner.run_code(&padding, &state);
        assert!(
            padded.exit == Some(CODE_END) && padded.state == state,
            "padding does something"
        );
    }
}
