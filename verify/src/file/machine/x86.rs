//! x86, compared as assembly text, since an instruction's forms differ in more than their operand's
//! bytes.

use capstone::Capstone;
use capstone::arch::BuildsCapstone;
use capstone::arch::x86::ArchMode;
use goblin::elf::header::{EM_386, EM_X86_64};
use goblin::elf::reloc::*;
use sotrim_cfg::Protections;
use sotrim_emit::Span;
use sotrim_isa::{Base, Field, Fixup, Flow, InstSet, Op};

use super::{FieldValue, Listing, MachineReader, Sense, number, property_bits};
use crate::file::CheckResult;
use crate::file::loaded::LoadedFile;
use crate::file::relocations::RelocationMeaning;

pub struct X86Reader {
    pub bits: u32,
}

const OPPOSITES: [[&str; 2]; 8] = [
    ["jo", "jno"],
    ["jb", "jae"],
    ["je", "jne"],
    ["jbe", "ja"],
    ["js", "jns"],
    ["jp", "jnp"],
    ["jl", "jge"],
    ["jle", "jg"],
];

fn decoder(mode: ArchMode) -> Capstone {
    Capstone::new()
        .x86()
        .mode(mode)
        .build()
        .expect("capstone is built with x86")
}

thread_local! {
    static DECODERS: [Capstone; 2] = [ArchMode::Mode32, ArchMode::Mode64].map(decoder);
}

/// The mnemonic without its prefixes.
fn verb(listing: &Listing) -> &str {
    listing.mnemonic.rsplit(' ').next().unwrap_or_default()
}

/// The operands without the memory operand's displacement, and that.
fn split_displacement(listing: &Listing) -> CheckResult<(String, u64)> {
    let parts = listing
        .operands
        .split_once('[')
        .and_then(|(before, rest)| Some((before, rest.split_once(']')?)));
    let (before, (inside, after)) =
        parts.ok_or_else(|| format!("`{listing}` has no memory operand"))?;
    let inside = inside.replace(" - ", " + -");
    let (registers, last) = inside.rsplit_once(" + ").unwrap_or(("", &inside));
    let (registers, displacement) =
        number(last).map_or((inside.as_str(), 0), |number| (registers, number));
    Ok((format!("{before}[{registers}]{after}"), displacement))
}

/// A table load's whole destination register, its entry size, its address without the scale, and
/// the scale.
fn table_load(listing: &Listing) -> CheckResult<(&str, &str, String, u8)> {
    let parts = listing
        .operands
        .split_once(", ")
        .and_then(|(dst, source)| Some((dst, source.split_once(" ptr ")?)));
    let (dst, (size, address)) = parts.ok_or_else(|| format!("`{listing}` is not a load"))?;
    let whole = dst.strip_prefix(['e', 'r']).unwrap_or(dst);
    let whole = if whole.starts_with(|first: char| first.is_ascii_digit()) {
        whole.trim_end_matches('d')
    } else {
        whole
    };
    let address = address.trim_start_matches("ds:").trim_end_matches(']');
    let address = address
        .split(" + 0x")
        .flat_map(|part| part.split(" - "))
        .next()
        .unwrap_or(address);
    let scale = [2, 4, 8]
        .into_iter()
        .find(|scale| address.contains(&format!("*{scale}")))
        .unwrap_or(1);
    Ok((
        whole,
        size,
        address.replace(&format!("*{scale}"), ""),
        scale,
    ))
}

impl X86Reader {
    fn decode(&self, bytes: &[u8], address: u64) -> CheckResult<Listing> {
        DECODERS
            .with(|decoders| Listing::new(&decoders[usize::from(self.bits == 64)], bytes, address))
    }

    fn at(&self, file: &LoadedFile, address: u64) -> CheckResult<Listing> {
        self.decode(file.rest(address)?, address)
    }

    fn filling(&self, file: &LoadedFile, span: Span) -> CheckResult<Listing> {
        let listing = self.at(file, span.address)?;
        require!(
            listing.size == span.size,
            "`{listing}` does not fill its {} bytes",
            span.size
        );
        Ok(listing)
    }

    /// The slot of `call [rip + n]` or `jmp [rip + n]`.
    fn slot(listing: &Listing, address: u64) -> Option<u64> {
        let (shape, displacement) = split_displacement(listing).ok()?;
        (shape == "qword ptr [rip]").then(|| (address + listing.size).wrapping_add(displacement))
    }

