//! Options, as the words of a response file.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if !sotrim_fuzz::has_path(data) {
        std::fs::write("input", data).unwrap();
        let _ = sotrim::Link::from_args(["@input"]);
    }
});
