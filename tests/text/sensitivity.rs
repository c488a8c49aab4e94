//! Shows that running a test can fail: each of these faults, put into a right program, must be
//! noticed.

use std::sync::Arc;

use libtest_mimic::Trial;

use crate::execution::{Drivers, RunSettings};
use crate::support::Target;
use crate::{Checked, assemble, root};

/// A macro of `harness/faults.S`, and a part of the complaint that it must cause.
const FAULTS: &[(&str, &str)] = &[
    ("WRONG_RESULT", "returns with"),
    ("WRONG_STORE", "with the value"),
    ("WRONG_ARGUMENT", "calls outside with"),
    ("WRONG_STRING", "the address of \"wron"),
    ("LOST_CALL", "calls outside before"),
    ("LATE_STORE", "before, and calls outside after"),
    ("CLOBBERED_REGISTER", "returns with"),
    ("CRASH", "faults after"),
    ("BLOCK_NOT_REACHED", "never ran: [\"api.1\"]"),
];

pub fn trials(target: &'static Target, drivers: &Arc<Drivers>) -> Vec<Trial> {
    let trial = |&(fault, complaint): &(&'static str, &'static str)| {
        let drivers = Arc::clone(drivers);
        let name = format!(
            "harness::notices_{}::{}",
            fault.to_lowercase(),
            target.machine()
        );
        Trial::test(name, move || check(target, &drivers, fault, complaint))
    };
    FAULTS.iter().map(trial).collect()
}

fn check(target: &'static Target, drivers: &Drivers, fault: &str, complaint: &str) -> Checked {
    let path = root().join("harness/faults.S");
    let right = assemble::lifted(&assemble::link(target, &path, None, true)?);
    let wrong = assemble::lifted(&assemble::link(target, &path, Some(fault), true)?);
    match drivers.compare(target, &right, &wrong, &RunSettings::default()) {
        Ok(_) => Err("the fault went unnoticed".into()),
        Err(failure)
            if failure
                .message()
                .is_some_and(|message| message.contains(complaint)) =>
        {
            Ok(())
        }
        Err(other) => Err(other),
    }
}
