// For options whose effect shows in the instructions.

// The options do not reach the PLT, and in a shrunk library nothing tells it from other code. So this needs none.
#define EXPORT __attribute__((visibility("protected")))
#include "../workload.h"

#ifdef SAFE_VALUES
#define SAFE(value) __builtin_speculation_safe_value(value)
#else
#define SAFE(value) (value)
#endif

static volatile unsigned char bytes[256];

#define DEFINE(n)                                                         \
  EXPORT word lookup##n(word index) {                                     \
    return index < noise + n ? bytes[bytes[SAFE(index)]] + noise : noise; \
  }                                                                       \
  EXPORT word multiply##n(volatile word *words, word a, word b) {         \
    word sum = *words + a * b;                                            \
    *words = n;                                                           \
    return sum * a + *words;                                              \
  }                                                                       \
  EXPORT double scale##n(double x) { return x * 1.2345678 + 0.789 * n; }
EACH(DEFINE)
