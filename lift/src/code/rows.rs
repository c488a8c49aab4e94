//! Runs the call-frame instructions of an FDE, to give each machine instruction its row.

use gimli::{
    BaseAddresses, CallFrameInstruction, DebugFrame, DebugFrameOffset, EndianSlice, LittleEndian,
    Operation, Register, UnwindExpression, UnwindSection, Vendor,
};
use sotrim_cfg::{Cfa, RawFrame, Row, Rule};
use sotrim_isa::{Convention, DwarfReg};

use super::reason::OpaqueReason;
use super::unit::CodeUnit;

type FrameSection<'a> = DebugFrame<EndianSlice<'a, LittleEndian>>;

/// Compilers nest `remember_state` once or twice, and save a few dozen registers.
const MAX_REMEMBERED: usize = 64;
const MAX_RULES: usize = 256;

struct CfiInterpreter<'a> {
    convention: &'a Convention,
    frame: &'a RawFrame,
    unit: &'a mut CodeUnit,
    row: Row,
    initial: Option<Row>,
    remembered: Vec<Row>,
    /// As libgcc has it, this is no part of the remembered state.
    args_size: u16,
    offset: u32,
}

pub fn read(
    convention: &Convention,
    frame: &RawFrame,
    unit: &mut CodeUnit,
) -> Result<(), OpaqueReason> {
    if !frame.cie.traits.is_empty() || frame.cie.return_column != convention.return_column {
        return Err(OpaqueReason::Unwind);
    }
    let row = Row {
        cfa: Cfa::Expression(Vec::new()),
        rules: Vec::new(),
        return_address_signed: false,
    };
    let (remembered, offset) = (Vec::new(), frame.offset);
    let mut interpreter = CfiInterpreter {
        convention,
        frame,
        unit,
        row,
        initial: None,
        remembered,
        args_size: 0,
        offset,
    };
    let mut run = || {
        interpreter.run(&frame.cie.instructions)?;
        interpreter.initial = Some(interpreter.row.clone());
        interpreter.run(&frame.instructions)?;
        interpreter.advance(frame.size)
    };
    run().ok_or(OpaqueReason::Unwind)
}

