//! What a user gives as an image: a folder or a tar, which is a root or holds container images.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;

use sotrim_archive::{Dialect, ELF_MAGIC, Limits, Region, TarFile};

use crate::container::Container;
use crate::error::{Error, OnFile};
use crate::module::MOST_MODULE_BYTES;
use crate::tree::{Stacking, Tree};
use crate::{Compacted, Output, ShowProgress};

pub struct Input {
    files: Arc<Tree>,
    container: Option<Container>,
}

/// One file system.
#[derive(Clone)]
pub struct Root {
    /// What tells it from the others of its input. It is empty if there are none.
    pub label: String,
    pub(crate) tree: Arc<Tree>,
}

impl Input {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Input, Error> {
        let files = if path != "-" && path.metadata().reading(path)?.is_dir() {
            Tree::of_folder(path)?
        } else {
            let name = if path == "-" {
                Path::new("standard input")
            } else {
                path
            };
            let mut tree = Tree::empty(name);
            tree.add_tar(Arc::new(open_tar(path, name)?), Stacking::Alone)?;
            tree.settled()
        };
        Ok(Input {
            container: Container::read(&files)?,
            files: Arc::new(files),
        })
    }

    /// Whether it is a root whose files other programs can open.
    pub fn is_plain_folder(&self) -> bool {
        self.files.is_on_host() && self.container.is_none()
    }

    pub fn roots(&self) -> Vec<Root> {
        match &self.container {
            Some(container) => container.roots(),
            None => vec![Root {
                label: String::new(),
                tree: self.files.clone(),
            }],
        }
    }

    /// `compacted` has an element for each of the [`roots`](Input::roots). Returns the warnings.
    pub fn write(
        &self,
        compacted: &[Compacted],
        output: &Output,
        progress: ShowProgress,
    ) -> Result<Vec<String>, Error> {
        let contents: Vec<_> = compacted.iter().map(Compacted::contents).collect();
        let Some(container) = &self.container else {
            return output.write(&self.files, &contents[0], progress);
        };
        let (files, warnings) = container.rewrite(&self.files, &contents, progress)?;
        output.write(&files, &Default::default(), progress)?;
        Ok(warnings)
    }
}

impl Root {
    /// Each ELF file's path and contents, one at a time.
    pub fn elf_files(&self) -> impl Iterator<Item = Result<(&Path, Vec<u8>), Error>> {
        let read = |id| {
            if self.tree.contents(id, 4)? != ELF_MAGIC {
                return Ok(None);
            }
            let bytes = self.tree.contents(id, MOST_MODULE_BYTES)?;
            Ok(Some((&*self.tree[id].path, bytes)))
        };
        self.tree
            .files()
            .into_iter()
            .filter_map(move |id| read(id).transpose())
    }

    /// A file's path for a report.
    pub fn name_of(&self, path: &Path) -> String {
        Path::new(&self.label).join(path).to_string_lossy().into()
    }
}

fn open_tar(path: &Path, name: &Path) -> Result<TarFile, Error> {
    let (limits, dialect) = (Limits::IMAGE, Dialect::Plain);
    let tar = if path == "-" {
        if io::stdin().is_terminal() {
            return Err(Error::Malformed(
                name.into(),
                "it is a terminal, and no tar".into(),
            ));
        }
        TarFile::from_stream(io::stdin().lock(), limits, dialect)
    } else {
        let file = File::open(path).reading(path)?;
        if file.metadata().reading(path)?.is_file() {
            TarFile::open(Region::of_file(file).reading(path)?, limits, dialect)
        } else {
            TarFile::from_stream(file, limits, dialect)
        }
    };
    tar.map_err(|cause| match cause {
        sotrim_archive::Error::Damaged(cause) => Error::Malformed(
            name.into(),
            format!("not a folder or a tar, or a damaged tar: {cause}"),
        ),
        other => Error::archive(name)(other),
    })
}
