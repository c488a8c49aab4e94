//! The program as it was before any pass, which is what the inputs' debug information describes.

use std::ops::Range;

use rustc_hash::FxHashMap;
use sotrim_cfg::{Ancestry, BlockId, FunctionId, IdVec, Inst, Name, Origin, Program, SymbolId};
use sotrim_isa::Op;

use crate::stack::{self, Offsets};
use crate::tail_calls;

/// An index into [`Original::sites`].
pub type SiteId = usize;

/// An instruction of the input.
#[derive(Clone, Copy)]
pub struct OriginalInst {
    pub origin: Origin,
    pub block: BlockId,
    /// One past the block's instructions for a jump that became its `next`.
    pub index: u32,
    pub offsets: Offsets,
}

pub struct Original {
    pub program: Program,
    /// Sorted by origin, with one for each.
    pub sites: Vec<OriginalInst>,
    /// The symbols at the start of each function.
    pub symbols: IdVec<FunctionId, Vec<SymbolId>>,
    by_origin: FxHashMap<Origin, u32>,
    of_block: IdVec<BlockId, Range<SiteId>>,
}

impl Original {
    pub fn new(program: Program) -> Original {
        let (mut sites, frames) = (Vec::new(), stack::StackShapes::new(&program));
        for block in program.block_order() {
            let (insts, jump) = (
                &program.blocks[block].insts,
                program.lineage.jumps.get(&block),
            );
            let origins = insts.iter().map(|inst| inst.origin).chain(jump.copied());
            let found = origins.zip(frames.offsets(&program, block)).zip(0..);
            sites.extend(found.map(|((origin, offsets), index)| OriginalInst {
                origin,
                block,
                index,
                offsets,
            }));
        }
        sites.retain(|site| site.origin != Origin::NONE);
        // The block that lifting adds for a branch out of the lifted code has the branch's origin.
        sites.sort_by_key(|site| site.origin);
        sites.dedup_by_key(|site| site.origin);
        let mut of_block = program.blocks.side_table(0..0);
        for (id, site) in sites.iter().enumerate() {
            let range = &mut of_block[site.block];
            *range = if range.start == range.end {
                id..id + 1
            } else {
                range.start..id + 1
            };
        }
        let by_origin = sites.iter().map(|site| site.origin).zip(0..).collect();
        let mut symbols = program.functions.side_table(Vec::new());
        for (id, symbol) in program.symbols.iter() {
            if let Some(block) = symbol.definition.and_then(|to| to.block()) {
                let function = program.blocks[block].function;
                if program.functions[function].blocks.first() == Some(&block) {
                    symbols[function].push(id);
                }
            }
        }
        Original {
            symbols,
            program,
            sites,
            by_origin,
            of_block,
        }
    }

    /// A function of a linked file has its name only from a symbol.
    pub fn name(&self, function: FunctionId) -> &Name {
        let own = &self.program.functions[function].name;
        let mut names = self.symbols[function]
            .iter()
            .map(|&id| &self.program.symbols[id].name);
        let last = names.clone().next_back();
        names.find(|name| *name == own).or(last).unwrap_or(own)
    }

    pub fn site(&self, origin: Origin) -> Option<SiteId> {
        self.by_origin.get(&origin).map(|&id| id as SiteId)
    }

    /// Empty for a block that a pass made.
    pub fn sites_of(&self, block: BlockId) -> Range<SiteId> {
        self.of_block.get(block).cloned().unwrap_or_default()
    }

    /// `None` for a jump that became an edge.
    pub fn inst(&self, site: SiteId) -> Option<&Inst> {
        let OriginalInst { block, index, .. } = self.sites[site];
        self.program.blocks[block].insts.get(index as usize)
    }

    pub fn op(&self, site: SiteId) -> Option<&Op> {
        self.inst(site).map(|inst| &inst.op)
    }

    pub fn is_call(&self, site: SiteId) -> bool {
        self.op(site).is_some_and(|op| op.flow.is_call())
    }

    pub fn function(&self, site: SiteId) -> FunctionId {
        self.program.blocks[self.sites[site].block].function
    }

    /// The block that starts at an origin.
    pub fn block_at(&self, origin: Origin) -> Option<BlockId> {
        self.site(origin)
            .map(|site| self.sites[site])
            .filter(|site| site.index == 0)
            .map(|site| site.block)
    }
}

impl Ancestry for Original {
    fn function_at(&self, origin: Origin) -> Option<FunctionId> {
        self.site(origin).map(|site| self.function(site))
    }

    fn callee_at(&self, origin: Origin) -> Option<FunctionId> {
        tail_calls::destination(&self.program, self.inst(self.site(origin)?)?)
    }
}
