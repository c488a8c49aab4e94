//! Takes a library's code through the linker's lifting and passes.

use object::elf;
use sotrim_cfg::{Cases, Marks, Program};
use sotrim_isa::{Arch, Flow};
use sotrim_passes::{Effort, Pass};

use crate::recover::code::{self, Recovery};
use crate::recover::error::{Attempt, Bug, obstacle, require};
use crate::recover::exports::Exports;
use crate::recover::image::Part;
use crate::recover::model::{CodeIs, Model};
use crate::recover::read::Library;
use crate::recover::{Depth, OpaqueCode, Options, Outcome, Report, Shrunk, output};

/// All passes take minutes on more code than this, so it gets the fast effort.
const MOST_THOROUGH_BYTES: u64 = 4 << 20;

pub fn shrink(library: &Library, options: &Options) -> Attempt<Shrunk> {
    require!(matches!(library.arch, Arch::AArch64 | Arch::X86_64), "sotrim lifts no linked {} code", library.arch);
    output::tags(library, CodeIs::Lifted)?;
    output::segments(library, CodeIs::Lifted)?;
    let exports = Exports::new(library, options.keep_only.as_ref(), true);
    let (mut model, recovery) = code::recover(library, &exports)?;

    let lifted = crate::code::lift_recovered(&mut model.program, &recovery.hints);
    model.fix_parts();
    distrust_conventions(&mut model.program);
    let opaque_bytes = lifted.code_bytes - lifted.lifted_bytes;
    compact(&mut model.program, options, lifted.code_bytes)?;
    let opaque = pin(&mut model, &recovery)?;

    let code_bytes: u64 = library.sections.iter().filter(|it| it.is_code()).map(|it| it.size).sum();
    let notes = std::mem::take(&mut model.notes);
    let report = Report {
        outcome: Outcome::Lifted,
        lifted_bytes: code_bytes - opaque_bytes,
        opaque,
        notes,
        ..Report::default()
    };
    output::write(model, options.loader, report)
}

/// Nothing tells assembly that has unwind data from compiled code, and the call of a TLS descriptor has lost its mark.
/// Either may pass values through a pointer in any register.
fn distrust_conventions(program: &mut Program) {
    for block in program.blocks.values_mut() {
        let is_dispatch = matches!(block.cases, Cases::Table(_));
        for inst in &mut block.insts {
            if inst.op.flow == Flow::CallIndirect || (inst.op.flow == Flow::JumpIndirect && !is_dispatch) {
                inst.marks |= Marks::PRIVATE_CONVENTION;
            }
        }
    }
}

fn compact(program: &mut Program, options: &Options, code_bytes: u64) -> Result<(), Bug> {
    let verify = |stage: &'static str, program: &Program| match options.verify {
        true => sotrim_cfg::verify(program).map_err(|fault| Bug::Verify { stage, fault: fault.to_string() }),
        false => Ok(()),
    };
    verify("lift", program)?;
    let mut passes = options.passes.clone();
    // This pass takes a page that no instruction names for dead, and most uses of a page are not recovered.
    passes.disabled.extend((program.arch == Arch::AArch64).then_some(Pass::Addresses));
    if code_bytes > MOST_THOROUGH_BYTES {
        passes.effort = Effort::Fast;
    }
    let observe = &mut |step: sotrim_passes::Step, program: &Program| verify(step.pass.name(), program);
    match options.depth {
        Depth::Full => sotrim_passes::run(program, &passes, observe),
        _ => sotrim_passes::run_only(program, &passes, &[Pass::Unreachable], observe),
    }
}

/// Makes the opaque code that may depend on its distance from the data a part of the image. Lists all opaque code.
fn pin(model: &mut Model, recovery: &Recovery) -> Attempt<Vec<OpaqueCode>> {
    let mut listed = Vec::new();
    for &id in &model.program.data_order {
        let data = &model.program.data[id];
        let Some(opaque) = &data.opaque else { continue };
        let address = u64::from(opaque.origin.0);
        let range = address..address + data.contents.size();
        let hold = recovery.hold(&range);
        let (pinned, reason) = (hold.is_some_and(|hold| hold.pins), hold.map_or(&*opaque.reason, |hold| hold.reason));
        let (name, bytes) = (data.name.to_string(), data.contents.size());
        listed.push(OpaqueCode { address, name, bytes, reason: reason.into(), pinned });
        if pinned {
            // The writer mends the erratum only in the code that it lays out.
            if recovery.unmended.iter().any(|site| range.contains(site)) {
                return Err(obstacle(format!(
                    "the code at {address:#x} cannot move, and has a fix of a Cortex-A53 erratum"
                )));
            }
            let (kind, flags) = (elf::SHT_PROGBITS, elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0);
            model.parts.push((Part { name: b".text.pinned", kind, flags, range, align: 1, takes_memory: true }, id));
        }
    }
    Ok(listed)
}
