// Frames that are larger than a guard page.

#include "../workload.h"

EXPORT void touch(char *bytes);
EXPORT __attribute__((noreturn)) void leave(word);

#define FRAME(name, size)      \
  EXPORT word name(word x) {   \
    char bytes[size];          \
    touch(bytes);              \
    return mix(bytes[0], x);   \
  }

// Compilers probe a few pages in line, and more in a loop.
#define DEFINE(n)                     \
  FRAME(medium##n, 9000 + 1000 * n)   \
  FRAME(large##n, 150000 + 4096 * n)  \
  FRAME(sized##n, x + n)              \
  EXPORT __attribute__((noreturn)) void give_up##n(word x) { leave(x + n); }
EACH(DEFINE)
