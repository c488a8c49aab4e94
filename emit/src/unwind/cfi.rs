//! The call-frame instructions of one FDE.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::rows::{CfiRows, ChangeSizes};
use super::walk::{RowPoint, ThrowOutcome, ThrowSite};
use crate::elf::Put;

const NOP: u8 = 0x00;
const ADVANCE: u64 = 0x40;
const ADVANCE_1: u64 = 0x02;
const ADVANCE_2: u64 = 0x03;
const ADVANCE_4: u64 = 0x04;
const REMEMBER_STATE: u64 = 0x0a;
const RESTORE_STATE: u64 = 0x0b;
const ARGS_SIZE: u64 = 0x2e;

/// LLVM's unwinder takes stack for every `DW_CFA_remember_state` that it passes, and never gives it
/// back.
pub const MOST_REMEMBERED: usize = 8;
/// How many changes back a row worth recalling is looked for.
const RECALL_WINDOW: usize = 40;
/// Remembering and restoring take a byte each.
const RECALL_SIZE: u32 = 2;

/// A change that starts with `DW_CFA_restore_state`, from the row that was remembered at an earlier
/// point.
#[derive(Clone, Copy, Debug)]
pub struct Recall {
    pub from: usize,
    pub gain: u32,
}

pub fn advance_size(distance: u64) -> u32 {
    match distance {
        0..0x40 => 1,
        0x40..0x100 => 2,
        0x100..0x1_0000 => 3,
        _ => 5,
    }
}

/// Chooses up to `most` recalls, largest gain first. They never overlap: compilers remember one row
/// at a time, and some unwinders have room for no more.
pub fn choose_recalls(
    costs: &mut ChangeSizes,
    points: &[RowPoint],
    most: usize,
) -> Vec<Option<Recall>> {
    let mut recalls = vec![None; points.len()];
    // Whether a row is remembered on the way from each point to the next.
    let mut busy = vec![false; points.len()];
    let mut best = |to: usize, busy: &[bool]| {
        let direct = costs
            .of(points[to - 1].row, points[to].row)
            .saturating_sub(RECALL_SIZE);
        let mut best = Recall { from: to, gain: 0 };
        for from in (0..to)
            .rev()
            .take(RECALL_WINDOW)
            .take_while(|&from| !busy[from])
        {
            if best.gain == direct {
                break;
            }
            let gain = direct.saturating_sub(costs.of(points[from].row, points[to].row));
            if gain > best.gain {
                best = Recall { from, gain };
            }
        }
        (best.gain > 0).then_some(best)
    };
    // A choice can only lower the gains of the others, so each is checked again when it reaches the
    // top of the heap.
    let candidates = (1..points.len()).filter_map(|to| Some((best(to, &busy)?.gain, Reverse(to))));
    let mut candidates: BinaryHeap<_> = candidates.collect();
    let mut chosen = 0;
    while chosen < most
        && let Some((hoped, Reverse(to))) = candidates.pop()
    {
        match best(to, &busy) {
            Some(recall) if recall.gain >= hoped => {
                recalls[to] = Some(recall);
                busy[recall.from..to].fill(true);
                chosen += 1;
            }
            Some(recall) => candidates.push((recall.gain, Reverse(to))),
            None => {}
        }
    }
    recalls
}

/// The entry row at the start, and then only the points where the row has to change.
fn changes(rows: &CfiRows, points: &[RowPoint]) -> Vec<RowPoint> {
    let start = points[0].at;
    let mut changes = vec![RowPoint {
        earliest: start,
        row: rows.entry,
        ..points[0]
    }];
    for (index, point) in points.iter().enumerate() {
        let needless = points
            .get(index + 1)
            .is_some_and(|next| next.row != point.row && next.earliest <= point.at);
        if !needless && changes.last().is_some_and(|last| last.row != point.row) {
            changes.push(RowPoint {
                earliest: point.earliest.max(start),
                ..*point
            });
        }
    }
    changes
}

struct CfiEncoder<'a> {
    rows: &'a CfiRows,
    bytes: Vec<u8>,
    location: u64,
    /// `None` where unwinders disagree, since only some restore it along with a row.
    args_size: Option<u16>,
    /// The end of the last call with a landing pad.
    args_needed_until: u64,
}

