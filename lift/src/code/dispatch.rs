//! Recognises the dispatch through a jump table, by tracking the values that lead up to an indirect
//! jump.
//!
//! ```text
//! cmp    edi, 5
//! ja     default                  edi is at most 5
//! lea    rcx, [table]             the address of a table
//! movsxd rax, [rcx + rdi * 4]     an entry of that table
//! add    rax, rcx                 a case
//! jmp    rax
//! ```
//!
//! These facts ride on the analysis of frames, so they follow copies and spills, and the
//! instructions may be far apart.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use sotrim_cfg::Placement;
use sotrim_cfg::frame::{Facts, Frame, Value};
use sotrim_isa::{
    Address, Base, Condition, Extend, Flow, Index, Memory, Reg, RegSet, Relation, Step, Via,
};

use super::disassembly::Disassembly;
use super::position::{Point, SectionOffset};
use super::tables::is_from_got;

/// A value that more instructions than this lead to is given up, which bounds the analysis.
const MAX_SOURCES: usize = 32;

const POINTER: Value = Value::Fact(0);
const COMPUTED: Value = Value::Fact(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableEntries {
    pub table: SectionOffset,
    pub size: u8,
    pub signed: bool,
}

/// A case is at `base + (entry << shift)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TableShape {
    pub entries: TableEntries,
    pub base: SectionOffset,
    pub shift: u8,
}

/// How far a value is on the way from a table to a case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum DispatchStage {
    Page(SectionOffset),
    Address(SectionOffset),
    Entry(TableEntries),
    Case(TableShape),
}

/// What an instruction does for a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum DispatchRole {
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
pub struct DispatchTrail {
    /// The highest index.
    pub bound: Option<u64>,
    /// The instructions that computed it. Sorted.
    pub sources: SmallVec<[(Point, DispatchRole); 2]>,
}

impl DispatchTrail {
    fn with(mut self, sources: impl IntoIterator<Item = (Point, DispatchRole)>) -> DispatchTrail {
        self.sources.extend(sources);
        self.sources.sort_unstable();
        self.sources.dedup();
        self
    }

    pub fn join(&self, other: &DispatchTrail) -> DispatchTrail {
        let bound = self
            .bound
            .zip(other.bound)
            .map(|(one, other)| one.max(other));
        DispatchTrail {
            bound,
            ..self.clone()
        }
        .with(other.sources.iter().copied())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum ValueFact {
    /// A whole word that was loaded, passed in or named.
    Pointer,
    /// On some path, the result of arithmetic.
    Computed,
    /// Of the low `bits`.
    AtMost {
        max: u64,
        bits: u8,
    },
    Dispatch(DispatchStage, DispatchTrail),
}

/// What an indirect jump or call goes to.
pub enum IndirectTarget {
    Case(TableShape, DispatchTrail),
    Pointer,
    Computed,
    Unknown,
}

pub struct DispatchTracker<'a> {
    code: &'a Disassembly<'a>,
    facts: Vec<ValueFact>,
    numbers: FxHashMap<ValueFact, u32>,
    /// Code with no indirect jump needs no facts.
    is_needed: bool,
    at: Point,
    /// The comparison that the flags hold.
    compared: Option<(Reg, u64, u8)>,
    /// Set while joining along an edge that may never be taken.
    pub is_doubtful: bool,
}

impl<'a> DispatchTracker<'a> {
    pub fn new(code: &'a Disassembly<'a>, is_needed: bool) -> DispatchTracker<'a> {
        let (facts, numbers) = (
            vec![ValueFact::Pointer, ValueFact::Computed],
            FxHashMap::default(),
        );
        DispatchTracker {
            code,
            facts,
            numbers,
            is_needed,
            at: Point::start(0),
            compared: None,
            is_doubtful: false,
        }
    }

    pub fn forget_flags(&mut self) {
        self.compared = None;
    }

    pub fn run(&mut self, frame: &mut Frame, at: Point) -> sotrim_cfg::frame::Observed {
        let op = &self.code[at].op;
        self.at = at;
        if !self.is_needed {
            return frame.run(op, self);
        }
        if op.effects.writes.intersects(RegSet::FLAGS) {
            self.compared = None;
        }
        let case = self.sum_with_memory(frame);
        let tagged = op
            .set
            .idioms()
            .tags_address(op)
            .filter(|&(_, src)| self.is_pointer(frame.get(src)));
        let observed = frame.run(op, self);
        if let Some((dst, _)) = tagged {
            frame.set(dst, POINTER);
        }
        if let Some((dst, fact)) = case {
            frame.set(dst, self.value(fact));
        }
        if self
            .compared
            .is_some_and(|(reg, ..)| op.effects.writes.contains(reg))
        {
            self.compared = None;
        }
        observed
    }

