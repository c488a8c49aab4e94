//! What the user may choose about the file. Nothing here changes what the program does.

use std::collections::BTreeSet;
use std::sync::Arc;

use sotrim_cfg::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub soname: Option<Name>,
    pub search_path: Option<SearchPath>,
    /// Filters and auditors.
    pub libraries: Vec<(LibraryTag, Name)>,
    /// Empty entries after the end of the dynamic section, for a tool to fill.
    pub spare_tags: u16,
    pub symbol_table: SymtabExtent,
    /// If present, `.symtab` defines no other names.
    pub listed_symbols: Option<BTreeSet<Name>>,
    pub build_id: BuildId,
    pub hash_style: HashStyle,
    pub relative_packing: RelativePacking,
    /// Packs the relocations that [`RelativePacking`] leaves in Android's APS2 format.
    pub android_packing: bool,
    pub flags: LoaderFlags,
    /// Must be off for a [rigid](sotrim_cfg::Rigid) image, which states its own RELRO, stack and
    /// flags.
    pub relro: bool,
    pub executable_stack: bool,
    /// What the library asks for, or zero. musl gives each thread that much.
    pub stack_size: u64,
    /// Stores the value of each relative relocation in its place too, for tools that read the file
    /// unloaded.
    pub apply_relocations: bool,
    /// The largest page that the library must load with, a power of two. `None` takes the machine's
    /// usual one.
    pub max_page_size: Option<u64>,
    pub code_segment: CodeSegment,
    pub eh_frame_header: bool,
    /// Writes that header even if no code has a frame description.
    pub keeps_empty_header: bool,
    pub frames: FdeScope,
    pub unwind_precision: UnwindPrecision,
    /// Works around Cortex-A53 erratum 843419. Other machines ignore it.
    pub fix_cortex_a53_843419: bool,
    /// The same for erratum 835769.
    pub fix_cortex_a53_835769: bool,
    /// Avoids Cortex-A8 erratum 657417.
    pub fix_cortex_a8: bool,
    /// Sends most branches over more bytes than this through thunks, so that small programs
    /// exercise them.
    pub branch_reach: Option<u64>,
    /// Keeps code where this earlier version has it.
    pub previous: Option<Arc<PreviousCode>>,
}

/// The `.text` of an earlier output.
#[derive(Debug, PartialEq, Eq)]
pub struct PreviousCode {
    pub bytes: Vec<u8>,
    pub address: u64,
    /// Of its [`PreviousCode::DATA_SECTION`].
    pub data_address: Option<u64>,
}

impl PreviousCode {
    /// Most references to data lead there.
    pub const DATA_SECTION: &[u8] = b".rodata";

    /// As if it had started so many bytes later.
    pub fn without_first(&self, bytes: usize) -> PreviousCode {
        PreviousCode {
            bytes: self.bytes.get(bytes..).unwrap_or_default().into(),
            address: self.address.wrapping_add(bytes as u64),
            data_address: self.data_address,
        }
    }
}

impl Default for Options {
    fn default() -> Options {
        Options {
            soname: None,
            search_path: None,
            libraries: Vec::new(),
            spare_tags: 0,
            symbol_table: SymtabExtent::All,
            listed_symbols: None,
            build_id: BuildId::None,
            hash_style: HashStyle::Both,
            relative_packing: RelativePacking::None,
            android_packing: false,
            flags: LoaderFlags::empty(),
            relro: true,
            executable_stack: false,
            stack_size: 0,
            apply_relocations: false,
            max_page_size: None,
            code_segment: CodeSegment::Own,
            eh_frame_header: true,
            keeps_empty_header: false,
            frames: FdeScope::Fused,
            unwind_precision: UnwindPrecision::Instructions,
            fix_cortex_a53_843419: false,
            fix_cortex_a53_835769: false,
            fix_cortex_a8: false,
            branch_reach: None,
            previous: None,
        }
    }
}

/// Folders, joined by colons.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SearchPath {
    Runpath(Name),
    Rpath(Name),
}

/// A dynamic tag that names a library other than a needed one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryTag {
    DependencyAudit = 0x6fff_fefb,
    Audit = 0x6fff_fefc,
    Auxiliary = 0x7fff_fffd,
    Filter = 0x7fff_ffff,
}

/// What `.symtab` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymtabExtent {
    All,
    /// No local symbols.
    Global,
    /// There is none, and sections that no tool looks for share a header.
    Stripped,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BuildId {
    None,
    /// This many bytes, at most 20, of a hash of everything that is loaded.
    Hash(u8),
    Fixed(Vec<u8>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HashStyle {
    Sysv,
    Gnu,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelativePacking {
    None,
    Relr,
    /// RELR under the tags that Android 9 and 10 read.
    AndroidRelr,
}

bitflags::bitflags! {
    /// Requests to the loader, named after their `-z` options.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct LoaderFlags: u16 {
        const NOW = 1;
        const ORIGIN = 1 << 1;
        const NODELETE = 1 << 2;
        const NODLOPEN = 1 << 3;
        const INITFIRST = 1 << 4;
        const INTERPOSE = 1 << 5;
        const NODEFAULTLIB = 1 << 6;
        const GLOBAL = 1 << 7;
        /// `-Bsymbolic`.
        const SYMBOLIC = 1 << 8;
        const NODUMP = 1 << 9;
        const LOADFLTR = 1 << 10;
    }
}

/// What else is mapped executable along with the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeSegment {
    /// All read-only data (`--no-rosegment`).
    Shared,
    /// Only the bytes that share its first and last page in the file.
    Own,
    /// Nothing: the file is padded to whole pages (`-z separate-code`).
    OwnPages,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FdeScope {
    /// Neighbouring functions share a frame description.
    Fused,
    /// For tools that read frame descriptions as function bounds.
    PerFunction,
}

/// Where the unwind tables hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnwindPrecision {
    Instructions,
    /// Enough for exceptions, but not for a backtrace from a signal.
    Calls,
}
