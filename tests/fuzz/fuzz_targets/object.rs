//! Objects and archives, with their relocations, code, unwind and exception tables, and DWARF.
#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let is_binary = data.starts_with(b"\x7fELF") || data.starts_with(b"!<arch>");
    if is_binary {
        sotrim_fuzz::link(data, "--whole-archive input -z noexecstack");
    }
});
