//! Reads a function into instructions that do not depend on where they stand.
//!
//! Literals go into the instructions that load them. A literal and the later instruction that adds
//! the PC to it become one address. The several ways of jumping through a table become one. What an
//! IT block cannot hold in the model gets a branch around it.

mod anchors;
mod dispatch;
mod graph;
mod items;
mod linked;

use std::ops::Range;

use super::insn::{Access, Body, Indexing, Insn, Offset, PC};
use super::sequence::{block_conditions, read_one};
use super::{Arm, Field};
use crate::mixed::{FunctionBytes, MixedCode, ReadFunction, ReadInst, ReadOperand, UnreadableCode};
use crate::{Base, DecodeError, Fixup, Isa, Op, RegSet};
pub(super) use anchors::distance_register;
pub(super) use linked::read_linked;

/// What becomes of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Disposition {
    Keep,
    Drop,
    /// These run if the instruction's condition holds.
    Replace(Vec<(Op, ReadOperand)>),
}

struct PlacedInsn {
    /// Where it starts, with the `it` if it is the first in a block.
    start: u32,
    at: u32,
    end: u32,
    /// As [`FunctionBytes::phase`].
    phase: u8,
    arm: Arm,
    insn: Insn,
    /// How many of its IT block come after it.
    rest_of_block: Option<u8>,
    disposition: Disposition,
}

impl PlacedInsn {
    /// The value that it reads as the PC.
    fn pc(&self) -> i64 {
        i64::from(self.at) + i64::from(self.arm.pipeline())
    }

    /// The place that it names by a constant distance, and how.
    fn names(&self) -> Option<(Field, i64)> {
        let (field, distance) = match self.insn.body {
            Body::Access(Access {
                load: true,
                size: 8,
                rn: PC,
                offset: Offset::Constant(distance),
                indexing: Indexing::None,
                ..
            }) => (Field::Load, distance),
            body => body
                .without_distance()
                .map(|(_, field, distance)| (field, distance))?,
        };
        let aligns =
            field != Field::Branch || matches!(self.insn.body, Body::Call { exchange: true, .. });
        let excess = if aligns {
            (self.pc() + i64::from(self.phase)) & 3
        } else {
            0
        };
        Some((field, self.pc() - excess + i64::from(distance)))
    }

    fn unknown(&self) -> UnreadableCode {
        UnreadableCode::Instruction(DecodeError::Unknown, self.at)
    }
}

struct FunctionReader<'a> {
    source: &'a FunctionBytes<'a>,
    nodes: Vec<PlacedInsn>,
    data: Vec<Range<u32>>,
    /// The data that is explained: literals and tables.
    explained: Vec<Range<u32>>,
    /// `None` for a relocation that nothing has used.
    biases: Vec<Option<i32>>,
    alike: Vec<(usize, usize)>,
    constants: Vec<Range<u32>>,
}

impl MixedCode for Arm {
    fn read(&self, function: &FunctionBytes) -> Result<ReadFunction, UnreadableCode> {
        read(function)
    }

    fn is_padding(&self, bytes: &[u8]) -> bool {
        let is_padding_of = |arm: Arm| {
            let mut padding = vec![0; bytes.len()];
            arm.pad(&mut padding);
            padding == bytes
        };
        bytes.iter().all(|&byte| byte == 0) || is_padding_of(Arm::Thumb) || is_padding_of(Arm::A32)
    }
}

fn read(source: &FunctionBytes) -> Result<ReadFunction, UnreadableCode> {
    let mut reader = FunctionReader::new(source);
    reader.decode()?;
    let mut graph = graph::Predecessors::new(&reader);
    reader.find_tables(&mut graph)?;
    reader.bind_anchors(&graph)?;
    for index in 0..reader.nodes.len() {
        if reader.nodes[index].disposition == Disposition::Keep {
            reader.nodes[index].disposition = reader
                .disposition(index)
                .ok_or(reader.nodes[index].unknown())?;
        }
    }
    reader.check_data()?;
    let items = reader.items(&graph)?;
    let unused = |&(offset, fixup): &(u32, Fixup)| match fixup.field {
        crate::Field::None => Ok(0),
        _ => Err(UnreadableCode::Instruction(DecodeError::Relocation, offset)),
    };
    let biases = reader
        .biases
        .iter()
        .zip(source.relocations)
        .map(|(bias, relocation)| bias.map_or_else(|| unused(relocation), Ok));
    Ok(ReadFunction {
        insts: items,
        biases: biases.collect::<Result<_, _>>()?,
        alike: reader.alike,
        constants: reader.constants,
        has_data: !reader.data.is_empty(),
    })
}

