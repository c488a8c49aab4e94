//! Replaces the ways in which i386 code finds the GOT from the PC with one instruction that is the
//! same everywhere.
//!
//! ```text
//!     call 1f                                     ebx = GOT
//! 1:  pop  ebx                              =>
//!     add  ebx, _GLOBAL_OFFSET_TABLE_ - 1b        nop
//! ```
//!
//! An *anchor* puts its own address in a register: by a call of the next instruction and a pop, or
//! by a call of a routine that copies its return address, like `__x86.get_pc_thunk.bx`. A later sum
//! adds the distance from there to the GOT. If the anchor serves nothing else, it may as well give
//! the GOT's address at once, and the sum has nothing to do.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::intent::RETURN_THUNK;
use sotrim_cfg::{
    Contents, Data, DataFixup, Identity, Label, LabelKind, Marker, Opaque, Origin, Placement,
    Producer, Program, RawCie, RawFrame, Ref, Target, Unwind,
};
use sotrim_isa::{Address, Base, Field, Fixup, Flow, GotBase, Op, Reg, RegSet, Step, Via};

use super::disassembly::Disassembly;
use super::inst::{CallHandler, DecodedInst};
use super::judge::ClusterAnalysis;
use super::position::SectionOffset;
use super::reason::OpaqueReason;
use super::unit::{CodeUnit, UnitId, UnitKind};
use super::verdicts::Verdicts;

const GOT: Target = Target::Marker(Marker::Got);

struct Anchor {
    /// Of its call.
    index: usize,
    reg: Reg,
    is_summed: bool,
}

pub fn replace(program: &Program, unit: &mut CodeUnit) -> Result<(), OpaqueReason> {
    let Some(machine) = program.arch.got_base() else {
        return Ok(());
    };
    // By the address that each puts in its register.
    let mut anchors: FxHashMap<i64, Anchor> = FxHashMap::default();
    for (index, inst) in unit.insts.iter().enumerate() {
        if let Some(reg) = anchor(program, unit, index) {
            anchors.insert(
                inst.end().into(),
                Anchor {
                    index,
                    reg,
                    is_summed: false,
                },
            );
        }
    }
    let mut sums = Vec::new();
    for (index, inst) in unit.insts.iter().enumerate() {
        let Some((_, field)) = machine.anchor_sum(&inst.op) else {
            continue;
        };
        let got = inst
            .operand()
            .filter(|to| (to.target, to.via) == (GOT, Via::Direct))
            .ok_or(OpaqueReason::Anchor)?;
        let place = (i64::from(inst.offset) + i64::from(field)).wrapping_sub(got.offset);
        anchors
            .get_mut(&place)
            .ok_or(OpaqueReason::Anchor)?
            .is_summed = true;
        sums.push(index);
    }
    let is_only_for_got =
        |it: &Anchor| it.is_summed && serves_only_sum(program, machine, unit, it.index, it.reg);
    if !anchors.values().all(is_only_for_got) {
        return Err(OpaqueReason::Anchor);
    }
    for index in sums {
        let sum = &mut unit.insts[index];
        let mut padding = [0];
        sum.op.isa().pad(&mut padding);
        sum.op = sum
            .op
            .isa()
            .decode(&padding, None)
            .map_err(|_| OpaqueReason::Anchor)?
            .op;
        sum.set_operand(None);
        sum.mark_spent();
    }
    let mut pops = Vec::new();
    for &Anchor { index, reg, .. } in anchors.values() {
        if calls_next(unit, index) {
            unit.insts[index].len += unit.insts[index + 1].len;
            pops.push(index + 1);
        }
        let call = &mut unit.insts[index];
        call.op = machine.load(reg).ok_or(OpaqueReason::Anchor)?;
        call.set_operand(Some(Ref::direct(GOT)));
        call.set_landing(CallHandler::Propagate);
    }
    unit.has_inline_anchor = !pops.is_empty();
    pops.sort_unstable();
    remove(unit, &pops);
    Ok(())
}

