//! Turns the command line's inputs into a flat list of parsed files: searches for libraries, opens
//! archives and follows scripts.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::archive::{MAGIC, THIN_MAGIC};
use object::elf::ELFMAG;
use object::read::archive::ArchiveFile;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use sotrim_elf::script::VersionScript;
use sotrim_isa::Arch;

use super::bitcode::{self, is_bitcode};
use super::locate::{self, in_sysroot};
use super::shared::SharedLibrary;
use super::{FileContents, FileProvenance, InputArena, InputFile, parse_elf};
use crate::link::bitcode::{Compilers, Format};
use crate::link::error::printable;
use crate::link::script::{Assignment, Command, parse_defsym, parse_inputs};
use crate::link::{Error, InputFault, InputMode, InputSource, LinkInput, Options};

mod needed;

const MAX_SCRIPT_DEPTH: usize = 16;
/// Scripts that name each other several times could otherwise make exponentially many inputs.
const MAX_NESTED_INPUTS: usize = 10_000;

pub(crate) struct Gathered<'a> {
    pub arch: Arch,
    pub files: Vec<InputFile<'a>>,
    pub steps: Vec<InputStep>,
    /// For GNU ld's link of a program, the libraries that only other libraries need. They supply
    /// nothing, but the program exports what they name.
    pub indirect: Vec<SharedLibrary<'a>>,
    pub dependencies: Vec<Dependency>,
    /// Each with the number of steps before it.
    pub directives: Vec<(usize, Directive)>,
    pub versions: VersionScript,
    pub warnings: Vec<String>,
}

/// One mention of a file, on the command line or in a script.
pub(crate) struct InputStep {
    /// The file itself, or its members.
    pub files: Range<usize>,
    /// It is an archive, from which only what is needed is loaded.
    pub is_searched: bool,
    pub group: Option<usize>,
}

/// What a script or `--defsym` says of a symbol.
pub(crate) enum Directive {
    Extern(String),
    Assign(Assignment),
}

/// A library that some files ask for. It counts only if one of those is loaded.
pub(crate) struct Dependency {
    pub name: String,
    pub named_by: Vec<usize>,
    /// `None` if it was not found.
    pub steps: Option<Result<Vec<InputStep>, Error>>,
}

pub(crate) fn gather<'a>(
    inputs: &[LinkInput],
    options: &Options,
    store: &'a InputArena,
    compilers: &mut Compilers<'_>,
) -> Result<Gathered<'a>, Error> {
    let mut gatherer = Gatherer {
        options,
        store,
        compilers,
        search_paths: locate::search_paths(options),
        sysroot: options
            .sysroot
            .as_ref()
            .and_then(|root| options.real_path(root)),
        nested_inputs: 0,
        archives: FxHashMap::default(),
        groups: inputs
            .iter()
            .filter_map(|input| input.mode.group)
            .max()
            .unwrap_or(0),
        with_needed: Vec::new(),
        libraries: Vec::new(),
        files: Vec::new(),
        steps: Vec::new(),
        directives: Vec::new(),
        versions: VersionScript::default(),
        warnings: Vec::new(),
    };
    for path in &options.version_scripts {
        let path = if options.on_disk(path).exists() {
            path.clone()
        } else {
            gatherer.search(&[path]).unwrap_or_else(|| path.clone())
        };
        let text = String::from_utf8_lossy(gatherer.open(&path)?);
        gatherer
            .versions
            .parse(&path.display().to_string(), &text)?;
    }
    let mut defsyms = options.defsyms.iter().peekable();
    for place in 0..=inputs.len() {
        while let Some((_, text)) = defsyms.next_if(|(before, _)| *before == place) {
            gatherer.note(Directive::Assign(parse_defsym(text, options.flavour)?));
        }
        if let Some(input) = inputs.get(place) {
            gatherer.add(&input.source, input.mode)?;
        }
    }
    if gatherer
        .files
        .iter()
        .any(|file| file.format() == Some(Format::Gcc))
    {
        for library in gatherer.compilers.gcc_libraries {
            if inputs.iter().all(|input| input.source != *library) {
                gatherer.add(
                    library,
                    InputMode {
                        as_needed: true,
                        ..InputMode::default()
                    },
                )?;
            }
        }
    }
    gatherer.add_needed()?;
    let arch = common_arch(&gatherer.files, options)?;
    let indirect = if options.is_gnu_program() {
        gatherer.indirect_libraries()?
    } else {
        Vec::new()
    };
    let dependencies = options
        .dependent_libraries
        .map_or_else(Vec::new, |mode| gatherer.dependencies(arch, mode));
    let Gatherer {
        files,
        steps,
        directives,
        versions,
        warnings,
        ..
    } = gatherer;
    Ok(Gathered {
        arch,
        files,
        steps,
        indirect,
        dependencies,
        directives,
        versions,
        warnings,
    })
}

