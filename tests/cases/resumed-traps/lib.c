#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

// SKIP is how far the handler moves on. After x86's breakpoint the processor has done that.
#if defined __aarch64__
#define UNDEFINED "udf #1"
#define BREAKPOINT "brk #0x800"
#define PC(machine) (machine).pc
#define SKIP(number) 4
#elif defined __arm__
#define UNDEFINED "udf #254"
#define BREAKPOINT "bkpt #2"
#define PC(machine) (machine).arm_pc
#define SKIP(number) 2
#else
#define UNDEFINED "ud2"
#define BREAKPOINT "int3"
#ifdef __i386__
#define PC(machine) (machine).gregs[REG_EIP]
#else
#define PC(machine) (machine).gregs[REG_RIP]
#endif
#define SKIP(number) (number == SIGILL ? 2 : 0)
#endif

volatile int all_traps;
static volatile int traps, sink;

static void step_over(int number, siginfo_t *info, void *context) {
  PC(((ucontext_t *)context)->uc_mcontext) += SKIP(number);
  traps++;
  // Wrong code could loop through its trap for ever.
  if (++all_traps > 1000) abort();
}

#define APART __attribute__((noinline)) static
#define TRAP(instruction) __asm__ volatile(instruction ::: "memory")

// The calls keep ARM's compilers from putting the trap in an IT block.
APART void touch(void) { sink++; }

#define FAMILY(name, instruction, n)                                                           \
  APART int name##_always(int x) { TRAP(instruction); return x + n; }                          \
  APART int name##_last(int x) { x += n; __asm__ volatile(instruction : "+r"(x)); return x; }  \
  APART int name##_around(int x) {                                                             \
    if (x & 1) { touch(); TRAP(instruction); }                                                 \
    return x + n;                                                                              \
  }                                                                                            \
  APART int name##_rarely(int x) {                                                             \
    if (__builtin_expect(x & 1, 0)) { TRAP(instruction); touch(); }                            \
    return x + n;                                                                              \
  }                                                                                            \
  APART int name##_in_loop(int x) {                                                            \
    for (int turn = 0; turn < n; turn++, x++) {                                                \
      if (sink < 0) continue;                                                                  \
      touch();                                                                                 \
      TRAP(instruction);                                                                       \
    }                                                                                          \
    return x;                                                                                  \
  }                                                                                            \
  static int name(int x) {                                                                     \
    traps = 0;                                                                                 \
    int sum = name##_always(x) + name##_last(x) + name##_around(x) + name##_rarely(x);         \
    return sum + name##_in_loop(x) == 5 * (x + n) && traps == 2 + 2 * (x & 1) + n;             \
  }
FAMILY(undefined, UNDEFINED, 3)
FAMILY(undefined_too, UNDEFINED, 5)
FAMILY(breakpoint, BREAKPOINT, 4)
FAMILY(breakpoint_too, BREAKPOINT, 6)

int run(void) {
  static const struct sigaction action = {.sa_sigaction = step_over, .sa_flags = SA_SIGINFO};
  sigaction(SIGILL, &action, 0);
  sigaction(SIGTRAP, &action, 0);
  for (volatile int x = 40; x < 42; x++) {
    if (!undefined(x) || !undefined_too(x) || !breakpoint(x) || !breakpoint_too(x)) return 1;
  }
  return 0;
}
