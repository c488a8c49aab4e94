//! The options of the driver take effect in every command that compacts a linked library.

use std::io::{Cursor, Read, Write};
use std::process::Stdio;

use sotrim_cfg::Program;
use sotrim_profile::Profile;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::support::{Compiler, Outcome, SOTRIM, Sandbox, Target, execute, targets, words};

const LIBRARY: &str = "libsubject.so";
const APK_ENTRY: &str = "lib/x86_64/libsubject.so";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Subcommand {
    Shrink,
    Image,
    Apk,
}

const SUBCOMMANDS: [Subcommand; 3] = [Subcommand::Shrink, Subcommand::Image, Subcommand::Apk];

impl Subcommand {
    fn line(self, options: &str) -> String {
        match self {
            Subcommand::Shrink => {
                format!("shrink root/{LIBRARY} -o out/{LIBRARY} --quiet {options}")
            }
            Subcommand::Image => format!("image root -o out --quiet {options}"),
            // A library for Android 5 has no table that glibc cannot read.
            Subcommand::Apk => {
                format!("apk app.apk --abi x86_64 --api 21 -o out/app.apk --quiet {options}")
            }
        }
    }
}

/// Functions that share a long sequence. `run` calls `work0` often, `work1` once, and no other.
fn source() -> String {
    let steps: String = (0..24)
        .map(|step| format!("p[{}] += p[{step}] ^ {};", step + 1, step * 7 + 1))
        .collect();
    let work = |n| {
        format!(
            "__attribute__((noinline)) int work{n}(volatile int *p) {{ {steps} return p[{n}] + {n}; }}\n"
        )
    };
    (0..60).map(work).collect::<String>()
        + "static int cells[64];
           __attribute__((constructor)) static void opened(void) { cells[0] = 5; }
           int run(void) { int sum = work1(cells); for (int i = 0; i < 5000; i++) sum ^= work0(cells); return sum; }"
}

/// A folder with the library in `root` and in `app.apk`, and `caller`.
fn subject(target: &'static Target, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    sandbox.write("subject.c", source());
    sandbox.tool("mkdir root");
    let args = format!(
        "-O1 -fwrapv -fPIC -shared -s subject.c -Wl,-soname,{LIBRARY} -o root/{LIBRARY} {flags}"
    );
    execute(sandbox.driver(Compiler::Gcc, false).args(words(&args))).success();
    sandbox.link_caller("", &format!("root/{LIBRARY}"));
    let mut apk = ZipWriter::new(Cursor::new(Vec::new()));
    apk.start_file(APK_ENTRY, SimpleFileOptions::default())
        .unwrap();
    apk.write_all(&sandbox.read(&format!("root/{LIBRARY}")))
        .unwrap();
    sandbox.write("app.apk", apk.finish().unwrap().into_inner());
    sandbox
}

/// A subject that every subcommand takes: it needs no C library, so it suits Android too.
fn portable_subject() -> Sandbox {
    subject(
        &Target::X86_64,
        "-nostdlib -Wl,--build-id=none,-z,noseparate-code,-z,max-page-size=4096",
    )
}

/// Makes `out/libsubject.so`, which must behave as the input does. Returns it, and what was
/// printed.
#[track_caller]
fn compact(sandbox: &Sandbox, subcommand: Subcommand, options: &str) -> (Vec<u8>, String) {
    sandbox.tool("rm -rf out");
    sandbox.tool("mkdir out");
    let outcome = sandbox.sotrim(&subcommand.line(options));
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    if subcommand == Subcommand::Apk {
        let (mut apk, mut bytes) = (
            ZipArchive::new(Cursor::new(sandbox.read("out/app.apk"))).unwrap(),
            Vec::new(),
        );
        apk.by_name(APK_ENTRY)
            .unwrap()
            .read_to_end(&mut bytes)
            .unwrap();
        sandbox.write(&format!("out/{LIBRARY}"), bytes);
    }
    assert_eq!(
        sandbox.run("caller", "out").success(),
        sandbox.run("caller", "root").success(),
        "{}",
        outcome.command
    );
    (sandbox.read(&format!("out/{LIBRARY}")), outcome.stderr)
}