impl CfiInterpreter<'_> {
    fn run(&mut self, instructions: &[u8]) -> Option<()> {
        // gimli reads instructions only out of a section, so they go into a CIE of their own.
        const HEADER: [u8; 9] = [0xff, 0xff, 0xff, 0xff, 1, 0, 1, 1, 0];
        let length = u32::try_from(HEADER.len() + instructions.len()).ok()?;
        let bytes = [&length.to_le_bytes()[..], &HEADER, instructions].concat();
        let mut section = DebugFrame::new(&bytes, LittleEndian);
        section.set_address_size(self.convention.pointer_size);
        section.set_vendor(Vendor::AArch64);
        let bases = BaseAddresses::default();
        let cie = section.cie_from_offset(&bases, DebugFrameOffset(0)).ok()?;
        let mut instructions = cie.instructions(&section, &bases);
        while let Some(instruction) = instructions.next().ok()? {
            self.step(&section, cie.encoding(), instruction)?;
        }
        Some(())
    }

    fn step(
        &mut self,
        section: &FrameSection,
        encoding: gimli::Encoding,
        step: CallFrameInstruction<usize>,
    ) -> Option<()> {
        use CallFrameInstruction::*;
        let (cie, convention) = (&self.frame.cie, self.convention);
        let signed = |offset: i64| offset.checked_mul(cie.data_alignment);
        let unsigned = |offset: u64| signed(offset.try_into().ok()?);
        let expression = |expression| movable(convention, section, encoding, expression);
        let (register, rule) = match step {
            AdvanceLoc { delta } => {
                return self.advance(
                    cie.code_alignment
                        .checked_mul(delta.into())?
                        .try_into()
                        .ok()?,
                );
            }
            DefCfa { register, offset } => {
                return self.define(Some(register), Some(offset.try_into().ok()?));
            }
            DefCfaSf {
                register,
                factored_offset,
            } => {
                return self.define(Some(register), Some(signed(factored_offset)?));
            }
            DefCfaRegister { register } => return self.define(Some(register), None),
            DefCfaOffset { offset } => return self.define(None, Some(offset.try_into().ok()?)),
            DefCfaOffsetSf { factored_offset } => {
                return self.define(None, Some(signed(factored_offset)?));
            }
            Undefined { register } => (register, Some(Rule::Undefined)),
            SameValue { register } => (register, None),
            Offset {
                register,
                factored_offset,
            } => (register, Some(Rule::At(unsigned(factored_offset)?))),
            OffsetExtendedSf {
                register,
                factored_offset,
            } => (register, Some(Rule::At(signed(factored_offset)?))),
            ValOffset {
                register,
                factored_offset,
            } => (register, Some(Rule::Is(unsigned(factored_offset)?))),
            ValOffsetSf {
                register,
                factored_offset,
            } => (register, Some(Rule::Is(signed(factored_offset)?))),
            Register {
                dest_register,
                src_register,
            } => (
                dest_register,
                (dest_register != src_register).then_some(Rule::In(DwarfReg(src_register.0))),
            ),
            Expression {
                register,
                expression: rule,
            } => (register, Some(Rule::AtExpression(expression(rule)?))),
            ValExpression {
                register,
                expression: rule,
            } => (register, Some(Rule::IsExpression(expression(rule)?))),
            Restore { register } => (
                register,
                self.initial.as_ref()?.rule(DwarfReg(register.0)).cloned(),
            ),
            other => {
                match other {
                    DefCfaExpression { expression: cfa } => {
                        self.row.cfa = Cfa::Expression(expression(cfa)?)
                    }
                    RememberState if self.remembered.len() < MAX_REMEMBERED => {
                        self.remembered.push(self.row.clone())
                    }
                    RestoreState => self.row = self.remembered.pop()?,
                    ArgsSize { size } => self.args_size = size.try_into().ok()?,
                    NegateRaState => self.row.return_address_signed ^= true,
                    Nop => {}
                    _ => return None,
                }
                return Some(());
            }
        };
        self.row.set_rule(DwarfReg(register.0), rule);
        (self.row.rules.len() <= MAX_RULES).then_some(())
    }

    fn define(&mut self, register: Option<Register>, offset: Option<i64>) -> Option<()> {
        let old = match self.row.cfa {
            Cfa::Offset { base, offset } => Some((base, offset)),
            Cfa::Expression(_) => None,
        };
        let base = register
            .map(|register| DwarfReg(register.0))
            .or(old.map(|old| old.0))?;
        self.row.cfa = Cfa::Offset {
            base,
            offset: offset.or(old.map(|old| old.1))?,
        };
        Some(())
    }

    /// Gives the current row to the next `distance` bytes.
    fn advance(&mut self, distance: u32) -> Option<()> {
        let end = self
            .offset
            .saturating_add(distance)
            .min(self.frame.offset + self.frame.size);
        let indices = self
            .unit
            .indices(std::mem::replace(&mut self.offset, end)..end);
        let Some(last) = self.unit.insts[indices.clone()].last() else {
            return Some(());
        };
        let is_undefined = matches!(&self.row.cfa, Cfa::Expression(bytes) if bytes.is_empty());
        if last.end() != end || is_undefined {
            return None;
        }
        let row = self.unit.add_row(&self.row)?;
        for inst in &mut self.unit.insts[indices] {
            inst.set_row(row);
            if inst.op.flow.is_call() {
                inst.set_args_size(self.args_size);
            }
        }
        Some(())
    }
}

/// The bytes of an expression that means the same wherever its code is.
fn movable(
    convention: &Convention,
    section: &FrameSection,
    encoding: gimli::Encoding,
    expression: UnwindExpression<usize>,
) -> Option<Vec<u8>> {
    let expression = expression.get(section).ok()?;
    let mut operations = expression.operations(encoding);
    while let Some(operation) = operations.next().ok()? {
        match operation {
            // The PC is no register of the model.
            Operation::Register { register } | Operation::RegisterOffset { register, .. } => {
                convention.from_dwarf(DwarfReg(register.0))?;
            }
            Operation::Address { .. } => return None,
            _ => {}
        }
    }
    Some(expression.0.to_vec())
}
