//! Linked libraries, through each command that reads one.
#![no_main]

use sotrim_elf::Loader;

libfuzzer_sys::fuzz_target!(
    init: rayon::ThreadPoolBuilder::new().num_threads(1).stack_size(64 << 20).build_global().unwrap(),
    |data: &[u8]| {
        let _ = sotrim_elf::check(data, Loader::Android(24));
        let _ = sotrim_report::SizeReport::from_bytes("input", data).map(|report| report.to_json());
        let _ = sotrim_dwarf::Symbolizer::new(data).map(|it| it.addresses(&[0x1400, 0x1500, 0x1600]));
        let _ = rayon::scope(|_| sotrim::shrink::library(data, &Default::default()));
        if data.starts_with(b"\x7fELF") {
            sotrim_fuzz::link(data, "small.o --no-lift input");
        }
    }
);
