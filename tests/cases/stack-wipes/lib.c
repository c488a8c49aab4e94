#define APART __attribute__((noinline))
#ifdef __clang__
// clang would split an unrolled array into variables, with gaps between them.
#define UNROLLED _Pragma("nounroll")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

enum { WORDS = 8 };

extern volatile long secret, sink;

#define USE(key)                                              \
  for (int i = 0; i < WORDS; i++) key[i] = secret;            \
  __asm__ volatile("" ::"r"(key) : "memory");                 \
  sink = key[sink & (WORDS - 1)] == 0

APART static void use(void) {
  volatile long key[WORDS];
  USE(key);
}

// Its area is small enough for x86-64's red zone.
APART static void burn(void) {
  volatile long area[WORDS + 6];
  UNROLLED for (int i = 0; i < WORDS + 6; i++) area[i] = 0;
}

APART static void finish(void) { sink = 0; }

void careless(void) {
  use();
  sink = 0;
}

static void by_another_function(void) {
  use();
  burn();
  sink = 0;
}

static void by_volatile_stores(void) {
  volatile long key[WORDS];
  USE(key);
  UNROLLED for (int i = 0; i < WORDS; i++) key[i] = 0;
}

static void without_taking_its_address(void) {
  volatile long first = secret, second = secret;
  sink = first != second;
  first = second = 0;
}

static void before_a_barrier(void) {
  long key[WORDS];
  USE(key);
  __builtin_memset(key, 0, sizeof key);
  __asm__ volatile("" ::"r"(key) : "memory");
}

static void before_a_tail_call(void) {
  {
    volatile long key[WORDS];
    USE(key);
    UNROLLED for (int i = 0; i < WORDS; i++) key[i] = 0;
  }
  finish();
}

void (*const careful[])(void) = {by_another_function, by_volatile_stores, without_taking_its_address, before_a_barrier,
                                 before_a_tail_call, 0};
