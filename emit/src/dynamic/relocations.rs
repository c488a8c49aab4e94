//! Plans the dynamic relocations: which words of data and of the GOT the loader fills in, from
//! which table and in what order. The order matters because an ifunc resolver runs in the middle of
//! relocation, and may read relocated words.

use sotrim_cfg::{DataId, IdVec, KeptRelocation, Program, Ref, SymbolId, SymbolKind, Target};
use sotrim_elf::packing::{DynamicRelocation, aps2, pack_plain, relr};
use sotrim_isa::Via;
use sotrim_isa::stubs::LoaderAbi;

use crate::addresses::Addresses;
use crate::elf::Class;
use crate::linkage::{GotPart, GotSlot, Linkage, holds_pointer};
use crate::sections::SectionRole;
use crate::{Options, RelativePacking};

#[derive(Clone, Copy)]
enum WordPlace {
    Data(DataId, u32),
    /// A word of the slot with this index.
    Slot(usize, u8),
    /// An address of the input.
    Rigid(u64),
}

#[derive(Clone, Copy)]
enum WordValue {
    Number(i64),
    Of(Ref),
    /// The address in the PLT that the lazy slot with this number holds until it is bound.
    Unbound(usize),
}

/// In the order of the tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RelocationClass {
    /// The value is known at link time, so the word needs no relocation.
    Fixed,
    /// A relative relocation in RELR.
    Packed,
    Relative,
    Other(u32),
    /// Of an exported ifunc. The lookup runs its resolver, which may use any of the above.
    OwnIfunc(u32),
    /// Copied from a linked input, with its index in that file's table and its type.
    Kept(usize, u32),
    Lazy,
    KeptCall(usize, u32),
    /// The same as [`RelocationClass::OwnIfunc`], but outside APS2, which Android 9 to 14 apply
    /// before RELR.
    LateOwnIfunc(u32),
    /// A resolver may use anything else, so these come last.
    Ifunc,
}

#[derive(Clone, Copy)]
struct LoaderWord {
    place: WordPlace,
    kind: RelocationClass,
    symbol: Option<SymbolId>,
    value: WordValue,
}

pub struct RelocationPlan<'a> {
    program: &'a Program,
    options: &'a Options,
    linkage: &'a Linkage<'a>,
    loader: &'static LoaderAbi,
    words: Vec<LoaderWord>,
}

pub struct Encoded {
    pub tables: [(SectionRole, Vec<u8>); 3],
    /// What the file holds at each address.
    pub words: Vec<(u64, i64)>,
}

