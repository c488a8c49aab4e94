//! Turns the command line's inputs into a flat list of parsed files: searches for libraries, opens archives and
//! follows scripts.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::archive::{MAGIC, THIN_MAGIC};
use object::elf::ELFMAG;
use object::read::archive::ArchiveFile;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use sotrim_isa::Arch;

use super::{Contents, File, Provenance, Store, parse_elf};
use crate::bitcode::Compiler;
use crate::error::printable;
use crate::script::{Command, VersionScript, parse_inputs};
use crate::{Error, Fault, Input, Mode, Options, Source};

const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";
const MAX_SCRIPT_DEPTH: usize = 16;
/// Scripts that name each other several times could otherwise make exponentially many inputs.
const MAX_NESTED_INPUTS: usize = 10_000;

pub(crate) struct Gathered<'a> {
    pub arch: Arch,
    pub files: Vec<File<'a>>,
    pub versions: VersionScript,
    /// The symbols of `EXTERN` commands.
    pub externs: Vec<String>,
    pub opened: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub(crate) fn gather<'a>(
    inputs: &[Input],
    options: &Options,
    store: &'a Store,
    compiler: Option<&mut (dyn Compiler + '_)>,
) -> Result<Gathered<'a>, Error> {
    let mut gatherer = Gatherer {
        options,
        store,
        compiler: compiler.map(|compiler| compiler as &mut dyn Compiler),
        search_paths: options.search_paths.iter().map(|path| in_sysroot(path, options)).collect(),
        sysroot: options.sysroot.as_ref().and_then(|root| root.canonicalize().ok()),
        nested_inputs: 0,
        lazy_archives: FxHashSet::default(),
        files: Vec::new(),
        versions: VersionScript::default(),
        externs: Vec::new(),
        opened: Vec::new(),
        warnings: Vec::new(),
    };
    for path in &options.version_scripts {
        let path = if path.exists() { path.clone() } else { gatherer.search(&[path]).unwrap_or_else(|| path.clone()) };
        let text = String::from_utf8_lossy(gatherer.open(&path)?);
        gatherer.versions.parse(&path.display().to_string(), &text)?;
    }
    for input in inputs {
        match &input.source {
            Source::Path(path) => gatherer.add_path(path, Naming::Path, input.mode, 0)?,
            Source::Library(name) => gatherer.add_library(name, input.mode, None, 0)?,
        }
    }
    let Gatherer { files, versions, externs, opened, warnings, .. } = gatherer;
    Ok(Gathered { arch: common_arch(&files, options)?, files, versions, externs, opened, warnings })
}

fn common_arch(files: &[File<'_>], options: &Options) -> Result<Arch, Error> {
    let from_option = options.arch.map(|arch| (arch, "the link"));
    let from_file = files.first().map(|file| (file.arch(), file.name.as_str()));
    let (expected, decided_by) = from_option.or(from_file).ok_or(Error::NoInput)?;
    match files.iter().find(|file| file.arch() != expected) {
        None => Ok(expected),
        Some(file) => Err(Error::MixedArchitectures {
            file: file.name.clone(),
            arch: file.arch(),
            decided_by: decided_by.to_owned(),
            expected,
        }),
    }
}

/// How a file was asked for, which decides the name that a library without a soname is needed under.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Naming {
    Path,
    Search,
}

struct Gatherer<'a, 'b> {
    options: &'b Options,
    store: &'a Store,
    compiler: Option<&'b mut dyn Compiler>,
    search_paths: Vec<PathBuf>,
    sysroot: Option<PathBuf>,
    nested_inputs: usize,
    lazy_archives: FxHashSet<PathBuf>,
    files: Vec<File<'a>>,
    versions: VersionScript,
    externs: Vec<String>,
    opened: Vec<PathBuf>,
    warnings: Vec<String>,
}

