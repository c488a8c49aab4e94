//! What 32-bit ARM adds to a unit: literals and tables among the code, and one frame for the whole of a function.

use sotrim_cfg::{
    Cfa, Contents, Data, DataFixup, Identity, LabelKind, Opaque, Placement, Program, RawCie, RawFrame, Ref, Row, Rule,
    TableForm,
};
use sotrim_isa::arm::Arm;
use sotrim_isa::arm::reading::{self, Operand, ReadError, Source};
use sotrim_isa::arm::unwind::{CANNOT_UNWIND, Frame, compact_opcodes, generic_opcodes};
use sotrim_isa::{InstSet, Via};

use super::decode::unbiased;
use super::lsda;
use super::reason::Reason;
use super::unit::{Instruction, Kind, Place, Unit};

/// Vector loads may ask for this much alignment.
const MOST_CONSTANT_ALIGNMENT: u32 = 32;

/// The numbers that go with each entry are indices of instructions, in order.
#[derive(Clone, Debug, Default)]
pub struct Embedded {
    /// Each jump through a table, with its cases.
    pub tables: Vec<(usize, TableForm, Vec<usize>)>,
    /// Data that leaves the code because its address is taken.
    pub constants: Vec<Data>,
    /// Each instruction that takes such an address, with the constant's number and the offset in it.
    pub constant_uses: Vec<(usize, usize, i64)>,
    /// What the unit needs if it stays opaque, each with the bias that leads to the place that it means.
    pub relocations: Vec<(DataFixup, i32)>,
    /// The instructions that each entry of the index covers, with its row.
    pub rows: Vec<(std::ops::Range<usize>, u32)>,
}

impl Embedded {
    /// The number of the table that an instruction jumps through.
    pub fn table_of(&self, index: usize) -> Option<usize> {
        self.tables.binary_search_by_key(&index, |table| table.0).ok()
    }
}

/// The mapping symbols of a section.
pub fn states(opaque: &Opaque) -> Vec<(u32, Option<Arm>)> {
    let state = |kind| match kind {
        LabelKind::CodeStarts(set) => Some(Arm::of(set)),
        LabelKind::DataStarts => Some(None),
        _ => None,
    };
    opaque.labels.iter().filter_map(|label| Some((label.offset, state(label.kind)?))).collect()
}

/// Whether `bytes` only pad. After literals they are marked as data, whatever they hold.
pub fn is_filler(bytes: &[u8]) -> bool {
    let is_padding = |set: InstSet| {
        let mut padding = vec![0; bytes.len()];
        set.isa().pad(&mut padding);
        padding == bytes
    };
    bytes.iter().all(|&byte| byte == 0) || is_padding(InstSet::Thumb) || is_padding(InstSet::Arm)
}

/// Fills in the instructions of `unit`.
pub fn decode(data: &Data, states: &[(u32, Option<Arm>)], unit: &mut Unit) -> Result<(), Reason> {
    let section = data.contents.bytes().unwrap_or_default();
    let first = |offset| data.fixups.partition_point(|fixup| fixup.offset < offset);
    let fixups = &data.fixups[first(unit.bytes.start)..first(unit.bytes.end)];
    let relocations: Vec<_> = fixups.iter().map(|fixup| (fixup.offset, fixup.fixup)).collect();
    let function = reading::read(&Source { section, bytes: unit.bytes.clone(), states, relocations: &relocations });
    let function = function.map_err(|error| match error {
        ReadError::Instruction(error, offset) => Reason::Undecodable(error, offset),
        ReadError::Data => Reason::Data,
    })?;
    let meant = |index: usize| unbiased(fixups[index].to, function.biases[index]);
    // Only a compiler is known to put nothing but literals and tables among its code.
    if function.items.is_empty() || (function.has_data && (unit.kind != Kind::Compiled || data.align < 2)) {
        return Err(Reason::Data);
    }
    if function.alike.iter().any(|&(one, other)| meant(one) != meant(other)) {
        return Err(Reason::Anchor);
    }

    let mut embedded = Embedded {
        relocations: fixups.iter().copied().zip(function.biases.iter().copied()).collect(),
        ..Embedded::default()
    };
    embedded.constants = function.constants.iter().map(|bytes| constant(data, section, bytes)).collect();
    let index_at = |offset: &u32| {
        function.items.binary_search_by_key(offset, |item| item.offset).map_err(|_| Reason::IndirectJump)
    };
    for (index, item) in function.items.iter().enumerate() {
        let (mut operand, mut bias) = (None, None);
        match item.operand {
            Operand::None => {}
            Operand::Relocated(number) => (operand, bias) = (Some(meant(number)), Some(0)),
            Operand::Local(offset) => {
                let via = if item.op.flow.is_direct() { Via::Call } else { Via::Direct };
                let to = Place { section: unit.section, offset }.reference(via);
                if let Some((offset, fixup)) =
                    item.raw.filter(|_| !(unit.bytes.start.into()..unit.bytes.end.into()).contains(&offset))
                {
                    embedded.relocations.push((DataFixup { offset, fixup, to }, 0));
                    bias = Some(0);
                }
                operand = Some(to);
            }
            Operand::Cases(ref cases) => {
                let form = if item.op.set == InstSet::Thumb { TableForm::Inline } else { TableForm::Jumps };
                embedded.tables.push((index, form, cases.iter().map(index_at).collect::<Result<_, _>>()?));
            }
            Operand::Constant(offset) => {
                let number = function.constants.iter().position(|bytes| bytes.contains(&offset)).ok_or(Reason::Data)?;
                embedded.constant_uses.push((index, number, (offset - function.constants[number].start).into()));
            }
        }
        let inst = Instruction::new(item.offset, item.len, item.op, operand, bias);
        let is_spent = inst.is_padding() && !section[item.offset as usize..].starts_with(&item.op.code);
        unit.insts.push(Instruction { is_spent, ..inst });
    }
    embedded.relocations.sort_by_key(|(fixup, _)| fixup.offset);
    unit.embedded = Some(Box::new(embedded));
    Ok(())
}

