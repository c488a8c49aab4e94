//! The search, on roots of empty files whose dynamic sections the tests state.

use std::fs;
use std::os::unix::fs::symlink;

use tempfile::TempDir;

use super::*;
use crate::module::DynamicInterface;

const GLIBC: &str = "/lib64/ld-linux-x86-64.so.2";
const MUSL: &str = "/lib/ld-musl-x86_64.so.1";
const BIONIC: &str = "/system/bin/linker64";

struct TestRoot {
    folder: TempDir,
    /// Each path, with its traits.
    modules: Vec<(String, String)>,
}

impl TestRoot {
    fn new() -> TestRoot {
        TestRoot {
            folder: tempfile::tempdir().unwrap(),
            modules: Vec::new(),
        }
    }

    fn place(&self, path: &str) -> PathBuf {
        let place = self.folder.path().join(path);
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        place
    }

    fn file(self, path: &str, text: &str) -> TestRoot {
        fs::write(self.place(path), text).unwrap();
        self
    }

    fn link(self, path: &str, target: &str) -> TestRoot {
        symlink(target, self.place(path)).unwrap();
        self
    }

    /// `traits` are words: `needs=`, `soname=`, `rpath=`, `runpath=`, `interpreter=`, and `arm` for
    /// a foreign file.
    fn module(mut self, path: &str, traits: &str) -> TestRoot {
        self.modules.push((path.into(), traits.into()));
        self.file(path, "")
    }

    fn program(self, path: &str, interpreter: &str, traits: &str) -> TestRoot {
        self.module(path, &format!("interpreter={interpreter} {traits}"))
    }

    fn libraries(self, paths: &str) -> TestRoot {
        paths
            .split_whitespace()
            .fold(self, |root, path| root.module(path, ""))
    }

    fn search(&self) -> SearchResult {
        let mut warnings = Vec::new();
        let tree = Tree::of_folder(self.folder.path()).unwrap();
        let mut modules = Modules::default();
        for (path, traits) in &self.modules {
            modules.add(module(&tree, path, traits));
        }
        let reach = load_programs(&tree, &modules, &mut warnings).unwrap();
        let paths = |ids: Vec<&ModuleId>| {
            let mut paths: Vec<_> = ids
                .iter()
                .map(|&&id| tree[modules[id].file].path.to_str().unwrap())
                .collect();
            paths.sort_unstable();
            paths.join(" ")
        };
        SearchResult {
            loaded: paths(reach.loaded.keys().collect()),
            interpreters: paths(reach.interpreters.iter().collect()),
            families: reach.loaded.values().cloned().collect(),
            warnings,
        }
    }
}

struct SearchResult {
    /// Sorted paths, with spaces between.
    loaded: String,
    interpreters: String,
    families: Vec<Vec<Family>>,
    warnings: Vec<String>,
}

fn module(tree: &Tree, path: &str, traits: &str) -> ElfModule {
    let values = |key: &'static str| {
        traits
            .split_whitespace()
            .filter_map(move |word| word.strip_prefix(key))
    };
    let value = |key| values(key).next().map(RawName::from);
    ElfModule {
        file: tree[tree.resolve(Path::new(path)).unwrap()].original,
        file_name: base_name(path.as_bytes()).into(),
        machine: if value("arm").is_some() {
            Arch::Arm
        } else {
            Arch::X86_64
        },
        family: None,
        is_program: value("interpreter=").is_some(),
        is_only_program: value("interpreter=").is_some(),
        unloaded_bytes: 0,
        interpreter: value("interpreter="),
        soname: value("soname="),
        needed: values("needs=").map(RawName::from).collect(),
        rpath: value("rpath="),
        runpath: value("runpath="),
        interface: DynamicInterface {
            exports: Vec::new(),
            imports: Vec::new(),
            needed_versions: Vec::new(),
            versions: Vec::new(),
        },
    }
}

/// A program that needs `liba.so`, which needs `libb.so`. Both are in `opt` and in `usr/lib`.
fn two_levels(interpreter: &str, program: &str, library: &str) -> String {
    let root = TestRoot::new()
        .program("bin/app", interpreter, &format!("needs=liba.so {program}"))
        .module("opt/liba.so", &format!("needs=libb.so {library}"))
        .module("usr/lib/liba.so", "needs=libb.so")
        .libraries("opt/libb.so usr/lib/libb.so");
    root.search().loaded
}

#[test]
fn glibc_hands_an_rpath_down_unless_a_runpath_turns_it_off() {
    assert_eq!(two_levels(GLIBC, "", ""), "usr/lib/liba.so usr/lib/libb.so");
    assert_eq!(
        two_levels(GLIBC, "rpath=/opt", ""),
        "opt/liba.so opt/libb.so"
    );
    assert_eq!(
        two_levels(GLIBC, "runpath=/opt", ""),
        "opt/liba.so usr/lib/libb.so"
    );
    assert_eq!(
        two_levels(GLIBC, "rpath=/opt", "runpath=/absent"),
        "opt/liba.so usr/lib/libb.so"
    );
    assert_eq!(
        two_levels(GLIBC, "rpath=/opt runpath=/absent", ""),
        "usr/lib/liba.so usr/lib/libb.so"
    );
}

#[test]
fn musl_hands_a_runpath_down_too() {
    assert_eq!(
        two_levels(MUSL, "runpath=/opt", ""),
        "opt/liba.so opt/libb.so"
    );
}

#[test]
fn origin_is_the_folder_of_each_user_and_a_relative_folder_is_skipped() {
    assert_eq!(
        two_levels(GLIBC, "runpath=$ORIGIN/../opt", "runpath=${ORIGIN}"),
        "opt/liba.so opt/libb.so"
    );
    assert_eq!(
        two_levels(GLIBC, "rpath=opt", ""),
        "usr/lib/liba.so usr/lib/libb.so"
    );
}

