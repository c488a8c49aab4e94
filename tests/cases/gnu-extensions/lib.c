#include <stdio.h>

#define APART __attribute__((noinline)) static

static volatile unsigned seed = 3;

APART unsigned mix(unsigned a, unsigned b) { return a * 31 + b + seed; }
APART int target(int a, double b, int c) { return mix(a, c) + b; }

#ifdef __clang__
#define GCC_ONLY(n) \
  APART unsigned nested##n(unsigned a) { return mix(a, n); } \
  APART int forwarded##n(int a, double b, int c) { return target(a, b, c); }
#else
#define GCC_ONLY(n)                                                      \
  APART unsigned nested##n(unsigned a) {                                 \
    __label__ out;                                                       \
    unsigned sum = mix(a, n), kept = mix(sum, a);                        \
    __attribute__((noinline)) void descend(unsigned depth) {             \
      __attribute__((noinline)) void add(void) { sum = mix(sum, depth); } \
      add();                                                             \
      if (depth == a + 4) goto out;                                      \
      descend(depth + 1);                                                \
      add();                                                             \
    }                                                                    \
    descend(0);                                                          \
    return 0;                                                            \
  out:                                                                   \
    return mix(sum, kept);                                               \
  }                                                                      \
  APART int forwarded##n(int a, double b, int c) {                       \
    __builtin_return(__builtin_apply((void (*)())target, __builtin_apply_args(), 32)); \
  }
#endif

#if defined(__x86_64__) || defined(__i386__)
#define SKIP_DATA "jmp 1f; .byte 0x0f, 0xff, 0xe8, 0xc3; 1:"
#else
#define SKIP_DATA "b 1f; .word 0xffffffff; 1:"
#endif

extern const int __start_marks[] __attribute__((visibility("hidden"))), __stop_marks[] __attribute__((visibility("hidden")));

#define FAMILY(n)                                                                    \
  GCC_ONLY(n)                                                                        \
  APART unsigned by_difference##n(const unsigned char *code) {                       \
    static const int offsets[] = {0, &&twice - &&add, &&stir - &&add, &&end - &&add}; \
    unsigned value = n;                                                              \
    goto *(&&add + offsets[*code++]);                                                \
  add:                                                                               \
    value = mix(value, 1);                                                           \
    goto *(&&add + offsets[*code++]);                                                \
  twice:                                                                             \
    value = mix(value, value);                                                       \
    goto *(&&add + offsets[*code++]);                                                \
  stir:                                                                              \
    value = mix(value >> 3, value);                                                  \
    goto *(&&add + offsets[*code++]);                                                \
  end:                                                                               \
    return value;                                                                    \
  }                                                                                  \
  /* It returns a label, and resumes there on the next call. */                      \
  __attribute__((noinline, used)) static void *resumed##n(void *place, unsigned *value) { \
    if (place) goto *place;                                                          \
    *value = mix(*value, n);                                                         \
    return &&second;                                                                 \
  second:                                                                            \
    *value = mix(*value, 7);                                                         \
    return &&third;                                                                  \
  third:                                                                             \
    *value = mix(*value, 7);                                                         \
    return 0;                                                                        \
  }                                                                                  \
  APART unsigned with_data##n(unsigned a) {                                          \
    a = mix(a, n);                                                                   \
    asm volatile(SKIP_DATA : "+r"(a));                                               \
    return mix(a, a) + mix(a, 2);                                                    \
  }                                                                                  \
  APART unsigned marked##n(unsigned a) {                                             \
    a = mix(a, n);                                                                   \
    asm volatile("1: nop; .pushsection marks, \"aR\"; .balign 4; .long 1b - .; .popsection" : "+r"(a)); \
    return mix(a, a) + mix(a, 2);                                                    \
  }                                                                                  \
  APART void show##n(void) {                                                         \
    static const unsigned char code[] = {0, 1, 2, 1, 0, 2, 3};                       \
    unsigned value = seed;                                                           \
    for (void *place = 0; (place = resumed##n(place, &value));) {}                   \
    printf("%u %u %u ", value, by_difference##n(code + n), nested##n(seed));         \
    printf("%d %u %u\n", forwarded##n(seed, 2.5, n), with_data##n(seed), marked##n(seed)); \
  }

FAMILY(1) FAMILY(2) FAMILY(3)

void run(void) {
  show1(), show2(), show3();
  // Each mark must still lead to a place of its own.
  const char *places[3];
  for (int i = 0; i < 3; i++) places[i] = (const char *)&__start_marks[i] + __start_marks[i];
  printf("%d %d\n", (int)(__stop_marks - __start_marks), places[0] != places[1] && places[1] != places[2]);
}
