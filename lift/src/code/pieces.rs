//! The parts of code sections that stay opaque.

use std::ops::Range;

use sotrim_cfg::{Contents, Data, DataFixup, Label, Opaque, Origin, RawFrame, Ref};

use super::disassembly::Disassembly;
use super::inst::DecodedInst;
use super::moves::Moves;
use super::position::has_slot;
use super::reason::OpaqueReason;
use super::survey::likely_bias;
use super::unit::{CodeUnit, UnitId, UnitKind};
use super::verdicts::Verdicts;

/// The runs of opaque units that move as a whole.
pub fn runs(code: &Disassembly, verdicts: &Verdicts) -> Vec<Range<UnitId>> {
    let mut runs: Vec<Range<UnitId>> = Vec::new();
    for unit in (0..code.units.len()).filter(|&unit| !verdicts.is_lifted(unit)) {
        match runs.last_mut() {
            Some(run) if verdicts.is_tied_to_next(run.end - 1) => run.end = unit + 1,
            _ => runs.push(unit..unit + 1),
        }
    }
    runs
}

/// The relocation for a reference that the assembler resolved, with its bias, if the field reaches
/// far enough for the two ends to be laid out apart.
pub fn raw_fixup(
    code: &Disassembly,
    unit: &CodeUnit,
    inst: &DecodedInst,
) -> Option<(DataFixup, i8)> {
    const FAR: i64 = 1 << 23;
    let relocations = code.program.arch.relocations();
    let bytes = code.program.data[unit.section].contents.bytes()?;
    let mut bytes = bytes[inst.offset as usize..inst.end() as usize].to_vec();
    let (offset, fixup, bias) = relocations.raw_field(&bytes)?;
    relocations
        .write_field(fixup.field, &mut bytes[offset.into()..], FAR)
        .ok()?;
    let to = inst.operand().map(|operand| Ref {
        offset: operand.offset + i64::from(bias),
        ..operand
    })?;
    Some((
        DataFixup {
            offset: inst.offset + u32::from(offset),
            fixup,
            to,
        },
        -bias,
    ))
}

pub fn piece(code: &Disassembly, verdicts: &Verdicts, moves: &Moves, run: Range<UnitId>) -> Data {
    let units = &code.units[run.clone()];
    let first = &units[0];
    let data = &code.program.data[first.section];
    let opaque = data.opaque.as_ref().expect("units come from code");
    let is_whole = run == code.sections[first.section];
    let (start, end) = (first.bytes.start, units[units.len() - 1].limit);
    let within = |offset: u32| (start..end).contains(&offset) || is_whole;

    let mut fixups = Vec::new();
    let mut add = |fixup: &DataFixup, bias: i32| {
        fixups.push(DataFixup {
            offset: fixup.offset - start,
            to: moves.apply(fixup.to, bias.into()),
            ..*fixup
        });
    };
    if first.kind == UnitKind::Undecoded {
        for fixup in &data.fixups {
            add(fixup, likely_bias(code, data, fixup).unwrap_or(0).into());
        }
    }
    for (fixup, bias) in units
        .iter()
        .flat_map(|unit| &unit.embedded)
        .flat_map(|embedded| &embedded.relocations)
    {
        add(fixup, if has_slot(fixup.to.via) { 0 } else { *bias });
    }
    for (unit, inst) in units
        .iter()
        .filter(|unit| unit.embedded.is_none())
        .flat_map(|unit| unit.insts.iter().map(move |inst| (unit, inst)))
    {
        if let Some(bias) = inst.bias() {
            let fixup = &data.fixups[data
                .fixups
                .partition_point(|fixup| fixup.offset < inst.offset)];
            add(
                fixup,
                if has_slot(fixup.to.via) {
                    0
                } else {
                    bias.into()
                },
            );
        } else if inst
            .place()
            .and_then(|place| code.unit_at(place))
            .is_some_and(|to| !run.contains(&to))
        {
            let (fixup, bias) =
                raw_fixup(code, unit, inst).expect("a short reference ties its two ends");
            add(&fixup, bias.into());
        }
    }

    let labels = &opaque.labels[opaque.labels.partition_point(|label| label.offset < start)..];
    let labels = labels.iter().take_while(|label| within(label.offset));
    let frames = &opaque.frames[opaque.frames.partition_point(|frame| frame.offset < start)..];
    let frames = frames
        .iter()
        .take_while(|frame| within(frame.offset))
        .map(|frame| {
            let mut frame = RawFrame {
                offset: frame.offset - start,
                ..frame.clone()
            };
            for to in frame.lsda.iter_mut().chain(&mut frame.cie.personality) {
                *to = moves.apply(*to, 0);
            }
            frame
        });
    // The unit that was at fault names the piece.
    let reasons = || {
        run.clone()
            .filter_map(|unit| Some((unit, verdicts.reason(unit)?)))
    };
    let (culprit, reason) = reasons()
        .min_by_key(|(_, reason)| *reason == OpaqueReason::Neighbour)
        .expect("a run is opaque");
    Data {
        name: code.units[culprit].name.clone(),
        contents: match &data.contents {
            Contents::Bytes(bytes) if !is_whole => {
                Contents::Bytes(bytes[start as usize..end as usize].to_vec())
            }
            whole => whole.clone(),
        },
        phase: data.phase.wrapping_add(start) % data.align.max(1),
        fixups,
        opaque: Some(Box::new(Opaque {
            reason: reason.to_string(),
            producer: opaque.producer,
            origin: Origin(opaque.origin.0.saturating_add(start)),
            labels: labels
                .map(|label| Label {
                    offset: label.offset - start,
                    ..label.clone()
                })
                .collect(),
            frames: frames.collect(),
        })),
        ..*data
    }
}