fn common_arch(files: &[InputFile<'_>], options: &Options) -> Result<Arch, Error> {
    let from_option = options.arch.map(|arch| (arch, "the link"));
    let from_file = files.first().map(|file| (file.arch(), file.name.as_str()));
    let (expected, decided_by) = from_option.or(from_file).ok_or(Error::NoInput)?;
    check_arch(files, expected, decided_by).map(|()| expected)
}

fn check_arch(files: &[InputFile<'_>], expected: Arch, decided_by: &str) -> Result<(), Error> {
    match files.iter().find(|file| file.arch() != expected) {
        None => Ok(()),
        Some(file) => Err(Error::MixedArchitectures {
            file: file.name.clone(),
            arch: file.arch(),
            decided_by: decided_by.to_owned(),
            expected,
        }),
    }
}

/// How a file was asked for, which decides the name that a library without a soname is needed
/// under.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Naming {
    Path,
    Search,
}

struct Gatherer<'a, 'b, 'c> {
    options: &'b Options,
    store: &'a InputArena,
    compilers: &'b mut Compilers<'c>,
    search_paths: Vec<PathBuf>,
    sysroot: Option<PathBuf>,
    nested_inputs: usize,
    /// The members of each.
    archives: FxHashMap<PathBuf, Range<usize>>,
    /// The highest number that a group has.
    groups: usize,
    /// The libraries that were named under `--copy-dt-needed-entries`, each with its path.
    with_needed: Vec<(usize, PathBuf)>,
    /// The same for every library.
    libraries: Vec<(usize, PathBuf)>,
    files: Vec<InputFile<'a>>,
    steps: Vec<InputStep>,
    directives: Vec<(usize, Directive)>,
    versions: VersionScript,
    warnings: Vec<String>,
}

impl<'a> Gatherer<'a, '_, '_> {
    fn add(&mut self, source: &InputSource, mode: InputMode) -> Result<(), Error> {
        match source {
            InputSource::Path(path) => self.add_path(path, Naming::Path, mode, 0),
            InputSource::Library(name) => self.add_library(name, mode, None, 0),
        }
    }

    fn note(&mut self, directive: Directive) {
        self.directives.push((self.steps.len(), directive));
    }