/// Takes out the instructions with these sorted indices.
fn remove(unit: &mut CodeUnit, removed: &[usize]) {
    if removed.is_empty() {
        return;
    }
    for (old_index, mut inst) in std::mem::take(&mut unit.insts).into_iter().enumerate() {
        if let CallHandler::Pad { index, actions } = inst.landing() {
            let removed_before = removed.partition_point(|&other| other < index as usize);
            inst.set_landing(CallHandler::Pad {
                index: index - removed_before as u32,
                actions,
            });
        }
        if removed.binary_search(&old_index).is_err() {
            unit.insts.push(inst);
        }
    }
}

fn calls_next(unit: &CodeUnit, index: usize) -> bool {
    unit.insts[index].place() == Some(unit.place(unit.insts[index].end()))
}

/// The register in which the call at `index` leaves its return address, with the stack as it was.
fn anchor(program: &Program, unit: &CodeUnit, index: usize) -> Option<Reg> {
    let call = &unit.insts[index];
    if call.op.flow != Flow::Call {
        return None;
    }
    let isa = call.op.isa();
    if calls_next(unit, index) {
        let pop = &unit.insts.get(index + 1)?.op;
        return top_loaded(program, pop).filter(|&reg| *pop == isa.pop(reg));
    }
    let SectionOffset { section, offset } = call.place()?;
    let data = &program.data[section];
    data.opaque.as_ref()?;
    let code = data
        .contents
        .bytes()?
        .get(usize::try_from(offset).ok()?..)?;
    let load = isa.decode(code, None).ok()?;
    let reg = top_loaded(program, &load.op).filter(|&reg| load.op.effects.writes == reg.into())?;
    (isa.decode(&code[load.len.into()..], None).ok()?.op == isa.ret()).then_some(reg)
}

/// The register into which `op` loads the word at the top of the stack.
fn top_loaded(program: &Program, op: &Op) -> Option<Reg> {
    let convention = program.convention();
    let top = Address::at(convention.stack_pointer, 0);
    match *op.steps().first()? {
        Step::Load {
            dst, address, size, ..
        } if address == top && size == convention.pointer_size => dst,
        _ => None,
    }
}

/// A compiler has one use for an anchor, but may copy or spill the value first, or put the sum in
/// another block. Inline assembly may have other uses, so the value is followed to the end of its
/// block.
fn serves_only_sum(
    program: &Program,
    machine: &dyn GotBase,
    unit: &CodeUnit,
    index: usize,
    reg: Reg,
) -> bool {
    let convention = program.convention();
    let frame = [convention.stack_pointer, convention.frame_pointer];
    let (mut holders, mut is_summed) = (RegSet::from(reg), false);
    for inst in &unit.insts[index + 1 + usize::from(calls_next(unit, index))..] {
        let effects = inst.op.effects;
        if holders.is_empty() {
            return true;
        }
        if inst.op.flow != Flow::Next {
            return !is_summed && unit.kind == UnitKind::Compiled && inst.op.flow != Flow::Return;
        }
        let mut copied = RegSet::EMPTY;
        if machine
            .anchor_sum(&inst.op)
            .is_some_and(|(summed, _)| holders.contains(summed))
        {
            is_summed = true;
        } else if effects.reads.intersects(holders) {
            match inst.op.steps()[..] {
                _ if unit.kind != UnitKind::Compiled => return false,
                [Step::Copy { dst, .. }] => copied = dst.into(),
                [
                    Step::Store {
                        src: Some(_),
                        address,
                        ..
                    },
                ] if address
                    .plain()
                    .is_some_and(|(base, _)| frame.contains(&base)) => {}
                _ => return false,
            }
        }
        holders = (holders - effects.writes) | copied;
    }
    holders.is_empty()
}

