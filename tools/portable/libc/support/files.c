#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <sys/statvfs.h>

/* The kernel's stat64, which glibc and bionic both pass on. */
typedef struct { uint64_t words[18]; } NativeStat;

static void adopt_stat(struct stat *out, const void *in) {
  int shift = machine == I386 ? 4 : 0;
  out->st_dev = FIELD(uint64_t, in, 0);
  out->st_ino = FIELD(uint64_t, in, IS_WIDE ? 8 : 96 - 2 * shift);
  out->st_mode = FIELD(uint32_t, in, machine == X86_64 ? 24 : 16);
  out->st_nlink = machine == X86_64 ? FIELD(uint64_t, in, 16) : FIELD(uint32_t, in, 20);
  out->st_uid = FIELD(uint32_t, in, machine == X86_64 ? 28 : 24);
  out->st_gid = FIELD(uint32_t, in, machine == X86_64 ? 32 : 28);
  out->st_rdev = FIELD(uint64_t, in, machine == X86_64 ? 40 : 32);
  out->st_size = FIELD(int64_t, in, 48 - shift);
  out->st_blksize = FIELD(int32_t, in, 56 - shift);
  out->st_blocks = FIELD(int64_t, in, 64 - 2 * shift);
  memcpy((char *)out + __builtin_offsetof(struct stat, st_atim), (const char *)in + 72 - 2 * shift, 3 * sizeof out->st_atim);
}

static int finish_stat(int outcome, struct stat *out, const NativeStat *in) {
  if (outcome == 0)
    adopt_stat(out, in);
  return outcome;
}

