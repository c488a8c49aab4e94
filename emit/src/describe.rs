//! Names for error messages.

use sotrim_cfg::{DataId, FunctionId, InputId, Name, Program, Ref, Target};
use sotrim_isa::FieldError;

use crate::Error;

/// What holds a reference.
#[derive(Clone, Copy, Debug)]
pub enum ReferenceSite {
    Function(FunctionId),
    Data(DataId, u32),
    /// One of the tables that the writer makes.
    Generated(&'static str),
}

impl ReferenceSite {
    pub fn describe(self, program: &Program) -> String {
        let in_file = |input: Option<InputId>, name: &Name| match input {
            Some(input) => format!("{}: {name}", program.inputs[input].name),
            None => name.to_string(),
        };
        match self {
            ReferenceSite::Function(id) => {
                in_file(program.functions[id].input, &program.functions[id].name)
            }
            ReferenceSite::Data(id, offset) => {
                format!(
                    "{}+{offset:#x}",
                    in_file(program.data[id].input, &program.data[id].name)
                )
            }
            ReferenceSite::Generated(name) => name.to_string(),
        }
    }

    pub fn field_error(self, program: &Program, to: &Ref, cause: FieldError) -> Error {
        Error::Field {
            place: self.describe(program),
            target: target(program, to),
            cause,
        }
    }

    pub fn not_position_independent(self, program: &Program, to: &Ref) -> Error {
        Error::NotPositionIndependent {
            place: self.describe(program),
            target: target(program, to),
        }
    }

    pub fn dangling(self, program: &Program, to: &Ref) -> Error {
        Error::Dangling {
            place: self.describe(program),
            target: target(program, to),
        }
    }
}

/// The name of the symbol at a place, or else of what contains it.
pub fn target(program: &Program, to: &Ref) -> String {
    let defined_there =
        |definition: &Ref| (definition.target, definition.offset) == (to.target, to.offset);
    if let Some(symbol) = program
        .symbols
        .values()
        .iter()
        .find(|s| s.definition.as_ref().is_some_and(defined_there))
    {
        return symbol.name.to_string();
    }
    match to.target {
        Target::Block(block) => program.functions[program.blocks[block].function]
            .name
            .to_string(),
        Target::Data(data) => program.data[data].name.to_string(),
        Target::Table(_) | Target::TableBase(_) => "a jump table".to_string(),
        Target::Symbol(symbol) => program.symbols[symbol].name.to_string(),
        Target::Marker(marker) => format!("the place {marker:?}"),
        Target::Absolute => format!("the absolute address {:#x}", to.offset),
    }
}
