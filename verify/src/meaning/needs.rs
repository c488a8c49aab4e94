//! The checker's own liveness: which registers must be equal on both sides, at each position.
//!
//! Each segment was run as if all were equal at its start. That holds up if no register is needed
//! where a segment leaves it different. Calls assume no convention, so this is solved twice over:
//! backwards for what the paths up to a return need, and forwards for what callers need after it.
//!
//! Code outside the model may read any register that the PLT does not change. The exception is a
//! page, or the address of the GOT: a compiler makes those for its own use, so they are needed only
//! where code uses them or plain C could pass them on. Each set here has a second part for that.

use sotrim_isa::{Convention, RegSet};

use super::exit::{Entry, Exit, Outside};
use super::graph::{Graph, NodeId};
use super::programs::Programs;

/// The registers that are needed whatever they hold, and those that are needed even if they hold
/// only a base.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Needs {
    values: RegSet,
    bases: RegSet,
}

impl Needs {
    fn both(registers: RegSet) -> Needs {
        Needs {
            values: registers,
            bases: registers,
        }
    }

    fn or(self, other: Needs) -> Needs {
        Needs {
            values: self.values | other.values,
            bases: self.bases | other.bases,
        }
    }

    fn and(self, other: Needs) -> Needs {
        Needs {
            values: self.values & other.values,
            bases: self.bases & other.bases,
        }
    }
}

/// Of the paths from some point to a return.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Paths {
    read: Needs,
    /// What may still have its value at the return.
    kept: Needs,
}

impl Paths {
    fn or(self, other: Paths) -> Paths {
        Paths {
            read: self.read.or(other.read),
            kept: self.kept.or(other.kept),
        }
    }

    fn then(self, rest: Paths) -> Paths {
        Paths {
            read: self.needs(rest.read),
            kept: self.kept.and(rest.kept),
        }
    }

    fn needs(self, at_end: Needs) -> Needs {
        self.read.or(self.kept.and(at_end))
    }
}

struct Solver<'a> {
    programs: &'a Programs<'a>,
    convention: &'static Convention,
    link: RegSet,
    graph: &'a Graph<'a>,
    paths: Vec<Paths>,
}

/// What the needs show of the graph.
pub struct Solution {
    /// Whether an entry leads to each node, by the exits that the nodes ended up with.
    pub is_live: Vec<bool>,
    /// Each exit that leaves needed registers different, by its node and its place among the exits.
    pub breaches: Vec<(NodeId, usize, RegSet)>,
}

pub fn solve(programs: &Programs, graph: &Graph) -> Solution {
    let convention = programs.convention;
    let mut solver = Solver {
        programs,
        convention,
        link: convention.link.into_iter().collect(),
        graph,
        paths: vec![Paths::default(); graph.nodes.len()],
    };
    solver.summarise();
    let after_return = solver.spread_callers_needs();
    let mut breaches = Vec::new();
    for (id, (node, needs)) in (0..).zip(graph.nodes.iter().zip(&after_return)) {
        let Some(needs) = needs else { continue };
        for (place, exit) in node.exits.iter().enumerate() {
            let needed = solver.after(exit).needs(*needs);
            let differing =
                (needed.values & exit.transfer.spoilt) | (needed.bases & exit.transfer.lost_bases);
            if !differing.is_empty() {
                breaches.push((id, place, differing));
                if std::env::var_os("SOTRIM_WHY").is_some() {
                    let base = !(needed.bases & exit.transfer.lost_bases).is_empty();
                    let has =
                        |n: Needs| (if base { n.bases } else { n.values }).intersects(differing);
                    let mut q: std::collections::VecDeque<NodeId> =
                        exit.successors().copied().collect();
                    let mut seen = rustc_hash::FxHashSet::default();
                    'why: while let Some(n) = q.pop_front() {
                        if !has(solver.paths[n as usize].read) || !seen.insert(n) {
                            continue;
                        }
                        let node = &graph.nodes[n as usize];
                        for e in &node.exits {
                            if e.transfer.used.intersects(differing)
                                || e.outside.is_some_and(|o| has(solver.outside(o).read))
                            {
                                let mut out = format!(
                                    "WHY {differing:?} {:?} {:?}\n",
                                    node.position, e.outside
                                );
                                super::trace::list(
                                    programs,
                                    super::programs::Side::Before,
                                    node.position.before,
                                    &mut out,
                                );
                                super::trace::list(
                                    programs,
                                    super::programs::Side::After,
                                    node.position.after,
                                    &mut out,
                                );
                                eprint!("{out}");
                                break 'why;
                            }
                            q.extend(e.successors());
                        }
                    }
                }
            }
        }
    }
    Solution {
        is_live: after_return.iter().map(Option::is_some).collect(),
        breaches,
    }
}

