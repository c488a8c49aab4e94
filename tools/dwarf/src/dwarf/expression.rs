//! DWARF expressions: what they read, and their form in the output.

use gimli::{DwOp, Operation, Register, UnitOffset, constants as dw};
use sotrim_cfg::{DebugTarget, Marker, Placement};
use sotrim_isa::{DwarfReg, Reg, RegSet};

use super::DwarfContext;
use super::buffer::{Buffer, DieOffset, Hole};
use crate::input::{DwarfBytes, InputUnit};

type DwarfOperation<'a> = (Operation<DwarfBytes<'a>>, &'a [u8]);

/// What a stack slot is counted from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameBase {
    Cfa,
    Register(Reg),
}

/// The state that an expression reads. It holds only where the output has the input's values in all
/// of it.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub registers: RegSet,
    /// It counts from the stack pointer, and can be corrected if that has moved.
    pub stack: bool,
    pub cfa: bool,
    pub memory: bool,
    /// The registers whose values at the function's entry it asks the caller for.
    pub at_entry: RegSet,
}

impl Needs {
    pub fn depends_on_place(&self) -> bool {
        self.stack || self.cfa || !(self.registers | self.at_entry).is_empty()
    }
}

/// All that an expression says, where that is simple.
#[derive(Clone, Copy)]
pub enum SimpleLocation {
    Register(Reg),
    Slot(FrameBase, i64),
}

pub struct DwarfExpression<'c, 'a> {
    context: &'c DwarfContext<'c, 'a>,
    unit: InputUnit<'c, 'a>,
    /// `None` if the function's frame base is not simple.
    frame_base: Option<FrameBase>,
    steps: Vec<DwarfOperation<'a>>,
    pub needs: Needs,
}

impl<'c, 'a> DwarfExpression<'c, 'a> {
    /// `None` if it is damaged, or has an operation that is not understood.
    pub fn parse(
        context: &'c DwarfContext<'c, 'a>,
        unit: InputUnit<'c, 'a>,
        frame_base: Option<FrameBase>,
        mut rest: DwarfBytes<'a>,
    ) -> Option<DwarfExpression<'c, 'a>> {
        let mut parsed = DwarfExpression {
            context,
            unit,
            frame_base,
            steps: Vec::new(),
            needs: Needs::default(),
        };
        // What a piece leaves on the stack is an address in memory, unless it says otherwise.
        let mut is_address = false;
        while !rest.is_empty() {
            let all = rest.slice();
            let operation = Operation::parse(&mut rest, unit.dwarf.encoding()).ok()?;
            parsed.note(&operation)?;
            is_address = match operation {
                Operation::Piece { .. } => {
                    parsed.needs.memory |= is_address;
                    false
                }
                Operation::Register { .. }
                | Operation::StackValue
                | Operation::ImplicitValue { .. }
                | Operation::ImplicitPointer { .. } => false,
                Operation::Uninitialized => is_address,
                _ => true,
            };
            parsed
                .steps
                .push((operation, &all[..all.len() - rest.len()]));
        }
        parsed.needs.memory |= is_address;
        Some(parsed)
    }

    fn register(&self, number: Register) -> Option<Reg> {
        self.context
            .program
            .convention()
            .from_dwarf(DwarfReg(number.0))
    }

    /// A number that the model has no register for is one of a vector register, or of a part of
    /// one.
    fn registers(&self, number: Register) -> RegSet {
        self.register(number)
            .map_or(!(RegSet::GENERAL | RegSet::FLAGS), RegSet::from)
    }

    fn is_stack(&self, base: Option<FrameBase>) -> bool {
        base == Some(FrameBase::Register(
            self.context.program.convention().stack_pointer,
        ))
    }

    fn counts_from(&mut self, base: Option<FrameBase>) {
        match base {
            _ if self.is_stack(base) => self.needs.stack = true,
            Some(FrameBase::Cfa) => self.needs.cfa = true,
            Some(FrameBase::Register(reg)) => self.needs.registers |= reg.into(),
            None => {
                self.needs = Needs {
                    registers: RegSet::GENERAL,
                    cfa: true,
                    memory: true,
                    ..self.needs
                }
            }
        }
    }

