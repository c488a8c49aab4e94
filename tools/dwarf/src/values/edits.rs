//! What became of each instruction of the input.

use rustc_hash::FxHashMap;
use sotrim_cfg::{DescentId, Role};
use sotrim_isa::{Flow, Memory, Op, Reg, RegSet};

use crate::original::{Original, SiteId};
use crate::placed::PlacedCode;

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

pub fn find(original: &Original, code: &PlacedCode) -> Vec<Edit> {
    let mut edits = vec![Edit::default(); original.sites.len()];
    for inst in &code.insts {
        for role in &inst.roles {
            note(original, &mut edits, &inst.op, role);
        }
    }
    note_routines(original, code, &mut edits);
    for edit in edits.iter_mut().filter(|edit| edit.copies > 1) {
        // One copy may have been removed, or be something else that a pass put there.
        (edit.reads, edit.kept, edit.added) =
            (RegSet::EMPTY, RegSet::EMPTY, edit.added | edit.extra);
    }
    find_lost_stores(original, &mut edits);
    edits
}

/// The registers that an instruction of the input writes, without the flags, which hold no
/// variables.
pub fn writes(original: &Original, site: SiteId) -> RegSet {
    original
        .op(site)
        .map_or(RegSet::EMPTY, |op| op.effects.writes - RegSet::FLAGS)
}

fn note(original: &Original, edits: &mut [Edit], op: &Op, role: &Role) {
    let Some(site) = original.site(role.host()) else {
        return;
    };
    let written = op.effects.writes - RegSet::FLAGS;
    if !role.inlined_at.is_empty() {
        edits[site].extra |= written;
        if let Some(copied) = original.site(role.origin) {
            edits[copied].is_inlined = true;
        }
        return;
    }
    if role.is_added {
        edits[site].added |= written;
        return;
    }
    let Some(old) = original.op(site) else { return };
    let edit = &mut edits[site];
    if !role.enters.is_empty() {
        edit.added |= written;
        edit.survives |= old.flow.is_call();
        return;
    }
    if !edit.survives {
        edit.survives = true;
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

/// Many roles may share a piece of work, so what they do to it is summed before it is applied.
fn note_routines(original: &Original, code: &PlacedCode, edits: &mut [Edit]) {
    let sites = |id: DescentId| {
        code.works[&id]
            .origins
            .iter()
            .filter_map(|&origin| original.site(origin))
    };
    let renamed_at = |site: SiteId| edits[site].extra | (writes(original, site) - edits[site].kept);
    let renamed_in = |id| {
        sites(id)
            .filter(|&site| !original.is_call(site))
            .map(renamed_at)
            .fold(RegSet::EMPTY, RegSet::union)
    };
    let renamed: FxHashMap<DescentId, RegSet> =
        code.works.keys().map(|&id| (id, renamed_in(id))).collect();
    let mut sums: FxHashMap<DescentId, Edit> = FxHashMap::default();
    for inst in &code.insts {
        // The calls in a routine enter the same origins for each of its sites.
        for role in inst.roles.iter().filter(|role| !role.in_routine) {
            // A routine may use the registers of a sequence in other roles, so none is trusted
            // until the sequence is over.
            let extra = role
                .enters
                .iter()
                .map(|id| renamed[id])
                .fold(RegSet::EMPTY, RegSet::union);
            for &id in &role.enters {
                let sum = sums.entry(id).or_default();
                sum.extra |= extra;
                if role.inlined_at.is_empty() && !role.is_added {
                    sum.added |= inst.op.effects.writes - RegSet::FLAGS;
                }
            }
        }
    }
    for (id, sum) in sums {
        for site in sites(id) {
            edits[site].extra |= sum.extra;
            edits[site].added |= sum.added;
        }
    }
}

fn find_lost_stores(original: &Original, edits: &mut [Edit]) {
    let stores = |site: SiteId| {
        original
            .op(site)
            .is_some_and(|op| op.effects.memory == Memory::Write)
    };
    let mut calls = original.program.functions.side_table(false);
    for site in (0..edits.len()).filter(|&site| edits[site].survives && original.is_call(site)) {
        calls[original.function(site)] = true;
    }
    let convention = original.program.convention();
    for site in (0..edits.len()).filter(|&site| stores(site) && !original.is_call(site)) {
        if edits[site].survives {
            continue;
        }
        let before = (original.sites_of(original.sites[site].block).start..site)
            .rfind(|&site| edits[site].survives);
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
