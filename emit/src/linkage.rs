//! Walks every reference once, to find what the loader must be asked for: imports, GOT slots and
//! PLT entries.

use rustc_hash::FxHashMap;
use sotrim_cfg::{
    ActionsId, BlockId, Data, DataFixup, DataId, IdVec, Placement, Program, Protections, Ref,
    Rigid, Scope, SymbolId, SymbolKind, TableId, Target,
};
use sotrim_isa::{Base, Field, Fixup, Via};

use crate::describe::ReferenceSite;
use crate::elf::SHF_WRITE;
use crate::{Error, LoaderFlags, Options};

/// What a slot holds. `via` is [`Via::Call`] for a slot that only a PLT entry reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SlotKey {
    pub via: Via,
    pub target: Target,
    pub offset: i64,
}

impl SlotKey {
    pub fn of(to: &Ref) -> Option<SlotKey> {
        match to.via {
            Via::Got | Via::TlsGeneralDynamic | Via::TlsDescriptor | Via::TlsInitialExec => {
                Some(SlotKey {
                    via: to.via,
                    target: to.target,
                    offset: to.offset,
                })
            }
            Via::TlsLocalDynamic => Some(SlotKey {
                via: to.via,
                target: Target::Absolute,
                offset: 0,
            }),
            Via::Direct | Via::Call | Via::TlsDtpOffset | Via::TlsLocalExec => None,
        }
    }

    fn words(&self) -> u64 {
        if matches!(
            self.via,
            Via::TlsGeneralDynamic | Via::TlsDescriptor | Via::TlsLocalDynamic
        ) {
            2
        } else {
            1
        }
    }
}

/// The parts of the GOT.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GotPart {
    /// Slots that need bytes in the file.
    Stored,
    /// Slots that the loader fills without reading them, which take no room in the file.
    Zeroed,
    Lazy,
    /// Words of a [`Rigid`] image, which has relocations for them.
    Rigid,
}

