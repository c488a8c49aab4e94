//! The addresses in linked AArch64 code. Those that are whole in one instruction are found here,
//! and those that start with an `adrp` in [`pages`].

mod erratum;
mod guess;
mod page_flow;
mod pages;
mod word;

use bitvec::bitvec;

use super::shape::{RM, RN};
use super::{A64, CONVENTION, Field};
use crate::linked::{
    Derivation, Discovery, Ending, Forwarder, Guess, LinkedCode, LinkedText, RefKind, Region, Scan,
    UnscannedCode,
};
use crate::{Base, Code, Flow, RegSet};
use word::{Behaviour, Word, words};

const PAGE: u64 = 1 << 12;
const BTI_C: Word = Word(0xd503_245f);
/// `str x30, [sp, #-16]!`, with which LLVM starts an outlined sequence that holds a call.
const PUSH_LINK: Word = Word(0xf81f_0ffe);
/// Compilers leave at most this many instructions between a table's base and the jump.
const LONGEST_DISPATCH: usize = 8;

impl LinkedCode for A64 {
    fn plt_slot(&self, code: &[u8], address: u64, _got: u64) -> Option<u64> {
        let skipped = if words(code).next()? == BTI_C { 4 } else { 0 };
        let mut entry = words(&code[skipped..]);
        let page = entry.next()?.page(address + skipped as u64)?;
        Some(page.wrapping_add(entry.next()?.accessed()?))
    }

    fn undo_erratum_fixes(&self, text: &LinkedText) -> Vec<(u64, Code)> {
        erratum::undo_fixes(text)
    }

    fn forwarder(&self, _address: u64) -> Forwarder {
        Forwarder {
            code: &[0, 0, 0, 0x14],
            field: 0,
            fixup: Field::Branch26.fixup(Base::Place),
            bias: 0,
        }
    }

    fn discovery(&self) -> Discovery {
        Discovery::Sweep(sweep)
    }

    fn guess_addresses(&self, code: &UnscannedCode, found: &mut dyn FnMut(u64)) {
        guess::addresses(code, found);
    }

    fn guess_targets(&self, code: &UnscannedCode) -> Vec<Guess> {
        guess::targets(code)
    }

    fn guess_constants(&self, code: &[u8], found: &mut dyn FnMut(&[u8])) {
        guess::constants(code, found);
    }

    fn splits_addresses(&self) -> bool {
        true
    }

    fn complete_addresses(&self, text: &mut LinkedText) {
        pages::pair(text);
    }
}

/// Whether the instructions after an `adr` end in a jump through a register, as those of a jump
/// table do.
fn is_dispatch(following: impl Iterator<Item = Word>) -> bool {
    let mut flows = following
        .take(LONGEST_DISPATCH)
        .map(|word| word.behaviour().flow);
    flows.find(|&flow| flow != Flow::Next) == Some(Flow::JumpIndirect)
}

fn sweep(region: &Region, bytes: &[u8]) -> Option<Scan> {
    if !(region.range.start | region.range.end).is_multiple_of(4) {
        return None;
    }
    let mut scan = Scan {
        starts: bitvec![0; bytes.len()],
        ..Scan::default()
    };
    let mut derivations = [Derivation::Other; 32];
    let (mut block_ends, mut touched) = (0, RegSet::EMPTY);
    for (offset, word) in (0..).step_by(4).zip(words(bytes)) {
        let address = region.range.start + offset as u64;
        scan.starts.set(offset, true);
        if word.is_padding() {
            continue;
        }
        let Behaviour {
            flow,
            reads,
            writes,
            is_known,
            ..
        } = word.behaviour();
        // Within a function it may be from an extension, which holds no address. Elsewhere it is
        // likelier data.
        if !is_known && region.fde.is_none() {
            return None;
        }
        scan.ending = match flow {
            Flow::Next | Flow::Branch => Ending::FallsThrough,
            Flow::Call | Flow::CallIndirect => Ending::Call,
            _ => Ending::Closed,
        };
        block_ends += usize::from(flow.ends_block());
        touched |= reads | writes;
        if flow.is_call() && region.landing_pads.is_some() {
            scan.calls.push(address);
        }
        if let Some(mut found) = word.relative(address) {
            let is_own_label = (region.range.start..=region.range.end).contains(&found.to);
            if found.kind == RefKind::Address
                && is_own_label
                && is_dispatch(words(&bytes[offset + 4..]))
            {
                found.kind = RefKind::TableBase;
            }
            if found.kind != RefKind::Jump || !region.range.contains(&found.to) {
                scan.refs.push(found);
            }
        }

        let derivation_of = |low| derivations[word.reg(low).index()];
        if matches!(flow, Flow::JumpIndirect | Flow::CallIndirect) {
            scan.indirect.note(flow.is_call(), derivation_of(RN));
        }
        let result = if word.loads_signed_word() {
            Derivation::LoadedWord
        } else if word.combines_registers() {
            derivation_of(RN).sum(derivation_of(RM))
        } else {
            Derivation::Other
        };
        for reg in (writes & RegSet::GENERAL).iter() {
            derivations[reg.index()] = result;
        }
        if scan.ending != Ending::FallsThrough {
            derivations = [Derivation::Other; 32];
        }
    }
    // A compiled function that touches its caller's registers has unwind rules that say where it
    // saved them.
    let saves_only_link = !scan.refs.is_empty() && words(bytes).next() == Some(PUSH_LINK);
    let saves_nothing = region
        .fde
        .is_some_and(|fde| fde.is_frameless || saves_only_link);
    let is_straight = block_ends == 1 && scan.ending == Ending::Closed;
    scan.is_outlined = is_straight && saves_nothing && touched.intersects(CONVENTION.callee_saved);
    Some(scan)
}
