//! One machine instruction, in a form that all three encodings share.

use super::other::Other;
use crate::nzcv::ALWAYS;

pub(super) const SP: u32 = 13;
pub(super) const LR: u32 = 14;
pub(super) const PC: u32 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Insn {
    pub condition: u32,
    pub body: Body,
}

impl From<Body> for Insn {
    fn from(body: Body) -> Insn {
        Insn {
            condition: ALWAYS,
            body,
        }
    }
}

/// Distances count from the value that the instruction reads as the PC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Body {
    Alu(Alu),
    Access(Access),
    Multiple(Multiple),
    Unary {
        kind: Unary,
        rd: u32,
        rm: u32,
    },
    Multiply {
        flags: bool,
        rd: u32,
        rn: u32,
        rm: u32,
    },
    /// `movt`.
    Top {
        rd: u32,
        value: u32,
    },
    /// `vldr` and `vstr`. The register is numbered among those of its size.
    Vector {
        load: bool,
        double: bool,
        reg: u32,
        rn: u32,
        offset: i32,
    },
    Jump(i32),
    Call {
        distance: i32,
        exchange: bool,
    },
    /// `cbz` and `cbnz`.
    IfZero {
        rn: u32,
        zero: bool,
        distance: i32,
    },
    /// `bx` and `blx`.
    Through {
        link: bool,
        rm: u32,
    },
    /// `tbb` and `tbh` with the table right after them.
    Table {
        rm: u32,
        halves: bool,
    },
    /// `tbb` and `tbh` with the address of the table in a register.
    TableAt {
        rn: u32,
        rm: u32,
        halves: bool,
    },
    /// `it`, as its low byte.
    IfThen(u32),
    Other(Other),
}

/// In the order of ARM state's opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AluOp {
    And,
    Eor,
    Sub,
    Rsb,
    Add,
    Adc,
    Sbc,
    Rsc,
    Tst,
    Teq,
    Cmp,
    Cmn,
    Orr,
    Mov,
    Bic,
    Mvn,
    Orn,
}

impl AluOp {
    pub fn is_test(self) -> bool {
        matches!(self, AluOp::Tst | AluOp::Teq | AluOp::Cmp | AluOp::Cmn)
    }

    pub fn is_move(self) -> bool {
        matches!(self, AluOp::Mov | AluOp::Mvn)
    }

    pub fn is_arithmetic(self) -> bool {
        use AluOp::*;
        matches!(self, Sub | Rsb | Add | Adc | Sbc | Rsc | Cmp | Cmn)
    }

    pub fn commutes(self) -> bool {
        matches!(
            self,
            AluOp::And | AluOp::Eor | AluOp::Add | AluOp::Adc | AluOp::Orr
        )
    }
}

/// A test has no `rd` and a move has no `rn`. Both are then zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Alu {
    pub op: AluOp,
    pub flags: bool,
    pub rd: u32,
    pub rn: u32,
    pub source: Operand2,
}

/// The flexible second operand of a data-processing instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operand2 {
    /// A logical instruction that sets flags copies the top bit of a `rotated` constant to the
    /// carry.
    Constant {
        value: u32,
        rotated: bool,
    },
    Shifted(Shifted),
    ShiftedBy {
        rm: u32,
        kind: u32,
        rs: u32,
    },
}

/// The kind (`lsl`, `lsr`, `asr`, `ror`) and the amount are as the encodings have them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Shifted {
    pub rm: u32,
    pub kind: u32,
    pub amount: u32,
}

impl Shifted {
    pub const fn left(rm: u32, amount: u32) -> Shifted {
        Shifted {
            rm,
            kind: 0,
            amount,
        }
    }

    pub fn plain(self) -> Option<u32> {
        (self.kind == 0 && self.amount == 0).then_some(self.rm)
    }

    /// `rrx`.
    pub fn reads_carry(self) -> bool {
        self.kind == 3 && self.amount == 0
    }
}

impl Operand2 {
    pub const fn constant(value: u32) -> Operand2 {
        Operand2::Constant {
            value,
            rotated: false,
        }
    }

    pub const fn reg(rm: u32) -> Operand2 {
        Operand2::Shifted(Shifted::left(rm, 0))
    }

    pub fn plain(self) -> Option<u32> {
        match self {
            Operand2::Shifted(shifted) => shifted.plain(),
            _ => None,
        }
    }

    pub fn value(self) -> Option<u32> {
        match self {
            Operand2::Constant { value, .. } => Some(value),
            _ => None,
        }
    }
}

