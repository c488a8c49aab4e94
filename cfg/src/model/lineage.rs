//! Which instructions of the input an instruction stands for, once passes have shared or copied
//! code.
//!
//! Passes write this down as they go and never read it, so it has no effect on the code.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{BlockId, DataId, DescentId, FunctionId, Hints, IdVec, Inst, Origin};

/// The part of an instruction that says where it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trace {
    pub origin: Origin,
    pub descent: Option<DescentId>,
}

impl Inst {
    pub fn trace(&self) -> Trace {
        Trace {
            origin: self.origin,
            descent: self.descent,
        }
    }
}

/// How an instruction came to stand for more, or less, than its origin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Descent {
    /// The callers of another function now call this one.
    Folded { kept: Trace, other: Trace },
    /// Other code joins in here, with a frame and variables of its own.
    Merged { kept: Trace, other: Trace },
    /// It is in a routine that a pass made, and does the work of one instruction for each site.
    Routine(Vec<Trace>),
    /// It leads to such a routine, which does the work of `replaced`.
    Enters { place: Trace, replaced: Vec<Trace> },
    /// A pass added it at this place.
    Added(Trace),
    /// It is a copy, where `call` was.
    Inlined { inst: Trace, call: Trace },
}

/// One thing that an instruction stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Role {
    pub origin: Origin,
    pub is_folded: bool,
    pub in_routine: bool,
    /// It stands at the origin, but is not that instruction.
    pub is_added: bool,
    /// The work of the routines that it leads to, in order. Thousands of roles may share a piece,
    /// which lists as many origins, so only [`Lineage::work`] spells it out.
    pub enters: SmallVec<[DescentId; 2]>,
    /// The calls in whose place it was copied, innermost first.
    pub inlined_at: Vec<Origin>,
}

impl Role {
    pub fn at(origin: Origin) -> Role {
        Role {
            origin,
            is_folded: false,
            in_routine: false,
            is_added: false,
            enters: SmallVec::new(),
            inlined_at: vec![],
        }
    }

    /// The place in the input whose function and lexical scopes hold it.
    pub fn host(&self) -> Origin {
        self.inlined_at.last().copied().unwrap_or(self.origin)
    }
}

pub type Roles = SmallVec<[Role; 1]>;

/// The program as it was before any pass.
pub trait Ancestry {
    fn function_at(&self, origin: Origin) -> Option<FunctionId>;
    /// Where the call at an origin led.
    fn callee_at(&self, origin: Origin) -> Option<FunctionId>;
}

/// How many roles of an inlined instruction a call gets, if none is in the function that it called.
const MOST_GUESSES: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The jump that ended a block in the input, where the block's `next` stands for one.
    pub jumps: FxHashMap<BlockId, Origin>,
    pub hints: Hints,
    /// [`Homes::shared_blocks`](crate::Homes::shared_blocks), once the passes are done.
    pub shared_blocks: FxHashSet<BlockId>,
    descents: IdVec<DescentId, Descent>,
    /// Where the first byte of an object went. An object that lost its start has moved within
    /// itself.
    moved_data: FxHashMap<DataId, SmallVec<[(DataId, i64); 1]>>,
}

impl Lineage {
    /// The value for [`Inst::descent`].
    pub fn record(&mut self, descent: Descent) -> Option<DescentId> {
        Some(self.descents.push(descent))
    }

    /// Tells the checker that a call was inlined, or that a branch is gone since its outcome was known
    /// or made no difference.
    pub fn note_dropped(&mut self, transfer: Trace) {
        for origin in self.origins(transfer) {
            self.hints.note_dropped(origin);
        }
    }

    /// The instructions of the input that a call or a branch stands for. The call of a routine
    /// stands for the last that it replaced, since only that can be either.
    pub fn origins(&self, trace: Trace) -> Vec<Origin> {
        let (mut origins, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![trace]);
        while let Some(trace) = pending.pop() {
            origins.push(trace.origin);
            let Some(id) = trace.descent.filter(|&id| seen.insert(id)) else {
                continue;
            };
            match &self.descents[id] {
                Descent::Folded { kept, other } | Descent::Merged { kept, other } => {
                    pending.extend([kept, other]);
                }
                Descent::Routine(sites) => pending.extend(sites),
                Descent::Inlined { inst, .. } => pending.push(*inst),
                Descent::Enters { replaced, .. } => pending.extend(replaced.last()),
                Descent::Added(_) => {}
            }
        }
        origins
    }