impl<'a> Gatherer<'a, '_> {
    fn open(&mut self, path: &Path) -> Result<&'a [u8], Error> {
        self.opened.push(path.to_owned());
        self.store.read(path)
    }

    fn search(&self, names: &[impl AsRef<Path>]) -> Option<PathBuf> {
        self.search_paths.iter().flat_map(|dir| names.iter().map(|name| dir.join(name))).find(|path| path.is_file())
    }

    fn add_library(&mut self, name: &OsStr, mode: Mode, script: Option<&Path>, depth: usize) -> Result<(), Error> {
        let with_suffix = |suffix: &str| OsString::from_iter([OsStr::new("lib"), name, OsStr::new(suffix)]);
        let names = match name.as_bytes().strip_prefix(b":") {
            Some(exact) => vec![OsStr::from_bytes(exact).to_owned()],
            None if mode.static_only => vec![with_suffix(".a")],
            None => vec![with_suffix(".so"), with_suffix(".a")],
        };
        let path = self.search(&names).ok_or_else(|| Error::NotFound {
            name: format!("-l{}", name.display()),
            named_in: script.map(|path| path.display().to_string()),
        })?;
        self.add_path(&path, Naming::Search, mode, depth)
    }

    fn add_path(&mut self, path: &Path, naming: Naming, mode: Mode, depth: usize) -> Result<(), Error> {
        // An archive's members stay available wherever it is named, so naming it again adds nothing.
        if !mode.whole_archive && self.lazy_archives.contains(path) {
            return Ok(());
        }
        let bytes = self.open(path)?;
        let name = path.display().to_string();
        let source = Provenance { on_demand: mode.lazy, ..self.provenance(path) };
        if bytes.starts_with(&MAGIC) || bytes.starts_with(&THIN_MAGIC) {
            self.lazy_archives.insert(path.to_owned());
            let excluded = is_excluded(path, self.options);
            return self.add_archive(path, bytes, Provenance { on_demand: !mode.whole_archive, excluded, ..source });
        }
        let contents = if bytes.starts_with(&ELFMAG) {
            parse_elf(bytes)
        } else if is_bitcode(bytes) {
            self.parse_bitcode(bytes)
        } else if bytes.is_empty() && path.extension().is_some_and(|extension| extension != "so") {
            Err(Fault::malformed("it is empty"))
        } else if !bytes.is_empty()
            && [&ELFMAG[..], &MAGIC, &THIN_MAGIC, BITCODE_MAGIC].iter().any(|it| it.starts_with(bytes))
        {
            Err(Fault::malformed("it ends inside its first word"))
        } else if bytes.contains(&0) && !bytes.starts_with(b"\xff\xfe") {
            Err(Fault::Unsupported("it is not an ELF file, an archive, LLVM bitcode or a linker script".to_owned()))
        } else {
            return self.add_script(path, bytes, mode, depth);
        };
        let mut file = File { contents: contents.map_err(|fault| fault.in_file(&name))?, name, bytes, source };
        if let Contents::Shared(shared) = &mut file.contents {
            if mode.static_only {
                let cause = "it is a shared library, but -Bstatic is in force";
                return Err(Fault::Unsupported(cause.to_owned()).in_file(&file.name));
            }
            if shared.soname.is_empty() {
                let fallback = path.file_name().filter(|_| naming == Naming::Search).unwrap_or(path.as_os_str());
                shared.soname = self.store.keep(fallback.as_bytes().to_vec());
            }
            file.source.on_demand = mode.as_needed;
        }
        self.files.push(file);
        Ok(())
    }

    fn provenance(&self, path: &Path) -> Provenance {
        const SYSTEM_FOLDERS: [&str; 4] = ["/usr/lib", "/usr/lib32", "/usr/lib64", "/lib"];
        const SYSTEM_FILES: [&str; 11] = [
            "crti.",
            "crtn.",
            "crt_pad",
            "libgcc",
            "libclang_rt.",
            "libunwind.",
            "libc++",
            "libstdc++",
            "libc_nonshared",
            "libssp_nonshared",
            "libatomic.",
        ];
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        let brackets_lists = file_name.contains("crtbegin") || file_name.contains("crtend");
        let real = path.canonicalize().unwrap_or_default();
        let inside_root = self.sysroot.as_ref().and_then(|root| real.strip_prefix(root).ok());
        let rooted = inside_root.map_or_else(|| real.clone(), |inside| Path::new("/").join(inside));
        let from_toolchain = brackets_lists
            || SYSTEM_FILES.iter().any(|prefix| file_name.starts_with(prefix))
            || SYSTEM_FOLDERS.iter().any(|folder| rooted.starts_with(folder))
            || real.iter().any(|part| part == "rustlib");
        Provenance { from_toolchain, brackets_lists, ..Provenance::default() }
    }

    fn parse_bitcode(&mut self, bytes: &'a [u8]) -> Result<Contents<'a>, Fault> {
        let module = self.compiler.as_mut().ok_or(Fault::NoCompiler)?.read(bytes).map_err(Fault::Bitcode)?;
        Ok(Contents::Bitcode(self.store.modules.alloc(module)))
    }

    /// The members' own symbol tables are read, so the archive needs no index.
    fn add_archive(&mut self, path: &Path, bytes: &'a [u8], source: Provenance) -> Result<(), Error> {
        let malformed = |error: object::Error| Fault::from(error).in_file(&path.display().to_string());
        let archive = ArchiveFile::parse(bytes).map_err(malformed)?;
        let mut members = Vec::new();
        for member in archive.members() {
            let member = member.map_err(malformed)?;
            let name = format!("{}({})", path.display(), printable(member.name()));
            let data = if member.is_thin() {
                self.open(&path.with_file_name(OsStr::from_bytes(member.name()))).map_err(|error| match error {
                    Error::Read { cause, .. } => Error::Read { file: name.clone(), cause },
                    other => other,
                })?
            } else {
                member.data(bytes).map_err(malformed)?
            };
            members.push((name, data));
        }
        // Only the index shows that an archive was cut off between two members.
        for symbol in archive.symbols().map_err(malformed)?.into_iter().flatten() {
            if symbol.map_err(malformed)?.offset().0 >= bytes.len() as u64 {
                return Err(Fault::malformed("its index lists a missing member").in_file(&path.display().to_string()));
            }
        }
        let parsed: Vec<_> =
            members.par_iter().map(|&(_, data)| data.starts_with(&ELFMAG).then(|| parse_elf(data))).collect();
        for ((name, bytes), elf) in members.into_iter().zip(parsed) {
            match elf.or_else(|| is_bitcode(bytes).then(|| self.parse_bitcode(bytes))) {
                Some(Err(fault)) => return Err(fault.in_file(&name)),
                Some(Ok(Contents::Shared(_))) | None => {
                    let cause = "the archive member is neither a relocatable object nor LLVM bitcode";
                    if !source.on_demand {
                        return Err(Fault::Unsupported(cause.to_owned()).in_file(&name));
                    }
                    self.warnings.push(format!("{name}: {cause}"));
                }
                Some(Ok(contents)) => self.files.push(File { name, bytes, contents, source }),
            }
        }
        Ok(())
    }

    fn add_script(&mut self, path: &Path, bytes: &[u8], mode: Mode, depth: usize) -> Result<(), Error> {
        let file = path.display().to_string();
        let too_much = |cause: String| Err(Fault::Unsupported(cause).in_file(&file));
        if depth == MAX_SCRIPT_DEPTH {
            return too_much(format!("linker scripts are nested more than {MAX_SCRIPT_DEPTH} deep"));
        }
        for command in parse_inputs(&file, &String::from_utf8_lossy(bytes), &mut self.versions)? {
            match command {
                Command::SearchDir(dir) => self.search_paths.push(in_sysroot(Path::new(&dir), self.options)),
                Command::Extern(symbol) => self.externs.push(symbol),
                Command::Input { name, as_needed } => {
                    self.nested_inputs += usize::from(depth > 0);
                    if self.nested_inputs > MAX_NESTED_INPUTS {
                        return too_much(format!("nested linker scripts name more than {MAX_NESTED_INPUTS} files"));
                    }
                    let mode = Mode { as_needed: mode.as_needed || as_needed, ..mode };
                    if let Some(library) = name.strip_prefix("-l") {
                        self.add_library(OsStr::new(library), mode, Some(path), depth + 1)?;
                    } else {
                        let (found, naming) = self
                            .find_script_input(path, Path::new(&name))
                            .ok_or_else(|| Error::NotFound { name: name.clone(), named_in: Some(file.clone()) })?;
                        self.add_path(&found, naming, mode, depth + 1)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn find_script_input(&self, script: &Path, name: &Path) -> Option<(PathBuf, Naming)> {
        let name = in_sysroot(name, self.options);
        if let Ok(from_root) = name.strip_prefix("/") {
            // A script inside the sysroot means that sysroot's files.
            let root = self.sysroot.as_ref().filter(|root| script.canonicalize().is_ok_and(|it| it.starts_with(root)));
            let candidates = root.map(|root| root.join(from_root)).into_iter().chain([name.clone()]);
            let inside = |path: &PathBuf| root.is_none_or(|root| path.starts_with(root));
            return candidates.filter(inside).find(|path| path.exists()).map(|path| (path, Naming::Path));
        }
        let near = [script.with_file_name(&name), name.clone()].into_iter().find(|path| path.is_file());
        near.map(|path| (path, Naming::Path)).or_else(|| self.search(&[name]).map(|path| (path, Naming::Search)))
    }
}

fn is_bitcode(bytes: &[u8]) -> bool {
    bytes.starts_with(BITCODE_MAGIC) || bytes.starts_with(&0x0b17_c0de_u32.to_le_bytes())
}

/// Expands a leading `=` or `$SYSROOT`.
fn in_sysroot(path: &Path, options: &Options) -> PathBuf {
    let bytes = path.as_os_str().as_bytes();
    let Some(rest) = bytes.strip_prefix(b"=").or_else(|| bytes.strip_prefix(b"$SYSROOT")) else {
        return path.to_owned();
    };
    let root = options.sysroot.as_deref().unwrap_or(Path::new("")).as_os_str();
    OsString::from_iter([root, OsStr::new("/"), OsStr::from_bytes(rest)]).into()
}

fn is_excluded(archive: &Path, options: &Options) -> bool {
    let mut names = options.exclude_libs.iter().flat_map(|list| list.split([',', ':']));
    names.any(|name| name == "ALL" || [archive.file_name(), archive.file_stem()].contains(&Some(OsStr::new(name))))
}
