//! Reads inputs, resolves symbols and builds the program model.

pub mod bitcode;
mod build;
mod error;
mod options;
mod read;
mod resolve;
mod script;

use std::path::PathBuf;

use object::elf::SHF_EXECINSTR;
use sotrim_cfg::{DebugObject, MergedBitcode, Program};

pub use error::{Error, ErrorSite, InputFault, RelocationFault};
pub use options::{
    DebugInfo, Executable, Feature, FeatureRequest, Flavour, InputMode, InputSource, LinkInput,
    ListedKind, Options, Severity, Symbolic,
};
pub(crate) use read::attributes::allow_thumb2;
pub use read::{find_script, place_in_snapshot};

/// The inputs as one program, with all its code still opaque.
#[derive(Debug)]
pub struct Linked {
    pub program: Program,
    pub debug_info: Vec<DebugObject>,
    /// The first input that asks for an executable stack.
    pub executable_stack: Option<String>,
    /// Whether an input has an `.eh_frame`, if only the terminator in `crtend.o`.
    pub has_eh_frame: bool,
    /// Every file that was opened, for a dependency file.
    pub files: Vec<PathBuf>,
    /// The size of the objects and bitcode files that were loaded.
    pub input_bytes: u64,
    /// Whether an input is LLVM's.
    pub has_bitcode: bool,
    pub bitcode: Option<MergedBitcode>,
    pub warnings: Vec<String>,
}

/// Reads `inputs` and resolves their symbols. Without a compiler, bitcode is refused.
pub fn link(
    inputs: &[LinkInput],
    options: &Options,
    compilers: Option<bitcode::Compilers<'_>>,
) -> Result<Linked, Error> {
    let (store, mut compilers) = (read::InputArena::default(), compilers.unwrap_or_default());
    let gathered = read::gather(inputs, options, &store, &mut compilers)?;
    let mut link = resolve::resolve(gathered, options, &store, &mut compilers)?;
    let build::Built {
        program,
        debug_info,
        warnings,
    } = build::build(&link)?;
    link.warnings.extend(warnings);

    let asks_for_stack = |section: &read::object::InputSection<'_>| {
        section.name == b".note.GNU-stack" && section.has(SHF_EXECINSTR)
    };
    let executable_stack = (0..link.objects.len())
        .find(|&index| link.object(index).sections.iter().any(asks_for_stack))
        .map(|index| link.files[link.objects[index].file].name.clone());
    let has_eh_frame = (0..link.objects.len())
        .flat_map(|index| &link.object(index).sections)
        .any(|section| section.name == b".eh_frame");
    Ok(Linked {
        program,
        debug_info,
        executable_stack,
        has_eh_frame,
        has_bitcode: link
            .files
            .iter()
            .any(|file| file.format() == Some(bitcode::Format::Llvm)),
        files: store.opened(),
        input_bytes: link.input_bytes,
        bitcode: link.merged,
        warnings: link.warnings,
    })
}

/// The files that [`link`] would read, as far as it would get.
pub fn files_to_read(
    inputs: &[LinkInput],
    options: &Options,
    mut compilers: bitcode::Compilers<'_>,
) -> Vec<PathBuf> {
    let store = read::InputArena::default();
    // The link itself reports whatever fails here.
    _ = read::gather(inputs, options, &store, &mut compilers);
    for path in options.symbol_lists() {
        _ = store.open(path, options);
    }
    store.opened()
}
