//! What the entries of the PLT lead to. The PLT itself is made anew, with its slots where the old
//! ones were.

use std::ops::Range;

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_cfg::{Id, Ref, SymbolId, Target};
use sotrim_isa::Via;
use sotrim_isa::linked::LinkedCode;

use crate::recover::error::{Attempt, require};
use crate::recover::exports::Exports;
use crate::recover::model::resolvers;
use crate::recover::places::Places;
use crate::recover::read::{InputLibrary, LinkedSection};

/// The words before the first slot, which belong to the loader.
const RESERVED_WORDS: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub enum PltTarget {
    /// The library's own function at this address, which calls can now go straight to.
    Own(u64),
    Symbol(SymbolId),
}

impl PltTarget {
    /// The operand of a call of it.
    pub fn reference(self, places: &Places) -> Ref {
        match self {
            PltTarget::Own(address) => Ref {
                via: Via::Call,
                ..places.reference(address)
            },
            PltTarget::Symbol(symbol) => Ref::new(Target::Symbol(symbol), 0, Via::Call),
        }
    }
}

pub struct PltTargets<'a> {
    library: &'a InputLibrary<'a>,
    machine: &'static dyn LinkedCode,
    got: u64,
    /// The PLT's part of the GOT, which the new PLT takes over.
    pub free_slots: Range<u64>,
    by_slot: FxHashMap<u64, PltTarget>,
}

pub fn is_plt(section: &LinkedSection) -> bool {
    matches!(section.name, b".plt" | b".plt.got" | b".plt.sec" | b".iplt")
}

impl<'a> PltTargets<'a> {
    pub fn new(library: &'a InputLibrary, exports: &Exports) -> Attempt<PltTargets<'a>> {
        let machine = library.arch.machine().linked_code;
        let numbers = &library.arch.loader().relocations;
        // GNU ld lets code load an ifunc's address from its slot here, and a scan does not see a
        // load through a page. Such slots come last, and stay.
        let frees_ifuncs = !machine.splits_addresses();
        let indexed = library.call_relocations.iter().filter(|it| {
            it.number == numbers.jump_slot || (it.number == numbers.ifunc && frees_ifuncs)
        });
        let (start, word) = (
            library.tag(elf::DT_PLTGOT).unwrap_or(0),
            library.word_size(),
        );
        let count = indexed.clone().count() as u64;
        let free_slots = if count == 0 {
            0..0
        } else {
            start..start.saturating_add((RESERVED_WORDS + count) * word)
        };
        let is_in_row = |address: u64| {
            address >= start.saturating_add(RESERVED_WORDS * word) && free_slots.contains(&address)
        };
        let is_writable = library
            .load_of(start)
            .is_some_and(|load| load.flags & elf::PF_W.0 != 0);
        let is_usual = indexed.clone().all(|it| is_in_row(it.address))
            && start.is_multiple_of(word)
            && is_writable
            && library.bytes_at(free_slots.clone()).is_some();
        require!(
            count == 0 || is_usual,
            "the slots of its PLT are not in a row"
        );

        let mut by_slot: FxHashMap<_, _> = resolvers(library)
            .map(|(id, it)| (it.address, PltTarget::Symbol(id)))
            .collect();
        let slots = library
            .relocations
            .iter()
            .filter(|it| it.number == numbers.got)
            .chain(indexed);
        for relocation in slots.filter(|it| exports.offset(it) == Some(0)) {
            let callee = exports.bound_target(relocation).map_or(
                PltTarget::Symbol(SymbolId::new(relocation.symbol)),
                PltTarget::Own,
            );
            by_slot.insert(relocation.address, callee);
        }
        Ok(PltTargets {
            library,
            machine,
            got: library.got().unwrap_or(0),
            free_slots,
            by_slot,
        })
    }

    pub fn section_of(&self, address: u64) -> Option<&LinkedSection<'a>> {
        self.library
            .sections
            .iter()
            .find(|it| it.is_code() && it.range().contains(&address) && is_plt(it))
    }

    /// The slot that the entry at `address` jumps through, and what that holds.
    pub fn entry(&self, address: u64) -> Option<(u64, PltTarget)> {
        let section = self.section_of(address)?;
        let start = address & !u64::from(self.library.arch.inst_set().tag_mask());
        let code = section
            .bytes
            .get(start.checked_sub(section.address)? as usize..)?;
        let slot = self.machine.plt_slot(code, address, self.got)?;
        Some((slot, *self.by_slot.get(&slot)?))
    }
}
