#include "shared.h"

#define SEPARATE __attribute__((noinline))

static int destroyed;
struct Guard {
  int weight;
  ~Guard() { destroyed += weight; }
};

SEPARATE static Triple inside_triple(int seed) { return {seed, outside_pops(seed, 1, 2), seed * 3}; }
SEPARATE static POPS int inside_pops(int a, int b) { return a * 7 - b; }
SEPARATE static FAST int inside_fast(int a, int b, int c) { return a ^ (b << 2) ^ (c << 4); }

__attribute__((always_inline)) static inline int mix(const Callbacks &callbacks, int seed, volatile int *scratch) {
  int sum = 0;
  for (int i = 0; i < 3; i++) {
    scratch[i] = outside_triple(seed + i).b + callbacks.triple(sum).c + inside_triple(i).b;
    if (i & 1) sum += outside_pops(scratch[i], sum, 3) + callbacks.pops(i, scratch[0], seed);
    sum += inside_pops(sum, scratch[i]) + inside_fast(i, seed, scratch[0]);
    sum += outside_registers(i, sum, seed, scratch[0], scratch[i]) + callbacks.registers(1, i, 3, scratch[i], 5);
    sum &= 0xffff;
  }
  return sum;
}

int with_fixed_frame(const Callbacks &callbacks, int seed) {
  volatile int scratch[3];
  return mix(callbacks, seed, scratch);
}

int with_frame_pointer(const Callbacks &callbacks, int seed) {
  return mix(callbacks, seed, static_cast<int *>(__builtin_alloca(12 + seed)));
}

int with_exceptions(int seed) {
  volatile int local = seed;
  for (int i = 0; i < 6; i++) {
    try {
      Guard first{1};
      outside_check(i, local, 2, 3, 4);
      Guard second{10};
      local = local + outside_triple(i == 3 ? -1 : i).c;
      outside_check(i + 1, 1, local, local, 0);
    } catch (int thrown) {
      local = local * 2 + thrown;
    }
  }
  return local + destroyed;
}

// Nothing here writes the three registers, yet they are arguments.
REGISTERS int forwards(int a, int b, int c, const int *more) {
  outside_registers(a, b, c, more[0], more[1]);
  return outside_registers(more[2], 0, 0, more[3], more[0]);
}

POPS long double blends(long double x, int choice) {
  switch (choice) {
    case 0: return x + outside_pops(1, 2, 3);
    case 1: return x * inside_pops(choice, 2);
    case 2: return x / 3;
    case 3: return -x;
    case 4: return x - outside_triple(4).a;
    case 5: return x * x;
    case 6: return x + inside_fast(1, 2, choice);
    default: return 0;
  }
}
