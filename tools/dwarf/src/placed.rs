//! The output's code, instruction by instruction, with what each stands for.

use std::ops::Range;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{BlockId, DataId, DescentId, Origin, Program, Role, Roles, Trace, Unwind};
use sotrim_emit::{BlockExit, Layout, Span};
use sotrim_isa::Op;

use crate::original::Original;
use crate::sharing::{self, Certainty, Run};
use crate::source::SourceIndex;
use crate::stack::{Offsets, StackShapes};

/// A jump in an empty block takes the roles of the instruction that it leads to, if that has at
/// most this many. Widely shared code has both many roles and many such jumps, so without a limit
/// the map would grow quadratically.
const MOST_BORROWED: usize = 64;

pub struct PlacedInst {
    pub span: Span,
    pub block: BlockId,
    /// One past the block's instructions for a jump that the layout added.
    pub index: usize,
    pub op: Op,
    pub unwind: Unwind,
    pub offsets: Offsets,
    pub roles: Roles,
    pub certainty: Certainty,
    /// In a routine, the index of the role that lends it a line.
    lender: Option<usize>,
}

impl PlacedInst {
    /// The one role that DWARF, which cannot ask who the caller is, gives the instruction.
    pub fn described(&self) -> Option<&Role> {
        self.roles
            .iter()
            .find(|role| !role.in_routine && role.origin != Origin::NONE)
    }

    /// The role whose source line it gets.
    pub fn line_role(&self) -> Option<&Role> {
        self.described()
            .or(self.lender.map(|index| &self.roles[index]))
    }
}

/// The instructions of the input that a call of a routine asks for.
pub struct Work {
    pub origins: Vec<Origin>,
    set: FxHashSet<Origin>,
}

/// For each element of a [`Role::enters`].
pub type Works = FxHashMap<DescentId, Work>;

/// Code that moved as a whole.
#[derive(Clone)]
pub struct PlacedOpaque {
    pub data: DataId,
    pub origins: Range<u32>,
    pub address: u64,
}

impl PlacedOpaque {
    /// Where the part of it that is in `origins` went.
    pub fn clip(&self, origins: &Range<u32>) -> Span {
        let (start, end) = (
            origins.start.max(self.origins.start),
            origins.end.min(self.origins.end),
        );
        Span {
            address: self.address + u64::from(start - self.origins.start),
            size: end.saturating_sub(start).into(),
        }
    }
}

pub struct PlacedCode {
    /// Sorted by address.
    pub insts: Vec<PlacedInst>,
    /// Sorted by origin.
    pub opaque: Vec<PlacedOpaque>,
    pub works: Works,
    /// Sorted by address.
    pub runs: Vec<Run>,
    /// The host of each instruction that has a line, with its [`Certainty::depth`]. Sorted.
    hosts: Vec<(u32, Span, usize)>,
}

