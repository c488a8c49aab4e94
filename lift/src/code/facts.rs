//! The values that lead up to an indirect jump: a table's address, an entry, a case, and the bound of the index.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sotrim_cfg::Placement;
use sotrim_cfg::frame::{Facts, Frame, Value};
use sotrim_isa::{Address, Base, Condition, Extend, Flow, Index, Memory, Reg, RegSet, Relation, Step, Via};

use super::tables::is_from_got;
use super::unit::{Code, Place, Point};

/// A value that more instructions than this lead to is given up, which bounds the analysis.
const MAX_SOURCES: usize = 32;

const POINTER: Value = Value::Fact(0);
const COMPUTED: Value = Value::Fact(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entries {
    pub table: Place,
    pub size: u8,
    pub signed: bool,
}

/// A case is at `base + (entry << shift)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub entries: Entries,
    pub base: Place,
    pub shift: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Page(Place),
    Address(Place),
    Entry(Entries),
    Case(Shape),
}

/// What an instruction does for a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Role {
    /// Its operand is the table or the base.
    Names,
    Load,
    Sum {
        dst: Reg,
        base: Reg,
        entry: Reg,
    },
    /// Anything that fixes the width of an entry in another way.
    Unusual,
}

/// What is known of how a value came about.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trail {
    /// The highest index.
    pub bound: Option<u64>,
    /// Sorted.
    pub sources: SmallVec<[(Point, Role); 2]>,
}

impl Trail {
    fn with(mut self, sources: impl IntoIterator<Item = (Point, Role)>) -> Trail {
        self.sources.extend(sources);
        self.sources.sort_unstable();
        self.sources.dedup();
        self
    }

    pub fn join(&self, other: &Trail) -> Trail {
        let bound = self.bound.zip(other.bound).map(|(one, other)| one.max(other));
        Trail { bound, ..self.clone() }.with(other.sources.iter().copied())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Fact {
    /// A whole word that was loaded, passed in or named.
    Pointer,
    /// On some path, the result of arithmetic.
    Computed,
    /// Of the low `bits`.
    AtMost {
        max: u64,
        bits: u8,
    },
    Dispatch(Stage, Trail),
}

/// What an indirect jump or call goes to.
pub enum Goal {
    Case(Shape, Trail),
    Pointer,
    Computed,
    Unknown,
}

pub struct Tracker<'a> {
    code: &'a Code<'a>,
    facts: Vec<Fact>,
    numbers: FxHashMap<Fact, u32>,
    /// Code with no indirect jump needs no facts.
    is_needed: bool,
    at: Point,
    /// The comparison that the flags hold.
    compared: Option<(Reg, u64, u8)>,
    /// Set while joining along an edge that may never be taken.
    pub is_doubtful: bool,
}

impl<'a> Tracker<'a> {
    pub fn new(code: &'a Code<'a>, is_needed: bool) -> Tracker<'a> {
        let (facts, numbers) = (vec![Fact::Pointer, Fact::Computed], FxHashMap::default());
        Tracker { code, facts, numbers, is_needed, at: Point::start(0), compared: None, is_doubtful: false }
    }

    pub fn forget_flags(&mut self) {
        self.compared = None;
    }

    pub fn run(&mut self, frame: &mut Frame, at: Point) -> sotrim_cfg::frame::Observed {
        let op = &self.code[at].op;
        self.at = at;
        self.compared.take_if(|_| op.effects.writes.intersects(RegSet::FLAGS));
        let case = self.is_needed.then(|| self.sum_with_memory(frame)).flatten();
        let tagged = self.is_needed.then(|| op.set.idioms().tags_address(op)).flatten();
        let tagged = tagged.filter(|&(_, src)| self.is_pointer(frame.get(src)));
        let observed = frame.run(op, self);
        tagged.into_iter().for_each(|(dst, _)| frame.set(dst, POINTER));
        case.into_iter().for_each(|(dst, fact)| frame.set(dst, self.value(fact)));
        self.compared.take_if(|(reg, ..)| op.effects.writes.contains(*reg));
        observed
    }

    /// Adds what follows from a branch being taken, or not.
    pub fn refine(&mut self, frame: &mut Frame, branch: Point, taken: bool) {
        let Some((reg, with, bits)) = self.compared else { return };
        let max = match (self.code[branch].op.condition(), taken) {
            (Some(Condition::Flags(Relation::BelowOrEqual)), true)
            | (Some(Condition::Flags(Relation::Above)), false) => with,
            (Some(Condition::Flags(Relation::Below)), true)
            | (Some(Condition::Flags(Relation::AboveOrEqual)), false) => with.saturating_sub(1),
            _ => return,
        };
        if matches!(frame.get(reg), Value::Unknown | Value::Entry(_) | Value::Fact(_)) {
            frame.set(reg, self.value(Fact::AtMost { max, bits }));
        }
    }

