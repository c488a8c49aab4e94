//! Finds the cases of a jump table among the code, and so its size.
//!
//! The comparison before the jump bounds the index. Without one, the table ends at the first of its
//! own cases, or at anything else that is known.

use super::super::Arm;
use super::super::effects::general;
use super::super::insn::{Access, Alu, AluOp, Body, Insn, Offset, Operand2, PC, Shifted};
use super::super::sequence::read_one;
use super::marks::Marks;
use super::tagged;
use super::trace::{Event, Placed, Trace};
use crate::nzcv::{ALWAYS, NZCV};

/// In bytes.
const LONGEST_ROW: u64 = 1024;
const CARRY_SET: u32 = 2;
const HIGHER: u32 = 8;
const LOWER_OR_SAME: u32 = 9;

/// What the instructions just before a jump show.
#[derive(Default)]
pub(super) struct Recent {
    /// The register and the constant that the flags compare.
    compared: Option<(u32, u32)>,
    /// How many values each register can have.
    counts: [Option<u64>; 16],
    /// The last index that was scaled to words: how many values it has, and whether it was added
    /// rather than used in a load.
    scaled: Option<(Option<u64>, bool)>,
    /// A bit for each register that holds the sum of two.
    sums: u16,
    /// For each register: the label that an `adr` gave it, if only registers were added since.
    labels: [Option<u64>; 16],
    /// Whether an address was given the tag of Thumb code.
    pub has_tagged: bool,
}

impl Recent {
    pub fn is_sum(&self, reg: u32) -> bool {
        self.sums >> reg & 1 == 1
    }

    pub fn note(&mut self, placed: &Placed) {
        let insn = &placed.insn;
        let label = match insn.body {
            Body::Alu(Alu {
                op: AluOp::Add | AluOp::Sub,
                rn,
                source: Operand2::Shifted(_),
                ..
            }) => self.labels[rn as usize],
            _ => placed.address_formed().map(|(_, label)| label),
        };
        let (mut count, mut is_sum) = (None, false);
        let by_four = |index: Shifted| {
            (index == Shifted::left(index.rm, 2)).then(|| self.counts[index.rm as usize])
        };
        match (insn.body, self.compared) {
            (Body::Jump(_), Some((reg, most))) if matches!(insn.condition, HIGHER | CARRY_SET) => {
                self.counts[reg as usize] =
                    Some(u64::from(most) + u64::from(insn.condition == HIGHER));
            }
            (
                Body::Access(Access {
                    offset: Offset::Register { index, .. },
                    ..
                }),
                _,
            ) => {
                self.scaled = by_four(index).map(|count| (count, false)).or(self.scaled);
            }
            (
                Body::Alu(Alu {
                    op: AluOp::Add,
                    source: Operand2::Shifted(index),
                    ..
                }),
                _,
            ) => {
                self.scaled = by_four(index).map(|count| (count, true)).or(self.scaled);
                is_sum = true;
            }
            (
                Body::Alu(Alu {
                    op: AluOp::Mov,
                    source,
                    ..
                }),
                _,
            ) if insn.condition == ALWAYS => {
                count = source.plain().and_then(|reg| self.counts[reg as usize]);
                is_sum = source.plain().is_some_and(|reg| self.is_sum(reg));
            }
            (
                Body::Alu(Alu {
                    op: AluOp::Orr,
                    rn,
                    source,
                    ..
                }),
                _,
            ) if source.value() == Some(1) => {
                (self.has_tagged, is_sum) = (true, self.is_sum(rn));
            }
            _ => {}
        }
        let writes = insn.body.effects().writes;
        if writes.intersects(NZCV)
            || self
                .compared
                .is_some_and(|(reg, _)| writes.contains(general(reg)))
        {
            self.compared = None;
        }
        for reg in (0..15).filter(|&reg| writes.contains(general(reg))) {
            self.counts[reg as usize] = count;
            self.labels[reg as usize] = label;
            self.sums = self.sums & !(1 << reg) | u16::from(is_sum) << reg;
        }
        if let (
            Body::Alu(Alu {
                op: AluOp::Cmp,
                rn,
                source,
                ..
            }),
            ALWAYS,
        ) = (insn.body, insn.condition)
        {
            self.compared = source.value().map(|most| (rn, most));
        }
    }
}

