//! Works out the value that each reference must have, and compares it with a field or a relocated
//! word of the file.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{BlockId, Marker, Program, Ref, Scope, SymbolId, SymbolKind, TableId, Target};
use sotrim_emit::{Layout, Options, PlacedBlock, PlacedSlot, PlacedTable, Stub};
use sotrim_isa::{Base, Via};

use crate::file::loaded::LoadedFile;
use crate::file::machine::FieldValue;
use crate::file::relocations::{self, FoundRelocation, FoundRelocations, RelocationMeaning};
use crate::file::rigid;
use crate::file::symbols::FoundSymbols;
use crate::file::{Blame, CheckResult, Error};

pub struct Checker<'a> {
    pub program: &'a Program,
    pub layout: &'a Layout,
    pub options: &'a Options,
    pub file: &'a LoadedFile<'a>,
    pub relocations: FoundRelocations,
    pub symbols: FoundSymbols<'a>,
    /// How far a rigid image has moved.
    pub slide: u64,
    /// The addresses of the relocations that it kept, and of those that copy a variable, sorted.
    pub kept: Vec<u64>,
    slots: FxHashMap<(Via, Target, i64), u64>,
    stubs: FxHashMap<SymbolId, Stub>,
    thunks: FxHashSet<u64>,
}

fn slot_key(via: Via, target: Target, offset: i64) -> (Via, Target, i64) {
    if via == Via::TlsLocalDynamic {
        (via, Target::Absolute, 0)
    } else {
        (via, target, offset)
    }
}

impl<'a> Checker<'a> {
    pub fn new(
        program: &'a Program,
        layout: &'a Layout,
        options: &'a Options,
        file: &'a LoadedFile<'a>,
    ) -> CheckResult<Self> {
        let relocations = relocations::read(file)?;
        // In a rigid image, each relocation is compared with the input's.
        if program.rigid.is_none()
            && let Some((address, _)) = relocations
                .iter()
                .find(|(_, found)| found.kind == RelocationMeaning::Unknown)
        {
            return Err(format!("the relocation at {address:#x} has an unknown type").into());
        }
        let highest = relocations
            .values()
            .map(|relocation| relocation.symbol)
            .max()
            .unwrap_or(0);
        let slide = rigid::slide(program, layout)?;
        let mut kept = rigid::kept_addresses(program, slide);
        let copies = program.interface.copies.iter();
        kept.extend(
            copies.filter_map(|&id| match program.symbols[id].definition?.target {
                Target::Data(data) => layout.data[data],
                _ => None,
            }),
        );
        kept.sort_unstable();
        Ok(Checker {
            slide,
            kept,
            program,
            layout,
            options,
            file,
            relocations,
            symbols: FoundSymbols::read(file, highest)?,
            slots: layout
                .slots
                .iter()
                .map(|slot| (slot_key(slot.via, slot.target, slot.offset), slot.address))
                .collect(),
            stubs: layout
                .stubs
                .iter()
                .map(|stub| (stub.symbol, *stub))
                .collect(),
            thunks: layout
                .thunks
                .iter()
                .map(|thunk| thunk.span.address)
                .collect(),
        })
    }

