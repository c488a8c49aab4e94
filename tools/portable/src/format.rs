//! The `.abc` file.
//!
//! | bytes | what |
//! |---|---|
//! | 8 | `SOTRIMBC` |
//! | 4 | the version |
//! | 4 | the CRC-32 of all that follows |
//! | 4 | the length of the header |
//! | | the [`LibraryHeader`], as JSON |
//! | | the modules, rewritten by `bitstream`, as one LZMA2 stream |
//!
//! Numbers are little-endian. Version 2 has the layout of version 1, and says that the modules hold
//! C++, whose calls may unwind.

use std::io::{Read, Write};

use lzma_rust2::{Lzma2Options, Lzma2Reader, Lzma2Writer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::bitstream;
use crate::target::{InstallMachine, Port};

pub const MAGIC: &[u8; 8] = b"SOTRIMBC";
/// The newest. A file gets the lowest version that can hold it, so that older installers read what
/// they can.
const VERSION: u32 = 2;
/// Of a file, and of the modules in it once they are expanded.
pub const MOST_BYTES: usize = 512 << 20;
const MOST_DICTIONARY_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("not portable bitcode; make it with `sotrim cc`")]
    NotPortable,
    #[error(
        "its format has version {0}, but this sotrim reads only up to version {VERSION}; upgrade sotrim"
    )]
    Version(u32),
    #[error("truncated or damaged")]
    Damaged,
    #[error("its header is not valid: {0}")]
    Header(String),
    #[error("larger than the limit of {} MiB", MOST_BYTES >> 20)]
    TooLarge,
}

/// The C source is compiled once for each of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Variant {
    #[serde(rename = "64")]
    Wide,
    #[serde(rename = "32")]
    Narrow,
    /// Kept only if native code can reach a type that i386 lays out otherwise than ARM.
    #[serde(rename = "i386")]
    I386,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Optimisation {
    #[default]
    O0,
    O1,
    O2,
    O3,
    Os,
    Oz,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LibraryHeader {
    pub soname: String,
    /// File names, apart from the parts of libc.
    pub needed: Vec<String>,
    pub exports: Vec<String>,
    /// What it uses from outside libc.
    pub imports: Vec<String>,
    pub optimisation: Optimisation,
    pub debug: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cxx: bool,
    /// Each passes [`is_stored_linker_option`].
    pub linker_options: Vec<String>,
    pub version_scripts: Vec<String>,
    pub modules: Vec<StoredModule>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct StoredModule {
    pub variant: Variant,
    /// Expanded, but not yet bitcode again.
    pub bytes: usize,
}

/// The options that a file may bring to the link on the device. None of them reads or writes a
/// file.
pub fn is_stored_linker_option(option: &str) -> bool {
    const WHOLE: &str = "-Bsymbolic -Bsymbolic-functions -Bsymbolic-non-weak-functions --no-undefined --no-rosegment \
        --icf=none --icf=safe --icf=all --build-id --build-id=sha1 --build-id=none --enable-new-dtags \
        --disable-new-dtags -znow -zlazy -zrelro -znorelro -zdefs -znodelete -znodlopen -zorigin -zglobal";
    WHOLE.split_whitespace().any(|known| known == option) || option.starts_with("--rpath=")
}

/// An installer joins such a name to a folder.
pub fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= 255
        && !name.contains(|c: char| c == '/' || c.is_control())
}

pub(crate) fn seal(
    magic: &[u8; 8],
    has_cxx: bool,
    header: &impl Serialize,
    payload: &[u8],
) -> Vec<u8> {
    let version: u32 = if has_cxx { 2 } else { 1 };
    let header = serde_json::to_vec(header).expect("strings and numbers always serialise");
    let body = [
        &(header.len() as u32).to_le_bytes(),
        header.as_slice(),
        payload,
    ]
    .concat();
    [
        magic.as_slice(),
        &version.to_le_bytes(),
        &crc32fast::hash(&body).to_le_bytes(),
        &body,
    ]
    .concat()
}

pub(crate) fn unseal<'a, H: DeserializeOwned>(
    magic: &[u8; 8],
    bytes: &'a [u8],
) -> Result<(H, &'a [u8]), FormatError> {
    let word = |bytes: &'a [u8]| {
        bytes
            .split_first_chunk()
            .map(|(word, rest)| (u32::from_le_bytes(*word), rest))
            .ok_or(FormatError::Damaged)
    };
    let (version, rest) = word(bytes.strip_prefix(magic).ok_or(FormatError::NotPortable)?)?;
    if !(1..=VERSION).contains(&version) {
        return Err(FormatError::Version(version));
    }
    let (checksum, body) = word(rest)?;
    let (length, rest) = word(body)?;
    if checksum != crc32fast::hash(body) {
        return Err(FormatError::Damaged);
    }
    let (header, payload) = rest
        .split_at_checked(length as usize)
        .ok_or(FormatError::Damaged)?;
    Ok((
        serde_json::from_slice(header).map_err(|cause| FormatError::Header(cause.to_string()))?,
        payload,
    ))
}

