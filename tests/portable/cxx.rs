//! `sotrim c++`.

use super::{header, installed, installed_for_android, mips, workshop};
use crate::support::{Compiler, SOTRIM, Sandbox, Target, cxx_runtime, execute, targets, words};

const THROWS: &str = include_str!("sources/throws.cpp");
const THROUGH_NATIVE: &str =
    "void through_native(void (*back)(int), int kind) { back(kind); __asm__ volatile(\"\"); }";
/// What a library that throws takes from libc.
const LIBC_FOR_THROWS: &str = "abort dl_iterate_phdr free malloc calloc realloc memalign memcpy memset strcmp strlen \
    posix_memalign fprintf vfprintf fputc fwrite __sF pthread_mutex_lock pthread_mutex_unlock pthread_key_create \
    pthread_getspecific pthread_setspecific div atoi";

fn library(source: &str, options: &str) -> Sandbox {
    let workshop = workshop();
    workshop.write("subject.cpp", source);
    let args = format!("-w {options} -shared subject.cpp -o libsubject.abc");
    workshop.sotrim_cxx(&args).success();
    workshop
}

#[track_caller]
fn run_with(device: &Sandbox, definitions: &str, libraries: &str) -> String {
    device.link_caller(definitions, "libsubject.so");
    device.run("caller", libraries).success()
}

#[test]
fn a_tour_prints_what_its_native_build_prints() {
    let workshop = library(include_str!("sources/tour.cpp"), "-std=c++20 -Oz");
    let exports = &header(&workshop.read("libsubject.abc"))["exports"];
    assert_eq!(
        *exports,
        serde_json::json!(["global_one", "make_one", "run"])
    );

    let native = "-w -std=c++20 -shared -fPIC subject.cpp -o libsubject.so";
    execute(workshop.driver(Compiler::Gcc, true).args(words(native))).success();
    let expected = run_with(&workshop, "", ".");
    assert!(
        expected.starts_with("+global tile ") && expected.ends_with("42-global "),
        "{expected}"
    );
    for (turn, target) in targets().into_iter().enumerate() {
        let effort = ["--effort default", "--effort fast"][turn % 2];
        let device = installed(&workshop, target, effort);
        assert_eq!(run_with(&device, "", "."), expected, "{}", target.name);
    }
    let device = mips::installed(&workshop.read("libsubject.abc"), "--effort fast");
    assert_eq!(run_with(&device, "", "."), expected);
}

#[test]
fn exceptions_work_with_the_systems_unwinder_and_with_our_own() {
    let workshop = library(THROWS, "-std=c++14 -O2");
    let with_streams = format!("{THROUGH_NATIVE} char __sF[999];");
    for target in targets() {
        let device = installed(&workshop, target, "");
        assert_eq!(
            run_with(&device, THROUGH_NATIVE, "."),
            "320",
            "{}",
            target.name
        );
        let device = installed_for_android(&workshop, target, LIBC_FOR_THROWS);
        let imports = device.interface("libsubject.so").imports;
        assert!(
            !imports.keys().any(|name| name.starts_with("_Unwind")),
            "{imports:?}"
        );
        assert_eq!(
            run_with(&device, &with_streams, "ndk"),
            "320",
            "{}",
            target.name
        );
    }
    let device = mips::installed(&workshop.read("libsubject.abc"), "");
    assert_eq!(run_with(&device, THROUGH_NATIVE, "."), "320");
}

#[test]
fn caller_and_callee_agree_in_the_corners() {
    let workshop = workshop();
    workshop.write("corners.cpp", include_str!("sources/corners.cpp"));
    workshop.write("corners.c", include_str!("sources/corners.c"));
    workshop
        .sotrim_cxx("-O2 -c -DFIRST corners.cpp -o first.o")
        .success();
    let args =
        "-O2 -fno-strict-aliasing -shared first.o corners.cpp -x c corners.c -o libsubject.abc";
    workshop.sotrim_cxx(args).success();
    for target in targets() {
        let device = installed(&workshop, target, "");
        assert_eq!(run_with(&device, "", "."), "0", "{}", target.name);
    }
}