#[derive(Clone, Copy, Debug)]
pub struct GotSlot {
    pub key: SlotKey,
    pub part: GotPart,
    /// Counted in words from the start of the part.
    pub index: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct PltStub {
    pub symbol: SymbolId,
    /// An index into [`Linkage::slots`].
    pub slot: usize,
    pub address_taken: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SymbolUse {
    pub referenced: bool,
    called: bool,
    stub_address_taken: bool,
    /// An ifunc whose address code computes without the GOT. Its PLT entry then has to be its
    /// address everywhere.
    pub canonical: bool,
    /// For an import, its place among [`Rigid::canonical_entries`].
    pub kept_entry: Option<u64>,
    /// An index into [`Linkage::stubs`].
    pub stub: Option<usize>,
}

/// The words before the first lazy slot, which belong to the loader.
const RESERVED_LAZY_WORDS: u64 = 3;

pub struct Linkage<'a> {
    program: &'a Program,
    pub symbols: IdVec<SymbolId, SymbolUse>,
    pub slots: Vec<GotSlot>,
    slot_indices: FxHashMap<SlotKey, usize>,
    got_words: [u64; 3],
    /// Lazy ones first.
    pub stubs: Vec<PltStub>,
    /// The jump tables that something refers to, each once.
    pub tables: Vec<TableId>,
    /// Whether exception tables reach their types through slots. A table has one encoding for all
    /// of them.
    pub indirect_types: bool,
    /// Whether any lifted call has a handler.
    pub has_handlers: bool,
    pub has_block: IdVec<BlockId, bool>,
    pub has_data: IdVec<DataId, bool>,
}

impl<'a> Linkage<'a> {
    pub fn new(program: &'a Program, options: &Options) -> Result<Linkage<'a>, Error> {
        let mut linkage = Linkage {
            program,
            symbols: program.symbols.side_table(SymbolUse::default()),
            slots: Vec::new(),
            slot_indices: FxHashMap::default(),
            got_words: [0; 3],
            stubs: Vec::new(),
            tables: Vec::new(),
            indirect_types: false,
            has_handlers: false,
            has_block: program.blocks.side_table(false),
            has_data: program.data.side_table(false),
        };
        for block in program.block_order() {
            linkage.has_block[block] = true;
        }
        for &data in &program.data_order {
            linkage.has_data[data] = true;
        }
        if let Some(rigid) = &program.rigid {
            linkage.scan_rigid(rigid);
        }
        linkage.scan_code()?;
        for &id in &program.data_order {
            linkage.scan_data(id)?;
        }
        linkage.scan_interface()?;
        linkage.scan_tables()?;
        linkage.make_stubs(options);
        linkage.place_slots();
        Ok(linkage)
    }

    pub fn slot(&self, key: &SlotKey) -> &GotSlot {
        &self.slots[self.slot_indices[key]]
    }

    pub fn got_words(&self, part: GotPart) -> u64 {
        self.got_words[part as usize]
    }

    pub fn guarded(&self) -> bool {
        self.program
            .protections
            .contains(Protections::BRANCH_TARGETS)
    }

    /// The symbol, if the loader looks it up. Any other that a reference names is an ifunc of this
    /// library.
    pub fn looked_up(&self, target: Target) -> Option<SymbolId> {
        let Target::Symbol(id) = target else {
            return None;
        };
        let symbol = &self.program.symbols[id];
        (symbol.kind != SymbolKind::Ifunc
            || matches!(symbol.scope, Scope::Imported | Scope::Preemptible))
        .then_some(id)
    }

    pub fn is_placed(&self, target: Target) -> bool {
        match target {
            Target::Block(block) => self.has_block[block],
            Target::Data(data) => self.has_data[data],
            _ => true,
        }
    }

    /// How the unwind tables name a personality routine.
    pub fn personality(routine: Ref) -> Ref {
        if matches!(routine.target, Target::Symbol(_)) {
            Ref {
                via: Via::Got,
                ..routine
            }
        } else {
            routine
        }
    }

    fn scan_rigid(&mut self, rigid: &Rigid) {
        for &(symbol, address) in &rigid.canonical_entries {
            self.symbols[symbol].kept_entry = Some(address);
        }
        for &(to, address) in &rigid.slots {
            let slot = self.add_slot(
                SlotKey {
                    via: Via::Got,
                    target: to.target,
                    offset: to.offset,
                },
                GotPart::Rigid,
            );
            self.slots[slot].index = address / u64::from(self.program.convention().pointer_size);
        }
        for symbol in rigid
            .relocations
            .iter()
            .chain(&rigid.call_relocations)
            .filter_map(|kept| kept.symbol)
            .chain(rigid.canonical_entries.iter().map(|&(symbol, _)| symbol))
        {
            self.symbols[symbol].referenced = true;
        }
    }

    fn scan_code(&mut self) -> Result<(), Error> {
        let program = self.program;
        let mut users: IdVec<ActionsId, Option<ReferenceSite>> =
            program.actions.all().side_table(None);
        for id in program.block_order() {
            let block = &program.blocks[id];
            let holder = ReferenceSite::Function(block.function);
            for successor in block.next.into_iter().chain(block.landing_pads()) {
                self.note(holder, &Ref::branch(successor))?;
            }
            for inst in &block.insts {
                if let (Some(to), Some(fixup)) = (&inst.operand(), inst.op.fixup) {
                    self.note_static(holder, fixup, to, inst.op.flow.is_direct())?;
                }
                if let Some(actions) = inst.handler().actions() {
                    users[actions] = Some(holder);
                }
            }
        }
        let used = || {
            users
                .iter()
                .filter_map(|(id, &holder)| Some((holder?, &program.actions[id])))
        };
        self.has_handlers = used().next().is_some();
        let mut types = used().flat_map(|(_, actions)| actions.references().skip(1));
        self.indirect_types = program.arch.has_exception_index()
            || types.any(|to| matches!(to.target, Target::Symbol(_)));
        for (holder, actions) in used() {
            if program.arch.has_exception_index() {
                let fixup = Fixup {
                    field: Field::Word(4),
                    base: Base::Place,
                };
                self.note_static(
                    holder,
                    fixup,
                    &Ref {
                        via: Via::Call,
                        ..actions.personality
                    },
                    false,
                )?;
            } else {
                self.note(holder, &Linkage::personality(actions.personality))?;
            }
            for &to in actions.references().skip(1) {
                self.note(holder, &self.exception_type(to))?;
            }
        }
        Ok(())
    }

    /// How exception tables name a type.
    pub fn exception_type(&self, to: Ref) -> Ref {
        if self.indirect_types {
            Ref {
                via: Via::Got,
                ..to
            }
        } else {
            to
        }
    }

    fn scan_data(&mut self, id: DataId) -> Result<(), Error> {
        let program = self.program;
        let data = &program.data[id];
        for fixup in &data.fixups {
            let holder = ReferenceSite::Data(id, fixup.offset);
            if !program.is_loaded(data) {
                self.note(holder, &fixup.to)?;
            } else if !holds_pointer(program, data, fixup) {
                self.note_static(
                    holder,
                    fixup.fixup,
                    &fixup.to,
                    is_branch(program, data, fixup),
                )?;
            } else if is_writable(program, data) {
                self.note(
                    holder,
                    &Ref {
                        via: Via::Direct,
                        ..fixup.to
                    },
                )?;
            } else {
                return Err(holder.not_position_independent(program, &fixup.to));
            }
        }
        for frame in data.opaque.iter().flat_map(|opaque| &opaque.frames) {
            for to in frame
                .lsda
                .into_iter()
                .chain(frame.cie.personality.map(Linkage::personality))
            {
                self.note(ReferenceSite::Data(id, frame.offset), &to)?;
            }
        }
        Ok(())
    }

    /// Notes what the headers and the dynamic symbols name.
    fn scan_interface(&mut self) -> Result<(), Error> {
        let program = self.program;
        for routine in program.interface.routines().into_iter().flatten() {
            let fixup = Fixup {
                field: Field::Word(4),
                base: Base::Place,
            };
            self.note_static(
                ReferenceSite::Generated(".dynamic"),
                fixup,
                &Ref {
                    via: Via::Call,
                    ..routine
                },
                false,
            )?;
        }
        for (id, symbol) in program.symbols.iter() {
            let is_used_ifunc = self.symbols[id].referenced && symbol.scope == Scope::Local;
            if symbol.scope.is_exported() || is_used_ifunc {
                let holder = ReferenceSite::Generated(".dynsym");
                let undefined = || holder.dangling(program, &Ref::direct(Target::Symbol(id)));
                self.note(holder, &symbol.definition.ok_or_else(undefined)?)?;
            }
        }
        Ok(())
    }

    fn scan_tables(&mut self) -> Result<(), Error> {
        let program = self.program;
        self.tables.sort_unstable();
        self.tables.dedup();
        for table in self.tables.clone() {
            for &target in &program.tables[table].targets {
                self.note(
                    ReferenceSite::Generated("a jump table"),
                    &Ref::branch(target),
                )?;
            }
        }
        Ok(())
    }

    /// Notes a reference whose field is final when the file is written.
    fn note_static(
        &mut self,
        holder: ReferenceSite,
        fixup: Fixup,
        to: &Ref,
        branches: bool,
    ) -> Result<(), Error> {
        let program = self.program;
        let absolute = program.arch.stubs().is_absolute(fixup) && to.anchor.is_none();
        let fits = match (to.via, to.target) {
            _ if matches!(fixup.field, Field::None | Field::TableWidth) => true,
            (Via::TlsLocalExec, target) => {
                program.interface.interpreter.is_some()
                    && matches!(target, Target::Data(_) | Target::Marker(_))
            }
            (Via::TlsDtpOffset, Target::Symbol(symbol)) => {
                program.symbols[symbol].definition.is_some()
            }
            (Via::TlsDtpOffset, _) | (_, Target::TableBase(_)) => true,
            // An undefined weak symbol is zero. Code that tests its address does not compute it
            // like this.
            (Via::Direct | Via::Call, Target::Absolute) => {
                fixup.base == Base::Zero || to.offset.unsigned_abs() <= 8
            }
            _ if absolute => false,
            (Via::Direct, Target::Symbol(_)) => branches || self.looked_up(to.target).is_none(),
            _ => true,
        };
        if !fits {
            return Err(holder.not_position_independent(program, to));
        }
        if let (Via::Direct | Via::Call, Target::Symbol(symbol)) = (to.via, to.target) {
            let usage = &mut self.symbols[symbol];
            usage.called = true;
            usage.stub_address_taken |= !branches;
            usage.canonical |= !branches && to.via == Via::Direct;
        }
        self.note(holder, to)
    }

    fn note(&mut self, holder: ReferenceSite, to: &Ref) -> Result<(), Error> {
        if to.via != Via::TlsLocalDynamic {
            if !self.is_placed(to.target) || to.anchor.is_some_and(|anchor| !self.has_block[anchor])
            {
                return Err(holder.dangling(self.program, to));
            }
            match to.target {
                Target::Symbol(symbol) => self.symbols[symbol].referenced = true,
                Target::Table(table) | Target::TableBase(table) => self.tables.push(table),
                _ => {}
            }
        }
        if let Some(key) = SlotKey::of(to) {
            self.add_slot(key, GotPart::Stored);
        }
        Ok(())
    }

    fn add_slot(&mut self, key: SlotKey, part: GotPart) -> usize {
        *self.slot_indices.entry(key).or_insert_with(|| {
            self.slots.push(GotSlot {
                key,
                part,
                index: 0,
            });
            self.slots.len() - 1
        })
    }

    fn make_stubs(&mut self, options: &Options) {
        for symbol in self.program.symbols.ids() {
            let usage = self.symbols[symbol];
            if !usage.called {
                continue;
            }
            let target = Target::Symbol(symbol);
            let key = SlotKey {
                via: Via::Got,
                target,
                offset: 0,
            };
            // A function whose address is loaded is bound at once anyway, so its calls can use that
            // slot.
            let slot = match self.slot_indices.get(&key) {
                Some(&slot) if !usage.canonical => slot,
                _ => {
                    let lazy = !options.flags.contains(LoaderFlags::NOW)
                        && self.looked_up(target).is_some()
                        && !self.program.symbols[symbol].variant_call;
                    self.add_slot(
                        SlotKey {
                            via: Via::Call,
                            ..key
                        },
                        if lazy { GotPart::Lazy } else { GotPart::Stored },
                    )
                }
            };
            self.stubs.push(PltStub {
                symbol,
                slot,
                address_taken: usage.stub_address_taken,
            });
        }
        self.stubs
            .sort_by_key(|stub| self.slots[stub.slot].part != GotPart::Lazy);
        for (index, stub) in self.stubs.iter().enumerate() {
            self.symbols[stub.symbol].stub = Some(index);
        }
    }

    fn place_slots(&mut self) {
        for index in 0..self.slots.len() {
            let GotSlot { key, mut part, .. } = self.slots[index];
            if part == GotPart::Rigid {
                continue;
            }
            let filled = key.via == Via::TlsLocalDynamic
                || (self.looked_up(key.target).is_some() && key.offset == 0);
            if part == GotPart::Stored && filled {
                part = GotPart::Zeroed;
            }
            let words = &mut self.got_words[part as usize];
            if part == GotPart::Lazy {
                *words = RESERVED_LAZY_WORDS.max(*words);
            }
            self.slots[index] = GotSlot {
                key,
                part,
                index: *words,
            };
            *words += key.words();
        }
    }
}

/// Whether the fixup is a whole address, which the loader has to fill in.
pub fn holds_pointer(program: &Program, data: &Data, fixup: &DataFixup) -> bool {
    let to = &fixup.to;
    fixup.fixup
        == Fixup {
            field: Field::Word(program.convention().pointer_size),
            base: Base::Zero,
        }
        && matches!(to.via, Via::Direct | Via::Call)
        && to.target != Target::Absolute
        && to.anchor.is_none()
        && program.is_loaded(data)
}

pub fn is_branch(program: &Program, data: &Data, fixup: &DataFixup) -> bool {
    data.opaque.is_some()
        && matches!(fixup.to.via, Via::Direct | Via::Call)
        && data.contents.bytes().is_some_and(|code| {
            program
                .arch
                .stubs()
                .is_branch(fixup.fixup, code, fixup.offset as usize)
        })
}

fn is_writable(program: &Program, data: &Data) -> bool {
    match data.placement {
        Placement::Code | Placement::ReadOnly | Placement::String => false,
        Placement::Named(section) => program.sections[section].flags & SHF_WRITE != 0,
        _ => true,
    }
}
