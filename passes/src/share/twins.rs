//! Merges functions that differ only in a few constants, addresses or callees, by passing those as parameters.
//!
//! Each twin becomes a stub that sets the parameters and jumps to one shared copy of the body. A parameter travels in
//! a register that is dead at every twin's entry, and that nothing writes on the way to its use. So a difference that
//! comes after a call cannot be one.
//!
//! Rule 1: all of a twin must be ordinary. Rule 4: each keeps its own address. Rule 6: a callee becomes a parameter only
//! where a bare indirect jump is allowed.

use rustc_hash::{FxHashMap, FxHashSet};
use sotrim_cfg::{
    Block, BlockId, Cases, Descent, Entries, Function, FunctionId, Handler, Id, Identity, Inst, Links, Liveness,
    Program, Protections, Ref, Target,
};
use sotrim_isa::{Flow, Memory, Mobility, Reg, RegSet};

use crate::Context;
use crate::cost::{Bytes, Cost};
use crate::edit::{add_block, add_function, callee_row, cut_block, is_ordinary, replacing};
use crate::share::equivalence::InstShape;
use crate::share::tails::group_by;

const MOST_PARAMETERS: usize = 3;

/// An instruction, by its block's place in the function and its own in the block.
type Place = (usize, usize);

#[derive(PartialEq, Eq, Hash)]
enum Part {
    Fixed(InstShape),
    /// An instruction that may differ, with all that may not.
    Varying(Variety, InstShape),
    End(Option<BlockId>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variety {
    Value(Reg),
    Callee,
}

struct Twin {
    function: FunctionId,
    varying: Vec<(Place, Variety)>,
}

struct Parameter {
    place: Place,
    variety: Variety,
    register: Reg,
}

pub fn run(program: &mut Program, context: &mut Context) {
    let entries = program.entries();
    let liveness = Liveness::new(program, &entries);
    let described = program.function_order.iter().filter_map(|&function| describe(program, &entries, function));
    let described: Vec<_> = described.collect();
    let (groups, _) = group_by(described.iter(), |(_, parts)| Some(parts));
    let mut merges = Vec::new();
    for group in groups {
        let price = |twin: &&Twin| context.jump_price_at(program, program.functions[twin.function].blocks[0]);
        let slowdown = |twins: &[&Twin]| twins.iter().map(price).sum::<Bytes>();
        let twins: Vec<&Twin> = group.iter().map(|(twin, _)| twin).collect();
        let may_relay = twins.iter().all(|twin| context.habits.allow_indirect_jump(program, twin.function));
        if let Some(parameters) = parameters(program, &liveness, &twins)
            && (may_relay || parameters.iter().all(|parameter| parameter.variety != Variety::Callee))
            && context.pays(saving(program, &twins, &parameters) - slowdown(&twins))
            && context.allow()
        {
            merges.push((twins, parameters));
        }
    }
    for (twins, parameters) in merges {
        merge(program, &twins, &parameters);
    }
}

fn inst_at(program: &Program, function: FunctionId, (block, index): Place) -> &Inst {
    &program.blocks[program.functions[function].blocks[block]].insts[index]
}

fn describe(program: &Program, entries: &Entries, function: FunctionId) -> Option<(Twin, Vec<Part>)> {
    let order = &program.functions[function].blocks;
    let start = order[0];
    let loops_to_start = entries[start].predecessors.iter().any(|&from| program.blocks[from].function == function);
    if loops_to_start || program.blocks[start].insts.is_empty() {
        return None;
    }
    // Blocks of the function are named by their place, counted from past the last real block.
    let places: FxHashMap<BlockId, usize> = order.iter().copied().zip(0..).skip(1).collect();
    let local = |block: BlockId| places.get(&block).map_or(block, |place| BlockId::new(program.blocks.len() + place));
    let (mut twin, mut parts) = (Twin { function, varying: Vec::new() }, Vec::new());
    // Calls cut off what lies behind them, which in layout order is nearly always all the rest.
    let mut called = false;
    for (place, block) in order.iter().map(|&block| &program.blocks[block]).enumerate() {
        if block.cases != Cases::None || !(0..block.insts.len()).all(|index| is_ordinary(&block.insts, index)) {
            return None;
        }
        for (index, inst) in block.insts.iter().enumerate() {
            let variety = variety(program, inst).filter(|_| !called);
            let blank = || InstShape::new(&replacing(inst, inst.op.isa().trap(), None), local);
            parts.push(
                variety.map_or_else(|| Part::Fixed(InstShape::new(inst, local)), |it| Part::Varying(it, blank())),
            );
            twin.varying.extend(variety.map(|variety| ((place, index), variety)));
            called |= inst.op.flow.is_call();
        }
        parts.push(Part::End(block.next.map(local)));
    }
    Some((twin, parts)).filter(|(twin, _)| !twin.varying.is_empty())
}

fn variety(program: &Program, inst: &Inst) -> Option<Variety> {
    let effects = inst.op.effects;
    if let Some(callee) = inst.callee() {
        let same_set = program.functions[program.blocks[callee].function].set == inst.op.set;
        return (same_set && !program.protections.contains(Protections::BRANCH_TARGETS)).then_some(Variety::Callee);
    }
    let written = effects.writes.iter().next().filter(|reg| effects.writes.len() == 1 && reg.is_general())?;
    let pure = effects.reads.is_empty() && effects.memory == Memory::None && effects.mobility == Mobility::Free;
    (pure && inst.op.flow == Flow::Next).then_some(Variety::Value(written))
}

fn parameters(program: &Program, liveness: &Liveness, twins: &[&Twin]) -> Option<Vec<Parameter>> {
    let (convention, model) = (program.convention(), twins[0].function);
    let differs = |&&(place, _): &&(Place, Variety)| {
        let what = |function| Some(inst_at(program, function, place)).map(|inst| (inst.op, inst.operand()));
        twins.iter().any(|twin| what(twin.function) != what(model))
    };
    let starts = twins.iter().map(|twin| program.functions[twin.function].blocks[0]);
    let mut busy = starts.fold(convention.reserved, |all, start| all | liveness.live_in(start));
    let mut parameters = Vec::new();
    for &(place, variety) in twins[0].varying.iter().filter(differs) {
        let own = match variety {
            Variety::Value(reg) => Some(reg),
            Variety::Callee => None,
        };
        let unusable = busy | written_on_the_way(program, model, place);
        // The first scratch register is left for a shared prologue where there is a choice.
        // A callee may read any register, so the scratch register must be one that none of them does.
        let callees = twins.iter().filter_map(|twin| inst_at(program, twin.function, place).callee());
        let unusable = callees.fold(unusable, |all, callee| all | liveness.live_in(callee));
        let register =
            own.into_iter().chain(convention.scratch.iter().rev().copied()).find(|&reg| !unusable.contains(reg))?;
        busy = busy.with(register);
        parameters.push(Parameter { place, variety, register });
    }
    let settable =
        |twin: &&Twin| parameters.iter().all(|parameter| setting(program, twin.function, parameter).is_some());
    ((1..=MOST_PARAMETERS).contains(&parameters.len()) && twins.iter().all(settable)).then_some(parameters)
}

/// Every register that may be written between the function's entry and a run of the instruction at `place`.
fn written_on_the_way(program: &Program, function: FunctionId, (place, index): Place) -> RegSet {
    let order = &program.functions[function].blocks;
    let writes = |insts: &[Inst]| {
        let of_inst = |inst: &Inst| if inst.op.flow.is_call() { RegSet::ALL } else { inst.op.effects.writes };
        insts.iter().map(of_inst).fold(RegSet::EMPTY, RegSet::union)
    };
    let mut sources: FxHashMap<BlockId, Vec<BlockId>> = FxHashMap::default();
    for &block in order {
        let onward = program.successors(block).chain(program.blocks[block].landing_pads());
        onward.for_each(|next| sources.entry(next).or_default().push(block));
    }
    let mut written = writes(&program.blocks[order[place]].insts[..index]);
    let (mut seen, mut pending) = (FxHashSet::default(), vec![order[place]]);
    while let Some(block) = pending.pop() {
        for &source in sources.get(&block).into_iter().flatten().filter(|&&source| seen.insert(source)) {
            written |= writes(&program.blocks[source].insts);
            pending.push(source);
        }
    }
    written
}

/// The instruction that gives a parameter this twin's value.
fn setting(program: &Program, function: FunctionId, parameter: &Parameter) -> Option<Inst> {
    let inst = inst_at(program, function, parameter.place);
    let (op, operand) = match parameter.variety {
        Variety::Value(own) => {
            (crate::simplify::copies::renamed(&inst.op, own, parameter.register, false, true)?, inst.operand())
        }
        Variety::Callee => {
            (inst.op.isa().address(parameter.register)?, Some(Ref::direct(Target::Block(inst.callee()?))))
        }
    };
    let unwind = program.unwind_at(program.functions[function].blocks[0]);
    Some(Inst { op, links: Links::new(operand, Handler::Propagate), unwind, ..*inst })
}

fn saving(program: &Program, twins: &[&Twin], parameters: &[Parameter]) -> Bytes {
    let model = &program.functions[twins[0].function];
    // Tail merging would share what follows the last difference anyway, and outlining about half of the rest.
    let last = parameters.iter().map(|parameter| parameter.place).max().unwrap_or_default();
    let before = |(place, &block): (usize, &BlockId)| {
        let insts = program.blocks[block].insts.iter().enumerate();
        insts.filter(|&(index, _)| (place, index) <= last).map(|(_, inst)| Cost::inst(inst)).sum::<Bytes>()
    };
    let shared: Bytes = model.blocks.iter().enumerate().map(before).sum();
    let settings = parameters.iter().filter_map(|parameter| setting(program, twins[0].function, parameter));
    let stub: Bytes = settings.map(|inst| Cost::inst(&inst)).sum();
    let moved = parameters.iter().filter(|parameter| parameter.variety != Variety::Value(parameter.register)).count();
    (shared - stub) * (twins.len() as Bytes - 1) / 2 - (moved as Bytes + 1) * Cost::jump(model.set, false)
}

fn merge(program: &mut Program, twins: &[&Twin], parameters: &[Parameter]) {
    let model = program.functions[twins[0].function].clone();
    let isa = model.set.isa();
    let (align, identity) = (isa.alignment().into(), Identity::Insignificant);
    let shared = Function { blocks: Vec::new(), align, identity, retained: false, ..model.clone() };
    let shared = program.functions.push(shared);
    program.function_order.push(shared);
    let copies: Vec<_> = model.blocks.iter().map(|_| add_block(program, shared, Vec::new(), None)).collect();
    // A call of the function's own start means that twin, and stays.
    let copy_of: FxHashMap<_, _> = model.blocks.iter().copied().zip(copies.iter().copied()).skip(1).collect();
    for (&original, &copy) in model.blocks.iter().zip(&copies) {
        program.blocks[copy] = Block { function: shared, ..program.blocks[original].clone() };
        program.blocks[copy].redirect_edges(|block| copy_of.get(&block).copied().unwrap_or(block));
    }
    for twin in &twins[1..] {
        for (&other, &copy) in program.functions[twin.function].blocks.iter().zip(&copies) {
            for index in 0..program.blocks[copy].insts.len() {
                let [kept, other] = [copy, other].map(|block| program.blocks[block].insts[index].trace());
                program.blocks[copy].insts[index].descent = program.lineage.record(Descent::Merged { kept, other });
            }
        }
    }
    for parameter in parameters.iter().rev() {
        let (block, index) = (copies[parameter.place.0], parameter.place.1);
        let inst = program.blocks[block].insts[index];
        let instead = match parameter.variety {
            Variety::Value(own) => {
                (own != parameter.register).then(|| replacing(&inst, isa.copy(own, parameter.register), None))
            }
            Variety::Callee => {
                let callees = twins.iter().filter_map(|twin| inst_at(program, twin.function, parameter.place).callee());
                let cases = Cases::Labels(callees.collect());
                let (relay, unwind) = (add_function(program, "relay", model.set), callee_row(program, &[inst.unwind]));
                let relay = add_block(program, relay, vec![Inst::new(isa.jump_to(parameter.register), unwind)], None);
                program.blocks[relay].cases = cases;
                Some(inst.with_operand(Some(Ref::branch(relay))))
            }
        };
        program.blocks[block].insts.splice(index..=index, instead);
    }
    for twin in twins {
        let settings: Vec<_> =
            parameters.iter().filter_map(|parameter| setting(program, twin.function, parameter)).collect();
        let start = &mut program.blocks[program.functions[twin.function].blocks[0]];
        let descent = program.lineage.record(Descent::Added(start.insts[0].trace()));
        cut_block(start, 0, Some(copies[0]));
        start.insts = settings.into_iter().map(|setting| Inst { descent, ..setting }).collect();
    }
}