#[test]
fn what_would_go_wrong_unseen_is_said() {
    let workshop = workshop();
    workshop.write(
        "sum.c",
        "struct xy { float x, y; }; float sum(struct xy p) { return p.x + p.y; }",
    );
    let derived = "struct XY { float x, y; }; struct Point : XY {};
        extern \"C\" { float sum(Point); int run() { return sum({{40, 2}}); } }";
    workshop.write("derived.cpp", derived);
    let outcome = workshop.sotrim_cxx("-shared derived.cpp -x c sum.c -o out.abc");
    assert!(
        outcome.code == Some(1) && outcome.stderr.contains("run calls sum with a struct"),
        "{outcome:?}"
    );

    workshop.write(
        "table.cpp",
        "struct Engine { virtual ~Engine() {} };
        extern \"C\" { struct { Engine *(*create)(); } table; void run() {} }",
    );
    let outcome = workshop.sotrim_cxx("-shared table.cpp -o out.abc");
    assert!(
        outcome.code == Some(0)
            && outcome
                .stderr
                .contains("table.cpp:2: table is not exported"),
        "{outcome:?}"
    );
    assert_eq!(
        workshop
            .sotrim_cxx("-shared table.cpp --opaque=Engine -o out.abc")
            .stderr,
        ""
    );
    assert_eq!(header(&workshop.read("out.abc"))["exports"][1], "table");
}

#[test]
fn version_2_installs_on_every_target() {
    let workshop = workshop();
    workshop.write(
        "libsubject.abc",
        include_bytes!("../fixtures/portable-v2.abc"),
    );
    for target in targets() {
        assert_eq!(run_with(&installed(&workshop, target, ""), "", "."), "312");
        let device = installed_for_android(&workshop, target, LIBC_FOR_THROWS);
        assert_eq!(run_with(&device, "", "ndk"), "312");
    }
}

#[test]
fn only_a_library_with_cxx_needs_a_newer_installer() {
    let workshop = library("extern \"C\" int run() { return 1; }", "");
    workshop.write("plain.c", "int run(void) { return 1; }");
    workshop
        .sotrim_cxx("-shared -x c plain.c -o libplain.abc")
        .success();
    let version = |name| workshop.read(name)[8];
    assert_eq!([version("libplain.abc"), version("libsubject.abc")], [1, 2]);
    // Nothing of the runtime is used, so none of it is there.
    assert!(workshop.read("libsubject.abc").len() < 4096);
}

#[test]
fn a_cancelled_thread_runs_the_cleanups_of_c_and_of_cxx() {
    let workshop = workshop();
    let in_c = "extern int trail; static void note(int *digit) { trail = trail * 10 + *digit; }
        void wait_in_c(void (*wait)(void)) { __attribute__((cleanup(note))) int digit = 1; wait(); }";
    let in_cxx = "#include <pthread.h>\n#include <unistd.h>
        int trail; extern \"C\" void wait_in_c(void (*)());
        struct Step { ~Step() { trail = trail * 10 + 3; } };
        static void *body(void *) {
            Step step;
            try { wait_in_c([] { for (;;) pause(); }); } catch (...) { trail = trail * 10 + 2; throw; }
            return nullptr;
        }
        extern \"C\" int run() {
            pthread_t thread;
            pthread_create(&thread, nullptr, body, nullptr), pthread_cancel(thread), pthread_join(thread, nullptr);
            return trail;
        }";
    workshop.write("c.c", in_c);
    workshop.write("cxx.cpp", in_cxx);
    workshop.sotrim("cc -O1 -fexceptions -c c.c").success();
    workshop
        .sotrim_cxx("-O1 -shared cxx.cpp c.o -lstdc++ -o libsubject.abc")
        .success();
    for target in targets() {
        let device = installed(&workshop, target, "--effort fast");
        assert_eq!(run_with(&device, "", "."), "123", "{}", target.name);
    }

    // Without C++ nothing throws, and the library needs no runtime.
    workshop.write(
        "main.c",
        "int trail; void wait_in_c(void (*)(void)); static void idle(void) {}
        int run(void) { wait_in_c(idle); return trail; }",
    );
    workshop
        .sotrim("cc -O1 -shared main.c c.o -o libsubject.abc")
        .success();
    assert_eq!(
        run_with(&installed(&workshop, &Target::ARM, ""), "", "."),
        "1"
    );
}

