//! How much of each module may change.

use rustc_hash::FxHashSet;

use crate::module::{ElfModule, ModuleId, Modules, RawName, is_library_name};
use crate::search::StartupLoads;
use crate::tree::Tree;
use crate::{Error, Settings};

/// What the NDK offers to apps, which an image need not list.
const ANDROID_PUBLIC: [&str; 27] = [
    "libaaudio.so",
    "libamidi.so",
    "libandroid.so",
    "libbinder_ndk.so",
    "libc.so",
    "libcamera2ndk.so",
    "libdl.so",
    "libEGL.so",
    "libGLESv1_CM.so",
    "libGLESv2.so",
    "libGLESv3.so",
    "libicu.so",
    "libicui18n.so",
    "libicuuc.so",
    "libjnigraphics.so",
    "liblog.so",
    "libm.so",
    "libmediandk.so",
    "libnativehelper.so",
    "libnativewindow.so",
    "libneuralnetworks.so",
    "libOpenMAXAL.so",
    "libOpenSLES.so",
    "libstdc++.so",
    "libsync.so",
    "libvulkan.so",
    "libz.so",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// Is copied as it is, for this reason.
    Untouched(&'static str),
    /// Is compacted and keeps every export. Under `--drop-exports` that has a reason.
    Whole(Option<&'static str>),
    /// Is compacted and loses the exports that nothing uses.
    Pruned,
}

pub fn assign(
    tree: &Tree,
    modules: &Modules,
    reach: &StartupLoads,
    settings: &Settings,
) -> Result<Vec<Treatment>, Error> {
    let public = public_libraries(tree, modules)?;
    // A library without libc does not show its family, but the programs that load it do.
    let is_for_another_loader = |id: ModuleId, module: &ElfModule| {
        let mut families = reach
            .loaded
            .get(&id)
            .into_iter()
            .flatten()
            .chain(&module.family);
        settings
            .loader
            .is_some_and(|loader| families.any(|&family| family != loader.family()))
    };
    let role = |(id, module): (ModuleId, &ElfModule)| {
        let is_loaded = reach.loaded.contains_key(&id);
        Ok(
            if reach.interpreters.contains(&id) || module.names().any(|name| is_loader_name(name)) {
                Treatment::Untouched("the dynamic loader")
            } else if !module.is_program && !is_loaded && !is_library_name(&module.file_name) {
                // Android's compiled Java is such a file, and its runtime depends on the layout.
                Treatment::Untouched("not named like a library")
            } else if is_signed(tree, module)? {
                Treatment::Untouched("a checksum or signature covers it")
            } else if is_for_another_loader(id, module) {
                Treatment::Untouched("it is for another loader than --loader names")
            } else if !settings.drop_exports || module.interface.exports.is_empty() {
                Treatment::Whole(None)
            } else if module.is_only_program {
                Treatment::Pruned
            } else if !is_loaded {
                Treatment::Whole(Some("a plug-in"))
            } else if module.names().any(|name| public.contains(name)) {
                Treatment::Whole(Some("a public library of Android"))
            } else {
                Treatment::Pruned
            },
        )
    };
    modules.iter().map(role).collect()
}

/// For a loader that no program of the image names.
fn is_loader_name(name: &[u8]) -> bool {
    ["ld-linux", "ld-musl-", "ld-android.so"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
}

/// FIPS builds of OpenSSL, GnuTLS and NSS keep a checksum beside the library, and IMA keeps one in
/// an attribute.
fn is_signed(tree: &Tree, module: &ElfModule) -> Result<bool, Error> {
    let path = &tree[module.file].path;
    let beside = module
        .names()
        .map(|name| String::from_utf8_lossy(name))
        .flat_map(|name| {
            [
                format!(".{name}.hmac"),
                format!("{name}.hmac"),
                format!("{}.chk", name.trim_end_matches(".so")),
            ]
        });
    let mut beside = beside.map(|name| path.with_file_name(name));
    let attributes = tree.attributes(module.file)?.unwrap_or_default();
    let mut extended = attributes.extended.iter();
    Ok(beside.any(|path| tree.resolve(&path).is_some())
        || extended.any(|(name, _)| name == b"security.ima"))
}

/// The libraries that apps and other partitions may use: `public.libraries.txt`,
/// `llndk.libraries.txt` and their kin.
fn public_libraries(tree: &Tree, modules: &Modules) -> Result<FxHashSet<RawName>, Error> {
    let mut names = FxHashSet::default();
    for file in tree.ids() {
        let name = tree[file].name().to_string_lossy();
        if name.contains(".libraries") && name.ends_with(".txt") {
            let lines = tree.lines(&tree[file].path)?;
            names.extend(
                lines
                    .iter()
                    .filter_map(|line| line.split_whitespace().next())
                    .map(RawName::from),
            );
        }
    }
    let mut interpreters = modules
        .iter()
        .filter_map(|(_, module)| module.interpreter.as_deref());
    if interpreters.any(|path| path.starts_with(b"/system/bin/") || path.starts_with(b"/apex/")) {
        names.extend(ANDROID_PUBLIC.map(RawName::from));
    }
    Ok(names)
}
