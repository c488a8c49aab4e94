//! What an ordinary symboliser may say of each instruction.
//!
//! It gives one answer for an address, and shared code has several. So it is told only what all of
//! them agree on. Code that several functions share has a name of its own, which lists them.

use std::collections::BTreeSet;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{FunctionId, Name, Origin, Program, Role};
use sotrim_emit::{CodeName, Layout, Span};

use crate::original::Original;
use crate::placed::{PlacedInst, Works};
use crate::source::{InlineFrame, Position, SourceIndex};

const SHARED: &str = "sotrim.shared";
/// How many bytes a list of users may take in debug information, and in a table that is shipped.
const LONG_LIST: usize = 400;
const SHORT_LIST: usize = 60;

/// How many of an instruction's nested functions are sure to be running, from the outermost.
#[derive(Clone, Copy, Default)]
pub enum Certainty {
    #[default]
    All,
    /// With the place in the last of them.
    Outer(usize, Option<Position>),
    /// It is shared.
    None,
}

impl Certainty {
    pub fn depth(self) -> usize {
        match self {
            Certainty::All => usize::MAX,
            Certainty::Outer(depth, _) => depth,
            Certainty::None => 0,
        }
    }
}

/// Neighbouring instructions that the same functions of the input run.
pub struct Run {
    pub span: Span,
    function: FunctionId,
    /// Sorted. There is one unless it is shared.
    users: Vec<FunctionId>,
    is_shared: bool,
    /// Only a routine that a pass made runs it, so the next frame is a user.
    is_routine: bool,
    /// An instruction of the input that it takes its lines from.
    pub host: Option<Origin>,
}

fn users(original: &Original, inst: &PlacedInst) -> Vec<FunctionId> {
    let sites = inst
        .roles
        .iter()
        .filter_map(|role| original.site(role.host()));
    let mut users: Vec<FunctionId> = sites.map(|site| original.function(site)).collect();
    users.sort_unstable();
    users.dedup();
    users
}

/// Outermost first.
fn nesting<'a>(source: &SourceIndex<'a>, role: &Role) -> Vec<InlineFrame<'a>> {
    let origins = SourceIndex::nesting(role).rev();
    origins
        .flat_map(|origin| source.frames(origin).into_iter().rev())
        .collect()
}

fn agreed(one: &[InlineFrame], other: &[InlineFrame]) -> usize {
    let pairs = one.iter().zip(other);
    pairs
        .take_while(|(one, other)| one.names == other.names)
        .count()
}

pub fn certainty(
    original: &Original,
    source: &SourceIndex,
    works: &Works,
    inst: &PlacedInst,
) -> Certainty {
    if inst.roles.iter().any(|role| role.in_routine) {
        return Certainty::None;
    }
    let Some(own) = inst
        .described()
        .filter(|it| inst.roles.len() > 1 || !it.enters.is_empty())
    else {
        return Certainty::All;
    };
    if users(original, inst).len() > 1 {
        return Certainty::None;
    }
    let frames = nesting(source, own);
    // The call of a routine stands for all that it replaces.
    let replaced = own.enters.iter().flat_map(|id| &works[id].origins);
    let replaced = replaced.map(|&origin| Role {
        origin,
        ..own.clone()
    });
    let mut depth = frames.len();
    for other in inst.roles.iter().cloned().chain(replaced) {
        if depth == 1 {
            break;
        }
        depth = depth.min(agreed(&frames, &nesting(source, &other))).max(1);
    }
    if depth == frames.len() {
        Certainty::All
    } else {
        Certainty::Outer(depth, frames[depth - 1].position)
    }
}

/// Cuts each function into runs. `insts` is sorted by address, and so is the result.
pub fn runs(
    original: &Original,
    program: &Program,
    layout: &Layout,
    insts: &[PlacedInst],
) -> Vec<Run> {
    let named = program.symbols.values().iter();
    let named: FxHashSet<u64> = named
        .filter_map(|symbol| Some(layout.blocks[symbol.definition?.block()?].as_ref()?.address))
        .collect();
    let function_of = |inst: &PlacedInst| program.blocks[inst.block].function;
    let host_of =
        |origin: Option<Origin>| original.site(origin?).map(|site| original.function(site));
    let cut = |insts: &[PlacedInst]| {
        let function = function_of(&insts[0]);
        let mut runs: Vec<Run> = Vec::new();
        for inst in insts {
            let mut users = users(original, inst);
            let is_new = original.program.functions.get(function).is_none();
            if users.is_empty() && runs.is_empty() && !is_new {
                users.push(function);
            }
            let run = Run {
                span: inst.span,
                function,
                is_shared: inst.certainty.depth() == 0 || users.is_empty(),
                is_routine: is_new && inst.roles.iter().all(|role| role.in_routine),
                host: inst.line_role().map(Role::host),
                users,
            };
            let goes_on = |last: &Run| {
                let is_alike = (&last.users, last.is_shared) == (&run.users, run.is_shared)
                    && host_of(last.host) == host_of(run.host);
                run.users.is_empty() || (is_alike && !named.contains(&inst.span.address))
            };
            if !runs.last().is_some_and(goes_on) {
                runs.push(run);
            }
        }
        // A run takes in the literals that follow it.
        let mut end = layout.functions[function].map_or(0, |span| span.end());
        for run in runs.iter_mut().rev() {
            run.span.size = end.saturating_sub(run.span.address);
            end = run.span.address;
        }
        runs
    };
    let functions = insts.par_chunk_by(|one, next| function_of(one) == function_of(next));
    functions.flat_map_iter(cut).collect()
}

