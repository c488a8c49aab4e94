//! Lifted code and its jump tables.

use rustc_hash::FxHashSet;
use sotrim_cfg::{BlockId, Function, Inst, JumpTable, Marker, Ref, TableForm, TableId, Target};
use sotrim_emit::{BlockExit, Span};
use sotrim_isa::{Arch, Base, Flow, InstSet, Via};

use crate::file::machine::{FieldValue, Sense};
use crate::file::values::Checker;
use crate::file::{Blame, CheckResult, Error, check_each};

impl Checker<'_> {
    pub fn code(&self) -> Result<(), Error> {
        check_each(&self.program.function_order, |&id| {
            self.function(&self.program.functions[id])
        })?;
        // Each distinct instruction without an operand, with the first block that has it.
        let (mut plain, mut seen) = (Vec::new(), FxHashSet::default());
        for id in self.program.block_order() {
            for inst in &self.program.blocks[id].insts {
                if inst.op.fixup.is_none() && seen.insert(inst.op) {
                    plain.push((id, &inst.op));
                }
            }
        }
        check_each(&plain, |&(id, op)| {
            let function = &self.program.functions[self.program.blocks[id].function];
            self.file
                .machine
                .needs_no_operand(op)
                .blame(|| format!("function {}, {id:?}", function.name))
        })?;
        for thunk in &self.layout.thunks {
            let jumps_there = || {
                let tag = u64::from(thunk.set.address_tag());
                let found = self
                    .file
                    .machine
                    .thunk(self.file, thunk.span.address | tag)?;
                require!(
                    found & !tag == thunk.destination & !tag,
                    "it goes to {found:#x}"
                );
                Ok(())
            };
            jumps_there().blame(|| format!("the thunk at {:#x}", thunk.span.address))?;
        }
        let placed = self
            .layout
            .tables
            .iter()
            .filter(|(_, placed)| placed.is_some());
        placed
            .map(|(id, _)| id)
            .try_for_each(|id| self.jump_table(id).blame(|| format!("jump {id:?}")))
    }

    fn function(&self, function: &Function) -> Result<(), Error> {
        let name = &function.name;
        let entry = || {
            let address = self.block(function.blocks[0])?.address;
            self.aligned(address, function.align, 0)
        };
        entry().blame(|| format!("function {name}"))?;
        function.blocks.iter().try_for_each(|&id| {
            let mut at = 0;
            self.check_block(id, &mut at)
                .blame(|| format!("function {name}, {id:?} at {at:#x}"))
        })
    }

    /// Leaves `at` on the instruction at fault.
    fn check_block(&self, id: BlockId, at: &mut u64) -> CheckResult {
        let (block, placed) = (&self.program.blocks[id], self.block(id)?);
        let set = self.program.functions[block.function].set;
        let spans = self.layout.insts_of(id);
        *at = placed.address;
        self.aligned(placed.address, block.align.into(), 0)?;
        require!(
            spans.len() == block.insts.len(),
            "the layout has another number of instructions"
        );
        let (mut next, inverted) = (block.next, placed.exit == BlockExit::Inverted);
        require!(
            !inverted
                || block
                    .terminator()
                    .is_some_and(|last| last.op.flow == Flow::Branch),
            "it has no branch"
        );
        for (index, (inst, &span)) in block.insts.iter().zip(spans).enumerate() {
            require!(
                span.address == *at,
                "an instruction does not follow the one before it"
            );
            if inverted && index + 1 == spans.len() {
                let to = Ref::branch(block.next.ok_or("it has no next block")?);
                self.inst(&inst.with_operand(Some(to)), span, Sense::Opposite)?;
                next = Some(
                    inst.destination()
                        .ok_or("its inverted branch leads to no block")?,
                );
            } else {
                self.inst(inst, span, Sense::Same)?;
            }
            *at = span.end();
        }
        require!(
            self.file
                .segment(placed.address, *at - placed.address)?
                .is_executable()
                || spans.is_empty(),
            "it is not executable"
        );
        let machine = self.file.machine;
        match (placed.exit, next) {
            (BlockExit::Plain | BlockExit::Inverted, Some(next)) => {
                let next = self.block(next)?.address;
                while *at < next {
                    *at += machine
                        .no_op(self.file, set, *at)
                        .ok_or("it does not run into its next block")?;
                }
                require!(*at == next, "it does not run into its next block");
            }
            (BlockExit::Jump(span), Some(next)) => {
                require!(span.address == *at, "its jump does not follow it");
                self.matches(
                    machine.jump(self.file, set, span)?,
                    &Ref::branch(next),
                    Base::Place,
                )?;
            }
            (BlockExit::Jump(_), None) => return Err("it has a jump, but no next block".into()),
            (BlockExit::Trap(_), Some(_)) => {
                return Err("it has a trap in place of its next block".into());
            }
            (_, None) => {}
        }
        Ok(())
    }

    fn inst(&self, inst: &Inst, span: Span, sense: Sense) -> CheckResult {
        let machine = self.file.machine;
        let (Some(fixup), Some(operand)) = (inst.op.fixup, &inst.operand()) else {
            return machine.without_operand(self.file, &inst.op, span);
        };
        match (
            machine.operand(self.file, &inst.op, fixup, span, sense)?,
            operand.target,
        ) {
            (FieldValue::Width(width), Target::Table(id))
                if self.program.tables[id].form.follows_jump() =>
            {
                self.inline_table(
                    &self.program.tables[id],
                    inst.op.set,
                    span.end(),
                    width.into(),
                )
            }
            (shown, _) => self.field_matches(shown, operand, fixup.base, span.end()),
        }
    }

    /// An entry leads to its case, or to a jump there.
    fn inline_table(&self, table: &JumpTable, set: InstSet, start: u64, width: u64) -> CheckResult {
        require!(
            (table.form == TableForm::Jumps) == (width == 4),
            "it jumps through another kind of table"
        );
        for (index, &case) in (0..).zip(&table.targets) {
            let entry = start + index * width;
            let address = if width == 4 {
                entry + 4
            } else {
                start + 2 * self.file.unsigned(entry, width)?
            };
            if width == 4 || address != self.block(case)?.address {
                let found = self
                    .file
                    .machine
                    .thunk(self.file, address | u64::from(set.address_tag()));
                let found = found.and_then(|to| {
                    self.matches(FieldValue::Destination(to), &Ref::branch(case), Base::Place)
                });
                found
                    .map_err(|fault| format!("entry {index} of its table is wrong: {}", fault.0))?;
            }
        }
        Ok(())
    }

    /// As [`Checker::matches`], for an instruction that ends at `end`. On the ARM machines, a call
    /// of a weak symbol that nothing defines goes on to the next instruction.
    pub fn field_matches(&self, shown: FieldValue, to: &Ref, base: Base, end: u64) -> CheckResult {
        let is_skipped = (to.target, to.via) == (Target::Absolute, Via::Call)
            && matches!(self.program.arch, Arch::AArch64 | Arch::Arm);
        let tag = u64::from(self.program.arch.inst_set().address_tag());
        match shown {
            FieldValue::Destination(address) if is_skipped => {
                require!(
                    address & !tag == end,
                    "it calls {address:#x}, where there is nothing to call"
                );
                Ok(())
            }
            _ => self.matches(shown, to, base),
        }
    }

    fn jump_table(&self, id: TableId) -> CheckResult {
        let (table, placed) = (&self.program.tables[id], self.table(id)?);
        let width = u64::from(placed.width);
        require!(matches!(width, 1 | 2 | 4), "its entries have {width} bytes");
        for (index, &target) in (0..).zip(&table.targets) {
            let entry = placed.address + index * width;
            let address = match table.form {
                TableForm::FromTable | TableForm::FromGot => {
                    require!(
                        width == 4,
                        "its entries are not the four bytes that its code loads"
                    );
                    let base = if table.form == TableForm::FromGot {
                        self.marker(Marker::Got)?
                    } else {
                        placed.address
                    };
                    base.wrapping_add_signed(self.file.signed(entry, 4)?)
                }
                TableForm::Inline | TableForm::Jumps => {
                    return Err("it stands apart from its jump".into());
                }
                TableForm::Scaled => {
                    placed.base
                        + self.file.unsigned(entry, width)? * self.file.machine.table_scale()
                }
            };
            let expected = self.block(target)?.address;
            require!(
                address == expected,
                "entry {index} leads to {address:#x}, not to {expected:#x}"
            );
        }
        Ok(())
    }
}
