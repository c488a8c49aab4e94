//! Which instructions of the input an instruction stands for, once passes have shared or copied code.
//!
//! Passes write this down as they go and never read it, so it has no effect on the library.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::{BlockId, DataId, DescentId, IdVec, Inst, Origin};

/// The part of an instruction that says where it comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Trace {
    pub origin: Origin,
    pub descent: Option<DescentId>,
}

impl Inst {
    pub fn trace(&self) -> Trace {
        Trace { origin: self.origin, descent: self.descent }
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
    /// The origins whose work is done by the routines that it leads to, in order.
    pub enters: Vec<Origin>,
    /// The calls in whose place it was copied, innermost first.
    pub inlined_at: Vec<Origin>,
}

impl Role {
    pub fn at(origin: Origin) -> Role {
        Role { origin, is_folded: false, in_routine: false, is_added: false, enters: vec![], inlined_at: vec![] }
    }
}

pub type Roles = SmallVec<[Role; 1]>;

#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The jump that ended a block in the input, where the block's `next` stands for one.
    pub jumps: FxHashMap<BlockId, Origin>,
    descents: IdVec<DescentId, Descent>,
    /// Where the first byte of an object went. An object that lost its start has moved within itself.
    moved_data: FxHashMap<DataId, SmallVec<[(DataId, i64); 1]>>,
}

impl Lineage {
    /// The value for [`Inst::descent`].
    pub fn record(&mut self, descent: Descent) -> Option<DescentId> {
        Some(self.descents.push(descent))
    }

    /// Everything that an instruction stands for. The first is the one that it was made from.
    pub fn roles(&self, trace: Trace) -> Roles {
        let (mut roles, mut seen) = (Roles::new(), FxHashSet::default());
        // A shared return can be thousands of merges deep, and merges can meet again.
        let mut pending: SmallVec<[_; 4]> = smallvec::smallvec![(trace, Role::at(trace.origin))];
        while let Some((trace, mut role)) = pending.pop() {
            if trace.descent.is_none() && pending.is_empty() && roles.is_empty() {
                return smallvec::smallvec![Role { origin: trace.origin, ..role }];
            }
            role.origin = trace.origin;
            if !seen.insert((trace.descent, role.clone())) {
                continue;
            }
            match trace.descent.map(|id| &self.descents[id]) {
                None => roles.push(role),
                Some(&Descent::Folded { kept, other }) => {
                    pending.extend([(other, Role { is_folded: true, ..role.clone() }), (kept, role)]);
                }
                Some(&Descent::Merged { kept, other }) => pending.extend([(other, role.clone()), (kept, role)]),
                Some(Descent::Routine(sites)) => {
                    pending.extend(sites.iter().rev().map(|&site| (site, Role { in_routine: true, ..role.clone() })));
                }
                Some(Descent::Enters { place, replaced }) => {
                    role.enters.extend(replaced.iter().flat_map(|&trace| self.roles(trace)).map(|it| it.origin));
                    pending.push((*place, role));
                }
                Some(&Descent::Added(place)) => pending.push((place, Role { is_added: true, ..role })),
                Some(&Descent::Inlined { inst, call }) => roles.extend(self.inlined(&role, inst, call)),
            }
        }
        roles
    }

    fn inlined(&self, outer: &Role, inst: Trace, call: Trace) -> Vec<Role> {
        let (insts, mut roles) = (self.roles(inst), Vec::new());
        for call in self.roles(call) {
            for inst in &insts {
                let mut role = Role {
                    is_folded: outer.is_folded || call.is_folded || inst.is_folded,
                    in_routine: outer.in_routine || call.in_routine,
                    is_added: outer.is_added || inst.is_added,
                    enters: [&outer.enters[..], &inst.enters].concat(),
                    ..inst.clone()
                };
                // A routine that is inlined gives a site its own instructions back.
                if !inst.in_routine {
                    role.inlined_at.extend([call.origin].iter().chain(&call.inlined_at));
                } else if !call.enters.contains(&inst.origin) {
                    continue;
                }
                roles.push(role);
            }
        }
        if roles.is_empty() { vec![Role { is_added: true, ..Role::at(call.origin) }] } else { roles }
    }

    /// Notes that byte `n` of `from` is now byte `n + offset` of `to`.
    pub fn move_data(&mut self, from: DataId, to: DataId, offset: i64) {
        self.moved_data.entry(from).or_default().push((to, offset));
    }

    /// Where a byte of the linked inputs is now.
    pub fn data_place(&self, mut data: DataId, mut offset: i64) -> (DataId, i64) {
        let moves = |data| self.moved_data.get(&data).into_iter().flatten().copied();
        // Objects lose their starts when the code is lifted, before any is stored in another.
        offset += moves(data).filter(|&(to, _)| to == data).map(|(_, by)| by).sum::<i64>();
        for _ in 0..self.moved_data.len() {
            let Some((to, by)) = moves(data).rfind(|&(to, _)| to != data) else { break };
            (data, offset) = (to, offset + by);
        }
        (data, offset)
    }
}
