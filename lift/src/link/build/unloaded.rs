//! Sections that are not loaded: metadata, coverage maps, probes. The loader never sees them, so an
//! address in one is the address before loading, and no other module can replace what it names.

use object::elf;
use sotrim_cfg::{
    Contents, Data, DataFixup, Identity, NamedSection, Placement, Program, Ref, Target,
};
use sotrim_isa::{Field, Via};

use super::bind::Refusal;
use super::data::Converter;
use super::location::{InputLocation, SectionKey};
use crate::link::error::printable;
use crate::link::read::relocations::InputRelocation;
use crate::link::{InputFault, RelocationFault};

const COMMENT: &str = concat!("Linker: sotrim ", env!("CARGO_PKG_VERSION"), "\0");

impl Converter<'_> {
    pub fn unloaded_bytes(&self, id: SectionKey) -> Result<Vec<u8>, InputFault> {
        let part = self.inputs.part(id);
        if part.section.has(elf::SHF_COMPRESSED) && !part.relocations.is_empty() {
            let name = printable(part.section.name);
            return Err(InputFault::Unsupported(format!(
                "section {name} is compressed and has relocations"
            )));
        }
        Ok(part.section.contents(self.arch)?.into_owned())
    }

    pub fn unloaded_fixup(
        &self,
        id: SectionKey,
        relocation: &InputRelocation,
    ) -> Result<DataFixup, Refusal> {
        let section = self.inputs.part(id).section;
        let kind = self
            .arch
            .relocations()
            .kind(relocation.number)
            .ok_or(RelocationFault::Unsupported)?;
        let (Field::Word(size), Via::Direct | Via::TlsDtpOffset) = (kind.fixup.field, kind.via)
        else {
            return Err(RelocationFault::Unsupported.into());
        };
        if relocation
            .offset
            .checked_add(size.into())
            .is_none_or(|end| end > section.bytes.len() as u64)
        {
            return Err(RelocationFault::OutsideSection.into());
        }
        let located = self
            .inputs
            .locate(id.unit, relocation.symbol, relocation.addend);
        let number = |value| Ref::new(Target::Absolute, value, Via::Direct);
        let to = match (self.numbering.direct(located.place), located.place) {
            (Some(to), _) => Ref {
                via: kind.via,
                offset: to.offset.wrapping_add(located.addend),
                ..to
            },
            (None, InputLocation::Elsewhere) => number(located.addend),
            (None, InputLocation::Outside) => return Err(RelocationFault::OutsideTarget.into()),
            (None, _) => {
                let name = String::from_utf8_lossy(section.name);
                let chosen = self
                    .inputs
                    .options
                    .dead_addresses
                    .iter()
                    .rfind(|(glob, _)| glob.matches(&name));
                number(chosen.map_or(0, |&(_, value)| value))
            }
        };
        Ok(DataFixup {
            offset: relocation.offset as u32,
            fixup: kind.fixup,
            to,
        })
    }
}

/// Adds the linker's name to those of the compilers.
pub(super) fn add_comment(program: &mut Program) {
    add(program, ".comment", elf::SHT_PROGBITS, COMMENT.as_bytes());
}

/// Puts `bytes` at the end of a section, which is made if no input has it.
pub(super) fn add(program: &mut Program, name: &str, kind: elf::SectionType, bytes: &[u8]) {
    let existing = program
        .sections
        .iter()
        .find(|(_, section)| *section.name == *name.as_bytes())
        .map(|(id, _)| id);
    let section = existing.unwrap_or_else(|| {
        program.sections.push(NamedSection {
            name: name.into(),
            kind: kind.0,
            flags: 0,
        })
    });
    let data = program.data.push(Data {
        name: name.into(),
        input: None,
        placement: Placement::Named(section),
        contents: Contents::Bytes(bytes.to_vec()),
        align: 1,
        phase: 0,
        fixups: Vec::new(),
        identity: Identity::Significant,
        retained: true,
        opaque: None,
    });
    program.data_order.push(data);
}
