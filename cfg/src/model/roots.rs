//! The roots of a program: what the outside can reach without going through any other part of it.
//!
//! Garbage collection starts from them, and whatever they name can be entered by code that the
//! model does not show.

use crate::{DataId, FunctionId, Placement, Program, Ref, SymbolId, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root {
    pub to: Ref,
    pub reason: RootReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RootReason {
    /// The definition of this dynamic symbol.
    Export(SymbolId),
    /// `DT_INIT`
    Init,
    /// `DT_FINI`
    Fini,
    /// `e_entry`
    Entry,
    /// A part of `.init_array`.
    InitArray,
    /// A part of `.fini_array`.
    FiniArray,
    /// A function or an object that is kept even if nothing refers to it.
    Retained,
}

impl Program {
    /// What the headers name, the exports, the retained functions, and the data that stays. One
    /// target may come several times.
    pub fn roots(&self) -> impl Iterator<Item = Root> {
        let tags = [
            (self.interface.init, RootReason::Init),
            (self.interface.fini, RootReason::Fini),
            (self.interface.entry, RootReason::Entry),
        ];
        let tags = tags
            .into_iter()
            .filter_map(|(to, reason)| Some(Root { to: to?, reason }));
        let exports = self.symbols.ids().filter_map(|id| self.export_root(id));
        let functions = self
            .function_order
            .iter()
            .filter_map(|&id| self.function_root(id));
        let data = self.data_order.iter().filter_map(|&id| self.data_root(id));
        tags.chain(exports).chain(functions).chain(data)
    }

    fn export_root(&self, id: SymbolId) -> Option<Root> {
        let symbol = &self.symbols[id];
        if !symbol.scope.is_exported() {
            return None;
        }
        Some(Root {
            to: symbol.definition?,
            reason: RootReason::Export(id),
        })
    }

    fn function_root(&self, id: FunctionId) -> Option<Root> {
        let function = &self.functions[id];
        if !function.retained {
            return None;
        }
        let entry = *function.blocks.first()?;
        Some(Root {
            to: Ref::direct(Target::Block(entry)),
            reason: RootReason::Retained,
        })
    }

    fn data_root(&self, id: DataId) -> Option<Root> {
        let data = &self.data[id];
        let reason = match data.placement {
            Placement::InitArray => RootReason::InitArray,
            Placement::FiniArray => RootReason::FiniArray,
            _ if data.retained => RootReason::Retained,
            _ => return None,
        };
        Some(Root {
            to: Ref::direct(Target::Data(id)),
            reason,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Id;

    #[test]
    fn each_root_has_its_reason_and_nothing_else_is_one() {
        let text = "target x86_64 init=start fini=stop entry=main
            symbol @puts imported
            symbol @open exported is=open
            symbol @unused is=unused
            function start \n c3 \n function stop \n c3 \n function open \n c3
            function main \n c3 \n function unused \n c3 \n function used retained \n c3
            data first init-array \n data last fini-array \n data note retained \n data plain";
        let program = crate::text::parse(text).unwrap();
        let name = |root: Root| match root.to.target {
            Target::Block(block) => program.functions[program.blocks[block].function]
                .name
                .to_string(),
            Target::Data(data) => program.data[data].name.to_string(),
            other => panic!("{other:?}"),
        };
        let roots: Vec<_> = program
            .roots()
            .map(|root| (name(root), root.reason))
            .collect();
        let expected = [
            ("start", RootReason::Init),
            ("stop", RootReason::Fini),
            ("main", RootReason::Entry),
            ("open", RootReason::Export(SymbolId::new(1))),
            ("used", RootReason::Retained),
            ("first", RootReason::InitArray),
            ("last", RootReason::FiniArray),
            ("note", RootReason::Retained),
        ];
        assert_eq!(
            roots,
            expected.map(|(name, reason)| (name.to_owned(), reason))
        );
    }
}
