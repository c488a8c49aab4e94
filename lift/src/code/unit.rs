//! Decoded code, in the units that are lifted or left as a whole.

use std::ops::{Index, Range};

use sotrim_cfg::{Actions, DataId, Id, IdVec, Label, LabelKind, Name, Program, Ref, Row, Target};
use sotrim_isa::{Flow, InstSet, Op, Via};

use super::Recovered;
use super::arm::Embedded;
use super::reason::Reason;

/// An index into [`Code::units`]. Units that follow each other in a section have consecutive numbers.
pub type UnitId = usize;

/// An instruction of a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Point {
    pub unit: UnitId,
    pub index: usize,
}

impl Point {
    pub fn start(unit: UnitId) -> Point {
        Point { unit, index: 0 }
    }

    pub fn with(self, index: usize) -> Point {
        Point { index, ..self }
    }
}

/// A byte of an input section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub section: DataId,
    pub offset: i64,
}

impl Place {
    /// What a reference names, or what the slot that it names holds.
    pub fn of(reference: &Ref) -> Option<Place> {
        let Target::Data(section) = reference.target else { return None };
        let addend = if has_slot(reference.via) { 0 } else { reference.addend.into() };
        Some(Place { section, offset: reference.offset.wrapping_add(addend) })
    }

    /// Without the bit that selects the instruction set, for a place in the code of a machine that has `set`.
    pub fn untagged(self, set: InstSet) -> Place {
        let has_tags = matches!(set, InstSet::Thumb | InstSet::Arm);
        Place { offset: self.offset & !i64::from(has_tags), ..self }
    }

    pub fn plus(self, distance: i64) -> Place {
        Place { offset: self.offset.wrapping_add(distance), ..self }
    }

    /// The symbols that are defined here, if this is code.
    pub fn labels(self, program: &Program) -> &[Label] {
        let labels = program.data[self.section].opaque.as_ref().map_or(&[][..], |opaque| &opaque.labels);
        let labels = &labels[labels.partition_point(|label| i64::from(label.offset) < self.offset)..];
        &labels[..labels.partition_point(|label| i64::from(label.offset) == self.offset)]
    }

    pub fn reference(self, via: Via) -> Ref {
        Ref::new(Target::Data(self.section), self.offset, via)
    }
}

pub fn has_slot(via: Via) -> bool {
    !matches!(via, Via::Direct | Via::Call | Via::TlsBlockOffset | Via::TlsThreadOffset)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One function, or the cold part of one, as a compiler wrote it.
    Compiled,
    /// All that lies between compiled functions.
    Handwritten,
    /// A whole section whose instructions are not known.
    Undecoded,
}

/// What the exception table says about a call. The numbers index [`Unit::actions`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landing {
    Propagate,
    Never,
    Unlisted(u32),
    Pad { index: u32, actions: u32 },
}

#[derive(Clone, Debug)]
pub struct Instruction {
    /// In the section.
    pub offset: u32,
    pub len: u8,
    pub op: Op,
    /// Without the assembler's bias.
    pub operand: Option<Ref>,
    /// What was added to the relocation to get `operand`. `None` if there was no relocation.
    pub bias: Option<i8>,
    /// An index into [`Unit::rows`].
    pub row: Option<u32>,
    pub args_size: u16,
    pub landing: Landing,
    /// Another instruction does its work now, and `op` is a no-op in its place.
    pub is_spent: bool,
}

impl Instruction {
    pub fn new(offset: u32, len: u8, op: Op, operand: Option<Ref>, bias: Option<i8>) -> Instruction {
        let landing = Landing::Propagate;
        Instruction { offset, len, op, operand, bias, row: None, args_size: 0, landing, is_spent: false }
    }

    pub fn end(&self) -> u32 {
        self.offset + u32::from(self.len)
    }

    pub fn place(&self) -> Option<Place> {
        Some(Place::of(self.operand.as_ref()?)?.untagged(self.op.set))
    }

    pub fn is_padding(&self) -> bool {
        self.operand.is_none() && self.op.isa().is_padding(&self.op)
    }

    /// Whether the next instruction may run after it, other than by the return of a call.
    pub fn runs_on(&self) -> bool {
        matches!(self.op.flow, Flow::Next | Flow::Branch)
    }

