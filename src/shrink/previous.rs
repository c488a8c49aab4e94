//! `--previous`: the outputs that users already have, which the new ones are laid out to resemble.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sotrim_archive::{ELF_MAGIC, Package};
use sotrim_elf::LinkedFile;
use sotrim_emit::{Image, Options, PreviousCode};
use sotrim_isa::Arch;
use sotrim_rootfs::Input;

use crate::{Error, files};

/// A machine, and a soname or a file's name, without the version at its end.
type Key = (Arch, Vec<u8>);

#[derive(Debug, Default)]
pub struct Previous {
    /// How many linked files were given, with or without code.
    count: usize,
    by_name: HashMap<Key, Vec<(PathBuf, Arc<PreviousCode>)>>,
    /// If just one file was given, it is meant whatever its name.
    only: Option<(Arch, Arc<PreviousCode>)>,
}

fn key(path: &Path, object: &LinkedFile) -> Key {
    let file_name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let name = object.soname().ok().flatten().unwrap_or(file_name);
    let version = name
        .iter()
        .rev()
        .take_while(|it| b".0123456789".contains(it));
    (object.arch, name[..name.len() - version.count()].into())
}

/// Pinned code may split it into several sections.
fn code_of(object: &LinkedFile) -> Option<Arc<PreviousCode>> {
    let text = || object.sections.iter().filter(|it| it.name == b".text");
    let start = text().map(|section| section.address).min()?;
    let end = text().map(|it| it.address.saturating_add(it.size)).max()?;
    let data = object.section_named(PreviousCode::DATA_SECTION);
    Some(Arc::new(PreviousCode {
        bytes: object
            .bytes_from(start)?
            .get(..(end - start) as usize)?
            .into(),
        address: start,
        data_address: data.map(|data| data.address),
    }))
}

impl Previous {
    /// Each path is a linked file, a package, an image or a folder.
    pub fn read(paths: &[PathBuf]) -> Result<Previous, Error> {
        let mut previous = Previous::default();
        for path in paths {
            let start = files::read_start(path);
            if start.starts_with(ELF_MAGIC) {
                let bytes = files::read_binary(path)?;
                let object = LinkedFile::parse(&bytes);
                let object = object.map_err(|cause| Error::malformed(path, cause.to_string()))?;
                previous.add(path, &bytes);
                if paths.len() == 1 {
                    previous.only = code_of(&object).map(|code| (object.arch, code));
                }
            } else if Package::starts_as_one(&start) {
                let bytes = files::read_binary(path)?;
                let read = Package::read(&bytes);
                let (_, files) = read.map_err(|cause| Error::malformed(path, cause.to_string()))?;
                for file in files {
                    previous.add(file.name.as_ref(), &file.bytes);
                }
            } else {
                for root in Input::open(path)?.roots() {
                    for file in root.elf_files() {
                        let (inner, bytes) = file?;
                        previous.add(inner, &bytes);
                    }
                }
            }
        }
        match paths.first() {
            Some(path) if previous.count == 0 => {
                Err(Error::malformed(path, "it holds no program or library"))
            }
            _ => Ok(previous),
        }
    }

    fn add(&mut self, path: &Path, bytes: &[u8]) {
        let Ok(object) = LinkedFile::parse(bytes) else {
            return;
        };
        self.count += 1;
        if let Some(code) = code_of(&object) {
            let namesakes = self.by_name.entry(key(path, &object)).or_default();
            namesakes.push((path.into(), code));
        }
    }

    /// The file to write in place of `fresh`, if that is to change, or why it cannot follow its
    /// previous version.
    pub fn guide(
        &self,
        (path, input): (&Path, &[u8]),
        fresh: &[u8],
        formats: &Options,
        emit: impl Fn(&Options) -> Result<Written, sotrim_emit::Error>,
    ) -> Result<Guided, sotrim_emit::Error> {
        /// Following may add one part in this many to the file.
        const MOST_GROWTH_SHARE: usize = 25;
        let (Ok(object), 1..) = (LinkedFile::parse(fresh), self.count) else {
            return Ok(Guided::Needless);
        };
        let Some(previous) = self.of(path, &object) else {
            return Ok(Guided::Not("has no earlier version of its code"));
        };
        if code_of(&object).is_some_and(|code| code == previous) {
            return Ok(Guided::Needless);
        }
        // One change moves the literal pools of the functions after it.
        if object.arch.has_exception_index() {
            return Ok(Guided::Not("has no effect on ARM"));
        }
        let most_bytes = input
            .len()
            .min(fresh.len() + fresh.len() / MOST_GROWTH_SHARE);
        Ok(match follow(&previous, formats, most_bytes, emit)? {
            Some(written) => Guided::Anew(written.into()),
            None => Guided::Not("would cost too much room to follow"),
        })
    }

    /// Among namesakes, the one whose path ends most like `path`.
    fn of(&self, path: &Path, object: &LinkedFile) -> Option<Arc<PreviousCode>> {
        let Some(namesakes) = self.by_name.get(&key(path, object)) else {
            return self
                .only
                .clone()
                .filter(|it| it.0 == object.arch)
                .map(|it| it.1);
        };
        let likeness = |other: &Path| {
            let pairs = path.iter().rev().zip(other.iter().rev());
            pairs.map(|(own, other)| own == other).collect::<Vec<_>>()
        };
        let best = namesakes.iter().max_by_key(|(other, _)| likeness(other));
        best.map(|(_, code)| code.clone())
    }
}

/// A file, and the warnings about its debug information.
type Written = (Image, Vec<String>);

pub enum Guided {
    /// There is no `--previous`, or the code is where that has it already.
    Needless,
    Anew(Box<Written>),
    /// Completes "--previous ...".
    Not(&'static str),
}

/// The file laid out after `previous`, unless that takes more than `most_bytes`.
fn follow(
    previous: &PreviousCode,
    formats: &Options,
    most_bytes: usize,
    emit: impl Fn(&Options) -> Result<Written, sotrim_emit::Error>,
) -> Result<Option<Written>, sotrim_emit::Error> {
    // If what lies before the code has grown, the code keeps its distance to the data only by
    // giving up its first bytes.
    const GIVEN_UP: [usize; 4] = [0, 256, 1024, 4096];
    let mut first = None;
    for bytes in GIVEN_UP {
        let previous = Some(previous.without_first(bytes).into());
        match emit(&Options {
            previous,
            ..formats.clone()
        }) {
            Ok(written) if written.0.bytes.len() > most_bytes => {}
            Ok(written) if written.0.layout.strays_from_previous => {
                _ = first.get_or_insert(written)
            }
            Ok(written) => return Ok(Some(written)),
            Err(sotrim_emit::Error::Unsettled) => {}
            Err(cause) if cause.is_limit() => {}
            Err(cause) => return Err(cause),
        }
    }
    Ok(first)
}
