//! Times each stage on real C++: the whole of gcc's `libstdc++.a`, for each machine.
//!
//! The group `growth` links generated inputs at one and ten times the size. Both should have the
//! same throughput.

use std::convert::Infallible;
use std::process::Command;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use sotrim_cfg::{Liveness, Program};
use sotrim_lift::{InputMode, InputSource, LinkInput};
use sotrim_passes::Pass;

/// With all its code still opaque.
fn libstdcxx(triple: &str) -> Program {
    let input = |name: &str| {
        let output = Command::new(format!("{triple}-g++"))
            .arg(format!("-print-file-name={name}"))
            .output();
        let path = String::from_utf8(output.expect("run scripts/setup test first").stdout).unwrap();
        LinkInput {
            source: InputSource::Path(path.trim().into()),
            mode: InputMode {
                whole_archive: name == "libstdc++.a",
                ..InputMode::default()
            },
        }
    };
    let inputs = ["crtbeginS.o", "libstdc++.a", "libgcc.a", "crtendS.o"].map(input);
    let options = sotrim_lift::Options {
        gc_sections: true,
        ..Default::default()
    };
    sotrim_lift::link(&inputs, &options, None).unwrap().program
}

fn run_pass(program: &mut Program, name: &str) {
    let pass = Pass::from_name(name).expect("the pass exists");
    let Ok(()) = sotrim_passes::run_only::<Infallible>(
        program,
        &Default::default(),
        &[pass],
        &mut |_, _| Ok(()),
    );
}

fn stages(criterion: &mut Criterion) {
    for triple in ["aarch64-linux-gnu", "x86_64-linux-gnu"] {
        let opaque = libstdcxx(triple);
        let mut lifted = opaque.clone();
        let report = sotrim_lift::code::lift(&mut lifted);
        run_pass(&mut lifted, "unreachable");

        let mut group = criterion.benchmark_group(opaque.arch.name());
        group
            .sample_size(10)
            .throughput(Throughput::Bytes(report.code_bytes));
        group.bench_function("lifting", |bencher| {
            bencher.iter_batched_ref(
                || opaque.clone(),
                sotrim_lift::code::lift,
                BatchSize::PerIteration,
            )
        });
        group.bench_function("liveness", |bencher| {
            bencher.iter(|| Liveness::new(&lifted, &lifted.entries()))
        });
        for (title, pass) in [("folding", "fold"), ("abstraction", "outline")] {
            group.bench_function(title, |bencher| {
                bencher.iter_batched_ref(
                    || lifted.clone(),
                    |program| run_pass(program, pass),
                    BatchSize::PerIteration,
                )
            });
        }
        group.bench_function("emitting", |bencher| {
            bencher.iter(|| sotrim_emit::write(&lifted, &Default::default()).unwrap())
        });
        group.finish();
    }
}

/// A line of C for each number, and a version script with the same.
struct GeneratedInput {
    name: &'static str,
    code: fn(usize) -> String,
    script: Option<fn(usize) -> String>,
    options: &'static [&'static str],
}

const SHAPES: [GeneratedInput; 4] = [
    GeneratedInput {
        name: "globs",
        code: |n| format!("int v{n}_x;"),
        script: Some(|n| format!("V{n} {{ *v{n}_*; }};")),
        options: &[],
    },
    GeneratedInput {
        name: "versions of one name",
        code: |n| format!("__attribute__((symver(\"v@V{n}\"))) int v{n} = 1;"),
        script: Some(|n| format!("V{n} {{ }};")),
        options: &["--verify"],
    },
    GeneratedInput {
        name: "named sections",
        code: |n| {
            format!(
                "__attribute__((section(\"s{n}\"))) int v{n}; extern int __start_s{n}, *p{n} = &__start_s{n};"
            )
        },
        script: None,
        options: &[],
    },
    GeneratedInput {
        name: "folded functions with debug information",
        code: |n| {
            let steps = "p[0] += 1; p[1] ^= 5; p[2] += 7;";
            format!("void f{n}(volatile int *p) {{ {steps} p[9] = 1; {steps} p[8] = 2; {steps} }}")
        },
        script: None,
        options: &["--icf=all", "--speed-bias=0"],
    },
];

fn growth(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("growth");
    let folder = tempfile::tempdir().unwrap();
    let run = |command: &mut Command| {
        assert!(
            command
                .current_dir(folder.path())
                .status()
                .unwrap()
                .success()
        )
    };
    for shape in SHAPES {
        for count in [1000, 10_000] {
            let write = |name: &str, line: fn(usize) -> String| {
                std::fs::write(
                    folder.path().join(name),
                    Vec::from_iter((0..count).map(line)).join("\n"),
                )
                .unwrap();
            };
            let mut link = Command::new(env!("CARGO_BIN_EXE_sotrim-ld"));
            link.args(["-shared", "lib.o", "-o", "lib.so"])
                .args(shape.options);
            if let Some(line) = shape.script {
                write("lib.map", line);
                link.arg("--version-script=lib.map");
            }
            write("lib.c", shape.code);
            run(Command::new("gcc").args(["-w", "-O1", "-g", "-fPIC", "-c", "lib.c"]));
            group
                .sample_size(10)
                .throughput(Throughput::Elements(count as u64));
            group.bench_function(BenchmarkId::new(shape.name, count), |bencher| {
                bencher.iter(|| run(&mut link))
            });
        }
    }
    group.finish();
}

criterion_group!(benches, stages, growth);
criterion_main!(benches);
