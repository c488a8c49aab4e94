// Loads through each pointer of an array: in leaves, between calls, and in sequences that are worth outlining.

#define APART __attribute__((noinline)) static
#define LOAD(index) (*pointers[index])

typedef volatile unsigned *const *Pointers;

void escape(void *);

static volatile unsigned noise = 3;

APART unsigned mix(unsigned a, unsigned b) { return a * 31 ^ (b + noise); }

#define REPEATED(sum)                      \
  sum = sum * 5 + (LOAD(0) ^ sum >> 3);    \
  sum = sum * 9 - (LOAD(1) | sum << 7);    \
  sum = (sum ^ sum >> 11) + LOAD(2) * sum

// Each function takes the next four pointers.
#define FAMILY(n)                                                                           \
  APART unsigned frameless##n(Pointers pointers) { return LOAD(0) * n + LOAD(1) + (LOAD(2) ^ LOAD(3)); } \
  APART unsigned leaf##n(Pointers pointers) {                                               \
    volatile unsigned slots[8 * n];                                                         \
    unsigned sum = slots[noise] = n;                                                        \
    REPEATED(sum);                                                                          \
    slots[1] = LOAD(3);                                                                     \
    return sum + slots[noise];                                                              \
  }                                                                                         \
  APART unsigned between_calls##n(Pointers pointers) {                                      \
    char bytes[40 * n];                                                                     \
    escape(bytes);                                                                          \
    unsigned sum = mix(bytes[0], n);                                                        \
    REPEATED(sum);                                                                          \
    sum += mix(sum, n + 1);                                                                 \
    return mix(sum + LOAD(3), n) + sum;                                                     \
  }                                                                                         \
  APART unsigned after_last_call##n(Pointers pointers) {                                    \
    unsigned kept = mix(n, 1), sum = mix(kept, 2);                                          \
    if (n & 1) escape(__builtin_alloca(noise * 8));                                         \
    REPEATED(sum);                                                                          \
    return sum + kept * LOAD(3) + noise;                                                    \
  }                                                                                         \
  APART unsigned in_loop##n(Pointers pointers) {                                            \
    unsigned sum = n;                                                                       \
    for (unsigned index = 0; index <= noise; index++) sum += LOAD(index) & 1 ? mix(sum, n) : index; \
    return sum;                                                                             \
  }                                                                                         \
  APART unsigned family##n(Pointers pointers) {                                             \
    unsigned sum = frameless##n(pointers);                                                  \
    sum += leaf##n(pointers + 4);                                                           \
    sum ^= between_calls##n(pointers + 8);                                                  \
    sum -= after_last_call##n(pointers + 12);                                               \
    return sum * in_loop##n(pointers + 16);                                                 \
  }
FAMILY(1) FAMILY(2) FAMILY(3) FAMILY(4)

const int pointer_count = 80;

unsigned load_all(Pointers pointers) {
  return family1(pointers) + family2(pointers + 20) + family3(pointers + 40) + family4(pointers + 60);
}
