#include <complex.h>
#include <stdio.h>

typedef unsigned long word;
typedef int lanes __attribute__((vector_size(16)));
typedef struct { float a, b, c, d; } Floats;
typedef struct { double real; long whole; } Mixed;

static volatile word seed = 3;
static word total;

__attribute__((noinline)) static word mix(word a, word b) { return a * 31 + b + seed; }

#define TEN(each) each(0) each(1) each(2) each(3) each(4) each(5) each(6) each(7) each(8) each(9)
#define MAKE(i) word w##i = seed * (i + 2); double d##i = seed * (i + .5);
#define USE(i) sum = sum * 3 + w##i + (word)d##i;

/* The callers keep many values across the call, in whichever registers the convention says are safe. */
#define CALLER(name, callee)                                          \
  __attribute__((noinline)) static word name(void) {                  \
    TEN(MAKE)                                                         \
    word sum = callee(w0, w1, w2, w3, w4, w5, w6, w7, w8, w9, d0, d1); \
    TEN(USE)                                                          \
    sum += callee(w9, w8, w7, w6, w5, w4, w3, w2, w1, sum, d2, d3);   \
    TEN(USE)                                                          \
    return sum;                                                       \
  }

#define CONVENTION(name, ...)                                                                              \
  __attribute__((noinline, __VA_ARGS__)) static word name(word a, word b, word c, word d, word e, word f,  \
                                                          word g, word h, word i, word j, double x, double y) { \
    total += mix(a + 2 * b + 3 * c + 4 * d + 5 * e, f ^ g << 1 ^ h << 2 ^ i << 3 ^ j << 4);                \
    return mix(total, x * 4 + y * 8);                                                                      \
  }                                                                                                        \
  static __typeof__(name) *volatile name##_pointer = name;                                                 \
  CALLER(name##_directly, name)                                                                            \
  CALLER(name##_indirectly, name##_pointer)                                                                \
  static void name##_show(void) { printf(#name " %lx", name##_directly()), printf(" %lx\n", name##_indirectly()); }

#if defined(__x86_64__) && defined(__clang__)
#define CONVENTIONS(each) each(ms, ms_abi) each(most, preserve_most) each(all, preserve_all) each(none, preserve_none) \
  each(registers, regcall) each(swift, swiftcall) each(vector, vectorcall)
#elif defined(__x86_64__)
#define CONVENTIONS(each) each(ms, ms_abi) each(aligning, force_align_arg_pointer)
#elif defined(__aarch64__) && defined(__clang__)
#define CONVENTIONS(each) each(most, preserve_most) each(all, preserve_all) each(none, preserve_none) \
  each(swift, swiftcall) each(vector, aarch64_vector_pcs)
#elif defined(__aarch64__)
#define CONVENTIONS(each) each(vector, aarch64_vector_pcs)
#elif defined(__i386__) && defined(__clang__)
#define CONVENTIONS(each) each(three, regparm(3)) each(fast, fastcall) each(popping, stdcall) each(registers, regcall)
#elif defined(__i386__)
#define CONVENTIONS(each) each(three, regparm(3)) each(fast, fastcall) each(popping, stdcall) each(own, thiscall)
#else
#define CONVENTIONS(each) each(soft, pcs("aapcs")) each(wide, target("arm"))
#endif

CONVENTION(plain, used)
CONVENTIONS(CONVENTION)

#define RESULT(name, type, made, shown)                                                       \
  __attribute__((noinline)) static type name(word a) { a = mix(a, 1); return made; }          \
  static type (*volatile name##_pointer)(word) = name;                                        \
  __attribute__((noinline)) static type name##_passed_on(word a) { return name##_pointer(a + 1); } \
  static void name##_show(void) {                                                             \
    type it = name(seed);                                                                     \
    printf(#name " %.2f", (double)(shown));                                                   \
    it = name##_passed_on(seed);                                                              \
    printf(" %.2f\n", (double)(shown));                                                       \
  }

#define RESULTS(each)                                                                     \
  each(floats, Floats, ((Floats){a, a + 1, a + 2, a + 3}), it.a + 2 * it.b + 4 * it.c + 8 * it.d) \
  each(mixed, Mixed, ((Mixed){a, a + 1}), it.real + 2 * it.whole)                         \
  each(pair, double complex, a + (a + 1.) * I, creal(it) + 2 * cimag(it))                 \
  each(long_pair, long double complex, a + (a + 1.L) * I, creall(it) + 2 * cimagl(it))    \
  each(halves, unsigned long long, a * 0x100000003ull, it % 1000003)                      \
  each(simd, lanes, ((lanes){a, 1, a + 2, 3}), it[0] + 2 * it[1] + 4 * it[2] + 8 * it[3])

RESULTS(RESULT)

#if __has_attribute(musttail) && !defined(__i386__)
#define TAIL __attribute__((musttail))
enum { STEPS = 3000000 };
#else
#define TAIL
enum { STEPS = 300 };
#endif

/* An interpreter that would run out of stack if a tail call became a call. */
static word (*const volatile steps[3])(word, word);
#define STEP(n)                                                      \
  static word step##n(word left, word sum) {                         \
    if (!left) return sum;                                           \
    sum = (sum * 5 + n) ^ sum >> 7;                                  \
    TAIL return steps[sum % 3](left - 1, sum);                       \
  }
STEP(0) STEP(1) STEP(2)
static word (*const volatile steps[3])(word, word) = {step0, step1, step2};

#define SHOW(name, ...) name##_show();

void run(void) {
  plain_show();
  CONVENTIONS(SHOW)
  RESULTS(SHOW)
  printf("steps %lx\n", step0(STEPS, seed));
}
