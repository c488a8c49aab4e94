//! Gives a linked library's code back what an object file has: sections, function symbols and
//! relocations.
//!
//! The code is cut into regions, and the machine scans each for the addresses that it holds
//! ([`text`]). A [`survey`] of those decides what may move. Jump [`tables`] are found by where
//! their entries lead. Each run of regions that must stay together then becomes one of the model's
//! [`sections`]. What may hide a reference is [`unknown`], and [`pins`] all that it may refer to.

mod personality;
mod pins;
mod plt;
mod references;
mod sections;
mod survey;
mod tables;
mod text;
mod traced;
mod unknown;
mod unwind;

use std::ops::Range;

use object::elf;
use sotrim_cfg::Binding;
use sotrim_isa::linked::Hold;
use sotrim_isa::{BuildAttributes, InstSet};

use crate::code::Recovered;
use crate::link::allow_thumb2;
use crate::recover::error::{Attempt, obstacle, require};
use crate::recover::exports::Exports;
use crate::recover::model::{CodeIs, Model};
use crate::recover::read::{InputLibrary, frames};
use crate::recover::unloaded::{self, MARK};
use plt::PltTargets;
use references::OuterReferences;
use survey::RegionSurvey;

/// Sections that hold distances to code, or places in it that something patches.
const CODE_LISTS: [&str; 11] = [
    ".gopclntab",
    ".note.go.buildid",
    ".llvm_stackmaps",
    ".llvm_faultmaps",
    "__patchable_function_entries",
    "__mcount_loc",
    "__ex_table",
    "__jump_table",
    "__sancov_pcs",
    "xray_",
    "swift5_",
];

pub struct Recovery {
    pub hints: Recovered,
    /// What holds for code that ends up opaque. Sorted.
    holds: Vec<(Range<u64>, Hold)>,
    /// Where the workaround for an erratum was undone.
    pub undone_fixes: Vec<u64>,
}

impl Recovery {
    /// The strongest hold on any part of `code`.
    pub fn hold(&self, code: &Range<u64>) -> Option<Hold> {
        let later = &self.holds[self
            .holds
            .partition_point(|(range, _)| range.end <= code.start)..];
        later
            .iter()
            .take_while(|(range, _)| range.start < code.end)
            .map(|(_, hold)| *hold)
            .max_by_key(|hold| hold.pins)
    }
}

/// The library as the linker would have it before lifting.
///
/// The code at the addresses in `short_of_reach` is pinned if it holds an address in a short field.
pub fn recover<'a>(
    library: &'a InputLibrary,
    exports: &Exports,
    short_of_reach: &[Range<u64>],
) -> Attempt<(Model<'a>, Recovery)> {
    check_origin(library)?;
    let frames = linked_frames(library)?;
    let plt = PltTargets::new(library, exports)?;
    let mut outer = OuterReferences::new(library, exports)?;
    let mut code = text::scan(library, &frames, &plt, &mut outer)?;
    let mut survey = RegionSurvey::new(library, &outer, &plt, &mut code)?;
    let tables = tables::find(library, &code.text, &mut survey)?;
    survey.pin_short_references(&code.text, short_of_reach);
    for id in frames
        .disputed
        .iter()
        .filter_map(|&start| code.text.find(start))
    {
        survey.keep(id, "several of its FDEs overlap");
    }
    if library.keeps_eh_frame() {
        for id in frames
            .fdes
            .iter()
            .flat_map(|it| code.text.overlapping(it.code.clone()))
        {
            survey.pin(id, "only .eh_frame may describe it");
        }
    }
    survey.spread_pins(&plt, &mut code.text);
    if let Some(address) = survey.inside_plt {
        return Err(obstacle(format!(
            "its code seems to lead into the PLT, at {address:#x}"
        )));
    }
    if let Some(address) = personality::of_rust(library, exports, &frames, &code) {
        survey
            .names
            .entry(address)
            .or_insert_with(|| personality::RUST.into());
    }
    let mut model = Model::new(library, CodeIs::Lifted, plt.free_slots.clone())?;
    let recovery = sections::add(&mut model, exports, &frames, &plt, &code, &survey, &tables)?;
    Ok((model, recovery))
}

