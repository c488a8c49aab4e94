//! Compiles gcc's LTO objects through gcc's linker plug-in.
//!
//! The plug-in compiles every file that it was shown, so it runs twice: once to list the symbols of
//! all files, and once for those that the link loads.

mod host;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use sotrim_cfg::Visibility;
use sotrim_isa::Arch;
use sotrim_lift::bitcode::{
    self, BitcodeKind, BitcodeModule, BitcodeSymbol, BitcodeUnit, Definer, Format,
    SymbolResolution, SymbolState,
};

use host::{PluginHost, PluginSymbol};

#[derive(Clone, Debug)]
pub struct Plugin {
    pub path: PathBuf,
    pub options: Vec<OsString>,
}

pub struct GccCompiler<'a> {
    plugin: &'a Plugin,
    /// The library, after which gcc names the files that it is asked to keep.
    output: &'a Path,
    /// What an earlier link of the same inputs got, if there was one.
    compiled: &'a OnceLock<Vec<Vec<u8>>>,
    reader: Option<PluginHost>,
    /// What gcc printed while it compiled.
    pub printed: String,
}

impl<'a> GccCompiler<'a> {
    pub fn new(
        plugin: &'a Plugin,
        output: &'a Path,
        compiled: &'a OnceLock<Vec<Vec<u8>>>,
    ) -> GccCompiler<'a> {
        GccCompiler {
            plugin,
            output,
            compiled,
            reader: None,
            printed: String::new(),
        }
    }

    fn start(&self) -> Result<PluginHost, String> {
        PluginHost::start(self.plugin, self.output)
            .map_err(|cause| format!("cannot start gcc's plug-in: {cause}"))
    }
}

impl bitcode::LtoCompiler for GccCompiler<'_> {
    fn read(&mut self, bytes: &[u8]) -> Result<BitcodeModule, String> {
        let mut reader = self.reader.take().map_or_else(|| self.start(), Ok)?;
        let raw = reader.offer(0, bytes, b"").map_err(|error| {
            format!(
                "gcc's plug-in cannot read it: {}",
                cause(&error, &finish(&mut reader, &["the object"]))
            )
        })?;
        self.reader = Some(reader);
        let arch = arch_of(bytes).ok_or("unsupported architecture")?;
        let mut groups = HashMap::new();
        let mut symbols = Vec::new();
        for raw in &raw {
            symbols.push(symbol(raw, &mut groups));
        }
        let mut comdats = vec![Vec::new(); groups.len()];
        for (name, number) in groups {
            comdats[number] = name.to_vec();
        }
        Ok(BitcodeModule {
            format: Format::Gcc,
            arch,
            symbols,
            comdats,
            locals: Vec::new(),
            dependent_libraries: Vec::new(),
        })
    }

    fn runtime_calls(&mut self, _: Arch) -> Vec<Vec<u8>> {
        // gcc calls these even in a freestanding program.
        ["memcpy", "memmove", "memset", "memcmp"]
            .map(Vec::from)
            .into()
    }

    fn compile(&mut self, _: Arch, units: &[BitcodeUnit<'_>]) -> Result<Vec<Vec<u8>>, String> {
        self.reader = None;
        if let Some(objects) = self.compiled.get() {
            return Ok(objects.clone());
        }
        let mut host = self.start()?;
        let objects = compile(&mut host, units);
        let names: Vec<&str> = units.iter().map(|unit| unit.name).collect();
        let printed = finish(&mut host, &names);
        let objects = objects.map_err(|error| {
            let others = if names.len() > 1 {
                " and other LTO objects"
            } else {
                ""
            };
            format!(
                "gcc cannot compile {}{others}: {}",
                names[0],
                cause(&error, &printed)
            )
        })?;
        self.printed = printed;
        Ok(self.compiled.get_or_init(|| objects).clone())
    }
}

