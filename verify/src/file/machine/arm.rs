//! 32-bit ARM. An operand may take several instructions, so they are read as text and run on one
//! register.
//!
//! The address of Thumb code has its lowest bit set.

use capstone::Capstone;
use capstone::arch::BuildsCapstone;
use capstone::arch::arm::ArchMode;
use goblin::elf::header::EM_ARM;
use goblin::elf::reloc::*;
use sotrim_cfg::Protections;
use sotrim_emit::Span;
use sotrim_isa::arm::{Arm as State, Field as Own};
use sotrim_isa::{Field, Fixup, Flow, InstSet, Op};

use super::{FieldValue, Listing, MachineReader, Sense, number};
use crate::file::CheckResult;
use crate::file::loaded::LoadedFile;
use crate::file::relocations::RelocationMeaning;

pub struct ArmReader;

/// Each is next to its opposite.
const CONDITIONS: [&str; 16] = [
    "beq", "bne", "bhs", "blo", "bmi", "bpl", "bvs", "bvc", "bhi", "bls", "bge", "blt", "bgt",
    "ble", "cbz", "cbnz",
];

thread_local! {
    static DECODERS: [Capstone; 2] = [ArchMode::Arm, ArchMode::Thumb]
        .map(|mode| Capstone::new().arm().mode(mode).build().expect("capstone is built with ARM"));
}

fn tag(set: InstSet) -> u64 {
    u64::from(set == InstSet::Thumb)
}

/// Whether Thumb code starts with `it`, which the decoder would apply to whatever it is given next.
fn opens_block(bytes: &[u8]) -> bool {
    matches!(bytes, [mask, 0xbf, ..] if mask & 15 != 0)
}

fn decode(bytes: &[u8], at: u64) -> CheckResult<Listing> {
    require!(
        at & 1 == 0 || !opens_block(bytes),
        "there is an IT block at {at:#x}"
    );
    let mut listing =
        DECODERS.with(|decoders| Listing::new(&decoders[at as usize & 1], bytes, at & !1))?;
    listing
        .mnemonic
        .truncate(listing.mnemonic.find('.').unwrap_or(listing.mnemonic.len()));
    Ok(listing)
}

fn read(file: &LoadedFile, at: u64) -> CheckResult<Listing> {
    decode(file.rest(at & !1)?, at)
}

/// Where a branch at `at` goes.
fn destination(branch: &Listing, at: u64) -> CheckResult<u64> {
    Ok((branch.split_number()?.1 & 0xffff_fffe) | (at & 1 ^ u64::from(branch.mnemonic == "blx")))
}

/// The one register that a run of instructions works on.
struct RegisterTrace<'a> {
    register: &'a str,
    at: u64,
    value: Option<u64>,
}

enum End {
    /// With this in the register.
    Value(u64),
    /// With a load from this address into the register.
    Load(u64),
    Jump(u64),
    JumpThrough(u64),
}

