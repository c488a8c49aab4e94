//! Bytes that any number of readers can share: a file, a part of one, or memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::SeekFrom::{Data, Hole};
use rustix::io::Errno;

#[derive(Clone)]
enum Store {
    File(Arc<File>),
    Memory(Arc<[u8]>),
}

/// Each clone has a position of its own.
#[derive(Clone)]
pub struct Region {
    store: Store,
    range: Range<u64>,
    position: u64,
}

impl Region {
    pub fn of_file(file: File) -> io::Result<Region> {
        Ok(Region {
            range: 0..file.metadata()?.len(),
            store: Store::File(Arc::new(file)),
            position: 0,
        })
    }

    pub fn of_bytes(bytes: impl Into<Arc<[u8]>>) -> Region {
        let bytes = bytes.into();
        Region {
            range: 0..bytes.len() as u64,
            store: Store::Memory(bytes),
            position: 0,
        }
    }

    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// What of `range` lies inside this region.
    pub fn part(&self, range: Range<u64>) -> Region {
        let place = |offset: u64| self.range.start + offset.min(self.size());
        Region {
            store: self.store.clone(),
            range: place(range.start)..place(range.end.max(range.start)),
            position: 0,
        }
    }

    /// At most the first `limit` bytes.
    pub fn read_up_to(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut start = self.part(0..limit);
        let mut bytes = vec![0; start.size() as usize];
        start.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// The parts that are not holes. A sparse file can be far larger than its disk.
    pub fn extents(&self) -> io::Result<Vec<Range<u64>>> {
        let Store::File(file) = &self.store else {
            return Ok(std::iter::once(0..self.size()).collect());
        };
        let (mut extents, mut from) = (Vec::new(), self.range.start);
        while from < self.range.end {
            let start = match rustix::fs::seek(file, Data(from)) {
                Ok(start) if start < self.range.end => start,
                Ok(_) | Err(Errno::NXIO) => break,
                Err(cause) => return Err(cause.into()),
            };
            from = rustix::fs::seek(file, Hole(start))?.min(self.range.end);
            extents.push(start - self.range.start..from - self.range.start);
        }
        Ok(extents)
    }
}

impl Read for Region {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.size().saturating_sub(self.position);
        let length = left.min(buffer.len() as u64) as usize;
        if length == 0 {
            return Ok(0);
        }
        let (buffer, offset) = (&mut buffer[..length], self.range.start + self.position);
        match &self.store {
            Store::File(file) => file.read_exact_at(buffer, offset)?,
            Store::Memory(bytes) => buffer.copy_from_slice(&bytes[offset as usize..][..length]),
        }
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Region {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
