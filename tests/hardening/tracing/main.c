// Defines the hooks that compilers call, and prints how often the workload calls them.

#include "../program.h"

__attribute__((visibility("hidden"), used)) volatile int hook_calls;

void __cyg_profile_func_enter(void *function, void *caller) { hook_calls++; }
void __cyg_profile_func_exit(void *function, void *caller) { hook_calls++; }

// These must keep the registers that hold arguments and results.
#define HOOK(name, body) __attribute__((naked)) void name(void) { __asm__(body); }
#if defined __aarch64__
void _mcount(void *caller) { hook_calls++; }
#elif defined __arm__
void mcount(void) { hook_calls++; }
HOOK(__gnu_mcount_nc, "push {r0, r1}\nadr r0, 1f\nldr r1, [r0]\nadd r0, r1\nldr r1, [r0]\nadds r1, #1\nstr r1, [r0]\n"
                      "pop {r0, r1}\nmov r12, lr\npop {lr}\nbx r12\n.balign 4\n1: .long hook_calls - 1b")
#else
#ifdef __i386__
#define COUNT "push %eax\ncall 1f\n1: pop %eax\nincl hook_calls - 1b(%eax)\npop %eax\nret"
#else
#define COUNT "incl hook_calls(%rip)\nret"
#endif
HOOK(mcount, COUNT)
HOOK(__fentry__, COUNT)
HOOK(__return__, COUNT)
#endif

static void probe(const char *name, long number) {
  REQUIRE(IS("hook-calls"));
  workload();
  REQUIRE(hook_calls);
  printf("%d\n", hook_calls);
}
