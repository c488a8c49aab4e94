//! Passes that decide the order of the code, or depend on it.

pub mod blocks;
pub mod order;
pub mod protect;
pub mod relays;
mod similarity;
