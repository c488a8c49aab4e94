//! Finds every position that the two programs can come to together.
//!
//! It starts from the entries, and runs the segment of each position that it finds. What is known of
//! the old code's registers flows along, and a segment is run again if that becomes less. Control
//! goes on after a call only once the callee is seen to return.

use std::collections::VecDeque;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use sotrim_cfg::BlockId;
use sotrim_isa::{Reg, RegSet};

use super::Failure;
use super::exit::{Entry, Exit, Outside};
use super::facts::{Fact, Known, value_before};
use super::position::Position;
use super::programs::{Point, Programs};
use super::segment::{Findings, SegmentRunner};

/// Segments are run this many at a time, in parallel. The order does not depend on the threads.
const WAVE: usize = 4096;
const SEGMENTS_A_TASK: usize = 48;
/// How many positions there may be for each instruction and block of the old code.
const POSITIONS_A_POINT: usize = 8;

pub type NodeId = u32;

pub struct Node {
    pub position: Position,
    /// `None` until control is found to come here.
    facts: Option<Box<[Fact]>>,
    pub exits: Box<[Exit<NodeId>]>,
    pub predecessors: SmallVec<[NodeId; 4]>,
    summary: Summary,
    is_pending: bool,
    is_stale: bool,
}

/// What may happen from some position until a return. The sets are those of a
/// [`Transfer`](super::exit::Transfer).
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Summary {
    returns: bool,
    /// What it has in the first register for results at every return.
    result: Option<u64>,
    changed: RegSet,
    changed_after: RegSet,
    clobbered: RegSet,
}

impl Summary {
    const ANYTHING: Summary = Summary {
        returns: true,
        result: None,
        changed: RegSet::ALL,
        changed_after: RegSet::ALL,
        clobbered: RegSet::ALL,
    };

    fn or(self, other: Summary) -> Summary {
        Summary {
            returns: self.returns | other.returns,
            result: match (self.returns, other.returns) {
                (true, true) if self.result != other.result => None,
                _ => self.result.or(other.result),
            },
            changed: self.changed | other.changed,
            changed_after: self.changed_after | other.changed_after,
            clobbered: self.clobbered | other.clobbered,
        }
    }
}

pub struct Graph<'a> {
    programs: &'a Programs<'a>,
    pub nodes: Vec<Node>,
    ids: FxHashMap<Position, NodeId>,
    pub entries: Vec<(Entry, NodeId)>,
    known_entries: FxHashSet<Entry>,
    /// With the blocks of the old code that each concerns.
    pub failures: FxHashMap<NodeId, (Failure, Vec<BlockId>)>,
    /// The nodes whose segments must be run.
    pending: VecDeque<NodeId>,
    /// Those whose summaries may have grown.
    stale: Vec<NodeId>,
    most_nodes: usize,
    result_register: Reg,
}

