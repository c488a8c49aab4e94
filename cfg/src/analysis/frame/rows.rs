//! What the unwind rows show of the frame at each instruction.
//!
//! The lifter has checked the rows against the code, and every pass keeps them true. So a pass need
//! not follow the stack pointer itself: the row says where the frame is, and which registers are
//! saved in it.

use sotrim_isa::{Address, Convention, Flow, Memory, Op, Reg, RegSet, Step};

use crate::{Cfa, IdVec, Program, Row, RowId, Rule, Unwind};

#[derive(Clone)]
pub struct Frames {
    convention: &'static Convention,
    rows: IdVec<RowId, RowFacts>,
}

#[derive(Clone, Copy)]
struct RowFacts {
    unwinder_reads: RegSet,
    saved: RegSet,
    /// The canonical frame address (CFA), as a register and an offset.
    cfa: Option<(Reg, i64)>,
    saves_below_stack: bool,
}

impl Frames {
    pub(crate) fn empty(convention: &'static Convention) -> Frames {
        Frames {
            convention,
            rows: IdVec::default(),
        }
    }

    pub(crate) fn is_complete(&self, program: &Program) -> bool {
        self.rows.len() == program.rows.all().len()
    }

    /// Adds the rows that are new. No row ever changes.
    pub(crate) fn complete(&mut self, program: &Program) {
        for row in &program.rows.all().values()[self.rows.len()..] {
            self.rows.push(RowFacts::new(self.convention, row));
        }
    }

    /// `None` where there is no row, or one that was made after this analysis.
    #[inline]
    fn facts(&self, unwind: Unwind) -> Option<&RowFacts> {
        self.rows.get(unwind.row()?)
    }

    /// The registers that an unwinder reads to apply a row. Code may not change them without
    /// changing the row.
    #[inline]
    pub fn unwinder_reads(&self, unwind: Unwind) -> RegSet {
        let Some(row) = unwind.row() else {
            return RegSet::EMPTY;
        };
        self.rows
            .get(row)
            .map_or(RegSet::ALL, |facts| facts.unwinder_reads)
    }

    /// The registers whose caller's value the row finds somewhere else than in the register.
    pub fn saved(&self, unwind: Unwind) -> RegSet {
        self.facts(unwind)
            .map_or(RegSet::EMPTY, |facts| facts.saved)
    }

    /// The address at which a row has `reg` saved, in terms of the register that the row counts
    /// from.
    pub fn save_address(&self, program: &Program, unwind: Unwind, reg: Reg) -> Option<Address> {
        let (base, offset) = self.facts(unwind)?.cfa?;
        match program.rows[unwind.row()?].rule(self.convention.to_dwarf(reg)?)? {
            Rule::At(slot) => Some(Address::at(base, offset + slot)),
            _ => None,
        }
    }

    /// The distance from the CFA to an address, if that counts from the same register as the row.
    pub fn distance_from_cfa(&self, unwind: Unwind, address: Address) -> Option<i64> {
        let (reg, distance) = address.plain()?;
        let (base, offset) = self.facts(unwind)?.cfa?;
        (base == reg).then_some(distance - offset)
    }

    /// The distance from the CFA to the stack pointer. A row that counts from the frame pointer
    /// does not give it.
    pub fn stack_top(&self, unwind: Unwind) -> Option<i64> {
        self.distance_from_cfa(unwind, Address::at(self.convention.stack_pointer, 0))
    }

    /// Epilogues often leave a row that names slots which are popped already. A push would
    /// overwrite one.
    #[inline]
    pub fn saves_below_stack(&self, unwind: Unwind) -> bool {
        self.facts(unwind)
            .is_some_and(|facts| facts.saves_below_stack)
    }

    /// Whether an address is the stack pointer plus a constant.
    pub fn is_on_stack(&self, address: Address) -> bool {
        address
            .plain()
            .is_some_and(|(base, _)| base == self.convention.stack_pointer)
    }

    /// The constant that an instruction adds to the stack pointer as its last step.
    pub fn stack_move(&self, op: &Op) -> Option<i64> {
        let &Step::Compute { dst, address, bits } = op.steps().last()? else {
            return None;
        };
        let is_whole = (dst, bits)
            == (
                self.convention.stack_pointer,
                self.convention.pointer_bits(),
            );
        (is_whole && self.is_on_stack(address)).then_some(address.offset)
    }

    pub fn is_push(&self, op: &Op) -> bool {
        let moves_stack = op.effects.writes.contains(self.convention.stack_pointer);
        op.flow == Flow::Next && op.effects.memory == Memory::Write && moves_stack
    }

    /// Whether an instruction moves the stack pointer and sets a callee-saved register, as a pop in
    /// an epilogue does.
    #[inline]
    pub fn pops_saved_register(&self, op: &Op) -> bool {
        let (stack, writes) = (self.convention.stack_pointer, op.effects.writes);
        writes.contains(stack)
            && writes
                .without(stack)
                .intersects(self.convention.callee_saved)
    }
}

impl RowFacts {
    fn new(convention: &Convention, row: &Row) -> RowFacts {
        let cfa = match row.cfa {
            Cfa::Offset { base, offset } => convention.from_dwarf(base).map(|base| (base, offset)),
            Cfa::Expression(_) => None,
        };
        let has_rule = |&reg: &Reg| {
            convention
                .to_dwarf(reg)
                .is_some_and(|number| row.rule(number).is_some())
        };
        let saves_below = |offset: i64| {
            row.rules
                .iter()
                .any(|(_, rule)| matches!(*rule, Rule::At(at) if at < -offset))
        };
        RowFacts {
            unwinder_reads: unwinder_reads(convention, row),
            saved: row
                .rules
                .iter()
                .filter_map(|&(number, _)| convention.from_dwarf(number))
                .filter(has_rule)
                .collect(),
            cfa,
            saves_below_stack: cfa.is_some_and(|(base, offset)| {
                base == convention.stack_pointer && saves_below(offset)
            }),
        }
    }
}

fn unwinder_reads(convention: &Convention, row: &Row) -> RegSet {
    let named = |number| {
        convention
            .from_dwarf(number)
            .map_or(RegSet::EMPTY, RegSet::from)
    };
    let mut reads = convention.callee_saved | convention.link.into_iter().collect();
    for (number, _) in &row.rules {
        reads -= named(*number);
    }
    for (_, rule) in &row.rules {
        match rule {
            Rule::In(number) => reads |= named(*number),
            Rule::AtExpression(_) | Rule::IsExpression(_) => reads |= convention.general,
            Rule::Undefined | Rule::At(_) | Rule::Is(_) => {}
        }
    }
    match row.cfa {
        Cfa::Offset { base, .. } => reads | named(base),
        Cfa::Expression(_) => reads | convention.general,
    }
}
