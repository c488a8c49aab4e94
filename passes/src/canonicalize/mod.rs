//! Passes that make like code equal, so that it can be shared. They save little by themselves.

pub mod gather;
pub mod reorder;
pub mod saves;