impl Trace<'_> {
    /// Follows an indirect jump if it goes through a table. Returns whether it does.
    pub(super) fn dispatch(&mut self, jump: &Placed, recent: &Recent) -> bool {
        // The table follows its jump, and an `adr` has named it.
        let named = [jump.end, jump.end.next_multiple_of(4)]
            .into_iter()
            .find(|&at| self.map.has(at, Marks::NAMED) && !self.map.has(at, Marks::ENTRY));
        match (jump.insn.body, named, recent.scaled) {
            (Body::Table { rm, .. }, ..) if jump.arm == Arm::A32 => {
                let compared = recent
                    .compared
                    .filter(|&(reg, _)| reg == rm && jump.insn.condition == LOWER_OR_SAME);
                let count = compared.map(|(_, most)| u64::from(most) + 1);
                self.branches(jump, jump.pc(), count.or(recent.counts[rm as usize]))
            }
            (Body::Table { rm, halves }, ..) => self.entries(
                jump,
                jump.pc(),
                1 << u32::from(halves),
                recent.counts[rm as usize],
            ),
            (Body::TableAt { rm, halves, .. }, Some(table), _) => self.entries(
                jump,
                table,
                1 << u32::from(halves),
                recent.counts[rm as usize],
            ),
            (Body::Through { .. } | Body::Alu(_), Some(table), Some((count, true))) => {
                self.branches(jump, table, count)
            }
            (Body::Through { rm, .. }, Some(table), Some((count, false))) if recent.is_sum(rm) => {
                self.entries(jump, table, 4, count)
            }
            (Body::Alu(_), Some(table), Some((count, false))) => {
                self.entries(jump, table, 4, count)
            }
            _ => false,
        }
    }

    /// Follows a jump to a label plus some steps, as into the unrolled loop of a division routine.
    /// Returns whether it is one.
    pub(super) fn jump_into_row(&mut self, jump: &Placed, recent: &Recent) -> bool {
        let label = match jump.insn.body {
            Body::Through { rm, .. } => recent.labels[rm as usize],
            Body::Alu(Alu {
                op: AluOp::Mov,
                source,
                ..
            }) => source.plain().and_then(|rm| recent.labels[rm as usize]),
            Body::Table { .. }
            | Body::Alu(Alu {
                op: AluOp::Add,
                rn: PC,
                ..
            }) if jump.arm == Arm::A32 => Some(jump.pc()),
            _ => None,
        };
        let Some(label) = label.filter(|label| (jump.end..jump.end + LONGEST_ROW).contains(label))
        else {
            return false;
        };
        self.events.extend([
            Event::Table(label),
            Event::Tie(jump.at, label & !1),
            Event::JumpsIntoRow(jump.at),
        ]);
        self.reach(tagged(label & !1, jump.arm));
        self.reach(tagged(
            self.map.past_padding(jump.end).min(label & !1),
            jump.arm,
        ));
        true
    }

    /// A row of jumps of four bytes each.
    fn branches(&mut self, jump: &Placed, table: u64, count: Option<u64>) -> bool {
        let is_jump = |&at: &u64| {
            let read = read_one(jump.arm, self.map.bytes_from(at), None);
            matches!(
                read,
                Ok((
                    Insn {
                        condition: ALWAYS,
                        body: Body::Jump(_)
                    },
                    4
                ))
            ) && !self.map.has(at, Marks::ENTRY)
        };
        let places = (0..count.unwrap_or(u64::MAX)).map(|index| table + 4 * index);
        let cases: Vec<u64> = places.take_while(is_jump).collect();
        if cases.is_empty() || count.is_some_and(|count| count != cases.len() as u64) {
            return false;
        }
        self.events.push(Event::Table(table));
        for case in cases {
            self.events.push(Event::Tie(jump.at, case));
            self.reach(tagged(case, jump.arm));
        }
        true
    }

    /// Words count bytes from the table, and narrower entries count halfwords from the PC.
    fn entries(&mut self, jump: &Placed, table: u64, size: u64, count: Option<u64>) -> bool {
        let others = Marks::EXPLAINED | Marks::ENTRY | Marks::OUTSIDE;
        let (mut at, mut cases) = (table, Vec::new());
        let mut end = count.map_or(u64::MAX, |count| table + count * size);
        while at + size <= end && !self.map.has_in(at..at + size, others) {
            let Some(entry) = self.map.number(at, size) else {
                break;
            };
            let case = match size {
                4 => table.wrapping_add_signed((entry as i32).into()) & !1,
                _ => jump.pc() + 2 * u64::from(entry),
            };
            // Padding leads into the table itself.
            if (table..at + size).contains(&case) || !self.map.holds(case.wrapping_sub(1)) {
                break;
            }
            if case > table {
                end = end.min(case);
            }
            cases.push(case);
            at += size;
        }
        if cases.is_empty() {
            return false;
        }
        self.data(jump.at, table..at);
        self.events.push(Event::Table(table));
        for case in cases {
            self.events.push(Event::Case(jump.at, case));
            self.reach(tagged(case, jump.arm));
        }
        true
    }
}
