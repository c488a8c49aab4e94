//! The program's symbols, and the libraries that it needs.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{
    Binding, Program, Ref, Scope, Symbol, SymbolId, SymbolKind, Target, Version, Visibility,
};
use sotrim_isa::{Arch, InstSet};

use super::live::LiveSections;
use super::location::ResolvedInputs;
use super::numbering::DataNumbering;
use crate::link::Flavour;
use crate::link::bitcode::{PRIVATE_MARK, unmarked};
use crate::link::read::object;
use crate::link::resolve::Resolver;
use crate::link::resolve::globals::{Definition, Global, GlobalId, Referenced, VersionSuffix};

/// The symbols that a reference may have to name.
pub(super) struct SymbolIds {
    /// For each global.
    pub globals: Vec<Option<SymbolId>>,
    /// By unit and symbol.
    pub local_ifuncs: FxHashMap<(usize, u32), SymbolId>,
}

/// For a mapping symbol, the instructions that start there, or `Some(None)` for data.
pub(super) fn mapping(arch: Arch, symbol: &object::InputSymbol<'_>) -> Option<Option<InstSet>> {
    let ([b'$', letter] | [b'$', letter, b'.', ..]) = symbol.name else {
        return None;
    };
    if symbol.binding != Binding::Local {
        return None;
    }
    arch.object_format()
        .mapping_symbols
        .iter()
        .find(|entry| entry.0 == *letter)
        .map(|entry| entry.1)
}

pub(super) fn add_symbols(
    link: &Resolver<'_>,
    inputs: &ResolvedInputs<'_>,
    live: &LiveSections<'_>,
    numbering: &DataNumbering<'_>,
    program: &mut Program,
) -> SymbolIds {
    let mut local_ifuncs = FxHashMap::default();
    for (index, unit) in inputs.units.iter().enumerate() {
        for (number, symbol) in unit
            .object
            .symbols
            .iter()
            .enumerate()
            .filter(|(_, it)| it.binding == Binding::Local)
        {
            let is_ifunc = symbol.kind == SymbolKind::Ifunc;
            let is_internal = symbol.is_section
                || symbol.name.is_empty()
                || symbol.name.starts_with(b".L")
                || symbol
                    .section()
                    .is_some_and(|section| !unit.parts[section as usize].role.is_kept())
                || mapping(link.arch, symbol).is_some();
            let definition = numbering.direct(inputs.own_place(index, number, 0));
            if definition.is_some() && (is_ifunc || !is_internal) {
                let id = program.symbols.push(Symbol {
                    name: symbol.name.into(),
                    scope: Scope::Local,
                    kind: symbol.kind,
                    variant_call: symbol.variant_call,
                    binding: Binding::Local,
                    visibility: symbol.visibility,
                    version: Version::None,
                    definition,
                    size: symbol.size,
                });
                if is_ifunc {
                    local_ifuncs.insert((index, number as u32), id);
                }
            }
        }
    }
    let needed = add_needed(link, live, program);
    let mut globals = Vec::with_capacity(link.globals.all().len());
    for id in link.globals.ids() {
        let global = &link.globals[id];
        let symbol = if global.definition.is_here() {
            definition(link, inputs, numbering, id)
        } else {
            let can_be_external = global.visibility == Visibility::Default;
            (live.referenced[id.index()] && can_be_external).then(|| import(link, global, &needed))
        };
        match symbol {
            Some(symbol) => globals.push(Some(program.symbols.push(symbol))),
            None => globals.push(None),
        }
    }
    if link.options.flavour == Flavour::Gnu {
        add_version_names(link, program);
    }
    SymbolIds {
        globals,
        local_ifuncs,
    }
}

/// GNU ld exports the name of each version, and a Debian package's list of symbols then insists on
/// it.
fn add_version_names(link: &Resolver<'_>, program: &mut Program) {
    for version in &program.interface.versions {
        if link
            .globals
            .find(&version.name)
            .is_some_and(|id| link.export_statuses[id.index()].scope.is_exported())
        {
            continue;
        }
        program.symbols.push(Symbol {
            name: version.name.clone(),
            scope: Scope::Exported,
            kind: SymbolKind::Object,
            variant_call: false,
            binding: Binding::Global,
            visibility: Visibility::Default,
            version: Version::Default(version.name.clone()),
            definition: Some(Ref::direct(Target::Absolute)),
            size: 0,
        });
    }
}

