//! Compares the data and the roots of the two programs, and finds the entries that those name.
//!
//! The hints say which objects were merged. Each such claim is checked here, so that everywhere
//! else an old name can stand for its new one.

use rustc_hash::FxHashSet;
use sotrim_cfg::{Data, DataFixup, DataId, Placement, Program, Ref, SymbolKind, Target};

use super::exit::Entry;
use super::memory::is_constant;
use super::programs::{Programs, Side};
use super::{Verdict, wrong};

/// Gives the entries that data, symbols and tags name.
pub fn compare(programs: &Programs) -> Verdict<Vec<Entry>> {
    let mut comparison = Comparison {
        programs,
        entries: Vec::new(),
    };
    comparison.objects()?;
    comparison.roots()?;
    Ok(comparison.entries)
}

struct Comparison<'a> {
    programs: &'a Programs<'a>,
    entries: Vec<Entry>,
}

impl Comparison<'_> {
    fn renamed(&self, old: Ref) -> Ref {
        self.programs.renamed(Side::Before, old)
    }

    fn add_entry(&mut self, old: Ref, is_private: bool) {
        if let Some((before, after)) = old.block().zip(self.renamed(old).block()) {
            self.entries.push(Entry {
                before,
                after,
                is_private,
            });
        }
    }

    fn objects(&mut self) -> Verdict {
        let (before, after) = (self.programs.before, self.programs.after);
        let mut is_present = before.data.side_table(false);
        for &id in &after.data_order {
            if !before
                .data
                .get(id)
                .is_some_and(|old| self.is_same(old, &after.data[id]))
            {
                return wrong("an object has other contents");
            }
            is_present[id] = true;
        }
        let exports = before
            .symbols
            .values()
            .iter()
            .filter(|symbol| symbol.scope.is_exported());
        let exported: FxHashSet<Target> = exports
            .filter_map(|symbol| Some(symbol.definition?.target))
            .collect();
        for &id in &before.data_order {
            let (old, new) = (
                &before.data[id],
                self.renamed(Ref::direct(Target::Data(id))),
            );
            let Target::Data(host) = new.target else {
                return wrong("an object is gone");
            };
            if host != id
                && (exported.contains(&Target::Data(id)) || !self.lies_in(old, host, new.offset))
            {
                return wrong("two objects are merged that differ");
            }
            if is_present[host] {
                for &reference in old.references() {
                    self.add_entry(reference, old.opaque.is_some());
                }
            }
        }
        let is_present =
            |reference: &Ref| !matches!(reference.target, Target::Data(id) if !is_present[id]);
        let in_code = after
            .block_order()
            .flat_map(|block| &after.blocks[block].insts)
            .filter_map(|inst| inst.operand());
        let in_data = after
            .data_order
            .iter()
            .flat_map(|&id| after.data[id].references())
            .copied();
        if !in_code
            .chain(in_data)
            .all(|reference| is_present(&reference))
        {
            return wrong("an object is gone");
        }
        Ok(())
    }

    fn is_same(&self, old: &Data, new: &Data) -> bool {
        let places = |data: &'_ Data| {
            data.fixups
                .iter()
                .map(|it| (it.offset, it.fixup))
                .collect::<Vec<_>>()
        };
        (old.placement, &old.contents) == (new.placement, &new.contents)
            && is_aligned(old, new, 0)
            && places(old) == places(new)
            && old
                .references()
                .map(|&it| self.renamed(it))
                .eq(new.references().copied())
    }

    /// Whether `old` is the end of `host`, from `offset` on, and nothing can tell the two apart.
    fn lies_in(&self, old: &Data, host: DataId, offset: i64) -> bool {
        let (own, placed) = (
            &self.programs.before.data[host],
            &self.programs.after.data[host],
        );
        let renamed = |it: &DataFixup| (it.offset, it.fixup, self.renamed(it.to));
        let end = usize::try_from(offset)
            .ok()
            .and_then(|start| own.contents.bytes()?.get(start..));
        let has_same_bytes = match old.contents.bytes() {
            Some(bytes) => end == Some(bytes),
            None => offset == 0 && old.contents == own.contents,
        };
        is_constant(old)
            && is_constant(own)
            && has_same_bytes
            && (offset == 0 || old.fixups.is_empty())
            && old
                .fixups
                .iter()
                .map(renamed)
                .eq(own.fixups.iter().map(renamed))
            && is_aligned(old, placed, offset)
    }

    fn roots(&mut self) -> Verdict {
        let (before, after) = (self.programs.before, self.programs.after);
        let routines = before.interface.routines().into_iter();
        let mut pairs: Vec<_> = routines.zip(after.interface.routines()).collect();
        for (old, new) in before.symbols.values().iter().zip(after.symbols.values()) {
            if old.scope.is_exported()
                || (old.kind == SymbolKind::Ifunc && new.definition.is_some())
            {
                pairs.push((old.definition, new.definition));
            }
        }
        for function in before
            .function_order
            .iter()
            .map(|&id| &before.functions[id])
        {
            if function.retained {
                let start = function
                    .blocks
                    .first()
                    .map(|&it| Ref::direct(Target::Block(it)));
                pairs.push((start, start));
            }
        }
        for (old, new) in pairs {
            if old.map(|old| self.renamed(old)) != new {
                return wrong("a symbol has another definition");
            }
            if let Some(old) = old {
                self.add_entry(old, false);
            }
        }
        if !kept_data(before).eq(kept_data(after)) {
            return wrong("a constructor, a destructor or a retained object is gone");
        }
        Ok(())
    }
}

/// Whether `old` has its alignment at `offset` in `new`.
fn is_aligned(old: &Data, new: &Data, offset: i64) -> bool {
    new.align >= old.align
        && (i64::from(new.phase) + offset - i64::from(old.phase)) % i64::from(old.align) == 0
}

/// The objects that stay whether or not anything names them, in their order.
fn kept_data(program: &Program) -> impl Iterator<Item = DataId> {
    program.data_order.iter().copied().filter(|&id| {
        let data = &program.data[id];
        data.retained || matches!(data.placement, Placement::InitArray | Placement::FiniArray)
    })
}
