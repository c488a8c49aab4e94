#pragma once
#include <sotrim/types.h>

#define SIGHUP 1
#define SIGINT 2
#define SIGQUIT 3
#define SIGILL 4
#define SIGTRAP 5
#define SIGABRT 6
#define SIGIOT 6
#define SIGBUS 7
#define SIGFPE 8
#define SIGKILL 9
#define SIGUSR1 10
#define SIGSEGV 11
#define SIGUSR2 12
#define SIGPIPE 13
#define SIGALRM 14
#define SIGTERM 15
#define SIGCHLD 17
#define SIGCONT 18
#define SIGSTOP 19
#define SIGTSTP 20
#define SIGTTIN 21
#define SIGTTOU 22
#define SIGURG 23
#define SIGXCPU 24
#define SIGXFSZ 25
#define SIGVTALRM 26
#define SIGPROF 27
#define SIGWINCH 28
#define SIGIO 29
#define SIGPOLL 29
#define SIGPWR 30
#define SIGSYS 31
#define SIG_BLOCK 0
#define SIG_UNBLOCK 1
#define SIG_SETMASK 2
#define SIGEV_SIGNAL 0
#define SIGEV_NONE 1
#define SIGEV_THREAD 2
#define SA_NOCLDSTOP 1
#define SA_NOCLDWAIT 2
#define SA_SIGINFO 4
#define SA_ONSTACK 0x8000000
#define SA_RESTART 0x10000000
#define SA_NODEFER 0x40000000
#define SA_RESETHAND 0x80000000
#define SS_ONSTACK 1
#define SS_DISABLE 2
#define SI_USER 0
#define SI_QUEUE (-1)
#define SI_TIMER (-2)
#define SI_MESGQ (-3)
#define SI_ASYNCIO (-4)
#define ILL_ILLOPC 1
#define ILL_ILLOPN 2
#define ILL_ILLADR 3
#define ILL_ILLTRP 4
#define ILL_PRVOPC 5
#define ILL_PRVREG 6
#define ILL_COPROC 7
#define ILL_BADSTK 8
#define FPE_INTDIV 1
#define FPE_INTOVF 2
#define FPE_FLTDIV 3
#define FPE_FLTOVF 4
#define FPE_FLTUND 5
#define FPE_FLTRES 6
#define FPE_FLTINV 7
#define FPE_FLTSUB 8
#define SEGV_MAPERR 1
#define SEGV_ACCERR 2
#define BUS_ADRALN 1
#define BUS_ADRERR 2
#define BUS_OBJERR 3
#define TRAP_BRKPT 1
#define TRAP_TRACE 2
#define CLD_EXITED 1
#define CLD_KILLED 2
#define CLD_DUMPED 3
#define CLD_TRAPPED 4
#define CLD_STOPPED 5
#define CLD_CONTINUED 6
#define POLL_IN 1
#define POLL_OUT 2
#define POLL_MSG 3
#define POLL_ERR 4
#define POLL_PRI 5
#define POLL_HUP 6
#define NSIG 65
#define SIGRTMIN __libc_current_sigrtmin()
#define SIGRTMAX __libc_current_sigrtmax()
/* The largest of any target. */
#define MINSIGSTKSZ 5120
#define SIGSTKSZ 16384
#define SIG_ERR ((void (*)(int))-1)
#define SIG_DFL ((void (*)(int))0)
#define SIG_IGN ((void (*)(int))1)
#define SIG_HOLD ((void (*)(int))2)

typedef int sig_atomic_t;
typedef void (*sighandler_t)(int), (*sig_t)(int);
typedef struct { void *ss_sp; int ss_flags; size_t ss_size; } stack_t;
union sigval { int sival_int; void *sival_ptr; };

typedef struct {
  int si_signo, si_errno, si_code;
  __extension__ union {
    int __room[sizeof(long) == 4 ? 29 : 28];
    struct { pid_t si_pid; uid_t si_uid; union { int si_status; union sigval si_value; }; };
    void *si_addr;
    struct { long si_band; int si_fd; };
  };
} siginfo_t;

struct sigevent {
  union sigval sigev_value;
  int sigev_signo, sigev_notify;
  __extension__ union {
    int __room[sizeof(long) == 4 ? 13 : 12];
    struct { void (*sigev_notify_function)(union sigval); pthread_attr_t *sigev_notify_attributes; };
  };
};

struct sigaction {
  __extension__ union { void (*sa_handler)(int); void (*sa_sigaction)(int, siginfo_t *, void *); };
  sigset_t sa_mask;
  int sa_flags;
  void (*sa_restorer)(void);
};
__OWN_STRUCT(sigaction);

sighandler_t signal(int, sighandler_t), sigset(int, sighandler_t);
int raise(int), kill(pid_t, int), killpg(pid_t, int), pthread_kill(pthread_t, int), sigqueue(pid_t, int, union sigval);
int sigaction(int, const struct sigaction *, struct sigaction *), sigaltstack(const stack_t *, stack_t *);
int sigemptyset(sigset_t *), sigfillset(sigset_t *), sigaddset(sigset_t *, int), sigdelset(sigset_t *, int);
int sigismember(const sigset_t *, int), sigpending(sigset_t *), sigsuspend(const sigset_t *);
int sigprocmask(int, const sigset_t *, sigset_t *), pthread_sigmask(int, const sigset_t *, sigset_t *);
int sigwait(const sigset_t *, int *), sigwaitinfo(const sigset_t *, siginfo_t *);
int sigtimedwait(const sigset_t *, siginfo_t *, const struct timespec *);
int sighold(int), sigignore(int), sigrelse(int), siginterrupt(int, int), sigpause(int);
int __libc_current_sigrtmin(void), __libc_current_sigrtmax(void);
void psignal(int, const char *), psiginfo(const siginfo_t *, const char *);
