#define FAMILY(n)                                                                   \
  __attribute__((aligned(n))) int exported##n(int x) { return x * x - n; }          \
  __attribute__((aligned(n))) static int listed##n(int x) { return x * 7 + n; }     \
  __attribute__((aligned(n))) static int returned##n(int x) { return (x ^ n) + 1; } \
  int twin##n(int x) { return x * 11 + n; }                                         \
  __attribute__((aligned(n))) int aligned_twin##n(int x) { return x * 11 + n; }     \
  int (*const list##n[])(int) = {listed##n};                                        \
  int (*address##n(void))(int) { return returned##n; }
FAMILY(4) FAMILY(8) FAMILY(16) FAMILY(32) FAMILY(64)
