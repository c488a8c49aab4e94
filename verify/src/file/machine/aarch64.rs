//! AArch64. The decoder reads what counts from the PC; the bits outside an operand's field must be
//! the model's.

use capstone::Capstone;
use capstone::arch::BuildsCapstone;
use capstone::arch::arm64::ArchMode;
use goblin::elf::header::EM_AARCH64;
use goblin::elf::reloc::*;
use sotrim_cfg::Protections;
use sotrim_emit::Span;
use sotrim_isa::aarch64::Field as Own;
use sotrim_isa::{Field, Fixup, Flow, InstSet, Op};

use super::{FieldValue, Listing, MachineReader, Sense, number, property_bits};
use crate::file::CheckResult;
use crate::file::loaded::LoadedFile;
use crate::file::relocations::RelocationMeaning;

pub struct AArch64Reader;

const NOP: u32 = 0xd503_201f;
const ADRP: u32 = 0x9000_0000;
const REGISTER: u32 = 31;
const ADR_BITS: u32 = 0x60ff_ffe0;
const IMMEDIATE_12: u32 = 0xfff << 10;

thread_local! {
    static DECODER: Capstone = Capstone::new().arm64().mode(ArchMode::Arm).build().expect("capstone is built with AArch64");
}

fn decode(word: u32, address: u64) -> CheckResult<Listing> {
    DECODER.with(|decoder| Listing::new(decoder, &word.to_le_bytes(), address))
}

fn word_at(file: &LoadedFile, address: u64) -> CheckResult<u32> {
    Ok(file.unsigned(address, 4)? as u32)
}

fn at(file: &LoadedFile, address: u64) -> CheckResult<Listing> {
    decode(word_at(file, address)?, address)
}

fn first_word(bytes: &[u8]) -> CheckResult<u32> {
    Ok(u32::from_le_bytes(
        *bytes
            .first_chunk()
            .ok_or("the model's instruction is too short")?,
    ))
}

fn jump_at(file: &LoadedFile, address: u64) -> CheckResult<u64> {
    let found = at(file, address)?;
    require!(found.mnemonic == "b", "it has `{found}` in place of a jump");
    Ok(found.split_number()?.1)
}

fn same_outside(found: u32, model: u32, field: u32) -> CheckResult {
    require!(
        (found ^ model) & !field == 0,
        "it is {found:08x}, not a form of {model:08x}"
    );
    Ok(())
}

/// The page that an `adrp` of this register loads, or that what stands in for it against erratum
/// 843419 does.
fn page_at(file: &LoadedFile, mut address: u64, register: u32) -> CheckResult<u64> {
    if let Ok(veneer) = jump_at(file, address) {
        require!(
            jump_at(file, veneer + 4)? == address + 4,
            "its veneer does not come back"
        );
        address = veneer;
    }
    same_outside(word_at(file, address)?, ADRP | register, ADR_BITS | 1 << 31)?;
    let page = at(file, address)?.split_number()?.1;
    require!(page % 4096 == 0, "it loads {page:#x}, which is no page");
    Ok(page)
}

/// The branch with the opposite condition.
fn opposite(word: u32) -> u32 {
    if word >> 24 == 0x54 {
        word ^ 1
    } else {
        word ^ 1 << 24
    }
}

