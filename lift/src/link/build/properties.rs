//! Merges the objects' GNU properties, each by the rule that the ABI gives its type.

use std::collections::BTreeSet;

use sotrim_cfg::{Program, Protections};
use sotrim_elf::encoding::little_endian;
use sotrim_isa::{Arch, PropertyRule};

use super::unit::IndexedObject;
use crate::link::read::properties::{AARCH64_FEATURES, AARCH64_POINTER_AUTHENTICATION, Properties};
use crate::link::{Error, Feature, InputFault, Options, Severity};

const NEEDED: u32 = 0xb000_8000;
const INDIRECT_EXTERN_ACCESS: u32 = 1;
const X86_FEATURES: u32 = 0xc000_0002;
const X86_LEVELS_NEEDED: u32 = 0xc000_8002;

fn rule(arch: Arch, kind: u32) -> Option<PropertyRule> {
    const STACK_SIZE: u32 = 1;
    const NO_COPY_ON_PROTECTED: u32 = 2;
    const MEMORY_SEAL: u32 = 3;

    Some(match kind {
        STACK_SIZE => PropertyRule::Largest,
        NO_COPY_ON_PROTECTED => PropertyRule::Same,
        MEMORY_SEAL => PropertyRule::Ignored,
        0xb000_0000..=0xb000_7fff => PropertyRule::And,
        0xb000_8000..=0xb000_ffff => PropertyRule::Or,
        _ => {
            arch.object_format()
                .property_rules
                .iter()
                .find(|(kinds, _)| kinds.contains(&kind))?
                .1
        }
    })
}

impl Feature {
    /// Its name, and its property and bit.
    fn describe(self) -> (&'static str, u32, u32) {
        match self {
            Feature::Ibt => ("IBT", X86_FEATURES, 1),
            Feature::Shstk => ("SHSTK", X86_FEATURES, 2),
            Feature::LamU48 => ("LAM_U48", X86_FEATURES, 4),
            Feature::LamU57 => ("LAM_U57", X86_FEATURES, 8),
            Feature::Bti => ("BTI", AARCH64_FEATURES, 1),
            Feature::Gcs => ("GCS", AARCH64_FEATURES, 4),
        }
    }
}

fn bits(properties: &Properties, kind: u32) -> u32 {
    properties
        .get(&kind)
        .map_or(0, |value| little_endian(value) as u32)
}

/// A property with no bits is left out.
fn change(properties: &mut Properties, kind: u32, change: impl Fn(u32) -> u32) {
    match change(bits(properties, kind)) {
        0 => properties.remove(&kind),
        bits => properties.insert(kind, bits.to_le_bytes().to_vec()),
    };
}

/// Sets the program's properties and protections, and returns the warnings.
pub(super) fn merge(
    units: &[IndexedObject<'_>],
    options: &Options,
    program: &mut Program,
) -> Result<Vec<String>, Error> {
    let mut warnings = Vec::new();
    let mut merged = of_objects(program.arch, units, &mut warnings)?;
    apply_options(program.arch, units, options, &mut merged, &mut warnings)?;

    let features = &program.arch.object_format().features;
    for (protection, bit) in [
        (Protections::BRANCH_TARGETS, features.branch_targets),
        (Protections::SIGNED_RETURNS, features.signed_returns),
        (Protections::SHADOW_STACK, features.shadow_stack),
    ] {
        program
            .protections
            .set(protection, bits(&merged, features.property) & bit != 0);
        change(&mut merged, features.property, |bits| bits & !bit);
    }
    program.interface.properties = merged;
    Ok(warnings)
}

fn of_objects(
    arch: Arch,
    units: &[IndexedObject<'_>],
    warnings: &mut Vec<String>,
) -> Result<Properties, Error> {
    let kinds: BTreeSet<u32> = units
        .iter()
        .flat_map(|unit| unit.object.properties.keys().copied())
        .collect();
    let mut merged = Properties::new();
    for kind in kinds {
        let stated: Vec<_> = units
            .iter()
            .filter_map(|unit| Some((&unit.file.name, unit.object.properties.get(&kind)?)))
            .collect();
        let (first_file, first) = stated[0];
        let all_bits = || units.iter().map(|unit| bits(&unit.object.properties, kind));
        let (common, any) = (
            all_bits().fold(!0, |a, b| a & b),
            all_bits().fold(0, |a, b| a | b),
        );
        match rule(arch, kind) {
            Some(PropertyRule::And) => change(&mut merged, kind, |_| common),
            Some(PropertyRule::Or) => change(&mut merged, kind, |_| any),
            Some(PropertyRule::OrIfAll) if stated.len() == units.len() => {
                merged.insert(kind, any.to_le_bytes().to_vec());
            }
            Some(PropertyRule::OrIfAll | PropertyRule::Ignored) => {}
            Some(PropertyRule::Largest) => {
                let largest = stated
                    .iter()
                    .map(|&(_, value)| value)
                    .max_by_key(|value| little_endian(value));
                merged.insert(kind, largest.unwrap_or(first).clone());
            }
            Some(PropertyRule::Same) => {
                if let Some((file, _)) = stated.iter().find(|(_, value)| *value != first) {
                    let what = match kind {
                        AARCH64_POINTER_AUTHENTICATION => {
                            "scheme of pointer authentication".to_owned()
                        }
                        _ => format!("GNU property {kind:#x}"),
                    };
                    return Err(InputFault::Unsupported(format!(
                        "its {what} differs from that of {first_file}"
                    ))
                    .in_file(file));
                }
                merged.insert(kind, first.clone());
            }
            None => warnings.push(format!(
                "{first_file}: its GNU property {kind:#x} is unknown, and is left out"
            )),
        }
    }
    Ok(merged)
}

fn apply_options(
    arch: Arch,
    units: &[IndexedObject<'_>],
    options: &Options,
    merged: &mut Properties,
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let own_features = arch.object_format().features.property;
    let foreign = |name: &str| Error::Option {
        option: format!("-z options for {name}"),
        cause: format!("{arch} has no {name}"),
    };
    let mut errors = Vec::new();
    for (feature, request) in &options.features {
        let (name, kind, bit) = feature.describe();
        if kind != own_features {
            if request.declared == Some(true) || request.report != Severity::None {
                return Err(foreign(name));
            }
            continue;
        }
        for unit in units
            .iter()
            .filter(|unit| bits(&unit.object.properties, kind) & bit == 0)
        {
            let error = InputFault::Unsupported(format!("it is not marked as fit for {name}"))
                .in_file(&unit.file.name);
            match request.report {
                Severity::None => {}
                Severity::Warning => warnings.push(error.to_string()),
                Severity::Error => errors.push(error),
            }
        }
        if let Some(is_declared) = request.declared {
            change(merged, kind, |bits| {
                if is_declared { bits | bit } else { bits & !bit }
            });
        }
    }
    if options.x86_levels != 0 {
        if own_features != X86_FEATURES {
            return Err(foreign("x86-64 levels"));
        }
        change(merged, X86_LEVELS_NEEDED, |bits| bits | options.x86_levels);
    }
    if options.indirect_extern_access {
        change(merged, NEEDED, |bits| bits | INDIRECT_EXTERN_ACCESS);
    }
    Error::check(errors)
}
