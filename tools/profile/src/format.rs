//! The profile file, as `docs/profiles.md` lays it out. `runtime.ll` finishes the records that
//! start here.

use std::io::{self, Read};

use rustc_hash::FxHashMap;

use crate::key::FunctionKey;

const MAGIC: &[u8; 8] = b"\x7fSOTPROF";
const VERSION: u32 = 1;
/// The magic number, the version and the record's length.
const HEADER_BYTES: usize = 16;
const CHECKSUM_BYTES: usize = 4;
const MOST_NUMBER_BYTES: usize = 10;
const MOST_RECORD_BYTES: usize = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the profile is empty")]
    Empty,
    #[error("not a profile that a library linked with --instrument wrote")]
    Foreign,
    #[error("the profile has version {0}, and this sotrim reads version {VERSION}")]
    Version(u32),
    #[error("the profile is corrupt: the record at byte {offset} {fault}")]
    Corrupt { offset: u64, fault: RecordFault },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RecordFault {
    #[error("is truncated")]
    Truncated,
    #[error("has a bad header")]
    Header,
    #[error("fails its checksum")]
    Checksum,
    #[error("is malformed")]
    Malformed,
}

/// A function in a record's table.
pub struct FunctionEntry {
    pub key: FunctionKey,
    /// The positions of the blocks that have no counting code.
    pub uncounted: Vec<usize>,
}

/// How often a block ran.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    pub counted: u64,
    /// Whether it also ran in a library that could not count it.
    pub is_partial: bool,
}

/// The sum of any number of records.
#[derive(Debug, Default)]
pub struct Profile {
    pub(crate) functions: FxHashMap<FunctionKey, Vec<Runs>>,
}

/// The part of a record that is known at link time. Its length is still to be filled in.
pub fn record_start(entries: &[FunctionEntry]) -> Vec<u8> {
    let mut bytes = [MAGIC.as_slice(), &VERSION.to_le_bytes(), &[0; 4]].concat();
    put_number(&mut bytes, entries.len());
    for FunctionEntry { key, uncounted } in entries {
        put_number(&mut bytes, key.name.len());
        bytes.extend(key.name.iter().chain(&key.content));
        for &number in [key.blocks, uncounted.len()].iter().chain(uncounted) {
            put_number(&mut bytes, number);
        }
    }
    bytes
}

/// The most that a record adds to its start.
pub fn most_bytes_after_start(counters: usize) -> usize {
    counters * MOST_NUMBER_BYTES + CHECKSUM_BYTES
}

fn put_number(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

struct RecordCursor<'a>(&'a [u8]);

impl RecordCursor<'_> {
    fn number(&mut self) -> Option<u64> {
        let last = self
            .0
            .iter()
            .take(MOST_NUMBER_BYTES)
            .position(|&byte| byte < 0x80)?;
        let mut digits = self.0.split_off(..=last)?.iter().rev();
        digits.try_fold(0u64, |number, &byte| {
            Some(number.checked_mul(0x80)? | u64::from(byte & 0x7f))
        })
    }

    /// A number of things that each take at least a byte of the rest.
    fn size(&mut self) -> Option<usize> {
        usize::try_from(self.number()?)
            .ok()
            .filter(|&size| size <= self.0.len())
    }

    fn entry(&mut self) -> Option<FunctionEntry> {
        let name_bytes = self.size()?;
        let name = self.0.split_off(..name_bytes)?.to_vec();
        let key = FunctionKey {
            name,
            content: self.0.split_off(..8)?.try_into().ok()?,
            blocks: self.size()?,
        };
        let mut uncounted = Vec::new();
        for _ in 0..self.size()? {
            uncounted.push(self.size().filter(|&at| at < key.blocks)?);
        }
        Some(FunctionEntry { key, uncounted })
    }
}

impl Profile {
    /// Adds the records of one file, holding one at a time.
    pub fn read(&mut self, mut file: impl Read) -> Result<(), ReadError> {
        let (mut offset, mut record) = (0, Vec::new());
        loop {
            let corrupt = move |fault| ReadError::Corrupt { offset, fault };
            record.clear();
            if file
                .by_ref()
                .take(HEADER_BYTES as u64)
                .read_to_end(&mut record)?
                == 0
            {
                return if offset == 0 {
                    Err(ReadError::Empty)
                } else {
                    Ok(())
                };
            }
            if !record
                .iter()
                .zip(MAGIC)
                .all(|(found, expected)| found == expected)
            {
                return Err(if offset == 0 {
                    ReadError::Foreign
                } else {
                    corrupt(RecordFault::Header)
                });
            }
            let &[_, _, version, length] = record.as_chunks::<4>().0 else {
                return Err(corrupt(RecordFault::Truncated));
            };
            let (version, length) = (
                u32::from_le_bytes(version),
                u32::from_le_bytes(length) as usize,
            );
            if version != VERSION {
                return Err(ReadError::Version(version));
            }
            if !(HEADER_BYTES + CHECKSUM_BYTES..=MOST_RECORD_BYTES).contains(&length) {
                return Err(corrupt(RecordFault::Header));
            }
            file.by_ref()
                .take((length - HEADER_BYTES) as u64)
                .read_to_end(&mut record)?;
            if record.len() < length {
                return Err(corrupt(RecordFault::Truncated));
            }
            let (covered, checksum) = record.split_at(length - CHECKSUM_BYTES);
            if crc32fast::hash(covered).to_le_bytes() != checksum {
                return Err(corrupt(RecordFault::Checksum));
            }
            self.add(RecordCursor(&covered[HEADER_BYTES..]))
                .ok_or(corrupt(RecordFault::Malformed))?;
            offset += length as u64;
        }
    }

    fn add(&mut self, mut body: RecordCursor<'_>) -> Option<()> {
        let mut entries = Vec::new();
        for _ in 0..body.size()? {
            entries.push(body.entry()?);
        }
        for FunctionEntry { key, uncounted } in entries {
            let blocks = key.blocks;
            let sums = self
                .functions
                .entry(key)
                .or_insert_with(|| vec![Runs::default(); blocks]);
            for sum in sums.iter_mut() {
                sum.counted = sum.counted.saturating_add(body.number()?);
            }
            for position in uncounted {
                sums[position].is_partial = true;
            }
        }
        body.0.is_empty().then_some(())
    }

    /// Each function with its counts, in no order.
    pub fn counts(&self) -> impl Iterator<Item = (&FunctionKey, Vec<u64>)> {
        let counts = |runs: &[Runs]| runs.iter().map(|runs| runs.counted).collect();
        self.functions
            .iter()
            .map(move |(key, runs)| (key, counts(runs)))
    }

    /// How often the functions of this name were entered at their first block.
    pub fn entries_of(&self, name: &str) -> Option<u64> {
        let named = self
            .functions
            .iter()
            .filter(|(key, _)| key.name == name.as_bytes());
        named
            .filter_map(|(_, runs)| Some(runs.first()?.counted))
            .reduce(u64::saturating_add)
    }
}