impl Alu {
    /// `rd = rn + addend`, leaving the flags alone.
    pub fn sum(rd: u32, rn: u32, addend: i32) -> Body {
        let op = if addend < 0 { AluOp::Sub } else { AluOp::Add };
        Body::alu(op, false, rd, rn, Operand2::constant(addend.unsigned_abs()))
    }

    /// The constant that this adds to `rn`.
    pub fn addend(&self) -> Option<i32> {
        match (self.op, self.source.value()? as i32) {
            (AluOp::Add, value) => Some(value),
            (AluOp::Sub, value) => Some(value.wrapping_neg()),
            _ => None,
        }
    }

    pub fn constant(&self) -> Option<u32> {
        match (self.op, self.source.value()?) {
            (AluOp::Mov, value) => Some(value),
            (AluOp::Mvn, value) => Some(!value),
            _ => None,
        }
    }

    /// Whether the way that a constant is encoded shows in the carry.
    pub fn shows_rotation(&self) -> bool {
        self.flags && !self.op.is_arithmetic()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unary {
    Sxth,
    Sxtb,
    Uxth,
    Uxtb,
    Rev,
    Rev16,
    Revsh,
}

impl Unary {
    /// Each with its encoding in 16 bits, in 32 bits and in ARM state.
    pub const ENCODINGS: [(Unary, u32, u32, u32); 7] = [
        (Unary::Sxth, 0xb200, 0xfa0f_f080, 0x06bf_0070),
        (Unary::Sxtb, 0xb240, 0xfa4f_f080, 0x06af_0070),
        (Unary::Uxth, 0xb280, 0xfa1f_f080, 0x06ff_0070),
        (Unary::Uxtb, 0xb2c0, 0xfa5f_f080, 0x06ef_0070),
        (Unary::Rev, 0xba00, 0xfa90_f080, 0x06bf_0f30),
        (Unary::Rev16, 0xba40, 0xfa90_f090, 0x06bf_0fb0),
        (Unary::Revsh, 0xbac0, 0xfa90_f0b0, 0x06ff_0fb0),
    ];
}

/// A load or store of one register, or of two if `size` is 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Access {
    pub load: bool,
    pub size: u8,
    pub signed: bool,
    pub rt: u32,
    /// Zero unless there are two.
    pub rt2: u32,
    pub rn: u32,
    pub offset: Offset,
    pub indexing: Indexing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Offset {
    Constant(i32),
    Register { index: Shifted, subtract: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Indexing {
    None,
    Before,
    After,
}

impl Offset {
    pub fn signed(magnitude: u32, up: bool) -> Offset {
        Offset::Constant(if up {
            magnitude as i32
        } else {
            -(magnitude as i32)
        })
    }

    pub const fn scaled(rm: u32, shift: u32) -> Offset {
        Offset::Register {
            index: Shifted::left(rm, shift),
            subtract: false,
        }
    }
}

impl Access {
    pub const fn word(load: bool, rt: u32, rn: u32, offset: Offset) -> Access {
        Access {
            load,
            size: 4,
            signed: false,
            rt,
            rt2: 0,
            rn,
            offset,
            indexing: Indexing::None,
        }
    }

    pub fn registers(&self) -> impl Iterator<Item = u32> {
        std::iter::once(self.rt).chain((self.size == 8).then_some(self.rt2))
    }
}

/// `ldm` and `stm`, with one bit in `list` for each register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Multiple {
    pub load: bool,
    pub rn: u32,
    pub list: u32,
    pub up: bool,
    pub before: bool,
    pub write_back: bool,
}

impl Multiple {
    /// `pop` or `push`.
    pub const fn stack(load: bool, list: u32) -> Multiple {
        Multiple {
            load,
            rn: SP,
            list,
            up: load,
            before: !load,
            write_back: true,
        }
    }

    pub fn is_stack(&self) -> bool {
        *self == Multiple::stack(self.load, self.list)
    }

    pub fn registers(&self) -> impl Iterator<Item = u32> + use<> {
        let list = self.list;
        (0..16).filter(move |reg| list >> reg & 1 != 0)
    }

    /// A `pop` or `push` of one register as the plain access that it equals.
    pub fn as_access(&self) -> Option<Access> {
        let (offset, indexing) = if self.load {
            (4, Indexing::After)
        } else {
            (-4, Indexing::Before)
        };
        let access = Access::word(
            self.load,
            self.list.trailing_zeros(),
            SP,
            Offset::Constant(offset),
        );
        (self.is_stack() && self.list.is_power_of_two()).then_some(Access { indexing, ..access })
    }
}

impl Body {
    pub fn alu(op: AluOp, flags: bool, rd: u32, rn: u32, source: Operand2) -> Body {
        let (rd, rn) = (
            if op.is_test() { 0 } else { rd },
            if op.is_move() { 0 } else { rn },
        );
        Body::Alu(Alu {
            op,
            flags: flags || op.is_test(),
            rd,
            rn,
            source,
        })
    }

    pub fn copy(rd: u32, rm: u32) -> Body {
        Body::alu(AluOp::Mov, false, rd, 0, Operand2::reg(rm))
    }

    pub fn set(rd: u32, value: u32) -> Body {
        Body::alu(AluOp::Mov, false, rd, 0, Operand2::constant(value))
    }

    pub fn load(rt: u32, rn: u32, offset: i32) -> Body {
        Body::Access(Access::word(true, rt, rn, Offset::Constant(offset)))
    }

    /// An access, spelled as a `push` or `pop` if it is one.
    pub fn access(access: Access) -> Body {
        let stack = Multiple::stack(access.load, 1 << access.rt);
        if stack.as_access() == Some(access) {
            Body::Multiple(stack)
        } else {
            Body::Access(access)
        }
    }

    /// The same instruction with `change` applied to each register that it reads, and to each that
    /// it writes. `None` if that would part a register from itself, or change one that cannot
    /// change.
    pub fn with_registers(
        self,
        read: &dyn Fn(u32) -> u32,
        written: &dyn Fn(u32) -> u32,
    ) -> Option<Body> {
        let both = |reg| (read(reg) == written(reg)).then(|| read(reg));
        let base = |reg, write_back| {
            if write_back {
                both(reg)
            } else {
                Some(read(reg))
            }
        };
        let shifted = |shifted: Shifted| Shifted {
            rm: read(shifted.rm),
            ..shifted
        };
        Some(match self {
            Body::Alu(alu) => {
                let source = match alu.source {
                    Operand2::Constant { .. } => alu.source,
                    Operand2::Shifted(source) => Operand2::Shifted(shifted(source)),
                    Operand2::ShiftedBy { rm, kind, rs } => Operand2::ShiftedBy {
                        rm: read(rm),
                        kind,
                        rs: read(rs),
                    },
                };
                Body::alu(alu.op, alu.flags, written(alu.rd), read(alu.rn), source)
            }
            Body::Access(access) => {
                let data = if access.load { written } else { read };
                let offset = match access.offset {
                    Offset::Constant(_) => access.offset,
                    Offset::Register { index, subtract } => Offset::Register {
                        index: shifted(index),
                        subtract,
                    },
                };
                let (rt, rt2) = (
                    data(access.rt),
                    if access.size == 8 {
                        data(access.rt2)
                    } else {
                        0
                    },
                );
                Body::Access(Access {
                    rt,
                    rt2,
                    rn: base(access.rn, access.indexing != Indexing::None)?,
                    offset,
                    ..access
                })
            }
            Body::Multiple(multiple) => {
                // A register's number decides its place in memory.
                let data = if multiple.load { written } else { read };
                let list = multiple
                    .registers()
                    .map(data)
                    .try_fold(0, |list, reg| (list >> reg == 0).then_some(list | 1 << reg))?;
                Body::Multiple(Multiple {
                    list,
                    rn: base(multiple.rn, multiple.write_back)?,
                    ..multiple
                })
            }
            Body::Unary { kind, rd, rm } => Body::Unary {
                kind,
                rd: written(rd),
                rm: read(rm),
            },
            Body::Multiply { flags, rd, rn, rm } => Body::Multiply {
                flags,
                rd: written(rd),
                rn: read(rn),
                rm: read(rm),
            },
            Body::Top { rd, value } => Body::Top {
                rd: both(rd)?,
                value,
            },
            Body::Vector {
                load,
                double,
                reg,
                rn,
                offset,
            } => Body::Vector {
                load,
                double,
                reg,
                rn: read(rn),
                offset,
            },
            Body::Call { .. } | Body::Through { link: true, .. } if written(LR) != LR => {
                return None;
            }
            Body::Through { rm, .. } if (rm == LR) != (read(rm) == LR) => return None,
            Body::Jump(_) | Body::Call { .. } | Body::IfThen(_) => self,
            Body::IfZero { rn, zero, distance } => Body::IfZero {
                rn: read(rn),
                zero,
                distance,
            },
            Body::Through { link, rm } => Body::Through { link, rm: read(rm) },
            Body::Table { rm, halves } => Body::Table {
                rm: read(rm),
                halves,
            },
            Body::TableAt { .. } => return None,
            Body::Other(other) => Body::Other(other.with_registers(read, written)?),
        })
    }
}
