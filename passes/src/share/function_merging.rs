//! `twins`: merges similar functions, which differ only in a few constants, addresses or callees.
//!
//! Each such *twin* becomes a stub that passes its own values as parameters, and jumps to one
//! shared body.
//!
//! ```text
//! f: push rbx                  f: mov  esi, 1
//!    mov  esi, 1                  jmp  body
//!    call h ...         =>     g: mov  esi, 2
//! g: push rbx               body: push rbx
//!    mov  esi, 2                  call h ...
//!    call h ...
//! ```
//!
//! It is sound because a parameter travels in a register that is dead at every twin's entry, and
//! that nothing writes on the way to its use. So a difference that comes after a call cannot be
//! one. All of a twin must be ordinary (rule 1). Each keeps its own address (rule 4). A callee
//! becomes a parameter only where a bare indirect jump is allowed (rule 6).

use std::hash::BuildHasher;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use sotrim_cfg::{
    Block, BlockId, Cases, Descent, Entries, Function, FunctionId, Handler, Id, Identity, Inst,
    Links, Liveness, Program, Protections, Ref, Target,
};
use sotrim_isa::{Flow, Memory, Mobility, Reg, RegSet};

use super::equivalence::InstShape;
use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{add_block, add_function, callee_row, cut_block, is_ordinary, replacing};
use crate::group::group_by;
use crate::simplify::copy_propagation::renamed;

const MOST_PARAMETERS: usize = 3;

/// An instruction, by its block's place in the function and its own in the block.
type InstPosition = (usize, usize);