impl RegisterTrace<'_> {
    /// The sum of the operands. With a constant, Thumb reads the PC rounded down to a word.
    fn sum(&self, operands: &[&str], sign: u64) -> CheckResult<u64> {
        let pc = (self.at & !1) + if self.at & 1 == 1 { 4 } else { 8 };
        let has_constant = operands.iter().any(|operand| operand.starts_with('#'));
        let term = |&text: &&str| match text {
            "pc" => Some(if has_constant { pc & !3 } else { pc }),
            _ if text == self.register => self.value,
            _ => number(text).map(|value| value.wrapping_mul(sign)),
        };
        let terms: Option<Vec<u64>> = operands.iter().map(term).collect();
        Ok(terms
            .ok_or("it reads a register that it has not set")?
            .into_iter()
            .fold(0, u64::wrapping_add)
            & 0xffff_ffff)
    }

    fn step(&mut self, found: &Listing) -> CheckResult<Option<End>> {
        let text = found.operands.replace(['[', ']'], "");
        let operands: Vec<&str> = text.split(", ").collect();
        let (is_own, sources) = (operands[0] == self.register, &operands[1..]);
        let address = || self.sum(&[sources, &["#0"]].concat(), 1);
        let is_plain_load = found.operands.ends_with(']');
        self.value = match (found.mnemonic.as_str(), sources) {
            ("nop", _) => self.value,
            ("b", _) => return Ok(Some(End::Jump(destination(found, self.at)?))),
            ("bx", _) if text == "pc" && self.at & 3 == 1 => {
                self.at += 3;
                return Ok(None);
            }
            ("sub", ["pc", "#3"]) if operands[0] == "pc" => {
                self.at += 5;
                return Ok(None);
            }
            ("ldr", _) if operands[0] == "pc" && is_plain_load => {
                return Ok(Some(End::JumpThrough(address()?)));
            }
            _ if !is_own => return Err(format!("it has `{found}`").into()),
            ("ldr" | "vldr", _) if is_plain_load => return Ok(Some(End::Load(address()?))),
            ("mov" | "movw", [_]) => Some(self.sum(sources, 1)?),
            ("mvn", [_]) => Some(!self.sum(sources, 1)? & 0xffff_ffff),
            ("movt", [_]) => {
                Some(self.sum(&operands[..1], 1)? & 0xffff | self.sum(sources, 1)? << 16)
            }
            ("adr", &[distance]) => Some(self.sum(&["pc", distance], 1)?),
            ("add", [_]) => Some(self.sum(&operands, 1)?),
            ("add" | "addw", [_, _]) => Some(self.sum(sources, 1)?),
            ("sub" | "subw", [_, last]) if last.starts_with('#') => {
                Some(self.sum(sources, u64::MAX)?)
            }
            _ => return Err(format!("it has `{found}`").into()),
        };
        self.at += found.size;
        Ok(None)
    }
}

/// Runs `code`, which is at `at`, to its end or to its first load or jump. Only no-ops may follow a
/// load.
fn run(code: &[u8], at: u64, register: &str) -> CheckResult<End> {
    let mut run = RegisterTrace {
        register,
        at,
        value: None,
    };
    let mut loaded = None;
    while let Some(rest) = code
        .get(((run.at & !1) - (at & !1)) as usize..)
        .filter(|rest| !rest.is_empty())
    {
        let found = decode(rest, run.at)?;
        require!(
            loaded.is_none() || matches!(&*found.mnemonic, "nop" | "b"),
            "`{found}` follows its load"
        );
        match (run.step(&found)?, loaded) {
            (None, _) => {}
            (Some(End::Load(address)), _) => {
                (loaded, run.at) = (Some(address), run.at + found.size)
            }
            // Over a literal.
            (Some(End::Jump(to)), Some(_)) if to == at + code.len() as u64 => break,
            (Some(end), None) => return Ok(end),
            _ => return Err("it jumps after its load".into()),
        }
    }
    Ok(loaded
        .map(End::Load)
        .or(run.value.map(End::Value))
        .ok_or("it sets nothing")?)
}

fn jump_in(file: &LoadedFile, at: u64, size: u64) -> CheckResult<u64> {
    match run(file.at(at & !1, size)?, at, "")? {
        End::Jump(to) => Ok(to),
        _ => Err("it does not jump".into()),
    }
}

fn branch(
    file: &LoadedFile,
    model: &Listing,
    at: u64,
    size: u64,
    sense: Sense,
) -> CheckResult<u64> {
    let found = read(file, at)?;
    let position = |listing: &Listing| CONDITIONS.iter().position(|name| *name == listing.mnemonic);
    let wanted = position(model).map(|index| index ^ usize::from(sense == Sense::Opposite));
    require!(
        found.split_number()?.0 == model.split_number()?.0,
        "it is `{found}`, not a form of `{model}`"
    );
    if position(&found) == wanted {
        let padding = (found.size..size)
            .step_by(2)
            .all(|offset| read(file, at + offset).is_ok_and(|it| it.mnemonic == "nop"));
        require!(padding, "something follows its branch");
        return destination(&found, at);
    }
    let skips =
        position(&found).map(|index| index ^ 1) == wanted && destination(&found, at)? == at + size;
    require!(skips, "it is `{found}`, not a form of `{model}`");
    jump_in(file, at + found.size, size - found.size)
}