    pub fn goal(&self, frame: &Frame, at: Point) -> Goal {
        let op = &self.code[at].op;
        if op.effects.memory == Memory::Read || (op.flow != Flow::JumpIndirect && op.steps().iter().any(is_load)) {
            return Goal::Pointer;
        }
        let value = frame.destination(op);
        match self.fact(value) {
            Some(Fact::Dispatch(Stage::Case(shape), trail)) => Goal::Case(*shape, trail.clone()),
            Some(Fact::Computed) => Goal::Computed,
            _ if self.is_pointer(value) => Goal::Pointer,
            _ => Goal::Unknown,
        }
    }

    fn fact(&self, value: Value) -> Option<&Fact> {
        match value {
            Value::Fact(number) => Some(&self.facts[number as usize]),
            _ => None,
        }
    }

    fn stage(&self, value: Value) -> Option<(Stage, &Trail)> {
        match self.fact(value)? {
            Fact::Dispatch(stage, trail) => Some((*stage, trail)),
            _ => None,
        }
    }

    fn is_pointer(&self, value: Value) -> bool {
        matches!(value, POINTER | Value::Entry(_)) || matches!(self.stage(value), Some((Stage::Address(_), _)))
    }

    fn value(&mut self, fact: Fact) -> Value {
        match &fact {
            Fact::Pointer => POINTER,
            Fact::Computed => COMPUTED,
            Fact::Dispatch(_, trail) if trail.sources.len() > MAX_SOURCES => COMPUTED,
            _ => Value::Fact(*self.numbers.entry(fact).or_insert_with_key(|fact| {
                self.facts.push(fact.clone());
                self.facts.len() as u32 - 1
            })),
        }
    }

    fn advance(&self, stage: Stage, trail: Trail, role: Role) -> Fact {
        Fact::Dispatch(stage, trail.with([(self.at, role)]))
    }

    /// The current instruction's operand, if it could be a table or a base.
    fn named(&self) -> Option<Place> {
        let inst = &self.code[self.at];
        let place = inst.place().filter(|_| inst.operand.is_some_and(|operand| operand.via == Via::Direct))?;
        matches!(self.code.program.data[place.section].placement, Placement::ReadOnly | Placement::Code)
            .then_some(place)
    }

    /// The highest value of the low `bits` of a register.
    fn highest(&self, frame: &Frame, reg: Reg, bits: u8) -> Option<u64> {
        match *self.fact(frame.get(reg))? {
            Fact::AtMost { max, bits: known } if known >= bits => Some(max),
            _ => None,
        }
    }

    fn name(&self, frame: &Frame, address: &Address) -> Option<Fact> {
        let place = self.named().filter(|_| address.index.is_none() && address.offset == 0)?;
        let trail = match address.base {
            None => Trail::default(),
            Some(_) if self.counts_from_got() => Trail::default(),
            Some(base) => self.stage(frame.get(base)).filter(|(stage, _)| *stage == Stage::Page(place))?.1.clone(),
        };
        Some(self.advance(Stage::Address(place), trail, Role::Names))
    }

    fn counts_from_got(&self) -> bool {
        self.code[self.at].op.fixup.is_some_and(|fixup| fixup.base == Base::Got)
    }

    /// Distances of labels from the GOT serve only to be added to it, so what is added need not be traced.
    fn case_from_got(&self, entry: &Fact) -> Option<Fact> {
        let Fact::Dispatch(Stage::Entry(entries), trail) = entry else { return None };
        let shape = Shape { entries: *entries, base: entries.table, shift: 0 };
        is_from_got(self.code, entries).then(|| Fact::Dispatch(Stage::Case(shape), trail.clone()))
    }

    /// The entry, or the GOT's address, may come straight from memory.
    fn sum_with_memory(&self, frame: &Frame) -> Option<(Reg, Fact)> {
        let op = &self.code[self.at].op;
        let dst = self.code.program.arch.got_base()?.adds_loaded(op)?;
        let [Step::Load { address, size, .. }] = op.steps()[..] else { return None };
        let entry = self.load(frame, &address, size, false).or_else(|| self.fact(frame.get(dst)).cloned());
        Some((dst, entry.and_then(|entry| self.case_from_got(&entry)).unwrap_or(Fact::Computed)))
    }

    fn load(&self, frame: &Frame, address: &Address, size: u8, signed: bool) -> Option<Fact> {
        if address.symbolic && self.counts_from_got() {
            let entries =
                Some(Entries { table: self.named()?, size, signed }).filter(|it| is_from_got(self.code, it))?;
            return Some(self.advance(Stage::Entry(entries), Trail::default(), Role::Names));
        }
        let index = address.index.filter(|_| address.offset == 0 && !address.symbolic && size <= 4)?;
        let entries = |table| Stage::Entry(Entries { table, size, signed });
        match (self.stage(frame.get(address.base?)), self.stage(frame.get(index.reg))) {
            (Some((Stage::Address(table), trail)), _) if 1 << index.shift == size => {
                // An index with any of its upper 32 bits set would be far outside every table.
                let bits = if let Extend::Zero(bits) = index.extend { bits.min(32) } else { 32 };
                let bound = self.highest(frame, index.reg, bits);
                Some(self.advance(entries(table), Trail { bound, ..trail.clone() }, Role::Load))
            }
            (Some((Stage::Address(table), trail)), _) | (_, Some((Stage::Address(table), trail)))
                if index.shift == 0 =>
            {
                Some(self.advance(entries(table), trail.clone(), Role::Unusual))
            }
            _ => None,
        }
    }

