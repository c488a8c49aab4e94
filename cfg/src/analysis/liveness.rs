//! Liveness of registers and flags over the whole program.
//!
//! Calls between lifted blocks use no convention. Each block first gets a summary of the paths from it to a return:
//! what they read, and what they let through. Then what callers need after their calls flows forwards to the
//! returns. One caller's registers therefore never look live in another.
//!
//! Code that the model does not show may read any register, since an attribute or inline assembly can give it any
//! convention. So a register is dead only where lifted code is sure to overwrite it, or where the PLT may.

use sotrim_isa::{Convention, Flow, RegSet};

use crate::{
    Block, BlockId, CallGraph, Cases, Cfa, Entries, Id, IdVec, Inst, Lists, Marks, Program, Reached, Row, RowId, Rule,
    Target, Unwind,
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
    const READS_ALL: Paths = Paths::reading(RegSet::ALL);

    /// Paths that never come back.
    const fn reading(read: RegSet) -> Paths {
        Paths { read, kept: RegSet::EMPTY }
    }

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

/// What code outside the model is taken to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    /// The only safe answer for a value that the program could have a use for.
    Anything,
    /// What the compilers' conventions pass, with every lifted function counted as outside too. A compiler had no
    /// reason to compute what is dead even so.
    Conventions,
    /// The arguments and results of plain C. This serves for values that only the compiler's own sequences make.
    PlainC,
}

/// It stays a safe answer while instructions are removed, but not once a register is read where it was not.
pub struct Liveness {
    convention: &'static Convention,
    outside: Outside,
    row_reads: IdVec<RowId, RegSet>,
    paths: IdVec<BlockId, Paths>,
    after_return: IdVec<BlockId, RegSet>,
    /// The scratch registers in which a function may hand a result to an unseen caller. They are apart from
    /// `after_return` so that they do not spread to its callees.
    scratch_results: IdVec<BlockId, RegSet>,
}

impl Liveness {
    pub fn new(program: &Program, entries: &Entries) -> Liveness {
        Liveness::assuming(Outside::Anything, program, entries)
    }

