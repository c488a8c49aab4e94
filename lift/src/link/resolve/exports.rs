//! Which definitions are exported, under which version, and which of them another module may
//! replace.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{Binding, Name, Scope, SymbolKind, Version, VersionDefinition, Visibility};
use sotrim_elf::script::{
    Pattern, PatternMap, ScriptError, ScriptScope, SymbolName, VersionNode, VersionScript,
    parse_dynamic_list, scopes,
};

use super::Resolver;
use super::globals::{Definition, Global, GlobalId, Strength, VersionSuffix};
use crate::link::error::printable;
use crate::link::read::InputArena;
use crate::link::{Error, Flavour, InputFault, ListedKind, Options, Symbolic};

/// Whether a global symbol is local, exported, preemptible or imported.
#[derive(Clone)]
pub(crate) struct ExportStatus {
    pub scope: Scope,
    /// Of an export.
    pub version: Version,
}

pub(crate) struct ExportPolicy {
    script: VersionScript,
    all_nodes: PatternMap<ScriptScope>,
    /// Only a version's own node has a say on a symbol that is spelled with it.
    by_version: FxHashMap<Vec<u8>, PatternMap<ScriptScope>>,
    stay_preemptible: PatternMap<()>,
    data_stays_preemptible: bool,
    tls_stays_preemptible: bool,
    /// The names that may be exported although the version scripts do not list them, if not all.
    only_exports: Option<FxHashSet<Name>>,
    symbolic: Symbolic,
    flavour: Flavour,
    default_version: Option<Name>,
    /// Nothing replaces a program's definitions, since the loader looks there first.
    is_program: bool,
    exports_on_demand: bool,
}

impl ExportPolicy {
    pub(super) fn new(
        script: VersionScript,
        options: &Options,
        store: &InputArena,
    ) -> Result<ExportPolicy, Error> {
        let mut listed = Vec::new();
        for path in options.symbol_lists() {
            let text = String::from_utf8_lossy(store.open(path, options)?);
            listed.extend(parse_dynamic_list(&path.display().to_string(), &text)?);
        }
        for text in &options.export_dynamic_symbols {
            let invalid = |cause| Error::Option {
                option: format!("--export-dynamic-symbol={text}"),
                cause,
            };
            listed.push(Pattern::shell(text, false).map_err(invalid)?);
        }
        for kind in &options.listed_kinds {
            let globs: &[&str] = match kind {
                ListedKind::Data => &[],
                ListedKind::NewAndDelete => &["operator new*", "operator delete*"],
                ListedKind::TypeInfo => &["typeinfo name for*", "typeinfo for*"],
            };
            listed.extend(
                globs
                    .iter()
                    .map(|glob| Pattern::shell(glob, true).expect("the glob is valid")),
            );
        }
        let stay_preemptible = listed.iter().map(|pattern| (pattern, ())).collect();
        let nodes = || script.nodes.iter().enumerate();
        let by_version = nodes()
            .filter_map(|(index, node)| {
                Some((
                    node.name.clone()?.into_bytes(),
                    scopes([(index, node)].into_iter()),
                ))
            })
            .collect();
        let has_list = !options.dynamic_lists.is_empty() || !options.listed_kinds.is_empty();
        let is_gnu = options.flavour == Flavour::Gnu;
        let data_stays_preemptible = options.listed_kinds.contains(&ListedKind::Data)
            || (is_gnu
                && options.symbolic == Symbolic::Functions
                && options.dynamic_lists.is_empty());
        // On most machines, GNU ld has the loader look a thread-local export up even where it binds
        // other data.
        let binds_tls = options
            .arch
            .is_some_and(|arch| arch.object_format().gnu_ld_binds_tls_locally);
        let tls_stays_preemptible = match options.flavour {
            Flavour::Gnu => !binds_tls && (has_list || options.symbolic != Symbolic::All),
            Flavour::Lld => data_stays_preemptible,
        };
        Ok(ExportPolicy {
            all_nodes: scopes(nodes()),
            by_version,
            stay_preemptible,
            data_stays_preemptible,
            tls_stays_preemptible,
            only_exports: options
                .only_exports
                .as_ref()
                .map(|names| names.iter().map(|it| it.as_str().into()).collect()),
            symbolic: if has_list {
                Symbolic::All
            } else {
                options.symbolic
            },
            flavour: options.flavour,
            default_version: options.default_version.clone(),
            is_program: options.executable.is_some(),
            exports_on_demand: (options.executable.as_ref()).is_some_and(|it| !it.exports_all),
            script,
        })
    }

    /// Whether `--retain-symbols-file` takes a name from the exports. It acts as a `local: *`
    /// before all scripts.
    fn is_unlisted(&self, global: &Global<'_>, name: &SymbolName<'_>) -> bool {
        global.suffix == VersionSuffix::None
            && self
                .only_exports
                .as_ref()
                .is_some_and(|names| !names.contains(&Name::from(global.name)))
            && self.all_nodes.get(name).is_none()
    }