/// Twins are functions with the same sequence of these.
#[derive(PartialEq, Eq, Hash)]
enum TemplatePart {
    Fixed(InstShape),
    /// An instruction that may differ, with all that may not.
    Varying(Difference, InstShape),
    End(Option<BlockId>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Difference {
    Value(Reg),
    Callee,
}

struct Twin {
    function: FunctionId,
    varying: Vec<(InstPosition, Difference)>,
}

struct Parameter {
    place: InstPosition,
    difference: Difference,
    register: Reg,
}

pub fn run(program: &mut Program, context: &mut Context) {
    let entries = context.analyses.entries(program);
    let groups = find_twins(program, &entries);
    if groups.is_empty() {
        return;
    }
    let liveness = context.analyses.liveness(program);
    let merges = context.plan_each(groups, |context, twins, allow| {
        let parameters = parameters(program, &liveness, &twins)?;
        let passes_callee = parameters
            .iter()
            .any(|parameter| parameter.difference == Difference::Callee);
        if passes_callee
            && !twins
                .iter()
                .all(|twin| context.policy.allow_indirect_jump(program, twin.function))
        {
            return None;
        }
        let price = |twin: &Twin| {
            context.jump_price_at(program, program.functions[twin.function].blocks[0])
        };
        let slowdown: Bytes = twins.iter().map(price).sum();
        if context.pays(saving(program, &twins, &parameters) - slowdown) && allow() {
            Some((twins, parameters))
        } else {
            None
        }
    });
    for (twins, parameters) in merges.into_iter().flatten() {
        merge(program, &twins, &parameters);
    }
}

/// Groups the functions by their templates. Those would take more memory than the program, so
/// hashes sort them first.
fn find_twins(program: &Program, entries: &Entries) -> Vec<Vec<Twin>> {
    let hash = |function: FunctionId| {
        Some((
            function,
            FxBuildHasher.hash_one(describe(program, entries, function)?.1),
        ))
    };
    let hashed: Vec<(FunctionId, u64)> = program.par_functions().filter_map(hash).collect();
    let same_template = |candidates: Vec<(FunctionId, u64)>| {
        let mut described = candidates
            .into_iter()
            .filter_map(|(function, _)| describe(program, entries, function));
        let (first, template) = described.next()?;
        let others = described
            .filter(|(_, other)| *other == template)
            .map(|(twin, _)| twin);
        let twins: Vec<Twin> = std::iter::once(first).chain(others).collect();
        (twins.len() > 1).then_some(twins)
    };
    group_by(hashed, |&(_, hash)| Some(hash))
        .groups
        .into_par_iter()
        .filter_map(same_template)
        .collect()
}

fn inst_at(program: &Program, function: FunctionId, (block, index): InstPosition) -> &Inst {
    &program.blocks[program.functions[function].blocks[block]].insts[index]
}

/// The function's template. `None` if it cannot be a twin, or has nothing that could differ.
fn describe(
    program: &Program,
    entries: &Entries,
    function: FunctionId,
) -> Option<(Twin, Vec<TemplatePart>)> {
    let order = &program.functions[function].blocks;
    let start = order[0];
    let loops_to_start = entries
        .predecessors(start)
        .iter()
        .any(|&from| program.blocks[from].function == function);
    if loops_to_start || program.blocks[start].insts.is_empty() {
        return None;
    }
    // Blocks of the function are named by their place, counted from past the last real block.
    let places: FxHashMap<BlockId, usize> = order.iter().copied().zip(0..).skip(1).collect();
    let local = |block: BlockId| {
        places
            .get(&block)
            .map_or(block, |place| BlockId::new(program.blocks.len() + place))
    };
    let (mut twin, mut parts) = (
        Twin {
            function,
            varying: Vec::new(),
        },
        Vec::new(),
    );
    // No parameter survives a call. What follows one in the layout nearly always follows it in time
    // too.
    let mut called = false;
    for (place, block) in order
        .iter()
        .map(|&block| &program.blocks[block])
        .enumerate()
    {
        if block.cases != Cases::None
            || !(0..block.insts.len()).all(|index| is_ordinary(&block.insts, index))
        {
            return None;
        }
        for (index, inst) in block.insts.iter().enumerate() {
            let difference = if called {
                None
            } else {
                difference(program, inst)
            };
            if let Some(difference) = difference {
                let blank = replacing(inst, inst.op.isa().trap(), None);
                parts.push(TemplatePart::Varying(
                    difference,
                    InstShape::new(&blank, local),
                ));
                twin.varying.push(((place, index), difference));
            } else {
                parts.push(TemplatePart::Fixed(InstShape::new(inst, local)));
            }
            called |= inst.op.flow.is_call();
        }
        parts.push(TemplatePart::End(block.next.map(local)));
    }
    if twin.varying.is_empty() {
        None
    } else {
        Some((twin, parts))
    }
}

fn difference(program: &Program, inst: &Inst) -> Option<Difference> {
    let effects = inst.op.effects;
    if let Some(callee) = inst.callee() {
        let same_set = program.functions[program.blocks[callee].function].set == inst.op.set;
        return (same_set && !program.protections.contains(Protections::BRANCH_TARGETS))
            .then_some(Difference::Callee);
    }
    let written = effects
        .writes
        .iter()
        .next()
        .filter(|reg| effects.writes.len() == 1 && reg.is_general())?;
    let pure = effects.reads.is_empty()
        && effects.memory == Memory::None
        && effects.mobility == Mobility::Free;
    (pure && inst.op.flow == Flow::Next).then_some(Difference::Value(written))
}

fn parameters(program: &Program, liveness: &Liveness, twins: &[Twin]) -> Option<Vec<Parameter>> {
    let (convention, model) = (program.convention(), twins[0].function);
    let differs = |&&(place, _): &&(InstPosition, Difference)| {
        let what = |function| {
            let inst = inst_at(program, function, place);
            (inst.op, inst.operand())
        };
        twins.iter().any(|twin| what(twin.function) != what(model))
    };
    let starts = twins
        .iter()
        .map(|twin| program.functions[twin.function].blocks[0]);
    let mut busy = starts.fold(convention.reserved, |all, start| {
        all | liveness.live_in(start)
    });
    let mut parameters = Vec::new();
    for &(place, difference) in twins[0].varying.iter().filter(differs) {
        let own = match difference {
            Difference::Value(reg) => Some(reg),
            Difference::Callee => None,
        };
        let unusable = busy | written_on_the_way(program, model, place);
        // A callee may read any register, so the scratch register must be one that none of them
        // does.
        let callees = twins
            .iter()
            .filter_map(|twin| inst_at(program, twin.function, place).callee());
        let unusable = callees.fold(unusable, |all, callee| all | liveness.live_in(callee));
        // The first scratch register is left for a shared prologue where there is a choice.
        let register = own
            .into_iter()
            .chain(convention.scratch.iter().rev().copied())
            .find(|&reg| !unusable.contains(reg))?;
        busy = busy.with(register);
        parameters.push(Parameter {
            place,
            difference,
            register,
        });
    }
    let settable = |twin: &Twin| {
        parameters
            .iter()
            .all(|parameter| setting(program, twin.function, parameter).is_some())
    };
    ((1..=MOST_PARAMETERS).contains(&parameters.len()) && twins.iter().all(settable))
        .then_some(parameters)
}

/// Every register that may be written between the function's entry and a run of the instruction at
/// `place`.
fn written_on_the_way(
    program: &Program,
    function: FunctionId,
    (place, index): InstPosition,
) -> RegSet {
    let order = &program.functions[function].blocks;
    let writes = |insts: &[Inst]| {
        let of_inst = |inst: &Inst| {
            if inst.op.flow.is_call() {
                RegSet::ALL
            } else {
                inst.op.effects.writes
            }
        };
        insts.iter().map(of_inst).fold(RegSet::EMPTY, RegSet::union)
    };
    let mut sources: FxHashMap<BlockId, Vec<BlockId>> = FxHashMap::default();
    for &block in order {
        let onward = program
            .successors(block)
            .chain(program.blocks[block].landing_pads());
        for next in onward {
            sources.entry(next).or_default().push(block);
        }
    }
    let mut written = writes(&program.blocks[order[place]].insts[..index]);
    let (mut seen, mut pending) = (FxHashSet::default(), vec![order[place]]);
    while let Some(block) = pending.pop() {
        for &source in sources.get(&block).into_iter().flatten() {
            if seen.insert(source) {
                written |= writes(&program.blocks[source].insts);
                pending.push(source);
            }
        }
    }
    written
}

/// The instruction that gives a parameter this twin's value.
fn setting(program: &Program, function: FunctionId, parameter: &Parameter) -> Option<Inst> {
    let inst = inst_at(program, function, parameter.place);
    let (op, operand) = match parameter.difference {
        Difference::Value(own) => (
            renamed(&inst.op, own, parameter.register, false, true)?,
            inst.operand(),
        ),
        Difference::Callee => (
            inst.op.isa().address(parameter.register)?,
            Some(Ref::direct(Target::Block(inst.callee()?))),
        ),
    };
    let unwind = program.unwind_at(program.functions[function].blocks[0]);
    Some(Inst {
        op,
        links: Links::new(operand, Handler::Propagate),
        unwind,
        ..*inst
    })
}

fn saving(program: &Program, twins: &[Twin], parameters: &[Parameter]) -> Bytes {
    let model = &program.functions[twins[0].function];
    // Tail merging would share what follows the last difference anyway, and outlining about half of
    // the rest.
    let last = parameters
        .iter()
        .map(|parameter| parameter.place)
        .max()
        .unwrap_or_default();
    let before = |(place, &block): (usize, &BlockId)| {
        let insts = program.blocks[block].insts.iter().enumerate();
        insts
            .filter(|&(index, _)| (place, index) <= last)
            .map(|(_, inst)| Cost::inst(inst))
            .sum::<Bytes>()
    };
    let shared: Bytes = model.blocks.iter().enumerate().map(before).sum();
    let settings = parameters
        .iter()
        .filter_map(|parameter| setting(program, twins[0].function, parameter));
    let stub: Bytes = settings.map(|inst| Cost::inst(&inst)).sum();
    let moved = parameters
        .iter()
        .filter(|parameter| parameter.difference != Difference::Value(parameter.register))
        .count();
    (shared - stub) * (twins.len() as Bytes - 1) / 2
        - (moved as Bytes + 1) * Cost::jump(model.set, false)
}

fn merge(program: &mut Program, twins: &[Twin], parameters: &[Parameter]) {
    let model = program.functions[twins[0].function].clone();
    let isa = model.set.isa();
    let (align, identity) = (isa.alignment().into(), Identity::Insignificant);
    let shared = Function {
        blocks: Vec::new(),
        align,
        identity,
        retained: false,
        ..model.clone()
    };
    let shared = program.functions.push(shared);
    program.function_order.push(shared);
    let mut copies = Vec::new();
    for _ in &model.blocks {
        copies.push(add_block(program, shared, Vec::new(), None));
    }
    // A call of the function's own start means that twin, and stays.
    let copy_of: FxHashMap<_, _> = model
        .blocks
        .iter()
        .copied()
        .zip(copies.iter().copied())
        .skip(1)
        .collect();
    for (&original, &copy) in model.blocks.iter().zip(&copies) {
        program.blocks[copy] = Block {
            function: shared,
            ..program.blocks[original].clone()
        };
        program.blocks[copy].redirect_edges(|block| copy_of.get(&block).copied().unwrap_or(block));
    }
    for twin in &twins[1..] {
        for (&other, &copy) in program.functions[twin.function].blocks.iter().zip(&copies) {
            for index in 0..program.blocks[copy].insts.len() {
                let [kept, other] =
                    [copy, other].map(|block| program.blocks[block].insts[index].trace());
                program.blocks[copy].insts[index].descent =
                    program.lineage.record(Descent::Merged { kept, other });
            }
        }
    }
    for parameter in parameters.iter().rev() {
        let (block, index) = (copies[parameter.place.0], parameter.place.1);
        let inst = program.blocks[block].insts[index];
        let instead = match parameter.difference {
            Difference::Value(own) => (own != parameter.register)
                .then(|| replacing(&inst, isa.copy(own, parameter.register), None)),
            Difference::Callee => {
                let callees = twins
                    .iter()
                    .filter_map(|twin| inst_at(program, twin.function, parameter.place).callee());
                let cases = Cases::Labels(callees.collect());
                let (relay, unwind) = (
                    add_function(program, "relay", model.set),
                    callee_row(program, &[inst.unwind]),
                );
                let relay = add_block(
                    program,
                    relay,
                    vec![Inst::new(isa.jump_to(parameter.register), unwind)],
                    None,
                );
                program.blocks[relay].cases = cases;
                Some(inst.with_operand(Some(Ref::branch(relay))))
            }
        };
        program.blocks[block].insts.splice(index..=index, instead);
    }
    for twin in twins {
        let settings: Vec<_> = parameters
            .iter()
            .filter_map(|parameter| setting(program, twin.function, parameter))
            .collect();
        let start = &mut program.blocks[program.functions[twin.function].blocks[0]];
        let descent = program
            .lineage
            .record(Descent::Added(start.insts[0].trace()));
        cut_block(start, 0, Some(copies[0]));
        start.insts = settings
            .into_iter()
            .map(|setting| Inst { descent, ..setting })
            .collect();
    }
}
