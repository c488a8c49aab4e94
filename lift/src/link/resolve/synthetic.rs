//! Symbols that come from the command line or from the linker itself.

use rustc_hash::FxHashSet;
use sotrim_cfg::{Binding, Marker, NamedSection, SymbolKind, Visibility};
use sotrim_elf::globs::GlobSet;

use super::Resolver;
use super::globals::{Definition, GlobalId, Referenced, VersionSuffix};
use crate::link::Error;

/// Each is defined only if an input refers to it and none defines it.
const MARKERS: [(&str, Marker, Visibility); 22] = [
    ("__ehdr_start", Marker::FileHeader, Visibility::Hidden),
    ("__executable_start", Marker::FileHeader, Visibility::Hidden),
    ("__dso_handle", Marker::FileHeader, Visibility::Hidden),
    ("_GLOBAL_OFFSET_TABLE_", Marker::Got, Visibility::Hidden),
    ("_DYNAMIC", Marker::Dynamic, Visibility::Hidden),
    (
        "__GNU_EH_FRAME_HDR",
        Marker::EhFrameHeader,
        Visibility::Hidden,
    ),
    ("__exidx_start", Marker::EhFrameHeader, Visibility::Hidden),
    ("__exidx_end", Marker::UnwindIndexEnd, Visibility::Hidden),
    ("_TLS_MODULE_BASE_", Marker::TlsStart, Visibility::Hidden),
    // Without such an array, both ends are one address.
    (
        "__preinit_array_start",
        Marker::FileHeader,
        Visibility::Hidden,
    ),
    (
        "__preinit_array_end",
        Marker::FileHeader,
        Visibility::Hidden,
    ),
    (
        "__init_array_start",
        Marker::InitArrayStart,
        Visibility::Hidden,
    ),
    ("__init_array_end", Marker::InitArrayEnd, Visibility::Hidden),
    (
        "__fini_array_start",
        Marker::FiniArrayStart,
        Visibility::Hidden,
    ),
    ("__fini_array_end", Marker::FiniArrayEnd, Visibility::Hidden),
    ("etext", Marker::CodeEnd, Visibility::Default),
    ("_etext", Marker::CodeEnd, Visibility::Default),
    ("edata", Marker::DataEnd, Visibility::Default),
    ("_edata", Marker::DataEnd, Visibility::Default),
    ("__bss_start", Marker::DataEnd, Visibility::Default),
    ("end", Marker::ImageEnd, Visibility::Default),
    ("_end", Marker::ImageEnd, Visibility::Default),
];

/// What GNU ld's script for a program has too.
const GNU_PROGRAM_MARKERS: [(&str, Marker, Visibility); 5] = [
    ("__etext", Marker::CodeEnd, Visibility::Default),
    ("__bss_start__", Marker::DataEnd, Visibility::Default),
    ("__bss_end__", Marker::ImageEnd, Visibility::Default),
    ("_bss_end__", Marker::ImageEnd, Visibility::Default),
    ("__end__", Marker::ImageEnd, Visibility::Default),
];

impl<'a> Resolver<'a> {
    /// Runs before any file is loaded.
    pub(super) fn declare_command_line(&mut self) {
        let options = self.options;
        for name in &options.wrap {
            let [own, wrapper, real] = ["", "__wrap_", "__real_"]
                .map(|prefix| self.intern_text(&format!("{prefix}{name}")));
            self.globals[own].wrapped_as = Some(wrapper);
            self.globals[real].wrapped_as = Some(own);
            // The compiler cannot see that these calls are connected.
            for id in [own, wrapper, real] {
                self.globals[id].outside_bitcode = true;
            }
        }
        for name in options.undefined.iter().chain(&options.require_defined) {
            self.keep(name);
        }
    }

    /// Has the symbol's definition loaded and kept.
    pub(super) fn keep(&mut self, name: &str) -> GlobalId {
        let id = self.intern_text(name);
        self.want(id);
        self.roots.push(id);
        id
    }

