//! The operands of an instruction and their roles. Both its effects and its renamings follow from
//! them.

use super::{SP, reg_or_sp};
use crate::bits::{bits, with_bits};
use crate::{Effects, Flow, Memory, Mobility, Reg, RegSet, Renaming};

/// Where the register fields start.
pub(super) const RD: u32 = 0;
pub(super) const RN: u32 = 5;
pub(super) const RA: u32 = 10;
pub(super) const RM: u32 = 16;

#[derive(Clone, Copy)]
pub(super) struct OperandRoles {
    word: u32,
    /// One bit for the start of each field that names a general register and may name another.
    read_fields: u32,
    written_fields: u32,
    /// Every other register.
    fixed_reads: RegSet,
    fixed_writes: RegSet,
    memory: Memory,
    mobility: Mobility,
    pub flow: Flow,
}

fn fields(set: u32) -> impl Iterator<Item = u32> {
    [RD, RN, RA, RM]
        .into_iter()
        .filter(move |field| set >> field & 1 != 0)
}

impl OperandRoles {
    pub fn new(word: u32) -> OperandRoles {
        OperandRoles {
            word,
            read_fields: 0,
            written_fields: 0,
            fixed_reads: RegSet::EMPTY,
            fixed_writes: RegSet::EMPTY,
            memory: Memory::None,
            mobility: Mobility::Free,
            flow: Flow::Next,
        }
    }

    fn is_31(&self, field: u32) -> bool {
        bits(self.word, field, 5) == 31
    }

    /// A general register or the zero register.
    pub fn read(mut self, field: u32) -> OperandRoles {
        self.read_fields |= u32::from(!self.is_31(field)) << field;
        self
    }

    pub fn write(mut self, field: u32) -> OperandRoles {
        self.written_fields |= u32::from(!self.is_31(field)) << field;
        self
    }

    pub fn modify(self, field: u32) -> OperandRoles {
        self.read(field).write(field)
    }

    /// A general register or the stack pointer.
    pub fn read_sp(self, field: u32) -> OperandRoles {
        if self.is_31(field) {
            self.reads(SP)
        } else {
            self.read(field)
        }
    }

    pub fn write_sp(self, field: u32) -> OperandRoles {
        if self.is_31(field) {
            self.writes(SP)
        } else {
            self.write(field)
        }
    }

    /// `count` vector registers in a row, which wrap around.
    pub fn vectors(&self, field: u32, count: u32) -> RegSet {
        (0..count)
            .map(|n| Reg::vector(((bits(self.word, field, 5) + n) % 32) as u8))
            .collect()
    }

    pub fn read_vector(self, field: u32) -> OperandRoles {
        self.reads(self.vectors(field, 1))
    }

    pub fn write_vector(self, field: u32) -> OperandRoles {
        self.writes(self.vectors(field, 1))
    }

    pub fn reads(mut self, regs: impl Into<RegSet>) -> OperandRoles {
        self.fixed_reads |= regs.into();
        self
    }

    pub fn writes(mut self, regs: impl Into<RegSet>) -> OperandRoles {
        let regs = regs.into();
        self.fixed_writes |= regs;
        self.reads(regs & RegSet::of(&[Reg::HIGH_VECTORS, Reg::OTHER_STATE]))
    }

    pub fn modifies(self, regs: impl Into<RegSet> + Copy) -> OperandRoles {
        self.reads(regs).writes(regs)
    }

    pub fn when(
        self,
        condition: bool,
        change: impl FnOnce(OperandRoles) -> OperandRoles,
    ) -> OperandRoles {
        if condition { change(self) } else { self }
    }

    pub fn memory(self, memory: Memory) -> OperandRoles {
        OperandRoles { memory, ..self }
    }

    pub fn ordered(self) -> OperandRoles {
        OperandRoles {
            mobility: Mobility::Ordered,
            ..self
        }
    }

    pub fn pinned(self) -> OperandRoles {
        OperandRoles {
            mobility: Mobility::Pinned,
            ..self
        }
    }

    pub fn flow(self, flow: Flow) -> OperandRoles {
        OperandRoles { flow, ..self }
    }

    pub fn effects(&self) -> Effects {
        let named = |set| {
            fields(set)
                .map(|field| reg_or_sp(self.word, field))
                .collect::<RegSet>()
        };
        Effects {
            reads: self.fixed_reads | named(self.read_fields),
            writes: self.fixed_writes | named(self.written_fields),
            memory: self.memory,
            mobility: self.mobility,
        }
    }

    /// What it reads, in an order that does not depend on which registers its fields name.
    pub fn inputs(&self) -> impl Iterator<Item = Reg> {
        self.named_then(self.read_fields, self.fixed_reads)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Reg> {
        self.named_then(self.written_fields, self.fixed_writes)
    }

    fn named_then(&self, set: u32, fixed: RegSet) -> impl Iterator<Item = Reg> {
        let named = fields(set).map(|field| reg_or_sp(self.word, field));
        named.chain(fixed.iter())
    }

    /// The word, with zero in each field that may name another register.
    pub fn without_registers(&self) -> u32 {
        let all = fields(self.read_fields | self.written_fields);
        all.fold(self.word, |word, field| with_bits(word, field, 5, 0))
    }

    pub fn renamed(&self, renaming: &Renaming) -> Option<u32> {
        let keeps = |regs: RegSet, name: &dyn Fn(Reg) -> Reg| {
            (regs & RegSet::GENERAL).iter().all(|reg| name(reg) == reg)
        };
        if !keeps(self.fixed_reads, renaming.read) || !keeps(self.fixed_writes, renaming.written) {
            return None;
        }
        fields(self.read_fields | self.written_fields).try_fold(self.word, |word, field| {
            let old = reg_or_sp(self.word, field);
            let read = (self.read_fields >> field & 1 != 0).then(|| (renaming.read)(old));
            let written = (self.written_fields >> field & 1 != 0).then(|| (renaming.written)(old));
            let new = read.or(written)?;
            (written.unwrap_or(new) == new && new.is_general() && new != SP)
                .then(|| with_bits(word, field, 5, new.index() as u32))
        })
    }
}
