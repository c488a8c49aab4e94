//! A command line that is partly read, and the options that take more than an assignment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sotrim_cfg::Name;
use sotrim_emit::{
    BuildId, CodeSegment, LibraryTag, LoaderFlags, RelativePacking, SearchPath, SymtabExtent,
    UnwindPrecision,
};
use sotrim_lift::{
    Executable, Feature, Flavour, InputMode, InputSource, LinkInput, Severity, Symbolic,
};
use sotrim_passes::Precision;

use super::value::OptionValue;
use crate::link::Config;
use crate::{Error, files};

pub const UNSUPPORTED: &str = "sotrim does not support this option";
const UNSUPPORTED_SCRIPT: &str = "sotrim does not support this script";

#[derive(Default)]
pub struct ParseState {
    pub config: Config,
    pub mode: InputMode,
    pub saved_modes: Vec<InputMode>,
    pub rpaths: Vec<Name>,
    pub old_dtags: bool,
    pub android_relr_tags: bool,
    pub no_rosegment: bool,
    pub separate_code: bool,
    pub default_symver: bool,
    pub dependent_libraries: Option<bool>,
    pub forced_with_warning: Vec<Feature>,
    pub symbol_ordering_file: Option<PathBuf>,
    pub retain_symbols_file: Option<PathBuf>,
    pub reproduce: Option<PathBuf>,
    /// The places among the inputs of the scripts that `-T` names.
    scripts: Vec<usize>,
    groups: usize,
    group_depth: usize,
}

impl ParseState {
    pub fn add(&mut self, source: InputSource) {
        self.config.inputs.push(LinkInput {
            source,
            mode: self.mode,
        });
    }

    pub fn pack_relocations(&mut self, android: bool, relr: bool) {
        self.config.emit.android_packing = android;
        self.config.emit.relative_packing = if relr {
            RelativePacking::Relr
        } else {
            RelativePacking::None
        };
    }

    /// For an option that means nothing to a library.
    pub fn for_program(&mut self, change: impl FnOnce(&mut Executable)) {
        if let Some(executable) = &mut self.config.lift.executable {
            change(executable);
        }
    }

    pub fn set_entry(&mut self, symbol: String) -> Result<(), String> {
        let executable = self.config.lift.executable.as_mut();
        executable.ok_or(UNSUPPORTED)?.entry = Some(symbol);
        Ok(())
    }

    pub fn start_group(&mut self) {
        self.groups += 1;
        self.group_depth += 1;
        self.mode.group.get_or_insert(self.groups);
    }

    pub fn end_group(&mut self) {
        self.group_depth = self.group_depth.saturating_sub(1);
        if self.group_depth == 0 {
            self.mode.group = None;
        }
    }

    pub fn pop_state(&mut self) -> Result<(), String> {
        let saved = self
            .saved_modes
            .pop()
            .ok_or("no --push-state comes before it")?;
        self.mode = InputMode {
            group: self.mode.group,
            ..saved
        };
        Ok(())
    }

    /// The script is looked for once all folders are known.
    pub fn add_script(&mut self, name: PathBuf) {
        self.scripts.push(self.config.inputs.len());
        self.add(InputSource::Path(name));
    }

    /// Several auditors share one tag, with colons between them.
    pub fn add_auditor(&mut self, tag: LibraryTag, name: Name) {
        match self
            .config
            .emit
            .libraries
            .iter_mut()
            .find(|(other, _)| *other == tag)
        {
            Some((_, names)) => *names = [&**names, &*name].join(&b':').as_slice().into(),
            None => self.config.emit.libraries.push((tag, name)),
        }
    }

    /// Reads the files that options name.
    fn read_files(&mut self) -> Result<(), Error> {
        let config = &mut self.config;
        for &index in &self.scripts {
            let InputSource::Path(name) = &mut config.inputs[index].source else {
                continue;
            };
            let found = sotrim_lift::find_script(name, &config.lift);
            *name = found.map_err(|cause| {
                Error::usage(format!(
                    "-T {}: {UNSUPPORTED_SCRIPT}: {cause}",
                    name.display()
                ))
            })?;
        }
        if let Some(path) = &self.symbol_ordering_file {
            config.symbol_order = read_names(path)?;
        }
        if let Some(path) = &self.retain_symbols_file {
            let names = read_names(path)?;
            if config.lift.flavour == Flavour::Lld {
                config.lift.only_exports = Some(names);
            } else {
                config.emit.listed_symbols =
                    Some(names.iter().map(|name| name.as_str().into()).collect());
                // GNU ld lets the list overrule `-s`.
                if config.emit.symbol_table == SymtabExtent::Stripped {
                    config.emit.symbol_table = SymtabExtent::All;
                }
            }
        }
        config.lists = self
            .symbol_ordering_file
            .iter()
            .chain(&self.retain_symbols_file)
            .cloned()
            .collect();
        Ok(())
    }

