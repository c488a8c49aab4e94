//! Times each stage on real C++: the whole of gcc's `libstdc++.a`, for each machine.

use std::convert::Infallible;
use std::process::Command;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use sotrim_cfg::{Liveness, Program};
use sotrim_lift::{Input, Mode, Source};
use sotrim_passes::Pass;

/// With all its code still opaque.
fn libstdcxx(triple: &str) -> Program {
    let input = |name: &str| {
        let output = Command::new(format!("{triple}-g++")).arg(format!("-print-file-name={name}")).output();
        let path = String::from_utf8(output.expect("run scripts/setup test first").stdout).unwrap();
        Input {
            source: Source::Path(path.trim().into()),
            mode: Mode { whole_archive: name == "libstdc++.a", ..Mode::default() },
        }
    };
    let inputs = ["crtbeginS.o", "libstdc++.a", "libgcc.a", "crtendS.o"].map(input);
    let options = sotrim_lift::Options { gc_sections: true, ..Default::default() };
    sotrim_lift::link(&inputs, &options, None).unwrap().program
}

fn run_pass(program: &mut Program, name: &str) {
    let pass = Pass::from_name(name).expect("the pass exists");
    let Ok(()) = sotrim_passes::run_only::<Infallible>(program, &Default::default(), &[pass], &mut |_, _| Ok(()));
}

fn stages(criterion: &mut Criterion) {
    for triple in ["aarch64-linux-gnu", "x86_64-linux-gnu"] {
        let opaque = libstdcxx(triple);
        let mut lifted = opaque.clone();
        let report = sotrim_lift::code::lift(&mut lifted);
        run_pass(&mut lifted, "unreachable");

        let mut group = criterion.benchmark_group(opaque.arch.name());
        group.sample_size(10).throughput(Throughput::Bytes(report.code_bytes));
        group.bench_function("lifting", |bencher| {
            bencher.iter_batched_ref(|| opaque.clone(), sotrim_lift::code::lift, BatchSize::PerIteration)
        });
        group.bench_function("liveness", |bencher| bencher.iter(|| Liveness::new(&lifted, &lifted.entries())));
        for (title, pass) in [("folding", "fold"), ("abstraction", "outline")] {
            group.bench_function(title, |bencher| {
                bencher.iter_batched_ref(|| lifted.clone(), |program| run_pass(program, pass), BatchSize::PerIteration)
            });
        }
        group.bench_function("emitting", |bencher| {
            bencher.iter(|| sotrim_emit::write(&lifted, &Default::default()).unwrap())
        });
        group.finish();
    }
}

criterion_group!(benches, stages);
criterion_main!(benches);
