//! `sotrim install --instrument` and `--profile`.

use super::{installed, workshop};
use crate::support::{SOTRIM, Sandbox, Target, execute, targets};

/// `busy` and `idle` have the same loop, which LLVM unrolls and vectorises only for speed.
const SOURCE: &str = "
    #define SUM(name, step) __attribute__((noinline)) int name(const int *list, int count) { \
        int sum = 0; for (int i = 0; i < count; i++) sum += list[i] * step; return sum; }
    SUM(busy, 3) SUM(idle, 5)
    int list[1000] = {14};
    int run(void) { int sum = 0; for (int i = 0; i < 100; i++) list[1] = i & 1, list[1] = 0, sum = busy(list, 1000 - i); return sum; }";

fn library(options: &str) -> Sandbox {
    let workshop = workshop();
    workshop.write("sums.c", SOURCE);
    workshop
        .sotrim(&format!("cc {options} -shared sums.c -o libsubject.abc"))
        .success();
    workshop
}

/// Leaves the counts of one run in the file `counts`.
fn counted(workshop: &Sandbox, target: &'static Target) -> Sandbox {
    let device = installed(workshop, target, "--instrument");
    device.link_caller("", "libsubject.so");
    let mut caller = device.runner("caller", ".");
    assert_eq!(
        execute(caller.env("SOTRIM_PROFILE", "counts")).success(),
        "42"
    );
    device
}

fn size_of(device: &Sandbox, function: &str) -> u64 {
    let symbols = device.tool("llvm-nm-22 --dynamic --print-size --radix=d libsubject.so");
    let line = symbols
        .lines()
        .find(|line| line.ends_with(function))
        .unwrap();
    line.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn what_ran_is_compiled_for_speed_and_the_rest_for_size() {
    for level in ["-Oz", "-O2"] {
        let workshop = library(level);
        for target in targets() {
            let device = counted(&workshop, target);
            let exports = device.interface("libsubject.so").exports;
            let cpu = if target.name == "arm" {
                "--cpu cortex-a15"
            } else {
                ""
            };
            let outcome = device.sotrim(&format!(
                "install libsubject.abc --target {} {cpu} --profile counts --verify -o libsubject.so",
                target.triple
            ));
            assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
            assert_eq!(device.run("caller", ".").success(), "42");
            assert_eq!(device.interface("libsubject.so").exports, exports);
            let (busy, idle) = (size_of(&device, "busy"), size_of(&device, "idle"));
            assert!(busy > 2 * idle, "{}: {busy} and {idle}", target.name);
        }
    }
}

#[test]
fn counts_of_another_build_are_not_used() {
    let device = counted(&library("-O2"), &Target::X86_64);
    device.write("libsubject.abc", library("-Oz").read("libsubject.abc"));
    let outcome = device.sotrim("install libsubject.abc --profile counts -o libsubject.so");
    assert!(
        outcome.code == Some(0) && outcome.stderr.contains("counts: the profile matches 0 of"),
        "{outcome:?}"
    );
    assert_eq!(device.run("caller", ".").success(), "42");

    device.write("cut", &device.read("counts")[..30]);
    for (args, code, cause) in [
        ("--profile cut -o out.so", 1, "cut: the profile is corrupt"),
        (
            "--profile counts -o counts",
            2,
            "is both an input and an output",
        ),
        (
            "--profile counts --instrument -o out.so",
            2,
            "pass only one of them",
        ),
        (
            "--instrument --target mipsel-linux-gnu -o out.so",
            2,
            "--instrument does not apply",
        ),
    ] {
        device.assert_refuses(
            SOTRIM,
            &format!("install libsubject.abc {args}"),
            code,
            cause,
        );
    }
}
