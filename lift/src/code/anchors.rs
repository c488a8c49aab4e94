//! Replaces the ways in which code finds the GOT from the PC with one instruction that is the same everywhere.
//!
//! An *anchor* puts its own address in a register: by a call of the next instruction and a pop, or by a call of a
//! routine that copies its return address. A later sum adds the distance from there to the GOT. If the anchor serves
//! nothing else, it may as well give the GOT's address at once, and the sum has nothing left to do.

use rustc_hash::FxHashMap;
use sotrim_cfg::{
    Contents, Data, DataFixup, Identity, Label, LabelKind, Marker, Opaque, Origin, Placement, Producer, Program,
    RawCie, RawFrame, Ref, Target, Unwind,
};
use sotrim_isa::{Address, Base, Field, Fixup, Flow, GotBase, Op, Reg, RegSet, Step, Via};

use super::reason::Reason;
use super::unit::{Kind, Landing, Place, Unit};

const GOT: Target = Target::Marker(Marker::Got);

pub fn replace(program: &Program, unit: &mut Unit) -> Result<(), Reason> {
    let Some(machine) = program.arch.got_base() else { return Ok(()) };
    // By the address that each gives: its register, and whether a sum uses it.
    let mut anchors: FxHashMap<i64, (usize, Reg, bool)> = FxHashMap::default();
    for (index, inst) in unit.insts.iter().enumerate() {
        if let Some(reg) = anchor(program, unit, index) {
            anchors.insert(inst.end().into(), (index, reg, false));
        }
    }
    let mut sums = Vec::new();
    for (index, inst) in unit.insts.iter().enumerate() {
        let Some((_, field)) = machine.anchor_sum(&inst.op) else { continue };
        let got = inst.operand.filter(|to| (to.target, to.via) == (GOT, Via::Direct)).ok_or(Reason::Anchor)?;
        let place = (i64::from(inst.offset) + i64::from(field)).wrapping_sub(got.offset);
        anchors.get_mut(&place).ok_or(Reason::Anchor)?.2 = true;
        sums.push(index);
    }
    if !anchors
        .values()
        .all(|&(index, reg, is_summed)| is_summed && serves_only_sum(program, machine, unit, index, reg))
    {
        return Err(Reason::Anchor);
    }
    for index in sums {
        let isa = unit.insts[index].op.isa();
        let mut padding = [0];
        isa.pad(&mut padding);
        let sum = &mut unit.insts[index];
        sum.op = isa.decode(&padding, None).map_err(|_| Reason::Anchor)?.op;
        (sum.operand, sum.is_spent) = (None, true);
    }
    let mut popped = Vec::new();
    for &(index, reg, _) in anchors.values() {
        let pop = unit.insts.get(index + 1).filter(|_| calls_next(unit, index)).map(|pop| pop.len);
        let call = &mut unit.insts[index];
        (call.op, call.operand) = (machine.load(reg).ok_or(Reason::Anchor)?, Some(Ref::direct(GOT)));
        (call.len, call.landing) = (call.len + pop.unwrap_or(0), Landing::Propagate);
        popped.extend(pop.map(|_| index + 1));
    }
    popped.sort_unstable();
    for inst in &mut unit.insts {
        if let Landing::Pad { index, .. } = &mut inst.landing {
            *index -= popped.partition_point(|&pop| pop < *index as usize) as u32;
        }
    }
    let mut indices = 0..;
    unit.insts.retain(|_| indices.next().is_some_and(|index| popped.binary_search(&index).is_err()));
    Ok(())
}

fn calls_next(unit: &Unit, index: usize) -> bool {
    unit.insts[index].place() == Some(unit.place(unit.insts[index].end()))
}

/// The register in which the call at `index` leaves its return address, with the stack as it was.
fn anchor(program: &Program, unit: &Unit, index: usize) -> Option<Reg> {
    let call = Some(&unit.insts[index]).filter(|call| call.op.flow == Flow::Call)?;
    let isa = call.op.isa();
    if calls_next(unit, index) {
        let pop = &unit.insts.get(index + 1)?.op;
        return top_loaded(program, pop).filter(|&reg| *pop == isa.pop(reg));
    }
    let Place { section, offset } = call.place()?;
    let data = Some(&program.data[section]).filter(|data| data.opaque.is_some())?;
    let code = data.contents.bytes()?.get(usize::try_from(offset).ok()?..)?;
    let load = isa.decode(code, None).ok()?;
    let reg = top_loaded(program, &load.op).filter(|&reg| load.op.effects.writes == reg.into())?;
    (isa.decode(&code[load.len.into()..], None).ok()?.op == isa.ret()).then_some(reg)
}

