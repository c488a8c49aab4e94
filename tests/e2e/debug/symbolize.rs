//! Crashes in shared code are traced to the source that was running.

use super::{built, native, place};
use crate::support::{Compiler, Sandbox, Target, targets};

const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/tests/fixtures/address-map-v1.debug"
);

fn crashing(target: &'static Target, link_flags: &str) -> Sandbox {
    let flags = "-Os -g -fasynchronous-unwind-tables";
    built(
        target,
        Compiler::Gcc,
        flags,
        &format!("-Wl,--speed-bias=0 {link_flags}"),
    )
}

/// Writes glibc's backtrace of that fault into `trace`.
fn crash(sandbox: &Sandbox, fault: u32) -> String {
    let trace =
        crate::support::execute(sandbox.runner("main", "sotrim").arg(fault.to_string())).success();
    sandbox.write("trace", &trace);
    trace
}

/// Each source frame as `FUNCTION FILE:LINE`, less folders and columns.
fn frames(text: &str) -> Vec<String> {
    let frame = |line: &str| {
        let (function, path) = line.trim().split_once(" at ")?;
        let place: Vec<_> = path.rsplit('/').next()?.split(':').take(2).collect();
        Some(format!("{function} {}", place.join(":")))
    };
    text.lines().filter_map(frame).collect()
}

fn offsets(trace: &str) -> Vec<&str> {
    trace
        .lines()
        .filter_map(|line| line.split_once("libsubject.so(+0x")?.1.split(')').next())
        .collect()
}

/// ARM's tables do not hold at a faulting instruction.
fn unwinding_targets() -> impl Iterator<Item = &'static Target> {
    targets().into_iter().filter(|target| target.name != "arm")
}

#[test]
fn a_crash_in_outlined_code_names_the_site_that_it_ran_for() {
    for target in unwinding_targets() {
        let sandbox = crashing(target, "");
        let mut faulting = Vec::new();
        for (fault, function) in [(1, "fill_north"), (2, "fill_south"), (3, "fill_west")] {
            faulting.push(offsets(&crash(&sandbox, fault))[0].to_owned());
            let text = sandbox
                .sotrim("symbolize sotrim/libsubject.so --input trace")
                .success();
            let frames = frames(&text);
            assert_eq!(
                frames[0],
                format!("{function} {}", place(function)),
                "{text}"
            );
            assert!(frames.len() == 2 && frames[1].starts_with("run "), "{text}");
            assert!(text.contains("calls the outlined code above"), "{text}");
        }
        assert!(
            faulting.iter().all(|address| *address == faulting[0]),
            "the code is not shared: {faulting:?}"
        );
        let alone = sandbox
            .sotrim(&format!("symbolize sotrim/libsubject.so {}", faulting[0]))
            .success();
        assert_eq!(
            frames(&alone).len(),
            3,
            "with no caller, each site is a candidate: {alone}"
        );
    }
}

#[test]
fn the_caller_tells_which_folded_function_ran() {
    for target in unwinding_targets() {
        let sandbox = crashing(target, "-s -Wl,--debug-file=%");
        let faulting = [(4, "peek_left"), (5, "peek_right")].map(|(fault, function)| {
            let trace = crash(&sandbox, fault);
            let text = sandbox
                .sotrim("symbolize sotrim/libsubject.so --input trace")
                .success();
            let frames = frames(&text);
            assert!(
                frames.len() == 2 && frames[0] == format!("{function} {}", place(function)),
                "{text}"
            );
            offsets(&trace)[0].to_owned()
        });
        assert_eq!(faulting[0], faulting[1], "the functions are not folded");
    }
}

