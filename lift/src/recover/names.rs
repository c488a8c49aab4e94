//! The names of recovered functions.
//!
//! An export keeps its name, and any other function is named after its address. The lifter sees no
//! name from `.symtab`, so that a library shrinks to the same code whether or not it was stripped.

use std::collections::BTreeMap;

use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{
    Binding, DataId, Name, Origin, Program, Ref, Scope, Symbol, SymbolKind, Target, Version,
    Visibility,
};
use sotrim_elf::file::SymbolEntry;
use sotrim_isa::Via;

use super::error::Attempt;
use super::image::ImagePart;
use super::model::Model;
use super::places::within;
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

/// Adds the functions and variables of a symbol table as local symbols, which follow what they name
/// and keep nothing alive. The code must be lifted by now, unless it is kept.
pub(super) fn add_local(model: &mut Model, entries: &[SymbolEntry]) {
    let code = code_places(&model.program);
    let tag = u64::from(model.program.arch.inst_set().address_tag());
    let dynamic = model
        .library
        .symbols
        .iter()
        .zip(model.program.symbols.values());
    let exports = dynamic.filter(|(_, symbol)| symbol.scope.is_exported());
    let mut known: FxHashSet<(&[u8], u64)> = exports
        .filter_map(|(entry, _)| match entry.home {
            SymbolValue::At(value) | SymbolValue::Tls(value) => Some((&*entry.symbol.name, value)),
            _ => None,
        })
        .collect();
    for entry in entries {
        let kind = match entry.kind {
            elf::STT_FUNC | elf::STT_GNU_IFUNC => SymbolKind::Function,
            elf::STT_OBJECT => SymbolKind::Object,
            elf::STT_TLS => SymbolKind::Tls,
            elf::STT_NOTYPE if !entry.name.starts_with(b"$") => SymbolKind::Untyped,
            _ => continue,
        };
        let unversioned = entry
            .name
            .split(|&byte| byte == b'@')
            .next()
            .unwrap_or_default();
        if entry.name.is_empty() || !known.insert((unversioned, entry.value)) {
            continue;
        }
        let (value, start) = (entry.value, entry.value & !tag);
        let holder = code
            .range(..=start)
            .next_back()
            .filter(|(at, (size, _))| start < *at + size);
        // A function may have lost the no-ops that it began with.
        let later = || code.range(start..start.saturating_add(entry.size)).next();
        let is_in_image = |(part, _): &(ImagePart, DataId)| part.range.contains(&value);
        let definition = match (holder.or_else(later), kind) {
            _ if entry.section == elf::SHN_ABS => {
                Some(Ref::new(Target::Absolute, value as i64, Via::Direct))
            }
            (_, SymbolKind::Tls) => model.thread_local(value),
            (Some((&at, &(_, Target::Data(data)))), _) if at <= start => {
                Some(within(data, at, value))
            }
            (Some((_, &(_, target @ Target::Block(_)))), _) => Some(Ref::direct(target)),
            _ => model
                .parts
                .iter()
                .any(is_in_image)
                .then(|| model.places.in_image(value)),
        };
        if definition.is_some() {
            model.program.symbols.push(Symbol {
                name: entry.name.into(),
                scope: Scope::Local,
                kind,
                variant_call: false,
                binding: Binding::Local,
                visibility: Visibility::Default,
                version: Version::None,
                definition,
                size: entry.size,
            });
        }
    }
}

/// The opaque code and the entries of functions, by their addresses, each with its size.
fn code_places(program: &Program) -> BTreeMap<u64, (u64, Target)> {
    let opaque = program.data_order.iter().filter_map(|&id| {
        let data = &program.data[id];
        Some((
            data.opaque.as_ref()?.origin,
            (data.contents.size(), Target::Data(id)),
        ))
    });
    let entries = program.function_order.iter().filter_map(|&id| {
        let block = *program.functions[id].blocks.first()?;
        let first = program.blocks[block].insts.first().map(|inst| inst.origin);
        let origin = first.or(program.lineage.jumps.get(&block).copied())?;
        Some((origin, (1, Target::Block(block))))
    });
    let places = opaque.chain(entries).filter(|it| it.0 != Origin::NONE);
    places
        .map(|(origin, place)| (origin.0.into(), place))
        .collect()
}