impl PlacedCode {
    pub fn new(
        original: &Original,
        program: &Program,
        layout: &Layout,
        frames: &StackShapes,
        source: &SourceIndex,
    ) -> PlacedCode {
        let order: Vec<_> = program
            .block_order()
            .filter(|&block| layout.blocks[block].is_some())
            .collect();
        let of_block = |&block: &BlockId| place_block(original, program, layout, frames, block);
        let mut blocks: Vec<_> = order.par_iter().map(of_block).collect();
        let works = works(original, program, &blocks);
        let mut exits = Exits {
            original,
            program,
            layout,
            works: &works,
            borrowed: FxHashMap::default(),
        };
        for ((placed, end), &id) in blocks.iter_mut().zip(&order) {
            placed.extend(exits.place(id, placed, *end));
        }
        let mut insts: Vec<_> = blocks
            .into_iter()
            .flat_map(|(placed, _)| placed)
            .filter(|inst| inst.span.size > 0)
            .collect();
        insts.sort_by_key(|inst| inst.span.address);
        insts.par_iter_mut().for_each(|inst| {
            inst.certainty = sharing::certainty(original, source, &works, inst);
            let line = |role: &Role| source.row_at(role.host().0).map(|row| row.position.line);
            let with_line = inst.roles.iter().position(|role| line(role) > Some(0));
            inst.lender = with_line.or(inst.roles.iter().position(|role| line(role).is_some()));
        });
        let host = |inst: &PlacedInst| {
            Some((
                inst.line_role()?.host().0,
                inst.span,
                inst.certainty.depth(),
            ))
        };
        let mut hosts: Vec<_> = insts.iter().filter_map(host).collect();
        hosts.sort_by_key(|host| host.0);
        let opaque = program.data_order.iter().filter_map(|&data| {
            let start = program.data[data].opaque.as_ref()?.origin.0;
            let end = start
                .checked_add(program.data[data].contents.size() as u32)
                .filter(|&end| end > start)?;
            Some(PlacedOpaque {
                data,
                origins: start..end,
                address: layout.data[data]?,
            })
        });
        let mut opaque: Vec<_> = opaque.collect();
        opaque.sort_by_key(|code| code.origins.start);
        PlacedCode {
            runs: sharing::runs(original, program, layout, &insts),
            insts,
            opaque,
            works,
            hosts,
        }
    }

    /// The origins whose work is done by the routines that a role leads to, in order.
    pub fn entered(&self, role: &Role) -> impl Iterator<Item = Origin> {
        role.enters
            .iter()
            .flat_map(|id| &self.works[id].origins)
            .copied()
    }

    pub fn opaque_in(&self, origins: &Range<u32>) -> &[PlacedOpaque] {
        let rest = &self.opaque[self
            .opaque
            .partition_point(|code| code.origins.end <= origins.start)..];
        &rest[..rest.partition_point(|code| code.origins.start < origins.end)]
    }

    /// Where the code of some ranges of the input went, in order of address. Only that counts
    /// for which `depth` nested functions are certain.
    pub fn spans(&self, ranges: &[Range<u32>], depth: usize) -> Vec<Span> {
        let mut spans = Vec::new();
        for range in ranges {
            let rest = &self.hosts[self.hosts.partition_point(|host| host.0 < range.start)..];
            spans.extend(
                rest.iter()
                    .take_while(|host| host.0 < range.end)
                    .filter(|host| host.2 >= depth)
                    .map(|host| host.1),
            );
            spans.extend(self.opaque_in(range).iter().map(|code| code.clip(range)));
        }
        joined(spans)
    }
}

/// Sorted, with neighbours made one.
pub fn joined(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| span.address);
    let mut joined: Vec<Span> = Vec::new();
    for span in spans {
        match joined.last_mut() {
            Some(last) if span.address <= last.end() => {
                last.size = last.end().max(span.end()) - last.address
            }
            _ => joined.push(span),
        }
    }
    joined
}

fn added(roles: &[Role]) -> Roles {
    roles
        .iter()
        .map(|role| Role {
            is_added: true,
            enters: Default::default(),
            ..role.clone()
        })
        .collect()
}

fn works(original: &Original, program: &Program, blocks: &[(Vec<PlacedInst>, Offsets)]) -> Works {
    let roles = blocks
        .iter()
        .flat_map(|(placed, _)| placed)
        .flat_map(|inst| &inst.roles);
    let entered: FxHashSet<DescentId> = roles.flat_map(|role| &role.enters).copied().collect();
    let work = |id| {
        let origins = program.lineage.work(id, original);
        (
            id,
            Work {
                set: origins.iter().copied().collect(),
                origins,
            },
        )
    };
    entered.into_par_iter().map(work).collect()
}

