//! The [meaning](crate::meaning) of each instruction.

use iced_x86::{Code as Opcode, ConditionCode, Instruction, Mnemonic, OpKind, Register};

use super::registers::{AF, AX, BP, CF, OF, PF, SF, SP, STATUS, ZF, is_high_byte, whole};
use super::shorten::single_precision;
use super::{GOT_ROUTINE, X86, effects, form};
use crate::meaning::{Arithmetic, Flag, Meaning, MeaningBuilder, Node, NodeId, OperandPart};
use crate::{Base, Field, Flow, Memory, Mobility, Op, Reg, RegSet};

const FLAGS: [(Reg, Flag); 6] = [
    (CF, Flag::Carry),
    (PF, Flag::Parity),
    (AF, Flag::HalfCarry),
    (ZF, Flag::Zero),
    (SF, Flag::Negative),
    (OF, Flag::Overflow),
];

/// What tells an operand of an operation that is not interpreted from another.
#[derive(Hash)]
enum OperandShape {
    /// A general register of this size. The memory operand of `imul` counts as one too.
    Value(usize),
    Memory(usize),
    Fixed(Register),
    Other,
}

struct Translator<'a> {
    machine: &'a X86,
    op: &'a Op,
    instruction: Instruction,
    out: MeaningBuilder,
}

impl X86 {
    pub(super) fn meaning_of(&self, op: &Op) -> Meaning {
        let mut translator = Translator {
            machine: self,
            op,
            instruction: self.instruction(op),
            out: MeaningBuilder::default(),
        };
        match op.flow {
            Flow::Call | Flow::Jump => {}
            Flow::Branch if translator.instruction.is_jcc_short() => translator.condition(),
            Flow::CallIndirect | Flow::JumpIndirect => translator.destination(),
            Flow::Return => translator.ret(),
            Flow::Next if op.is_landing_marker() => {}
            Flow::Next if translator.is_interpreted() => translator.interpret(),
            Flow::Next | Flow::Branch | Flow::Trap => translator.uninterpreted(),
        }
        translator.out.finish()
    }
}