fn first_operand(listing: &Listing) -> &str {
    listing.operands.split(", ").next().unwrap_or("")
}

impl MachineReader for ArmReader {
    fn number(&self) -> u16 {
        EM_ARM
    }

    fn relocation(&self, number: u32) -> Option<RelocationMeaning> {
        Some(match number {
            R_ARM_RELATIVE => RelocationMeaning::Relative,
            R_ARM_ABS32 => RelocationMeaning::Address,
            R_ARM_GLOB_DAT => RelocationMeaning::GlobalData,
            R_ARM_JUMP_SLOT => RelocationMeaning::JumpSlot,
            R_ARM_COPY => RelocationMeaning::Copy,
            R_ARM_IRELATIVE => RelocationMeaning::Indirect,
            R_ARM_TLS_DTPMOD32 => RelocationMeaning::TlsModule,
            R_ARM_TLS_DTPOFF32 => RelocationMeaning::TlsBlockOffset,
            R_ARM_TLS_TPOFF32 => RelocationMeaning::TlsThreadOffset,
            _ => return None,
        })
    }

    fn protections(&self, _: Protections) -> (u32, u32) {
        (0, 0)
    }

    fn table_scale(&self) -> u64 {
        2
    }

    fn needs_no_operand(&self, op: &Op) -> CheckResult {
        let Ok(found) = decode(&op.code, tag(op.set)) else {
            return Ok(());
        };
        let has_list = found.operands.contains('{');
        let reads_pc = !has_list
            && found
                .operands
                .split_once(", ")
                .is_some_and(|(_, sources)| sources.contains("pc"));
        let has_literal = found.mnemonic == "vldr" && op.code.len() > 4;
        require!(
            has_literal || !reads_pc,
            "`{found}` reads the PC, but has no operand"
        );
        Ok(())
    }

    /// A constant may come from a literal, wherever that is.
    fn without_operand(&self, file: &LoadedFile, op: &Op, span: Span) -> CheckResult {
        let (bytes, at) = (
            file.at(span.address, span.size)?,
            span.address | tag(op.set),
        );
        let model = if op.code.len() >= 8 {
            decode(&op.code, tag(op.set)).ok()
        } else {
            None
        };
        let literal = match &model {
            Some(model) if model.mnemonic == "vldr" => op.code[4..].to_vec(),
            _ if *bytes == *op.code => return Ok(()),
            Some(model) => match run(&op.code, tag(op.set), first_operand(model))? {
                End::Value(value) => value.to_le_bytes()[..4].to_vec(),
                _ => return Err("the model's instruction is no constant".into()),
            },
            None => return Err(format!("its bytes are {bytes:02x?}, not {:?}", op.code).into()),
        };
        let End::Load(address) = run(bytes, at, model.as_ref().map_or("", first_operand))? else {
            return Err("it does not load its constant".into());
        };
        require!(
            address % 4 == 0 && file.at(address, literal.len() as u64)? == literal,
            "its literal is wrong"
        );
        Ok(())
    }

