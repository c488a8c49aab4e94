//! The door to a compiler. Bitcode takes part in symbol resolution first, and is compiled afterwards.

mod options;

use sotrim_cfg::Visibility;
use sotrim_isa::Arch;

pub use options::{Level, LlvmOptions, Remarks, Threshold};

/// A compiler that splits a module makes its local symbols global. It ends their names with this, so that they meet
/// no other, and the link takes it off again.
pub const LOCAL_MARK: &[u8] = b".sotrim.local";
/// The same for what would have had no symbol at all.
pub const PRIVATE_MARK: &[u8] = b".sotrim.private";

pub(crate) fn unmarked(name: &[u8]) -> &[u8] {
    name.strip_suffix(LOCAL_MARK).unwrap_or(name)
}

/// A compiler's errors are messages. The link adds the file's name to those of [`Compiler::read`].
pub trait Compiler {
    /// Lists the symbols of a bitcode file. It is also called for archive members that are never loaded.
    fn read(&mut self, bytes: &[u8]) -> Result<Module, String>;

    /// The functions that code generation may call although no bitcode names them.
    fn runtime_calls(&mut self, arch: Arch) -> Vec<Vec<u8>>;

    /// Compiles the loaded files to relocatable objects. It is called once, if there are any.
    fn compile(&mut self, arch: Arch, units: &[Unit<'_>]) -> Result<Vec<Vec<u8>>, String>;
}

#[derive(Clone, Debug)]
pub struct Module {
    pub arch: Arch,
    pub symbols: Vec<Symbol>,
    /// The names of the COMDAT groups of which the link keeps one copy.
    pub comdats: Vec<Vec<u8>>,
    /// The names of its local symbols, for reports.
    pub locals: Vec<Vec<u8>>,
    /// What `#pragma comment(lib, …)` names.
    pub dependent_libraries: Vec<Vec<u8>>,
}

/// Where the contents of the one input that all bitcode becomes came from.
#[derive(Clone, Debug)]
pub struct MergedBitcode {
    /// Of that input.
    pub name: String,
    /// Each file, with the names whose definitions it gave.
    pub files: Vec<(String, Vec<Vec<u8>>)>,
}

/// A global symbol, defined or not, of the module or of its top-level assembly.
#[derive(Clone, Debug)]
pub struct Symbol {
    /// As the object file will spell it.
    pub name: Vec<u8>,
    pub state: State,
    pub weak: bool,
    pub visibility: Visibility,
    pub kind: Kind,
    /// An index into [`Module::comdats`].
    pub comdat: Option<usize>,
    /// Every user has its own copy and none compares addresses, so it need not be exported.
    pub omittable: bool,
    /// Listed in `llvm.used`.
    pub used: bool,
    /// The section that the source put it in, or nothing.
    pub section: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Undefined,
    Defined,
    Common { size: u64, align: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    Data,
    Tls,
}

/// A loaded bitcode file, and what the link decided about it.
#[derive(Clone, Debug)]
pub struct Unit<'a> {
    /// For messages only: it holds a path.
    pub name: &'a str,
    pub bytes: &'a [u8],
    pub module: &'a Module,
    /// One for each of the module's symbols.
    pub resolutions: Vec<Resolution>,
}

/// The fields mean what those of LLVM's `lto::SymbolResolution` do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resolution {
    /// This is the definition that the link uses. Any other becomes a declaration.
    pub prevailing: bool,
    /// It is exported, or something other than bitcode refers to it, so it cannot be made internal.
    pub visible: bool,
    /// The link has a definition that no other module can replace, so references need no GOT or PLT.
    pub final_definition: bool,
    /// `--wrap` or `--defsym` changes what the name means, so nothing follows from the body.
    pub redefined: bool,
}