fn compile(host: &mut PluginHost, units: &[BitcodeUnit<'_>]) -> io::Result<Vec<Vec<u8>>> {
    for (number, unit) in units.iter().enumerate() {
        let symbols = unit.module.symbols.iter().zip(&unit.resolutions);
        let digits: Vec<u8> = symbols
            .map(|(symbol, resolution)| b'0' + plugin_resolution(symbol, resolution) as u8)
            .collect();
        host.offer(number, unit.bytes, &digits)?;
    }
    host.compile()
}

/// What the host printed, with the inputs' names in place of those of their copies.
fn finish(host: &mut PluginHost, names: &[&str]) -> String {
    let mut printed = host.finish().unwrap_or_else(|error| error.to_string());
    for (number, name) in names.iter().enumerate() {
        printed = printed.replace(&*host.path(number).to_string_lossy(), name);
    }
    printed
}

/// What the host printed, if anything. When it gives up, the error on this side is only a closed
/// pipe.
fn cause(error: &io::Error, printed: &str) -> String {
    if printed.is_empty() {
        error.to_string()
    } else {
        printed.trim_end().to_owned()
    }
}

fn arch_of(object: &[u8]) -> Option<Arch> {
    let (class, machine) = (*object.get(4)?, *object.get(18..)?.first_chunk()?);
    Arch::from_elf(u16::from_le_bytes(machine), class.checked_mul(4)?)
}

fn symbol<'r>(raw: &'r PluginSymbol, groups: &mut HashMap<&'r [u8], usize>) -> BitcodeSymbol {
    const FUNCTION: u64 = 1;
    let (state, weak) = match raw.definition {
        0 => (SymbolState::Defined, false),
        1 => (SymbolState::Defined, true),
        2 => (SymbolState::Undefined, false),
        3 => (SymbolState::Undefined, true),
        _ => (
            SymbolState::Common {
                size: raw.size,
                align: 1,
            },
            false,
        ),
    };
    let next = groups.len();
    BitcodeSymbol {
        name: raw.name.clone(),
        state,
        weak,
        visibility: match raw.visibility {
            0 => Visibility::Default,
            1 => Visibility::Protected,
            _ => Visibility::Hidden,
        },
        kind: if raw.kind == FUNCTION {
            BitcodeKind::Function
        } else {
            BitcodeKind::Data
        },
        comdat: (!raw.group.is_empty()).then(|| *groups.entry(&raw.group).or_insert(next)),
        // gcc sees to these itself.
        omittable: false,
        used: false,
        section: Vec::new(),
    }
}

/// The values of `ld_plugin_symbol_resolution`.
enum PluginResolution {
    Undefined = 1,
    Prevailing = 2,
    PrevailingInIrOnly = 3,
    PreemptedByObject = 4,
    PreemptedByIr = 5,
    ResolvedByIr = 6,
    ResolvedByObject = 7,
    ResolvedByLibrary = 8,
    PrevailingInIrAndExported = 9,
}

fn plugin_resolution(symbol: &BitcodeSymbol, resolution: &SymbolResolution) -> PluginResolution {
    match (symbol.state, resolution.definer) {
        _ if resolution.prevailing && resolution.named_outside => PluginResolution::Prevailing,
        _ if resolution.prevailing && resolution.exported => {
            PluginResolution::PrevailingInIrAndExported
        }
        _ if resolution.prevailing => PluginResolution::PrevailingInIrOnly,
        (SymbolState::Undefined, Definer::Nothing) => PluginResolution::Undefined,
        (SymbolState::Undefined, Definer::Unit) => PluginResolution::ResolvedByIr,
        (SymbolState::Undefined, Definer::Object) => PluginResolution::ResolvedByObject,
        (SymbolState::Undefined, Definer::Library) => PluginResolution::ResolvedByLibrary,
        (_, Definer::Unit) => PluginResolution::PreemptedByIr,
        _ => PluginResolution::PreemptedByObject,
    }
}
