//! Backtraces from a fault in a function's body: in leaves, between calls and in outlined code.
//!
//! `tests/unwind/crash.c` makes each load of a library fault in turn. Wherever the unwinder is
//! right with lld's link, it must be right with sotrim's. On ARM no other test unwinds from
//! anything but a call.

use std::path::Path;

use crate::support::{Compiler, Output, REFERENCE, Sandbox, Target, targets};

#[derive(Debug)]
struct Fault {
    address: u64,
    is_right: bool,
}

fn faults(sandbox: &Sandbox, folder: &str) -> Vec<Fault> {
    let printed = sandbox.run("crash", folder).success();
    let fault = |line: &str| {
        let (address, verdict) = line.split_once(' ').unwrap();
        Fault {
            address: u64::from_str_radix(address, 16).unwrap(),
            is_right: verdict == "right",
        }
    };
    printed.lines().map(fault).collect()
}

fn check(target: &'static Target, compiler: Compiler, flags: &[&str]) {
    let (sandbox, sources) = (
        Sandbox::new(target),
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/unwind"),
    );
    let mut args = vec![sandbox.compile(compiler, sources.join("faults.c"), flags)];
    args.extend(compiler.link_flag());
    sandbox.link_reference(false, &args);
    let main = sandbox.compile(
        Compiler::Clang,
        sources.join("crash.c"),
        &["-O1", "-funwind-tables"],
    );
    sandbox.link_program("crash", false, &[&main, REFERENCE]);
    let theirs = faults(&sandbox, "lld");
    let right = theirs.iter().filter(|fault| fault.is_right).count();
    assert!(
        4 * right > 3 * theirs.len(),
        "the program is at fault: {theirs:x?}"
    );

    for output in Output::COMPACTED {
        sandbox.produce(output, false, &args);
        let (ours, listing) = (
            faults(&sandbox, output.folder()),
            sandbox.disassemble(&output.library()),
        );
        let context = format!("{} {compiler:?} {flags:?} {output:?}", target.name);
        assert_eq!(ours.len(), theirs.len(), "{context}");
        let instruction =
            |fault: &Fault| &listing.instructions[listing.index_of(fault.address).unwrap()];
        let lost = ours
            .iter()
            .zip(&theirs)
            .filter(|(ours, theirs)| theirs.is_right && !ours.is_right);
        let lost: Vec<_> = lost
            .map(|(ours, _)| instruction(ours).to_string())
            .collect();
        assert!(lost.is_empty(), "{context} has no backtrace from {lost:#?}");
        if output == Output::Stress {
            let is_outlined = |fault| instruction(fault).symbol.starts_with("sotrim.shared");
            assert!(
                ours.iter().any(is_outlined),
                "{context} has no fault in outlined code"
            );
        } else {
            sandbox.assert_lifted(output);
        }
    }
}

#[test]
fn a_fault_has_a_backtrace() {
    for (turn, target) in targets().into_iter().enumerate() {
        // The other targets are stepped through, instruction by instruction, in `unwind.rs`.
        let compilers = if target.name == "arm" {
            &Compiler::ALL
        } else {
            Compiler::in_turn(&Compiler::ALL, turn)
        };
        for &compiler in compilers {
            check(target, compiler, &["-O2"]);
        }
    }
}

#[test]
fn a_fault_in_arm_state_has_a_backtrace() {
    for target in targets().into_iter().filter(|target| target.name == "arm") {
        check(target, Compiler::Gcc, &["-Os", "-marm"]);
    }
}
