//! What became of each instruction of the input.

use sotrim_cfg::Role;
use sotrim_isa::{Flow, Memory, Op, Reg, RegSet};

use crate::original::{Original, SiteId};
use crate::placed::{Code, host};

/// These each stand for several registers, so no write makes all of one right.
pub const POOLED: RegSet = RegSet::of(&[Reg::HIGH_VECTORS, Reg::OTHER_STATE]);

#[derive(Clone, Copy, Default)]
pub struct Edit {
    /// Some instruction of the output does its work.
    pub survives: bool,
    /// How many copies of it stand where it stood.
    copies: u32,
    /// What it still reads, and so is sure to be given.
    pub reads: RegSet,
    /// The registers that still get its results.
    pub kept: RegSet,
    /// The registers that get its results and did not in the input.
    pub extra: RegSet,
    /// What new instructions write just before or after it.
    pub added: RegSet,
    pub is_altered: bool,
    pub is_indirect: bool,
    pub is_inlined: bool,
    /// It also does the work of a store after it.
    pub is_fused: bool,
    /// It stored a value that is no longer stored.
    pub loses_store: bool,
}

pub fn find(original: &Original, code: &Code) -> Vec<Edit> {
    let mut edits = vec![Edit::default(); original.sites.len()];
    let roles = || code.insts.iter().flat_map(|inst| inst.roles.iter().map(move |role| (&inst.op, role)));
    roles().for_each(|(op, role)| note(original, &mut edits, op, role));
    // A routine may use the registers of a sequence in other roles, so none is trusted until the sequence is over.
    for (_, role) in roles().filter(|(_, role)| !role.in_routine) {
        let entered = || role.enters.iter().filter_map(|&origin| original.site(origin));
        let renamed = |site: SiteId| edits[site].extra | (writes(original, site) - edits[site].kept);
        let renamed = entered().filter(|&site| !original.is_call(site)).map(renamed).fold(RegSet::EMPTY, RegSet::union);
        entered().for_each(|site| edits[site].extra |= renamed);
    }
    for edit in edits.iter_mut().filter(|edit| edit.copies > 1) {
        // One copy may have been removed, or be something else that a pass put there.
        (edit.reads, edit.kept, edit.added) = (RegSet::EMPTY, RegSet::EMPTY, edit.added | edit.extra);
    }
    find_lost_stores(original, &mut edits);
    edits
}

/// Flags hold no variables.
pub fn writes(original: &Original, site: SiteId) -> RegSet {
    original.op(site).map_or(RegSet::EMPTY, |op| op.effects.writes - RegSet::FLAGS)
}

fn note(original: &Original, edits: &mut [Edit], op: &Op, role: &Role) {
    let Some(site) = original.site(host(role)) else { return };
    let written = op.effects.writes - RegSet::FLAGS;
    if !role.inlined_at.is_empty() {
        edits[site].extra |= written;
        original.site(role.origin).into_iter().for_each(|copied| edits[copied].is_inlined = true);
        return;
    }
    if role.is_added {
        edits[site].added |= written;
        return;
    }
    // The calls in a routine enter the same origins for each of its sites.
    for entered in role.enters.iter().filter(|_| !role.in_routine).filter_map(|&origin| original.site(origin)) {
        edits[entered].added |= written;
    }
    let Some(old) = original.op(site) else { return };
    let edit = &mut edits[site];
    if !role.enters.is_empty() {
        edit.added |= written;
        edit.survives |= old.flow.is_call();
        return;
    }
    if !std::mem::replace(&mut edit.survives, true) {
        (edit.reads, edit.kept) = (old.effects.reads, old.effects.writes - POOLED);
    }
    edit.copies += u32::from(!role.is_folded && !role.in_routine);
    edit.reads &= op.effects.reads;
    edit.is_altered |= op != old;
    edit.is_indirect |= matches!(op.flow, Flow::CallIndirect | Flow::JumpIndirect);
    if written != old.effects.writes - RegSet::FLAGS && !old.flow.is_call() {
        edit.kept = RegSet::EMPTY;
        edit.extra |= written;
    }
}

fn find_lost_stores(original: &Original, edits: &mut [Edit]) {
    let stores = |site: SiteId| original.op(site).is_some_and(|op| op.effects.memory == Memory::Write);
    let mut calls = original.program.functions.side_table(false);
    for site in (0..edits.len()).filter(|&site| edits[site].survives && original.is_call(site)) {
        calls[original.function(site)] = true;
    }
    let convention = original.program.convention();
    for site in (0..edits.len()).filter(|&site| stores(site) && !original.is_call(site)) {
        if edits[site].survives {
            continue;
        }
        let before = (original.sites_of(original.sites[site].block).start..site).rfind(|&site| edits[site].survives);
        // A push that goes only made room for arguments, or passed a constant to the pop after it.
        let is_room = convention.link.is_none()
            && writes(original, site).contains(convention.stack_pointer)
            && calls[original.function(site)];
        match before.filter(|&before| edits[before].is_altered && stores(before)) {
            Some(before) => edits[before].is_fused = true,
            None => edits[site].loses_store = !is_room,
        }
    }
}
