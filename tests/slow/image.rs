//! `sotrim image` on real Debian roots, whose programs then do real work. These tests need root.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde_json::Value;

use crate::support::{SOTRIM, Sandbox, Target, execute, words};

/// They cover the modules that use libraries from outside Python, and need no network.
const PYTHON_TESTS: &str = "test_zlib test_bz2 test_lzma test_hashlib test_hmac test_pyexpat test_sqlite3 test_ctypes \
    test_uuid test_crypt test_math test_json test_struct test_pwd";

/// The root is made once, and kept with the other build products.
fn debian_root(architecture: &str) -> PathBuf {
    static MAKING: Mutex<()> = Mutex::new(());
    let _alone = MAKING.lock();
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("debian-{architecture}"));
    if !root.exists() {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/debian-root");
        let made = std::process::Command::new(script)
            .arg(architecture)
            .arg(&root)
            .output()
            .unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    root
}

/// Makes `before`, a copy of the root that programs may write to, and `out`. Returns the ratio of
/// their library bytes.
fn compact(sandbox: &Sandbox, architecture: &str, exports: &str) -> f64 {
    execute(
        sandbox
            .command("cp")
            .arg("-a")
            .arg(debian_root(architecture))
            .arg("before"),
    )
    .success();
    sandbox.write("before/tmp/work.sh", include_str!("image-work.sh"));
    sandbox.write("before/tmp/work.py", include_str!("image-work.py"));
    // This may take longer than `execute` allows.
    let arguments = words("image before -o out --loader=glibc-2.36 --stats=stats.json --quiet");
    let made = sandbox
        .command(SOTRIM)
        .args(arguments)
        .args(words(exports))
        .output()
        .unwrap();
    let warnings = String::from_utf8_lossy(&made.stderr);
    assert!(
        made.status.success()
            && warnings
                .lines()
                .all(|line| line.contains("package manager dpkg")),
        "{made:?}"
    );
    assert_eq!(
        warnings.is_empty(),
        exports != "--drop-exports",
        "{warnings}"
    );
    assert!(
        sandbox.listing("out") == sandbox.listing("before"),
        "the copy's attributes differ"
    );
    let report: Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    let [before, after] =
        ["input_bytes", "output_bytes"].map(|field| report[field].as_f64().unwrap());
    println!(
        "{architecture} {exports}: {after} of {before} library bytes, {:.3}",
        after / before
    );
    after / before
}

#[test]
fn a_debian_root_keeps_its_exports_and_works_in_a_chroot() {
    let (sandbox, ratio) = work_in_a_chroot("");
    let report: Value = serde_json::from_slice(&sandbox.read("stats.json")).unwrap();
    for library in report["libraries"].as_array().unwrap() {
        assert_eq!(
            library["output_exports"], library["input_exports"],
            "{library}"
        );
    }
    assert!(ratio <= 0.80, "{ratio}");
}

#[test]
fn a_debian_root_drops_exports_and_works_in_a_chroot() {
    let (_, ratio) = work_in_a_chroot("--drop-exports");
    assert!(ratio <= 0.76, "{ratio}");
}

/// Returns the ratio of [`compact`].
fn work_in_a_chroot(exports: &str) -> (Sandbox, f64) {
    let sandbox = Sandbox::new(
        Target::ALL
            .iter()
            .find(|target| target.is_native())
            .unwrap(),
    );
    let ratio = compact(
        &sandbox,
        sandbox.tool("dpkg --print-architecture").trim(),
        exports,
    );
    let inside = |top: &str, script: &str| {
        execute(sandbox.command("chroot").args([
            top,
            "env",
            "-i",
            "PATH=/usr/bin:/usr/sbin",
            "bash",
            "-c",
            script,
        ]))
        .success()
    };
    // The loader binds every symbol of every program and library, as for `ldd -r`.
    let bind = "for file in $(find /usr -type f \\( -perm -100 -o -name '*.so*' \\) -size +8 | sort); do
        echo $file; LD_WARN=1 LD_BIND_NOW=1 LD_TRACE_LOADED_OBJECTS=1 ld.so $file 2>&1 | grep -v '(0x' | sort; done; true";
    let work =
        "cd /tmp && bash work.sh && dpkg -s git && apt-cache policy curl && getent passwd root";
    // A few of these fail in any chroot that has no compiler or /proc. They must then fail in both.
    let suite = format!(
        "python3 -m test -v {PYTHON_TESTS} 2>&1 | grep -E '\\.\\.\\. (ok|skipped|FAIL|ERROR)'"
    );
    for (script, mark, least) in [
        (bind, "/usr/", 500),
        (work, "done:", 5),
        (&suite, "... ok", 1000),
    ] {
        let before = inside("before", script);
        assert!(before.matches(mark).count() >= least, "{script}\n{before}");
        let after = inside("out", script);
        assert_eq!(
            before
                .lines()
                .zip(after.lines())
                .find(|(before, after)| before != after),
            None,
            "{script}"
        );
        assert_eq!(before.len(), after.len(), "{script}");
    }
    (sandbox, ratio)
}

#[test]
fn an_aarch64_root_works_under_qemu() {
    let sandbox = Sandbox::new(&Target::AARCH64);
    let ratio = compact(&sandbox, "arm64", "--drop-exports");
    let [before, after] = ["before", "out"].map(|top| {
        let mut command = sandbox.command("bash");
        command
            .arg("work.sh")
            .current_dir(sandbox.path(top).join("tmp"));
        execute(
            command
                .env("EMULATOR", sandbox.target.qemu)
                .env("ROOT", sandbox.path(top)),
        )
        .success()
    });
    assert_eq!(before.matches("done:").count(), 5, "{before}");
    assert_eq!(before, after);
    assert!(ratio < 1.0, "{ratio}");
}
