//! Wheels, `.deb`s, AARs, APKs and app bundles, through `shrink`, `apk`, `report` and `diff`. The
//! slow tests have JARs, which need a JVM.

mod android;
mod debian;
mod python;
mod sizes;
mod zips;

use crate::support::{Sandbox, Target};

/// A sandbox with `libwork.so`, whose `run` returns 42, and `caller`, which prints that.
fn with_library() -> Sandbox {
    let sandbox = Sandbox::new(Target::ALL.iter().find(|it| it.is_native()).unwrap());
    build_library(&sandbox, "libwork.so", 40);
    sandbox.link_caller("", "libwork.so");
    sandbox
}

/// Its functions have much in common, for the passes to share.
fn build_library(sandbox: &Sandbox, path: &str, functions: usize) {
    let work: String = (0..20)
        .map(|step| format!("v = v * {step}1 + x;"))
        .collect();
    let function = |number| {
        format!(
            "int step_{number}(int x) {{ volatile unsigned v = {number}; {work} return v > x; }}\n"
        )
    };
    let source: String = (0..functions).map(function).collect();
    sandbox.write(
        "work.c",
        source + "int run(void) { return 41 + step_1(0); }",
    );
    sandbox.script(&format!(
        "mkdir -p $(dirname {path})
        gcc -O2 -shared -fPIC -s -Wl,-soname,libwork.so,-z,max-page-size=4096 work.c -o {path}"
    ));
}

/// The library in `folder` is smaller than the one that was built, and works.
#[track_caller]
fn assert_shrunk(sandbox: &Sandbox, folder: &str) {
    assert!(sandbox.read(&format!("{folder}/libwork.so")).len() < sandbox.read("libwork.so").len());
    assert_eq!(sandbox.run("caller", folder).success(), "42");
}
