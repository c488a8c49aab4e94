//! Liveness of registers and flags over the whole program.
//!
//! Calls between lifted blocks use no convention. Each block first gets a summary of the paths from it to a return:
//! what they read, and what they let through. Then what callers need after their calls flows forwards to the
//! returns. One caller's registers therefore never look live in another.
//!
//! The ABI is assumed only at the library's edge, and as little of it as serves: a call out kills no more than the PLT
//! does, so conventions that preserve extra registers stay correct.

use sotrim_isa::{Convention, Flow, RegSet};

use crate::{
    BlockId, CallGraph, Cases, Cfa, Entries, IdVec, Inst, Marks, Program, Reached, Row, RowId, Rule, Target, Unwind,
};

/// Of the paths from some point to a return.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Paths {
    /// Read before they are written.
    read: RegSet,
    /// Still unwritten at the return.
    kept: RegSet,
}

impl Paths {
    const READS_ALL: Paths = Paths { read: RegSet::ALL, kept: RegSet::EMPTY };

    fn or(self, other: Paths) -> Paths {
        Paths { read: self.read | other.read, kept: self.kept | other.kept }
    }

    /// These paths, followed by `rest`.
    fn then(self, rest: Paths) -> Paths {
        Paths { read: self.read | (self.kept & rest.read), kept: self.kept & rest.kept }
    }

    fn live(self, after_return: RegSet) -> RegSet {
        self.read | (self.kept & after_return)
    }
}

impl Row {
    /// The registers that an unwinder reads to apply this row.
    pub fn reads(&self, convention: &Convention) -> RegSet {
        let named = |number| convention.from_dwarf(number).map_or(RegSet::EMPTY, RegSet::from);
        let mut reads = convention.callee_saved | convention.link.into_iter().collect();
        for (number, _) in &self.rules {
            reads -= named(*number);
        }
        for (_, rule) in &self.rules {
            match rule {
                Rule::In(number) => reads |= named(*number),
                Rule::AtExpression(_) | Rule::IsExpression(_) => reads |= convention.general,
                Rule::Undefined | Rule::At(_) | Rule::Is(_) => {}
            }
        }
        match self.cfa {
            Cfa::Offset { base, .. } => reads | named(base),
            Cfa::Expression(_) => reads | convention.general,
        }
    }
}

/// It stays a safe answer while instructions are removed, but not once a register is read where it was not.
pub struct Liveness {
    convention: &'static Convention,
    row_reads: IdVec<RowId, RegSet>,
    paths: IdVec<BlockId, Paths>,
    after_return: IdVec<BlockId, RegSet>,
}

impl Liveness {
    pub fn new(program: &Program, entries: &Entries) -> Liveness {
        let convention = program.convention();
        let graph = CallGraph::new(program);
        let mut liveness = Liveness {
            convention,
            row_reads: program.rows.all().values().iter().map(|row| row.reads(convention)).collect(),
            paths: program.blocks.side_table(Paths::default()),
            after_return: program.blocks.side_table(RegSet::EMPTY),
        };
        graph.solve_backwards(|block| {
            let paths = liveness.walk(program, block, |_, _| {});
            std::mem::replace(&mut liveness.paths[block], paths) != paths
        });
        liveness.spread_callers_needs(program, entries, &graph);
        liveness
    }

    pub fn live_in(&self, block: BlockId) -> RegSet {
        self.paths[block].live(self.after_return[block])
    }

    /// What is live before each instruction of a block, and last what is live after them all.
    pub fn in_block(&self, program: &Program, block: BlockId) -> Vec<RegSet> {
        let mut live = vec![RegSet::EMPTY; program.blocks[block].insts.len() + 1];
        let after_return = self.after_return[block];
        let start = self.walk(program, block, |index, after| live[index + 1] = after.live(after_return));
        live[0] = start.live(after_return);
        live
    }

    /// The registers that an unwinder reads at an instruction.
    pub fn unwinder_reads(&self, unwind: Unwind) -> RegSet {
        unwind.row().map_or(RegSet::EMPTY, |row| self.row_reads.get(row).copied().unwrap_or(RegSet::ALL))
    }