    fn open(&self, path: &Path) -> Result<&'a [u8], Error> {
        self.store.open(path, self.options)
    }

    fn is_file(&self, path: &Path) -> bool {
        self.options.on_disk(path).is_file()
    }

    fn search(&self, names: &[impl AsRef<Path>]) -> Option<PathBuf> {
        self.first_usable(
            self.search_paths
                .iter()
                .flat_map(|dir| names.iter().map(|name| dir.join(name))),
        )
    }

    /// If only another machine's files exist, the first of those, so that the error can say so.
    fn first_usable(&self, candidates: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
        let arch = self
            .options
            .arch
            .or(self.files.first().map(InputFile::arch));
        let mut foreign = None;
        for path in candidates.filter(|path| self.is_file(path)) {
            let is_foreign =
                |arch| locate::is_foreign(&self.options.on_disk(&path), arch, self.store);
            if self.archives.contains_key(&path) || !arch.is_some_and(is_foreign) {
                return Some(path);
            }
            foreign.get_or_insert(path);
        }
        foreign
    }

    fn find_library(&self, name: &OsStr, mode: InputMode) -> Option<PathBuf> {
        let with_suffix =
            |suffix: &str| OsString::from_iter([OsStr::new("lib"), name, OsStr::new(suffix)]);
        self.search(&match name.as_bytes().strip_prefix(b":") {
            Some(exact) => vec![OsStr::from_bytes(exact).to_owned()],
            None if mode.static_only => vec![with_suffix(".a")],
            None => vec![with_suffix(".so"), with_suffix(".a")],
        })
    }

    fn add_library(
        &mut self,
        name: &OsStr,
        mode: InputMode,
        script: Option<&Path>,
        depth: usize,
    ) -> Result<(), Error> {
        let path = self
            .find_library(name, mode)
            .ok_or_else(|| Error::NotFound {
                name: format!("-l{}", name.display()),
                named_in: script.map(|path| path.display().to_string()),
            })?;
        self.add_path(&path, Naming::Search, mode, depth)
    }

    /// Opens every library that some file asks for, those of the libraries too.
    fn dependencies(&mut self, arch: Arch, mode: InputMode) -> Vec<Dependency> {
        let (mut dependencies, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut file = 0;
        while file < self.files.len() {
            for name in self.files[file].dependent_libraries() {
                let number = *numbers.entry(name).or_insert_with(|| {
                    let steps = self.dependency(OsStr::from_bytes(name), arch, mode);
                    dependencies.push(Dependency {
                        name: printable(name),
                        named_by: Vec::new(),
                        steps,
                    });
                    dependencies.len() - 1
                });
                dependencies[number].named_by.push(file);
            }
            file += 1;
        }
        dependencies
    }

    /// The name may be as after `-l`, that of a file in a searched folder, or a path.
    fn dependency(
        &mut self,
        name: &OsStr,
        arch: Arch,
        mode: InputMode,
    ) -> Option<Result<Vec<InputStep>, Error>> {
        let searched = self
            .find_library(name, mode)
            .or_else(|| self.search(&[name]));
        let (path, naming) = match searched {
            Some(path) => (path, Naming::Search),
            None if self.is_file(name.as_ref()) => (PathBuf::from(name), Naming::Path),
            None => return None,
        };
        let (first_file, first_step) = (self.files.len(), self.steps.len());
        let added = self.add_path(&path, naming, mode, 0);
        let steps = self.steps.split_off(first_step);
        let checked = added.and_then(|()| check_arch(&self.files[first_file..], arch, "the link"));
        Some(checked.map(|()| steps))
    }

    fn add_path(
        &mut self,
        path: &Path,
        naming: Naming,
        mode: InputMode,
        depth: usize,
    ) -> Result<(), Error> {
        if !mode.whole_archive
            && let Some(members) = self.archives.get(path)
        {
            self.steps.push(InputStep {
                files: members.clone(),
                is_searched: true,
                group: mode.group,
            });
            return Ok(());
        }
        let first = self.files.len();
        let bytes = self.open(path)?;
        let name = path.display().to_string();
        let source = FileProvenance {
            on_demand: mode.lazy,
            ..self.provenance(path)
        };
        if bytes.starts_with(&MAGIC) || bytes.starts_with(&THIN_MAGIC) {
            let excluded = is_excluded(path, self.options);
            self.add_archive(
                path,
                bytes,
                FileProvenance {
                    on_demand: !mode.whole_archive,
                    excluded,
                    ..source
                },
            )?;
            let files = first..self.files.len();
            self.archives.insert(path.to_owned(), files.clone());
            self.steps.push(InputStep {
                files,
                is_searched: !mode.whole_archive,
                group: mode.group,
            });
            return Ok(());
        }
        let contents = if bytes.starts_with(&ELFMAG) {
            bitcode::contents(bytes, Some(parse_elf(bytes)), self.compilers, self.store)
        } else if is_bitcode(bytes) {
            bitcode::contents(bytes, None, self.compilers, self.store)
        } else if bytes.is_empty() && path.extension().is_some_and(|extension| extension != "so") {
            Err(InputFault::malformed("it is empty"))
        } else if !bytes.is_empty()
            && [&ELFMAG[..], &MAGIC, &THIN_MAGIC, bitcode::MAGIC]
                .iter()
                .any(|it| it.starts_with(bytes))
        {
            Err(InputFault::malformed("it ends inside its first word"))
        } else if bytes.contains(&0) && !bytes.starts_with(b"\xff\xfe") {
            Err(InputFault::Unsupported(
                "it is not an ELF file, an archive, LLVM bitcode or a linker script".to_owned(),
            ))
        } else {
            return self.add_script(path, bytes, mode, depth);
        };
        let (contents, bytes) = contents.map_err(|fault| fault.in_file(&name))?;
        let mut file = InputFile {
            contents,
            name,
            bytes,
            source,
        };
        if let FileContents::Shared(shared) = &mut file.contents {
            if mode.static_only {
                let cause = "it is a shared library, but -Bstatic is in force";
                return Err(InputFault::Unsupported(cause.to_owned()).in_file(&file.name));
            }
            if shared.soname.is_empty() {
                let fallback = match (naming, path.file_name()) {
                    (Naming::Search, Some(file_name)) => file_name,
                    _ => path.as_os_str(),
                };
                shared.soname = self.store.keep(fallback.as_bytes().to_vec());
            }
            file.source.on_demand = mode.as_needed;
            self.libraries.push((first, path.to_owned()));
            if mode.copy_needed {
                self.with_needed.push((first, path.to_owned()));
            }
        }
        self.files.push(file);
        self.steps.push(InputStep {
            files: first..first + 1,
            is_searched: false,
            group: mode.group,
        });
        Ok(())
    }

    fn provenance(&self, path: &Path) -> FileProvenance {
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
        let real = self.options.real_path(path).unwrap_or_default();
        let inside_root = self
            .sysroot
            .as_ref()
            .and_then(|root| real.strip_prefix(root).ok());
        let rooted = inside_root.map_or_else(|| real.clone(), |inside| Path::new("/").join(inside));
        let from_toolchain = brackets_lists
            || SYSTEM_FILES
                .iter()
                .any(|prefix| file_name.starts_with(prefix))
            || SYSTEM_FOLDERS
                .iter()
                .any(|folder| rooted.starts_with(folder))
            || real.iter().any(|part| part == "rustlib");
        FileProvenance {
            from_toolchain,
            brackets_lists,
            ..FileProvenance::default()
        }
    }

    /// The members' own symbol tables are read, so the archive needs no index.
    fn add_archive(
        &mut self,
        path: &Path,
        bytes: &'a [u8],
        source: FileProvenance,
    ) -> Result<(), Error> {
        let malformed =
            |error: object::Error| InputFault::from(error).in_file(&path.display().to_string());
        let archive = ArchiveFile::parse(bytes).map_err(malformed)?;
        let mut members = Vec::new();
        for member in archive.members() {
            let member = member.map_err(malformed)?;
            let name = format!("{}({})", path.display(), printable(member.name()));
            let data = if member.is_thin() {
                self.open(&path.with_file_name(OsStr::from_bytes(member.name())))
                    .map_err(|error| match error {
                        Error::Read { cause, .. } => Error::Read {
                            file: name.clone(),
                            cause,
                        },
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
                return Err(InputFault::malformed("its index lists a missing member")
                    .in_file(&path.display().to_string()));
            }
        }
        let parsed: Vec<_> = members
            .par_iter()
            .map(|&(_, data)| data.starts_with(&ELFMAG).then(|| parse_elf(data)))
            .collect();
        for ((name, bytes), elf) in members.into_iter().zip(parsed) {
            let is_known = elf.is_some() || is_bitcode(bytes);
            let contents = if is_known {
                Some(bitcode::contents(bytes, elf, self.compilers, self.store))
            } else {
                None
            };
            match contents {
                Some(Err(fault)) => return Err(fault.in_file(&name)),
                Some(Ok((FileContents::Shared(_), _))) | None => {
                    let cause =
                        "the archive member is neither a relocatable object nor LLVM bitcode";
                    if !source.on_demand {
                        return Err(InputFault::Unsupported(cause.to_owned()).in_file(&name));
                    }
                    self.warnings.push(format!("{name}: {cause}"));
                }
                Some(Ok((contents, bytes))) => self.files.push(InputFile {
                    name,
                    bytes,
                    contents,
                    source,
                }),
            }
        }
        Ok(())
    }

    fn add_script(
        &mut self,
        path: &Path,
        bytes: &[u8],
        mode: InputMode,
        depth: usize,
    ) -> Result<(), Error> {
        let file = path.display().to_string();
        let too_much = |cause: String| Err(InputFault::Unsupported(cause).in_file(&file));
        if depth == MAX_SCRIPT_DEPTH {
            return too_much(format!(
                "linker scripts are nested more than {MAX_SCRIPT_DEPTH} deep"
            ));
        }
        let text = String::from_utf8_lossy(bytes);
        let mut group = mode.group;
        for command in parse_inputs(&file, &text, self.options.flavour, &mut self.versions)? {
            match command {
                Command::StartGroup => {
                    self.groups += 1;
                    group = mode.group.or(Some(self.groups));
                }
                Command::EndGroup => group = mode.group,
                Command::Assign(assignment) => self.note(Directive::Assign(assignment)),
                Command::SearchDir(dir) => self
                    .search_paths
                    .push(in_sysroot(Path::new(&dir), self.options)),
                Command::Extern(symbol) => self.note(Directive::Extern(symbol)),
                Command::Input { name, as_needed } => {
                    self.nested_inputs += usize::from(depth > 0);
                    if self.nested_inputs > MAX_NESTED_INPUTS {
                        return too_much(format!(
                            "nested linker scripts name more than {MAX_NESTED_INPUTS} files"
                        ));
                    }
                    let mode = InputMode {
                        as_needed: mode.as_needed || as_needed,
                        group,
                        ..mode
                    };
                    if let Some(library) = name.strip_prefix("-l") {
                        self.add_library(OsStr::new(library), mode, Some(path), depth + 1)?;
                    } else {
                        let (found, naming) = self
                            .find_script_input(path, Path::new(&name))
                            .ok_or_else(|| Error::NotFound {
                                name: name.clone(),
                                named_in: Some(file.clone()),
                            })?;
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
            let is_inside = (self.options.real_path(script).zip(self.sysroot.as_ref()))
                .is_some_and(|(script, root)| script.starts_with(root));
            let candidates = match &self.options.sysroot {
                Some(root) if is_inside => {
                    let as_given = name.starts_with(root).then(|| name.clone());
                    [Some(root.join(from_root)), as_given]
                }
                _ => [Some(name.clone()), None],
            };
            return (candidates.into_iter().flatten())
                .find(|path| self.options.on_disk(path).exists())
                .map(|path| (path, Naming::Path));
        }
        let near = [script.with_file_name(&name), name.clone()]
            .into_iter()
            .find(|path| self.is_file(path));
        near.map(|path| (path, Naming::Path))
            .or_else(|| self.search(&[name]).map(|path| (path, Naming::Search)))
    }
}

fn is_excluded(archive: &Path, options: &Options) -> bool {
    let mut names = options
        .exclude_libs
        .iter()
        .flat_map(|list| list.split([',', ':']));
    names.any(|name| {
        name == "ALL"
            || [archive.file_name(), archive.file_stem()].contains(&Some(OsStr::new(name)))
    })
}
