//! `--instrument`, `--profile`, and the counts of clang's own profiles.
//!
//! That counting leaves a program's behaviour and unwinding alone is tested with the cases and in
//! `unwind`.

use sotrim_profile::Profile;

use crate::support::{Compiler, Linker, Outcome, Sandbox, Target, execute, targets, words};

const LIBRARY: &str = "
    static volatile int sink;
    __attribute__((noinline)) static void step(void) { sink++; }
    __attribute__((constructor)) static void opened(void) { sink = 0; }
    __attribute__((destructor)) static void closed(void) { sink = 1; }
    void idle(void) { sink = 7; }
    void WORK(int times) { while (times--) step(); }";

const PROGRAM: &str = r#"
    #include <dlfcn.h>
    #include <pthread.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/wait.h>
    #include <unistd.h>
    void first(int);
    static void *thread(void *unused) { first(50000); return 0; }
    int main(int count, char **words) {
        first(100);
        if (!strcmp(words[1], "threads")) {
            pthread_t threads[4];
            for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, thread, 0);
            for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
        }
        if (!strcmp(words[1], "fork")) {
            if (!fork()) { first(20); exit(0); }
            if (!fork()) { first(3); _exit(0); }
            while (wait(0) > 0) {}
        }
        if (!strcmp(words[1], "dlclose")) {
            for (int i = 0; i < 3; i++) {
                void *library = dlopen("libsecond.so", RTLD_NOW);
                ((void (*)(int))dlsym(library, "second"))(1000);
                if (i < 2) dlclose(library);
                if (i < 2 && dlopen("libsecond.so", RTLD_NOW | RTLD_NOLOAD)) return 1;
            }
        }
    }"#;

/// Instruments two libraries, and links a program that needs one and may open the other.
fn instrumented(target: &'static Target) -> Sandbox {
    let sandbox = Sandbox::new(target);
    for (name, compiler) in [("first", Compiler::Clang), ("second", Compiler::Gcc)] {
        let object = sandbox.object(
            compiler,
            &format!("{name}.c"),
            LIBRARY,
            &format!("-DWORK={name}"),
        );
        let args = [&object, "-Wl,--instrument,--verify,-s,--no-undefined"];
        sandbox
            .link(
                Linker::Sotrim,
                &format!("counting/lib{name}.so"),
                false,
                &args,
            )
            .success();
    }
    sandbox.write("program.c", PROGRAM);
    sandbox.link_program("program", false, &["program.c", "counting/libfirst.so"]);
    sandbox
}

fn train(sandbox: &Sandbox, workload: &str, profile: &str) -> Outcome {
    execute(
        sandbox
            .runner("program", "counting")
            .arg(workload)
            .env("SOTRIM_PROFILE", profile),
    )
}

#[track_caller]
fn assert_entries(sandbox: &Sandbox, file: &str, expected: &[(&str, u64)]) {
    let mut profile = Profile::default();
    profile.read(&sandbox.read(file)[..]).unwrap();
    for &(function, entries) in expected {
        assert_eq!(
            profile.entries_of(function),
            Some(entries),
            "{function} in {file} on {}",
            sandbox.target.name
        );
    }
}

fn relink(sandbox: &Sandbox, options: &str) -> Outcome {
    sandbox.link(
        Linker::Sotrim,
        "libfirst.so",
        false,
        &["first.o", &format!("-Wl,--verify,-s,{options}")],
    )
}

#[test]
fn counts_are_exact_with_threads_forks_unloading_and_repeats() {
    for target in targets() {
        let sandbox = instrumented(target);
        assert_eq!(
            sandbox.interface("counting/libfirst.so").export_names(),
            "first idle"
        );
        for workload in ["threads", "fork", "dlclose"] {
            train(&sandbox, workload, workload).success();
        }
        assert_entries(
            &sandbox,
            "threads",
            &[("step", 200_100), ("first", 5), ("idle", 0), ("closed", 1)],
        );
        assert_entries(
            &sandbox,
            "fork",
            &[("step", 123), ("first", 3), ("opened", 1), ("closed", 2)],
        );
        assert_entries(
            &sandbox,
            "dlclose",
            &[("step", 3100), ("second", 3), ("opened", 4), ("closed", 4)],
        );
        train(&sandbox, "fork", "fork").success();
        assert_entries(&sandbox, "fork", &[("step", 246)]);

        let outcome = relink(&sandbox, "--profile=threads,--profile=dlclose");
        assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
    }
}

#[test]
fn a_run_goes_on_without_a_file_to_write() {
    let sandbox = instrumented(&Target::X86_64);
    let unnamed = execute(sandbox.runner("program", "counting").arg("fork"));
    assert_eq!((unnamed.code, &*unnamed.stderr), (Some(0), ""));
    let refused = train(&sandbox, "plain", "missing/profile");
    assert_eq!(refused.code, Some(0));
    assert!(
        refused
            .stderr
            .contains("SOTRIM_PROFILE names: No such file"),
        "{refused:?}"
    );
}

