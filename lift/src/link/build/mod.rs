//! Builds the program from the resolved inputs. All its code is opaque, so it can be written out as
//! it is.

mod bind;
mod copies;
mod data;
mod debug;
mod identity;
mod live;
mod location;
mod numbering;
mod properties;
mod symbols;
mod unit;
mod unloaded;

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_cfg::{DebugObject, Input, Program, Protections};
use sotrim_isa::BuildAttributes;

use crate::link::Error;
use crate::link::error::InputFault;
use crate::link::read::attributes;
use crate::link::resolve::Resolver;
use data::Converter;
use identity::Identities;
use location::ResolvedInputs;
use numbering::DataNumbering;
use unit::IndexedObject;

pub(crate) struct Built {
    pub program: Program,
    pub debug_info: Vec<DebugObject>,
    pub warnings: Vec<String>,
}

pub(crate) fn build(link: &Resolver<'_>) -> Result<Built, Error> {
    let (files, first_compiled) = (&link.files, link.first_compiled);
    let units = link.objects.par_iter().map(|loaded| {
        let file = &files[loaded.file];
        IndexedObject::new(file, loaded, loaded.file >= first_compiled)
            .map_err(|fault| fault.in_file(&file.name))
    });
    // Collecting twice reports the first error in the order of the inputs, whichever thread meets
    // one first.
    let units = units
        .collect::<Vec<_>>()
        .into_iter()
        .collect::<Result<_, _>>()?;
    let inputs = ResolvedInputs {
        options: link.options,
        units,
        globals: &link.globals,
        export_statuses: &link.export_statuses,
    };
    let routines =
        [link.init, link.fini, link.entry].map(|id| id.map(|id| link.globals.canonical(id)));
    let entries: Vec<_> = routines.into_iter().flatten().collect();
    let live = live::mark(&inputs, &link.roots, &entries)?;

    let mut program = Program::new(link.arch);
    let numbering = DataNumbering::new(&inputs, &live, &mut program)?;
    program.inputs = inputs
        .units
        .iter()
        .map(|unit| Input {
            name: unit.file.name.clone(),
        })
        .collect();
    let mut warnings = properties::merge(&inputs.units, link.options, &mut program)?;
    let is_execute_only =
        !inputs.units.is_empty() && inputs.units.iter().all(|unit| unit.object.is_execute_only);
    program
        .protections
        .set(Protections::EXECUTE_ONLY, is_execute_only);
    let has_aeabi_attributes = link.arch.object_format().attributes == Some(BuildAttributes::Aeabi);
    if link.arch.machine().mixed_code.is_some() {
        refuse_execute_only(&inputs, &mut program)?;
    }
    if has_aeabi_attributes {
        program.interface.header_flags =
            attributes::header_flags(inputs.units.iter().map(|unit| unit.file))?;
    }
    program.interface.versions = link.policy.versions();
    let interface = &mut program.interface;
    [interface.init, interface.fini, interface.entry] =
        routines.map(|id| numbering.direct(inputs.global_place(id?)));
    interface.interpreter = (link.options.executable.as_ref()).map(|it| it.interpreter.clone());

    let converter = Converter {
        arch: link.arch,
        files,
        inputs: &inputs,
        live: &live,
        numbering: &numbering,
        symbols: symbols::add_symbols(link, &inputs, &live, &numbering, &mut program),
        identities: Identities::new(&inputs),
    };
    let converted: Vec<_> = numbering
        .sources
        .par_iter()
        .map(|&source| converter.data(source))
        .collect();
    let (mut errors, mut reported) = (Vec::new(), FxHashSet::default());
    for result in converted {
        match result {
            Ok(data) => {
                program.data.push(data);
            }
            Err(found) => {
                for error in found {
                    // Only the first bad reference to each symbol is reported.
                    if let Error::Undefined { symbol, .. } | Error::Relocation { symbol, .. } =
                        &error
                        && !reported.insert(symbol.clone())
                    {
                        continue;
                    }
                    errors.push(error);
                }
            }
        }
    }
    Error::check(errors)?;
    if link.options.executable.is_some() {
        copies::add(link, &converter.symbols, &mut program)?;
    }

    unloaded::add_comment(&mut program);
    if has_aeabi_attributes
        && let Some(bytes) = attributes::representative(inputs.units.iter().map(|unit| unit.object))
    {
        unloaded::add(
            &mut program,
            ".ARM.attributes",
            object::elf::SHT_ARM_ATTRIBUTES,
            bytes,
        );
    }
    warnings.extend(symbols::undefined_warnings(link, &live));
    let mut debug_info = Vec::new();
    for read in debug::read(&inputs, &numbering) {
        match read {
            Ok(object) => debug_info.push(object),
            Err(warning) => warnings.push(warning),
        }
    }
    Ok(Built {
        program,
        debug_info,
        warnings,
    })
}

/// The writer puts literal pools among ARM code, in the PLT too, so that code must stay readable.
fn refuse_execute_only(inputs: &ResolvedInputs<'_>, program: &mut Program) -> Result<(), Error> {
    match inputs.units.iter().find(|unit| {
        unit.object
            .sections
            .iter()
            .any(|section| section.holds_code())
    }) {
        Some(unit) if program.protections.contains(Protections::EXECUTE_ONLY) => Err(
            InputFault::Unsupported("execute-only code is not supported on ARM".into())
                .in_file(&unit.file.name),
        ),
        _ => {
            program.protections.remove(Protections::EXECUTE_ONLY);
            Ok(())
        }
    }
}
