#pragma once
#include <sotrim/types.h>

#define _POSIX_VERSION 200809L
#define _XOPEN_VERSION 700
#define _POSIX_CPUTIME 0
#define _POSIX_MONOTONIC_CLOCK 0
#define _POSIX_THREAD_CPUTIME 0
#define _POSIX_VDISABLE 0
#define _POSIX_BARRIERS 0x31069
#define _POSIX_CLOCK_SELECTION 0x31069
#define _POSIX_FSYNC 0x31069
#define _POSIX_MAPPED_FILES 0x31069
#define _POSIX_MEMLOCK 0x31069
#define _POSIX_MEMORY_PROTECTION 0x31069
#define _POSIX_READER_WRITER_LOCKS 0x31069
#define _POSIX_REALTIME_SIGNALS 0x31069
#define _POSIX_SEMAPHORES 0x31069
#define _POSIX_SPIN_LOCKS 0x31069
#define _POSIX_SYNCHRONIZED_IO 0x31069
#define _POSIX_THREADS 0x31069
#define _POSIX_THREAD_ATTR_STACKSIZE 0x31069
#define _POSIX_THREAD_SAFE_FUNCTIONS 0x31069
#define _POSIX_TIMEOUTS 0x31069
#define _POSIX_TIMERS 0x31069
#define STDIN_FILENO 0
#define STDOUT_FILENO 1
#define STDERR_FILENO 2
#define F_OK 0
#define X_OK 1
#define W_OK 2
#define R_OK 4
#define SEEK_SET 0
#define SEEK_CUR 1
#define SEEK_END 2
#define F_ULOCK 0
#define F_LOCK 1
#define F_TLOCK 2
#define F_TEST 3
#define _PC_LINK_MAX __BY_LIBC(0, 1)
#define _PC_MAX_CANON __BY_LIBC(1, 2)
#define _PC_MAX_INPUT __BY_LIBC(2, 3)
#define _PC_NAME_MAX __BY_LIBC(3, 4)
#define _PC_PATH_MAX __BY_LIBC(4, 5)
#define _PC_PIPE_BUF __BY_LIBC(5, 6)
#define _PC_CHOWN_RESTRICTED __BY_LIBC(6, 14)
#define _PC_NO_TRUNC __BY_LIBC(7, 15)
#define _PC_VDISABLE __BY_LIBC(8, 16)
#define _PC_SYNC_IO __BY_LIBC(9, 19)
#define _PC_FILESIZEBITS __BY_LIBC(13, 0)
#define _PC_SYMLINK_MAX __BY_LIBC(19, 13)
#define _SC_ARG_MAX 0
#define _SC_CHILD_MAX __BY_LIBC(1, 5)
#define _SC_CLK_TCK __BY_LIBC(2, 6)
#define _SC_NGROUPS_MAX __BY_LIBC(3, 10)
#define _SC_OPEN_MAX __BY_LIBC(4, 11)
#define _SC_STREAM_MAX __BY_LIBC(5, 27)
#define _SC_TZNAME_MAX __BY_LIBC(6, 28)
#define _SC_JOB_CONTROL __BY_LIBC(7, 23)
#define _SC_SAVED_IDS __BY_LIBC(8, 24)
#define _SC_TIMERS __BY_LIBC(11, 70)
#define _SC_VERSION __BY_LIBC(29, 25)
#define _SC_PAGESIZE __BY_LIBC(30, 39)
#define _SC_PAGE_SIZE __BY_LIBC(30, 40)
#define _SC_RTSIG_MAX __BY_LIBC(31, 52)
#define _SC_SEM_NSEMS_MAX __BY_LIBC(32, 53)
#define _SC_SEM_VALUE_MAX __BY_LIBC(33, 54)
#define _SC_TIMER_MAX __BY_LIBC(35, 56)
#define _SC_LINE_MAX __BY_LIBC(43, 9)
#define _SC_RE_DUP_MAX __BY_LIBC(44, 26)
#define _SC_IOV_MAX __BY_LIBC(60, 38)
#define _SC_THREADS __BY_LIBC(67, 79)
#define _SC_GETGR_R_SIZE_MAX __BY_LIBC(69, 71)
#define _SC_GETPW_R_SIZE_MAX __BY_LIBC(70, 72)
#define _SC_LOGIN_NAME_MAX __BY_LIBC(71, 73)
#define _SC_TTY_NAME_MAX __BY_LIBC(72, 78)
#define _SC_THREAD_KEYS_MAX __BY_LIBC(74, 75)
#define _SC_THREAD_STACK_MIN __BY_LIBC(75, 76)
#define _SC_THREAD_THREADS_MAX __BY_LIBC(76, 77)
#define _SC_NPROCESSORS_CONF __BY_LIBC(83, 96)
#define _SC_NPROCESSORS_ONLN __BY_LIBC(84, 97)
#define _SC_PHYS_PAGES __BY_LIBC(85, 98)
#define _SC_AVPHYS_PAGES __BY_LIBC(86, 99)
#define _SC_ATEXIT_MAX __BY_LIBC(87, 37)
#define _SC_XOPEN_VERSION __BY_LIBC(89, 32)
#define _SC_CPUTIME __BY_LIBC(138, 110)
#define _SC_THREAD_CPUTIME __BY_LIBC(139, 122)
#define _SC_MONOTONIC_CLOCK __BY_LIBC(149, 100)
#define _SC_SYMLOOP_MAX __BY_LIBC(173, 121)
#define _SC_HOST_NAME_MAX __BY_LIBC(180, 111)
#define _CS_PATH 0