fn constant(data: &Data, section: &[u8], bytes: &std::ops::Range<u32>) -> Data {
    let align = data.align.min(MOST_CONSTANT_ALIGNMENT);
    Data {
        name: ".rodata".into(),
        input: data.input,
        placement: Placement::ReadOnly,
        contents: Contents::Bytes(section[bytes.start as usize..bytes.end as usize].to_vec()),
        align,
        phase: bytes.start % align,
        fixups: Vec::new(),
        identity: Identity::Insignificant,
        retained: false,
        opaque: None,
    }
}

/// Notes the row of an entry of the index, which is sure to hold at the calls, and gives those their handlers.
pub fn read_frame(program: &Program, opaque: &Opaque, frame: &RawFrame, unit: &mut Unit) -> Result<(), Reason> {
    if frame.instructions == CANNOT_UNWIND.to_le_bytes() {
        return Ok(());
    }
    let (opcodes, handlers) = entry(program, frame).ok_or(Reason::Unwind)?;
    let Frame { base, size, saved } =
        Frame::decode(&opcodes).filter(|frame| frame.encode().is_some()).ok_or(Reason::Unwind)?;
    let rules = saved.into_iter().map(|(reg, offset)| (reg, Rule::At(offset))).collect();
    unit.rows.push(Row { cfa: Cfa::Offset { base, offset: size }, rules, return_address_signed: false });
    let (covered, row) = (unit.indices(frame.offset..frame.offset + frame.size), unit.rows.len() as u32 - 1);
    if let Some(embedded) = &mut unit.embedded {
        embedded.rows.push((covered.clone(), row));
    }
    unit.insts[covered].iter_mut().filter(|inst| inst.op.flow.is_call()).for_each(|inst| inst.row = Some(row));
    let Some(Handlers { personality, table }) = handlers else { return Ok(()) };
    let cie = RawCie { personality: Some(personality), ..frame.cie.clone() };
    lsda::read(program, opaque.producer, &RawFrame { cie, lsda: Some(table), ..frame.clone() }, unit)
}

struct Handlers {
    personality: Ref,
    table: Ref,
}

/// An entry's opcodes, and what follows them.
fn entry(program: &Program, frame: &RawFrame) -> Option<(Vec<u8>, Option<Handlers>)> {
    let Some(entry) = frame.lsda else { return Some((compact_opcodes(&frame.instructions)?.0, None)) };
    let place = Place::of(&entry)?;
    let data = &program.data[place.section];
    let bytes = data.contents.bytes()?.get(usize::try_from(place.offset).ok()?..)?;
    let Ok(routine) = data.fixups.binary_search_by_key(&place.offset, |fixup| fixup.offset.into()) else {
        // The standard routines have a list of handlers of their own kind, which no compiler that we know fills.
        let (opcodes, size) = compact_opcodes(bytes)?;
        return (bytes.get(size..size + 4)? == [0; 4]).then_some((opcodes, None));
    };
    let (opcodes, size) = generic_opcodes(bytes.get(4..)?)?;
    let personality = Ref { via: Via::Direct, ..data.fixups[routine].to };
    Some((opcodes, Some(Handlers { personality, table: place.plus(4 + size as i64).reference(Via::Direct) })))
}
