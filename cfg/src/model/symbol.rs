//! Names, and the interface that the library shows to the loader.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Ref, SymbolId};

/// ELF names are bytes, and need not be UTF-8.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(Arc<[u8]>);

impl std::ops::Deref for Name {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Name {
        Name(bytes.into())
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Name {
        text.as_bytes().into()
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl std::fmt::Debug for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: Name,
    pub scope: Scope,
    pub kind: SymbolKind,
    /// It is a function that keeps more registers than the ABI's lazy binding does, so the loader
    /// binds it at once.
    pub variant_call: bool,
    pub binding: Binding,
    pub visibility: Visibility,
    pub version: Version,
    /// A direct reference. `None` for an import, and for a local name whose target was removed.
    pub definition: Option<Ref>,
    /// As the input gave it. The size of lifted code comes from the layout.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Only a name for `.symtab`, which keeps nothing alive; or an ifunc that is not exported.
    Local,
    /// Exported, and bound here for this library's own references.
    Exported,
    /// Exported, and another module's definition may replace it. Nothing follows from its body.
    Preemptible,
    /// Written to the output only if something still refers to it.
    Imported,
}

impl Scope {
    pub fn is_exported(self) -> bool {
        matches!(self, Scope::Exported | Scope::Preemptible)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Untyped,
    Function,
    Object,
    Tls,
    /// The definition is the resolver.
    Ifunc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Local,
    Global,
    Weak,
    Unique,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Default,
    Protected,
    Hidden,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Version {
    None,
    /// The version that new links get (`@@`). It is one of [`Interface::versions`].
    Default(Name),
    /// A version that only old links reach (`@`). The base version has an empty name.
    Old(Name),
    /// An import's version, in the library with this soname.
    Needed {
        library: Name,
        version: Name,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VersionDefinition {
    pub name: Name,
    pub parents: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    /// The sonames of the libraries to load, in order.
    pub needed: Vec<Name>,
    /// The versions that this library defines, apart from its base version.
    pub versions: Vec<VersionDefinition>,
    pub init: Option<Ref>,
    pub fini: Option<Ref>,
    /// Where the file starts, if it is run as a program.
    pub entry: Option<Ref>,
    /// The path of the dynamic loader that then runs it.
    pub interpreter: Option<Name>,
    /// A program's exports that the loader fills from a library's definition of the same name.
    pub copies: Vec<SymbolId>,
    /// The one of `needed` that is glibc's C library, which must be asked for packed relocations.
    pub glibc: Option<Name>,
    /// What the inputs add to the machine's `e_flags`.
    pub header_flags: u32,
    /// The GNU properties by type, less the bits that [`Protections`](crate::Protections) stand
    /// for.
    pub properties: BTreeMap<u32, Vec<u8>>,
}

impl Interface {
    /// The code that the file's headers name.
    pub fn routines(&self) -> [Option<Ref>; 3] {
        [self.init, self.fini, self.entry]
    }

    pub fn routines_mut(&mut self) -> impl Iterator<Item = &mut Ref> {
        [&mut self.init, &mut self.fini, &mut self.entry]
            .into_iter()
            .flatten()
    }
}