NATIVE(stat); NATIVE(lstat); NATIVE(fstat); NATIVE(fstatat);
#define STAT(name, ...) \
  NativeStat in; \
  struct stat *native = (struct stat *)&in; \
  return finish_stat(__native_##name(__VA_ARGS__), out, &in);
int WRAP(stat)(const char *path, struct stat *out) { STAT(stat, path, native) }
int WRAP(lstat)(const char *path, struct stat *out) { STAT(lstat, path, native) }
int WRAP(fstat)(int file, struct stat *out) { STAT(fstat, file, native) }
int WRAP(fstatat)(int folder, const char *path, struct stat *out, int flags) { STAT(fstatat, folder, path, native, flags) }

/* glibc has an unused word before the flags on 32-bit targets. The installer adapts bionic's. */
static int finish_statvfs(int outcome, struct statvfs *out) {
  if (outcome == 0 && !IS_WIDE && !android)
    out->f_flag = out->f_namemax, out->f_namemax = out->__room[0];
  return outcome;
}

NATIVE(statvfs); NATIVE(fstatvfs);
int WRAP(statvfs)(const char *path, struct statvfs *out) { return finish_statvfs(__native_statvfs(path, out), out); }
int WRAP(fstatvfs)(int file, struct statvfs *out) { return finish_statvfs(__native_fstatvfs(file, out), out); }

/* ARM swaps O_DIRECTORY with O_DIRECT, and O_NOFOLLOW with O_LARGEFILE, so this translates in both directions. */
FOLDED int open_flags(int flags) {
  return machine == ARM || machine == AARCH64 ? (flags & ~0740000) | (flags >> 2 & 0140000) | (flags & 0140000) << 2 : flags;
}

#define LAST_ARGUMENT(T, name, after, is_given) \
  va_list list; \
  va_start(list, after); \
  T name = is_given ? va_arg(list, T) : 0; \
  va_end(list);

NATIVE(open); NATIVE(openat); NATIVE(fcntl);

int WRAP(open)(const char *path, int flags, ...) {
  LAST_ARGUMENT(mode_t, mode, flags, flags & O_CREAT)
  return __native_open(path, open_flags(flags), mode);
}

int WRAP(openat)(int folder, const char *path, int flags, ...) {
  LAST_ARGUMENT(mode_t, mode, flags, flags & O_CREAT)
  return __native_openat(folder, path, open_flags(flags), mode);
}

NATIVE(posix_spawn_file_actions_addopen);

int WRAP(posix_spawn_file_actions_addopen)(posix_spawn_file_actions_t *actions, int file, const char *path, int flags, mode_t mode) {
  return __native_posix_spawn_file_actions_addopen(actions, file, path, open_flags(flags), mode);
}

/* The commands for a flock64, which i386 lays out without padding. */
FOLDED int lock_with_wide_offsets(int file, int command, struct flock *lock) {
  enum { GETLK64 = 12 };
  int shift = machine == I386 ? 4 : 0;
  uint64_t native[4];
  FIELD(short, native, 0) = lock->l_type, FIELD(short, native, 2) = lock->l_whence, FIELD(pid_t, native, 24 - shift) = 0;
  FIELD(off_t, native, 8 - shift) = lock->l_start, FIELD(off_t, native, 16 - shift) = lock->l_len;
  int outcome = __native_fcntl(file, command - F_GETLK + GETLK64, native);
  if (outcome == 0 && command == F_GETLK) {
    lock->l_type = FIELD(short, native, 0), lock->l_whence = FIELD(short, native, 2);
    lock->l_start = FIELD(off_t, native, 8 - shift), lock->l_len = FIELD(off_t, native, 16 - shift);
    lock->l_pid = FIELD(pid_t, native, 24 - shift);
  }
  return outcome;
}

int WRAP(fcntl)(int file, int command, ...) {
  LAST_ARGUMENT(void *, argument, command, true)
  if (!IS_WIDE && command >= F_GETLK && command <= F_SETLKW)
    return lock_with_wide_offsets(file, command, argument);
  /* F_SETFL ignores the flags that differ, but would take O_DIRECTORY for ARM's O_DIRECT. */
  int outcome = __native_fcntl(file, command, command == F_SETFL ? (void *)(long)open_flags((long)argument) : argument);
  return command == F_GETFL && outcome != -1 ? open_flags(outcome) : outcome;
}

/* bionic's dev_t is as wide as a long. */
NATIVE(mknodat);

int WRAP(mknodat)(int folder, const char *path, mode_t mode, dev_t device) {
  if (android)
    return ((int (*)(int, const char *, mode_t, unsigned long))__native_mknodat)(folder, path, mode, device);
  return __native_mknodat(folder, path, mode, device);
}

int WRAP(mknod)(const char *path, mode_t mode, dev_t device) { return WRAP(mknodat)(AT_FDCWD, path, mode, device); }

/* The walk gives its callback no context, and a callback may start another walk. */
typedef struct {
  int (*plain)(const char *, const struct stat *, int);
  int (*placed)(const char *, const struct stat *, int, struct FTW *);
} Visitor;
static _Thread_local Visitor visitor;

static int visit(const char *path, const struct stat *native, int kind, struct FTW *place) {
  static const char from_bionic[] = {FTW_F, FTW_D, FTW_DNR, FTW_DP, FTW_NS, FTW_SL, FTW_SLN};
  struct stat status = {0};
  kind = android ? from_bionic[kind] : kind;
  if (kind != FTW_NS)
    adopt_stat(&status, native);
  return visitor.placed ? visitor.placed(path, &status, kind, place) : visitor.plain(path, &status, kind == FTW_SLN ? FTW_NS : kind);
}

NATIVE(nftw);

static int walk(const char *root, Visitor own, int files, int flags) {
  Visitor outer = visitor;
  visitor = own;
  int outcome = __native_nftw(root, visit, files, android ? SWAP_FLAGS(flags, FTW_CHDIR, FTW_DEPTH) : flags);
  visitor = outer;
  return outcome;
}

int WRAP(ftw)(const char *root, __typeof__(visitor.plain) callback, int files) {
  return walk(root, (Visitor){.plain = callback}, files, 0);
}

int WRAP(nftw)(const char *root, __typeof__(visitor.placed) callback, int files, int flags) {
  return walk(root, (Visitor){.placed = callback}, files, flags);
}
