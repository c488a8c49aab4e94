//! Why a file is refused, and what went wrong in sotrim itself.

use sotrim_elf::Error as FileError;
use sotrim_lift::recover::Stop;

/// The messages name no library.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] FileError),
    #[error("{0} cannot read it, and with tables that it reads it would not be smaller: {1}")]
    Loader(sotrim_elf::Loader, String),
    #[error("it cannot be laid out for pages of {0} bytes: {1}")]
    PageSize(u64, String),
    #[error(transparent)]
    OtherFamily(#[from] sotrim_elf::OtherFamily),
    #[error(transparent)]
    Bug(#[from] Bug),
    /// Such as a failed `--verify`.
    #[error(transparent)]
    Driver(#[from] crate::Error),
}

impl Error {
    /// Whether the file is at fault, so that a command for many files may copy it and go on. A copy
    /// would hide any other error.
    pub fn is_fault_of_input(&self) -> bool {
        match self {
            Error::Unreadable(_)
            | Error::Loader(..)
            | Error::PageSize(..)
            | Error::OtherFamily(_) => true,
            Error::Bug(_) | Error::Driver(_) => false,
        }
    }

    /// As the error of a command, which met it in one entry of a package.
    pub(crate) fn in_entry(&self, package: &std::path::Path, entry: &str) -> crate::Error {
        let entry = entry.escape_debug();
        let cause = format!("{entry}: {self}\n--exclude copies a library unchanged");
        crate::Error::malformed(package, cause)
    }
}

/// A fault of sotrim's own.
#[derive(Debug, thiserror::Error)]
pub enum Bug {
    #[error("its model cannot be written, which is a bug in sotrim: {0}")]
    Emit(sotrim_emit::Error),
    #[error("the result cannot be read, which is a bug in sotrim: {0}")]
    Unreadable(FileError),
    #[error("compacting it crashed, which is a bug in sotrim")]
    Crash,
}

/// Ends one way of shrinking a library.
#[derive(Debug)]
pub(super) enum Setback {
    /// The library is sound, and another way may work.
    Obstacle(String),
    Failure(Error),
}

impl From<Stop> for Setback {
    fn from(stop: Stop) -> Setback {
        match stop {
            Stop::Obstacle(reason) => Setback::Obstacle(reason),
            Stop::Failure(cause) => Setback::Failure(cause.into()),
        }
    }
}

impl From<crate::Error> for Setback {
    fn from(cause: crate::Error) -> Setback {
        Setback::Failure(cause.into())
    }
}

impl From<sotrim_emit::Error> for Setback {
    fn from(cause: sotrim_emit::Error) -> Setback {
        if cause.is_limit() {
            Setback::Obstacle(format!("it cannot be laid out anew: {cause}"))
        } else {
            Setback::Failure(Bug::Emit(cause).into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Why a program cannot be written in which one byte holds the distance to an object `distance`
    /// bytes away.
    fn setback(distance: usize, target_is_placed: bool) -> Setback {
        let bytes = "01".repeat(distance);
        let text = format!(
            "target x86_64
            data table writable
              bytes {bytes}
              fixup 0 fix=word1:place to=goal
            data goal writable
              bytes 01"
        );
        let mut program = sotrim_cfg::text::parse(&text).unwrap();
        if !target_is_placed {
            program.data_order.pop();
        }
        sotrim_emit::write(&program, &Default::default())
            .unwrap_err()
            .into()
    }

    #[test]
    fn a_target_out_of_reach_is_an_obstacle() {
        let setback = setback(1000, true);
        assert!(
            matches!(&setback, Setback::Obstacle(reason) if reason.contains("out of range")),
            "{setback:?}"
        );
    }

    #[test]
    fn a_target_that_was_lost_is_a_bug() {
        let setback = setback(1, false);
        assert!(
            matches!(setback, Setback::Failure(Error::Bug(Bug::Emit(_)))),
            "{setback:?}"
        );
    }
}
