//! Cuts a section into units, decodes them, and gives their instructions unwind rows and exception
//! handlers.

use std::ops::Range;

use sotrim_cfg::{
    Data, DataFixup, DataId, LabelKind, Name, Opaque, Placement, Producer, Program, RawFrame, Ref,
    Target,
};
use sotrim_isa::{DecodeError, InstSet, RelocKind, Via};

use super::embedded::{self, MixedSection};
use super::inst::DecodedInst;
use super::position::{SectionOffset, has_slot};
use super::reason::OpaqueReason;
use super::unit::{CodeUnit, UnitKind};
use super::{anchors, exception_index, lsda, rows};

struct CodeSection<'a> {
    program: &'a Program,
    id: DataId,
    data: &'a Data,
    opaque: &'a Opaque,
    bytes: &'a [u8],
    /// On a machine whose code has data among it.
    mixed: Option<MixedSection>,
}

/// What holds for an object file as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct ObjectTraits {
    has_frames: bool,
    is_compiled: bool,
}

impl ObjectTraits {
    /// `.comment` names an object's compiler, but distributions strip it from their static
    /// libraries. Then the signs of a compiler are what nobody writes by hand: exception tables,
    /// and the names that gcc gives its clones.
    pub fn add(&mut self, section: &Opaque) {
        const CLONES: [&[u8]; 4] = [b".cold", b".constprop.", b".isra.", b".part."];
        let is_clone = |name: &[u8]| {
            CLONES
                .iter()
                .any(|mark| name.windows(mark.len()).any(|part| part == *mark))
        };
        let mut functions = section
            .labels
            .iter()
            .filter(|label| matches!(label.kind, LabelKind::Function(_)));
        self.has_frames |= !section.frames.is_empty();
        self.is_compiled = self.is_compiled
            || section.producer != Producer::Unknown
            || section
                .frames
                .iter()
                .any(|frame| frame.lsda.is_some() && frame.cie.personality.is_some())
            || (!section.frames.is_empty() && functions.any(|label| is_clone(&label.name)));
    }
}

pub fn units(
    program: &Program,
    id: DataId,
    opaque: &Opaque,
    object: ObjectTraits,
) -> Vec<CodeUnit> {
    let data = &program.data[id];
    let mixed = program
        .arch
        .machine()
        .mixed_code
        .map(|machine| MixedSection::new(machine, opaque));
    let section = CodeSection {
        program,
        id,
        data,
        opaque,
        mixed,
        bytes: data.contents.bytes().unwrap_or_default(),
    };
    section.units(object).unwrap_or_else(|reason| {
        let size = u32::try_from(data.contents.size()).unwrap_or(u32::MAX);
        vec![CodeUnit {
            problem: Some(reason),
            ..CodeUnit::new(id, UnitKind::Undecoded, data.name.clone(), 0..size)
        }]
    })
}

