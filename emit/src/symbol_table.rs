//! The entries of `.dynsym` and `.symtab`.

use std::collections::BTreeSet;

use sotrim_cfg::{
    Binding, BlockId, LabelKind, Marker, Name, Ref, Scope, SymbolId, SymbolKind, Target, Visibility,
};
use sotrim_isa::Via;

use crate::addresses::Addresses;
use crate::elf::{Class, Put, SHN_ABS, SHT_STRTAB, SHT_SYMTAB};
use crate::headers::{OutputHeader, OutputHeaders};
use crate::sections::{SectionRole, role_of};
use crate::strings::StringTable;
use crate::{CodeName, Layout, SymtabExtent};

const LOCAL: u8 = 0;
const GLOBAL: u8 = 1;
const WEAK: u8 = 2;
const UNIQUE: u8 = 10;
const UNTYPED: u8 = 0;
const OBJECT: u8 = 1;
const FUNCTION: u8 = 2;
const TLS: u8 = 6;
const IFUNC: u8 = 10;
const HIDDEN: u8 = 2;
const PROTECTED: u8 = 3;
const MAPPING_NAMES: &[u8] = b"$a$d$t$x";

#[derive(Clone, Copy, Default)]
pub struct SymtabEntry<'a> {
    name: &'a [u8],
    binding: u8,
    kind: u8,
    other: u8,
    section: u16,
    value: u64,
    size: u64,
}

impl SymtabEntry<'_> {
    /// Whether the file has to declare GNU's ABI for it.
    pub fn is_gnu_extension(&self) -> bool {
        self.binding == UNIQUE || self.kind == IFUNC
    }
}

pub fn encode(class: Class, entries: &[SymtabEntry], strings: &StringTable) -> Vec<u8> {
    let mut out = vec![0; class.symbol_size() as usize];
    for entry in entries {
        let extent = |out: &mut Vec<u8>| {
            out.put(class.word, entry.value);
            out.put(class.word, entry.size);
        };
        out.put_u32(strings.offset(entry.name));
        if !class.is_64() {
            extent(&mut out);
        }
        out.extend([entry.binding << 4 | entry.kind, entry.other]);
        out.put_u16(entry.section);
        if class.is_64() {
            extent(&mut out);
        }
    }
    out
}

#[derive(Clone, Copy)]
pub struct SymtabWriter<'a> {
    pub addresses: &'a Addresses<'a>,
    pub layout: &'a Layout,
    /// See [`Options::listed_symbols`](crate::Options::listed_symbols).
    pub listed: Option<&'a BTreeSet<Name>>,
    /// See [`Description::library_names`](crate::Description::library_names).
    pub names: &'a [CodeName],
}

impl<'a> SymtabWriter<'a> {
    /// An untyped local symbol at a place.
    fn at(&self, headers: &OutputHeaders, name: &'a [u8], place: Ref) -> SymtabEntry<'a> {
        let program = self.addresses.program;
        let value = self.addresses.of(&place) as u64;
        let section = match place.target {
            Target::Absolute => SHN_ABS,
            Target::Block(_) => headers.index(Some(SectionRole::Text), value),
            Target::Data(data) => {
                let text = &self.addresses.sections[SectionRole::Text];
                let is_among_code = (text.address..text.end()).contains(&self.addresses.data[data]);
                headers.index(
                    Some(if is_among_code {
                        SectionRole::Text
                    } else {
                        role_of(&program.data[data])
                    }),
                    value,
                )
            }
            _ => headers.index(None, value),
        };
        let start = place
            .block()
            .map_or(value, |block| self.addresses.blocks[block]);
        let rest_of_function = place
            .block()
            .and_then(|block| self.layout.functions[program.blocks[block].function]);
        let size = rest_of_function.map_or(0, |function| function.end().saturating_sub(start));
        SymtabEntry {
            name,
            section,
            value,
            size,
            binding: LOCAL,
            kind: UNTYPED,
            other: 0,
        }
    }

    pub fn entry(&self, headers: &OutputHeaders, id: SymbolId) -> SymtabEntry<'a> {
        let program = self.addresses.program;
        let symbol = &program.symbols[id];
        let canonical = self.addresses.linkage.symbols[id].canonical && symbol.scope.is_exported();
        let place = if canonical {
            Some(Ref::direct(Target::Symbol(id)))
        } else {
            symbol.definition
        };
        let mut entry = place.map_or(
            SymtabEntry {
                name: &symbol.name,
                value: self.addresses.linkage.symbols[id].kept_entry.unwrap_or(0),
                ..SymtabEntry::default()
            },
            |place| {
                let mut entry = self.at(headers, &symbol.name, place);
                if symbol.kind == SymbolKind::Tls {
                    entry.value = self.addresses.of(&Ref {
                        via: Via::TlsDtpOffset,
                        ..place
                    }) as u64;
                }
                if !canonical && (place.block().is_none() || symbol.size == 0) {
                    entry.size = symbol.size;
                } else if let Some(block) = place.block().filter(|_| !self.names.is_empty()) {
                    let code = self.name_at(self.addresses.blocks[block]);
                    let own = code.filter(|code| code.symbols.contains(&id));
                    entry.size = own.map_or(0, |code| code.span.size);
                } else if let Some(block) = place.block() {
                    entry.size = self.unshared_bytes(block).unwrap_or(entry.size);
                }
                entry
            },
        );
        entry.binding = match symbol.binding {
            _ if symbol.scope == Scope::Local => LOCAL,
            Binding::Local | Binding::Global => GLOBAL,
            Binding::Weak => WEAK,
            Binding::Unique => UNIQUE,
        };
        entry.kind = match symbol.kind {
            SymbolKind::Untyped => UNTYPED,
            SymbolKind::Object => OBJECT,
            SymbolKind::Tls => TLS,
            SymbolKind::Ifunc if symbol.definition.is_some() && !canonical => IFUNC,
            SymbolKind::Function | SymbolKind::Ifunc => FUNCTION,
        };
        entry.other = match symbol.visibility {
            Visibility::Default => 0,
            Visibility::Hidden => HIDDEN,
            Visibility::Protected => PROTECTED,
        };
        if symbol.variant_call {
            entry.other |= program.arch.object_format().variant_call;
        }
        entry
    }

