//! A library's instructions, as LLVM's disassembler reads them. The PLT is left out.

use std::collections::{BTreeMap, BTreeSet};

use goblin::elf::Elf;

use super::Sandbox;

/// What control does not pass: returns, traps and jumps without a condition.
const ENDS: &str = "ret*|rep ret|jmp *|notrack jmp *|ud1*|ud2|int3|b *|b.w *|br *|brk *|bx *|udf*|trap|\
    pop {*pc}|pop.w {*pc}|ldr pc, *|tbb *|tbh *";
const BRANCHES: &str = "j* 0x*|call 0x*|b* 0x*|cb* 0x*|tb*z * 0x*";

#[derive(Debug)]
pub struct Instruction {
    pub address: u64,
    /// In the order of the listing, which on the ARM targets is not that of the file.
    pub bytes: Vec<u8>,
    /// With single spaces and no comment. x86 has Intel's syntax.
    pub text: String,
    /// The nearest symbol before it.
    pub symbol: String,
}

impl Instruction {
    /// Whether the text matches one of the alternatives that `|` parts. In each, `*` stands for any
    /// text.
    pub fn is(&self, pattern: &str) -> bool {
        pattern
            .split('|')
            .any(|alternative| fits(&self.text, alternative))
    }

    pub fn end(&self) -> u64 {
        self.address + self.bytes.len() as u64
    }

    /// The last operand, if that is a number.
    pub fn last_number(&self) -> Option<u64> {
        let operand = self.text.rsplit(' ').next()?.trim_start_matches('#');
        u64::from_str_radix(operand.strip_prefix("0x")?, 16).ok()
    }

    /// Where a direct branch or call goes.
    pub fn target(&self) -> Option<u64> {
        if self.is(BRANCHES) {
            self.last_number()
        } else {
            None
        }
    }

    fn parse(line: &str, symbol: &str, comment: char) -> Option<Instruction> {
        let (address, rest) = line.split_once(':')?;
        let (digits, text) = rest.split_once('\t')?;
        let digits = digits.replace(' ', "");
        let bytes = (0..digits.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap());
        Some(Instruction {
            address: u64::from_str_radix(address.trim(), 16).ok()?,
            bytes: bytes.collect(),
            text: text
                .split(['<', comment])
                .next()?
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" "),
            symbol: symbol.to_owned(),
        })
    }
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            formatter,
            "`{}` at {:#x} in {}",
            self.text, self.address, self.symbol
        )
    }
}

fn fits(text: &str, pattern: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else {
        return text == pattern;
    };
    let Some(tail) = text.strip_prefix(head) else {
        return false;
    };
    (0..=tail.len()).any(|skipped| fits(&tail[skipped..], rest))
}

pub struct Listing {
    /// By address.
    pub instructions: Vec<Instruction>,
    /// The addresses of the exported functions.
    exports: BTreeMap<String, u64>,
}

impl Listing {
    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions
            .binary_search_by_key(&address, |instruction| instruction.address)
            .ok()
    }

    /// The indexes of the instructions that match `pattern`.
    pub fn find(&self, pattern: &str) -> Vec<usize> {
        (0..self.instructions.len())
            .filter(|&index| self.instructions[index].is(pattern))
            .collect()
    }

    /// Whether the instructions from `index` on match `patterns`, one each.
    pub fn has_at(&self, index: usize, patterns: &[&str]) -> bool {
        let run = self.instructions.get(index..index + patterns.len());
        run.is_some_and(|run| {
            run.iter()
                .zip(patterns)
                .all(|(instruction, pattern)| instruction.is(pattern))
        })
    }

    /// The index at which each exported function begins whose name starts with `prefix`. There must
    /// be one.
    #[track_caller]
    pub fn entries(&self, prefix: &str) -> Vec<usize> {
        let chosen = self
            .exports
            .iter()
            .filter(|(name, _)| name.starts_with(prefix));
        let entries: Vec<_> = chosen
            .map(|(_, &address)| self.index_of(address).unwrap())
            .collect();
        assert!(!entries.is_empty(), "no export begins with {prefix}");
        entries
    }

    /// What control can reach from `index` without an indirect branch, in callees too. An
    /// instruction in a callee is listed once for each call, so that outlining does not change a
    /// count.
    pub fn reachable(&self, index: usize) -> Vec<&Instruction> {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![(index, None)]);
        while let Some((index, call)) = pending.pop() {
            if !seen.insert((index, call)) {
                continue;
            }
            let instruction = &self.instructions[index];
            if let Some(target) = instruction
                .target()
                .and_then(|target| self.index_of(target))
            {
                pending.push((
                    target,
                    if instruction.is("call *|bl *") {
                        Some(index)
                    } else {
                        call
                    },
                ));
            }
            if !instruction.is(ENDS) {
                pending.extend(self.index_of(instruction.end()).map(|next| (next, call)));
            }
        }
        seen.into_iter()
            .map(|(index, _)| &self.instructions[index])
            .collect()
    }
}

impl Sandbox {
    pub fn disassemble(&self, library: &str) -> Listing {
        let (options, comment, thumb_bit) = match self.target.name {
            "aarch64" => ("", '/', 0),
            "arm" => ("--triple=thumbv8a --mattr=+aes,+neon", '@', 1),
            _ => ("--x86-asm-syntax=intel", '#', 0),
        };
        let printed = self.tool(&format!("llvm-objdump-22 -d -z {options} {library}"));
        let (mut instructions, mut symbol, mut is_plt) = (Vec::new(), "", false);
        for line in printed.lines() {
            if let Some(section) = line.strip_prefix("Disassembly of section ") {
                is_plt = section.contains("plt");
            } else if let Some((_, name)) = line
                .strip_suffix(">:")
                .and_then(|label| label.split_once('<'))
            {
                symbol = name;
            } else if line.starts_with(' ') && !is_plt {
                instructions.extend(Instruction::parse(line, symbol, comment));
            }
        }
        instructions.sort_by_key(|instruction| instruction.address);

        let bytes = self.read(library);
        let elf = Elf::parse(&bytes).unwrap();
        let functions = elf
            .dynsyms
            .iter()
            .filter(|symbol| symbol.is_function() && symbol.st_shndx != 0);
        let exports = functions
            .map(|it| {
                (
                    elf.dynstrtab[it.st_name].to_owned(),
                    it.st_value & !thumb_bit,
                )
            })
            .collect();
        Listing {
            instructions,
            exports,
        }
    }
}