    pub fn block(&self, id: BlockId) -> CheckResult<&'a PlacedBlock> {
        Ok(self
            .layout
            .blocks
            .get(id)
            .and_then(Option::as_ref)
            .ok_or_else(|| format!("{id:?} has no address"))?)
    }

    pub fn table(&self, id: TableId) -> CheckResult<PlacedTable> {
        Ok(self
            .layout
            .tables
            .get(id)
            .copied()
            .flatten()
            .ok_or_else(|| format!("{id:?} has no address"))?)
    }

    pub fn marker(&self, marker: Marker) -> CheckResult<u64> {
        Ok(self
            .layout
            .marker(marker)
            .ok_or_else(|| format!("{marker:?} has no address"))?)
    }

    /// The PLT entry that stands for a symbol's address, if one does.
    pub fn canonical_stub(&self, id: SymbolId) -> Option<u64> {
        self.stubs
            .get(&id)
            .filter(|stub| stub.canonical)
            .map(|stub| stub.address)
    }

    /// The address of something that the loader does not look up.
    pub fn address(&self, target: Target, offset: i64) -> CheckResult<u64> {
        let start = match target {
            Target::Block(id) => {
                let set = self.program.functions[self.program.blocks[id].function].set;
                self.block(id)?.address | u64::from(set.address_tag())
            }
            Target::Data(id) => self
                .layout
                .data
                .get(id)
                .copied()
                .flatten()
                .ok_or("its data has no address")?,
            Target::Table(id) => self.table(id)?.address,
            Target::TableBase(id) => self.table(id)?.base,
            Target::Marker(marker) => self.marker(marker)?,
            Target::Absolute => 0,
            Target::Symbol(id) => {
                let name = &self.program.symbols[id].name;
                self.canonical_stub(id)
                    .ok_or_else(|| format!("only the loader knows the address of {name}"))?
            }
        };
        Ok(start.wrapping_add_signed(offset) & self.file.pointer_mask())
    }

    pub fn block_offset(&self, target: Target, offset: i64) -> CheckResult<u64> {
        if let Target::Symbol(id) = target {
            let definition = self.program.symbols[id]
                .definition
                .ok_or("the variable is in another module")?;
            return self.block_offset(definition.target, definition.offset + offset);
        }
        Ok(self
            .address(target, offset)?
            .wrapping_sub(self.marker(Marker::TlsStart)?)
            & self.file.pointer_mask())
    }

    pub fn value(&self, to: &Ref) -> CheckResult<u64> {
        let found = match (to.via, to.target) {
            (Via::Call, Target::Symbol(id)) => self
                .stubs
                .get(&id)
                .ok_or("its callee has no PLT entry")?
                .address
                .wrapping_add_signed(to.offset),
            (Via::Direct | Via::Call, target) => self.address(target, to.offset)?,
            (Via::TlsDtpOffset, target) => self.block_offset(target, to.offset)?,
            (Via::TlsLocalExec, target) => self.thread_offset(target, to.offset)?,
            (via, target) => *self
                .slots
                .get(&slot_key(via, target, to.offset))
                .ok_or("its operand has no slot")?,
        };
        let anchor = to.anchor.map_or(Ok(0), |anchor| {
            self.block(anchor).map(|placed| placed.address)
        })?;
        Ok(found
            .wrapping_add_signed(to.addend.into())
            .wrapping_sub(anchor))
    }

    /// Checks what a field shows against the reference that it is for.
    pub fn matches(&self, shown: FieldValue, to: &Ref, base: Base) -> CheckResult {
        match shown {
            FieldValue::Nothing => Ok(()),
            FieldValue::Destination(mut address) => {
                let expected = self.value(to)? & self.file.pointer_mask();
                let tag = u64::from(self.program.arch.inst_set().address_tag());
                for _ in 0..self.thunks.len() {
                    if address == expected || !self.thunks.contains(&(address & !tag)) {
                        break;
                    }
                    address = self.file.machine.thunk(self.file, address)?;
                }
                require!(
                    address == expected,
                    "it goes to {address:#x}, not to {expected:#x}"
                );
                Ok(())
            }
            FieldValue::DestinationIn(slot) => {
                require!(
                    to.addend == 0,
                    "it goes through a slot, which drops its addend"
                );
                self.holds_callee(slot, to.target, to.offset)
            }
            FieldValue::Half {
                value,
                shift,
                place,
            } => {
                let expected =
                    self.value(to)?
                        .wrapping_sub(if base == Base::Place { place } else { 0 })
                        >> shift
                        & 0xffff;
                require!(
                    value == expected,
                    "its operand is {value:#x}, not {expected:#x}"
                );
                Ok(())
            }
            FieldValue::Table(width, value) => {
                self.matches(FieldValue::Width(width), to, base)?;
                self.matches(
                    FieldValue::Number {
                        value,
                        mask: u64::MAX,
                    },
                    to,
                    base,
                )
            }
            FieldValue::Width(width) => {
                let Target::Table(table) = to.target else {
                    return Err("it loads from no table".into());
                };
                require!(
                    self.table(table)?.width == width,
                    "it loads {width} bytes, which its table's entries are not"
                );
                Ok(())
            }
            FieldValue::Number { value, mask } => {
                let origin = match (base, to.target) {
                    (Base::Zero, Target::TableBase(table)) if to.anchor.is_none() => {
                        self.table(table)?.address
                    }
                    (Base::Got, _) => self.marker(Marker::Got)?,
                    (Base::GotPage, _) => self.marker(Marker::Got)? & !0xfff,
                    (Base::Zero | Base::Place | Base::PlacePage, _) => 0,
                };
                let mask = mask & self.file.pointer_mask();
                let (value, expected) = (value & mask, self.value(to)?.wrapping_sub(origin) & mask);
                require!(
                    value == expected,
                    "its operand is {value:#x}, not {expected:#x}"
                );
                Ok(())
            }
        }
    }

    pub fn relocated(
        &self,
        address: u64,
        kinds: &[RelocationMeaning],
        symbol: Option<SymbolId>,
        addend: u64,
    ) -> CheckResult {
        let found = self
            .relocations
            .get(&address)
            .ok_or_else(|| format!("{address:#x} has no relocation"))?;
        let FoundRelocation {
            kind,
            symbol: index,
            addend: actual,
            ..
        } = *found;
        let addend = addend & self.file.pointer_mask();
        require!(
            kinds.contains(&kind),
            "the relocation at {address:#x} is {kind:?}, not {:?}",
            kinds[0]
        );
        require!(
            actual == addend,
            "the relocation at {address:#x} adds {actual:#x}, not {addend:#x}"
        );
        match symbol {
            Some(id) => self.symbols.same(index, &self.program.symbols[id]),
            None if index == 0 => Ok(()),
            None => Err(format!("the relocation at {address:#x} has a symbol").into()),
        }
    }

    pub fn constant(&self, address: u64, expected: u64) -> CheckResult {
        require!(
            !self.relocations.contains_key(&address),
            "the constant at {address:#x} has a relocation"
        );
        let actual = self.file.pointer(address)?;
        require!(
            actual == expected,
            "{address:#x} holds {actual:#x}, not {expected:#x}"
        );
        Ok(())
    }

    /// The resolver of an ifunc that nothing can replace.
    fn resolver(&self, target: Target) -> Option<Ref> {
        let Target::Symbol(id) = target else {
            return None;
        };
        let symbol = &self.program.symbols[id];
        if symbol.kind == SymbolKind::Ifunc && symbol.scope != Scope::Preemptible {
            symbol.definition
        } else {
            None
        }
    }

    fn holds_result(&self, address: u64, resolver: Ref, offset: i64) -> CheckResult {
        require!(offset == 0, "an ifunc's address cannot take an offset");
        self.relocated(
            address,
            &[RelocationMeaning::Indirect],
            None,
            self.address(resolver.target, resolver.offset)?,
        )
    }

    /// Checks that the word at `address` is the target's address once the library is loaded.
    pub fn holds_address(&self, address: u64, target: Target, offset: i64) -> CheckResult {
        match target {
            Target::Absolute => self.constant(address, offset as u64 & self.file.pointer_mask()),
            Target::Symbol(id) if self.canonical_stub(id).is_none() => {
                match self.resolver(target) {
                    Some(resolver) => self.holds_result(address, resolver, offset),
                    None if offset == 0 => self.relocated(
                        address,
                        &[RelocationMeaning::Address, RelocationMeaning::GlobalData],
                        Some(id),
                        0,
                    ),
                    None => self.relocated(
                        address,
                        &[RelocationMeaning::Address],
                        Some(id),
                        offset as u64,
                    ),
                }
            }
            _ => self.relocated(
                address,
                &[RelocationMeaning::Relative],
                None,
                self.address(target, offset)?,
            ),
        }
    }

    /// Checks that a jump through the word at `address` runs the target.
    fn holds_callee(&self, address: u64, target: Target, offset: i64) -> CheckResult {
        if let Some(resolver) = self.resolver(target) {
            return self.holds_result(address, resolver, offset);
        }
        match (target, self.relocations.get(&address)) {
            (
                Target::Symbol(id),
                Some(FoundRelocation {
                    kind: RelocationMeaning::JumpSlot,
                    ..
                }),
            ) => {
                let lazy = self.file.pointer(address)?;
                require!(
                    self.binds_now()
                        || self
                            .file
                            .segment(lazy, 1)
                            .is_ok_and(|load| load.is_executable())
                            && lazy != 0,
                    "the slot at {address:#x} is bound lazily, but does not lead to code"
                );
                self.relocated(
                    address,
                    &[RelocationMeaning::JumpSlot],
                    Some(id),
                    offset as u64,
                )
            }
            _ => self.holds_address(address, target, offset),
        }
    }

    /// Checks a word that holds a thread-local variable's offset in its module's block.
    pub fn holds_block_offset(&self, address: u64, target: Target, offset: i64) -> CheckResult {
        match target {
            Target::Symbol(id) if self.relocations.contains_key(&address) => self.relocated(
                address,
                &[RelocationMeaning::TlsBlockOffset],
                Some(id),
                offset as u64,
            ),
            _ => self.constant(address, self.block_offset(target, offset)?),
        }
    }

    pub fn holds_thread_local(
        &self,
        address: u64,
        kind: RelocationMeaning,
        target: Target,
        offset: i64,
    ) -> CheckResult {
        match target {
            Target::Symbol(id) => self.relocated(address, &[kind], Some(id), offset as u64),
            _ => self.relocated(address, &[kind], None, self.block_offset(target, offset)?),
        }
    }

    pub fn slot_size(&self, slot: &PlacedSlot) -> u64 {
        let is_pair = matches!(
            slot.via,
            Via::TlsGeneralDynamic | Via::TlsLocalDynamic | Via::TlsDescriptor
        );
        self.file.pointer_size() * if is_pair { 2 } else { 1 }
    }

    fn slot(
        &self,
        &PlacedSlot {
            via,
            target,
            offset,
            address,
        }: &PlacedSlot,
    ) -> CheckResult {
        let second = address + self.file.pointer_size();
        require!(address % self.file.pointer_size() == 0, "it is not aligned");
        match (via, target) {
            (Via::Got, _) => self.holds_address(address, target, offset),
            (Via::Call, _) => self.holds_callee(address, target, offset),
            (Via::TlsGeneralDynamic, Target::Symbol(id)) => {
                self.relocated(address, &[RelocationMeaning::TlsModule], Some(id), 0)?;
                self.relocated(
                    second,
                    &[RelocationMeaning::TlsBlockOffset],
                    Some(id),
                    offset as u64,
                )
            }
            (Via::TlsGeneralDynamic | Via::TlsLocalDynamic, _) => {
                self.relocated(address, &[RelocationMeaning::TlsModule], None, 0)?;
                self.constant(
                    second,
                    if via == Via::TlsGeneralDynamic {
                        self.block_offset(target, offset)?
                    } else {
                        0
                    },
                )
            }
            (Via::TlsDescriptor, _) => {
                self.holds_thread_local(address, RelocationMeaning::TlsDescriptor, target, offset)
            }
            (Via::TlsInitialExec, _) => {
                self.holds_thread_local(address, RelocationMeaning::TlsThreadOffset, target, offset)
            }
            (Via::Direct | Via::TlsDtpOffset | Via::TlsLocalExec, _) => {
                Err(format!("{via:?} has no slot").into())
            }
        }
    }

    /// Checks the GOT and the PLT, so that other checks may take their addresses at their word.
    pub fn slots(&self) -> Result<(), Error> {
        for slot in &self.layout.slots {
            self.slot(slot)
                .blame(|| format!("the GOT slot at {:#x}", slot.address))?;
        }
        self.layout.stubs.iter().try_for_each(|stub| {
            let slot =
                self.file
                    .machine
                    .stub(self.file, stub.address, self.layout.marker(Marker::Got));
            let checked =
                slot.and_then(|slot| self.holds_callee(slot, Target::Symbol(stub.symbol), 0));
            checked.blame(|| {
                format!(
                    "the PLT entry of {}",
                    self.program.symbols[stub.symbol].name
                )
            })
        })
    }
}