    /// Whether [`DispatchTracker::refine`] may add anything.
    pub fn has_comparison(&self) -> bool {
        self.compared.is_some()
    }

    /// Adds what follows from a branch being taken, or not.
    pub fn refine(&mut self, frame: &mut Frame, branch: Point, taken: bool) {
        let Some((reg, with, bits)) = self.compared else {
            return;
        };
        let max = match (self.code[branch].op.condition(), taken) {
            (Some(Condition::Flags(Relation::BelowOrEqual)), true)
            | (Some(Condition::Flags(Relation::Above)), false) => with,
            (Some(Condition::Flags(Relation::Below)), true)
            | (Some(Condition::Flags(Relation::AboveOrEqual)), false) => with.saturating_sub(1),
            _ => return,
        };
        if matches!(
            frame.get(reg),
            Value::Unknown | Value::Entry(_) | Value::Fact(_)
        ) {
            frame.set(reg, self.value(ValueFact::AtMost { max, bits }));
        }
    }

    pub fn target(&self, frame: &Frame, at: Point) -> IndirectTarget {
        let op = &self.code[at].op;
        if op.effects.memory == Memory::Read
            || (op.flow != Flow::JumpIndirect && op.steps().iter().any(is_load))
        {
            return IndirectTarget::Pointer;
        }
        let value = frame.destination(op);
        match self.fact(value) {
            Some(ValueFact::Dispatch(DispatchStage::Case(shape), trail)) => {
                IndirectTarget::Case(*shape, trail.clone())
            }
            Some(ValueFact::Computed) => IndirectTarget::Computed,
            _ if self.is_pointer(value) => IndirectTarget::Pointer,
            _ => IndirectTarget::Unknown,
        }
    }

    fn fact(&self, value: Value) -> Option<&ValueFact> {
        match value {
            Value::Fact(number) => Some(&self.facts[number as usize]),
            _ => None,
        }
    }

    fn stage(&self, value: Value) -> Option<(DispatchStage, &DispatchTrail)> {
        match self.fact(value)? {
            ValueFact::Dispatch(stage, trail) => Some((*stage, trail)),
            _ => None,
        }
    }

    fn is_pointer(&self, value: Value) -> bool {
        matches!(value, POINTER | Value::Entry(_))
            || matches!(self.stage(value), Some((DispatchStage::Address(_), _)))
    }

    fn value(&mut self, fact: ValueFact) -> Value {
        match &fact {
            ValueFact::Pointer => POINTER,
            ValueFact::Computed => COMPUTED,
            ValueFact::Dispatch(_, trail) if trail.sources.len() > MAX_SOURCES => COMPUTED,
            _ => Value::Fact(*self.numbers.entry(fact).or_insert_with_key(|fact| {
                self.facts.push(fact.clone());
                self.facts.len() as u32 - 1
            })),
        }
    }

    fn advance(&self, stage: DispatchStage, trail: DispatchTrail, role: DispatchRole) -> ValueFact {
        ValueFact::Dispatch(stage, trail.with([(self.at, role)]))
    }

    /// The current instruction's operand, if it could be a table or a base.
    fn named(&self) -> Option<SectionOffset> {
        let inst = &self.code[self.at];
        if inst.operand()?.via != Via::Direct {
            return None;
        }
        let place = inst.place()?;
        matches!(
            self.code.program.data[place.section].placement,
            Placement::ReadOnly | Placement::Code
        )
        .then_some(place)
    }

    /// The highest value of the low `bits` of a register.
    fn highest(&self, frame: &Frame, reg: Reg, bits: u8) -> Option<u64> {
        match *self.fact(frame.get(reg))? {
            ValueFact::AtMost { max, bits: known } if known >= bits => Some(max),
            _ => None,
        }
    }

    fn name(&self, frame: &Frame, address: &Address) -> Option<ValueFact> {
        if address.index.is_some() || address.offset != 0 {
            return None;
        }
        let place = self.named()?;
        let trail = match address.base {
            None => DispatchTrail::default(),
            Some(_) if self.counts_from_got() => DispatchTrail::default(),
            Some(base) => self
                .stage(frame.get(base))
                .filter(|(stage, _)| *stage == DispatchStage::Page(place))?
                .1
                .clone(),
        };
        Some(self.advance(DispatchStage::Address(place), trail, DispatchRole::Names))
    }