#[test]
fn structs_of_c_cross_the_edge_as_they_do_from_c() {
    const TYPES: &str = "struct one { float x; }; struct pair { float x, y; };
        typedef struct { int small; double large; } mixed;";
    let source = format!(
        "{TYPES} struct Guard {{ ~Guard(); }}; Guard::~Guard() {{}}
        extern \"C\" {{ one native_one(pair); mixed native_mixed(mixed); }}
        static one first = native_one({{1, 2}});
        extern \"C\" pair portable_pair(one in, mixed *more) {{
            Guard guard;
            return {{first.x + in.x, float(native_mixed(more[1]).large)}};
        }}"
    );
    let workshop = library(&source, "-O1");
    let native = format!(
        "{TYPES} struct one native_one(struct pair in) {{ return (struct one){{in.x + in.y}}; }}
        mixed native_mixed(mixed in) {{ in.large += in.small; return in; }}
        struct pair portable_pair(struct one, mixed *);
        int run(void) {{
            struct pair out = portable_pair((struct one){{1}}, (mixed[]){{{{0, 0}}, {{1, 1}}}});
            return out.x * 10 + out.y;
        }}"
    );
    for target in targets() {
        let device = installed(&workshop, target, "--effort fast");
        assert_eq!(run_with(&device, &native, "."), "42", "{}", target.name);
    }
}

#[test]
fn what_is_not_c_is_refused_at_the_edge_with_its_place() {
    let workshop = workshop();
    workshop.write(
        "picks.map",
        "{ global: run; extern \"C++\" { twice*; }; local: *; };",
    );
    for (source, options, cause) in [
        (
            "extern \"C\" int run(std::initializer_list<int> list) { return 0; }",
            "",
            "the C++ type std::initializer_list<int>",
        ),
        (
            "struct B { virtual int f(); }; extern \"C\" B *run() { return 0; }",
            "",
            "the C++ type B, but the edge of a portable library is C; if native code never looks inside B, link with --opaque=B",
        ),
        (
            "struct O { ~O() {} }; struct H { O *o; }; extern \"C\" void take(H *); extern \"C\" void run() { take(0); }",
            "",
            "struct H, and there the C++ type O",
        ),
        (
            "typedef const struct { float x, y; } V; extern \"C\" void run(V) {}",
            "",
            "the C++ type",
        ),
        (
            "struct S; extern \"C\" void run(int S::*) {}",
            "",
            "a pointer to a member",
        ),
        (
            "#include <sys/stat.h>\n#line 2\nextern \"C\" void run(struct stat *) {}",
            "",
            "struct stat, which does not have every target's layout",
        ),
        (
            "int theirs(int); extern \"C\" int run() { return theirs(1); }",
            "",
            "theirs(int) is not defined",
        ),
        (
            "int twice(int n) { return 2 * n; }",
            "",
            "twice(int) cannot be exported",
        ),
        (
            "int twice(int n) { return 2 * n; } extern \"C\" void run() {}",
            "-Wl,--version-script=picks.map",
            "twice(int) cannot be exported",
        ),
    ] {
        workshop.write(
            "bad.cpp",
            format!("#include <initializer_list>\n{source}\n"),
        );
        let outcome = workshop.sotrim_cxx(&format!("{options} -shared bad.cpp -o bad.abc"));
        assert!(
            outcome.code == Some(1)
                && outcome.stderr.contains("bad.cpp:2")
                && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
        assert!(!workshop.path("bad.abc").exists());
    }
    workshop.write("handle.cpp", "struct H; extern \"C\" H *open(); struct H { virtual ~H() {} }; H *open() { return new H; }");
    workshop
        .sotrim_cxx("-shared handle.cpp -o handle.abc")
        .success();
}

#[test]
fn it_works_as_the_compiler_of_a_makefile_and_makes_programs() {
    let workshop = workshop();
    workshop.write(
        "main.cpp",
        "int fail(); int main() { try { return fail(); } catch (int code) { return code; } }",
    );
    workshop.write("fail.cc", "int fail() { throw 0; }");
    workshop.write(
        "Makefile",
        "CXXFLAGS = -g -MMD\nprogram: main.o libfail.a(fail.o)\n\t$(CXX) main.o -L. -lfail -o $@\n",
    );
    let mut make = workshop.command("make");
    make.env("SOTRIM_CXX_RUNTIME", cxx_runtime::folder());
    execute(make.arg(format!("CXX={SOTRIM} c++"))).success();
    assert_eq!(workshop.read("main.d"), b"main.o: main.cpp\n");
    workshop.run("program", ".").success();
}

#[test]
fn a_missing_runtime_is_explained() {
    let workshop = workshop();
    workshop.write("a.cpp", "");
    let mut command = workshop.command(SOTRIM);
    let outcome = execute(
        command
            .args(words("c++ -c a.cpp"))
            .env("SOTRIM_CXX_RUNTIME", "nowhere"),
    );
    assert!(
        outcome.code == Some(1)
            && outcome.stderr.contains("nowhere has no C++ runtime")
            && outcome.stderr.contains("run scripts/cxx-runtime"),
        "{outcome:?}"
    );
}
