//! `.eh_frame` and its index: the row that an unwinder finds at each instruction.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, EhFrame, EhFrameHdr, LittleEndian,
    Reader as _, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow,
    Vendor,
};
use goblin::elf::program_header::PT_GNU_EH_FRAME;
use rayon::prelude::*;
use sotrim_cfg::{Cfa, Function, Handler, Inst, RawFrame, Row, Rule, Target, Unwind};
use sotrim_emit::{BlockExit, Span, UnwindPrecision};
use sotrim_isa::{Arch, DwarfReg};

use crate::file::exceptions::FoundLsda;
use crate::file::loaded::Reader;
use crate::file::values::Checker;
use crate::file::{Blame, CheckResult, Error, check_each};

type GimliFde<'a> = gimli::FrameDescriptionEntry<Reader<'a>>;

/// Gimli's own storage holds only four remembered rows.
struct Unbounded;

impl gimli::UnwindContextStorage<usize> for Unbounded {
    type Rules = Vec<(gimli::Register, RegisterRule<usize>)>;
    type Stack = Vec<UnwindTableRow<usize, Self>>;
}

/// `.eh_frame`, as it is and as gimli can read it.
struct EhFrameSection<'a> {
    address: u64,
    bytes: &'a [u8],
    parsed: EhFrame<Reader<'a>>,
    bases: BaseAddresses,
}

/// A row, for the addresses up to `end`.
struct RowRange {
    end: u64,
    row: Row,
    args_size: u64,
}

/// A frame description of lifted code, worked out.
struct DecodedFde<'a> {
    range: Range<u64>,
    rows: Vec<RowRange>,
    table: Option<FoundLsda<'a>>,
}

/// Gimli refuses the augmentation letters `B` and `G`. Like `S` they take no data, so they are read
/// as that.
fn readable(bytes: &[u8]) -> CheckResult<Vec<u8>> {
    let (mut copy, mut reader) = (bytes.to_vec(), Reader::new(bytes, LittleEndian));
    while !reader.is_empty() {
        let (start, length) = (bytes.len() - reader.len(), reader.read_u32()?);
        if length != 0 && reader.split(length as usize)?.read_u32()? == 0 {
            let letters = copy
                .iter_mut()
                .skip(start + 9)
                .take_while(|letter| **letter != 0);
            for letter in letters.filter(|letter| b"BG".contains(letter)) {
                *letter = b'S';
            }
        }
    }
    Ok(copy)
}

fn without_padding(instructions: &[u8]) -> &[u8] {
    &instructions[..instructions
        .iter()
        .rposition(|&byte| byte != 0)
        .map_or(0, |last| last + 1)]
}

