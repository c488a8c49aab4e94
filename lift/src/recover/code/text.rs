//! Cuts a library's code into regions, one for each FDE and one for each gap between two, and has
//! the machine scan them.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_isa::Base;
use sotrim_isa::linked::{
    CodeRef, FdeShape, LinkedCode, LinkedText, RefKind, Region, RegionId, Scan, Surroundings,
};

use super::plt::is_plt;
use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::read::InputLibrary;
use crate::recover::read::frames::{LinkedFde, LinkedFrames};
use crate::recover::read::lsda::{self, LinkedLsda};

pub struct ScannedCode<'a> {
    pub text: LinkedText<'a>,
    /// For each region.
    pub unwind: Vec<RegionUnwind<'a>>,
    /// Where the workaround for an erratum was undone.
    pub undone_fixes: Vec<u64>,
}

pub struct RegionUnwind<'a> {
    pub fde: Option<&'a LinkedFde<'a>>,
    pub lsda: Option<LinkedLsda>,
}

/// A region before its exception table is read.
struct Cut<'a> {
    range: Range<u64>,
    section: usize,
    fde: Option<&'a LinkedFde<'a>>,
}

pub fn scan<'a>(
    library: &InputLibrary<'a>,
    machine: &dyn LinkedCode,
    frames: &'a LinkedFrames,
) -> Attempt<ScannedCode<'a>> {
    let (mut regions, mut unwind) = (Vec::new(), Vec::new());
    for Cut {
        range,
        section,
        fde,
    } in cut(library, frames)?
    {
        let lsda = exception_table(library, fde)?;
        regions.push(Region {
            range,
            section,
            fde: fde.map(|fde| FdeShape {
                is_frameless: fde.is_frameless(),
                starts_in_frame: fde.starts_in_frame(),
            }),
            landing_pads: lsda.as_ref().map(|lsda| lsda.landings.clone()),
            scan: Scan::default(),
        });
        unwind.push(RegionUnwind { fde, lsda });
    }
    let alignment = library.arch.inst_set().isa().alignment().into();
    let is_aligned =
        |region: &Region| (region.range.start | region.range.end).is_multiple_of(alignment);
    require!(regions.iter().all(is_aligned), "it has data among its code");

    let sections = library
        .sections
        .iter()
        .filter(|section| section.is_code() && !is_plt(section));
    let sections = sections
        .map(|section| (section.address, section.bytes.into()))
        .collect();
    let mut text = LinkedText::new(sections, regions, surroundings(library));
    let mut undone_fixes = Vec::new();
    for (address, code) in machine.undo_erratum_fixes(&text) {
        text.patch(address, &code);
        undone_fixes.push(address);
    }
    let scans: Vec<_> = text
        .regions
        .par_iter()
        .map(|region| machine.scan(region, text.bytes(region)))
        .collect();
    let pools = literal_pools(&text, &scans);
    let is_in_pool = |&address: &u64| text.find(address).is_some_and(|id| pools.contains(&id));
    require!(
        !undone_fixes.iter().any(is_in_pool),
        "a constant among its code looks like the fix of an erratum"
    );
    for (id, (region, scan)) in text.regions.iter_mut().zip(scans).enumerate() {
        if pools.contains(&id) {
            region.scan = Scan::of_literals((region.range.end - region.range.start) as usize);
            continue;
        }
        region.scan = scan.map_err(|at| {
            obstacle(format!(
                "the code near {at:#x} does not decode, and may be data"
            ))
        })?;
    }
    machine.pair_split_addresses(&mut text);
    Ok(ScannedCode {
        text,
        unwind,
        undone_fixes,
    })
}

/// The gaps between functions that a function loads from. Code is only executed, so they hold
/// constants. The survey refuses any other use of them.
fn literal_pools(text: &LinkedText, scans: &[Result<Scan, u64>]) -> FxHashSet<RegionId> {
    let functions = text
        .regions
        .iter()
        .zip(scans)
        .filter(|(region, _)| region.fde.is_some());
    let is_load =
        |found: &&CodeRef| found.kind == RefKind::Access && found.fixup.base == Base::Place;
    functions
        .filter_map(|(_, scan)| scan.as_ref().ok())
        .flat_map(|scan| scan.refs.iter().filter(is_load))
        .filter_map(|found| text.find(found.to))
        .filter(|&id| text.regions[id].fde.is_none())
        .collect()
}

fn cut<'a>(library: &InputLibrary, frames: &'a LinkedFrames) -> Attempt<Vec<Cut<'a>>> {
    let (mut cuts, mut number) = (Vec::new(), 0);
    let mut later = &frames.fdes[..];
    for section in library.sections.iter().filter(|section| section.is_code()) {
        let end = section.range().end;
        let own;
        (own, later) = later.split_at(later.partition_point(|fde| fde.code.start < end));
        if is_plt(section) {
            continue;
        }
        let is_usual = matches!(section.name, b".init" | b".fini" | b".text")
            || section.name.starts_with(b".text.");
        require!(
            is_usual || section.may_be_searched(),
            "it has code in a section named {}",
            section.name.escape_ascii()
        );
        let mut covered = section.address;
        for fde in own {
            let is_apart = covered <= fde.code.start && fde.code.end <= end;
            require!(
                is_apart,
                "the function at {:#x} overlaps another, or the end of its section",
                fde.code.start
            );
            cuts.push(Cut {
                range: covered..fde.code.start,
                section: number,
                fde: None,
            });
            cuts.push(Cut {
                range: fde.code.clone(),
                section: number,
                fde: Some(fde),
            });
            covered = fde.code.end;
        }
        cuts.push(Cut {
            range: covered..end,
            section: number,
            fde: None,
        });
        number += 1;
    }
    cuts.retain(|cut| !cut.range.is_empty());
    require!(
        later.is_empty(),
        "its unwind tables describe code that it does not have"
    );
    require!(
        cuts.iter().any(|cut| cut.fde.is_some()),
        "it has no unwind tables to show its functions"
    );
    Ok(cuts)
}

fn exception_table(library: &InputLibrary, fde: Option<&LinkedFde>) -> Attempt<Option<LinkedLsda>> {
    let Some(LinkedFde {
        code,
        lsda: Some(address),
        ..
    }) = fde
    else {
        return Ok(None);
    };
    let tables = library
        .section(b".gcc_except_table")
        .filter(|it| it.is_loaded() && !it.is_writable());
    let lsda = tables.and_then(|section| lsda::parse(section, *address, code));
    require!(
        lsda.is_some(),
        "the function at {:#x} has an unusual exception table",
        code.start
    );
    Ok(lsda)
}

fn surroundings(library: &InputLibrary) -> Surroundings {
    let descriptor = library.arch.loader().relocations.tls_descriptor;
    let mut relocations = library.relocations.iter().chain(&library.call_relocations);
    Surroundings {
        executable: library
            .sections
            .iter()
            .filter(|it| it.is_code())
            .map(|it| it.range())
            .collect(),
        header: library.header(),
        has_tls_descriptors: relocations.any(|relocation| relocation.number == descriptor),
    }
}
