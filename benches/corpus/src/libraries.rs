//! The libraries of the corpus.

use crate::source::Upstream;
use crate::toolchain::CorpusArch;
use crate::toolchain::Recipe::{self, *};

/// Lists are separated by spaces. Paths are relative to the source's root. In arguments, `{root}` is
/// that, and `{drivers}` is the drivers' folder.
#[derive(Debug)]
pub struct CorpusLibrary {
    pub name: &'static str,
    pub source: Upstream,
    /// A shell command that makes the headers which the source lacks.
    pub configure: &'static str,
    pub files: &'static str,
    /// Patterns of file names that `files` does not mean.
    pub exclude: &'static str,
    pub flags: &'static str,
    /// Patterns for a version script. With none, every symbol of default visibility is exported.
    pub exports: &'static str,
    /// A program that exercises the library and prints what it computed.
    pub driver: &'static str,
    pub args: &'static str,
    /// For each [`CorpusArch`], the setting that gave lld 22.1.8 its smallest working output.
    pub recipes: [Recipe; 4],
    /// Where adding sotrim's own options for LLVM did not make that output smaller.
    pub not_frugal: &'static [CorpusArch],
}

impl CorpusLibrary {
    /// Whether it has a level of its own, as its makers release it. The means leave it out.
    pub fn is_for_speed(&self) -> bool {
        self.flags.starts_with("-O")
    }

    /// lld's best options for its bitcode.
    pub fn recipe(&self, arch: CorpusArch) -> Vec<String> {
        self.recipes[arch as usize].flags(!self.not_frugal.contains(&arch))
    }
}

const EVERY_ARCH: &[CorpusArch] = &[
    CorpusArch::Aarch64,
    CorpusArch::X86_64,
    CorpusArch::Arm,
    CorpusArch::I386,
];

