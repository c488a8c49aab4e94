//! Chooses what a library exports. Its edge is C, so what has the linkage or a type of C++ stays
//! inside.

use std::collections::{BTreeMap, BTreeSet};

use super::args::{CcMode, Options};
use super::boundary::NativeBoundary;
use super::cxx_runtime::is_mangled;
use super::inputs::{LinkInputs, Origin};
use super::link::refuse;
use super::unit::UnitSymbol;
use crate::Error;

/// A mangled name that only a pattern for all names matches.
const NOBODYS_NAME: &str = "_Z0";

pub fn choose<'a>(
    options: &Options,
    inputs: &'a LinkInputs,
    edge: &NativeBoundary<'a>,
    scripts: &[(String, String)],
    warnings: &mut Vec<String>,
) -> Result<BTreeSet<&'a str>, Error> {
    let is_global = sotrim_elf::script::version_script_filter(scripts)
        .map_err(|cause| Error::Refused(cause.to_string()))?;
    let (mut strong, mut defined, mut hidden) = (BTreeMap::new(), BTreeMap::new(), BTreeSet::new());
    for loaded in &inputs.units {
        for symbol @ UnitSymbol { name, place, .. } in &loaded.unit.facts.symbols {
            if symbol.defined
                && !symbol.weak
                && let Some(first) = strong.insert(name, place)
            {
                return Err(Error::Refused(format!(
                    "{place}: {name} is defined again, after {first}"
                )));
            }
            if symbol.defined && loaded.origin == Origin::Own {
                defined.insert(name.as_str(), symbol);
            }
            if symbol.hidden {
                hidden.insert(name.as_str());
            }
        }
    }
    if options.mode == CcMode::Program {
        let imports = || inputs.portable.iter().flat_map(|it| &it.header.imports);
        let is_needed = |name: &&str| *name == "main" || imports().any(|own| own == name);
        return Ok(defined.into_keys().filter(is_needed).collect());
    }

    defined.retain(|name, _| !hidden.contains(name) && is_global(name));
    let (of_cxx, of_c): (Vec<&UnitSymbol>, Vec<_>) = defined.into_values().partition(|symbol| {
        is_mangled(&symbol.name) || (symbol.variable && edge.reaches_cxx(symbol))
    });
    // C++ makes a name visible without being asked. It is meant as an export if a script picks it
    // out, or if the library would otherwise have none.
    if !is_global(NOBODYS_NAME) {
        refuse(of_cxx.iter().copied().map(refusal))?;
    } else if of_c.is_empty() {
        refuse(of_cxx.iter().copied().filter(|it| !it.weak).map(refusal))?;
    }
    // Its name is the same with either linkage, so it may have been meant as an export.
    let unmangled = of_cxx.iter().filter(|symbol| !is_mangled(&symbol.name));
    warnings.extend(unmangled.map(|UnitSymbol { name, place, .. }| {
        format!(
            "{place}: {name} is not exported, since it leads to a type of C++; \
             make it static or hidden, or else name that type in --opaque"
        )
    }));
    Ok(of_c
        .into_iter()
        .map(|symbol| symbol.name.as_str())
        .collect())
}

fn refusal(UnitSymbol { name, place, .. }: &UnitSymbol) -> String {
    format!(
        "{place}: {} cannot be exported, since it has the linkage or a type of C++; \
         the edge of a portable library is C, so wrap it in an extern \"C\" function",
        super::cxx_runtime::readable(name)
    )
}
