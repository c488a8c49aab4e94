//! The libraries that sotrim makes from one link, each in a folder of its own beside lld's.

use serde_json::Value;

use super::{Linker, Sandbox};

pub const LIBRARY: &str = "libsubject.so";
/// lld's link, which the others are compared with.
pub const REFERENCE: &str = "lld/libsubject.so";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Default,
    Stress,
    /// With `--instrument`.
    Counting,
    /// [`REFERENCE`] after `sotrim shrink --stress`.
    Shrunk,
}

impl Output {
    /// Those in which sotrim rewrites the code for size.
    pub const COMPACTED: [Output; 3] = [Output::Default, Output::Stress, Output::Shrunk];

    pub fn folder(self) -> &'static str {
        match self {
            Output::Default => "default",
            Output::Stress => "stress",
            Output::Counting => "counting",
            Output::Shrunk => "shrunk",
        }
    }

    pub fn library(self) -> String {
        format!("{}/{LIBRARY}", self.folder())
    }
}

impl Sandbox {
    /// Links [`REFERENCE`]. Its code gets pages of its own, as GNU ld gives it: in a tighter file
    /// this small, `shrink` may gain nothing by lifting and then keeps the code. Its relocations
    /// are packed, since that layout leaves the dynamic section no room to grow.
    #[track_caller]
    pub fn link_reference(&self, is_cxx: bool, args: &[String]) {
        let mut args = args.to_vec();
        args.push("-Wl,-z,separate-code,-z,pack-relative-relocs".into());
        self.link(Linker::Lld, REFERENCE, is_cxx, &args).success();
    }

    /// Makes `output` from the arguments that linked [`REFERENCE`], and asserts that it has the
    /// same interface.
    #[track_caller]
    pub fn produce(&self, output: Output, is_cxx: bool, args: &[String]) {
        let library = output.library();
        let link = |options: &str| {
            self.link(
                Linker::Sotrim,
                &library,
                is_cxx,
                &[args, &[options.into()]].concat(),
            )
        };
        let outcome = match output {
            Output::Default => link("-Wl,--verify,--stats=default/stats.json"),
            Output::Stress => link("-Wl,--verify,--stress"),
            Output::Counting => link("-Wl,--verify,--instrument"),
            Output::Shrunk => {
                std::fs::create_dir_all(self.path(output.folder())).unwrap();
                let options = "-s --verify --stress --loader=glibc-2.36 --stats=shrunk/stats.json";
                self.sotrim(&format!("shrink {REFERENCE} -o {library} {options}"))
            }
        };
        outcome.success();
        self.interface(&library)
            .assert_matches(&self.interface(REFERENCE));
    }

    /// Asserts that most of the code of [`Output::Default`] or [`Output::Shrunk`] was lifted. Code
    /// that is left as it is passes any test.
    #[track_caller]
    pub fn assert_lifted(&self, output: Output) {
        // A linked file does not say which code is libgcc's or the start files'. On the 32-bit targets
        // they outweigh many a test, so `recovery` and `shrink` assert what is lifted there.
        if output == Output::Shrunk && matches!(self.target.name, "arm" | "i686") {
            return;
        }
        let stats: Value =
            serde_json::from_slice(&self.read(&format!("{}/stats.json", output.folder()))).unwrap();
        let [code, lifted] =
            ["code_bytes", "lifted_bytes"].map(|field| stats[field].as_u64().unwrap());
        let (reason, opaque) = (&stats["reason"], &stats["opaque"]);
        // The start files and libgcc can outweigh a small test. Only they are linked by their full
        // paths.
        let is_foreign = |piece: &&Value| {
            piece["input"]
                .as_str()
                .is_some_and(|input| input.starts_with('/'))
        };
        let foreign = opaque.as_array().unwrap().iter().filter(is_foreign);
        let code = code
            - foreign
                .map(|piece| piece["bytes"].as_u64().unwrap())
                .sum::<u64>();
        assert!(
            2 * lifted > code,
            "{output:?} lifted only {lifted} of {code} bytes: {reason} {opaque}"
        );
    }
}
