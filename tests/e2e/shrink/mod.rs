//! `sotrim shrink`, on stripped libraries from gcc and GNU ld. The cases and the random programs go
//! through it too.

mod layouts;
mod programs;
mod tracing;
mod updates;

use object::{Object, ObjectSection, ObjectSymbol};
use serde_json::Value;
use sotrim::shrink::{Depth, Outcome};

use crate::support::{Compiler, Sandbox, Target, execute, targets, words};

const LIBRARY: &str = "libsubject.so";

/// It has a switch, many relocations, code that repeats, and a function that the program replaces.
fn source() -> String {
    let mut text = String::from("int replaceable(int x) { return 0; } static int cells[400];\n");
    for number in 0..60 {
        text += &format!(
            "static int step{number}(int x) {{ switch (x) {{ case 0: return replaceable({number}); case 1: return cells[x]++;
             case 2: return replaceable(x) * 3; case 3: return 7; case 4: cells[9] = x; case 5: return x << 3; }} return -1; }}\n"
        );
    }
    let list =
        |count, item: fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(",");
    let (steps, cells) = (
        list(60, |it| format!("step{it}")),
        list(1200, |it| format!("cells + {}", it % 400)),
    );
    text + &format!(
        "int (*steps[])(int) = {{{steps}}}; int *pointers[] = {{{cells}}};
         int run(void) {{ int sum = 0; for (int i = 0; i < 420; i++) sum += steps[i % 60](i % 7) + *pointers[i]; return sum; }}"
    )
}

/// A folder with `before/libsubject.so`, and `caller`.
fn linked(target: &'static Target, more_source: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new(target);
    sandbox.write("subject.c", source() + more_source);
    sandbox.tool("mkdir before after");
    // Data slides by whole pages, and a large one would swallow what this small library loses.
    let flags = format!("-Wl,-z,relro,-z,max-page-size=4096 {flags}");
    let args =
        format!("-O2 -fPIC -shared -s -Wl,-soname,{LIBRARY} subject.c -o before/{LIBRARY} {flags}");
    execute(sandbox.driver(Compiler::Gcc, false).args(words(&args))).success();
    sandbox.link_caller(
        "int replaceable(int x) { return x + 1000; }",
        "before/libsubject.so",
    );
    sandbox
}

/// Makes `after/libsubject.so`, which must behave as before, and returns the report.
#[track_caller]
fn shrink(sandbox: &Sandbox, options: &str) -> Value {
    let input = sandbox.read("before/libsubject.so");
    sandbox
        .sotrim(&format!(
            "shrink before/{LIBRARY} -o after/{LIBRARY} --verify --stats=stats.json {options}"
        ))
        .success();
    assert!(
        input == sandbox.read("before/libsubject.so")
            && sandbox.read("after/libsubject.so").len() <= input.len()
    );
    sandbox
        .interface("after/libsubject.so")
        .assert_matches(&sandbox.interface("before/libsubject.so"));
    assert_eq!(
        sandbox.run("caller", "after").success(),
        sandbox.run("caller", "before").success()
    );
    stats(sandbox)
}

fn stats(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&sandbox.read("stats.json")).unwrap()
}

/// As [`shrink`], and the code must be lifted.
#[track_caller]
fn lift(sandbox: &Sandbox, options: &str) -> Value {
    let report = shrink(sandbox, options);
    assert_eq!(report["outcome"], "lifted", "{report}");
    assert!(
        bytes(&report, "lifted_bytes") * 10 > bytes(&report, "code_bytes") * 9,
        "{report}"
    );
    report
}

fn bytes(report: &Value, field: &str) -> u64 {
    report[field].as_u64().unwrap()
}

#[test]
fn code_is_lifted_and_tables_are_rebuilt() {
    for target in targets() {
        let sandbox = linked(target, "", "");
        let tables = shrink(&sandbox, "--loader=glibc-2.36 --keep-code");
        assert_eq!(tables["outcome"], "tables_only");
        assert!(
            bytes(&tables, "output_bytes") < bytes(&tables, "input_bytes"),
            "{tables}"
        );
        let full = lift(&sandbox, "--loader=glibc-2.36");
        assert!(
            bytes(&full, "output_bytes") < bytes(&tables, "output_bytes"),
            "{full}"
        );
    }
}