fn dictionary_bytes(expanded: usize) -> u32 {
    expanded
        .clamp(1 << 16, MOST_DICTIONARY_BYTES)
        .next_power_of_two() as u32
}

/// A file whose header has been checked. Its modules are still compressed.
#[derive(Debug)]
pub struct PortableLibrary {
    pub header: LibraryHeader,
    payload: Vec<u8>,
}

impl PortableLibrary {
    pub(crate) fn pack(
        mut header: LibraryHeader,
        modules: &[(Variant, Vec<u8>)],
    ) -> Result<PortableLibrary, FormatError> {
        let mut expanded = Vec::new();
        for (variant, bitcode) in modules {
            let bytes = bitstream::to_bytes(bitcode)
                .filter(|bytes| bitstream::to_bitcode(bytes).as_ref() == Some(bitcode));
            let bytes = bytes.ok_or(FormatError::Damaged)?;
            header.modules.push(StoredModule {
                variant: *variant,
                bytes: bytes.len(),
            });
            expanded.extend(bytes);
        }
        if expanded.len() > MOST_BYTES {
            return Err(FormatError::TooLarge);
        }
        let mut options = Lzma2Options::with_preset(6);
        options.lzma_options.dict_size = dictionary_bytes(expanded.len());
        // No field has an alignment.
        options.lzma_options.pb = 0;
        let mut writer = Lzma2Writer::new(Vec::new(), options);
        let payload = writer
            .write_all(&expanded)
            .and_then(|()| writer.finish())
            .expect("memory takes any write");
        Ok(PortableLibrary { header, payload })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        seal(MAGIC, self.header.cxx, &self.header, &self.payload)
    }

    /// Tells this library's code from that of others, and of other builds.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(&self.payload)
    }

    pub fn parse(bytes: &[u8]) -> Result<PortableLibrary, FormatError> {
        let (header, payload): (LibraryHeader, _) = unseal(MAGIC, bytes)?;
        if let Some(name) = header
            .needed
            .iter()
            .chain([&header.soname])
            .find(|name| !is_file_name(name))
        {
            return Err(FormatError::Header(format!(
                "{name:?} is not a plain file name"
            )));
        }
        if let Some(option) = header
            .linker_options
            .iter()
            .find(|option| !is_stored_linker_option(option))
        {
            return Err(FormatError::Header(format!(
                "the linker option {option:?} is not allowed"
            )));
        }
        if header
            .modules
            .iter()
            .fold(0, |sum: usize, module| sum.saturating_add(module.bytes))
            > MOST_BYTES
        {
            return Err(FormatError::TooLarge);
        }
        Ok(PortableLibrary {
            header,
            payload: payload.to_vec(),
        })
    }

    /// The place among the header's modules of the one for `machine`.
    pub fn module_for(&self, machine: InstallMachine) -> Result<usize, FormatError> {
        let place = |wanted: &Variant| {
            self.header
                .modules
                .iter()
                .position(|module| module.variant == *wanted)
        };
        Port::of(machine)
            .variants
            .iter()
            .find_map(place)
            .ok_or_else(|| FormatError::Header("it has no module for this target".into()))
    }

    pub(crate) fn bitcode(&self, machine: InstallMachine) -> Result<Vec<u8>, FormatError> {
        let (modules, index) = (&self.header.modules, self.module_for(machine)?);
        let bytes_of =
            |modules: &[StoredModule]| modules.iter().map(|module| module.bytes).sum::<usize>();
        let mut reader = Lzma2Reader::new(
            self.payload.as_slice(),
            dictionary_bytes(bytes_of(modules)),
            None,
        );
        let mut bytes = Vec::new();
        std::io::copy(
            &mut reader.by_ref().take(bytes_of(&modules[..index]) as u64),
            &mut std::io::sink(),
        )
        .and_then(|_| {
            reader
                .take(modules[index].bytes as u64)
                .read_to_end(&mut bytes)
        })
        .map_err(|_| FormatError::Damaged)?;
        if bytes.len() != modules[index].bytes {
            return Err(FormatError::Damaged);
        }
        bitstream::to_bitcode(&bytes).ok_or(FormatError::Damaged)
    }
}
