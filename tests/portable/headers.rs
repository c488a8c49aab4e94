//! What the support library passes on untranslated has the same value or layout in each target's
//! own headers.

use std::collections::{BTreeMap, BTreeSet};

use super::workshop;
use crate::support::{Sandbox, targets, words};

pub const INCLUDE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tools/portable/libc/include");
/// clang's options for them, where `include` is a link to that folder.
pub const PORTABLE_HEADERS: &str = "-nostdlibinc -Iinclude";

/// The support library translates these, or the portable value suits every target.
const OWN_CONSTANTS: &str = "F_GETLK F_SETLK F_SETLKW L_ctermid L_tmpnam MINSIGSTKSZ O_DIRECTORY O_LARGEFILE \
    O_NOFOLLOW PTHREAD_STACK_MIN SIGSTKSZ SOMAXCONN";

/// Each with its last member.
const SHARED_STRUCTS: &str = "cmsghdr.cmsg_type dl_phdr_info.dlpi_tls_data group.gr_mem ifaddrs.ifa_data link_map.l_prev \
    hostent.h_addr_list iovec.iov_len itimerspec.it_value \
    itimerval.it_value lconv.int_n_sign_posn linger.l_linger msghdr.msg_flags netent.n_net option.val pollfd.revents \
    protoent.p_proto rusage.ru_nivcsw sched_param.sched_priority sembuf.sem_flg servent.s_proto \
    sigevent.sigev_notify_attributes sockaddr_in.sin_addr sockaddr_in6.sin6_scope_id sockaddr_storage.ss_family \
    sockaddr_un.sun_path termios.c_cc timespec.tv_nsec timeval.tv_usec tm.tm_zone tms.tms_cstime utimbuf.modtime \
    utsname.domainname winsize.ws_ypixel";

/// These need only be large enough.
const ROOMY_TYPES: &str = "cnd_t fpos_t jmp_buf mbstate_t mtx_t posix_spawn_file_actions_t posix_spawnattr_t \
    pthread_attr_t pthread_barrier_t pthread_barrierattr_t pthread_cond_t pthread_condattr_t pthread_mutex_t \
    pthread_mutexattr_t pthread_rwlock_t pthread_rwlockattr_t pthread_spinlock_t sem_t sigjmp_buf sigset_t";

/// A source with a variable for each fact.
pub fn probe() -> String {
    let (mut includes, mut facts) = (String::new(), BTreeSet::new());
    for path in glob::glob(&format!("{INCLUDE}/**/*.h"))
        .unwrap()
        .map(Result::unwrap)
    {
        let header = path.strip_prefix(INCLUDE).unwrap();
        if header.starts_with("android") || header.starts_with("jni.h") {
            continue;
        }
        if !header.starts_with("sotrim") {
            includes += &format!("#include <{}>\n", header.display());
        }
        for line in std::fs::read_to_string(&path).unwrap().lines() {
            let ["#define", name, value, ..] = words(line)[..] else {
                continue;
            };
            let is_number = value
                .trim_start_matches(['(', '-'])
                .starts_with(|c: char| c.is_ascii_digit());
            let is_internal = name.starts_with("__") || name.contains('(');
            if (is_number || value.starts_with("__BY_LIBC"))
                && !is_internal
                && !words(OWN_CONSTANTS).contains(&name)
            {
                facts.insert(format!(
                    "#ifdef {name}\nlong long same_{name} = {name};\n#endif\n"
                ));
            }
        }
    }
    for (tag, last) in words(SHARED_STRUCTS)
        .into_iter()
        .map(|entry| entry.split_once('.').unwrap())
    {
        facts.insert(format!(
            "long long same_size_{tag} = sizeof(struct {tag});\n"
        ));
        facts.insert(format!(
            "long long same_last_{tag} = __builtin_offsetof(struct {tag}, {last});\n"
        ));
    }
    facts.extend(
        words(ROOMY_TYPES)
            .iter()
            .map(|name| format!("long long room_{name} = sizeof({name});\n")),
    );
    let facts = String::from_iter(facts);
    format!("{includes}#undef __BY_LIBC\n#define __BY_LIBC(glibc, bionic) (glibc)\n{facts}")
}

pub fn facts(sandbox: &Sandbox, options: &str) -> BTreeMap<String, i64> {
    let listing = sandbox.tool(&format!(
        "clang-22 -w -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 {options} -S -emit-llvm probe.c -o -"
    ));
    let fact = |line: &str| {
        let (name, rest) = line.strip_prefix('@')?.split_once(" = ")?;
        Some((
            name.into(),
            rest.split_once("global i64 ")?
                .1
                .split(',')
                .next()?
                .parse()
                .ok()?,
        ))
    };
    listing.lines().filter_map(fact).collect()
}

#[test]
fn constants_and_layouts_are_those_of_glibc() {
    let sandbox = workshop();
    sandbox.write("probe.c", probe());
    std::os::unix::fs::symlink(INCLUDE, sandbox.path("include")).unwrap();
    for target in targets() {
        let machine = format!("--target={}", target.triple);
        let portable = facts(&sandbox, &format!("{machine} {PORTABLE_HEADERS}"));
        let native = facts(&sandbox, &machine);
        assert!(native.len() > 1000, "{native:?}");
        let fits = |name: &str, value: i64| {
            if name.starts_with("room_") {
                portable[name] >= value
            } else {
                portable[name] == value
            }
        };
        let wrong: Vec<_> = native
            .iter()
            .filter(|(name, value)| !fits(name, **value))
            .collect();
        assert!(wrong.is_empty(), "{}: {wrong:?}", target.name);
    }
}