#[test]
fn a_tombstone_is_matched_by_its_build_id() {
    let sandbox = crashing(native(), "-Wl,--build-id=0x0123456789abcdef");
    let trace = crash(&sandbox, 2);
    let symbols = sandbox.tool("nm -D sotrim/libsubject.so");
    let hex = |digits: &str| u64::from_str_radix(digits, 16).unwrap();
    let run = hex(symbols
        .lines()
        .find_map(|line| line.strip_suffix(" T run"))
        .unwrap());
    let counter = |line: &str| {
        let (symbol, offset) = line
            .split_once("libsubject.so(")?
            .1
            .split(')')
            .next()?
            .split_once("+0x")?;
        Some(hex(offset) + if symbol == "run" { run } else { 0 })
    };
    // Android's unwinder moves each return address back into its call.
    let line = |(depth, counter): (usize, u64)| {
        let counter = counter - u64::from(depth > 0);
        format!(
            "F DEBUG   :       #{depth:02} pc {counter:016x}  /data/app/base.apk!libsubject.so (offset 0x4000) (BuildId: 0123456789abcdef)\r\n"
        )
    };
    let tombstone = "\u{feff}backtrace:\r\n".to_owned()
        + &String::from_iter(trace.lines().filter_map(counter).enumerate().map(line));
    sandbox.write("tombstone", &tombstone);
    let text = sandbox
        .sotrim("symbolize sotrim/libsubject.so --input tombstone")
        .success();
    assert_eq!(
        frames(&text),
        [
            format!("fill_south {}", place("fill_south")),
            format!("run {}", place("run_south"))
        ]
    );

    sandbox.write("tombstone", tombstone.replace("0123456789abcdef", "ffff"));
    let refusal = sandbox.sotrim("symbolize sotrim/libsubject.so --input tombstone");
    assert!(
        refusal.code == Some(1) && refusal.stderr.contains("frames of build ffff"),
        "{refusal:?}"
    );
}

#[test]
fn a_library_without_its_own_debug_file_is_refused() {
    let sandbox = crashing(native(), "-s -Wl,--debug-file=%,--build-id=0x12");
    std::fs::remove_file(sandbox.path("sotrim/libsubject.so.debug")).unwrap();
    for (args, cause) in [
        (
            "sotrim/libsubject.so 10".to_owned(),
            "libsubject.so.debug was not found",
        ),
        (
            format!("sotrim/libsubject.so 10 --debug-file={FIXTURE}"),
            "its build id is not that of",
        ),
        ("main 10".to_owned(), "main: it has no address map"),
    ] {
        let outcome = sandbox.sotrim(&format!("symbolize {args}"));
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
}

#[test]
fn every_version_of_the_address_map_opens() {
    let sandbox = Sandbox::new(native());
    for (version, stack) in [
        (1, "17b9 1b66 19db"),
        (2, "1789 1b3c 19b1"),
        (3, "1789 1b3c 19b1"),
    ] {
        let fixture = FIXTURE.replace("-v1.", &format!("-v{version}."));
        let text = sandbox
            .sotrim(&format!("symbolize {fixture} {stack}"))
            .success();
        assert_eq!(
            frames(&text),
            ["fill_south subject.c:33", "run subject.c:92"]
        );
    }
}

#[test]
fn json_has_a_line_for_each_stack() {
    let sandbox = crashing(native(), "");
    let traces = [1, 2, 3].map(|fault| crash(&sandbox, fault));
    sandbox.write("trace", traces.join("The next crash:\n"));
    let text = sandbox
        .sotrim("symbolize sotrim/libsubject.so --input trace --json")
        .success();
    let top = |line: &str| {
        let stack: serde_json::Value = serde_json::from_str(line).unwrap();
        let mut frames = stack["frames"].as_array().unwrap().iter();
        let frame = frames.find(|it| !it["address"].is_null()).unwrap();
        frame["candidates"][0][0]["function"].clone()
    };
    assert_eq!(
        Vec::from_iter(text.lines().map(top)),
        ["fill_north", "fill_south", "fill_west"]
    );
}

/// In the fixture, the outlined code faults at its first instruction, and opaque code ends just
/// before it.
#[test]
fn a_fault_at_the_start_of_code_is_not_a_return_to_what_stands_before() {
    let sandbox = Sandbox::new(native());
    let trace = "libc.so.6(+0x3c050)[0x7f003c050]\nlibsubject.so(+0x17b9)[0x7e00017b9]\nlibsubject.so(+0x1b66)[0x7e0001b66]\n";
    sandbox.write("trace", trace);
    let text = sandbox
        .sotrim(&format!("symbolize {FIXTURE} --input trace"))
        .success();
    assert_eq!(frames(&text), ["fill_south subject.c:33"], "{text}");
}
