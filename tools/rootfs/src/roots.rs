//! The exports that stay whatever code is live.
//!
//! An import keeps its name in every library that could supply it, not only in the one that does
//! today. So no order of loading, no `dlopen`, `LD_PRELOAD` or `LD_LIBRARY_PATH` makes it bind
//! elsewhere than it did before.

use std::collections::BTreeMap;

use glob::Pattern;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_isa::Arch;

use crate::keep::{self, Matcher};
use crate::module::{LinkedName, ModuleId, Modules, RawName};
use crate::roles::Treatment;
use crate::tree::EntryId;
use crate::{Error, Settings};

/// Names that a runtime puts together from parts, or that it looks up from outside the image.
const ENTRY_POINTS: [&str; 14] = [
    "Java_*",
    "JNI_OnLoad*",
    "JNI_OnUnload*",
    "ANativeActivity_onCreate",
    "HIDL_FETCH_*",
    "_nss_*",
    "PyInit_*",
    "luaopen_*",
    "sqlite3_*_init",
    "gst_plugin_*",
    "*_get_type",
    "__jit_debug_*",
    "__cfi_check",
    "HMI",
];

/// The versions under which libc talks to its loader and to its other parts.
const PRIVATE_VERSIONS: [&[u8]; 3] = [b"GLIBC_PRIVATE", b"LIBC_PRIVATE", b"LIBC_PLATFORM"];

/// Why an export stays.
#[derive(Clone, Copy, Debug)]
pub enum Why {
    UsedBy(ModuleId),
    NamedIn(EntryId),
    Rule(&'static str),
}

pub type KeptExports = BTreeMap<RawName, Why>;

/// Who defines each name.
pub struct Definitions {
    by_name: FxHashMap<RawName, Vec<(ModuleId, Option<RawName>)>>,
    /// musl binds without regard to versions.
    unversioned: FxHashSet<Arch>,
}

impl Definitions {
    pub fn new(modules: &Modules) -> Definitions {
        let mut by_name: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (id, module) in modules.iter() {
            for export in &module.interface.exports {
                by_name
                    .entry(export.name.clone())
                    .or_default()
                    .push((id, export.version.clone()));
            }
        }
        let unversioned = modules
            .iter()
            .filter(|(_, module)| module.uses_musl())
            .map(|(_, module)| module.machine);
        Definitions {
            by_name,
            unversioned: unversioned.collect(),
        }
    }

    /// The modules that a reference from `user` could bind to.
    pub fn suppliers(
        &self,
        modules: &Modules,
        user: ModuleId,
        symbol: &LinkedName,
    ) -> Vec<ModuleId> {
        let machine = modules[user].machine;
        let takes_any = symbol.version.is_none() || self.unversioned.contains(&machine);
        let all = self.by_name.get(&symbol.name).into_iter().flatten();
        let fitting =
            all.filter(|(_, version)| takes_any || version.is_none() || *version == symbol.version);
        fitting
            .map(|(id, _)| *id)
            .filter(|&id| modules[id].machine == machine)
            .collect()
    }
}

pub fn find(
    modules: &Modules,
    roles: &[Treatment],
    definitions: &Definitions,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<Vec<KeptExports>, Error> {
    let mut kept = vec![KeptExports::new(); roles.len()];
    for (id, module) in modules.iter() {
        // The imports of a module that is compacted count only once its code is known to be live.
        let is_copied = matches!(roles[id.0], Treatment::Untouched(_));
        let imports = if is_copied {
            &module.interface.imports[..]
        } else {
            &[]
        };
        // A module that defines a name and also looks it up may get another's: that is
        // interposition, and in a program a copy relocation. A library that lost the export would
        // bind to itself, so it is a supplier too.
        for symbol in imports.iter().chain(
            module
                .interface
                .exports
                .iter()
                .filter(|export| export.is_relocated),
        ) {
            let suppliers = definitions.suppliers(modules, id, symbol);
            if suppliers.iter().any(|&supplier| supplier != id) {
                for supplier in suppliers {
                    kept[supplier.0]
                        .entry(symbol.name.clone())
                        .or_insert(Why::UsedBy(id));
                }
            }
        }
    }

    let entry_points = ENTRY_POINTS.map(|glob| Pattern::new(glob).expect("the patterns are valid"));
    let list = Matcher::new(&settings.keep);
    let mut is_used = vec![false; settings.keep.iter().map(|list| list.patterns.len()).sum()];
    for (id, module) in modules.iter() {
        let own = list.for_library(module);
        for export in &module.interface.exports {
            let name = String::from_utf8_lossy(&export.name);
            let listed: Vec<usize> = list
                .everywhere
                .lines(&name)
                .chain(own.lines(&name))
                .collect();
            for &line in listed.iter() {
                is_used[line] = true;
            }
            let rule = if !listed.is_empty() {
                "in the keep list"
            } else if export
                .version
                .as_deref()
                .is_some_and(|version| PRIVATE_VERSIONS.contains(&version))
            {
                "private to libc"
            } else if entry_points.iter().any(|glob| glob.matches(&name)) {
                "an entry point"
            } else if export.is_copied {
                "a copy of a library's variable"
            } else if export.is_unique && export.is_relocated {
                "keeps the library from being unloaded"
            } else {
                continue;
            };
            kept[id.0]
                .entry(export.name.clone())
                .or_insert(Why::Rule(rule));
        }
    }
    keep::check_use(&settings.keep, &is_used, warnings)?;
    Ok(kept)
}
