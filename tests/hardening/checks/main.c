#include "../program.h"

#include <limits.h>

// The probe's name is that of the family to call.
static void probe(const char *name, long number) {
  FOR_MEMBERS(n) {
    int (*operation)(int) = member(name, n);
    REQUIRE(!SIGNAL_OF(operation(1)));
    REQUIRE(TRAPS(operation(INT_MAX)) || last_signal == SIGABRT);
  }
}
