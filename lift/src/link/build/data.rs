//! Makes one [`Data`] of each live section, or of each live entry of a mergeable one.

use object::elf;
use sotrim_cfg::{
    Contents, Data, DataFixup, Id, Label, LabelKind, Opaque, Placement, RawCie, RawFrame, Ref,
    SymbolKind,
};
use sotrim_elf::eh_frame::flag_letters;
use sotrim_isa::{Arch, DwarfReg, Via};

use super::bind::Refusal;
use super::identity::Identities;
use super::live::LiveSections;
use super::location::{ResolvedInputs, SectionKey};
use super::numbering::{DataNumbering, PieceSource};
use super::symbols::{SymbolIds, mapping};
use crate::link::error::printable;
use crate::link::read::InputFile;
use crate::link::read::classify::{SectionClass, belongs_to};
use crate::link::read::frames::InputFde;
use crate::link::read::object::{InputSymbol, SymbolSection};
use crate::link::read::relocations::InputRelocation;
use crate::link::resolve::globals::VersionSuffix;
use crate::link::{Error, InputFault, RelocationFault};

/// A section's relocations are not looked at any further after this many errors.
const MAX_ERRORS: usize = 1000;

pub(super) struct Converter<'a> {
    pub arch: Arch,
    pub files: &'a [InputFile<'a>],
    pub inputs: &'a ResolvedInputs<'a>,
    pub live: &'a LiveSections<'a>,
    pub numbering: &'a DataNumbering<'a>,
    pub symbols: SymbolIds,
    pub identities: Identities,
}

