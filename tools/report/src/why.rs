//! The chain of references that keeps a symbol in the library.

use crate::names::printable;
use crate::{Basis, KeepReason, ReportFault, SizeReport, SymbolCategory, SymbolSize};

/// How many similar names a message offers.
const MOST_HINTS: usize = 5;

impl SizeReport {
    /// A chain for each symbol that `name` stands for: mangled, demangled, or without its
    /// parameters.
    pub fn why(&self, name: &str) -> Result<String, ReportFault> {
        let real = || {
            self.symbols
                .iter()
                .filter(|symbol| symbol.kind != SymbolCategory::Other)
        };
        let found: Vec<&SymbolSize> = real().filter(|symbol| is_named(symbol, name)).collect();
        if found.is_empty() && self.basis != Basis::Exports {
            let similar = real()
                .filter(|symbol| symbol.name.contains(name))
                .take(MOST_HINTS);
            let hints: Vec<String> = similar
                .map(|symbol| format!("\n  but there is {}", printable(&symbol.name)))
                .collect();
            let hint = if hints.is_empty() {
                "; it may have been inlined or removed".into()
            } else {
                hints.concat()
            };
            return Err(ReportFault::NoSymbol(printable(name) + &hint));
        }
        if found.iter().all(|symbol| symbol.kept.is_none()) {
            let fault = if self.basis == Basis::Exports {
                ReportFault::Stripped
            } else {
                ReportFault::NoChain
            };
            return Err(fault(printable(name)));
        }
        let chains: Vec<String> = found.into_iter().map(|symbol| self.chain(symbol)).collect();
        Ok(chains.join("\n"))
    }

    fn chain<'a>(&'a self, mut symbol: &'a SymbolSize) -> String {
        let mut text = match symbol.kind {
            SymbolCategory::Import => format!("{}, imported\n", described(symbol)),
            _ => format!("{}, {} bytes\n", described(symbol), symbol.bytes),
        };
        // A saved report may have been edited into a cycle.
        for _ in 0..self.symbols.len() {
            text += match symbol.kept {
                Some(KeepReason::Export) => "  exported\n",
                Some(KeepReason::Constructor) => "  run when the library is loaded or unloaded\n",
                Some(KeepReason::Retained) => {
                    "  retained by an option, an attribute, the name of a section, or the lack of --gc-sections\n"
                }
                Some(KeepReason::Reference { .. }) => "  used by ",
                Some(KeepReason::Section { .. }) => "  in one input section with ",
                Some(KeepReason::Alias { .. }) => "  at one address with ",
                None => "  no reference was found\n",
            };
            let Some(by) = symbol.kept.and_then(KeepReason::by) else {
                break;
            };
            symbol = &self.symbols[by];
            text += &(described(symbol) + "\n");
        }
        text
    }
}

fn is_named(symbol: &SymbolSize, name: &str) -> bool {
    symbol
        .name
        .strip_prefix(name)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with(['(', '[']))
        || symbol.raw_names.iter().any(|raw| raw == name)
}

fn described(symbol: &SymbolSize) -> String {
    printable(&symbol.input.as_ref().map_or_else(
        || symbol.name.clone(),
        |input| format!("{} ({input})", symbol.name),
    ))
}
