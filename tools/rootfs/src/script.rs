//! Version scripts, with which a library's sources link to the exports that the image uses.

use std::path::Path;

use crate::module::{LinkedName, ModuleId, RawName};
use crate::roles::Treatment;
use crate::roots::Why;
use crate::{Compacted, NamedFile};

impl Compacted<'_> {
    /// One for each library, at its path with `.map` added.
    pub fn version_scripts(&self) -> Vec<NamedFile> {
        let libraries = self
            .image
            .modules
            .iter()
            .filter(|(_, module)| !module.is_program);
        let script = |id, file| {
            (
                Path::new(&self.image.root.label)
                    .join(self.image.tree[file].path.with_added_extension("map")),
                self.version_script(id),
            )
        };
        libraries
            .map(|(id, module)| script(id, module.file))
            .collect()
    }

    fn version_script(&self, id: ModuleId) -> Vec<u8> {
        let interface = &self.image.modules[id].interface;
        let is_kept = |export: &&LinkedName| {
            self.image.roles[id.0] != Treatment::Pruned
                || self.kept[id.0].contains_key(&export.name)
        };
        let (mut kept, mut dropped): (Vec<_>, Vec<_>) = interface.exports.iter().partition(is_kept);
        kept.sort_by_key(|export| &export.name);
        dropped.sort_by_key(|export| &export.name);
        dropped.dedup_by_key(|export| &export.name);
        let nodes: Vec<Option<&RawName>> = if interface.versions.is_empty() {
            vec![None]
        } else {
            interface.versions.iter().map(Some).collect()
        };
        let mut script = Vec::new();
        for (place, &version) in nodes.iter().enumerate() {
            script.extend(
                version
                    .into_iter()
                    .flat_map(|version| version.iter().chain(b" ")),
            );
            script.extend(b"{\n");
            let members = kept
                .iter()
                .filter(|export| export.version.as_ref() == version);
            for (line, export) in members.enumerate() {
                script.extend(if line == 0 { "  global:\n" } else { "" }.bytes());
                script.extend(self.line(id, export));
            }
            if place == 0 {
                // Beside versions, a script can export a name without one only by not hiding it.
                if version.is_none() || kept.iter().all(|export| export.version.is_some()) {
                    script.extend(b"  local:\n    *;\n");
                } else if !dropped.is_empty() {
                    script.extend(b"  local:\n");
                    script.extend(dropped.iter().flat_map(|export| self.line(id, export)));
                }
            }
            script.extend(b"};\n");
        }
        script
    }

    fn line(&self, id: ModuleId, export: &LinkedName) -> Vec<u8> {
        let path = |file| {
            self.image.tree[file]
                .path
                .to_string_lossy()
                .replace(char::is_control, "?")
        };
        let comment = match self.kept[id.0].get(&export.name) {
            Some(Why::UsedBy(user)) => {
                format!(" # used by {}", path(self.image.modules[*user].file))
            }
            Some(Why::NamedIn(file)) => format!(" # named in {}", path(*file)),
            Some(Why::Rule(rule)) => format!(" # {rule}"),
            None => String::new(),
        };
        // Quotes cannot hold a quote or a line break, so such a name becomes a pattern.
        let name = if export
            .name
            .iter()
            .any(|&byte| byte == b'"' || byte.is_ascii_control())
        {
            export
                .name
                .iter()
                .map(|&byte| {
                    if byte.is_ascii_alphabetic() {
                        byte
                    } else {
                        b'?'
                    }
                })
                .collect()
        } else {
            [b"\"", &export.name[..], b"\""].concat()
        };
        [b"    ", &name[..], b";", comment.as_bytes(), b"\n"].concat()
    }
}
