//! Keeps a command from writing over a file that it reads, and from writing two outputs to one
//! file.
//!
//! Files are told apart by what they are and not by their names, so a link of either kind is the
//! file itself.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Error, files};

#[derive(PartialEq, Eq, Hash)]
enum FileIdentity {
    File {
        device: u64,
        inode: u64,
    },
    /// Where a file that is not there yet will be.
    Place(PathBuf),
}

impl FileIdentity {
    /// A device such as `/dev/null` has none: it is written in place, and loses nothing.
    fn of(path: &Path) -> Option<FileIdentity> {
        match path.metadata() {
            Ok(file) if file.is_file() => Some(FileIdentity::File {
                device: file.dev(),
                inode: file.ino(),
            }),
            Ok(_) => None,
            Err(_) => sotrim_rootfs::real_path(path).ok().map(FileIdentity::Place),
        }
    }
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    FileIdentity::of(one).is_some_and(|one| Some(one) == FileIdentity::of(other))
}

/// Refuses outputs that would take the place of an input or of each other.
pub fn refuse(
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(), Error> {
    let mut written: HashMap<FileIdentity, PathBuf> = HashMap::new();
    for output in outputs {
        let output = output.as_ref();
        let Some(identity) = FileIdentity::of(output) else {
            continue;
        };
        // Both may be appended to a standard output that was sent to a file.
        if let Some(earlier) = written.insert(identity, output.into())
            && !(files::is_stream(&earlier) && files::is_stream(output))
        {
            return Err(clash(
                output,
                &earlier,
                "would be written twice, as two different outputs",
            ));
        }
    }
    // Most links write only new files, and may have many thousands of inputs.
    written.retain(|identity, _| matches!(identity, FileIdentity::File { .. }));
    if written.is_empty() {
        return Ok(());
    }
    for input in inputs {
        if let Some(output) =
            FileIdentity::of(input.as_ref()).and_then(|identity| written.get(&identity))
        {
            return Err(clash(
                input.as_ref(),
                output,
                "is both an input and an output",
            ));
        }
    }
    Ok(())
}

fn clash(path: &Path, other_name: &Path, fault: &str) -> Error {
    let alias = if path == other_name {
        String::new()
    } else {
        format!(": {} is the same file", other_name.display())
    };
    Error::usage(format!("{} {fault}{alias}", path.display()))
}
