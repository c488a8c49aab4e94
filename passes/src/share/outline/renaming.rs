//! Sequences that are equal once their registers are renamed.
//!
//! Each register of a sequence plays a role. A site whose register for some role is not the body's copies the value in
//! before the call, if it is live then, and out afterwards, if it is written and live then. The body's register for
//! that role must be dead on both sides. A temporary needs no copy at all.

use std::cell::RefCell;

use smallvec::SmallVec;
use sotrim_cfg::Program;
use sotrim_isa::{Convention, Op, Reg, RegSet, Renaming};

use super::choose::{Outline, Site};
use super::stream::{Spot, Stream, in_body};
use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::share::tails::group_by;

pub type Roles = SmallVec<[Reg; 8]>;

/// `op` on stand-in registers, and its own registers in the order in which they were replaced.
pub fn blank(op: &Op, convention: &Convention) -> (Op, Roles) {
    let free = convention.general - convention.reserved;
    let stand_ins: Roles = (free & convention.callee_saved).iter().collect();
    let named = RefCell::new(Roles::new());
    let stand_in = |reg: Reg| {
        let mut named = named.borrow_mut();
        if !free.contains(reg) {
            return reg;
        }
        let number = named.iter().position(|&seen| seen == reg).unwrap_or_else(|| {
            named.push(reg);
            named.len() - 1
        });
        stand_ins.get(number).copied().unwrap_or(reg)
    };
    match op.isa().rename(op, &Renaming { read: &stand_in, written: &stand_in }) {
        Some(blank) => (blank, named.into_inner()),
        None => (*op, (op.effects.touched() & free).iter().collect()),
    }
}

pub fn rename(op: &Op, from: &Roles, to: &Roles) -> Option<Op> {
    let new_name = |reg| from.iter().position(|&old| old == reg).map_or(reg, |role| to[role]);
    if from == to { Some(*op) } else { op.isa().rename(op, &Renaming { read: &new_name, written: &new_name }) }
}

/// One place where the shape occurs.
struct Occurrence {
    start: u32,
    roles: Roles,
    /// The role of each register operand in turn.
    pattern: Vec<u8>,
}

impl Occurrence {
    fn new(stream: &Stream, start: u32, len: u32) -> Occurrence {
        let (mut roles, mut pattern) = (Roles::new(), Vec::new());
        for reg in (start..start + len).flat_map(|at| stream.registers(at)) {
            pattern.push(roles.iter().position(|role| role == reg).unwrap_or_else(|| {
                roles.push(*reg);
                roles.len() - 1
            }) as u8);
        }
        Occurrence { start, roles, pattern }
    }
}

/// The best way to outline some of the sequences of `len` items at `starts`, and what it saves.
pub fn best(
    program: &Program,
    stream: &Stream,
    context: &Context,
    starts: &[u32],
    len: u32,
    exit: Bytes,
) -> Option<(Outline, Bytes)> {
    let occurrences = starts.iter().map(|&start| Occurrence::new(stream, start, len));
    let alike = group_by(occurrences, |it| Some(it.pattern.clone())).0.into_iter().max_by_key(Vec::len)?;
    let (equal, _) = group_by(alike.iter(), |it| Some(&it.roles));
    let commonest = equal.iter().max_by_key(|group| group.len()).map_or(&alike[0], |group| group[0]);
    // A callee-saved register is live nearly everywhere, so a scratch register serves better where sites disagree.
    let mut scratch = program.convention().scratch.iter().filter(|reg| !commonest.roles.contains(reg));
    let neutral: Roles = (commonest.roles.iter().enumerate())
        .map(|(role, &reg)| {
            let varies = alike.iter().any(|other| other.roles[role] != reg);
            if varies && program.convention().callee_saved.contains(reg) {
                *scratch.next().unwrap_or(&reg)
            } else {
                reg
            }
        })
        .collect();
    let with_roles = |roles: &Roles| {
        let body_of = |it: &Occurrence| -> Option<Vec<Op>> {
            stream
                .spots(it.start, len)
                .map(|spot| in_body(program, &rename(&spot.inst(program).op, &it.roles, roles)?))
                .collect()
        };
        let body = body_of(commonest)?;
        let mut total = -(exit
            + body.iter().map(|op| Bytes::from(op.typical_size(op.flow == sotrim_isa::Flow::Branch))).sum::<Bytes>());
        let (mut sites, mut free_from) = (Vec::new(), 0);
        for it in &alike {
            let Some((site, saving)) = adapt(program, stream, it, len, roles).filter(|_| it.start >= free_from) else {
                continue;
            };
            if context.pays(saving - stream.slowdown(it.start, len)) && body_of(it).as_ref() == Some(&body) {
                sites.push(site);
                (total, free_from) = (total + saving, it.start + len);
            }
        }
        Some((
            Outline { len, model: commonest.start, renaming: (commonest.roles.clone(), roles.clone()), sites },
            total,
        ))
    };
    [Some(&commonest.roles), Some(&neutral).filter(|&neutral| *neutral != commonest.roles)]
        .into_iter()
        .flatten()
        .filter_map(with_roles)
        .max_by_key(|plan| plan.1)
}

/// The site that runs a body with `roles` in place of this occurrence, and what that saves.
fn adapt(program: &Program, stream: &Stream, it: &Occurrence, len: u32, roles: &Roles) -> Option<(Site, Bytes)> {
    let spots: SmallVec<[&Spot; 16]> = stream.spots(it.start, len).collect();
    let (first, last) = (spots[0], spots[spots.len() - 1]);
    if program.convention().link.is_some_and(|link| first.live.contains(link)) {
        return None;
    }
    let ends_in_call = last.flow.is_call();
    let live_after = last.live_after | if ends_in_call { last.live } else { RegSet::EMPTY };
    let written = spots.iter().fold(RegSet::EMPTY, |all, spot| all | spot.inst(program).op.effects.writes);
    let isa = first.inst(program).op.isa();
    let mut site = Site { start: it.start, spare: None, before: Vec::new(), after: Vec::new() };
    for (&own, &shared) in it.roles.iter().zip(roles).filter(|(own, shared)| own != shared) {
        let is_result = written.contains(own) && live_after.contains(own);
        if (first.live | live_after).contains(shared) || (is_result && ends_in_call) {
            return None;
        }
        site.before.extend(first.live.contains(own).then(|| isa.copy(shared, own)));
        site.after.extend(is_result.then(|| isa.copy(own, shared)));
    }
    let calling: Bytes = site.before.iter().chain(&site.after).chain([&isa.call()]).map(Cost::op).sum();
    Some((site, spots.iter().map(|spot| Bytes::from(spot.size)).sum::<Bytes>() - calling))
}
