//! Sets aside the regions that may not be what their scan took them for.
//!
//! An unknown region keeps every byte, and its distance from the data. So does all that it may
//! refer to, which is [guessed](guess_references) from its bytes. That is right whether it is code
//! or data.

use rayon::prelude::*;
use sotrim_isa::Base;
use sotrim_isa::linked::{
    CodeRef, Guess, LinkedCode, LinkedText, RefKind, Region, RegionId, Scan, UnscannedCode,
};

use super::plt::PltTargets;
use super::references::OuterReferences;

const READ_AS_DATA: &str = "its bytes are read as data";
const STRAY: &str = "a reference leads where no instruction starts";

fn is_load(found: &CodeRef) -> bool {
    found.kind == RefKind::Access && found.fixup.base == Base::Place
}

/// Finds the gaps between functions that a function loads from. Code is only executed, so they hold
/// constants.
pub fn find_literal_pools(text: &mut LinkedText) {
    let mut pools = Vec::new();
    for function in text
        .regions
        .iter()
        .filter(|region| region.fde.is_some() && region.scan.mapping.is_empty())
    {
        let loaded = function
            .scan
            .refs
            .iter()
            .filter(|found| is_load(found))
            .filter_map(|found| text.find(found.to));
        pools.extend(loaded.filter(|&id| text.regions[id].fde.is_none()));
    }
    for id in pools {
        text.regions[id].scan = Scan::of_literals(text.regions[id].size());
    }
}

pub fn set_aside(text: &mut LinkedText, plt: &PltTargets, outer: &OuterReferences) {
    // What data seems to refer to is no evidence against a function, so that goes first.
    for of_functions in [false, true] {
        let sources = text
            .regions
            .par_iter()
            .enumerate()
            .filter(|(_, region)| region.fde.is_some() == of_functions);
        let doubted: Vec<_> = sources
            .flat_map_iter(|(id, _)| doubted_by(text, plt, id))
            .collect();
        demote(text, doubted);
    }
    let mut doubted = Vec::new();
    for &function in &outer.functions {
        doubted.extend(
            text.find(function)
                .filter(|&id| !admits(&text.regions[id], function))
                .map(|id| (id, STRAY)),
        );
    }
    for &address in outer.pointers.iter().chain(&outer.symbols) {
        doubted.extend(
            text.find(address)
                .filter(|&id| is_data(&text.regions[id], address))
                .map(|id| (id, READ_AS_DATA)),
        );
    }
    for variable in &outer.variables {
        doubted.extend(
            text.overlapping(variable.clone())
                .map(|id| (id, READ_AS_DATA)),
        );
    }
    demote(text, doubted);

    // A pool was not searched for references, so nothing may reach it but loads.
    let may_be_reached = text
        .regions
        .iter()
        .any(|region| region.is_unknown() || !region.scan.lost.is_empty());
    let is_run_into = |id: RegionId| id > 0 && text.regions[id - 1].falls_through();
    let pools = (0..text.regions.len())
        .filter(|&id| text.regions[id].is_literal_pool() && (may_be_reached || is_run_into(id)));
    demote(text, pools.map(|id| (id, READ_AS_DATA)).collect());
}

/// Whether control can go to `address` in the region.
fn admits(region: &Region, address: u64) -> bool {
    let is_veneer = region.scan.veneer.is_some() && address == region.entry();
    is_veneer || region.is_blank() || region.is_unknown() || region.has_instruction_at(address)
}

/// Whether an address that is taken shows a gap to hold more than instructions.
fn is_data(region: &Region, address: u64) -> bool {
    region.fde.is_none() && !admits(region, address)
}

/// The regions that the references of one cast doubt on.
fn doubted_by(text: &LinkedText, plt: &PltTargets, id: RegionId) -> Vec<(RegionId, &'static str)> {
    let (region, mut doubted) = (&text.regions[id], Vec::new());
    let lands = |to: u64| {
        text.at(to)
            .map_or_else(|| plt.entry(to).is_some(), |target| admits(target, to))
    };
    if region.scan.veneer.is_some_and(|to| !lands(to)) {
        doubted.push((id, STRAY));
    }
    let is_address = |found: &CodeRef| matches!(found.kind, RefKind::Address | RefKind::TableBase);
    let names_code = region
        .scan
        .refs
        .iter()
        .any(|found| is_address(found) && text.find(found.to).is_some());
    for found in &region.scan.refs {
        let target = text.find(found.to);
        match (found.kind, target) {
            (RefKind::Jump | RefKind::ShortJump, None)
                if region.untagged(found.to) == region.range.end => {}
            (RefKind::Call | RefKind::Jump | RefKind::ShortJump, _) if !lands(found.to) => {
                doubted.push((target.filter(|_| region.fde.is_some()).unwrap_or(id), STRAY));
            }
            (RefKind::ShortJump, None) => doubted.push((id, STRAY)),
            (RefKind::Access, Some(target)) => {
                let pool = &text.regions[target];
                if !(pool.is_literal_pool() && is_load(found) && pool.section == region.section) {
                    doubted.push((target, READ_AS_DATA));
                } else if names_code {
                    // The constant may be a distance from the address.
                    doubted.extend([
                        (target, READ_AS_DATA),
                        (id, "it may add a constant to an address in the code"),
                    ]);
                }
            }
            (_, Some(target)) if is_address(found) && is_data(&text.regions[target], found.to) => {
                doubted.push((target, READ_AS_DATA));
            }
            _ => {}
        }
    }
    doubted
}

fn demote(text: &mut LinkedText, doubted: Vec<(RegionId, &'static str)>) {
    for (id, reason) in doubted {
        let region = &mut text.regions[id];
        if region.is_unknown() {
            continue;
        }
        let unknown = Scan::unknown(region.size(), reason);
        let Scan {
            refs,
            mut guesses,
            lost,
            veneer,
            ..
        } = std::mem::take(&mut region.scan);
        let is_exact = |found: &&CodeRef| !matches!(found.kind, RefKind::Page | RefKind::FromGot);
        guesses.extend(
            refs.iter()
                .filter(is_exact)
                .map(|found| found.to)
                .chain(veneer)
                .map(Guess::likely),
        );
        region.scan = Scan {
            guesses,
            lost,
            ..unknown
        };
    }
}

pub fn guess_references(machine: &dyn LinkedCode, text: &mut LinkedText) {
    let guess = |(id, region): (RegionId, &Region)| {
        let (bytes, got) = (text.bytes(region), text.surroundings.got);
        let code = UnscannedCode {
            bytes,
            address: region.range.start,
            got,
            is_fixed: false,
        };
        let mut guesses = machine.guess_targets(&code);
        machine.guess_addresses(&code, &mut |to| guesses.push(Guess::possible(to)));
        // An address in the data may be that of a jump table.
        let matters = |to: u64| text.surroundings.moves(to) || to.is_multiple_of(4);
        guesses.retain(|guess| !region.range.contains(&guess.to) && matters(guess.to));
        (id, guesses)
    };
    let unknown = text
        .regions
        .par_iter()
        .enumerate()
        .filter(|(_, region)| region.is_unknown());
    let guessed: Vec<_> = unknown.map(guess).collect();
    for (id, guesses) in guessed {
        text.regions[id].scan.guesses.extend(guesses);
    }
}
