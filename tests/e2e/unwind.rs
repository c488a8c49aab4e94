//! Unwinding from every instruction of a workload, with libgcc's unwinder and with LLVM's. On ARM
//! it is from every call.
//!
//! `tests/unwind/step.c` steps through the library and counts where the unwinder disagrees with a
//! shadow stack. Where lld's link has no such place, sotrim's may have none. Some inputs have false
//! rows, which stay false: there it may have no more.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use goblin::elf::Elf;

use crate::support::{Compiler, Linker, Sandbox, Target, execute, sample, targets};

const LIBRARY: &str = "libworkload.so";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// On ARM, libstdc++ cannot throw through LLVM's unwinder, whatever linked the library.
fn unwinders(target: &Target) -> &'static [&'static str] {
    if target.name == "arm" {
        &["libgcc_s.so.1"]
    } else {
        &["libgcc_s.so.1", "libunwind.so.1"]
    }
}

fn llvm_unwinder(target: &Target) -> PathBuf {
    if target.is_native() {
        return "/usr/lib/llvm-22/lib/libunwind.so.1".into();
    }
    let arch = match target.name {
        "aarch64" => "arm64",
        "x86_64" => "amd64",
        _ => "i386",
    };
    static FETCHING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let (_alone, folder) = (
        FETCHING.lock(),
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("unwinders"),
    );
    execute(
        Command::new(in_project("scripts/fetch-unwinders"))
            .arg(&folder)
            .arg(arch),
    )
    .success();
    folder.join(arch).join("libunwind.so.1")
}

/// What the stepper prints, by name.
#[derive(Debug)]
struct Counts(BTreeMap<String, String>);

impl Counts {
    fn get(&self, name: &str) -> i64 {
        self.0[name].parse().unwrap()
    }
}

/// The addresses of an ARM library's calls and of the instructions after them, each with whether to
/// unwind there.
fn stops(sandbox: &Sandbox, library: &str) -> String {
    let mut objdump = sandbox.command("llvm-objdump-22");
    let listing = execute(objdump.args([
        "--triple=thumbv7a",
        "-d",
        "-j",
        ".text",
        "--no-show-raw-insn",
        library,
    ]));
    let listing = listing.success();
    let lines = listing
        .lines()
        .filter(|line| line.starts_with(' '))
        .filter_map(|line| line.split_once(':'));
    let code: BTreeMap<u64, &str> = lines
        .map(|(address, rest)| (hex(address.trim()), rest.trim()))
        .collect();
    let (mut stops, mut follows_call) = (String::new(), false);
    for (address, rest) in &code {
        let mnemonic = rest.split_whitespace().next().unwrap_or_default();
        // With a condition, `bl` has four letters, and `b` three.
        let is_call = mnemonic.starts_with("blx")
            || mnemonic.starts_with("bl") && matches!(mnemonic.len(), 2 | 4);
        if is_call || follows_call && !rest.contains("\t.") && !rest.starts_with('.') {
            stops += &format!("{address:x} {}\n", u8::from(!only_returns(&code, rest, 8)));
        }
        follows_call = is_call;
    }
    stops
}

fn hex(digits: &str) -> u64 {
    u64::from_str_radix(digits, 16).unwrap()
}

/// Whether a call or jump leads to an outlined body that returns, within so many more `jumps`. That
/// was no call in the input, so it had no row.
fn only_returns(code: &BTreeMap<u64, &str>, transfer: &str, jumps: u32) -> bool {
    let Some((before, _)) = transfer.split_once(" <sotrim.shared") else {
        return false;
    };
    let start = hex(before.rsplit_once("0x").unwrap().1);
    let leaves = |text: &&str| {
        ["bx\t", "b\t", "b.w\t"]
            .iter()
            .any(|mnemonic| text.starts_with(mnemonic))
    };
    let mut body = code
        .range(start..)
        .map(|(_, text)| *text)
        .take_while(|it| !it.contains("lr}"));
    let goes_on = |exit| jumps > 0 && only_returns(code, exit, jumps - 1);
    body.find(leaves)
        .is_some_and(|exit| exit.starts_with("bx\tlr") || goes_on(exit))
}

fn step(sandbox: &Sandbox, program: &str, folder: &str) -> Counts {
    let library = format!("{folder}/{LIBRARY}");
    if sandbox.target.name == "arm" {
        sandbox.write("stops", stops(sandbox, &library));
    }
    let bytes = sandbox.read(&library);
    let elf = Elf::parse(&bytes).unwrap();
    let text = elf
        .section_headers
        .iter()
        .find(|header| &elf.shdr_strtab[header.sh_name] == ".text")
        .unwrap();
    let bounds = [text.sh_addr, text.sh_addr + text.sh_size].map(|address| address.to_string());
    let outcome = execute(sandbox.runner(program, folder).args(bounds));
    let (notes, printed) = (outcome.stderr.clone(), outcome.success());
    let pairs = printed
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .chain([("places", notes.as_str())]);
    Counts(
        pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    )
}