/// `--warn-unresolved-symbols`
pub(super) fn undefined_warnings(link: &Resolver<'_>, live: &LiveSections<'_>) -> Vec<String> {
    if !(link.options.no_undefined && link.options.warn_undefined) {
        return Vec::new();
    }
    let referenced = link
        .globals
        .all()
        .iter()
        .zip(&live.referenced)
        .filter(|(_, is_referenced)| **is_referenced);
    let undefined = referenced.filter(|(it, _)| {
        it.is_unsatisfied() && it.used == Referenced::Strong && !it.may_be_undefined
    });
    undefined
        .map(|(global, _)| {
            format!(
                "undefined symbol: {}",
                global.display(link.options.raw_names)
            )
        })
        .collect()
}

fn definition(
    link: &Resolver<'_>,
    inputs: &ResolvedInputs<'_>,
    numbering: &DataNumbering<'_>,
    id: GlobalId,
) -> Option<Symbol> {
    let (global, status) = (&link.globals[id], &link.export_statuses[id.index()]);
    let size = match global.definition {
        Definition::Object { object, symbol } if global.offset == 0 => {
            link.object(object).symbols[symbol].size
        }
        _ => 0,
    };
    let is_private = status.scope == Scope::Local && global.name.ends_with(PRIVATE_MARK);
    let name = match global.suffix {
        // No table gives a local symbol its version, and its name alone may be that of several.
        VersionSuffix::Exact(version) if status.scope == Scope::Local => {
            [global.name, b"@", version].concat().as_slice().into()
        }
        _ => unmarked(global.name).into(),
    };
    (global.merged_into.is_none() && !is_private).then_some(Symbol {
        name,
        scope: status.scope,
        kind: global.kind,
        variant_call: global.variant_call,
        binding: if status.scope == Scope::Local {
            Binding::Local
        } else {
            global.binding
        },
        visibility: global.visibility,
        version: status.version.clone(),
        definition: Some(numbering.direct(inputs.global_place(id))?),
        size,
    })
}

fn import(link: &Resolver<'_>, global: &Global<'_>, needed: &FxHashSet<usize>) -> Symbol {
    let mut version = Version::None;
    if let Definition::Shared { file, symbol } = global.definition
        && needed.contains(&file)
        && let Some(shared) = link.files[file].shared()
        && let Some(name) = shared.symbols[symbol].version
    {
        version = Version::Needed {
            library: shared.soname.into(),
            version: name.into(),
        };
    }
    Symbol {
        name: global.name.into(),
        scope: Scope::Imported,
        kind: global.kind,
        variant_call: global.variant_call,
        binding: if global.used == Referenced::Weak {
            Binding::Weak
        } else {
            Binding::Global
        },
        visibility: Visibility::Default,
        version,
        definition: None,
        size: 0,
    }
}

/// Returns the files of the libraries that are needed. A weak reference alone does not make one so.
fn add_needed(
    link: &Resolver<'_>,
    live: &LiveSections<'_>,
    program: &mut Program,
) -> FxHashSet<usize> {
    let mut needed: FxHashSet<usize> = link
        .libraries
        .iter()
        .filter(|it| it.always_needed)
        .map(|it| it.file)
        .collect();
    for (global, &is_referenced) in link.globals.all().iter().zip(&live.referenced) {
        let counts = is_referenced || (!link.options.gc_sections && global.outside_bitcode);
        if let Definition::Shared { file, .. } = global.definition
            && counts
            && global.used == Referenced::Strong
        {
            needed.insert(file);
        }
    }
    let mut in_order: Vec<usize> = needed.iter().copied().collect();
    in_order.sort_unstable();
    for shared in in_order
        .into_iter()
        .filter_map(|file| link.files[file].shared())
    {
        program.interface.needed.push(shared.soname.into());
        if shared.is_glibc() {
            program.interface.glibc = Some(shared.soname.into());
        }
    }
    needed
}
