// Uses what MIPS numbers or lays out in its own way. It prints names, not numbers, so its builds all print the same.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <math.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define CHECK(claim) printf("%s: %s\n", (claim) ? "holds" : "FAILS", #claim)

// mips_host.c has these. They are native code in every build.
int host_sees_timeout(void);
void host_fails_with_loop(void), host_catches_user2(void), host_raises_user2(void);
int host_caught_user2(void);
float host_adds(float, double);
typedef struct { float value; } Single;
typedef struct { double value; } Double;
double host_takes_lone_reals(Single, Double), host_calls_back(double (*)(Double, Single));

__attribute__((noinline)) static void exchange(int *one, int *other) {
    int kept = *one;
    *one = *other, *other = kept;
}

static int glob_error;
static int on_glob_error(const char *path, int error) { return glob_error = error, 0; }

static void errors(void) {
    errno = ETIMEDOUT;
    CHECK(host_sees_timeout());
    host_fails_with_loop();
    CHECK(errno == ELOOP);
    int mine = ENOTEMPTY, all_come_back = 1;
    exchange(&errno, &mine);
    printf("%m\n");
    CHECK(mine == ELOOP);
    for (int number = -2; number < 1200; number++)
        *(volatile int *)&errno = number, all_come_back &= *(volatile int *)&errno == number;
    CHECK(all_come_back);
    char text[80];
    printf("%s, %s, %s\n", strerror(EDQUOT), strerror(EOVERFLOW), strerror_r(ENOSYS, text, sizeof text));

    pthread_mutex_t lock;
    pthread_mutexattr_t kind;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutexattr_init(&kind), pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
    pthread_mutex_init(&lock, &kind), pthread_mutex_lock(&lock);
    int (*volatile take)(pthread_mutex_t *) = pthread_mutex_lock;
    CHECK(take(&lock) == EDEADLK);
    CHECK(pthread_cond_timedwait(&never, &lock, &(struct timespec){1}) == ETIMEDOUT);
    CHECK(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &(struct timespec){0, 1}, 0) == ENOTSUP);
    glob_t found;
    symlink("loop", "loop"), glob("loop/*", 0, on_glob_error, &found), unlink("loop");
    CHECK(glob_error == ELOOP);
}

static volatile int last_signal, last_code, was_on_stack;
static struct sigaction hosts;
static void note(int number) { last_signal = number; }
static void pass_on(int number, siginfo_t *info, void *context) { hosts.sa_sigaction(number, info, context); }

static void note_info(int number, siginfo_t *info, void *context) {
    stack_t stack;
    sigaltstack(0, &stack);
    last_signal = number == info->si_signo ? number : -1, last_code = info->si_code;
    was_on_stack = stack.ss_flags == SS_ONSTACK;
}

static void signals(void) {
    CHECK(signal(SIGUSR1, note) == SIG_DFL && !raise(SIGUSR1) && last_signal == SIGUSR1);
    CHECK(signal(SIGUSR1, SIG_IGN) == note && signal(SIGUSR1, SIG_DFL) == SIG_IGN);
    printf("%s, %s\n", strsignal(SIGBUS), strsignal(SIGWINCH));

    static char room[65536];
    struct sigaction action = {.sa_sigaction = note_info, .sa_flags = SA_SIGINFO | SA_ONSTACK}, old;
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, 0), sigaction(SIGURG, &action, 0);
    sigqueue(getpid(), SIGURG, (union sigval){0}), sigaction(SIGURG, 0, &old);
    CHECK(last_signal == SIGURG && last_code == SI_QUEUE && was_on_stack);
    CHECK(old.sa_sigaction == note_info && old.sa_flags == action.sa_flags);

    host_catches_user2();
    sigaction(SIGUSR2, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &hosts);
    host_raises_user2();
    CHECK(host_caught_user2());
    sigaction(SIGUSR2, &hosts, 0), host_raises_user2();
    CHECK(host_caught_user2());

    sigset_t set, pending;
    siginfo_t info;
    int number;
    sigemptyset(&set), sigaddset(&set, SIGXCPU), sigprocmask(SIG_BLOCK, &set, 0);
    pthread_kill(pthread_self(), SIGXCPU), sigpending(&pending);
    CHECK(sigismember(&pending, SIGXCPU) && !sigwait(&set, &number) && number == SIGXCPU);
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGXCPU}, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, 0);
    CHECK(sigtimedwait(&set, &info, &(struct timespec){20}) == SIGXCPU && info.si_signo == SIGXCPU);
    printf("by a timer %d\n", info.si_code == SI_TIMER);
    pthread_sigmask(SIG_UNBLOCK, &set, 0), sigprocmask(SIG_SETMASK, 0, &set);
    CHECK(!sigismember(&set, SIGXCPU));
}

