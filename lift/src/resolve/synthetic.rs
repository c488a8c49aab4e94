//! Symbols that come from the command line or from the linker itself.

use rustc_hash::FxHashSet;
use sotrim_cfg::{Binding, Marker, SymbolKind, Visibility};

use super::Resolution;
use super::globals::{Definition, GlobalId, Strength, Suffix, Use};
use crate::Error;
use crate::read::role::Role;

/// Each is defined only if an input refers to it and none defines it.
const MARKERS: [(&str, Marker, Visibility); 22] = [
    ("__ehdr_start", Marker::FileHeader, Visibility::Hidden),
    ("__executable_start", Marker::FileHeader, Visibility::Hidden),
    ("__dso_handle", Marker::FileHeader, Visibility::Hidden),
    ("_GLOBAL_OFFSET_TABLE_", Marker::Got, Visibility::Hidden),
    ("_DYNAMIC", Marker::Dynamic, Visibility::Hidden),
    ("__GNU_EH_FRAME_HDR", Marker::EhFrameHeader, Visibility::Hidden),
    ("__exidx_start", Marker::EhFrameHeader, Visibility::Hidden),
    ("__exidx_end", Marker::UnwindIndexEnd, Visibility::Hidden),
    ("_TLS_MODULE_BASE_", Marker::TlsStart, Visibility::Hidden),
    // A library has no such array, so both ends are one address.
    ("__preinit_array_start", Marker::FileHeader, Visibility::Hidden),
    ("__preinit_array_end", Marker::FileHeader, Visibility::Hidden),
    ("__init_array_start", Marker::InitArrayStart, Visibility::Hidden),
    ("__init_array_end", Marker::InitArrayEnd, Visibility::Hidden),
    ("__fini_array_start", Marker::FiniArrayStart, Visibility::Hidden),
    ("__fini_array_end", Marker::FiniArrayEnd, Visibility::Hidden),
    ("etext", Marker::CodeEnd, Visibility::Default),
    ("_etext", Marker::CodeEnd, Visibility::Default),
    ("edata", Marker::DataEnd, Visibility::Default),
    ("_edata", Marker::DataEnd, Visibility::Default),
    ("__bss_start", Marker::DataEnd, Visibility::Default),
    ("end", Marker::ImageEnd, Visibility::Default),
    ("_end", Marker::ImageEnd, Visibility::Default),
];

impl<'a> Resolution<'a> {
    /// Runs before any file is loaded.
    pub(super) fn declare_command_line(&mut self, externs: Vec<String>) -> Result<(), Error> {
        let options = self.options;
        for name in &options.wrap {
            let [own, wrapper, real] =
                ["", "__wrap_", "__real_"].map(|prefix| self.intern_text(&format!("{prefix}{name}")));
            self.globals[own].wrapped_as = Some(wrapper);
            self.globals[real].wrapped_as = Some(own);
            // The compiler cannot see that these calls are connected.
            [own, wrapper, real].into_iter().for_each(|id| self.globals[id].outside_bitcode = true);
        }
        for name in options.undefined.iter().chain(&options.require_defined).chain(&externs) {
            let id = self.want(name);
            self.roots.push(id);
        }
        for text in &options.defsyms {
            let (name, base, offset) = parse_defsym(text).ok_or_else(|| {
                defsym_error(text, "expected NAME=NUMBER, NAME=SYMBOL, NAME=SYMBOL+NUMBER or NAME=SYMBOL-NUMBER")
            })?;
            let id = self.intern_text(name);
            let definition = base.map_or(Definition::Absolute, |base| Definition::Alias(self.want(base)));
            let global = &mut self.globals[id];
            (global.definition, global.offset, global.strength) = (definition, offset, Strength::CommandLine);
        }
        Ok(())
    }

    fn want(&mut self, name: &str) -> GlobalId {
        let id = self.intern_text(name);
        let global = &mut self.globals[id];
        (global.wanted, global.outside_bitcode) = (true, true);
        id
    }

    pub(super) fn keep_entry_points(&mut self) {
        let options = self.options;
        [self.init, self.fini] = [(&options.init, "_init"), (&options.fini, "_fini")].map(|(chosen, default)| {
            let id = self.globals.find(chosen.as_deref().unwrap_or(default).as_bytes())?;
            self.globals[id].outside_bitcode = true;
            Some(id)
        });
    }

