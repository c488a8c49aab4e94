//! The table of global symbols.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;
use sotrim_cfg::{Binding, Marker, SymbolKind, Visibility};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct GlobalId(u32);

impl GlobalId {
    pub const FIRST: GlobalId = GlobalId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// `file` indexes the gathered files, `object` the loaded objects, and `symbol` the file's own
/// symbols.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Definition<'a> {
    None,
    Shared {
        file: usize,
        symbol: usize,
    },
    Object {
        object: usize,
        symbol: usize,
    },
    Bitcode {
        file: usize,
        symbol: usize,
    },
    /// From an assignment. Once everything is loaded, it is replaced by the other symbol's
    /// definition.
    Alias(GlobalId),
    /// The symbol's `offset` is its value.
    Absolute,
    Marker(Marker),
    SectionStart(&'a [u8]),
    SectionEnd(&'a [u8]),
}

impl Definition<'_> {
    /// Whether the library being linked holds it.
    pub fn is_here(self) -> bool {
        !matches!(self, Definition::None | Definition::Shared { .. })
    }
}

/// A stronger definition replaces a weaker one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Strength {
    Weak,
    Common { size: u64 },
    Strong,
    CommandLine,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Referenced {
    None,
    Weak,
    Strong,
}

/// The version in a symbol's own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum VersionSuffix<'a> {
    None,
    /// `name@@version`, which also answers to the plain name. In both, an empty version is the base
    /// version.
    Default(&'a [u8]),
    /// `name@version`
    Exact(&'a [u8]),
}

impl<'a> VersionSuffix<'a> {
    pub fn split(spelling: &'a [u8]) -> (&'a [u8], VersionSuffix<'a>) {
        let Some(at) = spelling.iter().position(|&byte| byte == b'@') else {
            return (spelling, VersionSuffix::None);
        };
        let suffix = match &spelling[at + 1..] {
            [b'@', version @ ..] => VersionSuffix::Default(version),
            version => VersionSuffix::Exact(version),
        };
        (&spelling[..at], suffix)
    }

    pub fn version(self) -> Option<&'a [u8]> {
        match self {
            VersionSuffix::None => None,
            VersionSuffix::Default(version) | VersionSuffix::Exact(version) => Some(version),
        }
    }

    fn exact(self) -> Option<&'a [u8]> {
        match self {
            VersionSuffix::Exact(version) => Some(version),
            VersionSuffix::None | VersionSuffix::Default(_) => None,
        }
    }
}

pub(crate) struct Global<'a> {
    pub name: &'a [u8],
    pub suffix: VersionSuffix<'a>,
    pub definition: Definition<'a>,
    /// Added to the definition's address.
    pub offset: i64,
    pub strength: Strength,
    pub binding: Binding,
    /// The definition's, or failing that a reference's.
    pub kind: SymbolKind,
    /// The strictest that any object gives it.
    pub visibility: Visibility,
    pub common_align: u64,
    /// The first archive member that could define it. lld calls such a symbol lazy.
    pub offered_by: Option<usize>,
    /// How objects and bitcode refer to it.
    pub used: Referenced,
    /// Something needs it enough to load an archive member.
    pub wanted: bool,
    /// The first directive by which GNU ld assigns to it. No archive or library is asked for it
    /// after that.
    pub assigned_by: Option<usize>,
    /// An object or the command line names it, so the compiler must keep it.
    pub outside_bitcode: bool,
    pub in_shared_library: bool,
    /// A shared library has a reference to it that is not weak.
    pub wanted_by_library: bool,
    /// The file and symbol of its first definition in a shared library, even if that is not the one
    /// that counts.
    pub shared_definition: Option<(usize, usize)>,
    /// Some file marks it as a function that keeps more registers than lazy binding does.
    pub variant_call: bool,
    /// It is not an error that nothing defines it, in spite of `--no-undefined`.
    pub may_be_undefined: bool,
    /// The first bitcode file that refers to it, to name in place of the compiled object.
    pub bitcode_user: Option<usize>,
    /// Every bitcode definition may be left out of the exports.
    pub omittable: bool,
    /// Bitcode defined it and it was not to be exported, whatever the compiled object says.
    pub withheld: bool,
    /// The compiler was told that nothing can replace it.
    pub bound_for_compiler: bool,
    /// What `--wrap` makes references mean.
    pub wrapped_as: Option<GlobalId>,
    /// Another spelling of the same versioned symbol, which stands for this one.
    pub merged_into: Option<GlobalId>,
}

