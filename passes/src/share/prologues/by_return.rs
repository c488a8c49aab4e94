//! Shared prologues that are called, and hold their return address in a scratch register while they
//! build the frame.
//!
//! ```text
//! pop  r11
//! push rbp
//! push rbx
//! push r11
//! ret
//! ```

use sotrim_cfg::{BlockId, Cfa, Inst, Program, Row, Rule, Unwind};
use sotrim_isa::Reg;

use super::Prologue;
use crate::edit::{add_block, add_function, entry_row};

pub fn add_routine(program: &mut Program, site: Prologue, scratch: Reg) -> BlockId {
    let entry = entry_row(program);
    let mut insts = site.insts(program).to_vec();
    let (set, after) = (insts[0].op.set, site.row_after(program));
    insts.push(Inst::new(set.isa().push(scratch), after));
    for inst in &mut insts {
        inst.unwind = as_callee(program, inst.unwind, scratch, 0);
    }
    let pushed = program.convention().call_push().into();
    insts.push(Inst::new(
        set.isa().ret(),
        as_callee(program, after, scratch, pushed),
    ));
    insts.insert(0, Inst::new(set.isa().pop(scratch), entry));
    let function = add_function(program, "prologue", set);
    add_block(program, function, insts, None)
}

/// A row of the prologue, restated for a routine that the function called from its entry row. The
/// routine's frame starts one return address lower, that address is in `scratch`, and the stack has
/// `extra` more bytes on it.
fn as_callee(program: &mut Program, unwind: Unwind, scratch: Reg, extra: i64) -> Unwind {
    let convention = program.convention();
    let Some(
        old @ &Row {
            cfa: Cfa::Offset { base, offset },
            ..
        },
    ) = unwind.row().map(|row| &program.rows[row])
    else {
        unreachable!("only prologues with plain rows are shared");
    };
    let pushed = i64::from(convention.call_push());
    let extra = if convention.from_dwarf(base) == Some(convention.stack_pointer) {
        extra
    } else {
        0
    };
    let mut row = Row {
        cfa: Cfa::Offset {
            base,
            offset: offset - pushed + extra,
        },
        rules: Vec::new(),
        ..*old
    };
    row.set_rule(
        convention.return_column,
        convention.to_dwarf(scratch).map(Rule::In),
    );
    // A prologue changes no saved register but the frame pointer.
    if let Some(pointer) = convention.to_dwarf(convention.frame_pointer)
        && let Some(&Rule::At(slot)) = old.rule(pointer)
    {
        row.set_rule(pointer, Some(Rule::At(slot + pushed)));
    }
    Unwind::Row(program.rows.intern(row))
}