    pub fn is_descriptor_call(&self) -> bool {
        self.op.flow.is_call() && self.operand.is_some_and(|operand| operand.via == Via::TlsDescriptor)
    }
}

bitflags::bitflags! {
    /// What an exception table shows of whether instructions other than calls may throw.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Coverage: u8 {
        /// A range starts or ends with one, which gcc does only for `-fnon-call-exceptions`.
        const BOUNDED_BY_OTHERS = 1;
        /// An access through a pointer has a landing pad, which may be only because it lies between calls.
        const GUARDS_ACCESS = 1 << 1;
        /// Such an access is in no range.
        const OMITS_ACCESS = 1 << 2;
    }
}

impl Coverage {
    /// For the union over an object.
    pub fn may_throw_from_faults(self) -> bool {
        self.contains(Coverage::BOUNDED_BY_OTHERS)
            || (self.contains(Coverage::GUARDS_ACCESS) && !self.contains(Coverage::OMITS_ACCESS))
    }
}

#[derive(Clone, Debug)]
pub struct Unit {
    pub section: DataId,
    pub kind: Kind,
    pub name: Name,
    pub bytes: Range<u32>,
    /// The end of the padding after it.
    pub limit: u32,
    /// Empty exactly when the unit is undecoded.
    pub insts: Vec<Instruction>,
    pub rows: Vec<Row>,
    pub actions: Vec<Actions>,
    /// On a machine that keeps data among its code.
    pub embedded: Option<Box<Embedded>>,
    pub coverage: Coverage,
    /// What was found while reading it that keeps it opaque.
    pub problem: Option<Reason>,
}

impl Unit {
    pub fn new(section: DataId, kind: Kind, name: Name, bytes: Range<u32>) -> Unit {
        Unit {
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
            problem: None,
        }
    }

    pub fn place(&self, offset: u32) -> Place {
        Place { section: self.section, offset: offset.into() }
    }

    /// Whether `place` is in the unit or at its end.
    pub fn spans(&self, place: Place) -> bool {
        (self.place(self.bytes.start)..=self.place(self.bytes.end)).contains(&place)
    }

    /// The instruction that starts at `offset`.
    pub fn index_at(&self, offset: i64) -> Option<usize> {
        self.insts.binary_search_by_key(&offset, |inst| inst.offset.into()).ok()
    }

    /// The instructions that start within `bytes`.
    pub fn indices(&self, bytes: Range<u32>) -> Range<usize> {
        let first = |offset| self.insts.partition_point(|inst| inst.offset < offset);
        first(bytes.start)..first(bytes.end)
    }

    /// The cases of a jump whose table was among the code.
    pub fn inline_cases(&self, index: usize) -> Option<&[usize]> {
        let embedded = self.embedded.as_ref()?;
        Some(&embedded.tables[embedded.table_of(index)?].2)
    }

    pub fn row(&self, index: usize) -> Option<&Row> {
        Some(&self.rows[self.insts.get(index)?.row? as usize])
    }

    /// On ARM, the row that the index has for an instruction other than a call. It is false in a prologue or an epilogue.
    pub fn body_row(&self, index: usize) -> Option<u32> {
        let rows = &self.embedded.as_ref()?.rows;
        let (indices, row) = rows.get(rows.partition_point(|(indices, _)| indices.end <= index))?;
        indices.contains(&index).then_some(*row)
    }

    pub fn starts_row(&self, index: usize) -> bool {
        index > 0 && self.insts[index - 1].row != self.insts[index].row
    }

    /// The name of the function that this is the cold part of, going by gcc's and LLVM's habit.
    pub fn hot_name(&self) -> Option<&[u8]> {
        hot_name(&self.name)
    }
}

fn hot_name(name: &[u8]) -> Option<&[u8]> {
    const COLD: &[u8] = b".cold";
    name.windows(COLD.len()).rposition(|window| window == COLD).map(|end| &name[..end])
}

/// Where a jump or a call leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    At(Point),
    /// To a label with no code after it, which a compiler leaves for what it knows to be unreachable.
    Nowhere,
    /// Out of the decoded code.
    Outside(Ref),
}

/// All the code of a program.
pub struct Code<'a> {
    pub program: &'a Program,
    pub units: Vec<Unit>,
    /// Empty for data. The units of a section, with their padding, cover all of it.
    pub sections: IdVec<DataId, Range<UnitId>>,
    /// For code from a linked library.
    pub recovered: Option<&'a Recovered>,
}

