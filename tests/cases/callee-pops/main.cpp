#include <cstdio>

#include "shared.h"

Triple outside_triple(int seed) {
  if (seed == -1) throw 5;
  return {seed + 1, seed + 2, seed + 3};
}

POPS int outside_pops(int a, int b, int c) { return a + 2 * b + 3 * c; }

REGISTERS int outside_registers(int a, int b, int c, int d, int e) {
  std::printf("%d %d %d %d %d\n", a, b, c, d, e);
  return a - b + c - d + e;
}

void outside_check(int a, int b, int c, int d, int e) {
  if (a % 3 == 2) throw a + b + c + d + e;
}

int main() {
  const Callbacks callbacks{outside_triple, outside_pops, outside_registers};
  const int more[] = {4, 5, 6, 7};
  for (int seed = 0; seed < 8; seed++) {
    std::printf("%d %d %d", with_fixed_frame(callbacks, seed), with_frame_pointer(callbacks, seed), with_exceptions(seed));
    std::printf(" %d %Lg\n", forwards(seed, 2, 3, more), blends(2.5L, seed));
  }
}
