//! Real projects, built with the one setting that docs/builds.md gives, pass their own tests.

mod cargo;
mod packaging;

use std::env::consts::ARCH;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::cache::Cache;
use crate::source::Source;
use crate::support::{SOTRIM_LD, Sandbox, Target, execute};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Toolchain {
    Gcc,
    /// With `-flto`.
    Clang,
    MuslGcc,
    MuslClang,
}

impl Toolchain {
    const ALL: [Toolchain; 4] = [
        Toolchain::Gcc,
        Toolchain::Clang,
        Toolchain::MuslGcc,
        Toolchain::MuslClang,
    ];
}

/// A folder with `tools`, which is laid out as the package's `/usr/lib/sotrim` is.
fn with_tools() -> Sandbox {
    let sandbox = Sandbox::new(
        Target::ALL
            .iter()
            .find(|target| target.is_native())
            .unwrap(),
    );
    std::fs::create_dir(sandbox.path("tools")).unwrap();
    for name in ["tools/ld", "tools/ld.lld", "tools/ld.bfd"] {
        symlink(SOTRIM_LD, sandbox.path(name)).unwrap();
    }
    sandbox
}

/// The same, with a copy of the project in `source`.
fn with_project(name: &str, source: Source) -> Sandbox {
    let fetched = source
        .fetch(
            name,
            &Cache(Path::new(env!("CARGO_TARGET_TMPDIR")).join("sources")),
        )
        .unwrap();
    let sandbox = with_tools();
    execute(sandbox.command("cp").arg("-a").arg(fetched).arg("source")).success();
    sandbox
}

/// Runs `script` with the toolchain in `CC` and `CXX`, and the `-B` option in `SOTRIM`. Returns
/// what it printed.
#[track_caller]
fn build(sandbox: &Sandbox, toolchain: Toolchain, script: &str) -> String {
    let (cc, cxx) = match toolchain {
        Toolchain::Gcc => ("gcc".into(), "g++"),
        Toolchain::Clang => ("clang-22".into(), "clang++-22"),
        Toolchain::MuslGcc => ("musl-gcc".into(), "false"),
        Toolchain::MuslClang => (musl_clang(sandbox), "false"),
    };
    let flags = if toolchain == Toolchain::Clang {
        "-Oz -flto"
    } else {
        "-Os"
    };
    let mut shell = sandbox.command("bash");
    shell.envs([
        ("CC", &*cc),
        ("CXX", cxx),
        ("CFLAGS", flags),
        ("CXXFLAGS", flags),
    ]);
    shell.env("SOTRIM", format!("-B{}", sandbox.path("tools").display()));
    execute(shell.args(["-euo", "pipefail", "-c", script])).success()
}

/// Debian has musl's wrapper only for gcc.
fn musl_clang(sandbox: &Sandbox) -> String {
    let musl = format!("{ARCH}-linux-musl");
    let paths =
        format!("-nostdlibinc -isystem /usr/include/{musl} -B/usr/lib/{musl} -L/usr/lib/{musl}");
    let command = format!(
        "clang-22 --target={musl} {paths} --unwindlib=none -Wno-unused-command-line-argument"
    );
    sandbox.write("musl-clang", format!("#!/bin/sh\nexec {command} \"$@\"\n"));
    std::fs::set_permissions(sandbox.path("musl-clang"), PermissionsExt::from_mode(0o755)).unwrap();
    sandbox.path("musl-clang").display().to_string()
}

/// Asserts that sotrim compacted the library, that it has the toolchain's C library, and that
/// `program` loads it.
#[track_caller]
fn assert_compacted(sandbox: &Sandbox, toolchain: Toolchain, library: &str, program: &str) {
    assert!(
        sandbox.tool(&format!("nm {library}")).contains(" sotrim."),
        "{toolchain:?}: sotrim shared no code"
    );
    let libc = if matches!(toolchain, Toolchain::MuslGcc | Toolchain::MuslClang) {
        "libc.so"
    } else {
        "libc.so.6"
    };
    assert!(
        sandbox.interface(library).needed.contains(&libc.into()),
        "{toolchain:?}: {libc} is not needed"
    );
    let name = Path::new(library).file_name().unwrap().to_str().unwrap();
    assert!(
        sandbox
            .interface(program)
            .needed
            .iter()
            .any(|needed| needed.starts_with(name)),
        "{program} lacks {name}"
    );
}

#[track_caller]
fn assert_linked_by_sotrim(sandbox: &Sandbox, file: &str) {
    let comment = sandbox.tool(&format!("readelf -p .comment {file}"));
    assert!(comment.contains("sotrim"), "{file}: {comment}");
}

#[test]
fn cmake_builds_jansson() {
    for toolchain in Toolchain::ALL {
        let sandbox = with_project("jansson", Source::Debian("jansson"));
        let script = "CC=\"$CC $SOTRIM\" cmake -S source -B build -G Ninja \
                -DJANSSON_BUILD_SHARED_LIBS=ON -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF
            cmake --build build
            ctest --test-dir build --no-tests=error --output-on-failure";
        build(&sandbox, toolchain, script);
        assert_compacted(
            &sandbox,
            toolchain,
            "build/lib/libjansson.so",
            "build/bin/json_process",
        );
    }
}

