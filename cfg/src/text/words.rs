//! How names, numbers and the model's enums are spelled.

use std::fmt::Write;

use sotrim_isa::{Arch, Base, Field, Fixup, InstSet, Via};

use crate::{Binding, Marks, Producer, Protections, Scope, SymbolKind, TableForm, Visibility};
use crate::{Identity, Marker, Placement};

/// An enum whose values are single words.
pub trait Keyword: Copy + PartialEq + 'static {
    const WORDS: &[(Self, &str)];

    fn word(self) -> &'static str;

    fn from_word(word: &str) -> Option<Self> {
        Self::WORDS
            .iter()
            .find(|pair| pair.1 == word)
            .map(|pair| pair.0)
    }
}

/// The `match` makes a new variant without a word a compile error.
macro_rules! words {
    ($($type:ident { $($variant:ident $word:literal),* $(; $($other:ident $prefix:literal),*)? })*) => {$(
        impl Keyword for $type {
            const WORDS: &[(Self, &str)] = &[$(($type::$variant, $word)),*];

            fn word(self) -> &'static str {
                match self {
                    $($type::$variant => $word,)*
                    $($($type::$other(_) => $prefix,)*)?
                }
            }
        }
    )*};
}

words! {
    InstSet { A64 "a64", X86_64 "x86_64", I386 "i386", Thumb "thumb", Arm "arm" }
    Base { Zero "zero", Place "place", PlacePage "page", Got "got", GotPage "got-page" }
    Via {
        Direct "direct", Call "call", Got "got", TlsGeneralDynamic "tls_gd", TlsLocalDynamic "tls_ld",
        TlsDescriptor "tls_descriptor", TlsInitialExec "tls_ie", TlsDtpOffset "tls_dtpoff",
        TlsLocalExec "tls_le"
    }
    Marker {
        FileHeader "file_header", Got "got", Dynamic "dynamic", EhFrameHeader "eh_frame_header", CodeEnd "code_end",
        DataStart "data_start", DataEnd "data_end", ImageEnd "image_end", InitArrayStart "init_array_start", InitArrayEnd "init_array_end",
        FiniArrayStart "fini_array_start", FiniArrayEnd "fini_array_end", TlsStart "tls_start",
        UnwindIndexEnd "unwind_index_end";
        SectionStart "start", SectionEnd "end"
    }
    Placement {
        Code "code", ReadOnly "read-only", String "string", Relro "relro", Writable "writable", Zeroed "zeroed",
        TlsInitialised "tls", TlsZeroed "tls-zeroed", InitArray "init-array", FiniArray "fini-array";
        Named "section"
    }
    Identity { Significant "significant", Insignificant "insignificant" }
    Producer { Gcc "gcc", Llvm "llvm", Unknown "unknown" }
    TableForm { FromTable "from-table", FromGot "from-got", Scaled "scaled", Inline "inline", Jumps "jumps" }
    Scope { Local "internal", Exported "exported", Preemptible "preemptible", Imported "imported" }
    SymbolKind {
        Untyped "untyped", Function "function", Object "object", Tls "tls", Ifunc "ifunc"
    }
    Binding { Local "local", Global "global", Weak "weak", Unique "unique" }
    Visibility { Default "default", Protected "protected", Hidden "hidden" }
}

/// Sets of flags, each spelled as its constant's name in lower case.
pub trait FlagWords: bitflags::Flags + Copy {
    fn words() -> impl Iterator<Item = (Self, String)> {
        Self::FLAGS
            .iter()
            .map(|flag| (*flag.value(), flag.name().to_lowercase().replace('_', "-")))
    }
}

impl FlagWords for Marks {}
impl FlagWords for Protections {}

/// The innermost name of the field's `Debug` text, with any numbers after it.
fn field_word(field: Field) -> String {
    let text = format!("{field:?}").to_lowercase();
    let own = match (field, text.split_once('(')) {
        (Field::Word(_), _) | (_, None) => &text,
        (_, Some((_machine, own))) => own,
    };
    own.chars().filter(char::is_ascii_alphanumeric).collect()
}

pub fn fixup_word(fixup: Fixup) -> String {
    format!("{}:{}", field_word(fixup.field), fixup.base.word())
}

/// The fields that a machine's instructions and data can have, by name.
pub fn fields(arch: Arch) -> Vec<(String, Field)> {
    let common = [Field::None, Field::TableWidth]
        .into_iter()
        .chain([1, 2, 4, 8].map(Field::Word));
    common
        .chain((arch.machine().fields)())
        .map(|field| (field_word(field), field))
        .collect()
}

pub fn is_label_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_.$".contains(&byte)
}

const EMPTY: &str = "\"\"";

/// `bytes` as one word.
pub fn escape(bytes: &[u8]) -> String {
    if bytes.is_empty() {
        return EMPTY.into();
    }
    let mut word = String::new();
    for &byte in bytes {
        if byte.is_ascii_graphic() && !b"\\;,=\"".contains(&byte) {
            word.push(char::from(byte));
        } else {
            let _ = write!(word, "\\x{byte:02x}");
        }
    }
    word
}

pub fn unescape(word: &str) -> Result<Vec<u8>, String> {
    if word == EMPTY {
        return Ok(Vec::new());
    }
    let mut parts = word.split("\\x");
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        let (digits, rest) = part
            .split_at_checked(2)
            .ok_or_else(|| format!("bad escape in `{word}`"))?;
        bytes.extend(unhex(digits)?);
        bytes.extend(rest.bytes());
    }
    Ok(bytes)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

pub fn unhex(word: &str) -> Result<Vec<u8>, String> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|digit| digit as u8);
    let bytes = word
        .as_bytes()
        .chunks(2)
        .map(|pair| Some(digit(pair[0])? << 4 | digit(*pair.get(1)?)?));
    bytes
        .collect::<Option<_>>()
        .ok_or_else(|| format!("`{word}` is not hexadecimal bytes"))
}

pub fn number<T: std::str::FromStr>(word: &str) -> Result<T, String> {
    word.parse()
        .map_err(|_| format!("`{word}` is not a number in range"))
}