    fn note(&mut self, operation: &Operation<DwarfBytes<'a>>) -> Option<()> {
        match *operation {
            Operation::RegisterOffset {
                register,
                base_type: UnitOffset(0),
                ..
            } if self.register(register).is_some() => {
                self.counts_from(self.register(register).map(FrameBase::Register));
            }
            Operation::Register { register } | Operation::RegisterOffset { register, .. } => {
                self.needs.registers |= self.registers(register);
            }
            Operation::FrameOffset { .. } => self.counts_from(self.frame_base),
            Operation::CallFrameCFA => self.needs.cfa = true,
            Operation::Deref { .. } => self.needs.memory = true,
            Operation::EntryValue { mut expression } => {
                let (Operation::Register { register } | Operation::RegisterOffset { register, .. }) =
                    Operation::parse(&mut expression, self.unit.dwarf.encoding()).ok()?
                else {
                    return None;
                };
                self.needs.at_entry |= self.registers(register);
                if !expression.is_empty() {
                    return None;
                }
            }
            // No register holds it, but it too comes from the caller.
            Operation::ParameterRef { .. } => {
                self.needs.at_entry |= self.context.program.convention().stack_pointer.into();
            }
            // `DW_OP_call` runs the location of another entry. If that was dropped, a debugger
            // would go on in silence with a wrong value.
            Operation::Call { .. }
            | Operation::WasmLocal { .. }
            | Operation::WasmGlobal { .. }
            | Operation::WasmStack { .. } => return None,
            _ => {}
        }
        Some(())
    }

    pub fn plain(&self) -> Option<SimpleLocation> {
        match self.steps[..] {
            [(Operation::Register { register }, _)] => {
                self.register(register).map(SimpleLocation::Register)
            }
            [(Operation::FrameOffset { offset }, _)] => {
                Some(SimpleLocation::Slot(self.frame_base?, offset))
            }
            [
                (
                    Operation::RegisterOffset {
                        register,
                        offset,
                        base_type: UnitOffset(0),
                    },
                    _,
                ),
            ] => Some(SimpleLocation::Slot(
                FrameBase::Register(self.register(register)?),
                offset,
            )),
            _ => None,
        }
    }

    pub fn as_frame_base(&self) -> Option<FrameBase> {
        match self.steps[..] {
            [(Operation::CallFrameCFA, _)] => Some(FrameBase::Cfa),
            [(Operation::Register { register }, _)] => {
                self.register(register).map(FrameBase::Register)
            }
            _ => None,
        }
    }

