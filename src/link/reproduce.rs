//! `--reproduce`: packs a link's inputs and options into a tar, for a bug report.
//!
//! The tar is written before the link starts, so that it is there even if the link crashes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use sotrim_lift::place_in_snapshot;

use super::{Config, lto};
use crate::args::response;
use crate::files::{self, FileMode, Staged};
use crate::{Error, overwrite};

#[derive(Clone, Debug)]
pub struct Request {
    pub path: PathBuf,
    /// The command line that repeats the link, from inside the unpacked folder.
    pub words: Vec<OsString>,
}

pub fn write(config: &Config, request: &Request) -> Result<(), Error> {
    let mut inputs = lto::files_to_read(config);
    let named = config.lists.iter().chain(config.pipeline.files());
    let named = named.chain(config.lto.llvm.profiles());
    inputs.extend(named.filter(|path| path.exists()).cloned());
    overwrite::refuse([&request.path], &inputs)?;

    let words: Vec<&OsStr> = request.words.iter().map(OsString::as_os_str).collect();
    let version = concat!("sotrim ", env!("CARGO_PKG_VERSION"), "\n");
    let mut members = BTreeMap::from([
        (PathBuf::from("response.txt"), response::join(&words)),
        (PathBuf::from("version.txt"), version.into()),
    ]);
    for input in &inputs {
        // This refuses a pipe, which the link could not read again.
        members.insert(place_in_snapshot(input), files::read_binary(input)?);
    }
    let folder = request.path.file_stem().unwrap_or("link".as_ref());
    let tar = pack(folder.as_ref(), members).map_err(|cause| Error::write(&request.path, cause))?;
    Staged::new(&request.path, &tar, FileMode::Text)?.commit()
}

/// Members have no owner and no date, so the same link gives the same tar.
fn pack(folder: &Path, members: BTreeMap<PathBuf, Vec<u8>>) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    for (path, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_size(bytes.len() as u64);
        tar.append_data(&mut header, folder.join(path), &*bytes)?;
    }
    tar.into_inner()
}
