//! Reports on packages, budgets for their parts, and advice.

use serde_json::Value;

use super::debian::build_deb;
use super::{build_library, with_library};
use crate::support::{Compiler, Linker, SOTRIM, Sandbox, targets, words};

fn json(sandbox: &Sandbox, args: &str) -> Value {
    serde_json::from_str(&sandbox.sotrim(&format!("{args} --json")).success()).unwrap()
}

#[test]
fn a_report_reads_every_kind_of_package() {
    let sandbox = with_library();
    build_deb(&sandbox, "xz");
    sandbox.script(
        "(cd files; zip -qr ../work.zip usr; tar czf ../work.tgz usr)
        umoci init --layout oci; umoci new --image oci:x; gzip -dc work.tgz >layer.tar
        umoci raw add-layer --image oci:x layer.tar",
    );
    let deflated = sandbox.script("gzip -n <libwork.so | wc -c");
    let deflated: f64 = deflated.trim().parse().unwrap();
    for package in ["work.deb", "work.zip", "work.tgz", "oci"] {
        let report = json(&sandbox, &format!("report {package}"));
        let files = report["libraries"].as_object().unwrap();
        let library = files.values().find(|it| it["file"] != "caller").unwrap();
        assert!(files.contains_key("usr/bin/caller"), "{package}");
        assert_eq!(library["file_bytes"], sandbox.read("libwork.so").len());
        assert!((library["compressed_bytes"].as_f64().unwrap() / deflated - 1.0).abs() < 0.1);
        let text = sandbox.sotrim(&format!("report {package}")).success();
        assert!(
            text.contains("compressed  file") && text.contains("  usr/bin/caller\n"),
            "{text}"
        );
    }
}

#[test]
fn a_saved_report_of_a_package_opens() {
    let sandbox = with_library();
    let saved = include_str!("../../fixtures/set-report-v1.json");
    sandbox.write("saved.json", saved);
    assert_eq!(
        json(&sandbox, "report saved.json"),
        serde_json::from_str::<Value>(saved).unwrap()
    );
    sandbox.script("zip -q new.zip libwork.so; $SOTRIM diff saved.json new.zip --compressed");
}

#[test]
fn a_budget_names_a_library_or_an_abi_and_may_be_for_the_compressed_size() {
    let sandbox = with_library();
    for (path, functions) in [
        ("old/lib/one/liba.so.1", 40),
        ("new/lib/one/liba.so.2", 400),
        ("old/lib/two/libb.so", 400),
        ("new/lib/two/libb.so", 20),
    ] {
        build_library(&sandbox, path, functions);
    }
    sandbox.script("for side in old new; do (cd $side; zip -qr ../$side.apk lib); done");
    let diff = json(&sandbox, "diff old.apk new.apk");
    assert!(
        diff["compressed"]["change"].as_i64() < Some(0)
            && diff["package"]["change"].as_i64() < Some(0)
    );
    let abi = if sandbox.target.name == "x86_64" {
        "x86_64"
    } else {
        "arm64-v8a"
    };
    for (budget, code) in [
        ("0", 0),
        (&format!("{abi}=0"), 0),
        ("libb.so=0", 0),
        ("liba.so=40KiB", 3),
        ("one=40KiB", 3),
        ("lib/one/*=100%", 3),
        ("liba.so=40KiB --compressed", 0),
        ("liba.so=100 --compressed", 3),
        ("libc.so=1%", 1),
    ] {
        let outcome = sandbox.sotrim(&format!("diff old.apk new.apk --max-growth {budget}"));
        assert_eq!(outcome.code, Some(code), "{outcome:?}");
    }
    sandbox.write("v1.json", include_str!("../../fixtures/report-v1.json"));
    sandbox.assert_refuses(
        SOTRIM,
        "diff v1.json libwork.so --compressed",
        1,
        "no compressed size",
    );
}

#[test]
fn following_the_advice_saves_what_it_says() {
    let sandbox = with_library();
    let source =
        "template <int N> __attribute__((noinline)) int helper() { return N + helper<N - 1>(); }
        template <> inline int helper<0>() { return 0; }
        static int cell; int *table[500] = { [0 ... 499] = &cell };
        int run() { return helper<200>(); }";
    sandbox.object(Compiler::Clang, "lib.cpp", source, "-w -g");
    sandbox.write("api.map", "{ global: _Z3runv; table; local: *; };");
    let link = |flags: &str| {
        let args = format!("lib.o {flags}");
        sandbox
            .link(Linker::Lld, "lib.so", true, &words(&args))
            .success();
        sandbox.read("lib.so").len() as f64
    };
    let before = link("");
    let advice = json(&sandbox, "report lib.so")["advice"].clone();
    assert!(
        sandbox
            .sotrim("report lib.so")
            .success()
            .contains("up to  advice")
    );
    for (kind, flags) in [
        ("internal_exports", "-Wl,--version-script=api.map"),
        ("relocations", "-Wl,-z,pack-relative-relocs"),
        ("debug_sections", "-s"),
    ] {
        let item = advice
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["kind"] == kind);
        let (said, saved) = (
            item.unwrap()["bytes"].as_f64().unwrap(),
            before - link(flags),
        );
        assert!(
            (said / saved - 1.0).abs() < 0.05,
            "{kind}: {said} against {saved}"
        );
    }
}

#[test]
fn a_stripped_files_exception_tables_are_not_counted_as_constants() {
    for target in targets() {
        let sandbox = Sandbox::new(target);
        let source = "void work(const char *); struct Guard { ~Guard(); };
            int one() { try { Guard guard; work(\"text\"); } catch (int n) { return n; } return 0; }
            void two() { Guard first, second; work(\"more text\"); }";
        sandbox.object(Compiler::Clang, "lib.cpp", source, "");
        let [named, stripped] = ["", "-s"].map(|flag| {
            let args = format!("lib.o {flag}");
            sandbox
                .link(Linker::Sotrim, "lib.so", true, &words(&args))
                .success();
            let report = json(&sandbox, "report lib.so");
            let sections = report["sections"].as_array().unwrap().iter();
            let mut tables = sections
                .filter(|it| it["name"] == ".gcc_except_table" || it["name"] == ".ARM.extab");
            tables.next().unwrap()["bytes"].as_u64().unwrap()
        });
        assert!(
            named.abs_diff(stripped) < 4,
            "{}: {named} and {stripped}",
            target.name
        );
    }
}
