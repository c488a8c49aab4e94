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
    BlockId, CallGraph, Cases, Cfa, Entries, Id, IdVec, Inst, Lists, Marks, Program, Reached, Row, RowId, Rule, Target,
    Unwind,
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

/// One step on the way backwards through a block. The solver follows these, as they are far fewer than instructions.
#[derive(Clone, Copy)]
enum Link {
    Successor(BlockId),
    /// Paths that lead to no block.
    Exit(Paths),
    Call(BlockId),
    LandingPad(BlockId),
    /// Instructions in a row, and the registers that lifted code writes among them.
    Run(Paths, RegSet),
}

impl Link {
    fn target(&self) -> Option<BlockId> {
        match *self {
            Link::Successor(block) | Link::Call(block) | Link::LandingPad(block) => Some(block),
            Link::Exit(_) | Link::Run(..) => None,
        }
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
        let mut liveness = Liveness {
            convention,
            row_reads: program.rows.all().values().iter().map(|row| row.reads(convention)).collect(),
            paths: program.blocks.side_table(Paths::default()),
            after_return: program.blocks.side_table(RegSet::EMPTY),
        };
        let links = Lists::of_blocks(program, |block, links| liveness.block_links(program, block, links));
        let graph = CallGraph::from_edges(program, &links, Link::target);
        let solve_paths = || {
            graph.solve_backwards(|block| {
                let follow = |paths, &link| liveness.follow(paths, link);
                let paths = links[block.index()].iter().fold(Paths::default(), follow);
                std::mem::replace(&mut liveness.paths[block], paths) != paths
            })
        };
        let ((), written) = rayon::join(solve_paths, || written_by_lifted_code(program, &graph, &links));
        liveness.start_from_unseen_callers(program, entries, &written);
        liveness.spread_callers_needs(program, &graph, &links);
        liveness
    }

    pub fn live_in(&self, block: BlockId) -> RegSet {
        self.paths[block].live(self.after_return[block])
    }

    /// What is live before each instruction of a block, and last what is live after them all.
    pub fn in_block(&self, program: &Program, block: BlockId) -> Vec<RegSet> {
        let (insts, after_return) = (&program.blocks[block].insts, self.after_return[block]);
        let mut live = vec![RegSet::EMPTY; insts.len() + 1];
        let mut paths = Paths::default();
        self.end_links(program, block, |link| paths = self.follow(paths, link));
        for (index, inst) in insts.iter().enumerate().rev() {
            live[index + 1] = paths.live(after_return);
            self.inst_links(inst, |link| paths = self.follow(paths, link));
        }
        live[0] = paths.live(after_return);
        live
    }

    /// The registers that an unwinder reads at an instruction.
    pub fn unwinder_reads(&self, unwind: Unwind) -> RegSet {
        unwind.row().map_or(RegSet::EMPTY, |row| self.row_reads.get(row).copied().unwrap_or(RegSet::ALL))
    }

    fn start_from_unseen_callers(&mut self, program: &Program, entries: &Entries, written: &IdVec<BlockId, RegSet>) {
        for block in program.block_order() {
            let reached = entries[block].reached;
            if reached.contains(Reached::FROM_OPAQUE) {
                self.after_return[block] = RegSet::ALL;
            } else if reached.intersects(Reached::UNSEEN) {
                // Some conventions promise more than the ABI, and keep the promise by leaving registers alone.
                let left_alone = !(written[block] | self.kills(entries[block].is_named_by_code));
                self.after_return[block] = self.convention.return_reads | left_alone;
            }
        }
    }

    fn spread_callers_needs(&mut self, program: &Program, graph: &CallGraph, links: &Lists<Link>) {
        let mut stale = program.blocks.side_table(true);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for block in graph.forward_order() {
                if !std::mem::take(&mut stale[block]) {
                    continue;
                }
                let (own, mut after) = (self.after_return[block], Paths::default());
                for &link in &links[block.index()] {
                    let needed = if let Link::Call(_) = link { after.live(own) } else { own };
                    after = self.follow(after, link);
                    let Some(target) = link.target() else { continue };
                    if !self.after_return[target].covers(needed) {
                        self.after_return[target] |= needed;
                        (stale[target], changed) = (true, true);
                    }
                }
            }
        }
    }

    /// The paths before a link, from those after it.
    fn follow(&self, after: Paths, link: Link) -> Paths {
        match link {
            Link::Successor(next) => after.or(self.paths[next]),
            Link::Exit(paths) => after.or(paths),
            Link::Call(callee) => self.paths[callee].then(after),
            Link::LandingPad(pad) => {
                let restored = self.convention.callee_saved - self.convention.landing_pad_sets;
                after.or(Paths { read: RegSet::EMPTY, kept: restored }.then(self.paths[pad]))
            }
            Link::Run(paths, _) => paths.then(after),
        }
    }

    fn block_links(&self, program: &Program, block: BlockId, links: &mut Vec<Link>) {
        self.end_links(program, block, |link| links.push(link));
        for inst in program.blocks[block].insts.iter().rev() {
            self.inst_links(inst, |link| match (link, links.last_mut()) {
                (Link::Run(first, writes), Some(Link::Run(rest, written))) => {
                    (*rest, *written) = (first.then(*rest), *written | writes);
                }
                _ => links.push(link),
            });
        }
    }

    fn end_links(&self, program: &Program, id: BlockId, mut add: impl FnMut(Link)) {
        let block = &program.blocks[id];
        program.successors(id).for_each(|next| add(Link::Successor(next)));
        if let Some(last) = block.terminator() {
            add(Link::Exit(self.leaving(last, &block.cases)));
        }
    }

    fn inst_links(&self, inst: &Inst, mut add: impl FnMut(Link)) {
        if inst.op.flow.is_call() {
            add(inst.callee().map_or_else(|| Link::Run(self.unseen(inst), RegSet::EMPTY), Link::Call));
        }
        if let Some(pad) = inst.handler.pad() {
            add(Link::LandingPad(pad));
        }
        let effects = inst.op.effects;
        let read = (effects.reads | self.unwinder_reads(inst.unwind)).with(self.convention.stack_pointer);
        add(Link::Run(Paths { read, kept: !effects.writes }, effects.writes));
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
        Paths { read: self.convention.call_reads, kept: !self.kills(inst.operand.is_none()) }
    }

    /// What no caller counts on after a call, which may go through a pointer to a function that its compiler knew.
    fn kills(&self, may_be_known: bool) -> RegSet {
        self.convention.call_kills - if may_be_known { self.convention.pointer_call_spares } else { RegSet::EMPTY }
    }
}

/// The registers that lifted code may write between the start of each block and its return.
fn written_by_lifted_code(program: &Program, graph: &CallGraph, links: &Lists<Link>) -> IdVec<BlockId, RegSet> {
    let mut written = program.blocks.side_table(RegSet::EMPTY);
    graph.solve_backwards(|id| {
        let all = links[id.index()].iter().fold(RegSet::EMPTY, |all, link| match *link {
            Link::Run(_, writes) => all | writes,
            _ => link.target().map_or(all, |target| all | written[target]),
        });
        std::mem::replace(&mut written[id], all) != all
    });
    written
}
