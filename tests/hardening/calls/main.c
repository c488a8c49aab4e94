#include "../program.h"

#if defined __x86_64__ || defined __i386__
#include "cet.h"
#endif

typedef void Check(uint64_t type, void *target, void *diagnostics);

// What the runtime of cross-DSO checks does, once it has found the library.
void __cfi_slowpath(uint64_t type, void *target) { ((Check *)dlsym(RTLD_DEFAULT, "__cfi_check"))(type, target, 0); }

static void wrong_call_traps(int n) {
  int (*call)(int) = member("call", n);
  REQUIRE(call(0) == 7);
  REQUIRE(TRAPS(call(1)));
}

// The runtime's shadow memory holds, for each page of targets, how many pages below it the check begins.
static void check_is_below(int n) {
  void *(*pointer)(int) = member("pointer", n);
  uintptr_t check = (uintptr_t)dlsym(RTLD_DEFAULT, "__cfi_check") & -2;
  REQUIRE(check && check % 4096 == 0);
  REQUIRE(check < (uintptr_t)pointer(0) && check < (uintptr_t)pointer(1) && check < (uintptr_t)pointer);
}

static void needs_landing_pad(int n) {
  void *(*pointer)(int) = member("pointer", n);
  int (*right)(int) = pointer(0), (*past_the_pad)(int) = (void *)((char *)right + 4);
  REQUIRE(right(1) == n + 7);
  REQUIRE(SIGNAL_OF(past_the_pad(1)) == SIGILL);
}

static void probe(const char *name, long number) {
#if defined __x86_64__ || defined __i386__
  if (IS("landing-pads") || IS("shadow-stack")) return step_under_cet(IS("landing-pads"));
#endif
  FOR_MEMBERS(n) {
    if (IS("wrong-call-traps")) wrong_call_traps(n);
    else if (IS("check-is-below")) check_is_below(n);
    else if (IS("needs-landing-pad")) needs_landing_pad(n);
    else REQUIRE(!"a known probe");
  }
}