impl CfiEncoder<'_> {
    /// Moves as far between the bounds as the shortest instruction goes.
    fn advance(&mut self, earliest: u64, latest: u64) {
        if earliest <= self.location {
            return;
        }
        let unit = self.rows.code_alignment;
        let (least, most) = (
            (earliest - self.location) / unit,
            (latest - self.location) / unit,
        );
        let (opcode, size, reach) = match advance_size(least) {
            1 => (ADVANCE, 0, 0x3f),
            2 => (ADVANCE_1, 1, 0xff),
            3 => (ADVANCE_2, 2, 0xffff),
            _ => (ADVANCE_4, 4, u64::MAX),
        };
        let distance = most.min(reach);
        self.bytes
            .put(1, if size == 0 { opcode | distance } else { opcode });
        self.bytes.put(size, distance);
        self.location += distance * unit;
    }

    fn prepare_call(&mut self, site: &ThrowSite) {
        let ThrowOutcome::Land { args_size, .. } = site.outcome else {
            return;
        };
        if self.args_size != Some(args_size) {
            self.args_size = Some(args_size);
            self.advance(self.args_needed_until, site.start);
            self.bytes.put(1, ARGS_SIZE);
            self.bytes.put_uleb(args_size.into());
        }
        self.args_needed_until = site.end;
    }
}

pub fn encode(rows: &CfiRows, points: &[RowPoint], sites: &[ThrowSite]) -> Vec<u8> {
    let changes = changes(rows, points);
    let recalls = choose_recalls(&mut ChangeSizes::new(rows), &changes, MOST_REMEMBERED);
    let location = changes[0].at;
    let mut out = CfiEncoder {
        rows,
        bytes: Vec::new(),
        location,
        args_size: Some(0),
        args_needed_until: location,
    };
    let mut sites = sites.iter().peekable();
    let mut remembered_args = None;
    for (index, change) in changes.iter().enumerate() {
        while let Some(site) = sites.next_if(|site| site.start < change.at) {
            out.prepare_call(site);
        }
        out.advance(change.earliest.max(out.args_needed_until), change.at);
        let from = recalls[index].map_or(index.saturating_sub(1), |recall| recall.from);
        if recalls[index].is_some() {
            out.bytes.put(1, RESTORE_STATE);
            out.args_size = out.args_size.filter(|&now| Some(now) == remembered_args);
        }
        rows.change(changes[from].row, change.row, &mut out.bytes);
        if recalls[index..]
            .iter()
            .take(RECALL_WINDOW + 1)
            .flatten()
            .any(|recall| recall.from == index)
        {
            out.bytes.put(1, REMEMBER_STATE);
            remembered_args = out.args_size;
        }
    }
    for site in sites {
        out.prepare_call(site);
    }
    out.bytes
}

/// What must follow the instructions of an FDE. If the last is `DW_CFA_restore_state`, Android's
/// unwinder caches the row as holding from where it was remembered, and then misreads the frames in
/// between. An operand of the same value only costs the byte.
pub fn ending(instructions: &[u8]) -> Option<u8> {
    instructions
        .ends_with(&[RESTORE_STATE as u8])
        .then_some(NOP)
}

/// `instructions` without the no-ops that pad them. Zeros are also operands, so each instruction
/// has to be read.
pub fn without_padding(instructions: &[u8]) -> &[u8] {
    let (mut position, mut end) = (0, 0);
    while let Some(&opcode) = instructions.get(position) {
        // Fixed bytes, then LEB128 numbers. Rare instructions are not worth knowing.
        let (fixed, numbers) = match opcode {
            0x00 | 0x0a | 0x0b | 0x2d | 0x40..0x80 | 0xc0.. => (0, 0),
            0x02..=0x04 => (1 << (opcode - 2), 0),
            0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e | 0x80..0xc0 => (0, 1),
            0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => (0, 2),
            _ => return instructions,
        };
        position += 1 + fixed;
        for _ in 0..numbers {
            position += 1 + instructions
                .iter()
                .skip(position)
                .take_while(|&&byte| byte >= 0x80)
                .count();
        }
        if opcode != 0 {
            end = position;
        }
    }
    instructions.get(..end).unwrap_or(instructions)
}
