// The part that all programs share. Without arguments a program prints the result of the library's workload. With
// some it runs the probe that they name, and succeeds only if the protection holds.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { FAMILY_SIZE = 4 };

typedef unsigned long word;

word workload(void);
static void probe(const char *name, long number);

#define REQUIRE(condition) \
  if (!(condition)) fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), _Exit(1)

#define IS(text) (strcmp(name, text) == 0)

// The export with that name and number.
static void *member(const char *family, int number) {
  char name[64];
  snprintf(name, sizeof name, "%s%d", family, number);
  void *address = dlsym(RTLD_DEFAULT, name);
  REQUIRE(address);
  return address;
}

#define FOR_MEMBERS(number) for (int number = 1; number <= FAMILY_SIZE; number++)

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
  static char stack[1 << 17];
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  REQUIRE(!sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, 0) && !sigaction(number, &action, 0));
}

static sigjmp_buf stopped;
static volatile int is_expecting, last_signal;

static void stop(int number, siginfo_t *info, void *context) {
  REQUIRE(is_expecting);
  last_signal = number;
  siglongjmp(stopped, 1);
}

// The signal that a statement raises, or zero.
#define SIGNAL_OF(statement) \
  ({ last_signal = 0, is_expecting = 1; if (!sigsetjmp(stopped, 1)) statement; is_expecting = 0; last_signal; })
#define TRAPS(statement) (SIGNAL_OF(statement) == SIGILL || last_signal == SIGTRAP)

// Only code that is built for a shadow call stack reads x18.
static void reset_shadow_stack(void) {
#ifdef __aarch64__
  static word shadow_stack[256];
  __asm__ volatile("mov x18, %0" ::"r"(shadow_stack) : "memory");
#endif
}

int main(int count, char **arguments) {
  if (count == 1) {
    reset_shadow_stack();
    return printf("%lu\n", workload()) < 0;
  }
  const int signals[] = {SIGILL, SIGTRAP, SIGABRT, SIGSEGV, SIGBUS};
  for (int index = 0; index < 5; index++) handle(signals[index], stop);
  probe(arguments[1], count > 2 ? atol(arguments[2]) : 0);
}
