//! What a compiler's own libraries and start files would add to a link, and adapters for bionic, as
//! LLVM's text.

use crate::lower::Device;
use crate::target::{Port, RuntimeHelpers};

/// Templates for integers of the type `iN`, whose halves have the type `iH`.
const DIVISION: &str = include_str!("../runtime/division.ll");
const GENERIC: &str = include_str!("../runtime/generic.ll");
const SHIFTS: &str = include_str!("../runtime/shifts.ll");

fn instance(template: &str, bits: u32) -> String {
    let suffix = if bits == 128 { "ti" } else { "di" };
    template
        .replace("iN", &format!("i{bits}"))
        .replace("iH", &format!("i{}", bits / 2))
        .replace("MODE", suffix)
}

/// The template for `float` and for `double`. `NARROW` makes either from a `double`.
fn for_each_real(template: &str) -> String {
    let instance = |(name, mode, narrow)| {
        template
            .replace("FLOAT", name)
            .replace("MODE", mode)
            .replace("NARROW", narrow)
    };
    [("float", "sf", "fptrunc"), ("double", "df", "bitcast")]
        .map(instance)
        .join("\n")
}

pub fn source(device: &Device, registers_handlers: bool) -> String {
    let mut parts = vec![format!("target triple = {:?}", device.target.llvm_triple())];
    parts.push(for_each_real(include_str!("../runtime/power.ll")));
    match Port::of(device.target.machine).helpers {
        RuntimeHelpers::Int128 => {
            parts.extend([DIVISION, GENERIC, SHIFTS].map(|template| instance(template, 128)));
            parts.push(for_each_real(include_str!("../runtime/conversions.ll")));
        }
        RuntimeHelpers::Int64 => {
            parts.extend([DIVISION, GENERIC, SHIFTS].map(|template| instance(template, 64)));
            parts.push(include_str!("../runtime/x87.ll").into());
        }
        RuntimeHelpers::Mips => {
            parts.extend([DIVISION, GENERIC, SHIFTS].map(|template| instance(template, 64)));
            parts.push(include_str!("../runtime/mips.ll").into());
        }
        RuntimeHelpers::Aeabi => {
            // Narrower division would call these very functions.
            parts.push(instance(DIVISION, 32).replace("%is_narrow,", "false,"));
            parts.extend([
                instance(DIVISION, 64),
                include_str!("../runtime/arm.ll").into(),
            ]);
        }
    }
    match (device.target.android, device.target.is_wide()) {
        (Some(_), true) => parts.push(include_str!("../runtime/bionic64.ll").into()),
        (Some(_), false) => parts.push(include_str!("../runtime/bionic32.ll").into()),
        (None, _) => {}
    }
    if registers_handlers {
        parts.push(include_str!("../runtime/start.ll").into());
    }
    let (cpu, features) = (&device.cpu, &device.features);
    parts.push(format!(
        r#"attributes #0 = {{ nounwind optsize uwtable "target-cpu"={cpu:?} "target-features"={features:?} }}"#
    ));
    parts.push(r#"!llvm.module.flags = !{!0} !0 = !{i32 8, !"PIC Level", i32 2}"#.into());
    parts.join("\n")
}
