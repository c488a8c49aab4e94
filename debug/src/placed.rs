//! The output's code, instruction by instruction, with what each stands for.

use std::ops::Range;

use rayon::prelude::*;
use sotrim_cfg::{BlockId, DataId, Origin, Program, Role, Roles, Unwind};
use sotrim_emit::{Exit, Layout, Span};
use sotrim_isa::Op;

use crate::original::Original;
use crate::stack::{Frames, Offsets};

pub struct Placed {
    pub span: Span,
    pub block: BlockId,
    /// One past the block's instructions for a jump that the layout added.
    pub index: usize,
    pub op: Op,
    pub unwind: Unwind,
    pub offsets: Offsets,
    pub roles: Roles,
}

impl Placed {
    /// The one role that DWARF, which cannot ask who the caller is, gives the instruction.
    pub fn described(&self) -> Option<&Role> {
        self.roles.iter().find(|role| !role.in_routine && role.origin != Origin::NONE)
    }
}

/// The place in the input whose function and lexical scopes hold a role.
pub fn host(role: &Role) -> Origin {
    role.inlined_at.last().copied().unwrap_or(role.origin)
}

/// Code that moved as a whole.
#[derive(Clone)]
pub struct Opaque {
    pub data: DataId,
    pub origins: Range<u32>,
    pub address: u64,
}

impl Opaque {
    /// Where the part of it that is in `origins` went.
    pub fn clip(&self, origins: &Range<u32>) -> Span {
        let (start, end) = (origins.start.max(self.origins.start), origins.end.min(self.origins.end));
        Span { address: self.address + u64::from(start - self.origins.start), size: end.saturating_sub(start).into() }
    }
}

pub struct Code {
    /// Sorted by address.
    pub insts: Vec<Placed>,
    /// Sorted by origin.
    pub opaque: Vec<Opaque>,
    /// The host of each instruction that is described, sorted.
    hosts: Vec<(u32, Span)>,
}

impl Code {
    pub fn new(original: &Original, program: &Program, layout: &Layout, frames: &Frames) -> Code {
        let order: Vec<_> = program.block_order().filter(|&block| layout.blocks[block].is_some()).collect();
        let of_block = |&block: &BlockId| place_block(original, program, layout, frames, block);
        let mut insts: Vec<_> = order.par_iter().flat_map_iter(of_block).filter(|inst| inst.span.size > 0).collect();
        insts.sort_by_key(|inst| inst.span.address);
        let mut hosts: Vec<_> = insts.iter().filter_map(|inst| Some((host(inst.described()?).0, inst.span))).collect();
        hosts.sort_by_key(|host| host.0);
        let opaque = program.data_order.iter().filter_map(|&data| {
            let start = program.data[data].opaque.as_ref()?.origin.0;
            let end = start.checked_add(program.data[data].contents.size() as u32).filter(|&end| end > start)?;
            Some(Opaque { data, origins: start..end, address: layout.data[data]? })
        });
        let mut opaque: Vec<_> = opaque.collect();
        opaque.sort_by_key(|code| code.origins.start);
        Code { insts, opaque, hosts }
    }

    pub fn opaque_in(&self, origins: &Range<u32>) -> &[Opaque] {
        let rest = &self.opaque[self.opaque.partition_point(|code| code.origins.end <= origins.start)..];
        &rest[..rest.partition_point(|code| code.origins.start < origins.end)]
    }

    /// Where the code of some ranges of the input went, in order of address.
    pub fn spans(&self, ranges: &[Range<u32>]) -> Vec<Span> {
        let mut spans = Vec::new();
        for range in ranges {
            let rest = &self.hosts[self.hosts.partition_point(|host| host.0 < range.start)..];
            spans.extend(rest.iter().take_while(|host| host.0 < range.end).map(|host| host.1));
            spans.extend(self.opaque_in(range).iter().map(|code| code.clip(range)));
        }
        joined(spans)
    }
}

/// Sorted, with neighbours made one.
pub fn joined(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable_by_key(|span| span.address);
    spans.dedup_by(|next, last| {
        let touches = next.address <= last.end();
        if touches {
            last.size = last.end().max(next.end()) - last.address;
        }
        touches
    });
    spans
}

fn added(roles: &[Role]) -> Roles {
    roles.iter().map(|role| Role { is_added: true, enters: Vec::new(), ..role.clone() }).collect()
}

fn place_block(original: &Original, program: &Program, layout: &Layout, frames: &Frames, id: BlockId) -> Vec<Placed> {
    let (block, offsets) = (&program.blocks[id], frames.offsets(program, id));
    let mut placed: Vec<Placed> = Vec::new();
    for ((inst, &span), &offsets) in block.insts.iter().zip(layout.insts_of(id)).zip(&offsets) {
        let roles = program.lineage.roles(inst.trace());
        placed.push(Placed { span, block: id, index: placed.len(), op: inst.op, unwind: inst.unwind, offsets, roles });
    }
    // What a pass made from nothing goes with its neighbour.
    let is_known = |inst: &Placed| inst.roles.iter().any(|role| role.origin != Origin::NONE);
    let mut neighbour = placed.iter().position(is_known);
    for index in 0..placed.len() {
        match neighbour {
            _ if is_known(&placed[index]) => neighbour = Some(index),
            Some(neighbour) => placed[index].roles = added(&placed[neighbour].roles),
            None => {}
        }
    }
    if let Some(Exit::Jump(span) | Exit::Trap(span)) = layout.blocks[id].as_ref().map(|placed| placed.exit) {
        let roles = match placed.last() {
            Some(last) => last.roles.iter().map(|role| at_exit(original, &placed, role)).collect(),
            None => of_empty_block(original, program, id),
        };
        let (op, offsets) = (program.functions[block.function].set.isa().jump(), offsets[block.insts.len()]);
        let unwind = block.next.map_or(Unwind::DontCare, |next| program.unwind_at(next));
        placed.push(Placed { span, block: id, index: placed.len(), op, unwind, offsets, roles });
    }
    placed
}

/// A jump that the layout adds after the end of an input block stands for the jump that ended it.
fn at_exit(original: &Original, block: &[Placed], last: &Role) -> Role {
    let jump = original.site(last.origin).map(|site| original.sites_of(original.sites[site].block).end - 1);
    let jump = jump.filter(|&jump| {
        let is_final =
            |role: &Role| role.enters.iter().chain([&role.origin]).any(|&it| it == original.sites[jump - 1].origin);
        let ends_here = || block.iter().rev().take(4).filter_map(Placed::described).any(is_final);
        original.inst(jump).is_none() && jump > 0 && last.inlined_at.is_empty() && ends_here()
    });
    let origin = jump.map_or(last.origin, |jump| original.sites[jump].origin);
    Role { origin, is_added: jump.is_none(), enters: Vec::new(), ..last.clone() }
}

fn of_empty_block(original: &Original, program: &Program, block: BlockId) -> Roles {
    match original.sites_of(block).next() {
        Some(first) => {
            let role = Role { is_added: original.inst(first).is_some(), ..Role::at(original.sites[first].origin) };
            [role].into_iter().collect()
        }
        None => program.first_inst(block).map(|next| added(&program.lineage.roles(next.trace()))).unwrap_or_default(),
    }
}
