//! Reads libraries, saved reports, and folders of them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use object::elf::ELFMAG;

use crate::model::FORMAT;
use crate::{Error, ReportFault, SizeReport, describe};

const MOST_FILE_MIB: u64 = 4096;
/// The limit for a pipe or a device, whose end may never come.
const MOST_STREAM_MIB: u64 = 256;

impl SizeReport {
    /// Reports on a library, or reads a saved report.
    pub fn open(path: &Path) -> Result<SizeReport, Error> {
        let name = path
            .file_name()
            .unwrap_or(path.as_os_str())
            .to_string_lossy();
        read(path)
            .and_then(|bytes| SizeReport::from_bytes(&name, &bytes))
            .map_err(|fault| fault.in_file(path))
    }

    /// The same for the contents of the file `name`.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<SizeReport, ReportFault> {
        let text = bytes
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(bytes)
            .trim_ascii_start();
        match bytes {
            _ if bytes.starts_with(&ELFMAG) => describe::library(name, bytes),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                Err(ReportFault::Report("it is UTF-16; save it as UTF-8".into()))
            }
            _ if text.starts_with(b"{") => SizeReport::from_json(text),
            _ => Err(ReportFault::Unrecognised),
        }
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
pub(crate) fn folder(root: &Path) -> Result<BTreeMap<String, SizeReport>, Error> {
    let mut reports: BTreeMap<String, SizeReport> = BTreeMap::new();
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
        let Some(report) = member(path).map_err(|fault| fault.in_file(path))? else {
            continue;
        };
        let name = path.strip_prefix(root).unwrap_or(path).to_string_lossy();
        let name = name.strip_suffix(".json").unwrap_or(&name);
        let is_stale = reports
            .get(name)
            .is_some_and(|library| library.file_bytes != report.file_bytes);
        if !is_stale {
            reports.insert(name.to_owned(), report);
        }
    }
    if reports.is_empty() {
        Err(ReportFault::EmptyFolder.in_file(root))
    } else {
        Ok(reports)
    }
}

/// `None` for a file of another kind. A damaged library or report is an error: a budget must not
/// overlook it.
fn member(path: &Path) -> Result<Option<SizeReport>, ReportFault> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_json = name.ends_with(".json");
    if !is_json && !starts_as_elf(path)? {
        return Ok(None);
    }
    let bytes = read(path)?;
    let marker = format!("\"{FORMAT}\"");
    let is_wanted = if is_json {
        bytes
            .windows(marker.len())
            .any(|window| window == marker.as_bytes())
    } else {
        describe::is_library(&bytes)?
    };
    is_wanted
        .then(|| SizeReport::from_bytes(&name, &bytes))
        .transpose()
}

fn starts_as_elf(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?
        .take(ELFMAG.len() as u64)
        .read_to_end(&mut start)?;
    Ok(start == ELFMAG)
}
