#include <alloca.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>

#define APART __attribute__((noinline)) static

typedef struct { int words[40]; } Large;

static volatile unsigned seed = 5;

APART unsigned fill(volatile char *bytes, unsigned count, unsigned alignment) {
  for (unsigned i = 0; i < count; i++) bytes[i] = i * seed;
  return (uintptr_t)bytes % alignment;
}

APART unsigned sum(volatile char *bytes, unsigned count) {
  unsigned total = 0;
  while (count--) total = total * 3 + (unsigned char)bytes[count];
  return total;
}

APART unsigned listed(int count, ...) {
  va_list list, again;
  va_start(list, count);
  va_copy(again, list);
  unsigned total = 0;
  for (int i = 0; i < count; i++) total = total * 7 + va_arg(list, int), total += va_arg(list, double);
  total += va_arg(again, int);
  va_end(list), va_end(again);
  return total;
}

APART unsigned by_value(int before, Large large, int after) { return before + large.words[0] + large.words[39] * after; }

APART unsigned is_below(void *frame) { return (char *)__builtin_frame_address(0) < (char *)frame; }

#define FAMILY(n)                                                                                  \
  APART unsigned aligned##n(int a, int b, int c, int d, int e, int f, int g, int h, int i) {       \
    char bytes[100] __attribute__((aligned(64 << n)));                                             \
    unsigned off = fill(bytes, sizeof bytes, 64 << n);                                             \
    return off + sum(bytes, sizeof bytes) + a + b + c + d + e + f + g * h + i;                     \
  }                                                                                                \
  APART unsigned aligned_and_sized##n(unsigned count, int b, int c, int d, int e, int f, int g) {  \
    char fixed[32] __attribute__((aligned(128))), sized[count];                                    \
    unsigned off = fill(fixed, 32, 128) + fill(sized, count, 1);                                   \
    return off + sum(fixed, 32) + sum(sized, count) + listed(2, b, 1. * c, d, 1. * e) + f * g + n; \
  }                                                                                                \
  APART unsigned growing##n(unsigned rounds) {                                                     \
    char *all[8];                                                                                  \
    unsigned total = n;                                                                            \
    for (unsigned i = 0; i < rounds; i++) {                                                        \
      total += fill(all[i] = alloca(20 + 3000 * i), 20 + 3000 * i, 8);                             \
      total += listed(5, 1, 2., 3, 4., 5, 6., 7, 8., i, 1. * n);                                   \
    }                                                                                              \
    for (unsigned i = 0; i < rounds; i++) total += sum(all[i], 20 + 3000 * i);                     \
    return total;                                                                                  \
  }                                                                                                \
  APART unsigned scoped##n(unsigned rounds) {                                                      \
    unsigned total = n;                                                                            \
    for (unsigned i = 1; i < rounds; i++) {                                                        \
      char sized[i * 9];                                                                           \
      fill(sized, i * 9, 1);                                                                       \
      if (i % 3 == n) continue;                                                                    \
      total += sum(sized, i * 9);                                                                  \
    }                                                                                              \
    return total;                                                                                  \
  }                                                                                                \
  APART unsigned huge##n(int a, int b, int c, int d, int e, int f, int g, int h, int i) {          \
    char bytes[70000 * n];                                                                         \
    if (a == 99) return 0;                                                                         \
    Large large = {{a, [39] = i}};                                                                 \
    fill(bytes, sizeof bytes, 1);                                                                  \
    return sum(bytes + sizeof bytes - 50, 50) + by_value(b + c + d + e + f, large, g * h);         \
  }                                                                                                \
  APART void show##n(void) {                                                                       \
    printf("%u ", aligned##n(seed, 2, seed, 4, seed, 6, seed, 8, seed));                           \
    printf("%u ", aligned_and_sized##n(seed * 7, seed, 3, seed, 5, seed, 7));                      \
    printf("%u ", growing##n(seed));                                                               \
    printf("%u ", scoped##n(seed * 2));                                                            \
    printf("%u ", huge##n(seed, 2, seed, 4, seed, 6, seed, 8, seed));                              \
    printf("%u\n", is_below(__builtin_frame_address(0)));                                          \
  }

FAMILY(1) FAMILY(2) FAMILY(3)

void run(void) { show1(), show2(), show3(); }