pub fn traced_code(library: &InputLibrary) -> Attempt<Vec<(Range<u64>, Option<InstSet>)>> {
    let exports = Exports::new(library, None, true);
    let plt = PltTargets::new(library, &exports)?;
    let mut outer = OuterReferences::new(library, &exports)?;
    let frames = linked_frames(library)?;
    let code = text::scan(library, &frames, &plt, &mut outer)?;
    let mut classed = Vec::new();
    for region in &code.text.regions {
        let mapping = &region.scan.mapping;
        let ends = mapping
            .iter()
            .skip(1)
            .map(|it| it.0)
            .chain([region.range.end]);
        classed.extend(mapping.iter().zip(ends).map(|(it, end)| (it.0..end, it.1)));
    }
    Ok(classed)
}

fn linked_frames<'a>(library: &InputLibrary<'a>) -> Attempt<frames::LinkedFrames<'a>> {
    let section = library
        .section(b".eh_frame")
        .filter(|section| section.is_loaded());
    let frames = section.map_or(Some(Default::default()), frames::parse);
    let frames = frames.ok_or_else(|| obstacle("its unwind tables have an unusual format"))?;
    require!(
        !library.arch.has_exception_index() || frames.fdes.iter().all(|it| it.lsda.is_none()),
        "it has exception tables of two kinds"
    );
    Ok(frames)
}

/// Whether sotrim wrote the library, whose FDEs then do not bound its functions. Tools remove
/// sections and reorder headers, so there are several signs.
fn is_from_sotrim(library: &InputLibrary) -> bool {
    let mut comments = library
        .section(b".comment")
        .into_iter()
        .flat_map(|it| it.bytes.split(|&byte| byte == 0));
    let is_marked =
        library.section(MARK).is_some() || comments.any(|text| text.starts_with(b"Linker: sotrim"));

    // No other linker has the stack's header between the loads and the dynamic section's.
    let last = |kind: elf::ProgramType| {
        library
            .segments
            .iter()
            .rposition(|segment| segment.kind == kind.0)
    };
    let has_own_order = [elf::PT_LOAD, elf::PT_GNU_STACK, elf::PT_DYNAMIC]
        .map(last)
        .is_sorted();

    // Nor does one put the unwind tables before the hash table, or leave the hash table without a
    // section header.
    let start = |kind| {
        library
            .sections
            .iter()
            .find(|section| section.kind == kind)
            .map(|section| section.address)
    };
    let follows_frames = |hash| {
        let is_in_front = library
            .load_of(hash)
            .is_some_and(|load| load.address == library.base);
        is_in_front
            && library
                .section(b".eh_frame")
                .is_some_and(|frames| frames.address < hash)
    };
    is_marked
        || has_own_order
        || start(elf::SHT_GNU_HASH)
            .or(start(elf::SHT_HASH))
            .is_none_or(follows_frames)
}

/// The lifter takes each FDE for a function that nothing else knows the layout of. That holds for
/// what the compilers of C-like languages wrote, unless a runtime or a tool keeps a list of places
/// in it.
fn check_origin(library: &InputLibrary) -> Attempt<()> {
    require!(!is_from_sotrim(library), "sotrim has compacted it already");
    for section in &library.sections {
        let lists_code = CODE_LISTS
            .iter()
            .any(|name| section.name.starts_with(name.as_bytes()));
        require!(
            !unloaded::may_hold_addresses(library, section),
            "its section {} may hold addresses",
            section.name.escape_ascii()
        );
        require!(
            !lists_code,
            "its section {} lists places in the code",
            section.name.escape_ascii()
        );
    }
    let attributes = library
        .sections
        .iter()
        .filter(|it| it.kind == elf::SHT_ARM_ATTRIBUTES);
    require!(
        library.arch.object_format().attributes != Some(BuildAttributes::Aeabi)
            || allow_thumb2(attributes.map(|it| it.bytes)),
        "its build attributes do not say that it is for a processor with Thumb-2"
    );
    // Emacs starts from a dump of its heap, which holds the addresses of its functions.
    require!(
        !(library.file.is_program() && library.has_constant(b".pdmp")),
        "it may load a dump that holds addresses in its code"
    );
    for entry in &library.symbols {
        let name = &entry.symbol.name;
        // A compiler may offer `__morestack` to the code that it generates, if the process has it.
        let is_optional = !entry.is_defined() && entry.symbol.binding == Binding::Weak;
        let is_runtime = name.ends_with(b"frametable")
            || name.starts_with(b"stg_")
            || (name.starts_with(b"__morestack") && !is_optional);
        require!(!is_runtime, "its runtime reads its code ({name})");
        require!(
            !name.starts_with(b"__sanitizer_cov_pcs") && **name != *b"__cfi_check",
            "it checks addresses of code ({name})"
        );
    }
    Ok(())
}
