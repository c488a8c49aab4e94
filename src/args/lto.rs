//! The options of link-time compilation.

use super::spec::{Spec, inert, options};
use super::state::{State, UNSUPPORTED};

pub const GNU: &[Spec] = options! { |s, v|
    "--plugin-opt=OPTION" "mcpu=NAME, and options for LLVM that start with a dash" => s.plugin_option(v.text()?)?;
};

pub const LLD: &[Spec] = options! { |s, v|
    "-mllvm OPTION" "Pass OPTION to LLVM. Its outliner and IPRA stay off" => s.config.lto.llvm_options.push(v.string()?);
    "--lto-newpm-passes=PIPELINE" "Optimise bitcode with this pipeline of LLVM's" =>
        s.config.lto.passes = Some(v.string()?);
};

pub const GNU_IGNORED: &[Spec] = inert! {
    "--plugin=FILE";
    "-flto[=VALUE]";
};

pub const LLD_IGNORED: &[Spec] = inert! {
    "--lto-O0, --lto-O1, --lto-O2, --lto-O3, --lto-CGO0, --lto-CGO1, --lto-CGO2, --lto-CGO3";
    "--lto-whole-program-visibility, --no-lto-whole-program-visibility, --lto-validate-all-vtables-have-type-infos";
    "--fat-lto-objects, --no-fat-lto-objects, --disable-verify";
    "--thinlto-cache-dir, --thinlto-cache-policy, --thinlto-jobs, --lto-partitions, --lto-sample-profile, --lto=VALUE";
};

impl State {
    fn plugin_option(&mut self, option: &str) -> Result<(), String> {
        let name = option.split('=').next().unwrap_or_default();
        match name {
            "mcpu" => self.config.lto.llvm_options.push(format!("-{option}")),
            "emit-llvm" | "emit-asm" | "thinlto-index-only" | "cs-profile-generate" => return Err(UNSUPPORTED.into()),
            // These are for gcc's plug-in.
            "-pass-through" | "-fresolution" | "-linker-output-known" | "-linker-output-auto-nolto-rel" => {}
            _ if name.starts_with('-') => self.config.lto.llvm_options.push(option.into()),
            // What is left tunes the speed of the link or of the code.
            _ => {}
        }
        Ok(())
    }
}
