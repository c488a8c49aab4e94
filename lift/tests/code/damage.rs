//! Whatever the bytes, symbols and tables say, lifting gives a valid program.

use fastrand::Rng;
use rayon::prelude::*;
use sotrim_cfg::{Contents, Program, Target};

const ROUNDS: u64 = 400;

fn nudge(rng: &mut Rng, value: u32, most: u32) -> u32 {
    value.saturating_add_signed(rng.i32(-8..=8)).min(most)
}

fn scribble(rng: &mut Rng, bytes: &mut [u8]) {
    if !bytes.is_empty() {
        let byte = &mut bytes[rng.usize(..bytes.len())];
        *byte = if rng.bool() { rng.u8(..) } else { *byte ^ 1 << rng.u8(..8) };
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
            let fixup = pick(rng, &mut data.fixups).filter(|fixup| matches!(fixup.to.target, Target::Data(_)))?;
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

#[test]
fn damaged_code_gives_a_valid_program() {
    super::cases().par_iter().for_each(|case| {
        let intact = super::link(case);
        for seed in 0..ROUNDS {
            let (mut rng, mut program) = (Rng::with_seed(seed), intact.clone());
            for _ in 0..rng.u8(1..4) {
                damage(&mut rng, &mut program);
            }
            let lifted = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                let report = sotrim_lift::code::lift(&mut program);
                assert!(report.lifted_bytes <= report.code_bytes);
                sotrim_cfg::verify(&program).map_err(|fault| fault.to_string())
            }));
            assert_eq!(lifted.ok(), Some(Ok(())), "{}, seed {seed}", case.display());
        }
    });
}
