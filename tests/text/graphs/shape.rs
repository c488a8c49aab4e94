//! A random library, in terms that suit every machine.
//!
//! Each register for data always holds a value that does not depend on the layout, so any code may
//! read any of them. Addresses in the library stay in registers of their own, or are overwritten at
//! once.

/// How many variables, constants and strings a library has, of each.
pub const OBJECTS: usize = 4;
/// In the memory that the driver watches. Its first word limits how often loops go round.
pub const SHARED: u32 = 0x0a04_0200;

/// A register for data. Those that a callee may change have the lowest numbers.
pub type Reg = usize;

pub struct Library {
    pub functions: Vec<Function>,
    pub is_from_gcc: bool,
    pub has_function_sections: bool,
}

#[derive(Clone)]
pub struct Function {
    pub is_exported: bool,
    pub frame: Frame,
    /// It returns at once, before it has a frame, if this holds.
    pub early_exit: Option<Test>,
    /// Work that is scheduled between the instructions of the prologue, and of each epilogue.
    pub in_prologue: Vec<Work>,
    pub in_epilogue: Vec<Work>,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, Default)]
pub struct Frame {
    /// How many of the callee-saved registers it may change.
    pub saved: usize,
    pub slots: usize,
    pub has_frame_pointer: bool,
    pub makes_calls: bool,
}

#[derive(Clone)]
pub struct Block {
    pub statements: Vec<Statement>,
    pub exit: Exit,
}

#[derive(Clone, Copy)]
pub enum Statement {
    Work(Work),
    Call(Call),
}

#[derive(Clone, Copy)]
pub struct Call {
    pub callee: Callee,
    /// The string whose address an import gets.
    pub string: Option<usize>,
    /// What a machine that passes arguments on the stack pushes.
    pub pushed: [Option<Operand>; 3],
    /// The block that goes on after an exception.
    pub handler: Option<usize>,
}

#[derive(Clone, Copy)]
pub enum Callee {
    Function(usize),
    /// The same, through a table of pointers.
    Pointer(usize),
    Import(&'static str),
}

#[derive(Clone, Copy)]
pub enum Work {
    Set(Reg, u32),
    Copy(Reg, Reg, Width),
    /// Exchanges two registers by way of the one that the linker may use.
    Swap(Reg, Reg),
    Compute(Arithmetic, Reg, Operand, Width),
    Shift(Reg, u32),
    /// Copies the second register to the first if the test holds.
    Select(Reg, Reg, Test),
    Load(Reg, Place),
    LoadByte(Reg, Place),
    Store(Reg, Place),
    SlotAddress(Reg, usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Whole,
    /// 32 bits, on any machine.
    Narrow,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    And,
    Or,
    Xor,
    Multiply,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Reg(Reg),
    /// From 1 to 255, with no gap between its bits, as every machine can encode.
    Number(u32),
}

#[derive(Clone, Copy)]
pub enum Place {
    /// This word from where the register points.
    At(Reg, usize),
    Slot(usize),
    Variable(usize),
    /// The same, by way of the GOT.
    GotVariable(usize),
    Constant(usize),
}

#[derive(Clone, Copy)]
pub struct Test {
    pub reg: Reg,
    pub with: Operand,
    pub condition: Condition,
    pub width: Width,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Equal,
    Different,
    Less,
    NotLess,
    Above,
    NotAbove,
    /// The two have a bit in common.
    Overlap,
}

/// Blocks are named by their indices. Only a loop leads backwards.
#[derive(Clone)]
pub enum Exit {
    Jump(usize),
    Branch {
        test: Test,
        /// Comes between the comparison and the branch, and leaves the flags alone.
        between: Option<Work>,
        taken: usize,
        /// A second branch on the same flags.
        then: Option<(Condition, usize)>,
        otherwise: usize,
    },
    /// On the low three bits of the register, with a default past the cases.
    Switch(Reg, Vec<usize>, usize),
    Return,
    TailCall(usize),
    Abort,
    Trap,
}

impl Function {
    /// The indices of the blocks that control can reach, in order.
    pub fn reached(&self) -> Vec<usize> {
        let mut is_reached = vec![false; self.blocks.len()];
        let mut pending = vec![0];
        while let Some(index) = pending.pop() {
            if std::mem::replace(&mut is_reached[index], true) {
                continue;
            }
            pending.extend(self.blocks[index].handlers());
            match self.blocks[index].exit {
                Exit::Jump(to) => pending.push(to),
                Exit::Branch {
                    taken,
                    then,
                    otherwise,
                    ..
                } => {
                    pending.extend([taken, otherwise].into_iter().chain(then.map(|it| it.1)));
                }
                Exit::Switch(_, ref cases, default) => {
                    pending.extend(cases.iter().chain([&default]))
                }
                Exit::Return | Exit::TailCall(_) | Exit::Abort | Exit::Trap => {}
            }
        }
        (0..self.blocks.len())
            .filter(|&index| is_reached[index])
            .collect()
    }
}

impl Block {
    pub fn handlers(&self) -> impl Iterator<Item = usize> {
        self.statements
            .iter()
            .filter_map(|statement| match statement {
                Statement::Call(call) => call.handler,
                Statement::Work(_) => None,
            })
    }
}

impl Place {
    /// Whether some machine needs the address of the GOT for it.
    pub fn is_in_library(self) -> bool {
        !matches!(self, Place::At(..) | Place::Slot(_))
    }

    /// The label of a place in the library.
    pub fn label(self) -> String {
        match self {
            Place::Variable(number) | Place::GotVariable(number) => format!("variable{number}"),
            Place::Constant(number) => format!(".Lconstant{number}"),
            Place::At(..) | Place::Slot(_) => unreachable!("it has no label"),
        }
    }
}

impl Work {
    pub fn place(self) -> Option<Place> {
        match self {
            Work::Load(_, place) | Work::LoadByte(_, place) | Work::Store(_, place) => Some(place),
            Work::SlotAddress(_, slot) => Some(Place::Slot(slot)),
            _ => None,
        }
    }

    /// The highest register that it changes.
    pub fn written(self) -> Option<Reg> {
        match self {
            Work::Store(..) => None,
            Work::Swap(one, other) => Some(one.max(other)),
            Work::Set(reg, _)
            | Work::Copy(reg, ..)
            | Work::Compute(_, reg, ..)
            | Work::Shift(reg, _)
            | Work::Select(reg, ..)
            | Work::Load(reg, _)
            | Work::LoadByte(reg, _)
            | Work::SlotAddress(reg, _) => Some(reg),
        }
    }
}
