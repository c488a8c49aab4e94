#include "../program.h"
#include "../capture.h"

enum { EXCESS = 32 };

static word excess;
static char unsafe_stack[4096] __attribute__((aligned(16))), *last_buffer;

// What the runtimes of safe stacks and of a global guard would define.
__thread char *__safestack_unsafe_stack_ptr = unsafe_stack + sizeof unsafe_stack / 2;
#if defined __x86_64__ || defined __i386__
word __stack_chk_guard = 0x5ec2e700;
#else
extern word __stack_chk_guard;
#endif

void __stack_chk_fail(void) { abort(); }

void fill(char *buffer, word size) {
  last_buffer = buffer;
  // Byte by byte, so that no wide register holds a guard afterwards.
  for (volatile char *byte = buffer; byte < buffer + size + excess; byte++) *byte ^= 0xa5;
}

static word canary(void) {
#if defined __x86_64__
  return *(word __seg_fs *)0x28;
#elif defined __i386__
  return *(word __seg_gs *)0x14;
#else
  return __stack_chk_guard;
#endif
}

static void overflow_aborts(int n) {
  word (*filled)(word) = member("filled", n);
  excess = 0;
  REQUIRE(!SIGNAL_OF(filled(1)));
  excess = EXCESS;
  REQUIRE(SIGNAL_OF(filled(1)) == SIGABRT);
}

static void canary_is_wiped(int n) {
  word registers[GENERAL + 1] = {0};
  capture(member("filled", n), registers);
  for (int index = 0; index < GENERAL; index++) REQUIRE(registers[index] != canary());
}

static void long_copy_aborts(int n) {
  static const char from[16 * FAMILY_SIZE + 1];
  word (*copied)(const char *, word) = member("copied", n);
  REQUIRE(!SIGNAL_OF(copied(from, 16 * n)));
  REQUIRE(SIGNAL_OF(copied(from, 16 * n + 1)) == SIGABRT);
}

static void buffer_is_apart(int n) {
  word (*filled)(word) = member("filled", n);
  char *before = __safestack_unsafe_stack_ptr;
  filled(1);
  REQUIRE(last_buffer >= unsafe_stack && last_buffer < before && __safestack_unsafe_stack_ptr == before);
}

static void probe(const char *name, long number) {
  FOR_MEMBERS(n) {
    if (IS("overflow-aborts")) overflow_aborts(n);
    else if (IS("canary-is-wiped")) canary_is_wiped(n);
    else if (IS("long-copy-aborts")) long_copy_aborts(n);
    else if (IS("buffer-is-apart")) buffer_is_apart(n);
    else REQUIRE(!"a known probe");
  }
}
