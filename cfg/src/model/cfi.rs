//! The DWARF call-frame instructions (CFI) that turn one unwind row into another.
//!
//! The writer encodes them into `.eh_frame`, and the passes price a rewrite by them, so both go by
//! this one list.
//!
//! ```text
//! from  cfa = sp+8
//! to    cfa = sp+16, rbx at cfa-16      DW_CFA_def_cfa_offset 16
//!                                       DW_CFA_offset rbx, 2
//! ```

use sotrim_isa::DwarfReg;

use crate::{Cfa, Row, Rule};

const OFFSET: u8 = 0x80;
const RESTORE: u8 = 0xc0;
const OFFSET_EXTENDED: u8 = 0x05;
const RESTORE_EXTENDED: u8 = 0x06;
const UNDEFINED: u8 = 0x07;
const SAME_VALUE: u8 = 0x08;
const REGISTER: u8 = 0x09;
const DEF_CFA: u8 = 0x0c;
const DEF_CFA_REGISTER: u8 = 0x0d;
const DEF_CFA_OFFSET: u8 = 0x0e;
const DEF_CFA_EXPRESSION: u8 = 0x0f;
const EXPRESSION: u8 = 0x10;
const OFFSET_EXTENDED_SF: u8 = 0x11;
const DEF_CFA_SF: u8 = 0x12;
const DEF_CFA_OFFSET_SF: u8 = 0x13;
const VAL_OFFSET_SF: u8 = 0x15;
const VAL_EXPRESSION: u8 = 0x16;
const NEGATE_RA_STATE: u8 = 0x2d;
/// Registers below this fit in the low bits of an opcode.
const SHORT_REGISTERS: u16 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CfiInstruction<'a> {
    /// The return address becomes signed, or stops being so.
    NegateRaState,
    DefCfa(DwarfReg, i64),
    DefCfaRegister(DwarfReg),
    DefCfaOffset(i64),
    DefCfaExpression(&'a [u8]),
    /// The register has the caller's value again.
    ClearRule(DwarfReg),
    SetRule(DwarfReg, &'a Rule),
}

impl Row {
    /// The instructions that set up this row in a CIE.
    pub fn cfi(&self) -> impl Iterator<Item = CfiInstruction<'_>> {
        let rules = self
            .rules
            .iter()
            .map(|(reg, rule)| CfiInstruction::SetRule(*reg, rule));
        std::iter::once(define_cfa(&self.cfa)).chain(rules)
    }

    /// The fewest instructions that turn this row into `to`.
    pub fn cfi_to<'a>(&'a self, to: &'a Row) -> impl Iterator<Item = CfiInstruction<'a>> {
        let signing = (self.return_address_signed != to.return_address_signed)
            .then_some(CfiInstruction::NegateRaState);
        let cfa = match (&self.cfa, &to.cfa) {
            (old, new) if old == new => None,
            (Cfa::Offset { offset: old, .. }, Cfa::Offset { base, offset }) if old == offset => {
                Some(CfiInstruction::DefCfaRegister(*base))
            }
            (Cfa::Offset { base: old, .. }, Cfa::Offset { base, offset }) if old == base => {
                Some(CfiInstruction::DefCfaOffset(*offset))
            }
            (_, new) => Some(define_cfa(new)),
        };
        let cleared = self.rules.iter().filter(|(reg, _)| to.rule(*reg).is_none());
        let set = to
            .rules
            .iter()
            .filter(|(reg, rule)| self.rule(*reg) != Some(rule));
        (signing.into_iter().chain(cfa))
            .chain(cleared.map(|(reg, _)| CfiInstruction::ClearRule(*reg)))
            .chain(set.map(|(reg, rule)| CfiInstruction::SetRule(*reg, rule)))
    }
}

fn define_cfa(cfa: &Cfa) -> CfiInstruction<'_> {
    match cfa {
        Cfa::Offset { base, offset } => CfiInstruction::DefCfa(*base, *offset),
        Cfa::Expression(expression) => CfiInstruction::DefCfaExpression(expression),
    }
}

impl CfiInstruction<'_> {
    /// Its size in a small frame with low register numbers. The exact size depends on the CIE,
    /// which the writer chooses only once the passes are done.
    pub fn typical_size(self) -> u32 {
        let offset_size = |offset: i64| if offset < 128 { 1 } else { 2 };
        match self {
            CfiInstruction::NegateRaState | CfiInstruction::ClearRule(_) => 1,
            CfiInstruction::DefCfa(_, offset) => 2 + offset_size(offset),
            CfiInstruction::DefCfaRegister(_) => 2,
            CfiInstruction::DefCfaOffset(offset) => 1 + offset_size(offset),
            CfiInstruction::DefCfaExpression(expression) => 2 + expression.len() as u32,
            CfiInstruction::SetRule(_, Rule::Undefined | Rule::At(_)) => 2,
            CfiInstruction::SetRule(_, Rule::Is(_) | Rule::In(_)) => 3,
            CfiInstruction::SetRule(
                _,
                Rule::AtExpression(expression) | Rule::IsExpression(expression),
            ) => 3 + expression.len() as u32,
        }
    }

    /// Appends its shortest form. `cie` is the row that the CIE sets up, and `data_alignment` is
    /// the CIE's factor for offsets, which is negative and divides every offset that needs it.
    pub fn encode(self, cie: &Row, data_alignment: i64, out: &mut Vec<u8>) {
        match self {
            CfiInstruction::NegateRaState => out.push(NEGATE_RA_STATE),
            CfiInstruction::DefCfaRegister(base) => put_register(out, DEF_CFA_REGISTER, base),
            CfiInstruction::DefCfa(base, offset) if is_better_factored(offset, data_alignment) => {
                put_register(out, DEF_CFA_SF, base);
                put_sleb(out, offset / data_alignment);
            }
            CfiInstruction::DefCfa(base, offset) => {
                put_register(out, DEF_CFA, base);
                put_uleb(out, offset as u64);
            }
            CfiInstruction::DefCfaOffset(offset) if is_better_factored(offset, data_alignment) => {
                out.push(DEF_CFA_OFFSET_SF);
                put_sleb(out, offset / data_alignment);
            }
            CfiInstruction::DefCfaOffset(offset) => {
                out.push(DEF_CFA_OFFSET);
                put_uleb(out, offset as u64);
            }
            CfiInstruction::DefCfaExpression(expression) => {
                out.push(DEF_CFA_EXPRESSION);
                put_block(out, expression);
            }
            // `DW_CFA_restore` goes back to the CIE's rule, so it clears only a register that has
            // none there.
            CfiInstruction::ClearRule(reg) if cie.rule(reg).is_some() => {
                put_register(out, SAME_VALUE, reg)
            }
            CfiInstruction::ClearRule(reg) => {
                put_short_register(out, [RESTORE, RESTORE_EXTENDED], reg)
            }
            CfiInstruction::SetRule(reg, rule) => put_rule(out, reg, rule, data_alignment),
        }
    }
}