/// Offsets of an output at which any change matters.
fn vital_bytes(library: &[u8], outcome: Outcome) -> Vec<(String, usize)> {
    let file = object::File::parse(library).unwrap();
    let range = |name: &str| {
        file.section_by_name(name)
            .and_then(|section| section.file_range())
    };
    let mut names = vec![".relr.dyn", ".comment"];
    // These have padding once they are made anew.
    if outcome == Outcome::TablesOnly {
        names.extend([".text", ".rodata", ".eh_frame"]);
    }
    names.extend(if file.is_64() {
        [".rela.dyn", ".rela.plt"]
    } else {
        [".rel.dyn", ".rel.plt"]
    });
    let mut offsets = Vec::new();
    for name in names {
        let (start, size) = range(name).unwrap_or_else(|| panic!("there is no {name}"));
        offsets.extend(
            (start..start + size)
                .step_by(size as usize / 40 + 1)
                .map(|at| (name.to_owned(), at as usize)),
        );
    }
    for name in ["run", "pointers", "word", "text"] {
        let symbol = file
            .dynamic_symbols()
            .find(|symbol| symbol.name() == Ok(name))
            .unwrap();
        let section = file
            .section_by_index(symbol.section_index().unwrap())
            .unwrap();
        offsets.push((
            name.into(),
            (section.file_range().unwrap().0 + symbol.address() - section.address()) as usize,
        ));
    }
    offsets
}

#[test]
fn verification_notices_a_spoilt_byte() {
    let more = "int word = 5; const char text[] = \"text\"; __thread int set = 1, zeroed; int sum(void) { return set + zeroed; }";
    for target in targets() {
        let input = linked(target, more, "").read("before/libsubject.so");
        for (depth, outcome) in [
            (Depth::Full, Outcome::Lifted),
            (Depth::Tables, Outcome::TablesOnly),
        ] {
            let options = sotrim::shrink::Options {
                depth,
                loader: "glibc-2.36".parse().ok(),
                ..Default::default()
            };
            let mut shrunk = sotrim::shrink::library(&input, &options).unwrap();
            assert_eq!(shrunk.report.outcome, outcome);
            shrunk.verify().unwrap();
            for (name, offset) in vital_bytes(&shrunk.bytes, outcome) {
                shrunk.bytes[offset] ^= 8;
                let is_noticed = shrunk
                    .verify()
                    .is_err_and(|fault| fault.to_string().contains("failed after emit"));
                assert!(
                    is_noticed,
                    "{}, {outcome:?}: {name} at {offset}",
                    target.name
                );
                shrunk.bytes[offset] ^= 8;
            }
        }
    }
}

#[test]
fn a_second_run_is_safe() {
    for target in targets() {
        let sandbox = linked(target, "", "");
        lift(&sandbox, "");
        sandbox.tool("cp after/libsubject.so before/libsubject.so");
        let again = shrink(&sandbox, "--loader=glibc-2.36");
        let reason = again["reason"].as_str().unwrap();
        assert!(reason.contains("has compacted it already"), "{again}");
    }
}

#[test]
fn only_the_named_loader_allows_new_packings() {
    let sandbox = linked(&Target::X86_64, "", "");
    for (options, has_relr) in [
        ("", false),
        ("--loader=glibc-2.35", false),
        ("--loader=glibc-2.36", true),
    ] {
        lift(&sandbox, options);
        assert_eq!(
            sandbox
                .tool("readelf -d after/libsubject.so")
                .contains("(RELR)"),
            has_relr,
            "{options}"
        );
    }
    for loader in ["android-21", "android-24", "android-28", "musl-1.2.3"] {
        let sandbox = linked(&Target::AARCH64, "", "-nostdlib");
        let summary = sandbox
            .sotrim(&format!(
                "shrink before/{LIBRARY} -o after/{LIBRARY} --verify --loader={loader}"
            ))
            .success();
        assert!(summary.contains("\n  lifted "), "{summary}");
        sandbox
            .sotrim(&format!("check after/{LIBRARY} --loader={loader}"))
            .success();
    }
}

#[test]
fn versions_notes_and_protections_stay() {
    for (target, protection, mark) in [
        (&Target::AARCH64, "-mbranch-protection=standard", "BTI, PAC"),
        (&Target::X86_64, "-fcf-protection", "IBT, SHSTK"),
    ] {
        let flags = format!(
            "{protection} -nostartfiles -Wl,--default-symver,-z,now,-rpath,/opt,--package-metadata={{}}"
        );
        let sandbox = linked(target, "", &flags);
        lift(&sandbox, "");
        let headers = sandbox.tool("readelf --notes --dynamic after/libsubject.so");
        for expected in [
            mark,
            "FDO",
            "BIND_NOW",
            "runpath: [/opt]",
            "soname: [libsubject.so]",
        ] {
            assert!(headers.contains(expected), "{expected}: {headers}");
        }
    }
}

