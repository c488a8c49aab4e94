//! Why a link fails. Every message names the file at fault.

use std::fmt;

use sotrim_elf::eh_frame::EhFrameError;
use sotrim_elf::script::ScriptError;
use sotrim_isa::Arch;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no input is an object, a bitcode file or a library")]
    NoInput,
    #[error("cannot open {file}: {cause}")]
    Read { file: String, cause: std::io::Error },
    #[error("cannot find the library {name}{}", .named_in.as_ref().map(|file| format!(", named in {file}")).unwrap_or_default())]
    NotFound {
        name: String,
        named_in: Option<String>,
    },
    #[error("{file}: {fault}")]
    File { file: String, fault: InputFault },
    #[error(transparent)]
    Script(#[from] ScriptError),
    #[error("{option}: {cause}")]
    Option { option: String, cause: String },
    #[error(
        "{file}: incompatible architecture: it is for {arch}, but {decided_by} is for {expected}"
    )]
    MixedArchitectures {
        file: String,
        arch: Arch,
        decided_by: String,
        expected: Arch,
    },
    #[error("duplicate symbol {symbol}: defined in {first} and in {second}")]
    Duplicate {
        symbol: String,
        first: String,
        second: String,
    },
    #[error("{site}: undefined {qualifier}symbol: {symbol}")]
    Undefined {
        site: ErrorSite,
        qualifier: &'static str,
        symbol: String,
    },
    #[error("{site}: relocation {relocation} against {symbol} {fault}")]
    Relocation {
        site: ErrorSite,
        relocation: String,
        symbol: String,
        fault: RelocationFault,
    },
    #[error("{0}")]
    Compile(String),
    #[error("{}", ErrorLines(.0))]
    Several(Vec<Error>),
}

/// What is wrong with one file.
#[derive(Debug, thiserror::Error)]
pub enum InputFault {
    #[error("truncated or malformed file: {0}")]
    Malformed(String),
    #[error("{0}")]
    Unsupported(String),
    #[error(
        "it holds only gcc's LTO code, which needs gcc's plug-in; link with gcc, or build it with -fno-lto or -ffat-lto-objects"
    )]
    GccLto,
    #[error("it is LLVM bitcode, and this sotrim was built without the llvm feature")]
    NoCompiler,
    #[error("{0}")]
    Bitcode(String),
    #[error("symbol {symbol} has the version {version}, which no version script defines")]
    UnknownVersion { symbol: String, version: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RelocationFault {
    #[error("is not supported")]
    Unsupported,
    #[error("cannot be used in a position-independent file; recompile with -fPIC")]
    NotPic,
    #[error("needs a text relocation, since the section is read-only; recompile with -fPIC")]
    ReadOnly,
    #[error("uses the local-exec TLS model, which a shared library cannot; recompile with -fPIC")]
    LocalExec,
    #[error("disagrees with the symbol on whether it is thread-local")]
    TlsMismatch,
    #[error("refers to a discarded section")]
    Discarded,
    #[error("lies outside its section")]
    OutsideSection,
    #[error("points outside a mergeable section")]
    OutsideTarget,
}

/// A place in an input.
#[derive(Debug)]
pub struct ErrorSite {
    pub file: String,
    /// The section and offset, and the function if there is one.
    pub place: String,
}

impl fmt::Display for ErrorSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.file, self.place)
    }
}

struct ErrorLines<'a>(&'a [Error]);

impl fmt::Display for ErrorLines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 20;
        let mut lines: Vec<String> = self.0.iter().take(SHOWN).map(Error::to_string).collect();
        if self.0.len() > SHOWN {
            lines.push(format!("and {} more errors", self.0.len() - SHOWN));
        }
        f.write_str(&lines.join("\n"))
    }
}

impl Error {
    /// Fails if there are any `errors`.
    pub(crate) fn check(mut errors: Vec<Error>) -> Result<(), Error> {
        match errors.len() {
            0 => Ok(()),
            1 => Err(errors.remove(0)),
            _ => Err(Error::Several(errors)),
        }
    }
}

impl InputFault {
    pub(crate) fn malformed(cause: impl Into<String>) -> InputFault {
        InputFault::Malformed(cause.into())
    }

    pub(crate) fn in_file(self, file: &str) -> Error {
        Error::File {
            file: file.to_owned(),
            fault: self,
        }
    }
}

impl From<object::Error> for InputFault {
    fn from(error: object::Error) -> InputFault {
        InputFault::Malformed(error.to_string())
    }
}

impl From<sotrim_elf::Error> for InputFault {
    fn from(error: sotrim_elf::Error) -> InputFault {
        InputFault::Malformed(error.cause())
    }
}

impl From<EhFrameError> for InputFault {
    fn from(error: EhFrameError) -> InputFault {
        InputFault::Malformed(error.to_string())
    }
}

/// A name from an input, safe to print.
pub(crate) fn printable(name: &[u8]) -> String {
    String::from_utf8_lossy(name).replace(char::is_control, "?")
}

/// A symbol's name for a message, demangled unless it is wanted `raw`.
pub(crate) fn display_name(name: &[u8], raw: bool) -> String {
    let demangled = if raw {
        None
    } else {
        sotrim_elf::demangle(name)
    };
    demangled.unwrap_or_else(|| printable(name))
}
