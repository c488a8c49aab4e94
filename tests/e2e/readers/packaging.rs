//! patchelf, the three `strip`s, eu-elflint, and the steps of Debian's and RPM's builds.

use super::{BALLAST, LIBRARY, PROBE, source};
use crate::support::{Compiler, Linker, Sandbox, Target, execute, targets};

const VERSIONS: &str = "-Wl,--version-script=versions";

/// Makes every kind of output, and `caller`. Returns their folders, and what `caller` prints.
fn every_kind(target: &'static Target) -> (Sandbox, Vec<&'static str>, String) {
    let sandbox = Sandbox::new(target);
    sandbox.write("versions", "V1 { global: *; };");
    let uses_libc = "int atoi(const char *); __thread int calls; int parse(const char *s) { return atoi(s) + calls++; }";
    sandbox.object(
        Compiler::Gcc,
        "subject.c",
        &(source(1, 12) + uses_libc),
        "-g",
    );
    sandbox.object(Compiler::Gcc, "ballast.c", BALLAST, "");
    let packed = "-Wl,-z,pack-relative-relocs,-z,now,--hash-style=gnu,--build-id";
    sandbox.link_into(Linker::Sotrim, "debug", &format!("subject.o {VERSIONS}"));
    sandbox.link_into(
        Linker::Sotrim,
        "stripped",
        &format!("subject.o {VERSIONS} -s -Wl,--hash-style=both"),
    );
    sandbox.link_into(
        Linker::Sotrim,
        "packed",
        &format!("subject.o {VERSIONS} -s {packed}"),
    );
    sandbox.link_with_gnu_ld(
        "stock",
        &format!("subject.o ballast.o {VERSIONS} -Wl,-z,relro,-z,max-page-size=4096"),
    );
    sandbox.shrink_to("tables_only", "stock", "tables", "--keep-code");
    sandbox.shrink_to("lifted", "stock", "lifted", "");
    let folders = vec!["debug", "stripped", "packed", "tables", "lifted"];
    sandbox.link_caller(PROBE, &format!("stock/{LIBRARY}"));
    let expected = sandbox.run("caller", "stock").success();
    (sandbox, folders, expected)
}

/// Each edit needs another segment, as those of auditwheel do.
#[track_caller]
fn patch(sandbox: &Sandbox, library: &str, runs: usize) {
    let edits = [
        "--set-rpath $ORIGIN/../pkg.libs",
        "--add-needed libm.so.6",
        "--add-needed libc.so.6",
        "--add-needed libdl.so.2",
    ];
    for edit in &edits[..runs] {
        sandbox.quietly(&format!("patchelf {edit} {library}"));
    }
    assert_eq!(
        sandbox.tool(&format!("patchelf --print-rpath {library}")),
        "$ORIGIN/../pkg.libs\n"
    );
}

#[test]
fn every_output_passes_elflint_and_runs_after_patchelf_or_strip() {
    for target in targets() {
        let (sandbox, folders, expected) = every_kind(target);
        let copy = format!("copy/{LIBRARY}");
        for folder in folders {
            let library = format!("{folder}/{LIBRARY}");
            // This release of elfutils does not know RELR.
            if folder != "packed" {
                let report =
                    execute(sandbox.command("eu-elflint").args(["--gnu-ld", &library])).stdout;
                // The address map has the flag that gets it past dwz.
                let is_of_the_map = report.lines().count() == 1
                    && report.contains("'.debug_sotrim' has wrong flags");
                assert!(
                    if folder == "debug" {
                        is_of_the_map
                    } else {
                        report == "No errors\n"
                    },
                    "{folder}: {report}"
                );
            }
            for tool in [
                "patchelf",
                &format!("{}-strip", target.triple),
                "llvm-strip-22",
                "eu-strip",
            ] {
                sandbox.write(&copy, sandbox.read(&library));
                match tool {
                    "patchelf" => patch(&sandbox, &copy, 4),
                    _ => sandbox.quietly(&format!("{tool} {copy}")),
                }
                assert_eq!(
                    sandbox.run("caller", "copy").success(),
                    expected,
                    "{folder} after {tool}"
                );
                assert!(
                    !sandbox
                        .tool(&format!("readelf -SW {copy}"))
                        .contains(".debug")
                        || tool == "patchelf"
                );
            }
        }
    }
}

