//! A pass that goes wrong never reaches the output.

use serde_json::Value;

use crate::support::{Compiler, Outcome, Sandbox, Target, execute, targets, words};

/// Functions that share a sequence, each of whose instructions counts towards the result.
fn subject(target: &'static Target) -> Sandbox {
    let steps: String = (0..16)
        .map(|step| format!("p[{}] += p[{step}] ^ {};", step + 1, step * 7 + 1))
        .collect();
    let work = |n| {
        format!(
            "__attribute__((noinline)) int work{n}(volatile int *p, int x) {{ p[0] = next(x) * {n} + 3; {steps} return p[16] + {n}; }}\n"
        )
    };
    let calls: String = (0..12)
        .map(|n| format!("sum = sum * 31 + work{n}(cells, sum);"))
        .collect();
    let source = "__attribute__((noipa)) int next(int x) { return x + 1; }".to_owned()
        + &(0..12).map(work).collect::<String>()
        + &format!("int run(void) {{ int cells[20] = {{0}}, sum = 1; {calls} return sum; }}");
    let sandbox = Sandbox::new(target);
    sandbox.object(Compiler::Gcc, "subject.c", &source, "-O1 -fwrapv -g");
    sandbox.tool("mkdir root out");
    let args = "-shared subject.o -Wl,-soname,libsubject.so -o root/libsubject.so";
    execute(sandbox.driver(Compiler::Gcc, false).args(words(args))).success();
    sandbox.link_caller("", "root/libsubject.so");
    sandbox
}

fn link(sandbox: &Sandbox, options: &str) -> Outcome {
    sandbox.tool("rm -f out/libsubject.so");
    sandbox.ld(&format!("-shared subject.o -soname libsubject.so -o out/libsubject.so --speed-bias=0 --stats=stats {options}"))
}

fn bytes(sandbox: &Sandbox) -> [u64; 2] {
    let stats: Value = serde_json::from_slice(&sandbox.read("stats")).unwrap();
    ["checked_bytes", "lifted_bytes"].map(|field| stats[field].as_u64().unwrap())
}

#[track_caller]
fn assert_works(sandbox: &Sandbox) {
    assert_eq!(
        sandbox.run("caller", "out").success(),
        sandbox.run("caller", "root").success()
    );
}

#[test]
fn a_function_that_fails_is_left_as_it_was() {
    for target in targets() {
        let sandbox = subject(target);
        let outcome = link(&sandbox, "");
        let (right, [checked, lifted]) = (sandbox.read("out/libsubject.so"), bytes(&sandbox));
        assert!(
            outcome.stderr.is_empty() && checked == lifted && lifted > 0,
            "{outcome:?}"
        );

        let outcome = link(&sandbox, "--spoil=work3");
        let warning = [
            "warning: the check failed after ",
            "work3",
            "that code is left as it was",
        ];
        assert!(
            outcome.code == Some(0) && warning.iter().all(|part| outcome.stderr.contains(part)),
            "{outcome:?}"
        );
        assert_works(&sandbox);
        let [checked, _] = bytes(&sandbox);
        assert!(0 < checked && checked < lifted, "{checked} of {lifted}");

        link(&sandbox, "--no-verify").success();
        assert!(sandbox.read("out/libsubject.so") == right && bytes(&sandbox) == [0, lifted]);
        link(&sandbox, "--no-verify --spoil=work3").success();
        assert!(sandbox.read("out/libsubject.so") != right);
    }
}

#[test]
fn passes_that_keep_failing_are_given_up() {
    let sandbox = subject(&Target::X86_64);
    let outcome = link(&sandbox, "--spoil=*");
    assert!(
        outcome.code == Some(0) && outcome.stderr.contains("that pass is turned off"),
        "{outcome:?}"
    );
    assert_works(&sandbox);
}

#[test]
fn verify_makes_a_failure_an_error() {
    let sandbox = subject(&Target::X86_64);
    let outcome = link(&sandbox, "--spoil=work3 --verify");
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("work3"),
        "{outcome:?}"
    );
    assert!(!sandbox.path("out/libsubject.so").exists());
}

#[test]
fn shrink_and_image_check_too() {
    let sandbox = subject(&Target::X86_64);
    for command in [
        "shrink root/libsubject.so -o out/libsubject.so",
        "image root -o out",
    ] {
        let outcome = sandbox.sotrim(&format!("{command} --quiet --speed-bias=0 --spoil=work3"));
        assert!(
            outcome.code == Some(0) && outcome.stderr.contains("the check failed after "),
            "{outcome:?}"
        );
        assert_works(&sandbox);
        sandbox.tool("rm -r out");
    }
}
