//! The addresses in AArch64 code that are whole in one instruction. [`pages`](super::pages) finds the rest.

use bitvec::bitvec;
use sotrim_isa::aarch64::Field;
use sotrim_isa::{Base, Decoded, Fixup, Flow, InstSet, Memory, Reg, RegSet};

use super::text::{Ending, How, Region, Scan, Source, Text, Use};

pub const PAGE: u64 = 1 << 12;
const NOP: u32 = 0xd503_201f;
/// What lld fills gaps with.
const FILLER: u32 = 0xd4d4_d4d4;
const BTI_C: u32 = 0xd503_245f;
/// The erratum needs an `adrp` in one of the last two words of a page.
const ERRATUM_OFFSET: u64 = 0xff8;
/// Compilers leave at most this many instructions between a table's base and the jump.
const LONGEST_DISPATCH: usize = 8;

/// An instruction, and the fields that matter here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word(pub u32);

pub fn words(bytes: &[u8]) -> Vec<Word> {
    bytes.as_chunks().0.iter().map(|&bytes| Word(u32::from_le_bytes(bytes))).collect()
}

pub const fn fixup(field: Field, base: Base) -> Fixup {
    Fixup { field: sotrim_isa::Field::A64(field), base }
}

impl Word {
    fn is(self, mask: u32, bits: u32) -> bool {
        self.0 & mask == bits
    }

    pub fn reg(self, low: u32) -> Reg {
        Reg::general((self.0 >> low & 31) as u8)
    }

    fn signed(self, low: u32, count: u32) -> i64 {
        i64::from((self.0 << (32 - low - count)) as i32 >> (32 - count))
    }

    fn split_number(self) -> i64 {
        self.signed(5, 19) << 2 | i64::from(self.0 >> 29 & 3)
    }

    /// What an `adrp` at `address` yields.
    pub fn page(self, address: u64) -> Option<u64> {
        self.is(0x9f00_0000, 0x9000_0000)
            .then(|| (address & !(PAGE - 1)).wrapping_add_signed(self.split_number() << 12))
    }

    /// What a 64-bit `add` of a small constant adds.
    pub fn added(self) -> Option<u64> {
        self.is(0xffc0_0000, 0x9100_0000).then(|| u64::from(self.0 >> 10 & 0xfff))
    }

    /// The offset of a load or store that has a constant one.
    pub fn accessed(self) -> Option<u64> {
        let scale = (self.0 >> 30) + if self.is(0x0480_0000, 0x0480_0000) { 4 } else { 0 };
        self.is(0x3b00_0000, 0x3900_0000).then(|| u64::from(self.0 >> 10 & 0xfff) << scale)
    }

    /// The source of a 64-bit copy.
    pub fn copied(self) -> Option<Reg> {
        self.is(0xffe0_ffe0, 0xaa00_03e0).then(|| self.reg(16))
    }

    /// `csel`, and `fmov` to a vector register.
    pub fn passes_on(self) -> bool {
        self.is(0xffe0_0c00, 0x9a80_0000) || self.is(0xffff_fc00, 0x9e67_0000)
    }

    /// The address that it holds as a distance from its own.
    pub fn relative(self, address: u64) -> Option<Use> {
        let (field, distance, how) = match () {
            _ if self.is(0xfc00_0000, 0x9400_0000) => (Field::Branch26, self.signed(0, 26) << 2, How::Call),
            _ if self.is(0xfc00_0000, 0x1400_0000) => (Field::Branch26, self.signed(0, 26) << 2, How::Jump),
            _ if self.is(0x7e00_0000, 0x3600_0000) => (Field::Branch14, self.signed(5, 14) << 2, How::Jump),
            _ if self.is(0x7e00_0000, 0x3400_0000) || self.is(0xff00_0000, 0x5400_0000) => {
                (Field::Relative19, self.signed(5, 19) << 2, How::Jump)
            }
            _ if self.is(0x3b00_0000, 0x1800_0000) => (Field::Relative19, self.signed(5, 19) << 2, How::Access),
            _ if self.is(0x9f00_0000, 0x1000_0000) => (Field::Adr, self.split_number(), How::Address),
            _ => return None,
        };
        Some(Use {
            field: address,
            to: address.wrapping_add_signed(distance),
            how,
            fixup: fixup(field, Base::Place),
            bias: 0,
        })
    }

