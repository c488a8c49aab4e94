//! `sotrim install`, and the same call in the Rust API.

use std::ops::ControlFlow;
use std::sync::Mutex;

use sotrim::Install;

use super::{installed, workshop};
use crate::support::{SOTRIM, Sandbox, Target, execute, targets, words};

const FIXTURE: &[u8] = include_bytes!("../fixtures/portable-v1.abc");

/// `libsubject.abc` needs `libbase.abc`.
fn two_libraries() -> Sandbox {
    let workshop = workshop();
    workshop.write(
        "base.c",
        "_Thread_local int calls; long long base(long long x) { return x / (3 + calls++); }",
    );
    workshop.write(
        "subject.c",
        "long long base(long long); int (*table[])(void) = {0}; int run(void) { return base(126); }",
    );
    workshop
        .sotrim("cc -Oz -shared base.c -o libbase.abc")
        .success();
    workshop
        .sotrim("cc -Oz -shared subject.c -L. -lbase -o libsubject.abc")
        .success();
    workshop
}

#[test]
fn libraries_install_in_dependency_order_with_no_other_program() {
    let workshop = two_libraries();
    for target in targets() {
        let device = Sandbox::new(target);
        for name in ["libsubject.abc", "libbase.abc"] {
            device.write(name, workshop.read(name));
        }
        let args = format!(
            "PATH=/nonexistent {SOTRIM} install libsubject.abc libbase.abc --target {} -o out",
            target.triple
        );
        execute(device.command("env").args(words(&args))).success();
        assert!(
            device
                .interface("out/libsubject.so")
                .needed
                .contains(&"libbase.so".into())
        );
        device.link_caller("", "out/libsubject.so");
        assert_eq!(device.run("caller", "out").success(), "42");
    }
}

#[test]
fn android_libraries_follow_their_api_level() {
    let workshop = two_libraries();
    for target in targets() {
        for level in [21, 24, 30] {
            let triple = target.android_triple(level);
            workshop
                .sotrim(&format!(
                    "install libsubject.abc libbase.abc --target {triple} --effort fast -o out"
                ))
                .success();
            let verdict = workshop.sotrim(&format!(
                "check out/libsubject.so out/libbase.so --loader=android-{level}"
            ));
            assert_eq!(
                (verdict.code, &*verdict.stderr),
                (Some(0), ""),
                "{verdict:?}"
            );
            let headers = workshop.tool("llvm-readelf-22 --segments --dynamic out/libbase.so");
            assert_eq!(
                [headers.contains(" TLS "), headers.contains("(GNU_HASH)")],
                [level >= 29, level >= 23],
                "{headers}"
            );
        }
    }
}

#[test]
fn arm_code_uses_neon_only_if_the_device_has_it() {
    let workshop = workshop();
    let source = "int a[256], b[256]; int run(void) { int sum = 0; for (int i = 0; i < 256; i++) a[i] = b[i] + i;
        for (int i = 0; i < 256; i++) sum += a[i] * a[i]; return sum; }";
    workshop.write("loops.c", source);
    workshop
        .sotrim("cc -O3 -shared loops.c -o libsubject.abc")
        .success();
    for (options, has_neon) in [
        ("", false),
        ("--cpu cortex-a9 --features -neon", false),
        ("--cpu cortex-a15 --features +neon", true),
    ] {
        let device = installed(&workshop, &Target::ARM, options);
        device.link_caller("", "libsubject.so");
        let run_on = |cpu| execute(device.runner("caller", ".").env("QEMU_CPU", cpu));
        assert_eq!(run_on("cortex-a15").success(), "5559680");
        assert_eq!(
            run_on("cortex-a15,neon=off").stdout == "5559680",
            !has_neon,
            "{options}"
        );
    }
}

