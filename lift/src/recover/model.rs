//! Builds the program of a linked library: its image, symbols and relocations. [`super::code`] adds
//! the code that moves.

use std::ops::Range;

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_cfg::{
    Binding, Contents, Data, DataFixup, DataId, Id, Identity, Input, InputId, KeptRelocation,
    NamedSection, Opaque, Origin, OriginRange, OutputKind, Placement, Producer, Program, Ref,
    Rigid, RigidCode, Scope, Span, Symbol, SymbolId, SymbolKind, Target, Version, Visibility,
};
use sotrim_isa::{Base, Field, Fixup, Via};

use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::exports::Exports;
use crate::recover::image::{self, ImagePart};
use crate::recover::places::{Places, within};
use crate::recover::read::{InputLibrary, LoaderRelocation, SymbolValue, notes};
use crate::recover::unloaded;

/// What becomes of a linked library's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CodeIs {
    /// It is part of the rigid image, and keeps its bytes and addresses.
    Kept,
    /// It is cut into functions, which may move and change.
    Lifted,
}

pub struct Model<'a> {
    pub library: &'a InputLibrary<'a>,
    pub code: CodeIs,
    pub program: Program,
    pub places: Places,
    pub parts: Vec<(ImagePart<'a>, DataId)>,
    /// What the loader stores in each word that holds an address.
    pub pointers: FxHashMap<u64, Ref>,
    /// For the report.
    pub notes: Vec<String>,
}

pub fn data(name: &[u8], placement: Placement, contents: Contents, align: u64) -> Data {
    Data {
        name: name.into(),
        input: Some(InputId::new(0)),
        placement,
        contents,
        align: align as u32,
        phase: 0,
        fixups: Vec::new(),
        identity: Identity::Significant,
        retained: true,
        opaque: None,
    }
}

pub fn rigid_of(program: &mut Program) -> &mut Rigid {
    program
        .rigid
        .as_mut()
        .expect("the program of a linked library has an image")
}

pub const fn word(size: u8, base: Base) -> Fixup {
    Fixup {
        field: Field::Word(size),
        base,
    }
}

/// The relocations that run a resolver. Each gets a symbol, after those of the library.
pub fn resolvers<'a>(
    library: &'a InputLibrary,
) -> impl Iterator<Item = (SymbolId, &'a LoaderRelocation)> {
    let number = library.arch.loader().relocations.ifunc;
    let all = library
        .relocations
        .iter()
        .chain(&library.call_relocations)
        .filter(move |it| it.number == number);
    (library.symbols.len()..).map(SymbolId::new).zip(all)
}

impl<'a> Model<'a> {
    /// Starts a program that has only the image. `free_slots` are left out of that, for the writer
    /// to make a GOT in.
    pub fn new(
        library: &'a InputLibrary,
        code: CodeIs,
        free_slots: Range<u64>,
    ) -> Attempt<Model<'a>> {
        let mut program = Program::new(library.arch);
        let input = program.inputs.push(Input {
            name: "the library".into(),
        });
        // An origin is an address of the input.
        program.origins.push(OriginRange {
            start: Origin(0),
            input,
            section: ".text".into(),
        });
        program.protections = notes::protections(library);
        if library.file.is_fixed() {
            program.kind = OutputKind::FixedAddress;
        }
        let image = image::parts(library, code, &free_slots);
        let dynamic = image::dynamic_room(library, &image)?;
        program.rigid = Some(Box::new(Rigid {
            dynamic: Span {
                address: dynamic.start,
                size: dynamic.end - dynamic.start,
            },
            free_slots: Span {
                address: free_slots.start,
                size: free_slots.end - free_slots.start,
            },
            got: library
                .got()
                .filter(|_| code == CodeIs::Lifted && library.arch.got_base().is_some()),
            ..Rigid::default()
        }));
        let places = Places {
            header: library.header(),
            ..Places::default()
        };
        let (parts, pointers, notes) = Default::default();
        let mut model = Model {
            library,
            code,
            program,
            places,
            parts,
            pointers,
            notes,
        };

