//! Addresses that are made in two steps: a distance, and an anchor that adds the PC to it.
//!
//! The distance means nothing to any other instruction. So the anchor makes the whole address, and
//! the instructions that brought the distance go.

use super::super::insn::{Access, Alu, AluOp, Body, Indexing, Offset, PC, SP};
use super::graph::Predecessors;
use super::{Disposition, Field, FunctionReader, ReadOperand, UnreadableCode};
use crate::nzcv::ALWAYS;
use crate::{Base, Fixup};

/// The register that an instruction adds to the PC.
pub(in crate::arm) fn distance_register(body: &Body) -> Option<u32> {
    let reg = match *body {
        Body::Alu(Alu {
            op: AluOp::Add,
            flags: false,
            rd,
            rn,
            source,
        }) if rd != PC => match (rn, source.plain()?) {
            (PC, reg) | (reg, PC) => reg,
            _ => return None,
        },
        Body::Access(Access {
            rn: PC,
            offset:
                Offset::Register {
                    index,
                    subtract: false,
                },
            indexing: Indexing::None,
            ..
        }) => index.plain()?,
        _ => return None,
    };
    (reg != PC && reg != SP).then_some(reg)
}

impl FunctionReader<'_> {
    pub(super) fn bind_anchors(&mut self, graph: &Predecessors) -> Result<(), UnreadableCode> {
        for index in 0..self.nodes.len() {
            if let Some(reg) = distance_register(&self.nodes[index].insn.body) {
                self.bind(graph, index, reg)
                    .ok_or(self.nodes[index].unknown())?;
            }
        }
        Ok(())
    }

    fn bind(&mut self, graph: &Predecessors, anchor: usize, reg: u32) -> Option<()> {
        let origins = graph.origins(&self.nodes, anchor, reg)?;
        let pc = self.nodes[anchor].pc();
        let operands = origins
            .sources
            .iter()
            .map(|&source| self.distance(graph, source, pc))
            .collect::<Option<Vec<_>>>()?;
        let operand = operands.first()?.clone();
        if let ReadOperand::Relocated(_) = operand {
            for index in origins.moves {
                self.nodes[index].disposition = Disposition::Drop;
            }
        }
        for other in operands.iter().filter(|&other| *other != operand) {
            let (&ReadOperand::Relocated(one), &ReadOperand::Relocated(other)) = (&operand, other)
            else {
                return None;
            };
            self.alike.push((one, other));
        }
        let (arm, insn) = (self.nodes[anchor].arm, self.nodes[anchor].insn);
        let address = |rd| {
            Some((
                arm.make(Alu::sum(rd, PC, 0), Some(Field::Address))?,
                operand.clone(),
            ))
        };
        let load = |rt| {
            Some((
                arm.make(Body::load(rt, PC, 0), Some(Field::Load))?,
                operand.clone(),
            ))
        };
        let loads_through = |reg| {
            let Some(next) = self.nodes.get(anchor + 1) else {
                return false;
            };
            insn.condition == ALWAYS
                && !graph.is_label(anchor + 1)
                && next.insn == Body::load(reg, reg, 0).into()
        };
        self.nodes[anchor].disposition = Disposition::Replace(match insn.body {
            Body::Alu(Alu { rd, .. }) if loads_through(rd) => {
                self.nodes[anchor + 1].disposition = Disposition::Drop;
                vec![load(rd)?]
            }
            Body::Alu(Alu { rd, .. }) => vec![address(rd)?],
            Body::Access(Access {
                load: true,
                size: 4,
                rt,
                ..
            }) => vec![load(rt)?],
            Body::Access(access) => {
                let through = Body::Access(Access {
                    rn: reg,
                    offset: Offset::Constant(0),
                    ..access
                });
                vec![address(reg)?, (arm.make(through, None)?, ReadOperand::None)]
            }
            _ => return None,
        });
        Some(())
    }

    /// What the value that `source` sets leads to from `pc`.
    fn distance(&mut self, graph: &Predecessors, source: usize, pc: i64) -> Option<ReadOperand> {
        let node = &self.nodes[source];
        let local = |distance: u32| ReadOperand::Local(pc + i64::from(distance as i32));
        match (node.insn.body, node.names()) {
            (Body::Access(Access { size: 4, .. }), Some((Field::Load, place))) => {
                if let Some(distance) = self.number(place, 4) {
                    return Some(local(distance as u32));
                }
                let word = self.literal(place, 4)?.start;
                self.consume(source, word, crate::Field::Word(4), pc)
            }
            (Body::Top { rd, value }, _) => {
                let low = graph.only_source(&self.nodes, source, rd)?;
                let (arm, top_at, low_at) = (node.arm, node.at, self.nodes[low].at);
                if self.relocation_at(top_at).is_some() {
                    self.consume(source, top_at, crate::Field::Arm(Field::High(arm)), pc)?;
                    return self.consume(low, low_at, crate::Field::Arm(Field::Low(arm)), pc);
                }
                let Body::Alu(low) = self.nodes[low].insn.body else {
                    return None;
                };
                Some(local(low.constant()? & 0xffff | value << 16))
            }
            _ => None,
        }
    }

    /// Gives the relocation at `offset` to the anchor that reads `pc`, and drops the instruction
    /// that used it.
    fn consume(
        &mut self,
        user: usize,
        offset: u32,
        field: crate::Field,
        pc: i64,
    ) -> Option<ReadOperand> {
        let (index, _) = self.relocation_at(offset).filter(|found| {
            found.1
                == Fixup {
                    field,
                    base: Base::Place,
                }
        })?;
        let bias = i32::try_from(pc - i64::from(offset)).ok()?;
        self.nodes[user].disposition = Disposition::Drop;
        (*self.biases[index].get_or_insert(bias) == bias).then_some(ReadOperand::Relocated(index))
    }
}
