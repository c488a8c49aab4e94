//! Making and changing instructions.

use iced_x86::{Code as Opcode, Instruction, Mnemonic, OpAccess, OpKind, Register};

use super::detail::RegisterUsage;
use super::form::{Form, MemOperand, Operand};
use super::registers::{AX, BX, DI, SI, SP, STATUS, same_part, sized, whole};
use super::{BRANCH, GOT_ROUTINE, PC_RELATIVE, X86, effects};
use crate::memo::memoized;
use crate::op::Property;
use crate::{Code, Field, Fixup, Flow, InstSet, Mobility, Op, Reg, RegSet, Renaming, Rewrite};

/// `instruction` with other general registers in its operands. `name` gets each with the number of
/// its operand, or with `None` if it is part of an address.
fn with_registers(
    instruction: &Instruction,
    name: impl Fn(Reg, Option<u32>) -> Option<Reg>,
) -> Option<Instruction> {
    let renamed = |register: Register, operand| match whole(register).filter(|reg| reg.is_general())
    {
        Some(reg) => same_part(name(reg, operand).filter(|new| new.index() < 16)?, register),
        None => Some(register),
    };
    let mut result = *instruction;
    for operand in 0..instruction.op_count() {
        match instruction.op_kind(operand) {
            OpKind::Register => {
                result.set_op_register(
                    operand,
                    renamed(instruction.op_register(operand), Some(operand))?,
                );
            }
            OpKind::Memory => {
                result.set_memory_base(renamed(instruction.memory_base(), None)?);
                result.set_memory_index(renamed(instruction.memory_index(), None)?);
            }
            _ => {}
        }
    }
    Some(result)
}

/// A register is implied if the instruction still uses it with every operand set to `bx`, and with
/// every one set to `si`.
pub(super) fn implied(instruction: &Instruction) -> RegSet {
    let used_with = |only: Reg| match with_registers(instruction, |_, _| Some(only)) {
        Some(probe) => effects::with_info(&probe, |info| {
            info.used_registers()
                .iter()
                .filter_map(|used| whole(used.register()))
                .collect()
        }),
        // Only the first four registers have a high byte.
        None => RegSet::GENERAL,
    };
    used_with(BX) & used_with(SI) & RegSet::GENERAL
}

impl X86 {
    fn fixed(&self, bytes: &[u8], fixup: Option<Fixup>) -> Op {
        self.restore_op(Code::new(bytes), fixup)
            .expect("the bytes are an instruction")
    }

    pub(super) fn make(&self, mnemonic: Mnemonic, operands: &[Operand]) -> Option<Op> {
        self.assemble(&Form::new(mnemonic, operands), None)
    }

    fn with_lower_stack(&self, op: &Op, lower: i32) -> Option<Op> {
        let mut instruction = self.instruction(op);
        let stack = self.full(SP);
        if let Some(Form {
            mnemonic: Mnemonic::Mov,
            operands,
        }) = self.form_of(&instruction)
            && let [dst @ Operand::Reg(_), Operand::Reg(src)] = operands[..]
            && src == stack
        {
            return self.make(
                Mnemonic::Lea,
                &[dst, Operand::Mem(MemOperand::at(stack, lower.into()), 0)],
            );
        }
        let is_operand = (0..instruction.op_count())
            .any(|operand| whole(instruction.op_register(operand)) == Some(SP));
        let symbolic = op
            .fixup
            .is_some_and(|fixup| !matches!(fixup.field, Field::X86(_)));
        if is_operand || symbolic || op.effects.mobility == Mobility::Pinned {
            return None;
        }
        let place = self
            .mem_operand_of(&instruction)
            .filter(|place| place.base == stack)?;
        self.set_mem_operand(
            &mut instruction,
            MemOperand {
                offset: place.offset + i64::from(lower),
                ..place
            },
            None,
        )?;
        self.rebuild(&instruction, op.fixup)
    }

    fn stack_adjustment(&self, by: i32, dead: RegSet) -> Option<Op> {
        let stack = self.full(SP);
        if by == -(self.word() as i32) {
            // Pushing any other register would make it live.
            return Some(self.push(SP));
        }
        if by == self.word() as i32
            && let Some(spare) = self.spare(dead)
        {
            return Some(self.pop(spare));
        }
        let (mnemonic, operand) = match i64::from(by) {
            by if !dead.covers(STATUS) => {
                (Mnemonic::Lea, Operand::Mem(MemOperand::at(stack, by), 0))
            }
            by if (by < 0 && by != -128) || by == 128 => (Mnemonic::Sub, Operand::Imm(-by)),
            by => (Mnemonic::Add, Operand::Imm(by)),
        };
        self.make(mnemonic, &[Operand::Reg(stack), operand])
    }

