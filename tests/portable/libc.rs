//! The support library gives what each target's own headers give.

use std::collections::BTreeSet;

use super::{installed, workshop};
use crate::support::{Compiler, Sandbox, Target, execute, targets, words};

pub const FEATURES: &str = "-w -D_XOPEN_SOURCE=700 -D_FILE_OFFSET_BITS=64";

/// Those of C11 and POSIX.1-2008 that declare functions, less the ones that `docs/portable.md`
/// lists as refused.
const HEADERS: &str = "arpa/inet complex ctype dirent dlfcn fcntl fnmatch ftw glob grp iconv inttypes langinfo libgen \
    locale math monetary mqueue net/if netdb nl_types poll pthread pwd regex sched search semaphore setjmp signal spawn \
    stdio stdlib string strings sys/ipc sys/mman sys/msg sys/resource sys/select sys/sem sys/shm sys/socket sys/stat \
    sys/statvfs sys/time sys/times sys/uio sys/utsname sys/wait syslog termios threads time uchar ulimit unistd utime \
    wchar wctype wordexp";
/// glibc declares these too, but neither standard has them.
const EXTENSIONS: &str = "gethostbyaddr inet_lnaof inet_makeaddr inet_netof inet_network pthread_attr_getstackaddr \
    pthread_attr_setstackaddr pthread_rwlockattr_getkind_np pthread_rwlockattr_setkind_np wcswcs";

#[test]
fn a_tour_of_libc_prints_what_its_native_build_prints() {
    let (workshop, source) = (workshop(), include_str!("sources/libc.c"));
    workshop.write("libc.c", source);
    workshop
        .sotrim(&format!(
            "cc {FEATURES} -O2 -shared libc.c -lm -lpthread -o libsubject.abc"
        ))
        .success();
    for target in targets() {
        let device = installed(&workshop, target, "");
        device.write("native/libc.c", source);
        let native = format!("{FEATURES} -shared -fPIC native/libc.c -lm -o native/libsubject.so");
        execute(device.driver(Compiler::Gcc, false).args(words(&native))).success();
        device.link_caller("", "libsubject.so");
        let expected = device.run("caller", "native").success();
        assert!(
            expected.starts_with("stat 5368709121 ") && expected.ends_with("0left\n"),
            "{expected}"
        );
        assert_eq!(device.run("caller", ".").success(), expected);
    }
}

/// A workshop whose library takes the address of each.
pub fn every_standard_function() -> Sandbox {
    let workshop = workshop();
    let includes: String = words(HEADERS)
        .iter()
        .map(|name| format!("#include <{name}.h>\n"))
        .collect();
    workshop.write("headers.c", &includes);
    workshop.tool("gcc -std=c11 -D_XOPEN_SOURCE=700 -fsyntax-only -aux-info declared headers.c");
    let declared = String::from_utf8(workshop.read("declared")).unwrap();
    let names = declared
        .lines()
        .filter_map(|line| line.split_once(" (")?.0.rsplit([' ', '*']).next());
    let is_standard = |name: &&str| {
        !name.starts_with("__")
            && !name.starts_with("_pthread")
            && !words(EXTENSIONS).contains(name)
    };
    let names: BTreeSet<_> = names
        .filter(is_standard)
        .filter(|&name| name != "crypt" && !name.is_empty())
        .collect();
    assert!(names.len() > 1000, "{names:?}");
    let list: String = names
        .iter()
        .map(|name| format!("#ifndef {name}\n(void *){name},\n#endif\n"))
        .collect();
    workshop.write(
        "all.c",
        format!("{includes}void *all[] = {{\n{list}}};\nint run(void) {{ return !all[9]; }}"),
    );
    workshop
        .sotrim("cc -w -ferror-limit=0 -shared all.c -o libsubject.abc")
        .success();
    workshop
}

#[test]
fn every_standard_function_is_declared_and_installs() {
    let workshop = every_standard_function();
    for target in targets() {
        let device = installed(&workshop, target, "--effort fast");
        device.link_caller("", "libsubject.so");
        assert_eq!(device.run("caller", ".").success(), "0");
    }
}

#[test]
fn only_what_a_library_uses_is_linked_in() {
    let workshop = workshop();
    workshop.write(
        "small.c",
        "#include <sys/stat.h>\nint run(void) { struct stat s; return stat(\".\", &s); }",
    );
    workshop
        .sotrim("cc -Oz -shared small.c -o libsubject.abc")
        .success();
    for target in targets() {
        let imports = installed(&workshop, target, "")
            .interface("libsubject.so")
            .imports;
        let strong: Vec<_> = imports
            .iter()
            .filter(|(name, is_weak)| !**is_weak && !name.starts_with("mem"))
            .collect();
        assert!(
            strong.len() == 1 && strong[0].0.starts_with("stat"),
            "{imports:?}"
        );
    }
}

#[test]
fn a_sort_with_a_context_works_where_the_device_has_none() {
    let workshop = workshop();
    let source = "#include <stdlib.h>
        static int by(const void *a, const void *b, void *sign) { return *(int *)sign * (*(int *)a - *(int *)b); }
        int run(void) { int list[] = {2, 1, 4}; qsort_r(list, 3, sizeof(int), by, &(int){-1}); return 10 * list[0] + list[1]; }";
    workshop.write("sort.c", source);
    workshop
        .sotrim("cc -Oz -shared sort.c -o libsubject.abc")
        .success();
    for target in targets() {
        let device = installed(&workshop, target, "");
        device.link_caller("", "libsubject.so");
        assert_eq!(device.run("caller", ".").success(), "42");
        workshop
            .sotrim(&format!(
                "install libsubject.abc --target {} -o out.so",
                target.android_triple(30)
            ))
            .success();
        let imports = workshop.interface("out.so").imports;
        assert!(
            imports.contains_key("qsort") && !imports.contains_key("qsort_r"),
            "{imports:?}"
        );
    }
}

#[test]
fn a_result_in_an_x87_register_widens_to_a_long_double() {
    let workshop = workshop();
    let source = "double half(void); int run(void) { volatile long double wide = half(); return wide * 84; }";
    workshop.write("widen.c", source);
    workshop
        .sotrim("cc -Oz -shared widen.c -o libsubject.abc")
        .success();
    let device = installed(&workshop, &Target::I686, "");
    let imports = device.interface("libsubject.so").imports;
    assert!(
        !imports.keys().any(|name| name.starts_with("__extend")),
        "{imports:?}"
    );
    device.link_caller("double half(void) { return 0.5; }", "libsubject.so");
    assert_eq!(device.run("caller", ".").success(), "42");
}
