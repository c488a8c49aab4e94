//! The addresses that i386 code forms from that of the GOT.
//!
//! ```text
//! call __x86.get_pc_thunk.bx
//! add  ebx, 0x2e53                R_386_GOTPC
//! lea  eax, [ebx - 0x2d64]        R_386_GOTOFF, or a sum of plain numbers
//! ```
//!
//! The GOT slides with the data, so a distance to data can stay as it is, whether or not it is one.
//! A distance to code must follow its target, so it has to be [told](super::got_flow) from a
//! number. Where it cannot be, the target is pinned, which is right for both.

use iced_x86::{
    Code as Opcode, ConstantOffsets, Decoder, DecoderOptions, Instruction, Mnemonic, Register,
};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::super::PC_RELATIVE;
use super::got_flow::{self, Neighbours, State, Value};
use super::sweep::is_padding;
use super::{guess, sum};
use crate::linked::{
    CodeRef, Ending, Guess, Hold, LARGEST_BIAS, LinkedText, RefKind, Region, UnscannedCode,
};
use crate::{Base, Field, Fixup};

const FROM_GOT: Fixup = Fixup {
    field: Field::Word(4),
    base: Base::Got,
};
/// With the no-ops that some processors want before a return.
const LONGEST_THUNK: u64 = 16;

/// What is added to a region's scan.
#[derive(Default)]
struct Found {
    refs: Vec<CodeRef>,
    named: Vec<u64>,
    guesses: Vec<Guess>,
    hold: Option<Hold>,
    /// The places in the region that it calls only to find its own address.
    own_anchors: Vec<u64>,
    exits: FxHashMap<u64, State>,
}

pub(super) fn complete(text: &mut LinkedText) {
    let called_last = text
        .regions
        .iter()
        .filter(|it| it.fde.is_some() && it.scan.ending == Ending::Call);
    let called_last: FxHashSet<u64> = called_last
        .filter_map(|region| {
            region
                .scan
                .refs
                .last()
                .filter(|it| it.field + 4 == region.range.end)
        })
        .map(|call| call.to)
        .collect();
    let jumps = text
        .regions
        .iter()
        .flat_map(|region| &region.scan.refs)
        .filter(|it| it.kind != RefKind::Call);
    let mut labels: FxHashMap<u64, Option<State>> = jumps.map(|jump| (jump.to, None)).collect();

    // The cold part of a function goes on from where the hot part left off.
    for fragments in [false, true] {
        let neighbours = Neighbours {
            called_last: &called_last,
            labels: &labels,
        };
        let is_due = |region: &Region| {
            region.starts_in_frame() == fragments
                && !(region.is_blank() || region.is_unknown() || region.is_literal_pool())
        };
        let all: Vec<Option<Found>> = text
            .regions
            .par_iter()
            .map(|region| is_due(region).then(|| search(text, region, &neighbours)))
            .collect();
        for (region, found) in text.regions.iter_mut().zip(all) {
            let Some(found) = found else { continue };
            for (label, state) in found.exits {
                let known = labels
                    .entry(label)
                    .or_default()
                    .get_or_insert_with(|| state.clone());
                known.join(&state);
            }
            let scan = &mut region.scan;
            scan.refs
                .retain(|it| it.kind != RefKind::Call || !found.own_anchors.contains(&it.to));
            scan.refs.extend(found.refs);
            scan.refs.sort_by_key(|it| it.field);
            (scan.named, scan.guesses, scan.hold) = (found.named, found.guesses, found.hold);
        }
    }
}

fn decode(text: &LinkedText, region: &Region) -> (Vec<Instruction>, Vec<ConstantOffsets>) {
    let bytes = text.bytes(region);
    let decode_one = |offset: usize| {
        let address = region.range.start + offset as u64;
        let mut decoder = Decoder::with_ip(32, &bytes[offset..], address, DecoderOptions::NONE);
        let inst = decoder.decode();
        (inst, decoder.get_constant_offsets(&inst))
    };
    region.scan.starts.iter_ones().map(decode_one).unzip()
}

/// Whether the code at `address` only copies its return address to a register.
fn is_thunk(text: &LinkedText, address: u64) -> bool {
    let Some(region) = text.at(address) else {
        return false;
    };
    let bytes = text.bytes_in(
        region.section,
        address..region.range.end.min(address + LONGEST_THUNK),
    );
    let mut insts = Decoder::new(32, bytes, DecoderOptions::NONE)
        .into_iter()
        .filter(|inst| !is_padding(inst));
    let loads_top = |inst: Instruction| {
        inst.code() == Opcode::Mov_r32_rm32
            && (
                inst.memory_base(),
                inst.memory_index(),
                inst.memory_displacement32(),
            ) == (Register::ESP, Register::None, 0)
    };
    insts.next().is_some_and(loads_top)
        && insts
            .next()
            .is_some_and(|inst| inst.code() == Opcode::Retnd)
}

struct Searcher<'a> {
    text: &'a LinkedText<'a>,
    region: &'a Region,
    got: u64,
    found: Found,
}