/// Gives runs their names. Those depend only on the names of the users, so that a change elsewhere
/// in the library leaves them as they are.
pub struct Namer<'a> {
    original: &'a Original,
    program: &'a Program,
    /// If present, no other function is named.
    listed: Option<&'a BTreeSet<Name>>,
    short_names: FxHashMap<FunctionId, String>,
}

impl<'a> Namer<'a> {
    pub fn new(
        original: &'a Original,
        program: &'a Program,
        listed: Option<&'a BTreeSet<Name>>,
    ) -> Namer<'a> {
        let short_names = FxHashMap::default();
        Namer {
            original,
            program,
            listed,
            short_names,
        }
    }

    /// One for each run.
    pub fn full(mut self, runs: &[Run]) -> Vec<CodeName> {
        runs.iter().map(|run| self.name(run, LONG_LIST)).collect()
    }

    /// Fewer and shorter ones, for a table that takes room on a device.
    pub fn brief(mut self, runs: &[Run]) -> Vec<CodeName> {
        let joins = |one: &Run, next: &Run| {
            let is_together = one.function == next.function || (one.is_routine && next.is_routine);
            let set = |run: &Run| self.program.functions[run.function].set;
            one.is_shared
                && next.is_shared
                && is_together
                && set(one) == set(next)
                && one.span.end() == next.span.address
        };
        let mut joined = Vec::new();
        for group in runs.chunk_by(joins) {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let with_users = group.iter().filter(|run| !run.is_routine);
            let users: BTreeSet<FunctionId> =
                with_users.flat_map(|it| &it.users).copied().collect();
            joined.push(Run {
                span: Span {
                    address: first.span.address,
                    size: last.span.end() - first.span.address,
                },
                users: users.into_iter().collect(),
                ..*first
            });
        }
        joined.retain(|run| run.is_shared || self.is_listed(run.users[0]));
        joined
            .iter()
            .map(|run| self.name(run, SHORT_LIST))
            .collect()
    }

    fn is_listed(&self, function: FunctionId) -> bool {
        self.listed
            .is_none_or(|it| it.contains(self.original.name(function)))
    }

    fn name(&mut self, run: &Run, room: usize) -> CodeName {
        let (name, symbols) = match run.users[..] {
            [only] if !run.is_shared => (
                self.original.name(only).clone(),
                self.original.symbols[only].clone(),
            ),
            _ => (
                self.shared_name(&run.users, room).as_str().into(),
                Vec::new(),
            ),
        };
        CodeName {
            span: run.span,
            set: self.program.functions[run.function].set,
            name,
            symbols,
        }
    }

    fn shared_name(&mut self, users: &[FunctionId], room: usize) -> String {
        let original = self.original;
        let mut users: Vec<FunctionId> = users
            .iter()
            .copied()
            .filter(|&it| self.is_listed(it))
            .collect();
        users.sort_by_key(|&user| original.name(user));
        let (mut list, mut seen) = (String::new(), FxHashSet::default());
        for user in users {
            let short = || sotrim_elf::short_name(original.name(user));
            let name = self.short_names.entry(user).or_insert_with(short);
            if !seen.insert(name.clone()) {
                continue;
            }
            if list.is_empty() {
                list += name;
            } else if list.len() + name.len() < room {
                list = format!("{list}|{name}");
            } else {
                list += "|...";
                break;
            }
        }
        if list.is_empty() {
            SHARED.to_owned()
        } else {
            format!("{SHARED}[{list}]")
        }
    }
}

/// Each shared run that has source lines, with its full name. Sorted by their hosts.
pub struct SharedCode<'a>(Vec<(u32, &'a CodeName)>);

impl<'a> SharedCode<'a> {
    /// `names` has one element for each run.
    pub fn new(runs: &[Run], names: &'a [CodeName]) -> SharedCode<'a> {
        let shared = runs.iter().zip(names).filter(|(run, _)| run.is_shared);
        let mut shared: Vec<_> = shared
            .filter_map(|(run, name)| Some((run.host?.0, name)))
            .collect();
        shared.sort_by_key(|it| it.0);
        SharedCode(shared)
    }

    /// Those whose lines come from these origins.
    pub fn within(&self, origins: &std::ops::Range<u32>) -> impl Iterator<Item = &'a CodeName> {
        let first = |origin: u32| self.0.partition_point(|it| it.0 < origin);
        self.0[first(origins.start)..first(origins.end)]
            .iter()
            .map(|it| it.1)
    }
}
