//! Each machine's instructions, as the second decoder reads them.

mod aarch64;
mod arm;
mod x86;

use capstone::Capstone;
use sotrim_cfg::Protections;
use sotrim_emit::Span;
use sotrim_isa::{Arch, Field, Fixup, InstSet, Op};

use crate::file::CheckResult;
use crate::file::loaded::LoadedFile;
use crate::file::relocations::RelocationMeaning;

pub fn of(arch: Arch) -> &'static dyn MachineReader {
    match arch {
        Arch::AArch64 => &aarch64::AArch64Reader,
        Arch::Arm => &arm::ArmReader,
        Arch::X86_64 => &x86::X86Reader { bits: 64 },
        Arch::I386 => &x86::X86Reader { bits: 32 },
    }
}

/// What a field says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldValue {
    Nothing,
    /// Where control goes, perhaps by way of thunks.
    Destination(u64),
    /// Control goes to the address in this slot.
    DestinationIn(u64),
    /// These bits of the operand. One that counts from its place is given as an address.
    Number {
        value: u64,
        mask: u64,
    },
    /// Sixteen bits of the operand from `shift` on, as a field at `place` has them.
    Half {
        value: u64,
        shift: u8,
        place: u64,
    },
    /// The size of a jump table's entry.
    Width(u8),
    /// That, and the table's own operand.
    Table(u8, u64),
}

impl FieldValue {
    pub fn whole(value: u64) -> FieldValue {
        FieldValue::Number {
            value,
            mask: u64::MAX,
        }
    }
}

/// How a branch's condition relates to the model's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sense {
    Same,
    Opposite,
}

pub trait MachineReader: Sync {
    /// `e_machine`
    fn number(&self) -> u16;

    fn relocation(&self, number: u32) -> Option<RelocationMeaning>;

    /// The addend of a TLS descriptor whose relocation has none.
    fn descriptor_addend(
        &self,
        file: &LoadedFile,
        address: u64,
        _symbol: usize,
    ) -> CheckResult<u64> {
        file.pointer(address + file.pointer_size())
    }

    /// The type of the GNU property that declares protections, and its value for these.
    fn protections(&self, protections: Protections) -> (u32, u32);

    /// What a scaled table's entries are multiplied by.
    fn table_scale(&self) -> u64;

    /// Fails if the instruction counts from its own address, so that moving it would change it.
    fn needs_no_operand(&self, op: &Op) -> CheckResult;

    /// Checks that the bytes are a form of `op`, which has no operand.
    fn without_operand(&self, file: &LoadedFile, op: &Op, span: Span) -> CheckResult {
        let bytes = file.at(span.address, span.size)?;
        require!(
            *bytes == *op.code,
            "its bytes are {bytes:02x?}, not {:?}",
            op.code
        );
        Ok(())
    }

    /// Checks that the bytes are a form of `op`, and reads their operand.
    fn operand(
        &self,
        file: &LoadedFile,
        op: &Op,
        fixup: Fixup,
        span: Span,
        sense: Sense,
    ) -> CheckResult<FieldValue>;

    /// Reads one of the machine's own fields in code that was not lifted, and gives the bits that
    /// are accounted for. `original` is the input's bytes from there on.
    fn field(
        &self,
        file: &LoadedFile,
        field: Field,
        original: &[u8],
        address: u64,
    ) -> CheckResult<(FieldValue, u64)>;

    /// Reads an unconditional jump.
    fn jump(&self, file: &LoadedFile, set: InstSet, span: Span) -> CheckResult<FieldValue>;

    /// The size of the no-op at `address`, if there is one.
    fn no_op(&self, file: &LoadedFile, set: InstSet, address: u64) -> Option<u64>;

    /// Where a thunk goes.
    fn thunk(&self, file: &LoadedFile, address: u64) -> CheckResult<u64>;

    /// The slot that a PLT entry jumps through.
    fn stub(&self, file: &LoadedFile, address: u64, got: Option<u64>) -> CheckResult<u64>;
}

/// One instruction in assembly syntax.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Listing {
    mnemonic: String,
    operands: String,
    size: u64,
}

impl Listing {
    fn new(decoder: &Capstone, bytes: &[u8], address: u64) -> CheckResult<Listing> {
        let decoded = decoder
            .disasm_count(bytes, address, 1)
            .map_err(|error| error.to_string())?;
        let first = decoded
            .first()
            .ok_or_else(|| format!("there is no instruction at {address:#x}"))?;
        let (mnemonic, operands) = (
            first.mnemonic().unwrap_or("").into(),
            first.op_str().unwrap_or("").into(),
        );
        Ok(Listing {
            mnemonic,
            operands,
            size: first.len() as u64,
        })
    }

    /// The operands before the last, and the last as a number.
    fn split_number(&self) -> CheckResult<(&str, u64)> {
        let (others, last) = self
            .operands
            .rsplit_once(", ")
            .unwrap_or(("", &self.operands));
        Ok((
            others,
            number(last).ok_or_else(|| format!("`{self}` does not end in a number"))?,
        ))
    }
}

impl std::fmt::Display for Listing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.mnemonic, self.operands)
    }
}

fn number(text: &str) -> Option<u64> {
    let text = text.strip_prefix('#').unwrap_or(text);
    let (negative, digits) = text
        .strip_prefix('-')
        .map_or((false, text), |digits| (true, digits));
    let size = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16))
        .ok()?;
    Some(if negative { size.wrapping_neg() } else { size })
}

/// The sum of the bits that go with the protections that are on.
fn property_bits(protections: Protections, bits: &[(Protections, u32)]) -> u32 {
    bits.iter()
        .filter(|(own, _)| protections.contains(*own))
        .map(|(_, bit)| bit)
        .sum()
}