fn top_loaded(program: &Program, op: &Op) -> Option<Reg> {
    let convention = program.convention();
    let top = Address::at(convention.stack_pointer, 0);
    match *op.steps().first()? {
        Step::Load { dst, address, size, .. } if address == top && size == convention.pointer_size => dst,
        _ => None,
    }
}

/// A compiler has one use for an anchor, but may copy or spill the value first, or put the sum in another block. Inline
/// assembly may have other uses, so the value is followed to the end of its block.
fn serves_only_sum(program: &Program, machine: &dyn GotBase, unit: &Unit, index: usize, reg: Reg) -> bool {
    let convention = program.convention();
    let frame = [convention.stack_pointer, convention.frame_pointer];
    let (mut holders, mut is_summed) = (RegSet::from(reg), false);
    for inst in &unit.insts[index + 1 + usize::from(calls_next(unit, index))..] {
        let effects = inst.op.effects;
        if holders.is_empty() {
            return true;
        }
        if inst.op.flow != Flow::Next {
            return !is_summed && unit.kind == Kind::Compiled && inst.op.flow != Flow::Return;
        }
        let mut copied = RegSet::EMPTY;
        if machine.anchor_sum(&inst.op).is_some_and(|(summed, _)| holders.contains(summed)) {
            is_summed = true;
        } else if effects.reads.intersects(holders) {
            match inst.op.steps()[..] {
                _ if unit.kind != Kind::Compiled => return false,
                [Step::Copy { dst, .. }] => copied = dst.into(),
                [Step::Store { src: Some(_), address, .. }]
                    if address.plain().is_some_and(|(base, _)| frame.contains(&base)) => {}
                _ => return false,
            }
        }
        holders = (holders - effects.writes) | copied;
    }
    holders.is_empty()
}

/// Gives each instruction that [`replace`] made the routine that it calls.
pub fn add_routines(program: &mut Program) {
    let Some(machine) = program.arch.got_base() else { return };
    let mut routines = FxHashMap::default();
    for block in program.blocks.ids() {
        for index in 0..program.blocks[block].insts.len() {
            let inst = program.blocks[block].insts[index];
            let Some(reg) = machine.loaded_by(&inst.op) else { continue };
            let unwinds = inst.unwind != Unwind::Absent;
            let routine = *routines.entry((reg, unwinds)).or_insert_with(|| {
                let routine = program.data.push(routine(program, machine, reg, unwinds));
                program.data_order.push(routine);
                routine
            });
            program.blocks[block].insts[index].set_operand(Some(Ref::direct(Target::Data(routine))));
        }
    }
}

fn routine(program: &Program, machine: &dyn GotBase, reg: Reg, unwinds: bool) -> Data {
    let sotrim_isa::GotRoutine { code, field: (offset, addend), frame: [common, instructions] } = machine.routine(reg);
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
    let fixup = Fixup { field: Field::Word(4), base: Base::Place };
    Data {
        name: name.clone(),
        input: None,
        placement: Placement::Code,
        contents: Contents::Bytes(code),
        align: 1,
        phase: 0,
        fixups: vec![DataFixup { offset, fixup, to: Ref::new(GOT, addend, Via::Direct) }],
        identity: Identity::Insignificant,
        retained: false,
        opaque: Some(Box::new(Opaque {
            reason: "it finds the GOT from its own address".into(),
            producer: Producer::Unknown,
            origin: Origin::NONE,
            labels: vec![Label { name, offset: 0, size, kind: LabelKind::Function(Identity::Insignificant) }],
            frames: unwinds
                .then_some(RawFrame { offset: 0, size, cie, instructions, lsda: None })
                .into_iter()
                .collect(),
        })),
    }
}
