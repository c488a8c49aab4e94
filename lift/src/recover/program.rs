//! The program of a linked library, from its recovery until it can be written.

use object::elf;
use sotrim_cfg::{Cases, LinkedPlaces, Marks, Program, Rigid};
use sotrim_elf::file::SymbolEntry;
use sotrim_isa::Flow;

use crate::recover::code::{self, Recovery};
use crate::recover::error::{Attempt, require};
use crate::recover::exports::Exports;
use crate::recover::image::ImagePart;
use crate::recover::model::{CodeIs, Model};
use crate::recover::read::InputLibrary;
use crate::recover::{ExportList, headers, names, page_size};

/// The steps are [`lift`](Self::lift), any passes on the [program](Self::program), and
/// [`finish`](Self::finish).
pub struct RecoveredProgram<'a> {
    model: Model<'a>,
    /// `None` if the code is kept.
    recovery: Option<Recovery>,
}

pub struct WritableProgram {
    pub program: Program,
    pub opaque: Vec<OpaqueCode>,
    /// What was dropped, for the user.
    pub notes: Vec<String>,
}

/// Code that kept its bytes in a library whose other code was lifted.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct OpaqueCode {
    /// In the input.
    pub address: u64,
    pub name: String,
    pub bytes: u64,
    pub reason: String,
    /// Whether it also keeps its distance from the data.
    pub pinned: bool,
}

impl<'a> RecoveredProgram<'a> {
    pub(super) fn keeping_code(
        library: &'a InputLibrary,
        keep_only: Option<&ExportList>,
    ) -> Attempt<Self> {
        let mut model = Model::new(library, CodeIs::Kept, 0..0)?;
        model.add_interface(&Exports::new(library, keep_only, false))?;
        model.sort_fixups();
        model.map()?;
        model.rigid().base = library.base;
        model.rigid().tags = headers::tags(library, CodeIs::Kept)?;
        model.rigid().segments = headers::segments(library, CodeIs::Kept)?;
        Ok(RecoveredProgram {
            model,
            recovery: None,
        })
    }

    pub(super) fn freeing_code(
        library: &'a InputLibrary,
        keep_only: Option<&ExportList>,
        short_of_reach: &[OpaqueCode],
    ) -> Attempt<Self> {
        let short_of_reach = Vec::from_iter(
            short_of_reach
                .iter()
                .map(|it| it.address..it.address + it.bytes),
        );
        require!(!library.file.is_fixed(), "it is not position-independent");
        let tags = headers::tags(library, CodeIs::Lifted)?;
        let segments = headers::segments(library, CodeIs::Lifted)?;
        let (mut model, recovery) = code::recover(
            library,
            &Exports::new(library, keep_only, true),
            &short_of_reach,
        )?;
        model.rigid().tags = tags;
        model.rigid().segments = segments;
        Ok(RecoveredProgram {
            model,
            recovery: Some(recovery),
        })
    }

    pub fn program(&mut self) -> &mut Program {
        &mut self.model.program
    }

    /// Adds the names of a symbol table, once the code is lifted.
    pub fn add_names(&mut self, symbols: &[SymbolEntry]) {
        names::add_local(&mut self.model, symbols);
    }

    /// What the addresses in the library's debug information mean.
    pub fn debug_places(&self) -> LinkedPlaces {
        let code = self.model.library.sections.iter().filter(|it| it.is_code());
        let parts = self
            .model
            .parts
            .iter()
            .filter(|(part, _)| part.takes_memory);
        LinkedPlaces {
            code: code.map(|section| section.range()).collect(),
            data: parts.map(|(part, id)| (part.range.clone(), *id)).collect(),
        }
    }

    /// Turns the code into blocks, unless it is kept. Returns how many bytes of the code that may
    /// move stay opaque.
    pub fn lift(&mut self) -> Attempt<u64> {
        let Some(recovery) = &self.recovery else {
            return Ok(0);
        };
        let lifted = crate::code::lift_recovered(&mut self.model.program, &recovery.hints);
        self.model.map()?;
        distrust_conventions(&mut self.model.program);
        Ok(lifted.code_bytes - lifted.lifted_bytes)
    }

    /// Pins the opaque code that cannot move. That comes after the passes, since they remove such
    /// code if it is dead.
    pub fn finish(mut self) -> Attempt<WritableProgram> {
        let mut opaque = Vec::new();
        if let Some(recovery) = &self.recovery {
            opaque = pin(&mut self.model, recovery)?;
            self.model.map()?;
        }
        let &InputLibrary {
            linked_page, page, ..
        } = self.model.library;
        if page > linked_page {
            page_size::enlarge(self.model.rigid(), linked_page, page)?;
        }
        if opaque.iter().any(|code| code.pinned) {
            // The new code goes among the pinned, which may have to follow the header in the file.
            self.model.rigid().lower();
        }
        Ok(WritableProgram {
            program: self.model.program,
            opaque,
            notes: self.model.notes,
        })
    }
}

/// Assumes no calling convention at indirect calls and jumps. In a linked file, assembly that has
/// unwind data looks like compiled code, and no relocation marks the call of a TLS descriptor. Both
/// may pass values in any register.
fn distrust_conventions(program: &mut Program) {
    for block in program.blocks.values_mut() {
        let is_dispatch = matches!(block.cases, Cases::Table(_));
        for inst in &mut block.insts {
            if inst.op.flow == Flow::CallIndirect
                || (inst.op.flow == Flow::JumpIndirect && !is_dispatch)
            {
                inst.marks |= Marks::PRIVATE_CONVENTION;
            }
        }
    }
}

/// Makes the opaque code that may depend on its distance from the data a part of the image. Lists
/// all opaque code.
fn pin(model: &mut Model, recovery: &Recovery) -> Attempt<Vec<OpaqueCode>> {
    let mut listed = Vec::new();
    for &id in &model.program.data_order {
        let data = &model.program.data[id];
        // What has no input was added after the recovery.
        let (Some(opaque), Some(_)) = (&data.opaque, data.input) else {
            continue;
        };
        let (address, bytes) = (u64::from(opaque.origin.0), data.contents.size());
        let range = address..address + bytes;
        let hold = recovery.hold(&range);
        let pinned = hold.is_some_and(|hold| hold.pins);
        let reason = hold.map_or(&*opaque.reason, |hold| hold.reason);
        listed.push(OpaqueCode {
            address,
            name: data.name.to_string(),
            bytes,
            reason: reason.into(),
            pinned,
        });
        if pinned {
            // The writer mends the erratum only in the code that it lays out.
            let had_fix = recovery
                .undone_fixes
                .iter()
                .any(|site| range.contains(site));
            require!(
                !had_fix,
                "the code at {address:#x} cannot move, and has a fix of a Cortex-A53 erratum"
            );
            let (kind, flags) = (elf::SHT_PROGBITS, elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0);
            let mut searched = model
                .library
                .sections
                .iter()
                .filter(|it| it.may_be_searched());
            let own_section = searched.find(|section| section.range() == range);
            model.parts.push((
                ImagePart {
                    name: own_section.map_or(Rigid::PINNED.as_bytes(), |section| section.name),
                    kind,
                    flags,
                    range,
                    align: 1,
                    takes_memory: true,
                },
                id,
            ));
        }
    }
    Ok(listed)
}
