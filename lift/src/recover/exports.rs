//! Which exports stay, and so which of the library's references to itself can be bound without the
//! loader.

use std::collections::HashSet;

use sotrim_cfg::{Scope, SymbolKind};
use sotrim_isa::stubs::DynamicRelocations;

use crate::recover::read::{InputLibrary, LoaderRelocation, SymbolValue};

/// For each dynamic symbol, whether the output still has the loader look it up.
pub struct Exports<'a> {
    library: &'a InputLibrary<'a>,
    stays: Vec<bool>,
}

impl<'a> Exports<'a> {
    /// `rebinds_calls` says that the PLT is made anew, so that a call can go straight to its
    /// callee.
    pub fn new(
        library: &'a InputLibrary,
        keep_only: Option<&HashSet<Vec<u8>>>,
        rebinds_calls: bool,
    ) -> Exports<'a> {
        let copy = library.arch.loader().relocations.copy;
        let copies = library.relocations.iter().filter(|it| it.number == copy);
        let copies: HashSet<u64> = copies.map(|it| it.address).collect();
        let stays = library
            .symbols
            .iter()
            .map(|entry| match (entry.symbol.scope, entry.home) {
                (Scope::Local, _) => false,
                // The names of versions are absolute symbols.
                (_, SymbolValue::Undefined | SymbolValue::Absolute(_)) => true,
                // A library may know a copied variable by another of its names.
                (_, SymbolValue::At(address)) if copies.contains(&address) => true,
                _ => keep_only.is_none_or(|names| names.contains(&*entry.symbol.name)),
            });
        let mut exports = Exports {
            library,
            stays: stays.collect(),
        };
        let ordinary = library
            .relocations
            .iter()
            .map(|relocation| (relocation, true));
        for (relocation, may_bind) in ordinary.chain(
            library
                .call_relocations
                .iter()
                .map(|it| (it, rebinds_calls)),
        ) {
            let is_global = library.symbols[relocation.symbol].symbol.scope != Scope::Local;
            exports.stays[relocation.symbol] |=
                is_global && !(may_bind && exports.own_target(relocation).is_some());
        }
        exports
    }

    pub fn stays(&self, symbol: usize) -> bool {
        self.stays[symbol]
    }

    fn numbers(&self) -> &'static DynamicRelocations {
        &self.library.arch.loader().relocations
    }

    /// What the relocation adds to its symbol's address, if it asks for just that.
    pub fn offset(&self, relocation: &LoaderRelocation) -> Option<i64> {
        let (numbers, explicit) = (self.numbers(), self.library.arch.loader().explicit_addends);
        if relocation.symbol == 0 {
            return None;
        }
        if [numbers.got, numbers.jump_slot].contains(&relocation.number) {
            // Loaders disagree on whether a slot's addend counts.
            return (!explicit || relocation.addend == 0).then_some(0);
        }
        (relocation.number == numbers.absolute).then_some(relocation.addend)
    }

    /// What the relocation yields if the loader finds this library's own definition.
    fn own_target(&self, relocation: &LoaderRelocation) -> Option<u64> {
        let entry = &self.library.symbols[relocation.symbol];
        let SymbolValue::At(address) = entry.home else {
            return None;
        };
        if entry.symbol.kind == SymbolKind::Ifunc {
            return None;
        }
        Some(address.wrapping_add_signed(self.offset(relocation)?))
    }

    /// The address in this library that the relocation yields in the output, if no lookup decides
    /// that.
    pub fn bound_target(&self, relocation: &LoaderRelocation) -> Option<u64> {
        if relocation.number == self.numbers().relative {
            return Some(relocation.addend as u64);
        }
        if self.stays[relocation.symbol] {
            None
        } else {
            self.own_target(relocation)
        }
    }
}
