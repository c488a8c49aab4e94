//! The link map of `-Map`.

use std::fmt::Write;

use sotrim_cfg::{InputId, Name, Target};

use crate::LinkOutput;
use crate::names::printable;
use crate::origins::InputFiles;

/// Also the order of the lines at one address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum MapLevel {
    Section,
    Piece,
    Symbol,
}

/// The sections in order of address, each with its pieces of the inputs, and each of those with its
/// symbols.
pub fn link_map(output: &LinkOutput<'_>) -> String {
    let LinkOutput {
        program, layout, ..
    } = *output;
    let origins = InputFiles::new(output);
    let piece = |input: Option<InputId>, name: &Name| {
        format!(
            "{}:({name})",
            origins.file(input, name).unwrap_or("<sotrim>")
        )
    };
    let mut lines = Vec::new();
    lines.extend(
        layout
            .sections
            .iter()
            .map(|(name, span)| (span.address, MapLevel::Section, span.size, name.to_string())),
    );
    for &id in &program.function_order {
        let function = &program.functions[id];
        let text = piece(function.input, &function.name);
        lines.extend(
            layout.functions[id].map(|span| (span.address, MapLevel::Piece, span.size, text)),
        );
    }
    for &id in &program.data_order {
        let data = &program.data[id];
        let text = piece(data.input, &data.name);
        lines.extend(
            layout.data[id].map(|address| (address, MapLevel::Piece, data.contents.size(), text)),
        );
    }
    for symbol in program.symbols.values() {
        let place = symbol.definition.and_then(|to| match to.target {
            Target::Block(block) => {
                let address = layout.blocks[block].as_ref()?.address;
                Some((
                    address,
                    layout.functions[program.blocks[block].function]?
                        .end()
                        .saturating_sub(address),
                ))
            }
            Target::Data(data) => Some((
                layout.data[data]?.wrapping_add_signed(to.offset),
                symbol.size,
            )),
            _ => None,
        });
        let name = || sotrim_elf::demangle(&symbol.name).unwrap_or_else(|| symbol.name.to_string());
        lines.extend(place.map(|(address, size)| (address, MapLevel::Symbol, size, name())));
    }
    lines.sort();

    let mut map = format!("{:>16} {:>8} Out     In      Symbol\n", "Address", "Size");
    for (address, level, size, text) in lines {
        let indent = 8 * level as usize;
        writeln!(
            map,
            "{address:16x} {size:8x} {:indent$}{}",
            "",
            printable(&text)
        )
        .expect("a string takes any text");
    }
    map
}
