//! Visiting and redirecting every reference of a program.

use rayon::prelude::*;

use crate::{
    Action, Actions, ActionsId, Block, BlockId, Cases, Data, Handler, Id, IdVec, Inst, Interner,
    Links, Program, Ref,
};

impl Actions {
    pub fn references(&self) -> impl Iterator<Item = &Ref> {
        let types = self.list.iter().flat_map(|action| match action {
            Action::Cleanup => &[],
            Action::Catch { type_info, .. } => type_info.as_slice(),
            Action::Filter { allowed, .. } => allowed.as_slice(),
        });
        std::iter::once(&self.personality).chain(types)
    }

    pub fn references_mut(&mut self) -> impl Iterator<Item = &mut Ref> {
        let types = self.list.iter_mut().flat_map(|action| match action {
            Action::Cleanup => &mut [],
            Action::Catch { type_info, .. } => type_info.as_mut_slice(),
            Action::Filter { allowed, .. } => allowed.as_mut_slice(),
        });
        std::iter::once(&mut self.personality).chain(types)
    }
}

impl Data {
    /// The targets of its fixups, and of its unwind data if it is code.
    pub fn references(&self) -> impl Iterator<Item = &Ref> {
        let frames = self.opaque.iter().flat_map(|opaque| &opaque.frames);
        let unwinding = frames.flat_map(|frame| frame.lsda.iter().chain(&frame.cie.personality));
        self.fixups.iter().map(|fixup| &fixup.to).chain(unwinding)
    }

    pub fn references_mut(&mut self) -> impl Iterator<Item = &mut Ref> {
        let frames = self.opaque.iter_mut().flat_map(|opaque| &mut opaque.frames);
        let unwinding =
            frames.flat_map(|frame| frame.lsda.iter_mut().chain(&mut frame.cie.personality));
        self.fixups
            .iter_mut()
            .map(|fixup| &mut fixup.to)
            .chain(unwinding)
    }
}

impl Block {
    /// Sends each of its edges, calls and landing pads included, to `instead` of its block.
    pub fn redirect_edges(&mut self, instead: impl Fn(BlockId) -> BlockId) {
        self.next = self.next.map(&instead);
        for inst in &mut self.insts {
            if let Some(destination) = inst.destination() {
                inst.set_operand(Some(Ref::branch(instead(destination))));
            }
            if let Handler::Land {
                pad,
                actions,
                args_size,
            } = inst.handler()
            {
                inst.set_handler(Handler::Land {
                    pad: instead(pad),
                    actions,
                    args_size,
                });
            }
        }
        // A label is reached through a table, which is redirected, or through its address, which is
        // not.
        if let Cases::Labels(labels) = &mut self.cases {
            let moved: Vec<_> = labels.iter().map(|&label| instead(label)).collect();
            labels.extend(moved);
            labels.sort_unstable();
            labels.dedup();
        }
    }
}

impl Program {
    /// Applies `change` to every [`Ref`]: operands, fixups, symbols, exception types and the
    /// interface. It writes only to the blocks that change, so that the analyses of the others stay
    /// valid.
    pub fn for_each_ref_mut(&mut self, change: impl Fn(&mut Ref) + Sync) {
        let mut actions = Interner::default();
        let mut renumbered: IdVec<ActionsId, ActionsId> = IdVec::default();
        for mut list in self.actions.all().values().iter().cloned() {
            list.references_mut().for_each(&change);
            renumbered.push(actions.intern(list));
        }
        self.actions = actions;

        let changed = |inst: &Inst| {
            let (mut operand, mut handler) = (inst.operand(), inst.handler());
            if let Some(operand) = &mut operand {
                change(operand);
            }
            if let Handler::Unlisted(actions) | Handler::Land { actions, .. } = &mut handler {
                *actions = renumbered[*actions];
            }
            (operand, handler)
        };
        let changes = |inst: &Inst| {
            !inst.links.is_empty() && changed(inst) != (inst.operand(), inst.handler())
        };
        for block in self.find_blocks(|block| block.insts.iter().any(changes)) {
            for inst in &mut self.blocks[block].insts {
                let (operand, handler) = changed(inst);
                inst.links = Links::new(operand, handler);
            }
        }
        self.data
            .values_mut()
            .iter_mut()
            .flat_map(Data::references_mut)
            .for_each(&change);
        self.symbols
            .values_mut()
            .iter_mut()
            .flat_map(|symbol| &mut symbol.definition)
            .for_each(&change);
        self.interface.routines_mut().for_each(&change);
    }

    /// Tests all blocks in parallel, whether or not they are part of the output.
    pub fn find_blocks(&self, test: impl Fn(&Block) -> bool + Sync) -> Vec<BlockId> {
        let found = self
            .blocks
            .values()
            .par_iter()
            .enumerate()
            .filter(|(_, block)| test(block));
        found.map(|(index, _)| BlockId::new(index)).collect()
    }
}