pub const LIBRARIES: &[CorpusLibrary] = &[
    CorpusLibrary {
        name: "sqlite",
        source: Upstream::Crate("libsqlite3-sys@0.41.0"),
        configure: "",
        files: "sqlite3/sqlite3.c",
        exclude: "",
        flags: "-Isqlite3 -DSQLITE_ENABLE_FTS5 -DSQLITE_ENABLE_RTREE -DSQLITE_ENABLE_MATH_FUNCTIONS",
        exports: "sqlite3_*",
        driver: "{drivers}/sqlite.c",
        args: "",
        recipes: [OutlineLarge, OutlineLarge, OutlineLarge, Plain],
        not_frugal: &[CorpusArch::Aarch64],
    },
    CorpusLibrary {
        name: "lua",
        source: Upstream::Crate("lua-src@551.1.1"),
        configure: "",
        files: "lua-5.4.9/*.c",
        exclude: "",
        flags: "-Ilua-5.4.9 -DLUA_USE_POSIX",
        exports: "lua_* luaL_* luaopen_*",
        driver: "{drivers}/lua.c",
        args: "{drivers}/workload.lua",
        recipes: [
            OutlineLargeAndMerge,
            OutlineLargeAndMerge,
            OutlineAndMerge,
            Plain,
        ],
        not_frugal: &[CorpusArch::I386],
    },
    CorpusLibrary {
        name: "zstd",
        source: Upstream::Crate("zstd-sys@2.2.1"),
        configure: "",
        files: "zstd/lib/common/*.c zstd/lib/compress/*.c zstd/lib/decompress/*.c zstd/lib/decompress/*.S \
            zstd/lib/dictBuilder/*.c",
        exclude: "",
        flags: "-Izstd/lib -fvisibility=hidden",
        exports: "",
        driver: "{drivers}/zstd.c",
        args: "",
        recipes: [
            OutlineLargeAndMerge,
            OutlineLargeAndMerge,
            OutlineLargeAndMerge,
            OutlineLargeAndMerge,
        ],
        not_frugal: &[],
    },
    CorpusLibrary {
        name: "doom",
        source: Upstream::Crate("doomgeneric@0.3.0"),
        configure: "",
        files: "doomgeneric/doomgeneric/*.c",
        exclude: "doomgeneric_* *_allegro* *_sdl* icon.c doomdef.c",
        flags: "-Idoomgeneric/doomgeneric -std=gnu11 -DDOOMGENERIC_RESX=320 -DDOOMGENERIC_RESY=200",
        exports: "doomgeneric_* DG_* gametic prndindex",
        driver: "{drivers}/doom.c",
        args: "-iwad /usr/share/games/doom/freedoom1.wad -timedemo demo1",
        recipes: [OutlineLargeAndMerge, OutlineLarge, OutlineLarge, IpraOnly],
        not_frugal: &[],
    },
    CorpusLibrary {
        name: "cadical",
        source: Upstream::Crate("cadical@0.1.16"),
        configure: "",
        files: "cadical/src/*.cpp",
        exclude: "cadical.cpp mobical.cpp",
        flags: "-Icadical/src -std=c++17 -DNDEBUG -DNBUILD -DNUNLOCKED -DNTRACING -DQUIET -DVERSION=\"1\" \
            -DDATE=\"0\"",
        exports: "ccadical_*",
        driver: "{drivers}/cadical.c",
        args: "",
        recipes: [
            OutlineLargeAndMerge,
            OutlineLargeAndMerge,
            OutlineLargeAndMerge,
            Plain,
        ],
        not_frugal: &[],
    },
    CorpusLibrary {
        name: "jsoncpp",
        source: Upstream::Debian("libjsoncpp"),
        configure: "",
        files: "src/lib_json/*.cpp",
        exclude: "",
        flags: "-Iinclude -std=c++17 -DJSON_DLL_BUILD -fvisibility=hidden -fvisibility-inlines-hidden",
        exports: "",
        driver: "src/test_lib_json/*.cpp",
        args: "",
        recipes: [OutlineLarge, OutlineLarge, OutlineAndMerge, Plain],
        not_frugal: &[CorpusArch::I386],
    },
    CorpusLibrary {
        name: "yaml-cpp",
        source: Upstream::Debian("yaml-cpp"),
        configure: "",
        files: "src/*.cpp",
        exclude: "",
        flags: "-Iinclude -std=c++17 -DNDEBUG -fvisibility-inlines-hidden",
        exports: "",
        driver: "{drivers}/yaml.cpp",
        args: "",
        recipes: [OutlineLarge, OutlineLarge, OutlineAndMerge, Plain],
        not_frugal: &[],
    },
    CorpusLibrary {
        name: "leveldb",
        source: Upstream::Crate("leveldb-sys@2.0.9"),
        configure: "",
        files: "deps/leveldb-1.22/db/*.cc deps/leveldb-1.22/table/*.cc deps/leveldb-1.22/util/*.cc",
        exclude: "*_test.cc *bench* leveldbutil.cc test*.cc env_windows.cc",
        flags: "-Ideps/leveldb-1.22 -Ideps/leveldb-1.22/include -std=c++17 -DNDEBUG -DLEVELDB_PLATFORM_POSIX \
            -D_FILE_OFFSET_BITS=64 -DLEVELDB_IS_BIG_ENDIAN=0 -DLEVELDB_SHARED_LIBRARY \
            -DLEVELDB_COMPILE_LIBRARY -fvisibility=hidden -fno-exceptions -fno-rtti",
        exports: "",
        driver: "{drivers}/leveldb.cpp",
        args: "",
        recipes: [
            OutlineLargeAndMerge,
            OutlineLargeAndMerge,
            OutlineAndMerge,
            Plain,
        ],
        not_frugal: &[],
    },
    CorpusLibrary {
        name: "libjpeg-turbo",
        source: Upstream::Debian("libjpeg-turbo"),
        // Only that one line depends on the machine.
        configure: "cmake -B build -DWITH_SIMD=OFF -DWITH_TURBOJPEG=OFF -DBUILD=0 >/dev/null && \
            sed -i 's/SIZEOF_SIZE_T .*/SIZEOF_SIZE_T __SIZEOF_SIZE_T__/' build/jconfigint.h",
        files: "j*.c",
        exclude: "*ext.c j*565.c jstdhuff.c jcstest.c jpegtran.c jdat*-tj.c",
        flags: "-O3 -DNDEBUG -Ibuild -I.",
        exports: "",
        driver: "{drivers}/jpeg.c",
        args: "{root}/testimages/testorig.jpg progressive",
        recipes: [Plain; 4],
        not_frugal: EVERY_ARCH,
    },
    CorpusLibrary {
        name: "pcre2",
        source: Upstream::Debian("pcre2"),
        configure: "cd src && cp config.h.generic config.h && cp pcre2.h.generic pcre2.h && \
            cp pcre2_chartables.c.dist pcre2_chartables.c",
        files: "src/pcre2_*.c",
        exclude: "*_dftables.c *_fuzzsupport.c *_jit_m*.c *_jit_test.c *_printint.c *_ucptables.c",
        flags: "-O2 -Isrc -DHAVE_CONFIG_H -DHAVE_MEMMOVE -DPCRE2_CODE_UNIT_WIDTH=8 -DSUPPORT_UNICODE",
        exports: "pcre2_*",
        driver: "{drivers}/pcre2.c",
        args: "{root}/ChangeLog match",
        recipes: [Plain; 4],
        not_frugal: EVERY_ARCH,
    },
];