#[test]
fn patchelf_moves_nothing_that_matters_in_the_smallest_library() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        sandbox.write("versions", "V1 { global: *; };");
        let tiny = "static const int answer[] = {1, 42}; volatile int one = 1; int run(void) { return answer[one]; }";
        sandbox.object(
            Compiler::Clang,
            "tiny.c",
            tiny,
            "-fno-unwind-tables -fno-asynchronous-unwind-tables",
        );
        for flags in ["", VERSIONS, "-Wl,--no-rosegment,--build-id"] {
            sandbox.link_into(
                Linker::Sotrim,
                "tiny",
                &format!("tiny.o -nostdlib -s {flags}"),
            );
            sandbox.link_caller("", &format!("tiny/{LIBRARY}"));
            patch(&sandbox, &format!("tiny/{LIBRARY}"), 2);
            assert_eq!(sandbox.run("caller", "tiny").success(), "42", "{flags}");
        }
    }
}

#[test]
fn debug_information_survives_debugedit_dwz_and_its_split() {
    const SHARED: &str =
        "struct pair { int first, second; }; struct list { struct pair head; struct list *tail; };";
    let builds = [
        (Compiler::Gcc, "-g"),
        (Compiler::Clang, "-g"),
        (Compiler::Gcc, "-gdwarf-4"),
    ];
    for (turn, target) in targets().into_iter().enumerate() {
        let sandbox = Sandbox::new(target);
        let (compiler, flags) = builds[turn % builds.len()];
        for name in ["run", "other"] {
            let text = format!(
                "{SHARED}\nstruct list {name}_list = {{{{7}}}};\nint {name}(void) {{ return {name}_list.head.first; }}"
            );
            sandbox.object(compiler, &format!("{name}.c"), &text, flags);
        }
        sandbox.link_into(Linker::Sotrim, "rpm", "run.o other.o -Wl,--build-id");
        let (library, folder) = (
            format!("rpm/{LIBRARY}"),
            sandbox
                .path("run.c")
                .parent()
                .unwrap()
                .canonicalize()
                .unwrap(),
        );
        sandbox.link_caller("", &library);
        sandbox.quietly(&format!(
            "debugedit -b {} -d /usr/src/debug/x -i {library}",
            folder.display()
        ));
        let size = sandbox.read(&library).len();
        sandbox.quietly(&format!("dwz {library}"));
        assert!(sandbox.read(&library).len() < size);

        sandbox.write(&format!("deb/{LIBRARY}"), sandbox.read(&library));
        sandbox.quietly(&format!(
            "{}-objcopy --only-keep-debug --compress-debug-sections {library} deb.debug",
            target.triple
        ));
        sandbox.quietly(&format!(
            "{}-strip --strip-unneeded deb/{LIBRARY}",
            target.triple
        ));
        sandbox.quietly(&format!("eu-strip -f rpm.debug {library}"));
        let symbols = sandbox.tool(&format!("llvm-nm-22 -D {library}"));
        let address = symbols
            .lines()
            .find_map(|line| line.strip_suffix(" T run"))
            .unwrap();
        for package in ["deb", "rpm"] {
            assert_eq!(sandbox.run("caller", package).success(), "7");
            let line = execute(sandbox.command("llvm-addr2line-22").args([
                "-e",
                &format!("{package}.debug"),
                address,
            ]));
            assert_eq!(line.success(), "/usr/src/debug/x/run.c:3\n");
            let named = sandbox
                .sotrim(&format!("symbolize {package}.debug 0x{address}"))
                .success();
            assert!(
                named.contains("run at ") && named.contains("run.c:3"),
                "{named}"
            );
        }
    }
}
