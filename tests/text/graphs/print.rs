//! Writes a random library as assembly. Each [`Machine`] supplies the instructions.

use std::fmt::Write;

use super::shape::*;
use crate::execution::PERSONALITY;

/// Each method gives lines of assembly, with `;` between them.
pub trait Machine: Sync {
    fn volatile_count(&self) -> usize;
    fn saved_count(&self) -> usize;
    /// They hold addresses in the library, which differ once it is compacted.
    fn pointer_registers(&self) -> &'static [&'static str];
    fn stack_arguments(&self) -> usize {
        0
    }
    fn word_size(&self) -> usize;
    fn header(&self) -> &'static str {
        ""
    }

    /// `table` is the label of the function's exception table, if it has one.
    fn begin(&self, table: Option<&str>) -> String {
        let handlers =
            table.map(|it| format!(".cfi_personality 0x9b, personality; .cfi_lsda 0x1b, {it}"));
        format!(".cfi_startproc; {}", handlers.unwrap_or_default())
    }
    fn end(&self, table: Option<&str>) -> String {
        let table =
            table.map(|it| format!(".pushsection .gcc_except_table, \"a\"; {it}; .popsection"));
        format!(".cfi_endproc; {}", table.unwrap_or_default())
    }
    /// Steps, between which other work may come.
    fn prologue(&self, frame: Frame) -> Vec<String>;
    /// The same. The last one leaves: by a jump to `tail_callee`, or by a return.
    fn epilogue(&self, frame: Frame, tail_callee: Option<&str>) -> Vec<String>;

    fn work(&self, frame: Frame, work: Work) -> String;
    fn compare(&self, test: Test) -> String;
    fn branch(&self, condition: Condition, label: &str) -> String;
    fn jump(&self, label: &str) -> String;
    /// `index` is known to be in bounds. `table` is a free label.
    fn switch(&self, index: Reg, table: &str, cases: &[String]) -> String;
    /// What comes before the instruction that calls, that instruction, and what comes after it.
    fn call(&self, frame: Frame, call: Call) -> [String; 3];
    fn trap(&self) -> &'static str;
}

pub fn library(machine: &dyn Machine, library: &Library) -> String {
    let mut text = format!("{}\n", machine.header());
    for (number, function) in library.functions.iter().enumerate() {
        let mut printer = Printer {
            machine,
            function,
            name: format!("f{number}"),
            text: &mut text,
            lists_every_call: !library.is_from_gcc,
            sites: Vec::new(),
        };
        printer.function(library.has_function_sections);
    }
    let word = format!(".{}byte", machine.word_size());
    for number in 0..OBJECTS {
        let (size, value) = (machine.word_size(), number % 3 * 1000 + 1);
        let string = &"a few strings"[2 * number..];
        writeln!(
            text,
            ".section .data.variable{number}, \"aw\"; .p2align 3; variable{number}: {word} {number}
            .section .rodata.cst{size}, \"aM\", %progbits, {size}; .balign {size}; .Lconstant{number}: {word} {value}
            .section .rodata.str1.1, \"aMS\", %progbits, 1; .Lstring{number}: .asciz \"{string}\""
        )
        .unwrap();
    }
    for number in 0..library.functions.len() {
        let section = format!(".section .data.rel.ro.pointer{number}, \"aw\"; .p2align 3");
        writeln!(text, "{section}; pointer{number}: {word} f{number}").unwrap();
    }
    let compiler = if library.is_from_gcc {
        "GCC: (GNU) 14.1.0"
    } else {
        "clang version 22.1.0"
    };
    text + &format!(
        ".section .data.rel.ro.personality, \"aw\"; .p2align 3; personality: {word} {PERSONALITY}
        .ident \"{compiler}\"\n"
    )
}

struct Printer<'a> {
    machine: &'a dyn Machine,
    function: &'a Function,
    name: String,
    text: &'a mut String,
    /// LLVM leaves out of an exception table only the calls that cannot throw.
    lists_every_call: bool,
    /// For each call in the exception table, the block that handles its exceptions.
    sites: Vec<Option<usize>>,
}

