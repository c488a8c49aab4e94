//! ARM's `.ARM.exidx`: the frame and the handler that an unwinder finds at each instruction.

use gimli::Pointer;
use goblin::elf::program_header::PT_ARM_EXIDX;
use sotrim_cfg::{Cfa, Inst, RawFrame, Row, Rule, Target, Unwind};
use sotrim_emit::{Span, UnwindPrecision};
use sotrim_isa::DwarfReg;

use crate::file::exceptions::FoundLsda;
use crate::file::values::Checker;
use crate::file::{Blame, CheckResult, Error, check_each};

const CANNOT_UNWIND: u64 = 1;
const COMPACT: u64 = 1 << 31;

/// An entry of the index: the address where its code starts, and that of its second word.
#[derive(Clone, Copy)]
struct ExidxEntry {
    start: u64,
    word: u64,
}

/// Runs unwind opcodes, as far as the writer has a use for them.
fn row(opcodes: &[u8]) -> CheckResult<Row> {
    let (mut base, mut top, mut popped) = (13, 0, Vec::new());
    let mut opcodes = opcodes.iter().map(|&byte| u16::from(byte));
    while let Some(opcode) = opcodes.next().filter(|&opcode| opcode != 0xb0) {
        let mut operand = || opcodes.next().ok_or("its unwind opcodes are cut short");
        let in_mask = |mask: u16| (0..16).filter(|reg| mask >> reg & 1 != 0).collect();
        let mut registers: Vec<u16> = Vec::new();
        match opcode {
            0x00..=0x3f => top += 4 * i64::from(opcode) + 4,
            0x40..=0x7f => top -= 4 * i64::from(opcode & 0x3f) + 4,
            0x80..=0x8f => registers = in_mask(opcode << 12 | operand()? << 4),
            0x90..=0x9c if top == 0 => base = opcode & 15,
            0xa0..=0xaf => {
                registers = (4..=4 + (opcode & 7)).collect();
                if opcode >= 0xa8 {
                    registers.push(14);
                }
            }
            0xb1 => registers = in_mask(operand()?),
            0xb2 => {
                top += 0x204;
                for shift in (2..32).step_by(7) {
                    let byte = operand()?;
                    top += i64::from(byte & 0x7f) << shift;
                    if byte < 0x80 {
                        break;
                    }
                }
            }
            0xc8 | 0xc9 => {
                let range = operand()?;
                // In DWARF's numbers, d0 is 256 and d16 is 272.
                let first = if opcode == 0xc8 { 272 } else { 256 } + (range >> 4);
                registers = (first..=first + (range & 15)).collect();
            }
            0xd0..=0xd7 => registers = (264..=264 + (opcode & 7)).collect(),
            _ => return Err(format!("it has the unwind opcode {opcode:#x}").into()),
        }
        for reg in registers {
            popped.push((DwarfReg(reg), top));
            top += if reg < 16 { 4 } else { 8 };
        }
    }
    let mut row = Row {
        cfa: Cfa::Offset {
            base: DwarfReg(base),
            offset: top,
        },
        rules: Vec::new(),
        return_address_signed: false,
    };
    for (reg, at) in popped {
        row.set_rule(reg, Some(Rule::At(at - top)));
    }
    Ok(row)
}

