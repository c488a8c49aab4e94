//! Which code of an exported function also runs for others.
//!
//! A stripped library has no other names than those in `.dynsym`, and symbolisers prefer them even
//! to a debug file's. So an export's size must end before any code that a crash could be in while
//! another function runs.

use rustc_hash::FxHashSet;
use sotrim_isa::{Flow, Memory};

use crate::{Ancestry, BlockId, FunctionId, Inst, Origin, Program};

/// The function that each origin is in, before any pass. Sorted.
pub struct Homes(Vec<(Origin, FunctionId)>);

impl Homes {
    pub fn new(program: &Program) -> Homes {
        let start = |id: BlockId| {
            let block = &program.blocks[id];
            let mut origins = block.insts.iter().map(|inst| inst.origin);
            Some((origins.find(|&it| it != Origin::NONE)?, block.function))
        };
        let mut starts: Vec<_> = program.block_order().filter_map(start).collect();
        starts.sort_unstable();
        starts.dedup_by_key(|start| start.1);
        Homes(starts)
    }

    /// The blocks of exported functions that call or may fault on behalf of another function.
    pub fn shared_blocks(&self, program: &Program) -> FxHashSet<BlockId> {
        let exports = program
            .symbols
            .values()
            .iter()
            .filter(|it| it.scope.is_exported());
        let entries = exports.filter_map(|symbol| symbol.definition?.block());
        let functions: FxHashSet<FunctionId> =
            entries.map(|it| program.blocks[it].function).collect();
        let stack_pointer = program.convention().stack_pointer;
        let can_be_in_crash = |inst: &Inst| {
            let effects = &inst.op.effects;
            inst.op.flow.is_call()
                || inst.op.flow == Flow::Trap
                || (effects.memory != Memory::None && !effects.reads.contains(stack_pointer))
        };
        let is_shared = |&id: &BlockId| {
            let block = &program.blocks[id];
            let insts = block
                .insts
                .iter()
                .filter(|it| it.descent.is_some() && can_be_in_crash(it));
            let roles = insts.flat_map(|inst| program.lineage.roles(inst.trace(), self));
            let mut homes = roles.filter_map(|role| self.function_at(role.host()));
            homes.any(|home| home != block.function)
        };
        let blocks = functions
            .iter()
            .flat_map(|&id| &program.functions[id].blocks);
        blocks.copied().filter(is_shared).collect()
    }
}

impl Ancestry for Homes {
    fn function_at(&self, origin: Origin) -> Option<FunctionId> {
        let before = &self.0[..self.0.partition_point(|start| start.0 <= origin)];
        before
            .last()
            .filter(|_| origin != Origin::NONE)
            .map(|start| start.1)
    }

    /// The host of an inlined instruction is its call, whichever function that led to.
    fn callee_at(&self, _: Origin) -> Option<FunctionId> {
        None
    }
}
