#include <stdint.h>
#include <stdio.h>

static int faults;

static void check(const char *name, int (*volatile function)(int), uintptr_t alignment) {
  uintptr_t address = (uintptr_t)function;
#ifdef __arm__
  address &= -2;  // The lowest bit says that it is Thumb code.
#endif
  if (address % alignment) faults += printf("%s is not aligned to %d\n", name, (int)alignment);
  printf("%d\n", function(3));
}

#define FAMILY(n)                                               \
  int exported##n(int), twin##n(int), aligned_twin##n(int);     \
  extern int (*const list##n[])(int), (*address##n(void))(int); \
  check("exported", exported##n, n);                            \
  check("listed", list##n[0], n);                               \
  check("returned", address##n(), n);                           \
  check("twin", twin##n, 1);                                    \
  check("aligned_twin", aligned_twin##n, n);

int main(void) {
  FAMILY(4) FAMILY(8) FAMILY(16) FAMILY(32) FAMILY(64)
  return faults != 0;
}