impl Checker<'_> {
    pub fn exception_index(&self) -> Result<(), Error> {
        let entries = self.index_entries().blame(|| ".ARM.exidx")?;
        // Unwinders look up the return address less one or two.
        let find = |address: u64| {
            entries[..entries.partition_point(|entry| entry.start <= address)]
                .last()
                .copied()
        };
        for &id in &self.program.data_order {
            let data = &self.program.data[id];
            for frame in data.opaque.iter().flat_map(|opaque| &opaque.frames) {
                let checked = self
                    .address(Target::Data(id), frame.offset.into())
                    .and_then(|start| self.kept(frame, start, find(start)));
                checked.blame(|| format!("the frame at {} of {}", frame.offset, data.name))?;
            }
        }
        check_each(&self.program.function_order, |&id| {
            let function = &self.program.functions[id];
            let insts = function.blocks.iter().flat_map(|&id| {
                self.program.blocks[id]
                    .insts
                    .iter()
                    .zip(self.layout.insts_of(id))
            });
            let is_exact = self.options.unwind_precision == UnwindPrecision::Instructions;
            let matters = |inst: &Inst| {
                inst.op.flow.is_call() || (is_exact && inst.unwind != Unwind::DontCare)
            };
            insts
                .filter(|(inst, _)| matters(inst))
                .try_for_each(|(inst, &span)| {
                    let checked = self.indexed(inst, span, find(span.end() - 2));
                    checked.blame(|| format!("function {} at {:#x}", function.name, span.address))
                })
        })
    }

    fn offset31(&self, address: u64) -> CheckResult<u64> {
        let word = self.file.unsigned(address, 4)?;
        require!(
            word < COMPACT,
            "the distance at {address:#x} has its top bit set"
        );
        Ok(address.wrapping_add_signed(((word as i32) << 1 >> 1).into()))
    }

    fn index_entries(&self) -> CheckResult<Vec<ExidxEntry>> {
        let Some(header) = self.file.header(PT_ARM_EXIDX) else {
            return Ok(Vec::new());
        };
        let places = (header.p_vaddr..header.p_vaddr + header.p_memsz).step_by(8);
        let entries = places
            .map(|at| {
                Ok(ExidxEntry {
                    start: self.offset31(at)?,
                    word: at + 4,
                })
            })
            .collect::<CheckResult<Vec<_>>>()?;
        require!(
            entries.windows(2).all(|pair| pair[0].start < pair[1].start),
            "its entries are out of order"
        );
        Ok(entries)
    }

    fn second_word(&self, entry: Option<ExidxEntry>) -> CheckResult<u64> {
        entry.map_or(Ok(CANNOT_UNWIND), |entry| self.file.unsigned(entry.word, 4))
    }

    fn kept(&self, frame: &RawFrame, start: u64, entry: Option<ExidxEntry>) -> CheckResult {
        let Some(table) = frame.lsda else {
            require!(
                self.second_word(entry)?.to_le_bytes()[..4] == frame.instructions,
                "its rules are not the input's"
            );
            return Ok(());
        };
        let entry = entry
            .filter(|entry| entry.start == start)
            .ok_or("no entry starts with it")?;
        self.points_to(
            Some(Pointer::Direct(self.offset31(entry.word)?)),
            Some(table),
            "exception table",
        )
    }

    /// The opcodes in `count` words, after `skipped` bytes.
    fn opcodes(&self, address: u64, count: u64, skipped: usize) -> CheckResult<Vec<u8>> {
        Ok(self
            .file
            .at(address, 4 * count)?
            .chunks(4)
            .flat_map(|word| word.iter().rev())
            .skip(skipped)
            .copied()
            .collect())
    }

    fn indexed(&self, inst: &Inst, span: Span, entry: Option<ExidxEntry>) -> CheckResult {
        let word = self.second_word(entry)?;
        let (Some(entry), false) = (entry, word == CANNOT_UNWIND) else {
            require!(inst.unwind.row().is_none(), "it has no unwind row");
            return Ok(());
        };
        require!(
            inst.unwind != Unwind::Absent,
            "it has an unwind row, where unwinding must stop"
        );
        let address = if word >= COMPACT {
            entry.word
        } else {
            self.offset31(entry.word)?
        };
        let first = self.file.unsigned(address, 4)?;
        let (opcodes, table) = match first >> 24 {
            0x80 => (self.opcodes(address, 1, 1)?, None),
            0x81 if word < COMPACT => {
                let count = 1 + (first >> 16 & 0xff);
                require!(
                    self.file.unsigned(address + 4 * count, 4)? == 0,
                    "its list of handlers has no end"
                );
                (self.opcodes(address, count, 2)?, None)
            }
            _ => {
                let (routine, count) = (
                    self.offset31(address)?,
                    1 + self.file.unsigned(address + 7, 1)?,
                );
                let table = FoundLsda::read(
                    self.file,
                    address + 4 + 4 * count,
                    entry.start,
                    Pointer::Direct(routine),
                )?;
                (self.opcodes(address + 4, count, 1)?, Some(table))
            }
        };
        if let Some(id) = inst.unwind.row() {
            let (found, expected) = (row(&opcodes)?, &self.program.rows[id]);
            require!(
                found == *expected,
                "its unwind row is {found:?}, not {expected:?}"
            );
        }
        if inst.op.flow.is_call() {
            self.handler(inst.handler(), span.end() - 1, table.as_ref())
        } else {
            Ok(())
        }
    }
}
