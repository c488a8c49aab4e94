//! Text tests of the lifter and of the passes. Each compares text, and runs its code before and
//! after.
//!
//! A file under `lift/` is linked with all its code opaque, and then lifted. A file under
//! `passes/NAME/` is lifted, and then goes through the passes that it names. Comments in the file
//! say what must come of that: see [`case`]. Both forms of the program are then written as
//! libraries and must behave alike: see [`execution`]. Random programs ([`graphs`]) and the
//! functions of real libraries ([`lifter`]) are run in the same way.
//!
//! ```text
//! cargo test --test text passes::dead::argument::arm
//! SOTRIM_BLESS=1 cargo test --test text    # rewrites the .expected files
//! ```

mod assemble;
mod case;
mod check;
mod damage;
mod execution;

mod graphs;
mod lifter;
mod matrix;
mod sensitivity;
#[path = "../support/mod.rs"]
pub mod support;
mod trace;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Failed, Trial};

use execution::Drivers;

/// A test's failure is its message.
type Checked<T = ()> = Result<T, Failed>;

fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/text")
}

fn main() -> ExitCode {
    let cases =
        case::read_all().unwrap_or_else(|fault| panic!("{}", fault.message().unwrap_or_default()));
    let targets = support::targets();
    let drivers = Arc::new(Drivers::default());

    let mut trials = matrix::trials(&cases);
    for &target in &targets {
        trials.extend(sensitivity::trials(target, &drivers));
        trials.push(graphs::trial(target, &drivers));
        trials.extend(lifter::trials(target, &drivers));
    }
    for case in cases
        .into_iter()
        .filter(|case| targets.contains(&case.target))
    {
        if case.subject.is_none() {
            let case = case.clone();
            trials.push(Trial::test(format!("damaged::{}", case.name), move || {
                damage::check(&case)
            }));
        }
        let drivers = Arc::clone(&drivers);
        trials.push(Trial::test(case.name.clone(), move || {
            check::check(&case, &drivers)
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
