//! The C++ libraries that have an interface in C, and the static libc++ of their native builds.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::Result;
use crate::cache::{Cache, file_digest, find, run};
use crate::libraries::{CorpusLibrary, LIBRARIES};
use crate::subject::CorpusBuild;
use crate::toolchain::{CorpusArch, InputForm, name};

pub const RUNTIME_VARIABLE: &str = "SOTRIM_CXX_RUNTIME";
const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts");
const CADICAL: &CorpusLibrary = &LIBRARIES[4];
const LEVELDB: &CorpusLibrary = &LIBRARIES[7];

const LEVELDB_FROM_C: &CorpusLibrary = &CorpusLibrary {
    name: "leveldb-c",
    exports: "leveldb_*",
    driver: "{drivers}/leveldb.c",
    ..*LEVELDB
};

/// It needs nothing of the source that it is compiled in.
const CALCULATOR: &CorpusLibrary = &CorpusLibrary {
    name: "calculator",
    files: "{drivers}/calculator.cpp",
    flags: "-std=c++17",
    exports: "calculate",
    driver: "{drivers}/calculator.c",
    ..*CADICAL
};

/// As `scripts/cxx-runtime` builds it, but with libc++abi's own personality routine.
const LIBCXX: &CorpusLibrary = &CorpusLibrary {
    name: "libc++",
    files: "libcxx/src/*.cpp libcxx/src/ryu/*.cpp libcxxabi/src/*.cpp",
    exclude: "new.cpp cxa_noexception.cpp cxa_demangle.cpp",
    flags: "-std=c++23 -fvisibility=hidden -fsized-deallocation -DNDEBUG -Ilibcxx/src -Ilibcxxabi/src \
        -D_LIBCPP_BUILDING_LIBRARY -DLIBCXX_BUILDING_LIBCXXABI -D_LIBCXXABI_BUILDING_LIBRARY \
        -DLIBCXXABI_NON_DEMANGLING_TERMINATE -idirafter /usr/include/libunwind",
    ..*CADICAL
};

pub fn is_cxx(library: &CorpusLibrary) -> bool {
    library.flags.contains("-std=c++")
}

/// Those that stand for the chosen libraries. The calculator goes with CaDiCaL.
pub fn libraries(chosen: &[&CorpusLibrary]) -> impl Iterator<Item = &'static CorpusLibrary> {
    let all = [
        (CADICAL, CALCULATOR),
        (CADICAL, CADICAL),
        (LEVELDB, LEVELDB_FROM_C),
    ];
    let is_chosen =
        |(original, _): &(&CorpusLibrary, _)| chosen.iter().any(|it| it.name == original.name);
    all.into_iter()
        .filter(is_chosen)
        .map(|(_, library)| library)
}

/// The folder of the runtime for `sotrim c++`, unless the variable names one.
pub fn runtime(sotrim: &Path, cache: &Cache) -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os(RUNTIME_VARIABLE) {
        return Ok(std::path::absolute(folder)?);
    }
    let folder = cache.folder("cxx-runtime", file_digest(sotrim)?, |folder| {
        let mut script = Command::new(format!("{SCRIPTS}/cxx-runtime"));
        run(script.arg(folder.join("runtime")).env("SOTRIM", sotrim)).map(drop)
    })?;
    Ok(folder.join("runtime"))
}

/// The same libc++ as bitcode for one machine, with the options that use it.
#[derive(Default)]
pub struct StaticLibcxx {
    pub compile_flags: Vec<String>,
    pub link_flags: Vec<String>,
}

impl StaticLibcxx {
    pub fn build(arch: CorpusArch, sotrim: &Path, cache: &Cache) -> Result<StaticLibcxx> {
        let root = cache.folder("source-libc++", (), |folder| {
            let archive =
                run(Command::new(format!("{SCRIPTS}/debian-source")).arg("llvm-toolchain-19"))?;
            let mut tar = Command::new("tar");
            tar.arg("xf")
                .arg(OsStr::from_bytes(archive.trim_ascii_end()));
            tar.args([
                "--strip-components=1",
                "--wildcards",
                "--no-wildcards-match-slash",
            ]);
            run(tar
                .args(["*/libcxx/src", "*/libcxxabi/src"])
                .current_dir(folder))
            .map(drop)
        })?;
        let headers = runtime(sotrim, cache)?.join("include");
        let compile_flags = vec![
            "-nostdinc++".into(),
            format!("-isystem{}", headers.display()),
        ];

        let subject = CorpusBuild {
            library: LIBCXX,
            arch,
            input: InputForm::Bitcode,
        };
        let own = [subject.input.flags(), LIBCXX.flags].map(str::split_whitespace);
        let flags: Vec<_> = own
            .into_iter()
            .flatten()
            .chain(compile_flags.iter().map(String::as_str))
            .collect();
        let label = format!("libc++-{}", name(arch));
        let objects = subject.compile(&label, LIBCXX.files, subject.input, &flags, &root, cache)?;
        let folder = cache.folder(&format!("archive-{label}"), &objects, |folder| {
            run(Command::new("llvm-ar-22")
                .args(["rcs", "libc++.a"])
                .args(&objects.files)
                .current_dir(folder))
            .map(drop)
        })?;
        let archive = find(&folder, "libc++.a")?.remove(0);
        let link_flags = vec![
            "-nostdlib++".into(),
            "-Wl,-z,defs".into(),
            archive.display().to_string(),
        ];
        Ok(StaticLibcxx {
            compile_flags,
            link_flags,
        })
    }
}