static void children(void) {
    fflush(stdout);
    pid_t child = fork();
    while (!child)
        pause();
    int status;
    siginfo_t info;
    kill(child, SIGSTOP), waitpid(child, &status, WUNTRACED);
    CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
    kill(child, SIGCONT), kill(child, SIGUSR1), waitid(P_PID, child, &info, WEXITED | WNOWAIT), wait(&status);
    CHECK(info.si_signo == SIGCHLD && info.si_pid == child);
    puts(strsignal(info.si_status));
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGUSR1);
    CHECK(WTERMSIG(system("kill -USR2 $$")) == SIGUSR2 && WEXITSTATUS(pclose(popen("exit 10", "r"))) == 10);

    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit), limit.rlim_cur = 99, setrlimit(RLIMIT_NOFILE, &limit);
    CHECK(sysconf(_SC_OPEN_MAX) == 99);
    getrlimit(RLIMIT_CPU, &limit);
    printf("endless %d\n", limit.rlim_max == RLIM_INFINITY);
    CHECK(!dlopen("libresolv.so.2", RTLD_NOW | RTLD_NOLOAD) && dlopen("libresolv.so.2", RTLD_NOW | RTLD_GLOBAL));
    CHECK(dlsym(RTLD_DEFAULT, "ns_get16"));
}

static void files(void) {
    int file = open("log", O_CREAT | O_EXCL | O_WRONLY | O_APPEND | O_SYNC, 0600), ends[2], count;
    CHECK(open("log", O_CREAT | O_EXCL | O_WRONLY, 0600) < 0 && errno == EEXIST);
    CHECK((fcntl(file, F_GETFL) & (O_ACCMODE | O_APPEND | O_SYNC | O_NONBLOCK)) == (O_WRONLY | O_APPEND | O_SYNC));
    CHECK(!fcntl(file, F_SETOWN, getpid()) && fcntl(file, F_GETOWN) == getpid());
    struct stat status;
    write(file, "ab", 2), lseek(file, 0, SEEK_SET), write(file, "c", 1), stat("log", &status), unlink("log");
    printf("size %d, block %d, owner %d\n", (int)status.st_size, (int)status.st_blksize, status.st_uid == geteuid());
    pipe2(ends, O_NONBLOCK);
    CHECK(read(ends[0], &count, 1) < 0 && errno == EAGAIN);
    CHECK(!fcntl(ends[0], F_SETFL, 0) && !(fcntl(ends[0], F_GETFL) & O_NONBLOCK));
    CHECK(!ioctl(ends[0], FIONBIO, &(int){1}) && fcntl(ends[0], F_GETFL) & O_NONBLOCK);
    CHECK(write(ends[1], "abc", 3) == 3 && !ioctl(ends[0], FIONREAD, &count) && count == 3);
    struct pollfd polled[] = {{ends[1], POLLWRNORM}, {ends[0], POLLIN}};
    CHECK(poll(polled, 2, 0) == 2 && polled[0].revents == POLLWRNORM && polled[1].revents == POLLIN);
    CHECK(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    char name[40];
    sprintf(name, "/sotrim-test-%d", getpid());
    CHECK(sem_open(name, O_CREAT | O_EXCL, 0600, 1) != SEM_FAILED && !sem_unlink(name));
    CHECK(shm_open(name, O_CREAT | O_EXCL | O_RDWR, 0600) >= 0 && !shm_unlink(name));
}

static int option(int file, int name) {
    int value = -1;
    return getsockopt(file, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}), value;
}