    fn operand(
        &self,
        file: &LoadedFile,
        op: &Op,
        fixup: Fixup,
        span: Span,
        sense: Sense,
    ) -> CheckResult<FieldValue> {
        let (model, at) = (decode(&op.code, tag(op.set))?, span.address | tag(op.set));
        let (found, bytes) = (read(file, at)?, file.at(span.address, span.size)?);
        match (fixup.field, op.flow) {
            (Field::TableWidth, _) => {
                let index = |listing: &Listing| listing.operands.replace(", lsl #1", "");
                require!(
                    index(&found) == index(&model),
                    "it is `{found}`, not a form of `{model}`"
                );
                let width = ["tbb", "tbh", "add"]
                    .iter()
                    .position(|name| *name == found.mnemonic);
                Ok(FieldValue::Width(
                    1 << width.ok_or("it does not jump through a table")?,
                ))
            }
            (_, Flow::Call) => {
                require!(
                    matches!(&*found.mnemonic, "bl" | "blx") && span.size == 4,
                    "it has `{found}` in place of a call"
                );
                destination(&found, at).map(FieldValue::Destination)
            }
            (_, Flow::Jump) => jump_in(file, at, span.size).map(FieldValue::Destination),
            (_, Flow::Branch) => {
                branch(file, &model, at, span.size, sense).map(FieldValue::Destination)
            }
            (field, _) => match (
                run(bytes, at, first_operand(&model))?,
                field == Field::Arm(Own::Load),
            ) {
                (End::Load(value), true) | (End::Value(value), false) => {
                    Ok(FieldValue::whole(value))
                }
                _ => Err(format!("it is `{found}`, not a form of `{model}`").into()),
            },
        }
    }

    fn field(
        &self,
        file: &LoadedFile,
        field: Field,
        original: &[u8],
        address: u64,
    ) -> CheckResult<(FieldValue, u64)> {
        let state = match field {
            Field::Arm(Own::Prel31) => {
                let distance = (file.signed(address, 4)? as i32) << 1 >> 1;
                return Ok((
                    FieldValue::whole(address.wrapping_add_signed(distance.into())),
                    0x7fff_ffff,
                ));
            }
            Field::Arm(Own::LongBranch(state) | Own::Low(state) | Own::High(state)) => state,
            _ => State::Thumb,
        };
        let at = address | u64::from(state == State::Thumb);
        let (model, found) = (decode(original, at)?, read(file, at)?);
        let name = |listing: &Listing| listing.mnemonic.replace("blx", "bl");
        let (others, value) = found.split_number()?;
        require!(
            name(&found) == name(&model) && others == model.split_number()?.0,
            "it is `{found}`, not a form of `{model}`"
        );
        let shown = match field {
            Field::Arm(Own::Low(_)) => FieldValue::Half {
                value,
                shift: 0,
                place: address,
            },
            Field::Arm(Own::High(_)) => FieldValue::Half {
                value,
                shift: 16,
                place: address,
            },
            _ => FieldValue::Destination(destination(&found, at)?),
        };
        Ok((shown, (1 << (8 * found.size)) - 1))
    }

    fn jump(&self, file: &LoadedFile, set: InstSet, span: Span) -> CheckResult<FieldValue> {
        jump_in(file, span.address | tag(set), span.size).map(FieldValue::Destination)
    }

    fn no_op(&self, file: &LoadedFile, set: InstSet, address: u64) -> Option<u64> {
        read(file, address | tag(set))
            .ok()
            .filter(|found| found.mnemonic == "nop")
            .map(|found| found.size)
    }

    fn thunk(&self, file: &LoadedFile, address: u64) -> CheckResult<u64> {
        jump_in(file, address, file.rest(address & !1)?.len().min(12) as u64)
    }

    fn stub(&self, file: &LoadedFile, address: u64, _: Option<u64>) -> CheckResult<u64> {
        let mut run = RegisterTrace {
            register: "ip",
            at: address,
            value: None,
        };
        for _ in 0..10 {
            match run.step(&read(file, run.at)?)? {
                None => {}
                Some(End::Jump(shared)) => run.at = shared,
                // The lazy binder finds the slot through ip.
                Some(End::JumpThrough(slot)) if run.value == Some(slot) => return Ok(slot),
                _ => break,
            }
        }
        Err("it does not jump through its slot".into())
    }
}
