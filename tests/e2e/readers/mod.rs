//! Links and shrunk libraries under the real tools that read them, or rewrite them for a package.

mod debuggers;
mod layout;
mod packaging;
mod sections;

use serde_json::Value;

use crate::support::{Compiler, Linker, Sandbox, Target, execute, words};

const LIBRARY: &str = "libsubject.so";
/// The library calls this, and the program defines it.
const PROBE: &str = "int probe(void *frame) { return 3; }";

/// Functions with frames of many shapes, which all call `probe`. `run` calls them, the last one
/// first.
fn source(seed: u64, functions: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = String::from("int probe(void *);\n");
    for number in 0..functions {
        text += &format!(
            "static int step{number}(int x) {{ char frame[{}];",
            random.usize(1..300)
        );
        if random.bool() {
            text += &format!(
                "if (probe(frame) == {}) return {number};",
                -1 - number as i64
            );
        }
        let values = 0..random.usize(..5);
        for value in values.clone() {
            text += &format!("int v{value} = probe(frame) * {};", random.u32(3..999));
        }
        text += &format!(
            "return probe(frame) + x {}; }}\n",
            values.map(|it| format!("^ v{it}")).collect::<String>()
        );
    }
    let steps: String = (0..functions)
        .map(|number| format!("step{number},"))
        .collect();
    let (constants, variables) = (random.usize(1..9000), random.usize(1..5000));
    text + &format!(
        "const char constants[{constants}] = {{1}}; char variables[{variables}] = {{1}};
         int (*const steps[])(int) = {{{steps}}}; int (*const *volatile first)(int) = steps;
         int run(void) {{ int sum = 0; for (int i = {functions}; i--;) sum += first[i](i); return sum; }}\n"
    )
}

/// Dead code, so that even a small library gains by being lifted, whatever its page size.
const BALLAST: &str =
    r#"__attribute__((used)) static void unused(void) { __asm__(".rept 20000; nop; .endr"); }"#;

fn native() -> &'static Target {
    Target::ALL
        .iter()
        .find(|target| target.is_native())
        .unwrap()
}

impl Sandbox {
    /// Links `folder/libsubject.so` with GNU ld.
    #[track_caller]
    fn link_with_gnu_ld(&self, folder: &str, args: &str) {
        self.tool(&format!("mkdir -p {folder}"));
        let args = format!("-shared -Wl,-soname,{LIBRARY} -o {folder}/{LIBRARY} {args}");
        execute(self.driver(Compiler::Gcc, false).args(words(&args))).success();
    }

    #[track_caller]
    fn link_into(&self, linker: Linker, folder: &str, args: &str) {
        let verify = if linker == Linker::Sotrim {
            "-Wl,--verify"
        } else {
            ""
        };
        self.link(
            linker,
            &format!("{folder}/{LIBRARY}"),
            false,
            &words(&format!("{args} {verify}")),
        )
        .success();
    }

    /// Shrinks the library in one folder into another, and returns the report.
    #[track_caller]
    fn shrink_into(&self, from: &str, to: &str, options: &str) -> Value {
        self.tool(&format!("mkdir -p {to}"));
        let usual = "--verify --effort=fast --stats=stats.json";
        self.sotrim(&format!(
            "shrink {from}/{LIBRARY} -o {to}/{LIBRARY} {usual} {options}"
        ))
        .success();
        serde_json::from_slice(&self.read("stats.json")).unwrap()
    }

    /// As [`Sandbox::shrink_into`], and asserts the outcome.
    #[track_caller]
    fn shrink_to(&self, outcome: &str, from: &str, to: &str, options: &str) -> Value {
        let report = self.shrink_into(from, to, options);
        assert_eq!(
            report["outcome"], outcome,
            "{from} with {options}: {report}"
        );
        report
    }

    /// Runs a tool that must succeed without a complaint.
    #[track_caller]
    fn quietly(&self, line: &str) {
        let words = words(line);
        let outcome = execute(self.command(words[0]).args(&words[1..]));
        assert_eq!(outcome.stderr, "", "{line}");
        outcome.success();
    }
}
