#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#if defined __aarch64__
#define LOAD "ldr %0, [%1]"
#define PC(machine) (machine).pc
#elif defined __arm__
#define LOAD "ldr %0, [%1]"
#define PC(machine) (machine).arm_pc
#elif defined __i386__
#define LOAD "mov (%1), %0"
#define PC(machine) (machine).gregs[REG_EIP]
#else
#define LOAD "mov (%1), %0"
#define PC(machine) (machine).gregs[REG_RIP]
#endif

#define TABLE(name, entries) ".pushsection " name ", \"aw\"\n.balign 8\n" entries "\n.popsection"
#define ABSOLUTE TABLE("fixups", ".dc.a 1b, 2b")
#define RELATIVE TABLE("near_fixups", ".long 1b - ., 2b - .")

extern const uintptr_t __start_fixups[], __stop_fixups[];
extern const int32_t __start_near_fixups[], __stop_near_fixups[];

static uintptr_t continuation(uintptr_t pc) {
  for (const uintptr_t *entry = __start_fixups; entry < __stop_fixups; entry += 2) {
    if (entry[0] == pc) return entry[1];
  }
  for (const int32_t *entry = __start_near_fixups; entry < __stop_near_fixups; entry += 2) {
    if ((uintptr_t)entry + entry[0] == pc) return (uintptr_t)(entry + 1) + entry[1];
  }
  abort();
}

static void recover(int number, siginfo_t *info, void *context) {
  ucontext_t *state = context;
  PC(state->uc_mcontext) = continuation(PC(state->uc_mcontext));
}

static long show(long value) {
  printf("%ld\n", value);
  return value;
}
static long (*volatile next)(long) = show;

#define PEEK(name, fallback, table, result)                                    \
  __attribute__((noinline)) static long name(long *address) {                  \
    long value = fallback;                                                     \
    __asm__ volatile("1: " LOAD "\n2:\n" table : "+&r"(value) : "r"(address)); \
    return result;                                                             \
  }
PEEK(then_indirect, -14, ABSOLUTE, next(value))
PEEK(then_indirect_too, -15, ABSOLUTE, next(value))
PEEK(then_direct, -16, ABSOLUTE, show(value))
PEEK(then_return, -17, ABSOLUTE, value)
PEEK(near_then_indirect, -18, RELATIVE, next(value))

static long (*volatile const peeks[])(long *) = {then_indirect, then_indirect_too, then_direct, then_return,
                                                 near_then_indirect};

int run(void) {
  sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = recover, .sa_flags = SA_SIGINFO}, 0);
  for (long index = 0; index < 5; index++) {
    if (peeks[index](&index) != index || peeks[index]((long *)8) != -14 - index) return 1;
  }
  return 0;
}
