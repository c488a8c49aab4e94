//! Compacts the programs and libraries of a root file system and, if asked, drops the exports that
//! nothing in it uses.
//!
//! [`RootImage::read`] finds what each program loads and which exports must stay whatever the code
//! does. [`RootImage::compact`] adds the exports that live code imports, to a fixed point. How one
//! library is compacted is the caller's business.

mod copy;
mod error;
mod keep;
mod loader;
mod module;
mod ninja;
mod packages;
mod prune;
mod report;
mod roles;
mod roots;
mod script;
mod search;
mod strings;
mod tree;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use copy::{OutputRoot, real_path};
pub use error::Error;
pub use keep::ExportKeepList;
pub use ninja::{Commands, NinjaPlan, prebuilt_path};
pub use prune::Compacted;
pub use report::ImageReport;

use rustc_hash::FxHashSet;

use module::{ModuleId, Modules, RawName};
use roles::Treatment;
use roots::{Definitions, KeptExports};
use tree::Tree;

#[derive(Debug, Default)]
pub struct Settings {
    pub keep: Vec<ExportKeepList>,
    /// Whether the image is a closed world, to which no program will be added.
    pub drop_exports: bool,
    pub loader: Option<sotrim_elf::Loader>,
}

/// One library or program to compact.
pub struct LibraryJob<'a> {
    /// From the root.
    pub path: &'a Path,
    pub bytes: &'a [u8],
    /// The exports that must stay, in all their versions. `None` keeps every one.
    pub keep: Option<&'a BTreeSet<RawName>>,
}

/// A compacted library.
pub struct Product {
    pub bytes: Vec<u8>,
    /// What was left alone, and why.
    pub note: Option<String>,
}

/// Why a [`Compactor`] has no product.
pub enum Failure {
    /// The library goes to the next compactor, or is copied.
    Declined(String),
    /// The compactor is at fault, so no image is made.
    Bug(String),
}

pub type Compactor<'a> = &'a (dyn Fn(&LibraryJob) -> Result<Product, Failure> + Sync);

/// Is told the task at hand, how many of its steps are done, and how many it has.
pub type ShowProgress<'a> = &'a (dyn Fn(&str, usize, usize) + Sync);

pub struct RootImage {
    tree: Tree,
    modules: Modules,
    /// These two have an element for each module.
    roles: Vec<Treatment>,
    roots: Vec<KeptExports>,
    definitions: Definitions,
    /// The libraries and loaders that some program starts with.
    started: FxHashSet<ModuleId>,
    warnings: Vec<String>,
}

impl RootImage {
    pub fn read(
        root: &Path,
        settings: &Settings,
        progress: ShowProgress,
    ) -> Result<RootImage, Error> {
        let mut warnings = Vec::new();
        let tree = Tree::read(root, &mut warnings)?;
        let modules = Modules::read(&tree, progress)?;
        if let Some(loader) = settings.loader {
            loader::check(&tree, &modules, loader)?;
        }
        if settings.drop_exports {
            warnings.extend(packages::warning(&tree));
        }
        let reach = search::load_programs(&tree, &modules, &mut warnings)?;
        let roles = roles::assign(&tree, &modules, &reach, settings)?;
        let definitions = Definitions::new(&modules);
        let mut roots = roots::find(&modules, &roles, &definitions, settings, &mut warnings)?;
        strings::keep_named(&tree, &modules, &roles, &mut roots, progress)?;
        let started = reach.loaded.into_keys().chain(reach.interpreters).collect();
        Ok(RootImage {
            tree,
            modules,
            roles,
            roots,
            definitions,
            started,
            warnings,
        })
    }
}

/// A file to write, by its path from some folder.
pub type NamedFile = (PathBuf, Vec<u8>);
