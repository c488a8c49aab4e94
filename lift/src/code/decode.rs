//! Cuts a section into units and decodes them.

use std::ops::Range;

use sotrim_cfg::{
    Data, DataFixup, DataId, LabelKind, Name, Opaque, Placement, Producer, Program, RawFrame, Ref, Target,
};
use sotrim_isa::arm::Arm;
use sotrim_isa::{Arch, DecodeError, InstSet, RelocKind, Via};

use super::reason::Reason;
use super::unit::{Instruction, Kind, Place, Unit, has_slot};
use super::{anchors, arm, lsda, rows};

struct Section<'a> {
    program: &'a Program,
    id: DataId,
    data: &'a Data,
    opaque: &'a Opaque,
    bytes: &'a [u8],
    /// The mapping symbols, on 32-bit ARM.
    states: Option<Vec<(u32, Option<Arm>)>>,
}

/// What holds for an object file as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Object {
    has_frames: bool,
    is_compiled: bool,
}

impl Object {
    /// Distributions strip `.comment` from their static libraries, which leaves only what nobody writes by hand:
    /// exception tables, and the names that gcc gives its clones.
    pub fn add(&mut self, section: &Opaque) {
        const CLONES: [&[u8]; 4] = [b".cold", b".constprop.", b".isra.", b".part."];
        let is_clone = |name: &[u8]| CLONES.iter().any(|mark| name.windows(mark.len()).any(|part| part == *mark));
        let mut functions = section.labels.iter().filter(|label| matches!(label.kind, LabelKind::Function(_)));
        self.has_frames |= !section.frames.is_empty();
        self.is_compiled = self.is_compiled
            || section.producer != Producer::Unknown
            || section.frames.iter().any(|frame| frame.lsda.is_some() && frame.cie.personality.is_some())
            || (!section.frames.is_empty() && functions.any(|label| is_clone(&label.name)));
    }
}

pub fn units(program: &Program, id: DataId, opaque: &Opaque, object: Object) -> Vec<Unit> {
    let data = &program.data[id];
    let states = (program.arch == Arch::Arm).then(|| arm::states(opaque));
    let section = Section { program, id, data, opaque, states, bytes: data.contents.bytes().unwrap_or_default() };
    section.units(object).unwrap_or_else(|reason| {
        let size = u32::try_from(data.contents.size()).unwrap_or(u32::MAX);
        vec![Unit { problem: Some(reason), ..Unit::new(id, Kind::Undecoded, data.name.clone(), 0..size) }]
    })
}

