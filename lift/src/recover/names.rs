//! The names of recovered functions.
//!
//! An export keeps its name, and any other function is named after its address. The model takes no
//! name from `.symtab`, so that a library shrinks to the same code whether or not it was stripped.

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_cfg::Name;

use super::error::Attempt;
use super::read::{InputLibrary, SymbolValue};

pub(super) const UNNAMED: &str = "sub_";
/// The lifter knows LLVM's outlined code by its name.
pub(super) const OUTLINED: &str = "OUTLINED_FUNCTION_";

pub(super) fn after_address(prefix: &str, address: u64) -> Name {
    Name::from(format!("{prefix}{address:x}").as_str())
}

/// A name by which the user knows a function, and a name that the model may have for it.
pub struct Alias {
    pub known_as: Name,
    pub in_model: Name,
}

/// The aliases of the functions in `.symtab`.
pub(super) fn aliases(library: &InputLibrary) -> Attempt<Vec<Alias>> {
    let mut exports: FxHashMap<u64, &Name> = FxHashMap::default();
    for entry in library.symbols.iter().filter(|entry| entry.is_function()) {
        if let SymbolValue::At(address) = entry.home {
            exports.entry(address).or_insert(&entry.symbol.name);
        }
    }
    let mut aliases = Vec::new();
    for symbol in library.file.section_symbols(elf::SHT_SYMTAB)? {
        if !symbol.is_defined() || !matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC) {
            continue;
        }
        let names = match exports.get(&symbol.value) {
            Some(&name) => vec![name.clone()],
            None => Vec::from([UNNAMED, OUTLINED].map(|it| after_address(it, symbol.value))),
        };
        aliases.extend(names.into_iter().map(|in_model| Alias {
            known_as: symbol.name.into(),
            in_model,
        }));
    }
    Ok(aliases)
}