    /// A program exports only what a library names, or the command line.
    fn is_unwanted(&self, global: &Global<'_>, name: &SymbolName<'_>) -> bool {
        let is_wanted = || {
            global.in_shared_library
                || (self.data_stays_preemptible && global.kind == SymbolKind::Object)
                || self.stay_preemptible.get(name).is_some()
        };
        self.exports_on_demand && !is_wanted()
    }

    pub fn versions(&self) -> Vec<VersionDefinition> {
        let definition = |node: &VersionNode| {
            let parents = node
                .parents
                .iter()
                .filter(|parent| self.script.defines(parent));
            let parents = parents.map(|parent| parent.as_str().into()).collect();
            Some(VersionDefinition {
                name: node.name.as_deref()?.into(),
                parents,
            })
        };
        let default = self
            .default_version
            .clone()
            .filter(|name| !self.by_version.contains_key(&**name));
        let default = default.map(|name| VersionDefinition {
            name,
            parents: Vec::new(),
        });
        default
            .into_iter()
            .chain(self.script.nodes.iter().filter_map(definition))
            .collect()
    }

    /// The version of a definition, or `None` if the script makes it local.
    fn version(&self, suffix: VersionSuffix<'_>, name: &SymbolName<'_>) -> Option<Version> {
        match suffix {
            VersionSuffix::None => match self.all_nodes.get(name) {
                Some(ScriptScope::Local) => None,
                Some(ScriptScope::Global(node)) => Some(
                    self.script.nodes[node]
                        .name
                        .as_deref()
                        .map_or(Version::None, |it| Version::Default(it.into())),
                ),
                None => Some(Version::None),
            },
            // The base version has no node that could make a name local.
            VersionSuffix::Default([]) => Some(Version::None),
            VersionSuffix::Default(version) => {
                let listed = self
                    .by_version
                    .get(version)
                    .and_then(|own| own.get_exact(name));
                let listed = listed.or_else(|| self.all_nodes.get_exact(name));
                (listed != Some(ScriptScope::Local)).then(|| Version::Default(version.into()))
            }
            VersionSuffix::Exact(version) => {
                let listed = self.by_version.get(version).and_then(|own| own.get(name));
                (listed != Some(ScriptScope::Local)).then(|| Version::Old(version.into()))
            }
        }
    }

    fn is_preemptible(&self, global: &Global<'_>, name: &SymbolName<'_>) -> bool {
        let is_gnu = self.flavour == Flavour::Gnu;
        let is_function = match global.kind {
            SymbolKind::Function => true,
            // To GNU ld, all that is not plain data is a function.
            SymbolKind::Untyped | SymbolKind::Ifunc | SymbolKind::Tls => is_gnu,
            SymbolKind::Object => false,
        };
        let is_weak = global.binding == Binding::Weak;
        let is_bound = match self.symbolic {
            Symbolic::None => false,
            Symbolic::NonWeakFunctions => is_function && !is_weak,
            Symbolic::Functions => is_function,
            Symbolic::NonWeak => !is_weak,
            Symbolic::All => true,
        };
        let is_exempt = || {
            (self.data_stays_preemptible && global.kind == SymbolKind::Object)
                || (self.tls_stays_preemptible && global.kind == SymbolKind::Tls)
                || (is_gnu && global.binding == Binding::Unique)
                || self.stay_preemptible.get(name).is_some()
        };
        global.visibility == Visibility::Default
            && !self.is_program
            && !global.bound_for_compiler
            && (!is_bound || is_exempt())
    }
}

