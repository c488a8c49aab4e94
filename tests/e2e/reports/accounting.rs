//! Every byte is counted once, and under the right name.

use goblin::elf::{Elf, section_header::SHT_NOBITS};
use serde_json::Value;

use super::{assert_fails, build, json, named, x86_64};
use crate::support::{Compiler, Linker, SOTRIM, Sandbox, execute, targets};

/// The report on `file`, which must account for all of `library`.
#[track_caller]
fn whole_report(sandbox: &Sandbox, file: &str, library: &str) -> Value {
    let (report, size) = (
        json(sandbox, &format!("report {file}")),
        sandbox.read(library).len() as u64,
    );
    assert_eq!(
        (
            report["format_version"].as_u64(),
            report["file_bytes"].as_u64()
        ),
        (Some(1), Some(size))
    );
    for list in ["sections", "inputs", "symbols"] {
        let sizes = report[list]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item["bytes"].as_u64().unwrap());
        assert_eq!(sizes.sum::<u64>(), size, "the {list} of {file}");
    }
    report
}

#[test]
fn another_linkers_library_agrees_with_its_tables() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        build(&sandbox, Linker::Lld, "lib.so", "-g", "");
        let (report, bytes) = (
            whole_report(&sandbox, "lib.so", "lib.so"),
            sandbox.read("lib.so"),
        );
        let elf = Elf::parse(&bytes).unwrap();
        for header in elf
            .section_headers
            .iter()
            .filter(|it| it.sh_size > 0 && it.sh_type != SHT_NOBITS)
        {
            let name = elf.shdr_strtab.get_at(header.sh_name).unwrap();
            assert_eq!(
                named(&report["sections"], name)["bytes"],
                header.sh_size,
                "{name}"
            );
        }
        assert_eq!(
            named(&report["sections"], "[ELF header]")["bytes"],
            elf.header.e_ehsize
        );
        for name in ["dispatch", "step_b", "weights", "handlers"] {
            let size = elf
                .syms
                .iter()
                .find(|symbol| elf.strtab.get_at(symbol.st_name) == Some(name))
                .unwrap()
                .st_size;
            let symbol = named(&report["symbols"], name);
            assert_eq!(
                (&symbol["bytes"], &symbol["input"]),
                (&size.into(), &"lib.c".into()),
                "{name}"
            );
        }
    }
}

#[test]
fn stripped_and_padded_libraries_add_up() {
    let sandbox = x86_64();
    build(
        &sandbox,
        Linker::Lld,
        "lib.so",
        "",
        "-s -Wl,-z,separate-code",
    );
    sandbox.write(
        "signed.so",
        [sandbox.read("lib.so"), b"a signature".to_vec()].concat(),
    );
    let report = whole_report(&sandbox, "signed.so", "signed.so");
    assert_eq!(
        (
            &report["basis"],
            &named(&report["symbols"], "weights")["bytes"]
        ),
        (&"exports".into(), &400.into())
    );
    assert_eq!(named(&report["sections"], "[unlisted]")["bytes"], 11);
    assert!(named(&report["sections"], "[padding]")["bytes"].as_u64() > Some(2000));
    sandbox.tool("llvm-objcopy-22 --strip-sections lib.so bare.so");
    named(
        &whole_report(&sandbox, "bare.so", "bare.so")["sections"],
        "[code segment]",
    );
}

#[test]
fn a_library_for_any_machine_is_read() {
    let sandbox = x86_64();
    sandbox.write(
        "lib.c",
        "const char table[300] = {1}; int get(int i) { return table[i]; }",
    );
    sandbox.tool(
        "clang-22 --target=powerpc-linux-gnu -fPIC -shared -nostdlib -fuse-ld=lld lib.c -o lib.so",
    );
    assert_eq!(
        named(
            &whole_report(&sandbox, "lib.so", "lib.so")["symbols"],
            "table"
        )["bytes"],
        300
    );
}

#[test]
fn shared_code_is_charged_to_its_users() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        build(
            &sandbox,
            Linker::Sotrim,
            "lib.so",
            "",
            "-Wl,--report=%.json,--speed-bias=0,--disable-pass=inline",
        );
        assert!(
            sandbox.tool("llvm-nm-22 lib.so").contains("sotrim.shared"),
            "nothing is shared"
        );
        for file in ["lib.so", "lib.so.json"] {
            let report = whole_report(&sandbox, file, "lib.so");
            assert!(
                !report["symbols"].to_string().contains("sotrim.shared"),
                "{file}: {report:#}"
            );
            let shares = ["step_a", "step_b", "step_c", "step_d"]
                .map(|name| &named(&report["symbols"], name)["shared_bytes"]);
            assert!(
                shares
                    .iter()
                    .filter(|share| share.as_u64() > Some(10))
                    .count()
                    >= 2,
                "{file}: {shares:?}"
            );
        }
    }
}

