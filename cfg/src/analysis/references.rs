//! Visiting and redirecting every reference of a program.

use rayon::prelude::*;

use crate::{Action, Actions, ActionsId, Block, BlockId, Cases, Data, Handler, IdVec, Interner, Links, Program, Ref};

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
        let unwinding = frames.flat_map(|frame| frame.lsda.iter_mut().chain(&mut frame.cie.personality));
        self.fixups.iter_mut().map(|fixup| &mut fixup.to).chain(unwinding)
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
            if let Handler::Land { pad, actions, args_size } = inst.handler()
                && instead(pad) != pad
            {
                inst.set_handler(Handler::Land { pad: instead(pad), actions, args_size });
            }
        }
        // A label is reached through a table, which is redirected, or through its address, which is not.
        if let Cases::Labels(labels) = &mut self.cases {
            let moved: Vec<_> = labels.iter().map(|&label| instead(label)).collect();
            labels.extend(moved);
            labels.sort_unstable();
            labels.dedup();
        }
    }
}

impl Program {
    /// Applies `change` to every [`Ref`]: operands, fixups, symbols, exception types and the interface.
    pub fn for_each_ref_mut(&mut self, change: impl Fn(&mut Ref) + Sync) {
        let mut actions = Interner::default();
        let renumbered: IdVec<ActionsId, ActionsId> = (self.actions.all().values().iter().cloned())
            .map(|mut list| {
                list.references_mut().for_each(&change);
                actions.intern(list)
            })
            .collect();
        self.actions = actions;
        self.blocks.values_mut().par_iter_mut().flat_map_iter(|block| &mut block.insts).for_each(|inst| {
            let (mut operand, mut handler) = (inst.operand(), inst.handler());
            operand.iter_mut().for_each(&change);
            if let Handler::Unlisted(actions) | Handler::Land { actions, .. } = &mut handler {
                *actions = renumbered[*actions];
            }
            if (operand, handler) != (inst.operand(), inst.handler()) {
                inst.links = Links::new(operand, handler);
            }
        });
        self.data.values_mut().iter_mut().flat_map(Data::references_mut).for_each(&change);
        self.symbols.values_mut().iter_mut().flat_map(|symbol| &mut symbol.definition).for_each(&change);
        self.interface.init.iter_mut().chain(&mut self.interface.fini).for_each(&change);
    }

    /// Sends every edge of the control-flow graph, calls and landing pads included, to `instead` of its block.
    /// Addresses that are taken stay as they are.
    pub fn redirect_edges(&mut self, instead: impl Fn(BlockId) -> BlockId + Sync) {
        self.blocks.values_mut().par_iter_mut().for_each(|block| block.redirect_edges(&instead));
        for table in self.tables.values_mut() {
            table.targets.iter_mut().for_each(|target| *target = instead(*target));
        }
    }
}