    fn counts_from_got(&self) -> bool {
        self.code[self.at]
            .op
            .fixup
            .is_some_and(|fixup| fixup.base == Base::Got)
    }

    /// The case that a sum with `entry` gives, if the table holds distances from the GOT. Those
    /// serve only to be added to the GOT's address, so the other term need not be traced.
    fn case_from_got(&self, entry: &ValueFact) -> Option<ValueFact> {
        let ValueFact::Dispatch(DispatchStage::Entry(entries), trail) = entry else {
            return None;
        };
        let shape = TableShape {
            entries: *entries,
            base: entries.table,
            shift: 0,
        };
        is_from_got(self.code, entries)
            .then(|| ValueFact::Dispatch(DispatchStage::Case(shape), trail.clone()))
    }

    /// The result of adding a word of memory to a register. Either may be the entry, and the other
    /// the GOT's address.
    fn sum_with_memory(&self, frame: &Frame) -> Option<(Reg, ValueFact)> {
        let op = &self.code[self.at].op;
        let dst = self.code.program.arch.got_base()?.adds_loaded(op)?;
        let [Step::Load { address, size, .. }] = op.steps()[..] else {
            return None;
        };
        let entry = self
            .load(frame, &address, size, false)
            .or_else(|| self.fact(frame.get(dst)).cloned());
        Some((
            dst,
            entry
                .and_then(|entry| self.case_from_got(&entry))
                .unwrap_or(ValueFact::Computed),
        ))
    }

    fn load(&self, frame: &Frame, address: &Address, size: u8, signed: bool) -> Option<ValueFact> {
        if address.symbolic && self.counts_from_got() {
            let entries = TableEntries {
                table: self.named()?,
                size,
                signed,
            };
            if !is_from_got(self.code, &entries) {
                return None;
            }
            return Some(self.advance(
                DispatchStage::Entry(entries),
                DispatchTrail::default(),
                DispatchRole::Names,
            ));
        }
        if address.offset != 0 || address.symbolic || size > 4 {
            return None;
        }
        let index = address.index?;
        let entries = |table| {
            DispatchStage::Entry(TableEntries {
                table,
                size,
                signed,
            })
        };
        match (
            self.stage(frame.get(address.base?)),
            self.stage(frame.get(index.reg)),
        ) {
            (Some((DispatchStage::Address(table), trail)), _) if 1 << index.shift == size => {
                // An index with any of its upper 32 bits set would be far outside every table.
                let bits = if let Extend::Zero(bits) = index.extend {
                    bits.min(32)
                } else {
                    32
                };
                let bound = self.highest(frame, index.reg, bits);
                Some(self.advance(
                    entries(table),
                    DispatchTrail {
                        bound,
                        ..trail.clone()
                    },
                    DispatchRole::Load,
                ))
            }
            (Some((DispatchStage::Address(table), trail)), _)
            | (_, Some((DispatchStage::Address(table), trail)))
                if index.shift == 0 =>
            {
                Some(self.advance(entries(table), trail.clone(), DispatchRole::Unusual))
            }
            _ => None,
        }
    }

    fn sum(&self, frame: &Frame, dst: Reg, address: &Address) -> Option<ValueFact> {
        if address.offset != 0 {
            return None;
        }
        let Index { reg, extend, shift } = address.index?;
        let mut terms = address
            .base
            .into_iter()
            .chain([reg])
            .filter_map(|term| self.fact(frame.get(term)));
        if shift == 0
            && let Some(case) = terms.find_map(|term| self.case_from_got(term))
        {
            return Some(case);
        }
        let extended = |entries: TableEntries| match extend {
            Extend::None => Some(entries),
            Extend::Sign(bits) if bits == entries.size * 8 => Some(TableEntries {
                signed: true,
                ..entries
            }),
            Extend::Zero(bits) if bits == entries.size * 8 => Some(TableEntries {
                signed: false,
                ..entries
            }),
            _ => None,
        };
        let case = |(base, named): (SectionOffset, &DispatchTrail),
                    entries,
                    loaded: &DispatchTrail,
                    role| {
            let trail = loaded.clone().with(named.sources.iter().copied());
            Some(self.advance(
                DispatchStage::Case(TableShape {
                    entries,
                    base,
                    shift,
                }),
                trail,
                role,
            ))
        };
        let first = address.base.map(|base| (base, self.stage(frame.get(base))));
        match (first, self.stage(frame.get(reg))?) {
            (None, (DispatchStage::Entry(entries), loaded)) if shift == 0 => Some(self.advance(
                DispatchStage::Entry(extended(entries)?),
                loaded.clone(),
                DispatchRole::Unusual,
            )),
            (
                Some((base, Some((DispatchStage::Address(place), named)))),
                (DispatchStage::Entry(entries), loaded),
            ) => case(
                (place, named),
                extended(entries)?,
                loaded,
                DispatchRole::Sum {
                    dst,
                    base,
                    entry: reg,
                },
            ),
            (
                Some((entry, Some((DispatchStage::Entry(entries), loaded)))),
                (DispatchStage::Address(place), named),
            ) if (extend, shift) == (Extend::None, 0) => case(
                (place, named),
                entries,
                loaded,
                DispatchRole::Sum {
                    dst,
                    base: reg,
                    entry,
                },
            ),
            _ => None,
        }
    }

