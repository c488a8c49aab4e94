#include "../program.h"

// The probe's name is that of the family to call.
static void probe(const char *name, long number) {
  FOR_MEMBERS(n) {
    int (*use)(int) = member(name, n);
    REQUIRE(use(0) == 7);
    REQUIRE(TRAPS(use(1)));
  }
}
