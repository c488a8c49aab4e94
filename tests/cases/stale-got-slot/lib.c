#ifdef __clang__
#define APART __attribute__((noinline)) static
#else
#define APART __attribute__((noipa)) static
#endif

int same(int);
void fill(int *, int);

APART int leaf(int x) { return x - 42; }

#define ALL(each) each(15) each(16) each(17) each(18) each(19) each(20) each(21) each(22) each(23)

// The loops need every register, so that the address of the GOT is spilled.
#define DEFINE(pick)                                                       \
  __attribute__((noinline)) static int callee##pick(void) {                \
    int elements[24];                                                      \
    fill(elements, 24);                                                    \
    int value = elements[pick];                                            \
    return leaf(value) + value;                                            \
  }                                                                        \
  int caller##pick(int n) {                                                \
    int a = same(n), b = same(a), c = same(b), d = same(c), e = same(d);   \
    for (int i = 0; i < n; i++) {                                          \
      a += b * e, b ^= c + i, c += d / (e | 1), d -= a, e += b;            \
      for (int j = 0; j < n; j++) a += j * b, b += c, c ^= d, d += e * a;  \
    }                                                                      \
    same(a + b + c + d + e);                                               \
    return callee##pick();                                                 \
  }
ALL(DEFINE)

#define LIST(pick) caller##pick,
int (*const callers[])(int) = {ALL(LIST) 0};
