//! What `shrink` takes for instructions and for literals in stripped 32-bit ARM code, against the
//! mapping symbols that were stripped. `SOTRIM_ARM_FILES` names a folder of more unstripped files.

use std::collections::BTreeMap;
use std::path::Path;

use goblin::elf::Elf;
use sotrim_elf::LinkedFile;
use sotrim_isa::InstSet;
use sotrim_lift::recover::LinkedLibrary;

use crate::support::{Compiler, Sandbox, Target, execute, targets, words};

/// What starts at each mapping symbol. `None` is data.
fn mapping_symbols(bytes: &[u8]) -> BTreeMap<u64, Option<InstSet>> {
    let elf = Elf::parse(bytes).unwrap();
    let mut found = BTreeMap::new();
    for symbol in &elf.syms {
        let class = match elf.strtab[symbol.st_name].split('.').next() {
            Some("$a") => Some(InstSet::Arm),
            Some("$t") => Some(InstSet::Thumb),
            Some("$d") => None,
            _ => continue,
        };
        let is_code =
            (elf.section_headers.get(symbol.st_shndx)).is_some_and(|it| it.is_executable());
        if is_code {
            // An empty pool leaves its symbol on the next instruction.
            let entry = found.entry(symbol.st_value).or_insert(class);
            *entry = entry.or(class);
        }
    }
    found
}

/// An assembler marks the padding before literals as code, though nothing runs it.
fn is_padding(mut bytes: &[u8]) -> bool {
    const UNITS: [&[u8]; 4] = [b"\0\xf0\x20\xe3", b"\xaf\xf3\0\x80", b"\0\xbf", b"\0"];
    while let Some(rest) = UNITS.iter().find_map(|unit| bytes.strip_prefix(*unit)) {
        bytes = rest;
    }
    bytes.is_empty()
}

/// Returns how many bytes are classed, and the addresses of the wrong ones.
fn compare(sandbox: &Sandbox, file: &Path) -> (u64, Vec<u64>) {
    let truth = mapping_symbols(&std::fs::read(file).unwrap());
    let mut strip = sandbox.command("arm-linux-gnueabihf-strip");
    execute(strip.arg(file).args(["-o", "stripped"])).success();
    let bytes = sandbox.read("stripped");
    let library = LinkedLibrary::read(&bytes, &LinkedFile::parse(&bytes).unwrap());
    let traced = library.and_then(|it| it.traced_code()).unwrap_or_default();
    let (mut classed, mut wrong) = (0, Vec::new());
    for (range, class) in traced {
        classed += range.end - range.start;
        let first = truth.range(..=range.start).next_back();
        let inner = truth.range(range.start + 1..range.end);
        for (&start, _) in first.into_iter().chain(inner).filter(|it| *it.1 != class) {
            let next = truth.range(start + 1..range.end).next();
            let part = start.max(range.start) as usize..next.map_or(range.end, |it| *it.0) as usize;
            // In these files, the code's offsets are its addresses.
            if class.is_some() || !is_padding(&bytes[part.clone()]) {
                wrong.push(part.start as u64);
            }
        }
    }
    (classed, wrong)
}

#[test]
fn no_byte_is_classed_wrongly() {
    let Some(target) = targets().into_iter().find(|it| **it == Target::ARM) else {
        return;
    };
    let sandbox = Sandbox::new(target);
    let args = "-shared -Wl,--whole-archive -l:libstdc++.a -Wl,--no-whole-archive -o cxx.so";
    execute(sandbox.driver(Compiler::Gcc, false).args(words(args))).success();
    let mut files = vec![sandbox.path("cxx.so")];
    if let Some(folder) = std::env::var_os("SOTRIM_ARM_FILES") {
        files.extend(
            std::fs::read_dir(folder)
                .unwrap()
                .map(|it| it.unwrap().path()),
        );
    }
    let (mut total, mut faults) = (0, Vec::new());
    for file in &files {
        let (classed, wrong) = compare(&sandbox, file);
        total += classed;
        if !wrong.is_empty() {
            faults.push(format!(
                "{}: {:x?}",
                file.display(),
                &wrong[..wrong.len().min(8)]
            ));
        }
    }
    println!("{total} bytes classed in {} files", files.len());
    assert!(total > 400_000 && faults.is_empty(), "{total} {faults:#?}");
}
