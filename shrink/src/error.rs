//! Why a file is refused, and why a sound one is left as it is.

/// The messages name no file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] sotrim_loader::object::Error),
    #[error("{0} cannot read it, and with tables that it reads it would not be smaller: {1}")]
    Loader(sotrim_loader::Loader, String),
    #[error("verification failed after {stage}, which is a bug in sotrim: {fault}")]
    Verify { stage: &'static str, fault: String },
}

/// Ends one way of shrinking a library.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The library is sound, but this way cannot be proved for it.
    Obstacle(String),
    Failure(Error),
}

pub(crate) type Attempt<T> = Result<T, Stop>;

pub(crate) fn obstacle(reason: impl Into<String>) -> Stop {
    Stop::Obstacle(reason.into())
}

pub(crate) fn damaged(cause: &'static str) -> Stop {
    Stop::Failure(sotrim_loader::object::Error::Damaged(cause).into())
}

impl From<object::Error> for Stop {
    fn from(cause: object::Error) -> Stop {
        Stop::Failure(Error::Unreadable(cause.into()))
    }
}

/// Stops with an obstacle unless the condition holds.
macro_rules! require {
    ($holds:expr, $($reason:tt)*) => {
        if !$holds {
            return Err($crate::error::obstacle(format!($($reason)*)));
        }
    };
}
pub(crate) use require;
