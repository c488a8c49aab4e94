#include "../program.h"
#include "../capture.h"

enum { MARK = 0x5a, DIRT = 0x33 };

static int dirty_bytes, set_bytes;

void inspect(const void *bytes, word size) {
  for (const volatile char *byte = bytes; size--; byte++) dirty_bytes += *byte == DIRT, set_bytes += *byte != 0;
}

// Each of the first `count` registers is zero, or else as it was if `may_keep`.
static void require_wiped(void *function, int count, bool may_keep) {
  word registers[GENERAL + 1];
  for (int index = 0; index <= GENERAL; index++) registers[index] = MARK;
  capture(function, registers);
  for (int index = 0; index < count; index++) REQUIRE(!registers[index] || (may_keep && registers[index] == MARK));
}

__attribute__((noinline)) static void dirty_the_stack(void) {
  volatile char bytes[1024];
  for (int index = 0; index < sizeof bytes; index++) bytes[index] = DIRT;
}

static void require_set(word (*function)(word), bool is_zero) {
  // The first call binds the imports, which changes the stack.
  function(1);
  dirty_bytes = set_bytes = 0;
  dirty_the_stack();
  function(1);
  REQUIRE(!dirty_bytes && is_zero == !set_bytes);
}

static void probe_registers(const char *name, void *function) {
  if (IS("all")) require_wiped(function, GENERAL + 1, false);
  else if (IS("all-gpr")) require_wiped(function, GENERAL, false);
  else if (IS("all-arg")) require_wiped(function, ARGUMENTS, false);
  else if (IS("used")) require_wiped(function, GENERAL, true);
  else if (IS("used-arg")) require_wiped(function, ARGUMENTS, true);
  else REQUIRE(!"a known probe");
}

static void probe(const char *name, long number) {
  FOR_MEMBERS(n) {
    if (IS("zero") || IS("pattern")) {
      require_set(member("unset", n), IS("zero"));
    } else {
      probe_registers(name, member("secretive", n));
      probe_registers(name, member("brief", n));
    }
  }
}
