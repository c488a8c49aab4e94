//! Repeats the layout until every size agrees with every address, and then writes the file.

use sotrim_cfg::{Program, Protections, SymbolKind};
use sotrim_isa::stubs::ErratumNumber;

use crate::addresses::Addresses;
use crate::code::{Anchors, ErratumScan, Guide, OutputCode};
use crate::dynamic::{DynamicSymbols, Encoded, RelocationPlan, dynamic_section};
use crate::elf::{Class, SHT_NOBITS, store};
use crate::headers::{OutputHeaders, VersionCounts};
use crate::jump_tables::JumpTables;
use crate::linkage::{GotPart, Linkage};
use crate::sections::{FileRegion, OutputSections, SectionRole};
use crate::segments::Mapping;
use crate::symbol_table::{self, SymtabWriter};
use crate::{
    BuildId, Debug, DebugSection, ErratumFix, Error, Image, Options, SymtabExtent, debug, layout,
    notes, readers, unwind,
};

/// Each round but a few makes an instruction longer. Real code needs about ten.
const MOST_ROUNDS: usize = 2000;
/// After this many changes, a table whose size depends on the layout no longer shrinks, and grows
/// with room to spare.
const EXACT_RESIZES: u32 = 6;

/// What stays the same from round to round.
struct WriterInputs<'a> {
    program: &'a Program,
    options: &'a Options,
    debug: Option<&'a Debug<'a>>,
    class: Class,
    mapping: Mapping<'a>,
    linkage: &'a Linkage<'a>,
    relocations: RelocationPlan<'a>,
    symbols: DynamicSymbols<'a>,
    /// The sections that hold no addresses.
    fixed: Vec<(SectionRole, Vec<u8>)>,
}

/// What changes from round to round.
struct Draft<'a> {
    code: OutputCode<'a>,
    jump_tables: JumpTables,
    /// With the generation of the code that they describe.
    unwind: Option<(u32, unwind::UnwindTables)>,
    resizes: u32,
}

enum Round {
    /// With the tables whose sizes were wrong.
    Repeat(Vec<(SectionRole, u64)>),
    Done(Settled),
}

/// A layout that holds.
enum Settled {
    Image(Box<Image>),
    /// It was only a trial, to compare with the previous version.
    Anchors(Anchors),
}

pub fn write(program: &Program, options: &Options) -> Result<Image, Error> {
    write_with_debug(program, options, None)
}

pub fn write_with_debug(
    program: &Program,
    options: &Options,
    debug: Option<&Debug>,
) -> Result<Image, Error> {
    let class = Class {
        word: program.convention().pointer_size.into(),
    };
    let page = options
        .max_page_size
        .unwrap_or(program.arch.loader().page_size);
    if !page.is_power_of_two() || !(1 << 10..=1 << 30).contains(&page) {
        return Err(Error::PageSize(page));
    }
    let linkage = &Linkage::new(program, options)?;
    let relocations = RelocationPlan::new(program, options, linkage);
    let standard_packing =
        relocations.has_packed() && options.relative_packing == crate::RelativePacking::Relr;
    let symbols = DynamicSymbols::new(program, options, linkage, standard_packing)?;
    let mut fixed = symbols.fixed_sections(program, options.hash_style, class);
    let kept_properties = program
        .rigid
        .as_ref()
        .map(|rigid| rigid.property_note.clone());
    fixed.push((
        SectionRole::PropertyNote,
        kept_properties.unwrap_or_else(|| notes::properties(program, class)),
    ));
    fixed.push((SectionRole::BuildId, notes::build_id(&options.build_id)));
    if let Some(path) = &program.interface.interpreter {
        fixed.push((SectionRole::Interpreter, [&**path, b"\0"].concat()));
    }
    let is_execute_only = program.protections.contains(Protections::EXECUTE_ONLY);
    let mapping = Mapping {
        is_execute_only,
        splits_addresses: program.arch.machine().linked_code.splits_addresses(),
        options,
        rigid: program.rigid.as_deref(),
        class,
        page,
    };
    let plan = WriterInputs {
        program,
        options,
        debug,
        class,
        mapping,
        linkage,
        relocations,
        symbols,
        fixed,
    };

    let (mut anchors, mut trial) = (None, 0);
    loop {
        let guide = options
            .previous
            .as_deref()
            .map(|previous| Guide { previous, trial });
        match plan.settle(anchors.as_ref(), guide)? {
            Settled::Image(image) => return Ok(*image),
            Settled::Anchors(new) => (anchors, trial) = (Some(new), trial + 1),
        }
    }
}