    fn result(&mut self, frame: &Frame, step: &Step) -> Option<ValueFact> {
        let word = self.code.program.convention().pointer_bits();
        let at_most = |max| Some(ValueFact::AtMost { max, bits: 64 });
        match *step {
            Step::Set { value, .. } => at_most(value),
            Step::Copy { src, bits, .. } => at_most(self.highest(frame, src, bits)?),
            Step::Mask { src, mask, .. } => {
                let bits = 64 - mask.leading_zeros() as u8;
                at_most(
                    self.highest(frame, src, bits)
                        .map_or(mask, |max| max.min(mask)),
                )
            }
            Step::Page { .. } => Some(self.advance(
                DispatchStage::Page(self.named()?),
                DispatchTrail::default(),
                DispatchRole::Names,
            )),
            Step::Compute { ref address, .. } if address.symbolic => {
                self.name(frame, address).or(Some(ValueFact::Pointer))
            }
            Step::Compute { bits, .. } if bits < word => Some(ValueFact::Computed),
            Step::Compute {
                dst, ref address, ..
            } => self.sum(frame, dst, address).or(Some(ValueFact::Computed)),
            Step::Load {
                ref address,
                size,
                signed,
                dst: Some(_),
            } => self
                .load(frame, address, size, signed)
                .or((size * 8 == word).then_some(ValueFact::Pointer)),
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

impl Facts for DispatchTracker<'_> {
    fn evaluate(&mut self, frame: &Frame, step: &Step) -> Value {
        let fact = if self.is_needed {
            self.result(frame, step)
        } else {
            None
        };
        fact.map_or(Value::Unknown, |fact| self.value(fact))
    }

    fn join(&mut self, old: Value, new: Value) -> Value {
        if !self.is_needed {
            return Value::Unknown;
        }
        let is_computed = |value| {
            value == COMPUTED || matches!(self.stage(value), Some((DispatchStage::Case(_), _)))
        };
        let fact = match (self.fact(old), self.fact(new)) {
            (
                Some(ValueFact::Dispatch(stage, one)),
                Some(ValueFact::Dispatch(other_stage, other)),
            ) if stage == other_stage => ValueFact::Dispatch(*stage, one.join(other)),
            // A doubtful edge need not spoil a table's address. If a dispatch uses the address, an
            // edge that brings something else is never taken. If none does, the address does not
            // matter.
            (
                Some(ValueFact::Dispatch(DispatchStage::Page(_) | DispatchStage::Address(_), _)),
                _,
            ) if self.is_doubtful => {
                return old;
            }
            (
                Some(&ValueFact::AtMost { max, bits }),
                Some(&ValueFact::AtMost {
                    max: other_max,
                    bits: other_bits,
                }),
            ) => ValueFact::AtMost {
                max: max.max(other_max),
                bits: bits.min(other_bits),
            },
            _ if is_computed(old) || is_computed(new) => ValueFact::Computed,
            _ if self.is_pointer(old) && self.is_pointer(new) => ValueFact::Pointer,
            _ => return Value::Unknown,
        };
        self.value(fact)
    }

    /// A bound is not remembered in a slot, since a variable in memory can change behind the
    /// analysis's back.
    fn is_spilled(&self, fact: u32) -> bool {
        matches!(self.facts[fact as usize], ValueFact::Dispatch(..))
    }
}
