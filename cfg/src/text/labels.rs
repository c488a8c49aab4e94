//! Labels for a dump. They depend on names and order alone, so equal programs print alike whatever
//! their indices.

use rustc_hash::{FxHashMap, FxHashSet};

use super::words::is_label_byte;
use crate::{BlockId, DataId, Program, SectionId, SymbolId};

#[derive(Default)]
pub struct Labels {
    used: FxHashSet<String>,
    repeats: FxHashMap<String, u32>,
    pub blocks: FxHashMap<BlockId, String>,
    pub data: FxHashMap<DataId, String>,
    pub symbols: FxHashMap<SymbolId, String>,
    pub sections: FxHashMap<SectionId, String>,
}

impl Labels {
    pub fn new(program: &Program) -> Labels {
        let mut labels = Labels::default();
        for &id in &program.function_order {
            let function = &program.functions[id];
            let entry = labels.fresh("", &function.name);
            for (index, &block) in function.blocks.iter().enumerate() {
                let label = if index == 0 {
                    entry.clone()
                } else {
                    labels.unique(format!("{entry}.{index}"))
                };
                labels.blocks.insert(block, label);
            }
        }
        for (id, section) in program.sections.iter() {
            let label = labels.fresh("", &section.name);
            labels.sections.insert(id, label);
        }
        for &id in &program.data_order {
            let label = labels.fresh("", &program.data[id].name);
            labels.data.insert(id, label);
        }
        for (id, symbol) in program.symbols.iter() {
            let label = labels.fresh("@", &symbol.name);
            labels.symbols.insert(id, label);
        }
        labels
    }

    pub fn fresh(&mut self, sigil: &str, name: &[u8]) -> String {
        let plain: String = name
            .iter()
            .map(|&byte| {
                if is_label_byte(byte) {
                    char::from(byte)
                } else {
                    '_'
                }
            })
            .collect();
        self.unique(format!(
            "{sigil}{}",
            if plain.is_empty() { "_" } else { &plain }
        ))
    }

    fn unique(&mut self, stem: String) -> String {
        let mut label = stem.clone();
        while !self.used.insert(label.clone()) {
            let repeats = self.repeats.entry(stem.clone()).or_insert(1);
            *repeats += 1;
            label = format!("{stem}'{repeats}");
        }
        label
    }
}

/// The name that a label implies.
pub fn implied_name(label: &str) -> &str {
    let label = label.strip_prefix('@').unwrap_or(label);
    label.split_once('\'').map_or(label, |(name, _)| name)
}
