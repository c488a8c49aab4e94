//! How long the compiler, the passes and the driver may work on a program.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// Bitcode is hardly optimised, and only the passes that save most for their time run.
    Fast,
    #[default]
    Default,
    /// The driver links many times, to search for the best options. Each of those links works as
    /// with `Default`.
    Max,
}
