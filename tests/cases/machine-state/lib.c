#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>

#define APART __attribute__((noinline)) static

#if defined(__x86_64__) && !defined(__clang__)
#define CLONED __attribute__((target_clones("avx2", "default"))) static
#else
#define CLONED APART
#endif

typedef uint16_t lanes __attribute__((vector_size(32)));

enum { ROUNDS = 20000, THREADS = 3 };

static volatile double one = 1, three = 3, zero = 0, sink;
static atomic_uint added, swapped;
static _Atomic uint64_t wide;
static atomic_uchar narrow;
static atomic_flag lock = ATOMIC_FLAG_INIT;
static unsigned guarded;

#define FAMILY(n)                                                                       \
  APART int rounds_apart##n(void) {                                                     \
    fesetround(FE_UPWARD);                                                              \
    volatile double up = one * n / (three + 4);                                         \
    fesetround(FE_DOWNWARD);                                                            \
    volatile double down = one * n / (three + 4);                                       \
    fesetround(FE_TONEAREST);                                                           \
    return up > down;                                                                   \
  }                                                                                     \
  APART int raises##n(void) {                                                           \
    feclearexcept(FE_ALL_EXCEPT);                                                       \
    int before = fetestexcept(FE_DIVBYZERO);                                            \
    sink = one * n / zero;                                                              \
    return !before && fetestexcept(FE_DIVBYZERO);                                       \
  }                                                                                     \
  APART void count##n(void) {                                                           \
    atomic_fetch_add(&added, n);                                                        \
    atomic_fetch_add_explicit(&wide, 0x100000001 * n, memory_order_relaxed);            \
    atomic_fetch_xor(&narrow, n);                                                       \
    unsigned seen = atomic_load_explicit(&swapped, memory_order_acquire);               \
    while (!atomic_compare_exchange_weak(&swapped, &seen, seen + n)) {}                 \
    while (atomic_flag_test_and_set_explicit(&lock, memory_order_acquire)) sched_yield(); \
    guarded += n;                                                                       \
    atomic_flag_clear_explicit(&lock, memory_order_release);                            \
  }                                                                                     \
  CLONED unsigned stir##n(const uint16_t *words, int count) {                           \
    lanes all = {n, 2, 3};                                                              \
    for (int i = 0; i + 16 <= count; i += 16) {                                         \
      lanes next;                                                                       \
      __builtin_memcpy(&next, words + i, sizeof next);                                  \
      all = (all * 3 + next) ^ (lanes)(all > next) ^ all >> 3;                          \
    }                                                                                   \
    unsigned total = 0;                                                                 \
    for (int i = 0; i < 16; i++) total = total * 5 + all[i];                            \
    for (int i = 0; i < count; i++) total += words[i] * words[count - 1 - i];           \
    return total;                                                                       \
  }

FAMILY(1) FAMILY(2) FAMILY(3)

static void *work(void *unused) {
  for (int i = 0; i < ROUNDS; i++) count1(), count2(), count3();
  return unused;
}

void run(void) {
  printf("%d %d %d\n", rounds_apart1(), rounds_apart2(), rounds_apart3());
  printf("%d %d %d\n", raises1(), raises2(), raises3());
  pthread_t threads[THREADS];
  for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], 0, work, 0);
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
  printf("%u %u %u %llx %u\n", added, swapped, guarded, (unsigned long long)wide, narrow);
  uint16_t words[200];
  for (int i = 0; i < 200; i++) words[i] = i * i * (int)three % 30011;
  printf("%u %u %u\n", stir1(words, 200), stir2(words, 199), stir3(words, 77));
}
