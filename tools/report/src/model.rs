//! A report, and its JSON form.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ReportFault;

/// Marks a saved report among other JSON files.
pub(crate) const FORMAT: &str = "sotrim-report";
const SET_FORMAT: &str = "sotrim-set-report";
/// New fields do not change it.
const FORMAT_VERSION: u64 = 1;
/// Keeps the sums over a saved report far from overflowing.
const MOST_FILE_BYTES: u64 = 1 << 40;

/// The `bytes` of `sections`, of `inputs` and of `symbols` each add up to `file_bytes`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SizeReport {
    /// The library's name, without its folder.
    pub file: String,
    pub machine: String,
    pub file_bytes: u64,
    /// Deflated. The reports of version 0.1.0 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compressed_bytes: Option<u64>,
    pub basis: Basis,
    /// In the order of the file.
    pub sections: Vec<SectionSize>,
    /// Largest first.
    pub inputs: Vec<InputSize>,
    /// Largest first.
    pub symbols: Vec<SymbolSize>,
    pub link: Option<LinkFacts>,
    /// Largest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advice {
    pub kind: AdviceKind,
    /// The most that following it saves directly. No two items count the same bytes.
    pub bytes: u64,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdviceKind {
    InternalExports,
    Exports,
    Relocations,
    Padding,
    DebugSections,
}

/// The libraries and programs of a folder, a package or an image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SetReport {
    pub file: String,
    /// Of the package itself. A folder has none.
    pub file_bytes: Option<u64>,
    /// By their paths in it.
    pub libraries: BTreeMap<String, SizeReport>,
}

/// What a path holds.
pub enum Subject {
    One(Box<SizeReport>),
    Set(SetReport),
}

/// Where the names come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Link,
    SymbolTable,
    /// The library is stripped.
    Exports,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SectionSize {
    /// In brackets for headers, padding and whatever else no section header covers.
    pub name: String,
    pub bytes: u64,
    pub memory_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputSize {
    /// `None` for what the linker made, and for what cannot be traced.
    pub name: Option<String>,
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SymbolSize {
    /// Demangled, and without the suffixes of the compiler's clones.
    pub name: String,
    /// As symbol tables spell it, where that differs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub raw_names: Vec<String>,
    pub kind: SymbolCategory,
    pub input: Option<String>,
    pub bytes: u64,
    /// The part of `bytes` that is its share of what others use too.
    pub shared_bytes: u64,
    /// `bytes` by section.
    pub sections: BTreeMap<String, u64>,
    pub kept: Option<KeepReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SymbolCategory {
    Function,
    Data,
    Import,
    /// Not a symbol, but a table or the rest of a section. Its name is in brackets.
    Other,
}

/// Why a symbol is in the library. `by` is an index into [`SizeReport::symbols`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "reason", rename_all = "snake_case")]
pub enum KeepReason {
    Export,
    /// The loader runs it.
    Constructor,
    /// An option, an attribute or the name of its section asks for it.
    Retained,
    Reference {
        by: usize,
    },
    /// The two share an input section, which moves as a whole.
    Section {
        by: usize,
    },
    /// The two share an address.
    Alias {
        by: usize,
    },
}

impl KeepReason {
    pub fn by(mut self) -> Option<usize> {
        self.by_mut().copied()
    }

    pub(crate) fn by_mut(&mut self) -> Option<&mut usize> {
        match self {
            KeepReason::Export | KeepReason::Constructor | KeepReason::Retained => None,
            KeepReason::Reference { by }
            | KeepReason::Section { by }
            | KeepReason::Alias { by } => Some(by),
        }
    }
}

/// What only the link knew. The fields are those of `--stats`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkFacts {
    pub baseline_bytes: Option<u64>,
    pub code_bytes: u64,
    pub lifted_bytes: u64,
    pub passes: Vec<PassSaving>,
    pub opaque: Vec<OpaqueSize>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassSaving {
    pub name: String,
    pub rewrites: u64,
    pub bytes_saved: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpaqueSize {
    pub name: String,
    pub input: Option<String>,
    pub bytes: u64,
    pub reason: String,
}

/// `contents` as JSON, after the name of its format and the version.
pub(crate) fn versioned_json(format: &str, contents: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct VersionedJson<'a, T> {
        format: &'a str,
        format_version: u64,
        #[serde(flatten)]
        contents: &'a T,
    }
    let versioned = VersionedJson {
        format,
        format_version: FORMAT_VERSION,
        contents,
    };
    serde_json::to_string_pretty(&versioned).expect("strings and integers always serialise") + "\n"
}

impl SetReport {
    pub fn to_json(&self) -> String {
        versioned_json(SET_FORMAT, self)
    }
}

impl Subject {
    pub(crate) fn from_json(json: &[u8]) -> Result<Subject, ReportFault> {
        #[derive(Deserialize)]
        struct JsonHeader {
            format: Option<String>,
            format_version: Option<u64>,
        }
        let header: JsonHeader = serde_json::from_slice(json)?;
        let (Some(format @ (FORMAT | SET_FORMAT)), Some(version)) =
            (header.format.as_deref(), header.format_version)
        else {
            return Err(ReportFault::Unrecognised);
        };
        if version != FORMAT_VERSION {
            return Err(ReportFault::Version(version));
        }
        let check = |it: &SizeReport| {
            it.check()
                .map_err(|cause| ReportFault::Report(cause.into()))
        };
        if format == FORMAT {
            let report: SizeReport = serde_json::from_slice(json)?;
            return check(&report).map(|()| Subject::One(report.into()));
        }
        let set: SetReport = serde_json::from_slice(json)?;
        set.libraries.values().try_for_each(check)?;
        Ok(Subject::Set(set))
    }
}

impl SizeReport {
    pub fn to_json(&self) -> String {
        versioned_json(FORMAT, self)
    }

    /// Checks what the rest of the crate relies on.
    pub fn check(&self) -> Result<(), &'static str> {
        let fills_file = |parts: &mut dyn Iterator<Item = u64>| {
            parts.map(u128::from).sum::<u128>() == u128::from(self.file_bytes)
                && self.file_bytes <= MOST_FILE_BYTES
        };
        if !fills_file(&mut self.sections.iter().map(|section| section.bytes))
            || !fills_file(&mut self.inputs.iter().map(|input| input.bytes))
            || !fills_file(&mut self.symbols.iter().map(|symbol| symbol.bytes))
        {
            return Err("its parts do not add up to file_bytes");
        }
        let advised = self.advice.iter().map(|item| item.bytes);
        if advised
            .chain(self.compressed_bytes)
            .any(|it| it > MOST_FILE_BYTES)
        {
            return Err("it has a size that no file has");
        }
        let mut keepers = self.symbols.iter().filter_map(|symbol| symbol.kept?.by());
        if keepers.any(|by| by >= self.symbols.len()) {
            return Err("a symbol is kept by one that is not listed");
        }
        Ok(())
    }
}
