//! AArch64's instructions for a random library.

use super::print::{Machine, arm_condition, arm_mnemonic, with_own_rows};
use super::shape::*;

const NUMBERS: [u8; 9] = [0, 1, 2, 3, 8, 19, 20, 21, 22];

pub struct Aarch64;

fn name(reg: Reg, width: Width) -> String {
    let letter = if width == Width::Whole { 'x' } else { 'w' };
    format!("{letter}{}", NUMBERS[reg])
}

fn whole(reg: Reg) -> String {
    name(reg, Width::Whole)
}

fn operand(operand: Operand, width: Width) -> String {
    match operand {
        Operand::Reg(reg) => name(reg, width),
        Operand::Number(number) => format!("#{number}"),
    }
}

fn access(mnemonic: &str, reg: &str, place: Place) -> String {
    match place {
        Place::At(base, word) => format!("{mnemonic} {reg}, [{}, #{}]", whole(base), 8 * word),
        Place::Slot(slot) => format!("{mnemonic} {reg}, [sp, #{}]", 8 * slot),
        Place::GotVariable(_) => {
            let label = place.label();
            format!(
                "adrp x10, :got:{label}; ldr x10, [x10, :got_lo12:{label}]; {mnemonic} {reg}, [x10]"
            )
        }
        _ => format!(
            "adrp x10, {0}; {mnemonic} {reg}, [x10, :lo12:{0}]",
            place.label()
        ),
    }
}

/// The pairs of registers that a frame saves, from its top down.
fn pairs(frame: Frame) -> Vec<[u8; 2]> {
    let record = (frame.makes_calls || frame.has_frame_pointer).then_some([29, 30]);
    let saved = [[19, 20], [21, 22]]
        .into_iter()
        .take(frame.saved.div_ceil(2));
    record.into_iter().chain(saved).collect()
}

impl Machine for Aarch64 {
    fn volatile_count(&self) -> usize {
        5
    }

    fn saved_count(&self) -> usize {
        4
    }

    fn pointer_registers(&self) -> &'static [&'static str] {
        &["x10", "x11", "x12"]
    }

    fn word_size(&self) -> usize {
        8
    }

    fn prologue(&self, frame: Frame) -> Vec<String> {
        let (mut steps, mut depth) = (Vec::new(), 0);
        let row = |depth| match frame.has_frame_pointer && depth > 16 {
            true => String::new(),
            false => format!(".cfi_def_cfa_offset {depth}"),
        };
        for [low, high] in pairs(frame) {
            depth += 16;
            steps.push(format!(
                "stp x{low}, x{high}, [sp, #-16]!; {}; .cfi_offset x{low}, -{depth}; .cfi_offset x{high}, -{}",
                row(depth),
                depth - 8
            ));
            if low == 29 && frame.has_frame_pointer {
                steps.push("mov x29, sp; .cfi_def_cfa_register x29".into());
            }
        }
        if frame.slots > 0 {
            steps.push(format!(
                "sub sp, sp, #{}; {}",
                8 * frame.slots,
                row(depth + 8 * frame.slots)
            ));
        }
        steps
    }

    fn epilogue(&self, frame: Frame, tail_callee: Option<&str>) -> Vec<String> {
        let (mut steps, pairs) = (Vec::new(), pairs(frame));
        if frame.slots > 0 {
            steps.push(format!(
                "add sp, sp, #{}; .cfi_def_cfa sp, {}",
                8 * frame.slots,
                16 * pairs.len()
            ));
        }
        for (below, [low, high]) in pairs.into_iter().enumerate().rev() {
            let row = format!(
                ".cfi_def_cfa sp, {}; .cfi_restore x{low}; .cfi_restore x{high}",
                16 * below
            );
            steps.push(format!("ldp x{low}, x{high}, [sp], #16; {row}"));
        }
        steps.push(tail_callee.map_or("ret".into(), |callee| self.jump(callee)));
        with_own_rows(steps)
    }

    fn work(&self, _: Frame, work: Work) -> String {
        match work {
            Work::Set(reg, SHARED) => {
                let reg = name(reg, Width::Narrow);
                format!(
                    "mov {reg}, #{}; movk {reg}, #{}, lsl #16",
                    SHARED & 0xffff,
                    SHARED >> 16
                )
            }
            Work::Set(reg, number) => format!("mov {}, #{number}", name(reg, Width::Narrow)),
            Work::Copy(to, from, width) => {
                format!("mov {}, {}", name(to, width), name(from, width))
            }
            Work::Swap(one, other) => format!(
                "mov x16, {0}; mov {0}, {1}; mov {1}, x16",
                whole(one),
                whole(other)
            ),
            Work::Compute(arithmetic, reg, with, width) => {
                format!(
                    "{} {1}, {1}, {2}",
                    arm_mnemonic(arithmetic),
                    name(reg, width),
                    operand(with, width)
                )
            }
            Work::Shift(reg, by) => format!("lsr {0}, {0}, #{by}", whole(reg)),
            Work::Select(to, from, test) => {
                let (compare, condition) = (self.compare(test), arm_condition(test.condition));
                format!(
                    "{compare}; csel {0}, {1}, {0}, {condition}",
                    whole(to),
                    whole(from)
                )
            }
            Work::Load(reg, place) => access("ldr", &whole(reg), place),
            Work::LoadByte(reg, place) => access("ldrb", &name(reg, Width::Narrow), place),
            Work::Store(reg, place) => access("str", &whole(reg), place),
            Work::SlotAddress(reg, slot) => format!("add {}, sp, #{}", whole(reg), 8 * slot),
        }
    }

    fn compare(&self, test: Test) -> String {
        let mnemonic = if test.condition == Condition::Overlap {
            "tst"
        } else {
            "cmp"
        };
        format!(
            "{mnemonic} {}, {}",
            name(test.reg, test.width),
            operand(test.with, test.width)
        )
    }

    fn branch(&self, condition: Condition, label: &str) -> String {
        format!("b.{} {label}", arm_condition(condition))
    }

    fn jump(&self, label: &str) -> String {
        format!("b {label}")
    }

    fn switch(&self, index: Reg, table: &str, cases: &[String]) -> String {
        let entries: Vec<String> = cases
            .iter()
            .map(|case| format!("({case} - {table}_base) >> 2"))
            .collect();
        format!(
            "adrp x10, {table}; add x10, x10, :lo12:{table}; adr x11, {table}_base; ldrh w12, [x10, {}, lsl #1]; \
             add x11, x11, x12, lsl #2; br x11; {table}_base:; \
             .pushsection .rodata{table}, \"a\"; .p2align 1; {table}: .hword {}; .popsection",
            whole(index),
            entries.join(", ")
        )
    }

    fn call(&self, _: Frame, call: Call) -> [String; 3] {
        let string = call
            .string
            .map(|it| format!("adrp x0, .Lstring{it}; add x0, x0, :lo12:.Lstring{it}"));
        let (before, instruction) = match call.callee {
            Callee::Function(number) => (None, format!("bl f{number}")),
            Callee::Pointer(it) => (
                Some(format!(
                    "adrp x10, pointer{it}; ldr x10, [x10, :lo12:pointer{it}]"
                )),
                "blr x10".into(),
            ),
            Callee::Import(name) => (string, format!("bl {name}")),
        };
        [before.unwrap_or_default(), instruction, String::new()]
    }

    fn trap(&self) -> &'static str {
        "brk #1"
    }
}
