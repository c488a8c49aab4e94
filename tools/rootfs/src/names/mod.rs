//! Keeps each export whose name some file could hand to `dlsym`.
//!
//! The name may be [written whole](text), also inside an archive. It may be [spelt in
//! pieces](pieces) by a compiler. Or a module may put it together from [fragments].

mod fragments;
mod pieces;
mod text;

use std::io::{self, Read};
use std::sync::atomic::{AtomicUsize, Ordering};

use aho_corasick::AhoCorasick;
use object::elf;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_archive::{ELF_MAGIC, MemberKind, Region, nested};
use sotrim_elf::LinkedFile;

use crate::ShowProgress;
use crate::error::{Error, OnFile};
use crate::module::{MOST_MODULE_BYTES, Modules};
use crate::roles::Treatment;
use crate::roots::{KeptExports, Why};
use crate::tree::{EntryId, Tree, TreeEntry};
use pieces::{Immediate, Pieces};

/// Is given an index into [`Names::sorted`], perhaps more than once.
type Found<'a> = &'a dyn Fn(usize);

/// The exports that would go if nothing named them.
struct Names<'a> {
    sorted: Vec<&'a [u8]>,
    /// Their indices, in the order of the names read backwards.
    by_end: Vec<usize>,
    /// Their indices, by each run of four bytes that starts among the first four.
    by_early_bytes: FxHashMap<Immediate, Vec<usize>>,
    searcher: AhoCorasick,
}

/// Returns a warning for each file that could not be read.
pub fn keep_named(
    tree: &Tree,
    modules: &Modules,
    roles: &[Treatment],
    kept: &mut [KeptExports],
    progress: ShowProgress,
) -> Result<Vec<String>, Error> {
    let mut exports = Vec::new();
    for (id, module) in modules
        .iter()
        .filter(|it| roles[it.0.0] == Treatment::Pruned)
    {
        let names = module.interface.exports.iter().map(|export| &export.name);
        let doubtful = names.filter(|name| !name.is_empty() && !kept[id.0].contains_key(*name));
        exports.extend(doubtful.map(|name| (id, &name[..])));
    }
    if exports.is_empty() {
        return Ok(Vec::new());
    }
    let names = Names::new(exports.iter().map(|&(_, name)| name))?;
    let has_data = |entry: &TreeEntry| matches!(entry.kind, MemberKind::File | MemberKind::Sparse);
    let is_searched = |&id: &EntryId| tree[id].original == id && has_data(&tree[id]);
    let files = tree.ids().filter(is_searched);
    let files: Vec<_> = files.filter(|&id| !lists_symbols(&tree[id])).collect();

    // The first file that has each name, whichever thread comes to it.
    let first: Vec<_> = names
        .sorted
        .iter()
        .map(|_| AtomicUsize::new(usize::MAX))
        .collect();
    let done = AtomicUsize::new(0);
    let search = |(place, &file): (usize, &EntryId)| {
        let task = "searching for the names of exports";
        progress(task, done.fetch_add(1, Ordering::Relaxed), files.len());
        let found = |name: usize| {
            if first[name].load(Ordering::Relaxed) > place {
                first[name].fetch_min(place, Ordering::Relaxed);
            }
        };
        let (contents, path) = (tree.open(file)?, &tree[file].path);
        let fault = names.find_in_file(&contents, &found);
        Ok(fault.reading(&tree.full_path(file))?.map(|cause| {
            format!("{path:?} could not be searched for the names of exports: {cause}")
        }))
    };
    let warnings = files.par_iter().enumerate().map(search);
    let warnings: Vec<Option<String>> = warnings.collect::<Result<_, Error>>()?;
    for (id, name) in exports {
        let index = names.sorted.partition_point(|&other| other < name);
        if let Some(&file) = files.get(first[index].load(Ordering::Relaxed)) {
            kept[id.0].entry(name.into()).or_insert(Why::NamedIn(file));
        }
    }
    Ok(warnings.into_iter().flatten().collect())
}

/// dpkg keeps a copy of each library's symbol table as text, for building packages against it.
fn lists_symbols(entry: &TreeEntry) -> bool {
    entry.path.starts_with("var/lib/dpkg/info")
        && entry.path.extension().is_some_and(|end| end == "symbols")
}

impl<'a> Names<'a> {
    fn new(names: impl Iterator<Item = &'a [u8]>) -> Result<Names<'a>, Error> {
        let mut sorted: Vec<&[u8]> = names.collect();
        sorted.sort_unstable();
        sorted.dedup();
        let mut by_end: Vec<usize> = (0..sorted.len()).collect();
        by_end.sort_by(|&a, &b| sorted[a].iter().rev().cmp(sorted[b].iter().rev()));
        let mut by_early_bytes: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, name) in sorted.iter().enumerate() {
            for &bytes in name.array_windows().take(size_of::<Immediate>()) {
                by_early_bytes.entry(bytes).or_default().push(index);
            }
        }
        Ok(Names {
            searcher: AhoCorasick::new(&sorted).map_err(Error::TooManyNames)?,
            sorted,
            by_end,
            by_early_bytes,
        })
    }

