// Chains of frames to walk, and return addresses that the program can change.

#include "../workload.h"

EXPORT void visit(word *record);

#define DEFINE(n)                                                                  \
  APART static word inner##n(volatile word *words) { return *words * 7 + n; }      \
  APART static word middle##n(volatile word *words) { return inner##n(words) ^ n; } \
  EXPORT word outer##n(volatile word *words) { return mix(middle##n(words), n) + 1; } \
  EXPORT word exposed##n(word x) {                                                 \
    visit((word *)__builtin_frame_address(0));                                     \
    return n & 1 ? mix(x, n) : x * noise;                                          \
  }
EACH(DEFINE)
