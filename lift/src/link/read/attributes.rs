//! ARM's build attributes: which processor the inputs need, and how they pass floating-point
//! values.

use object::read::elf::AttributesSection;
use object::{LittleEndian, elf};

use super::object::ObjectFile;
use super::{InputFile, LittleElf32};
use crate::link::{Error, InputFault};

const CPU_ARCH: u64 = 6;
const CPU_PROFILE: u64 = 7;
const FLOAT_NUMBER_MODEL: u64 = 23;
const FLOAT_ARGUMENTS: u64 = 28;
const OPTIMISATION_GOALS: u64 = 30;
const COMPATIBILITY: u64 = 32;

const SOFT_FLOAT_FLAG: u32 = 0x200;
const HARD_FLOAT_FLAG: u32 = 0x400;

#[derive(Clone, Copy, PartialEq, Eq)]
enum FloatAbi {
    Soft,
    Hard,
}

impl FloatAbi {
    fn describe(self) -> &'static str {
        match self {
            FloatAbi::Soft => "core registers (-mfloat-abi=soft or softfp)",
            FloatAbi::Hard => "VFP registers (-mfloat-abi=hard)",
        }
    }
}

/// The numbers that describe the whole file.
struct ArmAttributes(Vec<(u64, u64)>);

impl ArmAttributes {
    fn of(object: &ObjectFile<'_>) -> Result<ArmAttributes, InputFault> {
        let sections = object
            .sections
            .iter()
            .filter(|section| section.kind == elf::SHT_ARM_ATTRIBUTES);
        ArmAttributes::parse(sections.map(|section| section.bytes))
    }

    fn parse<'a>(sections: impl Iterator<Item = &'a [u8]>) -> Result<ArmAttributes, InputFault> {
        let mut numbers = Vec::new();
        for bytes in sections {
            for vendor in
                AttributesSection::<LittleElf32>::new(LittleEndian, bytes)?.subsections()?
            {
                let vendor = vendor?;
                if vendor.vendor() != b"aeabi" {
                    continue;
                }
                for scope in vendor.subsubsections() {
                    let scope = scope?;
                    if scope.tag() != elf::Tag_File {
                        continue;
                    }
                    let mut reader = scope.attributes();
                    while let Some(tag) = reader.read_tag()? {
                        let is_text = matches!(tag, 4 | 5) || (tag > COMPATIBILITY && tag % 2 == 1);
                        if !is_text {
                            numbers.push((tag, reader.read_integer()?));
                        }
                        if is_text || tag == COMPATIBILITY {
                            reader.read_string()?;
                        }
                    }
                }
            }
        }
        Ok(ArmAttributes(numbers))
    }

    fn get(&self, tag: u64) -> Option<u64> {
        self.0.iter().find(|pair| pair.0 == tag).map(|pair| pair.1)
    }

    /// Assembly, and code that uses no floating point, goes with either.
    fn float_abi(&self) -> Option<FloatAbi> {
        match self.get(FLOAT_ARGUMENTS).unwrap_or(0) {
            1 => Some(FloatAbi::Hard),
            0 if self.get(FLOAT_NUMBER_MODEL).is_some_and(|model| model != 0) => {
                Some(FloatAbi::Soft)
            }
            _ => None,
        }
    }

    /// Whether the processor has both Thumb-2 and ARM state, if the file says.
    fn has_thumb2(&self) -> Option<bool> {
        let is_microcontroller = self.get(CPU_PROFILE) == Some(b'M'.into());
        // ARMv6T2, ARMv7, and the A and R profiles of ARMv8 and ARMv9.
        self.get(CPU_ARCH)
            .map(|arch| matches!(arch, 8 | 10 | 14 | 15 | 18..=20 | 22..) && !is_microcontroller)
    }
}

/// Whether these sections say that the processor has all the instructions that sotrim writes.
pub(crate) fn allow_thumb2<'a>(sections: impl Iterator<Item = &'a [u8]>) -> bool {
    ArmAttributes::parse(sections).is_ok_and(|attributes| attributes.has_thumb2() == Some(true))
}

/// Compilers say what they optimised for, and assemblers do not.
pub(super) fn shows_compiler(object: &ObjectFile<'_>) -> bool {
    ArmAttributes::of(object).is_ok_and(|attributes| attributes.get(OPTIMISATION_GOALS).is_some())
}

/// The attributes that stand for the whole library: a compiler's, which are complete, for the
/// newest processor.
pub(crate) fn representative<'a>(
    objects: impl DoubleEndedIterator<Item = &'a ObjectFile<'a>>,
) -> Option<&'a [u8]> {
    let merit = |object: &&ObjectFile<'_>| {
        let attributes = ArmAttributes::of(object).ok()?;
        Some((
            attributes.get(OPTIMISATION_GOALS).is_some(),
            attributes.has_thumb2(),
            attributes.get(CPU_ARCH),
        ))
    };
    let best = objects.rev().max_by_key(merit)?;
    best.sections
        .iter()
        .find(|section| section.kind == elf::SHT_ARM_ATTRIBUTES)
        .map(|section| section.bytes)
}

/// Checks that the objects go together, and gives what they add to the header's flags.
pub(crate) fn header_flags<'a>(
    files: impl Iterator<Item = &'a InputFile<'a>>,
) -> Result<u32, Error> {
    let mut float: Option<(FloatAbi, &str)> = None;
    let (mut too_old, mut new_enough) = (None, false);
    for (file, object) in files.filter_map(|file| Some((file, file.object()?))) {
        let attributes = ArmAttributes::of(object).map_err(|fault| fault.in_file(&file.name))?;
        if let Some(own) = attributes.float_abi() {
            let (abi, other) = *float.get_or_insert((own, &file.name));
            if abi != own {
                let (own, abi) = (own.describe(), abi.describe());
                let cause = format!(
                    "it passes floating-point values in {own}, but {other} passes them in {abi}"
                );
                return Err(InputFault::Unsupported(cause).in_file(&file.name));
            }
        }
        match attributes.has_thumb2() {
            Some(true) => new_enough = true,
            Some(false) => too_old = too_old.or(Some(file)),
            None => {}
        }
    }
    // One newer object makes the whole library need the newer processor.
    if let Some(file) = too_old
        && !new_enough
    {
        let cause = "it is for a processor without Thumb-2 or ARM state; build it with -march=armv7-a or later";
        return Err(InputFault::Unsupported(cause.to_owned()).in_file(&file.name));
    }
    Ok(float.map_or(0, |(abi, _)| {
        if abi == FloatAbi::Hard {
            HARD_FLOAT_FLAG
        } else {
            SOFT_FLOAT_FLAG
        }
    }))
}