    fn sum(&self, frame: &Frame, dst: Reg, address: &Address) -> Option<Fact> {
        let Index { reg, extend, shift } = address.index.filter(|_| address.offset == 0)?;
        let mut terms = address.base.into_iter().chain([reg]).filter_map(|term| self.fact(frame.get(term)));
        if let Some(case) = terms.find_map(|term| self.case_from_got(term)).filter(|_| shift == 0) {
            return Some(case);
        }
        let extended = |entries: Entries| match extend {
            Extend::None => Some(entries),
            Extend::Sign(bits) if bits == entries.size * 8 => Some(Entries { signed: true, ..entries }),
            Extend::Zero(bits) if bits == entries.size * 8 => Some(Entries { signed: false, ..entries }),
            _ => None,
        };
        let case = |(base, named): (Place, &Trail), entries, loaded: &Trail, role| {
            let trail = loaded.clone().with(named.sources.iter().copied());
            Some(self.advance(Stage::Case(Shape { entries, base, shift }), trail, role))
        };
        let first = address.base.map(|base| (base, self.stage(frame.get(base))));
        match (first, self.stage(frame.get(reg))?) {
            (None, (Stage::Entry(entries), loaded)) if shift == 0 => {
                Some(self.advance(Stage::Entry(extended(entries)?), loaded.clone(), Role::Unusual))
            }
            (Some((base, Some((Stage::Address(place), named)))), (Stage::Entry(entries), loaded)) => {
                case((place, named), extended(entries)?, loaded, Role::Sum { dst, base, entry: reg })
            }
            (Some((entry, Some((Stage::Entry(entries), loaded)))), (Stage::Address(place), named))
                if (extend, shift) == (Extend::None, 0) =>
            {
                case((place, named), entries, loaded, Role::Sum { dst, base: reg, entry })
            }
            _ => None,
        }
    }

    fn result(&mut self, frame: &Frame, step: &Step) -> Option<Fact> {
        let word = self.code.program.convention().pointer_bits();
        let at_most = |max| Some(Fact::AtMost { max, bits: 64 });
        match *step {
            Step::Set { value, .. } => at_most(value),
            Step::Copy { src, bits, .. } => at_most(self.highest(frame, src, bits)?),
            Step::Mask { src, mask, .. } => {
                let bits = 64 - mask.leading_zeros() as u8;
                at_most(self.highest(frame, src, bits).map_or(mask, |max| max.min(mask)))
            }
            Step::Page { .. } => Some(self.advance(Stage::Page(self.named()?), Trail::default(), Role::Names)),
            Step::Compute { ref address, .. } if address.symbolic => self.name(frame, address).or(Some(Fact::Pointer)),
            Step::Compute { dst, ref address, bits } => {
                self.sum(frame, dst, address).filter(|_| bits >= word).or(Some(Fact::Computed))
            }
            Step::Load { ref address, size, signed, dst: Some(_) } => {
                self.load(frame, address, size, signed).or((size * 8 == word).then_some(Fact::Pointer))
            }
            Step::Compare { reg, with, bits } => {
                self.compared = Some((reg, with, bits));
                None
            }
            Step::Load { .. } | Step::Store { .. } => None,
        }
    }
}

fn is_load(step: &Step) -> bool {
    matches!(step, Step::Load { .. })
}

impl Facts for Tracker<'_> {
    fn evaluate(&mut self, frame: &Frame, step: &Step) -> Value {
        let fact = if self.is_needed { self.result(frame, step) } else { None };
        fact.map_or(Value::Unknown, |fact| self.value(fact))
    }

    fn join(&mut self, old: Value, new: Value) -> Value {
        if !self.is_needed {
            return Value::Unknown;
        }
        let is_computed = |value| value == COMPUTED || matches!(self.stage(value), Some((Stage::Case(_), _)));
        let fact = match (self.fact(old), self.fact(new)) {
            (Some(Fact::Dispatch(stage, one)), Some(Fact::Dispatch(other_stage, other))) if stage == other_stage => {
                Fact::Dispatch(*stage, one.join(other))
            }
            // If a dispatch uses the address, an edge that brings something else is not taken. If none does, the
            // address does not matter.
            (Some(Fact::Dispatch(Stage::Page(_) | Stage::Address(_), _)), _) if self.is_doubtful => return old,
            (Some(&Fact::AtMost { max, bits }), Some(&Fact::AtMost { max: other_max, bits: other_bits })) => {
                Fact::AtMost { max: max.max(other_max), bits: bits.min(other_bits) }
            }
            _ if is_computed(old) || is_computed(new) => Fact::Computed,
            _ if self.is_pointer(old) && self.is_pointer(new) => Fact::Pointer,
            _ => return Value::Unknown,
        };
        self.value(fact)
    }

    /// A bound is not: a variable in memory can change behind the analysis's back.
    fn is_spilled(&self, fact: u32) -> bool {
        matches!(self.facts[fact as usize], Fact::Dispatch(..))
    }
}
