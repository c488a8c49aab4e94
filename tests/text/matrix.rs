//! Each pass has, on each target where it applies, a test where it fires and one where it must not.

use libtest_mimic::Trial;
use sotrim_passes::Pass;

use crate::case::{TextCase, files_in, is_expected_file, subjects};
use crate::support::Target;
use crate::{Checked, root};

/// Where a pass does nothing by design, and why.
const DOES_NOT_APPLY: &[(Pass, &[&str], &str)] = &[
    (
        Pass::Got,
        &["aarch64", "x86_64", "arm"],
        "only i386 keeps the address of the GOT in a register",
    ),
    (
        Pass::Tables,
        &["aarch64", "x86_64", "arm"],
        "only i386 has jump tables that count from the GOT",
    ),
    (
        Pass::Stack,
        &["aarch64", "arm"],
        "code with a link register does not push its arguments",
    ),
    (
        Pass::Saves,
        &["x86_64", "arm", "i386"],
        "their registers are pushed, apart from the locals",
    ),
    (
        Pass::Cfa,
        &["aarch64", "arm", "i386"],
        "they build a frame in few steps, or have no scratch register",
    ),
    (
        Pass::Prologues,
        &["arm"],
        "ARM's exception index has no room for the rows of a prologue",
    ),
];

pub fn trials(cases: &[TextCase]) -> Vec<Trial> {
    let mut verdicts = vec![(
        "matrix::no_stray_files".to_owned(),
        check_expected_files(cases),
    )];
    for pass in subjects() {
        let verdict = Target::ALL
            .iter()
            .try_for_each(|target| check_cell(cases, pass, target));
        verdicts.push((format!("matrix::{}", pass.name()), verdict));
    }
    verdicts
        .into_iter()
        .map(|(name, verdict)| Trial::test(name, || verdict))
        .collect()
}

fn check_cell(cases: &[TextCase], pass: Pass, target: &Target) -> Checked {
    let machine = target.machine();
    let tests: Vec<_> = cases
        .iter()
        .filter(|case| case.subject == Some(pass) && case.target == target)
        .collect();
    let fires = tests.iter().any(|case| !case.unchanged);
    // An input on which nothing happens shows little, unless the pass fires on nearly the same
    // input.
    let has_condition = tests.iter().any(|case| case.condition.is_some());
    let exemption = DOES_NOT_APPLY
        .iter()
        .find(|(exempt, machines, _)| *exempt == pass && machines.contains(&machine));
    match exemption {
        Some((.., why)) if fires => Err(format!("it fires on {machine}, though {why}").into()),
        None if !fires => Err(format!("no test makes it fire on {machine}").into()),
        None if !has_condition => {
            Err(format!("no test has an `unless` directive for {machine}").into())
        }
        _ => Ok(()),
    }
}

fn check_expected_files(cases: &[TextCase]) -> Checked {
    for folder in files_in(&root().join("passes"))? {
        for path in files_in(&folder)?
            .iter()
            .filter(|path| is_expected_file(path))
        {
            if !cases
                .iter()
                .any(|case| case.expected.as_ref() == Some(path))
            {
                return Err(format!("no test reads {}", path.display()).into());
            }
        }
    }
    Ok(())
}
