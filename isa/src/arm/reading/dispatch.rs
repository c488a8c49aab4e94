//! The ways in which compilers jump through a table. Each becomes one jump that takes the index.
//!
//! A table in the code shows its own size: it is data up to the next instruction or literal, or a
//! row of branches.

use super::super::insn::{Access, Alu, AluOp, Body, Indexing, Offset, Operand2, PC, Shifted};
use super::graph::Predecessors;
use super::{Arm, Disposition, Field, FunctionReader, ReadOperand, UnreadableCode};
use crate::nzcv::ALWAYS;
use crate::{Base, Fixup};

/// A table's jump, and the register that holds its index there.
struct TableJump {
    index: u32,
    cases: Vec<usize>,
    /// The instructions that led from the index to the case. Each now passes the index on, or goes.
    steps: Vec<(usize, Option<(u32, u32)>)>,
}

impl FunctionReader<'_> {
    pub(super) fn find_tables(&mut self, graph: &mut Predecessors) -> Result<(), UnreadableCode> {
        let literals = self
            .nodes
            .iter()
            .filter_map(|node| node.names().filter(|(field, _)| *field != Field::Branch));
        let mut named: Vec<i64> = literals.map(|(_, place)| place).collect();
        named.sort_unstable();
        for jump in 0..self.nodes.len() {
            let Some(dispatch) = self.dispatch(graph, &named, jump) else {
                continue;
            };
            let (arm, unknown) = (self.nodes[jump].arm, self.nodes[jump].unknown());
            for (step, copy) in dispatch.steps {
                self.nodes[step].disposition = match copy.filter(|(to, from)| to != from) {
                    Some((to, from)) => Disposition::Replace(vec![(
                        arm.make(Body::copy(to, from), None).ok_or(unknown)?,
                        ReadOperand::None,
                    )]),
                    None => Disposition::Drop,
                };
            }
            let width = Fixup {
                field: crate::Field::TableWidth,
                base: Base::Zero,
            };
            let op = arm.make_all(
                &[Body::Table {
                    rm: dispatch.index,
                    halves: false,
                }
                .into()],
                None,
                Some(width),
            );
            let cases = dispatch
                .cases
                .iter()
                .map(|&case| self.nodes[case].start)
                .collect();
            let table = ReadOperand::Table {
                cases,
                is_branches: arm == Arm::A32,
            };
            self.nodes[jump].disposition = Disposition::Replace(vec![(op.ok_or(unknown)?, table)]);
            for case in dispatch.cases {
                graph.add(jump, case);
            }
        }
        Ok(())
    }

    fn dispatch(&mut self, graph: &Predecessors, named: &[i64], jump: usize) -> Option<TableJump> {
        let node = &self.nodes[jump];
        let direct = |index, cases| {
            Some(TableJump {
                index,
                cases,
                steps: Vec::new(),
            })
        };
        let (sum, target) = match node.insn.body {
            Body::Table { rm, .. } if node.arm == Arm::A32 => {
                return direct(rm, self.branches(node.pc())?);
            }
            Body::Table { rm, halves } => {
                return direct(
                    rm,
                    self.entries(named, node.pc(), node.pc(), 1 << u32::from(halves))?,
                );
            }
            Body::TableAt { rn, rm, halves } => {
                let (adr, place) = self.table_in(graph, jump, rn)?;
                let cases = self.entries(named, place, node.pc(), 1 << u32::from(halves))?;
                return Some(TableJump {
                    index: rm,
                    cases,
                    steps: vec![(adr, None)],
                });
            }
            Body::Alu(Alu {
                op: AluOp::Add,
                rd: PC,
                ..
            }) => (jump, None),
            Body::Through { link: false, rm } => {
                (graph.only_source(&self.nodes, jump, rm)?, Some(rm))
            }
            Body::Alu(Alu {
                op: AluOp::Mov,
                rd: PC,
                source,
                ..
            }) => (
                graph.only_source(&self.nodes, jump, source.plain()?)?,
                source.plain(),
            ),
            _ => return None,
        };
        let Body::Alu(Alu {
            op: AluOp::Add,
            flags: false,
            rn,
            source: Operand2::Shifted(added),
            ..
        }) = self.nodes[sum].insn.body
        else {
            return None;
        };
        let table = |user, reg| self.table_in(graph, user, reg);
        if added == Shifted::left(added.rm, 2) {
            let ((adr, place), target) = (table(sum, rn)?, target?);
            let steps = vec![(adr, None), (sum, Some((target, added.rm)))];
            return Some(TableJump {
                index: target,
                cases: self.branches(place)?,
                steps,
            });
        }
        // The sum of the table's address and a word from it.
        let (base, entry) = [(rn, added.plain()?), (added.rm, rn)]
            .into_iter()
            .find(|&(base, _)| table(sum, base).is_some())?;
        let (load, (adr, place)) = (
            graph.only_source(&self.nodes, sum, entry)?,
            table(sum, base)?,
        );
        let Body::Access(Access {
            size: 4,
            rn: from,
            offset:
                Offset::Register {
                    index,
                    subtract: false,
                },
            indexing: Indexing::None,
            ..
        }) = self.nodes[load].insn.body
        else {
            return None;
        };
        if index != Shifted::left(index.rm, 2) || table(load, from)?.1 != place {
            return None;
        }
        let steps = [
            (adr, None),
            (table(load, from)?.0, None),
            (load, Some((entry, index.rm))),
        ];
        let steps = steps
            .into_iter()
            .chain(target.map(|target| (sum, Some((target, entry)))))
            .collect();
        Some(TableJump {
            index: target.unwrap_or(entry),
            cases: self.entries(named, place, place, 4)?,
            steps,
        })
    }

    /// The `adr` whose result is in `reg` at the instruction `user`, and the place that it names.
    fn table_in(&self, graph: &Predecessors, user: usize, reg: u32) -> Option<(usize, i64)> {
        let [adr] = graph.origins(&self.nodes, user, reg)?.sources[..] else {
            return None;
        };
        self.nodes[adr]
            .names()
            .filter(|(field, _)| *field == Field::Address)
            .map(|(_, place)| (adr, place))
    }

    /// The row of four-byte branches that starts at `place`.
    fn branches(&self, place: i64) -> Option<Vec<usize>> {
        let first = self.node_at(place)?;
        let row = self.nodes[first..]
            .iter()
            .zip((place..).step_by(4))
            .take_while(|&(node, at)| {
                matches!(node.insn.body, Body::Jump(_))
                    && node.insn.condition == ALWAYS
                    && i64::from(node.end) == at + 4
            });
        let count = row.count();
        (count > 0).then(|| (first..first + count).collect())
    }

    /// The cases of the table of numbers at `place`. From `base`, words count bytes and narrower
    /// entries count halfwords.
    fn entries(&mut self, named: &[i64], place: i64, base: i64, size: u32) -> Option<Vec<usize>> {
        let data = self.data_from(place)?;
        let next_named = named
            .get(named.partition_point(|&other| other <= place))
            .map_or(i64::MAX, |&other| other);
        let end = next_named.min(data.end.min(self.next_relocation(data.start)).into());
        let mut targets = Vec::new();
        for at in (place..=end - i64::from(size)).step_by(size as usize) {
            let entry = self.number(at, size)?;
            targets.push(
                base + if size == 4 {
                    i64::from(entry as i32) & !1
                } else {
                    2 * entry as i64
                },
            );
        }
        // What leads to no instruction is padding at the end, or a case that the compiler knows
        // cannot happen.
        let last = targets
            .iter()
            .rposition(|&target| self.node_at(target).is_some())?;
        let any = self.node_at(targets[last])?;
        let is_nowhere = |target: i64| {
            target == self.source.bytes.end.into() || self.data_from(target).is_some()
        };
        let case = |&target: &i64| self.node_at(target).or(is_nowhere(target).then_some(any));
        let is_padding = (targets.len() - 1 - last) as u32 * size < 8;
        if !is_padding && targets[last..].iter().any(|target| case(target).is_none()) {
            return None;
        }
        targets[..=last].iter().map(case).collect()
    }
}
