//! A command line that is partly read, and the options that take more than an assignment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use sotrim_cfg::Name;
use sotrim_emit::{BuildId, CodeSegment, LoaderFlags, RelativePacking, SearchPath, UnwindPrecision};
use sotrim_lift::{Input, Mode, Source, Symbolic};
use sotrim_passes::{Pass, Precision};

use super::value::Value;
use crate::Error;
use crate::config::Config;

pub const UNSUPPORTED: &str = "sotrim does not support this option";

#[derive(Default)]
pub struct State {
    pub config: Config,
    pub mode: Mode,
    pub saved_modes: Vec<Mode>,
    pub rpaths: Vec<Name>,
    pub old_dtags: bool,
    pub android_relr_tags: bool,
    pub no_rosegment: bool,
    pub separate_code: bool,
    pub default_symver: bool,
    pub fix_cortex_a8: bool,
}

impl State {
    pub fn add(&mut self, source: Source) {
        self.config.inputs.push(Input { source, mode: self.mode });
    }

    pub fn pack_relocations(&mut self, android: bool, relr: bool) {
        self.config.emit.android_packing = android;
        self.config.emit.relative_packing = if relr { RelativePacking::Relr } else { RelativePacking::None };
    }

    /// A word after `-z`.
    pub fn keyword(&mut self, keyword: &str) -> Result<(), String> {
        let Config { emit, lift, .. } = &mut self.config;
        match keyword {
            "now" | "lazy" => emit.flags.set(LoaderFlags::NOW, keyword == "now"),
            "origin" => emit.flags |= LoaderFlags::ORIGIN,
            "nodelete" => emit.flags |= LoaderFlags::NODELETE,
            "nodlopen" => emit.flags |= LoaderFlags::NODLOPEN,
            "initfirst" => emit.flags |= LoaderFlags::INITFIRST,
            "interpose" => emit.flags |= LoaderFlags::INTERPOSE,
            "nodefaultlib" => emit.flags |= LoaderFlags::NODEFAULTLIB,
            "global" => emit.flags |= LoaderFlags::GLOBAL,
            "relro" | "norelro" => emit.relro = keyword == "relro",
            "defs" | "undefs" => lift.no_undefined = keyword == "defs",
            "muldefs" => lift.allow_multiple_definition = true,
            "pack-relative-relocs" => emit.relative_packing = RelativePacking::Relr,
            "nopack-relative-relocs" => emit.relative_packing = RelativePacking::None,
            "separate-code" | "separate-loadable-segments" => self.separate_code = true,
            "noseparate-code" => self.separate_code = false,
            "execstack" | "noexecstack" => {
                emit.executable_stack = keyword == "execstack";
                self.config.stack_stated = true;
            }
            _ if IGNORED_KEYWORDS.split_whitespace().any(|ignored| ignored == keyword) => {}
            _ => match keyword.split_once('=') {
                Some(("max-page-size", size)) => {
                    let size: u64 = Value(OsStr::new(size)).number()?;
                    if !size.is_power_of_two() {
                        return Err("the page size is not a power of two".into());
                    }
                    emit.max_page_size = Some(size);
                }
                Some(("common-page-size" | "stack-size" | "dead-reloc-in-nonalloc", _)) => {}
                _ => return Err(UNSUPPORTED.into()),
            },
        }
        Ok(())
    }

    /// Settles what depends on several options, whatever their order.
    pub fn finish(self) -> Result<Config, Error> {
        let mut config = self.config;
        if config.inputs.is_empty() {
            return Err(Error::usage("no input files"));
        }
        if config.output.as_os_str().is_empty() {
            config.output = "a.out".into();
        }
        if self.fix_cortex_a8 {
            let advice = "if the library never runs on a Cortex-A8, pass --no-fix-cortex-a8 after it";
            return Err(Error::usage(format!("--fix-cortex-a8: {UNSUPPORTED}; {advice}")));
        }
        if self.default_symver {
            let file_name = || Value(config.output.file_name().unwrap_or_default()).name();
            config.lift.default_version = Some(config.emit.soname.clone().unwrap_or_else(file_name));
        }
        if config.instrument {
            if !config.profiles.is_empty() {
                return Err(Error::usage("--instrument makes a profile and --profile uses one; pass only one of them"));
            }
            // A link with a profile compiles with the default options, so this one must too.
            config.search.enabled = false;
            // The library is not one to ship, so it only loses the dead code, which may refer to what is undefined.
            config.passes.disabled.extend(Pass::ALL.iter().filter(|&&pass| pass != Pass::Unreachable));
        }
        config.measure = config.stats.is_some() || config.report.is_some();
        if config.debug.file.is_some() {
            config.lift.debug_info = sotrim_lift::debug::Wanted::Always;
            if config.emit.build_id == BuildId::None {
                config.emit.build_id = BuildId::Hash(20);
            }
        }
        let emit = &mut config.emit;
        if !self.rpaths.is_empty() {
            let folders: Vec<&[u8]> = self.rpaths.iter().map(|folder| &**folder).collect();
            let joined = Value(OsStr::from_bytes(&folders.join(&b':'))).name();
            emit.search_path =
                Some(if self.old_dtags { SearchPath::Rpath(joined) } else { SearchPath::Runpath(joined) });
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
            && lift.export_dynamic_symbols.is_empty()
            && lift.export_dynamic_symbol_lists.is_empty());
        emit.flags.set(LoaderFlags::SYMBOLIC, lift.symbolic == Symbolic::All && !has_exceptions);
        emit.unwind_precision = match config.passes.unwind {
            Precision::Exact => UnwindPrecision::Instructions,
            Precision::Calls => UnwindPrecision::Calls,
        };
        Ok(config)
    }
}

pub const IGNORED_KEYWORDS: &str = "text notext textoff combreloc nocombreloc copyreloc nocopyreloc start-stop-gc \
    nostart-stop-gc start-stop-visibility=protected keep-text-section-prefix nokeep-text-section-prefix mark-plt \
    nomark-plt bti-report=none cet-report=none gcs-report=none";
