//! Reports for people to read.

mod html;
pub mod table;
mod text;
