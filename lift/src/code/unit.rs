//! A unit: a run of decoded code that is lifted, or left opaque, as a whole. Most units are one
//! compiled function.

use std::ops::Range;

use sotrim_cfg::{Actions, DataId, Name, Row};
use sotrim_isa::Pool;

use super::embedded::Embedded;
use super::inst::DecodedInst;
use super::position::SectionOffset;
use super::reason::OpaqueReason;

/// An index into [`Disassembly::units`]. Units that follow each other in a section have consecutive
/// numbers.
pub type UnitId = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitKind {
    /// One function, or the cold part of one, as a compiler wrote it.
    Compiled,
    /// All that lies between compiled functions.
    Handwritten,
    /// A whole section whose instructions are not known.
    Undecoded,
}

bitflags::bitflags! {
    /// What an exception table shows of whether instructions other than calls may throw.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Coverage: u8 {
        /// A call site starts or ends with an instruction that is no call, which gcc does only for
        /// `-fnon-call-exceptions`.
        const BOUNDED_BY_OTHERS = 1;
        /// An access through a pointer has a landing pad, which may be only because it lies between
        /// calls.
        const GUARDS_ACCESS = 1 << 1;
        /// Such an access is in no range.
        const OMITS_ACCESS = 1 << 2;
    }
}

impl Coverage {
    /// Whether an object whose tables show this, all together, may be compiled with
    /// `-fnon-call-exceptions`.
    pub fn may_throw_from_faults(self) -> bool {
        self.contains(Coverage::BOUNDED_BY_OTHERS)
            || (self.contains(Coverage::GUARDS_ACCESS) && !self.contains(Coverage::OMITS_ACCESS))
    }
}

/// A large library has millions of unwind rows, and only thousands of different ones.
static ALL_ROWS: Pool<Row> = Pool::new();

#[derive(Clone, Debug)]
pub struct CodeUnit {
    pub section: DataId,
    pub kind: UnitKind,
    pub name: Name,
    pub bytes: Range<u32>,
    /// The end of the padding after it.
    pub limit: u32,
    /// Empty exactly when the unit is undecoded.
    pub insts: Vec<DecodedInst>,
    pub rows: Vec<&'static Row>,
    pub actions: Vec<Actions>,
    /// On a machine that keeps data among its code.
    pub embedded: Option<Box<Embedded>>,
    pub coverage: Coverage,
    /// It finds its own address without a routine, and once lifted would call one.
    pub has_inline_anchor: bool,
    /// What was found while reading it that keeps it opaque.
    pub problem: Option<OpaqueReason>,
}

impl CodeUnit {
    pub fn new(section: DataId, kind: UnitKind, name: Name, bytes: Range<u32>) -> CodeUnit {
        CodeUnit {
            section,
            kind,
            name,
            limit: bytes.end,
            bytes,
            insts: Vec::new(),
            rows: Vec::new(),
            actions: Vec::new(),
            embedded: None,
            coverage: Coverage::empty(),
            has_inline_anchor: false,
            problem: None,
        }
    }

    pub fn place(&self, offset: u32) -> SectionOffset {
        SectionOffset {
            section: self.section,
            offset: offset.into(),
        }
    }

    /// Whether `place` is in the unit or at its end.
    pub fn spans(&self, place: SectionOffset) -> bool {
        (self.place(self.bytes.start)..=self.place(self.bytes.end)).contains(&place)
    }

    /// The instruction that starts at `offset`.
    pub fn index_at(&self, offset: i64) -> Option<usize> {
        self.insts
            .binary_search_by_key(&offset, |inst| inst.offset.into())
            .ok()
    }

    /// The instructions that start within `bytes`.
    pub fn indices(&self, bytes: Range<u32>) -> Range<usize> {
        let first = |offset| self.insts.partition_point(|inst| inst.offset < offset);
        first(bytes.start)..first(bytes.end)
    }

    /// The cases of a jump whose table was among the code.
    pub fn inline_cases(&self, index: usize) -> Option<&[usize]> {
        let embedded = self.embedded.as_ref()?;
        Some(&embedded.tables[embedded.table_of(index)?].cases)
    }

    /// The index of `row` in `rows`, which gets it unless it is the last there. `None` if the unit
    /// has too many.
    pub fn add_row(&mut self, row: &Row) -> Option<u32> {
        if self.rows.last() != Some(&row) {
            self.rows.push(ALL_ROWS.intern(row.clone()));
        }
        let index = u32::try_from(self.rows.len() - 1).ok()?;
        (index < DecodedInst::MOST_ROWS).then_some(index)
    }

    pub fn row(&self, index: usize) -> Option<&Row> {
        Some(self.rows[self.insts.get(index)?.row()? as usize])
    }

    /// The row that the exception index gives an instruction other than a call. The index has one
    /// row for a whole function, which is false in its prologue and epilogues.
    pub fn body_row(&self, index: usize) -> Option<u32> {
        let rows = &self.embedded.as_ref()?.rows;
        let (indices, row) = rows.get(rows.partition_point(|(indices, _)| indices.end <= index))?;
        indices.contains(&index).then_some(*row)
    }

    pub fn starts_row(&self, index: usize) -> bool {
        index > 0 && self.insts[index - 1].row() != self.insts[index].row()
    }

    /// The name of the function that this is the cold part of, going by gcc's and LLVM's habit.
    pub fn hot_name(&self) -> Option<&[u8]> {
        hot_name(&self.name)
    }
}

pub fn hot_name(name: &[u8]) -> Option<&[u8]> {
    const COLD: &[u8] = b".cold";
    name.windows(COLD.len())
        .rposition(|window| window == COLD)
        .map(|end| &name[..end])
}