        for part in image {
            let id = model.add(model.data_of(&part));
            if part.takes_memory {
                model.places.image.push((part.range.start, id));
            }
            model.parts.push((part, id));
        }
        require!(!model.places.image.is_empty(), "it has no data");
        Ok(model)
    }

    pub fn rigid(&mut self) -> &mut Rigid {
        rigid_of(&mut self.program)
    }

    pub fn add(&mut self, data: Data) -> DataId {
        let id = self.program.data.push(data);
        self.program.data_order.push(id);
        id
    }

    fn data_of(&self, part: &ImagePart) -> Data {
        let contents = match self.library.bytes_at(part.range.clone()) {
            Some(bytes) if part.kind != elf::SHT_NOBITS => Contents::Bytes(bytes.to_vec()),
            _ => Contents::Zeros(part.range.end - part.range.start),
        };
        let placement = if part.has(elf::SHF_WRITE) {
            Placement::Writable
        } else {
            Placement::ReadOnly
        };
        let (origin, producer) = (Origin(part.range.start as u32), Producer::Unknown);
        let opaque = || {
            Box::new(Opaque {
                reason: String::new(),
                producer,
                origin,
                labels: Vec::new(),
                frames: Vec::new(),
            })
        };
        Data {
            opaque: part.has(elf::SHF_EXECINSTR).then(opaque),
            ..data(part.name, placement, contents, part.align)
        }
    }

    /// Adds all that refers to the image or the code, both of which must be in [`Model::places`].
    pub fn add_interface(&mut self, exports: &Exports) -> Attempt<()> {
        self.add_symbols(exports)?;
        self.add_relocations(exports)?;
        unloaded::add(self)?;
        let (library, interface) = (self.library, &mut self.program.interface);
        interface.needed = library.names(elf::DT_NEEDED)?;
        interface.versions = library.versions.clone();
        interface.header_flags = library.header_flags;
        [interface.init, interface.fini] = [elf::DT_INIT, elf::DT_FINI].map(|tag| {
            library
                .tag(tag)
                .map(|address| self.places.reference(address))
        });
        interface.entry = library
            .entry()
            .map(|address| self.places.reference(address));
        interface.interpreter = library.file.interpreter.map(Into::into);
        let flags = library.arch.object_format().flags;
        require!(
            library.header_flags & flags == flags,
            "it is for an older ABI"
        );
        Ok(())
    }

    fn add_symbols(&mut self, exports: &Exports) -> Attempt<()> {
        for (index, entry) in self.library.symbols.iter().enumerate() {
            let mut symbol = entry.symbol.clone();
            symbol.definition = match entry.home {
                _ if !exports.stays(index) => {
                    (symbol.scope, symbol.version) = (Scope::Local, Version::None);
                    None
                }
                SymbolValue::Undefined => None,
                SymbolValue::Absolute(value) => {
                    Some(Ref::new(Target::Absolute, value as i64, Via::Direct))
                }
                SymbolValue::At(address) => Some(self.places.reference(address)),
                SymbolValue::Tls(offset) => Some(
                    self.thread_local(offset)
                        .ok_or_else(|| obstacle("a thread-local symbol has no block"))?,
                ),
            };
            let id = self.program.symbols.push(symbol);
            if let Some(address) = entry.canonical_entry {
                require!(
                    self.code == CodeIs::Kept,
                    "the address of {} is that of an entry of its PLT",
                    entry.symbol.name
                );
                self.rigid().canonical_entries.push((id, address));
            }
        }
        if self.code == CodeIs::Kept {
            return Ok(());
        }
        for (_, relocation) in resolvers(self.library) {
            self.program.symbols.push(Symbol {
                name: format!("ifunc_{:x}", relocation.addend).as_str().into(),
                scope: Scope::Local,
                kind: SymbolKind::Ifunc,
                variant_call: false,
                binding: Binding::Local,
                visibility: Visibility::Hidden,
                version: Version::None,
                definition: Some(self.places.reference(relocation.addend as u64)),
                size: 0,
            });
        }
        Ok(())
    }

    pub fn thread_local(&self, offset: u64) -> Option<Ref> {
        let address = self
            .library
            .segments_of(elf::PT_TLS)
            .next()?
            .address
            .checked_add(offset)?;
        let (part, id) = self
            .parts
            .iter()
            .rfind(|(part, _)| part.has(elf::SHF_TLS) && part.range.start <= address)?;
        Some(within(*id, part.range.start, address))
    }

    /// An address in this library becomes a fixup, which follows what it names and can be packed.
    /// The loader's lookups stay as they are and in their order, which a resolver may depend on.
    fn add_relocations(&mut self, exports: &Exports) -> Attempt<()> {
        let library = self.library;
        let is_lifted = self.code == CodeIs::Lifted;
        let ifuncs: FxHashMap<u64, SymbolId> = resolvers(library)
            .map(|(id, it)| (it.address, id))
            .collect();
        let free_slots = rigid_of(&mut self.program).free_slots;
        let is_remade =
            |it: &&LoaderRelocation| (free_slots.address..free_slots.end()).contains(&it.address);
        let calls = library
            .call_relocations
            .iter()
            .filter(|it| !is_remade(it))
            .map(|it| (it, !is_lifted));
        let writable: Vec<_> = self
            .parts
            .iter()
            .filter(|(part, _)| part.takes_memory && part.has(elf::SHF_WRITE))
            .collect();
        for (relocation, is_indexed) in library
            .relocations
            .iter()
            .map(|it| (it, false))
            .chain(calls)
        {
            let (address, size) = (relocation.address, library.extent(relocation));
            let part =
                writable.get(writable.partition_point(|(part, _)| part.range.end <= address));
            let part = part.filter(|(part, _)| {
                part.range.start <= address && size <= part.range.end - address
            });
            let (part, id) =
                part.ok_or_else(|| obstacle("a relocation lies outside its writable data"))?;
            let to = match ifuncs.get(&address) {
                // The PLT counts on the places of these in their table.
                _ if is_indexed => None,
                Some(&ifunc) if is_lifted => Some(Ref::direct(Target::Symbol(ifunc))),
                _ => exports
                    .bound_target(relocation)
                    .map(|target| self.places.reference(target)),
            };
            if let Some(to) = to {
                require!(
                    part.kind != elf::SHT_NOBITS,
                    "it has a pointer in zeroed data"
                );
                let offset = (address - part.range.start) as u32;
                self.program.data[*id].fixups.push(DataFixup {
                    offset,
                    fixup: word(size as u8, Base::Zero),
                    to,
                });
                if is_lifted {
                    self.pointers.insert(address, to);
                }
                continue;
            }
            let symbol = (relocation.symbol != 0).then(|| SymbolId::new(relocation.symbol));
            require!(
                symbol.is_none() || exports.stays(relocation.symbol),
                "a relocation names a local symbol"
            );
            if let (Some(symbol), Some(offset)) = (symbol, exports.offset(relocation)) {
                self.pointers.insert(
                    address,
                    Ref::new(Target::Symbol(symbol), offset, Via::Direct),
                );
            }
            let rigid = rigid_of(&mut self.program);
            let table = if is_indexed {
                &mut rigid.call_relocations
            } else {
                &mut rigid.relocations
            };
            table.push(KeptRelocation {
                address,
                number: relocation.number,
                symbol,
                addend: relocation.addend,
            });
        }
        Ok(())
    }

    /// What the loader puts in the word at `address`.
    pub fn held_by(&self, address: u64) -> Attempt<Ref> {
        match self.pointers.get(&address) {
            Some(&to) if address.is_multiple_of(self.library.word_size()) => Ok(to),
            _ => Err(obstacle(format!(
                "no relocation fills the slot at {address:#x}"
            ))),
        }
    }

    /// Lets the writer use the word at `address` as a GOT slot, and returns what it holds.
    pub fn slot(&mut self, address: u64) -> Attempt<Ref> {
        let to = self.held_by(address)?;
        self.rigid().slots.push((to, address));
        Ok(to)
    }

    pub fn sort_fixups(&mut self) {
        for (_, id) in &self.parts {
            self.program.data[*id]
                .fixups
                .sort_by_key(|fixup| fixup.offset);
        }
    }

    /// Gives the parts that have no place yet theirs in the image. No pass assumes anything of a
    /// named section.
    fn fix_parts(&mut self) {
        let fixed = self.rigid().sections.len();
        for (part, id) in &self.parts[fixed..] {
            let section = NamedSection {
                name: part.name.into(),
                kind: part.kind.0,
                flags: part.flags,
            };
            let section = self.program.sections.push(section);
            let data = &mut self.program.data[*id];
            (data.placement, data.align, data.phase) =
                (Placement::Named(section), part.align as u32, 0);
            rigid_of(&mut self.program)
                .sections
                .push((section, part.range.start));
        }
    }

    /// Makes the segments that map the parts which the image has by now.
    pub fn map(&mut self) -> Attempt<()> {
        self.fix_parts();
        let mut parts: Vec<ImagePart> = self.parts.iter().map(|(part, _)| part.clone()).collect();
        parts.sort_by_key(|part| part.range.start);
        let loads = image::loads(self.library, &parts);
        let executable = loads.iter().filter(|load| load.flags & elf::PF_X.0 != 0);
        require!(executable.count() <= 1, "its code is in several segments");
        if self.code == CodeIs::Lifted {
            self.rigid().code = RigidCode::Rebuilt {
                step: image::step(self.library, &loads),
            };
        }
        self.rigid().loads = loads;
        Ok(())
    }
}
