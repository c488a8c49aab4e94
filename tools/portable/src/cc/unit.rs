//! One compiled source file: its three modules, and what it shows to native code.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::args::{Language, Options, Source};
use super::clang::{Clang, ClangTarget, Compiled, tokens};
use crate::format::{self, FormatError, Optimisation, Variant};
use crate::{Error, shim};

pub const MAGIC: &[u8; 8] = b"SOTRIMBU";
pub const VARIANTS: [Variant; 3] = [Variant::Wide, Variant::Narrow, Variant::I386];

/// What native code can get at in one step.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReachableTypes {
    pub records: BTreeSet<String>,
    /// Types whose portable layout is not that of every target.
    pub flaws: BTreeSet<String>,
}

impl ReachableTypes {
    fn add(&mut self, other: ReachableTypes) {
        self.records.extend(other.records);
        self.flaws.extend(other.flaws);
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnitSymbol {
    pub name: String,
    pub defined: bool,
    pub weak: bool,
    pub hidden: bool,
    #[serde(default)]
    pub variable: bool,
    /// Whether `reach` is complete. It is not for a variadic function, or an import whose type
    /// clang did not describe.
    pub typed: bool,
    /// Of the definition, or else of a use.
    pub place: String,
    pub reach: ReachableTypes,
}

/// A struct, union or class.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RecordType {
    pub reach: ReachableTypes,
    pub differs_on_i386: bool,
    /// It was declared first, and then defined in a source file, where native code does not see it.
    pub is_handle: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UnitFacts {
    pub source: String,
    #[serde(default)]
    pub language: Language,
    pub optimisation: Optimisation,
    pub debug: bool,
    pub symbols: Vec<UnitSymbol>,
    pub records: BTreeMap<String, RecordType>,
    /// The records in the arguments and results of any of its functions.
    pub by_value: BTreeSet<String>,
    module_bytes: [usize; 3],
}

pub struct PortableUnit {
    pub facts: UnitFacts,
    /// One for each of [`VARIANTS`].
    pub modules: [Vec<u8>; 3],
}

/// What the shim says of one module.
#[derive(Deserialize)]
struct ModuleDescription {
    #[serde(default)]
    symbols: Vec<UnitSymbol>,
    records: Vec<DescribedRecord>,
    #[serde(default)]
    by_value: Vec<String>,
    wide_alignment: bool,
}

#[derive(Deserialize)]
struct DescribedRecord {
    name: String,
    in_source: bool,
    /// Its size, and the offsets of its members.
    layout: Vec<u64>,
    reach: ReachableTypes,
}

impl ModuleDescription {
    fn differing(&self, native: &ModuleDescription) -> Vec<String> {
        let known: BTreeSet<_> = native
            .records
            .iter()
            .map(|record| (&record.name, &record.layout))
            .collect();
        let differing = self
            .records
            .iter()
            .filter(|record| !known.contains(&(&record.name, &record.layout)));
        differing.map(|record| record.name.clone()).collect()
    }
}

impl PortableUnit {
    pub fn compile(
        clang: &Clang,
        options: &Options,
        source: &Source,
        object: &Path,
    ) -> Result<PortableUnit, Error> {
        // Standard input could be read only once.
        std::fs::File::open(&source.path)
            .map_err(|cause| Error::Read(source.path.clone(), cause))?;
        let compile = |flavour| clang.compile(flavour, options, source, object);
        let [wide, narrow, i386] = std::thread::scope(|scope| {
            let runs =
                VARIANTS.map(|variant| scope.spawn(move || compile(ClangTarget::Of(variant))));
            runs.map(|run| {
                run.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        });
        let (wide, narrow, i386) = (wide?, narrow?, i386?);
        let is_irregular = wide.has_unnamed_bit_fields || narrow.has_unnamed_bit_fields;
        let prepare = |compiled: Compiled, layouts_only: bool| {
            let request = json!({
                "task": "prepare",
                "cxx": source.language == Language::Cxx,
                "layouts_only": layouts_only,
                "debug": options.debug,
                "strict_aliasing": !options.loose_aliasing,
                "signed_char": !options.unsigned_char,
            });
            shim::call::<ModuleDescription>(&request, &[&compiled.bitcode]).map_err(Error::Refused)
        };
        let ((wide, wide_module), (narrow, narrow_module)) =
            (prepare(wide, false)?, prepare(narrow, false)?);
        let (i386, i386_module) = prepare(i386, false)?;

        let mut records: BTreeMap<String, RecordType> = BTreeMap::new();
        for name in narrow.differing(&i386) {
            records.entry(name).or_default().differs_on_i386 = true;
        }
        // Unnamed bit-fields and the largest alignment are all that ARM's layouts do not share with
        // the portable ones.
        if is_irregular || wide.wide_alignment {
            for (portable, flavour) in [(&wide, ClangTarget::Aarch64), (&narrow, ClangTarget::Arm)]
            {
                for name in portable.differing(&prepare(compile(flavour)?, true)?.0) {
                    records
                        .entry(name)
                        .or_default()
                        .reach
                        .flaws
                        .insert("a layout that differs between ARM and x86".into());
                }
            }
        }
        let mut in_source = BTreeSet::new();
        for record in wide.records.into_iter().chain(narrow.records) {
            if record.in_source {
                in_source.insert(record.name.clone());
            }
            records
                .entry(record.name)
                .or_default()
                .reach
                .add(record.reach);
        }
        if !in_source.is_empty() {
            let declared = declared_before_defined(&clang.preprocess(options, source)?);
            for name in in_source {
                // A name of C++ has its namespaces too.
                let tag = name.rsplit([' ', ':']).next().unwrap_or_default();
                if declared.contains(tag) {
                    records.entry(name).or_default().is_handle = true;
                }
            }
        }

        let modules = [wide_module, narrow_module, i386_module];
        let facts = UnitFacts {
            source: source.path.display().to_string(),
            language: source.language,
            optimisation: options.optimisation.unwrap_or_default(),
            debug: options.debug,
            symbols: merged(wide.symbols, narrow.symbols),
            records,
            by_value: wide.by_value.into_iter().chain(narrow.by_value).collect(),
            module_bytes: modules.each_ref().map(Vec::len),
        };
        Ok(PortableUnit { facts, modules })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        format::seal(
            MAGIC,
            self.facts.language == Language::Cxx,
            &self.facts,
            &self.modules.concat(),
        )
    }

    pub fn parse(bytes: &[u8]) -> Result<PortableUnit, FormatError> {
        let (facts, mut payload): (UnitFacts, _) = format::unseal(MAGIC, bytes)?;
        let mut next = |index: usize| {
            payload
                .split_off(..facts.module_bytes[index])
                .map(Vec::from)
                .ok_or(FormatError::Damaged)
        };
        Ok(PortableUnit {
            modules: [next(0)?, next(1)?, next(2)?],
            facts,
        })
    }
}

fn merged(wide: Vec<UnitSymbol>, narrow: Vec<UnitSymbol>) -> Vec<UnitSymbol> {
    let mut symbols: BTreeMap<(String, bool), UnitSymbol> = BTreeMap::new();
    for symbol in wide.into_iter().chain(narrow) {
        match symbols.get_mut(&(symbol.name.clone(), symbol.defined)) {
            Some(known) => known.reach.add(symbol.reach),
            None => drop(symbols.insert((symbol.name.clone(), symbol.defined), symbol)),
        }
    }
    symbols.into_values().collect()
}

/// The tags that the text mentions before it defines them.
fn declared_before_defined(text: &str) -> BTreeSet<String> {
    let (mut mentioned, mut found) = (BTreeSet::new(), BTreeSet::new());
    for window in tokens(text).collect::<Vec<_>>().windows(3) {
        match *window {
            ["struct" | "union" | "class", tag, "{" | ":" | "final"] => {
                mentioned.contains(tag) && found.insert(tag.to_owned())
            }
            ["struct" | "union" | "class", tag, _] => mentioned.insert(tag),
            _ => false,
        };
    }
    found
}
