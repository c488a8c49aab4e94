//! Signs that a file reads its notes, or the path of its loader, by their addresses.
//!
//! The writer puts those elsewhere even if the code is kept, so no reference to one may exist. Most
//! readers go by the program headers instead.

use object::elf;
use sotrim_elf::encoding::little_endian;
use sotrim_isa::linked::UnscannedCode;

use crate::recover::read::{InputLibrary, LinkedSection, SymbolValue};

/// The name of such a section, if something seems to refer to it.
pub fn referenced<'a>(library: &InputLibrary<'a>) -> Option<&'a [u8]> {
    let loaded = || library.sections.iter().filter(|it| it.is_loaded());
    let is_movable = |it: &&LinkedSection| {
        it.kind == elf::SHT_NOTE || (it.kind == elf::SHT_PROGBITS && library.is_remade(it))
    };
    let movable: Vec<_> = loaded().filter(is_movable).collect();
    let span = movable.first()?.address..movable.last()?.range().end;
    let ends_data = |address: u64| {
        loaded()
            .any(|it| it.kind == elf::SHT_PROGBITS && !is_movable(&it) && it.range().end == address)
    };
    let mut found = None;
    let mut note = |address: u64| {
        if span.contains(&address)
            && let Some(section) = movable.iter().find(|it| it.range().contains(&address))
            && !ends_data(address)
        {
            found = Some(section.name);
        }
    };
    let (machine, is_fixed) = (library.arch.machine(), library.file.is_fixed());
    for section in loaded().filter(|it| !library.is_remade(it)) {
        if section.is_code() {
            let code = UnscannedCode {
                bytes: section.bytes,
                address: section.address,
                got: library.got(),
                is_fixed,
            };
            machine.linked_code.guess_addresses(&code, &mut note);
        } else if is_fixed {
            let words = section.bytes.chunks_exact(library.word_size() as usize);
            words.map(little_endian).for_each(&mut note);
        }
    }
    let relative = library.arch.loader().relocations.relative;
    for relocation in library
        .relocations
        .iter()
        .filter(|it| it.number == relative)
    {
        note(relocation.addend as u64);
    }
    for entry in &library.symbols {
        // A linker may list a section's own symbol, which has no name.
        if let (SymbolValue::At(address), false) = (entry.home, entry.symbol.name.is_empty()) {
            note(address);
        }
    }
    found
}
