//! Joins compiled files into one portable library, or says why they cannot be one.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::{Object, ObjectSymbol};
use serde::Deserialize;
use serde_json::json;

use super::args::{Language, Options};
use super::boundary::NativeBoundary;
use super::clang::{Clang, ClangTarget, tokens};
use super::inputs::{LinkInputs, Origin};
use super::unit::{UnitFacts, UnitSymbol};
use super::{cxx_runtime, exports};
use crate::format::{self, LibraryHeader, PortableLibrary, Variant};
use crate::{Error, read, shim};

/// clang calls these for complex numbers, and the support library defines them.
const COMPLEX_HELPERS: [&str; 6] = [
    "__mulsc3", "__muldc3", "__multc3", "__divsc3", "__divdc3", "__divtc3",
];
/// Functions of libc that pass on, or hand out, pointers of any type.
const UNTYPED_DOORS: [&str; 2] = ["dlsym", "ioctl"];
const MOST_REFUSALS: usize = 20;

struct PortableLinker<'a> {
    clang: &'a Clang,
    options: &'a Options,
    inputs: &'a LinkInputs,
    edge: &'a NativeBoundary<'a>,
    exports: BTreeSet<&'a str>,
    debug: bool,
}

pub fn link(
    clang: &Clang,
    options: &Options,
    inputs: &LinkInputs,
    output: &Path,
    warnings: &mut Vec<String>,
) -> Result<PortableLibrary, Error> {
    let units = || inputs.units.iter().map(|loaded| &loaded.unit.facts);
    let own = inputs
        .units
        .iter()
        .filter(|loaded| loaded.origin != Origin::CxxRuntime);
    let optimisation = own
        .map(|loaded| loaded.unit.facts.optimisation)
        .chain(options.optimisation)
        .max()
        .unwrap_or_default();
    if inputs.units.is_empty() {
        return Err(Error::in_file(output, "no input has any code for it"));
    }
    let mut scripts = Vec::new();
    for path in &options.version_scripts {
        scripts.push((
            path.display().to_string(),
            String::from_utf8_lossy(&read(path)?).into_owned(),
        ));
    }
    let debug = !options.strip && units().any(|facts| facts.debug);
    let edge = NativeBoundary::new(units(), &options.opaque);
    let linker = PortableLinker {
        clang,
        options,
        inputs,
        edge: &edge,
        exports: exports::choose(options, inputs, &edge, &scripts, warnings)?,
        debug,
    };

    let mut used = BTreeSet::new();
    let mut modules = vec![
        linker.module(Variant::Wide, &mut used)?,
        linker.module(Variant::Narrow, &mut used)?,
    ];
    let imports = linker.imports(&used)?;
    if linker.judge_edge(&used, &imports)? {
        modules.push(linker.module(Variant::I386, &mut used)?);
        linker.imports(&used)?;
    }

    let name = output.file_name().unwrap_or_default().to_string_lossy();
    let own = name
        .strip_suffix(".abc")
        .map_or(name.to_string(), |stem| format!("{stem}.so"));
    let soname = options.soname.clone().unwrap_or(own);
    if let Some(name) = inputs
        .needed
        .iter()
        .chain([&soname])
        .find(|name| !format::is_file_name(name))
    {
        return Err(Error::Usage(format!(
            "the name of a library must be a plain file name, not {name:?}"
        )));
    }
    let mut named = BTreeSet::new();
    let header = LibraryHeader {
        soname,
        needed: inputs
            .needed
            .iter()
            .filter(|name| named.insert(*name))
            .cloned()
            .collect(),
        exports: linker.exports.iter().map(|name| name.to_string()).collect(),
        imports: imports.into_iter().collect(),
        optimisation,
        debug,
        cxx: inputs.has_cxx(),
        linker_options: options.linker_options.clone(),
        version_scripts: scripts.into_iter().map(|(_, text)| text).collect(),
        modules: Vec::new(),
    };
    PortableLibrary::pack(header, &modules).map_err(|fault| Error::in_file(output, fault))
}

pub fn refuse(refusals: impl IntoIterator<Item = String>) -> Result<(), Error> {
    let lines: BTreeSet<_> = refusals.into_iter().take(MOST_REFUSALS).collect();
    if lines.is_empty() {
        Ok(())
    } else {
        Err(Error::Refused(Vec::from_iter(lines).join("\n")))
    }
}

impl<'a> PortableLinker<'a> {
    fn symbols(&self) -> impl Iterator<Item = (&'a UnitFacts, &'a UnitSymbol)> + Clone {
        let units = self.inputs.units.iter().map(|loaded| &loaded.unit.facts);
        units.flat_map(|facts| facts.symbols.iter().map(move |symbol| (facts, symbol)))
    }

    /// Adds to `used` the undefined symbols that live code refers to.
    fn module(
        &self,
        variant: Variant,
        used: &mut BTreeSet<String>,
    ) -> Result<(Variant, Vec<u8>), Error> {
        #[derive(Deserialize)]
        struct LinkReply {
            imports: Vec<String>,
        }
        let plain = Options {
            optimisation: Some(format::Optimisation::Oz),
            ..Options::default()
        };
        let source = self.clang.own_source("support/support.c");
        let support = self
            .clang
            .compile(ClangTarget::Of(variant), &plain, &source, &source.path)?
            .bitcode;
        let request = json!({ "task": "prepare", "cxx": false, "layouts_only": false, "debug": false, "signed_char": true, "strict_aliasing": true });
        let (_, support) =
            shim::call::<serde::de::IgnoredAny>(&request, &[&support]).map_err(Error::Refused)?;

        let own = self
            .inputs
            .units
            .iter()
            .map(|loaded| loaded.unit.modules[variant as usize].as_slice());
        let languages = self
            .inputs
            .units
            .iter()
            .map(|loaded| loaded.unit.facts.language);
        let is_c: Vec<_> = languages
            .chain([Language::C])
            .map(|it| it == Language::C)
            .collect();
        let request = json!({ "task": "link", "cxx": self.inputs.has_cxx(), "is_c": is_c, "exports": self.exports, "debug": self.debug });
        let modules: Vec<_> = own.chain([support.as_slice()]).collect();
        let (reply, bitcode): (LinkReply, _) =
            shim::call(&request, &modules).map_err(Error::Refused)?;
        used.extend(reply.imports);
        Ok((variant, bitcode))
    }