impl Solver<'_> {
    fn summarise(&mut self) {
        let nodes = &self.graph.nodes;
        let mut pending: std::collections::VecDeque<NodeId> =
            (0..nodes.len() as NodeId).rev().collect();
        let mut is_pending = vec![true; nodes.len()];
        while let Some(id) = pending.pop_front() {
            is_pending[id as usize] = false;
            let node = &nodes[id as usize];
            let through = |exit: &Exit<NodeId>| {
                let transfer = &exit.transfer;
                let read = Needs {
                    values: transfer.used | transfer.saved,
                    bases: transfer.used,
                };
                let kept = Needs::both(transfer.kept);
                Paths { read, kept }.then(self.after(exit))
            };
            let paths = node
                .exits
                .iter()
                .map(through)
                .fold(Paths::default(), Paths::or);
            if std::mem::replace(&mut self.paths[id as usize], paths) != paths {
                for &source in &node.predecessors {
                    if !std::mem::replace(&mut is_pending[source as usize], true) {
                        pending.push_back(source);
                    }
                }
            }
        }
    }

    /// The paths from the end of an exit.
    fn after(&self, exit: &Exit<NodeId>) -> Paths {
        let mut paths = exit.outside.map_or(Paths::default(), |it| self.outside(it));
        for &target in &exit.targets {
            paths = paths.or(self.paths[target as usize]);
        }
        for resume in &exit.resumes {
            // A callee that saves a base and restores it gives back what it got.
            paths.kept.bases |= resume.preserved;
            paths = paths.then(self.paths[resume.then as usize]);
            if let Some(pad) = resume.pad {
                let unwinding = Paths {
                    read: Needs::default(),
                    kept: Needs::both(resume.preserved - self.convention.landing_pad_sets),
                };
                paths = paths.or(unwinding.then(self.paths[pad as usize]));
            }
        }
        paths
    }

    fn outside(&self, outside: Outside) -> Paths {
        let convention = self.convention;
        let reading = |registers| Paths {
            read: Needs::both(registers),
            kept: Needs::default(),
        };
        match outside {
            Outside::Return {
                is_private: true, ..
            } => reading(!self.link),
            Outside::Return { leaves_flags, .. } => Paths {
                read: Needs::default(),
                kept: Needs::both(if leaves_flags {
                    RegSet::ALL
                } else {
                    !RegSet::FLAGS
                }),
            },
            Outside::Callee {
                is_private: true, ..
            } => reading(RegSet::ALL),
            Outside::Callee { is_pointer, .. } => {
                let plt_base = self
                    .programs
                    .before
                    .arch
                    .got_base()
                    .map(|it| it.plt_register());
                let read = Needs {
                    values: !convention.call_kills | convention.call_reads | self.link,
                    bases: convention.arguments | plt_base.into_iter().collect(),
                };
                let kept = Needs::both(!self.killed_by_call(is_pointer));
                Paths { read, kept }
            }
            Outside::Observer {
                is_private,
                is_trap,
            } => {
                let mut unseen = if is_trap { RegSet::EMPTY } else { self.link };
                if !is_private {
                    unseen |= RegSet::of(convention.scratch);
                }
                reading(!unseen)
            }
        }
    }

    /// A call through a pointer passes no PLT, and a compiler may know where it leads.
    fn killed_by_call(&self, may_be_known: bool) -> RegSet {
        let spared = if may_be_known {
            self.convention.pointer_call_spares
        } else {
            RegSet::EMPTY
        };
        self.convention.call_kills - spared
    }

    fn needs_of_unseen_caller(&self, entry: Entry) -> Needs {
        if entry.is_private {
            return Needs::both(RegSet::ALL);
        }
        let may_be_known = self.programs.presence[entry.after].is_named_by_code;
        Needs {
            values: !(self.killed_by_call(may_be_known) - RegSet::FLAGS) - self.link,
            bases: self.convention.callee_saved,
        }
    }

    /// For each node, what some caller needs once its function has returned.
    fn spread_callers_needs(&self) -> Vec<Option<Needs>> {
        let graph = self.graph;
        let mut known: Vec<Option<Needs>> = vec![None; graph.nodes.len()];
        let entries = graph.entries.iter();
        let mut pending: Vec<(NodeId, Needs)> = entries
            .map(|&(entry, id)| (id, self.needs_of_unseen_caller(entry)))
            .collect();
        while let Some((id, sent)) = pending.pop() {
            let own = sent.or(known[id as usize].unwrap_or_default());
            if !graph.is_reached(id) || known[id as usize].replace(own) == Some(own) {
                continue;
            }
            for exit in &graph.nodes[id as usize].exits {
                let mut needs = own;
                for resume in exit.resumes.iter().rev() {
                    pending.push((resume.then, needs));
                    pending.extend(resume.pad.map(|pad| (pad, needs)));
                    needs = self.paths[resume.then as usize].needs(needs);
                }
                pending.extend(exit.targets.iter().map(|&target| (target, needs)));
            }
        }
        known
    }
}