/// A block's own instructions, and the offsets after them.
fn place_block(
    original: &Original,
    program: &Program,
    layout: &Layout,
    frames: &StackShapes,
    id: BlockId,
) -> (Vec<PlacedInst>, Offsets) {
    let (block, offsets) = (&program.blocks[id], frames.offsets(program, id));
    let mut placed: Vec<PlacedInst> = Vec::new();
    for ((inst, &span), &offsets) in block.insts.iter().zip(layout.insts_of(id)).zip(&offsets) {
        let roles = program.lineage.roles(inst.trace(), original);
        placed.push(PlacedInst {
            span,
            block: id,
            index: placed.len(),
            op: inst.op,
            unwind: inst.unwind,
            offsets,
            roles,
            certainty: Certainty::All,
            lender: None,
        });
    }
    // What a pass made from nothing goes with its neighbour.
    let is_known = |inst: &PlacedInst| inst.roles.iter().any(|role| role.origin != Origin::NONE);
    let mut neighbour = placed.iter().position(is_known);
    for index in 0..placed.len() {
        match neighbour {
            _ if is_known(&placed[index]) => neighbour = Some(index),
            Some(neighbour) => placed[index].roles = added(&placed[neighbour].roles),
            None => {}
        }
    }
    (placed, offsets[block.insts.len()])
}

/// Finds what the jumps and traps that the layout added stand for.
struct Exits<'a> {
    original: &'a Original,
    program: &'a Program,
    layout: &'a Layout,
    works: &'a Works,
    /// The roles of a jump that only leads to an instruction.
    borrowed: FxHashMap<Trace, Roles>,
}

impl Exits<'_> {
    fn place(
        &mut self,
        id: BlockId,
        placed: &[PlacedInst],
        offsets: Offsets,
    ) -> Option<PlacedInst> {
        let (BlockExit::Jump(span) | BlockExit::Trap(span)) = self.layout.blocks[id].as_ref()?.exit
        else {
            return None;
        };
        let ending: Vec<&Role> = placed
            .iter()
            .rev()
            .take(4)
            .filter_map(PlacedInst::described)
            .collect();
        let roles = match placed.last() {
            Some(last) => last
                .roles
                .iter()
                .map(|role| self.after(&ending, role))
                .collect(),
            None => self.of_empty_block(id),
        };
        let block = &self.program.blocks[id];
        let op = self.program.functions[block.function].set.isa().jump();
        let unwind = block
            .next
            .map_or(Unwind::DontCare, |next| self.program.unwind_at(next));
        Some(PlacedInst {
            span,
            block: id,
            index: placed.len(),
            op,
            unwind,
            offsets,
            roles,
            certainty: Certainty::All,
            lender: None,
        })
    }

    /// A jump after the end of an input block stands for the jump that ended it. `ending` has the
    /// roles of the last few instructions before it.
    fn after(&self, ending: &[&Role], last: &Role) -> Role {
        let original = self.original;
        let jump = original
            .site(last.origin)
            .map(|site| original.sites_of(original.sites[site].block).end - 1);
        let jump = jump.filter(|&jump| {
            let is_final = |role: &&Role| {
                let origin = original.sites[jump - 1].origin;
                role.origin == origin
                    || role
                        .enters
                        .iter()
                        .any(|id| self.works[id].set.contains(&origin))
            };
            original.inst(jump).is_none()
                && jump > 0
                && last.inlined_at.is_empty()
                && ending.iter().any(is_final)
        });
        let origin = jump.map_or(last.origin, |jump| original.sites[jump].origin);
        Role {
            origin,
            is_added: jump.is_none(),
            enters: Default::default(),
            ..last.clone()
        }
    }

    fn of_empty_block(&mut self, block: BlockId) -> Roles {
        let Exits {
            original, program, ..
        } = *self;
        if let Some(first) = original.sites_of(block).next() {
            let role = Role {
                is_added: original.inst(first).is_some(),
                ..Role::at(original.sites[first].origin)
            };
            return [role].into_iter().collect();
        }
        let Some(next) = program.first_inst(block) else {
            return Roles::new();
        };
        let borrow = || {
            let roles = program.lineage.roles(next.trace(), original);
            if roles.len() <= MOST_BORROWED {
                added(&roles)
            } else {
                Roles::new()
            }
        };
        self.borrowed
            .entry(next.trace())
            .or_insert_with(borrow)
            .clone()
    }
}
