//! x86-64's and i386's instructions for a random library, in AT&T's syntax.

use super::print::{Machine, with_own_rows};
use super::shape::*;

pub struct X86 {
    word: usize,
    volatile: usize,
    whole: &'static [&'static str],
    narrow: &'static [&'static str],
    stack_pointer: &'static str,
    frame_pointer: &'static str,
}

pub static X86_64: X86 = X86 {
    word: 8,
    volatile: 6,
    whole: &[
        "%rax", "%rcx", "%rdx", "%rsi", "%rdi", "%r8", "%rbx", "%r12", "%r13", "%r14",
    ],
    narrow: &[
        "%eax", "%ecx", "%edx", "%esi", "%edi", "%r8d", "%ebx", "%r12d", "%r13d", "%r14d",
    ],
    stack_pointer: "%rsp",
    frame_pointer: "%rbp",
};

/// `%ebx` holds the address of the GOT in every function that makes calls.
pub static I386: X86 = X86 {
    word: 4,
    volatile: 3,
    whole: &["%eax", "%ecx", "%edx", "%esi", "%edi"],
    narrow: &["%eax", "%ecx", "%edx", "%esi", "%edi"],
    stack_pointer: "%esp",
    frame_pointer: "%ebp",
};

fn suffix(condition: Condition) -> &'static str {
    match condition {
        Condition::Equal => "e",
        Condition::Different | Condition::Overlap => "ne",
        Condition::Less => "l",
        Condition::NotLess => "ge",
        Condition::Above => "a",
        Condition::NotAbove => "be",
    }
}

/// The row for a stack pointer this far below the CFA, which a frame pointer makes needless.
fn row(frame: Frame, depth: usize) -> String {
    match frame.has_frame_pointer {
        true => String::new(),
        false => format!(".cfi_def_cfa_offset {depth}"),
    }
}

impl X86 {
    fn is_wide(&self) -> bool {
        self.word == 8
    }

    fn name(&self, reg: Reg, width: Width) -> &'static str {
        if width == Width::Whole {
            self.whole[reg]
        } else {
            self.narrow[reg]
        }
    }

    fn operand(&self, operand: Operand, width: Width) -> String {
        match operand {
            Operand::Reg(reg) => self.name(reg, width).into(),
            Operand::Number(number) => format!("${number}"),
        }
    }

    /// What a frame pushes, and how many bytes it allocates below that. A leaf on x86-64 has its
    /// slots in the red zone.
    fn layout(&self, frame: Frame) -> (Vec<&'static str>, usize) {
        let mut pushed = Vec::from_iter(frame.has_frame_pointer.then_some(self.frame_pointer));
        pushed.extend(&self.whole[self.volatile..][..frame.saved]);
        pushed.extend((frame.makes_calls && !self.is_wide()).then_some("%ebx"));
        let (above, slots) = (self.word * (pushed.len() + 1), self.word * frame.slots);
        let below = match (frame.makes_calls, self.is_wide()) {
            (true, _) => (above + slots).next_multiple_of(16) - above,
            (false, true) => 0,
            (false, false) => slots,
        };
        (pushed, below)
    }

    /// From the CFA down to the stack pointer.
    fn depth(&self, frame: Frame) -> usize {
        let (pushed, below) = self.layout(frame);
        self.word * (pushed.len() + 1) + below
    }

    fn slot(&self, frame: Frame, slot: usize) -> String {
        let (pushed, below) = self.layout(frame);
        let from_pushed = -((self.word * (slot + 1)) as isize);
        match frame.has_frame_pointer {
            true => format!(
                "{}({})",
                from_pushed - (self.word * (pushed.len() - 1)) as isize,
                self.frame_pointer
            ),
            false => format!("{}({})", from_pushed + below as isize, self.stack_pointer),
        }
    }

    fn in_library(&self, label: &str) -> String {
        if self.is_wide() {
            format!("{label}(%rip)")
        } else {
            format!("{label}@GOTOFF(%ebx)")
        }
    }

    fn place(&self, frame: Frame, place: Place) -> String {
        match place {
            Place::At(base, word) => format!("{}({})", self.word * word, self.whole[base]),
            Place::Slot(slot) => self.slot(frame, slot),
            _ => self.in_library(&place.label()),
        }
    }
}