/// The program after the last run of `pass`, which must draw no warning.
#[track_caller]
fn dump(sandbox: &Sandbox, subcommand: Subcommand, pass: &str, options: &str) -> Program {
    let (_, printed) = compact(
        sandbox,
        subcommand,
        &format!("--dump-after={pass} {options}"),
    );
    assert!(!printed.contains("warning"), "{subcommand:?} {options}");
    let (_, last) = printed
        .rsplit_once(&format!("; after {pass}"))
        .expect("there is a dump");
    let lines = last
        .lines()
        .skip(1)
        .filter(|line| !line.starts_with("sotrim: "));
    sotrim_cfg::text::parse(&lines.collect::<Vec<_>>().join("\n")).unwrap()
}

/// Whether the function still holds the long sequence itself, rather than a call or a jump to a
/// shared copy.
fn is_whole(program: &Program, name: &str) -> bool {
    let (id, _) = program
        .functions
        .iter()
        .find(|(_, function)| *function.name == *name.as_bytes())
        .expect(name);
    program.insts_of(id).count() > 90
}

/// The first column of the table of `--time`, whose other columns must be numbers.
fn timed_stages(printed: &str) -> Vec<String> {
    let rows = printed
        .lines()
        .skip_while(|line| !line.starts_with("stage "))
        .skip(1);
    let name = |row: &str| {
        let [name, runs, seconds, peak] = words(row)[..] else {
            panic!("{printed}")
        };
        assert!(
            runs.parse::<u32>().unwrap() > 0 && peak.parse::<u32>().unwrap() > 0,
            "{row}"
        );
        assert!(seconds.parse::<f64>().is_ok(), "{row}");
        name.to_owned()
    };
    rows.take_while(|row| !row.starts_with("sotrim"))
        .map(name)
        .collect()
}

fn train(sandbox: &Sandbox) -> Outcome {
    execute(
        sandbox
            .runner("caller", "out")
            .env("SOTRIM_PROFILE", "counts"),
    )
}

#[test]
fn fuel_limits_the_rewrites() {
    let sandbox = portable_subject();
    for subcommand in SUBCOMMANDS {
        let [none, unlimited, disabled] = ["--fuel=0", "--fuel=1000000", "--disable-pass=all"]
            .map(|options| compact(&sandbox, subcommand, options).0);
        assert!(
            none == disabled && unlimited.len() < none.len(),
            "{subcommand:?}"
        );
    }
}

#[test]
fn a_dump_is_the_text_form_of_the_program_with_its_rigid_image() {
    let sandbox = portable_subject();
    for subcommand in SUBCOMMANDS {
        let program = dump(&sandbox, subcommand, "lift", "");
        sotrim_cfg::verify(&program).unwrap();
        assert!(is_whole(&program, "work0"));
        let rigid = program.rigid.as_ref().expect("it was linked");
        assert!(
            !rigid.sections.is_empty() && !rigid.loads.is_empty() && !rigid.tags.is_empty(),
            "{rigid:?}"
        );
        let again = sotrim_cfg::text::parse(&sotrim_cfg::text::print(&program)).unwrap();
        assert_eq!(again.rigid, program.rigid);
    }
    assert!(
        dump(&sandbox, Subcommand::Shrink, "link", "")
            .function_order
            .is_empty()
    );
    let (_, printed) = compact(&sandbox, Subcommand::Image, "--dump-after=fold");
    assert!(
        printed.starts_with("; after fold, in root/libsubject.so\n"),
        "{}",
        &printed[..80]
    );
}

#[test]
fn a_kept_function_stays_whole() {
    let sandbox = portable_subject();
    sandbox.write("list", "work7\n");
    for subcommand in SUBCOMMANDS {
        let program = dump(
            &sandbox,
            subcommand,
            "layout",
            "--keep-function=work3 --keep-functions-from=list",
        );
        assert_eq!(
            ["work3", "work7", "work9"].map(|name| is_whole(&program, name)),
            [true, true, false]
        );
        let (_, printed) = compact(&sandbox, subcommand, "--keep-function=absent");
        assert!(
            printed.contains("warning") && printed.contains("names are mangled"),
            "{printed}"
        );
    }
}

