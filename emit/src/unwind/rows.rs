//! The shortest call-frame instructions that turn one row into another.
//!
//! The CIE holds the row at a function's entry. `DW_CFA_restore` is used only for registers that have no rule there,
//! because unwinders disagree about the others.

use rustc_hash::FxHashMap;
use sotrim_cfg::{Cfa, Interner, Program, RawCie, Ref, Row, RowId, Rule};
use sotrim_isa::DwarfReg;

use crate::elf::{Counter, Put, uleb_size};

const OFFSET: u64 = 0x80;
const RESTORE: u64 = 0xc0;
const OFFSET_EXTENDED: u64 = 0x05;
const RESTORE_EXTENDED: u64 = 0x06;
const UNDEFINED: u64 = 0x07;
const SAME_VALUE: u64 = 0x08;
const REGISTER: u64 = 0x09;
const DEF_CFA: u64 = 0x0c;
const DEF_CFA_REGISTER: u64 = 0x0d;
const DEF_CFA_OFFSET: u64 = 0x0e;
const DEF_CFA_EXPRESSION: u64 = 0x0f;
const EXPRESSION: u64 = 0x10;
const OFFSET_EXTENDED_SF: u64 = 0x11;
const DEF_CFA_SF: u64 = 0x12;
const DEF_CFA_OFFSET_SF: u64 = 0x13;
const VAL_OFFSET_SF: u64 = 0x15;
const VAL_EXPRESSION: u64 = 0x16;
const NEGATE_RA_STATE: u64 = 0x2d;
/// Registers below this fit in the low bits of an opcode.
const SHORT_REGISTERS: u16 = 64;

pub struct Rows {
    /// The program's rows under their own indices, and those of the PLT.
    pub all: Interner<RowId, Row>,
    pub entry: RowId,
    pub code_alignment: u64,
    data_alignment: i64,
    return_column: DwarfReg,
}

impl Rows {
    pub fn new(program: &Program) -> Rows {
        let convention = program.convention();
        let mut all = program.rows.clone();
        let entry = all.intern(Row::entry(convention));
        let mut factored = i64::from(convention.pointer_size);
        for row in all.all().values() {
            if let Cfa::Offset { offset: offset @ ..0, .. } = row.cfa {
                factored |= offset;
            }
            for (_, rule) in &row.rules {
                if let Rule::At(offset) | Rule::Is(offset) = rule {
                    factored |= offset;
                }
            }
        }
        let functions = program.function_order.iter().map(|&id| program.functions[id].set);
        let alignments = functions.chain([program.arch.inst_set()]).map(|set| set.isa().alignment());
        Rows {
            all,
            entry,
            code_alignment: alignments.min().map_or(1, u64::from),
            data_alignment: -1 << factored.trailing_zeros(),
            return_column: convention.return_column,
        }
    }

    pub fn cie(&self, personality: Option<Ref>) -> RawCie {
        let entry = &self.all[self.entry];
        let mut instructions = Vec::new();
        self.set_cfa(None, &entry.cfa, &mut instructions);
        entry.rules.iter().for_each(|(reg, rule)| self.set_rule(*reg, Some(rule), &mut instructions));
        let Rows { code_alignment, data_alignment, return_column, .. } = *self;
        RawCie { code_alignment, data_alignment, return_column, traits: Vec::new(), personality, instructions }
    }

    pub fn change(&self, from: RowId, to: RowId, out: &mut impl Put) {
        let (from, to) = (&self.all[from], &self.all[to]);
        if from.return_address_signed != to.return_address_signed {
            out.put(1, NEGATE_RA_STATE);
        }
        if from.cfa != to.cfa {
            self.set_cfa(Some(&from.cfa), &to.cfa, out);
        }
        for (reg, _) in from.rules.iter().filter(|(reg, _)| to.rule(*reg).is_none()) {
            self.set_rule(*reg, None, out);
        }
        for (reg, rule) in to.rules.iter().filter(|(reg, rule)| from.rule(*reg) != Some(rule)) {
            self.set_rule(*reg, Some(rule), out);
        }
    }