/// It is C++. Installing rewrites the run path in place.
#[test]
fn cmake_builds_and_installs_tinyxml2() {
    for toolchain in [Toolchain::Gcc, Toolchain::Clang] {
        let sandbox = with_project("tinyxml2", Source::Debian("tinyxml2"));
        let script = "LDFLAGS=$SOTRIM cmake -S source -B build -G Ninja -DBUILD_SHARED_LIBS=ON \
                -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_RPATH=/built -DCMAKE_INSTALL_RPATH=/installed/elsewhere
            cmake --build build
            ctest --test-dir build --no-tests=error --output-on-failure
            cmake --install build --prefix installed --strip
            cd source && LD_PRELOAD=../installed/lib/libtinyxml2.so ../build/xmltest";
        build(&sandbox, toolchain, script);
        assert_compacted(&sandbox, toolchain, "build/libtinyxml2.so", "build/xmltest");
        assert!(
            sandbox
                .tool("readelf -d installed/lib/libtinyxml2.so")
                .contains("[/installed/elsewhere]")
        );
    }
}

#[test]
fn meson_builds_serd() {
    for toolchain in Toolchain::ALL {
        let sandbox = with_project("serd", Source::Debian("serd"));
        let script =
            "LDFLAGS=$SOTRIM meson setup build source -Ddocs=disabled -Dtests=enabled -Ddebug=false
            meson compile -C build
            meson test -C build --timeout-multiplier 0 --print-errorlogs --no-suite data";
        let log = build(&sandbox, toolchain, script);
        assert!(
            log.lines()
                .any(|line| line.starts_with("Ok:") && !line.contains(" 0 ")),
            "{log}"
        );
        assert_compacted(&sandbox, toolchain, "build/libserd-0.so", "build/serdi");
    }
}

/// libtool writes the version script, and drops a `-B` that is not part of the compiler's name.
#[test]
fn autotools_and_libtool_build_jansson() {
    let sandbox = with_project("jansson", Source::Debian("jansson"));
    build(&sandbox, Toolchain::Gcc, "autoreconf --install source");
    // Its test of the exports dates from before nm printed versions, and fails after any linker
    // without this.
    let mend =
        "sed -i 's/^nm -D/& --without-symbol-versions/' source/test/suites/api/check-exports";
    build(&sandbox, Toolchain::Gcc, mend);
    for toolchain in Toolchain::ALL {
        // Its tests have `-static` in LDFLAGS, and would not load the library.
        let script = format!(
            r#"mkdir {toolchain:?} && cd {toolchain:?}
            ../source/configure CC="$CC $SOTRIM" --disable-static --disable-dependency-tracking
            make check LDFLAGS= || {{ cat test/*.log; false; }}"#
        );
        assert!(build(&sandbox, toolchain, &script).contains("PASS: run-suites"));
        let [library, program] = ["src/.libs/libjansson.so", "test/bin/json_process"]
            .map(|it| format!("{toolchain:?}/{it}"));
        assert_compacted(
            &sandbox,
            toolchain,
            &library,
            &program.replace("bin/", "bin/.libs/"),
        );
        assert!(
            sandbox
                .interface(&library)
                .exports
                .keys()
                .all(|name| !name.starts_with("hashtable"))
        );
    }
}

/// Its configure gives the library a version script only if it knows the linker by its `--version`.
#[test]
fn libffi_gets_the_versions_that_gnu_ld_gives_it() {
    let sandbox = with_project("libffi", Source::Debian("libffi"));
    let script = r#"test -e source/configure || autoreconf --install source
        make_in() (
            mkdir "$1" && cd "$1"
            ../source/configure CC="$2" --disable-static --disable-docs --disable-builddir --disable-dependency-tracking
            make
        )
        make_in gnu "$CC -fuse-ld=bfd"
        make_in sotrim "$CC $SOTRIM""#;
    build(&sandbox, Toolchain::Gcc, script);
    assert_linked_by_sotrim(&sandbox, "sotrim/.libs/libffi.so");
    let [gnu, own] = ["gnu", "sotrim"].map(|folder| {
        let listing = sandbox.tool(&format!("nm -D --defined-only {folder}/.libs/libffi.so"));
        // GNU ld adds a symbol for each version, which nothing uses.
        let symbols = listing.lines().filter(|line| !line.contains(" A LIBFFI_"));
        symbols
            .map(|line| line.split_once(' ').unwrap().1.to_owned())
            .collect::<Vec<_>>()
    });
    assert!(
        gnu.iter()
            .any(|symbol| symbol.starts_with("T ffi_call@@LIBFFI_BASE_")),
        "{gnu:?}"
    );
    assert_eq!(own, gnu);

    let caller = "#include <ffi.h>
        static int twice(int x) { return 2 * x; }
        int main(void) {
            ffi_cif call;
            ffi_arg result;
            ffi_prep_cif(&call, FFI_DEFAULT_ABI, 1, &ffi_type_sint, (ffi_type *[]){&ffi_type_sint});
            ffi_call(&call, FFI_FN(twice), &result, (void *[]){&(int){21}});
            return __builtin_printf(\"%d\", (int)result) < 0;
        }";
    sandbox.write("caller.c", caller);
    sandbox.tool("gcc -Ignu/include caller.c gnu/.libs/libffi.so -o caller");
    let outcome = sandbox.run("caller", "sotrim/.libs");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("42", ""));
}
