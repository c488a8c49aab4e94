#include "../program.h"

#include <alloca.h>

static word *bottom;
static volatile int records;
static bool uses_r11;

static word *frame_pointer(const mcontext_t *machine) {
#if defined __aarch64__
  return (word *)machine->regs[29];
#elif defined __arm__
  return (word *)(uses_r11 ? machine->arm_fp : machine->arm_r7);
#elif defined __i386__
  return (word *)machine->gregs[REG_EBP];
#else
  return (word *)machine->gregs[REG_RBP];
#endif
}

// Counts the frame records that return into the library, as a profiler would find them.
static void walk(int number, siginfo_t *info, void *context) {
  Dl_info library, caller;
  dladdr(member("outer", 1), &library);
  records = 0;
  word *record = frame_pointer(&((ucontext_t *)context)->uc_mcontext);
  for (; record > bottom - 1024 && record < bottom; record = (word *)record[0]) {
    if (!dladdr((void *)record[1], &caller) || caller.dli_fbase != library.dli_fbase) break;
    records++;
  }
  stop(number, info, context);
}

static void require_records(int n, int count) {
  word (*outer)(word *) = member("outer", n), here;
  bottom = &here;
  handle(SIGSEGV, walk);
  REQUIRE(SIGNAL_OF(outer(0)) == SIGSEGV && records == count);
}

static volatile bool spoils, was_diverted;

static void diverted(void) {
  was_diverted = true;
  abort();
}

void visit(word *record) {
  if (spoils) record[1] = (word)diverted;
}

__attribute__((noinline)) static void call_lower(word (*function)(word), int depth) {
  void *gap = alloca(16 * depth);
  reset_shadow_stack();
  function(1);
  __asm__ volatile("" ::"r"(gap) : "memory");
}

// A signature has few bits, so one in 128 is right by chance. It depends on the stack pointer: this tries eight.
static void require_own_return(int n, bool faults) {
  word (*exposed)(word) = member("exposed", n);
  spoils = false;
  REQUIRE(!SIGNAL_OF(call_lower(exposed, 1)));
  spoils = true;
  for (int depth = 1; depth <= 8; depth++) {
    was_diverted = false;
    int signal = SIGNAL_OF(call_lower(exposed, depth));
    if (was_diverted) continue;
    REQUIRE(faults == (signal != 0));
    return;
  }
  REQUIRE(!was_diverted);
}

static void probe(const char *name, long number) {
  uses_r11 = IS("records-in-r11");
  FOR_MEMBERS(n) {
    if (IS("records") || uses_r11) require_records(n, number);
    else if (IS("changed-return-faults")) require_own_return(n, true);
    else if (IS("changed-return-is-ignored")) require_own_return(n, false);
    else REQUIRE(!"a known probe");
  }
}