impl Resolver<'_> {
    pub(super) fn export_statuses(&self) -> Result<Vec<ExportStatus>, Error> {
        let (policy, globals) = (&self.policy, self.globals.all());
        let is_excluded = |global: &Global<'_>| {
            global.strength != Strength::CommandLine
                && self
                    .definer(global.definition)
                    .is_some_and(|file| self.files[file].source.excluded)
        };
        let excluded: Vec<bool> = globals.iter().map(is_excluded).collect();
        let export_statuses: Vec<_> = globals
            .par_iter()
            .zip(excluded)
            .map(|(global, excluded)| export_status(policy, global, excluded))
            .collect();
        let mut errors = Vec::new();
        for (global, status) in globals.iter().zip(&export_statuses) {
            if let Some(version) = global.suffix.version()
                && !version.is_empty()
                && status.scope.is_exported()
                && !policy.by_version.contains_key(version)
            {
                let fault = InputFault::UnknownVersion {
                    symbol: printable(global.name),
                    version: printable(version),
                };
                errors.push(fault.in_file(&self.definer_name(global.definition)));
            }
        }
        Error::check(errors).map(|()| export_statuses)
    }

    /// `--no-undefined-version`. It runs before bitcode is compiled, which removes symbols.
    pub(super) fn check_listed_versions(&self) -> Result<(), Error> {
        let exact = || {
            let nodes = self.policy.script.nodes.iter();
            nodes.flat_map(|node| {
                node.global
                    .iter()
                    .filter(|(it, _)| it.is_exact())
                    .map(move |entry| (node, entry))
            })
        };
        if !self.options.no_undefined_version || exact().next().is_none() {
            return Ok(());
        }
        let names = |is_cxx: bool| -> FxHashSet<String> {
            if !exact().any(|(_, (pattern, _))| pattern.is_cxx == is_cxx) {
                return FxHashSet::default();
            }
            let defined = self
                .globals
                .all()
                .par_iter()
                .filter(|it| it.definition.is_here() || it.offered_by.is_some());
            defined
                .map(|global| SymbolName::new(global.name).spelling(is_cxx).to_owned())
                .collect()
        };
        let names = [names(false), names(true)];
        let missing = exact().filter(|(_, (pattern, _))| {
            !names[usize::from(pattern.is_cxx)].contains(&pattern.text)
        });
        let error = |(node, (pattern, line)): (&VersionNode, &(Pattern, usize))| {
            Error::Script(ScriptError {
                file: node.file.clone(),
                line: *line,
                cause: format!(
                    "the symbol {} is not defined; --undefined-version allows that",
                    pattern.text
                ),
            })
        };
        Error::check(missing.map(error).collect())
    }

    /// Makes one symbol of `f@V` and a definition of `f` that has the version `V` too.
    pub(super) fn merge_versions(&mut self) {
        for versioned in self.globals.ids() {
            let exact = &self.globals[versioned];
            let VersionSuffix::Exact(version) = exact.suffix else {
                continue;
            };
            let Some(plain_id) = self.globals.find(exact.name) else {
                continue;
            };
            let plain = &self.globals[plain_id];
            if !plain.definition.is_here() || plain.merged_into.is_some() {
                continue;
            }
            let plain_version = self
                .policy
                .version(plain.suffix, &SymbolName::new(plain.name));
            let is_default = plain_version == Some(Version::Default(Name::from(version)));
            if plain.suffix == VersionSuffix::Default(version)
                || (is_default && !exact.definition.is_here())
            {
                self.merge_into_default(versioned, plain_id);
            } else if exact.definition.is_here()
                && plain.suffix == VersionSuffix::None
                && (is_default
                    || !matches!(plain_version, Some(Version::Default(_)))
                        && self.same_place(plain.definition, exact.definition))
            {
                // `.symver f, f@V` leaves `f` defined as well, although only the old version is
                // meant.
                self.globals[plain_id].merged_into = Some(versioned);
            }
        }
    }

    fn merge_into_default(&mut self, versioned: GlobalId, default: GlobalId) {
        let &Global {
            definition,
            strength,
            binding,
            kind,
            visibility,
            ..
        } = &self.globals[versioned];
        self.globals[versioned].merged_into = Some(default);
        let kept = &mut self.globals[default];
        kept.restrict(visibility);
        let first = kept.definition;
        if definition.is_here() && strength > kept.strength {
            (kept.definition, kept.strength, kept.binding, kept.kind) =
                (definition, strength, binding, kind);
        } else if definition.is_here()
            && strength == Strength::Strong
            && !self.same_place(first, definition)
        {
            self.report_duplicate(default, first, definition);
        }
    }

    fn same_place(&self, first: Definition<'_>, second: Definition<'_>) -> bool {
        let place = |definition| match definition {
            Definition::Object { object, symbol } => {
                let symbol = &self.object(object).symbols[symbol];
                Some((object, symbol.home, symbol.value))
            }
            _ => None,
        };
        place(first).is_some() && place(first) == place(second)
    }
}

fn export_status(policy: &ExportPolicy, global: &Global<'_>, is_excluded: bool) -> ExportStatus {
    let unversioned = |scope| ExportStatus {
        scope,
        version: Version::None,
    };
    if !global.definition.is_here() {
        return unversioned(Scope::Imported);
    }
    if global.visibility == Visibility::Hidden
        || global.withheld
        || global.merged_into.is_some()
        || is_excluded
    {
        return unversioned(Scope::Local);
    }
    let name = SymbolName::new(global.name);
    let is_omitted = matches!(global.definition, Definition::Bitcode { .. })
        && global.omittable
        && !global.outside_bitcode
        && !global.in_shared_library
        && policy.stay_preemptible.get(&name).is_none();
    let or_default = |version| match (version, &policy.default_version) {
        (Version::None, Some(name)) => Version::Default(name.clone()),
        (version, _) => version,
    };
    if is_omitted || policy.is_unlisted(global, &name) || policy.is_unwanted(global, &name) {
        return unversioned(Scope::Local);
    }
    match policy.version(global.suffix, &name).map(or_default) {
        None => unversioned(Scope::Local),
        Some(version) if policy.is_preemptible(global, &name) => ExportStatus {
            scope: Scope::Preemptible,
            version,
        },
        Some(version) => ExportStatus {
            scope: Scope::Exported,
            version,
        },
    }
}