    /// Settles what depends on several options, whatever their order.
    pub fn finish(mut self) -> Result<Config, Error> {
        if self.config.inputs.is_empty() {
            return Err(Error::usage("no input files"));
        }
        self.read_files()?;
        let mut config = self.config;
        let is_gnu = config.lift.flavour == Flavour::Gnu;
        // GNU ld does not know of them.
        if self.dependent_libraries.unwrap_or(!is_gnu) {
            config.lift.dependent_libraries = Some(InputMode {
                whole_archive: false,
                lazy: false,
                ..self.mode
            });
        }
        // GNU ld does not report the lack of what it was told to declare.
        for request in config
            .lift
            .features
            .values_mut()
            .filter(|request| is_gnu && request.declared == Some(true))
        {
            request.report = Severity::None;
        }
        for feature in self.forced_with_warning {
            let request = config.lift.features.entry(feature).or_default();
            request.report = request.report.max(Severity::Warning);
        }
        // Perl's MakeMaker sets the run path this way.
        if let Some(path) = std::env::var_os("LD_RUN_PATH")
            && is_gnu
            && self.rpaths.is_empty()
            && !path.is_empty()
        {
            self.rpaths.push(OptionValue(&path).name());
        }
        let run_paths = self
            .rpaths
            .iter()
            .flat_map(|path| std::env::split_paths(OsStr::from_bytes(path)));
        config.lift.needed_search_paths.extend(run_paths);
        if let Some(list) = std::env::var_os("LD_LIBRARY_PATH").filter(|_| is_gnu) {
            (config.lift.needed_search_paths).extend(std::env::split_paths(&list));
        }
        if config.output.as_os_str().is_empty() {
            config.output = "a.out".into();
        }
        if self.default_symver {
            let file_name = || OptionValue(config.output.file_name().unwrap_or_default()).name();
            config.lift.default_version =
                Some(config.emit.soname.clone().unwrap_or_else(file_name));
        }
        config.pipeline.settle()?;
        config.measure = config.stats.is_some() || config.report.is_some();
        if config.debug.file.is_some() {
            config.lift.debug_info = sotrim_lift::DebugInfo::Always;
            if config.emit.build_id == BuildId::None {
                config.emit.build_id = BuildId::Hash(20);
            }
        }
        let emit = &mut config.emit;
        if !self.rpaths.is_empty() {
            let folders: Vec<&[u8]> = self.rpaths.iter().map(|folder| &**folder).collect();
            let joined = OptionValue(OsStr::from_bytes(&folders.join(&b':'))).name();
            emit.search_path = Some(if self.old_dtags {
                SearchPath::Rpath(joined)
            } else {
                SearchPath::Runpath(joined)
            });
        }
        if self.android_relr_tags && emit.relative_packing == RelativePacking::Relr {
            emit.relative_packing = RelativePacking::AndroidRelr;
        }
        emit.code_segment = match (self.no_rosegment, self.separate_code) {
            (true, _) => CodeSegment::Shared,
            (false, true) => CodeSegment::OwnPages,
            (false, false) => CodeSegment::Own,
        };
        // The flag would make the loader bind the listed symbols here too.
        let lift = &config.lift;
        let has_exceptions = !(lift.dynamic_lists.is_empty()
            && lift.listed_kinds.is_empty()
            && lift.export_dynamic_symbols.is_empty()
            && lift.export_dynamic_symbol_lists.is_empty());
        emit.flags.set(
            LoaderFlags::SYMBOLIC,
            lift.symbolic == Symbolic::All && !has_exceptions,
        );
        emit.unwind_precision = match config.pipeline.passes.unwind {
            Precision::Exact => UnwindPrecision::Instructions,
            Precision::Calls => UnwindPrecision::Calls,
        };
        Ok(config)
    }
}

fn read_names(path: &Path) -> Result<Vec<String>, Error> {
    Ok(files::read_list(path)?
        .iter()
        .map(|(_, name)| String::from_utf8_lossy(name).into_owned())
        .collect())
}
