//! The interface to a compiler for link-time optimisation. Bitcode takes part in symbol resolution
//! first, and is compiled afterwards.
//!
//! "Bitcode" here also covers the intermediate code in gcc's LTO objects.

mod options;

use sotrim_cfg::Visibility;
use sotrim_isa::Arch;

use crate::link::InputSource;
pub use options::{Level, LlvmOptions, Remarks, Step, Threshold};

/// A compiler that splits a module makes its local symbols global. It ends their names with this,
/// so that they meet no other, and the link takes it off again.
pub const LOCAL_MARK: &[u8] = b".sotrim.local";
/// The same for what would have had no symbol at all.
pub const PRIVATE_MARK: &[u8] = b".sotrim.private";

pub(crate) fn unmarked(name: &[u8]) -> &[u8] {
    name.strip_suffix(LOCAL_MARK).unwrap_or(name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Llvm,
    Gcc,
}

#[derive(Default)]
pub struct Compilers<'a> {
    pub llvm: Option<&'a mut dyn LtoCompiler>,
    /// Whether an object that holds both machine code and LLVM's bitcode counts as the bitcode.
    pub prefers_llvm_bitcode: bool,
    /// Without it, an object that holds machine code as well counts as that.
    pub gcc: Option<&'a mut dyn LtoCompiler>,
    /// What gcc's code may need, beyond the inputs.
    pub gcc_libraries: &'a [InputSource],
}

impl Compilers<'_> {
    pub(crate) fn of(&mut self, format: Format) -> Option<&mut dyn LtoCompiler> {
        match format {
            Format::Llvm => Some(self.llvm.as_deref_mut()?),
            Format::Gcc => Some(self.gcc.as_deref_mut()?),
        }
    }
}

/// A compiler's errors are messages. The link adds the file's name to those of
/// [`LtoCompiler::read`].
pub trait LtoCompiler {
    /// Lists the symbols of a bitcode file. It is also called for archive members that are never
    /// loaded.
    fn read(&mut self, bytes: &[u8]) -> Result<BitcodeModule, String>;

    /// The functions that code generation may call although no bitcode names them.
    fn runtime_calls(&mut self, arch: Arch) -> Vec<Vec<u8>>;

    /// Compiles the loaded files to relocatable objects. It is called once, if there are any.
    fn compile(&mut self, arch: Arch, units: &[BitcodeUnit<'_>]) -> Result<Vec<Vec<u8>>, String>;
}

#[derive(Clone, Debug)]
pub struct BitcodeModule {
    pub format: Format,
    pub arch: Arch,
    pub symbols: Vec<BitcodeSymbol>,
    /// The names of the COMDAT groups of which the link keeps one copy.
    pub comdats: Vec<Vec<u8>>,
    /// The names of its local symbols, for reports.
    pub locals: Vec<Vec<u8>>,
    /// What `#pragma comment(lib, …)` names.
    pub dependent_libraries: Vec<Vec<u8>>,
}

/// A global symbol, defined or not, of the module or of its top-level assembly.
#[derive(Clone, Debug)]
pub struct BitcodeSymbol {
    /// As the object file will spell it.
    pub name: Vec<u8>,
    pub state: SymbolState,
    pub weak: bool,
    pub visibility: Visibility,
    pub kind: BitcodeKind,
    /// An index into [`BitcodeModule::comdats`].
    pub comdat: Option<usize>,
    /// Every user has its own copy and none compares addresses, so it need not be exported.
    pub omittable: bool,
    /// Listed in `llvm.used`.
    pub used: bool,
    /// The section that the source put it in, or nothing.
    pub section: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolState {
    Undefined,
    Defined,
    Common { size: u64, align: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BitcodeKind {
    Function,
    Data,
    Tls,
}

/// A loaded bitcode file, and what the link decided about it.
#[derive(Clone, Debug)]
pub struct BitcodeUnit<'a> {
    /// For messages only: it holds a path.
    pub name: &'a str,
    pub bytes: &'a [u8],
    pub module: &'a BitcodeModule,
    /// One for each of the module's symbols.
    pub resolutions: Vec<SymbolResolution>,
}

/// What the link decided about one symbol of a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SymbolResolution {
    /// This is the definition that the link uses. Any other becomes a declaration.
    pub prevailing: bool,
    pub definer: Definer,
    pub exported: bool,
    /// Something that this compiler does not see refers to it.
    pub named_outside: bool,
    /// The link has a definition that no other module can replace, so references need no GOT or
    /// PLT.
    pub final_definition: bool,
    /// `--wrap` or `--defsym` changes what the name means, so nothing follows from the body.
    pub redefined: bool,
}

impl SymbolResolution {
    /// Whether the symbol cannot be made internal.
    pub fn is_visible(&self) -> bool {
        self.exported || self.named_outside
    }
}

/// Where the definition that the link uses comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Definer {
    #[default]
    Nothing,
    /// A unit that the same compiler gets.
    Unit,
    /// Anything else in the library.
    Object,
    Library,
}
