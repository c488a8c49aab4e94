//! The functions of linked ARM code, and the addresses in them.
//!
//! A stripped file does not say where its functions end, which bytes are literals, or which
//! instruction set they have. So control is [traced](trace) from all that is known to be called,
//! and the result is [cut](cut) into regions. A region counts as a function only if control flow
//! and literal loads account for every byte of it.

mod cases;
mod cut;
mod gaps;
mod guess;
mod marks;
mod stubs;
mod trace;

use std::collections::BTreeSet;

use super::{Arm, Field};
use crate::linked::{
    Clues, Discovery, Forwarder, Guess, LinkedCode, RefKind, Region, UnscannedCode,
};
use crate::{Base, Fixup};
use trace::{Lessons, Trace};

/// Compiled code needs two or three.
const MOST_ROUNDS: usize = 6;

impl LinkedCode for Arm {
    fn plt_slot(&self, code: &[u8], address: u64, _got: u64) -> Option<u64> {
        stubs::plt_slot(code, address)
    }

    fn forwarder(&self, address: u64) -> Forwarder {
        match state_of(address) {
            // b.w
            Arm::Thumb => Forwarder {
                code: &[0x00, 0xf0, 0x00, 0xb8],
                field: 0,
                fixup: Field::LongBranch(Arm::Thumb).fixup(),
                bias: 0,
            },
            // ldr ip, [pc]; add pc, pc, ip
            Arm::A32 => Forwarder {
                code: &[0x00, 0xc0, 0x9f, 0xe5, 0x0c, 0xf0, 0x8f, 0xe0, 0, 0, 0, 0],
                field: 8,
                fixup: DISTANCE,
                bias: -4,
            },
        }
    }

    fn discovery(&self) -> Discovery {
        Discovery::Trace(regions)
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
}

/// A word that counts from its own address.
const DISTANCE: Fixup = Fixup {
    field: crate::Field::Word(4),
    base: Base::Place,
};

fn state_of(address: u64) -> Arm {
    if address & 1 == 1 {
        Arm::Thumb
    } else {
        Arm::A32
    }
}

fn tagged(address: u64, arm: Arm) -> u64 {
    address | u64::from(arm == Arm::Thumb)
}

/// Some facts come too late for the trace that finds them: a literal that was taken for code, or a
/// function whose address only code forms. So it is repeated until it learns nothing new.
fn regions(clues: &Clues) -> Vec<Region> {
    let mut lessons = Lessons::default();
    let mut round = 1;
    loop {
        let trace = Trace::new(clues, &lessons);
        let regions = cut::regions(&trace);
        let refs = regions.iter().flat_map(|region| &region.scan.refs);
        let formed = refs.filter(|it| matches!(it.kind, RefKind::Address | RefKind::Access));
        let formed: BTreeSet<u64> = formed
            .map(|it| it.to)
            .filter(|&to| trace.map.holds(to))
            .collect();
        let is_news = |&to: &u64| {
            let region = &regions[regions.partition_point(|region| region.range.end <= to)];
            !region.starts_function(to) && !lessons.formed.contains(&to)
        };
        let literals = trace.misread_literals();
        let is_settled = literals == lessons.literals && !formed.iter().any(is_news);
        if is_settled || round == MOST_ROUNDS {
            return regions;
        }
        lessons = Lessons { literals, formed };
        round += 1;
    }
}
