//! The words after `-z`.

use std::ffi::OsStr;

use sotrim_cfg::Visibility;
use sotrim_emit::{LoaderFlags, RelativePacking};
use sotrim_lift::{Feature, Severity};

use super::state::{ParseState, UNSUPPORTED};
use super::value::OptionValue;
use crate::link::Config;

/// The library means the same without these. One that ends in `=` may have any value.
pub const IGNORED: &str = "text notext textoff combreloc nocombreloc keep-text-section-prefix \
    nokeep-text-section-prefix mark-plt nomark-plt ibtplt common-page-size= call-nop= noextern-protected-data nocommon \
    nounique nounique-symbol noreloc-overflow report-relative-reloc lrodata-after-bss nolrodata-after-bss sectionheader \
    gcs-report-dynamic=none pauth-report=none";

impl ParseState {
    pub fn keyword(&mut self, keyword: &str) -> Result<(), String> {
        let is_it = |ignored: &str| {
            ignored == keyword || (ignored.ends_with('=') && keyword.starts_with(ignored))
        };
        match keyword.split_once('=') {
            _ if IGNORED.split_whitespace().any(is_it) => Ok(()),
            Some((name, value)) => self.keyword_with_value(name, OptionValue(OsStr::new(value))),
            None => self.plain_keyword(keyword),
        }
    }

    fn plain_keyword(&mut self, keyword: &str) -> Result<(), String> {
        let Config { emit, lift, .. } = &mut self.config;
        match keyword {
            "now" | "lazy" => emit.flags.set(LoaderFlags::NOW, keyword == "now"),
            "origin" => emit.flags |= LoaderFlags::ORIGIN,
            "nodelete" => emit.flags |= LoaderFlags::NODELETE,
            "nodlopen" => emit.flags |= LoaderFlags::NODLOPEN,
            "nodump" => emit.flags |= LoaderFlags::NODUMP,
            "initfirst" => emit.flags |= LoaderFlags::INITFIRST,
            "interpose" => emit.flags |= LoaderFlags::INTERPOSE,
            "nodefaultlib" => emit.flags |= LoaderFlags::NODEFAULTLIB,
            "loadfltr" => emit.flags |= LoaderFlags::LOADFLTR,
            "global" => emit.flags |= LoaderFlags::GLOBAL,
            "relro" | "norelro" => emit.relro = keyword == "relro",
            "defs" | "undefs" => lift.no_undefined = keyword == "defs",
            "copyreloc" | "nocopyreloc" => {
                self.for_program(|it| it.refuses_copies = keyword == "nocopyreloc")
            }
            "muldefs" => lift.allow_multiple_definition = true,
            "dynamic-undefined-weak" => lift.no_dynamic_undefined_weak = false,
            "nodynamic-undefined-weak" => lift.no_dynamic_undefined_weak = true,
            "start-stop-gc" | "nostart-stop-gc" => lift.start_stop_gc = keyword == "start-stop-gc",
            "pack-relative-relocs" => emit.relative_packing = RelativePacking::Relr,
            "nopack-relative-relocs" => emit.relative_packing = RelativePacking::None,
            "separate-code" | "separate-loadable-segments" => self.separate_code = true,
            "noseparate-code" => self.separate_code = false,
            "execstack" | "noexecstack" => {
                emit.executable_stack = keyword == "execstack";
                self.config.stack_stated = true;
            }
            "indirect-extern-access" => lift.indirect_extern_access = true,
            "x86-64-baseline" => lift.x86_levels |= 1,
            "x86-64-v2" => lift.x86_levels |= 2,
            "x86-64-v3" => lift.x86_levels |= 4,
            "x86-64-v4" => lift.x86_levels |= 8,
            "ibt" => self.declare(Feature::Ibt, Some(true)),
            "shstk" => self.declare(Feature::Shstk, Some(true)),
            "lam-u48" => {
                self.declare(Feature::LamU48, Some(true));
                self.declare(Feature::LamU57, Some(true));
            }
            "lam-u57" => self.declare(Feature::LamU57, Some(true)),
            "force-ibt" | "force-bti" => {
                let feature = if keyword == "force-ibt" {
                    Feature::Ibt
                } else {
                    Feature::Bti
                };
                self.declare(feature, Some(true));
                self.forced_with_warning.push(feature);
            }
            _ => return Err(UNSUPPORTED.into()),
        }
        Ok(())
    }

    fn keyword_with_value(&mut self, name: &str, value: OptionValue<'_>) -> Result<(), String> {
        let Config { emit, lift, .. } = &mut self.config;
        match name {
            "max-page-size" => {
                let size: u64 = value.number()?;
                if !size.is_power_of_two() {
                    return Err("the page size is not a power of two".into());
                }
                emit.max_page_size = Some(size);
            }
            "stack-size" => emit.stack_size = value.number::<u32>()?.into(),
            "start-stop-visibility" => {
                lift.start_stop_visibility = Some(value.choice(&[
                    ("default", Visibility::Default),
                    ("protected", Visibility::Protected),
                    ("hidden", Visibility::Hidden),
                    ("internal", Visibility::Hidden),
                ])?);
            }
            "dead-reloc-in-nonalloc" => {
                let (sections, address) = value
                    .text()?
                    .rsplit_once('=')
                    .ok_or("expected GLOB=NUMBER")?;
                let address: u64 = OptionValue(OsStr::new(address)).number()?;
                lift.dead_addresses
                    .push((OptionValue(OsStr::new(sections)).glob()?, address as i64));
            }
            "gcs" => {
                let declared = value.choice(&[
                    ("implicit", None),
                    ("always", Some(true)),
                    ("never", Some(false)),
                ])?;
                self.declare(Feature::Gcs, declared);
                self.forced_with_warning
                    .retain(|&feature| feature != Feature::Gcs);
                if declared == Some(true) {
                    self.forced_with_warning.push(Feature::Gcs);
                }
            }
            "cet-report" => self.report(&[Feature::Ibt, Feature::Shstk], value)?,
            "lam-report" => self.report(&[Feature::LamU48, Feature::LamU57], value)?,
            "lam-u48-report" => self.report(&[Feature::LamU48], value)?,
            "lam-u57-report" => self.report(&[Feature::LamU57], value)?,
            "bti-report" => self.report(&[Feature::Bti], value)?,
            "gcs-report" => self.report(&[Feature::Gcs], value)?,
            _ => return Err(UNSUPPORTED.into()),
        }
        Ok(())
    }

    fn declare(&mut self, feature: Feature, declared: Option<bool>) {
        self.config
            .lift
            .features
            .entry(feature)
            .or_default()
            .declared = declared;
    }

    fn report(&mut self, features: &[Feature], value: OptionValue<'_>) -> Result<(), String> {
        let severities = [
            ("none", Severity::None),
            ("warning", Severity::Warning),
            ("error", Severity::Error),
        ];
        let severity = value.choice(&severities)?;
        for &feature in features {
            self.config.lift.features.entry(feature).or_default().report = severity;
        }
        Ok(())
    }
}
