//! Checks the invariants that the model's types state, so that the pass that breaks one is the pass
//! that is blamed.

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_isa::{Field, Flow, Via};

use crate::*;

/// `SHF_EXECINSTR`, in [`NamedSection::flags`].
const EXECUTABLE: u64 = 4;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{entity}: {fault}")]
pub struct VerifyError {
    /// What is at fault, by name and place.
    pub entity: String,
    pub fault: String,
}

type Checked = Result<(), String>;

macro_rules! require {
    ($holds:expr, $($fault:tt)*) => {
        if !$holds {
            return Err(format!($($fault)*));
        }
    };
}

fn blame(checked: Checked, entity: impl FnOnce() -> String) -> Result<(), VerifyError> {
    checked.map_err(|fault| VerifyError {
        entity: entity(),
        fault,
    })
}

/// Reports the first fault in layout order. Entities that are not part of the output may hold
/// anything.
pub fn verify(program: &Program) -> Result<(), VerifyError> {
    let listed = Listed::new(program)?;
    let functions = program
        .function_order
        .par_iter()
        .map(|&id| listed.function(&program.functions[id]));
    functions.find_first(Result::is_err).unwrap_or(Ok(()))?;
    let data = program.data_order.par_iter().map(|&id| {
        blame(listed.data(&program.data[id]), || {
            format!("data {} ({id:?})", program.data[id].name)
        })
    });
    data.find_first(Result::is_err).unwrap_or(Ok(()))?;
    for symbol in program.symbols.values() {
        blame(listed.symbol(symbol), || format!("symbol {}", symbol.name))?;
    }
    for (id, row) in program.rows.all().iter() {
        blame(check_row(row), || format!("{id:?}"))?;
    }
    blame(listed.interface(), || "the interface".into())?;
    blame(listed.roots(), || "the roots".into())?;
    if let Some(rigid) = &program.rigid {
        blame(listed.rigid(rigid), || "the rigid image".into())?;
    }
    blame(listed.origins(), || "the origins".into())
}

fn check_row(row: &Row) -> Checked {
    require!(
        row.rules.is_sorted_by(|a, b| a.0 < b.0),
        "its rules are not sorted by register"
    );
    Ok(())
}

/// What is part of the output.
struct Listed<'p> {
    program: &'p Program,
    blocks: IdVec<BlockId, bool>,
    data: IdVec<DataId, bool>,
    versions: FxHashSet<&'p Name>,
    needed: FxHashSet<&'p Name>,
}

fn list<I: Id + std::fmt::Debug>(listed: &mut IdVec<I, bool>, id: I) -> Checked {
    require!(listed.get(id).is_some(), "{id:?} does not exist");
    require!(
        !std::mem::replace(&mut listed[id], true),
        "{id:?} is listed twice"
    );
    Ok(())
}

impl<'p> Listed<'p> {
    fn new(program: &'p Program) -> Result<Self, VerifyError> {
        let mut functions = program.functions.side_table(false);
        let (mut blocks, mut data) = (
            program.blocks.side_table(false),
            program.data.side_table(false),
        );
        let order = || "the order".to_string();
        blame(
            program
                .function_order
                .iter()
                .try_for_each(|&id| list(&mut functions, id)),
            order,
        )?;
        blame(
            program
                .data_order
                .iter()
                .try_for_each(|&id| list(&mut data, id)),
            order,
        )?;
        for (id, function) in program.functions.iter() {
            let mut check = || {
                require!(
                    functions[id] || function.blocks.is_empty(),
                    "it has blocks, but is not in the order"
                );
                require!(
                    !functions[id] || !function.blocks.is_empty(),
                    "it is in the order, but has no blocks"
                );
                function.blocks.iter().try_for_each(|&block| {
                    list(&mut blocks, block)?;
                    require!(
                        program.blocks[block].function == id,
                        "its block {block:?} names another function"
                    );
                    Ok(())
                })
            };
            blame(check(), || format!("function {}", function.name))?;
        }
        let versions = program
            .interface
            .versions
            .iter()
            .map(|version| &version.name)
            .collect();
        Ok(Listed {
            program,
            blocks,
            data,
            versions,
            needed: program.interface.needed.iter().collect(),
        })
    }