    pub fn assuming(outside: Outside, program: &Program, entries: &Entries) -> Liveness {
        let convention = program.convention();
        let mut liveness = Liveness {
            convention,
            outside,
            row_reads: program.rows.all().values().iter().map(|row| row.reads(convention)).collect(),
            paths: program.blocks.side_table(Paths::default()),
            after_return: program.blocks.side_table(RegSet::EMPTY),
            scratch_results: program.blocks.side_table(RegSet::EMPTY),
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
        let ((), written) = rayon::join(solve_paths, || written_before_return(program, &graph, &links));
        liveness.start_from_unseen_callers(program, entries, &written);
        liveness.spread_callers_needs(&graph, &links);
        liveness
    }

    pub fn live_in(&self, block: BlockId) -> RegSet {
        self.paths[block].live(self.after_return[block] | self.scratch_results[block])
    }

    /// What is live before each instruction of a block, and last what is live after them all.
    pub fn in_block(&self, program: &Program, block: BlockId) -> Vec<RegSet> {
        let insts = &program.blocks[block].insts;
        let after_return = self.after_return[block] | self.scratch_results[block];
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
                self.after_return[block] = match self.outside {
                    Outside::Anything => {
                        // The caller cannot count on what the PLT may have changed, unless the function then set it.
                        let spoilt = self.kills(entries[block].is_named_by_code) - RegSet::FLAGS;
                        if !reached.contains(Reached::CASE) {
                            self.scratch_results[block] = (spoilt & written[block]) - self.link();
                        }
                        !(spoilt | self.link())
                    }
                    Outside::Conventions => self.convention.return_reads,
                    Outside::PlainC => self.convention.results,
                };
            }
        }
    }

    fn spread_callers_needs(&mut self, graph: &CallGraph, links: &Lists<Link>) {
        let mut pending = graph.forwards();
        while let Some(block) = pending.pop() {
            let (own, mut after) = (self.after_return[block], Paths::default());
            for &link in &links[block.index()] {
                let (needed, results) = match link {
                    Link::Call(_) => (after.live(own), RegSet::EMPTY),
                    _ => (own, self.scratch_results[block]),
                };
                after = self.follow(after, link);
                let Some(target) = link.target() else { continue };
                if !self.after_return[target].covers(needed) || !self.scratch_results[target].covers(results) {
                    self.after_return[target] |= needed;
                    self.scratch_results[target] |= results;
                    pending.push(target);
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
        for next in program.successors(id) {
            add(Link::Successor(next));
            if self.outside == Outside::Conventions && is_tail_call(program, block, next) {
                add(Link::Exit(Paths::reading(self.convention.call_reads)));
            }
        }
        if let Some(last) = block.terminator() {
            add(Link::Exit(self.leaving(block, last)));
        }
    }

    fn inst_links(&self, inst: &Inst, mut add: impl FnMut(Link)) {
        if inst.op.flow.is_call() {
            add(inst.callee().map_or_else(|| Link::Run(self.unseen(inst), RegSet::EMPTY), Link::Call));
        }
        if let Some(pad) = inst.handler().pad() {
            add(Link::LandingPad(pad));
        }
        let effects = inst.op.effects;
        let mut read = (effects.reads | self.unwinder_reads(inst.unwind)).with(self.convention.stack_pointer);
        if inst.is_observed() {
            // A scratch register that the function never sets holds nothing of the program's.
            let is_set = inst.marks.contains(Marks::PRIVATE_CONVENTION);
            read |= !self.link() - if is_set { RegSet::EMPTY } else { RegSet::of(self.convention.scratch) };
        } else if self.outside == Outside::Conventions && inst.op.flow.is_call() {
            read |= self.convention.call_reads;
        }
        add(Link::Run(Paths { read, kept: !effects.writes }, effects.writes));
    }

    /// The paths through a block's last instruction that lead to no block.
    fn leaving(&self, block: &Block, last: &Inst) -> Paths {
        match last.op.flow {
            Flow::Trap => Paths::reading(self.link()),
            Flow::Return if last.marks.contains(Marks::PRIVATE_CONVENTION) => Paths::reading(!self.link()),
            Flow::Return => {
                let results = match self.outside {
                    Outside::Conventions => self.convention.return_reads,
                    Outside::Anything | Outside::PlainC => RegSet::EMPTY,
                };
                // The flags that the release of a frame leaves behind are no result.
                let flag_setter = block.insts.iter().rfind(|inst| inst.op.effects.writes.intersects(RegSet::FLAGS));
                let stack = self.convention.stack_pointer;
                let is_release = flag_setter.is_some_and(|inst| inst.op.effects.writes.contains(stack));
                let kept = if is_release { !RegSet::FLAGS } else { RegSet::ALL };
                Paths { read: self.convention.callee_saved | results, kept }
            }
            _ if last.destination().is_some() || matches!(block.cases, Cases::Table(_)) => Paths::default(),
            _ => {
                let callee = self.unseen(last);
                Paths { read: callee.read | self.link(), ..callee }
            }
        }
    }

    /// The paths through a callee that is not lifted.
    fn unseen(&self, inst: &Inst) -> Paths {
        let opaque = inst.op.flow.is_direct() && inst.operand().is_some_and(|to| matches!(to.target, Target::Data(_)));
        if opaque || inst.marks.contains(Marks::PRIVATE_CONVENTION) {
            return Paths::READS_ALL;
        }
        let read = match self.outside {
            Outside::Anything => !self.convention.call_kills | self.convention.call_reads,
            Outside::Conventions => self.convention.call_reads,
            Outside::PlainC => self.convention.arguments,
        };
        Paths { read, kept: !self.kills(inst.operand().is_none()) }
    }

    fn link(&self) -> RegSet {
        self.convention.link.into_iter().collect()
    }

    /// What no caller counts on after a call, which may go through a pointer to a function that its compiler knew.
    fn kills(&self, may_be_known: bool) -> RegSet {
        self.convention.call_kills - if may_be_known { self.convention.pointer_call_spares } else { RegSet::EMPTY }
    }
}

fn is_tail_call(program: &Program, from: &Block, to: BlockId) -> bool {
    let function = program.blocks[to].function;
    function != from.function && program.functions[function].blocks.first() == Some(&to)
}

/// The registers that may be written between the start of each block and its return, other than by callees.
fn written_before_return(program: &Program, graph: &CallGraph, links: &Lists<Link>) -> IdVec<BlockId, RegSet> {
    let mut written = program.blocks.side_table(RegSet::EMPTY);
    graph.solve_backwards(|id| {
        let all = links[id.index()].iter().fold(RegSet::EMPTY, |all, link| match *link {
            Link::Run(_, writes) => all | writes,
            Link::Successor(next) | Link::LandingPad(next) => all | written[next],
            Link::Call(_) | Link::Exit(_) => all,
        });
        std::mem::replace(&mut written[id], all) != all
    });
    written
}
