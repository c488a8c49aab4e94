//! sotrim's output under the loader and libc of a real Android. `scripts/test-android` runs these.

mod device;
#[path = "../support/mod.rs"]
pub mod support;

use device::{Device, devices};
use support::{SOTRIM_LD, Sandbox, Target};

const NATIVE_C: &str = include_str!("native.c");
/// What the NDK passes.
const NDK_FLAGS: &str = "-shared -Wl,-soname,libsubject.so,--build-id=sha1,--no-undefined,--fatal-warnings,--gc-sections";
const THROUGH_NATIVE: &str = "void through_native(void (*back)(int), int kind) { back(kind); }";
const LOWEST_LEVEL: u32 = 21;

#[test]
fn links_load_and_run() {
    for device in devices() {
        let sandbox = &device.sandbox;
        sandbox.write("native.c", NATIVE_C);
        sandbox.write("native.cpp", include_str!("native.cpp"));
        let link = format!(
            "{} {NDK_FLAGS} --ld-path={SOTRIM_LD} -Wl,--verify -o libsubject.so",
            device.clang()
        );
        for options in [
            "-O2 native.c",
            "-Oz -flto native.c",
            "-Oz -flto -Wl,--pack-dyn-relocs=android,-z,max-page-size=16384 native.c",
            "-Oz native.cpp -lc++",
            "-O2 -flto native.cpp -lc++",
        ] {
            sandbox.tool(&format!("{link} {options} -lm -lc"));
            assert_eq!(
                device.run("libsubject.so", "."),
                "42",
                "{} {options}",
                device.abi
            );
        }
    }
}

#[test]
fn shrunk_libraries_run_and_so_do_the_systems_own() {
    for device in devices() {
        let sandbox = &device.sandbox;
        sandbox.write("native.c", NATIVE_C);
        sandbox.write("native.cpp", include_str!("native.cpp"));
        let clang = device.clang();
        sandbox.tool(&format!(
            "{clang} {NDK_FLAGS} -O2 native.c -lm -lc -o libc_user.so"
        ));
        sandbox.tool(&format!(
            "{clang} {NDK_FLAGS} -O2 -fno-builtin native.cpp -lc++ -lc -o libcxx_user.so"
        ));
        let of_system = ["libc.so", "libm.so", "libc++.so"].map(|name| device.libraries.join(name));
        let own = ["libc_user.so", "libcxx_user.so"].map(|name| sandbox.path(name));
        for path in of_system.iter().chain(&own) {
            let name = path.file_name().unwrap().display();
            let args = format!(
                "shrink {} --loader=android-{} -o small/{name}",
                path.display(),
                device.level
            );
            std::fs::create_dir_all(sandbox.path("small")).unwrap();
            sandbox.sotrim(&args).success();
            let (before, after) = (
                path.metadata().unwrap().len(),
                sandbox.read(&format!("small/{name}")).len(),
            );
            println!("{} {name}: {before} bytes become {after}", device.abi);
            assert!((after as u64) < before);
        }
        for library in ["small/libc_user.so", "small/libcxx_user.so"] {
            assert_eq!(
                device.run(library, "small"),
                "42",
                "{} {library}",
                device.abi
            );
        }
    }
}

/// What `libsubject.abc` prints once it is installed, which must not depend on the level.
fn installed_output(device: &Device, workshop: &Sandbox, levels: &[u32]) -> String {
    let sandbox = &device.sandbox;
    sandbox.write("libsubject.abc", workshop.read("libsubject.abc"));
    let output = |&level: &u32| {
        let (triple, root) = (device.triple(level), device.root.display());
        let args =
            format!("install libsubject.abc --target {triple} --sysroot {root} -o libsubject.so");
        sandbox.sotrim(&args).success();
        device.run("libsubject.so", ".")
    };
    let mut outputs: Vec<_> = levels.iter().map(output).collect();
    outputs.dedup();
    assert_eq!(outputs.len(), 1, "{}: {outputs:?}", device.abi);
    outputs.remove(0)
}

/// Asserts that a source of `tests/portable` prints on each device what gcc's build for its machine
/// prints with glibc.
fn assert_prints_as_with_glibc(file: &str, options: &str, is_for_every_level: bool) {
    let workshop = Sandbox::new(&Target::X86_64);
    let source = format!(
        "{}/tests/portable/sources/{file}",
        env!("CARGO_MANIFEST_DIR")
    );
    let args = format!("-w -Oz {options} -shared {source} -lm");
    let compiler = if file.ends_with(".cpp") {
        workshop
            .sotrim_cxx(&format!("{args} -o libsubject.abc"))
            .success();
        "g++"
    } else {
        workshop
            .sotrim(&format!("cc {args} -o libsubject.abc"))
            .success();
        "gcc"
    };
    for device in devices() {
        let native = Sandbox::new(device.sandbox.target);
        native.tool(&format!(
            "{}-{compiler} -fPIC {args} -o libsubject.so",
            native.target.triple
        ));
        native.link_caller(THROUGH_NATIVE, "libsubject.so");
        let expected = native.run("caller", ".").success();
        let levels = [device.level, LOWEST_LEVEL];
        let levels = &levels[..1 + usize::from(is_for_every_level)];
        assert_eq!(
            installed_output(&device, &workshop, levels),
            expected,
            "{}",
            device.abi
        );
    }
}

#[test]
fn the_tour_of_libc_prints_as_with_glibc() {
    let options = "-D_XOPEN_SOURCE=700 -D_FILE_OFFSET_BITS=64 -DWITHOUT_C11_THREADS";
    assert_prints_as_with_glibc("libc.c", options, true);
}

#[test]
fn events_print_as_with_glibc() {
    assert_prints_as_with_glibc("events.c", "", true);
}

#[test]
fn exceptions_print_as_with_glibc() {
    assert_prints_as_with_glibc("throws.cpp", "-std=c++14", true);
}

#[test]
fn the_tour_of_cxx_prints_as_with_glibc() {
    assert_prints_as_with_glibc("tour.cpp", "-std=c++20", false);
}

#[test]
fn a_library_throws_and_logs_straight_from_an_apk() {
    let workshop = Sandbox::new(&Target::X86_64);
    let source = r#"#include <android/log.h>
        extern "C" int run() {
            try { throw 42; } catch (int thrown) { __android_log_print(ANDROID_LOG_INFO, "test", "%d", thrown); return thrown; }
        }"#;
    workshop.write("app.cpp", source);
    workshop
        .sotrim_cxx("-Oz -shared app.cpp -llog -o libapp.abc")
        .success();
    workshop.tool("zip app.apk libapp.abc");
    for device in devices() {
        let (abi, level) = (device.abi, device.level);
        device.sandbox.write("app.apk", workshop.read("app.apk"));
        device
            .sandbox
            .sotrim(&format!(
                "apk app.apk --abi {abi} --api {level} -o device.apk"
            ))
            .success();
        assert_eq!(
            device.run(&format!("device.apk!/lib/{abi}/libapp.so"), "."),
            "42",
            "{abi}"
        );
    }
}
