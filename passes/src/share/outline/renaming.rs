//! Sequences that are equal once their registers are renamed.
//!
//! Each register of a sequence plays a role. A site whose register for some role is not the body's
//! copies the value in before the call, if it is live then, and out afterwards, if it is written
//! and live then. The body's register for that role must be dead on both sides. A temporary needs
//! no copy at all.

use std::cell::RefCell;

use smallvec::SmallVec;
use sotrim_cfg::Program;
use sotrim_isa::{Convention, Flow, Op, Reg, RegSet, Renaming};

use super::choose::{CallSite, Outlining};
use super::stream::{Stream, in_body};
use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::group::group_by;

/// The register of each role.
pub type Registers = SmallVec<[Reg; 8]>;

/// `op` on stand-in registers, and its own registers in the order in which they were replaced.
pub fn blank(op: &Op, convention: &Convention) -> (Op, Registers) {
    let free = convention.general - convention.reserved;
    let stand_ins: Registers = (free & convention.callee_saved).iter().collect();
    let named = RefCell::new(Registers::new());
    let stand_in = |reg: Reg| {
        let mut named = named.borrow_mut();
        if !free.contains(reg) {
            return reg;
        }
        let number = named
            .iter()
            .position(|&seen| seen == reg)
            .unwrap_or_else(|| {
                named.push(reg);
                named.len() - 1
            });
        stand_ins.get(number).copied().unwrap_or(reg)
    };
    match op.isa().rename(
        op,
        &Renaming {
            read: &stand_in,
            written: &stand_in,
        },
    ) {
        Some(blank) => (blank, named.into_inner()),
        None => (*op, (op.effects.touched() & free).iter().collect()),
    }
}

pub fn rename(op: &Op, from: &Registers, to: &Registers) -> Option<Op> {
    let new_name = |reg| {
        from.iter()
            .position(|&old| old == reg)
            .map_or(reg, |role| to[role])
    };
    if from == to {
        Some(*op)
    } else {
        op.isa().rename(
            op,
            &Renaming {
                read: &new_name,
                written: &new_name,
            },
        )
    }
}

/// One place where a sequence occurs.
struct Occurrence {
    start: u32,
    roles: Registers,
    /// The role of each register operand in turn. Sequences with the same pattern can share a body.
    pattern: SmallVec<[u8; 16]>,
}

impl Occurrence {
    fn new(stream: &Stream, start: u32, len: u32) -> Occurrence {
        let (mut roles, mut pattern) = (Registers::new(), SmallVec::new());
        for at in start..start + len {
            for &reg in stream.registers(at) {
                let role = roles
                    .iter()
                    .position(|&known| known == reg)
                    .unwrap_or(roles.len());
                if role == roles.len() {
                    roles.push(reg);
                }
                pattern.push(role as u8);
            }
        }
        Occurrence {
            start,
            roles,
            pattern,
        }
    }
}

/// The best way to outline some of the sequences of `len` items at `starts`, and what it saves.
/// `exit` is the size of the body's return.
pub fn best(
    program: &Program,
    stream: &Stream,
    context: &Context,
    starts: &[u32],
    len: u32,
    exit: Bytes,
) -> Option<(Outlining, Bytes)> {
    let occurrences: Vec<Occurrence> = starts
        .iter()
        .map(|&start| Occurrence::new(stream, start, len))
        .collect();
    let alike = group_by(&occurrences, |&occurrence| Some(&occurrence.pattern[..]))
        .groups
        .into_iter()
        .max_by_key(Vec::len)?;
    let equal = group_by(alike.iter().copied(), |&occurrence| {
        Some(&occurrence.roles[..])
    })
    .groups;
    let model = equal
        .iter()
        .max_by_key(|group| group.len())
        .map_or(alike[0], |group| group[0]);
    let sequences = AlikeSequences {
        program,
        stream,
        context,
        alike,
        model,
        len,
        exit,
    };

    let as_model = sequences.with_roles(&model.roles);
    let neutral = sequences.neutral_roles();
    let as_neutral = if neutral == model.roles {
        None
    } else {
        sequences.with_roles(&neutral)
    };
    as_model
        .into_iter()
        .chain(as_neutral)
        .max_by_key(|&(_, saving)| saving)
}

/// Sequences that differ only in their registers.
struct AlikeSequences<'a> {
    program: &'a Program,
    stream: &'a Stream,
    context: &'a Context<'a>,
    alike: Vec<&'a Occurrence>,
    /// One of those with the commonest registers.
    model: &'a Occurrence,
    len: u32,
    exit: Bytes,
}