    pub(super) fn define_markers(&mut self) {
        let mut named = FxHashSet::default();
        for (index, loaded) in self.objects.iter().enumerate() {
            let sections = self.object(index).sections.iter().zip(&loaded.roles);
            named.extend(sections.filter(|&(_, &role)| role == Role::Named).map(|(section, _)| section.name));
        }
        for id in self.globals.ids() {
            let global = &mut self.globals[id];
            let is_named = global.used != Use::None || (global.wanted && global.outside_bitcode);
            if global.definition.is_here() || !is_named || global.suffix != Suffix::None {
                continue;
            }
            let name = global.name;
            let section = |prefix: &str| name.strip_prefix(prefix.as_bytes()).filter(|rest| named.contains(rest));
            let (definition, visibility) = if let Some(section) = section("__start_") {
                (Definition::SectionStart(section), Visibility::Protected)
            } else if let Some(section) = section("__stop_") {
                (Definition::SectionEnd(section), Visibility::Protected)
            } else if let Some(&(_, marker, visibility)) = MARKERS.iter().find(|entry| entry.0.as_bytes() == name) {
                (Definition::Marker(marker), visibility)
            } else {
                continue;
            };
            let is_tls = definition == Definition::Marker(Marker::TlsStart);
            (global.definition, global.binding) = (definition, Binding::Global);
            global.kind = if is_tls { SymbolKind::Tls } else { SymbolKind::Untyped };
            global.restrict(visibility);
        }
    }

    /// Runs once everything is loaded.
    pub(super) fn settle_command_line(&mut self) -> Result<(), Error> {
        let options = self.options;
        for text in &options.defsyms {
            let Some((name, ..)) = parse_defsym(text) else { continue };
            let id = self.intern_text(name);
            for _ in 0..options.defsyms.len() {
                let Definition::Alias(base) = self.globals[id].definition else { break };
                let base = &self.globals[self.globals.canonical(base)];
                if !base.definition.is_here() {
                    return Err(defsym_error(text, &format!("no input defines {}", base.display(options.raw_names))));
                }
                let (definition, offset, kind) = (base.definition, base.offset, base.kind);
                let alias = &mut self.globals[id];
                // A place inside something is not a thing of that kind.
                let kind = if alias.offset == 0 || kind == SymbolKind::Tls { kind } else { SymbolKind::Untyped };
                (alias.definition, alias.offset, alias.kind) = (definition, alias.offset.wrapping_add(offset), kind);
            }
            if matches!(self.globals[id].definition, Definition::Alias(_)) {
                return Err(defsym_error(text, "the symbol is defined in terms of itself"));
            }
        }
        for name in &options.require_defined {
            let id = self.intern_text(name);
            if self.globals[self.globals.canonical(id)].is_unsatisfied() {
                let cause = "no input defines the symbol".to_owned();
                return Err(Error::Option { option: format!("--require-defined={name}"), cause });
            }
        }
        Ok(())
    }
}

fn defsym_error(text: &str, cause: &str) -> Error {
    Error::Option { option: format!("--defsym={text}"), cause: cause.to_owned() }
}

/// The name, the symbol that it is counted from, and the distance.
fn parse_defsym(text: &str) -> Option<(&str, Option<&str>, i64)> {
    let (name, expression) = text.split_once('=')?;
    let name = symbol(name)?;
    if let Some(value) = number(expression) {
        return Some((name, None, value));
    }
    match expression.find(['+', '-']) {
        None => Some((name, Some(symbol(expression)?), 0)),
        Some(at) => Some((name, Some(symbol(&expression[..at])?), number(&expression[at..])?)),
    }
}

fn symbol(text: &str) -> Option<&str> {
    let text = text.trim();
    let is_plain = text.chars().all(|char| char.is_alphanumeric() || "_.$@".contains(char));
    (is_plain && text != "." && text.starts_with(|char: char| !char.is_ascii_digit())).then_some(text)
}

fn number(text: &str) -> Option<i64> {
    let text = text.trim();
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).trim_start();
    let value = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    } as i64;
    Some(if text.starts_with('-') { value.wrapping_neg() } else { value })
}
