//! The names of symbols, as people read them.

/// What compilers add, after a dot, to the name of a clone or a part of a function.
const CLONE_WORDS: [&str; 11] = [
    "cold",
    "part",
    "isra",
    "constprop",
    "lto_priv",
    "localalias",
    "llvm",
    "__uniq",
    "specialized",
    "argprom",
    "argelim",
];

/// The name without its version, and without the suffixes that change from build to build.
pub fn base(raw: &[u8]) -> &[u8] {
    let mut name = raw
        .iter()
        .position(|&byte| byte == b'@')
        .filter(|&at| at > 0)
        .map_or(raw, |at| &raw[..at]);
    while let Some(dot) = name
        .iter()
        .rposition(|&byte| byte == b'.')
        .filter(|&dot| dot > 0)
    {
        let suffix = &name[dot + 1..];
        if !suffix.iter().all(u8::is_ascii_digit)
            && !CLONE_WORDS.iter().any(|word| word.as_bytes() == suffix)
        {
            break;
        }
        name = &name[..dot];
    }
    name
}

/// Demangles C++ and Rust. Rust's hashes are left out, since they change with any change to the
/// crate.
pub fn readable(raw: &[u8]) -> String {
    let name = base(raw);
    let text = String::from_utf8_lossy(name);
    // Rust's older scheme is C++'s with a hash as the last name.
    let has_hash =
        name.ends_with(b"E") && name.len() > 20 && name[name.len() - 20..].starts_with(b"17h");
    if (name.starts_with(b"_R") || has_hash)
        && let Ok(rust) = rustc_demangle::try_demangle(&text)
    {
        return format!("{rust:#}");
    }
    sotrim_elf::demangle(name).unwrap_or_else(|| text.into_owned())
}

/// Whether an outliner, ours or LLVM's, made the function for others to use.
pub fn is_shared_code(raw: &[u8]) -> bool {
    raw.starts_with(b"sotrim.") || raw.starts_with(b"OUTLINED_FUNCTION_")
}

/// The name for what belongs to a section and to no symbol.
pub fn bracketed(name: &str) -> String {
    if name.starts_with('[') {
        name.into()
    } else {
        format!("[{name}]")
    }
}

/// With control characters spelled out, so that a name can neither break a line nor command a
/// terminal.
pub fn printable(name: &str) -> String {
    let mut text = String::with_capacity(name.len());
    for character in name.chars() {
        if character.is_control() {
            text.extend(character.escape_default())
        } else {
            text.push(character)
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn names_are_the_same_from_build_to_build() {
        for (raw, expected) in [
            ("parse.constprop.0.isra.0", "parse"),
            ("parse.llvm.123456789", "parse"),
            ("parse.table", "parse.table"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("_ZN2ns1A1fEi.cold", "ns::A::f(int)"),
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
            (".5", ".5"),
        ] {
            assert_eq!(readable(raw.as_bytes()), expected);
        }
    }
}