/// Keeps code opaque whose anchor is inline, if its object hardens its returns. The routine that it
/// would call ends in a plain return, which the input did not have (rule 6).
pub fn refuse_added_returns(
    code: &Disassembly,
    analyses: &[ClusterAnalysis],
    verdicts: &mut Verdicts,
) {
    if !code.units.iter().any(|unit| unit.has_inline_anchor) {
        return;
    }
    let input = |unit: UnitId| code.program.data[code.units[unit].section].input;
    let fenced = analyses
        .iter()
        .flat_map(|analysis| &analysis.padding.fenced)
        .filter(|&&at| code[at].op.flow == Flow::Return)
        .map(|at| at.unit);
    let with_thunk = (0..code.units.len()).filter(|&unit| {
        let mut insts = code.units[unit].insts.iter();
        insts.any(|inst| leaves_by_thunk(code.program, inst))
    });
    let hardened: FxHashSet<_> = fenced.chain(with_thunk).map(input).collect();
    for (id, unit) in code.units.iter().enumerate() {
        if unit.has_inline_anchor && hardened.contains(&input(id)) {
            verdicts.refuse(id, OpaqueReason::HardenedReturns);
        }
    }
}

fn leaves_by_thunk(program: &Program, inst: &DecodedInst) -> bool {
    if !matches!(inst.op.flow, Flow::Jump | Flow::Branch) {
        return false;
    }
    if let Some(Target::Symbol(symbol)) = inst.operand().map(|operand| operand.target) {
        return *program.symbols[symbol].name == *RETURN_THUNK;
    }
    let Some(place) = inst.place() else {
        return false;
    };
    // In a stripped file the thunk has no name, but it starts as a retpoline does.
    const THUNK_START: usize = 16;
    let bytes = program.data[place.section].contents.bytes();
    let code = bytes.and_then(|it| it.get(place.offset as usize..));
    let start = code.map_or(&[][..], |it| &it[..it.len().min(THUNK_START)]);
    place
        .labels(program)
        .iter()
        .any(|label| *label.name == *RETURN_THUNK)
        || (program.rigid.is_some() && inst.op.set.hardening().holds_retpoline(start))
}

/// Gives each instruction that [`replace`] made the routine that it calls.
pub fn add_routines(program: &mut Program) {
    let Some(machine) = program.arch.got_base() else {
        return;
    };
    let mut routines = FxHashMap::default();
    for block in program.blocks.ids() {
        for index in 0..program.blocks[block].insts.len() {
            let inst = program.blocks[block].insts[index];
            let Some(reg) = machine.loaded_by(&inst.op) else {
                continue;
            };
            let unwinds = inst.unwind != Unwind::Absent;
            let routine = *routines.entry((reg, unwinds)).or_insert_with(|| {
                let routine = program.data.push(routine(program, machine, reg, unwinds));
                program.data_order.push(routine);
                routine
            });
            program.blocks[block].insts[index]
                .set_operand(Some(Ref::direct(Target::Data(routine))));
        }
    }
}

fn routine(program: &Program, machine: &dyn GotBase, reg: Reg, unwinds: bool) -> Data {
    let sotrim_isa::GotRoutine {
        code,
        field: (offset, addend),
        frame: [common, instructions],
    } = machine.routine(reg);
    let (convention, size) = (program.convention(), code.len() as u32);
    let name: sotrim_cfg::Name = format!("sotrim.got.{}", reg.index()).as_str().into();
    let cie = RawCie {
        code_alignment: 1,
        data_alignment: -i64::from(convention.pointer_size),
        return_column: convention.return_column,
        traits: Vec::new(),
        personality: None,
        instructions: common,
    };
    let fixup = Fixup {
        field: Field::Word(4),
        base: Base::Place,
    };
    Data {
        name: name.clone(),
        input: None,
        placement: Placement::Code,
        contents: Contents::Bytes(code),
        align: 1,
        phase: 0,
        fixups: vec![DataFixup {
            offset,
            fixup,
            to: Ref::new(GOT, addend, Via::Direct),
        }],
        identity: Identity::Insignificant,
        retained: false,
        opaque: Some(Box::new(Opaque {
            reason: "it finds the GOT from its own address".into(),
            producer: Producer::Unknown,
            origin: Origin::NONE,
            labels: vec![Label {
                name,
                offset: 0,
                size,
                kind: LabelKind::Function(Identity::Insignificant),
            }],
            frames: if unwinds {
                vec![RawFrame {
                    offset: 0,
                    size,
                    cie,
                    instructions,
                    lsda: None,
                }]
            } else {
                Vec::new()
            },
        })),
    }
}