    /// How far it is from `entry` to the first shared block of its function, if there is one. It is
    /// never zero, since Android's `dladdr` would then not find the symbol at its own address.
    fn unshared_bytes(&self, entry: BlockId) -> Option<u64> {
        let (program, addresses) = (self.addresses.program, &self.addresses.blocks);
        let blocks = program.functions[program.blocks[entry].function]
            .blocks
            .iter();
        let shared = blocks.filter(|block| program.lineage.shared_blocks.contains(block));
        let distances = shared.filter_map(|&block| addresses[block].checked_sub(addresses[entry]));
        distances.min().map(|bytes| bytes.max(1))
    }

    fn name_at(&self, address: u64) -> Option<&'a CodeName> {
        let index = self
            .names
            .binary_search_by_key(&address, |it| it.span.address);
        index.ok().map(|index| &self.names[index])
    }

    /// An entry for each of the names that no symbol of the program gives.
    fn code_names(&self, headers: &OutputHeaders) -> impl Iterator<Item = SymtabEntry<'a>> {
        let (program, linkage) = (self.addresses.program, self.addresses.linkage);
        let has_symbol = move |code: &CodeName| {
            let sized = code
                .symbols
                .iter()
                .map(|&id| &program.symbols[id])
                .filter(|it| it.size > 0);
            let blocks = sized.filter_map(|symbol| symbol.definition?.block());
            let mut placed = blocks.filter(|&block| linkage.has_block[block]);
            placed.any(|block| self.addresses.blocks[block] == code.span.address)
        };
        let lacking = self.names.iter().filter(move |code| !has_symbol(code));
        lacking.map(|code| SymtabEntry {
            name: &code.name,
            kind: FUNCTION,
            section: headers.index(Some(SectionRole::Text), code.span.address),
            value: code.span.address + u64::from(code.set.address_tag()),
            size: code.span.size,
            ..SymtabEntry::default()
        })
    }

    /// The program's local names, and one for each function that has no name at its start.
    fn locals(&self, headers: &OutputHeaders) -> Vec<SymtabEntry<'a>> {
        let (program, linkage) = (self.addresses.program, self.addresses.linkage);
        let mut locals = Vec::new();
        let mut named = program.blocks.side_table(false);
        for (id, symbol) in program.symbols.iter() {
            let Some(place) = symbol
                .definition
                .filter(|place| linkage.is_placed(place.target))
            else {
                continue;
            };
            if let Some(block) = place.block() {
                named[block] = true;
            }
            // eu-elflint wants `_GLOBAL_OFFSET_TABLE_` in `.got`, and an empty section has no
            // header.
            let has_no_section = place.target == Target::Marker(Marker::Got)
                && self.addresses.sections[SectionRole::Got].size == 0;
            if symbol.scope == Scope::Local && !has_no_section {
                locals.push(self.entry(headers, id));
            }
        }
        if !self.names.is_empty() {
            return locals;
        }
        for function in program
            .function_order
            .iter()
            .map(|&id| &program.functions[id])
        {
            if let Some(&first) = function.blocks.first().filter(|&&first| !named[first]) {
                let entry = self.at(headers, &function.name, Ref::direct(Target::Block(first)));
                locals.push(SymtabEntry {
                    kind: FUNCTION,
                    ..entry
                });
            }
        }
        locals
    }

    /// The symbols that tell a disassembler where code and data start, on machines that have them.
    fn mapping_symbols(&self, headers: &OutputHeaders) -> Vec<SymtabEntry<'a>> {
        let program = self.addresses.program;
        let native = Some(program.arch.inst_set());
        let functions = self
            .layout
            .functions
            .iter()
            .filter_map(|(id, span)| Some((id, (*span)?)));
        let data = &self.layout.data_in_code;
        let mut starts: Vec<_> = data
            .iter()
            .map(|&(span, set)| (span.end().next_multiple_of(2), Some(set)))
            .collect();
        starts.extend(functions.map(|(id, span)| (span.address, Some(program.functions[id].set))));
        starts.extend(data.iter().map(|(span, _)| (span.address, None)));
        starts.extend(
            self.layout
                .thunks
                .iter()
                .map(|thunk| (thunk.span.address, Some(thunk.set))),
        );
        if let Some(plt) = self.addresses.plt {
            starts.push((plt, native));
        }
        for &id in &program.data_order {
            let Some(opaque) = &program.data[id].opaque else {
                continue;
            };
            starts.push((self.addresses.data[id], native));
            for label in &opaque.labels {
                let address = self.addresses.data[id] + u64::from(label.offset);
                match label.kind {
                    LabelKind::CodeStarts(set) => starts.push((address, Some(set))),
                    LabelKind::DataStarts => starts.push((address, None)),
                    _ => {}
                }
            }
        }
        starts.sort_by_key(|start| start.0);
        let last_at_each = starts
            .chunk_by(|left, right| left.0 == right.0)
            .filter_map(<[_]>::last);
        let entry = |&(value, set)| {
            let (letter, _) = program
                .arch
                .object_format()
                .mapping_symbols
                .iter()
                .find(|symbol| symbol.1 == set)?;
            let name = MAPPING_NAMES
                .as_chunks::<2>()
                .0
                .iter()
                .find(|name| name[1] == *letter)?;
            Some(SymtabEntry {
                name,
                value,
                section: headers.index(None, value),
                ..SymtabEntry::default()
            })
        };
        let mut entries: Vec<SymtabEntry> = last_at_each.filter_map(entry).collect();
        entries.dedup_by_key(|entry| (entry.name, entry.section));
        entries
    }

    /// Adds `.symtab` and its names to the end of `file`.
    pub fn append(
        &self,
        file: &mut Vec<u8>,
        headers: &mut OutputHeaders,
        class: Class,
        extent: SymtabExtent,
        dynamic: &[SymbolId],
    ) {
        let mut entries = match extent {
            SymtabExtent::Stripped => return,
            SymtabExtent::Global => Vec::new(),
            SymtabExtent::All => self.locals(headers),
        };
        let is_wanted = |entry: &SymtabEntry| {
            entry.section == 0
                || self
                    .listed
                    .is_none_or(|listed| listed.contains(&Name::from(entry.name)))
        };
        entries.retain(is_wanted);
        if extent == SymtabExtent::All {
            entries.extend(self.code_names(headers));
        }
        entries.extend(self.mapping_symbols(headers));
        let first_global = entries.len() as u32 + 1;
        let dynamic = dynamic.iter().map(|&id| self.entry(headers, id));
        entries.extend(dynamic.filter(is_wanted));
        write(file, headers, class, &entries, first_global);
    }

    /// The same, with only the functions that `.dynsym` lacks.
    pub fn append_functions(&self, file: &mut Vec<u8>, headers: &mut OutputHeaders, class: Class) {
        let is_listed = |it: &SymtabEntry| {
            self.listed
                .is_none_or(|listed| listed.contains(&it.name.into()))
        };
        let mut entries = self.locals(headers);
        entries.retain(|it| it.kind == FUNCTION && it.size > 0 && is_listed(it));
        entries.extend(self.code_names(headers));
        write(file, headers, class, &entries, entries.len() as u32 + 1);
    }
}

fn write(
    file: &mut Vec<u8>,
    headers: &mut OutputHeaders,
    class: Class,
    entries: &[SymtabEntry],
    first_global: u32,
) {
    let strings = StringTable::new(entries.iter().map(|entry| entry.name));
    let table = OutputHeader {
        name: ".symtab".into(),
        kind: SHT_SYMTAB,
        link: headers.list.len() as u32 + 1,
        info: first_global,
        align: class.word,
        entry_size: class.symbol_size(),
        ..OutputHeader::default()
    };
    headers.append(file, table, &encode(class, entries, &strings));
    let names = OutputHeader {
        name: ".strtab".into(),
        kind: SHT_STRTAB,
        align: 1,
        ..OutputHeader::default()
    };
    headers.append(file, names, &strings.bytes);
}
