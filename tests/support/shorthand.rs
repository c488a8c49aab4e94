//! Short forms for tests that keep their sources in strings.

use super::{Compiler, Interface, Linker, Outcome, SOTRIM, SOTRIM_LD, Sandbox, execute};

/// Splits a command line at spaces.
pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

impl Sandbox {
    /// Writes the source file `name` and compiles it.
    #[track_caller]
    pub fn object(&self, compiler: Compiler, name: &str, source: &str, flags: &str) -> String {
        self.write(name, source);
        self.compile(compiler, name, &words(&format!("-O1 {flags}")))
    }

    /// Runs a tool that must succeed, and returns what it printed.
    #[track_caller]
    pub fn tool(&self, line: &str) -> String {
        let words = words(line);
        execute(self.command(words[0]).args(&words[1..])).success()
    }

    /// Runs a bash script that must succeed in every step, and returns what it printed. `$SOTRIM`
    /// is the program.
    #[track_caller]
    pub fn script(&self, text: &str) -> String {
        let mut bash = self.command("bash");
        execute(
            bash.args(["-euo", "pipefail", "-c", text])
                .env("SOTRIM", SOTRIM),
        )
        .success()
    }

    /// Runs `sotrim-ld -shared` itself, with no start files or libraries.
    pub fn ld(&self, args: &str) -> Outcome {
        execute(self.command(SOTRIM_LD).arg("-shared").args(words(args)))
    }

    /// All that a copy must keep of the entries under `folder`, apart from their contents and
    /// extended attributes.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let found =
            execute(
                self.command("find")
                    .args([folder, "-printf", "%P %y %m %U:%G %T@ %n %l\\n"]),
            )
            .success();
        let mut lines: Vec<_> = found.lines().map(String::from).collect();
        lines.sort();
        lines
    }

    pub fn sotrim(&self, args: &str) -> Outcome {
        execute(self.command(SOTRIM).args(words(args)))
    }

    /// Links `lld/libsubject.so` and `sotrim/libsubject.so`, and returns the interface that they
    /// must share.
    #[track_caller]
    pub fn link_both(&self, args: &str) -> Interface {
        let is_cxx = args.contains("-lstdc++");
        self.link(Linker::Lld, "lld/libsubject.so", is_cxx, &words(args))
            .success();
        let outcome = self.link(
            Linker::Sotrim,
            "sotrim/libsubject.so",
            is_cxx,
            &words(&format!("{args} -Wl,--verify")),
        );
        assert_eq!(outcome.stderr, "", "{} is not silent", outcome.command);
        outcome.success();
        let interface = self.interface("sotrim/libsubject.so");
        interface.assert_matches(&self.interface("lld/libsubject.so"));
        interface
    }

    /// Links a program that prints what the library's `int run(void)` returns. `definitions` are
    /// added to it.
    #[track_caller]
    pub fn link_caller(&self, definitions: &str, library: &str) {
        let main =
            "int run(void), printf(const char *, ...); int main(void) { printf(\"%d\", run()); }";
        self.write("caller.c", format!("{definitions}\n{main}"));
        self.link_program(
            "caller",
            false,
            &[
                "-funwind-tables",
                "caller.c",
                library,
                "-Wl,--allow-shlib-undefined",
            ],
        );
    }

    /// Asserts that `run` returns `expected`, for a link where lld is no reference.
    #[track_caller]
    pub fn assert_runs_alone(&self, args: &str, definitions: &str, expected: i32) {
        self.link(
            Linker::Sotrim,
            "sotrim/libsubject.so",
            false,
            &words(&format!("{args} -Wl,--verify")),
        )
        .success();
        self.link_caller(definitions, "sotrim/libsubject.so");
        assert_eq!(
            self.run("caller", "sotrim").success(),
            expected.to_string(),
            "the link of {args}"
        );
    }

    /// As [`Sandbox::link_both`], and asserts that `run` returns `expected` from both libraries.
    #[track_caller]
    pub fn assert_runs(&self, args: &str, definitions: &str, expected: i32) -> Interface {
        let interface = self.link_both(args);
        self.link_caller(definitions, "sotrim/libsubject.so");
        for folder in ["lld", "sotrim"] {
            assert_eq!(
                self.run("caller", folder).success(),
                expected.to_string(),
                "{folder}'s link of {args}"
            );
        }
        interface
    }
}

impl Interface {
    /// The exports' names and versions, in order, with spaces between.
    pub fn export_names(&self) -> String {
        self.exports.keys().cloned().collect::<Vec<_>>().join(" ")
    }
}
