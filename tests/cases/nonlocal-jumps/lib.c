#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline)) static

static volatile int seed = 3;
static jmp_buf place;
static sigjmp_buf signal_place;
static void *builtin_place[5];

APART int mix(int a, int b) { return a * 31 + b + seed; }
APART void leave_if(int value) { if (value & 1) longjmp(place, value & 0xff); }
APART void always_leave(int value) { longjmp(place, value | 1); }
APART void on_signal(int number) { siglongjmp(signal_place, number); }

#if defined(__aarch64__) && defined(__clang__)
#define BUILTIN_SETJMP() setjmp(place)
APART void builtin_leave(void) { longjmp(place, 1); }
#else
#define BUILTIN_SETJMP() __builtin_setjmp(builtin_place)
APART void builtin_leave(void) { __builtin_longjmp(builtin_place, 1); }
#endif

#if defined(__x86_64__) || defined(__i386__)
#define JUMP_IF_ODD(value, label) asm goto("test $1, %0; jnz %l1" : : "r"(value) : "cc" : label)
#elif defined(__aarch64__)
#define JUMP_IF_ODD(value, label) asm goto("tbnz %w0, 0, %l1" : : "r"(value) : : label)
#else
#define JUMP_IF_ODD(value, label) asm goto("tst %0, #1; bne %l1" : : "r"(value) : "cc" : label)
#endif

static ucontext_t outer, inner;
static _Alignas(16) char inner_stack[1 << 16];
static int yielded, cleaned;

APART void yield(int value) { yielded = value, swapcontext(&inner, &outer); }
static void clean(int *value) { cleaned = mix(cleaned, *value); }

/* Each comes three times, nearly alike, so that there is something to share. */
#define FAMILY(n)                                                                   \
  APART int retry##n(int a, int b) {                                                \
    volatile int tries = 0;                                                         \
    int kept = mix(a, b), also = mix(b, a), got = setjmp(place);                    \
    if (got) tries = tries + 1, seed = (seed + got) & 7;                            \
    if (tries < 2) always_leave(mix(kept, also) & 0x7f);                            \
    if (tries < 4) leave_if(mix(tries, n));                                         \
    return mix(kept, tries) + mix(also, a) + b;                                     \
  }                                                                                 \
  APART int only_after_jump##n(int a) {                                             \
    int kept = mix(a, n), also = mix(kept, a);                                      \
    if (setjmp(place)) return mix(kept, also);                                      \
    always_leave(7);                                                                \
    return 0;                                                                       \
  }                                                                                 \
  APART int builtin##n(int a) {                                                     \
    volatile int kept = mix(a, n);                                                  \
    if (BUILTIN_SETJMP()) return mix(kept, 1);                                      \
    kept = mix(kept, 2);                                                            \
    builtin_leave();                                                                \
    return 0;                                                                       \
  }                                                                                 \
  APART int signalled##n(int a) {                                                   \
    int kept = mix(a, n), got = sigsetjmp(signal_place, 1);                         \
    if (!got) raise(SIGUSR1);                                                       \
    return mix(kept, got);                                                          \
  }                                                                                 \
  /* The child runs on the parent's stack, and overwrites all below its pointer. */ \
  APART int forked##n(int a, int b) {                                               \
    int kept = mix(a, b), status;                                                   \
    pid_t child = vfork();                                                          \
    if (!child) _exit(mix(kept, n) & 0x3f);                                         \
    waitpid(child, &status, 0);                                                     \
    return mix(kept, WEXITSTATUS(status));                                          \
  }                                                                                 \
  APART void generate##n(void) {                                                    \
    for (int a = n, b = 1, i = 0; i < 4; i++) a = mix(a, b) & 0xfff, yield(a), b = mix(b, i) & 0xfff, yield(b); \
  }                                                                                 \
  APART int consume##n(void) {                                                      \
    getcontext(&inner);                                                             \
    inner.uc_stack = (stack_t){.ss_sp = inner_stack, .ss_size = sizeof inner_stack}; \
    inner.uc_link = &outer;                                                         \
    makecontext(&inner, generate##n, 0);                                            \
    int sum = 0;                                                                    \
    for (int i = 0; i < 9; i++) swapcontext(&outer, &inner), sum = mix(sum, yielded) & 0xffff; \
    return sum;                                                                     \
  }                                                                                 \
  APART void *ended##n(void *unused) {                                              \
    int first __attribute__((cleanup(clean))) = mix(n, 1);                          \
    int second __attribute__((cleanup(clean))) = mix(first, 2);                     \
    if (n & 1) pthread_exit(0);                                                     \
    pthread_cancel(pthread_self());                                                 \
    for (;;) pthread_testcancel();                                                  \
  }                                                                                 \
  APART int jumping##n(int a) {                                                     \
    int kept = mix(a, n);                                                           \
    JUMP_IF_ODD(kept, odd);                                                         \
    return mix(kept, 1) + 2;                                                        \
  odd:                                                                              \
    return mix(kept, 3) + 2;                                                        \
  }                                                                                 \
  APART void show##n(void) {                                                        \
    pthread_t thread;                                                               \
    pthread_create(&thread, 0, ended##n, 0);                                        \
    pthread_join(thread, 0);                                                        \
    printf("cleaned %d\n", cleaned &= 0xff);                                        \
    printf("retry %d\n", retry##n(seed, 5));                                        \
    printf("after %d\n", only_after_jump##n(seed));                                 \
    printf("builtin %d\n", builtin##n(seed));                                       \
    printf("signalled %d\n", signalled##n(seed));                                   \
    printf("forked %d\n", forked##n(seed, 9));                                      \
    printf("consumed %d\n", consume##n());                                          \
    printf("jumping %d %d\n", jumping##n(seed), jumping##n(seed + 1));              \
  }

FAMILY(1) FAMILY(2) FAMILY(3)

void run(void) {
  signal(SIGUSR1, on_signal);
  show1(), show2(), show3();
}