impl<'a> FunctionReader<'a> {
    fn new(source: &'a FunctionBytes<'a>) -> FunctionReader<'a> {
        FunctionReader {
            source,
            nodes: Vec::new(),
            data: Vec::new(),
            explained: Vec::new(),
            biases: vec![None; source.relocations.len()],
            alike: Vec::new(),
            constants: Vec::new(),
        }
    }

    fn decode(&mut self) -> Result<(), UnreadableCode> {
        let FunctionBytes {
            mapping_symbols: states,
            bytes,
            ..
        } = self.source;
        let first = states
            .partition_point(|state| state.0 <= bytes.start)
            .checked_sub(1)
            .ok_or(UnreadableCode::Data)?;
        for (index, &(start, state)) in states
            .iter()
            .enumerate()
            .skip(first)
            .take_while(|(_, state)| state.0 < bytes.end)
        {
            let run = start.max(bytes.start)
                ..states
                    .get(index + 1)
                    .map_or(bytes.end, |next| next.0.min(bytes.end));
            match (state.and_then(Arm::of), self.data.last_mut()) {
                _ if run.is_empty() => {}
                (Some(arm), _) => self.decode_run(arm, run)?,
                (None, Some(last)) if last.end == run.start => last.end = run.end,
                (None, _) => self.data.push(run),
            }
        }
        Ok(())
    }

    fn decode_run(&mut self, arm: Arm, run: Range<u32>) -> Result<(), UnreadableCode> {
        let (mut start, mut at) = (run.start, run.start);
        // The conditions of the rest of an IT block, last first.
        let mut block: Vec<u32> = Vec::new();
        if !(at + self.source.phase).is_multiple_of(arm.nop().len() as u32)
            || self.nodes.last().is_some_and(|last| last.arm != arm)
        {
            return Err(UnreadableCode::Data);
        }
        while at < run.end || !block.is_empty() {
            let failed = |error| UnreadableCode::Instruction(error, at);
            let condition = block.pop();
            let (insn, len) = read_one(
                arm,
                &self.source.section[at as usize..run.end as usize],
                condition,
            )
            .map_err(failed)?;
            let end = at + len as u32;
            if let Body::IfThen(byte) = insn.body {
                block.extend(block_conditions(byte).map_err(failed)?);
                block.reverse();
            } else {
                let rest_of_block = condition.map(|_| block.len() as u8);
                self.nodes.push(PlacedInsn {
                    start,
                    at,
                    end,
                    phase: self.source.phase as u8,
                    arm,
                    insn,
                    rest_of_block,
                    disposition: Disposition::Keep,
                });
                start = end;
            }
            at = end;
        }
        Ok(())
    }

    fn node_at(&self, offset: i64) -> Option<usize> {
        self.nodes
            .binary_search_by_key(&offset, |node| node.start.into())
            .ok()
    }

    fn relocation_at(&self, offset: u32) -> Option<(usize, Fixup)> {
        let relocations = self.source.relocations;
        relocations
            .binary_search_by_key(&offset, |relocation| relocation.0)
            .ok()
            .map(|index| (index, relocations[index].1))
    }

    /// The offset of the first relocation from `offset` on, or else of the end.
    fn next_relocation(&self, offset: u32) -> u32 {
        let relocations = self.source.relocations;
        relocations
            .get(relocations.partition_point(|relocation| relocation.0 < offset))
            .map_or(u32::MAX, |next| next.0)
    }

    /// The data from `offset` to the next instruction.
    fn data_from(&self, offset: i64) -> Option<Range<u32>> {
        let offset = u32::try_from(offset).ok()?;
        let run = self
            .data
            .get(self.data.partition_point(|run| run.end <= offset))?;
        run.contains(&offset).then_some(offset..run.end)
    }

    fn is_literal(&self, place: i64) -> bool {
        self.data_from(place).is_some()
            && self
                .nodes
                .iter()
                .any(|node| node.names() == Some((Field::Load, place)))
    }

    /// A literal, which then counts as explained.
    fn literal(&mut self, offset: i64, size: u32) -> Option<Range<u32>> {
        let data = self
            .data_from(offset)
            .filter(|data| data.len() >= size as usize)?;
        self.explained.push(data.start..data.start + size);
        self.explained.last().cloned()
    }

    /// A literal that no relocation touches.
    fn number(&mut self, offset: i64, size: u32) -> Option<u64> {
        let bytes = self
            .literal(offset, size)
            .filter(|bytes| self.next_relocation(bytes.start.saturating_sub(3)) >= bytes.end)?;
        let bytes = &self.source.section[bytes.start as usize..bytes.end as usize];
        Some(
            bytes
                .iter()
                .rev()
                .fold(0, |value, &byte| value << 8 | u64::from(byte)),
        )
    }

    /// For an instruction that is part of no table jump and no address. `None` if it cannot move.
    fn disposition(&mut self, index: usize) -> Option<Disposition> {
        let node = &self.nodes[index];
        let Some((field, place)) = node.names() else {
            return Some(Disposition::Keep);
        };
        let (arm, at, body) = (node.arm, node.at, node.insn.body);
        let node_is_call = node.is_call();
        let plain = body.without_distance().map_or(body, |(plain, ..)| plain);
        let mut constant = |rd, place| {
            Some((
                arm.constant(rd, self.number(place, 4)? as u32, RegSet::EMPTY)?,
                ReadOperand::None,
            ))
        };
        Some(Disposition::Replace(match (field, body) {
            (Field::Load, Body::Access(pair @ Access { size: 8, .. })) => {
                vec![constant(pair.rt, place)?, constant(pair.rt2, place + 4)?]
            }
            (Field::Load, Body::Access(load)) => {
                vec![constant(load.rt, place).or_else(|| self.symbolic(arm, load.rt, place))?]
            }
            (Field::Load, Body::Vector { double, .. }) => {
                vec![(
                    arm.make_all(
                        &[plain.into()],
                        Some(self.number(place, 4 << u32::from(double))?),
                        None,
                    )?,
                    ReadOperand::None,
                )]
            }
            (Field::Address, _) => vec![(arm.make(plain, Some(field))?, self.address(place))],
            _ => {
                let changes = matches!(body, Body::Call { exchange: true, .. });
                let operand = match self.relocation_at(at) {
                    Some((
                        index,
                        Fixup {
                            field: crate::Field::Arm(field),
                            ..
                        },
                    )) if field.branch_state() == Some(arm) => {
                        self.biases[index] = Some(0);
                        ReadOperand::Relocated(index)
                    }
                    // The label of what cannot be reached has no code, and so may stand at a pool.
                    _ if !node_is_call && self.is_literal(place) => ReadOperand::Local(
                        i64::from(self.source.bytes.end) | i64::from(arm == Arm::Thumb),
                    ),
                    _ => ReadOperand::Local(place | i64::from((arm == Arm::Thumb) != changes)),
                };
                vec![(arm.make(plain, Some(field))?, operand)]
            }
        }))
    }

    /// The load of a literal that does not count from any instruction: an offset in the GOT or in
    /// thread-local data.
    fn symbolic(&mut self, arm: Arm, rd: u32, place: i64) -> Option<(Op, ReadOperand)> {
        let word = self.literal(place, 4)?;
        let (index, fixup) = self
            .relocation_at(word.start)
            .filter(|(_, fixup)| fixup.field == crate::Field::Word(4))?;
        let number = Fixup {
            field: crate::Field::Arm(Field::Number),
            ..fixup
        };
        self.biases[index] = Some(0);
        if fixup.base == Base::Place {
            return None;
        }
        let op = arm.make_all(&[Body::set(rd, 0).into()], None, Some(number))?;
        Some((op, ReadOperand::Relocated(index)))
    }

    /// Nothing says how much of a pool is read through its address, so all the numbers that follow
    /// are kept.
    fn address(&mut self, place: i64) -> ReadOperand {
        let Some(data) = self.data_from(place) else {
            return ReadOperand::Local(place);
        };
        let bytes = data.start..data.end.min(self.next_relocation(data.start));
        self.explained.push(bytes.clone());
        match self
            .constants
            .iter_mut()
            .find(|known| known.end == bytes.end)
        {
            Some(known) => known.start = known.start.min(bytes.start),
            None => self.constants.push(bytes),
        }
        ReadOperand::Constant(data.start)
    }

    /// Control must not run into data. After a call, only data that is all explained shows that it
    /// does not.
    fn check_data(&mut self) -> Result<(), UnreadableCode> {
        self.explained.sort_by_key(|bytes| bytes.start);
        for run in &self.data {
            let earlier = &self.nodes[..self.nodes.partition_point(|node| node.at < run.start)];
            let Some(last) = earlier.iter().rfind(|node| !self.is_padding(node)) else {
                return Err(UnreadableCode::Data);
            };
            let mut unexplained = run.start;
            let mut others = Vec::new();
            for bytes in self.explained.iter().skip(
                self.explained
                    .partition_point(|bytes| bytes.start < run.start),
            ) {
                if bytes.start >= run.end {
                    break;
                }
                others.extend(unexplained..bytes.start);
                unexplained = unexplained.max(bytes.end);
            }
            others.extend(unexplained..run.end);
            let is_filler = |&offset: &u32| {
                [0].iter()
                    .chain(last.arm.nop())
                    .any(|&byte| byte == self.source.section[offset as usize])
            };
            let is_pool = unexplained > run.start && others.iter().all(is_filler);
            if last.runs_on() && !(last.is_call() && is_pool) {
                return Err(UnreadableCode::Data);
            }
        }
        Ok(())
    }

    fn is_padding(&self, node: &PlacedInsn) -> bool {
        node.arm
            .is_filler(&self.source.section[node.start as usize..node.end as usize])
    }
}
