//! What each pass saves, in bytes of the file.
//!
//! A pass leaves its new blocks in any order, and the jumps and unwind entries that this costs are gone once the layout
//! pass has run. So until then, each size is taken from a copy of the program that has been through that pass.

use std::convert::Infallible;

use sotrim_cfg::Program;
use sotrim_passes::{Pass, Step};

pub struct Meter<'a> {
    passes: sotrim_passes::Options,
    emit: &'a sotrim_emit::Options,
    /// With no pass run. `None` if that cannot be written: dead code may hold references that a library cannot have.
    pub baseline: Option<u64>,
    latest: Option<u64>,
    /// What the layout saved on the first copy, until that pass runs and is credited with it.
    owed_to_layout: Option<i64>,
}

impl<'a> Meter<'a> {
    pub fn new(passes: &sotrim_passes::Options, emit: &'a sotrim_emit::Options, program: &Program) -> Meter<'a> {
        // Otherwise the layout would sweep the copy, and be credited with the dead code.
        let unswept = sotrim_passes::Options { disabled: vec![Pass::Unreachable], ..passes.clone() };
        let mut meter = Meter { passes: unswept, emit, baseline: None, latest: None, owed_to_layout: None };
        meter.measure(program, false);
        meter.baseline = meter.latest;
        // Fuel may run out before the layout.
        if passes.fuel.is_none() && !passes.disabled.contains(&Pass::Layout) {
            meter.owed_to_layout = Some(meter.measure(program, true));
        }
        meter
    }

    /// The bytes that `step` saved, which left `program`.
    pub fn saved(&mut self, step: Step, program: &Program) -> i64 {
        match self.owed_to_layout.take_if(|_| step.pass == Pass::Layout) {
            Some(owed) => owed + self.measure(program, false),
            None if step.rewrites == 0 => 0,
            None => self.measure(program, self.owed_to_layout.is_some()),
        }
    }

    /// Returns how much smaller the file is than at the last measure.
    fn measure(&mut self, program: &Program, lay_out: bool) -> i64 {
        let copy = lay_out.then(|| {
            let mut copy = program.clone();
            let Ok(()) =
                sotrim_passes::run_only::<Infallible>(&mut copy, &self.passes, &[Pass::Layout], &mut |_, _| Ok(()));
            copy
        });
        let Ok(image) = sotrim_emit::write(copy.as_ref().unwrap_or(program), self.emit) else { return 0 };
        let now = image.bytes.len() as u64;
        self.latest.replace(now).map_or(0, |before| before as i64 - now as i64)
    }
}
