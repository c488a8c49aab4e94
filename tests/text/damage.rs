//! Damages each test of the lifter at random. Whatever its bytes, symbols and tables then say,
//! lifting must give a valid program.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use sotrim_cfg::{Contents, Program, Target};

use crate::case::TextCase;
use crate::{Checked, assemble};

const ROUNDS: u64 = 400;

fn nudge(rng: &mut Rng, value: u32, most: u32) -> u32 {
    value.saturating_add_signed(rng.i32(-8..=8)).min(most)
}

fn scribble(rng: &mut Rng, bytes: &mut [u8]) {
    if !bytes.is_empty() {
        let byte = &mut bytes[rng.usize(..bytes.len())];
        *byte = if rng.bool() {
            rng.u8(..)
        } else {
            *byte ^ 1 << rng.u8(..8)
        };
    }
}

fn pick<'a, T>(rng: &mut Rng, items: &'a mut [T]) -> Option<&'a mut T> {
    items.get_mut(rng.usize(..items.len().max(1)))
}

/// Changes one thing, within what reading an object guarantees.
fn damage(rng: &mut Rng, program: &mut Program) -> Option<()> {
    let data = &mut program.data[rng.choice(&program.data_order).copied()?];
    let size = data.contents.size() as u32;
    match (rng.u8(..8), &mut data.contents) {
        (0..4, Contents::Bytes(bytes)) => scribble(rng, bytes),
        (4, _) => {
            let fixup = pick(rng, &mut data.fixups)
                .filter(|fixup| matches!(fixup.to.target, Target::Data(_)))?;
            fixup.to.offset += rng.i64(-16..=16);
        }
        (5, _) => {
            let label = pick(rng, &mut data.opaque.as_mut()?.labels)?;
            label.size = nudge(rng, label.size, size - label.offset);
        }
        _ => {
            let frame = pick(rng, &mut data.opaque.as_mut()?.frames)?;
            scribble(rng, &mut frame.instructions);
        }
    }
    Some(())
}

pub fn check(case: &TextCase) -> Checked {
    let intact = assemble::link(case.target, &case.path, None, false)?;
    for seed in 0..ROUNDS {
        let (mut rng, mut program) = (Rng::with_seed(seed), intact.clone());
        for _ in 0..rng.u8(1..4) {
            damage(&mut rng, &mut program);
        }
        let lifted = catch_unwind(AssertUnwindSafe(|| sotrim_lift::code::lift(&mut program)));
        let report = lifted.map_err(|_| format!("the lifter panics with seed {seed}"))?;
        assert!(report.lifted_bytes <= report.code_bytes, "seed {seed}");
        sotrim_cfg::verify(&program).map_err(|fault| format!("seed {seed}: {fault}"))?;
    }
    Ok(())
}