impl Printer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        writeln!(self.text, "{}", line.as_ref().replace("; ", "\n")).unwrap();
    }

    fn label(&self, what: impl std::fmt::Display) -> String {
        format!(".L{}_{what}", self.name)
    }

    fn function(&mut self, has_own_section: bool) {
        let (machine, function, name) = (self.machine, self.function, self.name.clone());
        let section = if has_own_section { &name } else { "all" };
        self.line(format!(
            ".section .text.{section}, \"ax\"; .p2align 2; .type {name}, %function"
        ));
        if function.is_exported {
            self.line(format!(".globl {name}"));
        }
        let reached = function.reached();
        let has_handlers = reached
            .iter()
            .any(|&index| function.blocks[index].handlers().next().is_some());
        let table = has_handlers.then(|| self.label("table"));
        self.line(format!(
            "{name}:; {}:; {}",
            self.label("start"),
            machine.begin(table.as_deref())
        ));
        if let Some(test) = function.early_exit {
            let onward = self.label("onward");
            self.line(machine.compare(test));
            self.line(machine.branch(test.condition, &onward));
            self.line(machine.epilogue(Frame::default(), None).join("; "));
            self.line(format!("{onward}:"));
        }
        self.mix(machine.prologue(function.frame), &function.in_prologue);
        for index in reached {
            let block = &function.blocks[index];
            self.line(format!("{}:", self.label(index)));
            for &statement in &block.statements {
                match statement {
                    Statement::Work(work) => self.line(machine.work(function.frame, work)),
                    Statement::Call(call) => self.call(call),
                }
            }
            self.exit(index, &block.exit);
        }
        self.landing_pads();
        self.line(format!(".size {name}, . - {name}"));
        self.line(machine.end(table.map(|label| self.call_sites(&label)).as_deref()));
    }

    /// Puts one piece of work before each step but the first.
    fn mix(&mut self, steps: Vec<String>, work: &[Work]) {
        let mut work = work.iter();
        for (index, step) in steps.into_iter().enumerate() {
            if index > 0
                && let Some(&work) = work.next()
            {
                self.line(self.machine.work(Frame::default(), work));
            }
            self.line(step);
        }
    }

    fn call(&mut self, call: Call) {
        let [before, instruction, after] = self.machine.call(self.function.frame, call);
        if call.handler.is_none() && !self.lists_every_call {
            return self.line(format!("{before}; {instruction}; {after}"));
        }
        let site = self.label(format!("site{}", self.sites.len()));
        self.sites.push(call.handler);
        self.line(format!(
            "{before}; {site}:; {instruction}; {site}_end:; {after}"
        ));
    }

    fn call_import(&mut self, name: &'static str) -> [String; 3] {
        let call = Call {
            callee: Callee::Import(name),
            string: None,
            pushed: [Some(Operand::Number(1)), None, None],
            handler: None,
        };
        self.machine.call(self.function.frame, call)
    }

    /// Each starts with a call, after which no register holds what the unwinder left there.
    fn landing_pads(&mut self) {
        for (site, handler) in self.sites.clone().into_iter().enumerate() {
            let Some(handler) = handler else { continue };
            let (call, jump) = (
                self.call_import("caught"),
                self.machine.jump(&self.label(handler)),
            );
            self.line(format!(
                "{}:; {}; {jump}",
                self.label(format!("pad{site}")),
                call.join("; ")
            ));
        }
    }

    fn call_sites(&self, label: &str) -> String {
        let (start, mut entries) = (self.label("start"), String::new());
        for (site, handler) in self.sites.iter().enumerate() {
            let call = self.label(format!("site{site}"));
            let pad = handler.map_or(start.clone(), |_| self.label(format!("pad{site}")));
            entries +=
                &format!(".uleb128 {call} - {start}, {call}_end - {call}, {pad} - {start}, 0; ");
        }
        format!(
            "{label}:; .byte 0xff, 0xff, 1; .uleb128 {label}_end - {label}_sites; {label}_sites:; {entries}{label}_end:"
        )
    }

    fn go_on(&mut self, from: usize, to: usize) {
        if to != from + 1 {
            self.line(self.machine.jump(&self.label(to)));
        }
    }

    fn exit(&mut self, index: usize, exit: &Exit) {
        let (machine, frame) = (self.machine, self.function.frame);
        match *exit {
            Exit::Jump(to) => self.go_on(index, to),
            Exit::Branch {
                test,
                between,
                taken,
                then,
                otherwise,
            } => {
                self.line(machine.compare(test));
                if let Some(work) = between {
                    self.line(machine.work(frame, work));
                }
                for (condition, to) in [(test.condition, taken)].into_iter().chain(then) {
                    self.line(machine.branch(condition, &self.label(to)));
                }
                self.go_on(index, otherwise);
            }
            Exit::Switch(reg, ref cases, default) => {
                let (width, last) = (Width::Narrow, cases.len() as u32 - 1);
                self.line(machine.work(
                    frame,
                    Work::Compute(Arithmetic::And, reg, Operand::Number(7), width),
                ));
                let condition = Condition::Above;
                self.line(machine.compare(Test {
                    reg,
                    with: Operand::Number(last),
                    condition,
                    width,
                }));
                self.line(machine.branch(condition, &self.label(default)));
                let cases: Vec<String> = cases.iter().map(|&case| self.label(case)).collect();
                self.line(machine.switch(reg, &self.label(format!("switch{index}")), &cases));
            }
            Exit::Return => self.mix(machine.epilogue(frame, None), &self.function.in_epilogue),
            Exit::TailCall(callee) => {
                let steps = machine.epilogue(frame, Some(&format!("f{callee}")));
                self.mix(steps, &self.function.in_epilogue);
            }
            Exit::Abort => {
                let [before, instruction, after] = self.call_import("abort");
                // Only what `after` says of the frame is left, for the code that follows.
                let rows = after.split("; ").filter(|line| line.starts_with(".cfi"));
                self.line(format!(
                    "{before}; {instruction}; {}",
                    rows.collect::<Vec<_>>().join("; ")
                ));
            }
            Exit::Trap => self.line(machine.trap()),
        }
    }
}

/// Makes the rows of an epilogue hold only up to its end.
pub fn with_own_rows(mut steps: Vec<String>) -> Vec<String> {
    steps[0].insert_str(0, ".cfi_remember_state; ");
    steps
        .last_mut()
        .expect("it ends by leaving")
        .push_str("; .cfi_restore_state");
    steps
}

/// As ARM and AArch64 spell it.
pub fn arm_condition(condition: Condition) -> &'static str {
    match condition {
        Condition::Equal => "eq",
        Condition::Different | Condition::Overlap => "ne",
        Condition::Less => "lt",
        Condition::NotLess => "ge",
        Condition::Above => "hi",
        Condition::NotAbove => "ls",
    }
}

pub fn arm_mnemonic(arithmetic: Arithmetic) -> &'static str {
    match arithmetic {
        Arithmetic::Add => "add",
        Arithmetic::Subtract => "sub",
        Arithmetic::And => "and",
        Arithmetic::Or => "orr",
        Arithmetic::Xor => "eor",
        Arithmetic::Multiply => "mul",
    }
}
