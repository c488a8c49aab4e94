//! Removes the functions, blocks and data that nothing reaches from an export or a retained object.

use sotrim_cfg::{ActionsId, BlockId, DataId, IdVec, Marker, Placement, Program, Ref, SectionId, TableId, Target};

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

struct Reach {
    blocks: IdVec<BlockId, bool>,
    data: IdVec<DataId, bool>,
    tables: IdVec<TableId, bool>,
    actions: IdVec<ActionsId, bool>,
    sections: IdVec<SectionId, bool>,
    pending: Vec<Target>,
}

impl Reach {
    fn from_roots(program: &Program) -> Reach {
        let mut reach = Reach {
            blocks: program.blocks.side_table(false),
            data: program.data.side_table(false),
            tables: program.tables.side_table(false),
            actions: program.actions.all().side_table(false),
            sections: program.sections.side_table(false),
            pending: Vec::new(),
        };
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
        while let Some(target) = reach.pending.pop() {
            reach.visit(program, target);
        }
        reach
    }

    fn name<'a>(&mut self, references: impl IntoIterator<Item = &'a Ref>) {
        for reference in references {
            self.pending.push(reference.target);
            self.pending.extend(reference.anchor.map(Target::Block));
        }
    }

    fn has(&self, reference: &Ref) -> bool {
        reference.anchor.is_none() && matches!(reference.target, Target::Block(block) if self.blocks[block])
    }

    fn visit(&mut self, program: &Program, target: Target) {
        let first_time = |seen: &mut bool| !std::mem::replace(seen, true);
        match target {
            Target::Block(id) if first_time(&mut self.blocks[id]) => {
                let block = &program.blocks[id];
                self.pending.extend(program.successors(id).map(Target::Block));
                for inst in &block.insts {
                    self.pending.extend(inst.handler.pad().map(Target::Block));
                    self.name(inst.operand.as_ref().filter(|operand| !self.has(operand)));
                    if let Some(actions) = inst.handler.actions().filter(|&id| first_time(&mut self.actions[id])) {
                        self.name(program.actions[actions].references());
                    }
                }
            }
            Target::Data(id) if first_time(&mut self.data[id]) => self.name(program.data[id].references()),
            Target::Table(id) | Target::TableBase(id) if first_time(&mut self.tables[id]) => {
                self.pending.extend(program.tables[id].targets.iter().copied().map(Target::Block));
            }
            Target::Symbol(id) => self.name(&program.symbols[id].definition),
            Target::Marker(Marker::SectionStart(id) | Marker::SectionEnd(id)) if first_time(&mut self.sections[id]) => {
                let members =
                    program.data_order.iter().filter(|&&data| program.data[data].placement == Placement::Named(id));
                self.pending.extend(members.map(|&data| Target::Data(data)));
            }
            _ => {}
        }
    }
}
