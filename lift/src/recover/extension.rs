//! Room for new writable data in a linked library, which the counters of `--instrument` need.
//!
//! The sections of a rigid image keep their distances, so nothing fits between them. New data goes
//! in a segment of its own above the image. So do the GOT, which needs slots for new imports, and
//! the arrays of constructors and destructors, which get new entries.

use object::elf::{self, DynamicTag};
use sotrim_cfg::{
    Contents, Data, DataFixup, DataId, KeptRelocation, NamedSection, Placement, Program, Scope,
    Segment, Span, TagValue,
};

use crate::recover::error::{Attempt, obstacle};
use crate::recover::model::{data, rigid_of};

/// `.init_array` or `.fini_array`.
struct FunctionArray {
    name: &'static str,
    placement: Placement,
    address_tag: DynamicTag,
    size_tag: DynamicTag,
}

const ARRAYS: [FunctionArray; 2] = [
    FunctionArray {
        name: ".sotrim.init_array",
        placement: Placement::InitArray,
        address_tag: elf::DT_INIT_ARRAY,
        size_tag: elf::DT_INIT_ARRAYSZ,
    },
    FunctionArray {
        name: ".sotrim.fini_array",
        placement: Placement::FiniArray,
        address_tag: elf::DT_FINI_ARRAY,
        size_tag: elf::DT_FINI_ARRAYSZ,
    },
];

/// Adds a segment to the image of a [finished](super::RecoveredProgram::finish) program, for the
/// writable objects that were added to it. New constructors run before the library's own, and new
/// destructors after them.
pub fn extend_image(program: &mut Program) -> Attempt<()> {
    let last = *rigid_of(program)
        .loads
        .last()
        .ok_or_else(|| obstacle("it has no data"))?;
    // An image that slides by less than a page needs a whole page between its segments.
    let start = last.end().next_multiple_of(last.align) + last.align;
    let mut extension = Extension {
        program,
        end: start,
    };
    extension.move_got();
    for array in &ARRAYS {
        extension.move_array(array)?;
    }
    for placement in [Placement::Relro, Placement::Writable] {
        extension.add_all(placement, ".sotrim.data");
    }
    let file_size = extension.end - start;
    extension.add_all(Placement::Zeroed, ".sotrim.bss");
    let (flags, memory_size) = (elf::PF_R.0 | elf::PF_W.0, extension.end - start);
    rigid_of(program).loads.push(Segment {
        flags,
        address: start,
        file_size,
        memory_size,
        ..last
    });
    Ok(())
}

/// The new segment, as it grows.
struct Extension<'a> {
    program: &'a mut Program,
    end: u64,
}

impl Extension<'_> {
    fn word_size(&self) -> u64 {
        self.program.convention().pointer_size.into()
    }

    /// The GOT gets the room that it had, its three reserved words, and two slots for each symbol
    /// that is looked up: one for calls, and one for its address.
    fn move_got(&mut self) {
        let symbols = self.program.symbols.values().iter();
        let looked_up = symbols
            .filter(|symbol| matches!(symbol.scope, Scope::Imported | Scope::Preemptible))
            .count();
        let more = (3 + 2 * looked_up as u64) * self.word_size();
        let slots = &mut rigid_of(self.program).free_slots;
        *slots = Span {
            address: self.end,
            size: slots.size + more,
        };
        self.end = slots.end();
    }

    fn add_all(&mut self, placement: Placement, name: &str) {
        for id in self.program.data_order.clone() {
            if self.program.data[id].placement == placement {
                self.add(id, name);
            }
        }
    }

    /// Makes an object a section of the image. Returns its address.
    fn add(&mut self, id: DataId, name: &str) -> u64 {
        let data = &mut self.program.data[id];
        let kind = if data.placement == Placement::Zeroed {
            elf::SHT_NOBITS
        } else {
            elf::SHT_PROGBITS
        };
        let section = NamedSection {
            name: name.into(),
            kind: kind.0,
            flags: elf::SHF_ALLOC.0 | elf::SHF_WRITE.0,
        };
        let section = self.program.sections.push(section);
        let address = self.end.next_multiple_of(data.align.into());
        data.placement = Placement::Named(section);
        self.end = address + data.contents.size();
        rigid_of(self.program).sections.push((section, address));
        address
    }

    /// Lays out the new entries and then a copy of the old ones, and points the dynamic tags at
    /// them.
    fn move_array(&mut self, array: &FunctionArray) -> Attempt<()> {
        let address_tag = array.address_tag.0 as u64;
        let size_tag = array.size_tag.0 as u64;
        let tags = &rigid_of(self.program).tags;
        let value = |wanted: u64| {
            tags.iter()
                .rfind(|(tag, _)| *tag == wanted)
                .map(|&(_, value)| value)
        };
        let old = (value(address_tag), value(size_tag));

        self.end = self.end.next_multiple_of(self.word_size());
        let start = self.end;
        self.add_all(array.placement, array.name);
        if let (Some(TagValue::Address(address)), Some(TagValue::Number(size @ 1..))) = old {
            self.add_copy(Span { address, size }, array.name)?;
        }
        let tags = &mut rigid_of(self.program).tags;
        tags.retain(|&(tag, _)| tag != address_tag && tag != size_tag);
        tags.extend([
            (address_tag, TagValue::Address(start)),
            (size_tag, TagValue::Number(self.end - start)),
        ]);
        Ok(())
    }

    /// Adds a copy of some words of the image, with all that the loader does to them.
    fn add_copy(&mut self, words: Span, name: &str) -> Attempt<()> {
        let copy = self
            .copy_of(words, name)
            .ok_or_else(|| obstacle("its constructors lie outside its data"))?;
        let id = self.program.data.push(copy);
        self.program.data_order.push(id);
        let shift = self.add(id, name) - words.address;
        let relocations = &mut rigid_of(self.program).relocations;
        let inside = relocations
            .iter()
            .filter(|it| (words.address..words.end()).contains(&it.address));
        let moved: Vec<_> = inside
            .map(|it| KeptRelocation {
                address: it.address + shift,
                ..*it
            })
            .collect();
        relocations.extend(moved);
        Ok(())
    }

    /// `None` unless one section of the image holds all the words.
    fn copy_of(&self, words: Span, name: &str) -> Option<Data> {
        let program = &*self.program;
        program
            .rigid
            .as_ref()?
            .sections
            .iter()
            .find_map(|&(section, address)| {
                let mut listed = program.data_order.iter().map(|&id| &program.data[id]);
                let holder = listed.find(|data| data.placement == Placement::Named(section))?;
                let start = u32::try_from(words.address.checked_sub(address)?).ok()?;
                let end = start.checked_add(u32::try_from(words.size).ok()?)?;
                let bytes = holder.contents.bytes()?.get(start as usize..end as usize)?;
                let inside = holder
                    .fixups
                    .iter()
                    .filter(|fixup| (start..end).contains(&fixup.offset));
                let fixups = inside
                    .map(|fixup| DataFixup {
                        offset: fixup.offset - start,
                        ..*fixup
                    })
                    .collect();
                let contents = Contents::Bytes(bytes.to_vec());
                Some(Data {
                    fixups,
                    ..data(
                        name.as_bytes(),
                        Placement::Writable,
                        contents,
                        self.word_size(),
                    )
                })
            })
    }
}