    fn spread_callers_needs(&mut self, program: &Program, entries: &Entries, graph: &CallGraph) {
        let written = written_by_lifted_code(program, graph);
        let mut calls = program.blocks.side_table(Vec::new());
        for block in program.block_order() {
            let reached = entries[block].reached;
            if reached.contains(Reached::FROM_OPAQUE) {
                self.after_return[block] = RegSet::ALL;
            } else if reached.intersects(Reached::UNSEEN) {
                // Some conventions promise more than the ABI, and keep the promise by leaving registers alone.
                let left_alone = !(written[block] | self.convention.call_kills);
                self.after_return[block] = self.convention.return_reads | left_alone;
            }
            let insts = &program.blocks[block].insts;
            if insts.iter().any(|inst| inst.op.flow == Flow::Call) {
                self.walk(program, block, |index, after| {
                    calls[block].extend(insts[index].callee().map(|callee| (callee, after)));
                });
            }
        }
        let mut stale = program.blocks.side_table(true);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in graph.forward_order() {
                if !std::mem::take(&mut stale[block]) {
                    continue;
                }
                let needed = self.after_return[block];
                let onward = program.successors(block).chain(program.blocks[block].landing_pads());
                let callees = calls[block].iter().map(|&(callee, after)| (callee, after.live(needed)));
                for (target, needed) in onward.map(|successor| (successor, needed)).chain(callees) {
                    if !self.after_return[target].covers(needed) {
                        self.after_return[target] |= needed;
                        (stale[target], changed) = (true, true);
                    }
                }
            }
        }
    }

    /// Goes backwards through a block, and shows `visit` the paths that follow each instruction.
    fn walk(&self, program: &Program, id: BlockId, mut visit: impl FnMut(usize, Paths)) -> Paths {
        let block = &program.blocks[id];
        let mut paths = program.successors(id).fold(Paths::default(), |paths, next| paths.or(self.paths[next]));
        if let Some(last) = block.terminator() {
            paths = paths.or(self.leaving(last, &block.cases));
        }
        for (index, inst) in block.insts.iter().enumerate().rev() {
            visit(index, paths);
            if inst.op.flow.is_call() {
                paths = inst.callee().map_or_else(|| self.unseen(inst), |callee| self.paths[callee]).then(paths);
            }
            if let Some(pad) = inst.handler.pad() {
                let restored = self.convention.callee_saved - self.convention.landing_pad_sets;
                paths = paths.or(Paths { read: RegSet::EMPTY, kept: restored }.then(self.paths[pad]));
            }
            let effects = inst.op.effects;
            let read = (effects.reads | self.unwinder_reads(inst.unwind)).with(self.convention.stack_pointer);
            paths = Paths { read, kept: !effects.writes }.then(paths);
        }
        paths
    }

    /// The paths through a block's last instruction that lead to no block.
    fn leaving(&self, last: &Inst, cases: &Cases) -> Paths {
        match last.op.flow {
            // A handler or a debugger sees the registers at a trap.
            Flow::Trap => Paths::READS_ALL,
            Flow::Return if last.marks.contains(Marks::PRIVATE_CONVENTION) => Paths::READS_ALL,
            Flow::Return => Paths { read: self.convention.callee_saved, kept: RegSet::ALL },
            _ if last.destination().is_some() || matches!(cases, Cases::Table(_)) => Paths::default(),
            _ => {
                let callee = self.unseen(last);
                Paths { read: callee.read | self.convention.link.into_iter().collect(), ..callee }
            }
        }
    }

    /// The paths through a callee that is not lifted.
    fn unseen(&self, inst: &Inst) -> Paths {
        let opaque = inst.op.flow.is_direct() && inst.operand.is_some_and(|to| matches!(to.target, Target::Data(_)));
        if opaque || inst.marks.contains(Marks::PRIVATE_CONVENTION) {
            return Paths::READS_ALL;
        }
        Paths { read: self.convention.call_reads, kept: !self.convention.call_kills }
    }
}

/// The registers that lifted code may write between the start of each block and its return.
fn written_by_lifted_code(program: &Program, graph: &CallGraph) -> IdVec<BlockId, RegSet> {
    let mut written = program.blocks.side_table(RegSet::EMPTY);
    graph.solve_backwards(|id| {
        let block = &program.blocks[id];
        let onward =
            program.successors(id).chain(block.landing_pads()).chain(block.insts.iter().filter_map(Inst::callee));
        let own = block.insts.iter().map(|inst| inst.op.effects.writes);
        let all = own.chain(onward.map(|next| written[next])).fold(RegSet::EMPTY, RegSet::union);
        std::mem::replace(&mut written[id], all) != all
    });
    written
}