    pub fn is_padding(self) -> bool {
        matches!(self.0, 0 | NOP | FILLER)
    }

    /// An instruction that is not known is taken to read every register that it might name.
    pub fn behaviour(self) -> Behaviour {
        if self.page(0).is_some() {
            return Behaviour {
                flow: Flow::Next,
                reads: RegSet::EMPTY,
                writes: self.reg(0).into(),
                stores: false,
                is_known: true,
            };
        }
        match InstSet::A64.isa().decode(&self.0.to_le_bytes(), None) {
            Ok(Decoded { op, .. }) => {
                let (reads, writes, stores) = (op.effects.reads, op.effects.writes, op.effects.memory == Memory::Write);
                Behaviour { flow: op.flow, reads, writes, stores, is_known: true }
            }
            Err(_) => {
                let reads = [0, 5, 10, 16].into_iter().map(|low| self.reg(low)).collect();
                Behaviour { flow: Flow::Next, reads, writes: RegSet::EMPTY, stores: true, is_known: false }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Behaviour {
    pub flow: Flow,
    pub reads: RegSet,
    pub writes: RegSet,
    pub stores: bool,
    pub is_known: bool,
}

/// The slot that the PLT entry at the start of `code` jumps through.
pub fn plt_slot(code: &[u8], address: u64) -> Option<u64> {
    let words = words(&code[..code.len().min(12)]);
    let skipped = usize::from(words.first()?.0 == BTI_C);
    Some(words.get(skipped)?.page(address + 4 * skipped as u64)?.wrapping_add(words.get(skipped + 1)?.accessed()?))
}

/// Linkers avoid Cortex-A53 erratum 843419 by turning an `adrp` into an `adr` of the same page, or by moving the load
/// or store that follows it to a veneer. Both hide how the page is used. The writer applies the fix again.
pub fn undo_erratum_fixes(text: &mut Text) {
    let word_at = |text: &Text, address: u64| {
        text.at(address).map(|region| words(text.bytes_in(region.section, address..address + 4))[0])
    };
    let mut patches = Vec::new();
    for (start, bytes) in &text.sections {
        let pages = (start & !(PAGE - 1)..start + bytes.len() as u64).step_by(PAGE as usize);
        for site in pages.flat_map(|page| [page + ERRATUM_OFFSET, page + ERRATUM_OFFSET + 4]) {
            let Some(word) = word_at(text, site).filter(|_| (*start..start + bytes.len() as u64).contains(&site))
            else {
                continue;
            };
            let named = word.relative(site).filter(|it| it.how == How::Address).map(|it| it.to);
            let is_label = |to| {
                text.find(to) == text.find(site) && is_dispatch((1..).map_while(|step| word_at(text, site + 4 * step)))
            };
            if let Some(page) = named.filter(|&to| to.is_multiple_of(PAGE) && !is_label(to)) {
                let pages = ((page >> 12).wrapping_sub(site >> 12)) as u32;
                patches.push((site, 0x9000_0000 | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5 | word.0 & 31));
            }
            for from in [site + 8, site + 12].into_iter().filter(|_| word.page(site).is_some()) {
                let jump =
                    |address| word_at(text, address).filter(|it| it.is(0xfc00_0000, 0x1400_0000))?.relative(address);
                if let Some(Use { to: veneer, .. }) = jump(from)
                    && text.at(veneer).is_some_and(|region| region.fde.is_none())
                    && let Some(moved) = word_at(text, veneer).filter(|moved| moved.accessed().is_some())
                    && jump(veneer + 4).is_some_and(|back| back.to == from + 4)
                {
                    patches.extend([(from, moved.0), (veneer, NOP), (veneer + 4, NOP)]);
                }
            }
        }
    }
    for (address, word) in patches {
        let Some(section) = text.at(address).map(|region| region.section) else { continue };
        let (start, bytes) = &mut text.sections[section];
        bytes.to_mut()[(address - *start) as usize..][..4].copy_from_slice(&word.to_le_bytes());
        text.unmended.push(address);
    }
}

/// Whether the instructions after an `adr` add something to it and jump there.
fn is_dispatch(following: impl Iterator<Item = Word>) -> bool {
    let mut flows = following.take(LONGEST_DISPATCH).map(|word| word.behaviour().flow);
    flows.find(|&flow| flow != Flow::Next) == Some(Flow::JumpIndirect)
}

/// The error is the address of what cannot be an instruction.
pub fn scan(region: &Region, bytes: &[u8]) -> Result<Scan, u64> {
    let mut scan = Scan { starts: bitvec![0; bytes.len()], ..Scan::default() };
    let (words, mut sources) = (words(bytes), [Source::Other; 32]);
    let (mut transfers, mut touched) = (0, RegSet::EMPTY);
    for (index, (address, &word)) in region.range.clone().step_by(4).zip(&words).enumerate() {
        scan.starts.set(4 * index, true);
        if word.is_padding() {
            continue;
        }
        let Behaviour { flow, reads, writes, is_known, .. } = word.behaviour();
        // Within a function it may be from an extension, which holds no address. Elsewhere it is likelier data.
        if !is_known && region.fde.is_none() {
            return Err(address);
        }
        scan.ending = match flow {
            Flow::Next | Flow::Branch => Ending::RunsOn,
            Flow::Call | Flow::CallIndirect => Ending::Call,
            _ => Ending::Closed,
        };
        transfers += usize::from(flow.ends_block());
        touched |= reads | writes;
        scan.calls.extend((flow.is_call() && region.lsda.is_some()).then_some(address));
        match word.relative(address) {
            Some(Use { to, how: How::Jump, .. }) if region.range.contains(&to) => {}
            Some(found @ Use { to, how: How::Address, .. })
                if (region.range.start..=region.range.end).contains(&to)
                    && is_dispatch(words[index + 1..].iter().copied()) =>
            {
                scan.uses.push(Use { how: How::TableBase, ..found });
            }
            found => scan.uses.extend(found),
        }
        let of = |low| sources[word.reg(low).index()];
        let source = match flow {
            Flow::JumpIndirect | Flow::CallIndirect => {
                scan.transfers.note(flow.is_call(), of(5));
                Source::Other
            }
            // `ldrsw`, and then `add` and `sub` of two registers.
            _ if word.is(0xfec0_0000, 0xb880_0000) => Source::LoadedWord,
            _ if word.is(0xbf00_0000, 0x8b00_0000) => of(5).sum(of(16)),
            _ => Source::Other,
        };
        (writes & RegSet::GENERAL).iter().for_each(|reg| sources[reg.index()] = source);
        if scan.ending != Ending::RunsOn {
            sources = [Source::Other; 32];
        }
    }
    // A compiled function that uses its caller's registers or stack has rules to say so.
    scan.is_helper = transfers == 1
        && scan.ending == Ending::Closed
        && region.fde.is_some_and(|fde| fde.is_frameless() || !scan.uses.is_empty() && saves_only_link(&words))
        && touched.intersects(sotrim_isa::aarch64::CONVENTION.callee_saved);
    Ok(scan)
}

/// `str x30, [sp, #-16]!`, with which LLVM starts a sequence that holds a call.
fn saves_only_link(words: &[Word]) -> bool {
    words.first() == Some(&Word(0xf81f_0ffe))
}
