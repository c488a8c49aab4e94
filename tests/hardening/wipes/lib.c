// Functions that leave secrets in registers, and that show variables which they never set.

#include "../workload.h"

EXPORT void inspect(const void *bytes, word size);

#define DEFINE(n)                                                         \
  EXPORT word secretive##n(word x) {                                      \
    word a = noise * 5, b = noise * 7, c = noise * 9, d = noise * 11;     \
    word e = noise + a, f = noise + b, g = noise + c, h = noise + d;      \
    noise = 3;                                                            \
    return (a ^ h) * (b | g) + (c & f) * (d - e) * (x + n);               \
  }                                                                       \
  EXPORT word brief##n(word x) { return (noise + n) * (noise ^ x); }      \
  EXPORT word unset##n(word x) {                                          \
    word scalar, array[2 * n];                                            \
    inspect(&scalar, sizeof scalar);                                      \
    inspect(array, sizeof array);                                         \
    return mix(x, n);                                                     \
  }
EACH(DEFINE)