/// Links lld's library and the two steppers, and returns the arguments that link the library.
fn prepare(sandbox: &Sandbox, compiler: Compiler, flags: &[&str]) -> Vec<String> {
    let object = sandbox.compile(
        compiler,
        in_project("tests/unwind/workload.cpp"),
        &[flags, &["-fwrapv"]].concat(),
    );
    let args: Vec<_> = [object].into_iter().chain(compiler.link_flag()).collect();
    let reference = format!("lld/{LIBRARY}");
    sandbox.link(Linker::Lld, &reference, true, &args).success();
    let main = sandbox.compile(
        Compiler::Clang,
        in_project("tests/unwind/step.c"),
        &["-O1", "-funwind-tables"],
    );
    sandbox.link_program("libgcc_s.so.1.step", true, &[&main, &reference]);
    if unwinders(sandbox.target).contains(&"libunwind.so.1") {
        // The first library that defines the unwinder's functions serves the whole process, C++'s
        // runtime included.
        std::fs::copy(
            llvm_unwinder(sandbox.target),
            sandbox.path("libunwind.so.1"),
        )
        .unwrap();
        sandbox.link_program(
            "libunwind.so.1.step",
            true,
            &[&main, "libunwind.so.1", &reference],
        );
    }
    args
}

fn check(target: &'static Target, compiler: Compiler, flags: &[&str]) {
    let sandbox = Sandbox::new(target);
    let args = prepare(&sandbox, compiler, flags);
    let links = [
        ("default", "-Wl,--verify"),
        ("stress", "-Wl,--verify,--stress"),
    ];
    for (folder, flag) in links {
        let args = [&args[..], &[flag.into()]].concat();
        sandbox
            .link(Linker::Sotrim, &format!("{folder}/{LIBRARY}"), true, &args)
            .success();
    }
    for &unwinder in unwinders(target) {
        let program = format!("{unwinder}.step");
        let theirs = step(&sandbox, &program, "lld");
        assert!(
            theirs.get("wrong-steps") * 3 < theirs.get("steps"),
            "the stepper is at fault: {theirs:#?}"
        );
        for (folder, _) in links {
            let ours = step(&sandbox, &program, folder);
            let context = format!("{} {compiler:?} {flags:?} {folder}", target.name);
            let [steps, wrong] = ["steps", "wrong-runs"].map(|count| ours.get(count));
            eprintln!(
                "{context} {unwinder}: {steps} steps, {wrong} wrong runs, lld {}",
                theirs.get("wrong-runs")
            );
            let context = format!("{context}: {ours:#?}\nlld: {theirs:#?}");
            assert!(
                ours.0["unwinder"] == unwinder && ours.get("deepest") >= 5,
                "{context}"
            );
            assert_eq!(ours.get("result"), theirs.get("result"), "{context}");
            for count in ["wrong-runs", "lost-registers"] {
                assert!(
                    ours.get(count) <= theirs.get(count),
                    "more {count} for {context}"
                );
            }
        }
    }
}

/// Checks every other target, or all in a full run. A test with the next `turn` checks the rest.
fn check_targets(turn: usize, compiler: Compiler, flags: &[&str]) {
    let parities = sample::in_turn("unwinding", &[0, 1], turn);
    for target in targets() {
        if parities.contains(&(target.number() % 2)) {
            check(target, compiler, flags);
        }
    }
}

#[test]
fn from_gcc() {
    check_targets(0, Compiler::Gcc, &["-O2"]);
}

#[test]
fn from_clang_for_speed() {
    check_targets(1, Compiler::Clang, &["-O2", "-fno-omit-frame-pointer"]);
}

#[test]
fn from_clang_for_size() {
    check_targets(0, Compiler::Clang, &["-Oz"]);
}

#[test]
fn from_bitcode() {
    check_targets(1, Compiler::Bitcode, &["-Os"]);
}

#[test]
fn through_signed_return_addresses() {
    check(
        &Target::AARCH64,
        Compiler::Clang,
        &["-O2", "-mbranch-protection=standard"],
    );
}

/// Tables that hold only at calls are what a linker that got the other rows wrong would write.
#[test]
fn the_stepper_notices_missing_rows() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let mut args = prepare(&sandbox, Compiler::Clang, &["-O2"]);
    args.push("-Wl,--verify,--unwind=calls".into());
    sandbox
        .link(Linker::Sotrim, &format!("calls/{LIBRARY}"), true, &args)
        .success();
    let counts = step(&sandbox, "libgcc_s.so.1.step", "calls");
    assert!(
        counts.get("wrong-runs") > 0 && counts.get("wrong-calls") == 0,
        "{counts:#?}"
    );
}
