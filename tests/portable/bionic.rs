//! Calls whose types differ on Android, against stand-ins that have bionic's types.

use super::{installed_for_android, workshop};
use crate::support::{SOTRIM, Sandbox, Target, targets};

/// Of `sources/adapted.c`, as the first release compiled it.
const STORED: &[u8] = include_bytes!("../fixtures/portable-v1-adapted.abc");

/// It does not use floating point, so the program that defines it may be for glibc.
const BIONIC: &str = r#"
    static int fill(unsigned long *out) { for (int i = 0; i < 11; i++) out[i] = 0xf0000000 + i; return 0; }
    int statvfs(const char *path, void *out) { return *path == '.' ? fill(out) : -1; }
    int statvfs64(const char *path, void *out) { return statvfs(path, out); }
    int fstatvfs(int file, void *out) { return file == 7 ? fill(out) : -1; }
    int fstatvfs64(int file, void *out) { return fstatvfs(file, out); }
    int getnameinfo(void *address, int size, char *host, unsigned long host_size, char *service,
                    unsigned long service_size, int flags) {
        return host_size == 64 && service_size == 32 && flags == 2 ? 0 : 4;
    }
    int check(unsigned long long);
    int run(void) { return check(0xdead00000040); }"#;

fn assert_adapted(workshop: &Sandbox, target: &'static Target) {
    let device = installed_for_android(
        workshop,
        target,
        "statvfs statvfs64 fstatvfs fstatvfs64 getnameinfo",
    );
    device.link_caller(BIONIC, "libsubject.so");
    assert_eq!(
        device.run("caller", ".:ndk").success(),
        "0",
        "{}",
        target.android_triple(21)
    );
}

#[test]
fn statvfs_and_getnameinfo_have_bionics_widths_in_new_and_in_stored_bitcode() {
    let (new, stored) = (workshop(), workshop());
    new.write("adapted.c", include_str!("sources/adapted.c"));
    new.sotrim("cc -O2 -shared adapted.c -o libsubject.abc")
        .success();
    stored.write("libsubject.abc", STORED);
    for target in targets() {
        assert_adapted(&new, target);
        assert_adapted(&stored, target);
    }
}

#[test]
fn a_type_that_some_target_has_narrower_does_not_reach_native_code() {
    let workshop = workshop();
    let includes = "#include <poll.h>\n#include <regex.h>\n#include <sys/resource.h>\n#include <sys/types.h>\n";
    let command = "cc -D_FILE_OFFSET_BITS=64 -shared edge.c -o edge.abc";
    let types = "blkcnt_t blksize_t dev_t fsblkcnt_t fsfilcnt_t ino_t mode_t nfds_t nlink_t regoff_t rlim_t";
    let exports: String = types
        .split(' ')
        .map(|name| format!("void with_{name}({name} *p) {{}}\n"))
        .collect();
    workshop.write("edge.c", [includes, &exports].concat());
    let refusal = workshop.sotrim(command);
    for name in types.split(' ') {
        assert!(
            refusal.code == Some(1) && refusal.stderr.contains(&format!("can reach {name},")),
            "{refusal:?}"
        );
    }
    workshop.write(
        "edge.c",
        [
            includes,
            "int fine(const mode_t mode, off_t *size) { return mode; }",
        ]
        .concat(),
    );
    workshop.sotrim(command).success();
    // Its structs and constants are not glibc's, and have no translation.
    workshop.assert_refuses(
        SOTRIM,
        "install edge.abc --target x86_64-linux-musl -o edge.so",
        2,
        "unknown target",
    );
}
