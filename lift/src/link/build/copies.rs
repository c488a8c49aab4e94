//! Copy relocations. A program's code may reach a library's variable by its distance, as if it
//! were its own. The program then holds the variable, and the loader fills it from the library.

use std::collections::BTreeMap;

use object::elf;
use rustc_hash::FxHashMap;
use sotrim_cfg::{
    Binding, Contents, Data, DataFixup, DataId, Identity, NamedSection, Placement, Program, Ref,
    Scope, Symbol, SymbolId, Target, Version, Visibility,
};
use sotrim_isa::{Base, Via};

use super::symbols::SymbolIds;
use crate::link::read::shared::{SharedLibrary, SharedState, SharedSymbol, Variable};
use crate::link::resolve::Resolver;
use crate::link::resolve::globals::{Definition, GlobalId};
use crate::link::{Error, InputFault};

/// A variable by its library's file and its address there. It may have several names.
type Original = (usize, u64);

/// Makes the copies that the program's code needs, and leads every reference to them.
pub(super) fn add(
    link: &Resolver<'_>,
    ids: &SymbolIds,
    program: &mut Program,
) -> Result<(), Error> {
    let originals: FxHashMap<SymbolId, Original> = (link.globals.ids())
        .filter_map(|id| Some((ids.globals[id.index()]?, original(link, id)?)))
        .collect();
    let original_of = |to: &Ref| match to.target {
        Target::Symbol(id) => Some((*originals.get(&id)?, id)),
        _ => None,
    };
    let is_distance = |it: &&DataFixup| it.to.via == Via::Direct && it.fixup.base != Base::Zero;
    let needed: BTreeMap<Original, SymbolId> = (program.data.values().iter())
        .flat_map(|data| &data.fixups)
        .filter(is_distance)
        .filter_map(|fixup| original_of(&fixup.to))
        .collect();
    let mut copies = FxHashMap::default();
    for (original, used) in needed {
        copies.insert(original, copy(link, ids, original, used, program)?);
    }
    for id in program.data.ids() {
        for fixup in &mut program.data[id].fixups {
            if let Some(&data) = original_of(&fixup.to).and_then(|(it, _)| copies.get(&it)) {
                fixup.to.target = Target::Data(data);
            }
        }
    }
    Ok(())
}

fn original(link: &Resolver<'_>, id: GlobalId) -> Option<Original> {
    let Definition::Shared { file, symbol } = link.globals[id].definition else {
        return None;
    };
    let variable = link.files[file].shared()?.symbols[symbol].variable?;
    Some((file, variable.address))
}

/// `used` is a name by which the program refers to the variable.
fn copy(
    link: &Resolver<'_>,
    ids: &SymbolIds,
    (file, address): Original,
    used: SymbolId,
    program: &mut Program,
) -> Result<DataId, Error> {
    let library = (link.files[file].shared()).expect("an original is in a library");
    let names: Vec<(usize, &SharedSymbol<'_>, Variable)> = (library.symbols.iter().enumerate())
        .filter_map(|(number, symbol)| Some((number, symbol, symbol.variable?)))
        .filter(|(.., variable)| variable.address == address)
        .collect();
    let name = program.symbols[used].name.clone();
    let refuse = |why: &str| {
        let cause = format!("the program needs a copy of {name}, but {why}; recompile with -fPIC");
        Err(InputFault::Unsupported(cause).in_file(&link.files[file].name))
    };
    if !program.interface.needed.contains(&library.soname.into()) {
        return refuse("does not need this library");
    }
    if names.iter().any(|(.., variable)| variable.is_protected) {
        return refuse("the library would not use it");
    }
    let size = names.iter().map(|(_, it, _)| it.size).max().unwrap_or(0);
    let Variable {
        align,
        is_read_only,
        ..
    } = names[0].2;
    let placement = if is_read_only {
        read_only_copies(program)
    } else {
        Placement::Zeroed
    };
    let data = program.data.push(Data {
        name: name.clone(),
        input: None,
        placement,
        contents: Contents::Zeros(size),
        align,
        phase: 0,
        fixups: Vec::new(),
        identity: Identity::Significant,
        retained: true,
        opaque: None,
    });
    program.data_order.push(data);

    // The library must find the copy under each of its names, as `environ` and `__environ`.
    let mut whole = None;
    for (number, symbol, _) in names {
        let version = symbol
            .version
            .filter(|_| symbol.state == SharedState::OldVersion);
        let own = Definition::Shared {
            file,
            symbol: number,
        };
        let global = link.globals.find_parts(symbol.name, version);
        let Some(global) = global.filter(|&id| link.globals[id].definition == own) else {
            continue;
        };
        let export = export(library, symbol, data);
        let id = match ids.globals[global.index()] {
            Some(id) => {
                program.symbols[id] = export;
                id
            }
            None => program.symbols.push(export),
        };
        if symbol.size == size && (whole.is_none() || id == used) {
            whole = Some(id);
        }
    }
    match whole {
        Some(id) => program.interface.copies.push(id),
        None => return refuse("another definition hides the name of the whole variable"),
    }
    Ok(data)
}

fn export(library: &SharedLibrary<'_>, symbol: &SharedSymbol<'_>, copy: DataId) -> Symbol {
    Symbol {
        name: symbol.name.into(),
        scope: Scope::Exported,
        kind: symbol.kind,
        variant_call: false,
        binding: Binding::Global,
        visibility: Visibility::Default,
        version: symbol.version.map_or(Version::None, |it| Version::Needed {
            library: library.soname.into(),
            version: it.into(),
        }),
        definition: Some(Ref::direct(Target::Data(copy))),
        size: symbol.size,
    }
}

/// A named section, so that no pass takes its zeros for constants.
fn read_only_copies(program: &mut Program) -> Placement {
    let name = NamedSection::READ_ONLY_COPIES.into();
    let existing = program.sections.iter().find(|(_, it)| it.name == name);
    Placement::Named(match existing {
        Some((id, _)) => id,
        None => program.sections.push(NamedSection {
            name,
            kind: elf::SHT_NOBITS.0,
            flags: (elf::SHF_ALLOC | elf::SHF_WRITE).0,
        }),
    })
}
