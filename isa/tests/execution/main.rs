//! Runs sampled instructions on a real or emulated processor, and holds the crate's claims against
//! what they do.

mod aarch64;
mod arm;
mod effects;
mod machine;
mod meanings;
mod rewrites;
mod runner;
mod steps;
mod x86;

/// The tests that every machine takes.
macro_rules! machines {
    ($($name:ident: $machine:expr,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn instructions_do_only_what_they_declare() {
                effects::check_samples(&$machine);
            }

            #[test]
            fn wrong_effects_are_caught() {
                effects::check_that_faults_are_caught(&$machine);
            }

            #[test]
            fn rewrites_keep_results() {
                rewrites::check_all(&$machine);
            }
        }
    )*};
}

machines! {
    a64: aarch64::AArch64,
    a32: arm::A32,
    thumb: arm::THUMB,
    i386: x86::I386,
    x86_64: x86::X86_64,
}

#[test]
fn arm_addresses_reach_any_distance() {
    arm::check_addresses(&arm::THUMB);
    arm::check_addresses(&arm::A32);
}