impl WriterInputs<'_> {
    fn settle(&self, anchors: Option<&Anchors>, guide: Option<Guide>) -> Result<Settled, Error> {
        let (program, linkage, page) = (self.program, self.linkage, self.mapping.page);
        let mut sections = self.sections()?;
        let mut draft = Draft {
            code: OutputCode::new(program, self.options, linkage, page, anchors, &mut sections),
            jump_tables: JumpTables::new(program, &linkage.tables),
            unwind: None,
            resizes: 0,
        };
        for _ in 0..MOST_ROUNDS {
            draft.code.measure(&mut sections)?;
            sections[SectionRole::JumpTables].size = draft.jump_tables.size(program);
            sections[SectionRole::JumpTables].align = draft.jump_tables.align();
            let file_size = self.mapping.assign(&mut sections)?;
            match self.round(&mut draft, &sections, file_size, guide)? {
                Round::Repeat(sizes) => {
                    for (role, size) in sizes {
                        sections[role].size = size;
                    }
                }
                Round::Done(settled) => return Ok(settled),
            }
        }
        Err(Error::Unsettled)
    }

    fn sections(&self) -> Result<OutputSections, Error> {
        let mut sections = OutputSections::new(self.program, self.options, self.class)?;
        for (role, bytes) in &self.fixed {
            sections[*role].size = bytes.len() as u64;
        }
        sections[SectionRole::Dynsym].size =
            (self.symbols.order.len() as u64 + 1) * self.class.symbol_size();
        for (role, part) in [
            (SectionRole::Got, GotPart::Stored),
            (SectionRole::ZeroedGot, GotPart::Zeroed),
            (SectionRole::LazyGot, GotPart::Lazy),
        ] {
            sections[role].size = self.linkage.got_words(part) * self.class.word;
        }
        if self.program.rigid.is_none() {
            readers::fill_patchelf_reach(&mut sections, self.class);
        }
        // This guess is too small on purpose, since instructions never shrink. It is not zero, so
        // that `PT_DYNAMIC` is counted among the program headers from the start.
        sections[SectionRole::Dynamic].size = 2 * self.class.word;
        Ok(sections)
    }

    fn round(
        &self,
        draft: &mut Draft,
        sections: &OutputSections,
        file_size: u64,
        guide: Option<Guide>,
    ) -> Result<Round, Error> {
        let mut addresses = Addresses::new(self.program, self.linkage, sections);
        let plt_resized = draft.code.locate(&mut addresses)?;
        draft.jump_tables.locate(&mut addresses);
        let addresses = &addresses;
        let tables_widened = draft.jump_tables.widen(addresses);
        if plt_resized || tables_widened || draft.code.relax(addresses) || draft.code.fill_gaps() {
            return Ok(Round::Repeat(Vec::new()));
        }

        let generation = draft.code.generation;
        let tables = match draft.unwind.take() {
            Some((described, tables)) if described == generation => tables,
            _ => unwind::generate(self.program, self.options, self.linkage, &draft.code)?,
        };
        let tables = &draft.unwind.insert((generation, tables)).1;
        let plt = addresses.plt.unwrap_or(0);
        let unbound: Vec<u64> = draft
            .code
            .plt
            .unbound
            .iter()
            .map(|&offset| plt + u64::from(offset))
            .collect();
        let relocations =
            self.relocations
                .encode(addresses, &self.symbols.indices, &unbound, self.class);
        let relatives = self.relocations.relative_count();
        let dynamic = (
            SectionRole::Dynamic,
            dynamic_section(
                addresses,
                self.options,
                &self.symbols,
                relatives,
                self.class,
            ),
        );
        let made = relocations
            .tables
            .iter()
            .chain([&dynamic])
            .map(|(role, bytes)| (*role, bytes.len() as u64));
        let wrong = resize(
            sections,
            made.chain(tables.sizes(self.options)),
            draft.resizes,
        );
        if !wrong.is_empty() {
            draft.resizes += 1;
            return Ok(Round::Repeat(wrong));
        }

        let mut file = vec![0; file_size as usize];
        let generated = [
            dynamic,
            (SectionRole::JumpTables, draft.jump_tables.bytes(addresses)?),
        ];
        for (role, bytes) in self
            .fixed
            .iter()
            .chain(&generated)
            .chain(&tables.contents(addresses)?)
        {
            place(&mut file, sections, *role, bytes);
        }
        let ErratumScan::Fixed(fixes) = self.write_code(&mut file, addresses, &mut draft.code)?
        else {
            return Ok(Round::Repeat(Vec::new()));
        };
        let code = &file[code_range(sections)];
        if let Some(anchors) = guide.and_then(|it| draft.code.anchors(it, addresses, code)) {
            return Ok(Round::Done(Settled::Anchors(anchors)));
        }
        self.write_data(&mut file, addresses, &relocations)?;
        let image = self.finish(file, addresses, &draft.code, fixes)?;
        Ok(Round::Done(Settled::Image(image.into())))
    }

    fn write_code(
        &self,
        file: &mut [u8],
        addresses: &Addresses,
        code: &mut OutputCode,
    ) -> Result<ErratumScan, Error> {
        let bytes = &mut file[code_range(addresses.sections)];
        code.write(addresses, bytes)?;
        if self.options.fix_cortex_a8 && code.move_straddling_branch(addresses, bytes)? {
            return Ok(ErratumScan::Grew);
        }
        let asked = [
            (
                self.options.fix_cortex_a53_835769,
                ErratumNumber::A53_835769,
            ),
            (
                self.options.fix_cortex_a53_843419,
                ErratumNumber::A53_843419,
            ),
        ];
        let mut all = Vec::new();
        for (_, number) in asked.into_iter().filter(|&(is_asked, _)| is_asked) {
            let Some(erratum) = self.program.arch.stubs().erratum(number) else {
                continue;
            };
            match code.fix_erratum(erratum, addresses, bytes)? {
                ErratumScan::Fixed(fixes) => all.extend(fixes),
                ErratumScan::Grew => return Ok(ErratumScan::Grew),
            }
        }
        Ok(ErratumScan::Fixed(all))
    }

    fn write_data(
        &self,
        file: &mut [u8],
        addresses: &Addresses,
        relocations: &Encoded,
    ) -> Result<(), Error> {
        let (sections, word) = (addresses.sections, self.class.word);
        let stored: Vec<_> = sections
            .in_memory_order()
            .into_iter()
            .filter(|it| it.kind != SHT_NOBITS)
            .collect();
        for section in &stored {
            for &(id, offset) in &section.members {
                let out = &mut file[(section.offset + offset) as usize..];
                crate::data::write(addresses, id, out, |_, fixup| addresses.of(&fixup.to))?;
            }
        }
        // Room to spare among packed relocations holds empty bitmaps.
        let packed = &sections[SectionRole::PackedRelatives];
        let room = &mut file[packed.offset as usize..][..packed.size as usize];
        for entry in room.chunks_exact_mut(word as usize) {
            store(entry, word, 1);
        }
        for (role, bytes) in &relocations.tables {
            place(file, sections, *role, bytes);
        }

        let writable: Vec<_> = stored
            .into_iter()
            .filter(|section| section.address > 0)
            .collect();
        // The first word of `.got.plt` holds the address of the dynamic section.
        let lazy_got = &sections[SectionRole::LazyGot];
        let first_reserved = (lazy_got.size > 0).then_some((
            lazy_got.address,
            sections[SectionRole::Dynamic].address as i64,
        ));
        for &(address, value) in relocations.words.iter().chain(&first_reserved) {
            let section = writable[writable.partition_point(|section| section.end() <= address)];
            store(
                &mut file[(section.offset + address - section.address) as usize..],
                word,
                value as u64,
            );
        }
        Ok(())
    }

    fn finish(
        &self,
        mut file: Vec<u8>,
        addresses: &Addresses,
        code: &OutputCode,
        fixes: Vec<ErratumFix>,
    ) -> Result<Image, Error> {
        let (sections, class) = (addresses.sections, self.class);
        let layout = layout::record(addresses, code, fixes);
        let versions = &self.symbols.versions;
        let counts = VersionCounts {
            defined: versions.defined.len(),
            needed: versions.needed.len(),
        };
        let mut headers = OutputHeaders::new(
            sections,
            class,
            // A rigid image has sections of its own under the usual names.
            self.options.symbol_table == SymtabExtent::Stripped || self.program.rigid.is_some(),
            &counts,
        )?;
        let symbols = SymtabWriter {
            addresses,
            layout: &layout,
            listed: self.options.listed_symbols.as_ref(),
            names: &[],
        };
        let dynamic: Vec<_> = self
            .symbols
            .order
            .iter()
            .map(|&id| symbols.entry(&headers, id))
            .collect();
        place(
            &mut file,
            sections,
            SectionRole::Dynsym,
            &symbol_table::encode(class, &dynamic, &self.symbols.strings),
        );
        if let BuildId::Hash(size) = self.options.build_id {
            let hash = notes::hash(&file, size);
            file[sections[SectionRole::BuildId].offset as usize + notes::HEADER_SIZE..]
                [..hash.len()]
                .copy_from_slice(&hash);
        }
        let has_ifunc = self
            .program
            .symbols
            .values()
            .iter()
            .any(|s| s.kind == SymbolKind::Ifunc && s.definition.is_some());
        let gnu_abi = has_ifunc || dynamic.iter().any(|entry| entry.is_gnu_extension());
        let segments = self.mapping.segments(sections);
        let entry = self.program.interface.entry;
        let entry = entry.map_or(0, |entry| addresses.of(&entry) as u64);
        let described = self
            .debug
            .map(|debug| (debug.describe)(&layout))
            .unwrap_or_default();
        let order = &self.symbols.order;
        let side_file =
            |kept: &[&str],
             sections: &[DebugSection],
             add_symbols: &dyn Fn(&mut Vec<u8>, &mut OutputHeaders)| {
                let (mut headers, mut segments) = (headers.clone(), segments.clone());
                let mut own = debug::outline(&file, kept, &mut headers, &mut segments, class);
                debug::append(&mut own, &mut headers, class, sections);
                add_symbols(&mut own, &mut headers);
                headers.write(&mut own, class, self.program, &segments, entry, gnu_abi);
                own
            };
        let full = SymtabWriter {
            listed: None,
            names: &described.full_names,
            ..symbols
        };
        let symbols = SymtabWriter {
            names: &described.library_names,
            ..symbols
        };
        let link = self.debug.and_then(|debug| debug.file.as_ref());
        let debug_file = link.map(|_| {
            side_file(
                &debug::UNWIND_TABLES,
                &described.sections,
                &|file, headers| full.append(file, headers, class, SymtabExtent::All, order),
            )
        });
        let mini = described.mini_debug_info.as_ref().map(|sections| {
            side_file(&[], sections, &|file, headers| {
                symbols.append_functions(file, headers, class)
            })
        });
        match link.zip(debug_file.as_ref()) {
            Some((name, own)) => debug::append_link(&mut file, &mut headers, name, own),
            None => debug::append(&mut file, &mut headers, class, &described.sections),
        }
        if let Some(mini) = mini {
            debug::append_mini(&mut file, &mut headers, &mini);
        }
        symbols.append(
            &mut file,
            &mut headers,
            class,
            self.options.symbol_table,
            order,
        );
        headers.write(&mut file, class, self.program, &segments, entry, gnu_abi);
        Ok(Image {
            bytes: file,
            layout,
            debug_file,
        })
    }
}

fn place(file: &mut [u8], sections: &OutputSections, role: SectionRole, bytes: &[u8]) {
    file[sections[role].offset as usize..][..bytes.len()].copy_from_slice(bytes);
}

/// The new sizes of the sections that do not have the one that they need.
fn resize(
    sections: &OutputSections,
    needs: impl Iterator<Item = (SectionRole, u64)>,
    resizes: u32,
) -> Vec<(SectionRole, u64)> {
    let wrong = needs.filter_map(|(role, needed)| {
        let size = sections[role].size;
        match resizes.checked_sub(EXACT_RESIZES) {
            None => (needed != size).then_some((role, needed)),
            Some(late) => (needed > size).then_some((role, needed + (16 << late.min(16)))),
        }
    });
    wrong.collect()
}

/// In the file.
fn code_range(sections: &OutputSections) -> std::ops::Range<usize> {
    let code = || sections.in_region(FileRegion::Code);
    let start = code().next().map_or(0, |first| first.offset);
    let end = code().next_back().map_or(0, |last| last.offset + last.size);
    start as usize..end as usize
}