impl Machine for X86 {
    fn volatile_count(&self) -> usize {
        self.volatile
    }

    fn saved_count(&self) -> usize {
        self.whole.len() - self.volatile
    }

    fn pointer_registers(&self) -> &'static [&'static str] {
        if self.is_wide() {
            &["r9", "r10"]
        } else {
            &["ebx"]
        }
    }

    fn stack_arguments(&self) -> usize {
        usize::from(!self.is_wide())
    }

    fn word_size(&self) -> usize {
        self.word
    }

    fn prologue(&self, frame: Frame) -> Vec<String> {
        let (mut steps, (pushed, below), stack) =
            (Vec::new(), self.layout(frame), self.stack_pointer);
        for (index, &reg) in pushed.iter().enumerate() {
            let depth = self.word * (index + 2);
            let saved = format!(".cfi_offset {reg}, -{depth}");
            if reg == self.frame_pointer {
                steps.push(format!("push {reg}; .cfi_def_cfa_offset {depth}; {saved}"));
                steps.push(format!("mov {stack}, {reg}; .cfi_def_cfa_register {reg}"));
            } else {
                steps.push(format!("push {reg}; {}; {saved}", row(frame, depth)));
            }
        }
        if below > 0 {
            steps.push(format!(
                "sub ${below}, {stack}; {}",
                row(frame, self.depth(frame))
            ));
        }
        if pushed.contains(&"%ebx") {
            let (pushed, popped) = (
                row(frame, self.depth(frame) + 4),
                row(frame, self.depth(frame)),
            );
            steps.push(format!(
                "call 1f; {pushed}; 1: pop %ebx; {popped}; 2: addl $_GLOBAL_OFFSET_TABLE_ + (2b - 1b), %ebx"
            ));
        }
        steps
    }

    fn epilogue(&self, frame: Frame, tail_callee: Option<&str>) -> Vec<String> {
        let (mut steps, (pushed, below), stack) =
            (Vec::new(), self.layout(frame), self.stack_pointer);
        if below > 0 {
            steps.push(format!(
                "add ${below}, {stack}; {}",
                row(frame, self.depth(frame) - below)
            ));
        }
        for (index, &reg) in pushed.iter().enumerate().rev() {
            let row = match reg == self.frame_pointer {
                true => format!(".cfi_def_cfa {stack}, {}", self.word),
                false => row(frame, self.word * (index + 1)),
            };
            steps.push(format!("pop {reg}; {row}"));
        }
        steps.push(tail_callee.map_or("ret".into(), |callee| self.jump(callee)));
        with_own_rows(steps)
    }

    fn work(&self, frame: Frame, work: Work) -> String {
        let (whole, narrow) = (self.whole, self.narrow);
        match work {
            Work::Set(reg, 0) if reg % 2 == 0 => format!("xor {0}, {0}", narrow[reg]),
            Work::Set(reg, number) => format!("mov ${number}, {}", narrow[reg]),
            Work::Copy(to, from, width) => {
                format!("mov {}, {}", self.name(from, width), self.name(to, width))
            }
            Work::Swap(one, other) if self.is_wide() => {
                format!(
                    "mov {0}, %r11; mov {1}, {0}; mov %r11, {1}",
                    whole[one], whole[other]
                )
            }
            Work::Swap(one, other) => format!("xchg {}, {}", whole[one], whole[other]),
            Work::Compute(arithmetic, reg, with, width) => {
                let mnemonic = match arithmetic {
                    Arithmetic::Add => "add",
                    Arithmetic::Subtract => "sub",
                    Arithmetic::And => "and",
                    Arithmetic::Or => "or",
                    Arithmetic::Xor => "xor",
                    Arithmetic::Multiply => "imul",
                };
                format!(
                    "{mnemonic} {}, {}",
                    self.operand(with, width),
                    self.name(reg, width)
                )
            }
            Work::Shift(reg, by) => format!("shr ${by}, {}", whole[reg]),
            Work::Select(to, from, test) => {
                format!(
                    "{}; cmov{} {}, {}",
                    self.compare(test),
                    suffix(test.condition),
                    whole[from],
                    whole[to]
                )
            }
            Work::Load(reg, place @ Place::GotVariable(_)) => {
                let slot = if self.is_wide() {
                    "GOTPCREL(%rip)"
                } else {
                    "GOT(%ebx)"
                };
                format!(
                    "mov {}@{slot}, {1}; mov ({1}), {1}",
                    place.label(),
                    whole[reg]
                )
            }
            Work::Load(reg, place) => format!("mov {}, {}", self.place(frame, place), whole[reg]),
            Work::LoadByte(reg, place) => {
                format!("movzbl {}, {}", self.place(frame, place), narrow[reg])
            }
            Work::Store(reg, place) => format!("mov {}, {}", whole[reg], self.place(frame, place)),
            Work::SlotAddress(reg, slot) => {
                format!("lea {}, {}", self.slot(frame, slot), whole[reg])
            }
        }
    }

    fn compare(&self, test: Test) -> String {
        let mnemonic = if test.condition == Condition::Overlap {
            "test"
        } else {
            "cmp"
        };
        format!(
            "{mnemonic} {}, {}",
            self.operand(test.with, test.width),
            self.name(test.reg, test.width)
        )
    }

    fn branch(&self, condition: Condition, label: &str) -> String {
        format!("j{} {label}", suffix(condition))
    }

    fn jump(&self, label: &str) -> String {
        format!("jmp {label}")
    }

    fn switch(&self, index: Reg, table: &str, cases: &[String]) -> String {
        let (index, mut entries) = (self.whole[index], Vec::new());
        let mut code = match self.is_wide() {
            true => format!(
                "lea {table}(%rip), %r9; movslq (%r9,{index},4), %r10; add %r9, %r10; jmp *%r10"
            ),
            false => format!(
                "mov {table}@GOTOFF(%ebx,{index},4), {index}; add %ebx, {index}; jmp *{index}"
            ),
        };
        for (number, case) in cases.iter().enumerate() {
            if self.is_wide() {
                entries.push(format!("{case} - {table}"));
            } else {
                // With no register to spare, each case overwrites the address.
                code += &format!("; {table}_{number}: mov ${number}, {index}; jmp {case}");
                entries.push(format!("{table}_{number}@GOTOFF"));
            }
        }
        format!(
            "{code}; .pushsection .rodata{table}, \"a\"; .p2align 2; {table}: .long {}; .popsection",
            entries.join(", ")
        )
    }

    fn call(&self, frame: Frame, call: Call) -> [String; 3] {
        let instruction = match call.callee {
            Callee::Function(number) => format!("call f{number}"),
            Callee::Pointer(number) => {
                format!("call *{}", self.in_library(&format!("pointer{number}")))
            }
            Callee::Import(name) => format!("call {name}@PLT"),
        };
        let string = call.string.map(|it| {
            format!(
                "lea {}, {}",
                self.in_library(&format!(".Lstring{it}")),
                self.whole[0]
            )
        });
        let string = string.unwrap_or_default();
        if self.is_wide() {
            return [string, instruction, String::new()];
        }
        let pushed: Vec<Operand> = call.pushed.into_iter().flatten().collect();
        let (depth, padding) = (self.depth(frame), 16 - 4 * pushed.len());
        let mut before = format!(
            "{string}; sub ${padding}, %esp; {}",
            row(frame, depth + padding)
        );
        for (count, operand) in (1..).zip(pushed) {
            before += &format!(
                "; push {}; {}",
                self.operand(operand, Width::Whole),
                row(frame, depth + padding + 4 * count)
            );
        }
        // The unwinder pops the arguments on its way to a landing pad.
        const ARGS_SIZE: &str = ".cfi_escape 0x2e,";
        let after = format!("add $16, %esp; {}; {ARGS_SIZE} 0", row(frame, depth));
        [format!("{before}; {ARGS_SIZE} 16"), instruction, after]
    }

    fn trap(&self) -> &'static str {
        "ud2"
    }
}
