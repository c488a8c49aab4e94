//! Why a linked library yields no program.

use sotrim_elf::Error as FileError;

/// Ends one way of recovering a library. Neither variant names the file.
#[derive(Debug)]
pub enum Stop {
    /// The library is sound, but this way cannot be proved for it. The text completes "it is left
    /// alone since …".
    Obstacle(String),
    /// The file is damaged.
    Failure(FileError),
}

pub type Attempt<T> = Result<T, Stop>;

pub(crate) fn obstacle(reason: impl Into<String>) -> Stop {
    Stop::Obstacle(reason.into())
}

pub(crate) fn damaged(cause: &'static str) -> Stop {
    Stop::Failure(FileError::Damaged(cause))
}

impl From<FileError> for Stop {
    fn from(cause: FileError) -> Stop {
        Stop::Failure(cause)
    }
}

/// Stops with an obstacle unless the condition holds.
macro_rules! require {
    ($holds:expr, $($reason:tt)*) => {
        if !$holds {
            return Err($crate::recover::error::obstacle(format!($($reason)*)));
        }
    };
}
pub(crate) use require;
