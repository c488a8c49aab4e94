//! Makes a report: [`file`] or [`link`] builds a [`graph`], and [`charge`] and [`keep`] read it.

mod advice;
mod charge;
mod elf;
mod exceptions;
mod file;
mod graph;
mod keep;
mod link;
mod regions;
mod scan;
mod sources;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub use elf::{LinkedKind, linked_kind};
pub use link::LinkOutput;

use crate::{Basis, InputSize, LinkFacts, ReportFault, SizeReport, SymbolSize};
use elf::ReportedFile;
use graph::SizeGraph;
use regions::Regions;

pub fn library(name: &str, bytes: &[u8]) -> Result<SizeReport, ReportFault> {
    let elf = ReportedFile::parse(bytes)?;
    let regions = Regions::new(&elf);
    let basis = if elf.symbols.is_empty() {
        Basis::Exports
    } else {
        Basis::SymbolTable
    };
    Ok(assemble(
        name,
        &elf,
        file::graph(&elf, &regions),
        regions,
        basis,
    ))
}

impl SizeReport {
    /// Reports on the library `name` that a link has just made. It names everything, even if the
    /// library is stripped.
    pub fn of_link(
        name: &str,
        output: &LinkOutput<'_>,
        link: LinkFacts,
    ) -> Result<SizeReport, ReportFault> {
        let elf = ReportedFile::parse(output.bytes)?;
        let report = assemble(
            name,
            &elf,
            link::graph(output),
            Regions::new(&elf),
            Basis::Link,
        );
        Ok(SizeReport {
            link: Some(link),
            ..report
        })
    }
}

fn assemble(
    name: &str,
    elf: &ReportedFile<'_>,
    mut graph: SizeGraph,
    regions: Regions,
    basis: Basis,
) -> SizeReport {
    keep::explain(&mut graph);
    charge::distribute(&mut graph, &regions);
    let symbols = largest_first(graph.into_symbols());

    let mut totals: BTreeMap<&Option<String>, u64> = BTreeMap::new();
    for symbol in &symbols {
        *totals.entry(&symbol.input).or_default() += symbol.bytes;
    }
    let mut inputs: Vec<InputSize> = totals
        .into_iter()
        .map(|(name, bytes)| InputSize {
            name: name.clone(),
            bytes,
        })
        .collect();
    inputs.retain(|input| input.bytes > 0);
    inputs.sort_by_key(|input| Reverse(input.bytes));
    SizeReport {
        file: name.into(),
        machine: elf.machine_name(),
        file_bytes: elf.file.bytes.len() as u64,
        compressed_bytes: sotrim_archive::deflated_size(elf.file.bytes).ok(),
        basis,
        advice: advice::advise(elf, &regions.sections),
        sections: regions.sections,
        inputs,
        symbols,
        link: None,
    }
}

/// Sorts the symbols, and drops those that have neither bytes nor a reason to be there.
fn largest_first(symbols: Vec<SymbolSize>) -> Vec<SymbolSize> {
    let mut new_index = vec![0; symbols.len()];
    let is_listed = |symbol: &SymbolSize| {
        symbol.bytes > 0 || symbol.kept.is_some() || symbol.kind == crate::SymbolCategory::Data
    };
    let mut listed: Vec<(usize, SymbolSize)> = symbols
        .into_iter()
        .enumerate()
        .filter(|(_, it)| is_listed(it))
        .collect();
    listed.sort_by(|(_, a), (_, b)| b.bytes.cmp(&a.bytes).then_with(|| a.name.cmp(&b.name)));
    for (new, (old, _)) in listed.iter().enumerate() {
        new_index[*old] = new;
    }
    let renumbered = |(_, mut symbol): (usize, SymbolSize)| {
        if let Some(by) = symbol.kept.as_mut().and_then(|kept| kept.by_mut()) {
            *by = new_index[*by];
        }
        symbol
    };
    listed.into_iter().map(renumbered).collect()
}
