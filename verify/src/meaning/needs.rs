//! The checker's own liveness: which registers must be equal on both sides, at each position.
//!
//! Each segment was run as if all were equal at its start. That holds up if no register is needed
//! where a segment leaves it different. Calls assume no convention, so this is solved twice over:
//! backwards for what the paths up to a return need, and forwards for what callers need after it.
//!
//! Code outside the model may read any register that the PLT does not change. The exception is a
//! page, or the address of the GOT: a compiler makes those for its own use, so they are needed only
//! where code uses them or plain C could pass them on. Each set here has a second part for that.

use rayon::prelude::*;
use sotrim_isa::{Convention, RegSet};

use super::exit::{Entry, Exit, Outside, Resume, Transfer};
use super::graph::{Graph, NodeId};
use super::programs::Programs;
use super::worklist::Worklist;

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

/// Gives each exit that leaves a needed register different, by its node and its place among the
/// exits. `order` has the nodes that an entry leads to, in postorder.
pub fn find_breaches(programs: &Programs, graph: &Graph, order: &[NodeId]) -> Vec<(NodeId, usize)> {
    let convention = programs.convention;
    let mut solver = Solver {
        programs,
        convention,
        link: convention.link.into_iter().collect(),
        graph,
        paths: vec![Paths::default(); graph.nodes.len()],
    };
    solver.summarise(order);
    let mut after_return = solver.spread_callers_needs(order, false);
    if solver.counts_on_pointer_call(order, &after_return) {
        after_return = solver.spread_callers_needs(order, true);
    }
    let (solver, after_return) = (&solver, &after_return);
    let breaches_of = |&id: &NodeId| {
        let is_breach = move |(_, exit): &(usize, &Exit<NodeId>)| {
            let Transfer {
                spoilt, lost_bases, ..
            } = exit.transfer;
            if (spoilt | lost_bases).is_empty() {
                return false;
            }
            let needed = solver.after(exit).needs(after_return[id as usize]);
            needed.values.intersects(spoilt) || needed.bases.intersects(lost_bases)
        };
        let exits = graph.nodes[id as usize].exits.iter().enumerate();
        exits.filter(is_breach).map(move |(place, _)| (id, place))
    };
    order.par_iter().flat_map_iter(breaches_of).collect()
}

impl Solver<'_> {
    fn summarise(&mut self, order: &[NodeId]) {
        let mut pending = Worklist::new(self.graph.nodes.len(), order.iter().copied());
        while let Some(id) = pending.pop() {
            let node = &self.graph.nodes[id as usize];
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
                    pending.push(source);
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
            paths.kept.bases |= resume.preserved & paths.read.values;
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

    /// Whether a register that the PLT would change is needed after a call through a pointer.
    fn counts_on_pointer_call(&self, order: &[NodeId], after_return: &[Needs]) -> bool {
        let spared = self.convention.pointer_call_spares;
        let counts_on_it = |&id: &NodeId| {
            let exits = self.graph.nodes[id as usize].exits.iter();
            let mut calls = exits.filter(|exit| {
                matches!(
                    exit.outside,
                    Some(Outside::Callee {
                        is_pointer: true,
                        ..
                    })
                )
            });
            calls.any(|exit| {
                let resume =
                    |needs, resume: &Resume<NodeId>| self.paths[resume.then as usize].needs(needs);
                let needs = exit
                    .resumes
                    .iter()
                    .rev()
                    .fold(after_return[id as usize], resume);
                needs.values.intersects(spared)
            })
        };
        !spared.is_empty() && order.par_iter().any(counts_on_it)
    }

    fn needs_of_unseen_caller(&self, entry: Entry, knows_callees: bool) -> Needs {
        if entry.is_private {
            return Needs::both(RegSet::ALL);
        }
        let may_be_known = knows_callees && self.programs.presence[entry.after].is_named_by_code;
        Needs {
            values: !(self.killed_by_call(may_be_known) - RegSet::FLAGS) - self.link,
            bases: self.convention.callee_saved,
        }
    }

    /// For each node, what some caller needs once its function has returned.
    fn spread_callers_needs(&self, order: &[NodeId], knows_callees: bool) -> Vec<Needs> {
        let graph = self.graph;
        let mut known = vec![Needs::default(); graph.nodes.len()];
        for &(entry, id) in &graph.entries {
            known[id as usize] =
                known[id as usize].or(self.needs_of_unseen_caller(entry, knows_callees));
        }
        let mut pending = Worklist::new(graph.nodes.len(), order.iter().rev().copied());
        while let Some(id) = pending.pop() {
            let own = known[id as usize];
            let mut send = |to: NodeId, needs: Needs| {
                let all = known[to as usize].or(needs);
                if std::mem::replace(&mut known[to as usize], all) != all {
                    pending.push(to);
                }
            };
            for exit in &graph.nodes[id as usize].exits {
                let mut needs = own;
                for resume in exit.resumes.iter().rev() {
                    for to in resume.pad.into_iter().chain([resume.then]) {
                        send(to, needs);
                    }
                    needs = self.paths[resume.then as usize].needs(needs);
                }
                for &target in &exit.targets {
                    send(target, needs);
                }
            }
        }
        known
    }
}