    /// Everything that an instruction stands for. The first is the one that it was made from.
    pub fn roles(&self, trace: Trace, input: &dyn Ancestry) -> Roles {
        let (mut roles, mut seen) = (Roles::new(), FxHashSet::default());
        // A shared return can be thousands of merges deep, and merges can meet again.
        let mut pending: SmallVec<[_; 4]> = smallvec::smallvec![(trace, Role::at(trace.origin))];
        while let Some((trace, mut role)) = pending.pop() {
            if trace.descent.is_none() && pending.is_empty() && roles.is_empty() {
                return smallvec::smallvec![Role {
                    origin: trace.origin,
                    ..role
                }];
            }
            role.origin = trace.origin;
            if !seen.insert((trace.descent, role.clone())) {
                continue;
            }
            match trace.descent.map(|id| &self.descents[id]) {
                None => roles.push(role),
                Some(&Descent::Folded { kept, other }) => {
                    pending.extend([
                        (
                            other,
                            Role {
                                is_folded: true,
                                ..role.clone()
                            },
                        ),
                        (kept, role),
                    ]);
                }
                Some(&Descent::Merged { kept, other }) => {
                    pending.extend([(other, role.clone()), (kept, role)])
                }
                Some(Descent::Routine(sites)) => {
                    pending.extend(sites.iter().rev().map(|&site| {
                        (
                            site,
                            Role {
                                in_routine: true,
                                ..role.clone()
                            },
                        )
                    }));
                }
                Some(Descent::Enters { place, .. }) => {
                    role.enters.extend(trace.descent);
                    pending.push((*place, role));
                }
                Some(&Descent::Added(place)) => pending.push((
                    place,
                    Role {
                        is_added: true,
                        ..role
                    },
                )),
                Some(&Descent::Inlined { inst, call }) => {
                    roles.extend(self.inlined(&role, inst, call, input))
                }
            }
        }
        roles
    }

    /// The origins whose work is done by the routine that an element of [`Role::enters`] stands
    /// for, in order.
    pub fn work(&self, entered: DescentId, input: &dyn Ancestry) -> Vec<Origin> {
        let Descent::Enters { replaced, .. } = &self.descents[entered] else {
            return Vec::new();
        };
        replaced
            .iter()
            .flat_map(|&trace| self.roles(trace, input))
            .map(|role| role.origin)
            .collect()
    }

    /// Both the call and the instruction may stand for thousands, so each call gets only the roles
    /// that it led to.
    fn inlined(&self, outer: &Role, inst: Trace, call: Trace, input: &dyn Ancestry) -> Vec<Role> {
        let insts = self.roles(inst, input);
        let (mut by_function, mut in_routines) = (
            FxHashMap::<_, Vec<_>>::default(),
            FxHashMap::<_, Vec<_>>::default(),
        );
        for inst in &insts {
            if inst.in_routine {
                in_routines.entry(inst.origin).or_default().push(inst);
            } else {
                by_function
                    .entry(input.function_at(inst.host()))
                    .or_default()
                    .push(inst);
            }
        }
        let guesses: Vec<&Role> = insts
            .iter()
            .filter(|inst| !inst.in_routine)
            .take(MOST_GUESSES)
            .collect();

        let (mut roles, mut seen) = (Vec::new(), FxHashSet::default());
        for call in self.roles(call, input) {
            let copy = |inst: &Role, is_folded: bool| Role {
                is_folded: outer.is_folded || call.is_folded || is_folded,
                in_routine: outer.in_routine || call.in_routine,
                is_added: outer.is_added || inst.is_added,
                enters: outer.enters.iter().chain(&inst.enters).copied().collect(),
                ..inst.clone()
            };
            let called = input
                .callee_at(call.origin)
                .and_then(|callee| by_function.get(&Some(callee)));
            for inst in called.unwrap_or(&guesses) {
                let mut role = copy(inst, inst.is_folded && called.is_none());
                role.inlined_at
                    .extend([call.origin].iter().chain(&call.inlined_at));
                roles.push(role);
            }
            // A routine that is inlined gives a site its own instructions back.
            for &entered in &call.enters {
                if !in_routines.is_empty()
                    && seen.insert((entered, call.is_folded, call.in_routine))
                {
                    let work = self.work(entered, input);
                    let own = work
                        .iter()
                        .filter_map(|origin| in_routines.get(origin))
                        .flatten();
                    roles.extend(own.map(|inst| copy(inst, inst.is_folded)));
                }
            }
        }
        if roles.is_empty() {
            vec![Role {
                is_added: true,
                ..Role::at(call.origin)
            }]
        } else {
            roles
        }
    }

    /// Notes that byte `n` of `from` is now byte `n + offset` of `to`.
    pub fn move_data(&mut self, from: DataId, to: DataId, offset: i64) {
        self.moved_data.entry(from).or_default().push((to, offset));
    }

    /// Where a byte of the linked inputs is now.
    pub fn data_place(&self, mut data: DataId, mut offset: i64) -> (DataId, i64) {
        let moves = |data| self.moved_data.get(&data).into_iter().flatten().copied();
        // Objects lose their starts when the code is lifted, before any is stored in another.
        offset += moves(data)
            .filter(|&(to, _)| to == data)
            .map(|(_, by)| by)
            .sum::<i64>();
        for _ in 0..self.moved_data.len() {
            let Some((to, by)) = moves(data).rfind(|&(to, _)| to != data) else {
                break;
            };
            (data, offset) = (to, offset + by);
        }
        (data, offset)
    }
}
