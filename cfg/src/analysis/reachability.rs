//! What the program's roots lead to: the mark phase of garbage collection.

use super::edges::{Edge, Edges};
use crate::{
    ActionsId, BlockId, DataId, IdVec, Marker, Placement, Program, Ref, SectionId, TableId, Target,
};

#[derive(Debug, PartialEq, Eq)]
pub struct Reachable {
    pub blocks: IdVec<BlockId, bool>,
    pub data: IdVec<DataId, bool>,
}

impl Reachable {
    pub(super) fn new(program: &Program, edges: &Edges) -> Reachable {
        let mut search = Search {
            program,
            blocks: program.blocks.side_table(false),
            data: program.data.side_table(false),
            tables: program.tables.side_table(false),
            actions: program.actions.all().side_table(false),
            sections: program.sections.side_table(Vec::new()),
            pending_blocks: Vec::new(),
            pending: Vec::new(),
        };
        for &data in &program.data_order {
            if let Placement::Named(section) = program.data[data].placement {
                search.sections[section].push(data);
            }
        }
        for root in program.roots() {
            search.follow_all([&root.to]);
        }
        loop {
            let onward = match search.pending_blocks.pop() {
                Some(block) => edges.of_block(block),
                None => match search.pending.pop() {
                    Some(target) => search.visit(target, edges),
                    None => {
                        return Reachable {
                            blocks: search.blocks,
                            data: search.data,
                        };
                    }
                },
            };
            for &edge in onward {
                search.follow(edge);
            }
        }
    }
}

struct Search<'a> {
    program: &'a Program,
    blocks: IdVec<BlockId, bool>,
    data: IdVec<DataId, bool>,
    tables: IdVec<TableId, bool>,
    actions: IdVec<ActionsId, bool>,
    /// The members of each named section, until something names its bounds.
    sections: IdVec<SectionId, Vec<DataId>>,
    /// Marked already, but their edges are still to follow.
    pending_blocks: Vec<BlockId>,
    pending: Vec<Target>,
}

/// Marks something, and says whether it was unmarked.
fn mark(is_marked: &mut bool) -> bool {
    !std::mem::replace(is_marked, true)
}

impl Search<'_> {
    fn follow_all<'r>(&mut self, references: impl IntoIterator<Item = &'r Ref>) {
        for edge in references.into_iter().flat_map(Edge::of_reference) {
            self.follow(edge);
        }
    }

    #[inline]
    fn follow(&mut self, edge: Edge) {
        match edge {
            Edge::Jump(block)
            | Edge::Case(block)
            | Edge::Call(block)
            | Edge::LandingPad(block)
            | Edge::Anchor(block) => {
                self.reach(block);
            }
            Edge::Address(target) => self.pending.push(target),
            Edge::Catches(actions) => {
                if mark(&mut self.actions[actions]) {
                    let references = self.program.actions[actions].references();
                    self.pending
                        .extend(references.map(|reference| reference.target));
                }
            }
        }
    }

    #[inline]
    fn reach(&mut self, block: BlockId) {
        if mark(&mut self.blocks[block]) {
            self.pending_blocks.push(block);
        }
    }

    /// Returns the edges that are then to follow.
    fn visit<'e>(&mut self, target: Target, edges: &'e Edges) -> &'e [Edge] {
        let program = self.program;
        match target {
            Target::Block(block) => self.reach(block),
            Target::Data(data) => {
                if mark(&mut self.data[data]) {
                    return edges.of_data(data);
                }
            }
            Target::Table(table) | Target::TableBase(table) => {
                if mark(&mut self.tables[table]) {
                    self.pending.extend(
                        program.tables[table]
                            .targets
                            .iter()
                            .copied()
                            .map(Target::Block),
                    );
                }
            }
            Target::Symbol(symbol) => self.follow_all(&program.symbols[symbol].definition),
            Target::Marker(Marker::SectionStart(section) | Marker::SectionEnd(section)) => {
                self.pending
                    .extend(self.sections[section].drain(..).map(Target::Data));
            }
            Target::Marker(_) | Target::Absolute => {}
        }
        &[]
    }
}
