//! Whether `--loader` describes the root. Tables that are packed for another loader leave a root
//! that cannot start.

use sotrim_elf::{Family, GLIBC_RELR_VERSION, Loader};

use crate::Error;
use crate::module::{ElfModule, Modules};
use crate::tree::Tree;

pub fn check(tree: &Tree, modules: &Modules, loader: Loader) -> Result<(), Error> {
    let refuse = |module: &ElfModule, fault| {
        Err(Error::Loader {
            loader,
            path: tree.full_path(module.file),
            fault,
        })
    };
    if let Some((family, example)) = main_family(modules, loader.family())
        && family != loader.family()
    {
        return refuse(example, format!("is for {family}, as is most of the root"));
    }
    if loader.relr().is_some() && loader.relr_needs_version() {
        let is_old_libc = |module: &&ElfModule| {
            module.soname.as_deref() == Some(b"libc.so.6")
                && !module
                    .interface
                    .versions
                    .iter()
                    .any(|version| version == GLIBC_RELR_VERSION.as_bytes())
        };
        if let Some(libc) = modules.iter().map(|(_, module)| module).find(is_old_libc) {
            return refuse(libc, "is older than glibc 2.36".into());
        }
    }
    Ok(())
}

/// The family of most programs, or without any of most libraries, and one of them. A tie goes to
/// `preferred`.
fn main_family(modules: &Modules, preferred: Family) -> Option<(Family, &ElfModule)> {
    let judged = modules
        .iter()
        .filter_map(|(_, module)| Some((module.family?, module)));
    let (programs, libraries): (Vec<_>, Vec<_>) = judged.partition(|(_, module)| module.is_program);
    let witnesses = if programs.is_empty() {
        libraries
    } else {
        programs
    };
    let mut tally: Vec<(usize, Family, &ElfModule)> = Vec::new();
    for (family, module) in witnesses {
        match tally.iter_mut().find(|(_, known, _)| *known == family) {
            Some((count, ..)) => *count += 1,
            None => tally.push((1, family, module)),
        }
    }
    let (_, family, example) = tally
        .into_iter()
        .max_by_key(|&(count, family, _)| (count, family == preferred))?;
    Some((family, example))
}