impl CodeSection<'_> {
    fn units(&self, object: ObjectTraits) -> Result<Vec<CodeUnit>, OpaqueReason> {
        if self.data.placement != Placement::Code {
            return Err(OpaqueReason::NamedSection);
        }
        let size = u32::try_from(self.bytes.len())
            .ok()
            .filter(|&size| size > 0)
            .ok_or(OpaqueReason::Empty)?;
        let is_data = |kind| {
            kind == LabelKind::Object || (kind == LabelKind::DataStarts && self.mixed.is_none())
        };
        if self
            .opaque
            .labels
            .iter()
            .any(|label| is_data(label.kind) && label.offset < size)
        {
            return Err(OpaqueReason::Data);
        }
        // For `-fsanitize=kcfi`, x86 hides a tag of the type in an instruction that never runs, and
        // callers read it through the function's address.
        if self
            .opaque
            .labels
            .iter()
            .any(|label| label.name.starts_with(b"__cfi_"))
        {
            return Err(OpaqueReason::TypeTag);
        }
        let mut units: Vec<CodeUnit> = Vec::new();
        let mut covered = 0;
        for function in self.compiled(object).chain(std::iter::once(size..size)) {
            if function.start < covered || function.end > size {
                if units.last().is_some_and(|last| last.bytes == function) {
                    continue;
                }
                return Err(OpaqueReason::Overlap);
            }
            let gap = covered..function.start;
            match units.last_mut() {
                Some(last) if self.is_padding(gap.clone()) => last.limit = gap.end,
                _ if gap.is_empty() => {}
                _ => units.push(self.unit(UnitKind::Handwritten, gap)?),
            }
            covered = function.end;
            if !function.is_empty() {
                units.push(self.unit(UnitKind::Compiled, function)?);
            }
        }
        Ok(units)
    }

    /// The functions that a compiler wrote. Where the object has unwind data, such a function has
    /// its own.
    fn compiled(&self, object: ObjectTraits) -> impl Iterator<Item = Range<u32>> {
        let Opaque { labels, frames, .. } = self.opaque;
        // An entry of the exception index has no size of its own.
        let has_index = self.program.arch.has_exception_index();
        let functions = labels.iter().filter(move |label| {
            let from_here = &frames[frames.partition_point(|frame| frame.offset < label.offset)..];
            let mut here = from_here
                .iter()
                .take_while(|frame| frame.offset == label.offset);
            matches!(label.kind, LabelKind::Function(_))
                && label.size > 0
                && object.is_compiled
                && (!object.has_frames || here.any(|frame| frame.size == label.size || has_index))
        });
        functions.map(|label| label.offset..label.offset.saturating_add(label.size))
    }

    fn is_padding(&self, gap: Range<u32>) -> bool {
        let labels = &self.opaque.labels;
        let labels = &labels[labels.partition_point(|label| label.offset < gap.start)..];
        let mut labels = labels.iter().take_while(|label| label.offset < gap.end);
        if labels.any(|label| label.size > 0) {
            return false;
        }
        if gap.is_empty()
            || self.mixed.as_ref().is_some_and(|mixed| {
                mixed
                    .machine
                    .is_padding(&self.bytes[gap.start as usize..gap.end as usize])
            })
        {
            return true;
        }
        let decoded = self.decoded(UnitKind::Handwritten, self.data.name.clone(), gap);
        decoded.is_ok_and(|unit| unit.insts.iter().all(DecodedInst::is_padding))
    }

    fn unit(&self, kind: UnitKind, bytes: Range<u32>) -> Result<CodeUnit, OpaqueReason> {
        let Opaque {
            labels,
            frames,
            producer,
            ..
        } = self.opaque;
        let labels = &labels[labels.partition_point(|label| label.offset < bytes.start)..];
        let name = (labels.iter().take_while(|label| label.offset < bytes.end))
            .find(|label| matches!(label.kind, LabelKind::Function(_)) && label.size > 0)
            .map_or(&self.data.name, |label| &label.name);
        let mut unit = self.decoded(kind, name.clone(), bytes.clone())?;
        let frames = &frames[frames.partition_point(|frame| frame.offset < bytes.start)..];
        for frame in frames
            .iter()
            .take_while(|frame| frame.offset < bytes.end)
            .filter(|frame| frame.size > 0)
        {
            // An entry of the exception index reaches up to the next one.
            if self.program.arch.has_exception_index() {
                let frame = RawFrame {
                    size: frame.size.min(bytes.end - frame.offset),
                    ..frame.clone()
                };
                let read = exception_index::read(self.program, self.opaque, &frame, &mut unit);
                unit.problem = unit.problem.or(read.err());
                continue;
            }
            if frame.offset.saturating_add(frame.size) > bytes.end {
                return Err(OpaqueReason::Overlap);
            }
            let read = rows::read(self.program.convention(), frame, &mut unit)
                .and_then(|()| lsda::read(self.program, *producer, frame, &mut unit));
            unit.problem = unit.problem.or(read.err());
        }
        anchors::replace(self.program, &mut unit)?;
        Ok(unit)
    }

    fn decoded(
        &self,
        kind: UnitKind,
        name: Name,
        bytes: Range<u32>,
    ) -> Result<CodeUnit, OpaqueReason> {
        let mut unit = CodeUnit::new(self.id, kind, name, bytes.clone());
        match &self.mixed {
            Some(mixed) => embedded::decode(self.data, mixed, &mut unit)?,
            None => unit.insts = self.decode(bytes)?,
        }
        Ok(unit)
    }

    fn decode(&self, bytes: Range<u32>) -> Result<Vec<DecodedInst>, OpaqueReason> {
        let set = self.program.arch.inst_set();
        let fixups = &self.data.fixups;
        let mut fixups = &fixups[fixups.partition_point(|fixup| fixup.offset < bytes.start)..];
        let mut insts = Vec::with_capacity(bytes.len() / 4);
        let mut offset = bytes.start;
        while offset < bytes.end {
            let inst = self.instruction(set, offset..bytes.end, fixups);
            let inst = inst.map_err(|error| OpaqueReason::Undecodable(error, offset))?;
            fixups = &fixups[usize::from(inst.bias().is_some())..];
            offset = inst.end();
            insts.push(inst);
        }
        insts.shrink_to_fit();
        Ok(insts)
    }

    fn instruction(
        &self,
        set: InstSet,
        bytes: Range<u32>,
        fixups: &[DataFixup],
    ) -> Result<DecodedInst, DecodeError> {
        let offset = bytes.start;
        let next = fixups.first().map(|next| {
            (
                u64::from(next.offset - offset),
                RelocKind {
                    number: 0,
                    name: "",
                    via: next.to.via,
                    fixup: next.fixup,
                },
            )
        });
        let code = &self.bytes[offset as usize..bytes.end as usize];
        let decoded = set.isa().decode(
            code,
            next.as_ref().map(|(distance, kind)| (*distance, kind)),
        )?;
        let (op, len) = (decoded.op, decoded.len);
        let inside = fixups
            .iter()
            .take_while(|fixup| fixup.offset - offset < len.into())
            .count();
        let (mut operand, bias) = match fixups[..inside] {
            [] => {
                let place = SectionOffset {
                    section: self.id,
                    offset: offset.into(),
                };
                (
                    decoded
                        .relative
                        .map(|distance| place.plus(distance).reference(Via::Direct)),
                    None,
                )
            }
            [fixup] => (
                Some(unbiased(fixup.to, decoded.addend_bias.into())),
                Some(decoded.addend_bias),
            ),
            _ => return Err(DecodeError::Relocation),
        };
        if let Some(operand) = operand
            .as_mut()
            .filter(|operand| op.flow.is_direct() && operand.via == Via::Direct)
        {
            *operand = unbiased(
                Ref {
                    via: Via::Call,
                    ..*operand
                },
                0,
            );
        }
        if operand.is_some() != op.fixup.is_some() {
            return Err(DecodeError::Relocation);
        }
        Ok(DecodedInst::new(offset, len, op, operand, bias))
    }
}

/// The reference with `bias` added, in the form that [`Ref`] asks for its `via`.
pub fn unbiased(reference: Ref, bias: i32) -> Ref {
    let addend = reference.addend.wrapping_add(bias);
    let sum = reference.offset.wrapping_add(addend.into());
    match reference {
        Ref { via, .. } if has_slot(via) => Ref {
            addend,
            ..reference
        },
        Ref {
            via: Via::Call,
            target: Target::Symbol(_),
            ..
        } => Ref {
            offset: 0,
            addend: sum as i32,
            ..reference
        },
        _ => Ref {
            offset: sum,
            addend: 0,
            ..reference
        },
    }
}