#[test]
fn a_function_that_is_not_exported_is_kept_by_its_name_in_the_symbol_table() {
    let sandbox = portable_subject();
    sandbox.write("exports", "{ global: run; work1*; local: *; };");
    let source = source() + "int (*const work1_all[])(volatile int *) = {work3, work9};";
    sandbox.write("subject.c", source);
    let args = format!(
        "-O1 -fwrapv -fPIC -shared subject.c -Wl,-soname,{LIBRARY},--version-script=exports -o root/{LIBRARY}"
    );
    execute(sandbox.driver(Compiler::Gcc, false).args(words(&args))).success();
    let symbols = sandbox.tool(&format!("nm root/{LIBRARY}"));
    let name_in_model = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(name)).unwrap();
        format!("sub_{}", words(line)[0].trim_start_matches('0'))
    };
    for subcommand in [Subcommand::Shrink, Subcommand::Image] {
        let program = dump(&sandbox, subcommand, "layout", "--keep-function=work3");
        assert_eq!(
            ["work3", "work9"].map(|name| is_whole(&program, &name_in_model(name))),
            [true, false]
        );
    }
}

#[test]
fn a_profile_from_an_instrumented_library_keeps_its_hot_code_whole() {
    let sandbox = portable_subject();
    for subcommand in SUBCOMMANDS {
        compact(&sandbox, subcommand, "--instrument");
        sandbox.tool("rm -f counts");
        train(&sandbox).success();
        let program = dump(
            &sandbox,
            subcommand,
            "layout",
            "--profile=counts --speed-bias=64",
        );
        assert_eq!(
            ["work0", "work1", "work9"].map(|name| is_whole(&program, name)),
            [true, false, false]
        );
    }
    sandbox.write("foreign", include_bytes!("../fixtures/profile-v1.profile"));
    for subcommand in SUBCOMMANDS {
        let (_, printed) = compact(&sandbox, subcommand, "--profile=foreign");
        assert!(
            printed.contains("warning: foreign: the profile matches "),
            "{printed}"
        );
    }
}

#[test]
fn a_linked_library_is_instrumented_if_its_code_can_be_lifted() {
    for target in targets() {
        for flags in ["", "-Wl,-z,now,-z,relro"] {
            let sandbox = subject(target, flags);
            compact(
                &sandbox,
                Subcommand::Shrink,
                "--instrument --verify --loader=glibc-2.36",
            );
            let interface = sandbox.interface(&format!("out/{LIBRARY}"));
            assert_eq!(
                interface.export_names(),
                sandbox.interface(&format!("root/{LIBRARY}")).export_names()
            );
            train(&sandbox).success();
            let mut profile = Profile::default();
            profile.read(&sandbox.read("counts")[..]).unwrap();
            let entries = ["run", "work0", "work1", "work2"].map(|name| profile.entries_of(name));
            assert_eq!(entries, [1, 5000, 1, 0].map(Some), "{}", target.name);
            assert_eq!(
                compact(&sandbox, Subcommand::Shrink, "--profile=counts --verify").1,
                ""
            );
        }
    }
}

