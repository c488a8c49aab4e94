//! `sotrim install` for MIPS, which the support library in an `.abc` file knows nothing of.

use std::ops::ControlFlow;

use super::signatures::Layouts;
use super::{abi, libc, workshop};
use crate::support::{SOTRIM, Sandbox, Target, words};

const MIPS: Target = Target {
    name: "mipsel",
    triple: "mipsel-linux-gnu",
    // Debian's start files ask for it, and lld wants to be told too.
    flags: &["-Wl,-zexecstack"],
    qemu: "qemu-mipsel",
};
const INSTALL: &str = "install libsubject.abc --target mipsel-linux-gnu -o libsubject.so";
const NOT_COMPACTED: &str =
    "libsubject.so is not compacted: lld links the libraries for mipsel-linux-gnu";

#[track_caller]
pub fn installed(portable: &[u8], options: &str) -> Sandbox {
    let device = Sandbox::new(&MIPS);
    device.write("libsubject.abc", portable);
    let outcome = device.sotrim(&format!("{INSTALL} {options}"));
    assert_eq!(
        outcome.stderr,
        format!("sotrim: warning: {NOT_COMPACTED}\n")
    );
    outcome.success();
    device
}

#[track_caller]
fn compiled(source: &str, options: &str) -> Vec<u8> {
    let workshop = workshop();
    workshop.write("subject.c", source);
    workshop
        .sotrim(&format!(
            "cc -w {options} -shared subject.c -lm -o libsubject.abc"
        ))
        .success();
    workshop.read("libsubject.abc")
}

/// Asserts that the installed library prints what gcc's build of `source` prints, and returns that.
#[track_caller]
fn assert_prints_as_native(device: &Sandbox, source: &str, options: &str, host: &str) -> String {
    device.write("native/subject.c", source);
    device.tool(&format!(
        "mipsel-linux-gnu-gcc -w {options} -shared -fPIC native/subject.c -lm -o native/libsubject.so"
    ));
    device.link_caller(host, "libsubject.so");
    let expected = device.run("caller", "native").success();
    assert_eq!(device.run("caller", ".").success(), expected);
    expected
}

#[test]
fn stored_files_install_unchanged() {
    let device = installed(include_bytes!("../fixtures/portable-v1.abc"), "");
    device.link_caller("", "libsubject.so");
    assert_eq!(device.run("caller", ".").success(), "3 1 2.5 folder\n42");

    let device = installed(include_bytes!("../fixtures/portable-v1-adapted.abc"), "");
    let stand_ins = "#define _GNU_SOURCE
        #include <sys/statvfs.h>
        static int fill(struct statvfs64 *out) {
            unsigned n = 0xf0000000;
            *out = (struct statvfs64){n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, .f_flag = n + 9, n + 10};
            return 0;
        }
        int statvfs64(const char *path, struct statvfs64 *out) { return *path == '.' ? fill(out) : -1; }
        int fstatvfs64(int file, struct statvfs64 *out) { return file == 7 ? fill(out) : -1; }
        int getnameinfo(void *address, int size, char *host, int host_size, char *service, int service_size, int flags) {
            return host_size == 64 && service_size == 32 && flags == 1 ? 0 : -4;
        }
        int check(unsigned long long);
        int run(void) { return check(0xdead00000040); }";
    device.link_caller(stand_ins, "libsubject.so");
    assert_eq!(device.run("caller", ".").success(), "0");
}

#[test]
fn generated_signatures_cross_the_edge() {
    for workshop in abi::libraries(Layouts::Any) {
        let device = installed(&workshop.read("libsubject.abc"), "--effort fast");
        abi::assert_crosses(&workshop, &device, "mipsel-linux-gnu-gcc");
    }
}

#[test]
fn a_tour_of_libc_prints_what_its_native_build_prints() {
    let source = include_str!("sources/libc.c");
    let device = installed(&compiled(source, &format!("{} -O2", libc::FEATURES)), "");
    let native = format!("{} -Wl,--no-as-needed -latomic", libc::FEATURES);
    let printed = assert_prints_as_native(&device, source, &native, "");
    assert!(
        printed.starts_with("stat 5368709121 ") && printed.ends_with("0left\n"),
        "{printed}"
    );
}

#[test]
fn a_tour_of_what_differs_prints_what_its_native_build_prints() {
    let source = include_str!("sources/mips.c");
    let device = installed(&compiled(source, "-Oz"), "");
    let host = include_str!("sources/mips_host.c");
    let printed = assert_prints_as_native(&device, source, "", host);
    assert!(
        printed.matches("holds").count() > 40 && !printed.contains("FAILS"),
        "{printed}"
    );
}

#[test]
fn every_standard_function_installs() {
    let device = installed(
        &libc::every_standard_function().read("libsubject.abc"),
        "--effort fast",
    );
    device.link_caller("", "libsubject.so");
    assert_eq!(device.run("caller", ".").success(), "0");
}

