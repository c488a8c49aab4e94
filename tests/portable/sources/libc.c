// Uses the parts of libc whose types or constants differ between targets. It prints the same wherever it runs.
#include <complex.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <regex.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

static int walked;
static int visit(const char *path, const struct stat *status, int kind, struct FTW *place) {
    walked += (kind == FTW_F ? (int)(status->st_size >> 30) : 100) * (place->level + 1);
    return 0;
}

static void files(void) {
    char folder[] = "workXXXXXX";
    if (!mkdtemp(folder) || chdir(folder))
        abort();
    int file = open("large", O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    pwrite(file, "x", 1, (off_t)5 << 30);
    futimens(file, (struct timespec[]){{1000000000, 5}, {1100000000, 7}});
    symlink("large", "link");
    struct stat status, link;
    fstat(file, &status), lstat("link", &link);
    printf("stat %jd %o %d %ld %ld %d\n", (intmax_t)status.st_size, (unsigned)status.st_mode, (int)status.st_nlink,
           (long)status.st_mtim.tv_sec, status.st_mtim.tv_nsec, S_ISLNK(link.st_mode));
    printf("not a folder %d\n", open("large", O_RDONLY | O_DIRECTORY) < 0 && errno == ENOTDIR);
    printf("not followed %d\n", open("link", O_RDONLY | O_NOFOLLOW) < 0 && errno == ELOOP);
    char *mapped = mmap(0, 1, PROT_READ, MAP_SHARED, file, (off_t)5 << 30);
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = (off_t)4 << 30, .l_len = 9};
    printf("map %c, lock %d\n", *mapped, fcntl(file, F_SETLK, &lock));
    fflush(stdout);
    if (!fork()) {
        fcntl(file, F_GETLK, &lock);
        _exit(lock.l_pid == getppid() ? (int)(lock.l_start >> 30) + lock.l_len : 0);
    }
    int outcome;
    wait(&outcome);
    printf("child %d\n", WEXITSTATUS(outcome));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions), posix_spawn_file_actions_addopen(&actions, 0, "link", O_NOFOLLOW, 0);
    pid_t child;
    int failed = posix_spawn(&child, "/bin/true", &actions, 0, (char *[]){"true", 0}, (char *[]){0});
    printf("not followed in a child %d\n", failed || (waitpid(child, &outcome, 0), outcome));

    struct dirent **entries;
    for (int index = 0, count = scandir(".", &entries, 0, alphasort); index < count; index++)
        printf("entry %s %d\n", entries[index]->d_name, entries[index]->d_ino == status.st_ino);
    glob_t found;
    struct statvfs disk;
    glob("l*", 0, 0, &found), nftw(".", visit, 4, FTW_PHYS), statvfs(".", &disk);
    printf("glob %zu %s, walk %d, names %lu\n", found.gl_pathc, found.gl_pathv[1], walked, disk.f_namemax);
    unlink("large"), unlink("link"), chdir(".."), rmdir(folder);
}

static sigjmp_buf escape;
static void on_signal(int number, siginfo_t *info, void *context) {
    siglongjmp(escape, info->si_signo + (info->si_pid == getpid()));
}

static void signals(void) {
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO}, old;
    sigemptyset(&action.sa_mask), sigaddset(&action.sa_mask, SIGINT);
    sigaction(SIGUSR1, &action, 0), sigaction(SIGUSR1, 0, &old);
    int caught = sigsetjmp(escape, 1);
    if (!caught)
        kill(getpid(), SIGUSR1);
    printf("signal %d %d\n", caught - SIGUSR1, sigismember(&old.sa_mask, SIGINT));
}

static struct { pthread_mutex_t lock; int before; pthread_cond_t done; int count; sem_t gate; } shared = {
    PTHREAD_MUTEX_INITIALIZER, 77, PTHREAD_COND_INITIALIZER};
static _Thread_local int own = 5;
static _Atomic long long total;