#[test]
fn time_shows_the_stages_and_passes_that_the_options_call_for() {
    let sandbox = portable_subject();
    for subcommand in SUBCOMMANDS {
        let stages = |options: &str| {
            timed_stages(&compact(&sandbox, subcommand, &format!("--time {options}")).1)
        };
        let (usual, other) = (stages(""), stages("--objective=compressed --verify"));
        for stage in [
            "read", "recover", "lift", "passes", "outline", "emit", "write", "total",
        ] {
            assert!(
                usual.iter().any(|it| it == stage),
                "{subcommand:?} lacks {stage}: {usual:?}"
            );
        }
        let only_in = |one: &[String], other: &[String]| {
            one.iter()
                .filter(|stage| !other.contains(stage))
                .cloned()
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(
            only_in(&usual, &other),
            "reorder prologues outline rename cfa relays"
        );
        assert_eq!(only_in(&other, &usual), "verify");
    }
    let object = sandbox.compile(Compiler::Gcc, "subject.c", &["-O1"]);
    let stages = timed_stages(
        &sandbox
            .ld(&format!("{object} -o lib.so -s --time --stats=stats.json"))
            .stderr,
    )
    .join(" ");
    assert!(
        stages.starts_with("link lift passes unreachable ")
            && stages.ends_with(" measure emit write total"),
        "{stages}"
    );
}

#[test]
fn threads_limits_the_threads_and_changes_no_byte() {
    let sandbox = portable_subject();
    for subcommand in SUBCOMMANDS {
        assert!(
            compact(&sandbox, subcommand, "--threads=1").0
                == compact(&sandbox, subcommand, "--threads=8").0
        );

        // The dump is larger than a pipe holds, so the process waits in the middle of its work
        // until it is read.
        sandbox.tool("find out -mindepth 1 -delete");
        let line = subcommand.line("--threads=1 --dump-after=lift");
        let mut child = sandbox
            .command(SOTRIM)
            .args(words(&line))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut dump = child.stderr.take().unwrap();
        dump.read_exact(&mut [0]).unwrap();
        let threads = std::fs::read_dir(format!("/proc/{}/task", child.id()))
            .unwrap()
            .count();
        std::io::copy(&mut dump, &mut std::io::sink()).unwrap();
        assert!(child.wait().unwrap().success());
        assert_eq!(
            threads, 2,
            "{subcommand:?} has more than its main thread and one worker"
        );
    }
}

#[test]
fn bad_values_and_files_are_refused() {
    let sandbox = portable_subject();
    sandbox.tool("mkdir out");
    sandbox.write("junk", "no profile");
    for subcommand in SUBCOMMANDS {
        for (options, code, message) in [
            ("--fuel=much", 2, "--fuel=much: expected a whole number"),
            ("--threads=0", 2, "out of range"),
            ("--dump-after=lunch", 2, "expected one of link, lift"),
            ("--instrument --profile=junk", 2, "pass only one of them"),
            ("--profile=junk", 1, "junk: "),
            ("--keep-functions-from=absent", 1, "cannot read absent"),
        ] {
            sandbox.assert_refuses(SOTRIM, &subcommand.line(options), code, message);
        }
    }
    sandbox.assert_refuses(
        SOTRIM,
        &Subcommand::Shrink.line("--effort=max"),
        2,
        "pass fast or default",
    );
    let line = format!("shrink root/{LIBRARY} --profile=junk -o junk");
    sandbox.assert_refuses(SOTRIM, &line, 2, "both an input and an output");
}

#[test]
fn the_steps_of_a_ninja_file_get_the_options_and_follow_their_files() {
    let sandbox = portable_subject();
    sandbox.write(
        "other.c",
        source().replace("work", "play").replace("run", "other"),
    );
    sandbox.tool("gcc -O1 -fPIC -shared -s other.c -o root/libother.so");
    sandbox.write("list", "work7\n");
    let (direct, _) = compact(&sandbox, Subcommand::Image, "--keep-functions-from=list");

    sandbox
        .sotrim("image root -o planned --ninja=plan/build.ninja --keep-functions-from=list")
        .success();
    let printed = sandbox.tool("ninja -C plan");
    assert!(!printed.contains("warning"), "{printed}");
    assert!(sandbox.read(&format!("planned/{LIBRARY}")) == direct);
    assert!(sandbox.tool("ninja -C plan -n").contains("no work to do"));
    sandbox.tool("touch -d tomorrow list");
    assert_eq!(
        sandbox
            .tool("ninja -C plan -n")
            .matches("] shrink ")
            .count(),
        2
    );
}

#[test]
fn the_bitcode_of_an_apk_gets_the_options_too() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.write("app.c", "int run(void) { return 42; }");
    sandbox
        .sotrim("cc -Oz -shared app.c -o libapp.abc")
        .success();
    let mut apk = ZipWriter::new(Cursor::new(Vec::new()));
    apk.start_file("lib/portable/libapp.abc", SimpleFileOptions::default())
        .unwrap();
    apk.write_all(&sandbox.read("libapp.abc")).unwrap();
    sandbox.write("app.apk", apk.finish().unwrap().into_inner());

    let outcome = sandbox.sotrim(
        "apk app.apk --abi x86_64 --api 24 -o out.apk --dump-after=lift --keep-function=run --time",
    );
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    assert!(
        outcome.stderr.contains("; after lift, in libapp.so\n")
            && !outcome.stderr.contains("warning"),
        "{outcome:?}"
    );
    assert!(
        timed_stages(&outcome.stderr)
            .iter()
            .any(|stage| stage == "link"),
        "{outcome:?}"
    );
}