    /// Those of the used symbols that are no part of libc.
    fn imports(&self, used: &BTreeSet<String>) -> Result<BTreeSet<String>, Error> {
        let declarations = self.clang.declarations()?;
        let available = declarations
            .lines()
            .filter(|line| !line.contains("__unavailable__"));
        let mut libc = BTreeSet::from(COMPLEX_HELPERS);
        if self.inputs.has_cxx() {
            libc.extend(cxx_runtime::SYSTEM_SYMBOLS);
        }
        for line in available {
            let words: Vec<_> = tokens(line).collect();
            let is_variable = line.starts_with("extern ");
            libc.extend(
                words
                    .windows(2)
                    .filter(|pair| is_variable || pair[1] == "(")
                    .map(|pair| pair[0]),
            );
        }
        let is_import =
            |name: &&String| !libc.contains(name.as_str()) && !name.starts_with("__sotrim_");
        let imports: BTreeSet<String> = used.iter().filter(is_import).cloned().collect();
        if imports.is_empty() {
            return Ok(imports);
        }

        let native_libc = self.native_libc()?;
        let has = |option: &str| self.options.linker_options.iter().any(|own| own == option);
        let must_be_defined =
            (has("--no-undefined") || has("-zdefs")) && self.inputs.native.is_empty();
        refuse(imports.iter().filter_map(|name| {
            let mut uses = self.symbols().map(|(_, symbol)| symbol).filter(|symbol| symbol.name == *name);
            let (is_hidden, symbol) = (uses.clone().any(|symbol| symbol.hidden), uses.next());
            let place = symbol.map_or("on i386", |symbol| &symbol.place);
            let cause = match () {
                () if self.inputs.portable.iter().any(|library| library.header.exports.contains(name)) => return None,
                () if name.starts_with("__atomic_") || name.starts_with("__sync_") => {
                    "would be needed: only atomic objects of 1, 2, 4 or 8 aligned bytes are portable"
                }
                () if cxx_runtime::is_mangled(name) && !symbol.is_some_and(|symbol| symbol.weak) => {
                    "is not defined, and with the linkage of C++ it cannot be imported: the edge of a portable library is C"
                }
                () if native_libc.contains(name) => "is a part of libc that has no portable translation",
                () if (must_be_defined || is_hidden) && !symbol.is_some_and(|symbol| symbol.weak) => "is not defined",
                () => return None,
            };
            Some(format!("{place}: {} {cause}", cxx_runtime::readable(name)))
        }))?;
        Ok(imports)
    }

    /// What this machine's C library exports. A source may declare any of it without our headers.
    fn native_libc(&self) -> Result<BTreeSet<String>, Error> {
        let mut names = BTreeSet::new();
        for library in ["libc.so.6", "libm.so.6"] {
            let answer = self
                .clang
                .run(
                    self.clang
                        .native()
                        .arg(format!("-print-file-name={library}")),
                )?
                .stdout;
            let path = Path::new(OsStr::from_bytes(answer.trim_ascii_end()));
            // clang repeats the name of a file that it cannot find. The installer checks again,
            // with the device's.
            if path.is_absolute() {
                let bytes = read(path)?;
                let file = object::File::parse(bytes.as_slice())
                    .map_err(|cause| Error::in_file(path, cause))?;
                let defined = file
                    .dynamic_symbols()
                    .filter(|symbol| !symbol.is_undefined());
                names.extend(defined.filter_map(|symbol| symbol.name().ok().map(String::from)));
            }
        }
        Ok(names)
    }

    /// Returns whether i386 needs a module of its own.
    fn judge_edge(
        &self,
        used: &BTreeSet<String>,
        imports: &BTreeSet<String>,
    ) -> Result<bool, Error> {
        let units = || self.inputs.units.iter().map(|loaded| &loaded.unit.facts);
        let edge = self.edge;
        let crossing = || {
            let crosses = |symbol: &UnitSymbol| {
                imports.contains(&symbol.name) || self.exports.contains(symbol.name.as_str())
            };
            self.symbols().filter(move |(_, symbol)| {
                crosses(symbol) && (symbol.defined || imports.contains(&symbol.name))
            })
        };
        refuse(edge.refusals(crossing().map(|(_, symbol)| symbol)))?;

        // Where a pointer's type is not known, it may be to any record of that file.
        let is_door = |symbol: &UnitSymbol| {
            UNTYPED_DOORS.contains(&symbol.name.as_str()) && used.contains(&symbol.name)
        };
        let doors = self.symbols().filter(|(_, symbol)| is_door(symbol));
        let untyped = crossing().filter(|(_, symbol)| !symbol.typed).chain(doors);
        let typed = crossing().flat_map(|(_, symbol)| &symbol.reach.records);
        Ok(
            edge.needs_i386_layout(
                typed.chain(untyped.flat_map(|(facts, _)| facts.records.keys())),
            ) || units()
                .flat_map(|facts| &facts.by_value)
                .any(|name| edge.differs_on_i386(name)),
        )
    }
}
