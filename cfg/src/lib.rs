//! The program model, its analyses, its verifier and its text form.
//!
//! A [`Program`] holds no addresses. Every reference is a [`Ref`] to an entity, and every
//! instruction carries its own unwind row, exception handler and origin, so a pass can move it and
//! the tables follow.

mod analysis;
mod model;
pub mod text;

pub use analysis::*;
pub use model::*;