impl<'a> RelocationPlan<'a> {
    pub fn new(
        program: &'a Program,
        options: &'a Options,
        linkage: &'a Linkage<'a>,
    ) -> RelocationPlan<'a> {
        let loader = program.arch.loader();
        let mut relocations = RelocationPlan {
            program,
            options,
            linkage,
            loader,
            words: Vec::new(),
        };
        let word = u32::from(program.convention().pointer_size);
        for &id in &program.data_order {
            let data = &program.data[id];
            for fixup in data
                .fixups
                .iter()
                .filter(|fixup| holds_pointer(program, data, fixup))
            {
                let aligned =
                    data.align >= word && data.phase.wrapping_add(fixup.offset) % word == 0;
                let offset = fixup.to.offset.wrapping_add(fixup.to.addend.into());
                relocations.add_address(
                    WordPlace::Data(id, fixup.offset),
                    fixup.to.target,
                    offset,
                    aligned,
                );
            }
        }
        for &id in &program.interface.copies {
            if let Some(Target::Data(data)) = program.symbols[id].definition.map(|to| to.target) {
                relocations.add(
                    WordPlace::Data(data, 0),
                    RelocationClass::Other(loader.relocations.copy),
                    Target::Symbol(id),
                    WordValue::Number(0),
                );
            }
        }
        let mut lazy = 0;
        for (index, slot) in linkage.slots.iter().enumerate() {
            if slot.part == GotPart::Lazy {
                relocations.add(
                    WordPlace::Slot(index, 0),
                    RelocationClass::Lazy,
                    slot.key.target,
                    WordValue::Unbound(lazy),
                );
                lazy += 1;
            } else if slot.part != GotPart::Rigid {
                relocations.add_slot(index, slot);
            }
        }
        if let Some(rigid) = &program.rigid {
            relocations.keep(&rigid.relocations, RelocationClass::Kept);
            relocations.keep(&rigid.call_relocations, RelocationClass::KeptCall);
        }
        relocations
    }

    fn keep(&mut self, kept: &[KeptRelocation], kind: fn(usize, u32) -> RelocationClass) {
        self.words
            .extend(kept.iter().enumerate().map(|(index, kept)| LoaderWord {
                place: WordPlace::Rigid(kept.address),
                kind: kind(index, kept.number),
                symbol: kept.symbol,
                value: WordValue::Number(kept.addend),
            }));
    }

    fn add(&mut self, place: WordPlace, kind: RelocationClass, target: Target, value: WordValue) {
        self.words.push(LoaderWord {
            place,
            kind,
            symbol: self.linkage.looked_up(target),
            value,
        });
    }

    fn add_address(&mut self, place: WordPlace, target: Target, offset: i64, aligned: bool) {
        let numbers = &self.loader.relocations;
        let packed = aligned && self.options.relative_packing != RelativePacking::None;
        let calls_only = matches!(place, WordPlace::Slot(index, _) if self.linkage.slots[index].key.via == Via::Call);
        let (kind, value) = match target {
            Target::Absolute => (RelocationClass::Fixed, WordValue::Number(offset)),
            _ if self.linkage.looked_up(target).is_some() => {
                let whole_slot = matches!(place, WordPlace::Slot(..)) && offset == 0;
                let number = if whole_slot {
                    numbers.got
                } else {
                    numbers.absolute
                };
                let is_ifunc = matches!(target, Target::Symbol(id) if self.program.symbols[id].kind == SymbolKind::Ifunc);
                let packs_both = self.options.android_packing
                    && self.options.relative_packing != RelativePacking::None;
                let kind = match (is_ifunc, packs_both) {
                    (false, _) => RelocationClass::Other(number),
                    (true, false) => RelocationClass::OwnIfunc(number),
                    (true, true) => RelocationClass::LateOwnIfunc(number),
                };
                (kind, WordValue::Number(offset))
            }
            Target::Symbol(ifunc) if calls_only || !self.linkage.symbols[ifunc].canonical => (
                RelocationClass::Ifunc,
                self.program.symbols[ifunc]
                    .definition
                    .map_or(WordValue::Number(0), WordValue::Of),
            ),
            _ => (
                if packed {
                    RelocationClass::Packed
                } else {
                    RelocationClass::Relative
                },
                WordValue::Of(Ref::new(target, offset, Via::Direct)),
            ),
        };
        self.add(place, kind, target, value);
    }

    fn add_slot(&mut self, index: usize, slot: &GotSlot) {
        let numbers = &self.loader.relocations;
        let (target, offset) = (slot.key.target, slot.key.offset);
        let (first, second) = (WordPlace::Slot(index, 0), WordPlace::Slot(index, 1));
        let imported = self.linkage.looked_up(target).is_some();
        let in_block = if imported {
            WordValue::Number(offset)
        } else {
            WordValue::Of(Ref::new(target, offset, Via::TlsDtpOffset))
        };
        match slot.key.via {
            Via::TlsLocalDynamic => self.add(
                first,
                RelocationClass::Other(numbers.tls_module),
                target,
                WordValue::Number(0),
            ),
            Via::TlsGeneralDynamic => {
                self.add(
                    first,
                    RelocationClass::Other(numbers.tls_module),
                    target,
                    WordValue::Number(0),
                );
                self.add(
                    second,
                    if imported {
                        RelocationClass::Other(numbers.tls_block_offset)
                    } else {
                        RelocationClass::Fixed
                    },
                    target,
                    in_block,
                );
            }
            Via::TlsDescriptor => self.add(
                first,
                RelocationClass::Other(numbers.tls_descriptor),
                target,
                in_block,
            ),
            Via::TlsInitialExec => self.add(
                first,
                RelocationClass::Other(numbers.tls_thread_offset),
                target,
                in_block,
            ),
            _ => self.add_address(first, target, offset, true),
        }
    }

    pub fn has_packed(&self) -> bool {
        self.words
            .iter()
            .any(|word| word.kind == RelocationClass::Packed)
    }

    /// How many relative relocations the plain table starts with.
    pub fn relative_count(&self) -> usize {
        self.words
            .iter()
            .filter(|word| word.kind == RelocationClass::Relative)
            .count()
    }

    /// `unbound` has the first value of each lazy slot.
    pub fn encode(
        &self,
        addresses: &Addresses,
        indices: &IdVec<SymbolId, u32>,
        unbound: &[u64],
        class: Class,
    ) -> Encoded {
        let (numbers, explicit) = (&self.loader.relocations, self.loader.explicit_addends);
        let mut entries = Vec::new();
        let mut words = Vec::new();
        for word in &self.words {
            let address = match word.place {
                WordPlace::Data(id, offset) => addresses.data[id] + u64::from(offset),
                WordPlace::Slot(index, part) => {
                    addresses.slot(&self.linkage.slots[index]) + u64::from(part) * class.word
                }
                WordPlace::Rigid(address) => address + addresses.sections.slide(),
            };
            let value = match word.value {
                WordValue::Number(number) => number,
                WordValue::Of(to) => addresses.of(&to),
                WordValue::Unbound(number) => {
                    unbound.get(number).map_or(0, |&address| address as i64)
                }
            };
            let (number, in_place) = match word.kind {
                RelocationClass::Fixed | RelocationClass::Packed => (0, true),
                RelocationClass::Lazy => (numbers.jump_slot, true),
                RelocationClass::Relative => (numbers.relative, !explicit),
                RelocationClass::Other(number)
                | RelocationClass::OwnIfunc(number)
                | RelocationClass::LateOwnIfunc(number) => (number, !explicit),
                // An addend that is stored in place is among the image's bytes.
                RelocationClass::Kept(_, number) | RelocationClass::KeptCall(_, number) => {
                    (number, false)
                }
                RelocationClass::Ifunc => (numbers.ifunc, !explicit),
            };
            let is_applied =
                word.kind == RelocationClass::Relative && self.options.apply_relocations;
            if (in_place || is_applied) && value != 0 {
                let skipped = if number == numbers.tls_descriptor {
                    self.loader.descriptor_addend_word
                } else {
                    0
                };
                words.push((address + u64::from(skipped) * class.word, value));
            }
            let symbol = word.symbol.map_or(0, |symbol| indices[symbol]);
            entries.push((
                word.kind,
                DynamicRelocation {
                    address,
                    number,
                    symbol,
                    addend: if in_place { 0 } else { value },
                },
            ));
        }
        // The loader looks a symbol up once for a run of relocations. Lazy ones keep the order of
        // their slots.
        entries.sort_unstable_by_key(|&(kind, entry)| {
            (
                kind,
                if kind == RelocationClass::Lazy {
                    0
                } else {
                    entry.symbol
                },
                entry.address,
            )
        });
        let of_kinds = |wanted: &dyn Fn(RelocationClass) -> bool| -> Vec<DynamicRelocation> {
            entries
                .iter()
                .filter(|(kind, _)| wanted(*kind))
                .map(|(_, entry)| *entry)
                .collect()
        };
        // A resolver may call through a lazy slot, and older Android loaders take no ifunc from a
        // packed table.
        let late = (!unbound.is_empty() && self.loader.resolves_ifuncs_late)
            || self.options.android_packing;
        let is_late = |kind| {
            matches!(
                kind,
                RelocationClass::Lazy
                    | RelocationClass::KeptCall(..)
                    | RelocationClass::LateOwnIfunc(_)
            ) || (late && kind == RelocationClass::Ifunc)
        };
        let packed = of_kinds(&|kind| kind == RelocationClass::Packed);
        let early = of_kinds(&|kind| kind >= RelocationClass::Relative && !is_late(kind));
        let encode_early = if self.options.android_packing {
            aps2::pack
        } else {
            pack_plain
        };
        let tables = [
            (
                SectionRole::PackedRelatives,
                relr::pack(class, packed.iter().map(|entry| entry.address)),
            ),
            (
                SectionRole::Relocations,
                encode_early(class, explicit, &early),
            ),
            (
                SectionRole::LazyRelocations,
                pack_plain(class, explicit, &of_kinds(&is_late)),
            ),
        ];
        Encoded { tables, words }
    }
}