impl Converter<'_> {
    pub fn data(&self, source: PieceSource) -> Result<Data, Vec<Error>> {
        let (id, part) = (source.part, self.inputs.part(source.part));
        let section = part.section;
        let start = part.pieces[source.piece] as usize;
        let in_file =
            |fault: InputFault| vec![fault.in_file(&self.inputs.units[id.unit].file.name)];
        let mut data = Data {
            name: section.name.into(),
            input: Some(Id::new(id.unit)),
            placement: match part.role {
                SectionClass::Plain(placement)
                | SectionClass::Mergeable(placement)
                | SectionClass::Calls { placement, .. } => placement,
                SectionClass::Named | SectionClass::Unloaded | SectionClass::UnloadedStrings => {
                    Placement::Named(self.numbering.sections[section.name])
                }
                SectionClass::Frames | SectionClass::Dropped | SectionClass::Discarded => {
                    Placement::ReadOnly
                }
            },
            contents: match part.role {
                // `crtbegin.o` registers the frames that follow a label in its `.eh_frame`. The
                // unwinder finds the new frames through `.eh_frame_hdr`, so that label gets an
                // empty list.
                SectionClass::Frames => Contents::Bytes(vec![0; 4]),
                _ if section.kind == elf::SHT_NOBITS => Contents::Zeros(section.size),
                SectionClass::Unloaded => {
                    Contents::Bytes(self.unloaded_bytes(id).map_err(in_file)?)
                }
                _ => Contents::Bytes(part.bytes(source.piece).to_vec()),
            },
            // An entry can count on no more alignment than its place in the section gave it.
            align: 1 << (self.alignment(id) | start as u64).trailing_zeros(),
            phase: 0,
            fixups: self.fixups(id)?,
            identity: self.identities.of_part(self.inputs, id),
            retained: part.role.keeps_name()
                || matches!(part.role, SectionClass::Calls { .. })
                || section.has(elf::SHF_GNU_RETAIN)
                || self.live.retained.contains(&(id, source.piece)),
            opaque: None,
        };
        if let SectionClass::Calls { reversed, .. } = part.role {
            self.arrange_calls(&mut data, reversed).map_err(in_file)?;
        }
        if part.is_code() {
            let frames = part.frames.iter().map(|frame| self.frame(id, frame));
            let frames = frames
                .collect::<Result<_, _>>()
                .map_err(|error| vec![error])?;
            data.opaque = Some(Box::new(Opaque {
                reason: "not lifted".to_owned(),
                producer: self.inputs.units[id.unit].object.producer,
                origin: source.origin,
                labels: self.labels(id),
                frames,
            }));
        }
        Ok(data)
    }

    /// A common symbol gets the largest alignment that any file asked for.
    fn alignment(&self, id: SectionKey) -> u64 {
        let (unit, part) = (&self.inputs.units[id.unit], self.inputs.part(id));
        let common = part.symbols.first().filter(|&&it| {
            matches!(
                unit.object.symbols[it as usize].home,
                SymbolSection::Common(_)
            )
        });
        let global = common.and_then(|&symbol| unit.globals[symbol as usize]);
        global
            .map_or(1, |id| self.inputs.globals[id].common_align)
            .max(part.section.align)
            .min(1 << 31)
    }

    fn fixups(&self, id: SectionKey) -> Result<Vec<DataFixup>, Vec<Error>> {
        let part = self.inputs.part(id);
        let (mut fixups, mut errors) = (Vec::with_capacity(part.relocations.len()), Vec::new());
        for relocation in part
            .relocations
            .iter()
            .filter(|relocation| !relocation.is_dependency())
        {
            let fixup = if part.role.is_unloaded() {
                self.unloaded_fixup(id, relocation)
            } else {
                self.fixup(id, relocation)
            };
            match fixup {
                Ok(fixup) => fixups.push(fixup),
                // The part of a shared exception table that belongs to a discarded function is
                // never read.
                Err(Refusal::Relocation(RelocationFault::Discarded))
                    if belongs_to(part.section.name, ".gcc_except_table") => {}
                Err(_) if errors.len() == MAX_ERRORS => break,
                Err(refusal) => {
                    errors.push(self.explain(id, relocation.offset, id.unit, relocation, refusal))
                }
            }
        }
        if errors.is_empty() {
            Ok(fixups)
        } else {
            Err(errors)
        }
    }

    fn arrange_calls(&self, data: &mut Data, reversed: bool) -> Result<(), InputFault> {
        let word = u32::from(self.arch.convention().pointer_size);
        // The loader would call any padding between the arrays of two objects.
        data.align = word;
        let size = data.contents.size() as u32;
        if !size.is_multiple_of(word)
            || data
                .fixups
                .iter()
                .any(|fixup| !fixup.offset.is_multiple_of(word))
        {
            return Err(InputFault::malformed(format!(
                "{} is not an array of pointers",
                printable(&data.name)
            )));
        }
        if reversed && let Contents::Bytes(bytes) = &mut data.contents {
            *bytes = bytes.rchunks(word as usize).flatten().copied().collect();
            data.fixups.reverse();
            for fixup in &mut data.fixups {
                fixup.offset = size - word - fixup.offset;
            }
        }
        Ok(())
    }

    fn labels(&self, id: SectionKey) -> Vec<Label> {
        let part = self.inputs.part(id);
        let symbols = part
            .symbols
            .iter()
            .map(|&number| &self.inputs.units[id.unit].object.symbols[number as usize]);
        // The value of a Thumb function has its lowest bit set.
        let start = |symbol: &InputSymbol<'_>| match symbol.kind {
            SymbolKind::Function | SymbolKind::Ifunc => {
                symbol.value & !u64::from(self.arch.inst_set().address_tag())
            }
            _ => symbol.value,
        };
        symbols
            .filter(|symbol| start(symbol) <= part.section.size)
            .map(|symbol| Label {
                name: VersionSuffix::split(crate::link::bitcode::unmarked(symbol.name))
                    .0
                    .into(),
                offset: start(symbol) as u32,
                size: symbol.size.min(part.section.size - start(symbol)) as u32,
                kind: match (mapping(self.arch, symbol), symbol.kind) {
                    (Some(Some(set)), _) => LabelKind::CodeStarts(set),
                    (Some(None), _) => LabelKind::DataStarts,
                    (None, SymbolKind::Function | SymbolKind::Ifunc) => LabelKind::Function(
                        self.identities
                            .of_function(self.inputs, id, symbol.value as i64),
                    ),
                    (None, SymbolKind::Object | SymbolKind::Tls) => LabelKind::Object,
                    (None, SymbolKind::Untyped) => LabelKind::Untyped,
                },
            })
            .collect()
    }

    fn frame(&self, id: SectionKey, frame: &InputFde<'_>) -> Result<RawFrame, Error> {
        let pointer = |unit: usize, relocation: InputRelocation| -> Result<Ref, Error> {
            let located = self
                .inputs
                .locate(unit, relocation.symbol, relocation.addend);
            let bound = self.reference(unit, relocation.symbol, located, Via::Direct);
            bound.map_err(|refusal| self.explain(id, frame.offset, unit, &relocation, refusal))
        };
        let cie = &frame.cie;
        let personality = cie.personality.map(|personality| {
            let (unit, symbol, addend) = self.inputs.routine(id.unit, personality)?;
            pointer(
                unit,
                InputRelocation {
                    symbol,
                    addend,
                    ..personality.pointer
                },
            )
        });
        Ok(RawFrame {
            offset: frame.offset as u32,
            size: frame.size as u32,
            cie: RawCie {
                code_alignment: cie.code_alignment,
                data_alignment: cie.data_alignment,
                return_column: DwarfReg(cie.return_column),
                traits: flag_letters(cie.augmentation),
                personality: personality.transpose()?,
                instructions: cie.instructions.to_vec(),
            },
            instructions: frame.instructions.to_vec(),
            lsda: frame.lsda.map(|lsda| pointer(id.unit, lsda)).transpose()?,
        })
    }
}