impl AlikeSequences<'_> {
    /// A callee-saved register is live nearly everywhere, so a scratch register serves better where
    /// sites disagree.
    fn neutral_roles(&self) -> Registers {
        let convention = self.program.convention();
        let mut scratch = convention
            .scratch
            .iter()
            .filter(|reg| !self.model.roles.contains(reg));
        let mut roles = self.model.roles.clone();
        for (role, reg) in roles.iter_mut().enumerate() {
            if convention.callee_saved.contains(*reg)
                && self.alike.iter().any(|other| other.roles[role] != *reg)
                && let Some(&free) = scratch.next()
            {
                *reg = free;
            }
        }
        roles
    }

    /// The sites that are worth a call of a body with these registers, and what outlining them
    /// saves.
    fn with_roles(&self, roles: &Registers) -> Option<(Outlining, Bytes)> {
        let mut paying = Vec::new();
        for &occurrence in &self.alike {
            if let Some((site, saving)) = self.adapt(occurrence, roles)
                && self
                    .context
                    .pays(saving - self.stream.slowdown(occurrence.start, self.len))
            {
                paying.push((occurrence, site, saving));
            }
        }
        let body: Vec<Op> = self.body_of(self.model, roles).collect::<Option<_>>()?;
        let size: Bytes = body
            .iter()
            .map(|op| Bytes::from(op.typical_size(op.flow == Flow::Branch)))
            .sum();
        let (mut total, mut sites, mut free_from) = (-(self.exit + size), Vec::new(), 0);
        for (occurrence, site, saving) in paying {
            if occurrence.start >= free_from
                && self
                    .body_of(occurrence, roles)
                    .eq(body.iter().copied().map(Some))
            {
                sites.push(site);
                total += saving;
                free_from = occurrence.start + self.len;
            }
        }
        let renaming = (self.model.roles.clone(), roles.clone());
        Some((
            Outlining {
                len: self.len,
                model: self.model.start,
                renaming,
                sites,
            },
            total,
        ))
    }

    /// Each instruction of an occurrence as it would be in a body with `roles`, if it has such a
    /// form.
    fn body_of(
        &self,
        occurrence: &Occurrence,
        roles: &Registers,
    ) -> impl Iterator<Item = Option<Op>> {
        let insts = self.stream.insts(occurrence.start, self.len);
        insts.map(|inst| in_body(self.program, &rename(&inst.op, &occurrence.roles, roles)?))
    }

    /// The site that runs a body with `roles` in place of an occurrence, and what that saves.
    fn adapt(&self, occurrence: &Occurrence, roles: &Registers) -> Option<(CallSite, Bytes)> {
        let insts = self.stream.insts(occurrence.start, self.len);
        let (first, last) = (insts.clone().next()?, insts.clone().next_back()?);
        let ends_in_call = last.flow.is_call();
        let live_after = last.live_after
            | if ends_in_call {
                last.live
            } else {
                RegSet::EMPTY
            };
        let changed = || {
            occurrence
                .roles
                .iter()
                .zip(roles)
                .filter(|(own, shared)| own != shared)
        };
        let link_is_live = self
            .program
            .convention()
            .link
            .is_some_and(|link| first.live.contains(link));
        if link_is_live || changed().any(|(_, &shared)| (first.live | live_after).contains(shared))
        {
            return None;
        }
        let written = insts
            .clone()
            .fold(RegSet::EMPTY, |all, inst| all | inst.op.effects.writes);
        let isa = first.op.isa();
        let mut site = CallSite {
            start: occurrence.start,
            spare: None,
            before: Vec::new(),
            after: Vec::new(),
        };
        for (&own, &shared) in changed() {
            if first.live.contains(own) {
                site.before.push(isa.copy(shared, own));
            }
            if written.contains(own) && live_after.contains(own) {
                // The copy out would come after the callee, which was to see the value.
                if ends_in_call {
                    return None;
                }
                site.after.push(isa.copy(own, shared));
            }
        }
        let calling: Bytes = site
            .before
            .iter()
            .chain(&site.after)
            .chain([&isa.call()])
            .map(Cost::op)
            .sum();
        Some((
            site,
            insts.map(|inst| Bytes::from(inst.size)).sum::<Bytes>() - calling,
        ))
    }
}
