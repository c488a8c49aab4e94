//! Fetches sources with the package managers that the machine already has.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Result;
use crate::cache::{Cache, find, run};

#[derive(Clone, Copy, Debug)]
pub enum Upstream {
    /// `NAME@VERSION` of a crate that bundles the library.
    Crate(&'static str),
    /// A source package.
    Debian(&'static str),
}

impl Upstream {
    /// The root of the unpacked source, once the shell command `configure` has run there.
    pub fn fetch(self, name: &str, configure: &str, cache: &Cache) -> Result<PathBuf> {
        cache.folder(&format!("source-{name}"), (self, configure), |folder| {
            let scratch = tempfile::tempdir()?;
            let archives = match self {
                Upstream::Crate(package) => {
                    run(Command::new("cargo")
                        .args(["info", package])
                        .current_dir(&scratch))?;
                    let home = env::var_os("CARGO_HOME")
                        .map(PathBuf::from)
                        .or(env::home_dir().map(|home| home.join(".cargo")));
                    let pattern =
                        format!("registry/cache/*/{}[.+]*crate", package.replace('@', "-"));
                    find(&home.ok_or("no home folder")?, &pattern)?
                }
                Upstream::Debian(package) => {
                    let mut apt = apt(&cache.folder("apt", (), index_source_packages)?);
                    run(apt
                        .args(["source", "--download-only", "--tar-only", package])
                        .current_dir(&scratch))?;
                    find(scratch.path(), "*.orig.tar.*z")?
                }
            };
            run(Command::new("tar")
                .arg("xf")
                .arg(&archives[0])
                .args(["--strip-components=1", "-C"])
                .arg(folder))?;
            run(Command::new("sh")
                .args(["-c", configure])
                .current_dir(folder))
            .map(drop)
        })
    }
}

/// An apt with its own lists in `state`, so that the machine's stay as they are and root is not
/// needed.
fn apt(state: &Path) -> Command {
    let mut apt = Command::new("apt-get");
    apt.arg("-oDir::Etc::SourceList=/dev/null");
    for (setting, folder) in [
        ("Etc::SourceParts", "parts"),
        ("State::Lists", "."),
        ("Cache", "."),
    ] {
        apt.arg(format!("-oDir::{setting}={}", state.join(folder).display()));
    }
    apt
}

fn index_source_packages(state: &Path) -> Result<()> {
    for folder in ["parts", "partial"] {
        fs::create_dir(state.join(folder))?;
    }
    let lists = [
        ("sources.list", "deb ", "deb-src "),
        (
            "sources.list.d/debian.sources",
            "Types: deb\n",
            "Types: deb-src\n",
        ),
    ];
    for (name, binary, source) in lists {
        let list = Path::new("/etc/apt").join(name);
        if let (Ok(text), Some(name)) = (fs::read_to_string(&list), list.file_name()) {
            fs::write(state.join("parts").join(name), text.replace(binary, source))?;
        }
    }
    run(apt(state).arg("update")).map(drop)
}
