//! What is known of each byte of the code, in a form that a failed trial can take back.

use std::ops::Range;

use crate::linked::Clues;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) struct Marks: u16 {
        /// It lies in no section of code.
        const OUTSIDE = 1;
        const CODE = 1 << 1;
        /// An instruction or an IT block starts here.
        const START = 1 << 2;
        const THUMB = 1 << 3;
        /// A literal, or an entry of a jump table.
        const DATA = 1 << 4;
        /// It is called, or is known to start a function.
        const ENTRY = 1 << 5;
        /// The instruction before it runs into it, or is a call that may return.
        const FOLLOWS = 1 << 6;
        /// It is known to be no instruction.
        const BARRED = 1 << 7;
        /// Something that looks like a load names it.
        const SUSPECT = 1 << 8;
        /// An entry of the exception index starts here.
        const BOUND = 1 << 9;
        /// Something has its address, and does not show that it is a function's.
        const NAMED = 1 << 10;

        const EXPLAINED = Marks::CODE.bits() | Marks::DATA.bits();
    }
}

/// Bytes that only fill: zeros, and lld's trap.
const FILL: [u8; 2] = [0, 0xd4];
/// Of either state.
const NO_OPS: [&[u8]; 5] = [
    &[0x00, 0xf0, 0x20, 0xe3],
    &[0x00, 0x00, 0xa0, 0xe1],
    &[0xaf, 0xf3, 0x00, 0x80],
    &[0x00, 0xbf],
    &[0xc0, 0x46],
];

pub(super) struct CodeMap {
    base: u64,
    bytes: Vec<u8>,
    marks: Vec<Marks>,
    /// Each mark that the open trials have changed, with what it was.
    undo: Vec<(usize, Marks)>,
    /// For each open trial, where its changes start.
    trials: Vec<usize>,
}

impl CodeMap {
    pub fn new(clues: &Clues) -> CodeMap {
        let base = clues.sections.first().map_or(0, |section| section.0);
        let (mut bytes, mut marks) = (Vec::new(), Vec::new());
        for &(address, code) in clues.sections {
            bytes.resize((address - base) as usize, 0);
            marks.resize(bytes.len(), Marks::OUTSIDE);
            bytes.extend(code);
            marks.resize(bytes.len(), Marks::empty());
        }
        CodeMap {
            base,
            bytes,
            marks,
            undo: Vec::new(),
            trials: Vec::new(),
        }
    }

    fn index(&self, address: u64) -> Option<usize> {
        usize::try_from(address.checked_sub(self.base)?)
            .ok()
            .filter(|&index| index < self.bytes.len())
    }

    pub fn at(&self, address: u64) -> Marks {
        self.index(address)
            .map_or(Marks::OUTSIDE, |index| self.marks[index])
    }

    pub fn has(&self, address: u64, any: Marks) -> bool {
        self.at(address).intersects(any)
    }

    pub fn has_in(&self, mut range: Range<u64>, any: Marks) -> bool {
        range.any(|address| self.has(address, any))
    }

    pub fn holds(&self, address: u64) -> bool {
        !self.has(address, Marks::OUTSIDE)
    }

    pub fn bytes_from(&self, address: u64) -> &[u8] {
        self.index(address)
            .map_or(&[], |index| &self.bytes[index..])
    }

    pub fn bytes(&self, range: Range<u64>) -> &[u8] {
        &self.bytes_from(range.start)[..(range.end - range.start) as usize]
    }

    pub fn number(&self, address: u64, size: u64) -> Option<u32> {
        let bytes = self.bytes_from(address).get(..size as usize)?;
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u32::from(byte)),
        )
    }

    pub fn add(&mut self, address: u64, marks: Marks) {
        let Some(index) = self.index(address) else {
            return;
        };
        if !self.trials.is_empty() {
            self.undo.push((index, self.marks[index]));
        }
        self.marks[index] |= marks;
    }

    pub fn add_to(&mut self, range: Range<u64>, marks: Marks) {
        for address in range {
            self.add(address, marks);
        }
    }

    pub fn start_trial(&mut self) {
        self.trials.push(self.undo.len());
    }

    pub fn end_trial(&mut self, keeps: bool) {
        let start = self.trials.pop().expect("a trial is open");
        if !keeps {
            for (index, marks) in self.undo.drain(start..).rev() {
                self.marks[index] = marks;
            }
        } else if self.trials.is_empty() {
            self.undo.clear();
        }
    }

    /// The size of the no-op at `address`, if there is one.
    pub fn no_op(&self, address: u64) -> Option<u64> {
        let bytes = self.bytes_from(address);
        NO_OPS
            .iter()
            .find(|code| bytes.starts_with(code))
            .map(|code| code.len() as u64)
    }

    /// Whether `size` bytes of fill are at `address`.
    pub fn is_fill(&self, address: u64, size: u64) -> bool {
        let bytes = self.bytes_from(address).get(..size as usize);
        self.no_op(address).is_none()
            && bytes
                .is_some_and(|bytes| FILL.iter().any(|&fill| bytes.iter().all(|&it| it == fill)))
    }

    /// The first address from `start` on that is not unexplained padding.
    pub fn past_padding(&self, start: u64) -> u64 {
        const OTHERS: Marks = Marks::EXPLAINED
            .union(Marks::OUTSIDE)
            .union(Marks::NAMED)
            .union(Marks::ENTRY);
        let mut at = start;
        loop {
            // A table of bytes may end in the middle of a halfword.
            let size = if at & 1 == 1 {
                Some(1)
            } else {
                // Half a word of zeros may start an instruction in ARM state.
                let is_whole = at & 2 != 0 || self.is_fill(at, 4) || self.has(at + 2, OTHERS);
                self.no_op(at)
                    .or((is_whole && self.is_fill(at, 2)).then_some(2))
            };
            match size.filter(|size| !self.has_in(at..at + size, OTHERS)) {
                Some(size) => at += size,
                None => return at,
            }
        }
    }
}
