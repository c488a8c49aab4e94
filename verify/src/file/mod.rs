//! Reads a written library back and checks it against the program model.
//!
//! A fault in the writer must not be repeated here, so this module takes only addresses from it,
//! and runs none of its code nor any of `isa`'s encoders. It reads the file as a loader and an
//! unwinder would: through the program headers, with goblin, capstone and gimli. An address is
//! believed only once the bytes there have been checked.

/// Fails with a message unless the condition holds.
macro_rules! require {
    ($holds:expr, $($fault:tt)*) => {
        if !$holds {
            return Err($crate::file::Mismatch(format!($($fault)*)));
        }
    };
}

mod code;
mod data;
mod exception_index;
mod exceptions;
mod frames;
mod loaded;
mod machine;
mod relocations;
mod rigid;
mod segments;
mod start;
mod symbols;
mod values;
mod veneers;

use sotrim_cfg::Program;
use sotrim_emit::{Layout, Options};

use loaded::LoadedFile;
use values::Checker;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{entity}: {fault}")]
pub struct Error {
    /// The part of the library that is wrong.
    pub entity: String,
    pub fault: String,
}

/// Checks that `bytes` is `program`, laid out as `layout` says. The program must pass
/// [`sotrim_cfg::verify`].
pub fn check(
    program: &Program,
    bytes: &[u8],
    layout: &Layout,
    options: &Options,
) -> Result<(), Error> {
    let bytes = veneers::undone(program.arch, bytes, layout).blame(|| "an erratum's veneer")?;
    let file = LoadedFile::read(program.arch, &bytes).blame(|| "the file")?;
    let checker = Checker::new(program, layout, options, &file).blame(|| "the dynamic tables")?;
    checker.segments().blame(|| "the segments")?;
    checker.start().blame(|| "the program's start")?;
    checker.rigid()?;
    checker.slots()?;
    checker.code()?;
    checker.data()?;
    checker.interface()?;
    if checker.keeps_code() {
        // The unwind tables are among the data, and neither they nor the code have moved.
        return Ok(());
    }
    if program.arch.has_exception_index() {
        checker.exception_index()
    } else {
        checker.frames()
    }
}

/// What is wrong, before it is known with what.
#[derive(Debug)]
struct Mismatch(String);

type CheckResult<T = ()> = Result<T, Mismatch>;

impl From<&str> for Mismatch {
    fn from(text: &str) -> Mismatch {
        Mismatch(text.into())
    }
}

impl From<String> for Mismatch {
    fn from(text: String) -> Mismatch {
        Mismatch(text)
    }
}

impl From<gimli::Error> for Mismatch {
    fn from(error: gimli::Error) -> Mismatch {
        Mismatch(error.to_string())
    }
}

impl From<goblin::error::Error> for Mismatch {
    fn from(error: goblin::error::Error) -> Mismatch {
        Mismatch(error.to_string())
    }
}

trait Blame<T> {
    fn blame<E: Into<String>>(self, entity: impl FnOnce() -> E) -> Result<T, Error>;
}

impl<T> Blame<T> for CheckResult<T> {
    fn blame<E: Into<String>>(self, entity: impl FnOnce() -> E) -> Result<T, Error> {
        self.map_err(|fault| Error {
            entity: entity().into(),
            fault: fault.0,
        })
    }
}

/// Checks all items in parallel, and reports the first fault in their order.
fn check_each<T: Sync>(
    items: &[T],
    check: impl Fn(&T) -> Result<(), Error> + Sync + Send,
) -> Result<(), Error> {
    use rayon::prelude::*;
    items
        .par_iter()
        .map(check)
        .find_first(Result::is_err)
        .unwrap_or(Ok(()))
}
