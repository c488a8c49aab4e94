//! Shrinks the programs and libraries inside a package.

use std::collections::HashMap;
use std::path::Path;

use rayon::prelude::*;
use sotrim_archive::{Package, PackedFile};
use sotrim_elf::{Error as FileError, LinkedFile};
use sotrim_rootfs::is_library_name;

use super::Made;
use super::summary::{Contents, FileReport};
use crate::Error;
use crate::programs::savings::Sizes;
use crate::shrink::{ShrinkReport, Shrinker};

/// What is added to a file's name to name its checksum or its signature.
const CHECKSUM_ENDINGS: [&str; 9] = [
    "hmac", "chk", "md5", "sha1", "sha256", "sha512", "sig", "asc", "sign",
];

pub fn shrink(
    shrinker: &Shrinker,
    input: &Path,
    output: &Path,
    original: &[u8],
    measures: bool,
) -> Result<Made, Error> {
    let blame = |cause: sotrim_archive::Error| Error::malformed(input, cause.to_string());
    let (mut package, mut files) = Package::read(original).map_err(blame)?;
    files.retain(is_loaded_as_code);
    let checksums = checksum_files(&package.names);
    let shrink = |file| shrink_entry(shrinker, input, file, &checksums);
    let entries: Vec<Made> = files.par_iter().map(shrink).collect::<Result<_, _>>()?;

    let pairs = || {
        files
            .iter()
            .zip(entries.iter().map(|entry| &entry.bytes[..]))
    };
    let changes: Vec<_> = pairs().filter(|(old, new)| old.bytes != *new).collect();
    let (mut bytes, mut warnings) = (original.to_vec(), Vec::new());
    if files.is_empty() {
        let name = input.display();
        warnings.push(format!(
            "{name} is copied unchanged: it holds no program or library, unless in an archive of its own"
        ));
    }
    if !changes.is_empty() {
        let repacked = package.with(&changes).map_err(blame)?;
        let notices = repacked.notices.iter();
        warnings.extend(notices.map(|notice| format!("{} {notice}", output.display())));
        bytes = repacked.bytes;
    }
    let measure = if measures {
        Sizes::of
    } else {
        Sizes::as_they_are
    };
    let (mut reports, mut debug_files) = (Vec::new(), Vec::new());
    for (file, entry) in files.iter().zip(entries) {
        debug_files.extend(entry.debug_files);
        warnings.extend(entry.warnings);
        reports.push(FileReport {
            path: file.name.clone(),
            sizes: measure(&file.bytes, &entry.bytes),
            contents: entry.contents,
        });
    }
    Ok(Made {
        bytes,
        contents: Contents::Package { entries: reports },
        debug_files,
        warnings,
    })
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// An ELF file of another name may be a test's data, or have a reader that depends on its layout.
fn is_loaded_as_code(file: &PackedFile) -> bool {
    is_library_name(file_name(&file.name).as_bytes())
        || LinkedFile::parse(&file.bytes).is_ok_and(|it| it.is_dynamic() && it.is_program())
}

/// Each entry that is named like a checksum, by the name of the file that it is for. A JAR may keep
/// the two in different folders.
fn checksum_files(names: &[String]) -> HashMap<&str, &Path> {
    let mut checksums = HashMap::new();
    for name in names {
        if let Some((stem, ending)) = file_name(name).rsplit_once('.')
            && CHECKSUM_ENDINGS.contains(&ending)
        {
            checksums.insert(stem.trim_start_matches('.'), Path::new(name));
        }
    }
    checksums
}

/// What cannot be read is copied. Packages often hold libraries for other machines too.
fn shrink_entry(
    shrinker: &Shrinker,
    package: &Path,
    file: &PackedFile,
    checksums: &HashMap<&str, &Path>,
) -> Result<Made, Error> {
    let (name, path) = (file_name(&file.name), package.join(&file.name));
    let checksum = checksums
        .get(name)
        .or(checksums.get(name.trim_end_matches(".so")));
    let cause = match shrinker.shrink_unless_pinned(&path, &file.bytes, None, checksum.copied()) {
        Ok(shrunk) => {
            return Ok(Made {
                debug_files: Vec::from_iter(shrinker.stage_debug_file(&path, &shrunk)?),
                bytes: shrunk.bytes,
                contents: Contents::Linked(shrunk.report.into()),
                warnings: shrunk.warnings,
            });
        }
        Err(cause) if cause.is_fault_of_input() => cause,
        Err(cause) => return Err(cause.in_entry(package, &file.name)),
    };
    let is_foreign = matches!(
        cause,
        crate::shrink::Error::Unreadable(FileError::BigEndian | FileError::Machine(..))
    );
    let (package, entry) = (package.display(), file.name.escape_debug());
    let warning = format!("{package}: {entry} is copied unchanged: {cause}");
    let report = ShrinkReport {
        reason: Some(cause.to_string()),
        input_bytes: file.bytes.len() as u64,
        output_bytes: file.bytes.len() as u64,
        ..ShrinkReport::default()
    };
    Ok(Made {
        bytes: file.bytes.clone(),
        contents: Contents::Linked(report.into()),
        debug_files: Vec::new(),
        warnings: if is_foreign {
            Vec::new()
        } else {
            vec![warning]
        },
    })
}
