//! The analyses of one program, each kept until something that it depends on changes.
//!
//! There are two levels. What a single block contributes (its edges, its effect on liveness) is
//! worked out again only for the blocks that were [edited](crate::Tracked). What holds for the
//! whole program is solved again only if one of those contributions came out different. So a pass
//! that shortens instructions keeps the graph, and one that finds nothing to do keeps everything.

use std::sync::Arc;

use rayon::prelude::*;

use super::edges::Edges;
use super::frame::Frames;
use super::liveness::LivenessSteps;
use super::summary::BlockEvents;
use crate::{
    Actions, BlockId, DataId, Entries, FlowGraph, FunctionId, Liveness, Outside, Program,
    Reachable, Ref, Revision, Summaries,
};

/// Every call must be given the same program. A result stays usable while that is edited, but
/// describes it as it was.
#[derive(Default)]
pub struct Analyses {
    layout: LayoutKey,
    order: Arc<Vec<BlockId>>,
    referrers: Referrers,
    edges: Edges,
    frames: Option<Arc<Frames>>,
    steps: LivenessSteps,
    events: BlockEvents,
    entries: Option<Arc<Entries>>,
    graph: Option<Arc<FlowGraph>>,
    reachable: Option<Arc<Reachable>>,
    liveness: Option<Arc<Liveness>>,
    summaries: Option<Arc<Summaries>>,
}

/// What decides which blocks are in the output, and their order.
#[derive(Default)]
struct LayoutKey {
    functions: Revision,
    function_order: Vec<FunctionId>,
}

/// All that can refer to a block, other than blocks.
#[derive(Default, PartialEq)]
struct Referrers {
    revisions: [Revision; 4],
    block_count: usize,
    data_order: Vec<DataId>,
    actions: Vec<Actions>,
    routines: [Option<Ref>; 3],
}

impl Referrers {
    fn of(program: &Program) -> Referrers {
        let Program {
            functions,
            tables,
            data,
            symbols,
            ..
        } = program;
        Referrers {
            revisions: [
                functions.revision(),
                tables.revision(),
                data.revision(),
                symbols.revision(),
            ],
            block_count: program.blocks.len(),
            data_order: program.data_order.clone(),
            actions: program.actions.all().values().to_vec(),
            routines: program.interface.routines(),
        }
    }
}

impl Analyses {
    /// The blocks of the output, in layout order. It is the same `Arc` for as long as the order is
    /// the same.
    pub fn block_order(&mut self, program: &Program) -> Arc<Vec<BlockId>> {
        let LayoutKey {
            functions,
            function_order,
        } = &mut self.layout;
        if *functions != program.functions.revision() || *function_order != program.function_order {
            *functions = program.functions.revision();
            function_order.clone_from(&program.function_order);
            let mut order = Vec::with_capacity(self.order.len());
            for &function in &program.function_order {
                order.extend_from_slice(&program.functions[function].blocks);
            }
            if order != *self.order {
                self.order = Arc::new(order);
                self.graph = None;
            }
            self.forget_references();
        }
        self.order.clone()
    }

    pub fn entries(&mut self, program: &Program) -> Arc<Entries> {
        self.update_edges(program);
        self.entries
            .get_or_insert_with(|| Arc::new(Entries::new(program, &self.order, &self.edges)))
            .clone()
    }

    pub fn flow_graph(&mut self, program: &Program) -> Arc<FlowGraph> {
        self.update_edges(program);
        self.graph
            .get_or_insert_with(|| Arc::new(FlowGraph::new(program, &self.order, &self.edges)))
            .clone()
    }

    pub fn reachable(&mut self, program: &Program) -> Arc<Reachable> {
        self.update_edges(program);
        self.reachable
            .get_or_insert_with(|| Arc::new(Reachable::new(program, &self.edges)))
            .clone()
    }

    pub fn frames(&mut self, program: &Program) -> Arc<Frames> {
        let frames = self
            .frames
            .get_or_insert_with(|| Arc::new(Frames::empty(program.convention())));
        if !frames.is_complete(program) {
            Arc::make_mut(frames).complete(program);
        }
        frames.clone()
    }

    /// With [`Outside::Anything`].
    pub fn liveness(&mut self, program: &Program) -> Arc<Liveness> {
        let frames = self.frames(program);
        self.update_edges(program);
        let Analyses {
            order,
            edges,
            steps,
            entries,
            graph,
            ..
        } = self;
        let complete_graph = || {
            graph.get_or_insert_with(|| Arc::new(FlowGraph::new(program, order, edges)));
        };
        let complete_the_rest = || {
            entries.get_or_insert_with(|| Arc::new(Entries::new(program, order, edges)));
            steps.update(program, Outside::Anything, &frames)
        };
        let ((), steps_changed) = rayon::join(complete_graph, complete_the_rest);
        let is_current = |liveness: &Liveness| !steps_changed && liveness.knows_rows_of(&frames);
        if let Some(liveness) = self.liveness.take()
            && is_current(&liveness)
        {
            return self.liveness.insert(liveness).clone();
        }
        let (entries, graph) = (self.entries(program), self.flow_graph(program));
        let liveness = Liveness::solve(
            Outside::Anything,
            program,
            &entries,
            &graph,
            &self.steps,
            frames,
        );
        self.liveness.insert(Arc::new(liveness)).clone()
    }

    pub fn summaries(&mut self, program: &Program) -> Arc<Summaries> {
        self.update_edges(program);
        let Analyses {
            order,
            edges,
            events,
            graph,
            summaries,
            ..
        } = self;
        let (graph, events_changed) = rayon::join(
            || graph.get_or_insert_with(|| Arc::new(FlowGraph::new(program, order, edges))),
            || events.update(program),
        );
        if events_changed {
            *summaries = None;
        }
        summaries
            .get_or_insert_with(|| Arc::new(Summaries::new(program, graph, events)))
            .clone()
    }

    /// The blocks of the output with a jump, call, case or landing pad that leads to a block which
    /// passes `test`.
    pub fn blocks_leading_to(
        &mut self,
        program: &Program,
        test: impl Fn(BlockId) -> bool + Sync,
    ) -> Vec<BlockId> {
        self.update_edges(program);
        let leads_there = |&block: &BlockId| {
            self.edges
                .of_block(block)
                .iter()
                .any(|edge| edge.destination().is_some_and(&test))
        };
        self.order.par_iter().copied().filter(leads_there).collect()
    }

    /// Brings the order and the edges up to date, and forgets what they outdate.
    fn update_edges(&mut self, program: &Program) {
        self.block_order(program);
        let referrers = Referrers::of(program);
        let edges_changed = self.edges.update(program);
        if edges_changed || referrers.block_count != self.referrers.block_count {
            self.graph = None;
        }
        if edges_changed || referrers != self.referrers {
            self.forget_references();
        }
        self.referrers = referrers;
    }

    /// Forgets all that depends on what refers to what.
    fn forget_references(&mut self) {
        (self.entries, self.reachable, self.liveness, self.summaries) = (None, None, None, None);
    }
}