    fn on_registers(&self, mnemonic: Mnemonic, regs: &[Reg]) -> Op {
        let operands = regs
            .iter()
            .map(|&reg| Operand::Reg(self.full(reg)))
            .collect();
        self.assemble(&Form { mnemonic, operands }, None)
            .expect("the registers are general ones")
    }
}

impl Rewrite for X86 {
    fn jump(&self) -> Op {
        *self
            .jump
            .get_or_init(|| self.fixed(&[0xeb, 0], Some(BRANCH)))
    }

    fn call(&self) -> Op {
        *self
            .call
            .get_or_init(|| self.fixed(&[0xe8, 0, 0, 0, 0], Some(BRANCH)))
    }

    fn ret(&self) -> Op {
        *self.ret.get_or_init(|| self.fixed(&[0xc3], None))
    }

    fn trap(&self) -> Op {
        self.fixed(&[0x0f, 0x0b], None)
    }

    fn jump_to(&self, target: Reg) -> Op {
        self.on_registers(Mnemonic::Jmp, &[target])
    }

    fn landing_pad(&self) -> Option<Op> {
        Some(self.fixed(
            &[0xf3, 0x0f, 0x1e, if self.is_64() { 0xfa } else { 0xfb }],
            None,
        ))
    }

    fn typical_size(&self, op: &Op, near: bool) -> u8 {
        match op.flow {
            Flow::Jump if !near => 5,
            Flow::Branch if !near => 6,
            _ => op.code.len() as u8,
        }
    }

    fn invert(&self, branch: &Op) -> Option<Op> {
        let opcode = branch.code[0];
        (branch.flow == Flow::Branch && opcode >> 4 == 7)
            .then(|| self.fixed(&[opcode ^ 1, 0], Some(BRANCH)))
    }

    fn as_jump(&self, call: &Op) -> Option<Op> {
        if call.flow == Flow::Call {
            return Some(self.jump());
        }
        let mut instruction = self.instruction(call);
        instruction.set_code(match instruction.code() {
            Opcode::Call_rm32 => Opcode::Jmp_rm32,
            Opcode::Call_rm64 => Opcode::Jmp_rm64,
            _ => return None,
        });
        self.exactly(&instruction, call.fixup)
    }

    fn address(&self, dst: Reg) -> Option<Op> {
        if !self.is_64() {
            return None;
        }
        let operands = [
            Operand::Reg(self.full(dst)),
            Operand::Mem(MemOperand::at(Register::RIP, 0), 0),
        ];
        self.assemble(&Form::new(Mnemonic::Lea, &operands), Some(PC_RELATIVE))
    }

    fn without_page(&self, _: &Op) -> Option<Op> {
        None
    }

    fn set(&self, dst: Reg, value: u64, dead: RegSet) -> Option<Op> {
        if !dst.is_general() {
            return None;
        }
        // Writing the low half clears the upper one.
        let is_narrow = !self.is_64() || value >> 32 == 0;
        let register = Operand::Reg(sized(dst, if is_narrow { 4 } else { 8 }));
        match if is_narrow {
            i64::from(value as i32)
        } else {
            value as i64
        } {
            0 if dead.covers(STATUS) => self.make(Mnemonic::Xor, &[register, register]),
            -1 if dead.covers(STATUS) => self.make(Mnemonic::Or, &[register, Operand::Imm(-1)]),
            value => self.make(Mnemonic::Mov, &[register, Operand::Imm(value)]),
        }
    }

    fn copy(&self, dst: Reg, src: Reg) -> Op {
        self.on_registers(Mnemonic::Mov, &[dst, src])
    }

    fn push(&self, src: Reg) -> Op {
        self.on_registers(Mnemonic::Push, &[src])
    }

    fn pop(&self, dst: Reg) -> Op {
        self.on_registers(Mnemonic::Pop, &[dst])
    }

