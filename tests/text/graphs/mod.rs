//! A fuzzer of programs.
//!
//! It [generates](generate) small control-flow graphs with frames, calls, tail calls, jump tables and
//! exception handlers, in shapes and with registers that no compiler would pick. Each is assembled,
//! lifted and compacted. The checker of meaning must find nothing, and the result must
//! [run](crate::execution) as the input does.
//!
//! `SOTRIM_TEST_GRAPHS=START..END` runs those seeds, in place of a sample.

mod aarch64;
mod arm;
mod generate;
mod print;
mod shape;
mod x86;

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use libtest_mimic::Trial;
use sotrim_cfg::verify;
use sotrim_passes::{Icf, Options, Pass, SpeedBias};
use sotrim_verify::meaning::{self, Failure, Licence};

use crate::execution::{Drivers, RunSettings};
use crate::support::{Sandbox, Target, sample};
use crate::trace::Endings;
use crate::{Checked, assemble};
use print::Machine;

const SAMPLED_SEEDS: usize = 16;
const ALL_SEEDS: usize = 500;
/// Each of these once showed a fault on some target, so every sample has them.
const TELLING_SEEDS: [usize; 15] = [
    10, 11, 19, 24, 29, 41, 44, 66, 137, 189, 398, 438, 469, 494, 2202,
];
/// A sample in which fewer have work to do would test little.
const FEWEST_PASSES: usize = 15;

/// Shows that the programs gave the passes and the oracles something to do.
#[derive(Debug, Default)]
struct Coverage {
    passes: BTreeSet<Pass>,
    code_bytes: u64,
    lifted_bytes: u64,
    endings: Endings,
}

pub fn trial(target: &'static Target, drivers: &Arc<Drivers>) -> Trial {
    let drivers = Arc::clone(drivers);
    Trial::test(format!("graphs::{}", target.machine()), move || {
        let (seeds, telling) = match sample::range("SOTRIM_TEST_GRAPHS") {
            Some(seeds) => (seeds, &[][..]),
            None => (
                sample::window("graphs", SAMPLED_SEEDS, ALL_SEEDS),
                &TELLING_SEEDS[..],
            ),
        };
        let (mut coverage, mut failures) = (Coverage::default(), Vec::new());
        for seed in seeds.clone().chain(telling.iter().copied()) {
            let sandbox = Sandbox::new(target);
            if let Err(fault) = check(&sandbox, seed as u64, &drivers, &mut coverage) {
                let (fault, folder) = (fault.message().unwrap_or_default(), sandbox.keep());
                failures.push(format!("seed {seed}, in {}: {fault}", folder.display()));
            }
        }
        println!("{} {seeds:?}: {coverage:?}", target.name);
        if !failures.is_empty() {
            return Err(failures.join("\n").into());
        }
        if seeds.len() >= SAMPLED_SEEDS && !coverage.is_enough() {
            return Err(format!("the programs test too little: {coverage:?}").into());
        }
        Ok(())
    })
}

impl Coverage {
    fn is_enough(&self) -> bool {
        self.passes.len() >= FEWEST_PASSES
            && self.lifted_bytes * 10 >= self.code_bytes * 9
            && self.endings.returned * 3 >= self.endings.calls
            && self.endings.thrown > 0
    }
}

fn machine(target: &Target) -> &'static dyn Machine {
    match target.machine() {
        "aarch64" => &aarch64::Aarch64,
        "arm" => &arm::Thumb,
        "x86_64" => &x86::X86_64,
        "i386" => &x86::I386,
        other => panic!("there is no generator for {other}"),
    }
}

fn check(sandbox: &Sandbox, seed: u64, drivers: &Drivers, coverage: &mut Coverage) -> Checked {
    let (machine, mut rng) = (machine(sandbox.target), Rng::with_seed(seed));
    let library = generate::library(machine, &mut rng);
    sandbox.write("input.s", print::library(machine, &library));
    let opaque = assemble::link_input(sandbox, true)?;
    let mut lifted = opaque.clone();
    let report = sotrim_lift::code::lift(&mut lifted);
    verify(&lifted)?;
    coverage.code_bytes += report.code_bytes;
    coverage.lifted_bytes += report.lifted_bytes;

    let options = Options {
        // Without it, the passes choose other rewrites, and so meet other code.
        stress: rng.u8(..4) != 0,
        speed_bias: SpeedBias(0),
        icf: if rng.bool() { Icf::All } else { Icf::Safe },
        ..Options::default()
    };
    let mut compacted = lifted.clone();
    sotrim_passes::run(&mut compacted, &options, &mut |step, program| {
        if step.rewrites == 0 {
            return Ok(());
        }
        coverage.passes.insert(step.pass);
        verify(program).map_err(|fault| format!("after {}: {fault}", step.pass.name()))
    })?;

    let run = RunSettings {
        ignored: machine
            .pointer_registers()
            .iter()
            .map(|&it| it.into())
            .collect(),
        stack_arguments: machine.stack_arguments(),
        is_random: true,
        ..RunSettings::default()
    };
    let endings = drivers.compare(sandbox.target, &opaque, &compacted, &run)?;
    coverage.endings.calls += endings.calls;
    coverage.endings.returned += endings.returned;
    coverage.endings.thrown += endings.thrown;

    let licence = Licence {
        merges_all_addresses: options.icf == Icf::All,
    };
    // Code that is beyond the checker's limits is left as it was, with no alarm.
    let findings = meaning::check(&lifted, &compacted, licence);
    match findings
        .iter()
        .find(|it| matches!(it.failure, Failure::Wrong(_)))
    {
        None => Ok(()),
        Some(first) => {
            let names = first.functions.iter().map(|&id| &lifted.functions[id].name);
            let names: Vec<_> = names.collect();
            let Options { stress, icf, .. } = options;
            Err(format!(
                "the checker finds in {names:?}, with stress={stress} and {icf:?}: {}",
                first.failure
            )
            .into())
        }
    }
}