#[test]
fn the_api_reports_progress_and_stops_when_asked() {
    let workshop = two_libraries();
    let install = Install::new("aarch64-linux-gnu").unwrap().fast();
    let add = |install: Install, name| {
        install.library(
            workshop.path(format!("{name}.abc")),
            workshop.path(format!("{name}.so")),
        )
    };
    let install = ["libsubject", "libbase"].into_iter().fold(install, add);

    let stop_at_second = |step: &sotrim::Progress<'_>| {
        if step.finished == 1 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert!(install.run(&stop_at_second).unwrap_err().is_cancelled());
    assert!(!workshop.path("libbase.so").exists() && !workshop.path("libsubject.so").exists());

    let seen = Mutex::new(Vec::new());
    let note = |step: &sotrim::Progress<'_>| {
        seen.lock()
            .unwrap()
            .push(format!("{} {}/{}", step.soname, step.finished, step.total));
        ControlFlow::Continue(())
    };
    let reports = install.run(&note).unwrap();
    let mut seen = seen.into_inner().unwrap();
    seen.dedup();
    assert_eq!(seen, ["libbase.so 0/2", "libsubject.so 1/2"]);
    assert_eq!(
        reports[0].output_bytes,
        workshop.read("libsubject.so").len() as u64
    );
}

#[test]
fn version_1_installs_on_every_target() {
    let workshop = workshop();
    workshop.write("libsubject.abc", FIXTURE);
    for target in targets() {
        let device = installed(&workshop, target, "");
        device.link_caller("", "libsubject.so");
        assert_eq!(device.run("caller", ".").success(), "3 1 2.5 folder\n42");
    }
}

#[test]
fn bad_files_and_requests_are_refused() {
    let workshop = two_libraries();
    workshop.write("cut.abc", &FIXTURE[..FIXTURE.len() - 1]);
    workshop.write("newer.abc", [&FIXTURE[..8], &[9], &FIXTURE[9..]].concat());
    for (args, code, cause) in [
        ("cut.abc", 1, "cut.abc: truncated or damaged"),
        ("newer.abc", 1, "newer.abc: its format has version 9"),
        ("base.c", 1, "base.c: not portable bitcode"),
        ("libsubject.abc", 1, "libsubject.abc: needs libbase.so"),
        ("libbase.abc --memory-limit 1M", 1, "the limit is 1 MiB"),
        (
            "libbase.abc --sysroot nowhere",
            1,
            "nowhere: has no libc.so.6",
        ),
        ("libbase.abc --cpu abacus", 2, "no CPU named abacus"),
        ("libbase.abc --target mips-linux-gnu", 2, "unknown target"),
    ] {
        let outcome = workshop.sotrim(&format!("install {args} -o out.so"));
        assert!(
            outcome.code == Some(code) && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
        assert!(!workshop.path("out.so").exists());
    }
}

/// Their names are not stored, and one of LLVM's passes went round for ever on that.
#[test]
fn private_functions_may_pass_between_pointers() {
    let workshop = workshop();
    let source = "static int one(void) { return 1; } static int other(void) { return 41; }
        static int (*now)(void), (*before)(void);
        void first(void) { now = one; before = other; } void back(void) { now = before; } void note(void) { before = now; }
        int run(void) { first(); int sum = now(); back(); note(); return sum + before(); }";
    workshop.write("pointers.c", source);
    workshop
        .sotrim("cc -Oz -shared pointers.c -o libsubject.abc")
        .success();
    let device = installed(&workshop, targets()[0], "");
    device.link_caller("", "libsubject.so");
    assert_eq!(device.run("caller", ".").success(), "42");
}

#[test]
fn no_output_takes_the_place_of_a_file_that_was_read() {
    let workshop = two_libraries();
    workshop
        .sotrim("install libbase.abc --effort fast -o libbase.so")
        .success();
    workshop.tool("ln libsubject.abc hard");
    for output in ["hard", "libbase.so"] {
        let args = format!("install libsubject.abc -L . -o {output}");
        workshop.assert_refuses(SOTRIM, &args, 2, "is both an input and an output");
    }
}
