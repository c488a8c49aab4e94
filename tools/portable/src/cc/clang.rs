//! Runs clang with the portable ABI and the support library's headers.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use super::args::{Language, Options, Source};
use super::cxx_runtime::CxxRuntime;
use crate::format::{Optimisation, Variant};
use crate::{Error, write};

/// The paths below `libc/`, and their text.
const LIBC: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/libc.rs"));

const REFUSED_HEADERS: [(&str, &str); 2] = [
    (
        "has no portable translation",
        "aio.h fenv.h fmtmsg.h ndbm.h stropts.h sys/syscall.h sys/ucontext.h ucontext.h utmpx.h",
    ),
    (
        "has the intrinsics of one target, which are not portable",
        "arm_acle.h arm_neon.h arm_sve.h cpuid.h emmintrin.h immintrin.h mmintrin.h nmmintrin.h pmmintrin.h \
         smmintrin.h tmmintrin.h wasm_simd128.h wmmintrin.h x86intrin.h xmmintrin.h",
    ),
];

/// The last three would become intrinsics that a back end lowers with the wrong type of long
/// double.
const ABI: &str = "-nostdlibinc -Qunused-arguments -fvisibility=default -fsigned-char -fmath-errno -fno-gnu-inline-asm \
    -ffp-eval-method=source -fno-pic -Xclang -mlong-double-128 -Xclang -fexperimental-max-bitint-width=256 \
    -fno-builtin-modfl -fno-builtin-frexpl -fno-builtin-sincosl";

/// C++ sees every header as if it stood between these.
const C_LINKAGE: [&str; 2] = [
    "#ifdef __cplusplus\nextern \"C\" {\n#endif\n#line 1\n",
    "#ifdef __cplusplus\n}\n#endif\n",
];

/// For facts about types and places, and so that nothing is decided for the target that clang was
/// told.
const BITCODE: &str = "-c -emit-llvm -g -gdwarf-5 -gno-key-instructions -fno-eliminate-unused-debug-types \
    -fno-discard-value-names -Xclang -disable-llvm-passes -Xclang -fdump-record-layouts";

/// What clang writes into its folder: each header that any run opens, and the last rule for make.
const HEADERS: &str = "headers";
const RULE: &str = "rule.d";
/// Adds system headers to that list, but also to a rule, which would then name our temporary ones.
const LIST_SYSTEM_HEADERS: [&str; 2] = ["-Xclang", "-sys-header-deps"];

/// What clang is told to compile for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClangTarget {
    Of(Variant),
    /// Only to learn how these two lay out structs.
    Arm,
    Aarch64,
}

impl ClangTarget {
    fn flags(self) -> &'static [&'static str] {
        match self {
            ClangTarget::Of(Variant::Wide) => &["--target=wasm64", "-mcpu=mvp"],
            ClangTarget::Of(Variant::Narrow) => &["--target=wasm32", "-mcpu=mvp"],
            ClangTarget::Of(Variant::I386) => &["--target=i686-linux-gnu", "-march=i686"],
            ClangTarget::Arm => &["--target=armv7a-linux-gnueabihf"],
            ClangTarget::Aarch64 => &["--target=aarch64-linux-gnu"],
        }
    }

    /// For a WebAssembly without threads, clang would not guard the initialisation of a static
    /// variable. On 32-bit targets, `malloc` aligns to 8 bytes.
    fn cxx_flags(self) -> &'static [&'static str] {
        match self {
            ClangTarget::Of(Variant::Wide) => &["-matomics", "-mbulk-memory"],
            ClangTarget::Of(Variant::Narrow) => {
                &["-matomics", "-mbulk-memory", "-fnew-alignment=8"]
            }
            ClangTarget::Of(Variant::I386) => &["-fnew-alignment=8"],
            ClangTarget::Arm | ClangTarget::Aarch64 => &[],
        }
    }
}

pub struct Clang {
    program: PathBuf,
    /// Holds the support library, and what clang writes.
    folder: TempDir,
}

pub struct Compiled {
    pub bitcode: Vec<u8>,
    pub has_unnamed_bit_fields: bool,
}

