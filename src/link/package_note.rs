//! `--package-metadata`, with which distributions record the package that a library belongs to.

use sotrim_cfg::{Contents, Data, Identity, NamedSection, Placement, Program};

const SECTION: &str = ".note.package";
const SHT_NOTE: u32 = 7;
const SHF_ALLOC: u64 = 2;
const NT_FDO_PACKAGING_METADATA: u32 = 0xcafe_1a7e;
/// GNU ld's names for what is hard to get through a compiler's driver and a shell.
const NAMED: [(&str, u8); 7] = [
    ("[comma]", b','),
    ("[lbrace]", b'{'),
    ("[quot]", b'"'),
    ("[rbrace]", b'}'),
    ("[space]", b' '),
    ("[lbrack]", b'['),
    ("[rbrack]", b']'),
];

/// Undoes `%2C` and `%[comma]`. Any other `%` stands for itself.
pub fn unescape(text: &str) -> Vec<u8> {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let digits = part
            .get(..2)
            .filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()));
        let by_number =
            digits.and_then(|digits| Some((u8::from_str_radix(digits, 16).ok()?, &part[2..])));
        let by_name = || {
            NAMED
                .iter()
                .find_map(|&(name, byte)| Some((byte, part.strip_prefix(name)?)))
        };
        let (byte, rest) = by_number.or_else(by_name).unwrap_or((b'%', part));
        bytes.push(byte);
        bytes.extend(rest.as_bytes());
    }
    bytes
}

pub fn add(program: &mut Program, json: &[u8]) {
    let header = [4, json.len() as u32 + 1, NT_FDO_PACKAGING_METADATA].map(u32::to_le_bytes);
    let mut note = [header.as_flattened(), b"FDO\0", json, b"\0"].concat();
    note.resize(note.len().next_multiple_of(4), 0);
    let section = program.sections.push(NamedSection {
        name: SECTION.into(),
        kind: SHT_NOTE,
        flags: SHF_ALLOC,
    });
    let data = program.data.push(Data {
        name: SECTION.into(),
        input: None,
        placement: Placement::Named(section),
        contents: Contents::Bytes(note),
        align: 4,
        phase: 0,
        fixups: Vec::new(),
        identity: Identity::Significant,
        retained: true,
        opaque: None,
    });
    program.data_order.push(data);
}
