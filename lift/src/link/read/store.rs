//! Keeps the inputs' bytes for the length of a link.

use std::cell::RefCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use typed_arena::Arena;

use crate::link::bitcode::BitcodeModule;
use crate::link::{Error, Options};

/// Smaller files are copied, since a process may have only so many mappings.
const MIN_MAPPED: u64 = 1 << 20;
/// The limit for a pipe or a device, whose end may never come.
const MAX_STREAMED: u64 = 256 << 20;

#[derive(Default)]
pub(crate) struct InputArena {
    copied: Arena<Vec<u8>>,
    mapped: Arena<Mmap>,
    pub modules: Arena<BitcodeModule>,
    opened: RefCell<Vec<PathBuf>>,
}

impl InputArena {
    pub fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        self.copied.alloc(bytes)
    }

    /// Reads one of the link's inputs.
    pub fn open(&self, path: &Path, options: &Options) -> Result<&[u8], Error> {
        let bytes = self.read(&options.on_disk(path));
        let bytes = bytes.map_err(|cause| Error::Read {
            file: path.display().to_string(),
            cause,
        })?;
        self.opened.borrow_mut().push(path.to_owned());
        Ok(bytes)
    }

    pub fn opened(&self) -> Vec<PathBuf> {
        self.opened.borrow().clone()
    }

    pub fn read(&self, path: &Path) -> io::Result<&[u8]> {
        let file = std::fs::File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_file() && metadata.len() >= MIN_MAPPED {
            // SAFETY: the mapping is only read. Like every linker, we rely on inputs not changing
            // during the link.
            #[allow(unsafe_code)]
            let map = unsafe { Mmap::map(&file) }?;
            return Ok(self.mapped.alloc(map));
        }
        let mut bytes = Vec::with_capacity(metadata.len().min(MIN_MAPPED) as usize);
        if file.take(MAX_STREAMED + 1).read_to_end(&mut bytes)? as u64 > MAX_STREAMED {
            return Err(io::Error::other(format!(
                "it is a stream of more than {} MB",
                MAX_STREAMED >> 20
            )));
        }
        Ok(self.keep(bytes))
    }
}
