//! Passes that keep one copy of what occurs several times.

pub mod equivalence;
pub mod fold;
pub mod outline;
pub mod partition;
pub mod prologues;
pub mod strings;
pub mod tails;
pub mod twins;
