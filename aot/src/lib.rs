//! Compiles LLVM bitcode to relocatable objects in memory.
