#if defined __x86_64__ || defined __i386__
#define REGCALL __attribute__((regcall))
#else
#define REGCALL __attribute__((swiftcall))
#endif

#ifdef __i386__
#define SWIFTCALL __attribute__((regcall))
#else
#define SWIFTCALL __attribute__((swiftcall))
#endif

struct four { long a, b, c, d; };
struct five { long a, b, c, d, e; };
struct nine { long a, b, c, d, e, f, g, h, i; };
struct reals { double a, b, c, d; };

SWIFTCALL struct four make_four(long x);
REGCALL struct five make_five(long x);
REGCALL struct nine make_nine(long x);
SWIFTCALL struct reals make_reals(double x);
REGCALL long weigh(long a, long b, long c, long d, long e, long f, long g, long h, long i);

// The lazy binder does not save all of these registers, so calls go through pointers.
#define CALL(function, ...) ({ __typeof__(function) *volatile pointer = function; pointer(__VA_ARGS__); })

static inline int count_faults(long x) {
  struct four four = CALL(make_four, x);
  struct five five = CALL(make_five, x);
  struct nine nine = CALL(make_nine, x);
  struct reals reals = CALL(make_reals, x);
  return (four.a + 2 * four.b + 3 * four.c + 4 * four.d != 10 * x + 30) +
         (five.a + 2 * five.b + 3 * five.c + 4 * five.d + 5 * five.e != 15 * x + 55) +
         (CALL(weigh, nine.a, nine.b, nine.c, nine.d, nine.e, nine.f, nine.g, nine.h, nine.i) != 45 * x + 285) +
         (reals.a + 2 * reals.b + 3 * reals.c + 4 * reals.d != 10 * x + 30);
}