    fn branch(
        &self,
        file: &LoadedFile,
        op: &Op,
        span: Span,
        sense: Sense,
    ) -> CheckResult<FieldValue> {
        let (model, found) = (
            self.decode(&op.code, span.address)?,
            self.at(file, span.address)?,
        );
        let same = match sense {
            Sense::Same => verb(&found) == verb(&model),
            Sense::Opposite => OPPOSITES.iter().any(|pair| {
                *pair == [verb(&found), verb(&model)] || *pair == [verb(&model), verb(&found)]
            }),
        };
        require!(
            same,
            "it is `{found}`, for the model's `{}` with the sense {sense:?}",
            model.mnemonic
        );
        if found.size == span.size {
            let slot = X86Reader::slot(&found, span.address).map(FieldValue::DestinationIn);
            return slot.map_or_else(|| Ok(FieldValue::Destination(found.split_number()?.1)), Ok);
        }
        // A branch with no long form goes to a long jump, which a short one otherwise skips.
        let skip = Span {
            address: span.address + found.size,
            size: 2,
        };
        let long = Span {
            address: skip.end(),
            size: 5,
        };
        require!(
            op.flow == Flow::Branch
                && long.end() == span.end()
                && found.split_number()?.1 == long.address
                && self.jump(file, op.set, skip)? == FieldValue::Destination(span.end()),
            "`{found}` does not fill its {} bytes",
            span.size
        );
        self.jump(file, op.set, long)
    }

    /// The model's `mov` stands for a call of a routine that sets the same register.
    fn got_routine(&self, file: &LoadedFile, op: &Op, span: Span) -> CheckResult<FieldValue> {
        let (model, found) = (
            self.decode(&op.code, span.address)?,
            self.filling(file, span)?,
        );
        require!(found.mnemonic == "call", "it is `{found}`, not a call");
        let routine = found.split_number()?.1;
        let pop = self.at(file, routine + self.at(file, routine)?.size)?;
        let same = pop.mnemonic == "pop" && model.operands.starts_with(&pop.operands);
        require!(same, "its routine has `{pop}`, for the model's `{model}`");
        Ok(FieldValue::whole(routine))
    }

    /// For an instruction that is newer than the decoder: the displacement is the four bytes after
    /// the first byte that could select an address without a base register, among those that the
    /// model has as zeros.
    fn undecoded(op: &Op, bytes: &[u8], span: Span) -> CheckResult<FieldValue> {
        let start = op
            .code
            .windows(5)
            .position(|window| window[0] & 0xc7 == 5 && window[1..] == [0; 4]);
        let start = start.ok_or("neither its form nor its displacement can be read")? + 1;
        let same = bytes.len() == op.code.len()
            && bytes[..start] == op.code[..start]
            && bytes[start + 4..] == op.code[start + 4..];
        require!(same, "its bytes are {bytes:02x?}, not {:?}", op.code);
        let displacement = i32::from_le_bytes(std::array::from_fn(|index| bytes[start + index]));
        Ok(FieldValue::whole(
            span.end().wrapping_add_signed(displacement.into()),
        ))
    }
}

impl MachineReader for X86Reader {
    fn number(&self) -> u16 {
        if self.bits == 64 { EM_X86_64 } else { EM_386 }
    }

    fn relocation(&self, number: u32) -> Option<RelocationMeaning> {
        Some(match (self.bits, number) {
            (64, R_X86_64_RELATIVE) | (32, R_386_RELATIVE) => RelocationMeaning::Relative,
            (64, R_X86_64_64) | (32, R_386_32) => RelocationMeaning::Address,
            (64, R_X86_64_GLOB_DAT) | (32, R_386_GLOB_DAT) => RelocationMeaning::GlobalData,
            (64, R_X86_64_JUMP_SLOT) | (32, R_386_JMP_SLOT) => RelocationMeaning::JumpSlot,
            (64, R_X86_64_COPY) | (32, R_386_COPY) => RelocationMeaning::Copy,
            (64, R_X86_64_IRELATIVE) | (32, R_386_IRELATIVE) => RelocationMeaning::Indirect,
            (64, R_X86_64_DTPMOD64) | (32, R_386_TLS_DTPMOD32) => RelocationMeaning::TlsModule,
            (64, R_X86_64_DTPOFF64) | (32, R_386_TLS_DTPOFF32) => RelocationMeaning::TlsBlockOffset,
            (64, R_X86_64_TPOFF64) | (32, R_386_TLS_TPOFF) => RelocationMeaning::TlsThreadOffset,
            (64, R_X86_64_TLSDESC) | (32, R_386_TLS_DESC) => RelocationMeaning::TlsDescriptor,
            _ => return None,
        })
    }

