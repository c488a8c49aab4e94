//! The layout around the image of a library that was linked before.
//!
//! The image's segments keep their distances in memory, and each must start in the file at its
//! address modulo the page size. The new tables and code are dealt into the gaps that this leaves
//! in the file. In memory they keep the order of a link.

mod order;
mod place;
