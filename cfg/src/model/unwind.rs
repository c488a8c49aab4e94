//! What an unwinder needs at an instruction: the frame's shape, and where an exception lands.

use sotrim_isa::{Convention, DwarfReg};

use crate::{ActionsId, BlockId, Ref, RowId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Unwind {
    /// The output describes the instruction with this row.
    Row(RowId),
    /// The input's row was proved false here, so any row will do.
    DontCare,
    /// The input had no unwind data, and unwinding stops here.
    Absent,
}

impl Unwind {
    /// What serves for both, if anything does.
    pub fn merge(self, other: Unwind) -> Option<Unwind> {
        match (self, other) {
            (Unwind::DontCare, either) | (either, Unwind::DontCare) => Some(either),
            _ => (self == other).then_some(self),
        }
    }

    #[inline]
    pub fn row(self) -> Option<RowId> {
        match self {
            Unwind::Row(row) => Some(row),
            _ => None,
        }
    }
}

/// How to find the caller's frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Row {
    pub cfa: Cfa,
    /// Sorted by register, the return column among them. A register with no rule still has the
    /// caller's value.
    pub rules: Vec<(DwarfReg, Rule)>,
    pub return_address_signed: bool,
}

/// The canonical frame address: the caller's stack pointer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cfa {
    Offset {
        base: DwarfReg,
        offset: i64,
    },
    /// A DWARF expression that does not read the PC.
    Expression(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Rule {
    Undefined,
    /// Saved at this distance from the CFA.
    At(i64),
    /// The value is the CFA plus this.
    Is(i64),
    In(DwarfReg),
    AtExpression(Vec<u8>),
    IsExpression(Vec<u8>),
}

impl Row {
    /// The row at a function's first instruction.
    pub fn entry(convention: &Convention) -> Row {
        let base = convention
            .to_dwarf(convention.stack_pointer)
            .expect("the stack pointer has a DWARF number");
        let pushed = i64::from(convention.call_push());
        let rules = if pushed == 0 {
            vec![]
        } else {
            vec![(convention.return_column, Rule::At(-pushed))]
        };
        Row {
            cfa: Cfa::Offset {
                base,
                offset: pushed,
            },
            rules,
            return_address_signed: false,
        }
    }

    pub fn rule(&self, reg: DwarfReg) -> Option<&Rule> {
        self.rules
            .iter()
            .find(|(ruled, _)| *ruled == reg)
            .map(|(_, rule)| rule)
    }

    pub fn set_rule(&mut self, reg: DwarfReg, rule: Option<Rule>) {
        self.rules.retain(|(ruled, _)| *ruled != reg);
        if let Some(rule) = rule {
            self.rules.insert(
                self.rules.partition_point(|(ruled, _)| *ruled < reg),
                (reg, rule),
            );
        }
    }
}

/// What happens when an exception leaves a call. Other instructions have `Propagate`, and need no
/// table entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Handler {
    /// It goes on to the caller.
    Propagate,
    /// The call cannot throw, so any entry will do, or none.
    Never,
    /// The call has no entry in the table of this personality, which in C++ ends the program. The
    /// list is empty.
    Unlisted(ActionsId),
    /// The pad may be in any function. The unwinder pops `args_size` bytes before it enters it.
    Land {
        pad: BlockId,
        actions: ActionsId,
        args_size: u16,
    },
}

impl Handler {
    #[inline]
    pub fn pad(self) -> Option<BlockId> {
        match self {
            Handler::Land { pad, .. } => Some(pad),
            _ => None,
        }
    }

    #[inline]
    pub fn actions(self) -> Option<ActionsId> {
        match self {
            Handler::Unlisted(actions) | Handler::Land { actions, .. } => Some(actions),
            Handler::Propagate | Handler::Never => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Actions {
    /// The routine itself, as a direct reference. The tables reach it through a GOT slot where they
    /// must.
    pub personality: Ref,
    /// In the order that they are tried. Empty for a pad that only cleans up.
    pub list: Vec<Action>,
}

/// Selectors are compiled into the landing pads, so they never change. Types are direct references.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    Cleanup,
    /// With no type it catches everything.
    Catch {
        selector: u32,
        type_info: Option<Ref>,
    },
    /// An exception specification. The selector is negative.
    Filter {
        selector: i32,
        allowed: Vec<Ref>,
    },
}

/// The input's own frame description for part of some opaque code.
///
/// On 32-bit ARM the CIE is empty. Either `instructions` is the word from the index, or `lsda` is
/// the whole entry in `.ARM.extab`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawFrame {
    pub offset: u32,
    pub size: u32,
    pub cie: RawCie,
    pub instructions: Vec<u8>,
    /// The input's exception table, kept as ordinary data.
    pub lsda: Option<Ref>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RawCie {
    pub code_alignment: u64,
    pub data_alignment: i64,
    pub return_column: DwarfReg,
    /// The augmentation's letters that take no data: `S`, `B` and `G`.
    pub traits: Vec<u8>,
    /// As in [`Actions::personality`].
    pub personality: Option<Ref>,
    pub instructions: Vec<u8>,
}
