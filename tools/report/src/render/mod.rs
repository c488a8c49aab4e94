//! Reports for people to read.

mod html;
mod set;
pub mod table;
mod text;
