//! Instructions that are never re-encoded: their bits, and what each register field in them is for.

use super::effects::{general, plain};
use super::insn::{PC, SP};
use crate::bits::{bits, with_bits};
use crate::nzcv::NZCV;
use crate::{Effects, Flow, Memory, Mobility, Reg, RegSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Other {
    /// In Thumb, a number below 0x10000 is a 16-bit instruction. In ARM state the condition may be
    /// any.
    pub word: u32,
    /// One bit for the start of each four-bit field that names a general register and may name
    /// another.
    read_fields: u32,
    written_fields: u32,
    /// Everything else.
    fixed: Effects,
    pub flow: Flow,
    pub reach: Option<Reach>,
}

/// The memory that an instruction touches, from the register in the field at bit 16.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reach {
    pub offset: i16,
    pub size: u8,
    /// What is then added to that register, if it is a constant.
    pub advance: Option<i16>,
}

fn fields(set: u32) -> impl Iterator<Item = u32> {
    [0, 8, 12, 16]
        .into_iter()
        .filter(move |field| set >> field & 1 != 0)
}

fn field_set(fields: &[u32]) -> u32 {
    fields.iter().fold(0, |set, field| set | 1 << field)
}

impl Other {
    pub fn new(word: u32, read: &[u32], written: &[u32]) -> Other {
        let (read_fields, written_fields) = (field_set(read), field_set(written));
        Other {
            word,
            read_fields,
            written_fields,
            fixed: plain(RegSet::EMPTY, RegSet::EMPTY),
            flow: Flow::Next,
            reach: None,
        }
    }

    pub fn bare(word: u32) -> Other {
        Other::new(word, &[], &[])
    }

    /// Also reads the field, unless it holds 15 to say that there is no such operand.
    pub fn read_optional(mut self, field: u32) -> Other {
        self.read_fields |= u32::from(bits(self.word, field, 4) != PC) << field;
        self
    }

    pub fn reads(mut self, regs: impl Into<RegSet>) -> Other {
        self.fixed.reads |= regs.into();
        self
    }

    pub fn writes(mut self, regs: impl Into<RegSet>) -> Other {
        let regs = regs.into();
        self.fixed.writes |= regs;
        self.reads(regs & RegSet::of(&[Reg::HIGH_VECTORS, Reg::OTHER_STATE]))
    }

    pub fn modifies(self, regs: impl Into<RegSet> + Copy) -> Other {
        self.reads(regs).writes(regs)
    }

    /// For what may set a sticky status bit, or depends on a control bit.
    pub fn sets_status(self) -> Other {
        self.writes(Reg::OTHER_STATE).with(Mobility::Ordered)
    }

    pub fn with(mut self, mobility: Mobility) -> Other {
        self.fixed.mobility = mobility;
        self
    }

    pub fn accesses(mut self, load: bool, offset: i16, size: u8, advance: Option<i16>) -> Other {
        self.fixed.memory = if load { Memory::Read } else { Memory::Write };
        Other {
            reach: Some(Reach {
                offset,
                size,
                advance,
            }),
            ..self
        }
    }

    pub fn barrier(mut self) -> Other {
        self.fixed.memory = Memory::Write;
        self.with(Mobility::Ordered)
    }

    pub fn trap(word: u32) -> Other {
        Other {
            flow: Flow::Trap,
            ..Other::bare(word).with(Mobility::Ordered)
        }
    }

    /// A system call or a breakpoint.
    pub fn exception(word: u32) -> Other {
        let everything = RegSet::range(general(0), general(14)) | NZCV | RegSet::VECTORS;
        Other::bare(word)
            .reads(everything)
            .writes(general(0))
            .writes(Reg::OTHER_STATE)
            .barrier()
            .with(Mobility::Pinned)
    }

    pub fn hint(word: u32, number: u32) -> Option<Other> {
        match number {
            0 => Some(Other::bare(word)),
            1..=5 => Some(Other::bare(word).barrier()),
            // csdb.
            20 => Some(Other::bare(word).with(Mobility::Pinned)),
            _ => None,
        }
    }

    /// `clrex`, `dsb`, `dmb` and `isb`.
    pub fn fence(word: u32) -> Option<Other> {
        match bits(word, 4, 4) {
            1 | 2 => Some(Other::bare(word).barrier().with(Mobility::Pinned)),
            4..=6 => Some(Other::bare(word).barrier()),
            _ => None,
        }
    }

    /// `mrs` and `msr` of the application's status register.
    pub fn status(self, written: bool) -> Other {
        self.reads(NZCV)
            .writes(if written { NZCV } else { RegSet::EMPTY })
            .sets_status()
    }

    /// Exclusive, acquiring and releasing accesses. None of their registers may change alone.
    pub fn atomic(self, load: bool, offset: i16, size: u8, exclusive: bool) -> Other {
        let Effects { reads, writes, .. } = self.effects();
        let mobility = if exclusive {
            Mobility::Pinned
        } else {
            Mobility::Ordered
        };
        Other::bare(self.word)
            .reads(reads)
            .writes(writes)
            .accesses(load, offset, size, None)
            .with(mobility)
    }

    fn named(&self, set: u32) -> RegSet {
        fields(set)
            .map(|field| general(bits(self.word, field, 4)))
            .collect()
    }

    pub fn effects(&self) -> Effects {
        let (reads, writes) = (
            self.named(self.read_fields),
            self.named(self.written_fields),
        );
        Effects {
            reads: self.fixed.reads | reads,
            writes: self.fixed.writes | writes,
            ..self.fixed
        }
    }

    /// What it reads, in an order that does not depend on which registers its fields name.
    pub fn inputs(&self) -> impl Iterator<Item = Reg> {
        self.named_then(self.read_fields, self.fixed.reads)
    }

    pub fn outputs(&self) -> impl Iterator<Item = Reg> {
        self.named_then(self.written_fields, self.fixed.writes)
    }

    fn named_then(&self, set: u32, fixed: RegSet) -> impl Iterator<Item = Reg> {
        let named = fields(set).map(|field| general(bits(self.word, field, 4)));
        named.chain(fixed.iter())
    }

    /// The word, with zero in each field that may name another register, and which fields are read.
    pub fn without_registers(&self) -> (u32, u32) {
        let all = fields(self.read_fields | self.written_fields);
        let word = all.fold(self.word, |word, field| with_bits(word, field, 4, 0));
        (word, self.read_fields)
    }

    pub fn with_registers(
        self,
        read: &dyn Fn(u32) -> u32,
        written: &dyn Fn(u32) -> u32,
    ) -> Option<Other> {
        let keeps = |regs: RegSet, name: &dyn Fn(u32) -> u32| {
            (0..=PC).all(|n| !regs.contains(general(n)) || name(n) == n)
        };
        let word =
            fields(self.read_fields | self.written_fields).try_fold(self.word, |word, field| {
                let old = bits(self.word, field, 4);
                let names = [(self.read_fields, read), (self.written_fields, written)];
                let mut names = names
                    .into_iter()
                    .filter(|(set, _)| set >> field & 1 != 0)
                    .map(|(_, name)| name(old));
                let new = names.next()?;
                if names.any(|other| other != new) || (new == SP && old != SP) {
                    return None;
                }
                Some(with_bits(word, field, 4, new))
            })?;
        let renamed = Other { word, ..self };
        let results_stay_apart =
            renamed.named(self.written_fields).len() == self.named(self.written_fields).len();
        (results_stay_apart && keeps(self.fixed.reads, read) && keeps(self.fixed.writes, written))
            .then_some(renamed)
    }
}
