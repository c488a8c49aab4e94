//! Decodes code that has literal pools and jump tables embedded in it, as 32-bit ARM's has.
//!
//! The machine [reads a whole function](sotrim_isa::mixed). This gives its operands their
//! references.

use std::ops::Range;

use sotrim_cfg::{Contents, Data, DataFixup, Identity, LabelKind, Opaque, Placement, TableForm};
use sotrim_isa::mixed::{FunctionBytes, MixedCode, ReadOperand, UnreadableCode};
use sotrim_isa::{InstSet, Via};

use super::decode::unbiased;
use super::inst::DecodedInst;
use super::position::SectionOffset;
use super::reason::OpaqueReason;
use super::unit::{CodeUnit, UnitKind};

/// Vector loads may ask for this much alignment.
const MOST_CONSTANT_ALIGNMENT: u32 = 32;

/// What was among the instructions of a unit. Each list is in the order of the instructions.
#[derive(Clone, Debug, Default)]
pub struct Embedded {
    pub tables: Vec<EmbeddedTable>,
    /// Data that leaves the code because its address is taken.
    pub constants: Vec<Data>,
    pub constant_uses: Vec<ConstantUse>,
    /// What the unit needs if it stays opaque, each with the bias that leads to the place that it
    /// means.
    pub relocations: Vec<(DataFixup, i32)>,
    /// The instructions that each entry of the exception index covers, with its row.
    pub rows: Vec<(Range<usize>, u32)>,
}

/// A jump table that follows its jump. The numbers are indices of instructions.
#[derive(Clone, Debug)]
pub struct EmbeddedTable {
    pub jump: usize,
    pub form: TableForm,
    pub cases: Vec<usize>,
}

/// An instruction that takes the address of one of [`Embedded::constants`].
#[derive(Clone, Copy, Debug)]
pub struct ConstantUse {
    pub inst: usize,
    pub constant: usize,
    pub offset: i64,
}

impl Embedded {
    /// The number of the table that an instruction jumps through.
    pub fn table_of(&self, index: usize) -> Option<usize> {
        self.tables
            .binary_search_by_key(&index, |table| table.jump)
            .ok()
    }
}

/// A section of a machine that has such code.
pub struct MixedSection {
    pub machine: &'static dyn MixedCode,
    mapping_symbols: Vec<(u32, Option<InstSet>)>,
}

impl MixedSection {
    pub fn new(machine: &'static dyn MixedCode, opaque: &Opaque) -> MixedSection {
        let mapping_symbols = opaque.labels.iter().filter_map(|label| match label.kind {
            LabelKind::CodeStarts(set) => Some((label.offset, Some(set))),
            LabelKind::DataStarts => Some((label.offset, None)),
            _ => None,
        });
        MixedSection {
            machine,
            mapping_symbols: mapping_symbols.collect(),
        }
    }
}

/// Fills in the instructions of `unit`.
pub fn decode(data: &Data, mixed: &MixedSection, unit: &mut CodeUnit) -> Result<(), OpaqueReason> {
    let section = data.contents.bytes().unwrap_or_default();
    let first = |offset| data.fixups.partition_point(|fixup| fixup.offset < offset);
    let fixups = &data.fixups[first(unit.bytes.start)..first(unit.bytes.end)];
    let relocations: Vec<_> = fixups
        .iter()
        .map(|fixup| (fixup.offset, fixup.fixup))
        .collect();
    let (bytes, mapping_symbols) = (unit.bytes.clone(), &mixed.mapping_symbols);
    let function = mixed.machine.read(&FunctionBytes {
        section,
        phase: data.phase % 4,
        bytes,
        mapping_symbols,
        relocations: &relocations,
    });
    let function = function.map_err(|error| match error {
        UnreadableCode::Instruction(error, offset) => OpaqueReason::Undecodable(error, offset),
        UnreadableCode::Data => OpaqueReason::Data,
    })?;
    let meant = |index: usize| unbiased(fixups[index].to, function.biases[index]);
    // Only a compiler is known to put nothing but literals and tables among its code.
    if function.insts.is_empty()
        || (function.has_data && (unit.kind != UnitKind::Compiled || data.align < 2))
    {
        return Err(OpaqueReason::Data);
    }
    if function
        .alike
        .iter()
        .any(|&(one, other)| meant(one) != meant(other))
    {
        return Err(OpaqueReason::Anchor);
    }

    let mut embedded = Embedded {
        relocations: fixups
            .iter()
            .copied()
            .zip(function.biases.iter().copied())
            .collect(),
        ..Embedded::default()
    };
    embedded.constants = function
        .constants
        .iter()
        .map(|bytes| constant(data, section, bytes))
        .collect();
    let index_at = |offset: &u32| {
        function
            .insts
            .binary_search_by_key(offset, |item| item.offset)
            .map_err(|_| OpaqueReason::IndirectJump)
    };
    for (index, item) in function.insts.iter().enumerate() {
        let (mut operand, mut bias) = (None, None);
        match item.operand {
            ReadOperand::None => {}
            ReadOperand::Relocated(number) => (operand, bias) = (Some(meant(number)), Some(0)),
            ReadOperand::Local(offset) => {
                let via = if item.op.flow.is_direct() {
                    Via::Call
                } else {
                    Via::Direct
                };
                let to = SectionOffset {
                    section: unit.section,
                    offset,
                }
                .reference(via);
                let is_own = (unit.bytes.start.into()..unit.bytes.end.into()).contains(&offset);
                if !is_own && let Some((offset, fixup)) = item.raw {
                    embedded
                        .relocations
                        .push((DataFixup { offset, fixup, to }, 0));
                    bias = Some(0);
                }
                operand = Some(to);
            }
            ReadOperand::Table {
                ref cases,
                is_branches,
            } => {
                let form = if is_branches {
                    TableForm::Jumps
                } else {
                    TableForm::Inline
                };
                let cases = cases.iter().map(index_at).collect::<Result<_, _>>()?;
                embedded.tables.push(EmbeddedTable {
                    jump: index,
                    form,
                    cases,
                });
            }
            ReadOperand::Constant(offset) => {
                let number = function
                    .constants
                    .iter()
                    .position(|bytes| bytes.contains(&offset))
                    .ok_or(OpaqueReason::Data)?;
                let offset = (offset - function.constants[number].start).into();
                embedded.constant_uses.push(ConstantUse {
                    inst: index,
                    constant: number,
                    offset,
                });
            }
        }
        let mut inst = DecodedInst::new(item.offset, item.len, item.op, operand, bias);
        // A no-op that is not in the input stands for an instruction whose work another does.
        if inst.is_padding() && !section[item.offset as usize..].starts_with(&item.op.code) {
            inst.mark_spent();
        }
        unit.insts.push(inst);
    }
    embedded.relocations.sort_by_key(|(fixup, _)| fixup.offset);
    unit.embedded = Some(Box::new(embedded));
    Ok(())
}

fn constant(data: &Data, section: &[u8], bytes: &Range<u32>) -> Data {
    let align = data.align.min(MOST_CONSTANT_ALIGNMENT);
    Data {
        name: ".rodata".into(),
        input: data.input,
        placement: Placement::ReadOnly,
        contents: Contents::Bytes(section[bytes.start as usize..bytes.end as usize].to_vec()),
        align,
        phase: (data.phase + bytes.start) % align,
        fixups: Vec::new(),
        identity: Identity::Insignificant,
        retained: false,
        opaque: None,
    }
}
