//! Work that is done once, and the commands that do it.

use std::fmt::Debug;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sha1::{Digest, Sha1};

use crate::Result;

pub struct Cache(pub PathBuf);

impl Cache {
    /// The folder that `make` filled for this key, made on first use. Several runs may share the
    /// cache.
    pub fn folder(
        &self,
        name: &str,
        key: impl Debug,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let name = format!("{name}-{}", digest(format!("{key:?}").as_bytes()));
        let folder = self.0.join(&name);
        fs::create_dir_all(&self.0)?;
        let lock = File::create(self.0.join(name + ".lock"))?;
        lock.lock()?;
        let done = folder.join(".done");
        if !done.exists() {
            if folder.exists() {
                fs::remove_dir_all(&folder)?;
            }
            fs::create_dir(&folder)?;
            make(&folder)?;
            File::create(done)?;
        }
        Ok(folder)
    }
}

fn digest(bytes: &[u8]) -> String {
    Sha1::digest(bytes)[..6]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn file_digest(path: &Path) -> Result<String> {
    Ok(digest(
        &fs::read(path).map_err(|cause| format!("{}: {cause}", path.display()))?,
    ))
}

/// Returns what the command printed.
pub fn run(command: &mut Command) -> Result<Vec<u8>> {
    let program = command.get_program().display().to_string();
    let output = command
        .stdin(Stdio::null())
        .output()
        .map_err(|cause| format!("cannot run {program}: {cause}"))?;
    if !output.status.success() {
        return Err(format!(
            "{program}: {}: {}",
            output.status,
            String::from_utf8_lossy(&output.stderr).trim()
        )
        .into());
    }
    Ok(output.stdout)
}

/// The sorted files that a pattern matches below `folder`. An absolute pattern stands alone.
pub fn find(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let full = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let files = glob::glob(&full.to_string_lossy())?.collect::<std::result::Result<Vec<_>, _>>()?;
    if files.is_empty() {
        return Err(format!("nothing matches {}", full.display()).into());
    }
    Ok(files)
}