impl Section<'_> {
    fn units(&self, object: Object) -> Result<Vec<Unit>, Reason> {
        if self.data.placement != Placement::Code {
            return Err(Reason::NamedSection);
        }
        let size = u32::try_from(self.bytes.len()).ok().filter(|&size| size > 0).ok_or(Reason::Empty)?;
        let is_data = |kind| kind == LabelKind::Object || (kind == LabelKind::DataStarts && self.states.is_none());
        if self.opaque.labels.iter().any(|label| is_data(label.kind) && label.offset < size) {
            return Err(Reason::Data);
        }
        // x86 hides the tag in an instruction that never runs, and callers read it through the function's address.
        if self.opaque.labels.iter().any(|label| label.name.starts_with(b"__cfi_")) {
            return Err(Reason::TypeTag);
        }
        let mut units: Vec<Unit> = Vec::new();
        let mut covered = 0;
        for function in self.compiled(object).chain(std::iter::once(size..size)) {
            if function.start < covered || function.end > size {
                if units.last().is_some_and(|last| last.bytes == function) {
                    continue;
                }
                return Err(Reason::Overlap);
            }
            let gap = covered..function.start;
            match units.last_mut() {
                Some(last) if self.is_padding(gap.clone()) => last.limit = gap.end,
                _ if gap.is_empty() => {}
                _ => units.push(self.unit(Kind::Handwritten, gap)?),
            }
            covered = function.end;
            if !function.is_empty() {
                units.push(self.unit(Kind::Compiled, function)?);
            }
        }
        Ok(units)
    }

    fn compiled(&self, object: Object) -> impl Iterator<Item = Range<u32>> {
        let Opaque { labels, frames, .. } = self.opaque;
        let functions = labels.iter().filter(move |label| {
            let from_here = &frames[frames.partition_point(|frame| frame.offset < label.offset)..];
            let mut here = from_here.iter().take_while(|frame| frame.offset == label.offset);
            matches!(label.kind, LabelKind::Function(_))
                && label.size > 0
                && object.is_compiled
                && (!object.has_frames || here.any(|frame| frame.size == label.size || self.states.is_some()))
        });
        functions.map(|label| label.offset..label.offset.saturating_add(label.size))
    }

    fn is_padding(&self, gap: Range<u32>) -> bool {
        let labels = &self.opaque.labels;
        let labels = &labels[labels.partition_point(|label| label.offset < gap.start)..];
        let mut labels = labels.iter().take_while(|label| label.offset < gap.end);
        let follows_literals =
            self.states.is_some() && arm::is_filler(&self.bytes[gap.start as usize..gap.end as usize]);
        labels.all(|label| label.size == 0)
            && (follows_literals
                || self
                    .decoded(Kind::Handwritten, self.data.name.clone(), gap)
                    .is_ok_and(|unit| unit.insts.iter().all(Instruction::is_padding)))
    }

    fn unit(&self, kind: Kind, bytes: Range<u32>) -> Result<Unit, Reason> {
        let Opaque { labels, frames, producer, .. } = self.opaque;
        let labels = &labels[labels.partition_point(|label| label.offset < bytes.start)..];
        let name = (labels.iter().take_while(|label| label.offset < bytes.end))
            .find(|label| matches!(label.kind, LabelKind::Function(_)) && label.size > 0)
            .map_or(&self.data.name, |label| &label.name);
        let mut unit = self.decoded(kind, name.clone(), bytes.clone())?;
        let frames = &frames[frames.partition_point(|frame| frame.offset < bytes.start)..];
        for frame in frames.iter().take_while(|frame| frame.offset < bytes.end).filter(|frame| frame.size > 0) {
            // An entry of ARM's index reaches up to the next one.
            if self.states.is_some() {
                let frame = RawFrame { size: frame.size.min(bytes.end - frame.offset), ..frame.clone() };
                let read = arm::read_frame(self.program, self.opaque, &frame, &mut unit);
                unit.problem = unit.problem.or(read.err());
                continue;
            }
            if frame.offset.saturating_add(frame.size) > bytes.end {
                return Err(Reason::Overlap);
            }
            let read = rows::read(self.program.convention(), frame, &mut unit)
                .and_then(|()| lsda::read(self.program, *producer, frame, &mut unit));
            unit.problem = unit.problem.or(read.err());
        }
        anchors::replace(self.program, &mut unit)?;
        Ok(unit)
    }

    fn decoded(&self, kind: Kind, name: Name, bytes: Range<u32>) -> Result<Unit, Reason> {
        let mut unit = Unit::new(self.id, kind, name, bytes.clone());
        match &self.states {
            Some(states) => arm::decode(self.data, states, &mut unit)?,
            None => unit.insts = self.decode(bytes)?,
        }
        Ok(unit)
    }

    fn decode(&self, bytes: Range<u32>) -> Result<Vec<Instruction>, Reason> {
        let set = self.program.arch.inst_set();
        let fixups = &self.data.fixups;
        let mut fixups = &fixups[fixups.partition_point(|fixup| fixup.offset < bytes.start)..];
        let mut insts = Vec::with_capacity(bytes.len() / 4);
        let mut offset = bytes.start;
        while offset < bytes.end {
            let inst = self.instruction(set, offset..bytes.end, fixups);
            let inst = inst.map_err(|error| Reason::Undecodable(error, offset))?;
            fixups = &fixups[usize::from(inst.bias.is_some())..];
            offset = inst.end();
            insts.push(inst);
        }
        insts.shrink_to_fit();
        Ok(insts)
    }

    fn instruction(&self, set: InstSet, bytes: Range<u32>, fixups: &[DataFixup]) -> Result<Instruction, DecodeError> {
        let offset = bytes.start;
        let next = fixups.first().map(|next| {
            (u64::from(next.offset - offset), RelocKind { number: 0, name: "", via: next.to.via, fixup: next.fixup })
        });
        let code = &self.bytes[offset as usize..bytes.end as usize];
        let decoded = set.isa().decode(code, next.as_ref().map(|(distance, kind)| (*distance, kind)))?;
        let (op, len) = (decoded.op, decoded.len);
        let inside = fixups.iter().take_while(|fixup| fixup.offset - offset < len.into()).count();
        let (mut operand, bias) = match fixups[..inside] {
            [] => {
                let place = Place { section: self.id, offset: offset.into() };
                (decoded.relative.map(|distance| place.plus(distance).reference(Via::Direct)), None)
            }
            [fixup] => (Some(unbiased(fixup.to, decoded.addend_bias.into())), Some(decoded.addend_bias)),
            _ => return Err(DecodeError::Relocation),
        };
        if let Some(operand) = operand.as_mut().filter(|operand| op.flow.is_direct() && operand.via == Via::Direct) {
            *operand = unbiased(Ref { via: Via::Call, ..*operand }, 0);
        }
        if operand.is_some() != op.fixup.is_some() {
            return Err(DecodeError::Relocation);
        }
        Ok(Instruction::new(offset, len, op, operand, bias))
    }
}

pub fn unbiased(reference: Ref, bias: i32) -> Ref {
    let addend = reference.addend.wrapping_add(bias);
    let sum = reference.offset.wrapping_add(addend.into());
    match reference {
        Ref { via, .. } if has_slot(via) => Ref { addend, ..reference },
        Ref { via: Via::Call, target: Target::Symbol(_), .. } => Ref { offset: 0, addend: sum as i32, ..reference },
        _ => Ref { offset: sum, addend: 0, ..reference },
    }
}