/// Reads a field of the one instruction at `address`, which must otherwise be `model`.
fn read(file: &LoadedFile, field: Own, model: u32, address: u64) -> CheckResult<FieldValue> {
    let word = word_at(file, address)?;
    let relative = |bits| {
        same_outside(word, model, bits)?;
        CheckResult::Ok(decode(word, address)?.split_number()?.1)
    };
    let immediate = |low: u32, count: u32, ignored: u32| {
        same_outside(word, model, ((1 << count) - 1) << low | ignored)?;
        CheckResult::Ok(u64::from(word >> low & ((1 << count) - 1)))
    };
    let part = |value, mask| FieldValue::Number { value, mask };
    Ok(match field {
        Own::Branch26 => FieldValue::Destination(relative(0x03ff_ffff)?),
        Own::Branch14 => FieldValue::Destination(relative(0x3fff << 5)?),
        Own::Relative19 if model & 0x3b00_0000 == 0x1800_0000 => {
            FieldValue::whole(relative(0x7ffff << 5)?)
        }
        Own::Relative19 => FieldValue::Destination(relative(0x7ffff << 5)?),
        Own::Adr => FieldValue::whole(relative(ADR_BITS)?),
        Own::Page => part(page_at(file, address, model & REGISTER)?, !0xfff),
        Own::InPage(scale) | Own::Low12(scale) => {
            let offset = immediate(10, 12, 0)? << scale;
            require!(offset < 4096, "its offset is more than a page");
            part(offset, 0xfff)
        }
        Own::Offset12(scale) => FieldValue::whole(immediate(10, 12, 0)? << scale),
        Own::High12 => part(immediate(10, 12, 0)? << 12, !0xfff),
        Own::Move(shift) => part(immediate(5, 16, 0)? << shift, 0xffff << shift),
        Own::MoveTop(shift) => part(immediate(5, 16, 0)? << shift, u64::MAX << shift),
        Own::MoveSigned(shift) => {
            let value = immediate(5, 16, 1 << 30)? << shift;
            part(
                if word & 1 << 30 == 0 { !value } else { value },
                u64::MAX << shift,
            )
        }
    })
}

/// Splits `dst, [base, #offset]`.
fn split_load(listing: &Listing) -> Option<(&str, &str, u64)> {
    let (dst, address) = listing.operands.strip_suffix(']')?.split_once(", [")?;
    let (base, offset) = address.split_once(", ").unwrap_or((address, "0"));
    Some((dst, base, number(offset)?))
}

/// `adr` or a literal load that builds its address in its own destination: a page, an `add`, a
/// load.
fn far_address(file: &LoadedFile, field: Own, model: u32, span: Span) -> CheckResult<FieldValue> {
    let register = model & REGISTER;
    let (mut value, mut address) = (page_at(file, span.address, register)?, span.address + 4);
    let add = word_at(file, address)?;
    if add & !IMMEDIATE_12 == 0x9100_0000 | register << 5 | register {
        value += u64::from((add & IMMEDIATE_12) >> 10);
        address += 4;
    }
    if field == Own::Relative19 {
        let (model, found) = (decode(model, 0)?, at(file, address)?);
        let (dst, base, offset) =
            split_load(&found).ok_or_else(|| format!("`{found}` is not a load"))?;
        require!(
            found.mnemonic == model.mnemonic
                && dst == model.split_number()?.0
                && dst.starts_with(['x', 'w'])
                && base[1..] == dst[1..],
            "it is `{found}`, not a form of `{model}`"
        );
        value = value.wrapping_add(offset);
        address += 4;
    }
    require!(
        address == span.end(),
        "it does not fill its {} bytes",
        span.size
    );
    Ok(FieldValue::whole(value))
}

fn table_load(found: u32, model: u32) -> CheckResult<FieldValue> {
    // The size, the kind of load, and whether the index is scaled.
    same_outside(found, model, 3 << 30 | 3 << 22 | 1 << 12)?;
    let listing = decode(found, 0)?;
    Ok(FieldValue::Width(
        match (
            listing.mnemonic.as_str(),
            listing.operands.rsplit_once('#').map(|(_, shift)| shift),
        ) {
            ("ldrb", None | Some("0]")) => 1,
            ("ldrh", Some("1]")) => 2,
            ("ldr", Some("2]")) if listing.operands.starts_with('w') => 4,
            _ => return Err(format!("`{listing}` does not load a table's entry").into()),
        },
    ))
}

impl MachineReader for AArch64Reader {
    fn number(&self) -> u16 {
        EM_AARCH64
    }

    fn relocation(&self, number: u32) -> Option<RelocationMeaning> {
        Some(match number {
            R_AARCH64_RELATIVE => RelocationMeaning::Relative,
            R_AARCH64_ABS64 => RelocationMeaning::Address,
            R_AARCH64_GLOB_DAT => RelocationMeaning::GlobalData,
            R_AARCH64_JUMP_SLOT => RelocationMeaning::JumpSlot,
            R_AARCH64_COPY => RelocationMeaning::Copy,
            R_AARCH64_IRELATIVE => RelocationMeaning::Indirect,
            R_AARCH64_TLS_DTPMOD => RelocationMeaning::TlsModule,
            R_AARCH64_TLS_DTPREL => RelocationMeaning::TlsBlockOffset,
            R_AARCH64_TLS_TPREL => RelocationMeaning::TlsThreadOffset,
            R_AARCH64_TLSDESC => RelocationMeaning::TlsDescriptor,
            _ => return None,
        })
    }

