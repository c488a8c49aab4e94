//! Loads and stores.

use super::shape::{OperandRoles, RA, RD, RM, RN};
use super::{reg_or_sp, reg_or_zero, steps};
use crate::bits::{bit, bits, fit_signed, fit_unsigned, signed_bits, with_bits};
use crate::{Index, Memory, Reg, RegSet};

/// An ordinary load or store of one or two registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Transfer {
    pub kind: TransferKind,
    pub vector: bool,
    /// The logarithm of each register's size in memory.
    pub scale: u32,
    pub first: u32,
    pub second: Option<u32>,
    /// Meaningless for a literal.
    pub base: Reg,
    pub mode: Addressing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TransferKind {
    Store,
    Load,
    /// Sign-extending, to this many bits.
    Signed(u8),
    Prefetch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Addressing {
    Offset(i64),
    PreIndex(i64),
    PostIndex(i64),
    /// `None` is the zero register.
    Indexed(Option<Index>),
    Literal,
}

impl Transfer {
    pub fn of(word: u32) -> Option<Transfer> {
        let (vector, size, opcode) = (bit(word, 26), bits(word, 30, 2), bits(word, 22, 2));
        let plain = if bit(word, 22) {
            TransferKind::Load
        } else {
            TransferKind::Store
        };
        let (kind, scale, second, mode) = match word & 0x3a00_0000 {
            0x1800_0000 if !bit(word, 24) => match (vector, size) {
                (true, 3) => return None,
                (false, 2) => (TransferKind::Signed(64), 2, None, Addressing::Literal),
                (false, 3) => (TransferKind::Prefetch, 3, None, Addressing::Literal),
                _ => (TransferKind::Load, size + 2, None, Addressing::Literal),
            },
            0x2800_0000 => {
                let (kind, scale) = match (vector, size) {
                    (_, 3) => return None,
                    (true, _) => (plain, size + 2),
                    (false, 1) if plain == TransferKind::Load && bits(word, 23, 2) != 0 => {
                        (TransferKind::Signed(64), 2)
                    }
                    (false, 1) => return None,
                    (false, _) => (plain, size / 2 + 2),
                };
                let mode =
                    Addressing::with_offset(bits(word, 23, 2), signed_bits(word, 15, 7) << scale);
                (kind, scale, Some(bits(word, RA, 5)), mode)
            }
            0x3800_0000 => {
                let (kind, scale) = match (vector, size, opcode) {
                    (_, _, 0 | 1) => (plain, size),
                    (true, 0, _) => (plain, 4),
                    (false, 3, 2) => (TransferKind::Prefetch, 3),
                    (false, _, 2) => (TransferKind::Signed(64), size),
                    (false, 0 | 1, 3) => (TransferKind::Signed(32), size),
                    _ => return None,
                };
                (kind, scale, None, Addressing::of_single(word, scale)?)
            }
            _ => return None,
        };
        Some(Transfer {
            kind,
            vector,
            scale,
            first: bits(word, RD, 5),
            second,
            base: reg_or_sp(word, RN),
            mode,
        })
    }

    pub fn is_integer_load(&self) -> bool {
        !self.vector && matches!(self.kind, TransferKind::Load | TransferKind::Signed(_))
    }

    pub fn writes_back(&self) -> bool {
        matches!(
            self.mode,
            Addressing::PreIndex(_) | Addressing::PostIndex(_)
        )
    }

    /// The instruction, for the modes that have an immediate offset.
    pub fn word(&self) -> Option<u32> {
        let (offset, indexing) = match self.mode {
            Addressing::Offset(offset) => (offset, 0),
            Addressing::PostIndex(offset) => (offset, 1),
            Addressing::PreIndex(offset) => (offset, 3),
            Addressing::Indexed(_) | Addressing::Literal => return None,
        };
        let common = u32::from(self.vector) << 26 | (self.base.index() as u32) << RN | self.first;
        if let Some(second) = self.second {
            let size = match self.kind {
                TransferKind::Signed(64) if self.scale == 2 => 1,
                TransferKind::Load | TransferKind::Store => {
                    self.scale.checked_sub(2)? << u32::from(!self.vector)
                }
                _ => return None,
            };
            let indexing = if indexing == 0 { 2 } else { indexing };
            let word = 0x2800_0000
                | size << 30
                | indexing << 23
                | u32::from(self.kind != TransferKind::Store) << 22;
            return Some(with_bits(
                word | second << RA | common,
                15,
                7,
                fit_signed(offset, self.scale, 7).ok()?,
            ));
        }
        let opcode = match self.kind {
            TransferKind::Store => 0,
            TransferKind::Load => 1,
            TransferKind::Signed(32) => 3,
            TransferKind::Signed(_) | TransferKind::Prefetch => 2,
        } | (self.scale / 4) << 1;
        let word = 0x3800_0000 | (self.scale & 3) << 30 | opcode << 22 | common;
        match fit_unsigned(offset, self.scale, 12) {
            Ok(units) if indexing == 0 => Some(word | 1 << 24 | units << 10),
            _ => Some(with_bits(
                word | indexing << 10,
                12,
                9,
                fit_signed(offset, 0, 9).ok()?,
            )),
        }
    }

    fn shape(&self, word: u32) -> Option<OperandRoles> {
        let is_base =
            |number: u32| !self.vector && number != 31 && number as usize == self.base.index();
        let unpredictable = (self.writes_back()
            && (is_base(self.first) || self.second.is_some_and(is_base)))
            || (self.kind != TransferKind::Store && self.second == Some(self.first));
        let shape = OperandRoles::new(word)
            .when(self.mode != Addressing::Literal, |s| s.read_sp(RN))
            .when(self.writes_back(), |s| s.write_sp(RN))
            .when(matches!(self.mode, Addressing::Indexed(_)), |s| s.read(RM));
        let (role, memory): (fn(OperandRoles, u32) -> OperandRoles, _) =
            match (self.kind, self.vector) {
                _ if unpredictable => return None,
                // The range prefetch has the same encoding, with a register in place of the index.
                (TransferKind::Prefetch, _) => {
                    return (!self.writes_back()).then(|| shape.memory(Memory::Read).ordered());
                }
                (TransferKind::Store, false) => (OperandRoles::read, Memory::Write),
                (TransferKind::Store, true) => (OperandRoles::read_vector, Memory::Write),
                (_, false) => (OperandRoles::write, Memory::Read),
                (_, true) => (OperandRoles::write_vector, Memory::Read),
            };
        Some(
            role(shape, RD)
                .when(self.second.is_some(), |s| role(s, RA))
                .memory(memory),
        )
    }
}

impl Addressing {
    fn with_offset(indexing: u32, offset: i64) -> Addressing {
        match indexing {
            1 => Addressing::PostIndex(offset),
            3 => Addressing::PreIndex(offset),
            _ => Addressing::Offset(offset),
        }
    }

    fn of_single(word: u32, scale: u32) -> Option<Addressing> {
        match (bit(word, 24), bit(word, 21), bits(word, 10, 2)) {
            (true, ..) => Some(Addressing::Offset(i64::from(bits(word, 10, 12)) << scale)),
            (_, false, indexing @ (0 | 1 | 3)) => {
                Some(Addressing::with_offset(indexing, signed_bits(word, 12, 9)))
            }
            (_, true, 2) if bit(word, 14) => Some(Addressing::Indexed(steps::extended(
                word,
                scale * bits(word, 12, 1),
            ))),
            _ => None,
        }
    }
}

/// Any other access: atomic, ordered, exclusive, or of vector structures.
pub(super) struct SpecialAccess {
    pub shape: OperandRoles,
    /// From the base register.
    pub offset: i64,
    /// In bytes.
    pub size: u8,
}

pub(super) fn shape(word: u32) -> Option<OperandRoles> {
    match Transfer::of(word) {
        Some(transfer) => transfer.shape(word),
        None => special(word).map(|special| special.shape),
    }
}

pub(super) fn special(word: u32) -> Option<SpecialAccess> {
    let based = OperandRoles::new(word).read_sp(RN);
    let (load, store) = (
        based.memory(Memory::Read).ordered(),
        based.memory(Memory::Write).ordered(),
    );
    let size = 1 << bits(word, 30, 2);
    let (shape, offset, size) = match word {
        _ if word & 0xbe00_0000 == 0x0c00_0000 => return structures(word),
        _ if word & 0x3f00_0000 == 0x0800_0000 => return exclusive(word),
        // ldapr, then the atomic operations and swp.
        _ if word & 0x3fff_fc00 == 0x38bf_c000 => (load.write(RD), 0, size),
        _ if word & 0x3f20_0c00 == 0x3820_0000 && bits(word, 12, 4) <= 8 => {
            (store.read(RM).write(RD), 0, size)
        }
        // stlur and ldapur.
        _ if word & 0x3f20_0c00 == 0x1900_0000 && bits(word, 22, 2) + bits(word, 30, 2) < 5 => (
            if bits(word, 22, 2) == 0 {
                store.read(RD)
            } else {
                load.write(RD)
            },
            signed_bits(word, 12, 9),
            size,
        ),
        _ => return None,
    };
    Some(SpecialAccess {
        shape,
        offset,
        size,
    })
}

fn exclusive(word: u32) -> Option<SpecialAccess> {
    let (loads, size) = (bit(word, 22), 1 << bits(word, 30, 2));
    let writing = OperandRoles::new(word)
        .read_sp(RN)
        .memory(Memory::Write)
        .ordered();
    let single = if loads {
        writing.write(RD).memory(Memory::Read)
    } else {
        writing.read(RD)
    };
    let pair = |field| {
        (0..2)
            .filter_map(|n| reg_or_zero(bits(word, field, 5) + n, 0))
            .collect::<RegSet>()
    };
    // The status register may not be one of the others, so none of them is open to renaming.
    let monitored = |shape: OperandRoles| {
        let effects = shape.when(!loads, |s| s.write(RM)).effects();
        OperandRoles::new(word)
            .reads(effects.reads)
            .writes(effects.writes)
            .memory(effects.memory)
            .pinned()
    };
    let (shape, size) = match (bit(word, 23), bit(word, 21)) {
        (false, false) => (monitored(single), size),
        (false, true) if bit(word, 31) => (
            monitored(if loads {
                single.write(RA)
            } else {
                single.read(RA)
            }),
            size * 2,
        ),
        _ if bits(word, RA, 5) != 31 => return None,
        (false, true) if bit(word, RM) || bit(word, RD) => return None,
        (false, true) => (writing.modifies(pair(RM)).reads(pair(RD)), size * 8),
        (true, false) => (single, size),
        (true, true) => (writing.modify(RM).read(RD), size),
    };
    Some(SpecialAccess {
        shape,
        offset: 0,
        size,
    })
}

/// `ld1` to `ld4` and `st1` to `st4`.
fn structures(word: u32) -> Option<SpecialAccess> {
    let (loads, post_index, one_lane) = (bit(word, 22), bit(word, 23), bit(word, 24));
    if !post_index && bits(word, RM, 5) != 0 {
        return None;
    }
    let (count, each) = if one_lane {
        let element = match bits(word, 14, 2) {
            3 if loads => bits(word, 10, 2),
            3 => return None,
            2 => 2 + bits(word, 10, 1),
            scale => scale,
        };
        (bits(word, 13, 1) * 2 + bits(word, 21, 1) + 1, 1 << element)
    } else {
        let count = match bits(word, 12, 4) {
            _ if bit(word, 21) => return None,
            0 | 2 => 4,
            4 | 6 => 3,
            8 | 10 => 2,
            7 => 1,
            _ => return None,
        };
        (count, 8 << bits(word, 30, 1))
    };
    let shape = OperandRoles::new(word)
        .read_sp(RN)
        .when(post_index, |s| s.write_sp(RN).read(RM));
    let list = shape.vectors(RD, count);
    let shape = if loads {
        shape
            .writes(list)
            .when(one_lane, |s| s.reads(list))
            .memory(Memory::Read)
    } else {
        shape.reads(list).memory(Memory::Write)
    };
    Some(SpecialAccess {
        shape,
        offset: 0,
        size: (count * each) as u8,
    })
}
