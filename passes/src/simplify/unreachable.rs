//! Removes the functions, blocks and data that nothing reaches from an export or a retained object.
//!
//! Rules 1 and 5: a function with bytes that control does not reach is never lifted, and a trap leads on to what follows
//! it, so a block goes only with its function or through our own knowledge.

use sotrim_cfg::{
    ActionsId, BlockId, DataId, Id, IdVec, Lists, Marker, Placement, Program, Ref, SectionId, TableId, Target,
};

use crate::Context;

pub fn run(program: &mut Program, context: &mut Context) {
    let reached = Reach::from_roots(program);
    let dead_blocks = program.block_order().filter(|&block| !reached.blocks[block]).count();
    let dead_data = program.data_order.iter().filter(|&&data| !reached.data[data]).count();
    // Dead objects name each other, so they go all together or not at all.
    if dead_blocks + dead_data > 0 && context.allow_together((dead_blocks + dead_data) as u64) {
        remove(program, &reached);
    }
}

pub fn sweep(program: &mut Program) {
    remove(program, &Reach::from_roots(program));
}

fn remove(program: &mut Program, reached: &Reach) {
    for &function in &program.function_order {
        program.functions[function].blocks.retain(|&block| reached.blocks[block]);
    }
    for block in program.blocks.ids().filter(|&block| !reached.blocks[block]) {
        program.blocks[block].insts = Vec::new();
    }
    program.function_order.retain(|&function| !program.functions[function].blocks.is_empty());
    program.data_order.retain(|&data| reached.data[data]);
    for symbol in program.symbols.values_mut() {
        symbol.definition.take_if(|definition| match definition.target {
            Target::Block(block) => !reached.blocks[block],
            Target::Data(data) => !reached.data[data],
            _ => false,
        });
    }
}

#[derive(Clone, Copy)]
enum Edge {
    To(Target),
    Catches(ActionsId),
}

fn list_edges(program: &Program, block: BlockId, edges: &mut Vec<Edge>) {
    let to_block = |block| Edge::To(Target::Block(block));
    edges.extend(program.blocks[block].next.iter().chain(program.cases(block)).copied().map(to_block));
    for inst in &program.blocks[block].insts {
        if let Some(operand) = &inst.operand() {
            edges.push(Edge::To(operand.target));
            edges.extend(operand.anchor.map(to_block));
        }
        if let Some(actions) = inst.handler().actions() {
            edges.push(Edge::Catches(actions));
            edges.extend(inst.handler().pad().map(to_block));
        }
    }
}

struct Reach {
    blocks: IdVec<BlockId, bool>,
    data: IdVec<DataId, bool>,
    tables: IdVec<TableId, bool>,
    actions: IdVec<ActionsId, bool>,
    /// The members of each named section, until something names its bounds.
    sections: IdVec<SectionId, Vec<DataId>>,
    pending: Vec<Target>,
}

impl Reach {
    fn from_roots(program: &Program) -> Reach {
        let mut reach = Reach {
            blocks: program.blocks.side_table(false),
            data: program.data.side_table(false),
            tables: program.tables.side_table(false),
            actions: program.actions.all().side_table(false),
            sections: program.sections.side_table(Vec::new()),
            pending: Vec::new(),
        };
        for &data in &program.data_order {
            if let Placement::Named(section) = program.data[data].placement {
                reach.sections[section].push(data);
            }
        }
        let exports = program.symbols.values().iter().filter(|symbol| symbol.scope.is_exported());
        reach.name(exports.flat_map(|symbol| &symbol.definition));
        reach.name(program.interface.init.iter().chain(&program.interface.fini));
        let functions = program.function_order.iter().map(|&function| &program.functions[function]);
        let retained = functions.filter(|function| function.retained).filter_map(|function| function.blocks.first());
        reach.pending.extend(retained.map(|&block| Target::Block(block)));
        let is_root = |&&data: &&DataId| {
            let data = &program.data[data];
            data.retained || matches!(data.placement, Placement::InitArray | Placement::FiniArray)
        };
        reach.pending.extend(program.data_order.iter().filter(is_root).map(|&data| Target::Data(data)));
        // The search jumps about, which is quicker over these than over the instructions.
        let edges = Lists::of_blocks(program, |block, edges| list_edges(program, block, edges));
        while let Some(target) = reach.pending.pop() {
            reach.visit(program, &edges, target);
        }
        reach
    }

    fn name<'a>(&mut self, references: impl IntoIterator<Item = &'a Ref>) {
        for reference in references {
            self.pending.push(reference.target);
            self.pending.extend(reference.anchor.map(Target::Block));
        }
    }

    fn visit(&mut self, program: &Program, edges: &Lists<Edge>, target: Target) {
        let first_time = |seen: &mut bool| !std::mem::replace(seen, true);
        match target {
            Target::Block(id) if first_time(&mut self.blocks[id]) => {
                for &edge in &edges[id.index()] {
                    match edge {
                        Edge::To(Target::Block(block)) if self.blocks[block] => {}
                        Edge::To(target) => self.pending.push(target),
                        Edge::Catches(id) if first_time(&mut self.actions[id]) => {
                            self.name(program.actions[id].references())
                        }
                        Edge::Catches(_) => {}
                    }
                }
            }
            Target::Data(id) if first_time(&mut self.data[id]) => self.name(program.data[id].references()),
            Target::Table(id) | Target::TableBase(id) if first_time(&mut self.tables[id]) => {
                self.pending.extend(program.tables[id].targets.iter().copied().map(Target::Block));
            }
            Target::Symbol(id) => self.name(&program.symbols[id].definition),
            Target::Marker(Marker::SectionStart(id) | Marker::SectionEnd(id)) => {
                self.pending.extend(self.sections[id].drain(..).map(Target::Data));
            }
            _ => {}
        }
    }
}