    fn protections(&self, protections: Protections) -> (u32, u32) {
        let bits = [
            (Protections::BRANCH_TARGETS, 1),
            (Protections::SIGNED_RETURNS, 2),
            (Protections::SHADOW_STACK, 4),
        ];
        (0xc000_0000, property_bits(protections, &bits))
    }

    fn table_scale(&self) -> u64 {
        4
    }

    fn needs_no_operand(&self, op: &Op) -> CheckResult {
        // An instruction counts from its own address if it reads differently at another.
        let word = first_word(&op.code)?;
        if let (Ok(here), Ok(there)) = (decode(word, 0), decode(word, 1 << 32)) {
            require!(
                here == there,
                "`{here}` counts from its own address, but has no operand"
            );
        }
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
        let (model, found) = (first_word(&op.code)?, word_at(file, span.address)?);
        let model = if sense == Sense::Opposite {
            opposite(model)
        } else {
            model
        };
        match (fixup.field, span.size) {
            (Field::None, 4) => same_outside(found, model, 0).map(|()| FieldValue::Nothing),
            (Field::TableWidth, 4) => table_load(found, model),
            (Field::A64(field), 4) => read(file, field, model, span.address),
            (Field::A64(field), 8) if op.flow == Flow::Branch => {
                let skips = read(file, field, opposite(model), span.address)?
                    == FieldValue::Destination(span.end());
                require!(skips, "its short branch does not skip its jump");
                jump_at(file, span.address + 4).map(FieldValue::Destination)
            }
            (Field::A64(field @ (Own::Adr | Own::Relative19)), 8 | 12) => {
                far_address(file, field, model, span)
            }
            (field, size) => Err(format!("no form of {field:?} has {size} bytes").into()),
        }
    }

    fn field(
        &self,
        file: &LoadedFile,
        field: Field,
        original: &[u8],
        address: u64,
    ) -> CheckResult<(FieldValue, u64)> {
        let Field::A64(field) = field else {
            return Err(format!("{field:?} is not a field of AArch64").into());
        };
        Ok((
            read(file, field, first_word(original)?, address)?,
            u32::MAX.into(),
        ))
    }

    fn jump(&self, file: &LoadedFile, _: InstSet, span: Span) -> CheckResult<FieldValue> {
        require!(span.size == 4, "its jump has {} bytes", span.size);
        jump_at(file, span.address).map(FieldValue::Destination)
    }

    fn no_op(&self, file: &LoadedFile, _: InstSet, address: u64) -> Option<u64> {
        (word_at(file, address).ok()? == NOP).then_some(4)
    }

    fn thunk(&self, file: &LoadedFile, address: u64) -> CheckResult<u64> {
        jump_at(file, address)
    }

    /// Follows the two registers that a PLT entry may change.
    fn stub(&self, file: &LoadedFile, mut address: u64, _: Option<u64>) -> CheckResult<u64> {
        let (mut x16, mut slot) = (None, None);
        for _ in 0..8 {
            let found = at(file, address)?;
            address += 4;
            match (
                found.mnemonic.as_str(),
                found.split_number(),
                split_load(&found),
            ) {
                ("bti", ..) => {}
                ("b", Ok((_, onward)), _) => address = onward,
                ("adrp" | "adr", Ok(("x16", value)), _) => x16 = Some(value),
                ("add", Ok(("x16, x16", added)), _) => {
                    x16 = x16.map(|value| value.wrapping_add(added))
                }
                ("ldr", Ok(("x17", literal)), _) => slot = Some(literal),
                ("ldr", _, Some(("x17", "x16", offset))) => {
                    slot = x16.map(|value| value.wrapping_add(offset))
                }
                ("br", ..) if found.operands == "x17" => {
                    let slot = slot.ok_or("it jumps through no slot")?;
                    // The lazy binder finds the slot through x16. Other slots are empty until they
                    // are bound.
                    require!(
                        x16 == Some(slot) || file.pointer(slot)? == 0,
                        "it does not tell the binder its slot"
                    );
                    return Ok(slot);
                }
                _ => return Err(format!("it has `{found}`").into()),
            }
        }
        Err("it does not jump".into())
    }
}