#[test]
fn code_that_cannot_be_proved_stays_as_it_is() {
    let own_section = "__attribute__((section(\".hooks\"))) int hook(void) { return 3; }";
    let report = shrink(
        &linked(&Target::X86_64, own_section, ""),
        "--loader=glibc-2.36",
    );
    assert_eq!(report["outcome"], "tables_only");
    assert!(
        report["reason"]
            .as_str()
            .unwrap()
            .contains("section named .hooks"),
        "{report}"
    );
}

#[test]
fn only_a_strong_reference_to_morestack_keeps_the_code() {
    for (binding, outcome) in [("__attribute__((weak))", "lifted"), ("", "tables_only")] {
        let source = format!(
            "{binding} void __morestack(void); void *offered(void) {{ return __morestack; }}"
        );
        let sandbox = Sandbox::new(&Target::X86_64);
        sandbox.write("subject.c", self::source() + &source);
        sandbox.tool("gcc -O2 -fPIC -shared -nostdlib subject.c -o in.so");
        sandbox
            .sotrim("shrink in.so -o out.so --verify --stats=stats.json")
            .success();
        assert_eq!(stats(&sandbox)["outcome"], outcome);
    }
}

#[test]
fn the_landing_pads_of_a_stripped_rust_library_are_lifted() {
    let sandbox = Sandbox::new(Target::ALL.iter().find(|it| it.is_native()).unwrap());
    sandbox.write(
        "subject.rs",
        r#"struct Noisy(u8);
        impl Drop for Noisy { fn drop(&mut self) { print!("{} ", self.0) } }
        #[no_mangle] pub extern "C" fn run() -> i32 {
            let fail = |depth: usize| { let _held = Noisy(depth as u8); vec![1; depth][std::hint::black_box(2)] };
            let sum = (0..5).map(|depth| std::panic::catch_unwind(|| fail(depth)).unwrap_or(100)).sum();
            println!();
            sum
        }"#,
    );
    sandbox.tool("mkdir before after");
    sandbox.tool(&format!("rustc --edition=2021 --crate-type=cdylib -O -Cstrip=symbols -Clink-arg=-Wl,-soname,{LIBRARY} subject.rs -o before/{LIBRARY}"));
    sandbox.link_caller("", "before/libsubject.so");
    lift(&sandbox, "--effort=fast");
    assert_eq!(sandbox.run("caller", "after").success(), "0 1 2 3 4 \n302");
}

#[test]
fn the_summary_tells_compaction_from_stripping() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.write("subject.c", source());
    sandbox.tool("gcc -O2 -g -fPIC -shared subject.c -o full.so");
    sandbox.tool("strip full.so -o stripped.so");
    let summary = sandbox
        .sotrim("shrink full.so -o out.so -s --stats=stats.json")
        .success();
    let stripped = bytes(&stats(&sandbox), "stripped_bytes");
    let by_strip = (sandbox.read("full.so").len() - sandbox.read("stripped.so").len()) as u64;
    assert!(
        stripped <= by_strip && stripped > by_strip * 9 / 10,
        "{stripped} of {by_strip}"
    );
    assert!(
        summary.contains(&format!("and stripping {stripped}\n")),
        "{summary}"
    );
    let summary = sandbox.sotrim("shrink stripped.so -o out.so").success();
    assert!(!summary.contains("stripping"), "{summary}");
}

#[test]
fn code_for_the_large_model_stays_as_it_is() {
    // gcc may schedule other instructions between the label and the one that takes its address.
    let scheduled = r#"asm(".text; .globl got; .type got, @function; got: 1: .cfi_startproc;"
        "movabs $_GLOBAL_OFFSET_TABLE_ - 1b, %r11; lea 1b(%rip), %rax; add %r11, %rax; ret; .cfi_endproc");"#;
    for (source, flags) in [(scheduled, ""), ("", "-mcmodel=large")] {
        let report = shrink(
            &linked(&Target::X86_64, source, flags),
            "--loader=glibc-2.36",
        );
        assert_eq!(report["outcome"], "tables_only");
        assert!(
            report["reason"]
                .as_str()
                .unwrap()
                .contains("takes its own address"),
            "{report}"
        );
    }
}

