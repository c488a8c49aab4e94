//! `sotrim image`, on small roots. They have no libc, so their programs run with the machine's own.

mod containers;
mod defaults;
mod exports;
mod files;
mod later;
mod plan;
mod sealed;
mod search;
mod tars;

use serde_json::Value;

use crate::support::{Linker, Sandbox, Target, words};

fn native() -> Sandbox {
    Sandbox::new(
        Target::ALL
            .iter()
            .find(|target| target.is_native())
            .unwrap(),
    )
}

/// A function too large to vanish in padding, which returns `value`.
fn function(name: &str, value: &str) -> String {
    let work: String = (0..200)
        .map(|step| format!("v = v * {} + {};", 2 * step + 3, name.len() + step))
        .collect();
    format!("int {name}(void) {{ volatile unsigned v = 1; {work} return {value}; }}\n")
}

fn functions(names: &str) -> String {
    words(names)
        .iter()
        .map(|name| function(name, "1"))
        .collect()
}

impl Sandbox {
    #[track_caller]
    fn root_library(&self, path: &str, source: &str, flags: &str) {
        self.write("source.c", source);
        // Data slides by whole pages, and a large one would swallow what these small libraries
        // lose.
        let flags = format!("source.c -w -O1 -fPIC -s -Wl,-z,max-page-size=4096 {flags}");
        self.link(Linker::Lld, &format!("root/{path}"), false, &words(&flags))
            .success();
    }

    /// A program that prints `expression`.
    #[track_caller]
    fn root_program(&self, path: &str, declarations: &str, expression: &str, flags: &str) {
        let main = format!("int main(void) {{ printf(\"%d\", {expression}); }}");
        self.write(
            "main.c",
            format!("#include <stdio.h>\n#include <dlfcn.h>\n{declarations}\n{main}"),
        );
        self.write(&format!("root/{path}"), "");
        std::fs::remove_file(self.path(format!("root/{path}"))).unwrap();
        let flags = format!("main.c -w -Wl,--allow-shlib-undefined {flags}");
        self.link_program(&format!("root/{path}"), false, &words(&flags));
    }

    /// As [`Sandbox::open_image`], with `--drop-exports`.
    #[track_caller]
    fn image(&self, options: &str) -> Value {
        self.open_image(&format!("--drop-exports {options}"))
    }

    /// Makes `out` from `root`, and returns the report.
    #[track_caller]
    fn open_image(&self, options: &str) -> Value {
        self.tool("rm -rf out");
        self.sotrim(&format!("image root -o out --stats=stats.json {options}"))
            .success();
        serde_json::from_slice(&self.read("stats.json")).unwrap()
    }

    fn exports_in_image(&self, path: &str) -> String {
        self.interface(&format!("out/{path}")).export_names()
    }

    #[track_caller]
    fn assert_image_prints(&self, program: &str, expected: &str) {
        for top in ["root", "out"] {
            assert_eq!(
                self.run(&format!("{top}/{program}"), &format!("{top}/lib"))
                    .success(),
                expected,
                "in {top}"
            );
        }
    }
}

#[track_caller]
fn row<'a>(report: &'a Value, path: &str) -> &'a Value {
    let libraries = report["libraries"].as_array().unwrap();
    libraries
        .iter()
        .find(|library| library["path"] == path)
        .unwrap_or_else(|| panic!("no {path} in {report}"))
}

/// `app` uses `upper_live`, and through it `lower_live`. The dead functions call each other in a
/// ring.
fn two_layers(sandbox: &Sandbox) {
    let declarations = "int lower_live(void), lower_dead(void), upper_dead(void);";
    let lower = [
        declarations,
        &function("lower_live", "40"),
        &function("lower_dead", "upper_dead() + 1"),
    ]
    .concat();
    let upper = [
        function("upper_live", "lower_live() + 2"),
        function("upper_dead", "lower_dead() + 1"),
    ]
    .concat();
    sandbox.root_library("lib/liblower.so", &(lower + &functions("lower_spare")), "");
    sandbox.root_library(
        "lib/libupper.so",
        &[declarations, &upper, &functions("upper_spare")].concat(),
        "root/lib/liblower.so",
    );
    sandbox.root_program(
        "bin/app",
        "int upper_live(void);",
        "upper_live()",
        "root/lib/libupper.so",
    );
}