impl<'a> EhFrameSection<'a> {
    /// An entry's bytes after its length and its CIE pointer.
    fn entry(&self, offset: usize, length: usize) -> Reader<'a> {
        Reader::new(&self.bytes[offset + 8..offset + 4 + length], LittleEndian)
    }

    /// The augmentation's letters that take no data, and the initial instructions.
    fn cie(&self, fde: &GimliFde) -> CheckResult<(Vec<u8>, &'a [u8])> {
        let mut reader = self.entry(fde.cie().offset(), fde.cie().entry_len());
        reader.read_u8()?;
        let letters = reader.read_null_terminated_slice()?.slice();
        // The two alignment factors, and the return column.
        for _ in 0..3 {
            reader.skip_leb128()?;
        }
        let data = if letters.starts_with(b"z") {
            reader.read_uleb128()?
        } else {
            0
        };
        reader.skip(data as usize)?;
        Ok((
            letters
                .iter()
                .copied()
                .filter(|letter| b"SBG".contains(letter))
                .collect(),
            reader.slice(),
        ))
    }

    fn instructions(&self, fde: &GimliFde) -> CheckResult<&'a [u8]> {
        let mut reader = self.entry(fde.offset(), fde.entry_len());
        let encoding = fde
            .cie()
            .fde_address_encoding()
            .unwrap_or(gimli::DW_EH_PE_absptr);
        // The start and the length.
        for _ in 0..2 {
            crate::file::exceptions::number(&mut reader, encoding, fde.cie().address_size())?;
        }
        let data = if fde.cie().augmentation().is_some() {
            reader.read_uleb128()?
        } else {
            0
        };
        reader.skip(data as usize)?;
        Ok(reader.slice())
    }

    fn row(&self, found: &UnwindTableRow<usize, Unbounded>) -> CheckResult<Row> {
        let bytes = |expression: &UnwindExpression<usize>| {
            expression.get(&self.parsed).map(|found| found.0.to_vec())
        };
        let cfa = match found.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Cfa::Offset {
                base: DwarfReg(register.0),
                offset: *offset,
            },
            CfaRule::Expression(expression) => Cfa::Expression(bytes(expression)?),
        };
        let mut row = Row {
            cfa,
            rules: Vec::new(),
            return_address_signed: false,
        };
        for (register, rule) in found.registers() {
            let rule = match rule {
                RegisterRule::Undefined => Rule::Undefined,
                RegisterRule::Offset(offset) => Rule::At(*offset),
                RegisterRule::ValOffset(offset) => Rule::Is(*offset),
                RegisterRule::Register(other) => Rule::In(DwarfReg(other.0)),
                RegisterRule::Expression(expression) => Rule::AtExpression(bytes(expression)?),
                RegisterRule::ValExpression(expression) => Rule::IsExpression(bytes(expression)?),
                RegisterRule::Constant(signed) => {
                    row.return_address_signed = *signed != 0;
                    continue;
                }
                _ => continue,
            };
            row.set_rule(DwarfReg(register.0), Some(rule));
        }
        Ok(row)
    }

    /// Refuses a `DW_CFA_restore` of a register that the CIE has a rule for. Real unwinders then
    /// drop the rule, unlike the standard and gimli.
    fn portable(&self, fde: &GimliFde<'a>) -> CheckResult {
        let mut ruled = Vec::new();
        let mut initial = fde.cie().instructions(&self.parsed, &self.bases);
        while let Some(instruction) = initial.next()? {
            use CallFrameInstruction::*;
            if let Offset { register, .. }
            | OffsetExtendedSf { register, .. }
            | Undefined { register } = instruction
            {
                ruled.push(register);
            }
        }
        let mut own = fde.instructions(&self.parsed, &self.bases);
        while let Some(instruction) = own.next()? {
            if let CallFrameInstruction::Restore { register } = instruction {
                require!(
                    !ruled.contains(&register),
                    "it restores a register's initial rule, which unwinders drop"
                );
            }
        }
        Ok(())
    }
}

impl<'a> Checker<'a> {
    pub fn frames(&self) -> Result<(), Error> {
        let name = || ".eh_frame";
        let span = self
            .layout
            .sections
            .iter()
            .find(|(own, _)| **own == *name().as_bytes());
        let span = span.map_or(Span::default(), |(_, span)| *span);
        let bytes = self.file.at(span.address, span.size).blame(name)?;
        let copy = readable(bytes).blame(name)?;
        let mut parsed = EhFrame::new(&copy, LittleEndian);
        parsed.set_address_size(self.file.pointer_size() as u8);
        parsed.set_vendor(if self.program.arch == Arch::AArch64 {
            Vendor::AArch64
        } else {
            Vendor::Default
        });
        let bases = BaseAddresses::default().set_eh_frame(span.address);
        let section = EhFrameSection {
            address: span.address,
            bytes,
            parsed,
            bases,
        };
        let fdes = descriptions(&section).blame(name)?;
        self.index(&section, &fdes).blame(|| ".eh_frame_hdr")?;

        let mut raw = vec![false; fdes.len()];
        for &id in &self.program.data_order {
            let data = &self.program.data[id];
            for frame in data
                .opaque
                .iter()
                .flat_map(|opaque| &opaque.frames)
                .filter(|frame| frame.size > 0)
            {
                let start = self.address(Target::Data(id), frame.offset.into());
                let index = start.and_then(|start| self.raw_frame(&section, &fdes, frame, start));
                raw[index.blame(|| format!("the frame at {} of {}", frame.offset, data.name))?] =
                    true;
            }
        }
        disjoint(&fdes, &raw).blame(name)?;
        let generated = fdes.par_iter().zip(raw).filter(|(_, raw)| !raw).map_init(
            UnwindContext::new_in,
            |context, (fde, _)| {
                self.describe(&section, fde, context)
                    .blame(|| format!("the frame description at {:#x}", fde.initial_address()))
            },
        );
        let described = generated
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?;
        check_each(&self.program.function_order, |&id| {
            self.function_frames(&self.program.functions[id], &described)
        })
    }