    /// The inner error is about a part that could not be unpacked.
    fn find_in_file(&self, file: &Region, found: Found) -> io::Result<Option<io::Error>> {
        let mut fault = None;
        if file.read_up_to(4)? == ELF_MAGIC && file.size() <= MOST_MODULE_BYTES {
            let bytes = file.read_up_to(MOST_MODULE_BYTES)?;
            fault = self.find_in_elf(&bytes, found).err();
        } else {
            for extent in file.extents()? {
                self.find_in_stream(file.part(extent), found)?;
            }
        }
        let mut find_in_member = |member: &mut dyn Read| {
            let mut bytes = Vec::new();
            member.take(4).read_to_end(&mut bytes)?;
            if bytes != ELF_MAGIC {
                return self.find_in_stream(bytes.chain(member), found);
            }
            member.take(MOST_MODULE_BYTES).read_to_end(&mut bytes)?;
            // It is no module of the image, so its imports are known only from its table of names.
            self.find_in_bytes(&bytes, found);
            self.find_in_elf(&bytes, found)
        };
        Ok(nested::visit(file, &mut find_in_member).err().or(fault))
    }

    fn find_in_elf(&self, bytes: &[u8], found: Found) -> io::Result<()> {
        let Ok(object) = LinkedFile::parse(bytes) else {
            self.find_in_bytes(bytes, found);
            return Ok(());
        };
        let mut text = bytes.to_vec();
        for own_names in object.symbol_name_ranges() {
            text[own_names].fill(0);
        }
        self.find_in_bytes(&text, found);

        let (code, mut pieces) = (code_of(&object), Pieces::default());
        for &(_, part) in &code {
            let range = object.range_of(part).expect("it is a part of the file");
            let mut add = |constant: &[u8]| {
                self.find_in_bytes(constant, found);
                pieces.add_constant(constant);
            };
            object
                .arch
                .machine()
                .linked_code
                .guess_constants(part, &mut add);
            pieces.add_immediates(&text[range.clone()]);
            // Without section headers, constants may lie among the code.
            if !object.sections.is_empty() {
                text[range].fill(0);
            }
        }
        let loads = object.loads().filter_map(|load| object.segment_bytes(load));
        let loaded: Vec<_> = loads.filter_map(|part| object.range_of(part)).collect();
        for range in &loaded {
            pieces.add_vectors(&text, range.clone());
        }
        self.find_spelt(&pieces, found);
        if fragments::looks_up_names(&object) {
            self.find_completed(&pieces, loaded.into_iter().map(|it| &text[it]), found);
            for string in fragments::used_strings(&object, &code) {
                self.find_completed_by(string, fragments::LEAST_IN_USE, found);
            }
        }
        if object.sections.is_empty() && bytes.windows(4).take(4096).any(|it| it == b"UPX!") {
            return Err(io::Error::other("sotrim cannot open UPX"));
        }
        Ok(())
    }
}

/// Each part with its address.
fn code_of<'a>(object: &LinkedFile<'a>) -> Vec<(u64, &'a [u8])> {
    let sections = object.sections.iter();
    let sections = sections.filter(|it| it.flags.contains(elf::SHF_EXECINSTR));
    let sections = sections.filter_map(|it| Some((it.address, object.section_bytes(it).ok()?)));
    let mut parts: Vec<_> = sections.collect();
    if parts.is_empty() {
        let segments = object.loads().filter(|load| load.is_executable());
        parts.extend(segments.filter_map(|it| Some((it.address, object.segment_bytes(it)?))));
    }
    parts.retain(|(_, part)| object.range_of(part).is_some());
    // A damaged file may list the same bytes many times.
    parts.sort_by_key(|(_, part)| part.as_ptr());
    parts.dedup_by(|later, earlier| later.1.as_ptr() < earlier.1.as_ptr_range().end);
    parts
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::collections::BTreeSet;

    use super::{Found, Names};

    /// Which of the `exports` a search finds.
    pub fn found_by(exports: &str, search: impl FnOnce(&Names, Found)) -> String {
        let names = Names::new(exports.split(' ').map(str::as_bytes)).unwrap();
        let found = RefCell::new(BTreeSet::new());
        search(&names, &|index| {
            _ = found.borrow_mut().insert(names.sorted[index])
        });
        String::from_utf8(Vec::from_iter(found.take()).join(&b' ')).unwrap()
    }
}