static void sockets(void) {
    struct addrinfo *found, hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
    CHECK(!getaddrinfo("127.0.0.1", 0, &hints, &found) && found->ai_socktype == SOCK_DGRAM && found->ai_protocol == IPPROTO_UDP);
    int file = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0), pair[2];
    char byte;
    CHECK(option(file, SO_TYPE) == SOCK_DGRAM && recv(file, &byte, 1, 0) < 0 && errno == EAGAIN);
    CHECK(!setsockopt(file, SOL_SOCKET, SO_BROADCAST, &(int){1}, sizeof(int)) && option(file, SO_BROADCAST) == 1);
    CHECK(listen(file, 1) < 0 && errno == EOPNOTSUPP);

    socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
    union { struct cmsghdr header; char room[CMSG_SPACE(sizeof file)]; } control = {{CMSG_LEN(sizeof file), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = {0, 0, &(struct iovec){&byte, 1}, 1, &control, sizeof control};
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    CHECK(sendmsg(pair[0], &message, 0) == 1 && control.header.cmsg_level == SOL_SOCKET);
    memset(&control, 0, sizeof control), recvmsg(pair[1], &message, 0), memcpy(&file, CMSG_DATA(&control.header), sizeof file);
    CHECK(control.header.cmsg_level == SOL_SOCKET && option(file, SO_BROADCAST) == 1);
    // Closing an end that has unread data resets the other.
    write(pair[0], "x", 1), close(pair[1]);
    // Some versions of qemu leave this the host's number, so only the comparison of the builds can judge it.
    puts(strerror(option(pair[0], SO_ERROR)));
}

static void terminals(void) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    grantpt(master), unlockpt(master);
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    struct termios modes;
    CHECK(!tcgetattr(terminal, &modes) && modes.c_cc[VEOF] == 4 && (modes.c_lflag & (IEXTEN | TOSTOP)) == IEXTEN);
    modes.c_cc[VEOL] = '!';
    CHECK(!tcsetattr(terminal, TCSAFLUSH, &modes) && write(master, "ab!c\n", 5) == 5 && read(terminal, (char[8]){0}, 8) == 3);
    modes.c_cc[VMIN] = 9, cfmakeraw(&modes), cfsetospeed(&modes, B9600), tcsetattr(terminal, TCSANOW, &modes);
    CHECK(!tcgetattr(terminal, &modes) && modes.c_cc[VMIN] == 1 && !(modes.c_lflag & IEXTEN) && cfgetospeed(&modes) == B9600);
    struct winsize size;
    CHECK(!ioctl(master, TIOCSWINSZ, &(struct winsize){24, 81}) && !ioctl(terminal, TIOCGWINSZ, &size) && size.ws_col == 81);
}

static double takes_lone_reals(Double one, Single other) { return one.value - other.value; }

static void numbers(void) {
    CHECK(host_adds(1.5f, 2) == 3.5f && host_takes_lone_reals((Single){7}, (Double){2}) == 5);
    CHECK(host_calls_back(takes_lone_reals) == 6);
    volatile double missing = NAN, zero = 0;
    CHECK(fmax(missing, 1) == 1 && fminf(2, missing) == 2 && pow(missing, zero) == 1 && isinf(hypot(missing, 1 / zero)));
    static const volatile long long wholes[] = {0, -1, 0xffffffff, 0x20000020000001, -0x4000004000000001, 0x7ffffe0000000000};
    for (unsigned i = 0; i < sizeof wholes / sizeof *wholes; i++) {
        volatile double real = wholes[i];
        volatile float single = wholes[i];
        unsigned long long bits = wholes[i];
        printf("%a %a %a %a, %lld %lld %llu %llu, %lld %llu\n", real, single, (double)bits, (float)bits, (long long)(real / 3),
               (long long)single, (unsigned long long)(fabs(real) * 1.5), (unsigned long long)fabsf(single),
               wholes[i] / (wholes[2] - 9), bits % wholes[3]);
    }
}

int run(void) {
    errors(), signals(), children(), files(), sockets(), terminals(), numbers();
    return 0;
}
