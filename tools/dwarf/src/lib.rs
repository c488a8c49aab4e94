//! Describes the compacted code to debuggers, and turns its addresses back into source.
//!
//! The inputs' DWARF describes code that has since been moved, shared and rewritten. A [`Recorder`]
//! keeps the program as it was, and compares the output with it, instruction by instruction. From
//! that it writes new DWARF, and an address map for a [`Symbolizer`]. Nothing here has any effect
//! on what is loaded.

mod dwarf;
mod input;
pub mod linked;
mod map;
mod original;
mod placed;
mod sharing;
mod source;
mod stack;
mod symbolize;
mod tail_calls;
mod values;

use rayon::prelude::*;
use sotrim_cfg::{DebugObject, Program};
pub use sotrim_elf::compression::Compression;
use sotrim_elf::compression::DecompressError;
use sotrim_elf::encoding::Class;
use sotrim_emit::{DebugSection, Description, Layout};

use input::{DwarfFault, InputDwarf};
use original::Original;
use placed::PlacedCode;
use sharing::{Namer, SharedCode};
use source::SourceIndex;
pub use symbolize::{Annotated, DebugIdentity, Symbolizer};
use values::{DebugContext, Reorderings};

/// Why a file cannot serve a [`Symbolizer`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not an ELF file, or a damaged one")]
    NotElf,
    #[error(
        "it has no address map; sotrim writes one with -g or --debug-file, for code that it links or moves"
    )]
    NoMap,
    #[error("its section {0} {1}")]
    Section(String, DecompressError),
    #[error("its address map is damaged")]
    DamagedMap,
    #[error("its address map has version {0}, and this sotrim reads up to version {v}", v = map::VERSION)]
    NewerMap(u32),
}

pub struct Recorder {
    objects: Vec<DebugObject>,
    original: Original,
    order: Reorderings,
}

/// What to say of the output.
pub struct Request {
    /// DWARF, and the address map.
    pub wants_sections: bool,
    pub compression: Option<Compression>,
    pub library_names: LibraryNames,
    pub mini_debug_info: Option<MiniContents>,
    pub original_build_id: Option<Vec<u8>>,
}

/// How the library's own symbol table names its code.
#[derive(Clone, Copy)]
pub enum LibraryNames {
    /// By the program's symbols alone.
    Plain,
    Brief,
    /// As its DWARF does.
    Full,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MiniContents {
    Symbols,
    SymbolsAndFrames,
}

pub struct DebugOutput {
    pub description: Description,
    pub warnings: Vec<String>,
}

impl Recorder {
    /// For a program that has just been lifted.
    pub fn new(objects: Vec<DebugObject>, program: &Program) -> Recorder {
        let mut recorder = Recorder {
            objects,
            original: Original::new(program.clone()),
            order: Reorderings::default(),
        };
        recorder.observe(program);
        recorder
    }

    /// Forgets the passes so far, which are to run again on the program as it was lifted.
    pub fn restart(&mut self, program: &Program) {
        self.order = Reorderings::default();
        self.observe(program);
    }

    /// Must see the program after each pass that changes it.
    pub fn observe(&mut self, program: &Program) {
        // Only the locations of variables depend on it.
        if !self.objects.is_empty() {
            self.order.observe(&self.original, program);
        }
    }

