//! Reads a small library that is put together here, in both classes, with and without damage.

use object::elf;

use super::{ElfFile, RelocationTable};
use crate::encoding::{Class, Put, store};
use crate::packing::{self, DynamicRelocation, aps2, relr};
use crate::{Error, LinkedFile, Loader};

const CLASSES: [Class; 2] = [Class { word: 4 }, Class { word: 8 }];
const STRINGS: &[u8] = b"\0libself.so\0libc.so.6\0import\0export\0V1\0GLIBC_2.2\0";
const CALL: DynamicRelocation = DynamicRelocation {
    address: 0x900,
    number: 7,
    symbol: 2,
    addend: 0,
};
const POINTER: DynamicRelocation = DynamicRelocation {
    address: 0x908,
    number: 1,
    symbol: 1,
    addend: 0,
};
const RELATIVES: [u64; 3] = [0x800, 0x808, 0x820];

fn string(text: &str) -> u64 {
    STRINGS
        .windows(text.len())
        .position(|window| window == text.as_bytes())
        .unwrap() as u64
}

/// Each field is a size and a value.
fn record(fields: &[(u64, u64)]) -> Vec<u8> {
    let mut out = Vec::new();
    for &(size, value) in fields {
        out.put(size, value);
    }
    out
}

fn symbol(class: Class, name: &str, section: u64) -> Vec<u8> {
    const GLOBAL_FUNCTION: u64 = 0x12;
    if class.is_64() {
        record(&[
            (4, string(name)),
            (2, GLOBAL_FUNCTION),
            (2, section),
            (8, 0x700),
            (8, 4),
        ])
    } else {
        record(&[
            (4, string(name)),
            (4, 0x700),
            (4, 4),
            (2, GLOBAL_FUNCTION),
            (2, section),
        ])
    }
}

fn program_header(class: Class, kind: elf::ProgramType, start: u64, size: u64) -> Vec<u8> {
    let (kind, flags) = ((4, kind.0.into()), (4, 6));
    let [start, size, align] = [start, size, 0x1000].map(|value| (class.word, value));
    if class.is_64() {
        record(&[kind, flags, start, start, start, size, size, align])
    } else {
        record(&[kind, start, start, start, size, size, flags, align])
    }
}

/// It has no section headers, and a hash table that covers its export but not its import.
fn library(class: Class) -> Vec<u8> {
    let symbols = [
        vec![0; class.symbol_size() as usize],
        symbol(class, "export", 1),
        symbol(class, "import", 0),
    ];
    let definition = record(&[
        (2, 1),
        (2, 0),
        (2, 2),
        (2, 1),
        (4, 0),
        (4, 20),
        (4, 0),
        (4, string("V1")),
        (4, 0),
    ]);
    let file = record(&[(2, 1), (2, 1), (4, string("libc.so.6")), (4, 16), (4, 0)]);
    let need = record(&[(4, 0), (2, 0), (2, 3), (4, string("GLIBC_2.2")), (4, 0)]);
    let tables = [
        (elf::DT_STRTAB, Some(elf::DT_STRSZ), STRINGS.to_vec()),
        (elf::DT_SYMTAB, None, symbols.concat()),
        (
            elf::DT_HASH,
            None,
            record(&[(4, 1), (4, 2), (4, 1), (4, 0), (4, 0)]),
        ),
        (elf::DT_VERSYM, None, record(&[(2, 0), (2, 2), (2, 3)])),
        (elf::DT_VERDEF, None, definition),
        (elf::DT_VERNEED, None, [file, need].concat()),
        (
            elf::DT_JMPREL,
            Some(elf::DT_PLTRELSZ),
            packing::pack_plain(class, class.is_64(), &[CALL]),
        ),
        (
            elf::DT_ANDROID_REL,
            Some(elf::DT_ANDROID_RELSZ),
            aps2::pack(class, false, &[POINTER]),
        ),
        (
            elf::DT_RELR,
            Some(elf::DT_RELRSZ),
            relr::pack(class, RELATIVES),
        ),
    ];
    let mut bytes = vec![0; (class.file_header_size() + 2 * class.program_header_size()) as usize];
    let mut tags = vec![
        (elf::DT_SONAME, string("libself.so")),
        (elf::DT_NEEDED, string("libc.so.6")),
    ];
    for (address, size, table) in tables {
        tags.push((address, bytes.len() as u64));
        tags.extend(size.map(|size| (size, table.len() as u64)));
        bytes.extend(table);
    }
    let dynamic = bytes.len() as u64;
    for (tag, value) in tags.into_iter().chain([(elf::DT_NULL, 0)]) {
        bytes.extend(record(&[(class.word, tag.0 as u64), (class.word, value)]));
    }
    let machine = if class.is_64() {
        elf::EM_X86_64
    } else {
        elf::EM_386
    };
    let headers = [
        b"\x7fELF".to_vec(),
        record(&[
            (1, class.word / 4),
            (1, 1),
            (2, 1),
            (8, 0),
            (2, elf::ET_DYN.0.into()),
            (2, machine.0.into()),
            (4, 1),
        ]),
        record(&[
            (class.word, 0),
            (class.word, class.file_header_size()),
            (class.word, 0),
            (4, 0),
        ]),
        record(&[
            (2, class.file_header_size()),
            (2, class.program_header_size()),
            (2, 2),
            (6, 0),
        ]),
        program_header(class, elf::PT_LOAD, 0, bytes.len() as u64),
        program_header(
            class,
            elf::PT_DYNAMIC,
            dynamic,
            bytes.len() as u64 - dynamic,
        ),
    ]
    .concat();
    bytes[..headers.len()].copy_from_slice(&headers);
    bytes
}