impl<'a> Graph<'a> {
    pub fn explore(programs: &'a Programs<'a>, entries: Vec<Entry>) -> Graph<'a> {
        let blocks = programs.before.blocks.values();
        let points: usize = blocks.iter().map(|block| block.insts.len() + 1).sum();
        let mut graph = Graph {
            programs,
            nodes: Vec::new(),
            ids: FxHashMap::default(),
            entries: Vec::new(),
            known_entries: FxHashSet::default(),
            failures: FxHashMap::default(),
            pending: VecDeque::new(),
            stale: Vec::new(),
            result_register: programs
                .convention
                .results
                .iter()
                .next()
                .expect("a machine has one"),
            most_nodes: POSITIONS_A_POINT * points + WAVE,
        };
        for entry in entries {
            graph.add_entry(entry);
        }
        while !graph.pending.is_empty() {
            let mut wave: Vec<NodeId> = graph
                .pending
                .drain(..WAVE.min(graph.pending.len()))
                .collect();
            // Neighbours in the code are neighbours in memory.
            wave.sort_by_cached_key(|&id| graph.nodes[id as usize].position.before.block);
            for &id in &wave {
                graph.nodes[id as usize].is_pending = false;
            }
            let run = |runner: &mut SegmentRunner, &id: &NodeId| {
                let node = &graph.nodes[id as usize];
                runner.run(&node.position, node.facts.as_deref().unwrap_or_default())
            };
            let tasks = wave.par_iter().with_min_len(SEGMENTS_A_TASK);
            let findings: Vec<Findings> = tasks
                .map_init(|| SegmentRunner::new(programs), run)
                .collect();
            for (id, findings) in wave.into_iter().zip(findings) {
                graph.record(id, findings);
            }
            graph.settle_summaries();
        }
        graph.ids = FxHashMap::default();
        graph
    }

    /// The nodes that an entry leads to, each after those that it leads to. That leaves out any that
    /// was found only while too much was taken for known.
    pub fn postorder(&self) -> Vec<NodeId> {
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.nodes.len()]);
        let mut pending: Vec<(NodeId, bool)> =
            self.entries.iter().map(|&(_, id)| (id, false)).collect();
        while let Some((id, is_done)) = pending.pop() {
            let node = &self.nodes[id as usize];
            if is_done {
                order.push(id);
            } else if node.facts.is_some() && !std::mem::replace(&mut is_seen[id as usize], true) {
                pending.push((id, true));
                let successors = node.exits.iter().flat_map(Exit::successors);
                pending.extend(
                    successors
                        .filter(|&&it| !is_seen[it as usize])
                        .map(|&it| (it, false)),
                );
            }
        }
        order
    }

    fn node_at(&mut self, position: Position) -> NodeId {
        *self.ids.entry(position).or_insert_with_key(|position| {
            self.nodes.push(Node {
                position: position.clone(),
                facts: None,
                exits: Box::default(),
                predecessors: SmallVec::new(),
                summary: Summary::default(),
                is_pending: false,
                is_stale: false,
            });
            self.nodes.len() as NodeId - 1
        })
    }

    fn add_entry(&mut self, entry: Entry) {
        if self.known_entries.insert(entry) {
            let id = self.node_at(Position::new(
                Point::start(entry.before),
                Point::start(entry.after),
            ));
            self.entries.push((entry, id));
            self.send(id, &[]);
        }
    }

    /// Notes that control comes to a node while `facts` hold.
    fn send(&mut self, id: NodeId, facts: &[Fact]) {
        let node = &mut self.nodes[id as usize];
        node.facts = Some(match &node.facts {
            None => facts.into(),
            Some(known) if known.iter().all(|&fact| fact.among(facts) == Some(fact)) => return,
            Some(known) => known.iter().filter_map(|fact| fact.among(facts)).collect(),
        });
        if !std::mem::replace(&mut node.is_pending, true) {
            self.pending.push_back(id);
        }
    }

    fn record(&mut self, id: NodeId, mut findings: Findings) {
        if self.nodes.len() > self.most_nodes {
            let block = self.nodes[id as usize].position.before.block;
            findings.failure = Some((Failure::Undecided("it has too many paths"), vec![block]));
            findings.exits.clear();
        }
        match findings.failure {
            Some(failure) => _ = self.failures.insert(id, failure),
            None if self.failures.is_empty() => {}
            None => _ = self.failures.remove(&id),
        }
        for entry in findings.entries {
            self.add_entry(entry);
        }
        let named = findings
            .exits
            .into_iter()
            .map(|exit| exit.map(|position| self.node_at(position)));
        let mut exits: Box<[Exit<NodeId>]> = named.collect();
        let earlier = self.nodes[id as usize]
            .exits
            .iter()
            .flat_map(Exit::successors);
        if !earlier.eq(exits.iter().flat_map(Exit::successors)) {
            for &successor in exits.iter().flat_map(Exit::successors) {
                self.nodes[successor as usize].predecessors.push(id);
            }
        }
        for exit in &mut exits {
            let told = exit.facts.iter();
            let told: SmallVec<[Fact; 8]> = told
                .filter_map(|fact| fact.without(RegSet::EMPTY, exit.transfer.stand_ins))
                .collect();
            for &target in &exit.targets {
                self.send(target, &told);
            }
            if matches!(exit.outside, Some(Outside::Return { .. })) {
                exit.result =
                    value_before(&exit.facts, self.result_register).and_then(Known::as_number);
            }
            if exit.resumes.is_empty() {
                exit.facts = Vec::new();
            }
        }
        self.nodes[id as usize].exits = exits;
        self.mark_stale(id);
    }

    fn mark_stale(&mut self, id: NodeId) {
        if !std::mem::replace(&mut self.nodes[id as usize].is_stale, true) {
            self.stale.push(id);
        }
    }

    fn settle_summaries(&mut self) {
        while let Some(id) = self.stale.pop() {
            let exits = std::mem::take(&mut self.nodes[id as usize].exits);
            let mut summary = self.nodes[id as usize].summary;
            if !self.failures.is_empty() && self.failures.contains_key(&id) {
                summary = Summary::ANYTHING;
            }
            for exit in &exits {
                summary = summary.or(self.pass_through(exit));
            }
            let node = &mut self.nodes[id as usize];
            (node.exits, node.is_stale) = (exits, false);
            if std::mem::replace(&mut node.summary, summary) != summary {
                for index in 0..node.predecessors.len() {
                    self.mark_stale(self.nodes[id as usize].predecessors[index]);
                }
            }
        }
    }

    /// The summary of an exit. Sends control on to where its calls come back.
    fn pass_through(&mut self, exit: &Exit<NodeId>) -> Summary {
        let mut inner = Summary {
            result: exit.result,
            ..self.summary_of(exit.outside)
        };
        for &target in &exit.targets {
            inner = inner.or(self.nodes[target as usize].summary);
        }
        for resume in &exit.resumes {
            let callee = std::mem::take(&mut inner);
            let restored = resume
                .restored
                .iter()
                .filter_map(|fact| fact.without(callee.clobbered, RegSet::ALL));
            let mut facts: SmallVec<[Fact; 8]> = restored.collect();
            let at_pad = facts.len();
            if callee.returns {
                facts.extend(
                    callee
                        .result
                        .map(|number| Fact::before(self.result_register, Known::number(number))),
                );
                // The exit's slots are those of the innermost frame.
                let registers = exit
                    .facts
                    .iter()
                    .filter(|it| matches!(it, Fact::Holds { .. }));
                facts.extend(
                    registers.filter_map(|fact| fact.without(callee.changed, callee.changed_after)),
                );
                self.send(resume.then, &facts);
                inner = self.nodes[resume.then as usize].summary;
            }
            if let Some(pad) = resume.pad {
                self.send(pad, &facts[..at_pad]);
                inner = inner.or(self.nodes[pad as usize].summary);
                (inner.changed, inner.changed_after) = (RegSet::ALL, RegSet::ALL);
            }
            inner.changed |= callee.changed;
            inner.changed_after |= callee.changed_after;
            inner.clobbered |= callee.clobbered - resume.saved;
        }
        inner.changed |= exit.transfer.changed;
        inner.changed_after |= exit.transfer.changed_after;
        inner.clobbered |= exit.transfer.clobbered;
        inner
    }

    fn summary_of(&self, outside: Option<Outside>) -> Summary {
        match outside {
            None | Some(Outside::Observer { .. }) => Summary::default(),
            Some(Outside::Return { .. }) => Summary {
                returns: true,
                ..Summary::default()
            },
            Some(Outside::Callee {
                is_private,
                returns,
                ..
            }) => {
                // Every convention keeps the register through which the PLT finds the GOT.
                let frame_pointer = self.programs.convention.frame_pointer;
                let got_base = self.programs.before.arch.got_base().filter(|_| !is_private);
                let kept = got_base.map_or(RegSet::EMPTY, |it| {
                    RegSet::of(&[it.plt_register(), frame_pointer])
                });
                Summary {
                    returns,
                    clobbered: !kept,
                    ..Summary::ANYTHING
                }
            }
        }
    }
}
