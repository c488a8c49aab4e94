//! `--keep-only`.

use std::collections::HashSet;
use std::path::Path;

use sotrim_elf::LinkedFile;
use sotrim_lift::recover::ExportList;

use crate::programs::complain;
use crate::{Error, files};

/// The names in the file `list`. A mistake in one costs the library an export, so it does not pass
/// in silence.
pub fn exports_to_keep(
    list: &Path,
    input: &Path,
    bytes: &[u8],
    may_be_empty: bool,
) -> Result<ExportList, Error> {
    const MOST_SHOWN: usize = 10;
    let entries = files::read_list(list)?;
    let symbols = LinkedFile::parse(bytes).and_then(|object| object.symbols());
    let symbols = symbols.map_err(|cause| Error::malformed(input, cause.to_string()))?;
    let exports: HashSet<&[u8]> = symbols
        .global
        .iter()
        .filter(|it| it.is_defined)
        .map(|it| it.name)
        .collect();
    let strays: Vec<_> = entries
        .iter()
        .filter(|(_, name)| !exports.contains(&name[..]))
        .collect();
    let describe = |(line, name): &(usize, Vec<u8>)| {
        format!(
            "line {line}: `{}` is no export of {}",
            name.escape_ascii(),
            input.display()
        )
    };
    if strays.len() == entries.len() && !(may_be_empty && entries.is_empty()) {
        let example = strays
            .first()
            .map_or("it names nothing".into(), |stray| describe(stray));
        let advice = "write one mangled name a line, with no version";
        return Err(Error::malformed(
            list,
            format!("the keep list matches no export ({example}); {advice}"),
        ));
    }
    for stray in strays.iter().take(MOST_SHOWN) {
        complain(
            "sotrim",
            "warning",
            &format!("{}: {}", list.display(), describe(stray)),
        );
    }
    if strays.len() > MOST_SHOWN {
        complain(
            "sotrim",
            "warning",
            &format!(
                "{}: nor are {} more",
                list.display(),
                strays.len() - MOST_SHOWN
            ),
        );
    }
    Ok(entries.into_iter().map(|(_, name)| name).collect())
}
