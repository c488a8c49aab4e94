//! Reads an entry of `.ARM.exidx`, to give a function its unwind row and its calls their handlers.
//!
//! Unlike an FDE, an entry describes one frame for the whole of its function.

use sotrim_cfg::{Cfa, Opaque, Program, RawCie, RawFrame, Ref, Row, Rule};
use sotrim_isa::Via;
use sotrim_isa::ehabi::{CANNOT_UNWIND, UnwoundFrame, compact_opcodes, generic_opcodes};

use super::lsda;
use super::position::SectionOffset;
use super::reason::OpaqueReason;
use super::unit::CodeUnit;

/// Only the calls get the row, since it is sure to hold there.
pub fn read(
    program: &Program,
    opaque: &Opaque,
    frame: &RawFrame,
    unit: &mut CodeUnit,
) -> Result<(), OpaqueReason> {
    if frame.instructions == CANNOT_UNWIND.to_le_bytes() {
        return Ok(());
    }
    let (opcodes, handlers) = entry(program, frame).ok_or(OpaqueReason::Unwind)?;
    let UnwoundFrame { base, size, saved } = UnwoundFrame::decode(&opcodes)
        .filter(|frame| frame.encode().is_some())
        .ok_or(OpaqueReason::Unwind)?;
    let rules = saved
        .into_iter()
        .map(|(reg, offset)| (reg, Rule::At(offset)))
        .collect();
    let row = Row {
        cfa: Cfa::Offset { base, offset: size },
        rules,
        return_address_signed: false,
    };
    let row = unit.add_row(&row).ok_or(OpaqueReason::Unwind)?;
    let covered = unit.indices(frame.offset..frame.offset + frame.size);
    if let Some(embedded) = &mut unit.embedded {
        embedded.rows.push((covered.clone(), row));
    }
    for call in unit.insts[covered]
        .iter_mut()
        .filter(|inst| inst.op.flow.is_call())
    {
        call.set_row(row);
    }
    let Some(Handlers { personality, table }) = handlers else {
        return Ok(());
    };
    let cie = RawCie {
        personality: Some(personality),
        ..frame.cie.clone()
    };
    lsda::read(
        program,
        opaque.producer,
        &RawFrame {
            cie,
            lsda: Some(table),
            ..frame.clone()
        },
        unit,
    )
}

struct Handlers {
    personality: Ref,
    table: Ref,
}

/// An entry's opcodes, and what follows them.
fn entry(program: &Program, frame: &RawFrame) -> Option<(Vec<u8>, Option<Handlers>)> {
    let Some(entry) = frame.lsda else {
        return Some((compact_opcodes(&frame.instructions)?.0, None));
    };
    let place = SectionOffset::of(&entry)?;
    let data = &program.data[place.section];
    let bytes = data
        .contents
        .bytes()?
        .get(usize::try_from(place.offset).ok()?..)?;
    let Ok(routine) = data
        .fixups
        .binary_search_by_key(&place.offset, |fixup| fixup.offset.into())
    else {
        // The standard routines have a list of handlers of their own kind, which no compiler that
        // we know fills.
        let (opcodes, size) = compact_opcodes(bytes)?;
        return (bytes.get(size..size + 4)? == [0; 4]).then_some((opcodes, None));
    };
    let (opcodes, size) = generic_opcodes(bytes.get(4..)?)?;
    let personality = Ref {
        via: Via::Direct,
        ..data.fixups[routine].to
    };
    Some((
        opcodes,
        Some(Handlers {
            personality,
            table: place.plus(4 + size as i64).reference(Via::Direct),
        }),
    ))
}
