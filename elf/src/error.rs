//! Why a file cannot be read. The messages name no file, so callers add that.

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Error {
    #[error("not an ELF file")]
    NotElf,
    #[error("a big-endian file, which sotrim does not read")]
    BigEndian,
    #[error("not a shared library")]
    NotShared,
    #[error("linked statically, which sotrim does not compact")]
    Static,
    #[error("made for machine {0}, which is not AArch64, x86-64, ARM or i386")]
    Machine(u16),
    #[error("damaged or cut short: {0}")]
    Damaged(&'static str),
    #[error("damaged or cut short: {0}")]
    Headers(#[from] object::Error),
}

impl Error {
    /// The message without "damaged or cut short", for a caller that has its own words for that.
    pub fn cause(&self) -> String {
        match self {
            Error::Damaged(cause) => (*cause).to_owned(),
            Error::Headers(cause) => cause.to_string(),
            other => other.to_string(),
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
