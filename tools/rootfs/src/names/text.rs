//! Names that are written whole. One may stand anywhere: linkers merge a string into the tail of
//! another, Go and Rust put no end mark after theirs, and a script has its own quotes or none.

use std::io::{self, Read};

use super::{Found, Names};

const CHUNK_BYTES: u64 = 4 << 20;

impl Names<'_> {
    pub(super) fn find_in_bytes(&self, text: &[u8], found: Found) {
        for name in self.searcher.find_overlapping_iter(text) {
            found(name.pattern().as_usize());
        }
    }

    pub(super) fn find_in_stream(&self, mut input: impl Read, found: Found) -> io::Result<()> {
        let mut chunk = Vec::new();
        loop {
            let read = input.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
            self.find_in_bytes(&chunk, found);
            if (read? as u64) < CHUNK_BYTES {
                return Ok(());
            }
            // Chunks overlap, so that each name lies whole in one.
            chunk.drain(..chunk.len().saturating_sub(self.searcher.max_pattern_len()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::found_by;
    use super::CHUNK_BYTES;

    fn found(text: &[u8]) -> String {
        found_by("open fopen close", |names, found| {
            names.find_in_stream(text, found).unwrap();
        })
    }

    #[test]
    fn a_name_is_found_inside_another_and_needs_no_terminator() {
        assert_eq!(found(b"xfopenx"), "fopen open");
    }

    #[test]
    fn a_name_is_found_across_two_chunks() {
        let filler = vec![b'x'; CHUNK_BYTES as usize - 2];
        assert_eq!(found(&[&filler[..], b"close"].concat()), "close");
    }
}