extern char **environ, *optarg;
extern int opterr, optind, optopt;

ssize_t read(int, void *, size_t), write(int, const void *, size_t);
ssize_t pread(int, void *, size_t, off_t), pwrite(int, const void *, size_t, off_t);
off_t lseek(int, off_t, int);
int close(int), dup(int), dup2(int, int), dup3(int, int, int), pipe(int[2]), pipe2(int[2], int), fsync(int),
    fdatasync(int);
int ftruncate(int, off_t), truncate(const char *, off_t), lockf(int, int, off_t), isatty(int);
void sync(void), swab(const void *, void *, ssize_t);

int access(const char *, int), faccessat(int, const char *, int, int), chdir(const char *), fchdir(int),
    rmdir(const char *);
int chown(const char *, uid_t, gid_t), lchown(const char *, uid_t, gid_t), fchown(int, uid_t, gid_t);
int fchownat(int, const char *, uid_t, gid_t, int), unlink(const char *), unlinkat(int, const char *, int);
int link(const char *, const char *), linkat(int, const char *, int, const char *, int);
int symlink(const char *, const char *), symlinkat(const char *, int, const char *);
ssize_t readlink(const char *, char *, size_t), readlinkat(int, const char *, char *, size_t);
char *getcwd(char *, size_t), *getlogin(void), *ttyname(int);
int getlogin_r(char *, size_t), ttyname_r(int, char *, size_t), gethostname(char *, size_t);

pid_t fork(void), getpid(void), getppid(void), gettid(void), getpgid(pid_t), getpgrp(void), getsid(pid_t), setsid(void);
pid_t tcgetpgrp(int);
uid_t getuid(void), geteuid(void);
gid_t getgid(void), getegid(void);
int setuid(uid_t), seteuid(uid_t), setreuid(uid_t, uid_t), setgid(gid_t), setegid(gid_t), setregid(gid_t, gid_t);
int setpgid(pid_t, pid_t), setpgrp(void), tcsetpgrp(int, pid_t), getgroups(int, gid_t *), nice(int), pause(void);
int execl(const char *, const char *, ...), execle(const char *, const char *, ...),
    execlp(const char *, const char *, ...);
int execv(const char *, char *const *), execvp(const char *, char *const *);
int execve(const char *, char *const *, char *const *), fexecve(int, char *const *, char *const *);
__NORETURN void _exit(int);

unsigned alarm(unsigned), sleep(unsigned);
int usleep(useconds_t), getopt(int, char *const *, const char *), getpagesize(void), getentropy(void *, size_t);
long sysconf(int), pathconf(const char *, int), fpathconf(int, int), gethostid(void);
size_t confstr(int, char *, size_t);

__UNPORTABLE long syscall(long, ...);
__UNPORTABLE char *crypt(const char *, const char *);
