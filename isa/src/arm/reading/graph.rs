//! Which instructions can run right before each one, and so which last set a register.

use smallvec::SmallVec;

use super::super::effects::general;
use super::super::insn::{Access, Alu, AluOp, Body, Indexing, LR, Offset, PC, SP};
use super::{Field, FunctionReader, PlacedInsn};
use crate::Flow;
use crate::nzcv::ALWAYS;

/// A search that visits more instructions than this gives up.
const MOST_VISITS: usize = 1 << 14;

impl PlacedInsn {
    pub(super) fn is_call(&self) -> bool {
        self.insn
            .body
            .flow(self.arm.set())
            .is_some_and(Flow::is_call)
    }

    pub(super) fn runs_on(&self) -> bool {
        let flow = self.insn.body.flow(self.arm.set());
        self.insn.condition != ALWAYS
            || flow.is_some_and(|flow| !flow.ends_block() || flow == Flow::Branch)
    }
}

pub(super) struct Predecessors {
    /// The jumps and branches that lead to each instruction.
    jumps: Vec<SmallVec<[u32; 1]>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Location {
    Register(u32),
    /// At this offset from the stack pointer.
    Slot(i32),
}

/// How a value came to be in a register.
#[derive(Default)]
pub(super) struct ReachingDefs {
    /// The instructions that computed it.
    pub sources: Vec<usize>,
    /// The copies, spills and reloads on the way from those.
    pub moves: Vec<usize>,
}

/// For a copy of one word: where it goes, and where it comes from.
fn copied(body: &Body) -> Option<(Location, Location)> {
    match *body {
        Body::Alu(Alu {
            op: AluOp::Mov,
            flags: false,
            rd,
            source,
            ..
        }) => Some((
            Location::Register(rd),
            Location::Register(source.plain().filter(|&rm| rm != PC)?),
        )),
        Body::Access(Access {
            load,
            size: 4,
            rt,
            rn: SP,
            offset: Offset::Constant(slot),
            indexing: Indexing::None,
            ..
        }) => {
            let (reg, slot) = (Location::Register(rt), Location::Slot(slot));
            Some(if load { (reg, slot) } else { (slot, reg) })
        }
        _ => None,
    }
}

fn changes(body: &Body, holder: Location) -> bool {
    match holder {
        Location::Register(reg) => body.effects().writes.contains(general(reg)),
        Location::Slot(slot) => {
            body.effects().writes.contains(general(SP)) || body.stores_to_stack(slot)
        }
    }
}

impl Predecessors {
    pub fn new(reader: &FunctionReader) -> Predecessors {
        let mut graph = Predecessors {
            jumps: vec![SmallVec::new(); reader.nodes.len()],
        };
        for (index, node) in reader.nodes.iter().enumerate() {
            if let Some((Field::Branch, place)) = node.names()
                && !node.is_call()
                && reader.relocation_at(node.at).is_none()
                && let Some(to) = reader.node_at(place)
            {
                graph.add(index, to);
            }
        }
        graph
    }

    pub fn add(&mut self, from: usize, to: usize) {
        self.jumps[to].push(from as u32);
    }

    pub fn is_label(&self, index: usize) -> bool {
        !self.jumps[index].is_empty()
    }

    /// What last set `reg` before the instruction `user`. `None` if the function's caller may have.
    ///
    /// A call before a label may well not return. Such edges count only if no other path sets the
    /// register.
    pub fn origins(&self, nodes: &[PlacedInsn], user: usize, reg: u32) -> Option<ReachingDefs> {
        let certain = self.search(nodes, user, reg, false)?;
        if certain.sources.is_empty() {
            self.search(nodes, user, reg, true)
        } else {
            Some(certain)
        }
    }

    fn search(
        &self,
        nodes: &[PlacedInsn],
        user: usize,
        reg: u32,
        past_any_call: bool,
    ) -> Option<ReachingDefs> {
        let mut origins = ReachingDefs::default();
        let mut seen = std::collections::BTreeSet::new();
        let mut pending = vec![(user, Location::Register(reg))];
        while let Some((index, holder)) = pending.pop() {
            if seen.len() >= MOST_VISITS {
                return None;
            }
            let previous = index.checked_sub(1)?;
            let before = &nodes[previous];
            let is_doubtful = before.is_call() && self.is_label(index) && !past_any_call;
            let runs_in = before.end == nodes[index].start && before.runs_on() && !is_doubtful;
            for from in self.jumps[index]
                .iter()
                .map(|&from| from as usize)
                .chain(runs_in.then_some(previous))
            {
                let insn = &nodes[from].insn;
                // Under the opposite condition in one IT block, the two never both run.
                let excluded =
                    insn.condition == nodes[user].insn.condition ^ 1 && user.abs_diff(from) < 4;
                if !seen.insert((from, holder)) {
                    continue;
                }
                match copied(&insn.body) {
                    _ if excluded || !changes(&insn.body, holder) => pending.push((from, holder)),
                    Some((to, source)) if to == holder && source != Location::Register(SP) => {
                        origins.moves.push(from);
                        pending.push((from, source));
                    }
                    _ if holder == Location::Register(LR)
                        && nodes[from].is_call()
                        && self.is_label(index) => {}
                    _ => origins.sources.push(from),
                }
            }
        }
        Some(origins)
    }

    /// The instruction that sets `reg` for `user`, if there is just one and nothing moves the value
    /// in between.
    pub fn only_source(&self, nodes: &[PlacedInsn], user: usize, reg: u32) -> Option<usize> {
        let origins = self.origins(nodes, user, reg)?;
        (origins.sources.len() == 1 && origins.moves.is_empty()).then(|| origins.sources[0])
    }
}