#[test]
fn the_api_installs_libraries_that_need_each_other_with_debug_files() {
    let device = Sandbox::new(&MIPS);
    device.write(
        "base.c",
        "_Thread_local int calls; long long base(long long x) { return x / (3 + calls++); }",
    );
    device.write(
        "subject.c",
        "long long base(long long);\nint run(void) { return base(126); }",
    );
    device
        .sotrim("cc -Oz -shared base.c -o libbase.abc")
        .success();
    device
        .sotrim("cc -g -Oz -shared subject.c -L. -lbase -o libsubject.abc")
        .success();
    let add = |install: sotrim::Install, name| {
        install.library(
            device.path(format!("{name}.abc")),
            device.path(format!("{name}.so")),
        )
    };
    let install = sotrim::Install::new(MIPS.triple)
        .unwrap()
        .debug_folder(device.path("debug"));
    let install = ["libsubject", "libbase"].into_iter().fold(install, add);
    let report = install
        .run(&|_| ControlFlow::Continue(()))
        .unwrap()
        .remove(0);
    assert_eq!(report.target, "mipsel");
    assert_eq!(report.warnings, [NOT_COMPACTED]);
    assert_eq!(
        report.output_bytes,
        device.read("libsubject.so").len() as u64
    );
    device.link_caller("", "libsubject.so");
    assert_eq!(device.run("caller", ".").success(), "42");

    assert!(
        !device
            .tool("llvm-readelf-22 --sections libsubject.so")
            .contains(".debug")
    );
    let symbols = device.tool("llvm-nm-22 --dynamic --defined-only libsubject.so");
    let [address, "T", "run"] = words(&symbols)[..] else {
        panic!("{symbols}");
    };
    let place = device.tool(&format!(
        "llvm-symbolizer-22 --debug-file-directory=debug --obj=libsubject.so 0x{address}"
    ));
    assert!(place.contains("subject.c:2"), "{place}");
}

#[test]
fn what_has_no_translation_is_refused_by_name() {
    let source = "#include <errno.h>\n#include <stdarg.h>\n#include <sys/ioctl.h>
        int *kept; void keep(void) { kept = &errno; }
        int ask(int file, void *answer) { return ioctl(file, 0x5401, answer); }";
    let device = Sandbox::new(&MIPS);
    device.write("libsubject.abc", compiled(source, "-Oz"));
    for cause in [
        "keep lets the address of errno escape",
        "the ioctl request 0x5401 in ask",
    ] {
        device.assert_refuses(SOTRIM, INSTALL, 1, cause);
    }
    let source = "#include <stdarg.h>
        struct __attribute__((aligned(8))) pair { int one, other; };
        int second(va_list list) { return va_arg(list, struct pair).other; }";
    device.write("libsubject.abc", compiled(source, "-Oz"));
    device.assert_refuses(
        SOTRIM,
        INSTALL,
        1,
        "libsubject.abc: second uses va_arg on an over-aligned type",
    );
}

#[test]
fn an_unknown_value_that_shows_only_at_run_time_fails_then() {
    // Each is a number that MIPS has a use for.
    let source = "#include <errno.h>\n#include <fcntl.h>\n#include <sys/ioctl.h>\n#include <sys/socket.h>
        int run(void) {
            volatile int request = 0x467f, command = 23, option = 0x1008;
            int file = socket(AF_UNIX, SOCK_STREAM, 0), answer;
            return (ioctl(file, request, &answer) < 0 && errno == ENOTTY) + (fcntl(file, command) < 0 && errno == EINVAL) +
                   (getsockopt(file, SOL_SOCKET, option, &answer, &(socklen_t){4}) < 0 && errno == ENOPROTOOPT);
        }";
    let device = installed(&compiled(source, "-Oz"), "");
    device.link_caller("", "libsubject.so");
    assert_eq!(device.run("caller", ".").success(), "3");
}

#[test]
fn the_module_learns_the_real_machine() {
    let source =
        "extern const int __sotrim_elf_machine; int run(void) { return __sotrim_elf_machine; }";
    let mips = installed(&compiled(source, "-Oz"), "");
    let arm = super::installed(&mips, &Target::ARM, "");
    for (device, expected) in [(mips, "8"), (arm, "40")] {
        device.link_caller("", "libsubject.so");
        assert_eq!(device.run("caller", ".").success(), expected);
    }
}

#[test]
fn options_that_cannot_work_and_a_missing_lld_are_refused() {
    let device = Sandbox::new(&MIPS);
    device.write(
        "libsubject.abc",
        include_bytes!("../fixtures/portable-v1.abc"),
    );
    for (options, code, cause) in [
        (
            "--effort max",
            2,
            "--effort=max does not apply to mipsel-linux-gnu",
        ),
        ("--stacks exact", 2, "--stacks does not apply"),
        ("--verify", 2, "--verify does not apply"),
        ("--cpu mips32r6", 2, "needs a CPU with -mips32r6"),
        ("--features +soft-float", 2, "needs a CPU with -soft-float"),
        ("--sysroot nowhere", 1, "nowhere: has no libc.so.6"),
        ("--sysroot /usr/arm-linux-gnueabihf", 1, "is incompatible"),
    ] {
        device.assert_refuses(SOTRIM, &format!("{INSTALL} {options}"), code, cause);
    }
    let without_programs = format!("PATH=/nonexistent {SOTRIM} {INSTALL}");
    device.assert_refuses("env", &without_programs, 1, "install lld-22");
}
