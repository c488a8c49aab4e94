// Operations that a compiler can check at run time. Each family is fine with 1 as its argument, and not with INT_MAX.

#include "../workload.h"

static volatile int elements[8];

#define DEFINE(n)                                                              \
  EXPORT int add##n(int x) { return x + n; }                                   \
  EXPORT int shift##n(int x) { return (int)noise + (n << x); }                 \
  EXPORT int index##n(int x) { return elements[(x & 7) + n]; }                 \
  EXPORT int compare##n(int x) { return x * 3 < (int)noise + n; }              \
  EXPORT int decide##n(int x) {                                                \
    if (x < (int)noise) noise = n;                                             \
    return x;                                                                  \
  }
EACH(DEFINE)
