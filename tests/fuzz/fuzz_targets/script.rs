//! Version scripts, dynamic lists, and the scripts that stand in for libraries.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if !sotrim_fuzz::has_path(data) {
        for option in ["--version-script=", "--dynamic-list=", ""] {
            sotrim_fuzz::link(data, &format!("small.o --no-lift {option}input"));
        }
    }
});