    /// For where the input's stack pointer is `shift` above the output's. `None` if it names
    /// something that is gone.
    pub fn write(&self, shift: i32) -> Option<Buffer<'a>> {
        let (mut out, mut old) = (Buffer::default(), 0i64);
        // The old and new place of each step, and the steps that branch.
        let (mut places, mut branches) = (Vec::new(), Vec::new());
        for (index, (operation, bytes)) in self.steps.iter().enumerate() {
            places.push((old, out.len() as i64));
            old += bytes.len() as i64;
            let is_thread_local = matches!(self.steps.get(index + 1), Some((Operation::TLS, _)));
            self.write_step(&mut out, operation, bytes, shift, is_thread_local)?;
            if let Operation::Bra { target } | Operation::Skip { target } = *operation {
                branches.push((out.len(), old + i64::from(target)));
            }
        }
        places.push((old, out.len() as i64));
        for (end, target) in branches {
            let distance = places.iter().find(|place| place.0 == target)?.1 - end as i64;
            out.bytes[end - 2..end].copy_from_slice(&i16::try_from(distance).ok()?.to_le_bytes());
        }
        Some(out)
    }

    fn write_step(
        &self,
        out: &mut Buffer<'a>,
        operation: &Operation<DwarfBytes<'a>>,
        bytes: &[u8],
        shift: i32,
        is_thread_local: bool,
    ) -> Option<()> {
        let typed = |out: &mut Buffer<'a>, base_type: UnitOffset| match base_type {
            UnitOffset(0) => out.byte(0),
            _ => out.hole(Hole::EntryInUnitAsLeb(super::entry_id(
                self.unit, base_type,
            ))),
        };
        let global = |offset: gimli::DebugInfoOffset| {
            Hole::Entry(DieOffset {
                is_in_types: false,
                offset: offset.0,
            })
        };
        let start = out.len();
        out.byte(bytes[0]);
        match *operation {
            Operation::Address { address } => {
                self.write_address(out, start, address, is_thread_local)?
            }
            Operation::UnsignedConstant { value } if is_thread_local => {
                self.write_address(out, start, value, true)?
            }
            Operation::AddressIndex { index } | Operation::ConstantIndex { index } => {
                self.write_address(
                    out,
                    start,
                    self.unit.dwarf.address(index).ok()?,
                    is_thread_local,
                )?;
            }
            Operation::FrameOffset { offset } if self.is_stack(self.frame_base) => {
                out.signed(offset.wrapping_add(shift.into()));
            }
            Operation::RegisterOffset {
                register,
                offset,
                base_type: UnitOffset(0),
            } if DwOp(bytes[0]) != dw::DW_OP_bregx
                && self.is_stack(self.register(register).map(FrameBase::Register)) =>
            {
                out.signed(offset.wrapping_add(shift.into()));
            }
            Operation::RegisterOffset {
                register,
                base_type: base_type @ UnitOffset(1..),
                ..
            } => {
                out.unsigned(register.0.into());
                typed(out, base_type);
            }
            Operation::Deref {
                base_type: base_type @ UnitOffset(1..),
                size,
                ..
            } => {
                out.byte(size);
                typed(out, base_type);
            }
            Operation::Convert { base_type } | Operation::Reinterpret { base_type } => {
                typed(out, base_type)
            }
            Operation::TypedLiteral { base_type, value } => {
                typed(out, base_type);
                out.byte(value.len() as u8);
                out.bytes.extend(value.slice());
            }
            Operation::ParameterRef { offset } => {
                out.hole(Hole::EntryInUnit(super::entry_id(self.unit, offset)))
            }
            Operation::VariableValue { offset } => out.hole(global(offset)),
            Operation::ImplicitPointer { value, byte_offset } => {
                out.hole(global(value));
                out.signed(byte_offset);
            }
            Operation::EntryValue { expression } => {
                out.block(
                    &DwarfExpression::parse(self.context, self.unit, None, expression)?.write(0)?,
                );
            }
            _ => out.bytes.extend(&bytes[1..]),
        }
        Some(())
    }

    /// Replaces the operation whose code is at `start`.
    fn write_address(
        &self,
        out: &mut Buffer<'a>,
        start: usize,
        stand_in: u64,
        is_thread_local: bool,
    ) -> Option<()> {
        let DwarfContext {
            program,
            layout,
            original,
            ..
        } = *self.context;
        let word = program.convention().pointer_size;
        let address = match self.unit.object.place(stand_in) {
            // A linked file keeps its thread-local block as it is.
            _ if is_thread_local && self.unit.object.linked.is_some() => stand_in,
            DebugTarget::Gone => return None,
            DebugTarget::Code(origin) => match original.block_at(origin) {
                Some(block) => {
                    let set = program.functions[program.blocks[block].function].set;
                    layout.blocks[block].as_ref()?.address + u64::from(set.address_tag())
                }
                None if program.arch.inst_set().address_tag() != 0 => return None,
                None => self.context.opaque_address(origin.0)?,
            },
            DebugTarget::Data(data, offset) => {
                let (data, offset) = program.lineage.data_place(data, offset);
                let is_in_block = matches!(
                    program.data[data].placement,
                    Placement::TlsInitialised | Placement::TlsZeroed
                );
                let base = if is_in_block {
                    layout.marker(Marker::TlsStart)?
                } else {
                    0
                };
                if is_in_block != is_thread_local {
                    return None;
                }
                layout.data[data]?
                    .wrapping_add_signed(offset)
                    .wrapping_sub(base)
            }
        };
        let constant = if word == 8 {
            dw::DW_OP_const8u
        } else {
            dw::DW_OP_const4u
        };
        out.bytes[start] = if is_thread_local {
            constant.0
        } else {
            dw::DW_OP_addr.0
        };
        out.number(word, address);
        Some(())
    }
}