impl<'a> Code<'a> {
    pub fn new(program: &'a Program, units: Vec<Unit>, recovered: Option<&'a Recovered>) -> Code<'a> {
        let mut sections = program.data.side_table(0..0);
        for (id, unit) in units.iter().enumerate() {
            let range = &mut sections[unit.section];
            *range = if Range::is_empty(range) { id } else { range.start }..id + 1;
        }
        Code { program, units, sections, recovered }
    }

    /// The unit that holds `place`, or the nearest one. `None` for data.
    pub fn unit_at(&self, place: Place) -> Option<UnitId> {
        let ids = self.sections.values().get(place.section.index()).filter(|ids| !ids.is_empty())?;
        let later = &self.units[ids.start + 1..ids.end];
        Some(ids.start + later.partition_point(|unit| i64::from(unit.bytes.start) <= place.offset))
    }

    pub fn point_at(&self, place: Place) -> Option<Point> {
        let unit = self.unit_at(place)?;
        Some(Point { unit, index: self.units[unit].index_at(place.offset)? })
    }

    pub fn points(&self, unit: UnitId) -> impl Iterator<Item = (Point, &Instruction)> {
        self.units[unit].insts.iter().enumerate().map(move |(index, inst)| (Point { unit, index }, inst))
    }

    /// The largest power of two that the address of a place is sure to be a multiple of.
    pub fn alignment_at(&self, place: Place) -> u32 {
        let data = &self.program.data[place.section];
        1 << (data.phase.wrapping_add(place.offset as u32) | data.align.max(1)).trailing_zeros()
    }

    pub fn labels_at(&self, place: Place) -> &'a [Label] {
        place.labels(self.program)
    }

    /// The function symbols of an instruction.
    pub fn functions_at(&self, point: Point) -> impl Iterator<Item = &'a Label> + use<'a> {
        let place = self.units[point.unit].place(self[point].offset);
        self.labels_at(place).iter().filter(|label| matches!(label.kind, LabelKind::Function(_)))
    }

    /// The start of a function that states its size.
    pub fn function_at(&self, place: Place) -> Option<Point> {
        self.point_at(place).filter(|&point| self.functions_at(point).any(|label| label.size > 0))
    }

    /// Whether `place` is the end of a compiled function, or its cold part when that is empty. What starts there
    /// is unrelated.
    pub fn is_dead_end(&self, unit: UnitId, place: Place) -> bool {
        let unit = &self.units[unit];
        let is_empty_part = |label: &Label| label.size == 0 && hot_name(&label.name) == Some(&unit.name);
        unit.kind == Kind::Compiled
            && (place == unit.place(unit.bytes.end) || self.labels_at(place).iter().any(is_empty_part))
    }

    /// Where control goes that runs off the end of a unit.
    pub fn after(&self, unit: UnitId) -> Destination {
        if unit + 1 < self.sections[self.units[unit].section].end {
            Destination::At(Point::start(unit + 1))
        } else {
            Destination::Nowhere
        }
    }

    /// Where control goes that runs past an instruction.
    pub fn next(&self, point: Point) -> Destination {
        if point.index + 1 < self.units[point.unit].insts.len() {
            Destination::At(point.with(point.index + 1))
        } else {
            self.after(point.unit)
        }
    }

    /// Where a direct call, jump or branch goes.
    pub fn destination(&self, from: Point) -> Option<Destination> {
        let (unit, inst) = (&self.units[from.unit], &self[from]);
        let operand = inst.operand.filter(|_| inst.op.flow.is_direct())?;
        let Some(place) = inst.place() else { return Some(Destination::Outside(operand)) };
        Some(if inst.op.flow == Flow::Call || !self.is_dead_end(from.unit, place) {
            self.point_at(place).map_or(Destination::Outside(operand), Destination::At)
        } else if place == unit.place(unit.bytes.end) {
            self.after(from.unit)
        } else {
            Destination::Nowhere
        })
    }
}

impl Index<Point> for Code<'_> {
    type Output = Instruction;
    fn index(&self, point: Point) -> &Instruction {
        &self.units[point.unit].insts[point.index]
    }
}
