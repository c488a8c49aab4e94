//! The options of link-time compilation.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use sotrim_lift::InputSource;
use sotrim_lift::bitcode::{Level, Threshold};

use super::spec::{self, Spec, Support, Takes, inert, options};
use super::state::{ParseState, UNSUPPORTED};
use super::value::OptionValue;
use crate::link::lto::Options;

pub const GNU: &[Spec] = options! { |s, v|
    "--plugin=FILE" "Compile gcc's LTO objects with this liblto_plugin.so" => s.plugin(v);
    "--plugin-opt=OPTION" "An option for gcc's plug-in or for LLVM" => s.plugin_option(v)?;
};

pub const LLD: &[Spec] = options! { |s, v|
    "--lto-O0" "Do not optimise bitcode in the link" => s.config.lto.llvm.level = Level::O0;
    "--lto-O1" "Optimise bitcode at level 1" => s.config.lto.llvm.level = Level::O1;
    "--lto-O2" "Optimise bitcode at level 2 (default)" => s.config.lto.llvm.level = Level::O2;
    "--lto-O3" "Optimise bitcode at level 3" => s.config.lto.llvm.level = Level::O3;
    "--lto-CGO0" "Generate code at level 0" => s.config.lto.llvm.code_generation_level = Some(Level::O0);
    "--lto-CGO1" "Generate code at level 1" => s.config.lto.llvm.code_generation_level = Some(Level::O1);
    "--lto-CGO2" "Generate code at level 2 (default)" => s.config.lto.llvm.code_generation_level = Some(Level::O2);
    "--lto-CGO3" "Generate code at level 3 (default with --lto-O3)" =>
        s.config.lto.llvm.code_generation_level = Some(Level::O3);
    "--fat-lto-objects" "Use the bitcode of an object that has machine code too" => s.config.lto.prefers_bitcode = true;
    "--no-fat-lto-objects" "Use its machine code (default)" => s.config.lto.prefers_bitcode = false;
    "-mllvm OPTION" "Pass OPTION to LLVM. Its outliner and IPRA stay off" => s.config.lto.llvm.words.push(v.string()?);
    "--lto-newpm-passes=PIPELINE" "Optimise bitcode with this pipeline of LLVM's" =>
        s.config.lto.llvm.passes = Some(v.string()?);
    "--lto-aa-pipeline=PIPELINE" "Use these alias analyses" => s.config.lto.llvm.alias_analyses = v.string()?;
    "--load-pass-plugin=FILE" "Load passes for LLVM from FILE" => s.config.lto.llvm.pass_plugins.push(v.path());
    "--lto-whole-program-visibility" "Assume that no other module derives from a class that is not exported" =>
        s.config.lto.llvm.whole_program_visibility = true;
    "--no-lto-whole-program-visibility" "Do not assume that (default)" =>
        s.config.lto.llvm.whole_program_visibility = false;
    "--lto-validate-all-vtables-have-type-infos" "Assume it only if it is checked, which sotrim does not do" =>
        s.config.lto.llvm.validates_vtables = true;
    "--no-lto-validate-all-vtables-have-type-infos" "Assume it unchecked (default)" =>
        s.config.lto.llvm.validates_vtables = false;
    "--lto-sample-profile=FILE" "Optimise bitcode with this sampled profile" =>
        s.config.lto.llvm.sample_profile = Some(v.path());
    "--lto-cs-profile-file=FILE" "The context-sensitive profile to use, or to make" =>
        s.config.lto.llvm.context_profile = Some(v.path());
    "--lto-cs-profile-generate" "Add the counters for a context-sensitive profile" =>
        s.config.lto.llvm.makes_context_profile = true;
    "--lto-pgo-warn-mismatch" "Warn where that profile does not match (default)" =>
        s.config.lto.llvm.allows_profile_mismatch = false;
    "--no-lto-pgo-warn-mismatch" "Do not warn of that" => s.config.lto.llvm.allows_profile_mismatch = true;
    "--lto-debug-pass-manager" "Print LLVM's passes as they run" => s.config.lto.llvm.lists_passes = true;
    "--opt-remarks-filename=FILE" "Write LLVM's remarks to FILE" => s.config.lto.llvm.remarks.file = Some(v.path());
    "--opt-remarks-passes=REGEX" "Only those of these passes" => s.config.lto.llvm.remarks.passes = v.string()?;
    "--opt-remarks-format=FORMAT" "yaml (default) or bitstream" => s.config.lto.llvm.remarks.format = v.string()?;
    "--opt-remarks-with-hotness" "Add the profile's counts to them" => s.config.lto.llvm.remarks.with_hotness = true;
    "--opt-remarks-hotness-threshold=N" "Only those on code that ran N times, or auto" =>
        s.config.lto.llvm.remarks.threshold =
            if v.0 == "auto" { Threshold::FromProfile } else { Threshold::Count(v.number()?) };
    "--lto-basic-block-sections=none" "Any other value is refused" => s.basic_block_sections(v)?;
};

