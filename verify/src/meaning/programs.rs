//! The two programs, and what is worked out about them once.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{
    BlockId, Cases, Hints, IdVec, Inst, Marks, Origin, Program, Ref, RowId, Scope, Target,
};
use sotrim_isa::Convention;

use super::purposes::missing_marks;
use super::unwinding::RowShape;

/// Functions of the C and C++ runtimes that their ABIs say do not return.
const NEVER_RETURN: [&str; 12] = [
    "_Unwind_Resume",
    "_ZSt9terminatev",
    "__assert_fail",
    "__cxa_bad_cast",
    "__cxa_bad_typeid",
    "__cxa_call_unexpected",
    "__cxa_end_cleanup",
    "__cxa_rethrow",
    "__cxa_throw",
    "__cxa_throw_bad_array_new_length",
    "__longjmp_chk",
    "__stack_chk_fail",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Before,
    After,
}

/// An instruction, or the end of its block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub block: BlockId,
    pub index: u32,
}

impl Point {
    /// The index for a branch that leaves the model, once it is taken.
    pub const TAKEN: u32 = u32::MAX;

    pub fn start(block: BlockId) -> Point {
        Point { block, index: 0 }
    }

    pub fn next(self) -> Point {
        Point {
            index: self.index + 1,
            ..self
        }
    }
}

/// What the program after the passes has of a block.
#[derive(Clone, Copy, Default)]
pub struct Presence {
    pub is_laid_out: bool,
    /// Code or data holds its address.
    pub is_named: bool,
    pub is_named_by_code: bool,
}

pub struct Programs<'a> {
    pub before: &'a Program,
    pub after: &'a Program,
    pub convention: &'static Convention,
    pub hints: &'a Hints,
    /// Passes only add rows, so this serves both programs.
    pub rows: IdVec<RowId, RowShape>,
    pub presence: IdVec<BlockId, Presence>,
    /// For a label that a jump may reach through some table: what that table has for it afterwards.
    pub table_entries: FxHashMap<BlockId, Vec<BlockId>>,
    /// Whether the program may lose the difference between the addresses of equal functions.
    pub merges_all_addresses: bool,
    missing_marks: FxHashMap<Origin, Marks>,
}

impl<'a> Programs<'a> {
    pub fn new(before: &'a Program, after: &'a Program, merges_all_addresses: bool) -> Self {
        let (presence, missing_marks) = rayon::join(|| presence(after), || missing_marks(before));
        let mut programs = Programs {
            before,
            after,
            convention: before.convention(),
            hints: &after.lineage.hints,
            rows: RowShape::of_all(after),
            presence,
            missing_marks,
            table_entries: FxHashMap::default(),
            merges_all_addresses,
        };
        programs.table_entries = programs.pair_table_entries();
        programs
    }

    #[inline]
    pub fn of(&self, side: Side) -> &'a Program {
        match side {
            Side::Before => self.before,
            Side::After => self.after,
        }
    }

    #[inline]
    pub fn inst(&self, side: Side, at: Point) -> &'a Inst {
        let insts = &self.of(side).blocks[at.block].insts;
        &insts[(at.index as usize).min(insts.len() - 1)]
    }

    /// Those that the lifter gave it, and those that it should have.
    #[inline]
    pub fn marks(&self, inst: &Inst) -> Marks {
        if self.missing_marks.is_empty() {
            return inst.marks;
        }
        let missing = self.missing_marks.get(&inst.origin).copied();
        inst.marks | missing.unwrap_or_default()
    }

    /// A reference of one side, in the names that the program has after the passes.
    #[inline]
    pub fn renamed(&self, side: Side, reference: Ref) -> Ref {
        match side {
            Side::Before => self.hints.merged(reference),
            Side::After => reference,
        }
    }

    pub fn renamed_target(&self, target: Target) -> Target {
        self.hints.merged(Ref::direct(target)).target
    }

    /// Whether a pass made the function of a block, as one to be called in place of a sequence.
    #[inline]
    pub fn is_routine(&self, block: BlockId) -> bool {
        let function = self.after.blocks[block].function;
        self.after.functions[function].input.is_none()
            && self.before.functions.get(function).is_none()
    }

    pub fn never_returns(&self, transfer: &Inst) -> bool {
        let Some(Target::Symbol(symbol)) = transfer.direct_target() else {
            return false;
        };
        let symbol = &self.before.symbols[symbol];
        symbol.scope == Scope::Imported
            && NEVER_RETURN
                .iter()
                .any(|name| name.as_bytes() == &*symbol.name)
    }

    fn pair_table_entries(&self) -> FxHashMap<BlockId, Vec<BlockId>> {
        let mut labels = FxHashSet::default();
        for block in self.before.block_order() {
            if let Cases::Labels(listed) = &self.before.blocks[block].cases {
                labels.extend(listed.iter().copied());
            }
        }
        let mut entries: FxHashMap<BlockId, Vec<BlockId>> = FxHashMap::default();
        if labels.is_empty() {
            return entries;
        }
        let named: FxHashSet<Target> = operands(self.after).map(|it| it.target).collect();
        for (id, table) in self.before.tables.iter() {
            let renamed = self.renamed_target(Target::Table(id));
            let (Target::Table(kept), true) = (renamed, named.contains(&renamed)) else {
                continue;
            };
            for (old, &new) in table.targets.iter().zip(&self.after.tables[kept].targets) {
                if labels.contains(old) && !entries.get(old).is_some_and(|it| it.contains(&new)) {
                    entries.entry(*old).or_default().push(new);
                }
            }
        }
        entries
    }
}

/// The operands that are values, and not where control goes.
fn operands(program: &Program) -> impl Iterator<Item = Ref> {
    let insts = program
        .block_order()
        .flat_map(|block| &program.blocks[block].insts);
    insts
        .filter(|inst| !inst.links.is_empty() && !inst.op.flow.is_direct())
        .filter_map(Inst::operand)
}

fn presence(program: &Program) -> IdVec<BlockId, Presence> {
    let mut presence = program.blocks.side_table(Presence::default());
    for block in program.block_order() {
        presence[block].is_laid_out = true;
    }
    for block in operands(program).filter_map(|operand| operand.block()) {
        presence[block].is_named = true;
        presence[block].is_named_by_code = true;
    }
    let in_data = program
        .data_order
        .iter()
        .flat_map(|&id| program.data[id].references());
    for block in in_data.filter_map(Ref::block) {
        presence[block].is_named = true;
    }
    presence
}
