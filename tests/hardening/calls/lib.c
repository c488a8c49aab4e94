// Calls through pointers of the right type and of a wrong one.

#include "../workload.h"

#define DEFINE(n)                                                                            \
  static int right##n(int x) { return x * (n + 4) + (int)noise; }                            \
  static word wrong##n(word x, word y) { return mix(x, n); }                                 \
  static void *volatile pointers##n[] = {(void *)right##n, (void *)wrong##n};                \
  EXPORT void *pointer##n(int is_wrong) { return pointers##n[is_wrong]; }                    \
  EXPORT int call##n(int is_wrong) { return ((int (*)(int))pointers##n[is_wrong])(1) - n; }
EACH(DEFINE)
