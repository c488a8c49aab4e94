//! `.debug_frame`, for the code that `.eh_frame` does not describe. On 32-bit ARM that is all of
//! it.
//!
//! The input's rows do not survive the passes, so those of lifted code are worked out from its
//! instructions.

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, RegisterRule, UnwindContext, UnwindSection,
    constants as dw,
};
use sotrim_cfg::{Cfa, DebugObject, Program, Row, Rule, Unwind};
use sotrim_emit::Span;
use sotrim_isa::{Convention, DwarfReg};

use super::buffer::Buffer;
use crate::placed::PlacedCode;
use crate::stack::StackShapes;

/// `None` where the caller cannot be found.
type FrameSpan = (Span, Option<Row>);

pub fn write(
    program: &Program,
    code: &PlacedCode,
    frames: &StackShapes,
    objects: &[DebugObject],
) -> Vec<u8> {
    let mut runs: Vec<Vec<FrameSpan>> = Vec::new();
    let same_function =
        |left, right| program.blocks[left].function == program.blocks[right].function;
    for function in code
        .insts
        .chunk_by(|left, right| same_function(left.block, right.block))
    {
        let mut described = Vec::new();
        for block in function.chunk_by(|left, right| left.block == right.block) {
            let lacks_row = |unwind| program.arch.has_exception_index() || unwind == Unwind::Absent;
            if block.iter().any(|inst| lacks_row(inst.unwind)) {
                let rows = frames.rows(program, block[0].block);
                let lacking = block.iter().filter(|inst| lacks_row(inst.unwind));
                described.extend(lacking.map(|inst| (inst.span, rows[inst.index].clone())));
            }
        }
        runs.extend(
            described
                .chunk_by(|left, right| left.0.end() == right.0.address)
                .map(<[_]>::to_vec),
        );
    }
    for object in objects {
        // Damage ends the list. A debugger then does without it, as for code that never had one.
        let _ = copy_opaque(program, code, object, &mut runs);
    }
    let mut out = Buffer::default();
    if !runs.is_empty() {
        common_entry(&mut out, program.convention());
    }
    for run in &runs {
        entry(&mut out, program.convention(), run);
    }
    out.bytes
}

fn copy_opaque(
    program: &Program,
    code: &PlacedCode,
    object: &DebugObject,
    runs: &mut Vec<Vec<FrameSpan>>,
) -> gimli::Result<()> {
    let mut section = DebugFrame::new(object.section(".debug_frame"), gimli::LittleEndian);
    section.set_address_size(program.convention().pointer_size);
    let (bases, mut context) = (BaseAddresses::default(), UnwindContext::new());
    let origins = |start, end| match (object.origin(start), object.origin(end)) {
        (Some(start), Some(end)) => start.0..end.0,
        _ => 0..0,
    };
    let mut entries = section.entries(&bases);
    while let Some(entry) = entries.next()? {
        let CieOrFde::Fde(entry) = entry else {
            continue;
        };
        let entry = entry.parse(DebugFrame::cie_from_offset)?;
        for opaque in code.opaque_in(&origins(entry.initial_address(), entry.end_address())) {
            let (mut rows, mut run) = (entry.rows(&section, &bases, &mut context)?, Vec::new());
            while let Some(row) = rows.next_row()? {
                let span = opaque.clip(&origins(row.start_address(), row.end_address()));
                if span.size > 0 {
                    run.push((span, plain_row(row)));
                }
            }
            if !run.is_empty() {
                runs.push(run);
            }
        }
    }
    Ok(())
}

fn plain_row(row: &gimli::UnwindTableRow<usize>) -> Option<Row> {
    let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else {
        return None;
    };
    let cfa = Cfa::Offset {
        base: DwarfReg(register.0),
        offset,
    };
    let mut plain = Row {
        cfa,
        rules: Vec::new(),
        return_address_signed: false,
    };
    for (register, rule) in row.registers() {
        let rule = match *rule {
            RegisterRule::SameValue => None,
            RegisterRule::Offset(offset) => Some(Rule::At(offset)),
            RegisterRule::Register(other) => Some(Rule::In(DwarfReg(other.0))),
            _ => Some(Rule::Undefined),
        };
        plain.set_rule(DwarfReg(register.0), rule);
    }
    Some(plain)
}

fn close(out: &mut Buffer<'_>, convention: &Convention, start: usize) {
    out.bytes.resize(
        out.len().next_multiple_of(convention.pointer_size.into()),
        dw::DW_CFA_nop.0,
    );
    out.close(start);
}

/// The one CIE. Its code and data alignments are 1, and it has no rules.
pub(super) fn common_entry(out: &mut Buffer<'_>, convention: &Convention) {
    let start = out.open();
    out.number(4, u32::MAX.into());
    out.bytes
        .extend([1, 0, 1, 1, convention.return_column.0 as u8]);
    close(out, convention, start);
}

pub(super) fn entry(out: &mut Buffer<'_>, convention: &Convention, run: &[FrameSpan]) {
    let (start, mut address) = (out.open(), run[0].0.address);
    out.number(4, 0);
    out.number(convention.pointer_size, address);
    out.number(
        convention.pointer_size,
        run[run.len() - 1].0.end().saturating_sub(address),
    );
    let mut lost = Row::entry(convention);
    lost.set_rule(convention.return_column, Some(Rule::Undefined));
    let mut last: Option<&Row> = None;
    for (span, row) in run {
        let row = row.as_ref().unwrap_or(&lost);
        if last == Some(row) {
            continue;
        }
        match span.address.saturating_sub(address) {
            0 => {}
            near @ 1..64 => out.byte(dw::DW_CFA_advance_loc.0 | near as u8),
            far => {
                out.byte(dw::DW_CFA_advance_loc4.0);
                out.number(4, far);
            }
        }
        change(out, last, row);
        (address, last) = (span.address, Some(row));
    }
    close(out, convention, start);
}

fn change(out: &mut Buffer<'_>, old: Option<&Row>, new: &Row) {
    let operation = |out: &mut Buffer<'_>, code: gimli::DwCfa, register: DwarfReg| {
        out.byte(code.0);
        out.unsigned(register.0.into());
    };
    if let Cfa::Offset { base, offset } = new.cfa
        && old.is_none_or(|old| old.cfa != new.cfa)
    {
        operation(out, dw::DW_CFA_def_cfa_sf, base);
        out.signed(offset);
    }
    for (register, _) in old
        .iter()
        .flat_map(|old| &old.rules)
        .filter(|(register, _)| new.rule(*register).is_none())
    {
        operation(out, dw::DW_CFA_same_value, *register);
    }
    for (register, rule) in new
        .rules
        .iter()
        .filter(|(register, rule)| old.and_then(|it| it.rule(*register)) != Some(rule))
    {
        match *rule {
            Rule::At(offset) => {
                operation(out, dw::DW_CFA_offset_extended_sf, *register);
                out.signed(offset);
            }
            Rule::In(other) => {
                operation(out, dw::DW_CFA_register, *register);
                out.unsigned(other.0.into());
            }
            _ => operation(out, dw::DW_CFA_undefined, *register),
        }
    }
}
