//! The program headers, and that nothing is laid out on top of something else.

use gimli::Reader as _;
use goblin::elf::dynamic::*;
use goblin::elf::program_header::*;
use goblin::elf::section_header::SHF_EXECINSTR;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Identity, Marker, Placement, Protections, Target};
use sotrim_emit::{BlockExit, CodeSegment, LoaderFlags};

use crate::file::CheckResult;
use crate::file::values::Checker;

impl Checker<'_> {
    pub fn binds_now(&self) -> bool {
        let has = |tag, flag| self.file.tag(tag).is_some_and(|flags| flags & flag != 0);
        has(DT_FLAGS, DF_BIND_NOW)
            || has(DT_FLAGS_1, DF_1_NOW)
            || self.file.tag(DT_BIND_NOW).is_some()
    }

    pub fn segments(&self) -> CheckResult {
        let mut end = 0;
        for load in self.file.loads() {
            let page = load.p_align;
            require!(
                page.is_power_of_two() && page >= self.options.max_page_size.unwrap_or(4096),
                "an alignment is wrong"
            );
            require!(
                load.p_vaddr % page == load.p_offset % page,
                "a segment cannot be mapped from its offset"
            );
            require!(
                load.p_filesz <= load.p_memsz,
                "a segment is larger in the file than in memory"
            );
            let page = self.options.max_page_size.unwrap_or(4096);
            require!(
                load.p_vaddr / page * page >= end,
                "two segments share a page"
            );
            let is_execute_only = self.program.protections.contains(Protections::EXECUTE_ONLY)
                && load.is_executable()
                && self.options.code_segment != CodeSegment::Shared;
            require!(
                load.is_read() != is_execute_only && !(load.is_write() && load.is_executable()),
                "a segment has wrong permissions"
            );
            end = load
                .p_vaddr
                .checked_add(load.p_memsz)
                .ok_or("a segment has no end")?;
        }
        if self.program.rigid.is_none() {
            let stack = self
                .file
                .header(PT_GNU_STACK)
                .ok_or("nothing says whether the stack is executable")?;
            require!(
                stack.is_executable() == self.options.executable_stack,
                "the stack has wrong permissions"
            );
            self.protections()?;
            self.ordered_runs()?;
        }
        require!(
            self.binds_now() || !self.options.flags.contains(LoaderFlags::NOW),
            "binding is lazy"
        );
        let index = if self.program.arch.has_exception_index() {
            PT_ARM_EXIDX
        } else {
            PT_GNU_EH_FRAME
        };
        let headers = [
            (Marker::Dynamic, PT_DYNAMIC),
            (Marker::TlsStart, PT_TLS),
            (Marker::EhFrameHeader, index),
        ];
        for (marker, kind) in headers {
            if marker == Marker::EhFrameHeader && self.keeps_code() {
                continue;
            }
            if let (Some(address), Some(header)) =
                (self.layout.marker(marker), self.file.header(kind))
            {
                require!(
                    address == header.p_vaddr,
                    "{marker:?} is not at its segment"
                );
            }
        }
        require!(
            self.file
                .offset(self.layout.marker(Marker::FileHeader).unwrap_or(0))?
                == 0,
            "the header is misplaced"
        );
        self.readable()?;
        self.disjoint()
    }

    /// What unwinders, ldconfig and Android's compatibility mode need of the segments.
    fn readable(&self) -> CheckResult {
        require!(
            self.file
                .loads()
                .filter(|load| load.is_executable())
                .count()
                <= 1,
            "the code is in two segments"
        );
        let strings = self.file.tag(DT_STRTAB).ok_or("there is no string table")?;
        require!(
            self.file.segment(strings, 1)?.p_offset == 0,
            "the string table is not in the first segment"
        );
        if let Some(index) = self.file.header(PT_GNU_EH_FRAME)
            && !self.keeps_code()
            && !self.program.arch.has_exception_index()
        {
            let frames =
                (index.p_vaddr + 4).wrapping_add_signed(self.file.signed(index.p_vaddr + 4, 4)?);
            let is_together =
                self.file.segment(frames, 0)? == self.file.segment(index.p_vaddr, 1)?;
            require!(
                is_together,
                "the unwind tables and their index are in different segments"
            );
        }
        // An image keeps the order that it has.
        if !self
            .program
            .rigid
            .iter()
            .flat_map(|rigid| &rigid.loads)
            .any(|load| load.flags & PF_X != 0)
        {
            let code = self.file.loads().position(|load| load.is_executable());
            require!(
                code.is_none_or(|index| index <= 1),
                "the code does not follow the header"
            );
        }
        Ok(())
    }

    fn protections(&self) -> CheckResult {
        let mut expected = self.program.interface.properties.clone();
        let (features, bits) = self.file.machine.protections(self.program.protections);
        if bits != 0 {
            let value = expected.entry(features).or_insert_with(|| vec![0; 4]);
            for (byte, more) in value.iter_mut().zip(bits.to_le_bytes()) {
                *byte |= more;
            }
        }
        let mut declared = Vec::new();
        if let Some(note) = self.file.header(PT_GNU_PROPERTY) {
            let mut reader = self.file.reader(note.p_vaddr)?;
            reader.truncate(note.p_filesz as usize)?;
            reader.skip(16)?;
            while !reader.is_empty() {
                let (kind, size) = (reader.read_u32()?, reader.read_u32()?);
                let mut value = reader
                    .split(u64::from(size).next_multiple_of(self.file.pointer_size()) as usize)?;
                declared.push((kind, value.split(size as usize)?.to_vec()));
            }
        }
        // Loaders count on their order.
        let expected = Vec::from_iter(expected);
        require!(
            declared == expected,
            "the file declares the properties {declared:x?}, not {expected:x?}"
        );
        Ok(())
    }

    /// The arrays of constructors and the named sections, which programs walk from end to end.
    fn ordered_runs(&self) -> CheckResult {
        let mut runs: FxHashMap<Placement, std::ops::Range<u64>> = FxHashMap::default();
        for &id in &self.program.data_order {
            let data = &self.program.data[id];
            if matches!(
                data.placement,
                Placement::InitArray | Placement::FiniArray | Placement::Named(_)
            ) {
                let address = self.address(Target::Data(id), 0)?;
                let run = runs.entry(data.placement).or_insert(address..address);
                let follows = address
                    .checked_sub(run.end)
                    .is_some_and(|gap| gap < data.align.into());
                require!(
                    follows,
                    "data {} does not follow the member of its section before it",
                    data.name
                );
                run.end = address + data.contents.size();
            }
        }
        let arrays = [
            (Placement::InitArray, DT_INIT_ARRAY, DT_INIT_ARRAYSZ),
            (Placement::FiniArray, DT_FINI_ARRAY, DT_FINI_ARRAYSZ),
        ];
        for (placement, start, size) in arrays {
            let listed = self
                .file
                .tag(start)
                .zip(self.file.tag(size))
                .filter(|(_, size)| *size > 0);
            let run = runs
                .get(&placement)
                .filter(|run| !run.is_empty())
                .map(|run| (run.start, run.end - run.start));
            require!(listed == run, "the loader is told of another {placement:?}");
        }
        for &(marker, address) in &self.layout.markers {
            let expected = match marker {
                Marker::InitArrayStart => runs.get(&Placement::InitArray).map(|run| run.start),
                Marker::InitArrayEnd => runs.get(&Placement::InitArray).map(|run| run.end),
                Marker::FiniArrayStart => runs.get(&Placement::FiniArray).map(|run| run.start),
                Marker::FiniArrayEnd => runs.get(&Placement::FiniArray).map(|run| run.end),
                Marker::SectionStart(section) => {
                    runs.get(&Placement::Named(section)).map(|run| run.start)
                }
                Marker::SectionEnd(section) => {
                    runs.get(&Placement::Named(section)).map(|run| run.end)
                }
                _ => None,
            };
            // Thunks and veneers may follow the last member of a section of code.
            let may_have_island = matches!(marker, Marker::SectionEnd(section)
                if self.program.sections[section].flags & u64::from(SHF_EXECINSTR) != 0);
            let is_right =
                |expected| address == expected || (may_have_island && address > expected);
            require!(expected.is_none_or(is_right), "{marker:?} is misplaced");
        }
        Ok(())
    }

    /// Equal bytes pass every other check wherever they are, but only constants without an identity
    /// may share them.
    fn disjoint(&self) -> CheckResult {
        let (mut image, mut thread_local, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for &id in &self.program.data_order {
            let data = &self.program.data[id];
            let address = self.address(Target::Data(id), 0)?;
            let run = (address, address + data.contents.size());
            match self.placement(data) {
                _ if !self.is_loaded(data) => {}
                Placement::String | Placement::ReadOnly
                    if data.identity == Identity::Insignificant => {}
                Placement::TlsInitialised | Placement::TlsZeroed => thread_local.push(run),
                _ => image.push(run),
            }
        }
        for &id in &self.program.function_order {
            let function = &self.program.functions[id];
            if function.identity == Identity::Significant {
                let address = self.block(function.blocks[0])?.address;
                entries.push((address, address + 1));
            }
            for &block in &function.blocks {
                let placed = self.block(block)?;
                let end = match placed.exit {
                    BlockExit::Jump(span) | BlockExit::Trap(span) => span.end(),
                    _ => self
                        .layout
                        .insts_of(block)
                        .last()
                        .map_or(placed.address, |span| span.end()),
                };
                image.push((placed.address, end));
            }
        }
        let borrowed = self.program.rigid.iter().flat_map(|rigid| &rigid.slots);
        let borrowed: FxHashSet<u64> = borrowed.map(|(_, address)| address + self.slide).collect();
        let mut slots: Vec<_> = (self.layout.slots.iter())
            .filter(|slot| !borrowed.contains(&slot.address))
            .map(|slot| (slot.address, slot.address + self.slot_size(slot)))
            .collect();
        slots.sort_unstable();
        slots.dedup();
        image.extend(slots);
        for mut runs in [image, thread_local, entries] {
            runs.retain(|run| run.0 < run.1);
            runs.sort_unstable();
            if let Some(pair) = runs.windows(2).find(|pair| pair[0].1 > pair[1].0) {
                return Err(format!("two things share the address {:#x}", pair[1].0).into());
            }
        }
        Ok(())
    }
}
