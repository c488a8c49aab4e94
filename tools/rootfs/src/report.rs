//! What became of each library and program, and of the whole image.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;
use sotrim_archive::deflated_size;
use sotrim_elf::ElfFile;

use crate::error::{Error, OnFile};
use crate::prune::CompactionResult;
use crate::roles::Treatment;
use crate::tree::EntryId;
use crate::{Compacted, RootImage};

/// New fields do not change it.
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, Serialize)]
pub struct ImageReport {
    format_version: u32,
    /// These two are of the libraries alone.
    input_bytes: u64,
    output_bytes: u64,
    pub(crate) image: ImageSizes,
    pub(crate) libraries: Vec<LibraryRow>,
    pub(crate) programs: Vec<LibraryRow>,
    pub warnings: Vec<String>,
}

/// Of all regular files. Each is compressed by itself.
#[derive(Debug, Default, Serialize)]
pub(crate) struct ImageSizes {
    pub input_bytes: u64,
    pub output_bytes: u64,
    pub input_compressed_bytes: u64,
    pub output_compressed_bytes: u64,
}

#[derive(Debug, Serialize)]
pub(crate) struct LibraryRow {
    pub path: String,
    status: Status,
    /// Whether the `DT_NEEDED` of any program or library names it.
    needed: bool,
    pub input_bytes: u64,
    pub output_bytes: u64,
    /// The part of the saving that comes from dropping sections that are not loaded.
    pub stripped_bytes: u64,
    /// Of the code that stayed as it was, where the rest was lifted.
    pub opaque_bytes: u64,
    pub input_exports: usize,
    pub output_exports: usize,
    /// Why its code, or all of it, was left alone.
    pub reason: Option<String>,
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
    fn unchanged(image: &RootImage, file: EntryId, needed: bool, exports: usize) -> LibraryRow {
        let entry = &image.tree[file];
        LibraryRow {
            path: image.root.name_of(&entry.path),
            status: Status::Copied,
            needed,
            input_bytes: entry.size,
            output_bytes: entry.size,
            stripped_bytes: 0,
            opaque_bytes: 0,
            input_exports: exports,
            output_exports: exports,
            reason: None,
            notes: Vec::new(),
        }
    }

    fn leave_alone(&mut self, reason: &str) {
        self.reason = Some(reason.into());
        self.notes.push(reason.into());
    }

    fn fail(&mut self, cause: &str) {
        (self.status, self.notes) = (Status::Failed, Vec::new());
        self.leave_alone(cause);
    }
}

impl ImageReport {
    pub fn new(roots: &[Compacted]) -> ImageReport {
        let (mut libraries, mut programs, mut warnings) = (Vec::new(), Vec::new(), Vec::new());
        for root in roots {
            root.add_rows(&mut libraries, &mut programs);
            warnings.extend_from_slice(&root.image.warnings);
        }
        for rows in [&mut libraries, &mut programs] {
            rows.sort_by(|left, right| left.path.cmp(&right.path));
        }
        for row in libraries.iter().chain(&programs) {
            if row.status == Status::Failed {
                warnings.push(format!(
                    "{} is copied unchanged: {}",
                    row.path, row.notes[0]
                ));
            }
        }
        ImageReport {
            format_version: FORMAT_VERSION,
            input_bytes: libraries.iter().map(|library| library.input_bytes).sum(),
            output_bytes: libraries.iter().map(|library| library.output_bytes).sum(),
            image: ImageSizes::default(),
            libraries,
            programs,
            warnings,
        }
    }

    /// Finds the size of the whole image. That compresses every file, so it takes a while.
    pub fn measure(&mut self, roots: &[Compacted]) -> Result<(), Error> {
        for root in roots {
            let (tree, contents) = (&root.image.tree, root.contents());
            let sizes = |id: EntryId| {
                let (file, path) = (tree.open(id)?, tree.full_path(id));
                let mut old = (0, 0);
                for extent in file.extents().reading(&path)? {
                    old.0 += extent.end - extent.start;
                    old.1 += deflated_size(file.part(extent)).reading(&path)?;
                }
                Ok(match contents.get(&id) {
                    Some(&new) => [old, (new.len() as u64, deflated_size(new).reading(&path)?)],
                    None => [old, old],
                })
            };
            let all = tree.files().into_par_iter().map(sizes);
            for [old, new] in all.collect::<Result<Vec<_>, Error>>()? {
                self.image.input_bytes += old.0;
                self.image.input_compressed_bytes += old.1;
                self.image.output_bytes += new.0;
                self.image.output_compressed_bytes += new.1;
            }
        }
        Ok(())
    }

    pub fn to_json(&self) -> Vec<u8> {
        let mut json =
            serde_json::to_vec_pretty(self).expect("strings and integers always serialise");
        json.push(b'\n');
        json
    }
}

impl Compacted<'_> {
    fn add_rows(&self, libraries: &mut Vec<LibraryRow>, programs: &mut Vec<LibraryRow>) {
        let image = self.image;
        let needed: FxHashSet<_> = image
            .modules
            .needed_by_name()
            .into_iter()
            .flatten()
            .collect();
        for (id, module) in image.modules.iter() {
            let is_needed =
                module.is_program || needed.contains(&id) || image.started.contains(&id);
            let exports = module.interface.exports.len();
            let mut row = LibraryRow::unchanged(image, module.file, is_needed, exports);
            match image.roles[id.0] {
                Treatment::Untouched(reason) => row.leave_alone(reason),
                Treatment::Whole(why) => row.notes.extend(why.map(String::from)),
                Treatment::Pruned => {}
            }
            let outcome = &self.outcomes[id.0];
            if let CompactionResult::Failed(cause) = outcome {
                row.fail(cause);
            }
            if let CompactionResult::Done(product, _) | CompactionResult::Unchanged(product) =
                outcome
            {
                if let Some(reason) = &product.reason {
                    row.leave_alone(reason);
                }
                row.notes.extend(product.warning.clone());
                row.opaque_bytes = product.opaque_bytes;
            }
            if let CompactionResult::Done(product, interface) = outcome {
                let left = ElfFile::parse(&product.bytes).map(|file| file.unloaded_bytes());
                row.stripped_bytes = left.map_or(0, |it| module.unloaded_bytes.saturating_sub(it));
                row.output_bytes = product.bytes.len() as u64;
                row.output_exports = interface.exports.len();
                row.status = match image.roles[id.0] {
                    Treatment::Pruned => Status::Pruned,
                    _ => Status::Compacted,
                };
            }
            if module.is_program {
                programs.push(row);
            } else {
                libraries.push(row);
            }
        }
        for (file, cause) in &image.modules.unreadable {
            let name = image.tree[*file].name().as_encoded_bytes();
            let mut needs = image.modules.iter().flat_map(|(_, user)| &user.needed);
            let mut row = LibraryRow::unchanged(image, *file, needs.any(|it| it == name), 0);
            row.fail(cause);
            libraries.push(row);
        }
    }
}