/// Only the factored form of a CFA offset can be negative. It is also shorter for some offsets.
fn is_better_factored(offset: i64, data_alignment: i64) -> bool {
    let factored = offset / data_alignment;
    let factored_bits = if factored < 0 {
        65 - factored.leading_ones()
    } else {
        65 - factored.leading_zeros()
    };
    let plain_bits = 64 - (offset | 1).leading_zeros();
    offset < 0
        || (offset % data_alignment == 0 && factored_bits.div_ceil(7) < plain_bits.div_ceil(7))
}

fn put_rule(out: &mut Vec<u8>, reg: DwarfReg, rule: &Rule, data_alignment: i64) {
    match rule {
        Rule::Undefined => put_register(out, UNDEFINED, reg),
        Rule::At(offset @ ..=0) => {
            put_short_register(out, [OFFSET, OFFSET_EXTENDED], reg);
            put_uleb(out, (offset / data_alignment) as u64);
        }
        Rule::At(offset) => {
            put_register(out, OFFSET_EXTENDED_SF, reg);
            put_sleb(out, offset / data_alignment);
        }
        Rule::Is(offset) => {
            put_register(out, VAL_OFFSET_SF, reg);
            put_sleb(out, offset / data_alignment);
        }
        Rule::In(other) => {
            put_register(out, REGISTER, reg);
            put_uleb(out, other.0.into());
        }
        Rule::AtExpression(expression) => {
            put_register(out, EXPRESSION, reg);
            put_block(out, expression);
        }
        Rule::IsExpression(expression) => {
            put_register(out, VAL_EXPRESSION, reg);
            put_block(out, expression);
        }
    }
}

fn put_register(out: &mut Vec<u8>, opcode: u8, reg: DwarfReg) {
    out.push(opcode);
    put_uleb(out, reg.0.into());
}

/// For an instruction that has a short form, with the register in its opcode.
fn put_short_register(out: &mut Vec<u8>, [short, long]: [u8; 2], reg: DwarfReg) {
    if reg.0 < SHORT_REGISTERS {
        out.push(short | reg.0 as u8)
    } else {
        put_register(out, long, reg)
    }
}

fn put_block(out: &mut Vec<u8>, bytes: &[u8]) {
    put_uleb(out, bytes.len() as u64);
    out.extend(bytes);
}

fn put_uleb(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_sleb(out: &mut Vec<u8>, mut value: i64) {
    while !(-0x40..0x40).contains(&value) {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8 & 0x7f);
}

#[cfg(test)]
mod tests {
    use super::*;

    const REG: DwarfReg = DwarfReg(3);

    fn encoded(instruction: CfiInstruction) -> Vec<u8> {
        let cie = Row {
            cfa: Cfa::Offset {
                base: REG,
                offset: 0,
            },
            rules: Vec::new(),
            return_address_signed: false,
        };
        let mut out = Vec::new();
        instruction.encode(&cie, -8, &mut out);
        out
    }

    #[test]
    fn the_typical_size_is_exact_in_a_small_frame() {
        use CfiInstruction::*;
        let rules = [
            Rule::Undefined,
            Rule::At(-16),
            Rule::Is(8),
            Rule::In(REG),
            Rule::AtExpression(vec![1, 2]),
        ];
        let others = [
            NegateRaState,
            DefCfa(REG, 16),
            DefCfaRegister(REG),
            DefCfaOffset(120),
            DefCfaExpression(&[1]),
            ClearRule(REG),
        ];
        for instruction in rules.iter().map(|rule| SetRule(REG, rule)).chain(others) {
            assert_eq!(
                encoded(instruction).len() as u32,
                instruction.typical_size(),
                "{instruction:?}"
            );
        }
    }

    #[test]
    fn an_offset_is_factored_only_where_that_is_shorter_or_needed() {
        for offset in (-64..70_000).step_by(8) {
            let (mut plain, mut factored) = (vec![DEF_CFA_OFFSET], vec![DEF_CFA_OFFSET_SF]);
            put_uleb(&mut plain, offset as u64);
            put_sleb(&mut factored, offset / -8);
            let expected = if factored.len() < plain.len() {
                factored
            } else {
                plain
            };
            assert_eq!(
                encoded(CfiInstruction::DefCfaOffset(offset)),
                expected,
                "{offset}"
            );
        }
    }
}
