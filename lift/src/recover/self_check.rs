//! Signs that something checks a library's bytes, so that any change would make it fail.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::recover::read::InputLibrary;

/// BoringSSL and AWS-LC, OpenSSL's FIPS module before 3.0, and wolfCrypt.
const SYMBOLS: [&[u8]; 6] = [
    b"BORINGSSL_integrity_test",
    b"BORINGSSL_bcm_text_start",
    b"BORINGSSL_bcm_text_hash",
    b"FIPS_incore_fingerprint",
    b"FIPS_text_start",
    b"wolfCrypt_GetCoreHash_fips",
];
/// libgcrypt, Red Hat's OpenSSL, and signed files.
const SECTIONS: [&[u8]; 4] = [b".note.fdo.integrity", b".rodata1", b".signature", b".sign"];
/// What a failed check prints in BoringSSL and SymCrypt, and the check's name in OpenSSL 3.
const MESSAGES: [(Option<&[u8]>, &[u8]); 3] = [
    (None, b"FIPS integrity test"),
    (Some(b"SymCryptModuleInit"), b"SymCrypt"),
    (Some(b"OSSL_provider_init"), b"Module_Integrity"),
];

/// What shows that the library checks itself, if anything does.
pub(crate) fn evidence(library: &InputLibrary) -> Option<String> {
    let defined = || {
        library
            .symbols
            .iter()
            .filter(|entry| entry.is_defined())
            .map(|entry| &*entry.symbol.name)
    };
    let message = || {
        let applies = |export: Option<&[u8]>| {
            export.is_none_or(|export| defined().any(|name| name == export))
        };
        MESSAGES
            .into_iter()
            .find(|&(export, text)| applies(export) && library.has_constant(text))
            .map(|(_, text)| text)
    };
    let found = (defined().find(|name| SYMBOLS.contains(name)))
        .or_else(|| {
            SECTIONS
                .into_iter()
                .find(|name| library.section(name).is_some())
        })
        .or_else(message)?;
    Some(format!(
        "it seems to check its own bytes ({})",
        found.escape_ascii()
    ))
}

/// The file beside a library that holds its checksum: `.NAME.hmac`, `NAME.hmac`, or NSS's
/// `STEM.chk`.
pub fn checksum_file(library: &Path) -> Option<PathBuf> {
    let name = library.file_name()?;
    let hmac = |prefix: &str| {
        library.with_file_name(OsString::from_iter([
            prefix.as_ref(),
            name,
            ".hmac".as_ref(),
        ]))
    };
    [hmac("."), hmac(""), library.with_extension("chk")]
        .into_iter()
        .find(|path| path.symlink_metadata().is_ok())
}