#[test]
fn each_hard_link_to_a_program_has_its_own_origin() {
    let root = TestRoot::new().program("one/app", GLIBC, "needs=libx.so runpath=$ORIGIN");
    let root = root.libraries("one/libx.so two/libx.so three/libx.so");
    fs::hard_link(root.place("one/app"), root.place("two/app")).unwrap();
    assert_eq!(root.search().loaded, "one/libx.so two/libx.so");
}

#[test]
fn lib_and_a_name_with_a_slash_are_expanded() {
    let root = TestRoot::new().program(
        "bin/app",
        GLIBC,
        "needs=libx.so needs=$ORIGIN/liby.so rpath=/opt/$LIB",
    );
    let root = root
        .libraries("opt/lib/x86_64-linux-gnu/libx.so opt/lib/libx.so bin/liby.so usr/lib/liby.so");
    assert_eq!(
        root.search().loaded,
        "bin/liby.so opt/lib/x86_64-linux-gnu/libx.so"
    );
}

#[test]
fn the_configured_folders_come_in_the_order_of_their_includes() {
    let root = TestRoot::new()
        .file(
            "etc/ld.so.conf",
            "/first # a comment\ninclude conf.d/*.conf /etc/ld.so.conf\n/last\n",
        )
        .file("etc/conf.d/b.conf", "/b\n")
        .file("etc/conf.d/a.conf", "/a\ninclude\tmore\n")
        .file("etc/conf.d/more", "/more\n");
    let tree = Tree::of_folder(root.folder.path()).unwrap();
    assert_eq!(
        configured_folders(&tree).unwrap(),
        ["/first", "/a", "/more", "/b", "/last"].map(PathBuf::from)
    );
}

#[test]
fn a_file_for_another_machine_and_a_loop_of_links_are_passed_over() {
    let root = TestRoot::new()
        .program(
            "bin/app",
            GLIBC,
            "needs=libx.so rpath=/foreign:/loop:/linked",
        )
        .module("foreign/libx.so", "arm")
        .link("loop/libx.so", "libx.so")
        .link("linked/libx.so", "../../../store/libx.so.1")
        .libraries("store/libx.so.1 usr/lib/libx.so");
    assert_eq!(root.search().loaded, "store/libx.so.1");
}

#[test]
fn a_soname_that_is_loaded_is_not_looked_for_again_and_a_cycle_ends() {
    let root = TestRoot::new()
        .program("bin/app", GLIBC, "needs=/opt/alias.so needs=libb.so")
        .module("opt/alias.so", "soname=liba.so needs=libb.so")
        .module("usr/lib/libb.so", "needs=liba.so needs=libb.so")
        .libraries("usr/lib/liba.so");
    assert_eq!(root.search().loaded, "opt/alias.so usr/lib/libb.so");
}

#[test]
fn only_glibc_preloads() {
    for (interpreter, loaded) in [(GLIBC, "lib/liba.so opt/libb.so"), (MUSL, "")] {
        let root = TestRoot::new()
            .program("bin/app", interpreter, "")
            .libraries("lib/liba.so opt/libb.so");
        assert_eq!(
            root.file("etc/ld.so.preload", "liba.so:/opt/libb.so\n")
                .search()
                .loaded,
            loaded
        );
    }
}

#[test]
fn musl_is_its_own_libc_and_reads_its_path_file() {
    let root = TestRoot::new()
        .program(
            "bin/app",
            MUSL,
            "needs=libc.so needs=libpthread.so.0 needs=libx.so",
        )
        .file("etc/ld-musl-x86_64.path", "/absent:/opt\n")
        .libraries("lib/ld-musl-x86_64.so.1 lib/libx.so opt/libx.so opt/libpthread.so.0");
    let found = root.search();
    assert_eq!(
        (&*found.loaded, &*found.interpreters),
        ("opt/libx.so", "lib/ld-musl-x86_64.so.1")
    );
    assert_eq!(found.warnings, [""; 0]);
}

#[test]
fn android_starts_with_the_programs_own_partition_and_ignores_an_rpath() {
    let root = TestRoot::new()
        .program("vendor/bin/hw/app", BIONIC, "needs=libx.so needs=libc.so rpath=/opt")
        .libraries("opt/libx.so system/lib64/libx.so vendor/lib64/libx.so apex/runtime/lib64/bionic/libc.so");
    assert_eq!(
        root.search().loaded,
        "apex/runtime/lib64/bionic/libc.so vendor/lib64/libx.so"
    );
}

#[test]
fn a_library_knows_each_family_that_loads_it() {
    let root = TestRoot::new().libraries("lib/libx.so");
    let root =
        root.program("bin/a", GLIBC, "needs=libx.so")
            .program("bin/b", MUSL, "needs=libx.so");
    assert_eq!(
        root.program("bin/c", GLIBC, "needs=libx.so")
            .search()
            .families,
        [[Family::Glibc, Family::Musl]]
    );
}

#[test]
fn a_missing_library_draws_one_warning_and_a_plug_in_is_not_followed() {
    let root = TestRoot::new()
        .program("bin/a", GLIBC, "needs=libgone.so")
        .program("bin/b", GLIBC, "needs=libgone.so");
    let found = root
        .module("lib/plugin.so", "needs=libx.so needs=libabsent.so")
        .libraries("lib/libx.so")
        .search();
    assert_eq!(found.loaded, "");
    assert_eq!(
        found.warnings,
        ["libgone.so, which bin/a needs, was not found in the image"]
    );
}
