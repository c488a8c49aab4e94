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
use sotrim_isa::RegSet;

use super::Failure;
use super::exit::{Entry, Exit, Outside};
use super::position::{Fact, Position};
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

/// What the old code may do from some position until it returns.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Summary {
    returns: bool,
    changed: RegSet,
    clobbered: RegSet,
}

impl Summary {
    const ANYTHING: Summary = Summary {
        returns: true,
        changed: RegSet::ALL,
        clobbered: RegSet::ALL,
    };

    fn or(self, other: Summary) -> Summary {
        Summary {
            returns: self.returns | other.returns,
            changed: self.changed | other.changed,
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
            most_nodes: POSITIONS_A_POINT * points + WAVE,
        };
        for entry in entries {
            graph.add_entry(entry);
        }
        while !graph.pending.is_empty() {
            let wave: Vec<NodeId> = graph
                .pending
                .drain(..WAVE.min(graph.pending.len()))
                .collect();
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

    pub fn is_reached(&self, id: NodeId) -> bool {
        self.nodes[id as usize].facts.is_some()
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
        let is_sent = |fact: &Fact| facts.contains(fact);
        node.facts = Some(match &node.facts {
            None => facts.into(),
            Some(known) if known.iter().all(is_sent) => return,
            Some(known) => known.iter().copied().filter(is_sent).collect(),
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
            for &target in &exit.targets {
                self.send(target, &exit.facts);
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
        let mut inner = self.summary_of(exit.outside);
        for &target in &exit.targets {
            inner = inner.or(self.nodes[target as usize].summary);
        }
        for resume in &exit.resumes {
            let callee = std::mem::take(&mut inner);
            let is_spared = |fact: &&Fact, by: RegSet| !matches!(fact, Fact::Holds(reg, _) if by.contains(*reg));
            let restored = resume
                .restored
                .iter()
                .filter(|fact| is_spared(fact, callee.clobbered));
            let mut facts: SmallVec<[Fact; 8]> = restored.copied().collect();
            let at_pad = facts.len();
            if callee.returns {
                for fact in exit
                    .facts
                    .iter()
                    .filter(|fact| is_spared(fact, callee.changed))
                {
                    if !facts.contains(fact) {
                        facts.push(*fact);
                    }
                }
                self.send(resume.then, &facts);
                inner = self.nodes[resume.then as usize].summary;
            }
            if let Some(pad) = resume.pad {
                self.send(pad, &facts[..at_pad]);
                inner = inner.or(self.nodes[pad as usize].summary);
                inner.changed = RegSet::ALL;
            }
            inner.changed |= callee.changed;
            inner.clobbered |= callee.clobbered - resume.saved;
        }
        inner.changed |= exit.transfer.changed;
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
                    changed: RegSet::ALL,
                    clobbered: !kept,
                }
            }
        }
    }
}
