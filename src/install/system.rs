//! The target's shared libraries, and the loader that they come with.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use object::elf::{EM_MIPS, SHT_DYNSYM};
use sotrim_elf::{ElfFile, LinkedFile};
use sotrim_elf::{GLIBC_RELR_VERSION, Loader};
use sotrim_portable::{InstallMachine, InstallTarget};

use super::Install;
use crate::{Error, files};

pub struct System {
    folders: Vec<PathBuf>,
    /// libc, and the libraries that some targets split from it.
    pub libc: Vec<PathBuf>,
    pub libc_exports: Names,
    /// The compiler's own libraries, as far as the sysroot has them: the unwinder, and atomic
    /// operations that the machine lacks.
    pub runtimes: Vec<PathBuf>,
    pub loader: Loader,
    /// Android's libraries are not at hand, so only their names can be linked.
    pub is_absent: bool,
}

type Names = HashSet<Vec<u8>>;

/// The names that a library defines, and those that it must find elsewhere.
pub fn symbols(path: &Path) -> Result<(Names, Vec<Vec<u8>>), Error> {
    let bytes = files::read_binary(path)?;
    if let Ok(file) = ElfFile::parse(&bytes)
        && file.machine == EM_MIPS.0
    {
        return symbols_by_section(&file)
            .map_err(|cause| Error::malformed(path, cause.to_string()));
    }
    let symbols = LinkedFile::parse(&bytes).and_then(|object| object.symbols());
    let symbols = symbols.map_err(|cause| Error::malformed(path, cause.to_string()))?;
    let named = || {
        symbols
            .global
            .iter()
            .filter(|symbol| !symbol.name.is_empty())
    };
    let defined = named()
        .filter(|symbol| symbol.is_defined)
        .map(|symbol| symbol.name.to_vec());
    let needed = named()
        .filter(|symbol| !symbol.is_defined && !symbol.is_weak)
        .map(|symbol| symbol.name.to_vec());
    Ok((defined.collect(), needed.collect()))
}

/// As lld reads them, which takes no knowledge of the machine.
fn symbols_by_section(file: &ElfFile<'_>) -> Result<(Names, Vec<Vec<u8>>), sotrim_elf::Error> {
    let (mut defined, mut needed) = (Names::new(), Vec::new());
    for symbol in file.section_symbols(SHT_DYNSYM)? {
        if symbol.is_local() {
            continue;
        }
        if symbol.is_defined() {
            defined.insert(symbol.name.to_vec());
        } else if !symbol.is_weak() {
            needed.push(symbol.name.to_vec());
        }
    }
    Ok((defined, needed))
}

/// Where distributions, cross compilers, the NDK and devices keep libraries.
fn folders_below(root: &Path, target: InstallTarget) -> Vec<PathBuf> {
    let (triple, level) = (target.folder_name(), target.android.unwrap_or(0));
    let multiarch = match (target.arch(), target.android) {
        (Some(arch), None) => arch.names().multiarch[0],
        _ => &triple,
    };
    let own = if target.is_wide() { "lib64" } else { "lib32" };
    let system = if target.is_wide() {
        "system/lib64"
    } else {
        "system/lib"
    };
    let names = format!(
        "usr/lib/{triple}/{level} lib/{multiarch} usr/lib/{multiarch} {system} {own} usr/{own} lib usr/lib ."
    );
    names.split(' ').map(|name| root.join(name)).collect()
}

impl System {
    pub fn find(install: &Install) -> Result<System, Error> {
        let target = install.target;
        let root = match &install.sysroot {
            Some(root) => root.clone(),
            None if InstallTarget::host() == Some(target) || cfg!(target_os = "android") => {
                "/".into()
            }
            None => Path::new("/usr").join(target.folder_name()),
        };
        let names: &[&str] = match target.android {
            Some(_) => &["libc.so", "libm.so", "libdl.so"],
            None => &["libc.so.6", "libm.so.6", target.glibc_loader()],
        };
        // glibc had these apart until 2.34.
        let older: &[&str] = &["libpthread.so.0", "libdl.so.2", "librt.so.1"];
        let own = folders_below(&root, target);
        let place = |name: &&str| {
            own.iter()
                .map(|folder| folder.join(name))
                .find(|path| path.is_file())
        };
        let Some(first) = place(&names[0]) else {
            if let (Some(level), None) = (target.android, &install.sysroot) {
                let (folders, loader) = (install.library_paths.clone(), Loader::Android(level));
                return Ok(System {
                    folders,
                    libc: Vec::new(),
                    libc_exports: HashSet::new(),
                    runtimes: Vec::new(),
                    loader,
                    is_absent: true,
                });
            }
            let cause = format!(
                "has no {} for {}; pass --sysroot",
                names[0],
                target.folder_name()
            );
            return Err(Error::malformed(&root, cause));
        };
        let libc: Vec<_> = names.iter().chain(older).filter_map(place).collect();
        let mut libc_exports = HashSet::new();
        for path in &libc {
            libc_exports.extend(symbols(path)?.0);
        }
        let runtimes: &[&str] = match (target.machine, target.android) {
            (_, Some(_)) => &[],
            (InstallMachine::Compacted(_), None) => &["libgcc_s.so.1"],
            (InstallMachine::Mipsel, None) => &["libgcc_s.so.1", "libatomic.so.1"],
        };
        let runtimes = runtimes.iter().filter_map(place).collect();
        let marker = GLIBC_RELR_VERSION.as_bytes();
        let loader = match target.android {
            Some(level) => Loader::Android(level),
            None => {
                let reads_relr = files::read_binary(&first)?
                    .windows(marker.len())
                    .any(|bytes| bytes == marker);
                if reads_relr {
                    "glibc-2.36"
                } else {
                    "glibc-2.17"
                }
                .parse()
                .expect("both are releases")
            }
        };
        let folders = install.library_paths.iter().cloned().chain(own).collect();
        Ok(System {
            folders,
            libc,
            libc_exports,
            runtimes,
            loader,
            is_absent: false,
        })
    }

    /// A device has `libz.so.1`, but not the link `libz.so`, so that name finds the newest version
    /// too.
    pub fn library(&self, name: &str) -> Option<PathBuf> {
        self.folders.iter().find_map(|folder| {
            let exact = folder.join(name);
            if exact.is_file() {
                return Some(exact);
            }
            let version = |file: &str| {
                file.strip_prefix(name)?
                    .strip_prefix('.')?
                    .parse::<u32>()
                    .ok()
            };
            let files = folder.read_dir().into_iter().flatten().flatten();
            let newest = files
                .filter_map(|file| Some((version(file.file_name().to_str()?)?, file.path())))
                .max();
            newest.map(|(_, path)| path)
        })
    }
}