    fn set_cfa(&self, from: Option<&Cfa>, to: &Cfa, out: &mut impl Put) {
        let (base, offset) = match to {
            Cfa::Offset { base, offset } => (*base, *offset),
            Cfa::Expression(expression) => {
                out.put(1, DEF_CFA_EXPRESSION);
                return put_block(expression, out);
            }
        };
        let (same_base, same_offset) = match from {
            Some(Cfa::Offset { base: old_base, offset: old_offset }) => (*old_base == base, *old_offset == offset),
            _ => (false, false),
        };
        if same_offset {
            out.put(1, DEF_CFA_REGISTER);
            return out.put_uleb(base.0.into());
        }
        let mut factored = Counter::default();
        factored.put_sleb(offset / self.data_alignment);
        let factor = offset < 0 || (offset % self.data_alignment == 0 && factored.0 < uleb_size(offset as u64));
        if same_base {
            out.put(1, if factor { DEF_CFA_OFFSET_SF } else { DEF_CFA_OFFSET });
        } else {
            out.put(1, if factor { DEF_CFA_SF } else { DEF_CFA });
            out.put_uleb(base.0.into());
        }
        if factor { out.put_sleb(offset / self.data_alignment) } else { out.put_uleb(offset as u64) }
    }

    fn set_rule(&self, reg: DwarfReg, rule: Option<&Rule>, out: &mut impl Put) {
        // `short` is the opcode that holds the register itself, if there is one.
        let mut start = |short: Option<u64>, long: u64| match short.filter(|_| reg.0 < SHORT_REGISTERS) {
            Some(short) => out.put(1, short | u64::from(reg.0)),
            None => {
                out.put(1, long);
                out.put_uleb(reg.0.into());
            }
        };
        match rule {
            None if self.all[self.entry].rule(reg).is_some() => start(None, SAME_VALUE),
            None => start(Some(RESTORE), RESTORE_EXTENDED),
            Some(Rule::Undefined) => start(None, UNDEFINED),
            Some(Rule::At(offset @ ..=0)) => {
                start(Some(OFFSET), OFFSET_EXTENDED);
                out.put_uleb((offset / self.data_alignment) as u64);
            }
            Some(rule @ (Rule::At(offset) | Rule::Is(offset))) => {
                start(None, if matches!(rule, Rule::At(_)) { OFFSET_EXTENDED_SF } else { VAL_OFFSET_SF });
                out.put_sleb(offset / self.data_alignment);
            }
            Some(Rule::In(other)) => {
                start(None, REGISTER);
                out.put_uleb(other.0.into());
            }
            Some(rule @ (Rule::AtExpression(expression) | Rule::IsExpression(expression))) => {
                start(None, if matches!(rule, Rule::AtExpression(_)) { EXPRESSION } else { VAL_EXPRESSION });
                put_block(expression, out);
            }
        }
    }
}

fn put_block(bytes: &[u8], out: &mut impl Put) {
    out.put_uleb(bytes.len() as u64);
    bytes.iter().for_each(|&byte| out.put(1, byte.into()));
}

/// Remembers the sizes of changes, of which a program has few kinds.
pub struct Costs<'a> {
    pub rows: &'a Rows,
    known: FxHashMap<(RowId, RowId), u32>,
}

impl<'a> Costs<'a> {
    pub fn new(rows: &'a Rows) -> Costs<'a> {
        Costs { rows, known: FxHashMap::default() }
    }

    pub fn of(&mut self, from: RowId, to: RowId) -> u32 {
        *self.known.entry((from, to)).or_insert_with(|| {
            let mut size = Counter::default();
            self.rows.change(from, to, &mut size);
            size.0 as u32
        })
    }
}
