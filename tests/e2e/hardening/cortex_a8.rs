//! Erratum 657417: a wide Thumb branch that follows a wide instruction, spans two pages and leads
//! into the first.

use crate::support::{Compiler, Sandbox, Target, targets};

fn faulty_branches(sandbox: &Sandbox) -> usize {
    let listing = sandbox.disassemble("lib.so");
    let pairs = listing.instructions.windows(2);
    let is_faulty = |pair: &&[crate::support::Instruction]| {
        let (before, branch) = (&pair[0], &pair[1]);
        branch.address & 0xfff == 0xffe
            && [before, branch].iter().all(|it| it.end() - it.address == 4)
            && branch
                .target()
                .is_some_and(|to| to >> 12 == branch.address >> 12)
    };
    pairs.filter(is_faulty).count()
}

#[test]
fn no_branch_meets_the_erratum() {
    let Some(target) = targets().into_iter().find(|it| **it == Target::ARM) else {
        return;
    };
    let sandbox = Sandbox::new(target);
    // Now and then a narrow instruction shifts the pairs against the pages.
    let mut source =
        String::from(".syntax unified\n.thumb\n.globl run\n.type run, %function\nrun: .fnstart\n");
    for step in 0..9000 {
        let back = step.max(100) - 100;
        source += &format!(
            "s{step}: addw r1, r1, {}\ncmp.w r1, r0, lsl #1\nbeq.w s{back}\n",
            300 + step % 3000
        );
        source += if step % 97 == 0 { "muls r1, r2\n" } else { "" };
    }
    source += "mov r0, r1\nbx lr\n.cantunwind\n.fnend\n.size run, . - run\n";
    let object = sandbox.object(Compiler::Clang, "run.s", &source, "");
    let count = |option: &str| {
        let line = format!("{object} -o lib.so --verify --effort=fast {option}");
        sandbox.ld(&line).success();
        faulty_branches(&sandbox)
    };
    assert!(count("") > 0);
    assert_eq!(count("--fix-cortex-a8"), 0);
}