fn search(text: &LinkedText, region: &Region, neighbours: &Neighbours) -> Found {
    let (insts, fields) = decode(text, region);
    let got = text.surroundings.got.unwrap_or(0);
    let mut searcher = Searcher {
        text,
        region,
        got,
        found: Found::default(),
    };
    if is_thunk(text, region.range.start) {
        searcher.found.hold = Some(Hold {
            reason: "it gives its caller's address",
            pins: false,
        });
    }
    let sums = searcher.anchors(&insts, &fields);
    let followed = got_flow::follow(region, &insts, &sums, neighbours);
    for ((inst, fields), state) in insts.iter().zip(&fields).zip(&followed.states) {
        let Some(state) = state.as_ref().filter(|_| !is_padding(inst)) else {
            continue;
        };
        if region.fde.is_none() && state.reads_return_address(inst) && !is_thunk(text, inst.ip()) {
            searcher.pin("it is assembly that reads its return address");
        }
        if fields.displacement_size() == 4
            && !matches!(inst.segment_prefix(), Register::FS | Register::GS)
        {
            searcher.displacement(inst, fields, state);
        }
        if fields.immediate_size() == 4
            && matches!(inst.mnemonic(), Mnemonic::Mov | Mnemonic::Add)
            && (!sums.is_empty() || region.starts_in_frame())
        {
            searcher.immediate(inst.immediate32());
        }
    }
    Found {
        exits: followed.exits,
        ..searcher.found
    }
}

impl Searcher<'_> {
    /// For code that may reach anything from its own address.
    fn pin(&mut self, reason: &'static str) {
        if self.found.hold.is_some_and(|hold| hold.pins) {
            return;
        }
        self.found.hold = Some(Hold { reason, pins: true });
        let (bytes, address) = (self.text.bytes(self.region), self.region.range.start);
        self.found
            .guesses
            .extend(guess::from_anchors(&UnscannedCode {
                bytes,
                address,
                got: None,
                is_fixed: false,
            }));
    }

    /// Finds the sums that lead from the return address of a call to the GOT. Gives their addresses.
    fn anchors(&mut self, insts: &[Instruction], fields: &[ConstantOffsets]) -> FxHashSet<u64> {
        let (mut sums, mut summed) = (FxHashSet::default(), FxHashMap::default());
        for (index, (inst, fields)) in insts.iter().zip(fields).enumerate() {
            if !matches!(inst.code(), Opcode::Add_rm32_imm32 | Opcode::Add_EAX_imm32) {
                continue;
            }
            let anchor = sum(self.got, inst.immediate32().wrapping_neg());
            if let Ok(call) = insts.binary_search_by_key(&anchor, Instruction::next_ip)
                && insts[call].is_call_near()
            {
                let field = inst.ip() + fields.immediate_offset() as u64;
                let bias = field.wrapping_sub(anchor) as i32;
                self.found.refs.push(CodeRef {
                    field,
                    to: self.got,
                    kind: RefKind::GotBase,
                    fixup: PC_RELATIVE,
                    bias,
                });
                sums.insert(inst.ip());
                summed.insert(call, index);
            }
        }
        for (index, call) in insts
            .iter()
            .enumerate()
            .filter(|(_, inst)| inst.is_call_near())
        {
            let callee = call.near_branch_target();
            let is_inline = callee == call.next_ip() && callee < self.region.range.end;
            if !is_inline && !is_thunk(self.text, callee) {
                continue;
            }
            if is_inline || (self.region.fde.is_some() && self.region.range.contains(&callee)) {
                self.found.own_anchors.push(callee);
            }
            if !is_inline && self.found.own_anchors.contains(&callee) {
                self.found.hold.get_or_insert(Hold {
                    reason: "it calls a routine within itself",
                    pins: false,
                });
            }
            let serves_only_sum = summed.get(&index).is_some_and(|&sum| {
                let (anchor, between) = (
                    insts[sum].op0_register(),
                    insts.get(index + 1..sum).unwrap_or_default(),
                );
                // The sum may be in another block, and then the register has other uses meanwhile.
                let mut straight = between.iter().take_while(|inst| {
                    inst.flow_control() == iced_x86::FlowControl::Next
                        && (inst.op0_register() != anchor || inst.mnemonic() == Mnemonic::Pop)
                });
                !straight.any(|inst| inst.memory_base() == anchor && inst.memory_displ_size() == 4)
            });
            if !serves_only_sum {
                self.pin("it uses its own address for more than to find the GOT");
            }
        }
        sums
    }

    fn displacement(&mut self, inst: &Instruction, fields: &ConstantOffsets, state: &State) {
        let index = if inst.memory_index_scale() == 1 {
            inst.memory_index()
        } else {
            Register::None
        };
        let terms = [state.get(inst.memory_base()), state.get(index)];
        let (is_sure, is_possible) = (terms.contains(&Value::Got), terms.contains(&Value::Maybe));
        let is_alone =
            inst.memory_base() == Register::None || inst.memory_index() == Register::None;
        let (to, surroundings) = (
            sum(self.got, inst.memory_displacement32()),
            &self.text.surroundings,
        );
        let kind = if is_sure && is_alone && inst.mnemonic() == Mnemonic::Lea {
            RefKind::Address
        } else if is_sure
            && is_alone
            && (surroundings.moves(to) || surroundings.plt_slots.contains(&to))
        {
            RefKind::Access
        } else if surroundings.moves(to) {
            // With an index, it may be meant for data and lie outside it.
            if is_sure || is_possible {
                let near = to.saturating_sub(LARGEST_BIAS)..=to + LARGEST_BIAS;
                self.found.guesses.extend(near.map(Guess::possible));
            }
            return;
        } else {
            if is_sure || is_possible {
                self.found.named.push(to);
            }
            RefKind::FromGot
        };
        let field = inst.ip() + fields.displacement_offset() as u64;
        self.found.refs.push(CodeRef {
            field,
            to,
            kind,
            fixup: FROM_GOT,
            bias: 0,
        });
    }

    /// A compiler may choose between distances first, and add the GOT's address later.
    fn immediate(&mut self, distance: u32) {
        let to = sum(self.got, distance);
        if self
            .text
            .at(to)
            .is_some_and(|region| region.starts_function(to))
        {
            self.found.guesses.push(Guess::possible(to));
        }
    }
}
