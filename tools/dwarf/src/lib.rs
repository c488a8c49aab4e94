//! Describes the compacted code to debuggers, and turns its addresses back into source.
//!
//! The inputs' DWARF describes code that has since been moved, shared and rewritten. A [`Recorder`]
//! keeps the program as it was, and compares the output with it, instruction by instruction. From
//! that it writes new DWARF, and an address map for a [`Symbolizer`]. Nothing here has any effect
//! on what is loaded.

mod dwarf;
mod input;
mod map;
mod original;
mod placed;
mod source;
mod stack;
mod symbolize;
mod tail_calls;
mod values;

use rayon::prelude::*;
use sotrim_cfg::{DebugObject, Program};
pub use sotrim_elf::compression::Compression;
use sotrim_elf::encoding::Class;
use sotrim_emit::{DebugSection, Layout};

use input::{DwarfFault, InputDwarf};
use original::Original;
use placed::PlacedCode;
use source::SourceIndex;
pub use symbolize::{DebugIdentity, Symbolizer};
use values::{DebugContext, Reorderings};

/// Why a file cannot serve a [`Symbolizer`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not an ELF file, or a damaged one")]
    NotElf,
    #[error(
        "it has no address map; link it with sotrim from objects built with -g, or with --debug-file"
    )]
    NoMap,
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

pub struct DebugOutput {
    pub sections: Vec<DebugSection>,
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
        self.order.observe(&self.original, program);
    }

    pub fn describe(
        &self,
        program: &Program,
        layout: &Layout,
        options: &sotrim_emit::Options,
        compression: Option<Compression>,
    ) -> DebugOutput {
        let Recorder {
            objects,
            original,
            order,
        } = self;
        let word = program.convention().pointer_size;
        let mut warnings = Vec::new();
        let left_out = |object: &DebugObject, fault: DwarfFault| {
            format!(
                "{}: its debug information is left out: {fault}",
                object.name
            )
        };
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

        let (source, frames) = (
            &SourceIndex::join(sources),
            &stack::StackShapes::new(program),
        );
        let code = &PlacedCode::new(original, program, layout, frames);
        let setting = DebugContext {
            original,
            program,
            code,
            order,
            source,
            precision: options.unwind_precision,
        };
        let tail_calls = tail_calls::of(&original.program);
        let mut sections = Vec::new();
        if !inputs.is_empty() {
            let refuse = |input: &InputDwarf, fault| warnings.push(left_out(input.object, fault));
            sections = dwarf::write(&setting, layout, &inputs, &tail_calls, refuse);
        }
        sections.push((
            ".debug_frame",
            dwarf::frames::write(program, code, frames, objects),
        ));
        sections.push((
            map::SECTION,
            map::build(&setting, &tail_calls, options.soname.as_ref()).encode(),
        ));
        if sections
            .iter()
            .any(|(_, bytes)| u32::try_from(bytes.len()).is_err())
        {
            warnings.push(
                "debug information is left out, since a section of it would be larger than 4 GB"
                    .into(),
            );
            sections.clear();
        }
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
        let sections = sections
            .into_par_iter()
            .filter(|(_, bytes)| !bytes.is_empty())
            .map(finish)
            .collect();
        DebugOutput { sections, warnings }
    }
}
