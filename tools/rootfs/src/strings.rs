//! Keeps each export whose name is written in some file, since that file may hand it to `dlsym`.
//!
//! The name may stand anywhere. Linkers merge a string into the tail of another, Go and Rust put no
//! end mark after theirs, and a script has its own quotes or none.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use aho_corasick::AhoCorasick;
use rayon::prelude::*;

use crate::ShowProgress;
use crate::error::{Error, OnFile};
use crate::module::Modules;
use crate::roles::Treatment;
use crate::roots::{KeptExports, Why};
use crate::tree::{EntryId, Tree, TreeEntry, extents};

const CHUNK_BYTES: u64 = 4 << 20;

pub fn keep_named(
    tree: &Tree,
    modules: &Modules,
    roles: &[Treatment],
    kept: &mut [KeptExports],
    progress: ShowProgress,
) -> Result<(), Error> {
    let pruned = || {
        modules
            .iter()
            .filter(|(id, _)| roles[id.0] == Treatment::Pruned)
    };
    let exports = || {
        pruned().flat_map(|(id, module)| {
            module
                .interface
                .exports
                .iter()
                .map(move |export| (id, &export.name))
        })
    };
    let mut names: Vec<_> = exports()
        .filter(|(id, name)| !name.is_empty() && !kept[id.0].contains_key(*name))
        .map(|(_, name)| name)
        .collect();
    names.sort_unstable();
    names.dedup();
    if names.is_empty() {
        return Ok(());
    }
    let searcher = AhoCorasick::new(&names).map_err(Error::TooManyNames)?;
    let files: Vec<_> = tree
        .files()
        .into_iter()
        .filter(|&file| !lists_symbols(&tree[file]))
        .collect();
    // The first file that has each name, whichever thread comes to it.
    let first: Vec<_> = names.iter().map(|_| AtomicUsize::new(usize::MAX)).collect();
    let done = AtomicUsize::new(0);
    files
        .par_iter()
        .enumerate()
        .try_for_each(|(place, &file)| {
            progress(
                "searching for the names of exports",
                done.fetch_add(1, Ordering::Relaxed),
                files.len(),
            );
            let skipped = modules
                .symbol_names
                .get(&file)
                .map_or(&[][..], Vec::as_slice);
            search(tree, file, skipped, &searcher, |name| {
                if first[name].load(Ordering::Relaxed) > place {
                    first[name].fetch_min(place, Ordering::Relaxed);
                }
            })
        })?;
    for (id, name) in exports() {
        let file = names
            .binary_search(&name)
            .ok()
            .and_then(|index| files.get(first[index].load(Ordering::Relaxed)));
        if let Some(&file) = file {
            kept[id.0].entry(name.clone()).or_insert(Why::NamedIn(file));
        }
    }
    Ok(())
}

/// dpkg keeps a copy of each library's symbol table as text, for building packages against it.
fn lists_symbols(entry: &TreeEntry) -> bool {
    entry.path.starts_with("var/lib/dpkg/info")
        && entry.path.extension().is_some_and(|end| end == "symbols")
}

fn search(
    tree: &Tree,
    id: EntryId,
    skipped: &[Range<usize>],
    searcher: &AhoCorasick,
    found: impl Fn(usize),
) -> Result<(), Error> {
    let file = tree.open(id)?;
    let scan = || -> io::Result<()> {
        let mut chunk = Vec::new();
        for extent in extents(&file)? {
            for start in extent.clone().step_by(CHUNK_BYTES as usize) {
                // Chunks overlap, so that each name lies whole in one.
                let end = extent
                    .end
                    .min(start + CHUNK_BYTES + searcher.max_pattern_len() as u64);
                chunk.resize((end - start) as usize, 0);
                file.read_exact_at(&mut chunk, start)?;
                let within = |offset: usize| ((offset as u64).clamp(start, end) - start) as usize;
                let mut from = 0;
                for gap in skipped.iter().chain([&(usize::MAX..usize::MAX)]) {
                    let text = &chunk[from..within(gap.start).max(from)];
                    for name in searcher.find_overlapping_iter(text) {
                        found(name.pattern().as_usize());
                    }
                    from = from.max(within(gap.end));
                }
            }
        }
        Ok(())
    };
    scan().reading(&tree.host_path(id))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::path::Path;

    use super::*;

    const NAMES: [&str; 3] = ["open", "fopen", "close"];

    /// The names in a file that has `texts` at these offsets, and holes or zeros between them.
    fn found(texts: &[(u64, &[u8])], skipped: &[Range<usize>]) -> Vec<&'static str> {
        let root = tempfile::tempdir().unwrap();
        let file = std::fs::File::create(root.path().join("file")).unwrap();
        for &(offset, text) in texts {
            file.write_all_at(text, offset).unwrap();
        }
        let tree = Tree::read(root.path(), &mut Vec::new()).unwrap();
        let (id, names) = (
            tree.resolve(Path::new("file")).unwrap(),
            RefCell::new(Vec::new()),
        );
        search(
            &tree,
            id,
            skipped,
            &AhoCorasick::new(NAMES).unwrap(),
            |name| names.borrow_mut().push(NAMES[name]),
        )
        .unwrap();
        let mut names = names.into_inner();
        names.sort_unstable();
        names.dedup();
        names
    }

    #[test]
    fn a_name_is_found_inside_another_and_needs_no_terminator() {
        assert_eq!(found(&[(0, b"xfopenx")], &[]), ["fopen", "open"]);
    }

    #[test]
    fn a_name_is_found_across_two_chunks_and_after_a_hole() {
        let filler = vec![b'x'; CHUNK_BYTES as usize + 100];
        let texts = [
            (0, &filler[..]),
            (CHUNK_BYTES - 2, b"close"),
            (16 * CHUNK_BYTES, b"open"),
        ];
        assert_eq!(found(&texts, &[]), ["close", "open"]);
    }

    #[test]
    fn the_names_of_a_files_own_symbols_do_not_count() {
        assert_eq!(
            found(&[(0, b"fopen close open")], &[0..5, 12..16]),
            ["close"]
        );
    }
}
