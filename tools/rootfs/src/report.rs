//! What became of each library and program, as a table and as JSON.

use std::fmt;

use rustc_hash::FxHashSet;
use serde::Serialize;
use sotrim_elf::ElfFile;

use crate::Compacted;
use crate::prune::CompactionResult;
use crate::roles::Treatment;
use crate::tree::TreeEntry;

/// New fields do not change it.
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct ImageReport {
    format_version: u32,
    /// These two are of the libraries alone.
    input_bytes: u64,
    output_bytes: u64,
    libraries: Vec<LibraryRow>,
    programs: Vec<LibraryRow>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize)]
struct LibraryRow {
    path: String,
    status: Status,
    /// Whether the `DT_NEEDED` of any program or library names it.
    needed: bool,
    input_bytes: u64,
    output_bytes: u64,
    /// The part of the saving that comes from dropping sections that are not loaded.
    stripped_bytes: u64,
    input_exports: usize,
    output_exports: usize,
    notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Pruned,
    Compacted,
    Copied,
    Failed,
}

impl LibraryRow {
    fn unchanged(entry: &TreeEntry, status: Status, needed: bool, exports: usize) -> LibraryRow {
        LibraryRow {
            path: entry.path.to_string_lossy().into(),
            status,
            needed,
            input_bytes: entry.metadata.len(),
            output_bytes: entry.metadata.len(),
            stripped_bytes: 0,
            input_exports: exports,
            output_exports: exports,
            notes: Vec::new(),
        }
    }
}

impl Compacted<'_> {
    pub fn report(&self) -> ImageReport {
        let image = self.image;
        let needed: FxHashSet<_> = image
            .modules
            .needed_by_name()
            .into_iter()
            .flatten()
            .collect();
        let (mut libraries, mut programs) = (Vec::new(), Vec::new());
        for (id, module) in image.modules.iter() {
            let (status, reason) = match image.roles[id.0] {
                Treatment::Untouched(reason) => (Status::Copied, Some(reason)),
                Treatment::Whole(reason) => (Status::Compacted, reason),
                Treatment::Pruned => (Status::Pruned, None),
            };
            let is_needed =
                module.is_program || needed.contains(&id) || image.started.contains(&id);
            let mut library = LibraryRow::unchanged(
                &image.tree[module.file],
                status,
                is_needed,
                module.interface.exports.len(),
            );
            library.notes.extend(reason.map(String::from));
            match &self.outcomes[id.0] {
                CompactionResult::NotTried => {}
                CompactionResult::Failed(cause) => {
                    (library.status, library.notes) = (Status::Failed, vec![cause.clone()])
                }
                CompactionResult::Done(product, interface) => {
                    library.output_bytes = product.bytes.len() as u64;
                    let left = ElfFile::parse(&product.bytes).map(|file| file.unloaded_bytes());
                    library.stripped_bytes =
                        left.map_or(0, |left| module.unloaded_bytes.saturating_sub(left));
                    library.output_exports = interface.exports.len();
                    library.notes.extend(product.note.clone());
                    if library.output_bytes == library.input_bytes
                        && library.output_exports == library.input_exports
                    {
                        library.status = Status::Copied;
                    }
                }
            }
            if module.is_program {
                programs.push(library);
            } else {
                libraries.push(library);
            }
        }
        for (file, cause) in &image.modules.unreadable {
            let (entry, mut modules) = (&image.tree[*file], image.modules.iter());
            let is_needed = modules.any(|(_, user)| {
                user.needed
                    .iter()
                    .any(|name| name == entry.name().as_encoded_bytes())
            });
            libraries.push(LibraryRow {
                notes: vec![cause.clone()],
                ..LibraryRow::unchanged(entry, Status::Failed, is_needed, 0)
            });
        }
        for rows in [&mut libraries, &mut programs] {
            rows.sort_by(|left, right| left.path.cmp(&right.path));
        }
        let failed = libraries
            .iter()
            .chain(&programs)
            .filter(|library| library.status == Status::Failed);
        let failures = failed
            .map(|library| format!("{} is copied unchanged: {}", library.path, library.notes[0]));
        ImageReport {
            format_version: FORMAT_VERSION,
            input_bytes: libraries.iter().map(|library| library.input_bytes).sum(),
            output_bytes: libraries.iter().map(|library| library.output_bytes).sum(),
            warnings: image.warnings.iter().cloned().chain(failures).collect(),
            libraries,
            programs,
        }
    }
}

impl ImageReport {
    pub fn to_json(&self) -> Vec<u8> {
        let mut json =
            serde_json::to_vec_pretty(self).expect("strings and integers always serialise");
        json.push(b'\n');
        json
    }
}

impl fmt::Display for ImageReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes = |before: u64, after: u64| {
            format!(
                "{before:>11} {after:>11} {:>6.3}",
                if before == 0 {
                    1.0
                } else {
                    after as f64 / before as f64
                }
            )
        };
        writeln!(
            out,
            "{:>11} {:>11} {:>6} {:>13}  file",
            "bytes in", "bytes out", "ratio", "exports kept"
        )?;
        let rows = || self.programs.iter().chain(&self.libraries);
        for library in rows() {
            let exports = format!("{}/{}", library.output_exports, library.input_exports);
            let unneeded = (!library.needed).then_some("nothing needs it");
            let notes: Vec<_> = unneeded
                .into_iter()
                .chain(library.notes.iter().map(String::as_str))
                .collect();
            let notes = if notes.is_empty() {
                String::new()
            } else {
                format!("  ({})", notes.join("; "))
            };
            let name = format!("{}{notes}", library.path).replace(char::is_control, "?");
            writeln!(
                out,
                "{} {exports:>13}  {name}",
                sizes(library.input_bytes, library.output_bytes)
            )?;
        }
        let total = |bytes: fn(&LibraryRow) -> u64| rows().map(bytes).sum::<u64>();
        let (before, after) = (total(|row| row.input_bytes), total(|row| row.output_bytes));
        writeln!(
            out,
            "{} {:>13}  all {}",
            sizes(before, after),
            "",
            rows().count()
        )?;
        let stripped = total(|row| row.stripped_bytes);
        let compacted = before.saturating_sub(after + stripped);
        writeln!(
            out,
            "Compaction saved {compacted} bytes, and stripping {stripped}."
        )?;
        let unneeded = self.libraries.iter().filter(|library| !library.needed);
        match unneeded.fold((0, 0), |(count, bytes), library| {
            (count + 1, bytes + library.output_bytes)
        }) {
            (0, _) => Ok(()),
            (count, bytes) => writeln!(
                out,
                "Nothing needs {count} of them ({bytes} bytes), unless it uses dlopen."
            ),
        }
    }
}