static void *work(void *argument) {
    sem_wait(&shared.gate);
    own += (intptr_t)argument, total += (long long)own << 32;
    pthread_mutex_lock(&shared.lock), shared.count++, pthread_cond_signal(&shared.done), pthread_mutex_unlock(&shared.lock);
    return 0;
}

static int standard_work(void *argument) { return own + *(int *)argument; }

static void threads(void) {
    pthread_t workers[3];
    sem_init(&shared.gate, 0, 3);
    for (intptr_t index = 0; index < 3; index++)
        pthread_create(&workers[index], 0, work, (void *)index);
    pthread_mutex_lock(&shared.lock);
    while (shared.count < 3)
        pthread_cond_wait(&shared.done, &shared.lock);
    pthread_mutex_unlock(&shared.lock);
    for (int index = 0; index < 3; index++)
        pthread_join(workers[index], 0);
    int result = 0;
    // Android has them from level 30.
#ifndef WITHOUT_C11_THREADS
    thrd_t standard;
    thrd_create(&standard, standard_work, &shared.before), thrd_join(standard, &result);
#endif
    printf("threads %d %lld %d\n", own, (long long)total, result);
}

static void say(const char *format, ...) {
    va_list list, copy;
    va_start(list, format), va_copy(copy, list);
    char text[200];
    vsnprintf(text, sizeof text, format, list);
    printf("%s (%d)\n", text, va_arg(copy, int));
    va_end(copy), va_end(list);
}

static int compare(const void *one, const void *other) { return *(const int *)one - *(const int *)other; }

static void numbers(void) {
    volatile int seven = 7;
    volatile long long large = 123456789012345;
    div_t small = div(seven, 2);
    lldiv_t wide = lldiv(large, 1000);
    say("%d %d %lld %lld %" PRId64 " %.3f", small.quot, small.rem, wide.quot, wide.rem, (int64_t)(large / seven), (double)large);
    long double scanned;
    sscanf("2.5", "%Lf", &scanned);
    say("%d %.6Lf %.6Lf %.6f", seven, scanned * strtold("1.25", 0), sqrtl(scanned), cimag(csqrt(-seven + 0 * I) * (1 + I)));
    int list[] = {3, 1, 2};
    qsort(list, 3, sizeof *list, compare);
    wchar_t letters[8];
    swprintf(letters, 8, L"%d%d%d", list[0], list[1], list[2]);
    printf("sorted %ls, point %s, range %d\n", letters, localeconv()->decimal_point, (strtol("99999999999999999999", 0, 10), errno == ERANGE));
}

static void the_rest(void) {
    struct tm date;
    char text[64];
    strftime(text, sizeof text, "%F %T %j", gmtime_r(&(time_t){1000000000}, &date));
    struct timespec fine;
    struct timeval coarse;
    clock_gettime(CLOCK_REALTIME, &fine), gettimeofday(&coarse, 0);
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    printf("%s %d %d\n", text, labs(coarse.tv_sec - fine.tv_sec) < 100, limit.rlim_cur == (rlim_t)sysconf(_SC_OPEN_MAX));
    regex_t pattern;
    regmatch_t groups[2];
    regcomp(&pattern, "a(b+)c", REG_EXTENDED), regexec(&pattern, "xabbc", 2, groups, 0);
    int pair[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    sendmsg(pair[0], &(struct msghdr){.msg_iov = &(struct iovec){"ping", 5}, .msg_iovlen = 1}, 0);
    int ready = poll(&(struct pollfd){pair[1], POLLIN}, 1, 1000);
    recv(pair[1], text, sizeof text, 0);
    printf("%zu %d %d, %d %s %x\n", pattern.re_nsub, (int)groups[1].rm_so, (int)groups[1].rm_eo, ready, text, htons(0x1234));
}

static void leave(void) { puts("left"); }

int run(void) {
    files(), signals(), threads(), numbers(), the_rest();
    return atexit(leave);
}
