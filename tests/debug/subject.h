#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define EXPORT __attribute__((visibility("default")))

#define FILL(to, from) \
    to[3] = from[4], to[5] = from[6], to[7] = from[8], to[9] = from[10], to[11] = from[12], to[13] = from[14]

EXPORT int note(int value);

#pragma GCC visibility push(hidden)
int leaf(int first, int second);
int peek_left(volatile int *left, int extra), peek_right(volatile int *right, int more);
int ignores(int unused, int used), forwards(int passed), tiny(int small), once(volatile int *place);
#pragma GCC visibility pop
