//! Generates `.eh_frame`, `.eh_frame_hdr` and the exception tables from what the instructions
//! carry.
//!
//! A frame description (FDE) costs 25 bytes before its first rule, so one covers a run of
//! neighbouring functions. [`walk`] lists where rows and handlers change, [`partition`] splits that
//! list into FDEs by cost, and [`cfi`] and [`lsda`] encode each. The result holds no addresses, so
//! it stays valid while the code moves as a whole.

mod arm_index;
mod cfi;
mod eh_frame;
mod lsda;
mod partition;
mod rows;
mod walk;

use rayon::prelude::*;
use sotrim_cfg::{Program, Ref, RigidCode};

use crate::addresses::Addresses;
use crate::code::{OutputCode, UnitBody};
use crate::linkage::Linkage;
use crate::sections::SectionRole;
use crate::{Error, Options};
use eh_frame::{FrameWriter, OutputFde};
use rows::CfiRows;

pub enum UnwindTables {
    Frames(eh_frame::EhFrameTables),
    Index(arm_index::ArmIndex),
}

impl UnwindTables {
    pub fn sizes(&self, options: &Options) -> Vec<(SectionRole, u64)> {
        match self {
            UnwindTables::Frames(frames) => frames.sizes(options).into(),
            UnwindTables::Index(index) => index.sizes(options.eh_frame_header),
        }
    }

    pub fn contents(&self, addresses: &Addresses) -> Result<Vec<(SectionRole, Vec<u8>)>, Error> {
        match self {
            UnwindTables::Frames(frames) => frames.contents(addresses).map(Vec::from),
            UnwindTables::Index(index) => index.contents(addresses),
        }
    }
}

// The `DW_EH_PE_*` encodings of pointers.
const OMIT: u8 = 0xff;
const ULEB: u8 = 0x01;
const UDATA2: u8 = 0x02;
const UDATA4: u8 = 0x03;
const SDATA2: u8 = 0x0a;
const SDATA4: u8 = 0x0b;
const PC_RELATIVE: u8 = 0x10;
const DATA_RELATIVE: u8 = 0x30;
const INDIRECT: u8 = 0x80;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum FieldTarget {
    /// An offset from the start of all code.
    Code(i64),
    /// An offset in the generated exception tables.
    Lsda(usize),
    Other(Ref),
}

/// A field that holds the distance from itself to something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct RelativeField {
    offset: usize,
    size: u8,
    to: FieldTarget,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Blob {
    bytes: Vec<u8>,
    pointers: Vec<RelativeField>,
}

impl Blob {
    fn point(&mut self, size: u8, to: FieldTarget) {
        self.pointers.push(RelativeField {
            offset: self.bytes.len(),
            size,
            to,
        });
        self.bytes.resize(self.bytes.len() + usize::from(size), 0);
    }

    fn append(&mut self, other: &Blob) {
        let start = self.bytes.len();
        self.pointers
            .extend(other.pointers.iter().map(|&pointer| RelativeField {
                offset: start + pointer.offset,
                ..pointer
            }));
        self.bytes.extend(&other.bytes);
    }
}

struct UnwindContext<'a> {
    program: &'a Program,
    options: &'a Options,
    linkage: &'a Linkage<'a>,
    rows: CfiRows,
}

pub fn generate(
    program: &Program,
    options: &Options,
    linkage: &Linkage,
    code: &OutputCode,
) -> Result<UnwindTables, Error> {
    if program
        .rigid
        .as_ref()
        .is_some_and(|rigid| rigid.code == RigidCode::Kept)
    {
        return Ok(UnwindTables::Frames(eh_frame::EhFrameTables::default()));
    }
    let mut rows = CfiRows::new(program);
    if program.arch.has_exception_index() {
        return arm_index::ArmIndex::new(
            &UnwindContext {
                program,
                options,
                linkage,
                rows,
            },
            code,
        )
        .map(UnwindTables::Index);
    }
    let runs = walk::runs(program, options, code, &mut rows);
    let context = UnwindContext {
        program,
        options,
        linkage,
        rows,
    };
    let fused: Vec<Vec<Result<OutputFde, Error>>> = runs
        .par_iter()
        .map(|run| {
            partition::choose(&context, run)
                .into_par_iter()
                .map(|points| OutputFde::fused(&context, run, points))
                .collect()
        })
        .collect();
    let mut writer = FrameWriter::default();
    for unit in &code.units {
        let UnitBody::Opaque(id) = unit.body else {
            continue;
        };
        let frames = program.data[id]
            .opaque
            .iter()
            .flat_map(|opaque| &opaque.frames);
        for frame in frames.filter(|frame| frame.size > 0) {
            writer.add(OutputFde::copied(frame, unit.offset));
        }
    }
    for (_, id) in code.pinned.iter().flat_map(|pinned| pinned.parts()) {
        for frame in program.data[id]
            .opaque
            .iter()
            .flat_map(|opaque| &opaque.frames)
        {
            writer.add(OutputFde::pinned(frame, id));
        }
    }
    for fde in fused.into_iter().flatten() {
        writer.add(fde?);
    }
    Ok(UnwindTables::Frames(writer.finish()))
}