#[test]
fn after_a_change_the_rest_of_a_profile_applies() {
    let sandbox = instrumented(&Target::X86_64);
    train(&sandbox, "plain", "profile").success();
    let moved = format!(
        "int added(void) {{ return 3; }} {}",
        LIBRARY.replace("sink = 7", "sink = 8")
    );
    sandbox.object(Compiler::Clang, "first.c", &moved, "-DWORK=first");

    let outcome = relink(&sandbox, "--profile=profile,--dependency-file=rule");
    let (_, figures) = outcome
        .stderr
        .split_once("warning: profile: the profile matches ")
        .expect(&outcome.stderr);
    let [matched, all] = [0, 2].map(|word| words(figures)[word].parse::<u32>().unwrap());
    assert_eq!((outcome.code, all - matched), (Some(0), 2));
    assert!(
        String::from_utf8(sandbox.read("rule"))
            .unwrap()
            .contains("\nprofile:")
    );
    assert_eq!(
        relink(&sandbox, "--profile=profile,--no-warnings").stderr,
        ""
    );
    assert_eq!(
        relink(&sandbox, "--profile=profile,--fatal-warnings").code,
        Some(1)
    );
}

#[test]
fn a_bad_profile_is_an_error_that_names_the_file() {
    let sandbox = instrumented(&Target::X86_64);
    train(&sandbox, "plain", "good").success();
    let good = sandbox.read("good");
    let mut flipped = good.clone();
    flipped[40] ^= 1;
    sandbox.write("flipped", flipped);
    sandbox.write("cut", &good[..good.len() - 1]);
    sandbox.write("blank", "");
    let faults = [
        ("flipped", "checksum"),
        ("cut", "truncated"),
        ("blank", "empty"),
        ("first.o", "not a profile"),
        ("gone", ""),
    ];
    for (file, cause) in faults {
        let outcome = sandbox.ld(&format!(
            "first.o -o out.so --profile=good --profile={file}"
        ));
        assert!(
            outcome.stderr.contains(&format!("{file}: ")) && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
        assert!(
            outcome.code == Some(1) && !sandbox.path("out.so").exists(),
            "{outcome:?}"
        );
    }
    assert_eq!(
        sandbox
            .ld("first.o -o out.so --profile=good --instrument")
            .code,
        Some(2)
    );
}

#[test]
fn sotrim_build_makes_and_uses_profiles() {
    let sandbox = instrumented(&Target::X86_64);
    let build = |args| {
        execute(
            sandbox
                .command(crate::support::SOTRIM)
                .arg("build")
                .args(words(args)),
        )
    };
    build("first.o --instrument -o counting/libfirst.so").success();
    train(&sandbox, "plain", "profile").success();
    assert_entries(&sandbox, "profile", &[("step", 100)]);
    let outcome = build("first.o --profile profile --profile profile -o libfirst.so");
    assert_eq!((outcome.code, &*outcome.stderr), (Some(0), ""));
}

#[test]
fn clangs_counts_in_bitcode_reach_the_section_names() {
    let sandbox = Sandbox::new(&Target::X86_64);
    // 24 is the hash that clang gives a body with one `return`.
    sandbox.write("counts.txt", "busy\n24\n1\n1000000\n\nidle\n24\n1\n0\n");
    sandbox.tool("llvm-profdata-22 merge counts.txt -o counts.profdata");
    let source = "int busy(int x) { return x * 3; } int idle(int x) { return x * 5; }";
    sandbox.object(
        Compiler::Bitcode,
        "counted.c",
        source,
        "-fprofile-instr-use=counts.profdata",
    );
    let model = sandbox.ld("counted.o -o out.so --dump-after=link").stderr;
    assert!(
        model.contains(".text.hot.busy") && model.contains(".text.unlikely.idle"),
        "{model}"
    );
}

/// A profile that does not match the whole library draws a warning.
#[test]
fn a_profile_of_version_1_matches_code_with_labels_no_ops_and_traps() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.write(
        "stored.profile",
        include_bytes!("../fixtures/profile-v1.profile"),
    );
    let object = sandbox.object(
        Compiler::Gcc,
        "lib.s",
        include_str!("../fixtures/profile-v1.s"),
        "",
    );
    sandbox
        .ld(&format!(
            "{object} -o lib.so --profile=stored.profile --fatal-warnings --stats=stats.json"
        ))
        .success();
    let stats: serde_json::Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    assert_eq!(stats["lifted_bytes"], stats["code_bytes"]);
}