    fn index(&self, section: &EhFrameSection, fdes: &[GimliFde]) -> CheckResult {
        let Some(header) = self.file.header(PT_GNU_EH_FRAME) else {
            require!(
                fdes.is_empty() || !self.options.eh_frame_header,
                "it is missing"
            );
            return Ok(());
        };
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.p_vaddr);
        let bytes = self.file.at(header.p_vaddr, header.p_filesz)?;
        let parsed =
            EhFrameHdr::new(bytes, LittleEndian).parse(&bases, self.file.pointer_size() as u8)?;
        require!(
            fdes.is_empty() || parsed.eh_frame_ptr().direct()? == section.address,
            "it does not lead to .eh_frame"
        );
        let mut listed = Vec::new();
        if let Some(table) = parsed.table() {
            let mut entries = table.iter(&bases);
            while let Some((start, fde)) = entries.next()? {
                listed.push((start.direct()?, fde.direct()?));
            }
        }
        let expected = fdes
            .iter()
            .map(|fde| (fde.initial_address(), section.address + fde.offset() as u64));
        require!(
            expected.eq(listed),
            "it does not list the frame descriptions in order"
        );
        Ok(())
    }

    /// Returns the index of the description, which must be the input's own.
    fn raw_frame(
        &self,
        section: &EhFrameSection,
        fdes: &[GimliFde],
        frame: &RawFrame,
        start: u64,
    ) -> CheckResult<usize> {
        let index = fdes
            .binary_search_by_key(&start, GimliFde::initial_address)
            .map_err(|_| "it is not described")?;
        let (fde, raw) = (&fdes[index], &frame.cie);
        let (cie, (mut traits, initial)) = (fde.cie(), section.cie(fde)?);
        let mut expected_traits = raw.traits.clone();
        traits.sort_unstable();
        expected_traits.sort_unstable();
        require!(
            fde.len() == u64::from(frame.size),
            "its description has another length"
        );
        require!(
            (cie.code_alignment_factor(), cie.data_alignment_factor())
                == (raw.code_alignment, raw.data_alignment)
                && cie.return_address_register().0 == raw.return_column.0
                && traits == expected_traits
                && without_padding(initial) == without_padding(&raw.instructions)
                && without_padding(section.instructions(fde)?)
                    == without_padding(&frame.instructions),
            "its rules are not the input's"
        );
        self.points_to(fde.personality(), raw.personality, "personality")?;
        self.points_to(lsda(section, fde), frame.lsda, "exception table")?;
        Ok(index)
    }

    fn describe<'s>(
        &self,
        section: &EhFrameSection<'s>,
        fde: &GimliFde<'s>,
        context: &mut UnwindContext<usize, Unbounded>,
    ) -> CheckResult<DecodedFde<'a>> {
        let return_column = self.program.convention().return_column;
        require!(
            fde.cie().return_address_register().0 == return_column.0,
            "it has another return column"
        );
        require!(
            section.cie(fde)?.0.is_empty(),
            "it has traits that lifted code cannot have"
        );
        section.portable(fde)?;
        let (mut table, mut rows) = (
            fde.rows(&section.parsed, &section.bases, context)?,
            Vec::new(),
        );
        while let Some(found) = table.next_row()? {
            let end = found.end_address().min(fde.end_address());
            if found.start_address() < end {
                rows.push(RowRange {
                    end,
                    row: section.row(found)?,
                    args_size: found.saved_args_size(),
                });
            }
        }
        let table = match (fde.personality(), lsda(section, fde)) {
            (Some(personality), Some(lsda)) => Some(FoundLsda::read(
                self.file,
                lsda.direct()?,
                fde.initial_address(),
                personality,
            )?),
            _ => None,
        };
        Ok(DecodedFde {
            range: fde.initial_address()..fde.end_address(),
            rows,
            table,
        })
    }

    fn function_frames(&self, function: &Function, described: &[DecodedFde]) -> Result<(), Error> {
        let everywhere = self.options.unwind_precision == UnwindPrecision::Instructions;
        for &id in &function.blocks {
            let block = &self.program.blocks[id];
            let entity = |span: Span| {
                move || format!("function {}, {id:?} at {:#x}", function.name, span.address)
            };
            for (inst, &span) in block.insts.iter().zip(self.layout.insts_of(id)) {
                if inst.op.flow.is_call() {
                    self.call(inst, span, described).blame(entity(span))?;
                } else if everywhere {
                    self.rows(inst.unwind, span, described)
                        .blame(entity(span))?;
                }
            }
            let exit = self.layout.blocks[id].as_ref().map(|placed| placed.exit);
            if let (Some(BlockExit::Jump(span)), Some(next), true) = (exit, block.next, everywhere)
            {
                self.rows(self.program.unwind_at(next), span, described)
                    .blame(entity(span))?;
            }
        }
        Ok(())
    }

    /// An unwinder looks up an instruction's first byte after a signal, and its last during a call.
    fn rows(&self, unwind: Unwind, span: Span, described: &[DecodedFde]) -> CheckResult {
        for address in [span.address, span.end() - 1] {
            let found = stretch_at(described, address).map(|(_, stretch)| &stretch.row);
            match unwind {
                Unwind::DontCare => {}
                Unwind::Absent => {
                    let stops = |row: &Row| {
                        row.rule(self.program.convention().return_column) == Some(&Rule::Undefined)
                    };
                    require!(
                        found.is_none_or(stops),
                        "it has an unwind row, where unwinding must stop"
                    );
                }
                Unwind::Row(id) => {
                    let (found, expected) =
                        (found.ok_or("it has no unwind row")?, &self.program.rows[id]);
                    require!(
                        found == expected,
                        "its unwind row is {found:?}, not {expected:?}"
                    );
                }
            }
        }
        Ok(())
    }

    fn call(&self, inst: &Inst, span: Span, described: &[DecodedFde]) -> CheckResult {
        self.rows(inst.unwind, span, described)?;
        if inst.unwind == Unwind::Absent {
            return Ok(());
        }
        let found = stretch_at(described, span.end() - 1);
        if let (Handler::Land { args_size, .. }, Some((_, stretch))) = (inst.handler(), found) {
            require!(
                stretch.args_size == args_size.into(),
                "its landing pad gets a wrong stack pointer"
            );
        }
        self.handler(
            inst.handler(),
            span.end() - 1,
            found.and_then(|(frame, _)| frame.table.as_ref()),
        )
    }
}

