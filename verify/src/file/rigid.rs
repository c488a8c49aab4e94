//! What a library that was linked before keeps: the distances in its image, its headers, tags and
//! relocations.

use goblin::elf::dynamic::tag_to_str;
use goblin::elf::program_header::{PF_X, PT_GNU_PROPERTY, PT_GNU_RELRO, PT_GNU_STACK, pt_to_str};
use rustc_hash::FxHashMap;
use sotrim_cfg::{KeptRelocation, Marker, Placement, Program, Rigid, RigidCode, TagValue, Target};
use sotrim_emit::{CodeSegment, Layout};

use crate::file::relocations::FoundRelocation;
use crate::file::values::Checker;
use crate::file::{Blame, CheckResult, Error};

/// How far the image has moved, going by its first section. The others are checked against this.
pub fn slide(program: &Program, layout: &Layout) -> CheckResult<u64> {
    let Some(rigid) = &program.rigid else {
        return Ok(0);
    };
    let &(section, old) = rigid.sections.first().ok_or("the image is empty")?;
    let new = layout.marker(Marker::SectionStart(section));
    let name = &program.sections[section].name;
    let slide = new
        .and_then(|new| new.checked_sub(old))
        .ok_or_else(|| format!("{name} is misplaced"))?;
    match rigid.code {
        RigidCode::Kept => require!(slide == 0, "the image has moved, though its code is kept"),
        RigidCode::Rebuilt { step } => require!(
            slide.is_multiple_of(step),
            "the image has lost its alignment"
        ),
    }
    Ok(slide)
}

/// Sorted.
pub fn kept_addresses(program: &Program, slide: u64) -> Vec<u64> {
    let kept = program
        .rigid
        .iter()
        .flat_map(|rigid| rigid.relocations.iter().chain(&rigid.call_relocations));
    let mut addresses: Vec<u64> = kept.map(|relocation| relocation.address + slide).collect();
    addresses.sort_unstable();
    addresses
}

