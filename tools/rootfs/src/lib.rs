//! Compacts the programs and libraries of a root file system and, if asked, drops the exports that
//! nothing in it uses.
//!
//! An [`Input`] is a folder, a tar or a container image, with one [`Root`] or several.
//! [`RootImage::read`] finds what each program loads and which exports must stay whatever the code
//! does. [`RootImage::compact`] adds the exports that live code imports, to a fixed point. How one
//! library is compacted is the caller's business.

mod container;
mod error;
mod input;
mod keep;
mod later;
mod loader;
mod module;
mod names;
mod ninja;
mod output;
mod packages;
mod prune;
mod report;
mod roles;
mod roots;
mod script;
mod search;
mod summary;
mod tree;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use error::Error;
pub use input::{Input, Root};
pub use keep::ExportKeepList;
pub use later::{Addition, Unresolved};
pub use module::is_library_name;
pub use ninja::{Commands, NinjaPlan, prebuilt_path};
pub use output::{Output, real_path};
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
#[derive(Default)]
pub struct Product {
    pub bytes: Vec<u8>,
    /// Why its code, or all of it, was left alone.
    pub reason: Option<String>,
    /// Of the code that stayed as it was, where the rest was lifted.
    pub opaque_bytes: u64,
    pub warning: Option<String>,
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
    root: Root,
    tree: Arc<Tree>,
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
        root: &Root,
        settings: &Settings,
        progress: ShowProgress,
    ) -> Result<RootImage, Error> {
        let tree = root.tree.clone();
        let mut warnings = tree.warnings.clone();
        let modules = Modules::read(&tree, progress)?;
        if let Some(loader) = settings.loader {
            loader::check(&tree, &modules, loader)?;
        }
        if settings.drop_exports {
            warnings.extend(packages::open_world_warning(&tree));
        }
        warnings.extend(packages::stale_checksums_warning(&tree));
        let reach = search::load_programs(&tree, &modules, &mut warnings)?;
        let roles = roles::assign(&tree, &modules, &reach, settings)?;
        let definitions = Definitions::new(&modules);
        let mut roots = roots::find(&modules, &roles, &definitions, settings, &mut warnings)?;
        warnings.extend(names::keep_named(
            &tree, &modules, &roles, &mut roots, progress,
        )?);
        let started = reach.loaded.into_keys().chain(reach.interpreters).collect();
        Ok(RootImage {
            root: root.clone(),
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