    /// `--undefined-glob`, and `--keep-unique`: what is retained is never folded.
    pub(super) fn load_matching(&mut self) -> Result<(), Error> {
        let globs: GlobSet = self.options.undefined_globs.iter().cloned().collect();
        let is_matched = |&id: &GlobalId| {
            let global = &self.globals[id];
            (global.definition.is_here() || global.offered_by.is_some())
                && globs.is_match(&String::from_utf8_lossy(global.name))
        };
        let mut ids: Vec<GlobalId> = if globs.is_empty() {
            Vec::new()
        } else {
            self.globals.ids().filter(is_matched).collect()
        };
        let unique = self
            .options
            .keep_unique
            .iter()
            .filter_map(|name| self.globals.find(name.as_bytes()));
        ids.extend(unique.filter(|&id| self.globals[id].definition.is_here()));
        for &id in &ids {
            self.want(id);
        }
        self.roots.extend(&ids);
        self.satisfy(ids)
    }

    pub(super) fn want(&mut self, id: GlobalId) {
        (self.globals[id].wanted, self.globals[id].outside_bitcode) = (true, true);
    }

    pub(super) fn keep_entry_points(&mut self) {
        let options = self.options;
        self.init = self.keep_entry_point(options.init.as_deref().unwrap_or("_init"));
        self.fini = self.keep_entry_point(options.fini.as_deref().unwrap_or("_fini"));
    }

    fn keep_entry_point(&mut self, name: &str) -> Option<GlobalId> {
        let id = self.globals.find(name.as_bytes())?;
        self.globals[id].outside_bitcode = true;
        Some(id)
    }

    pub(super) fn define_markers(&mut self) {
        let mut named = FxHashSet::default();
        for (index, loaded) in self.objects.iter().enumerate() {
            let sections = self.object(index).sections.iter().zip(&loaded.roles);
            named.extend(
                sections
                    .filter(|&(_, &role)| role.keeps_name())
                    .map(|(section, _)| section.name),
            );
        }
        let of_bounds = self
            .options
            .start_stop_visibility
            .unwrap_or(Visibility::Protected);
        let is_program = self.options.executable.is_some();
        let more_markers: &[_] = if self.options.is_gnu_program() {
            &GNU_PROGRAM_MARKERS
        } else {
            &[]
        };
        let preinit = NamedSection::PREINIT_ARRAY.as_bytes();
        let has_preinit = is_program && named.contains(preinit);
        for id in self.globals.ids() {
            let global = &mut self.globals[id];
            let is_named = global.used != Referenced::None
                || (global.wanted && global.outside_bitcode)
                || (is_program && global.in_shared_library);
            if global.definition.is_here() || !is_named || global.suffix != VersionSuffix::None {
                continue;
            }
            let name = global.name;
            let section = |prefix: &str| {
                name.strip_prefix(prefix.as_bytes())
                    .filter(|rest| named.contains(rest))
            };
            let (definition, visibility) = if let Some(section) = section("__start_") {
                (Definition::SectionStart(section), of_bounds)
            } else if let Some(section) = section("__stop_") {
                (Definition::SectionEnd(section), of_bounds)
            } else if has_preinit && name == b"__preinit_array_start" {
                (Definition::SectionStart(preinit), Visibility::Hidden)
            } else if has_preinit && name == b"__preinit_array_end" {
                (Definition::SectionEnd(preinit), Visibility::Hidden)
            } else if let Some(&(_, marker, visibility)) = MARKERS
                .iter()
                .chain(more_markers)
                .find(|entry| entry.0.as_bytes() == name)
            {
                (Definition::Marker(marker), visibility)
            } else {
                continue;
            };
            let is_tls = definition == Definition::Marker(Marker::TlsStart);
            (global.definition, global.binding) = (definition, Binding::Global);
            global.kind = if is_tls {
                SymbolKind::Tls
            } else {
                SymbolKind::Untyped
            };
            global.restrict(visibility);
        }
    }
}
