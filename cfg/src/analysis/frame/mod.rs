//! The analysis of stack frames, which the lifter, every pass and the DWARF writer share.
//!
//! - [`Frames`] says what the unwind rows show of the frame at an instruction, and which
//!   instructions build one.
//! - [`Slots`] tracks what is stored in a frame, and is the one place that knows when a slot dies.
//! - [`Frame`] follows code that has no rows to trust, with the registers as well as the slots.

mod rows;
mod slots;
mod state;

pub use rows::Frames;
pub use slots::{Area, Slots};
pub use state::{Facts, Frame, Observed, Value};
