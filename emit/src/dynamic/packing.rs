//! The three formats of relocation tables.

use crate::elf::{Class, Put};

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub address: u64,
    pub number: u32,
    pub symbol: u32,
    pub addend: i64,
}

impl Entry {
    fn info(&self, class: Class) -> u64 {
        u64::from(self.symbol) << if class.is_64() { 32 } else { 8 } | u64::from(self.number)
    }
}

pub fn plain(class: Class, explicit_addends: bool, entries: &[Entry]) -> Vec<u8> {
    let mut out = Vec::new();
    for entry in entries {
        out.put(class.word, entry.address);
        out.put(class.word, entry.info(class));
        if explicit_addends {
            out.put(class.word, entry.addend as u64);
        }
    }
    out
}

/// An address, and then bitmaps of the words that follow it. `entries` are aligned and sorted.
pub fn relr(class: Class, entries: &[Entry]) -> Vec<u8> {
    let reach = (class.word * 8 - 1) * class.word;
    let mut out = Vec::new();
    let mut addresses = entries.iter().map(|entry| entry.address).peekable();
    while let Some(first) = addresses.next() {
        out.put(class.word, first);
        for base in (first + class.word..).step_by(reach as usize) {
            let mut bitmap = 0;
            while let Some(address) = addresses.next_if(|address| (base..base + reach).contains(address)) {
                bitmap |= 2 << ((address - base) / class.word);
            }
            if bitmap == 0 {
                break;
            }
            out.put(class.word, bitmap | 1);
        }
    }
    out
}

/// Android's APS2: groups of differences, as signed LEB128 numbers.
pub fn android(class: Class, explicit_addends: bool, entries: &[Entry]) -> Vec<u8> {
    const SAME_INFO: i64 = 1;
    const HAS_ADDENDS: i64 = 8;
    if entries.is_empty() {
        return Vec::new();
    }
    // A run of one kind shares its info. Runs too short to gain by that are joined.
    let mut groups: Vec<(i64, Vec<Entry>)> = Vec::new();
    for run in entries.chunk_by(|left, right| left.info(class) == right.info(class)) {
        let has_addends = explicit_addends && run.iter().any(|entry| entry.addend != 0);
        let flags = if run.len() > 2 { SAME_INFO } else { 0 } | if has_addends { HAS_ADDENDS } else { 0 };
        match groups.last_mut() {
            Some((last_flags, members)) if *last_flags == flags && flags & SAME_INFO == 0 => members.extend(run),
            _ => groups.push((flags, run.to_vec())),
        }
    }
    let mut out = b"APS2".to_vec();
    out.put_sleb(entries.len() as i64);
    out.put_sleb(0);
    let (mut address, mut addend) = (0, 0i64);
    for (flags, members) in groups {
        out.put_sleb(members.len() as i64);
        out.put_sleb(flags);
        if flags & SAME_INFO != 0 {
            out.put_sleb(members[0].info(class) as i64);
        }
        for entry in members {
            out.put_sleb(entry.address as i64 - std::mem::replace(&mut address, entry.address as i64));
            if flags & SAME_INFO == 0 {
                out.put_sleb(entry.info(class) as i64);
            }
            let step = entry.addend.wrapping_sub(std::mem::replace(&mut addend, entry.addend));
            if flags & HAS_ADDENDS != 0 {
                out.put_sleb(step);
            }
        }
    }
    out
}
