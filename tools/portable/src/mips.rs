//! Little-endian MIPS with the o32 convention and glibc. sotrim has no model of its code, and stored
//! files know nothing of its libc: they are settled for ARM's, which `mips/adapter.c` then presents.

use sotrim_isa::Baseline;

/// As Debian builds its own libraries, whose code runs with either width of floating-point register.
pub const BASELINE: Baseline = Baseline {
    cpu: "mips32r2",
    features: "+fpxx,+nooddspreg,+nomadd4",
};

/// Code with other features cannot share a process with this libc, or has not been tried.
pub const REQUIRED_FEATURES: &str = "+mips32,+fpxx,-fp64,-gp64,-mips32r6,-nan2008,-soft-float,-single-float,\
    -mips16,-micromips,-noabicalls";

/// The back end would turn these into calls that pass by the adapter's care for NaNs.
pub const INTRINSIC_NAMES: &str = "llvm.maxnum.f32=fmaxf llvm.maxnum.f64=fmax llvm.minnum.f32=fminf \
    llvm.minnum.f64=fmin llvm.pow.f32=powf llvm.pow.f64=pow";

/// The adapter's bitcode, unless this build left it out.
pub fn adapter() -> Option<&'static [u8]> {
    const BITCODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/mips.bc"));
    Some(BITCODE).filter(|bitcode| !bitcode.is_empty())
}