/// Unwinders read a stored zero as no table, whatever it counts from.
fn lsda(section: &EhFrameSection, fde: &GimliFde) -> Option<gimli::Pointer> {
    let entry = section.address + fde.offset() as u64;
    fde.lsda().filter(|lsda| {
        lsda.pointer() != 0
            && !(entry..entry + 4 + fde.entry_len() as u64).contains(&lsda.pointer())
    })
}

/// Sorted by address.
fn descriptions<'a>(section: &EhFrameSection<'a>) -> CheckResult<Vec<GimliFde<'a>>> {
    let (mut entries, mut fdes) = (section.parsed.entries(&section.bases), Vec::new());
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(partial) = entry {
            fdes.push(partial.parse(EhFrame::cie_from_offset)?);
        }
    }
    fdes.sort_by_key(GimliFde::initial_address);
    Ok(fdes)
}

/// Only descriptions that are copied from the input, which are `raw`, may overlap.
fn disjoint(fdes: &[GimliFde], raw: &[bool]) -> CheckResult {
    for (pair, raw) in fdes.windows(2).zip(raw.windows(2)) {
        let (start, next) = (pair[0].initial_address(), pair[1].initial_address());
        require!(
            start < next && (pair[0].end_address() <= next || raw == [true; 2]),
            "two descriptions cover {next:#x}"
        );
    }
    Ok(())
}

fn stretch_at<'d, 'a>(
    described: &'d [DecodedFde<'a>],
    address: u64,
) -> Option<(&'d DecodedFde<'a>, &'d RowRange)> {
    let frame = described.get(described.partition_point(|frame| frame.range.end <= address))?;
    let stretch = frame
        .rows
        .get(frame.rows.partition_point(|stretch| stretch.end <= address))?;
    frame.range.contains(&address).then_some((frame, stretch))
}