impl Global<'_> {
    pub fn restrict(&mut self, visibility: Visibility) {
        if self.visibility != Visibility::Hidden && visibility != Visibility::Default {
            self.visibility = visibility;
        }
    }

    /// A reference that is not of default visibility must be satisfied inside the library.
    pub fn is_unsatisfied(&self) -> bool {
        match self.definition {
            Definition::None => true,
            Definition::Shared { .. } => self.visibility != Visibility::Default,
            _ => false,
        }
    }

    pub fn needs_definition(&self) -> bool {
        self.wanted && self.is_unsatisfied() && self.assigned_by.is_none()
    }

    pub fn is_common(&self) -> bool {
        self.definition.is_here() && matches!(self.strength, Strength::Common { .. })
    }

    /// The name for a message.
    pub fn display(&self, raw: bool) -> String {
        let name = crate::link::error::display_name(self.name, raw);
        match self.suffix.exact() {
            Some(version) => format!("{name}@{}", crate::link::error::printable(version)),
            None => name,
        }
    }
}

#[derive(Default)]
pub(crate) struct Globals<'a> {
    symbols: Vec<Global<'a>>,
    ids: FxHashMap<GlobalKey<'a>, GlobalId>,
}

/// A name, and the version if it must be named too.
type GlobalKey<'a> = (&'a [u8], Option<&'a [u8]>);

impl<'a> Globals<'a> {
    /// The entry for a name as an object spells it.
    pub fn intern(&mut self, spelling: &'a [u8]) -> GlobalId {
        let (name, suffix) = VersionSuffix::split(spelling);
        self.intern_parts(name, suffix.exact())
    }

    pub fn intern_parts(&mut self, name: &'a [u8], version: Option<&'a [u8]>) -> GlobalId {
        *self.ids.entry((name, version)).or_insert_with(|| {
            self.symbols.push(Global {
                name,
                suffix: version.map_or(VersionSuffix::None, VersionSuffix::Exact),
                definition: Definition::None,
                offset: 0,
                strength: Strength::Weak,
                binding: Binding::Global,
                kind: SymbolKind::Untyped,
                visibility: Visibility::Default,
                common_align: 1,
                offered_by: None,
                used: Referenced::None,
                wanted: false,
                assigned_by: None,
                outside_bitcode: false,
                in_shared_library: false,
                wanted_by_library: false,
                shared_definition: None,
                variant_call: false,
                may_be_undefined: false,
                bitcode_user: None,
                omittable: true,
                withheld: false,
                bound_for_compiler: false,
                wrapped_as: None,
                merged_into: None,
            });
            GlobalId(self.symbols.len() as u32 - 1)
        })
    }

    pub fn find(&self, name: &[u8]) -> Option<GlobalId> {
        self.find_parts(name, None)
    }

    pub fn find_parts(&self, name: &[u8], version: Option<&[u8]>) -> Option<GlobalId> {
        self.ids.get(&(name, version)).copied()
    }

    /// What a reference to `id` reaches.
    pub fn canonical(&self, id: GlobalId) -> GlobalId {
        self[id].merged_into.unwrap_or(id)
    }

    /// In the order that the inputs first name them.
    pub fn ids(&self) -> impl Iterator<Item = GlobalId> + use<> {
        (0..self.symbols.len() as u32).map(GlobalId)
    }

    pub fn all(&self) -> &[Global<'a>] {
        &self.symbols
    }
}

impl<'a> Index<GlobalId> for Globals<'a> {
    type Output = Global<'a>;
    fn index(&self, id: GlobalId) -> &Global<'a> {
        &self.symbols[id.index()]
    }
}

impl IndexMut<GlobalId> for Globals<'_> {
    fn index_mut(&mut self, id: GlobalId) -> &mut Self::Output {
        &mut self.symbols[id.index()]
    }
}
