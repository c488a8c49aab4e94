//! Why a file is refused, why a sound one is left as it is, and what went wrong in sotrim itself.

/// The messages name no file.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] sotrim_elf::object::Error),
    #[error("{0} cannot read it, and with tables that it reads it would not be smaller: {1}")]
    Loader(sotrim_elf::Loader, String),
    #[error(transparent)]
    OtherFamily(#[from] sotrim_elf::OtherFamily),
    #[error(transparent)]
    Bug(#[from] Bug),
}

/// A fault of sotrim's own. No caller may answer it by copying the library, which would hide it.
#[derive(Debug, thiserror::Error)]
pub enum Bug {
    #[error("verification failed after {stage}, which is a bug in sotrim: {fault}")]
    Verify { stage: &'static str, fault: String },
    #[error("its model cannot be written, which is a bug in sotrim: {0}")]
    Emit(sotrim_emit::Error),
    #[error("the result cannot be read, which is a bug in sotrim: {0}")]
    Unreadable(sotrim_elf::object::Error),
    #[error("compacting it crashed, which is a bug in sotrim")]
    Crash,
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
    Stop::Failure(sotrim_elf::object::Error::Damaged(cause).into())
}

impl From<object::Error> for Stop {
    fn from(cause: object::Error) -> Stop {
        Stop::Failure(Error::Unreadable(cause.into()))
    }
}

impl From<Bug> for Stop {
    fn from(bug: Bug) -> Stop {
        Stop::Failure(bug.into())
    }
}

impl From<sotrim_emit::Error> for Stop {
    fn from(cause: sotrim_emit::Error) -> Stop {
        if cause.is_limit() {
            obstacle(format!("it cannot be laid out anew: {cause}"))
        } else {
            Bug::Emit(cause).into()
        }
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

#[cfg(test)]
mod tests {
    use sotrim_cfg::{Contents, DataFixup, Placement, Program, Ref, Target};
    use sotrim_isa::{Arch, Base};

    use super::*;
    use crate::recover::model::{data, word};

    /// Why a program cannot be written in which one byte holds the distance to an object `distance` bytes away.
    fn stop(distance: usize, target_is_placed: bool) -> Stop {
        let mut program = Program::new(Arch::X86_64);
        program.inputs.push(sotrim_cfg::Input { name: "the library".into() });
        let [holder, target] = [distance, 1]
            .map(|size| program.data.push(data(b"table", Placement::Writable, Contents::Bytes(vec![1; size]), 1)));
        let to = Ref::direct(Target::Data(target));
        program.data[holder].fixups.push(DataFixup { offset: 0, fixup: word(1, Base::Place), to });
        program.data_order = if target_is_placed { vec![holder, target] } else { vec![holder] };
        sotrim_emit::write(&program, &Default::default()).unwrap_err().into()
    }

    #[test]
    fn a_target_out_of_reach_is_an_obstacle() {
        let stop = stop(1000, true);
        assert!(matches!(&stop, Stop::Obstacle(reason) if reason.contains("out of range")), "{stop:?}");
    }

    #[test]
    fn a_target_that_was_lost_is_a_bug() {
        let stop = stop(1, false);
        assert!(matches!(stop, Stop::Failure(Error::Bug(Bug::Emit(_)))), "{stop:?}");
    }
}