#[test]
fn a_library_that_checks_itself_or_is_excluded_is_copied() {
    let assert_copied = |sandbox: &Sandbox, options, cause| {
        let report = shrink(sandbox, options);
        assert!(
            report["reason"].as_str().unwrap().contains(cause),
            "{report}"
        );
        assert!(sandbox.read("before/libsubject.so") == sandbox.read("after/libsubject.so"));
    };
    let fips = linked(
        &Target::X86_64,
        "int BORINGSSL_integrity_test(void) { return 1; }",
        "",
    );
    assert_copied(&fips, "", "check its own bytes");
    let plain = linked(&Target::X86_64, "", "");
    assert_copied(&plain, "--exclude=libsub*", "excluded by name");
    plain.write("before/.libsubject.so.hmac", "00");
    assert_copied(&plain, "", "holds its checksum");
}

#[test]
fn what_is_no_library_is_refused() {
    let sandbox = linked(&Target::X86_64, "", "");
    sandbox.write("cut.so", &sandbox.read("before/libsubject.so")[..3000]);
    sandbox.write("empty.so", "");
    sandbox.write("start.c", "void _start(void) {}");
    sandbox.tool("gcc -static -nostdlib start.c -o static");
    for input in [
        "cut.so",
        "empty.so",
        "subject.c",
        "static",
        "missing.so",
        "before",
    ] {
        let outcome = sandbox.sotrim(&format!("shrink {input} -o out.so"));
        assert!(
            outcome.code == Some(1) && outcome.stderr.contains(input),
            "{outcome:?}"
        );
        assert!(!sandbox.path("out.so").exists());
    }
}

#[test]
fn the_stats_have_every_field_of_version_1() {
    let fixture: Value =
        serde_json::from_str(include_str!("../../fixtures/shrink-v1.json")).unwrap();
    let report = lift(&linked(&Target::X86_64, "", ""), "");
    for (field, value) in fixture.as_object().unwrap() {
        assert_eq!(
            report.get(field).map(std::mem::discriminant),
            Some(std::mem::discriminant(value)),
            "{field}"
        );
    }
}

#[test]
fn a_bug_ends_an_image_but_a_refusal_does_not() {
    use sotrim_rootfs::{Failure, ImageReport, Input, LibraryJob, Product, RootImage};
    let sandbox = linked(&Target::X86_64, "", "");
    sandbox.write("other.c", "int other;");
    sandbox.tool("gcc -shared other.c -o other.so");
    let other = sandbox.read("other.so");
    let settings = sotrim_rootfs::Settings::default();
    let roots = Input::open(&sandbox.path("before")).unwrap().roots();
    let image = RootImage::read(&roots[0], &settings, &|_, _, _| {}).unwrap();
    let outcome = |compactor: sotrim_rootfs::Compactor| {
        image
            .compact(&[compactor], &|_, _, _| {})
            .map(|done| ImageReport::new(&[done]).warnings)
            .map_err(|error| error.to_string())
    };

    let warnings = outcome(&|_: &LibraryJob| Err(Failure::Declined("odd".into()))).unwrap();
    assert!(
        warnings
            .iter()
            .any(|it| it.ends_with("libsubject.so is copied unchanged: odd")),
        "{warnings:?}"
    );
    let error = outcome(&|_: &LibraryJob| Err(Failure::Bug("broken".into()))).unwrap_err();
    assert!(error.contains("libsubject.so: broken"), "{error}");
    let error = outcome(&|_: &LibraryJob| {
        Ok(Product {
            bytes: other.clone(),
            ..Product::default()
        })
    })
    .unwrap_err();
    assert!(
        error.contains("libsubject.so: the result lacks") && error.contains("a bug in sotrim"),
        "{error}"
    );
}

#[test]
fn a_trampoline_still_leads_to_its_nested_function() {
    let source = "__attribute__((noinline)) static int apply(int (*volatile function)(int)) { return function(2); }
        __attribute__((constructor)) static void check(void) {
            volatile int own = 40; int nested(int more) { return own + more; }
            if (apply(nested) != 42) __builtin_trap(); }";
    for target in targets() {
        for level in ["-O0", "-O2"] {
            lift(
                &linked(target, source, &format!("{level} -Wl,-z,execstack")),
                "--stress",
            );
        }
    }
}

#[test]
fn the_address_of_an_ifunc_may_be_its_entry_of_the_plt() {
    let source = r#"static int answer(void) { return 42; } static void *choose(void) { return answer; }
        __attribute__((visibility("hidden"), ifunc("choose"))) int chosen(void);
        __attribute__((constructor)) static void check(void) { int (*volatile function)(void);
            __asm__("lea chosen@PLT(%%rip), %0" : "=r"(function)); if (function() != 42) __builtin_trap(); }"#;
    lift(&linked(&Target::X86_64, source, ""), "--stress");
}
