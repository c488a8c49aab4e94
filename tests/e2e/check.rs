//! `sotrim check`, on libraries that lld links and that are then damaged by hand.

use goblin::elf::{Elf, program_header, section_header};

use crate::support::{Compiler, Linker, Sandbox, Target};

const PLAIN: &str = "static int a, b; int *const table[] = {&a, &b, &a, &b}; int n = 1; int f(void) { return n++; }";
const THREAD_LOCAL: &str = "__thread int t; int f(void) { return t++; }";
const IFUNC: &str = "static int g(void) { return 1; } static void *pick(void) { return g; }
    static int h(void) __attribute__((ifunc(\"pick\"))); void *p = h;";
const USUAL: &str = "-soname libx.so -z max-page-size=16384 --hash-style=both";

fn link(sandbox: &Sandbox, source: &str, compiler_flags: &str, linker_flags: &str) {
    let object = sandbox.object(Compiler::Clang, "x.c", source, compiler_flags);
    sandbox.tool(&format!(
        "ld.lld-22 -shared {object} -o libx.so {linker_flags}"
    ));
}

/// The names of the broken rules, with spaces between.
#[track_caller]
fn broken(sandbox: &Sandbox, loader: &str) -> String {
    let outcome = sandbox.sotrim(&format!("check libx.so --loader={loader}"));
    let rules: Vec<_> = outcome
        .stdout
        .lines()
        .filter_map(|line| Some(line.split_once(": ")?.1.split_once(": ")?.0))
        .collect();
    assert_eq!(
        outcome.code,
        Some(if rules.is_empty() { 0 } else { 3 }),
        "{outcome:?}"
    );
    rules.join(" ")
}

#[test]
fn each_feature_is_refused_until_the_release_that_reads_it() {
    let relr = "--pack-dyn-relocs=relr";
    let android_relr = "--pack-dyn-relocs=relr --use-android-relr-tags";
    for target in [&Target::AARCH64, &Target::ARM] {
        let sandbox = Sandbox::new(target);
        sandbox.write("versions", "V1 { global: *; };");
        for (source, flags, rule, refuses, reads) in [
            (
                PLAIN,
                "--hash-style=gnu",
                "hash-table",
                "android-22",
                "android-23",
            ),
            (
                PLAIN,
                "--pack-dyn-relocs=android",
                "packed-relocations",
                "android-22",
                "android-23",
            ),
            (
                PLAIN,
                "--pack-dyn-relocs=android",
                "packed-relocations",
                "glibc-2.36",
                "android-35",
            ),
            (
                PLAIN,
                "--version-script=versions",
                "symbol-versions",
                "android-22",
                "android-23",
            ),
            (
                PLAIN,
                "-rpath /x",
                "search-path",
                "android-23",
                "android-24",
            ),
            (
                PLAIN,
                "-rpath /x --disable-new-dtags",
                "search-path",
                "android-24",
                "glibc-2.17",
            ),
            (
                PLAIN,
                "-N -z norelro",
                "writable-code",
                "android-26",
                "android-25",
            ),
            (PLAIN, android_relr, "relr", "android-27", "android-28"),
            (PLAIN, relr, "relr", "android-29", "android-30"),
            (PLAIN, relr, "relr", "glibc-2.35", "glibc-2.36"),
            (PLAIN, relr, "relr", "musl-1.2.3", "musl-1.2.4"),
            (THREAD_LOCAL, "", "elf-tls", "android-28", "android-29"),
            (IFUNC, "", "ifunc", "android-21", "android-22"),
            (IFUNC, "", "ifunc", "musl-1.2.4", "glibc-2.17"),
        ] {
            link(&sandbox, source, "", &format!("{USUAL} {flags}"));
            let verdicts = [refuses, reads]
                .map(|loader| broken(&sandbox, loader).split(' ').any(|name| name == rule));
            assert_eq!(verdicts, [true, false], "{rule} with {flags}");
            // `-N` does not align its segments either.
            assert!(
                flags.starts_with("-N") || broken(&sandbox, reads).is_empty(),
                "{flags} for {reads}"
            );
        }
    }
}

#[test]
fn every_broken_rule_is_named() {
    let sandbox = Sandbox::new(&Target::X86_64);
    link(&sandbox, THREAD_LOCAL, "-ftls-model=initial-exec", "-z rel");
    assert_eq!(
        broken(&sandbox, "android-24"),
        "relocation-format soname elf-tls initial-exec-tls"
    );

    link(
        &sandbox,
        "int n; __asm__(\".text; .quad n\");",
        "",
        &format!("{USUAL} -z notext"),
    );
    assert_eq!(broken(&sandbox, "android-21"), "text-relocations");
    assert_eq!(broken(&sandbox, "glibc-2.36"), "");
}

#[test]
fn tls_models_are_refused_where_dlopen_refuses_them() {
    let sandbox = Sandbox::new(&Target::X86_64);
    link(&sandbox, THREAD_LOCAL, "-ftls-model=initial-exec", USUAL);
    assert_eq!(
        [
            broken(&sandbox, "musl-1.2.3"),
            broken(&sandbox, "glibc-2.36")
        ],
        ["initial-exec-tls", ""]
    );
    link(
        &sandbox,
        &format!("extern {THREAD_LOCAL}"),
        "-ftls-model=initial-exec",
        USUAL,
    );
    assert_eq!(broken(&sandbox, "musl-1.2.3"), "");
    link(&sandbox, THREAD_LOCAL, "-mtls-dialect=gnu2", USUAL);
    assert_eq!(
        [
            broken(&sandbox, "android-34"),
            broken(&sandbox, "musl-1.2.3")
        ],
        ["tls-descriptors", ""]
    );
}

#[test]
fn layouts_that_a_platforms_tools_misread_are_found() {
    const TABLES: &str = ".dynsym : {} .gnu.hash : {} .hash : {} .rela.dyn : {}";
    let sandbox = Sandbox::new(&Target::X86_64);
    let more = "__attribute__((section(\".more\"))) int g(void) { return 2; } const char filler[5000] = {1};";
    let headers = "first PT_LOAD FILEHDR PHDRS; second PT_LOAD; third PT_LOAD; data PT_LOAD;
        dynamic PT_DYNAMIC; index PT_GNU_EH_FRAME;";
    let front = format!(". = SIZEOF_HEADERS; .rodata : {{}} :first {TABLES}");
    let (strings, index, frames) = (
        ".dynstr : {}",
        ".eh_frame_hdr : {} :first :index",
        ".eh_frame : {}",
    );
    let data = "GAP .dynamic : {} :data :dynamic .data.rel.ro : {} :data .data : {} .bss : {}";
    let tables = format!("{strings} {index} {frames} :first");
    let [text, other] = [".text : {}", ".more : {}"];
    for (sections, loader, rules) in [
        (
            format!("{tables} GAP {text} :second {other} {data}"),
            "android-34",
            "",
        ),
        (
            format!("{tables} GAP {text} :second GAP {other} :third {data}"),
            "android-34",
            "code-segments",
        ),
        (
            format!(
                "{strings} GAP {frames} :second .eh_frame_hdr : {{}} :second :index GAP {text} :third {other} {data}"
            ),
            "android-34",
            "code-segments",
        ),
        (
            format!("{strings} {index} GAP {text} :second {other} GAP {frames} :third {data}"),
            "android-34",
            "unwind-tables",
        ),
        (
            format!(
                "{index} {frames} :first GAP {text} :second {other} GAP {strings} :third {data}"
            ),
            "glibc-2.30",
            "ldconfig",
        ),
        (
            format!(
                "{index} {frames} :first GAP {text} :second {other} GAP {strings} :third {data}"
            ),
            "glibc-2.31",
            "",
        ),
        (
            format!("{tables} {data} GAP {text} :second {other}"),
            "android-35",
            "page-size compatibility-mode code-segments",
        ),
    ] {
        let used = headers
            .split_inclusive(';')
            .filter(|header| !header.contains("third") || sections.contains("third"));
        let mut used: Vec<&str> = used.collect();
        if sections.find(":data") < sections.find(":second") {
            used.swap(1, 2);
        }
        let sections = sections.replace("GAP", ". += 0x1000;");
        sandbox.write(
            "script",
            format!(
                "PHDRS {{ {} }} SECTIONS {{ {front} {sections} }}",
                used.concat()
            ),
        );
        link(
            &sandbox,
            &format!("{PLAIN} {more}"),
            "-fno-function-sections -fno-data-sections",
            "-soname libx.so --hash-style=both --eh-frame-hdr -z norelro -T script",
        );
        assert_eq!(broken(&sandbox, loader), rules, "{sections}");
    }
}

#[test]
fn small_pages_are_a_warning_before_android_has_large_ones() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    link(&sandbox, PLAIN, "", "-soname libx.so -z max-page-size=4096");
    assert_eq!(broken(&sandbox, "android-35"), "page-size relro");
    let outcome = sandbox.sotrim("check libx.so --loader=android-24");
    assert!(
        outcome
            .stderr
            .contains("on later versions of Android, page-size"),
        "{outcome:?}"
    );
    outcome.success();
}

#[test]
fn glibc_agrees_about_relr_without_its_version() {
    let sandbox = Sandbox::new(&Target::X86_64);
    let source = "int puts(const char *); static int a; int *p = &a; int run(void) { return puts(\"\") + *p; }";
    let object = sandbox.object(Compiler::Clang, "x.c", source, "");
    for (flag, rules) in [
        ("-zpack-relative-relocs", ""),
        ("--pack-dyn-relocs=relr", "relr-version"),
    ] {
        sandbox
            .link(
                Linker::Lld,
                "libx.so",
                false,
                &[&object, &format!("-Wl,{flag}")],
            )
            .success();
        sandbox.link_caller("", "libx.so");
        assert_eq!(broken(&sandbox, "glibc-2.36"), rules);
        assert_eq!(sandbox.run("caller", ".").code == Some(0), rules.is_empty());
    }
    sandbox.object(
        Compiler::Clang,
        "x.c",
        "int gettid(void); int f(void) { return gettid(); }",
        "",
    );
    sandbox
        .link(Linker::Lld, "libx.so", false, &["x.o"])
        .success();
    assert_eq!(
        [
            broken(&sandbox, "glibc-2.29"),
            broken(&sandbox, "glibc-2.30")
        ],
        ["glibc-version", ""]
    );
}

#[test]
fn wrong_headers_are_found() {
    let sandbox = Sandbox::new(&Target::X86_64);
    link(&sandbox, PLAIN, "", USUAL);
    let good = sandbox.read("libx.so");
    let elf = Elf::parse(&good).unwrap();
    let dynamic = elf
        .section_headers
        .iter()
        .position(|header| header.sh_type == section_header::SHT_DYNAMIC)
        .unwrap();
    let dynamic = elf.header.e_shoff as usize + 64 * dynamic;
    let moved_headers = [&good[..], &good[64..][..56 * elf.program_headers.len()]].concat();
    let relro = elf
        .program_headers
        .iter()
        .position(|header| header.p_type == program_header::PT_GNU_RELRO)
        .unwrap();
    let relro_size = 64 + 56 * relro + 40;
    for (bytes, offset, value, rule, refuses, reads) in [
        (&good, 60, 0, "section-headers", "android-24", "android-23"),
        (
            &good,
            60,
            999,
            "section-headers",
            "android-24",
            "android-23",
        ),
        (&good, 58, 0, "section-headers", "android-26", "android-25"),
        (&good, 62, 0, "section-headers", "android-26", "android-25"),
        (
            &good,
            dynamic + 32,
            16,
            "dynamic-section",
            "android-26",
            "android-25",
        ),
        (
            &good,
            dynamic + 40,
            0,
            "dynamic-section",
            "android-26",
            "android-25",
        ),
        (&good, relro_size, 8, "relro", "android-24", "musl-1.2.4"),
        (
            &moved_headers,
            32,
            good.len() as u16,
            "program-headers",
            "android-24",
            "glibc-2.36",
        ),
    ] {
        let mut bytes = bytes.clone();
        bytes[offset..offset + 2].copy_from_slice(&value.to_le_bytes());
        sandbox.write("libx.so", bytes);
        assert_eq!(
            [broken(&sandbox, refuses), broken(&sandbox, reads)],
            [rule, ""],
            "{value} at {offset}"
        );
    }
}

#[test]
fn bad_input_is_an_error_and_no_verdict() {
    let sandbox = Sandbox::new(&Target::X86_64);
    link(&sandbox, PLAIN, "", USUAL);
    sandbox.write("short.so", &sandbox.read("libx.so")[..900]);
    for (file, cause) in [
        ("x.c", "not an ELF file"),
        ("x.o", "not a shared library"),
        ("short.so", "cut short"),
        ("absent.so", "No such file"),
        (".", "not a regular file"),
    ] {
        let outcome = sandbox.sotrim(&format!("check {file} libx.so --loader=android-24"));
        assert!(
            outcome.stderr.contains(file) && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
        assert_eq!(
            (outcome.code, &*outcome.stdout),
            (Some(1), "libx.so: keeps the rules of android-24\n")
        );
    }
    assert_eq!(
        sandbox.sotrim("check libx.so --loader=android").code,
        Some(2)
    );
}

#[test]
fn no_damage_makes_the_reader_panic() {
    let sandbox = Sandbox::new(&Target::X86_64);
    sandbox.write("versions", "V1 { global: *; };");
    link(
        &sandbox,
        PLAIN,
        "",
        "--hash-style=gnu --pack-dyn-relocs=android --version-script=versions",
    );
    let good = sandbox.read("libx.so");
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..20_000 {
        let mut bytes = good.clone();
        for _ in 0..3 {
            let (start, value) = (
                random.usize(..bytes.len() - 8),
                random.choice([0, 0x7f, 0xff]).unwrap(),
            );
            bytes[start..start + random.usize(1..=8)].fill(value);
        }
        refused +=
            usize::from(sotrim_elf::check(&bytes, sotrim_elf::Loader::STRICTEST_ANDROID).is_err());
    }
    assert!((1..20_000).contains(&refused));
}