    pub fn describe(
        &self,
        program: &Program,
        layout: &Layout,
        options: &sotrim_emit::Options,
        request: &Request,
    ) -> DebugOutput {
        let original = &self.original;
        let word = program.convention().pointer_size;
        let mut warnings = Vec::new();
        let (source, inputs) = &read(&self.objects, word, &mut warnings);
        let frames = &stack::StackShapes::new(program);
        let code = &PlacedCode::new(original, program, layout, frames, source);
        let debug_frame = || {
            (
                ".debug_frame",
                dwarf::frames::write(program, code, frames, &self.objects),
            )
        };

        let (mut full_names, mut sections) = (Vec::new(), Vec::new());
        if request.wants_sections {
            full_names = Namer::new(original, program, None).full(&code.runs);
            let setting = DebugContext {
                original,
                program,
                code,
                order: &self.order,
                source,
                precision: options.unwind_precision,
            };
            let tail_calls = tail_calls::of(&original.program);
            let write_dwarf = || {
                let refuse =
                    |input: &InputDwarf, fault| warnings.push(left_out(input.object, fault));
                let shared = SharedCode::new(&code.runs, &full_names);
                if inputs.is_empty() {
                    return Vec::new();
                }
                dwarf::write(&setting, layout, inputs, &tail_calls, &shared, refuse)
            };
            let build_id = request.original_build_id.clone();
            let write_map =
                || map::build(&setting, &tail_calls, options.soname.as_ref(), build_id).encode();
            let map;
            (sections, map) = rayon::join(write_dwarf, write_map);
            sections.extend([debug_frame(), (map::SECTION, map)]);
        }
        if sections
            .iter()
            .any(|(_, bytes)| u32::try_from(bytes.len()).is_err())
        {
            let cause =
                "debug information is left out, since a section of it would be larger than 4 GB";
            warnings.push(cause.into());
            sections.clear();
        }
        let library_names = match request.library_names {
            LibraryNames::Plain => Vec::new(),
            LibraryNames::Brief => {
                Namer::new(original, program, options.listed_symbols.as_ref()).brief(&code.runs)
            }
            LibraryNames::Full => full_names.clone(),
        };
        let mini = |contents| {
            let frames = (contents == MiniContents::SymbolsAndFrames).then(debug_frame);
            finish(Vec::from_iter(frames), word, None)
        };
        let description = Description {
            sections: finish(sections, word, request.compression),
            full_names,
            library_names,
            mini_debug_info: request.mini_debug_info.map(mini),
        };
        DebugOutput {
            description,
            warnings,
        }
    }
}

fn left_out(object: &DebugObject, fault: DwarfFault) -> String {
    format!(
        "{}: its debug information is left out: {fault}",
        object.name
    )
}

/// Reads the objects that are sound.
fn read<'a>(
    objects: &'a [DebugObject],
    word: u8,
    warnings: &mut Vec<String>,
) -> (SourceIndex<'a>, Vec<InputDwarf<'a>>) {
    let read = |object| {
        InputDwarf::new(object, word).and_then(|input| Ok((SourceIndex::read(&input)?, input)))
    };
    let read: Vec<_> = objects
        .par_iter()
        .map(|object| read(object).map_err(|it| left_out(object, it)))
        .collect();
    let (mut sources, mut inputs) = (Vec::new(), Vec::new());
    for result in read {
        match result {
            Ok((source, input)) => {
                sources.push(source);
                inputs.push(input);
            }
            Err(warning) => warnings.push(warning),
        }
    }
    if let Some(split) = inputs.iter().find(|input| input.is_split()) {
        let name = &split.object.name;
        warnings.push(format!(
            "{name}: of split debug information only the lines are kept; build without -gsplit-dwarf"
        ));
    }
    (SourceIndex::join(sources), inputs)
}

fn finish(
    sections: Vec<(&'static str, Vec<u8>)>,
    word: u8,
    compression: Option<Compression>,
) -> Vec<DebugSection> {
    let finish = |(name, bytes): (&'static str, Vec<u8>)| {
        let packed = compression
            .map(|it| it.pack(Class { word: word.into() }, &bytes))
            .filter(|packed| packed.len() < bytes.len());
        DebugSection {
            name,
            is_dwarf: name != map::SECTION,
            is_compressed: packed.is_some(),
            bytes: packed.unwrap_or(bytes),
        }
    };
    let filled = sections
        .into_par_iter()
        .filter(|(_, bytes)| !bytes.is_empty());
    filled.map(finish).collect()
}
