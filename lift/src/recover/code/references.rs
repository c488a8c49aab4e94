//! What a file's symbols, headers and data say about places in its code.

use std::collections::BTreeSet;
use std::ops::Range;

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_cfg::{Name, Scope, SymbolKind};

use crate::recover::error::{Attempt, require};
use crate::recover::exports::Exports;
use crate::recover::model::resolvers;
use crate::recover::read::{InputLibrary, SymbolValue};

/// Some of the addresses lie outside the code.
#[derive(Default)]
pub struct OuterReferences {
    /// What is known to be called.
    pub functions: BTreeSet<u64>,
    pub names: FxHashMap<u64, Name>,
    /// The symbols that are not functions.
    pub symbols: Vec<u64>,
    pub variables: Vec<Range<u64>>,
    /// What data points to, other than `functions`.
    pub pointers: Vec<u64>,
}

impl OuterReferences {
    pub fn new(library: &InputLibrary, exports: &Exports) -> Attempt<OuterReferences> {
        let mut found = OuterReferences::default();
        let is_code = |address: u64| {
            library
                .sections
                .iter()
                .any(|it| it.is_code() && it.range().contains(&address))
        };
        for entry in library
            .symbols
            .iter()
            .filter(|entry| entry.symbol.scope != Scope::Local)
        {
            let SymbolValue::At(address) = entry.home else {
                continue;
            };
            if entry.is_function() && is_code(address) {
                found.functions.insert(address);
                found
                    .names
                    .entry(address)
                    .or_insert_with(|| entry.symbol.name.clone());
                continue;
            }
            found.symbols.push(address);
            if entry.symbol.kind == SymbolKind::Object {
                found
                    .variables
                    .push(address..address.saturating_add(entry.symbol.size.max(1)));
            }
        }
        let routines = [
            library.tag(elf::DT_INIT),
            library.tag(elf::DT_FINI),
            library.entry(),
        ];
        found.functions.extend(routines.into_iter().flatten());
        found
            .functions
            .extend(resolvers(library).map(|(_, relocation)| relocation.addend as u64));
        let lists = [
            (elf::DT_PREINIT_ARRAY, elf::DT_PREINIT_ARRAYSZ),
            (elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            (elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
        ];
        let lists = lists.map(|(start, size)| {
            let list = library.tag(start).zip(library.tag(size));
            list.map_or(0..0, |(at, size)| at..at.saturating_add(size))
        });
        for relocation in &library.relocations {
            match exports.bound_target(relocation) {
                Some(to) if lists.iter().any(|list| list.contains(&relocation.address)) => {
                    _ = found.functions.insert(to)
                }
                Some(to) => found.pointers.push(to),
                None => {
                    // An offset from a function would lead elsewhere once its code is compacted.
                    let symbol = &library.symbols[relocation.symbol];
                    let has_offset = exports.offset(relocation).is_none_or(|offset| offset != 0)
                        && relocation.addend != 0;
                    require!(
                        !(symbol.is_function() && symbol.is_defined() && has_offset),
                        "it points into an exported function"
                    );
                }
            }
        }
        found.pointers.retain(|to| !found.functions.contains(to));
        Ok(found)
    }
}