    fn input(&self, input: Option<InputId>) -> Checked {
        require!(
            input.is_none_or(|id| self.program.inputs.get(id).is_some()),
            "its input does not exist"
        );
        Ok(())
    }

    fn block(&self, id: BlockId, role: &str) -> Checked {
        require!(
            self.blocks.get(id) == Some(&true),
            "its {role} {id:?} is not part of the output"
        );
        Ok(())
    }

    fn table(&self, id: TableId) -> Result<&JumpTable, String> {
        let table = self
            .program
            .tables
            .get(id)
            .ok_or_else(|| format!("{id:?} does not exist"))?;
        require!(!table.targets.is_empty(), "{id:?} is empty");
        table
            .targets
            .iter()
            .try_for_each(|&target| self.block(target, "table's entry"))?;
        Ok(table)
    }

    fn section(&self, id: SectionId) -> Result<&NamedSection, String> {
        self.program
            .sections
            .get(id)
            .ok_or_else(|| format!("{id:?} does not exist"))
    }

    fn reference(&self, to: &Ref) -> Checked {
        match to.target {
            Target::Block(id) => self.block(id, "target")?,
            Target::Data(id) => {
                require!(
                    self.data.get(id) == Some(&true),
                    "its target {id:?} is not part of the output"
                )
            }
            Target::Table(id) => _ = self.table(id)?,
            Target::TableBase(id) => require!(
                self.table(id)?.form == TableForm::Scaled,
                "{id:?} has no base"
            ),
            Target::Symbol(id) => {
                let symbol = self
                    .program
                    .symbols
                    .get(id)
                    .ok_or_else(|| format!("{id:?} does not exist"))?;
                let bound_late = matches!(symbol.scope, Scope::Imported | Scope::Preemptible);
                require!(
                    bound_late || symbol.kind == SymbolKind::Ifunc && symbol.definition.is_some(),
                    "it names the symbol {}, which the loader does not look up",
                    symbol.name
                );
            }
            Target::Marker(Marker::SectionStart(id) | Marker::SectionEnd(id)) => {
                _ = self.section(id)?
            }
            Target::Marker(_) | Target::Absolute => {}
        }
        let has_slot = !matches!(to.via, Via::Direct | Via::TlsDtpOffset | Via::TlsLocalExec);
        require!(
            has_slot || to.addend == 0,
            "a reference with no slot has an addend"
        );
        if let Some(anchor) = to.anchor {
            self.block(anchor, "anchor")?;
            require!(
                !self.program.blocks[anchor].insts.is_empty(),
                "its anchor {anchor:?} has no instruction"
            );
        }
        Ok(())
    }

    fn direct(&self, to: &Ref) -> Checked {
        require!(
            to.via == Via::Direct && to.anchor.is_none(),
            "a reference that must be direct is {to:?}"
        );
        self.reference(to)
    }

    fn function(&self, function: &Function) -> Result<(), VerifyError> {
        let name = &function.name;
        let own = || {
            require!(
                function.align.is_power_of_two(),
                "its alignment is not a power of two"
            );
            self.input(function.input)
        };
        blame(own(), || format!("function {name}"))?;
        for (position, &id) in function.blocks.iter().enumerate() {
            let block = &self.program.blocks[id];
            let place = || format!("function {name}, block {position} ({id:?})");
            for (index, inst) in block.insts.iter().enumerate() {
                let checked = self.inst(function, inst, index + 1 == block.insts.len());
                blame(checked, || {
                    format!("{}, instruction {index} ({:?})", place(), inst.op.code)
                })?;
            }
            blame(self.exits(id, function), place)?;
        }
        Ok(())
    }