    fn shift_stack(&self, op: &Op, lower: i32) -> Option<Op> {
        if op.effects.writes.contains(SP) {
            return None;
        }
        if !op.effects.reads.contains(SP) {
            return Some(*op);
        }
        memoized!((Op, i32) => Option<Op>, (*op, lower), self.with_lower_stack(op, lower))
    }

    fn move_stack(&self, by: i32, dead: RegSet) -> Option<Op> {
        // Only these can change the answer, and leaving out the rest makes more questions equal.
        let dead = dead & (STATUS | RegSet::range(AX, DI));
        memoized!((InstSet, i32, RegSet) => Option<Op>, (self.set, by, dead), self.stack_adjustment(by, dead))
    }

    fn push_slot(&self, offset: i32) -> Option<Op> {
        self.make(
            Mnemonic::Push,
            &[Operand::Mem(
                MemOperand::at(self.full(SP), offset.into()),
                self.word(),
            )],
        )
    }

    fn push_as_store(&self, push: &Op, lower: i32, dead: RegSet) -> Option<(Option<Op>, Op)> {
        let form = self
            .free_form(push)
            .filter(|form| form.mnemonic == Mnemonic::Push)?;
        let (word, stack) = (self.word(), self.full(SP));
        let slot = Operand::Mem(MemOperand::at(stack, i64::from(lower) - word as i64), word);
        let store = |source| Some(self.smallest(self.make(Mnemonic::Mov, &[slot, source])?, dead));
        match form.operands[0] {
            Operand::Mem(mut place, size)
                if size == word && (place.base != stack || push.fixup.is_none()) =>
            {
                place.offset += if place.base == stack { lower.into() } else { 0 };
                let through = Operand::Reg(self.full(self.spare(dead)?));
                let load = self.assemble(
                    &Form::new(Mnemonic::Mov, &[through, Operand::Mem(place, size)]),
                    push.fixup,
                )?;
                Some((Some(load), store(through)?))
            }
            Operand::Mem(..) | Operand::Reg(Register::ESP | Register::RSP) => None,
            source => Some((None, store(source)?)),
        }
    }

    fn rename(&self, op: &Op, renaming: &Renaming) -> Option<Op> {
        let (reads, writes) = (
            op.effects.reads & RegSet::GENERAL,
            op.effects.writes & RegSet::GENERAL,
        );
        let changed: RegSet = (reads.iter().filter(|&reg| (renaming.read)(reg) != reg))
            .chain(writes.iter().filter(|&reg| (renaming.written)(reg) != reg))
            .collect();
        if changed.is_empty() {
            return Some(*op);
        }
        let instruction = self.instruction(op);
        let RegisterUsage { implied, accesses } = self.usage(op);
        // The call of a TLS descriptor and the routine that finds the GOT are each for one register
        // only.
        let is_labelled = op
            .fixup
            .is_some_and(|fixup| fixup.field == Field::None || fixup == GOT_ROUTINE);
        if op.effects.mobility == Mobility::Pinned || is_labelled || implied.intersects(changed) {
            return None;
        }
        let renamed = with_registers(&instruction, |reg, operand| {
            let Some(mut operand) = operand else {
                return Some((renaming.read)(reg));
            };
            // The second operand of `xor reg, reg` is not read, and must go on matching the first.
            if accesses[operand as usize] == OpAccess::None {
                operand = 0;
            }
            let (register, access) = (instruction.op_register(operand), accesses[operand as usize]);
            let read = effects::needs_old_value(&instruction, register, access)
                .then(|| (renaming.read)(reg));
            let written = effects::writes(access).then(|| (renaming.written)(reg));
            match (read, written) {
                (Some(read), Some(written)) => (read == written).then_some(read),
                _ => read.or(written).or(Some(reg)),
            }
        })?;
        self.rebuild(&renamed, op.fixup)
    }

    fn shorten(&self, op: &Op, dead: RegSet) -> Option<Op> {
        // Most instructions have no shorter form, whatever is dead.
        if !op.has(Property::MayShorten, || {
            self.shortened(op, RegSet::ALL).is_some()
        }) {
            return None;
        }
        memoized!((Op, RegSet) => Option<Op>, (*op, dead), self.shortened(op, dead))
    }

    fn fuse(&self, first: &Op, second: &Op, dead: RegSet) -> Option<Op> {
        self.fused(first, second, dead)
    }
}