impl Checker<'_> {
    pub fn keeps_code(&self) -> bool {
        self.program
            .rigid
            .as_ref()
            .is_some_and(|rigid| rigid.code == RigidCode::Kept)
    }

    pub fn rigid(&self) -> Result<(), Error> {
        let Some(rigid) = &self.program.rigid else {
            return Ok(());
        };
        self.rigid_sections(rigid).blame(|| "the image")?;
        self.rigid_got(rigid).blame(|| "the GOT")?;
        self.rigid_segments(rigid).blame(|| "the segments")?;
        self.rigid_tags(rigid).blame(|| "the dynamic section")?;
        self.rigid_relocations(rigid)
            .blame(|| "the input's relocations")
    }

    fn rigid_sections(&self, rigid: &Rigid) -> CheckResult {
        let addresses: FxHashMap<_, _> = rigid.sections.iter().copied().collect();
        let mut found = 0;
        for &id in &self.program.data_order {
            let data = &self.program.data[id];
            if let Placement::Named(section) = data.placement
                && let Some(old) = addresses.get(&section)
            {
                let is_in_step = self.address(Target::Data(id), 0)? == old + self.slide;
                require!(
                    is_in_step,
                    "{} has not kept its distance from the rest",
                    data.name
                );
                found += 1;
            }
        }
        require!(
            found == addresses.len(),
            "it has {found} sections, not {}",
            addresses.len()
        );
        Ok(())
    }

    fn rigid_got(&self, rigid: &Rigid) -> CheckResult {
        let new = self.layout.marker(Marker::Got);
        require!(
            rigid.got.is_none_or(|old| new == Some(old + self.slide)),
            "it has not kept its distance from the data"
        );
        Ok(())
    }

    /// A segment may grow, to take in the headers, the dynamic section or new code.
    fn rigid_segments(&self, rigid: &Rigid) -> CheckResult {
        for old in &rigid.loads {
            let address = old.address + self.slide;
            let new = self.file.segment(address, old.memory_size)?;
            // The first segment takes in all that lies below the code, if it is to hold that.
            let gains_code =
                self.options.code_segment == CodeSegment::Shared && new.p_vaddr == rigid.base;
            let is_alike =
                new.p_flags == old.flags || (gains_code && new.p_flags == old.flags | PF_X);
            require!(
                is_alike,
                "the segment at {address:#x} has other permissions"
            );
        }
        for old in &rigid.segments {
            let address = if old.kind == PT_GNU_STACK {
                old.address
            } else {
                old.address + self.slide
            };
            let is_kept = self.file.headers.iter().any(|new| {
                let end = |size| new.p_vaddr.checked_add(size);
                (new.p_type, new.p_flags, new.p_align) == (old.kind, old.flags, old.align)
                    && (new.p_vaddr == address
                        || (old.kind == PT_GNU_RELRO && new.p_vaddr < address))
                    && end(new.p_filesz) == Some(address + old.file_size)
                    && end(new.p_memsz) == Some(address + old.memory_size)
            });
            require!(is_kept, "{} is not the input's", pt_to_str(old.kind));
        }
        let note = match self.file.header(PT_GNU_PROPERTY) {
            Some(header) => self.file.at(header.p_vaddr, header.p_filesz)?,
            None => &[],
        };
        require!(
            note == rigid.property_note,
            "the file declares other properties than the input"
        );
        Ok(())
    }

    fn rigid_tags(&self, rigid: &Rigid) -> CheckResult {
        for &(tag, value) in &rigid.tags {
            let expected = match value {
                TagValue::Number(number) => number,
                TagValue::Address(address) => address + self.slide,
            };
            require!(
                self.file.tags(tag).any(|found| found == expected),
                "{} is not the input's",
                tag_to_str(tag)
            );
        }
        Ok(())
    }

    fn rigid_relocations(&self, rigid: &Rigid) -> CheckResult {
        let mut last = None;
        for old in &rigid.relocations {
            let new = self.kept_relocation(old)?;
            // A resolver may depend on the relocations before its own.
            require!(
                new.call_index.is_none() && last < Some(new.position),
                "{:#x} is out of order",
                old.address
            );
            last = Some(new.position);
        }
        for (index, old) in rigid.call_relocations.iter().enumerate() {
            require!(
                self.kept_relocation(old)?.call_index == Some(index),
                "the PLT does not find {:#x}",
                old.address
            );
        }
        // The check of each object accounts for the relocations in it, and that of each slot for
        // its own.
        let mut owned: Vec<(u64, u64)> = Vec::new();
        owned.extend(
            self.layout
                .slots
                .iter()
                .map(|slot| (slot.address, self.slot_size(slot))),
        );
        for &id in &self.program.data_order {
            let data = &self.program.data[id];
            if self.is_loaded(data) && self.placement(data) != Placement::TlsZeroed {
                owned.push((self.address(Target::Data(id), 0)?, data.contents.size()));
            }
        }
        owned.sort_unstable();
        let (mut owned, mut end) = (owned.into_iter().peekable(), 0);
        for &address in self.relocations.keys() {
            while let Some((start, size)) = owned.next_if(|&(start, _)| start <= address) {
                end = end.max(start + size);
            }
            require!(
                address < end,
                "the relocation at {address:#x} is not in the model"
            );
        }
        Ok(())
    }

    fn kept_relocation(&self, old: &KeptRelocation) -> CheckResult<&FoundRelocation> {
        let address = old.address + self.slide;
        let new = self
            .relocations
            .get(&address)
            .ok_or_else(|| format!("{address:#x} has no relocation"))?;
        require!(
            new.number == Some(old.number),
            "the relocation at {address:#x} has another type"
        );
        // An addend that is stored in place is among the image's bytes.
        let is_in_place = !self.program.arch.loader().explicit_addends;
        require!(
            is_in_place || new.addend == old.addend as u64,
            "the relocation at {address:#x} has another addend"
        );
        match old.symbol {
            Some(id) => self.symbols.same(new.symbol, &self.program.symbols[id])?,
            None => require!(
                new.symbol == 0,
                "the relocation at {address:#x} has a symbol"
            ),
        }
        Ok(new)
    }
}