#[test]
fn a_link_names_what_it_strips_and_says_what_the_passes_did() {
    let sandbox = x86_64();
    let shape = "namespace geo { __attribute__((noinline)) static int twice(int x) { return x * x; } \
                 const char *name(int x) { return twice(x) ? \"a square that is not empty\" : \"\"; } }";
    sandbox.object(Compiler::Bitcode, "shape.cpp", shape, "");
    sandbox.object(
        Compiler::Bitcode,
        "first.c",
        "int first(void) { return 1; }",
        "",
    );
    sandbox.object(
        Compiler::Clang,
        "odd.s",
        ".globl odd\n.type odd,@function\nodd: .byte 0x06, 0xc3\n.size odd,2",
        "",
    );
    sandbox
        .ld("first.o shape.o odd.o -s --disable-pass=inline -o lib.so --report=report.json --stats=stats.json")
        .success();
    let report = whole_report(&sandbox, "report.json", "lib.so");
    for (name, input) in [
        ("first", "first.o"),
        ("geo::twice(int)", "shape.o"),
        ("odd", "odd.o"),
    ] {
        assert_eq!(named(&report["symbols"], name)["input"], input);
    }
    assert!(
        named(&report["symbols"], "geo::name(int)")["sections"][".rodata"].as_u64() >= Some(27)
    );
    assert_eq!(
        report["sections"],
        json(&sandbox, "report lib.so")["sections"]
    );
    let stats: Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    assert_eq!(
        (&report["link"]["passes"], &report["link"]["opaque"]),
        (&stats["passes"], &stats["opaque"])
    );
    let text = sandbox.sotrim("report report.json").success();
    assert!(
        text.contains("geo::name(int)") && text.contains(".text (odd.o): unknown instruction"),
        "{text}"
    );

    let described = sandbox.read("lib.so");
    sandbox
        .ld("first.o shape.o odd.o -s --disable-pass=inline -o lib.so")
        .success();
    assert_eq!(sandbox.read("lib.so"), described);
}

#[test]
fn the_map_gives_each_symbols_address() {
    let sandbox = x86_64();
    std::fs::create_dir(sandbox.path("maps")).unwrap();
    build(&sandbox, Linker::Sotrim, "lib.so", "", "-Wl,-Map,maps");
    let (map, bytes) = (
        String::from_utf8(sandbox.read("maps/lib.so.map")).unwrap(),
        sandbox.read("lib.so"),
    );
    let elf = Elf::parse(&bytes).unwrap();
    for symbol in elf.dynsyms.iter().filter(|symbol| symbol.st_shndx != 0) {
        let name = elf.dynstrtab.get_at(symbol.st_name).unwrap();
        let expected = [
            format!("{:x}", symbol.st_value),
            format!("{:x}", symbol.st_size),
            name.into(),
        ];
        assert!(
            map.lines()
                .any(|line| line.split_whitespace().eq(&expected)),
            "{expected:?} in\n{map}"
        );
    }
    assert!(
        map.contains(" .text\n") && map.contains(" lib.o:(dispatch)\n"),
        "{map}"
    );
    assert!(
        sandbox
            .ld("lib.o -M -o lib.so")
            .success()
            .contains(" lib.o:(dispatch)\n")
    );
}

#[test]
fn version_1_still_opens() {
    let sandbox = x86_64();
    let saved = include_str!("../../fixtures/report-v1.json");
    sandbox.write(
        "saved.json",
        format!("\u{feff}{}", saved.replace('\n', "\r\n")),
    );
    assert_eq!(
        json(&sandbox, "report saved.json"),
        serde_json::from_str::<Value>(saved).unwrap()
    );
    assert!(
        sandbox
            .sotrim("why triple saved.json")
            .success()
            .ends_with("  used by api (lib.o)\n  exported\n")
    );
}

#[test]
fn bad_files_are_refused_by_name() {
    let sandbox = x86_64();
    let saved = include_str!("../../fixtures/report-v1.json");
    build(&sandbox, Linker::Lld, "lib.so", "", "");
    let library = sandbox.read("lib.so");
    let cases: [(&[u8], &str); 7] = [
        (b"", "neither a shared library nor a report"),
        (
            b"{\"format_version\": 1}",
            "neither a shared library nor a report",
        ),
        (&sandbox.read("lib.o"), "an ELF file, but not a linked one"),
        (
            &library[..library.len() - 9],
            "truncated or corrupt library",
        ),
        (&saved.as_bytes()[..200], "truncated or corrupt report"),
        (
            &saved
                .replace("\"file_bytes\": ", "\"file_bytes\": 9")
                .into_bytes(),
            "truncated or corrupt report: its parts",
        ),
        (
            &saved
                .replace("\"format_version\": 1", "\"format_version\": 2")
                .into_bytes(),
            "the report has format version 2",
        ),
    ];
    for (contents, message) in cases {
        sandbox.write("bad", contents);
        assert_fails(
            sandbox.sotrim("report bad --html page.html"),
            1,
            &format!("bad: {message}"),
        );
    }
    assert!(!sandbox.path("page.html").exists());
    assert_fails(
        sandbox.sotrim("report absent.so"),
        1,
        "absent.so: No such file",
    );
    assert_fails(
        sandbox.sotrim("report lib.so --html ./lib.so"),
        2,
        "lib.so is both an input and an output",
    );
    let to_full_disk = format!("'{SOTRIM}' report lib.so --json >/dev/full");
    assert_fails(
        execute(sandbox.command("sh").args(["-c", &to_full_disk])),
        1,
        "No space left",
    );
}