    fn protections(&self, protections: Protections) -> (u32, u32) {
        (
            0xc000_0002,
            property_bits(
                protections,
                &[
                    (Protections::BRANCH_TARGETS, 1),
                    (Protections::SHADOW_STACK, 2),
                ],
            ),
        )
    }

    fn table_scale(&self) -> u64 {
        1
    }

    fn needs_no_operand(&self, op: &Op) -> CheckResult {
        // The decoder is older than some instructions, and has no opinion on those.
        let Ok(listing) = self.decode(&op.code, 0) else {
            return Ok(());
        };
        let jumps = verb(&listing).starts_with('j')
            || verb(&listing).starts_with("loop")
            || verb(&listing) == "call";
        let relative =
            listing.operands.contains("[rip") || jumps && number(&listing.operands).is_some();
        require!(
            !relative,
            "`{listing}` counts from its own address, but has no operand"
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
        if op.flow.is_direct() {
            return self.branch(file, op, span, sense);
        }
        if fixup.field == Field::X86(sotrim_isa::x86::Field::GotRoutine) {
            return self.got_routine(file, op, span);
        }
        let Ok(model) = self.decode(&op.code, span.address) else {
            return X86Reader::undecoded(op, file.at(span.address, span.size)?, span);
        };
        let found = self.filling(file, span)?;
        let low = |value| FieldValue::Number {
            value,
            mask: if verb(&found) == "movabs" {
                u64::MAX
            } else {
                u32::MAX.into()
            },
        };
        let (same, shown) = match fixup.field {
            Field::None => (found == model, FieldValue::Nothing),
            Field::TableWidth => {
                let ((dst, size, address, scale), wanted) =
                    (table_load(&found)?, table_load(&model)?);
                let distance = split_displacement(&found)?.1;
                let loads = matches!(
                    (verb(&found), size, scale),
                    ("movzx", "byte", 1) | ("movzx", "word", 2) | ("mov", "dword", 4)
                );
                require!(
                    loads && (dst, &address) == (wanted.0, &wanted.2),
                    "it is `{found}`, not a form of `{model}`"
                );
                return Ok(if fixup.base == Base::Got {
                    FieldValue::Table(scale, distance)
                } else {
                    FieldValue::Width(scale)
                });
            }
            Field::Word(_) => {
                let (shape, displacement) = split_displacement(&found)?;
                let relative = shape.contains("[rip]");
                require!(
                    relative == (fixup.base == Base::Place),
                    "`{found}` counts from the wrong place"
                );
                let shown = if relative {
                    FieldValue::whole(span.end().wrapping_add(displacement))
                } else {
                    low(displacement)
                };
                (shape == split_displacement(&model)?.0, shown)
            }
            _ => {
                let (others, immediate) = found.split_number()?;
                (others == model.split_number()?.0, low(immediate))
            }
        };
        require!(
            same && found.mnemonic == model.mnemonic,
            "it is `{found}`, not a form of `{model}`"
        );
        Ok(shown)
    }

    fn field(
        &self,
        _: &LoadedFile,
        field: Field,
        _: &[u8],
        _: u64,
    ) -> CheckResult<(FieldValue, u64)> {
        Err(format!("{field:?} is a field of decoded instructions only").into())
    }

    fn jump(&self, file: &LoadedFile, _: InstSet, span: Span) -> CheckResult<FieldValue> {
        let found = self.filling(file, span)?;
        require!(
            found.mnemonic == "jmp",
            "it has `{found}` in place of a jump"
        );
        Ok(FieldValue::Destination(found.split_number()?.1))
    }

    fn no_op(&self, file: &LoadedFile, _: InstSet, address: u64) -> Option<u64> {
        self.at(file, address)
            .ok()
            .filter(|found| found.mnemonic == "nop")
            .map(|found| found.size)
    }

    fn thunk(&self, _: &LoadedFile, _: u64) -> CheckResult<u64> {
        Err("x86 needs no thunks".into())
    }

    fn stub(&self, file: &LoadedFile, mut address: u64, got: Option<u64>) -> CheckResult<u64> {
        let mut found = self.at(file, address)?;
        if found.mnemonic.starts_with("endbr") {
            address += found.size;
            found = self.at(file, address)?;
        }
        require!(verb(&found) == "jmp", "it starts with `{found}`");
        let (shape, displacement) = split_displacement(&found)?;
        let from_got = if shape == "dword ptr [ebx]" {
            got.map(|got| got.wrapping_add(displacement))
        } else {
            None
        };
        Ok(X86Reader::slot(&found, address)
            .or(from_got)
            .ok_or_else(|| format!("`{found}` uses no slot"))?
            & file.pointer_mask())
    }
}
