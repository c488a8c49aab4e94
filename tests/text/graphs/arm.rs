//! Thumb's instructions for a random library. Narrow work sets the flags, for its shorter encodings.

use super::print::{Machine, arm_condition, arm_mnemonic};
use super::shape::*;
use crate::execution::PERSONALITY;

const NAMES: [&str; 8] = ["r0", "r1", "r2", "r3", "r4", "r5", "r6", "r8"];

pub struct Thumb;

fn operand(operand: Operand) -> String {
    match operand {
        Operand::Reg(reg) => NAMES[reg].into(),
        Operand::Number(number) => format!("#{number}"),
    }
}

fn address(reg: &str, label: &str) -> String {
    format!(
        "movw {reg}, :lower16:({label} - (1f + 4)); movt {reg}, :upper16:({label} - (1f + 4)); 1: add {reg}, pc"
    )
}

fn access(mnemonic: &str, reg: Reg, place: Place) -> String {
    let (setup, address) = match place {
        Place::At(base, word) => (String::new(), format!("{}, #{}", NAMES[base], 4 * word)),
        Place::Slot(slot) => (String::new(), format!("sp, #{}", 4 * slot)),
        Place::GotVariable(_) => {
            let literal = format!(
                ".p2align 2; 2: .long {}(GOT_PREL) - ((1b + 4) - 2b); 3:",
                place.label()
            );
            (
                format!("ldr ip, 2f; 1: add ip, pc; ldr ip, [ip]; b 3f; {literal}"),
                "ip".into(),
            )
        }
        _ => (address("ip", &place.label()), "ip".into()),
    };
    format!("{setup}; {mnemonic} {}, [{address}]", NAMES[reg])
}

/// What a frame pushes below the return address, and how many bytes lie below that.
fn layout(frame: Frame) -> (Vec<&'static str>, usize) {
    let mut saved = NAMES[4..4 + frame.saved].to_vec();
    if frame.has_frame_pointer {
        saved.insert(frame.saved.min(3), "r7");
    }
    let padding = usize::from(frame.makes_calls && saved.len().is_multiple_of(2));
    (saved, 4 * (frame.slots + padding))
}

impl Machine for Thumb {
    fn volatile_count(&self) -> usize {
        4
    }

    fn saved_count(&self) -> usize {
        4
    }

    fn pointer_registers(&self) -> &'static [&'static str] {
        &[]
    }

    fn word_size(&self) -> usize {
        4
    }

    fn header(&self) -> &'static str {
        ".syntax unified; .thumb"
    }

    fn begin(&self, _: Option<&str>) -> String {
        ".fnstart".into()
    }

    fn end(&self, table: Option<&str>) -> String {
        let handlers = table
            .map(|table| format!(".personality {PERSONALITY}; .handlerdata; {table}; .p2align 2"));
        format!("{}; .fnend", handlers.unwrap_or_default())
    }

    fn prologue(&self, frame: Frame) -> Vec<String> {
        let (mut steps, (saved, below)) = (Vec::new(), layout(frame));
        if frame.makes_calls || !saved.is_empty() {
            steps.push(format!(
                ".save {{{0}}}; push {{{0}}}",
                [&saved[..], &["lr"]].concat().join(", ")
            ));
        }
        if let Some(place) = saved.iter().position(|&reg| reg == "r7") {
            steps.push(format!(".setfp r7, sp, #{0}; add r7, sp, #{0}", 4 * place));
        }
        if below > 0 {
            steps.push(format!(".pad #{below}; sub sp, #{below}"));
        }
        steps
    }

    fn epilogue(&self, frame: Frame, tail_callee: Option<&str>) -> Vec<String> {
        let (mut steps, (saved, below)) = (Vec::new(), layout(frame));
        if below > 0 {
            steps.push(format!("add sp, #{below}"));
        }
        let pop = |last| format!("pop {{{}}}", [&saved[..], &[last]].concat().join(", "));
        match (frame.makes_calls || !saved.is_empty(), tail_callee) {
            (true, None) => steps.push(pop("pc")),
            (true, Some(callee)) => steps.extend([pop("lr"), self.jump(callee)]),
            (false, None) => steps.push("bx lr".into()),
            (false, Some(callee)) => steps.push(self.jump(callee)),
        }
        steps
    }

    fn work(&self, _: Frame, work: Work) -> String {
        match work {
            Work::Set(reg, number @ ..8) => format!("movs {}, #{number}", NAMES[reg]),
            Work::Set(reg, SHARED) => format!(
                "movw {0}, #{1}; movt {0}, #{2}",
                NAMES[reg],
                SHARED & 0xffff,
                SHARED >> 16
            ),
            Work::Set(reg, number) => format!("mov {}, #{number}", NAMES[reg]),
            Work::Copy(to, from, _) => format!("mov {}, {}", NAMES[to], NAMES[from]),
            Work::Swap(one, other) => format!(
                "mov ip, {0}; mov {0}, {1}; mov {1}, ip",
                NAMES[one], NAMES[other]
            ),
            Work::Compute(arithmetic, reg, with, width) => {
                let suffix = if width == Width::Narrow && arithmetic != Arithmetic::Multiply {
                    "s"
                } else {
                    ""
                };
                format!(
                    "{}{suffix} {1}, {1}, {2}",
                    arm_mnemonic(arithmetic),
                    NAMES[reg],
                    operand(with)
                )
            }
            Work::Shift(reg, by) => format!("lsr {0}, {0}, #{by}", NAMES[reg]),
            Work::Select(to, from, test) => {
                let (compare, condition) = (self.compare(test), arm_condition(test.condition));
                format!(
                    "{compare}; it {condition}; mov{condition} {}, {}",
                    NAMES[to], NAMES[from]
                )
            }
            Work::Load(reg, place) => access("ldr", reg, place),
            Work::LoadByte(reg, place) => access("ldrb", reg, place),
            Work::Store(reg, place) => access("str", reg, place),
            Work::SlotAddress(reg, slot) => format!("add {}, sp, #{}", NAMES[reg], 4 * slot),
        }
    }

    fn compare(&self, test: Test) -> String {
        let mnemonic = if test.condition == Condition::Overlap {
            "tst"
        } else {
            "cmp"
        };
        format!("{mnemonic} {}, {}", NAMES[test.reg], operand(test.with))
    }

    fn branch(&self, condition: Condition, label: &str) -> String {
        format!("b{} {label}", arm_condition(condition))
    }

    fn jump(&self, label: &str) -> String {
        format!("b {label}")
    }

    fn switch(&self, index: Reg, table: &str, cases: &[String]) -> String {
        let entries: Vec<String> = cases
            .iter()
            .map(|case| format!("({case} - {table}) / 2"))
            .collect();
        format!(
            "tbh [pc, {}, lsl #1]; {table}: .short {}",
            NAMES[index],
            entries.join(", ")
        )
    }

    fn call(&self, _: Frame, call: Call) -> [String; 3] {
        let string = call
            .string
            .map(|it| address("r0", &format!(".Lstring{it}")));
        let (before, instruction) = match call.callee {
            Callee::Function(number) => (None, format!("bl f{number}")),
            Callee::Pointer(it) => (
                Some(address("ip", &format!("pointer{it}")) + "; ldr ip, [ip]"),
                "blx ip".into(),
            ),
            Callee::Import(name) => (string, format!("bl {name}")),
        };
        [before.unwrap_or_default(), instruction, String::new()]
    }

    fn trap(&self) -> &'static str {
        "udf #254"
    }
}
