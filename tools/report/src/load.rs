//! Reads libraries, saved reports, folders of them, packages and images.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use object::elf::ELFMAG;
use sotrim_archive::{Compression, Package, is_tar};
use sotrim_rootfs::{Input, is_library_name};

use crate::describe::{self, LinkedKind, linked_kind};
use crate::model::FORMAT;
use crate::{Error, ReportFault, SetReport, SizeReport, Subject};

const MOST_FILE_MIB: u64 = 4096;
/// The limit for a pipe or a device, whose end may never come.
const MOST_STREAM_MIB: u64 = 256;
/// Enough to tell every format.
const START_BYTES: u64 = 512;

impl Subject {
    pub fn open(path: &Path) -> Result<Subject, Error> {
        Subject::open_with(path, &[LinkedKind::Library, LinkedKind::Program])
    }

    /// Of a folder, only the files of these kinds count.
    pub(crate) fn open_with(path: &Path, kinds: &[LinkedKind]) -> Result<Subject, Error> {
        let blame = |fault: ReportFault| fault.in_file(path);
        let name = path.file_name().unwrap_or(path.as_os_str());
        let name = name.to_string_lossy();
        let metadata = path.metadata().map_err(|cause| blame(cause.into()))?;
        let libraries = if is_image(path).map_err(|cause| blame(cause.into()))? {
            image(path)?
        } else if metadata.is_dir() {
            folder(path, kinds)?
        } else {
            let bytes = read(path).map_err(blame)?;
            if !Package::starts_as_one(&bytes) {
                return Subject::from_bytes(&name, &bytes).map_err(blame);
            }
            package(path, &bytes)?
        };
        if libraries.is_empty() {
            return Err(blame(ReportFault::EmptyPackage));
        }
        Ok(Subject::Set(SetReport {
            file: name.into(),
            file_bytes: metadata.is_file().then_some(metadata.len()),
            libraries,
        }))
    }

    fn from_bytes(name: &str, bytes: &[u8]) -> Result<Subject, ReportFault> {
        let text = bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(bytes)
            .trim_ascii_start();
        match bytes {
            _ if bytes.starts_with(&ELFMAG) => {
                Ok(Subject::One(describe::library(name, bytes)?.into()))
            }
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                Err(ReportFault::Report("it is UTF-16; save it as UTF-8".into()))
            }
            _ if text.starts_with(b"{") => Subject::from_json(text),
            _ => Err(ReportFault::Unrecognised),
        }
    }

    fn into_one(self) -> Result<SizeReport, ReportFault> {
        match self {
            Subject::One(report) => Ok(*report),
            Subject::Set(_) => Err(ReportFault::Several),
        }
    }
}

impl SizeReport {
    /// Reports on a library, or reads a saved report.
    pub fn open(path: &Path) -> Result<SizeReport, Error> {
        Subject::open(path)?
            .into_one()
            .map_err(|fault| fault.in_file(path))
    }

    /// The same for the contents of the file `name`.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<SizeReport, ReportFault> {
        Subject::from_bytes(name, bytes)?.into_one()
    }
}

type Libraries = BTreeMap<String, SizeReport>;

pub(crate) fn is_image(path: &Path) -> io::Result<bool> {
    if !path.is_file() {
        return Ok(path.join("oci-layout").is_file());
    }
    let start = start_of(path)?;
    Ok(is_tar(&start) || Compression::of(&start) != Compression::None)
}

fn image(path: &Path) -> Result<Libraries, Error> {
    let blame = |cause: sotrim_rootfs::Error| match cause {
        sotrim_rootfs::Error::Malformed(path, cause) => ReportFault::Image(cause).in_file(&path),
        other => ReportFault::Image(other.to_string()).in_file(path),
    };
    let mut libraries = Libraries::new();
    for root in Input::open(path).map_err(blame)?.roots() {
        for file in root.elf_files() {
            let (inner, bytes) = file.map_err(blame)?;
            libraries.extend(packed(path, root.name_of(inner), &bytes)?);
        }
    }
    Ok(libraries)
}

fn package(path: &Path, bytes: &[u8]) -> Result<Libraries, Error> {
    let (_, files) = Package::read(bytes).map_err(|it| ReportFault::from(it).in_file(path))?;
    let reports = files
        .into_iter()
        .map(|file| packed(path, file.name, &file.bytes));
    reports.filter_map(Result::transpose).collect()
}

/// `None` for an ELF file of another kind. A package may carry a damaged one as a test's data, but
/// a budget must not overlook a damaged library.
fn packed(
    package: &Path,
    path: String,
    bytes: &[u8],
) -> Result<Option<(String, SizeReport)>, Error> {
    let name = path.rsplit('/').next().unwrap_or_default();
    let report =
        linked_kind(bytes).and_then(|it| it.map(|_| describe::library(name, bytes)).transpose());
    match report {
        Ok(report) => Ok(report.map(|report| (path, report))),
        Err(fault) if is_library_name(name.as_bytes()) => Err(fault.in_file(&package.join(path))),
        Err(_) => Ok(None),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, ReportFault> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    let most = if metadata.is_file() {
        MOST_FILE_MIB
    } else {
        MOST_STREAM_MIB
    };
    let mut bytes = Vec::new();
    let limit = most << 20;
    if metadata.len() > limit {
        return Err(ReportFault::TooLarge(most));
    }
    file.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(ReportFault::TooLarge(most));
    }
    Ok(bytes)
}

/// The libraries below `root`, by their paths from there. The report `NAME.json` stands for the
/// library `NAME`.
fn folder(root: &Path, kinds: &[LinkedKind]) -> Result<Libraries, Error> {
    let mut reports = Libraries::new();
    // A library is sorted before its report.
    for entry in walkdir::WalkDir::new(root).sort_by_file_name() {
        let entry = entry.map_err(|cause| {
            let path = cause.path().unwrap_or(root).to_owned();
            ReportFault::Io(cause.into()).in_file(&path)
        })?;
        // Links are left out, since they would count a library twice.
        if !entry.file_type().is_file() {
            continue;
        }
        let path = entry.path();
        let Some(mut report) = member(path, kinds).map_err(|fault| fault.in_file(path))? else {
            continue;
        };
        let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
        let name = name.strip_suffix(".json").unwrap_or(&name);
        if let Some(library) = reports.get(name) {
            if library.file_bytes != report.file_bytes {
                continue;
            }
            report.compressed_bytes = library.compressed_bytes;
        }
        reports.insert(name.to_owned(), report);
    }
    if reports.is_empty() {
        Err(ReportFault::EmptyFolder.in_file(root))
    } else {
        Ok(reports)
    }
}

/// `None` for a file of another kind. A damaged library or report is an error: a budget must not
/// overlook it.
fn member(path: &Path, kinds: &[LinkedKind]) -> Result<Option<SizeReport>, ReportFault> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_json = name.ends_with(".json");
    if !is_json && !start_of(path)?.starts_with(&ELFMAG) {
        return Ok(None);
    }
    let bytes = read(path)?;
    let marker = format!("\"{FORMAT}\"");
    let is_wanted = if is_json {
        bytes
            .windows(marker.len())
            .any(|window| window == marker.as_bytes())
    } else {
        linked_kind(&bytes)?.is_some_and(|kind| kinds.contains(&kind))
    };
    is_wanted
        .then(|| SizeReport::from_bytes(&name, &bytes))
        .transpose()
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?
        .take(START_BYTES)
        .read_to_end(&mut start)?;
    Ok(start)
}