pub const OWN: &[Spec] = options! { |s, v|
    "--lto-size" "Optimise all bitcode for size, whatever level it was compiled at" =>
        s.config.lto.llvm.for_size = true;
    "--no-lto-size" "Keep the level of bitcode (default)" => s.config.lto.llvm.for_size = false;
    "--lto-disable=LIST" "Skip these of sotrim's own steps on bitcode: inline, tables, merge, frames, homes, recolour, or all" =>
        s.config.lto.llvm.disabled_steps.extend(v.steps()?);
};

pub const GNU_IGNORED: &[Spec] = inert! {
    "-flto[=VALUE]";
};

pub const LLD_IGNORED: &[Spec] = inert! {
    // How the work is divided, cached and checked.
    "--thinlto-cache-dir, --thinlto-cache-policy, --thinlto-jobs, --lto-partitions, --lto=VALUE";
    "--disable-verify";
    // These only qualify what is never done.
    "--no-lto-basic-block-address-map, --lto-unique-basic-block-section-names";
    "--no-lto-unique-basic-block-section-names";
    "--lto-known-safe-vtables=SYMBOL";
};

/// They ask for other outputs than a library, or for sections that describe code which sotrim
/// rewrites.
pub const LLD_REFUSED: &[Spec] = inert! {
    "--lto-emit-asm, --lto-emit-llvm, --lto-basic-block-address-map";
    "--thinlto-emit-imports-files, --thinlto-emit-index-files";
    "--save-temps, --thinlto-index-only[=VALUE]";
    "--lto-obj-path, --thinlto-object-suffix-replace, --thinlto-prefix-replace, --thinlto-single-module=VALUE";
    "--thinlto-distributor, --thinlto-distributor-arg, --thinlto-remote-compiler=VALUE";
    "--thinlto-remote-compiler-arg, --thinlto-remote-compiler-prepend-arg=VALUE";
};

/// A word after `--plugin-opt` stands for the option whose name is one of these and that word.
const ALIAS_PREFIXES: [&str; 3] = ["", "lto-", "thinlto-"];

impl ParseState {
    fn basic_block_sections(&self, value: OptionValue<'_>) -> Result<(), String> {
        if value.0 == "none" {
            Ok(())
        } else {
            Err(UNSUPPORTED.into())
        }
    }

    /// sotrim does the work of LLVM's plug-in itself.
    fn plugin(&mut self, path: OptionValue<'_>) {
        if path
            .path()
            .file_name()
            .is_some_and(|name| name.to_string_lossy().contains("lto_plugin"))
        {
            self.config.lto.gcc_plugin = Some(path.path());
        }
    }

    fn plugin_option(&mut self, word: OptionValue<'_>) -> Result<(), String> {
        let mut halves = word.0.as_bytes().splitn(2, |&byte| byte == b'=');
        let (name, value) = (halves.next().unwrap_or_default(), halves.next());
        let Options {
            llvm,
            gcc_options,
            gcc_libraries,
            ..
        } = &mut self.config.lto;
        match (name, value) {
            (b"-pass-through", Some(library)) => {
                gcc_libraries.push(match library.strip_prefix(b"-l") {
                    Some(name) => InputSource::Library(OsStr::from_bytes(name).into()),
                    None => InputSource::Path(OsStr::from_bytes(library).into()),
                })
            }
            (b"-fresolution" | b"-linker-output-known" | b"-linker-output-auto-nolto-rel", _) => {
                gcc_options.push(word.0.into());
            }
            _ if word.0.as_bytes().ends_with(b"lto-wrapper") => gcc_options.push(word.0.into()),
            // It is for whichever compiler turns out to be needed.
            ([b'-', ..], _) => {
                gcc_options.push(word.0.into());
                llvm.words.push(word.string()?);
            }
            (b"mcpu", Some(_)) => llvm.words.push(format!("-{}", word.text()?)),
            (b"stats-file", Some(path)) => llvm.statistics = Some(OsStr::from_bytes(path).into()),
            (b"cs-profile-path", Some(path)) => {
                llvm.context_profile = Some(OsStr::from_bytes(path).into())
            }
            // All modules are merged, and their debug information stays in the library.
            (b"thinlto" | b"unifiedlto" | b"dwo_dir", _) => {}
            (b"time-trace", _) => return Err(UNSUPPORTED.into()),
            _ => return self.plugin_alias(name, value),
        }
        Ok(())
    }

    fn plugin_alias(&mut self, name: &[u8], value: Option<&[u8]>) -> Result<(), String> {
        for prefix in ALIAS_PREFIXES {
            let Some((group, spec, _)) = spec::named(&[prefix.as_bytes(), name].concat(), value)
            else {
                continue;
            };
            let is_for_lto = [LLD, LLD_IGNORED, LLD_REFUSED]
                .into_iter()
                .flatten()
                .any(|it| it.spelling == spec.spelling);
            if !is_for_lto {
                continue;
            }
            return match (group.support, spec.takes(), value) {
                (Support::Refused, ..) => Err(UNSUPPORTED.into()),
                (_, Takes::Value(_), None) => Err("a value must follow".into()),
                _ => (spec.apply)(
                    self,
                    OptionValue(OsStr::from_bytes(value.unwrap_or_default())),
                ),
            };
        }
        Err("unknown option".into())
    }
}