    fn exits(&self, id: BlockId, function: &Function) -> Checked {
        let block = &self.program.blocks[id];
        let flow = block.terminator().map_or(Flow::Next, |inst| inst.op.flow);
        match flow {
            Flow::Branch => require!(
                block.next.is_some(),
                "it ends in a branch, but has no next block"
            ),
            Flow::Next | Flow::Trap => {}
            _ => require!(
                block.next.is_none(),
                "it has a next block, but never runs off its end"
            ),
        }
        require!(
            block.align.is_power_of_two(),
            "its alignment is not a power of two"
        );
        let may_have_cases = flow == Flow::JumpIndirect || block.is_dispatcher();
        require!(
            block.cases == Cases::None || may_have_cases,
            "it has cases, but no indirect jump"
        );
        if let Cases::Table(table) = block.cases {
            self.table(table)?;
        }
        // Only a jump that is spelled as an instruction changes the instruction set.
        let jumps = block
            .terminator()
            .is_some_and(|last| last.op.flow == Flow::Jump);
        self.program.successors(id).try_for_each(|successor| {
            self.block(successor, "successor")?;
            let set = self.program.functions[self.program.blocks[successor].function].set;
            require!(
                set == function.set || jumps,
                "it leads to {successor:?}, of another instruction set"
            );
            require!(
                set != function.set || !jumps,
                "a jump to a block must be its block's `next`"
            );
            Ok(())
        })
    }

    fn inst(&self, function: &Function, inst: &Inst, last: bool) -> Checked {
        let op = &inst.op;
        require!(
            op.set == function.set,
            "it is not of its function's instruction set"
        );
        let restored = op
            .isa()
            .restore(op.code, op.fixup)
            .map_err(|error| error.to_string())?;
        require!(
            restored == *op,
            "its flow and effects do not follow from its code"
        );
        require!(
            last || !op.flow.ends_block(),
            "it ends a block, but is not the last"
        );
        require!(
            !last || !inst.marks.contains(Marks::GLUED),
            "it is glued to the end of its block"
        );
        require!(
            inst.operand().is_some() == op.fixup.is_some(),
            "it has only one of a fixup and an operand"
        );
        require!(
            inst.operand().is_some() || !op.flow.is_direct(),
            "it has no destination"
        );
        if let (Some(operand), Some(fixup)) = (&inst.operand(), op.fixup) {
            self.reference(operand)?;
            if fixup.field == Field::TableWidth {
                let scaled = |id| self.program.tables[id].form.is_adaptable();
                require!(
                    matches!(operand.target, Target::Table(id) if scaled(id)),
                    "it loads from no scaled table"
                );
            }
            if let Some(destination) = inst.destination() {
                require!(
                    *operand == Ref::branch(destination),
                    "its destination is not plainly a block: {operand:?}"
                );
            }
        }
        if let Unwind::Row(row) = inst.unwind {
            require!(
                self.program.rows.all().get(row).is_some(),
                "{row:?} does not exist"
            );
        }
        require!(
            op.flow.is_call() || inst.handler() == Handler::Propagate,
            "it has a handler, but is no call"
        );
        self.handler(inst.handler())
    }

    fn handler(&self, handler: Handler) -> Checked {
        let Some(id) = handler.actions() else {
            return Ok(());
        };
        let actions = self
            .program
            .actions
            .all()
            .get(id)
            .ok_or_else(|| format!("{id:?} does not exist"))?;
        match handler.pad() {
            Some(pad) => self.block(pad, "landing pad")?,
            None => require!(
                actions.list.is_empty(),
                "it has actions, but no landing pad"
            ),
        }
        self.direct(&actions.personality)?;
        actions.list.iter().try_for_each(|action| match action {
            Action::Cleanup => Ok(()),
            Action::Catch {
                selector,
                type_info,
            } => {
                require!(*selector > 0, "a catch has the selector of a cleanup");
                type_info.iter().try_for_each(|to| self.direct(to))
            }
            Action::Filter { selector, allowed } => {
                require!(*selector < 0, "a filter's selector is not negative");
                allowed.iter().try_for_each(|to| self.direct(to))
            }
        })
    }

