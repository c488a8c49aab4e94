//! Compiles the inputs of link-time optimisation to relocatable objects in memory.

pub mod gcc;
#[cfg(feature = "llvm")]
pub mod llvm;