impl Translator<'_> {
    fn word(&self) -> u8 {
        self.machine.word() as u8
    }

    /// In bytes, for a register or memory.
    fn size(&self, operand: u32) -> u8 {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size() as u8,
            _ => u8::try_from(self.instruction.memory_size().size()).unwrap_or(u8::MAX),
        }
    }

    fn names_memory(&self) -> bool {
        self.op
            .fixup
            .is_some_and(|fixup| matches!(fixup.field, Field::Word(_) | Field::TableWidth))
    }

    /// The address of the memory operand.
    fn address(&mut self) -> NodeId {
        let instruction = self.instruction;
        if instruction.is_ip_rel_memory_operand() {
            let address = self.out.operand(OperandPart::Address);
            return self.in_segment(address);
        }
        let place = form::MemOperand::of(&instruction);
        let mut address = self.out.number(match instruction.memory_displ_size() {
            8 => instruction.memory_displacement64(),
            _ => place.offset as u64,
        });
        for (register, scale) in [(place.base, 1), (place.index, place.scale)] {
            if let Some(reg) = whole(register) {
                let value = self.out.get(reg);
                let value = self.out.scale(value, scale.into());
                address = self.out.add(address, value);
            }
        }
        match self.op.fixup {
            Some(fixup) if self.names_memory() && fixup.base == Base::Got => {
                let named = self.out.operand(OperandPart::Address);
                let got = self.out.add_node(Node::Got);
                let distance = self.out.subtract(named, got);
                address = self.out.add(address, distance);
            }
            Some(fixup) if self.names_memory() => {
                let field = self.out.operand(OperandPart::Field);
                address = self.out.apply(fixup, &[address, field]);
            }
            _ => {}
        }
        let narrow = [place.base, place.index]
            .into_iter()
            .find(|register| register.is_gpr() && register.size() < self.machine.word());
        if let Some(register) = narrow {
            address = self.out.low_bits(address, 8 * register.size() as u8);
        }
        self.in_segment(address)
    }

    fn in_segment(&mut self, address: NodeId) -> NodeId {
        match self.instruction.segment_prefix() {
            segment @ (Register::FS | Register::GS) => self.out.apply(segment, &[address]),
            _ => address,
        }
    }

    /// An immediate is cut to `size` bytes. Any other operand has a size of its own.
    fn read(&mut self, operand: u32, size: u8) -> NodeId {
        match self.instruction.op_kind(operand) {
            OpKind::Register => {
                let register = self.instruction.op_register(operand);
                let value = self.out.get(whole(register).expect("a general register"));
                if is_high_byte(register) {
                    let byte = self.out.apply("high byte", &[value]);
                    return self.out.low_bits(byte, 8);
                }
                self.narrowed(value, register.size() as u8)
            }
            OpKind::Memory => {
                let address = self.address();
                let size = self.size(operand);
                self.out.load(address, size, false, self.names_memory())
            }
            _ => {
                let value = form::immediate(&self.instruction, operand).unwrap_or_default();
                let mut value = self.out.number(value as u64);
                if let Some(fixup) = self.op.fixup.filter(|_| !self.names_memory()) {
                    let field = self.out.operand(OperandPart::Field);
                    value = self.out.apply(fixup, &[value, field]);
                }
                self.narrowed(value, size)
            }
        }
    }

    fn narrowed(&mut self, value: NodeId, size: u8) -> NodeId {
        if size >= self.word() {
            return value;
        }
        self.out.low_bits(value, 8 * size)
    }

    /// To the first operand.
    fn write(&mut self, value: NodeId) {
        let size = self.size(0);
        if self.instruction.op0_kind() != OpKind::Register {
            let address = self.address();
            return self.out.store(address, size, value);
        }
        let register = self.instruction.op0_register();
        let reg = whole(register).expect("a general register");
        let value = if size >= 4 {
            self.narrowed(value, size)
        } else if is_high_byte(register) {
            let inputs = [self.out.get(reg), self.narrowed(value, 1)];
            self.out.apply("with high byte", &inputs)
        } else {
            let whole = self.out.get(reg);
            self.out.add_node(Node::Insert {
                whole,
                low: value,
                bits: 8 * size,
            })
        };
        self.out.set(reg, value);
    }

    fn set_flags(&mut self, operation: Arithmetic, operands: [NodeId; 2]) {
        let writes = self.op.effects.writes;
        let flags = FLAGS.into_iter().filter(|flag| writes.contains(flag.0));
        let bits = 8 * self.size(0);
        self.out.set_flags(operation, operands, bits, flags);
    }

    fn pop(&mut self, extra: i64) -> NodeId {
        let (top, word) = (self.out.get(SP), self.word());
        let value = self.out.load(top, word, false, false);
        let raised = self.out.offset(top, i64::from(word) + extra);
        self.out.set(SP, raised);
        value
    }

    fn ret(&mut self) {
        let extra = form::immediate(&self.instruction, 0).map_or(0, |size| size & 0xffff);
        self.out.control = Some(self.pop(extra));
    }

    fn destination(&mut self) {
        let mut target = self.read(0, self.word());
        // `notrack`.
        if self.instruction.segment_prefix() == Register::DS {
            target = self.out.apply("untracked", &[target]);
        }
        if let Some(fixup) = self.op.fixup.filter(|_| !self.names_memory()) {
            let label = self.out.operand(OperandPart::Field);
            target = self.out.apply(fixup, &[target, label]);
        }
        self.out.control = Some(target);
    }

    fn condition(&mut self) {
        use ConditionCode::*;
        let (code, out) = (self.instruction.condition_code(), &mut self.out);
        let mut holds = match code {
            o | no => out.get(OF),
            b | ae | be | a => out.get(CF),
            e | ne => out.get(ZF),
            s | ns => out.get(SF),
            p | np => out.get(PF),
            l | ge | le | g | None => {
                let (sign, overflow) = (out.get(SF), out.get(OF));
                out.add_node(Node::Xor(sign, overflow))
            }
        };
        if matches!(code, be | a | le | g) {
            let zero = out.get(ZF);
            holds = out.add_node(Node::Or(holds, zero));
        }
        if matches!(code, no | ae | ne | a | ns | np | ge | g) {
            holds = out.not(holds);
        }
        out.control = Some(holds);
    }

    fn is_interpreted(&self) -> bool {
        use Mnemonic::*;
        let instruction = &self.instruction;
        let moves_a_word =
            instruction.stack_pointer_increment().unsigned_abs() == u32::from(self.word());
        // The width of a table's entries is not chosen yet.
        let loads_entry = self
            .op
            .fixup
            .is_some_and(|fixup| fixup.field == Field::TableWidth && fixup.base != Base::Got);
        let is_known = match instruction.mnemonic() {
            Mov | Movzx | Movsx | Movsxd | Cdqe | Cwde | Lea => !loads_entry,
            Add | Sub | Cmp | Inc | Dec | Neg | And | Or | Xor | Test | Not => true,
            Shl => self.shift_count().is_some(),
            Push => moves_a_word,
            Pop => moves_a_word && instruction.op0_kind() == OpKind::Register,
            Leave => matches!(instruction.code(), Opcode::Leaveq | Opcode::Leaved),
            _ => false,
        };
        is_known && self.op.effects.mobility == Mobility::Free
    }

    fn shift_count(&self) -> Option<u32> {
        let count = form::immediate(&self.instruction, 1)? as u32 & (8 * self.size(0) as u32 - 1);
        (self.size(0) >= 4 && count > 0).then_some(count)
    }

    fn interpret(&mut self) {
        use Mnemonic::*;
        let mnemonic = self.instruction.mnemonic();
        match mnemonic {
            Mov if self.op.fixup == Some(GOT_ROUTINE) => {
                let got = self.out.add_node(Node::Got);
                self.write(got);
            }
            Mov | Movzx => {
                let value = self.read(1, self.size(0));
                self.write(value);
            }
            Movsx | Movsxd => {
                let (value, bits) = (self.read(1, 0), 8 * self.size(1));
                let value = self.out.add_node(Node::SignExtend(value, bits));
                self.write(value);
            }
            Cdqe | Cwde => {
                let size = if mnemonic == Cdqe { 8 } else { 4 };
                let value = self.out.get(AX);
                let value = self.out.add_node(Node::SignExtend(value, 4 * size));
                let value = self.narrowed(value, size);
                self.out.set(AX, value);
            }
            Lea => {
                // It forms an address within the segment.
                self.instruction.set_segment_prefix(Register::None);
                let address = self.address();
                self.write(address);
            }
            Push => {
                let (value, top) = (self.read(0, self.word()), self.out.get(SP));
                let slot = self.out.offset(top, -i64::from(self.word()));
                self.out.store(slot, self.word(), value);
                self.out.set(SP, slot);
            }
            Pop => {
                let value = self.pop(0);
                self.write(value);
            }
            Leave => {
                let frame = self.out.get(BP);
                self.out.set(SP, frame);
                let value = self.pop(0);
                self.out.set(BP, value);
            }
            Shl => {
                let count = self.shift_count().expect("it was found to have one");
                let old = self.read(0, 0);
                let flags = self.out.apply((Shl, self.size(0), count), &[old]);
                let written = self.op.effects.writes & STATUS;
                self.out.set_outputs(flags, written.iter());
                let value = self.out.scale(old, 1 << count);
                self.write(value);
            }
            And | Or | Xor | Test | Not => self.logic(),
            _ => self.arithmetic(),
        }
    }

    /// The result of an instruction whose first operand does not matter, as in `xor eax, eax`.
    fn constant(&self) -> Option<u64> {
        let instruction = &self.instruction;
        let is_register = instruction.op0_kind() == OpKind::Register;
        let is_doubled = is_register
            && instruction.op1_kind() == OpKind::Register
            && instruction.op0_register() == instruction.op1_register();
        let immediate = match self.op.fixup {
            None => form::immediate(instruction, 1),
            Some(_) => None,
        };
        match (instruction.mnemonic(), immediate) {
            (Mnemonic::Xor | Mnemonic::Sub, _) if is_doubled => Some(0),
            (Mnemonic::And, Some(0)) => Some(0),
            (Mnemonic::Or, Some(-1)) => Some(u64::MAX),
            _ => None,
        }
    }

    fn logic(&mut self) {
        let (mnemonic, size) = (self.instruction.mnemonic(), self.size(0));
        let result = if let Some(value) = self.constant() {
            // Only on the stack is the load that comes with it sure to go unnoticed.
            if self.instruction.op0_kind() == OpKind::Memory
                && whole(self.instruction.memory_base()) != Some(SP)
            {
                let address = self.address();
                self.out.add_node(Node::Touch { address, size });
            }
            self.out.number(value)
        } else if mnemonic == Mnemonic::Not {
            let value = self.read(0, size);
            self.out.flip(value, u64::MAX >> (64 - 8 * size))
        } else {
            let (left, right) = (self.read(0, size), self.read(1, size));
            self.out.add_node(match mnemonic {
                Mnemonic::Or => Node::Or(left, right),
                Mnemonic::Xor => Node::Xor(left, right),
                _ => Node::And(left, right),
            })
        };
        self.set_flags(Arithmetic::Logic, [result; 2]);
        if mnemonic != Mnemonic::Test {
            self.write(result);
        }
    }

    fn arithmetic(&mut self) {
        use Mnemonic::*;
        let (mnemonic, size) = (self.instruction.mnemonic(), self.size(0));
        let [left, right] = match mnemonic {
            _ if self.constant().is_some() => [self.out.number(0); 2],
            Inc | Dec => [self.read(0, size), self.out.number(1)],
            Neg => [self.out.number(0), self.read(0, size)],
            _ => [self.read(0, size), self.read(1, size)],
        };
        if matches!(mnemonic, Add | Inc) {
            self.set_flags(Arithmetic::Sum, [left, right]);
            let sum = self.out.add(left, right);
            return self.write(sum);
        }
        self.set_flags(Arithmetic::Difference, [left, right]);
        if mnemonic != Cmp {
            let difference = self.out.subtract(left, right);
            self.write(difference);
        }
    }

    fn uninterpreted(&mut self) {
        let (instruction, effects) = (self.instruction, self.op.effects);
        let usage = self.machine.usage(self.op);
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let hides_access = effects.memory != Memory::None
            && (!has_memory || instruction.stack_pointer_increment() != 0);
        let is_effect = effects.mobility != Mobility::Free || hides_access;
        let (mut shapes, mut inputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
        let (mut named, mut stored_at) = (RegSet::EMPTY, None);
        for operand in 0..instruction.op_count() {
            let (access, register) = (
                usage.accesses[operand as usize],
                instruction.op_register(operand),
            );
            shapes.push(match instruction.op_kind(operand) {
                OpKind::Register if register.is_gpr() => {
                    let reg = whole(register).expect("a general register");
                    named |= reg.into();
                    let is_written = effects::writes(access);
                    if is_written {
                        outputs.push(reg);
                    }
                    if is_written && register.size() < 4 {
                        inputs.push(self.out.get(reg));
                    } else if effects::needs_old_value(&instruction, register, access) {
                        inputs.push(self.read(operand, 0));
                    }
                    match is_high_byte(register) {
                        true => OperandShape::Other,
                        false => OperandShape::Value(register.size()),
                    }
                }
                OpKind::Register => OperandShape::Fixed(register),
                OpKind::Memory => {
                    let registers = [instruction.memory_base(), instruction.memory_index()];
                    named |= registers.into_iter().filter_map(whole).collect();
                    if is_effect {
                        inputs.push(self.address());
                    } else {
                        if effects::reads(access) {
                            inputs.push(self.read(operand, 0));
                        }
                        if effects::writes(access) {
                            stored_at = Some((self.address(), self.size(operand)));
                        }
                    }
                    match (instruction.mnemonic(), instruction.memory_size().size()) {
                        (Mnemonic::Imul, size) => OperandShape::Value(size),
                        (_, size) => OperandShape::Memory(size),
                    }
                }
                _ => {
                    if form::immediate(&instruction, operand).is_some() {
                        inputs.push(self.read(operand, self.word()));
                    }
                    OperandShape::Other
                }
            });
        }
        let explicit = (named & RegSet::GENERAL) - usage.implied;
        inputs.extend(self.out.get_all((effects.reads - explicit).iter()));
        outputs.extend((effects.writes - explicit).iter());

        let mut operation = self.out.apply((self.kind(), shapes), &inputs);
        if is_effect {
            operation = self.out.add_node(Node::Effect(operation));
        }
        if let Some((address, size)) = stored_at {
            self.out.store(address, size, operation);
        }
        if self.op.flow == Flow::Branch {
            self.out.control = Some(self.out.add_node(Node::IsZero(operation)));
        }
        self.out.set_outputs(operation, outputs);
    }

    /// All that tells an operation from another, apart from its operands.
    fn kind(&self) -> impl std::hash::Hash + use<> {
        let instruction = &self.instruction;
        let mnemonic = match instruction.mnemonic() {
            Mnemonic::Punpcklqdq | Mnemonic::Unpcklpd
                if instruction.op1_kind() == OpKind::Register =>
            {
                Mnemonic::Movlhps
            }
            mnemonic => single_precision(mnemonic).unwrap_or(mnemonic),
        };
        let prefixes = (
            instruction.has_lock_prefix(),
            instruction.has_rep_prefix(),
            instruction.has_repne_prefix(),
            instruction.segment_prefix(),
        );
        let masking = (
            instruction.op_mask(),
            instruction.zeroing_masking(),
            instruction.is_broadcast(),
            instruction.rounding_control(),
            instruction.suppress_all_exceptions(),
        );
        (mnemonic, prefixes, masking)
    }
}
