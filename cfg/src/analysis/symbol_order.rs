//! The order that the user asked for, through [`Program::symbol_order`].

use rustc_hash::FxHashMap;

use crate::{DataId, FunctionId, Placement, Program, Target};

/// The place of each function and object in that order. One that is not listed ranks after all that
/// are.
#[derive(Default)]
pub struct Ranks {
    functions: FxHashMap<FunctionId, usize>,
    data: FxHashMap<DataId, usize>,
}

impl Ranks {
    pub const UNLISTED: usize = usize::MAX;

    pub fn new(program: &Program) -> Ranks {
        let mut ranks = Ranks::default();
        for (rank, &symbol) in program.symbol_order.iter().enumerate() {
            match program.symbols[symbol]
                .definition
                .map(|definition| definition.target)
            {
                Some(Target::Block(block)) => {
                    _ = ranks
                        .functions
                        .entry(program.blocks[block].function)
                        .or_insert(rank)
                }
                Some(Target::Data(data)) if may_move(program, data) => {
                    _ = ranks.data.entry(data).or_insert(rank)
                }
                _ => {}
            }
        }
        ranks
    }

    pub fn of_function(&self, function: FunctionId) -> usize {
        self.functions
            .get(&function)
            .copied()
            .unwrap_or(Ranks::UNLISTED)
    }

    pub fn of_data(&self, data: DataId) -> usize {
        self.data.get(&data).copied().unwrap_or(Ranks::UNLISTED)
    }
}

/// Constructors run in the order of their lists, and control runs from one piece of `.init` into
/// the next.
fn may_move(program: &Program, data: DataId) -> bool {
    match program.data[data].placement {
        Placement::InitArray | Placement::FiniArray => false,
        Placement::Named(section) => {
            !matches!(&*program.sections[section].name, b".init" | b".fini")
        }
        _ => true,
    }
}

impl Program {
    /// Moves the listed functions and data to the front of their orders.
    pub fn put_listed_first(&mut self) {
        let ranks = Ranks::new(self);
        self.function_order
            .sort_by_key(|&function| ranks.of_function(function));
        self.data_order.sort_by_key(|&data| ranks.of_data(data));
    }
}
