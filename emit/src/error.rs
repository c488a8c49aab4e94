//! Why a program cannot be written.

use sotrim_isa::FieldError;

/// A `place` names the input file and the function or section, and a `target` what it refers to.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{place}: cannot refer to {target}: {cause}")]
    Field {
        place: String,
        target: String,
        cause: FieldError,
    },
    #[error(
        "{place}: this reference to {target} is not position-independent; recompile with -fPIC"
    )]
    NotPositionIndependent { place: String, target: String },
    #[error("{place}: refers to {target}, which is not in the output")]
    Dangling { place: String, target: String },
    #[error("section {section} is both writable and executable")]
    WritableCode { section: String },
    #[error("the page size {0} is not a power of two between 1 KiB and 1 GiB")]
    PageSize(u64),
    #[error("the library would have {0}")]
    TooLarge(&'static str),
    #[error("the layout does not settle")]
    Unsettled,
}

impl Error {
    /// Whether a sound program can meet it, for lack of room or of reach. The others are faults in
    /// the program, in the options or in the writer.
    pub fn is_limit(&self) -> bool {
        match self {
            Error::TooLarge(_)
            | Error::Field {
                cause: FieldError::OutOfRange,
                ..
            } => true,
            Error::Field {
                cause: FieldError::Misaligned,
                ..
            }
            | Error::NotPositionIndependent { .. }
            | Error::Dangling { .. }
            | Error::WritableCode { .. }
            | Error::PageSize(_)
            | Error::Unsettled => false,
        }
    }
}
