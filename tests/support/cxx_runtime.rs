//! The runtime of `sotrim c++`, which is built again whenever what it is made from has changed.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use sha1::{Digest, Sha1};

use super::{Outcome, SOTRIM, Sandbox, execute, words};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const SCRIPT: &str = "scripts/cxx-runtime";
const INGREDIENTS: [&str; 5] = [
    SCRIPT,
    "tools/portable/cxx/**/*",
    "tools/portable/libc/include/**/*",
    "tools/portable/shim/*",
    "tools/portable/src/cc/*",
];

/// `SOTRIM_CXX_RUNTIME` names one to use as it is.
pub fn folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| std::env::var_os("SOTRIM_CXX_RUNTIME").map_or_else(build, PathBuf::from))
}

fn build() -> PathBuf {
    let mut digest = Sha1::new();
    for pattern in INGREDIENTS {
        let paths = glob::glob(&format!("{ROOT}/{pattern}")).unwrap();
        for path in paths.map(Result::unwrap).filter(|path| path.is_file()) {
            digest.update(fs::read(path).unwrap());
        }
    }
    let digest = digest.finalize().to_vec();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cxx-runtime");
    // Tests may run as several processes.
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if fs::read(folder.join("digest")).ok().as_ref() != Some(&digest) {
        let mut script = Command::new(Path::new(ROOT).join(SCRIPT));
        let status = script.arg(&folder).env("SOTRIM", SOTRIM).status().unwrap();
        assert!(status.success(), "{SCRIPT} fails");
        fs::write(folder.join("digest"), digest).unwrap();
    }
    folder
}

impl Sandbox {
    pub fn sotrim_cxx(&self, args: &str) -> Outcome {
        let mut command = self.command(SOTRIM);
        execute(
            command
                .arg("c++")
                .args(words(args))
                .env("SOTRIM_CXX_RUNTIME", folder()),
        )
    }
}