#[test]
fn a_library_is_read_without_section_headers() {
    for class in CLASSES {
        let bytes = library(class);
        let file = LinkedFile::parse(&bytes).unwrap();
        assert_eq!(file.soname().unwrap(), Some(&b"libself.so"[..]));
        assert_eq!(file.needed().unwrap(), [b"libc.so.6"]);
        assert_eq!(file.relocations(RelocationTable::Plt).unwrap(), [CALL]);
        assert_eq!(
            file.relocations(RelocationTable::AndroidRel).unwrap(),
            [POINTER]
        );
        assert_eq!(file.relr_addresses().unwrap(), RELATIVES);
        let symbols = file.symbols().unwrap().global;
        let facts: Vec<_> = symbols
            .iter()
            .map(|it| (it.name, it.version.unwrap(), it.is_defined, it.is_in_aps2))
            .collect();
        assert_eq!(
            facts,
            [
                (&b"export"[..], &b"V1"[..], true, true),
                (b"import", b"GLIBC_2.2", false, false)
            ]
        );
        assert_eq!(file.link_interface().unwrap().symbols.len(), 3);
    }
}

#[test]
fn false_section_headers_stop_a_linker_but_not_a_loader() {
    let mut bytes = library(Class { word: 8 });
    // `e_shoff`, `e_shentsize` and `e_shnum`.
    for (offset, size, value) in [(40, 8, 1 << 40), (58, 2, 64), (60, 2, 5)] {
        store(&mut bytes[offset..], size, value);
    }
    let file = LinkedFile::parse(&bytes).unwrap();
    assert_eq!(file.symbols().unwrap().global.len(), 2);
    assert!(matches!(file.link_interface(), Err(Error::Headers(_))));
}

#[test]
fn a_file_for_another_machine_is_read_but_not_loaded() {
    let mut bytes = library(Class { word: 8 });
    store(&mut bytes[18..], 2, elf::EM_RISCV.0.into());
    assert_eq!(
        ElfFile::parse(&bytes).unwrap().loaded_symbols().unwrap()[1].name,
        b"export"
    );
    let message = LinkedFile::parse(&bytes).err().unwrap().to_string();
    assert!(
        message.starts_with("made for machine 243, which is not AArch64"),
        "{message}"
    );
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for class in CLASSES {
        let bytes = library(class);
        for len in 4..bytes.len() {
            let message = LinkedFile::parse(&bytes[..len]).err().unwrap().to_string();
            assert!(
                message.starts_with("damaged or cut short"),
                "{len}: {message}"
            );
        }
    }
}

#[test]
fn a_damaged_file_is_read_or_refused() {
    let (mut read, mut refused) = (0, 0);
    for seed in 0..4000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = library(CLASSES[seed as usize % 2]);
        for _ in 0..random.usize(1..4) {
            let (offset, size) = (random.usize(..bytes.len() - 8), 1 << random.u64(..4));
            store(
                &mut bytes[offset..],
                size,
                [0, 1, 64, 1 << 31, u64::MAX, random.u64(..)][random.usize(..6)],
            );
        }
        let as_linker = ElfFile::parse(&bytes)
            .and_then(|file| file.relr_addresses().and(file.link_interface()));
        match (crate::check(&bytes, Loader::STRICTEST_ANDROID), as_linker) {
            (Ok(_), Ok(_)) => read += 1,
            _ => refused += 1,
        }
    }
    assert!(
        read > 400 && refused > 400,
        "{read} were read and {refused} refused"
    );
}
