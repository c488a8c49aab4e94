//! Cuts a library's code into regions, mostly single functions, and has the machine scan them.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_isa::linked::{Discovery, FdeShape, LinkedCode, LinkedText, Region, Scan, Surroundings};

use super::plt::{PltTargets, is_plt};
use super::references::OuterReferences;
use super::{traced, unknown};
use crate::recover::error::{Attempt, require};
use crate::recover::read::frames::{self, LinkedFde, LinkedFrames};
use crate::recover::read::lsda::{self, LinkedLsda, TypeFormat};
use crate::recover::read::{InputLibrary, LinkedSection};

pub struct ScannedCode<'a> {
    pub text: LinkedText<'a>,
    /// For each region.
    pub frames: Vec<Vec<RegionFrame<'a>>>,
    /// Where the workaround for an erratum was undone.
    pub undone_fixes: Vec<u64>,
}

/// An FDE, or the part of an entry of the exception index that lies in one region.
pub struct RegionFrame<'a> {
    pub code: Range<u64>,
    /// An index into [`LinkedFrames::cies`].
    pub cie: Option<usize>,
    pub instructions: &'a [u8],
    pub lsda: Option<LinkedLsda>,
}

/// The sections of code, apart from the PLT.
pub fn sections<'a, 'b>(
    library: &'b InputLibrary<'a>,
) -> impl Iterator<Item = &'b LinkedSection<'a>> {
    library
        .sections
        .iter()
        .filter(|section| section.is_code() && !is_plt(section))
}

pub fn scan<'a>(
    library: &InputLibrary<'a>,
    frames: &'a LinkedFrames,
    plt: &PltTargets,
    outer: &mut OuterReferences,
) -> Attempt<ScannedCode<'a>> {
    for section in sections(library) {
        let is_usual = matches!(section.name, b".init" | b".fini" | b".text")
            || section.name.starts_with(b".text.");
        require!(
            is_usual || section.may_be_searched(),
            "it has code in a section named {}",
            section.name.escape_ascii()
        );
    }
    let machine = library.arch.machine().linked_code;
    let (mut regions, frames) = match machine.discovery() {
        Discovery::Sweep(_) => cut(library, frames)?,
        Discovery::Trace(trace) => traced::regions(library, trace, plt, outer)?,
    };
    for (region, frames) in regions.iter_mut().zip(&frames) {
        let tables = frames.iter().filter(|frame| {
            frame.cie.is_some() || frame.lsda.as_ref().is_some_and(|it| it.routine.is_some())
        });
        for lsda in tables.filter_map(|frame| frame.lsda.as_ref()) {
            region
                .landing_pads
                .get_or_insert_default()
                .extend(lsda.landings.iter().cloned());
        }
    }
    let bytes = sections(library).map(|section| (section.address, section.bytes.into()));
    let mut text = LinkedText::new(bytes.collect(), regions, surroundings(library, plt));
    let mut undone_fixes = Vec::new();
    for (address, code) in machine.undo_erratum_fixes(&text) {
        text.patch(address, &code);
        undone_fixes.push(address);
    }
    sweep(machine, &mut text);
    unknown::find_literal_pools(&mut text);
    unknown::set_aside(&mut text, plt, outer);
    machine.complete_addresses(&mut text);
    unknown::set_aside(&mut text, plt, outer);
    unknown::guess_references(machine, &mut text);
    let is_in_pool = |&address: &u64| text.at(address).is_some_and(Region::is_literal_pool);
    require!(
        !undone_fixes.iter().any(is_in_pool),
        "a constant among its code looks like the fix of an erratum"
    );
    Ok(ScannedCode {
        text,
        frames,
        undone_fixes,
    })
}

fn sweep(machine: &dyn LinkedCode, text: &mut LinkedText) {
    let Discovery::Sweep(sweep) = machine.discovery() else {
        return;
    };
    let scan = |region: &Region| {
        let unknown = || Scan::unknown(region.size(), "it does not decode, and may be data");
        sweep(region, text.bytes(region)).unwrap_or_else(unknown)
    };
    let scans: Vec<Scan> = text.regions.par_iter().map(scan).collect();
    for (region, scan) in text.regions.iter_mut().zip(scans) {
        region.scan = scan;
    }
}

/// One region for each FDE, or for several that overlap, and one for each gap between those.
fn cut<'a>(
    library: &InputLibrary,
    frames: &'a LinkedFrames,
) -> Attempt<(Vec<Region>, Vec<Vec<RegionFrame<'a>>>)> {
    let mut rules = match (library.arch.got_base(), library.section(b".eh_frame")) {
        (Some(_), Some(section)) => {
            frames::cfa_rules(section, library.arch.convention().pointer_size)
        }
        _ => FxHashMap::default(),
    };
    let set = library.arch.inst_set();
    let mut cuts: Vec<(Region, Vec<RegionFrame>)> = Vec::new();
    let (mut later, mut number) = (&frames.fdes[..], 0);
    for section in library.sections.iter().filter(|section| section.is_code()) {
        let end = section.range().end;
        let own;
        (own, later) = later.split_at(later.partition_point(|fde| fde.code.start < end));
        if is_plt(section) {
            continue;
        }
        let mut covered = section.address;
        for fde in own {
            require!(
                section.address <= fde.code.start && fde.code.end <= end,
                "the function at {:#x} overlaps the end of its section",
                fde.code.start
            );
            if covered <= fde.code.start {
                let shape = FdeShape {
                    is_frameless: fde.is_frameless(),
                    starts_in_frame: fde.starts_in_frame(),
                };
                let cfa_rules = rules.remove(&fde.code.start).unwrap_or_default();
                cuts.push((
                    Region::new(covered..fde.code.start, number, set),
                    Vec::new(),
                ));
                cuts.push((
                    Region {
                        fde: Some(shape),
                        cfa_rules,
                        ..Region::new(fde.code.clone(), number, set)
                    },
                    Vec::new(),
                ));
            }
            covered = covered.max(fde.code.end);
            let (region, frames) = cuts
                .last_mut()
                .expect("a region was made for the first FDE");
            region.range.end = covered;
            let lsda = exception_table(library, fde)?;
            frames.push(RegionFrame {
                code: fde.code.clone(),
                cie: Some(fde.cie),
                instructions: fde.instructions,
                lsda,
            });
        }
        cuts.push((Region::new(covered..end, number, set), Vec::new()));
        number += 1;
    }
    cuts.retain(|(region, _)| !region.range.is_empty());
    require!(
        later.is_empty(),
        "its unwind tables describe code that it does not have"
    );
    require!(
        cuts.iter().any(|(region, _)| region.fde.is_some()),
        "it has no unwind tables to show its functions"
    );
    Ok(cuts.into_iter().unzip())
}

fn exception_table(library: &InputLibrary, fde: &LinkedFde) -> Attempt<Option<LinkedLsda>> {
    let Some(address) = fde.lsda else {
        return Ok(None);
    };
    let tables = library
        .section(b".gcc_except_table")
        .filter(|it| it.is_loaded() && !it.is_writable());
    let lsda =
        tables.and_then(|section| lsda::parse(section, address, &fde.code, TypeFormat::Encoded));
    require!(
        lsda.is_some(),
        "the function at {:#x} has an unusual exception table",
        fde.code.start
    );
    Ok(lsda)
}

fn surroundings(library: &InputLibrary, plt: &PltTargets) -> Surroundings {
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
        got: library.got(),
        plt_slots: plt.free_slots.clone(),
        has_tls_descriptors: relocations.any(|relocation| relocation.number == descriptor),
    }
}