    fn data(&self, data: &Data) -> Checked {
        self.input(data.input)?;
        require!(
            data.align.is_power_of_two(),
            "its alignment is not a power of two"
        );
        require!(
            data.phase < data.align,
            "its phase is not below its alignment"
        );
        let executable = match data.placement {
            Placement::Named(section) => self.section(section)?.flags & EXECUTABLE != 0,
            placement => placement == Placement::Code,
        };
        require!(
            executable == data.opaque.is_some(),
            "it is only one of executable and opaque code"
        );
        if matches!(data.placement, Placement::Zeroed | Placement::TlsZeroed) {
            let zeros = data
                .contents
                .bytes()
                .is_none_or(|bytes| bytes.iter().all(|&byte| byte == 0));
            require!(
                zeros && data.fixups.is_empty(),
                "it is placed with zeroed data, but has contents"
            );
        }
        if data.placement == Placement::String {
            require!(
                data.contents
                    .bytes()
                    .is_none_or(|bytes| bytes.ends_with(&[0])),
                "the string has no terminator"
            );
        }
        let size = data.contents.size();
        require!(
            data.fixups.is_sorted_by_key(|fixup| fixup.offset),
            "its fixups are not sorted"
        );
        for DataFixup { offset, fixup, to } in &data.fixups {
            let end =
                u64::from(*offset) + self.program.arch.relocations().field_size(fixup.field) as u64;
            require!(end <= size, "the fixup at {offset} runs past its end");
            self.reference(to)
                .map_err(|fault| format!("the fixup at {offset}: {fault}"))?;
        }
        let Some(opaque) = &data.opaque else {
            return Ok(());
        };
        require!(
            opaque.labels.is_sorted_by_key(|label| label.offset),
            "its labels are not sorted"
        );
        require!(
            opaque.frames.is_sorted_by_key(|frame| frame.offset),
            "its frames are not sorted"
        );
        opaque.frames.iter().try_for_each(|frame| {
            let end = u64::from(frame.offset) + u64::from(frame.size);
            require!(
                end <= size,
                "the frame at {} runs past its end",
                frame.offset
            );
            frame
                .cie
                .personality
                .iter()
                .chain(&frame.lsda)
                .try_for_each(|to| self.direct(to))
        })
    }

    fn symbol(&self, symbol: &Symbol) -> Checked {
        match &symbol.definition {
            Some(definition) => {
                require!(
                    symbol.scope != Scope::Imported,
                    "it is imported, but has a definition"
                );
                self.direct(definition)?;
            }
            None => require!(
                !symbol.scope.is_exported(),
                "it is exported, but has no definition"
            ),
        }
        match &symbol.version {
            Version::Default(name) | Version::Old(name) if symbol.scope.is_exported() => {
                // The empty name is that of the base version.
                require!(
                    name.is_empty() || self.versions.contains(name),
                    "its version {name} is not defined"
                );
            }
            Version::Needed { library, .. } => {
                // A program defines its copy of a library's variable under that library's version.
                require!(
                    symbol.scope == Scope::Imported || self.program.interface.interpreter.is_some(),
                    "it needs a version, but is not imported"
                );
                require!(
                    self.needed.contains(library),
                    "its version is in {library}, which is not needed"
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn interface(&self) -> Checked {
        let interface = &self.program.interface;
        require!(
            interface
                .glibc
                .iter()
                .all(|name| interface.needed.contains(name)),
            "glibc is not among the needed"
        );
        for &id in &interface.copies {
            let is_data = |to: Ref| matches!(to.target, Target::Data(_));
            let symbol = self.program.symbols.get(id);
            require!(
                symbol
                    .is_some_and(|it| it.scope.is_exported() && it.definition.is_some_and(is_data)),
                "a copy is not exported data"
            );
        }
        Ok(())
    }

    fn roots(&self) -> Checked {
        self.program
            .roots()
            .try_for_each(|root| self.reference(&root.to))
    }

    fn rigid(&self, rigid: &Rigid) -> Checked {
        let mut members = self.program.sections.side_table(0);
        for &id in &self.program.data_order {
            if let Placement::Named(section) = self.program.data[id].placement {
                members[section] += 1;
            }
        }
        for &(id, _) in &rigid.sections {
            let name = &self.section(id)?.name;
            require!(
                members[id] == 1,
                "its section {name} has {} objects",
                members[id]
            );
        }
        require!(
            rigid.loads.is_sorted_by_key(|load| load.address),
            "its segments are not sorted"
        );
        let relocations = rigid.relocations.iter().chain(&rigid.call_relocations);
        for id in relocations.filter_map(|relocation| relocation.symbol) {
            require!(
                self.program.symbols.get(id).is_some(),
                "{id:?} does not exist"
            );
        }
        Ok(())
    }

    fn origins(&self) -> Checked {
        require!(
            self.program.origins.is_sorted_by_key(|range| range.start),
            "they are not sorted"
        );
        self.program
            .origins
            .iter()
            .try_for_each(|range| self.input(Some(range.input)))
    }
}