impl Clang {
    pub fn new() -> Result<Clang, Error> {
        let program = std::env::var_os("SOTRIM_CLANG").map_or("clang-22".into(), PathBuf::from);
        let folder = TempDir::with_prefix("sotrim-")
            .map_err(|cause| Error::Write(std::env::temp_dir(), cause))?;
        let clang = Clang { program, folder };
        for (name, text) in LIBC {
            let [before, after] = if name.starts_with("include/") {
                C_LINKAGE
            } else {
                ["", ""]
            };
            write(&clang.path(name), [before, text, after].concat())?;
        }
        for (cause, names) in REFUSED_HEADERS {
            for name in names.split_whitespace() {
                write(
                    &clang.path("include").join(name),
                    format!("#error \"<{name}> {cause}\"\n"),
                )?;
            }
        }
        Ok(clang)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn own_source(&self, name: &str) -> Source {
        Source {
            path: self.path(name),
            language: Language::C,
        }
    }

    /// clang for this machine.
    pub fn native(&self) -> Command {
        Command::new(&self.program)
    }

    fn portable(
        &self,
        flavour: ClangTarget,
        options: &Options,
        language: Language,
    ) -> Result<Command, Error> {
        let mut command = self.native();
        command.args(flavour.flags()).args(ABI.split_whitespace());
        if language == Language::Cxx {
            let runtime = CxxRuntime::find()?;
            command
                .args(["--driver-mode=g++", "-nostdinc++"])
                .args(flavour.cxx_flags());
            command.arg("-isystem").arg(runtime.headers());
            command.arg(prefix_map(&runtime.folder, "/sotrim/c++"));
        }
        // Found by a search, the prelude is a system header, which no rule for make names.
        command
            .arg("-isystem")
            .arg(self.path("include"))
            .args(["-include", "sotrim/prelude.h"]);
        command.arg(prefix_map(self.folder.path(), "/sotrim"));
        match options.optimisation.unwrap_or_default() {
            // Without optimisation clang does not describe the functions that a file calls.
            Optimisation::O0 => command.args(["-O1", "-U__OPTIMIZE__"]),
            level => command.arg(format!("-{level:?}")),
        };
        command.args(&options.for_clang);
        command
            .args(["-Xclang", "-header-include-file", "-Xclang"])
            .arg(self.path(HEADERS));
        Ok(command)
    }

    /// The headers that the sources have included so far.
    pub fn headers(&self) -> Result<Vec<PathBuf>, Error> {
        let list = if self.path(HEADERS).exists() {
            crate::read(&self.path(HEADERS))?
        } else {
            Vec::new()
        };
        Ok(list
            .split(|&byte| byte == b'\n')
            .map(|line| OsStr::from_bytes(line).into())
            .collect())
    }

    /// Has the rule for `target` written where [`Clang::rule`] finds it, if the options ask for
    /// one.
    fn ask_for_rule(&self, command: &mut Command, options: &Options, target: Option<&Path>) {
        let has = |name| options.for_dependencies.iter().any(|word| word == name);
        command.args(&options.for_dependencies);
        if !has("-MMD") && !options.for_clang.iter().any(|word| word == "-MM") {
            command.args(LIST_SYSTEM_HEADERS);
        }
        if has("-MMD") || options.rule_file.is_some() {
            command.arg("-MF").arg(self.path(RULE));
        }
        if let Some(target) = target
            && has("-MMD")
            && !has("-MT")
            && !has("-MQ")
        {
            command.arg("-MQ").arg(target);
        }
    }

    /// The rule for make that the last source gave.
    pub fn rule(&self) -> Result<Option<Vec<u8>>, Error> {
        self.path(RULE)
            .exists()
            .then(|| crate::read(&self.path(RULE)))
            .transpose()
    }

    pub fn run(&self, command: &mut Command) -> Result<Output, Error> {
        command
            .output()
            .map_err(|cause| Error::NoClang(self.program.clone(), cause))
    }

    /// Returns what is meant for the file after `-o`. Without one, clang prints it.
    pub fn pass_through(&self, options: &Options, sources: &[&Source]) -> Result<Vec<u8>, Error> {
        let has_cxx = sources
            .iter()
            .any(|source| source.language == Language::Cxx);
        let language = if has_cxx { Language::Cxx } else { Language::C };
        let mut command = self.portable(ClangTarget::Of(Variant::Wide), options, language)?;
        self.ask_for_rule(&mut command, options, options.output.as_deref());
        command
            .args(sources.iter().flat_map(|source| source.words()))
            .stdin(Stdio::inherit())
            .stderr(Stdio::inherit());
        if options.output.is_none() {
            command.stdout(Stdio::inherit());
        }
        let output = self.run(&mut command)?;
        output
            .status
            .success()
            .then_some(output.stdout)
            .ok_or(Error::Refused("clang failed".into()))
    }

    pub fn preprocess(&self, options: &Options, source: &Source) -> Result<String, Error> {
        let mut command =
            self.portable(ClangTarget::Of(Variant::Wide), options, source.language)?;
        let output = self.run(command.args(["-w", "-E", "-P"]).args(source.words()))?;
        if !output.status.success() {
            return Err(Error::in_file(
                &source.path,
                String::from_utf8_lossy(&output.stderr),
            ));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// The names that the support library's headers declare, among other words.
    pub fn declarations(&self) -> Result<String, Error> {
        let headers = LIBC
            .iter()
            .filter_map(|(name, _)| name.strip_prefix("include/"));
        let includes: String = headers.map(|name| format!("#include <{name}>\n")).collect();
        write(&self.path("all.c"), includes)?;
        self.preprocess(&Options::default(), &self.own_source("all.c"))
    }

    /// Only the run for 64 bits warns, and writes the rule for `object`. The others would repeat
    /// it.
    pub fn compile(
        &self,
        flavour: ClangTarget,
        options: &Options,
        source: &Source,
        object: &Path,
    ) -> Result<Compiled, Error> {
        let bitcode = tempfile::NamedTempFile::new_in(&self.folder)
            .map_err(|cause| Error::Write(self.path(""), cause))?;
        let mut command = self.portable(flavour, options, source.language)?;
        command
            .args(BITCODE.split_whitespace())
            .args(source.words())
            .arg("-o")
            .arg(bitcode.path());
        if flavour != ClangTarget::Of(Variant::Wide) {
            command.arg("-w").args(LIST_SYSTEM_HEADERS);
        } else {
            self.ask_for_rule(command.stderr(Stdio::inherit()), options, Some(object));
        }
        let output = self.run(&mut command)?;
        if !output.status.success() {
            let width = if flavour == ClangTarget::Of(Variant::Wide) {
                ""
            } else {
                " for 32-bit targets"
            };
            let messages = String::from_utf8_lossy(&output.stderr);
            return Err(Error::Refused(format!(
                "{messages}{}: cannot be compiled as portable {}{width}",
                source.path.display(),
                source.language
            )));
        }
        Ok(Compiled {
            bitcode: crate::read(bitcode.path())?,
            has_unnamed_bit_fields: has_unnamed_bit_fields(&String::from_utf8_lossy(
                &output.stdout,
            )),
        })
    }
}

impl Source {
    fn words(&self) -> [&OsStr; 2] {
        let option = match self.language {
            Language::C => "-xc",
            Language::Cxx => "-xc++",
        };
        [option.as_ref(), self.path.as_os_str()]
    }
}

fn prefix_map(folder: &Path, shown: &str) -> OsString {
    OsString::from_iter([
        "-ffile-prefix-map=".as_ref(),
        folder.as_os_str(),
        "=".as_ref(),
        shown.as_ref(),
    ])
}

/// In clang's list of layouts, a bit-field has a colon in its offset, and its name ends the line.
fn has_unnamed_bit_fields(layouts: &str) -> bool {
    let is_unnamed = |line: &str| {
        line.split_once('|')
            .is_some_and(|(at, _)| at.contains(':') && line.ends_with(' '))
    };
    // No record that holds a type of C++'s library crosses the edge.
    let records = layouts
        .split("*** ")
        .filter(|record| !record.contains(" std::"));
    records.flat_map(str::lines).any(is_unnamed)
}

/// The identifiers of C text, and each other character that is not a space.
pub fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        let word = rest
            .find(|c: char| !c.is_alphanumeric() && c != '_' && c != '$')
            .unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(rest.chars().next()?.len_utf8()));
        rest = after;
        Some(token)
    })
}
